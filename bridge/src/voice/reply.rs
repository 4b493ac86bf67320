//! Reads a `reply` field by field, so that one bad part costs no stop.

use serde_json::{Value, json};

use crate::contract::{LooseObject, SpeakerContext, limits};

/// With the largest context, a turn still fits in a message.
const SESSION_BYTES: usize = 16 * 1024;

pub struct ReadReply {
    message: LooseObject,
    pub is_too_large: bool,
}

impl ReadReply {
    /// `None` for any other message.
    pub fn of(text: &str) -> Option<Self> {
        // Most messages are not replies, and should not be parsed twice.
        let message = text.contains("reply").then(|| LooseObject::message(text))??;
        let is_too_large = text.len() > limits::MESSAGE_BYTES;
        (message.get::<String>("type")? == "reply").then_some(Self { message, is_too_large })
    }

    /// Empty if it cannot be read, which is no turn's.
    pub fn turn_id(&self) -> Option<String> {
        self.message.has("turn_id").then(|| self.message.id("turn_id").unwrap_or_default())
    }

    pub fn request_id(&self) -> Option<String> {
        self.message.id("request_id")
    }

    pub fn say(&self) -> String {
        let say = self.message.text("say").filter(|_| !self.is_too_large);
        say.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    pub fn expects_reply(&self) -> bool {
        self.message.flag("expect_reply") == Some(true)
    }

    pub fn session_state(&self) -> Option<Value> {
        self.message.text("session_state").filter(|it| it.len() <= SESSION_BYTES)?.parse().ok()
    }

    /// The commands' texts, for the runner. `policy` is for those that have none.
    pub fn commands(&self, policy: Option<&Value>, is_late: bool) -> Vec<String> {
        let prepare = |text: &str| {
            let Some(mut command) = LooseObject::message(text) else { return text.to_owned() };
            // A plan file has one, and the runner must never see it.
            command.remove("utterance");
            if is_late {
                command.remove("compensate");
            }
            let has_policy = command.has("speaker_policy")
                || command.session().is_some_and(|session| session.has("speaker_policy"));
            if let Some(policy) = policy.filter(|_| !has_policy) {
                command.insert("speaker_policy", policy);
            }
            command.to_text()
        };
        self.message.items("commands").into_iter().map(prepare).collect()
    }
}

/// It says who owns what. The gate stays as it would be for a command with no policy.
pub fn policy_of(speaker: Option<&SpeakerContext>, requires_policy: bool) -> Value {
    let id = speaker.and_then(SpeakerContext::identified);
    json!({
        "speaker_id": id,
        "speaker_state": if id.is_some() { "identified" } else { "unknown" },
        "authority_gate": (!requires_policy).then_some("pass"),
    })
}
