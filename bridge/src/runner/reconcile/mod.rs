//! From the facts to whatever is due now. It asks the rules, makes the calls and the transitions
//! that they name, and sets a timer for each answer that time will change.

mod follow;
mod head_start;
mod helper;
mod pause;
mod start;
mod stop;
mod submit;

pub use head_start::doubt_all as doubt_head_starts;
pub use submit::intend;

use super::environment::Environment;
use super::model::{
    AfterStop, Attention, Claim, Ending, Hold, Outcome, Reason, Step, Timer, Workflow,
    WorkflowPhase, Workflows,
};
use super::rules::hold::{self, HoldTurn};
use super::rules::start::Compensation;
use super::{rules, transitions};

/// Looks at each workflow that needs it, until none does.
pub fn reconcile(all: &mut Workflows, env: &mut Environment) {
    for workflow in &mut all.live {
        if let Some((timer, at)) = workflow.next_timer()
            && at <= env.clock.now
        {
            log::debug!("workflow {:?}: timer {timer:?}", workflow.head().id);
            workflow.ask_attention(Attention::Now);
        }
    }
    while let Some(at) = next_to_look_at(all).or_else(|| next_for_room(all, env)) {
        if all.live[at].begin_look() == Attention::Changed {
            all.wake_waiting();
        }
        look_at(all, at, env);
    }
}

/// Whatever is stopping goes first, so that no other workflow's work delays its calls.
fn next_to_look_at(all: &Workflows) -> Option<usize> {
    let is_due = |workflow: &Workflow| workflow.attention() >= Attention::Now;
    let stopping = all.live.iter().position(|workflow| is_due(workflow) && !workflow.is_open());
    stopping.or_else(|| all.live.iter().position(is_due))
}

/// The workflow that has the body goes first, and the others take turns.
fn next_for_room(all: &Workflows, env: &Environment) -> Option<usize> {
    let waiting = all.live.iter().enumerate().filter_map(|(at, workflow)| {
        Some((workflow.awaits_room_since?, workflow.body().claim != Claim::Claimed, at))
    });
    let (.., at) = waiting.min_by_key(|(since, lacks_body, _)| (*lacks_body, *since))?;
    env.device.calls.has_room().then_some(at)
}

fn look_at(all: &mut Workflows, at: usize, env: &mut Environment) {
    let workflow = &mut all.live[at];
    // Deadlines come first: after a long suspend, a late answer must not set the robot going.
    watch_pause_and_hold(workflow, env);
    stop::back_up_plans_stops(workflow, env);
    stop::cancel_queued_tasks(workflow, env);
    for id in workflow.select(follow::has_something_to_follow) {
        follow::follow(workflow, id, env);
    }
    watch_pause_and_hold(workflow, env);
    head_start::review(workflow, env);
    for id in workflow.select(|step| !step.is_done() && !step.spec.is_compensation) {
        start::try_to_start(all, at, id, env);
    }
    match all.live[at].phase().clone() {
        WorkflowPhase::Open(_) => close_if_finished(&mut all.live[at]),
        WorkflowPhase::Ending(ending) => wind_up(all, at, ending, env),
        WorkflowPhase::Closed(_) => {}
    }
}

fn watch_pause_and_hold(workflow: &mut Workflow, env: &Environment) {
    let now = env.clock.now;
    match workflow.open().and_then(hold::pause_ends_at) {
        Some(ends_at) if now < ends_at => workflow.set_timer(Timer::Overdue, ends_at),
        Some(_) => transitions::workflow::hold(workflow, Reason::Interrupted, env),
        None => {}
    }
    let Some(open) = workflow.open() else { return };
    match hold::turn(workflow, open, &env.config, now) {
        HoldTurn::NotHeld => {}
        HoldTurn::Begins => workflow.edit_open(|open| open.hold = Hold::ByStep { since: now }),
        HoldTurn::AwaitsDecision { until } => workflow.set_timer(Timer::Decision, until),
        HoldTurn::TimesOut { may_compensate } => {
            let reason = Reason::DecisionTimeout;
            transitions::workflow::end(workflow, Outcome::Failed, reason, may_compensate, env);
        }
        HoldTurn::Lifts { is_too_late } => {
            workflow.edit_open(|open| {
                open.hold = Hold::None;
                open.released_at = now;
            });
            if is_too_late {
                transitions::workflow::interrupt(workflow, env);
            }
        }
    }
}

fn close_if_finished(workflow: &mut Workflow) {
    let Some(open) = workflow.open().filter(|_| !workflow.awaits_commit) else { return };
    if let Some((outcome, reason)) = hold::outcome_when_finished(workflow, open) {
        transitions::workflow::close(workflow, outcome, reason);
    }
}

/// Once everything has stopped: the compensation, and then the last event.
fn wind_up(all: &mut Workflows, at: usize, ending: Ending, env: &mut Environment) {
    let workflow = &mut all.live[at];
    // Steps may have joined since the workflow began to end, and a stop may have been blocked.
    let is_left_over = |step: &Step| step.is_unfinished() && !step.spec.is_compensation;
    for id in workflow.select(|step| is_left_over(step) && rules::stop::is_stoppable(step)) {
        let then = AfterStop::Cancel(ending.reason.clone());
        transitions::step::request_stop(workflow, id, then, env.clock.now);
    }
    if workflow.awaits_commit || workflow.any(|step| step.is_stopping() || is_left_over(step)) {
        return;
    }
    match rules::start::compensation(&all.live[at], &ending, all, env) {
        Compensation::Next(id) => start::try_to_start(all, at, id, env),
        Compensation::Abandon => {
            transitions::workflow::cancel(&mut all.live[at], ending.reason, env)
        }
        Compensation::Over => {
            transitions::workflow::close(&mut all.live[at], ending.outcome, Some(ending.reason));
        }
    }
}
