//! One step's progress.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Helper, Role, Task};
use crate::admission::{Speaker, StepSpec};
use crate::contract::{ReasonCode, StepState, is_default};

#[derive(Debug, Serialize, Deserialize)]
pub struct Step {
    pub spec: StepSpec,
    pub progress: Progress,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    pub state: StepState,
    /// When the step was admitted, or its state last changed.
    pub changed_at: u64,
    /// The earliest moment from which its delay can count.
    pub admitted_at: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub submitted_at: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub speaker: Speaker,
    /// A replan took it out of the plan.
    #[serde(skip_serializing_if = "is_default")]
    pub is_retired: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub has_started: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub reason: Option<ReasonCode>,
    #[serde(skip_serializing_if = "is_default")]
    pub result: Value,
    /// Running time before the current stretch.
    #[serde(skip_serializing_if = "is_default")]
    pub spent_ms: u64,
    /// The stages and native steps already reported.
    #[serde(skip_serializing_if = "is_default")]
    pub reported: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<Task>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub helpers: Vec<Helper>,
    /// How many request ids the step has used.
    #[serde(skip_serializing_if = "is_default")]
    pub serial: u32,
    /// How often a task that was safe to repeat has been sent again.
    #[serde(skip_serializing_if = "is_default")]
    pub repeats: u8,
    /// The activities that will outlive the task.
    #[serde(skip_serializing_if = "is_default")]
    pub lasting: Vec<String>,
    /// The activities that did, and still run.
    #[serde(skip_serializing_if = "is_default")]
    pub left_running: Vec<String>,
    /// The bridge paused the activity, and owes it a resume.
    #[serde(skip_serializing_if = "is_default")]
    pub is_suspended: bool,
    /// Another step is stopping the activity, so a cancel is not a person's doing.
    #[serde(skip_serializing_if = "is_default")]
    pub expects_stop: bool,
    /// The bridge has acted on the condition, and may have changed what it reads.
    #[serde(skip_serializing_if = "is_default")]
    pub is_committed_to: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stop: Option<Stop>,
    /// The commit that stores the step's admission.
    #[serde(skip)]
    pub admission: u64,
    /// A context that answers this call or a later one is fresh enough.
    #[serde(skip)]
    pub context_from: Option<u64>,
    /// The context has shown `left_running` as running.
    #[serde(skip)]
    pub was_seen_running: bool,
}

/// A standing request that the step's task and activities end.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stop {
    pub then: AfterStop,
    pub since: u64,
    /// The stop was reported as unconfirmed, and the bridge keeps trying.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_unconfirmed: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AfterStop {
    Cancel(ReasonCode),
    Fail(ReasonCode),
    /// The step is submitted anew on resume.
    Pause,
}

impl Progress {
    pub fn live_task(&self) -> Option<&Task> {
        self.task.as_ref().filter(|task| task.is_live())
    }

    /// The step's own task, or one of its helpers'.
    pub fn task(&self, helper: Option<usize>) -> Option<&Task> {
        helper.map_or(self.task.as_ref(), |at| self.helpers.get(at).map(|it| &it.task))
    }

    pub fn task_mut(&mut self, helper: Option<usize>) -> Option<&mut Task> {
        helper.map_or(self.task.as_mut(), |at| self.helpers.get_mut(at).map(|it| &mut it.task))
    }

    pub fn tasks_mut(&mut self) -> impl Iterator<Item = &mut Task> {
        self.task.iter_mut().chain(self.helpers.iter_mut().map(|helper| &mut helper.task))
    }

    pub fn helper(&self, role: Role) -> Option<&Helper> {
        self.helpers.iter().find(|helper| helper.role == role)
    }

    pub fn is_stopping(&self) -> bool {
        self.stop.as_ref().is_some_and(|stop| !stop.is_unconfirmed)
    }

    pub fn is_unconfirmed(&self) -> bool {
        self.stop.as_ref().is_some_and(|stop| stop.is_unconfirmed)
    }

    /// Something of the step may still be going on in the robot.
    pub fn lingers(&self) -> bool {
        self.stop.is_some() || !self.left_running.is_empty()
    }

    pub fn holds_workflow(&self) -> bool {
        !self.is_retired && matches!(self.state, StepState::Failed | StepState::Blocked)
    }

    pub fn set_state(&mut self, state: StepState, now: u64) {
        if self.state == StepState::Running {
            self.spent_ms += now.saturating_sub(self.changed_at);
        }
        (self.state, self.changed_at) = (state, now);
    }
}

impl Step {
    /// Compensation that has not been called on.
    pub fn is_dormant(&self) -> bool {
        self.spec.is_compensation
            && self.progress.state == StepState::WaitingDependency
            && self.progress.task.is_none()
    }

    pub fn is_unfinished(&self) -> bool {
        !self.progress.state.is_final() && !self.is_dormant()
    }

    /// Whether other steps can name it.
    pub fn is_in_plan(&self) -> bool {
        !self.progress.is_retired || self.progress.state == StepState::Completed
    }

    pub fn awaits_its_time(&self) -> bool {
        self.spec.run_at_ms.is_some()
            && !self.progress.has_started
            && !self.progress.state.is_final()
    }
}
