//! What a stop does. `admission/stop.rs` says what counts as one.
//!
//! 1. Whom it concerns: [`of_stop_step`], [`of_other_apps_stop`], [`of_stop_button`] and [`of_newer_workflow`].
//! 2. How a workflow ends, and which of its steps stop: [`ending`] and [`steps_to_stop`].
//! 3. How one step is stopped: [`task_to_cancel`], then [`activities_to_end`] with their stop
//!    methods, then [`verdict`] and [`sequel`]. None of this waits for the disk.
//! 4. What a pause does instead: [`pause_action`].

use std::sync::Arc;

use super::{authority, evidence};
use crate::admission::{NativeOp, Speaker};
use crate::catalog::{Capability, Catalog, Effect, Outlives};
use crate::contract::StepState;
use crate::runner::environment::{Environment, UnclaimedTask};
use crate::runner::model::{
    AfterStop, Claim, ContactState, Ending, ExpectedStop, Halt, Helper, HelperPhase, Outcome,
    Reason, Run, RunStatus, Step, StepId, StepOutcome, StepPhase, Stop, Suspension, Task, Workflow,
    WorkflowPhase, activities, imminent_steps, left_running,
};
use crate::time::BootMs;

/// How long a cancel may go unconfirmed before the stop method follows it.
const STOP_METHOD_AFTER_MS: u64 = 1_000;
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
    halt: &Halt,
    speaker: &Speaker,
    workflow: &Workflow,
    env: &Environment,
) -> Consequence {
    let keeps_guard = authority::is_guarded_from(workflow, speaker, &env.catalog);
    of_halt(halt, keeps_guard, Reason::SafetyStop, workflow, env)
}

/// Another app's stop does what a safety stop would. Nobody knows whose it is, so the bridge does
/// not disarm a guard that it has left armed.
pub fn of_other_apps_stop(
    halt: &Halt,
    asked_before: Option<BootMs>,
    workflow: &Workflow,
    env: &Environment,
) -> Consequence {
    if was_asked_after(workflow, asked_before) {
        return Consequence::None;
    }
    let keeps_guard = left_running(workflow).any(|activity| env.catalog.is_guarded(activity))
        && !halt.ended.iter().any(|activity| env.catalog.is_guarded(activity));
    of_halt(halt, keeps_guard, Reason::CancelledOnDevice, workflow, env)
}

fn of_halt(
    halt: &Halt,
    keeps_guard: bool,
    reason: Reason,
    workflow: &Workflow,
    env: &Environment,
) -> Consequence {
    let is_concerned = if workflow.is_closed() {
        // It has nothing to go on with, but the stop may only half stop its activity.
        left_running(workflow).any(|activity| halt.interrupted.contains(activity))
    } else {
        let mut overdue =
            steps_past_their_time(workflow, env).flat_map(|step| step.spec.sets_going());
        activities(workflow).any(|activity| halt.covers(activity))
            || overdue.any(|activity| halt.covers(activity))
    };
    if !is_concerned {
        return of_compensation(workflow, |step| {
            step.spec.sets_going().any(|activity| halt.covers(activity))
        });
    }
    if keeps_guard && !matches!(workflow.phase(), WorkflowPhase::Ending(_)) {
        return Consequence::HoldGuard;
    }
    Consequence::Cancel(reason)
}

/// The button ends whatever people would see or hear next: motion, the camera, the screen, speech.
pub fn of_stop_button(
    workflow: &Workflow,
    asked_before: Option<BootMs>,
    env: &Environment,
) -> Consequence {
    if was_asked_after(workflow, asked_before) {
        return Consequence::None;
    }
    let is_noticed = |step: &Step| {
        moves(step) || step.spec.capabilities().any(|capability| capability.noticeable)
    };
    let mut next_steps = imminent_steps(workflow).chain(steps_past_their_time(workflow, env));
    if workflow.body().claim == Claim::Claimed || next_steps.any(is_noticed) {
        return Consequence::Cancel(Reason::CancelledOnDevice);
    }
    of_compensation(workflow, is_noticed)
}

/// A stop that is seen late does not concern what was asked after it.
fn was_asked_after(workflow: &Workflow, stopped_at: Option<BootMs>) -> bool {
    let was_going = |step: &Step, at| {
        step.history.admitted_at <= at && (!step.is_done() || step.may_still_run())
    };
    stopped_at.is_some_and(|at| !workflow.any(|step| was_going(step, at)))
}

/// Scheduled steps that may start at any moment.
fn steps_past_their_time<'a>(
    workflow: &'a Workflow,
    env: &'a Environment,
) -> impl Iterator<Item = &'a Step> {
    let steps = workflow.steps().map(|(_, step)| step);
    steps.filter(|step| {
        workflow.is_open()
            && step.awaits_its_time()
            && !step.is_retired
            && !is_before_its_time(step, env)
    })
}

fn moves(step: &Step) -> bool {
    step.spec.sets_going().next().is_some()
}

/// A newer workflow has taken the body.
pub fn of_newer_workflow(workflow: &Workflow, catalog: &Catalog) -> Consequence {
    if authority::has_body(workflow, catalog) {
        return Consequence::Cancel(Reason::Superseded);
    }
    of_compensation(workflow, moves)
}

fn of_compensation(workflow: &Workflow, is_concerned: impl Fn(&Step) -> bool) -> Consequence {
    // A finished workflow may be opened again, as by the stop itself.
    if !matches!(workflow.phase(), WorkflowPhase::Ending(_))
        && workflow.any(|step| step.is_dormant() && !step.is_retired && is_concerned(step))
    {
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
    let may_arrive = run.task.task_id.is_none()
        && run.task.contact.submit_call.is_some()
        && env.device.calls.unanswered_tries(&run.task.request_id).next().is_some();
    (run.is_live() || may_arrive || lookalikes(step, env).next().is_some()).then_some(run)
}

/// The unfinished tasks that may be the step's, if DeviceAgent echoes no ids to tell by. None of
/// them proves anything for the step, but a stop must end them all.
pub fn lookalikes<'a>(
    step: &'a Step,
    env: &'a Environment,
) -> impl Iterator<Item = &'a UnclaimedTask> {
    let lost = step.run().filter(|run| {
        // A reply that is merely late is given as long as a cancel is.
        let is_overdue =
            || step.stop().is_some_and(|stop| stop.since + STOP_METHOD_AFTER_MS <= env.clock.now);
        let contact = &run.task.contact;
        (contact.is_missing()
            || (contact.submit_call.is_some() && !contact.is_known() && is_overdue()))
            && run.status != RunStatus::Ended
            && !env.device.echoes_ids()
    });
    let may_be_it = move |task: &Task, other: &UnclaimedTask| {
        let fits_id = match &task.task_id {
            Some(task_id) => *task_id == other.task_id,
            None => {
                (!step.spec.is_read() || step.spec.run_at.is_some())
                    && task.sent_at <= other.first_seen_at
            }
        };
        fits_id && env.catalog.may_be_task_of(other.method.as_deref(), step.spec.capabilities())
    };
    lost.into_iter().flat_map(move |run| {
        env.device.unclaimed.iter().filter(move |other| may_be_it(&run.task, other))
    })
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
    Some(
        env.device.connected_at()?.max(stop.since)
            + STOP_METHOD_AFTER_MS.min(env.config.call_timeout_ms),
    )
}

fn is_stop_method_due(step: &Step, stop: &Stop, env: &Environment) -> bool {
    stop_method_at(step, stop, env).is_some_and(|at| at <= env.clock.now)
}

pub fn is_before_its_time(step: &Step, env: &Environment) -> bool {
    !step.history.has_started && step.spec.run_at.is_some_and(|run_at| env.clock.wall < run_at)
}

/// The activities whose stop methods are to be submitted now.
pub fn activities_to_end(step: &Step, stop: &Stop, env: &Environment) -> Vec<String> {
    let mut activities: Vec<_> =
        step.left_running.iter().map(|left| left.activity.clone()).collect();
    if is_stop_method_due(step, stop, env) {
        activities.extend(
            step.spec.activities().filter(|activity| has_stop_method(activity, env)).cloned(),
        );
        activities.extend(activities_on_the_way(step, env));
    }
    activities.sort_unstable();
    activities.dedup();
    activities
}

/// A task may drive to its room first, and the stop method of a cleaning need not end that drive.
/// So it also gets each safety stop that would interrupt it.
fn activities_on_the_way(step: &Step, env: &Environment) -> Vec<String> {
    let moving = step.spec.capabilities().filter(|capability| capability.effect == Effect::Motion);
    let own: Vec<_> = moving.filter_map(|capability| capability.activity.as_ref()).collect();
    let interrupts_it = |stop: &&Arc<Capability>| {
        stop.safety_stop && stop.interrupts.iter().any(|it| own.contains(&it))
    };
    env.catalog.capabilities().filter(interrupts_it).filter_map(|stop| stop.stops.clone()).collect()
}

fn has_stop_method(activity: &str, env: &Environment) -> bool {
    env.catalog.activity(activity).is_some_and(|controls| controls.stop.is_some())
}

/// A stop method that was sent before the task, or its activity, was seen to start may have found
/// nothing to stop.
pub fn came_too_early(stop_method: &Helper, step: &Step, env: &Environment) -> bool {
    let HelperPhase::Completed { task, .. } = &stop_method.phase else { return false };
    let stopped = env.catalog.capability(&stop_method.capability).and_then(|it| it.stops.as_ref());
    let runs_again = task_in_doubt(step, env).is_some()
        && task.contact.heard_at + STOP_METHOD_AFTER_MS <= env.device.context().received_at()
        && step.run().is_some_and(|run| run.task.task_id.is_none())
        && stopped.is_some_and(|activity| evidence::is_running(activity, env) == Some(true));
    runs_again || step.live_run().and_then(|run| run.started_at).is_some_and(|at| task.sent_at < at)
}

/// When a stop method that has failed, or hangs, is sent again. Each wait is twice the one before it.
pub fn retry_at(stop_method: &Helper, stop: &Stop, env: &Environment) -> Option<BootMs> {
    let (task, least_ms) = match &stop_method.phase {
        HelperPhase::Failed { task, .. } => (task, env.config.call_timeout_ms),
        HelperPhase::Sent(task) => (task, 2 * env.config.call_timeout_ms),
        HelperPhase::Intended(_) | HelperPhase::Completed { .. } => return None,
    };
    Some(task.sent_at + task.sent_at.since(stop.since).max(least_ms))
}

/// Until when a stop method is still awaited, though its task has stopped. It would end the next
/// step's motion.
pub fn stop_method_awaited_until(stop: &Stop, env: &Environment) -> Option<BootMs> {
    let live = stop.helpers.iter().filter(|method| method.is_live()).filter_map(Helper::open_task);
    let until = live.map(|task| task.sent_at + env.config.call_timeout_ms).max()?;
    (env.clock.now < until).then_some(until)
}

/// When the bridge stops relying on a plan's safety stop, and stops its tasks and activities itself.
pub fn plans_stop_given_up_at(step: &Step, env: &Environment) -> Option<BootMs> {
    if !step.spec.is_safety_stop() || step.spec.is_immediate_stop() || step.is_retired {
        return None;
    }
    let submitted_at = step.history.submitted_at?;
    match &step.phase {
        // The robot may need time to brake.
        StepPhase::OnDevice(_) => Some(submitted_at + 2 * env.config.call_timeout_ms),
        StepPhase::Done { outcome: StepOutcome::Failed(_), .. } => Some(submitted_at),
        _ => None,
    }
}

/// Whether `step` has something going that the plan's stop was to end.
pub fn is_left_by_plans_stop(stop: &Step, step: &Step) -> bool {
    let is_expected = step.run().is_some_and(|run| run.expected_stop == Some(ExpectedStop::ByStep));
    let halts_it = |activity: &String| stop.spec.halts().any(|halted| halted == activity);
    let mut ended = stop.spec.capabilities().filter_map(|capability| capability.stops.as_ref());
    let was_sent_first = step.history.submitted_at <= stop.history.submitted_at;
    step.stop().is_none()
        && ((is_expected && step.spec.activities().any(halts_it))
            || (was_sent_first && ended.any(|activity| step.leaves_running(activity))))
}

/// A plan's stop ends only what runs, so a task that waits in a queue would set off just after it.
pub fn is_queued_behind_plans_stop(step: &Step, env: &Environment) -> bool {
    let StepPhase::OnDevice(run) = &step.phase else { return false };
    let has_not_started = run.status == RunStatus::Submitted
        && run.task.contact.is_known()
        && env.device.listener.tells_of_starts;
    run.expected_stop == Some(ExpectedStop::ByStep)
        && (run.status == RunStatus::Queued || has_not_started)
}

/// A plan's stop that has completed may have overtaken a task that had not been seen to start.
pub fn may_have_missed(stop: &Capability, stop_task: &Task, step: &Step) -> bool {
    let StepPhase::OnDevice(run) = &step.phase else { return false };
    run.expected_stop == Some(ExpectedStop::ByStep)
        && step.spec.activities().any(|activity| stop.halts().any(|halted| halted == activity))
        && run.started_at.is_none_or(|at| stop_task.sent_at < at)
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
    let has_method = step.spec.activities().any(|activity| has_stop_method(activity, env));
    // Nor a cleaning that is still on its way to its room.
    let is_yet_to_begin = step.history.reported.is_empty()
        && step.spec.capabilities().any(|capability| capability.outlives_task != Outlives::Never);
    let is_within_reach = |run: &Run| {
        has_method && step.spec.natives().is_empty() && run.started_at.is_some() && !is_yet_to_begin
    };
    let has_task_stopped =
        task.is_none_or(|run| is_stop_method_due(step, stop, env) && is_within_reach(run));
    if has_task_stopped && methods == StopMethods::Completed {
        return Verdict::Confirmed;
    }
    // The robot may need time to brake, so a stop method gets a time-out more than a cancel alone.
    let timeouts = if has_method { 2 } else { 1 };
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
pub fn confirms_earlier_stop(completed: &Capability, step: &Step, env: &Environment) -> bool {
    // The first list of a connection is about to find the task, which is then cancelled.
    let is_being_found = step.live_run().is_some() && !env.device.has_listed();
    completed.safety_stop
        && step.is_stop_unconfirmed()
        && !is_being_found
        && step.spec.activities().any(|activity| completed.halts().any(|halted| halted == activity))
}

/// A scheduled task, or the next part of a native workflow, would start without the bridge. So it
/// is taken back if the policy now forbids it.
pub fn is_forbidden_before_its_start(step: &Step, env: &Environment) -> bool {
    let is_forbidden = |capability: &Capability| !env.rights().allow(capability);
    let is_to_come = |part: &&NativeOp| !step.history.has_reported_part(&part.id);
    (step.awaits_its_time() && step.spec.capabilities().any(is_forbidden))
        || (!step.is_done()
            && step
                .spec
                .natives()
                .iter()
                .filter(is_to_come)
                .any(|part| is_forbidden(&part.op.capability)))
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
        (Suspension::Pausing(_), _) | (Suspension::None | Suspension::Doubted, true) => {
            PauseAction::Suspend(pause.clone())
        }
        (Suspension::Resuming(_), _) | (Suspension::Suspended | Suspension::Doubted, false) => {
            PauseAction::Resume(resume.clone())
        }
        (Suspension::None, false) | (Suspension::Suspended, true) => PauseAction::None,
    }
}

#[cfg(test)]
mod tests;
