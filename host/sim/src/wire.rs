//! What the TaskManager port sends.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Context;

/// One line from DeviceAgent. It serialises to that line's JSON.
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum Output {
    Ok {
        id: Value,
        ok: Value,
    },
    Error {
        id: Value,
        error: Failure,
    },
    Event {
        event: Box<Event>,
    },
    /// An event that is not in the assumed shape.
    OtherEvent {
        event: Value,
    },
    Context {
        context: Box<Context>,
    },
}

impl Output {
    /// The JSON text, without a line ending.
    pub fn to_line(&self) -> String {
        serde_json::to_string(self).expect("outputs have only string keys")
    }

    /// The same as JSON, without a copy of a long answer.
    pub fn into_json(self) -> Value {
        match self {
            Self::Ok { id, ok } => Value::from_iter([("id", id), ("ok", ok)]),
            other => serde_json::json!(other),
        }
    }

    pub fn is_reply(&self) -> bool {
        matches!(self, Self::Ok { .. } | Self::Error { .. })
    }
}

/// The ids that a submission came with. Another app's task has no cloud ids.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owner {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cloud_workflow_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cloud_step_id: Option<String>,
}

/// Names a task. The steps of a native workflow share its id and owner, and add `step_id`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct TaskRef {
    pub task_id: String,
    #[serde(flatten)]
    pub owner: Owner,
    #[serde(rename = "taskMethod")]
    pub method: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step_id: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum TaskState {
    Queued,
    Scheduled,
    Running,
    Paused,
    Blocked,
    Completed,
    Failed,
    Cancelled,
}

impl TaskState {
    /// Started and not yet ended.
    pub fn is_active(self) -> bool {
        matches!(self, Self::Running | Self::Paused | Self::Blocked)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum EventName {
    Queued,
    Scheduled,
    Started,
    Progress,
    Paused,
    Resumed,
    Blocked,
    Completed,
    Failed,
    Cancelled,
    WorkflowStepStarted,
    WorkflowStepCompleted,
}

#[derive(Clone, Debug, Serialize)]
pub struct Event {
    #[serde(rename = "eventName")]
    pub name: EventName,
    #[serde(flatten)]
    pub task: Arc<TaskRef>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stage: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<Value>,
    #[serde(flatten)]
    pub failure: Option<Failure>,
}

impl Event {
    pub(crate) fn new(name: EventName, task: &Arc<TaskRef>) -> Self {
        Self { name, task: task.clone(), stage: None, result: None, failure: None }
    }
}

/// A task as `getTaskStatus` and `listTasks` show it.
#[derive(Clone, Debug, Serialize)]
pub struct TaskView {
    #[serde(flatten)]
    pub task: Arc<TaskRef>,
    pub state: TaskState,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<Value>,
    #[serde(flatten)]
    pub failure: Option<Failure>,
}

/// Why a call was refused, or a task failed or is blocked.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Failure {
    pub reason_code: String,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub reason_params: Value,
}

impl Failure {
    pub(crate) fn new(reason_code: &str) -> Self {
        Self::with(reason_code, Value::Null)
    }

    pub(crate) fn with(reason_code: &str, reason_params: Value) -> Self {
        Self { reason_code: reason_code.to_owned(), reason_params }
    }

    pub(crate) fn invalid(detail: impl ToString) -> Self {
        Self::with("INVALID_PARAMS", json!({ "detail": detail.to_string() }))
    }

    pub(crate) fn policy(reasons: &[&str]) -> Self {
        Self::with("POLICY_BLOCKED", json!({ "reasons": reasons }))
    }
}
