//! A spoken turn: what someone said, and the cloud's answer.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{CloudMessage, Fields, ReasonCode, StepState, WorkflowState, is_default};

/// One utterance, with all that a planner needs to answer it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct SpokenTurn {
    /// Never used twice. The reply echoes it.
    pub turn_id: String,
    /// What was said.
    pub utterance: String,
    /// Absent if the robot does not identify speakers.
    #[serde(default, skip_serializing_if = "is_default")]
    pub speaker_context: Option<SpeakerContext>,
    /// The robot, just now.
    #[serde(default)]
    pub voice_context: VoiceContext,
    /// As the last reply gave it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub session_state: Option<Value>,
    /// How much longer the robot waits for the reply.
    #[serde(default, skip_serializing_if = "is_default")]
    pub timeout_ms: Option<u64>,
}

/// Who spoke, as the robot's voice agent tells it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct SpeakerContext {
    /// The speaker.
    #[serde(skip_serializing_if = "is_default")]
    pub speaker_id: Option<String>,
    /// Anything but `identified`, such as `unknown` or `multi_speaker`, names no one.
    #[serde(skip_serializing_if = "is_default")]
    pub speaker_state: Option<String>,
    /// From 0 to 1.
    #[serde(skip_serializing_if = "is_default")]
    pub speaker_confidence: Option<f64>,
}

impl SpeakerContext {
    /// The speaker's id, if it is known who spoke.
    pub fn identified(&self) -> Option<&str> {
        let is_identified = self.speaker_state.as_deref().is_none_or(|state| state == "identified");
        self.speaker_id.as_deref().filter(|_| is_identified)
    }
}

impl SpokenTurn {
    /// How long a robot waits for a reply, unless its settings say otherwise.
    pub const DEFAULT_TIMEOUT_MS: u64 = 15_000;
}

/// What the robot sees, and what it is doing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct VoiceContext {
    /// As in a `device_context` message.
    pub device_context: Fields,
    /// The last 16 that are unfinished or have left something running, oldest first.
    pub workflows: Vec<WorkflowBrief>,
}

/// A workflow, for a planner.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct WorkflowBrief {
    /// The workflow.
    pub cloud_workflow_id: String,
    /// Where it stands.
    pub state: WorkflowState,
    /// Whose it is.
    #[serde(default, skip_serializing_if = "is_default")]
    pub workflow_owner_speaker_id: Option<String>,
    /// Why it is held.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason_code: Option<ReasonCode>,
    /// The activities, such as `cleaning`, that go on after their steps.
    #[serde(default, skip_serializing_if = "is_default")]
    pub left_running: Vec<String>,
    /// The first 8 steps that hold it or are still to do.
    #[serde(default)]
    pub steps: Vec<StepBrief>,
}

/// A step, for a planner.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct StepBrief {
    /// The step.
    pub cloud_step_id: String,
    /// Where it stands.
    pub state: StepState,
    /// Absent for a wait, a cloud step or a native workflow.
    #[serde(default, skip_serializing_if = "is_default")]
    pub capability: Option<String>,
    /// As the plan gave it, cut short.
    #[serde(default, skip_serializing_if = "is_default")]
    pub purpose: Option<String>,
}

/// The answer to a turn, or the cloud speaking first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Reply {
    /// Absent when the cloud speaks first.
    #[serde(skip_serializing_if = "is_default")]
    pub turn_id: Option<String>,
    /// When the cloud speaks first: a repeat with the same id is not said again.
    #[serde(skip_serializing_if = "is_default")]
    pub request_id: Option<String>,
    /// For the robot to say, if no command is rejected.
    pub say: String,
    /// The robot should listen for an answer.
    pub expect_reply: bool,
    /// The cloud's own. If it is absent, the robot keeps the one before.
    #[serde(skip_serializing_if = "is_default")]
    pub session_state: Option<Value>,
    /// Commands, applied in order, each with its receipt.
    #[serde(skip_serializing_if = "is_default")]
    pub commands: Vec<CloudMessage>,
}
