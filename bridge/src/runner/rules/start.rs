//! When a step may start. It must pass three questions, in this order, and they are asked again
//! until the moment that it is sent:
//!
//! 1. [`turn`]: its dependencies and its delay, and whether its workflow may go on.
//! 2. [`gates`]: the speaker, the robot, the body, the context, its condition and its inputs.
//! 3. [`preconditions`]: the read and the stop that the bridge makes first.
//!
//! Compensation, a resume and a second submission also set the robot going, so their rules are
//! here too.

mod precondition;

use std::collections::BTreeSet;

pub use self::precondition::{Precondition, precondition_failed, preconditions};
use super::{authority, hold};
use crate::admission::Op;
use crate::context::{Facts, Predicate, Unknown};
use crate::contract::Rejection;
use crate::runner::environment::{Environment, Lifecycle};
use crate::runner::model::{
    Cause, Clearance, Ending, HeadStart, Hold, Reason, Run, RunStatus, Step, StepId, StepOutcome,
    StepPhase, Workflow, WorkflowPhase, Workflows, activities, left_running,
};
use crate::time::BootMs;

/// A step that has waited this long may have missed a stop.
const UNWATCHED_MS: u64 = 1_000;
/// How often a task that is safe to repeat is sent again.
const RESENDS: u8 = 3;
/// A stop has to cancel the queued ones before the one that runs, so there are few.
const BODY_TASKS_AT_ONCE: usize = 2;

#[derive(Debug, PartialEq)]
pub enum Turn {
    /// It has started or ended, or nothing but a command can let it start.
    Never,
    /// It waits for another step, a resume or a decision.
    NotYet,
    /// A step that it depends on will never complete.
    Skipped,
    DelayedUntil(BootMs),
    /// It has waited so long that starting now would surprise someone.
    TooLate,
    Due {
        too_late_at: Option<BootMs>,
    },
}

pub fn turn(workflow: &Workflow, step: &Step, env: &Environment) -> Turn {
    if !is_startable(step, env) {
        return Turn::Never;
    }
    let met_at = match (workflow.phase(), step.spec.is_compensation) {
        (WorkflowPhase::Ending(ending), true) => Ok(compensation_due_at(workflow, ending)),
        (WorkflowPhase::Open(_), false) => dependencies_met_at(workflow, step),
        _ if step.spec.is_immediate_stop() => Ok(step.history.admitted_at),
        _ => Err(Turn::Never),
    };
    let due_at = match met_at {
        Ok(met_at) => met_at + step.spec.delay_ms,
        Err(turn) => return turn,
    };
    if env.clock.now < due_at {
        return Turn::DelayedUntil(due_at);
    }
    if !step.spec.is_immediate_stop() {
        if env.lifecycle == Lifecycle::ShuttingDown || workflow.is_paused() {
            return Turn::NotYet;
        }
        // A blocked step is what holds its workflow, and its gates say when the block has lifted.
        if matches!(step.phase, StepPhase::Blocked { .. }) {
            return Turn::Due { too_late_at: None };
        }
        // A hold does not keep back a stop that the plan asked for.
        if is_or_was_held(workflow) {
            let is_stop = step.spec.is_safety_stop();
            return if is_stop { Turn::Due { too_late_at: None } } else { Turn::NotYet };
        }
        if has_missed_its_time(workflow, step, due_at, env) {
            return Turn::TooLate;
        }
    }
    // A plain read may wait long behind hundreds of other calls, and surprises no one.
    if matches!(step.phase, StepPhase::Intended { .. })
        && step.spec.is_read()
        && !step.spec.needs_authority()
    {
        return Turn::Due { too_late_at: None };
    }
    let since = step.run().map_or(due_at, |run| due_at.max(run.task.sent_at));
    due_unless_overdue(workflow, since, env)
}

fn due_unless_overdue(workflow: &Workflow, since: BootMs, env: &Environment) -> Turn {
    let too_late_at = hold::overdue_at(workflow, since, &env.config);
    if env.clock.now >= too_late_at {
        return Turn::TooLate;
    }
    Turn::Due { too_late_at: Some(too_late_at) }
}

fn is_startable(step: &Step, env: &Environment) -> bool {
    match &step.phase {
        StepPhase::Waiting(_) | StepPhase::Preparing(_) | StepPhase::Intended { .. } => {
            !matches!(step.head_start, HeadStart::InDoubt { .. })
        }
        StepPhase::Blocked { reason, .. } => what_lifts(reason).is_some(),
        StepPhase::OnDevice(run) => may_send_again(step, run, env),
        StepPhase::InCloud | StepPhase::Stopping { .. } | StepPhase::Done { .. } => false,
    }
}

/// What may open a gate that has blocked a step.
#[derive(Debug, PartialEq)]
pub enum Lift {
    /// A DeviceAgent that pushes none is asked for one every so often.
    NewContext,
    CommandOrTask,
}

/// `None` for a block that only a replan ends.
pub fn what_lifts(block: &Reason) -> Option<Lift> {
    match block {
        Reason::SourceStale => Some(Lift::NewContext),
        Reason::SpeakerNotAuthorized | Reason::StopUnconfirmed => Some(Lift::CommandOrTask),
        _ => None,
    }
}

/// A hold that has just lifted counts until [`hold::turn`] has said that it did so in time.
fn is_or_was_held(workflow: &Workflow) -> bool {
    workflow.open().is_some_and(|open| open.hold != Hold::None) || workflow.is_held()
}

fn dependencies_met_at(workflow: &Workflow, step: &Step) -> Result<BootMs, Turn> {
    let mut met_at = Ok(step.history.admitted_at);
    for link in &step.spec.links {
        let opened_at = match workflow.linked(link) {
            None if workflow.awaits_commit => None,
            // It came in a command that was rejected.
            None => return Err(Turn::Skipped),
            Some(earlier) => match (earlier.history.submitted_at, earlier.outcome()) {
                (Some(at), _) if step.spec.opens_at_submission(link, &earlier.spec) => {
                    (!step.spec.needs_body() || !follows_body_step(workflow, earlier)).then_some(at)
                }
                (_, None | Some(StepOutcome::Failed(_))) => None,
                (_, Some(StepOutcome::Completed)) => Some(earlier.history.changed_at),
                (_, Some(StepOutcome::Skipped(Reason::ConditionFalse)))
                    if earlier.spec.optional =>
                {
                    Some(earlier.history.changed_at)
                }
                _ if link.is_read_only => Some(earlier.history.changed_at),
                _ => return Err(Turn::Skipped),
            },
        };
        met_at = met_at.and_then(|at| Ok(at.max(opened_at.ok_or(Turn::NotYet)?)));
    }
    met_at
}

/// Whether a step that uses the body, and that this one waits for however indirectly, is unfinished.
fn follows_body_step(workflow: &Workflow, step: &Step) -> bool {
    let (mut seen, mut frontier) = (BTreeSet::new(), vec![step]);
    while let Some(step) = frontier.pop() {
        if step.spec.needs_body() && !step.is_done() {
            return true;
        }
        let unseen = step.spec.links.iter().filter(|link| seen.insert(link.step));
        frontier.extend(unseen.filter_map(|link| workflow.linked(link)));
    }
    false
}

/// A scheduled step whose time is long past runs only if the cloud resumed it once it was due.
fn has_missed_its_time(
    workflow: &Workflow,
    step: &Step,
    due_at: BootMs,
    env: &Environment,
) -> bool {
    let resumed_at = workflow.open().and_then(|open| open.resumed_at);
    let was_asked_for = resumed_at
        .is_some_and(|at| at >= due_at && env.clock.now < at + env.config.resume_window_ms);
    step.spec.is_long_past(env.clock.wall, env.config.resume_window_ms) && !was_asked_for
}

#[derive(Debug)]
pub enum Gate {
    /// With the step's operations, their inputs filled in.
    Open(Vec<Op>),
    /// For the disk, for DeviceAgent, or for the body to stop.
    Wait,
    NeedsContext,
    /// Another workflow has the body, and this one is the newer.
    ReplaceOthers,
    Closed(Refusal),
}

#[derive(Debug, PartialEq)]
pub enum Refusal {
    Block(Cause),
    Fail(Cause),
    Skip(Cause),
}

fn block(cause: impl Into<Cause>) -> Gate {
    Gate::Closed(Refusal::Block(cause.into()))
}

fn fail(cause: impl Into<Cause>) -> Gate {
    Gate::Closed(Refusal::Fail(cause.into()))
}

fn fail_as_rejected(rejection: Rejection) -> Gate {
    let reason = Reason::from_own_code(rejection.code);
    match rejection.room {
        Some(room) => fail(Cause::with(reason, "target_room", &*room)),
        None => fail(reason),
    }
}

pub fn gates(workflow: &Workflow, step: &Step, all: &Workflows, env: &Environment) -> Gate {
    let pass_all = || {
        if !authority::passes_gate(step, env) {
            return Err(block(Reason::SpeakerNotAuthorized));
        }
        robot_is_ready(step, env)?;
        body_has_stopped(workflow, step, all)?;
        if needs_context(step)
            && !env.device.has_current_context(step.context_from(), env.clock.now)
        {
            return Err(Gate::NeedsContext);
        }
        if needs_list(step, env) {
            return Err(Gate::NeedsContext);
        }
        condition_holds(workflow, step, env)?;
        sources_are_usable(step, env)?;
        authority::check_trespass(&step.spec, &step.speaker, all.others(workflow), &env.catalog)
            .map_err(|_| block(Reason::OwnerMismatch))?;
        let ops = fill_inputs(workflow, step, env).map_err(fail_as_rejected)?;
        can_be_worded(workflow, step, &ops, env)?;
        body_is_ours(workflow, step, all, env)?;
        Ok(ops)
    };
    pass_all().map_or_else(|gate| gate, Gate::Open)
}

/// A condition is not read again once the bridge has acted on it.
fn unread_condition(step: &Step) -> Option<&Predicate> {
    if step.history.has_used_condition { None } else { step.spec.condition.as_ref() }
}

/// The context also tells of the stop button, so whatever that would cancel needs a fresh one.
fn needs_context(step: &Step) -> bool {
    unread_condition(step).is_some_and(Predicate::reads_context)
        || step.spec.sets_going().next().is_some()
        || step.spec.ops().any(Op::needs_map)
        || step
            .spec
            .capabilities()
            .any(|capability| capability.noticeable || capability.source.is_some())
}

/// Another app may have stopped the robot while the step waited, and the listener have been lost.
pub fn needs_list(step: &Step, env: &Environment) -> bool {
    let (device, now) = (&env.device, env.clock.now);
    step.spec.sets_going().next().is_some()
        && step.history.admitted_at + UNWATCHED_MS < now
        && !device.listener.has_just_spoken(now)
        && !step.context_from().is_some_and(|from| device.has_list(from))
}

fn robot_is_ready(step: &Step, env: &Environment) -> Result<(), Gate> {
    let is_reachable = if step.spec.is_immediate_stop() {
        env.device.is_connected()
    } else {
        // The first list shows what happened while the bridge was away.
        (env.device.is_ready() && env.device.has_listed())
            || !(step.spec.is_on_device() || needs_context(step))
    };
    let is_storable = step.spec.is_safety_stop() || env.writes.error().is_none();
    if !is_reachable || !is_storable {
        return Err(Gate::Wait);
    }
    env.abilities().check(&step.spec).map_err(fail_as_rejected)
}

fn body_has_stopped(workflow: &Workflow, step: &Step, all: &Workflows) -> Result<(), Gate> {
    if step.spec.sets_going().next().is_none() {
        return Ok(());
    }
    let everyone = all.others(workflow).chain([workflow]);
    match everyone.map(|workflow| workflow.body().clearance).max() {
        Some(Clearance::Unconfirmed) => Err(block(Reason::StopUnconfirmed)),
        _ if step.spec.run_at.is_some() => Ok(()),
        Some(Clearance::Stopping) => Err(Gate::Wait),
        _ if all.next_on_body.as_ref().is_some_and(|next| *next != workflow.head().key) => {
            Err(Gate::Wait)
        }
        _ if workflow.select(has_body_task).len() >= BODY_TASKS_AT_ONCE => Err(Gate::Wait),
        _ => Ok(()),
    }
}

fn has_body_task(step: &Step) -> bool {
    step.live_run().is_some() && step.spec.needs_body() && !step.awaits_its_time()
}

fn condition_holds(workflow: &Workflow, step: &Step, env: &Environment) -> Result<(), Gate> {
    let Some(condition) = unread_condition(step) else { return Ok(()) };
    let result_of = |id: &str| workflow.result_for(step, id);
    let facts = Facts { context: env.device.context(), now: env.clock.now, result_of: &result_of };
    match condition.evaluate(&facts) {
        Ok(true) => Ok(()),
        Ok(false) => Err(Gate::Closed(Refusal::Skip(Reason::ConditionFalse.into()))),
        Err(Unknown::Source(source)) => {
            Err(block(Cause::with(Reason::SourceStale, "source", source)))
        }
        Err(Unknown::Result(id)) => {
            Err(block(Cause::with(Reason::ValueUnavailable, "step_id", id)))
        }
    }
}

/// A read may run on a doubtful source, since its result says how good it is.
fn sources_are_usable(step: &Step, env: &Environment) -> Result<(), Gate> {
    for capability in step.spec.capabilities().filter(|capability| !capability.effect.is_read()) {
        if let Some(source) = &capability.source
            && env.device.context().is_usable(source, env.clock.now) != Some(true)
        {
            return Err(block(Cause::with(Reason::SourceStale, "source", source.as_str())));
        }
    }
    Ok(())
}

fn fill_inputs(workflow: &Workflow, step: &Step, env: &Environment) -> Result<Vec<Op>, Rejection> {
    let mut ops = Vec::new();
    for op in step.spec.ops() {
        let op = op.with_inputs(&env.catalog, env.rooms(), |id| workflow.result_for(step, id))?;
        // An input may have made it another capability, as the station makes a move a return.
        env.rights().check(&op.capability)?;
        op.check_rooms(env.rooms())?;
        ops.push(op);
    }
    Ok(ops)
}

/// Whether DeviceAgent's dialect can say what the step asks.
fn can_be_worded(
    workflow: &Workflow,
    step: &Step,
    ops: &[Op],
    env: &Environment,
) -> Result<(), Gate> {
    if env.rooms().is_none() && ops.iter().any(Op::needs_map) {
        return Err(block(Cause::with(Reason::SourceStale, "source", "map")));
    }
    if step.spec.natives().is_empty() {
        return Ok(());
    }
    let Some((id, _)) = workflow.steps().find(|(_, other)| std::ptr::eq(*other, step)) else {
        return Ok(());
    };
    let mut ops = ops.to_vec();
    workflow.graph(Step::is_in_plan).decide_until(id.0, &mut ops);
    if ops.iter().all(Op::ends_as_asked) { Ok(()) } else { Err(fail(Reason::NoTerminalEvidence)) }
}

/// A plan usually takes the body as it is admitted. A step that waited for a scheduled one has not.
fn body_is_ours(
    workflow: &Workflow,
    step: &Step,
    all: &Workflows,
    env: &Environment,
) -> Result<(), Gate> {
    let catalog = &env.catalog;
    let mut rivals = all.others(workflow).filter(|other| authority::has_body(other, catalog));
    // A resume replaces no one, so it can only go on with what the body is already there for.
    if let Some(resumed) = step.spec.capability().and_then(|capability| capability.resumes())
        && rivals.clone().any(|rival| !activities(rival).any(|theirs| theirs == resumed))
    {
        return Err(fail(Reason::Busy));
    }
    if !step.spec.needs_body() || step.spec.run_at.is_some() {
        return Ok(());
    }
    if left_running(workflow).any(|activity| catalog.is_guarded(activity)) {
        return Err(fail(Reason::NoTerminalEvidence));
    }
    if rivals.next().is_none() {
        return Ok(());
    }
    if authority::may_replace_others(workflow, &step.speaker, all, catalog) {
        return Err(Gate::ReplaceOthers);
    }
    Err(block(Reason::OwnerMismatch))
}

/// The step's operations, if nothing but the disk stands between it and its submission.
pub fn ready_to_submit(
    workflow: &Workflow,
    step: &Step,
    all: &Workflows,
    env: &Environment,
) -> Option<Vec<Op>> {
    if !step.spec.is_on_device() || !matches!(turn(workflow, step, env), Turn::Due { .. }) {
        return None;
    }
    let Gate::Open(ops) = gates(workflow, step, all, env) else { return None };
    (preconditions(workflow, step, all, env) == Precondition::Met).then_some(ops)
}

/// Whether a task that DeviceAgent does not know may be sent again, under the same request id.
pub fn may_send_again(step: &Step, run: &Run, env: &Environment) -> bool {
    let (task, info) = (&run.task, env.device.info());
    let is_deduplicated = info.idempotent_submit == Some(true)
        && task.instance.is_some()
        && task.instance == info.instance_id
        && task.task_id.is_none();
    task.contact.is_missing()
        && !matches!(run.status, RunStatus::Blocked(_) | RunStatus::Unaccounted)
        && step.history.resends < RESENDS
        && (step.spec.is_read() || step.spec.is_safety_stop() || is_deduplicated)
}

/// Whether the bridge may take up an activity that it had paused. The speaker's gate comes on top.
pub fn resume_turn(workflow: &Workflow, env: &Environment) -> Turn {
    let Some(open) = workflow.open() else { return Turn::Never };
    if workflow.is_paused() || workflow.is_held() || env.lifecycle == Lifecycle::ShuttingDown {
        return Turn::NotYet;
    }
    due_unless_overdue(workflow, open.released_at, env)
}

#[derive(Debug, PartialEq)]
pub enum Compensation {
    /// There is none to run, or none left.
    Over,
    /// The rest of it must not run.
    Abandon,
    Next(StepId),
}

/// For a workflow whose steps have all stopped. Compensation runs a step at a time, ends at its
/// first failure, and never replaces another workflow.
pub fn compensation(
    workflow: &Workflow,
    ending: &Ending,
    all: &Workflows,
    env: &Environment,
) -> Compensation {
    let steps =
        || workflow.steps().filter(|(_, step)| step.spec.is_compensation && !step.is_retired);
    let next = steps().find(|(_, step)| !step.is_done());
    let Some((id, next)) = next.filter(|_| ending.compensate) else { return Compensation::Over };
    let has_gone_wrong = steps().any(|(_, step)| {
        step.holds_workflow() || matches!(step.outcome(), Some(StepOutcome::Cancelled(_)))
    });
    let would_replace = next.spec.needs_body()
        && all.others(workflow).any(|other| authority::has_body(other, &env.catalog));
    if has_gone_wrong || would_replace || workflow.body().clearance == Clearance::Unconfirmed {
        return Compensation::Abandon;
    }
    Compensation::Next(id)
}

fn compensation_due_at(workflow: &Workflow, ending: &Ending) -> BootMs {
    let done = workflow.steps().filter(|(_, step)| step.is_done());
    done.map(|(_, step)| step.history.changed_at).fold(ending.since, BootMs::max)
}

#[cfg(test)]
mod tests;
