//! The wire types of both protocols, one definition each: between the cloud and the bridge, and
//! between the bridge and DeviceAgent. A cloud can use them without the bridge's store or TLS.

#![warn(missing_docs)]

mod command;
mod decode;
mod device;
mod fleet;
mod loose;
mod mask;
mod mend;
mod plan;
mod reason;
mod spelling;
mod turn;
mod typed;
mod upstream;

pub use command::{Ack, CloudMessage, Control, Query};
pub use decode::{Decoded, check_id, decode, decode_noting, parse_json, respelled};
pub use device::{
    CallArgs, DeviceEvent, DeviceInfo, NativeStep, Submission, TaskIds, TaskReport, TaskState,
};
pub use fleet::{
    Configure, Counters, Mode, RecordingPart, RecordingQuery, Restrictions, RotateToken,
    is_traceparent,
};
pub use loose::{LooseObject, as_flag};
pub use mask::{mask_command, mask_private_fields};
pub use mend::mended;
pub use plan::{
    Comparison, Condition, ExecutionTarget, OnConflict, Orchestration, Plan, SessionState,
    SpeakerPolicy, StepRequest, TaskType, WaitPolicy,
};
pub use reason::{FailureReason, ReasonCode, Rejection};
pub use spelling::{edits, fold_name, milliseconds};
pub use turn::{Reply, SpeakerContext, SpokenTurn, StepBrief, VoiceContext, WorkflowBrief};
pub use typed::{Mismatch, Segment, typed};
pub use upstream::{
    CapabilityOffer, ContextReport, DeviceSignal, DropReason, EventName, Evidence, Hello, Receipt,
    ReceiptStatus, Signal, StatusReport, StepState, StepStatus, TaskEvent, Upstream, WorkflowState,
    WorkflowStatus,
};

/// A JSON object whose fields the catalog describes.
pub type Fields = serde_json::Map<String, serde_json::Value>;

/// The only `contract_version` that this bridge speaks.
pub const CONTRACT_VERSION: &str = "a2a-task-orchestration-v1";

/// What the bridge refuses to go beyond.
pub mod limits {
    /// A cloud message, either way.
    pub const MESSAGE_BYTES: usize = 128 * 1024;
    /// An outgoing WebSocket frame, header included.
    pub const FRAME_BYTES: usize = 32 * 1024;
    /// A message from DeviceAgent; Binder's own buffer is no larger.
    pub const DEVICE_MESSAGE_BYTES: usize = 1024 * 1024;
    /// A step's projected result.
    pub const RESULT_BYTES: usize = 32 * 1024;
    /// The results that a workflow keeps, all together.
    pub const WORKFLOW_RESULT_BYTES: usize = 256 * 1024;
    /// The arguments of a call to DeviceAgent: 64 KiB, since Binder carries text as UTF-16.
    pub const CALL_CHARS: usize = 32 * 1024;
    /// How far ahead a step may be scheduled: a year.
    pub const SCHEDULE_MS: u64 = 366 * 24 * 3_600_000;
    /// How long a paused workflow can be resumed: a day.
    pub const PAUSE_MS: u64 = 24 * 3_600_000;
    /// Nesting in a cloud message.
    pub const JSON_DEPTH: usize = 32;
    /// Steps of a workflow that no replan has retired.
    pub const STEPS: usize = 256;
    /// Steps of a workflow, retired ones included.
    pub const STEPS_EVER: usize = 1024;
    /// Unfinished workflows.
    pub const WORKFLOWS: usize = 64;
    /// Any id.
    pub const ID_BYTES: usize = 128;
    /// A delay or a time-out: 30 days.
    pub const DURATION_MS: u64 = 30 * 24 * 3_600_000;
    /// Events that await an acknowledgement before new workflows are refused.
    pub const BACKLOG: u64 = 100_000;
    /// Finished workflows whose ids are remembered.
    pub const REMEMBERED_WORKFLOWS: u64 = 10_000;
    /// How long a finished workflow's ids are remembered.
    pub const REMEMBERED_MS: u64 = 7 * 24 * 3_600_000;
}

/// For `skip_serializing_if`.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Outside text, cut to a length that is fit to echo.
pub fn excerpt(text: &str, max_bytes: usize) -> String {
    match text.split_at(text.floor_char_boundary(max_bytes)) {
        (whole, "") => whole.to_owned(),
        (start, _) => format!("{start}…"),
    }
}

/// An object of these pairs. `collect` would sort them first, with a copy of the sort for each caller.
pub fn fields_of(pairs: impl IntoIterator<Item = (String, serde_json::Value)>) -> Fields {
    let mut fields = Fields::new();
    fields.extend(pairs);
    fields
}

/// A list's items, or the one value that stands in place of a list.
pub fn as_list(value: &serde_json::Value) -> &[serde_json::Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// The size of a value as JSON.
pub fn json_len(value: &impl serde::Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |bytes| bytes.len())
}
