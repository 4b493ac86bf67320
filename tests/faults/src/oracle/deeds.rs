//! Checks what the robot really does.

use a1_sim::{Cause, Deed, Happening, TaskRef, TaskState};

use super::Invariant::{AtMostOnce, OneBody, StopStops};
use super::{Checked, Oracle, Promise, StepFacts};
use crate::command::{Ask, Work, number_in};

/// The step that a task is, as opposed to a task that the bridge added or another app's.
pub fn step_of(task: &TaskRef) -> Option<usize> {
    number_in(task.owner.cloud_step_id.as_ref().filter(|it| !it.contains('#'))?)
}

impl Oracle {
    pub fn deed(&mut self, deed: &Deed) -> Checked {
        match deed {
            Deed::Submitted { task, .. } => return self.task_made(task),
            Deed::CancelRequested { task } => {
                let is_foreign = task.owner.request_id.is_none();
                // A stop ends whatever may be a task that the bridge has lost.
                let was_in_doubt = self.cancelled_before_any_echo.contains(&task.task_id)
                    || ((self.has_crashed || self.has_dropped_call) && !self.hearing.echoes);
                if is_foreign && (self.hearing.may_lose_tasks || was_in_doubt) {
                    self.tally.count("other apps' tasks cancelled in doubt");
                    return Ok(());
                }
                return OneBody.forbids(is_foreign, "another app's task was cancelled", task);
            }
            Deed::Ended { task, state, .. } if task.step_id.is_none() => {
                self.task_ended(task, *state)
            }
            Deed::Started { task } if task.method != "workflow" && task.step_id.is_none() => {
                let facts = step_of(task).and_then(|it| self.steps.get_mut(&it));
                facts.into_iter().for_each(|it| it.has_begun = it.step.needs_body());
            }
            Deed::ActivityBegan { task, .. } => self.active = step_of(task),
            Deed::ActivityEnded { task, cause, .. } => {
                self.active = None;
                if let Some(facts) = step_of(task).and_then(|it| self.steps.get_mut(&it)) {
                    facts.activity.has_finished |= *cause == Cause::Finished;
                }
                let facts = step_of(task).and_then(|it| self.steps.get_mut(&it));
                if let Some(facts) = facts.filter(|it| {
                    self.is_persons_doing
                        && *cause != Cause::Finished
                        && it.live_tasks > 0
                        && task.step_id.is_none()
                }) {
                    facts.is_spoilt = true;
                }
            }
            Deed::Arrived { at, task } => {
                if let Some(facts) = step_of(task).and_then(|it| self.steps.get_mut(&it))
                    && matches!(facts.step.work, Work::Move(room) if room != at)
                {
                    facts.is_spoilt = self.hearing.map;
                    self.tally.count("moves that ended in another room");
                }
            }
            Deed::Happened { happening } => self.happened(happening),
            _ => {}
        }
        Ok(())
    }

    /// Until the bridge has seen one echo, it cannot know that its own task would have one.
    pub(super) fn may_lack_echo(&self) -> bool {
        let may_have_sent = self.has_crashed || self.steps.values().any(|it| it.sent_at.is_some());
        self.hearing.echoes && !self.has_heard_echo && may_have_sent
    }

    fn task_made(&mut self, task: &TaskRef) -> Checked {
        let Some(number) = step_of(task) else { return Ok(()) };
        let facts = &self.steps[&number];
        let StepFacts { step, workflow, tasks, .. } = facts;
        if step.work != Work::Read && !step.is_safety_stop() {
            let pauses =
                self.delivered_for(*workflow).filter(|it| matches!(it.command.ask, Ask::Pause));
            let restarts = if step.is_restartable() { pauses.count() } else { 0 };
            AtMostOnce.forbids(
                tasks.len() > restarts || self.may_move(facts),
                "a step ran twice",
                task,
            )?;
            let is_stopped = self.holds(Promise::Stopped { step: number });
            StopStops.forbids(is_stopped, "a task came after its stop was confirmed", task)?;
        }
        let uses_body = |it: &StepFacts| {
            it.step.needs_body() && it.step.run_in_ms.is_none() && !self.is_written_off(it)
        };
        let is_rival =
            |it: &StepFacts| it.workflow != *workflow && self.may_move(it) && uses_body(it);
        let is_shared = uses_body(facts) && self.steps.values().any(is_rival);
        OneBody.forbids(is_shared, "two workflows had the body at once", task)?;

        self.tally.count(if tasks.is_empty() { "steps run" } else { "steps rightly run again" });
        if step.is_compensation {
            self.tally.count("compensation steps run");
        }
        if let Some(facts) = self.steps.get_mut(&number) {
            facts.tasks.push(task.task_id.clone());
            (facts.live_tasks, facts.has_begun) = (facts.live_tasks + 1, false);
            facts.is_spoilt = false;
        }
        Ok(())
    }

    fn task_ended(&mut self, task: &TaskRef, state: TaskState) {
        let is_completed = state == TaskState::Completed;
        let is_misreported = is_completed && self.misreporting.remove(task.method);
        let number = task.owner.cloud_step_id.as_deref().and_then(number_in);
        let Some(facts) = number.and_then(|it| self.steps.get_mut(&it)) else { return };
        if step_of(task).is_none() {
            facts.was_checked |= is_completed && task.method == "checkSecurityBasicAvailability";
            return;
        }
        facts.live_tasks -= 1;
        facts.completed_at = facts
            .completed_at
            .or((is_completed && !is_misreported && !facts.is_spoilt).then_some(self.now));
        facts.activity.did_outlive_task = is_completed && self.active == step_of(task);
    }

    pub fn end_happening(&mut self) {
        self.is_persons_doing = false;
    }

    fn happened(&mut self, happening: &Happening) {
        self.person_stops(happening);
        self.is_persons_doing =
            matches!(happening, Happening::OtherApp { .. } | Happening::PressStop {});
        match happening {
            Happening::MisreportNext { method, .. } => _ = self.misreporting.insert(method.clone()),
            Happening::RestartAgent {} => {
                self.tally.count("DeviceAgent restarts");
                self.steps.values_mut().for_each(|it| it.live_tasks = 0);
            }
            Happening::SetSetting { value, .. } if *value != self.is_muted => {
                (self.is_muted, self.mute_changed_at) = (!self.is_muted, Some(self.now));
            }
            Happening::OtherApp { .. } => self.tally.count("other apps' tasks"),
            Happening::DropListener {} => self.tally.count("listeners dropped"),
            Happening::StepClock { .. } => self.tally.count("wall-clock jumps"),
            _ => {}
        }
    }
}
