//! What the cloud sends.

use serde::{Deserialize, Serialize};

use super::{Configure, Plan, RecordingQuery, Reply, RotateToken, SpeakerPolicy, is_default};

/// One text message from the cloud. `null` equals absent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum CloudMessage {
    /// Starts, extends or replans a workflow.
    DeviceTaskRequests(Box<Plan>),
    /// Stops a workflow and closes its id.
    CancelWorkflow(Control),
    /// Starts nothing new and pauses what runs.
    PauseWorkflow(Control),
    /// Ends a pause or an interruption.
    ResumeWorkflow(Control),
    /// Replaces the speaker policy of the steps still to run.
    SpeakerUpdate(Control),
    /// Asks for a `device_context`.
    GetContext(Query),
    /// Asks for a `status`.
    GetStatus(Query),
    /// Names the events that the cloud has stored.
    Ack(Ack),
    /// Answers a spoken turn, or speaks first.
    Reply(Box<Reply>),
    /// Teaches the robot words, and takes rights away.
    Configure(Box<Configure>),
    /// Replaces the bearer token.
    RotateToken(RotateToken),
    /// Asks for a `recording`.
    GetRecording(RecordingQuery),
}

/// A command about an existing workflow.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Control {
    /// The workflow to act on.
    pub cloud_workflow_id: String,
    /// Echoed in the receipt.
    #[serde(default, skip_serializing_if = "is_default")]
    pub request_id: Option<String>,
    /// Who asks; absent when the cloud itself does.
    #[serde(default, skip_serializing_if = "is_default")]
    pub speaker_policy: Option<SpeakerPolicy>,
    /// Orders commands that overtake each other.
    #[serde(default, skip_serializing_if = "is_default")]
    pub issued_at_ms: Option<u64>,
    /// With `cancel_workflow`: run the workflow's compensation once it has stopped.
    #[serde(default, skip_serializing_if = "is_default")]
    pub compensate: bool,
    /// W3C trace context, echoed in the receipt and on the workflow's later events.
    #[serde(default, skip_serializing_if = "is_default")]
    pub traceparent: Option<String>,
}

/// A question that changes nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Query {
    /// Echoed in the answer.
    #[serde(default, skip_serializing_if = "is_default")]
    pub request_id: Option<String>,
    /// With `get_status`: answer for this workflow alone, even if it has finished.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cloud_workflow_id: Option<String>,
}

/// An acknowledgement.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Ack {
    /// In any order.
    pub event_fingerprints: Vec<String>,
}
