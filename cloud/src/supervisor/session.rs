//! `session_state`, which the robot keeps for the cloud, and what a speaker may do.

use a1_bridge::contract::{SpeakerContext, SpeakerPolicy, excerpt};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// After this long, "yes" no longer answers a question.
const MEMORY_MS: u64 = 300_000;
const KEPT_LINES: usize = 6;
const LINE_BYTES: usize = 1024;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Session {
    pub active_workflow_id: Option<String>,
    pub workflow_owner_speaker_id: Option<String>,
    pub last_speaker_id: Option<String>,
    pub speaker_policy: Option<SpeakerPolicy>,
    pub history: Vec<Line>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Line {
    role: Role,
    text: String,
    at_ms: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Role {
    User,
    Robot,
    /// The robot, expecting an answer.
    Question,
}

impl Session {
    /// Another speaker gets nothing of the conversation but a question that is still open.
    pub fn resume(state: Option<&Value>, speaker: Option<&str>, now_ms: u64) -> Self {
        let mut session = state.and_then(|state| Self::deserialize(state).ok()).unwrap_or_default();
        session.history.retain(|line| now_ms.saturating_sub(line.at_ms) <= MEMORY_MS);
        if session.last_speaker_id.as_deref() != speaker {
            let question = session.history.pop().filter(|line| line.role == Role::Question);
            session.history = question.into_iter().collect();
        }
        session.last_speaker_id = speaker.map(str::to_owned);
        session
    }

    pub fn note(&mut self, role: Role, text: &str, at_ms: u64) {
        self.history.push(Line { role, text: excerpt(text, LINE_BYTES), at_ms });
        self.history.drain(..self.history.len().saturating_sub(KEPT_LINES));
    }
}

/// A robot that identifies nobody gives no context, and then everyone passes, as one unknown person.
pub(super) fn policy_for(speaker: Option<&SpeakerContext>, allows_guests: bool) -> SpeakerPolicy {
    let id = speaker.and_then(SpeakerContext::identified);
    let passes = id.is_some() || speaker.is_none() || allows_guests;
    let given_state =
        speaker.and_then(|it| it.speaker_state.as_deref()).filter(|it| *it != "identified");
    let state = if id.is_some() { "identified" } else { given_state.unwrap_or("unknown") };
    SpeakerPolicy {
        speaker_id: id.map(str::to_owned),
        speaker_state: Some(state.to_owned()),
        authority_gate: Some(if passes { "pass" } else { "deny" }.to_owned()),
        side_effect_allowed: Some(passes),
        confirmation_required: false,
    }
}
