//! One look at one workflow: from its facts, whatever is due now, and when to look again.

mod follow;
mod gates;
mod helpers;
mod pause;
mod sight;
mod start;
mod stop;

use super::env::Env;
use super::state::{AfterStop, Contact, Ending, Outcome, Phase, Step, Workflow};
use crate::contract::{ReasonCode, StepState};

pub struct Pass<'a> {
    pub env: &'a mut Env,
    pub workflow: &'a mut Workflow,
    pub others: &'a mut [Workflow],
}

impl Pass<'_> {
    pub fn run(&mut self) {
        (self.workflow.is_stale, self.workflow.is_waiting, self.workflow.wake_at) =
            (false, false, None);
        // Deadlines come first: after a long suspend, a late answer must not set the robot going.
        self.watch_hold();
        self.cancel_queued_first();
        for at in 0..self.workflow.steps().len() {
            let progress = &self.step(at).progress;
            if progress.task.is_some() || !progress.helpers.is_empty() || progress.lingers() {
                self.follow(at);
            }
        }
        self.watch_hold();
        for at in 0..self.workflow.steps().len() {
            let Step { spec, progress } = self.step(at);
            if progress.state.is_final() || self.is_far_off(at) {
                continue;
            }
            let is_unsent = progress
                .task
                .as_ref()
                .is_none_or(|it| it.is_unsent() || it.contact == Contact::Missing);
            let may_start =
                (self.workflow.is_open() && !spec.is_compensation) || spec.is_immediate_stop();
            if progress.stop.is_none() && is_unsent && may_start {
                self.start(at, None);
            }
        }
        match self.workflow.head().phase.clone() {
            Phase::Open => self.complete_if_done(),
            Phase::Ending(ending) => self.wind_up(ending),
            Phase::Closed(_) => {}
        }
    }

    fn step(&self, at: usize) -> &Step {
        &self.workflow.steps()[at]
    }

    /// All that it waits for is itself still waiting. Most steps of a long plan are like this,
    /// and passing them over keeps a hand-off from growing with the plan.
    #[inline]
    fn is_far_off(&self, at: usize) -> bool {
        let is_untouched = |at: usize| {
            let progress = &self.step(at).progress;
            progress.state == StepState::WaitingDependency && progress.submitted_at.is_none()
        };
        let links = &self.step(at).spec.links;
        !links.is_empty() && links.iter().all(|link| is_untouched(link.step)) && is_untouched(at)
    }

    /// True once `deadline` has come; until then, the workflow is looked at again when it does.
    fn is_due(&mut self, deadline: u64) -> bool {
        if self.env.now < deadline {
            self.workflow.wake_at =
                Some(self.workflow.wake_at.map_or(deadline, |it| it.min(deadline)));
        }
        self.env.now >= deadline
    }

    /// Whether something that was due at `since` has waited so long that it would now surprise.
    fn is_overdue(&mut self, since: u64) -> bool {
        self.is_due(since.max(self.workflow.head().released_at) + self.env.config.resume_window_ms)
    }

    fn watch_hold(&mut self) {
        if !self.workflow.is_open() {
            return;
        }
        if self.workflow.head().paused_at.is_some_and(|since| self.is_overdue(since)) {
            self.env.interrupt(self.workflow);
        }
        let now = self.env.now;
        match (self.workflow.is_held(), self.workflow.head().held_at) {
            (true, None) => self.workflow.edit_head().held_at = Some(now),
            (true, Some(since)) => {
                let deadline = since.max(self.workflow.head().released_at)
                    + self.env.config.decision_timeout_ms;
                if self.is_due(deadline) {
                    let is_timely = now < deadline + self.env.config.resume_window_ms;
                    self.env.end(
                        self.workflow,
                        Outcome::Failed,
                        ReasonCode::DECISION_TIMEOUT,
                        is_timely,
                    );
                }
            }
            (false, Some(since)) => {
                let head = self.workflow.edit_head();
                (head.held_at, head.released_at) = (None, now);
                if now
                    >= since
                        + self.env.config.decision_timeout_ms
                        + self.env.config.resume_window_ms
                {
                    self.env.interrupt(self.workflow);
                }
            }
            (false, None) => {}
        }
    }

    fn complete_if_done(&mut self) {
        let is_settled = |it: &Step| {
            !it.is_unfinished() && !it.progress.holds_workflow() && !it.progress.is_stopping()
        };
        let awaits_decision =
            self.workflow.head().hold.as_ref().is_some_and(|it| *it != ReasonCode::INTERRUPTED);
        let owes_resume = || self.workflow.any(|it| it.is_suspended && !it.left_running.is_empty());
        if self.workflow.steps().iter().rev().all(is_settled) && !awaits_decision && !owes_resume()
        {
            self.env.close(self.workflow, Outcome::Completed, None);
        }
    }

    /// Once everything has stopped: the compensation, a step at a time, and then the last event.
    fn wind_up(&mut self, ending: Ending) {
        // An immediate stop is left to finish. One that has since been blocked never will, and nor
        // will a waiting step that came in the same message as it.
        for at in 0..self.workflow.steps().len() {
            let step = self.step(at);
            let will_finish =
                step.spec.is_immediate_stop() && step.progress.state != StepState::Blocked;
            if step.is_unfinished() && !step.spec.is_compensation && !will_finish {
                self.env.stop_step(self.workflow, at, AfterStop::Cancel(ending.reason.clone()));
            }
        }
        let steps = self.workflow.steps();
        if steps
            .iter()
            .any(|it| it.progress.is_stopping() || (it.is_unfinished() && !it.spec.is_compensation))
        {
            return;
        }
        let compensation = || {
            steps
                .iter()
                .enumerate()
                .filter(|(_, it)| it.spec.is_compensation && !it.progress.is_retired)
        };
        let next = compensation()
            .find(|(_, it)| !it.progress.state.is_final())
            .filter(|_| ending.compensate);
        let Some((at, next)) = next else {
            return self.env.close(self.workflow, ending.outcome, Some(ending.reason));
        };
        let has_gone_wrong = compensation().any(|(_, it)| {
            it.progress.holds_workflow() || it.progress.state == StepState::Cancelled
        });
        let would_replace =
            next.spec.needs_body() && self.others.iter().any(|it| it.is_rival(&self.env.catalog));
        if has_gone_wrong || would_replace || self.workflow.body_use().is_unconfirmed {
            return self.env.cancel(self.workflow, ending.reason);
        }
        if next
            .progress
            .task
            .as_ref()
            .is_none_or(|it| it.is_unsent() || it.contact == Contact::Missing)
        {
            let since = steps
                .iter()
                .filter(|it| it.progress.state.is_final())
                .map(|it| it.progress.changed_at)
                .max();
            self.start(at, Some(since.unwrap_or(0).max(ending.since)));
        }
    }
}
