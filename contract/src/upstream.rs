//! What the bridge sends to the cloud.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Counters, FailureReason, Fields, Mode, ReasonCode, RecordingPart, SpokenTurn, is_default,
};

/// One text message to the cloud.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Upstream {
    /// First on each connection, and again after a gateway's error, a change of capabilities or a `configure`.
    Hello(Hello),
    /// Once for each command, after it is stored.
    Receipt(Box<Receipt>),
    /// A fact about a step or a workflow; sent until acknowledged.
    TaskEvent(Box<TaskEvent>),
    /// A change in the robot's situation; sent until acknowledged.
    DeviceSignal(DeviceSignal),
    /// After `hello`, and in answer to `get_context`.
    DeviceContext(ContextReport),
    /// In answer to `get_status`.
    Status(Box<StatusReport>),
    /// Someone spoke. It is sent once, and never late.
    Turn(Box<SpokenTurn>),
    /// In answer to `get_recording`.
    Recording(RecordingPart),
}

impl Upstream {
    /// The message as it travels.
    pub fn to_json(&self) -> String {
        // Every key is a string, so this cannot fail.
        serde_json::to_string(self).unwrap_or_default()
    }
}

/// Who is calling and what it can do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Hello {
    /// The robot.
    pub device_id: String,
    /// The protocol.
    pub contract_version: String,
    /// The bridge's release.
    pub bridge_version: String,
    /// What this robot has and its mode allows.
    pub capabilities: Vec<CapabilityOffer>,
    /// The unfinished workflows, without their steps.
    pub workflows: Vec<WorkflowStatus>,
    /// The store was damaged and set aside.
    #[serde(default, skip_serializing_if = "is_default")]
    pub state_lost: bool,
    /// The `version` of the last `configure` that it stored, or 0.
    #[serde(default)]
    pub config_version: u64,
    /// The same on robots whose catalogs, with their vocabularies, say the same.
    #[serde(default)]
    pub catalog_hash: String,
    /// The mode in force.
    #[serde(default)]
    pub mode: Mode,
    /// DeviceAgent's version, if it gives one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub agent_version: Option<String>,
}

/// A capability that the cloud may plan with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct CapabilityOffer {
    /// What a step's `capability` says.
    pub name: String,
    /// DeviceAgent's method.
    pub method: String,
    /// Whether it has a typed stop and a typed end.
    pub cancellable: bool,
    /// Whether a pause takes effect while it runs.
    pub pausable: bool,
    /// Whether it changes anything.
    pub side_effect: bool,
}

/// The answer to a command.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Receipt {
    /// The command's.
    pub request_id: Option<String>,
    /// The command's.
    pub cloud_workflow_id: Option<String>,
    /// What became of it.
    pub status: ReceiptStatus,
    /// If rejected.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason_code: Option<ReasonCode>,
    /// If rejected: the step, the field and the cause.
    #[serde(default, skip_serializing_if = "is_default")]
    pub detail: Option<String>,
    /// If rejected.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failure_reason: Option<FailureReason>,
    /// If rejected: the message held a stop, and that took effect.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stop_applied: bool,
    /// `HELD` or `PAUSED`, if what was accepted cannot start yet.
    #[serde(default, skip_serializing_if = "is_default")]
    pub workflow_state: Option<WorkflowState>,
    /// The paths of the fields that the bridge does not know; the first 32.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignored_fields: Vec<String>,
    /// The command's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub traceparent: Option<String>,
}

/// What became of a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum ReceiptStatus {
    /// It is stored and in force.
    Accepted,
    /// It already was.
    Duplicate,
    /// It changed nothing, apart from what it stopped.
    Rejected,
}

/// A fact about a step or a workflow.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct TaskEvent {
    /// Names this fact; a repeat has the same one.
    pub event_fingerprint: String,
    /// Counts the workflow's events from 1.
    pub seq: u64,
    /// The robot's wall clock.
    pub ts_ms: u64,
    /// What happened.
    #[serde(rename = "eventName")]
    pub name: EventName,
    /// The workflow.
    pub cloud_workflow_id: String,
    /// The step; absent on a workflow's own events.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cloud_step_id: Option<String>,
    /// As the plan gave it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub experience_id: Option<String>,
    /// As the plan gave it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub plan_id: Option<String>,
    /// DeviceAgent's id of the task.
    #[serde(default, skip_serializing_if = "is_default")]
    pub task_id: Option<String>,
    /// DeviceAgent's method.
    #[serde(rename = "taskMethod", default, skip_serializing_if = "is_default")]
    pub task_method: Option<String>,
    /// The step inside a native workflow.
    #[serde(default, skip_serializing_if = "is_default")]
    pub step_id: Option<String>,
    /// With `PROGRESS`: the stage reached.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stage: Option<String>,
    /// With `STARTED`: the dependency whose event opened this step.
    #[serde(default, skip_serializing_if = "is_default")]
    pub opened_by: Option<String>,
    /// The step is part of the workflow's compensation.
    #[serde(default, skip_serializing_if = "is_default")]
    pub compensation: bool,
    /// The workflow waits for the cloud to replan or cancel, or was stopped on the robot.
    pub requires_cloud_decision: bool,
    /// With `COMPLETED`: the declared fields of the result.
    #[serde(default, skip_serializing_if = "is_default")]
    pub result: Option<Fields>,
    /// `result` was too large, and was cut.
    #[serde(default, skip_serializing_if = "is_default")]
    pub truncated: bool,
    /// With `COMPLETED`: what it proves.
    #[serde(default, skip_serializing_if = "is_default")]
    pub evidence: Option<Evidence>,
    /// Why the step or workflow did not complete.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason_code: Option<ReasonCode>,
    /// The declared details of the reason.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason_params: Option<Fields>,
    /// The reason, explained.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failure_reason: Option<FailureReason>,
    /// After a stop: whether DeviceAgent confirmed it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stop_confirmed: Option<bool>,
    /// On a workflow's own events: every step's state.
    #[serde(default, skip_serializing_if = "is_default")]
    pub steps: Option<Vec<StepStatus>>,
    /// That of the latest command that had one and changed the workflow.
    #[serde(default, skip_serializing_if = "is_default")]
    pub traceparent: Option<String>,
}

/// The allowlist of events.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[allow(missing_docs)]
pub enum EventName {
    #[default]
    Started,
    Progress,
    Paused,
    Resumed,
    Blocked,
    Completed,
    Failed,
    Cancelled,
    Skipped,
    ActivityEnded,
    WorkflowStepStarted,
    WorkflowStepCompleted,
    WorkflowCompleted,
    WorkflowFailed,
    WorkflowCancelled,
}

impl EventName {
    /// Whether this is a workflow's last event.
    pub fn ends_workflow(self) -> bool {
        matches!(self, Self::WorkflowCompleted | Self::WorkflowFailed | Self::WorkflowCancelled)
    }

    /// Whether this is a step's last event.
    pub fn ends_step(self) -> bool {
        matches!(self, Self::Completed | Self::Failed | Self::Cancelled | Self::Skipped)
    }
}

/// What a `COMPLETED` proves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Evidence {
    /// The robot observed the physical outcome.
    Physical,
    /// Whoever ran the step said that it is done.
    #[default]
    Reported,
    /// The request was handed on; speech may still be playing.
    Delivered,
    /// A session ended, which says nothing of its success.
    SessionEnded,
}

/// Where a step stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[allow(missing_docs)]
pub enum StepState {
    #[default]
    WaitingDependency,
    WaitingTime,
    Submitted,
    Running,
    Paused,
    Blocked,
    Completed,
    Skipped,
    Failed,
    Cancelled,
}

impl StepState {
    /// Whether the step can no longer change.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Completed | Self::Skipped | Self::Failed | Self::Cancelled)
    }
}

/// A step's id and state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[allow(missing_docs)]
pub struct StepStatus {
    pub cloud_step_id: String,
    pub state: StepState,
    /// In the `status` of one workflow: why the step is blocked, or did not complete.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason_code: Option<ReasonCode>,
}

/// Where a workflow stands. Only the `status` of one workflow shows the last three.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[allow(missing_docs)]
pub enum WorkflowState {
    Running,
    Held,
    Paused,
    Completed,
    Failed,
    Cancelled,
}

/// A workflow and its steps.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[allow(missing_docs)]
pub struct WorkflowStatus {
    pub cloud_workflow_id: String,
    pub state: WorkflowState,
    /// Absent in `hello`, and where a `status` had no room.
    #[serde(default, skip_serializing_if = "is_default")]
    pub steps: Vec<StepStatus>,
    /// In a `status`, if it is held: how long it still waits for a decision.
    #[serde(default, skip_serializing_if = "is_default")]
    pub decision_in_ms: Option<u64>,
}

/// A change in the robot's situation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct DeviceSignal {
    /// Names this fact; a repeat has the same one.
    pub event_fingerprint: String,
    /// What changed.
    pub signal: Signal,
    /// What fired it, as far as it is known: `percent`; or `grade_before`, `grade`, `pm25` and `room`.
    #[serde(default)]
    pub params: Fields,
    /// The robot's wall clock.
    pub ts_ms: u64,
    /// The workflows that were unfinished.
    pub cloud_workflow_ids: Vec<String>,
}

/// The changes worth a decision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[allow(missing_docs)]
pub enum Signal {
    LowBattery,
    LocationLost,
    MapChanged,
    AirQualityChanged,
    AppSessionEnded,
}

/// The robot's planning context.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct ContextReport {
    /// The query's; absent after `hello`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub request_id: Option<String>,
    /// `device_context.v1`: the allowlisted fields of each source, with its freshness.
    pub context: Fields,
}

/// What the bridge and DeviceAgent are doing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct StatusReport {
    /// The query's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub request_id: Option<String>,
    /// DeviceAgent's queues, with their tasks counted and not shown; `null` if it did not answer.
    pub queues: Value,
    /// The query's. If it is set, `workflows` says nothing of any other workflow.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cloud_workflow_id: Option<String>,
    /// The unfinished workflows; or the one that was asked for, unless the robot does not know it.
    pub workflows: Vec<WorkflowStatus>,
    /// The finished workflows whose cleaning or patrol still runs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub left_running: Vec<String>,
    /// The bridge has no connection to DeviceAgent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub device_away: bool,
    /// Some step lists were left out for size.
    #[serde(default, skip_serializing_if = "is_default")]
    pub truncated: bool,
    /// How many device events stayed on the robot since the bridge started, by cause.
    #[serde(default)]
    pub dropped_events: BTreeMap<DropReason, u64>,
    /// What else the bridge has counted since it started.
    #[serde(default)]
    pub counters: Counters,
}

/// Why a device event stayed on the robot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum DropReason {
    /// Its name or stage is not on the allowlist.
    NotAllowlisted,
    /// It told nothing new.
    NothingNew,
    /// Its task had already ended.
    AfterEnd,
    /// Its task is another app's.
    OtherApp,
    /// Its task is one that the bridge added itself.
    BridgeTask,
    /// Too many events await an acknowledgement.
    Backlog,
    /// It could not be read.
    Unreadable,
}

macro_rules! display_as_on_the_wire {
    ($($name:ty),+) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.serialize(formatter)
            }
        }
    )+};
}

display_as_on_the_wire!(
    ReceiptStatus,
    EventName,
    Evidence,
    StepState,
    WorkflowState,
    Signal,
    DropReason,
    Mode
);
