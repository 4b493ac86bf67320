//! The TaskManager port: calls to DeviceAgent, and what comes back.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::{Fields, is_default};

/// A call and its arguments. On a socket it also carries the `id` that its reply echoes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(tag = "call", content = "args", rename_all = "camelCase")]
#[allow(missing_docs)]
pub enum CallArgs {
    /// Answers `task_id`.
    SubmitTask(Box<Submission>),
    /// Answers `task_id`.
    ScheduleTask(Box<Submission>),
    /// Answers `task_id`.
    SubmitWorkflow(Box<Submission>),
    /// Answers `task_id`.
    ScheduleWorkflow(Box<Submission>),
    /// The task's last event confirms.
    CancelTask { task_id: String },
    /// The task's last event confirms.
    CancelWorkflow { task_id: String },
    /// Answers a task, or the error `TASK_NOT_FOUND`.
    GetTaskStatus { task_id: String },
    /// Answers `tasks`, running and recent.
    ListTasks {},
    /// Answers `queues`.
    GetQueueStatus {},
    /// Answers a `device_context.v1`.
    GetPlanningContext {},
    /// May answer the error `UNSUPPORTED`.
    GetInfo {},
    /// Asks for events and contexts anew. On a socket it is never sent: the bridge connects again.
    RegisterListener {},
}

impl CallArgs {
    /// The calls that a dialect can rename.
    pub const NAMES: [&str; 11] = [
        "submitTask",
        "scheduleTask",
        "submitWorkflow",
        "scheduleWorkflow",
        "cancelTask",
        "cancelWorkflow",
        "getTaskStatus",
        "listTasks",
        "getQueueStatus",
        "getPlanningContext",
        "getInfo",
    ];

    /// The call's name in the assumed dialect, which is also its AIDL method.
    pub fn name(&self) -> &'static str {
        match self {
            Self::SubmitTask(_) => "submitTask",
            Self::ScheduleTask(_) => "scheduleTask",
            Self::SubmitWorkflow(_) => "submitWorkflow",
            Self::ScheduleWorkflow(_) => "scheduleWorkflow",
            Self::CancelTask { .. } => "cancelTask",
            Self::CancelWorkflow { .. } => "cancelWorkflow",
            Self::GetTaskStatus { .. } => "getTaskStatus",
            Self::ListTasks {} => "listTasks",
            Self::GetQueueStatus {} => "getQueueStatus",
            Self::GetPlanningContext {} => "getPlanningContext",
            Self::GetInfo {} => "getInfo",
            Self::RegisterListener {} => "registerListener",
        }
    }

    /// What the call submits, if it is a submission.
    pub fn submission(&self) -> Option<&Submission> {
        match self {
            Self::SubmitTask(it)
            | Self::ScheduleTask(it)
            | Self::SubmitWorkflow(it)
            | Self::ScheduleWorkflow(it) => Some(it),
            _ => None,
        }
    }
}

/// A task, or a native workflow, to run now or at a set time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Submission {
    /// Unique to this submission, and to be echoed.
    pub request_id: String,
    /// To be echoed.
    pub cloud_workflow_id: String,
    /// To be echoed. The bridge's own tasks have `STEP#method`.
    pub cloud_step_id: String,
    /// A task's method.
    #[serde(rename = "taskMethod", default, skip_serializing_if = "is_default")]
    pub task_method: Option<String>,
    /// A task's parameters.
    #[serde(default, skip_serializing_if = "is_default")]
    pub params: Option<Fields>,
    /// A native workflow's steps.
    #[serde(default, skip_serializing_if = "is_default")]
    pub steps: Vec<NativeStep>,
    /// Counted from the task's start.
    #[serde(rename = "timeoutMs")]
    pub timeout_ms: u64,
    /// When a scheduled one starts, by the wall clock.
    #[serde(default, skip_serializing_if = "is_default")]
    pub run_at_ms: Option<u64>,
}

impl From<Submission> for CallArgs {
    fn from(submission: Submission) -> Self {
        let call = match (submission.steps.is_empty(), submission.run_at_ms) {
            (true, None) => Self::SubmitTask,
            (true, Some(_)) => Self::ScheduleTask,
            (false, None) => Self::SubmitWorkflow,
            (false, Some(_)) => Self::ScheduleWorkflow,
        };
        call(Box::new(submission))
    }
}

/// A step of a native workflow.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct NativeStep {
    /// Unique in the native workflow.
    pub step_id: String,
    /// The method.
    #[serde(rename = "taskMethod")]
    pub task_method: String,
    /// Its parameters.
    pub params: Fields,
    /// Steps to wait for.
    pub depends_on: Vec<String>,
    /// How long to wait after the last of them.
    #[serde(rename = "delayMs")]
    pub delay_ms: u64,
    /// Run only if that step completed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub step_completed: Option<String>,
}

/// What identifies a task: DeviceAgent's id, and the three that it echoes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[allow(missing_docs)]
pub struct TaskIds {
    #[serde(deserialize_with = "text_or_number")]
    pub task_id: Option<String>,
    #[serde(default, deserialize_with = "text_or_number")]
    pub request_id: Option<String>,
    #[serde(default, deserialize_with = "text_or_number")]
    pub cloud_workflow_id: Option<String>,
    #[serde(default, deserialize_with = "text_or_number")]
    pub cloud_step_id: Option<String>,
}

/// A DeviceAgent may well number its tasks and its reasons, and that must not hide a task's end.
fn text_or_number<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    let id = match Value::deserialize(input)? {
        Value::String(text) => Some(text),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    };
    Ok(id.filter(|id| id.len() <= super::limits::ID_BYTES))
}

/// One field that cannot be read costs only itself.
fn if_readable<'de, D: Deserializer<'de>, T: DeserializeOwned + Default>(
    input: D,
) -> Result<T, D::Error> {
    Ok(T::deserialize(Value::deserialize(input)?).unwrap_or_default())
}

/// Something happened to a task.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[allow(missing_docs)]
pub struct DeviceEvent {
    #[serde(rename = "eventName", deserialize_with = "text_or_number")]
    #[cfg_attr(feature = "schema", schemars(with = "String"))]
    pub name: Option<String>,
    #[serde(flatten)]
    pub ids: TaskIds,
    /// By this the bridge knows another app's stop.
    #[serde(rename = "taskMethod", default, deserialize_with = "text_or_number")]
    pub task_method: Option<String>,
    /// The task's parameters, which tell a stop from other uses of its method.
    #[serde(default, deserialize_with = "if_readable")]
    pub params: Option<Fields>,
    /// With `PROGRESS`.
    #[serde(default, deserialize_with = "text_or_number")]
    pub stage: Option<String>,
    /// With `WORKFLOW_STEP_STARTED` and `WORKFLOW_STEP_COMPLETED`.
    #[serde(default, deserialize_with = "text_or_number")]
    pub step_id: Option<String>,
    pub result: Option<Value>,
    #[serde(default, deserialize_with = "text_or_number")]
    pub reason_code: Option<String>,
    pub reason_params: Option<Value>,
}

/// A task as `getTaskStatus` and `listTasks` report it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[allow(missing_docs)]
pub struct TaskReport {
    #[serde(flatten)]
    pub ids: TaskIds,
    /// By this the bridge knows another app's stop.
    #[serde(rename = "taskMethod", default, deserialize_with = "text_or_number")]
    pub task_method: Option<String>,
    /// The task's parameters, which tell a stop from other uses of its method.
    #[serde(default, deserialize_with = "if_readable")]
    pub params: Option<Fields>,
    #[serde(default, deserialize_with = "if_readable")]
    pub state: TaskState,
    pub result: Option<Value>,
    #[serde(default, deserialize_with = "text_or_number")]
    pub reason_code: Option<String>,
    pub reason_params: Option<Value>,
}

/// Where a task stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[allow(missing_docs)]
pub enum TaskState {
    Queued,
    Scheduled,
    Running,
    Paused,
    Blocked,
    Completed,
    Failed,
    Cancelled,
    /// The task exists; nothing more is known.
    #[default]
    #[serde(other)]
    Unknown,
}

impl TaskState {
    /// Whether the task is over.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Completed | Self::Failed | Self::Cancelled)
    }
}

/// The answer to `getInfo`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct DeviceInfo {
    /// Changes when DeviceAgent restarts.
    #[serde(default, deserialize_with = "text_or_number")]
    pub instance_id: Option<String>,
    /// The registered methods.
    #[serde(default, deserialize_with = "if_readable")]
    pub methods: Option<Vec<String>>,
    /// A repeated `request_id` answers the first task and starts no other.
    #[serde(default, deserialize_with = "if_readable")]
    pub idempotent_submit: Option<bool>,
    /// DeviceAgent's own release.
    #[serde(default, deserialize_with = "text_or_number")]
    pub version: Option<String>,
}
