//! Takes a step from waiting to submitted, as far as `rules::start` lets it go.

use super::helper::{self, HelperProgress};
use super::{follow, head_start, stop, submit};
use crate::admission::{Op, Work};
use crate::contract::Evidence;
use crate::events::Projection;
use crate::runner::environment::{Environment, Urgency};
use crate::runner::model::{
    Attention, CallId, Claim, ExpectedStop, Halt, Helper, HelperPhase, Preparation, Reason,
    Remains, Role, StepEvent, StepId, StepOutcome, StepPhase, Timer, Wait, Workflow, Workflows,
};
use crate::runner::rules::start::{self, Gate, Lift, Precondition, Refusal, Turn};
use crate::runner::{rules, transitions};

/// How often a DeviceAgent that pushes nothing is asked for a usable sample.
const RESAMPLE_MS: u64 = 2_000;
/// How often it is asked whether an activity has stopped.
const RECHECK_MS: u64 = 250;

pub fn try_to_start(all: &mut Workflows, at: usize, id: StepId, env: &mut Environment) {
    if !take_turn(&mut all.live[at], id, env) {
        return;
    }
    if awaits_room(all, at, id, env) {
        all.live[at].awaits_room_since = Some(env.device.calls.next_id());
        return;
    }
    all.live[at].ask_attention(Attention::OnAnyChange);
    let Some(ops) = pass_gates(all, at, id, env) else { return };
    let workflow = &mut all.live[at];
    let step = &workflow[id];
    if let StepPhase::Blocked { context_from, .. } = step.phase {
        // Its workflow's hold lifts first, and then the step takes its turn again.
        let preparation = Preparation { context_from, helpers: Vec::new() };
        workflow.set_step_phase(id, env.clock.now, StepPhase::Preparing(preparation));
        transitions::step::tell(workflow, id, StepEvent::Resumed);
    } else if !step.spec.is_on_device() {
        start_off_device(workflow, id, env);
    } else if meet_preconditions(all, at, id, env) {
        hand_to_device(all, at, id, ops, env);
    }
}

/// True if the step is due.
fn take_turn(workflow: &mut Workflow, id: StepId, env: &mut Environment) -> bool {
    let step = &workflow[id];
    match start::turn(workflow, step, env) {
        Turn::Never => {}
        Turn::NotYet => stand_down(workflow, id, env),
        Turn::Skipped => refuse(workflow, id, Refusal::Skip(Reason::DependencySkipped.into()), env),
        Turn::DelayedUntil(due_at) => {
            if step.phase == StepPhase::Waiting(Wait::Dependencies) {
                workflow.set_step_phase(id, env.clock.now, StepPhase::Waiting(Wait::Delay));
            }
            workflow.set_timer(Timer::Delay, due_at);
        }
        Turn::TooLate if step.spec.is_immediate_stop() => {
            refuse(workflow, id, Refusal::Fail(Reason::Interrupted.into()), env);
        }
        Turn::TooLate => {
            transitions::workflow::interrupt(workflow, env);
            stand_down(workflow, id, env);
        }
        Turn::Due { too_late_at } => {
            if let Some(too_late_at) = too_late_at {
                workflow.set_timer(Timer::Overdue, too_late_at);
            }
            return true;
        }
    }
    false
}

/// A step that could be sent waits for room among the calls, and its gates are checked after that.
fn awaits_room(all: &Workflows, at: usize, id: StepId, env: &Environment) -> bool {
    let (workflow, step) = (&all.live[at], &all.live[at][id]);
    let could_be_sent = match &step.phase {
        StepPhase::Intended { intent, .. } => {
            rules::head_start::may_be_sent(step, intent, &env.writes)
        }
        phase => matches!(phase, StepPhase::OnDevice(_)),
    };
    let has_body = |workflow: &Workflow| workflow.body().claim == Claim::Claimed;
    let gives_way = || {
        !has_body(workflow)
            && all
                .others(workflow)
                .any(|other| other.awaits_room_since.is_some() && has_body(other))
    };
    could_be_sent && !step.spec.is_safety_stop() && (!env.device.calls.has_room() || gives_way())
}

/// The step's operations, if its gates are open.
fn pass_gates(
    all: &mut Workflows,
    at: usize,
    id: StepId,
    env: &mut Environment,
) -> Option<Vec<Op>> {
    let workflow = &all.live[at];
    let gate = start::gates(workflow, &workflow[id], all, env);
    let workflow = &mut all.live[at];
    match gate {
        Gate::Open(ops) => return Some(ops),
        Gate::Wait => {
            head_start::withdraw(workflow, id);
            drop_intent(workflow, id, env);
            workflow.set_context_from(id, None);
        }
        Gate::NeedsContext => {
            // An intent is kept. On a slow disk, a new one would never be stored in time either.
            if !matches!(workflow[id].phase, StepPhase::Intended { .. }) {
                prepare(workflow, id, env);
            }
            let awaits_list = start::needs_list(&workflow[id], env);
            let awaited = workflow[id]
                .context_from()
                .filter(|from| awaits_list || !env.device.has_context(*from));
            let from = awaited.unwrap_or(env.device.calls.next_id());
            // The list first, since the context is good for only a moment.
            workflow.set_context_from(id, Some(from));
            if start::needs_list(&workflow[id], env) {
                env.device.want_list(from);
            }
            env.device.want_context(from, env.clock.now);
        }
        Gate::ReplaceOthers => {
            drop_intent(workflow, id, env);
            let newest = workflow.head().key.clone();
            transitions::workflow::take_body(all, &newest, env);
        }
        Gate::Closed(refusal) => {
            refuse(workflow, id, refusal, env);
            match &workflow[id].phase {
                StepPhase::Blocked { reason, .. }
                    if start::what_lifts(reason) == Some(Lift::NewContext) =>
                {
                    resample(workflow, id, env)
                }
                _ => workflow.set_context_from(id, None),
            }
        }
    }
    None
}

fn ask_for_context(workflow: &mut Workflow, id: StepId, from: CallId, env: &mut Environment) {
    workflow.set_context_from(id, Some(from));
    env.device.want_context(from, env.clock.now);
}

/// A step that waits for a usable sample has to ask for each one, unless DeviceAgent pushes them.
fn resample(workflow: &mut Workflow, id: StepId, env: &mut Environment) {
    let Some(polled_at) = env.device.context_polled_at() else { return };
    let answered_at = env.device.context().received_at();
    let due_at = (polled_at + RESAMPLE_MS.min(env.config.status_poll_ms)).max(answered_at + 1);
    if env.clock.now < due_at {
        workflow.set_timer(Timer::ContextPoll, due_at);
    } else {
        ask_for_context(workflow, id, env.device.calls.next_id(), env);
    }
}

/// True once they are met.
fn meet_preconditions(all: &mut Workflows, at: usize, id: StepId, env: &mut Environment) -> bool {
    let workflow = &all.live[at];
    let precondition = start::preconditions(workflow, &workflow[id], all, env);
    let workflow = &mut all.live[at];
    match precondition {
        Precondition::Met => return true,
        // A task that may have run is sent again only if nothing has to be done for it first.
        _ if workflow[id].run().is_some() => follow::mark_unaccounted(workflow, id, env),
        Precondition::Check { capability } => {
            run_helper(workflow, id, Role::Check, &capability, env)
        }
        Precondition::Clear { activity, capability } => {
            if workflow[id].helper(Role::Clear).is_none() {
                transitions::activity::expect_stop(
                    workflow,
                    |running| *running == activity,
                    ExpectedStop::CutShort,
                );
                workflow.edit(id).history.has_used_condition = true;
            }
            run_helper(workflow, id, Role::Clear, &capability, env);
        }
        Precondition::AwaitContext { until } => {
            drop_intent(workflow, id, env);
            workflow.set_timer(Timer::HelperTimeout, until);
            recheck_context(workflow, id, env);
        }
        Precondition::Unmet(cause) => refuse(workflow, id, Refusal::Block(cause), env),
    }
    false
}

fn run_helper(
    workflow: &mut Workflow,
    id: StepId,
    role: Role,
    capability: &str,
    env: &mut Environment,
) {
    prepare(workflow, id, env);
    if let HelperProgress::Failed(reason) = helper::drive(workflow, id, role, capability, env) {
        refuse(workflow, id, Refusal::Block(start::precondition_failed(&reason)), env);
    }
}

/// Asks for a context that is newer than the stop, and for another every so often.
fn recheck_context(workflow: &mut Workflow, id: StepId, env: &mut Environment) {
    let now = env.clock.now;
    if let Some(Helper { phase: HelperPhase::Completed { task, .. }, .. }) =
        workflow[id].helper(Role::Clear)
    {
        env.device.want_context(task.contact.submit_call.unwrap_or_default(), now);
    }
    match env.device.context_polled_at().map(|polled_at| polled_at + RECHECK_MS) {
        Some(due_at) if now < due_at => workflow.set_timer(Timer::ContextPoll, due_at),
        Some(_) => env.device.want_context(env.device.calls.next_id(), now),
        None => {}
    }
}

fn hand_to_device(all: &mut Workflows, at: usize, id: StepId, ops: Vec<Op>, env: &mut Environment) {
    let workflow = &mut all.live[at];
    if matches!(workflow[id].phase, StepPhase::Waiting(_) | StepPhase::Preparing(_)) {
        env.writes.want(Urgency::Now, env.clock.now);
        submit::intend(workflow, id, ops.clone(), env);
        if rules::head_start::is_in_force(&workflow[id], &env.writes) {
            env.writes.want_word_of_write();
        }
    }
    let step = &workflow[id];
    if let StepPhase::Intended { intent, .. } = &step.phase
        && !rules::head_start::may_be_sent(step, intent, &env.writes)
        && !step.spec.is_safety_stop()
    {
        return;
    }
    let (spec, speaker) = (step.spec.clone(), step.speaker.clone());
    let halt = Halt::by(spec.capabilities());
    if spec.run_at.is_none() && halt != Halt::default() {
        transitions::activity::expect_stop(
            workflow,
            |activity| halt.covers(activity),
            ExpectedStop::ByStep,
        );
        stop::cancel_tasks_behind_plans_stop(workflow, env);
        // An immediate stop did this as it was admitted, and must spare what came after it.
        if !spec.is_immediate_stop() {
            let own = workflow.head().key.clone();
            for other in all.all_but(Some(&own)) {
                let consequence = rules::stop::of_stop_step(&halt, &speaker, other, env);
                transitions::workflow::bear_halt(other, &halt, consequence, env);
            }
        }
    }
    submit::send_step(&mut all.live[at], id, ops, env);
}

fn start_off_device(workflow: &mut Workflow, id: StepId, env: &Environment) {
    let (step, now) = (&workflow[id], env.clock.now);
    if matches!(step.spec.work, Work::Wait) || step.result.is_some() {
        let proof = (Projection::default(), Evidence::Reported);
        return transitions::step::complete(workflow, id, proof, Remains::Nothing, now);
    }
    workflow.edit(id).history.submitted_at = Some(now);
    workflow.set_step_phase(id, now, StepPhase::InCloud);
    transitions::step::tell_running(workflow, id);
}

fn refuse(workflow: &mut Workflow, id: StepId, refusal: Refusal, env: &Environment) {
    let (step, now) = (&workflow[id], env.clock.now);
    // A task that may have run cannot be called skipped or failed.
    if step.run().is_some() && !step.spec.is_safety_stop() {
        return follow::mark_unaccounted(workflow, id, env);
    }
    let (outcome, details) = match refusal {
        Refusal::Block(cause) => return transitions::step::block(workflow, id, cause, now),
        Refusal::Fail(cause) => (StepOutcome::Failed(cause.reason), cause.params),
        Refusal::Skip(cause) => (StepOutcome::Skipped(cause.reason), cause.params),
    };
    transitions::step::end(workflow, id, outcome, details, now);
}

/// The step has something to learn or to do before its intent.
fn prepare(workflow: &mut Workflow, id: StepId, env: &Environment) {
    drop_intent(workflow, id, env);
    if matches!(workflow[id].phase, StepPhase::Waiting(_)) {
        workflow.set_step_phase(id, env.clock.now, StepPhase::Preparing(Preparation::default()));
    }
}

fn drop_intent(workflow: &mut Workflow, id: StepId, env: &Environment) {
    if let StepPhase::Intended { preparation, .. } = &workflow[id].phase {
        workflow.set_step_phase(id, env.clock.now, StepPhase::Preparing(preparation.clone()));
    }
}

/// The step cannot start now, so whatever was learnt for its start must be learnt again. A helper
/// that is on the robot is followed to its end.
fn stand_down(workflow: &mut Workflow, id: StepId, env: &Environment) {
    workflow.set_context_from(id, None);
    let step = &workflow[id];
    let Some(preparation) = step.preparation() else { return };
    let mut helpers = preparation.helpers.clone();
    helpers.retain(Helper::is_live);
    let phase = if helpers.is_empty() {
        StepPhase::Waiting(step.wait_when_due())
    } else {
        StepPhase::Preparing(Preparation { context_from: None, helpers })
    };
    if step.phase != phase {
        workflow.set_step_phase(id, env.clock.now, phase);
    }
}
