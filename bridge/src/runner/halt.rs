//! Decisions that something must stop. They only record it; `pass::stop` carries it out.

use super::env::Env;
use super::ledger::Urgency;
use super::state::{AfterStop, Ending, Outcome, Phase, Role, Step, Stop, Workflow};
use crate::admission::{Speaker, StepSpec};
use crate::contract::{ReasonCode, Rejection, StepState};

impl Env {
    /// Asks that a step end, with whatever it started. The request stands until it is met.
    pub fn stop_step(&mut self, workflow: &mut Workflow, at: usize, then: AfterStop) {
        let progress = &workflow.steps()[at].progress;
        let is_met = progress.state.is_final() && progress.left_running.is_empty();
        if is_met || progress.stop.as_ref().is_some_and(|stop| stop.then != AfterStop::Pause) {
            return;
        }
        let progress = workflow.edit(at);
        let since = progress.stop.as_ref().map_or(self.now, |earlier| earlier.since);
        progress.stop = Some(Stop { then, since, is_unconfirmed: false });
        progress.helpers.retain(|helper| {
            let is_stop = helper.role == Role::Stop;
            if let Some(call) = helper.task.call.filter(|_| helper.role == Role::Resume) {
                self.port.withdraw(call);
            }
            is_stop
        });
        progress.task.take_if(|task| {
            task.is_unsent() || task.call.is_some_and(|call| self.port.withdraw(call))
        });
        self.ledger.want(Urgency::Now, self.now);
    }

    /// Stops everything but safety stops, then compensates if asked, then closes.
    pub fn end(
        &mut self,
        workflow: &mut Workflow,
        outcome: Outcome,
        reason: ReasonCode,
        compensate: bool,
    ) {
        let head = workflow.head();
        let is_uncertain = workflow
            .any(|it| it.holds_workflow() && it.reason == Some(ReasonCode::OUTCOME_UNKNOWN));
        // Ending a workflow that a stranger halted must not do the disarming for them.
        let keeps_guard = outcome == Outcome::Failed && head.hold == Some(ReasonCode::SAFETY_STOP);
        let ending = match &head.phase {
            Phase::Ending(first) => Ending { compensate: false, ..first.clone() },
            _ => {
                let compensate =
                    compensate && head.paused_at.is_none() && head.hold.is_none() && !is_uncertain;
                Ending { outcome, reason: reason.clone(), compensate, since: self.now }
            }
        };
        workflow.edit_head().phase = Phase::Ending(ending);
        self.ledger.want(Urgency::Now, self.now);
        for at in 0..workflow.steps().len() {
            let step = &workflow.steps()[at];
            let is_guard = keeps_guard
                && step.progress.left_running.iter().any(|it| self.catalog.is_guarded(it));
            let is_stop = step.spec.is_immediate_stop() && !step.progress.holds_workflow();
            if !step.is_dormant() && !is_stop && !is_guard {
                self.stop_step(workflow, at, AfterStop::Cancel(reason.clone()));
            }
        }
    }

    pub fn cancel(&mut self, workflow: &mut Workflow, reason: ReasonCode) {
        self.end(workflow, Outcome::Cancelled, reason, false);
    }

    /// Time has passed unwatched, so going on now could surprise someone.
    pub fn interrupt(&mut self, workflow: &mut Workflow) {
        match &workflow.head().phase {
            Phase::Open => self.hold(workflow, ReasonCode::INTERRUPTED),
            Phase::Ending(Ending { compensate: true, .. }) => {
                self.cancel(workflow, ReasonCode::INTERRUPTED)
            }
            _ => {}
        }
    }

    /// Replaces every workflow that stands between a newer one and the body.
    pub fn supersede(&mut self, rivals: &mut [Workflow]) {
        for rival in rivals {
            if rival.is_rival(&self.catalog) {
                self.cancel(rival, ReasonCode::SUPERSEDED);
            } else {
                self.forgo_compensation(rival, |_| true);
            }
        }
    }

    /// A workflow with no motion left in its plan could still move the robot by failing later.
    pub fn forgo_compensation(
        &mut self,
        workflow: &mut Workflow,
        is_halted: impl Fn(&String) -> bool,
    ) {
        let is_pending = |step: &Step| step.is_dormant() && !step.progress.is_retired;
        let would_move = |step: &Step| is_pending(step) && step.spec.sets_going().any(&is_halted);
        if !workflow.is_open() || !workflow.steps().iter().any(would_move) {
            return;
        }
        self.ledger.want(Urgency::Now, self.now);
        for at in 0..workflow.steps().len() {
            if is_pending(&workflow.steps()[at]) {
                workflow.edit(at).is_retired = true;
            }
        }
    }

    pub fn is_guarded_from(&self, workflow: &Workflow, speaker: &Speaker) -> bool {
        workflow.is_guarded(&self.catalog)
            && speaker.is_stranger_to(workflow.head().owner.as_deref(), true)
    }

    /// Before a step that stops an activity: the workflow behind that activity must not go on.
    pub fn halt_activity(&mut self, stop: &StepSpec, speaker: &Speaker, workflow: &mut Workflow) {
        let is_halted = |activity: &String| stop.halts().any(|it| it == activity);
        // A finished workflow has nothing to go on with, but the step may only half stop its activity.
        let is_cut_short =
            |activity: &String| stop.capabilities().any(|it| it.interrupts.contains(activity));
        let is_affected = match workflow.is_closed() {
            true => workflow.left_running().any(is_cut_short),
            false => workflow.activities().any(is_halted),
        };
        if !is_affected {
            return self.forgo_compensation(workflow, is_halted);
        }
        if !self.is_guarded_from(workflow, speaker)
            || matches!(workflow.head().phase, Phase::Ending(_))
        {
            return self.cancel(workflow, ReasonCode::SAFETY_STOP);
        }
        expect_stop(workflow, is_halted);
        for at in 0..workflow.steps().len() {
            if workflow.steps()[at].progress.left_running.iter().any(is_halted) {
                workflow.edit(at).is_suspended = true;
            }
        }
        if matches!(workflow.head().phase, Phase::Open | Phase::Closed(Outcome::Completed)) {
            let head = workflow.edit_head();
            head.phase = Phase::Open;
            head.hold.take_if(|earlier| *earlier != ReasonCode::SAFETY_STOP);
            self.hold(workflow, ReasonCode::SAFETY_STOP);
        }
    }

    /// A stranger may not end or pause a guard, nor set another's paused activity going.
    pub fn check_trespass(
        &self,
        spec: &StepSpec,
        speaker: &Speaker,
        others: &[Workflow],
    ) -> Result<(), Rejection> {
        let acts_on = spec
            .capabilities()
            .filter(|it| !it.safety_stop)
            .flat_map(|it| it.stops.iter().chain(&it.controls).map(move |on| (it, on)));
        for (capability, activity) in acts_on {
            let is_guarded = self.catalog.is_guarded(activity);
            let resumes = capability.resumes().is_some();
            let is_theirs = |other: &Workflow| {
                (is_guarded || (resumes && other.is_open()))
                    && speaker.is_stranger_to(other.head().owner.as_deref(), is_guarded)
                    && other.activities().any(|it| it == activity)
            };
            if others.iter().any(is_theirs) {
                let detail = format!("speaker_policy: another speaker started the {activity}");
                return Err(Rejection::new(ReasonCode::OWNER_MISMATCH, detail).at_step(&spec.id));
            }
        }
        Ok(())
    }
}

/// Notes that tasks of these activities are about to be ended by the bridge's own step.
pub fn expect_stop(workflow: &mut Workflow, is_halted: impl Fn(&String) -> bool) {
    for at in 0..workflow.steps().len() {
        let step = &workflow.steps()[at];
        let is_under_way =
            step.progress.live_task().is_some() && step.progress.state != StepState::WaitingTime;
        if is_under_way && step.spec.activities().any(&is_halted) {
            workflow.edit(at).expects_stop = true;
        }
    }
}

/// Notes that activities are over, whichever step had left them running.
pub fn forget_running(workflow: &mut Workflow, is_over: impl Fn(&String) -> bool) {
    if !workflow.body_use().leaves_running {
        return;
    }
    for at in 0..workflow.steps().len() {
        if workflow.steps()[at].progress.left_running.iter().any(&is_over) {
            workflow.edit(at).left_running.retain(|activity| !is_over(activity));
        }
    }
}
