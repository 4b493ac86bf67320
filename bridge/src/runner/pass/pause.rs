//! Brings a step's activity into line with whether its workflow is paused.

use super::Pass;
use super::helpers::Errand;
use crate::contract::{ReasonCode, StepState, TaskState};
use crate::runner::state::{AfterStop, Role, Step};

impl Pass<'_> {
    pub(super) fn drive_pause(&mut self, at: usize) {
        let Step { spec, progress } = self.step(at);
        let is_paused = self.workflow.head().paused_at.is_some();
        let is_switching = progress.helper(Role::Pause).or(progress.helper(Role::Resume)).is_some();
        if progress.stop.is_some()
            || !self.workflow.is_open()
            || (is_paused == progress.is_suspended && !is_switching)
        {
            return;
        }
        let (task, is_left_running) = (progress.live_task(), !progress.left_running.is_empty());
        if task.is_none() && !is_left_running {
            return;
        }
        let own = spec.capability().and_then(|it| it.activity.as_ref());
        let activity =
            progress.left_running.first().or(own).and_then(|it| self.env.catalog.activity(it));
        let controls = activity.and_then(|it| it.pause.clone().zip(it.resume.clone()));
        let is_restartable = spec.capability().is_some_and(|it| it.restartable);
        match controls {
            _ if self.step(at).awaits_its_time() || is_restartable => {
                self.stop_for_pause(at, AfterStop::Pause)
            }
            Some(_) if !progress.has_started && !is_left_running => {}
            Some((pause, _)) if progress.helper(Role::Pause).is_some() => self.suspend(at, &pause),
            Some((_, resume)) if progress.helper(Role::Resume).is_some() || !is_paused => {
                self.take_up(at, &resume)
            }
            Some((pause, _)) => self.suspend(at, &pause),
            None if spec.needs_body() => {
                self.stop_for_pause(at, AfterStop::Fail(ReasonCode::NOT_RESUMABLE))
            }
            None => {}
        }
    }

    fn stop_for_pause(&mut self, at: usize, then: AfterStop) {
        if self.workflow.head().paused_at.is_some() {
            self.env.stop_step(self.workflow, at, then);
        }
    }

    fn suspend(&mut self, at: usize, pause: &str) {
        let progress = &self.step(at).progress;
        let is_paused_already =
            progress.state == StepState::Paused && progress.helper(Role::Pause).is_none();
        let outcome =
            if is_paused_already { Errand::Done } else { self.errand(at, Role::Pause, pause) };
        match outcome {
            Errand::Pending => {}
            Errand::Done => {
                let progress = self.workflow.edit(at);
                progress.is_suspended = true;
                progress.helpers.clear();
                self.note_task_state(at, StepState::Running, TaskState::Paused);
            }
            // What will not pause is stopped: a pause never leaves the robot moving.
            Errand::Failed(_) => {
                self.env.stop_step(self.workflow, at, AfterStop::Fail(ReasonCode::NOT_RESUMABLE))
            }
        }
    }

    fn take_up(&mut self, at: usize, resume: &str) {
        let (head, progress) = (self.workflow.head(), &self.step(at).progress);
        let is_sent = progress.helper(Role::Resume).is_some_and(|it| !it.task.is_unsent());
        if !is_sent {
            let is_allowed = progress.speaker.passes_gate(self.env.config.require_speaker_policy);
            let released_at = head.released_at;
            if head.paused_at.is_some() || self.workflow.is_held() || self.env.is_closing {
                if !progress.helpers.is_empty() {
                    self.workflow.edit(at).helpers.clear();
                }
                return;
            } else if !is_allowed {
                return self.env.hold(self.workflow, ReasonCode::SPEAKER_NOT_AUTHORIZED);
            } else if self.is_overdue(released_at) {
                return self.env.interrupt(self.workflow);
            }
        }
        let progress = &self.step(at).progress;
        let runs_already = !is_sent && progress.state == StepState::Running;
        match if runs_already { Errand::Done } else { self.errand(at, Role::Resume, resume) } {
            Errand::Pending => {}
            Errand::Done => {
                let progress = self.workflow.edit(at);
                progress.is_suspended = false;
                progress.helpers.clear();
                self.note_task_state(at, StepState::Paused, TaskState::Running);
            }
            Errand::Failed(code) => {
                self.workflow.edit(at).helpers.clear();
                self.env.hold(self.workflow, code);
            }
        }
    }

    /// The pause or resume method has confirmed what the task's own event may not have said yet.
    fn note_task_state(&mut self, at: usize, if_step_is: StepState, state: TaskState) {
        let progress = self.workflow.edit(at);
        let Some(task) = progress.task.as_mut().filter(|_| progress.state == if_step_is) else {
            return;
        };
        (task.state, task.fresh_from) = (state, self.env.port.next_id);
        match state {
            TaskState::Paused => self.env.pause_step(self.workflow, at),
            _ => self.env.run_step(self.workflow, at),
        }
    }
}
