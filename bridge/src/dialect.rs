//! From DeviceAgent's JSON to typed updates. The runner knows no name of an event, and branches on
//! no text that DeviceAgent gave.

use serde::Deserialize;
use serde::de::value::{Error, StrDeserializer};
use serde_json::Value;

use crate::catalog::Catalog;
use crate::context::is_flagged_unusable;
use crate::contract::{
    CallError, DeviceEvent, DeviceInfo, EventName, Fields, ReasonCode, TaskIds, TaskList,
    TaskReport, TaskState, as_flag,
};
use crate::events::{Projection, project};

const REASON_BYTES: usize = 2_048;

/// What became of a call.
pub enum Reply {
    Ok(Value),
    Error(CallError),
    /// It timed out or broke, so the call may have run.
    Lost,
}

/// What one message says of one task.
pub struct TaskUpdate {
    pub ids: TaskIds,
    /// What the task is, if the message says.
    pub method: Option<String>,
    pub params: Option<Fields>,
    pub news: TaskNews,
    pub result: TaskResult,
    /// It is passed on to the cloud as it is.
    pub reason_code: Option<ReasonCode>,
    /// Only the details that may leave the robot.
    pub reason_params: Fields,
}

#[derive(Clone, Debug, PartialEq)]
pub enum TaskNews {
    /// The submission was answered with a task id.
    Accepted,
    /// The submission was answered with an error, so no task exists.
    Refused,
    /// The answer to a poll, or an entry in a list.
    Status(TaskState),
    /// The event of a first start.
    Started,
    /// The event of any later change of state.
    Became(TaskState),
    Progress(Progress),
}

/// An event from inside a task. DeviceAgent may have left out the stage's or the step's name.
#[derive(Clone, Debug, PartialEq)]
pub enum Progress {
    Stage(Option<String>),
    NativeStepStarted(Option<String>),
    NativeStepCompleted(Option<String>),
}

impl TaskNews {
    pub fn state(&self) -> TaskState {
        match self {
            Self::Accepted | Self::Progress(_) => TaskState::Unknown,
            Self::Refused => TaskState::Failed,
            Self::Started => TaskState::Running,
            Self::Status(state) | Self::Became(state) => *state,
        }
    }
}

/// A task's result as DeviceAgent gave it.
#[derive(Default)]
pub struct TaskResult(pub Option<Value>);

impl TaskResult {
    /// `None` if it does not say.
    pub fn was_physically_observed(&self) -> Option<bool> {
        as_flag(self.0.as_ref()?.get("physicalCompletionObserved")?)
    }

    pub fn has_outcome(&self, outcomes: &[String]) -> bool {
        let outcome = self.0.as_ref().and_then(|result| result["outcome"].as_str());
        outcome.is_some_and(|said| {
            outcomes.iter().any(|known| said.trim().eq_ignore_ascii_case(known))
        })
    }

    /// The id or the name of the area in which the task ended.
    pub fn area(&self) -> Option<String> {
        match self.0.as_ref()?.get("completedAreaId")? {
            Value::String(text) if !text.trim().is_empty() => Some(text.trim().to_owned()),
            Value::Number(number) => number.as_f64().map(|id| id.to_string()),
            _ => None,
        }
    }

    /// What a read says of its own source, if it says anything.
    pub fn is_source_usable(&self) -> Option<bool> {
        let result = self.0.as_ref()?;
        if is_flagged_unusable(result) {
            return Some(false);
        }
        (result["usable"] == true).then_some(true)
    }

    /// The declared fields, as many as fit.
    pub fn fields<'a>(
        &self,
        declared: impl IntoIterator<Item = &'a String>,
        max_bytes: usize,
    ) -> Projection {
        project(self.0.as_ref(), declared, max_bytes)
    }
}

/// The answer to `getTaskStatus`.
pub enum StatusAnswer {
    Found(Box<TaskUpdate>),
    NotFound,
    NoAnswer,
}

/// `None` for an event that is not on the allowlist.
pub fn read_event(event: &DeviceEvent, catalog: &Catalog) -> Option<TaskUpdate> {
    let name = StrDeserializer::<Error>::new(catalog.event_name(&event.name));
    let news = match EventName::deserialize(name).ok()? {
        EventName::Started => TaskNews::Started,
        EventName::Resumed => TaskNews::Became(TaskState::Running),
        EventName::Paused => TaskNews::Became(TaskState::Paused),
        EventName::Blocked => TaskNews::Became(TaskState::Blocked),
        EventName::Completed | EventName::WorkflowCompleted => {
            TaskNews::Became(TaskState::Completed)
        }
        EventName::Failed | EventName::WorkflowFailed => TaskNews::Became(TaskState::Failed),
        EventName::Cancelled | EventName::WorkflowCancelled => {
            TaskNews::Became(TaskState::Cancelled)
        }
        EventName::Progress => TaskNews::Progress(Progress::Stage(event.stage.clone())),
        EventName::WorkflowStepStarted => {
            TaskNews::Progress(Progress::NativeStepStarted(event.step_id.clone()))
        }
        EventName::WorkflowStepCompleted => {
            TaskNews::Progress(Progress::NativeStepCompleted(event.step_id.clone()))
        }
        EventName::Skipped | EventName::ActivityEnded => return None,
    };
    Some(TaskUpdate {
        ids: event.ids.clone(),
        method: event.task_method.clone(),
        params: event.params.clone(),
        news,
        result: TaskResult(event.result.clone()),
        reason_code: event.reason_code.as_deref().map(ReasonCode::from),
        reason_params: reason_params(event.reason_params.as_ref(), catalog),
    })
}

/// `None` if the reply does not tell whether a task was made.
pub fn read_submission(reply: Reply, submitted: &TaskIds, catalog: &Catalog) -> Option<TaskUpdate> {
    let mut update = TaskUpdate {
        ids: submitted.clone(),
        method: None,
        params: None,
        news: TaskNews::Accepted,
        result: TaskResult::default(),
        reason_code: None,
        reason_params: Fields::new(),
    };
    match reply {
        Reply::Ok(ok) => update.ids.task_id = Some(TaskIds::deserialize(ok).ok()?.task_id?),
        Reply::Error(error) => {
            update.news = TaskNews::Refused;
            update.reason_code = error.reason_code.as_deref().map(ReasonCode::from);
            update.reason_params =
                reason_params(error.reason_params.map(Value::Object).as_ref(), catalog);
        }
        Reply::Lost => return None,
    }
    Some(update)
}

pub fn read_status(reply: Reply, catalog: &Catalog) -> StatusAnswer {
    match reply {
        Reply::Ok(ok) => match TaskReport::deserialize(ok) {
            Ok(report) => StatusAnswer::Found(Box::new(status_update(report, catalog))),
            Err(_) => StatusAnswer::NoAnswer,
        },
        Reply::Error(error) if error.reason_code.as_deref() == Some("TASK_NOT_FOUND") => {
            StatusAnswer::NotFound
        }
        Reply::Error(_) | Reply::Lost => StatusAnswer::NoAnswer,
    }
}

pub fn read_task_list(reply: Reply, catalog: &Catalog) -> Option<Vec<TaskUpdate>> {
    let Reply::Ok(ok) = reply else { return None };
    let list = TaskList::deserialize(ok).ok()?;
    Some(list.tasks.into_iter().map(|report| status_update(report, catalog)).collect())
}

pub fn read_info(reply: Reply) -> DeviceInfo {
    let Reply::Ok(ok) = reply else { return DeviceInfo::default() };
    DeviceInfo::deserialize(ok).unwrap_or_default()
}

/// The queues with their tasks counted, or `null`.
pub fn read_queues(reply: Reply) -> Value {
    let Reply::Ok(ok) = reply else { return Value::Null };
    crate::events::project_queues(&ok["queues"])
}

/// The details of a reason that may leave the robot.
pub fn reason_params(given: Option<&Value>, catalog: &Catalog) -> Fields {
    project(given, catalog.reason_params(), REASON_BYTES).fields
}

fn status_update(report: TaskReport, catalog: &Catalog) -> TaskUpdate {
    TaskUpdate {
        ids: report.ids,
        method: report.task_method,
        params: report.params,
        news: TaskNews::Status(report.state),
        result: TaskResult(report.result),
        reason_code: report.reason_code.as_deref().map(ReasonCode::from),
        reason_params: reason_params(report.reason_params.as_ref(), catalog),
    }
}
