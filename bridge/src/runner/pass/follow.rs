//! Keeps in touch with a step's tasks, and watches their deadlines.

use super::Pass;
use crate::contract::{CallArgs, ReasonCode, StepState, TaskIds, TaskState};
use crate::runner::port::Purpose;
use crate::runner::state::{AfterStop, Contact, Role, Step, Task};

impl Pass<'_> {
    pub(super) fn follow(&mut self, at: usize) {
        let progress = &self.step(at).progress;
        if progress.state.is_final() && !progress.lingers() {
            let progress = self.workflow.edit(at);
            (progress.task, progress.helpers) = (None, Vec::new());
            return;
        }
        // A replan lets a safety stop finish. If it is blocked instead, no hold would ever end it.
        if progress.is_retired && progress.state == StepState::Blocked {
            self.env.stop_step(self.workflow, at, AfterStop::Cancel(ReasonCode::REPLANNED));
        }
        if self.step(at).progress.stop.is_some() {
            self.drive_stop(at);
        } else {
            self.watch_task(at);
            self.drive_pause(at);
        }
        self.keep_in_touch(at, None);
        for helper in 0..self.step(at).progress.helpers.len() {
            self.keep_in_touch(at, Some(helper));
        }
    }

    /// Polls, so that a lost event only delays; and looks for a task that is unaccounted for.
    fn keep_in_touch(&mut self, at: usize, helper: Option<usize>) {
        let (config, progress) = (&self.env.config, &self.workflow.steps()[at].progress);
        let Some(task) =
            progress.task(helper).filter(|it| it.is_live() && self.env.port.is_connected())
        else {
            return;
        };
        if task.contact == Contact::Lost {
            if !self.env.port.is_asking(&Purpose::List, task.fresh_from) {
                self.env.port.list_at.get_or_insert(self.env.now);
            }
            return;
        }
        let Some(task_id) = task
            .task_id
            .clone()
            .filter(|_| task.contact == Contact::Verified && task.poll.is_none())
        else {
            return;
        };
        // Whatever has `call_timeout_ms` to confirm is asked after in time, in case its event is lost.
        let is_pressing = progress.is_stopping()
            || (helper.is_some() && task.polled_at < task.sent_at + config.call_timeout_ms);
        let interval = if is_pressing {
            config.status_poll_ms.min(config.call_timeout_ms.div_ceil(2))
        } else {
            config.status_poll_ms
        };
        let since =
            task.polled_at.max(task.sent_at).max(progress.stop.as_ref().map_or(0, |it| it.since));
        let ids = self.ids(at, helper, task);
        if task.wants_poll || self.is_due(since + interval) {
            let call =
                self.env.call(CallArgs::GetTaskStatus { task_id }, Purpose::Poll(ids), false);
            if let Some(task) = self.workflow.scratch(at).task_mut(helper) {
                (task.poll, task.polled_at, task.wants_poll) = (Some(call), self.env.now, false);
            }
        }
    }

    pub(super) fn ids(&self, at: usize, helper: Option<usize>, task: &Task) -> TaskIds {
        TaskIds {
            task_id: task.task_id.clone(),
            request_id: Some(task.request_id.clone()),
            cloud_workflow_id: Some(self.workflow.head().id.clone()),
            cloud_step_id: helper.is_none().then(|| self.step(at).spec.id.clone()),
        }
    }

    fn watch_task(&mut self, at: usize) {
        let (env, Step { spec, progress }) = (&*self.env, self.step(at));
        let Some(task) =
            progress.task.as_ref().filter(|it| !it.is_unsent() && !it.state.is_final())
        else {
            return;
        };
        // A scheduled time is the wall clock's, so it is placed on ours anew at each look.
        let starts_at = spec
            .run_at_ms
            .filter(|_| !progress.has_started)
            .map_or(0, |it| env.now.saturating_add(it).saturating_sub(env.wall_ms));
        let starts_at = starts_at.min(env.now + crate::contract::limits::DURATION_MS);
        let timeout_ms = spec.timeout_ms();
        match (task.contact, progress.state) {
            (Contact::Missing, _) => self.note_missing(at),
            (Contact::Lost, _) => {
                self.give_up_after(at, task.heard_at.max(env.opened_at).max(starts_at))
            }
            (_, StepState::Paused) if self.workflow.head().paused_at.is_none() => {
                self.give_up_after(at, progress.changed_at)
            }
            (Contact::Verified, StepState::Running) => {
                self.time_out_at(
                    at,
                    (progress.changed_at + timeout_ms).saturating_sub(progress.spent_ms),
                    true,
                );
            }
            (Contact::Verified, StepState::Submitted | StepState::WaitingTime) => {
                let (since, patience) =
                    (task.sent_at.max(starts_at), timeout_ms.max(env.config.resume_window_ms));
                // The time-out counts from a start, and the start's event may have been lost.
                self.time_out_at(at, since + timeout_ms, false);
                self.time_out_at(at, since + patience, true);
            }
            _ => {}
        }
    }

    fn give_up_after(&mut self, at: usize, since: u64) {
        if !self.is_overdue(since) {
            return;
        }
        match self.step(at).spec.is_immediate_stop() {
            true => self.env.halt_step(
                self.workflow,
                at,
                StepState::Failed,
                ReasonCode::INTERRUPTED.into(),
                None,
            ),
            false => self.env.interrupt(self.workflow),
        }
    }

    /// A task is asked after once more before it is called late.
    fn time_out_at(&mut self, at: usize, deadline: u64, is_final: bool) {
        if !self.is_due(deadline) {
            return;
        }
        let Some(task) = self.workflow.scratch(at).task.as_mut().filter(|it| it.poll.is_none())
        else {
            return;
        };
        if task.polled_at < deadline {
            task.wants_poll = true;
        } else if is_final {
            self.env.stop_step(self.workflow, at, AfterStop::Fail(ReasonCode::TIMEOUT));
        }
    }

    fn note_missing(&mut self, at: usize) {
        let progress = &self.step(at).progress;
        let Some(task) = &progress.task else { return };
        if !self.env.port.has_info {
            self.workflow.is_waiting = true;
            return;
        }
        if progress.reason == Some(ReasonCode::OUTCOME_UNKNOWN)
            || (self.is_repeatable(at, task) && progress.state != StepState::Blocked)
        {
            return;
        }
        self.assume_left_running(at);
        if let Some(task) = &mut self.workflow.edit(at).task {
            task.state = TaskState::Unknown;
        }
        self.env.halt_step(
            self.workflow,
            at,
            StepState::Blocked,
            ReasonCode::OUTCOME_UNKNOWN.into(),
            None,
        );
    }

    /// A task whose end was not seen may have started an activity, which a stop must then end.
    pub(super) fn assume_left_running(&mut self, at: usize) {
        let Step { spec, progress } = self.step(at);
        // A context from before the task's last news cannot say that its activity is not running.
        let is_newer = progress.task.as_ref().is_none_or(|it| self.env.has_context(it.fresh_from));
        let is_possible = |it: &&String| {
            let seen = self.env.is_running(it).filter(|runs| *runs || is_newer);
            seen.unwrap_or(progress.lasting.contains(it))
        };
        let running: Vec<_> = spec.activities().filter(is_possible).cloned().collect();
        self.leave_running(at, running);
    }

    pub(super) fn leave_running(&mut self, at: usize, mut activities: Vec<String>) {
        activities.dedup();
        let was_seen_running = activities.iter().all(|it| self.env.is_running(it) == Some(true));
        let progress = self.workflow.edit(at);
        if !activities.is_empty() {
            // A stop method that was sent earlier may have come before the activity did.
            progress.helpers.retain(|it| it.role != Role::Stop);
        }
        (progress.left_running, progress.was_seen_running) = (activities, was_seen_running);
        progress.context_from = Some(self.env.port.next_id);
    }
}
