//! The one procedure for stopping: cancel the task, then use the stop method, then admit failure.
//! It waits for no commit, and goes on after it has been reported as unconfirmed.

use super::Pass;
use super::helpers::Errand;
use crate::contract::{CallArgs, ReasonCode, StepState, TaskState};
use crate::runner::port::Purpose;
use crate::runner::state::{AfterStop, Contact, Helper, Role, Step, Stop, Task};

/// For how many call time-outs an unanswered submission may still arrive.
const ARRIVAL_TIMEOUTS: u64 = 6;

impl Pass<'_> {
    /// Cancelling the running task first would let the one queued behind it set off.
    pub(super) fn cancel_queued_first(&mut self) {
        for at in 0..self.workflow.steps().len() {
            let progress = &self.step(at).progress;
            if progress.stop.is_some() && !progress.has_started {
                self.cancel_task(at);
            }
        }
    }

    pub(super) fn drive_stop(&mut self, at: usize) {
        let Some(stop) = self.step(at).progress.stop.clone() else { return };
        let timeout_ms = self.env.config.call_timeout_ms;
        self.workflow.is_waiting = true;
        self.settle_missing(at);
        self.cancel_task(at);
        self.forget_early_stops(at);

        let mut activities = self.step(at).progress.left_running.clone();
        let has_task = self.task_in_doubt(at).is_some();
        // The stop method would only hit someone else's motion while our task waits its turn.
        let may_run = self
            .task_in_doubt(at)
            .is_some_and(|it| !matches!(it.state, TaskState::Queued | TaskState::Scheduled));
        let since = self.env.port.connected_at.map(|it| it.max(stop.since));
        let is_escalated = may_run
            && !self.is_before_its_time(at)
            && since.is_some_and(|it| self.is_due(it + timeout_ms));
        if is_escalated {
            activities.extend(self.step(at).spec.activities().cloned());
        }
        activities.sort();
        activities.dedup();
        let (mut is_pending, mut has_failed) = (false, false);
        for activity in &activities {
            let method =
                self.env.catalog.activity(activity).map(|it| it.stop.clone()).unwrap_or_default();
            match self.errand(at, Role::Stop, &method) {
                Errand::Pending => is_pending = true,
                Errand::Failed(_) => has_failed = true,
                Errand::Done if self.step(at).progress.left_running.contains(activity) => {
                    self.workflow.edit(at).left_running.retain(|it| it != activity);
                }
                Errand::Done => {}
            }
        }
        // A stop method ends only what runs: not a task yet to start, nor a native workflow's rest.
        let is_within_reach = self.step(at).spec.natives().is_empty()
            && self.task_in_doubt(at).is_some_and(|it| it.started_at.is_some());
        let is_task_stopped =
            !has_task || (is_escalated && is_within_reach && !activities.is_empty());
        if is_task_stopped && !is_pending && !has_failed {
            return self.finish_stop(at, stop, true);
        }
        let has_no_stop_method = has_task && !self.step(at).spec.needs_body();
        let deadline = stop.since.max(self.env.opened_at)
            + if has_no_stop_method { timeout_ms } else { 2 * timeout_ms };
        if !stop.is_unconfirmed && (has_failed || self.is_due(deadline)) {
            self.finish_stop(at, stop, false);
        }
    }

    /// A task that is not on the robot has stopped, unless its submission may still arrive.
    fn task_in_doubt(&self, at: usize) -> Option<&Task> {
        let may_arrive = |task: &Task| {
            task.task_id.is_none() && task.call.is_some_and(|it| self.env.port.is_unanswered(it))
        };
        self.step(at)
            .progress
            .task
            .as_ref()
            .filter(|it| it.is_live() || (!it.state.is_final() && may_arrive(it)))
    }

    fn settle_missing(&mut self, at: usize) {
        let task = self.step(at).progress.task.as_ref();
        let Some(task) = task.filter(|it| it.contact == Contact::Missing && !it.state.is_final())
        else {
            return;
        };
        let arrives_by = task.sent_at + ARRIVAL_TIMEOUTS * self.env.config.call_timeout_ms;
        if self.task_in_doubt(at).is_none() {
            self.assume_left_running(at);
            if let Some(task) = &mut self.workflow.edit(at).task {
                task.state = TaskState::Cancelled;
            }
        } else if self.is_due(arrives_by)
            && let Some(task) = &mut self.workflow.edit(at).task
        {
            // One more look settles it.
            task.call = None;
            task.lose_contact(self.env.port.next_id);
        }
    }

    /// A stop method that was sent before the task was seen to start may have found nothing to stop.
    fn forget_early_stops(&mut self, at: usize) {
        let progress = &self.step(at).progress;
        let started_at = progress.live_task().and_then(|it| it.started_at);
        let is_early = |it: &Helper| {
            it.task.state == TaskState::Completed && Some(it.task.sent_at) < started_at
        };
        if progress.helpers.iter().any(is_early) {
            self.workflow.edit(at).helpers.retain(|it| !is_early(it));
        }
    }

    fn is_before_its_time(&self, at: usize) -> bool {
        let step = self.step(at);
        !step.progress.has_started && step.spec.run_at_ms.is_some_and(|it| self.env.wall_ms < it)
    }

    /// Asks again for as long as the task is still reported to be there.
    fn cancel_task(&mut self, at: usize) {
        let Step { spec, progress } = self.step(at);
        let Some(task) = progress.live_task().filter(|it| it.contact == Contact::Verified) else {
            return;
        };
        let has_outlived = |cancelled_at| {
            task.heard_at >= cancelled_at + self.env.config.call_timeout_ms.div_ceil(2)
        };
        let Some(task_id) =
            task.task_id.clone().filter(|_| task.cancelled_at.is_none_or(has_outlived))
        else {
            return;
        };
        let args = if spec.natives().is_empty() {
            CallArgs::CancelTask { task_id }
        } else {
            CallArgs::CancelWorkflow { task_id }
        };
        self.env.call(args, Purpose::Cancel(self.ids(at, None, task)), true);
        if let Some(task) = &mut self.workflow.scratch(at).task {
            task.cancelled_at = Some(self.env.now);
        }
    }

    fn finish_stop(&mut self, at: usize, stop: Stop, is_confirmed: bool) {
        let Step { spec, progress } = self.step(at);
        let stop_confirmed = progress.task.is_some().then_some(is_confirmed);
        let may_restart =
            self.is_before_its_time(at) || spec.capability().is_some_and(|it| it.restartable);
        let (needs_body, state) = (spec.needs_body(), progress.state);
        if self.task_in_doubt(at).is_some() {
            // If the task outlives its step, it is found and cancelled as a stray.
            self.env.port.list_at.get_or_insert(self.env.now + self.env.config.call_timeout_ms);
        }
        let end = match stop.then.clone() {
            _ if state.is_final() => None,
            AfterStop::Cancel(code) => Some((StepState::Cancelled, code)),
            AfterStop::Fail(code) => Some((StepState::Failed, code)),
            AfterStop::Pause if !is_confirmed => {
                Some((StepState::Failed, ReasonCode::STOP_UNCONFIRMED))
            }
            AfterStop::Pause if !may_restart => {
                Some((StepState::Failed, ReasonCode::NOT_RESUMABLE))
            }
            AfterStop::Pause => {
                if state != StepState::Paused {
                    self.env.pause_step(self.workflow, at);
                }
                None
            }
        };
        if let Some((state, code)) = end {
            self.env.halt_step(self.workflow, at, state, code.into(), stop_confirmed);
        }
        let progress = self.workflow.edit(at);
        if is_confirmed || !needs_body {
            (progress.stop, progress.task, progress.helpers) = (None, None, Vec::new());
            (progress.is_suspended, progress.expects_stop, progress.context_from) =
                (false, false, None);
        } else {
            progress.stop = Some(Stop { is_unconfirmed: true, ..stop });
        }
    }
}
