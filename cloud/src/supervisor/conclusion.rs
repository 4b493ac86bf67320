//! What a deliberation comes to, and how it came about.

use a1_bridge::contract::{CloudMessage, Reply};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Experience;
use super::answer::Usage;
use crate::Command;

pub struct Conclusion {
    /// Without its commands. Absent if there is nothing to say or do.
    pub reply: Option<Reply>,
    pub commands: Vec<Command>,
    pub trace: Trace,
}

impl Conclusion {
    /// A decision with a stop waits for nothing. Any other waits while a person speaks to the robot.
    pub fn has_stop(&self) -> bool {
        self.commands.iter().any(Command::is_stop)
    }
}

/// How a reply came about, for a person to read.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trace {
    /// The planner's first question, without the robot's vocabulary.
    pub request: Value,
    pub calls: Vec<Call>,
    /// Of those, the planner's. After a hold or a signal, give it to
    /// [`Goal::note_planner_calls`](crate::Goal::note_planner_calls).
    pub planner_calls: u32,
    pub experience: Experience,
    pub commands: Vec<CloudMessage>,
    /// The workflow that it is about.
    pub workflow_id: Option<String>,
    pub say: String,
    pub expect_reply: bool,
}

impl Trace {
    /// For a conclusion that was dropped, since its question had passed.
    pub fn unsent(self) -> Self {
        Self { commands: Vec::new(), say: String::new(), expect_reply: false, ..self }
    }
}

/// One call of the planner or of a cloud step.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    /// The cloud step's id. Absent for the planner.
    pub step: Option<String>,
    pub answer: Option<String>,
    /// Why there is no answer, or why it was not used.
    pub problem: Option<String>,
    #[serde(flatten)]
    pub usage: Usage,
    pub latency_ms: u64,
}
