//! The store's format. A name here is a name on the disk: never rename or remove one.
//!
//! Format 2 is format 1 with the fields that are marked as new, so these types read both.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::contract::{
    Comparison, Fields, Mode, ReasonCode, StepState, TaskState, WaitPolicy, is_default,
};
use crate::json_text::JsonText;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct MetaRecord {
    pub boot_id: String,
    pub clock_offset: u64,
    pub written_at: u64,
    pub next_event: u64,
    pub unacknowledged: u64,
    /// New in format 2: the events that need a decision, as a digest of the workflow's key and a position.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub decisions: Vec<(u64, u64)>,
    pub finished: FinishedCounts,
    pub signals: SignalsRecord,
    /// Its `issued_at_ms`, and when it came.
    pub body_command: Option<(u64, u64)>,
    pub last_user_stop: Option<u64>,
    /// New in format 2: when the button was last read, by the boot clock and by the wall clock.
    pub button_read_at: Option<(u64, u64)>,
    /// New in format 2: whether DeviceAgent echoes request ids, once that has been seen.
    pub echoes_ids: Option<bool>,
    /// New in format 2: a workflow's id, and the pause's `issued_at_ms`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub early_pauses: Vec<(String, u64)>,
    pub state_lost: bool,
    /// New in format 2.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<ChangeRecord>,
}

/// Finished workflows are numbered in order, so that the oldest can be forgotten.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct FinishedCounts {
    pub oldest: u64,
    pub next: u64,
    pub count: u64,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SignalsRecord {
    pub low_at_percent: Option<f64>,
    pub location: LocationRecord,
    pub map: Option<u64>,
    pub air: Option<(String, Option<f64>)>,
    /// New in format 2.
    pub air_signalled_at: Option<u64>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LocationRecord {
    #[default]
    Unseen,
    KnownSince(u64),
    Lost,
}

#[derive(Serialize, Deserialize)]
pub struct FinishedRecord {
    pub number: u64,
    pub finished_at: u64,
    pub workflow: WorkflowRecord,
}

#[derive(Serialize, Deserialize)]
pub struct WorkflowRecord {
    pub head: HeadRecord,
    /// Only format 1 stored them here. Each now has its own records.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<Option<StepRecord>>,
}

#[derive(Serialize, Deserialize)]
pub struct StepRecord {
    pub spec: SpecRecord,
    pub progress: ProgressRecord,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct HeadRecord {
    pub id: String,
    pub key: String,
    pub seq: u64,
    /// New in format 2: the position of its last event.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_event: Option<u64>,
    /// New in format 2: how many places for steps it has. A place may be empty.
    pub places: usize,
    pub phase: PhaseRecord,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub experience_id: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub plan_ids: Vec<String>,
    /// New in format 2.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paused_at: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold: Option<ReasonCode>,
    /// New in format 2: `hold` is DeviceAgent's code, though it is spelled like one of ours.
    #[serde(skip_serializing_if = "is_default")]
    pub hold_is_quoted: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held_at: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub released_at: u64,
    /// New in format 2.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resumed_at: Option<u64>,
    /// New in format 2.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub closes_as: Option<(OutcomeRecord, ReasonCode)>,
    #[serde(skip_serializing_if = "is_default")]
    pub issued: IssuedRecord,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub commands: Vec<u64>,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct IssuedRecord {
    pub plan: Option<u64>,
    pub replan: Option<u64>,
    pub pause_or_resume: Option<u64>,
    pub speaker: Option<u64>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PhaseRecord {
    #[default]
    Open,
    Ending {
        outcome: OutcomeRecord,
        reason: ReasonCode,
        compensate: bool,
        since: u64,
    },
    Closed(OutcomeRecord),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OutcomeRecord {
    Completed,
    Failed,
    Cancelled,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SpecRecord {
    pub id: String,
    pub digest: u64,
    pub work: WorkRecord,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub links: Vec<LinkRecord>,
    #[serde(skip_serializing_if = "is_default")]
    pub delay_ms: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub wait_policy: WaitPolicy,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub condition: Option<ConditionRecord>,
    #[serde(skip_serializing_if = "is_default")]
    pub optional: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_at_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_ms: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub is_compensation: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub purpose: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub experience_id: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WorkRecord {
    Task(OpRecord),
    Native(Vec<NativeRecord>),
    #[default]
    Cloud,
    Wait,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct OpRecord {
    pub capability: String,
    /// New in format 2: the key of the capability's record. Without it, today's catalog is used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub params: Fields,
    #[serde(skip_serializing_if = "is_default")]
    pub inputs: BTreeMap<String, (String, String)>,
}

/// New in format 2.
#[derive(Serialize, Deserialize)]
pub struct CapabilityRecord {
    pub name: String,
    pub device_method: String,
    /// As a site catalog would give it.
    pub entry: Fields,
}

#[derive(Serialize, Deserialize)]
pub struct NativeRecord {
    pub op: OpRecord,
    pub id: String,
    pub links: Vec<LinkRecord>,
    pub delay_ms: u64,
    pub step_completed: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct LinkRecord {
    pub step: usize,
    #[serde(skip_serializing_if = "is_default")]
    pub is_read_only: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub needs_result: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ConditionRecord {
    Context { path: String, op: Comparison, value: Value },
    Result { step: String, field: String, op: Comparison, value: Value },
    StepCompleted(String),
    All(Vec<ConditionRecord>),
    Any(Vec<ConditionRecord>),
    Not(Box<ConditionRecord>),
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ProgressRecord {
    pub state: StepState,
    pub changed_at: u64,
    pub admitted_at: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub submitted_at: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub speaker: SpeakerRecord,
    #[serde(skip_serializing_if = "is_default")]
    pub is_retired: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub has_started: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<ReasonCode>,
    /// New in format 2: as `hold_is_quoted`.
    #[serde(skip_serializing_if = "is_default")]
    pub reason_is_quoted: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<JsonText>,
    #[serde(skip_serializing_if = "is_default")]
    pub spent_ms: u64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reported: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<TaskRecord>,
    /// New in format 2: of a step that has ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task_id: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub helpers: Vec<HelperRecord>,
    #[serde(skip_serializing_if = "is_default")]
    pub serial: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub repeats: u8,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lasting: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub left_running: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub is_suspended: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub expects_stop: bool,
    /// New in format 2: that stop is not the planned end of its work.
    #[serde(skip_serializing_if = "is_default")]
    pub is_cut_short: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub is_committed_to: bool,
    /// New in format 2: its intent may be lost with a power cut, though it was sent.
    #[serde(skip_serializing_if = "is_default")]
    pub has_head_start: bool,
    /// New in format 2: when such a loss was found to be possible.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub in_doubt_since: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stop: Option<StopRecord>,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SpeakerRecord {
    #[default]
    Cloud,
    Person {
        id: Option<String>,
        passes_gate: bool,
    },
}

/// An intent is stored as a task, since after a crash it may have been sent.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskRecord {
    pub request_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task_id: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub state: TaskState,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance: Option<String>,
    pub sent_at: u64,
    pub heard_at: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub struct HelperRecord {
    pub role: RoleRecord,
    pub capability: String,
    pub task: TaskRecord,
    #[serde(default, skip_serializing_if = "is_default")]
    pub result: Value,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<ReasonCode>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub was_observed: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RoleRecord {
    Check,
    Clear,
    Pause,
    Resume,
    Stop,
}

#[derive(Serialize, Deserialize)]
pub struct StopRecord {
    /// Format 2 leaves it out once the step has ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub then: Option<AfterStopRecord>,
    pub since: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_unconfirmed: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AfterStopRecord {
    Cancel(ReasonCode),
    Fail(ReasonCode),
    Pause,
}

/// New in format 2, with all that follows.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeRecord {
    Edit { id: String, key: String, edit: EditRecord },
    SafetyStop { halt: HaltRecord, speaker: SpeakerRecord, came_with: Option<String> },
    OtherAppsStop { halt: HaltRecord, asked_before: Option<u64> },
    StopButton { asked_before: Option<u64> },
    TakeBody(String),
    NoteBodyCommand { issued_at: u64, came_at: u64 },
    NoteEarlyPause { workflow_id: String, issued_at: u64 },
}

#[derive(Serialize, Deserialize)]
pub struct HaltRecord {
    pub ended: Vec<String>,
    pub interrupted: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EditRecord {
    Add(AdditionRecord),
    Retire { steps: Vec<usize>, first_new: usize },
    Cancel { reason: ReasonCode, compensate: bool },
    CloseId,
    Pause { at: u64, note: NoteRecord },
    Resume { at: u64 },
    SetSpeaker { speaker: SpeakerRecord, note: NoteRecord },
    NoteCommand(NoteRecord),
    Trace(String),
}

#[derive(Serialize, Deserialize)]
pub struct AdditionRecord {
    pub kind: AdditionKindRecord,
    pub at: u64,
    pub steps: Vec<(usize, StepRecord)>,
    pub results: Vec<(usize, JsonText)>,
    pub retired_compensation: Vec<usize>,
    pub owner: Option<String>,
    pub plan_id: Option<String>,
    pub issued_at: Option<u64>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AdditionKindRecord {
    Stops,
    Steps,
    Replan,
    NoSteps,
}

#[derive(Serialize, Deserialize)]
pub struct NoteRecord {
    pub kind: CommandKindRecord,
    pub digest: Option<u64>,
    pub issued_at: Option<u64>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CommandKindRecord {
    Cancel,
    Pause,
    Resume,
    SpeakerUpdate,
}

/// New in format 2.
#[derive(Serialize, Deserialize)]
pub struct ConfigurationRecord {
    /// A digest of the provisioning that it was sent to.
    pub provisioning: u64,
    pub version: u64,
    pub vocabulary: String,
    pub mode: Option<Mode>,
    pub disabled: Vec<String>,
}
