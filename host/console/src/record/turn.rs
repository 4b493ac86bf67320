//! One exchange of a robot's conversation.

use a1_bridge::contract::SpeakerContext;
use a1_cloud::Trace;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Turn {
    pub id: String,
    pub at_ms: u64,
    pub occasion: Occasion,
    /// Absent until the cloud has concluded.
    pub trace: Option<Trace>,
    /// What the voice agent was given. It is known only for the console's own robot.
    pub outcome: Option<Value>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Occasion {
    Utterance {
        text: String,
        speaker: Option<SpeakerContext>,
    },
    /// A hold or a signal.
    Decision {
        workflow: String,
    },
    /// A goal has ended.
    Report {
        workflow: String,
        say: String,
    },
}

impl Turn {
    pub fn new(id: &str, at_ms: u64, occasion: Occasion) -> Self {
        Self { id: id.to_owned(), at_ms, occasion, trace: None, outcome: None }
    }
}
