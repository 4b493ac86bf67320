//! What a stop does. `admission/stop.rs` says what counts as one.
//!
//! 1. Whom it concerns: [`of_stop_step`], [`of_stop_button`] and [`of_newer_workflow`].
//! 2. How a workflow ends, and which of its steps stop: [`ending`] and [`steps_to_stop`].
//! 3. How one step is stopped: [`task_to_cancel`], then [`activities_to_end`] with their stop
//!    methods, then [`verdict`] and [`sequel`]. None of this waits for the disk.
//! 4. What a pause does instead: [`pause_action`].

use super::authority;
use crate::admission::{Speaker, StepSpec};
use crate::catalog::{Capability, Catalog};
use crate::contract::StepState;
use crate::runner::environment::Environment;
use crate::runner::model::{
    AfterStop, Claim, ContactState, Ending, Helper, HelperPhase, Outcome, Reason, Run, RunStatus,
    Step, StepId, StepOutcome, Stop, Suspension, Workflow, WorkflowPhase, activities, left_running,
};
use crate::time::BootMs;

/// For how many call time-outs an unanswered submission may still arrive.
const ARRIVAL_TIMEOUTS: u64 = 6;

/// What a stop means for one workflow.
#[derive(Debug, PartialEq)]
pub enum Consequence {
    None,
    /// It has no motion left in its plan, but could still move the robot by failing later.
    ForgoCompensation,
    Cancel(Reason),
    /// A stranger may halt a guard's motion, but not disarm it. The workflow is held.
    HoldGuard,
}

/// Before a step that stops an activity: the workflow behind that activity must not go on.
pub fn of_stop_step(
    stop: &StepSpec,
    speaker: &Speaker,
    workflow: &Workflow,
    catalog: &Catalog,
) -> Consequence {
    let is_halted = |activity: &String| stop.halts().any(|halted| halted == activity);
    // A finished workflow has nothing to go on with, but the step may only half stop its activity.
    let is_half_stopped = |activity: &String| {
        stop.capabilities().any(|capability| capability.interrupts.contains(activity))
    };
    let is_concerned = if workflow.is_closed() {
        left_running(workflow).any(is_half_stopped)
    } else {
        activities(workflow).any(is_halted)
    };
    if !is_concerned {
        return of_compensation(workflow, is_halted);
    }
    let is_ending = matches!(workflow.phase(), WorkflowPhase::Ending(_));
    if !is_ending && authority::is_guarded_from(workflow, speaker, catalog) {
        return Consequence::HoldGuard;
    }
    Consequence::Cancel(Reason::SafetyStop)
}

/// Between two steps there is no task for the robot's stop button to cancel.
pub fn of_stop_button(workflow: &Workflow, asked_before: Option<BootMs>) -> Consequence {
    if let Some(pressed_at) = asked_before
        && !workflow.any(|step| step.history.admitted_at <= pressed_at && !step.is_done())
    {
        return Consequence::None;
    }
    if workflow.body().claim == Claim::Claimed {
        return Consequence::Cancel(Reason::CancelledOnDevice);
    }
    of_compensation(workflow, |_| true)
}

/// A newer workflow has taken the body.
pub fn of_newer_workflow(workflow: &Workflow, catalog: &Catalog) -> Consequence {
    if authority::has_body(workflow, catalog) {
        return Consequence::Cancel(Reason::Superseded);
    }
    of_compensation(workflow, |_| true)
}

fn of_compensation(workflow: &Workflow, is_halted: impl Fn(&String) -> bool) -> Consequence {
    let would_move = |step: &Step| {
        step.is_dormant() && !step.is_retired && step.spec.sets_going().any(&is_halted)
    };
    if workflow.is_open() && workflow.any(would_move) {
        return Consequence::ForgoCompensation;
    }
    Consequence::None
}

/// A workflow that is ended twice keeps its first reason, and gives up its compensation. There is
/// none either after a pause, a hold of the whole workflow, or a task whose fate is unknown.
pub fn ending(workflow: &Workflow, asked: Ending) -> Ending {
    if let WorkflowPhase::Ending(first) = workflow.phase() {
        return Ending { compensate: false, ..first.clone() };
    }
    let is_uncertain = workflow.any(|step| {
        !step.is_retired && step.run().is_some_and(|run| run.status == RunStatus::Unaccounted)
    });
    let is_undisturbed = !workflow.is_paused() && workflow.hold_reason().is_none();
    Ending { compensate: asked.compensate && is_undisturbed && !is_uncertain, ..asked }
}

/// The steps that stop when a workflow ends with this outcome.
pub fn steps_to_stop(workflow: &Workflow, outcome: Outcome, catalog: &Catalog) -> Vec<StepId> {
    // Ending a workflow that a stranger halted must not do the disarming for them.
    let keeps_guard =
        outcome == Outcome::Failed && workflow.hold_reason() == Some(&Reason::SafetyStop);
    workflow.select(|step| {
        let is_guard = step.left_running.iter().any(|left| catalog.is_guarded(&left.activity));
        is_stoppable(step) && !(keeps_guard && is_guard)
    })
}

/// An immediate stop is left to finish, unless it is blocked and so never will.
pub fn is_stoppable(step: &Step) -> bool {
    let is_left_to_finish = step.spec.is_immediate_stop() && step.state() != StepState::Blocked;
    !step.is_dormant() && !is_left_to_finish
}

/// The step's task, if it may be running or its submission may still arrive.
pub fn task_in_doubt<'a>(step: &'a Step, env: &Environment) -> Option<&'a Run> {
    let run = step.run().filter(|run| run.status != RunStatus::Ended)?;
    let call = run.task.contact.submit_call;
    let may_arrive =
        run.task.task_id.is_none() && call.is_some_and(|call| env.device.calls.is_unanswered(call));
    (run.is_live() || may_arrive).then_some(run)
}

/// When a submission that is still unanswered can no longer arrive.
pub fn arrival_deadline(run: &Run, env: &Environment) -> BootMs {
    run.task.sent_at + ARRIVAL_TIMEOUTS * env.config.call_timeout_ms
}

/// The task's id, if it is to be cancelled now. That is asked again for as long as the task is
/// still reported to be there.
pub fn task_to_cancel<'a>(step: &'a Step, env: &Environment) -> Option<&'a String> {
    let task = &step.live_run()?.task;
    let ContactState::Known { cancelled_at, .. } = task.contact.state else { return None };
    let patience_ms = env.config.call_timeout_ms.div_ceil(2);
    if cancelled_at.is_some_and(|at| task.contact.heard_at < at + patience_ms) {
        return None;
    }
    task.task_id.as_ref()
}

/// When the stop method follows a cancel that has not been confirmed. It does not for a task that
/// waits its turn or its time, since it would only hit someone else's motion.
pub fn stop_method_at(step: &Step, stop: &Stop, env: &Environment) -> Option<BootMs> {
    let run = task_in_doubt(step, env)?;
    if run.status == RunStatus::Queued || is_before_its_time(step, env) {
        return None;
    }
    Some(env.device.connected_at()?.max(stop.since) + env.config.call_timeout_ms)
}

fn is_stop_method_due(step: &Step, stop: &Stop, env: &Environment) -> bool {
    stop_method_at(step, stop, env).is_some_and(|at| at <= env.clock.now)
}

fn is_before_its_time(step: &Step, env: &Environment) -> bool {
    !step.history.has_started && step.spec.run_at.is_some_and(|run_at| env.clock.wall < run_at)
}

/// The activities whose stop methods are to be submitted now.
pub fn activities_to_end(step: &Step, stop: &Stop, env: &Environment) -> Vec<String> {
    let mut activities: Vec<_> =
        step.left_running.iter().map(|left| left.activity.clone()).collect();
    if is_stop_method_due(step, stop, env) {
        activities.extend(step.spec.activities().cloned());
    }
    activities.sort();
    activities.dedup();
    activities
}

/// A stop method that was sent before the task was seen to start may have found nothing to stop.
pub fn came_too_early(stop_method: &Helper, step: &Step) -> bool {
    let HelperPhase::Completed { task, .. } = &stop_method.phase else { return false };
    step.live_run().and_then(|run| run.started_at).is_some_and(|at| task.sent_at < at)
}

/// How a step's stop methods stand. The worst of them counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum StopMethods {
    Completed,
    Pending,
    Failed,
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Confirmed,
    Wait {
        until: BootMs,
    },
    /// The cloud is told so. If the step uses the body, the bridge keeps trying.
    Unconfirmed,
}

pub fn verdict(step: &Step, stop: &Stop, methods: StopMethods, env: &Environment) -> Verdict {
    let task = task_in_doubt(step, env);
    // A stop method ends only what runs: not a task yet to start, nor a native workflow's rest.
    let is_within_reach = |run: &Run| {
        step.spec.needs_body() && step.spec.natives().is_empty() && run.started_at.is_some()
    };
    let has_task_stopped =
        task.is_none_or(|run| is_stop_method_due(step, stop, env) && is_within_reach(run));
    if has_task_stopped && methods == StopMethods::Completed {
        return Verdict::Confirmed;
    }
    // One time-out is for the cancel, and one for the stop method if there is one.
    let timeouts = if step.spec.needs_body() { 2 } else { 1 };
    let until = stop.since.max(env.clock.opened_at) + timeouts * env.config.call_timeout_ms;
    if methods == StopMethods::Failed || env.clock.now >= until {
        return Verdict::Unconfirmed;
    }
    Verdict::Wait { until }
}

/// How a stopped step ends. `None` if it waits for a resume.
pub fn sequel(
    step: &Step,
    then: &AfterStop,
    is_confirmed: bool,
    env: &Environment,
) -> Option<StepOutcome> {
    match then {
        AfterStop::Cancel(reason) => Some(StepOutcome::Cancelled(reason.clone())),
        AfterStop::Fail(reason) => Some(StepOutcome::Failed(reason.clone())),
        AfterStop::Pause if !is_confirmed => Some(StepOutcome::Failed(Reason::StopUnconfirmed)),
        AfterStop::Pause if is_restartable(step) || is_before_its_time(step, env) => None,
        AfterStop::Pause => Some(StepOutcome::Failed(Reason::NotResumable)),
    }
}

fn is_restartable(step: &Step) -> bool {
    step.spec.capability().is_some_and(|capability| capability.restartable)
}

/// A safety stop that has completed stands in for an earlier stop that went unconfirmed.
pub fn confirms_earlier_stop(completed: &Capability, step: &Step) -> bool {
    completed.safety_stop
        && step.is_stop_unconfirmed()
        && step.spec.activities().any(|activity| completed.halts().any(|halted| halted == activity))
}

/// What brings a step's activity into line with whether its workflow is paused.
#[derive(Debug, PartialEq)]
pub enum PauseAction {
    None,
    /// It has no pause method, or is better submitted anew.
    Stop(AfterStop),
    /// With the capability that does it.
    Suspend(String),
    Resume(String),
}

pub fn pause_action(workflow: &Workflow, step: &Step, catalog: &Catalog) -> PauseAction {
    let left_running = step.left_running.first().map(|left| &left.activity);
    let has_something_going = step.live_run().is_some() || left_running.is_some();
    if !workflow.is_open() || step.stop().is_some() || !has_something_going {
        return PauseAction::None;
    }
    let own = step.spec.capability().and_then(|capability| capability.activity.as_ref());
    let controls = left_running.or(own).and_then(|activity| catalog.activity(activity));
    let methods =
        controls.and_then(|controls| controls.pause.as_ref().zip(controls.resume.as_ref()));
    let stop_if_paused = |then| match workflow.is_paused() {
        true => PauseAction::Stop(then),
        false => PauseAction::None,
    };
    if step.awaits_its_time() || is_restartable(step) {
        return stop_if_paused(AfterStop::Pause);
    }
    let Some((pause, resume)) = methods else {
        return match step.spec.needs_body() {
            true => stop_if_paused(AfterStop::Fail(Reason::NotResumable)),
            false => PauseAction::None,
        };
    };
    // The pause method would hit someone else's activity. Ours is paused once it has begun.
    if !step.history.has_started && left_running.is_none() {
        return PauseAction::None;
    }
    match (&step.suspension, workflow.is_paused()) {
        (Suspension::Pausing(_), _) | (Suspension::None, true) => {
            PauseAction::Suspend(pause.clone())
        }
        (Suspension::Resuming(_), _) | (Suspension::Suspended, false) => {
            PauseAction::Resume(resume.clone())
        }
        (Suspension::None, false) | (Suspension::Suspended, true) => PauseAction::None,
    }
}

#[cfg(test)]
mod tests;
