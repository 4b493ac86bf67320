//! What the runner hears of a task. It branches on no text that DeviceAgent gave.

use serde_json::Value;

use crate::context::is_flagged_unusable;
use crate::contract::{Fields, ReasonCode, TaskIds, TaskState, as_flag};
use crate::events::{Projection, project};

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
    /// The task is over, but the activity that its step waits for has only begun.
    Outlived,
    /// The event of an end, which may be that of only one part of a native workflow.
    PerhapsEnded,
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
            Self::Accepted | Self::Progress(_) | Self::Outlived | Self::PerhapsEnded => {
                TaskState::Unknown
            }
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
        self.outcome()
            .is_some_and(|said| outcomes.iter().any(|known| said.eq_ignore_ascii_case(known)))
    }

    pub fn outcome(&self) -> Option<String> {
        match self.0.as_ref()?.get("outcome")? {
            Value::String(text) => Some(text.trim().to_owned()).filter(|text| !text.is_empty()),
            Value::Null => None,
            other => Some(other.to_string()),
        }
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
