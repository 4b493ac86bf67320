//! One step of a workflow.

use std::slice;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    CallId, CommitId, ContactState, Helper, HelperPhase, Preparation, Reason, Remains, Role, Run,
    RunStatus, StepOutcome, StepPhase, Stop, Suspension, Task, TaskSlot, Wait,
};
use crate::admission::{Speaker, StepSpec};
use crate::contract::{EventName, StepState, StepStatus, is_default};
use crate::json_text::JsonText;
use crate::time::BootMs;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    pub spec: Arc<StepSpec>,
    pub speaker: Speaker,
    /// A replan took it out of the plan.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_retired: bool,
    /// Changed through [`Workflow::transition`](super::Workflow::transition).
    pub phase: StepPhase,
    /// The activities that its task started, and that run on without it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub left_running: Vec<LeftRunning>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspension: Suspension,
    /// The cloud may give its own step's before that step's turn.
    #[serde(default, skip_serializing_if = "is_default")]
    pub result: Option<JsonText>,
    pub history: StepHistory,
    #[serde(default, skip_serializing_if = "is_default")]
    pub head_start: HeadStart,
}

/// Whether the step may be sent before its intent is synced; `rules::head_start` explains.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum HeadStart {
    #[default]
    None,
    /// It may, once this commit has stored that.
    Granted(CommitId),
    /// It had one when the store may have lost its last writes, so it may have run.
    InDoubt { since: BootMs },
}

/// What has happened to a step, in whichever phase it is now.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StepHistory {
    pub admitted_at: BootMs,
    /// When its state, as the cloud sees it, last changed.
    pub changed_at: BootMs,
    #[serde(default, skip_serializing_if = "is_default")]
    pub submitted_at: Option<BootMs>,
    /// Its `STARTED` has been sent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_started: bool,
    /// The bridge has acted on its condition, and may have changed what the condition reads.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_used_condition: bool,
    /// Running time before the current stretch.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ran_ms: u64,
    /// The stages and native steps already reported.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reported: Vec<String>,
    /// How many request ids it has used.
    #[serde(default, skip_serializing_if = "is_default")]
    pub requests: u32,
    /// How often a task that was safe to repeat has been sent again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resends: u8,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LeftRunning {
    pub activity: String,
    /// It began before this call was made. Absent after a restart.
    pub before_call: Option<CallId>,
    /// The context has shown it as running.
    pub was_seen: bool,
}

impl StepHistory {
    /// How `reported` has an event of one part of a native workflow.
    pub fn part_key(event: EventName, part_id: &str) -> String {
        format!("{event} {part_id}")
    }

    pub fn has_reported_part(&self, part_id: &str) -> bool {
        let events = [EventName::WorkflowStepStarted, EventName::WorkflowStepCompleted];
        events.into_iter().any(|event| self.reported.contains(&Self::part_key(event, part_id)))
    }
}

impl Step {
    pub fn new(spec: StepSpec, speaker: Speaker, now: BootMs) -> Self {
        Self {
            spec: Arc::new(spec),
            speaker,
            is_retired: false,
            phase: StepPhase::Waiting(Wait::Dependencies),
            left_running: Vec::new(),
            suspension: Suspension::None,
            result: None,
            head_start: HeadStart::None,
            history: StepHistory { admitted_at: now, changed_at: now, ..StepHistory::default() },
        }
    }

    /// The state that the cloud is told.
    pub fn state(&self) -> StepState {
        match &self.phase {
            StepPhase::Done { outcome: StepOutcome::Completed, .. } => StepState::Completed,
            StepPhase::Done { outcome: StepOutcome::Skipped(_), .. } => StepState::Skipped,
            StepPhase::Done { outcome: StepOutcome::Failed(_), .. } => StepState::Failed,
            StepPhase::Done { outcome: StepOutcome::Cancelled(_), .. } => StepState::Cancelled,
            StepPhase::Blocked { .. } => StepState::Blocked,
            StepPhase::InCloud => StepState::Running,
            StepPhase::OnDevice(run)
            | StepPhase::Stopping { stop: Stop { run: Some(run), .. }, .. } => self.state_of(run),
            StepPhase::Waiting(wait) => wait.state(),
            StepPhase::Preparing(_) | StepPhase::Intended { .. } | StepPhase::Stopping { .. } => {
                self.wait_when_due().state()
            }
        }
    }

    pub fn status(&self) -> StepStatus {
        StepStatus { cloud_step_id: self.spec.id.clone(), state: self.state(), reason_code: None }
    }

    /// Why it is blocked, or did not complete.
    pub fn reason(&self) -> Option<&Reason> {
        match &self.phase {
            StepPhase::Blocked { reason, .. } => Some(reason),
            StepPhase::Done { outcome, .. } => outcome.reason(),
            StepPhase::OnDevice(run) => match &run.status {
                RunStatus::Blocked(reason) => Some(reason),
                RunStatus::Unaccounted => Some(&Reason::OutcomeUnknown),
                _ => None,
            },
            _ => None,
        }
    }

    fn state_of(&self, run: &Run) -> StepState {
        match run.status {
            RunStatus::Running => StepState::Running,
            RunStatus::Paused => StepState::Paused,
            RunStatus::Blocked(_) | RunStatus::Unaccounted => StepState::Blocked,
            RunStatus::Ended if self.history.has_started => StepState::Running,
            _ if self.spec.run_at.is_some() && run.task.task_id.is_some() => StepState::WaitingTime,
            _ => StepState::Submitted,
        }
    }

    /// What a step whose turn has come goes back to, if it cannot start after all.
    pub fn wait_when_due(&self) -> Wait {
        if self.history.submitted_at.is_some() {
            Wait::Resume
        } else if self.spec.delay_ms > 0 {
            Wait::Delay
        } else {
            Wait::Dependencies
        }
    }

    pub fn outcome(&self) -> Option<&StepOutcome> {
        match &self.phase {
            StepPhase::Done { outcome, .. } => Some(outcome),
            _ => None,
        }
    }

    pub fn is_done(&self) -> bool {
        self.outcome().is_some()
    }

    pub fn is_completed(&self) -> bool {
        self.outcome() == Some(&StepOutcome::Completed)
    }

    /// Compensation that has not been called on, or has got nowhere yet.
    pub fn is_dormant(&self) -> bool {
        self.spec.is_compensation
            && matches!(self.phase, StepPhase::Waiting(_) | StepPhase::Preparing(_))
            && self.state() == StepState::WaitingDependency
    }

    pub fn is_unfinished(&self) -> bool {
        !self.is_done() && !self.is_dormant()
    }

    /// Whether other steps can name it.
    pub fn is_in_plan(&self) -> bool {
        !self.is_retired || self.is_completed()
    }

    pub fn holds_workflow(&self) -> bool {
        !self.is_retired && matches!(self.state(), StepState::Failed | StepState::Blocked)
    }

    pub fn awaits_its_time(&self) -> bool {
        self.spec.run_at.is_some() && !self.history.has_started && !self.is_done()
    }

    /// A stop is under way, and has not been reported as unconfirmed.
    pub fn is_stopping(&self) -> bool {
        self.stop().is_some() && !self.is_stop_unconfirmed()
    }

    pub fn is_stop_unconfirmed(&self) -> bool {
        matches!(self.phase, StepPhase::Done { remains: Remains::Unconfirmed(_), .. })
    }

    /// Something of it may be going on in the robot, even if it has ended.
    pub fn may_still_run(&self) -> bool {
        self.stop().is_some() || !self.left_running.is_empty()
    }

    pub fn leaves_running(&self, activity: &str) -> bool {
        self.left_running.iter().any(|left| left.activity == activity)
    }

    pub fn stop(&self) -> Option<&Stop> {
        match &self.phase {
            StepPhase::Stopping { stop, .. }
            | StepPhase::Done {
                remains: Remains::Stopping(stop) | Remains::Unconfirmed(stop),
                ..
            } => Some(stop),
            _ => None,
        }
    }

    pub fn run(&self) -> Option<&Run> {
        match &self.phase {
            StepPhase::OnDevice(run) => Some(run),
            _ => self.stop()?.run.as_ref(),
        }
    }

    pub fn run_mut(&mut self) -> Option<&mut Run> {
        match &mut self.phase {
            StepPhase::OnDevice(run) => Some(run),
            phase => phase.stop_mut()?.run.as_mut(),
        }
    }

    pub fn live_run(&self) -> Option<&Run> {
        self.run().filter(|run| run.is_live())
    }

    /// Its task is over, and it waits for the end of the activity that the task began.
    pub fn is_outlived(&self) -> bool {
        self.live_run()
            .is_some_and(|run| matches!(run.task.contact.state, ContactState::Outlived { .. }))
    }

    /// DeviceAgent's id of the step's task, for its events.
    pub fn task_id(&self) -> Option<&String> {
        match &self.phase {
            StepPhase::Done { task_id, .. } => task_id.as_ref(),
            _ => self.run()?.task.task_id.as_ref(),
        }
    }

    pub fn preparation(&self) -> Option<&Preparation> {
        match &self.phase {
            StepPhase::Preparing(preparation) | StepPhase::Intended { preparation, .. } => {
                Some(preparation)
            }
            _ => None,
        }
    }

    /// A context that answers this call or a later one is fresh enough to start on.
    pub fn context_from(&self) -> Option<CallId> {
        match &self.phase {
            StepPhase::Blocked { context_from, .. } => *context_from,
            StepPhase::OnDevice(run) => Some(run.task.contact.fresh_from),
            _ => self.preparation()?.context_from,
        }
    }

    /// A step prepares, stops, or is paused and resumed, but never two of these at once.
    pub fn helpers(&self) -> &[Helper] {
        match (self.preparation(), self.stop(), &self.suspension) {
            (Some(preparation), ..) => &preparation.helpers,
            (_, Some(stop), _) => &stop.helpers,
            (.., Suspension::Pausing(helper) | Suspension::Resuming(helper)) => {
                slice::from_ref(helper)
            }
            _ => &[],
        }
    }

    pub fn helpers_mut(&mut self) -> &mut [Helper] {
        match (self.phase.helpers_mut(), &mut self.suspension) {
            (Some(helpers), _) => helpers,
            (_, Suspension::Pausing(helper) | Suspension::Resuming(helper)) => {
                slice::from_mut(helper)
            }
            _ => &mut [],
        }
    }

    pub fn helper(&self, role: Role) -> Option<&Helper> {
        self.helpers().iter().find(|helper| helper.role == role)
    }

    /// Replaces the helper with the same role and capability, if there is one.
    pub fn put_helper(&mut self, helper: Helper) {
        match (helper.role, self.phase.helpers_mut()) {
            (Role::Pause, _) => self.suspension = Suspension::Pausing(helper),
            (Role::Resume, _) => self.suspension = Suspension::Resuming(helper),
            (_, Some(helpers)) => {
                helpers
                    .retain(|old| old.role != helper.role || old.capability != helper.capability);
                helpers.push(helper);
            }
            (_, None) => {}
        }
    }

    /// The tasks that were sent and have not ended.
    pub fn open_tasks(&self) -> impl Iterator<Item = (TaskSlot, &Task)> {
        let own = self.run().filter(|run| run.status != RunStatus::Ended);
        let helpers = self.helpers().iter().enumerate();
        own.map(|run| (TaskSlot::Own, &run.task)).into_iter().chain(
            helpers.filter_map(|(at, helper)| Some((TaskSlot::Helper(at), helper.open_task()?))),
        )
    }

    pub fn open_task(&self, slot: TaskSlot) -> Option<&Task> {
        self.open_tasks().find(|(place, _)| *place == slot).map(|(_, task)| task)
    }

    pub fn task_mut(&mut self, slot: TaskSlot) -> Option<&mut Task> {
        match slot {
            TaskSlot::Own => Some(&mut self.run_mut()?.task),
            TaskSlot::Helper(at) => match &mut self.helpers_mut().get_mut(at)?.phase {
                HelperPhase::Sent(task) => Some(task),
                _ => None,
            },
        }
    }
}
