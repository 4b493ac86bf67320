//! Checks each call as it leaves the bridge.

use a1_bridge::Mode;
use a1_bridge::contract::{CallArgs, Submission};

use super::Invariant::{AtMostOnce, Durable, OneBody, Settles, StopStops};
use super::{Checked, CommandFacts, Oracle, Promise, StepFacts};
use crate::command::{Ask, Command, Condition, Speaker, Work, number_in};
use crate::disk::Disk;

const CALLS_A_SECOND: u32 = 300;
const SUBMISSIONS_A_STEP: u32 = 16;
/// A pushed context may be this far behind the robot.
const CONTEXT_LAG_MS: u64 = 100;

/// The bridge's own tasks that only stop or pause.
fn is_halting_helper(submission: &Submission) -> bool {
    let action = submission.params.as_ref().and_then(|it| it.get("action"));
    submission
        .task_method
        .as_ref()
        .is_some_and(|it| it.starts_with("stop") || it.starts_with("pause"))
        || action.is_some_and(|it| it == 2 || it == "pause" || it == "stop")
}

impl Oracle {
    pub fn call(&mut self, call: &CallArgs, disk: &Disk) -> Checked {
        let (second, calls) = self.calls_this_second;
        let calls = if second == self.now / 1000 { calls + 1 } else { 1 };
        self.calls_this_second = (self.now / 1000, calls);
        Settles.forbids(calls > CALLS_A_SECOND, "a storm of calls", call.name())?;

        if let CallArgs::CancelTask { task_id } | CallArgs::CancelWorkflow { task_id } = call
            && self.may_lack_echo()
        {
            self.cancelled_before_any_echo.insert(task_id.clone());
        }
        let Some(submission) = call.submission() else { return Ok(()) };
        let id = &submission.cloud_step_id;
        let is_helper = id.contains('#');
        let Some(facts) = number_in(id).and_then(|it| self.steps.get(&it)) else {
            return AtMostOnce.broken("a step that nobody asked for", id.clone());
        };
        let first_use = self.requests.entry(submission.request_id.clone()).or_insert(id.clone());
        AtMostOnce.forbids(first_use != id, "a request id names two tasks", id)?;
        if is_helper && is_halting_helper(submission) {
            return Ok(());
        }
        if !facts.step.is_safety_stop() {
            let is_ahead = disk.has_written_intent(&submission.request_id);
            if is_ahead && !disk.holds_intent(&submission.request_id) {
                self.tally.count("steps sent ahead of their sync");
            }
            let has_intent = is_ahead || disk.holds_intent(&submission.request_id);
            AtMostOnce.forbids(!has_intent, "submitted without a durable intent", id)?;
            self.check_wanted(facts, id)?;
            self.check_restraints(facts, id)?;
            self.check_halts(facts, id)?;
            let is_forbidden = match self.mode {
                Mode::Full => false,
                Mode::NonMotion => facts.step.needs_body(),
                Mode::Shadow => facts.step.work != Work::Read,
            };
            AtMostOnce.forbids(is_forbidden, "ran in a mode that forbids it", id)?;
        }
        if is_helper {
            return Ok(());
        }
        let due_at = self.check_dependencies(facts, id)?;
        self.check_gates(facts, due_at, id)?;
        Settles.forbids(facts.calls >= SUBMISSIONS_A_STEP, "retries without bound", id)?;
        if facts.step.needs_body() && facts.step.run_in_ms.is_none() {
            self.check_turn(facts, id)?;
            self.body_taken_by = Some(facts.command);
        }
        if let Some(facts) = number_in(id).and_then(|it| self.steps.get_mut(&it)) {
            facts.sent_at.get_or_insert(self.now);
            facts.calls += 1;
        }
        Ok(())
    }

    fn check_wanted(&self, facts: &StepFacts, id: &str) -> Checked {
        let (plan, workflow) = (&self.commands[&facts.command], facts.workflow);
        Durable.forbids(plan.is_rejected(), "a rejected plan ran", id)?;
        let is_requested = facts.step.is_compensation
            && self
                .delivered_for(workflow)
                .any(|it| matches!(it.command.ask, Ask::Cancel { compensate: true }));
        let is_cancelled = self.holds(Promise::Cancelled { workflow }) && !is_requested;
        StopStops.forbids(is_cancelled, "submitted after a cancel", id)?;
        // A patrol that a stranger halted stays its owner's to resume, after its workflow has failed.
        let is_resumed_guard = id.ends_with("#resumeSecurityMode")
            && !self.holds(Promise::Stopped { step: facts.step.number })
            && self
                .delivered_for(workflow)
                .any(|it| matches!(it.command.ask, Ask::Resume) && !it.is_rejected());
        let is_over = (self.holds(Promise::Closed { workflow }) && !is_resumed_guard)
            || (self.holds(Promise::Ended { step: facts.step.number }) && !id.contains('#'));
        StopStops.forbids(is_over, "submitted after its end was reported", id)
    }

    /// A pause, a barred speaker, a replan and a reboot each keep back the steps that came before.
    fn check_restraints(&self, facts: &StepFacts, id: &str) -> Checked {
        let StepFacts { step, workflow, command, .. } = facts;
        let plan = &self.commands[command];
        let Some(admitted) = plan.accepted.filter(|_| !step.is_compensation) else { return Ok(()) };
        let is_restrained = |restrains: fn(&Command) -> bool, lifts: fn(&Command) -> bool| {
            self.delivered_for(*workflow).any(|it| {
                let is_lifted_by = |later: &CommandFacts| {
                    lifts(&later.command)
                        && later.command.number > it.command.number
                        && !later.is_rejected()
                };
                restrains(&it.command)
                    && self.holds(Promise::Accepted { command: it.command.number })
                    && it.first_delivered > Some(admitted)
                    && !self.delivered_for(*workflow).any(is_lifted_by)
            })
        };
        let is_paused =
            is_restrained(|it| matches!(it.ask, Ask::Pause), |it| matches!(it.ask, Ask::Resume));
        AtMostOnce.forbids(is_paused, "submitted while paused", id)?;
        let is_retired = !id.contains('#')
            && is_restrained(|it| matches!(it.ask, Ask::Plan { replan: true, .. }), |_| false);
        StopStops.forbids(is_retired, "submitted after a replan retired it", id)?;
        let is_barred = is_restrained(
            |it| matches!((&it.ask, it.speaker), (Ask::SpeakerUpdate, Speaker::Barred)),
            |it| matches!(it.ask, Ask::SpeakerUpdate) && it.speaker != Speaker::Barred,
        );
        AtMostOnce.forbids(is_barred && step.work != Work::Read, "ran for a barred speaker", id)?;

        let is_released = |it: &CommandFacts| {
            Some(it.last_delivered) > self.rebooted
                && matches!(it.command.ask, Ask::Resume | Ask::Plan { replan: true, .. })
                && !it.is_rejected()
        };
        let is_surprise = Some(admitted) < self.rebooted
            && !self.has_schedule(*workflow)
            && !self.delivered_for(*workflow).any(is_released);
        AtMostOnce.forbids(is_surprise, "went on unasked after a reboot", id)
    }

    pub(super) fn has_schedule(&self, workflow: usize) -> bool {
        self.steps_of(workflow).any(|it| it.step.run_in_ms.is_some())
    }

    /// Gives the earliest time at which the step could have been due.
    fn check_dependencies(&self, facts: &StepFacts, id: &str) -> Checked<u64> {
        let mut since = self.commands[&facts.command].issued_at;
        for earlier in facts.step.depends_on.iter().filter_map(|it| self.steps.get(it)) {
            let opens_early = facts.step.opens_at_submission
                && earlier.step.opens_at_submission
                && !(facts.step.needs_body() && earlier.step.needs_body());
            let leaves_no_trace = earlier.step.work == Work::Wait
                || (earlier.step.work == Work::Cloud && opens_early)
                || (earlier.step.optional && earlier.sent_at.is_none());
            let met_at = match leaves_no_trace {
                // A result for an id that the workflow lacks is a completed step, with no dependencies.
                true if earlier.completed_at.is_some() && earlier.step.work == Work::Cloud => {
                    Some(0)
                }
                true => Some(self.check_dependencies(earlier, id)?),
                false => earlier.sent_at.filter(|_| opens_early).or(earlier.completed_at),
            };
            AtMostOnce.forbids(met_at.is_none(), "ran before its dependency", id)?;
            since = since.max(met_at.unwrap_or(0));
        }
        let due_at = since + facts.step.delay_ms;
        AtMostOnce.forbids(self.now < due_at, "ran before its delay was over", id)?;
        Ok(due_at)
    }

    fn check_gates(&self, facts: &StepFacts, due_at: u64, id: &str) -> Checked {
        let step = &facts.step;
        let is_false = match step.condition {
            Some(Condition::Never) => true,
            Some(Condition::Muted(wanted)) => {
                let has_changed =
                    self.mute_changed_at.is_some_and(|at| at + CONTEXT_LAG_MS >= due_at);
                self.is_muted != wanted && !has_changed
            }
            Some(Condition::Charged) | None => false,
        };
        AtMostOnce.forbids(is_false, "ran though its condition was false", id)?;
        let is_barred = self.commands[&facts.command].command.speaker == Speaker::Barred
            && step.work != Work::Read
            && !step.is_safety_stop();
        AtMostOnce.forbids(is_barred, "ran for a barred speaker", id)?;
        let is_unchecked = step.work == Work::StartSecurity && !facts.was_checked;
        AtMostOnce.forbids(is_unchecked, "security started without its check", id)
    }

    /// Once a newer workflow has had the body, an older one does not get it back.
    fn check_turn(&self, facts: &StepFacts, id: &str) -> Checked {
        let Some(other) = self.body_taken_by.map(|it| &self.commands[&it]) else { return Ok(()) };
        let is_older = self.commands[&facts.command]
            .accepted
            .is_some_and(|accepted| Some(accepted) < other.first_delivered);
        let is_interleaved = other.command.workflow != facts.workflow
            && is_older
            && !facts.step.is_compensation
            && !self.has_schedule(facts.workflow);
        OneBody.forbids(is_interleaved, "two workflows took turns with the body", id)
    }
}
