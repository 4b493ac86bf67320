//! What the voice agent gives, and what it gets back.

use serde::{Deserialize, Serialize};

use crate::catalog::Catalog;
use crate::contract::{ReasonCode, Receipt, ReceiptStatus, SpeakerContext, check_id, json_len};
use crate::events::{Subject, explain};

const UTTERANCE_BYTES: usize = 8 * 1024;
const SPEAKER_BYTES: usize = 1024;

/// Something that a person said. It has no `Debug`, so that it cannot reach a log.
#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Utterance {
    /// As speech recognition gave it, in at most 8 KiB.
    pub utterance: String,
    /// Absent if the robot does not identify speakers.
    pub speaker_context: Option<SpeakerContext>,
}

impl Utterance {
    pub(super) fn is_fit(&self) -> bool {
        let speaker_id = self.speaker_context.as_ref().and_then(|it| it.speaker_id.as_deref());
        !self.utterance.trim().is_empty()
            && self.utterance.len() <= UTTERANCE_BYTES
            && json_len(&self.speaker_context) <= SPEAKER_BYTES
            && check_id("speaker_id", speaker_id).is_ok()
    }
}

/// How a turn ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TurnStatus {
    /// The cloud replied, and each of its commands is in force.
    Answered,
    /// A command was rejected, or the utterance was empty or too long.
    Rejected,
    /// There is no link to the cloud, or it broke.
    Offline,
    /// No reply came in time.
    Timeout,
    /// A newer turn began. There is nothing to say.
    Superseded,
}

/// What to tell the user.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct TurnOutcome {
    /// Absent if the cloud spoke first, or the turn was never sent.
    pub turn_id: Option<String>,
    /// How it ended.
    pub status: TurnStatus,
    /// It may be empty.
    pub say: String,
    /// Listen for an answer after saying it.
    pub expect_reply: bool,
    /// One for each of the reply's commands, in order.
    pub receipts: Vec<Receipt>,
}

impl TurnOutcome {
    /// For a turn that no reply has answered.
    pub(super) fn unanswered(
        turn_id: Option<String>,
        status: TurnStatus,
        catalog: &Catalog,
    ) -> Self {
        let code = match status {
            TurnStatus::Offline => Some("TURN_OFFLINE".into()),
            TurnStatus::Timeout => Some("TURN_TIMEOUT".into()),
            TurnStatus::Rejected => Some(ReasonCode::INVALID_MESSAGE),
            TurnStatus::Answered | TurnStatus::Superseded => None,
        };
        let say = code.map(|code| explain(catalog, &code, &Subject::default()).user_message);
        Self {
            turn_id,
            status,
            say: say.unwrap_or_default(),
            expect_reply: false,
            receipts: Vec::new(),
        }
    }

    /// The robot never announces what it will not do.
    pub(super) fn with_receipts(self, receipts: Vec<Receipt>, catalog: &Catalog) -> Self {
        let Some(refused) = receipts.iter().find(|it| it.status == ReceiptStatus::Rejected) else {
            if !leaves_waiting(&receipts) {
                return Self { receipts, ..self };
            }
            let say = explain(catalog, &"TURN_WAITING".into(), &Subject::default()).user_message;
            return Self { say, expect_reply: false, receipts, ..self };
        };
        let say = refused.failure_reason.as_ref().map(|reason| reason.user_message.clone());
        let (status, say) = (TurnStatus::Rejected, say.unwrap_or_default());
        Self { status, say, expect_reply: false, receipts, ..self }
    }
}

/// A later command for the same workflow, such as a resume, has the last word.
fn leaves_waiting(receipts: &[Receipt]) -> bool {
    receipts.iter().enumerate().any(|(at, receipt)| {
        let is_about_it = |later: &Receipt| later.cloud_workflow_id == receipt.cloud_workflow_id;
        receipt.workflow_state.is_some() && !receipts[at + 1..].iter().any(is_about_it)
    })
}
