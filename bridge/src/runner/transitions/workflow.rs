//! A workflow's transitions.

use std::collections::BTreeSet;

use super::{activity, step};
use crate::contract::{StepStatus, limits};
use crate::runner::environment::Environment;
use crate::runner::model::{
    AfterStop, Closing, Ending, ExpectedStop, Halt, Hold, News, Open, Outcome, Reason, Step,
    StepEvent, StepId, Suspension, Workflow, WorkflowKey, WorkflowPhase, Workflows,
};
use crate::runner::rules::stop::{self, Consequence};

/// Stops what runs. The workflow then compensates if it may, and closes.
pub fn end(
    workflow: &mut Workflow,
    outcome: Outcome,
    reason: Reason,
    compensate: bool,
    env: &Environment,
) {
    let now = env.clock.now;
    let steps = stop::steps_to_stop(workflow, outcome, &env.catalog);
    let asked = Ending { outcome, reason: reason.clone(), compensate, since: now };
    workflow.set_phase(WorkflowPhase::Ending(stop::ending(workflow, asked)));
    workflow.save_urgently();
    for id in steps {
        step::request_stop(workflow, id, AfterStop::Cancel(reason.clone()), now);
    }
}

pub fn cancel(workflow: &mut Workflow, reason: Reason, env: &Environment) {
    end(workflow, Outcome::Cancelled, reason, false, env);
}

/// Time has passed unwatched, so going on now could surprise someone.
pub fn interrupt(workflow: &mut Workflow, env: &Environment) {
    match workflow.phase() {
        // It never goes on by itself, and stays resumable.
        WorkflowPhase::Open(Open { paused_at: Some(_), .. }) => {}
        WorkflowPhase::Open(_) => hold(workflow, Reason::Interrupted, env),
        WorkflowPhase::Ending(Ending { compensate: true, .. }) => {
            cancel(workflow, Reason::Interrupted, env);
        }
        WorkflowPhase::Ending(_) | WorkflowPhase::Closed(_) => {}
    }
}

/// Holds an open workflow for a reason that is no step's own, unless it has such a reason already.
pub fn hold(workflow: &mut Workflow, reason: Reason, env: &Environment) {
    if workflow.is_open() && workflow.hold_reason().is_none() {
        set_hold(workflow, reason, env);
    }
}

fn set_hold(workflow: &mut Workflow, reason: Reason, env: &Environment) {
    workflow.edit_open(|open| {
        let since = open.hold.since().unwrap_or(env.clock.now);
        open.hold = Hold::Whole { reason: reason.clone(), since };
    });
    if let Some(id) = step_reached(workflow) {
        step::tell_with(workflow, id, StepEvent::Blocked(reason.into()), true, false);
    }
}

/// The step that the event of a hold names.
fn step_reached(workflow: &Workflow) -> Option<StepId> {
    let first = |test: &dyn Fn(&Step) -> bool| workflow.select(test).first().copied();
    first(&|step| step.is_unfinished() && workflow.dependencies(step).all(Step::is_done))
        .or_else(|| first(&Step::is_unfinished))
        .or_else(|| first(&Step::may_still_run))
        .or_else(|| workflow.steps().next_back().map(|(id, _)| id))
}

/// Sends the workflow's last event.
pub fn close(workflow: &mut Workflow, outcome: Outcome, reason: Option<Reason>) {
    let is_about_stop =
        outcome != Outcome::Completed || workflow.any(|step| step.spec.is_safety_stop());
    let has_all_stopped = !workflow.any(Step::is_stop_unconfirmed);
    let steps = step_statuses(workflow);
    workflow.set_phase(WorkflowPhase::Closed(outcome));
    workflow.tell(News::Closed {
        closing: Closing { outcome, reason, has_all_stopped, steps },
        is_about_stop,
    });
}

/// Each id once, as its latest step stands. Retired steps give way if there are too many.
pub fn listed_steps(workflow: &Workflow) -> impl Iterator<Item = &Step> {
    let mut seen = BTreeSet::new();
    let newest_first = workflow.steps().rev().map(|(_, step)| step);
    let mut listed: Vec<_> =
        newest_first.filter(|step| !step.is_dormant() && seen.insert(&step.spec.id)).collect();
    if listed.len() > limits::STEPS {
        listed.retain(|step| step.is_in_plan());
    }
    listed.into_iter().rev()
}

pub fn step_statuses(workflow: &Workflow) -> Vec<StepStatus> {
    listed_steps(workflow).map(Step::status).collect()
}

/// Applies what a stop means for this workflow.
pub fn bear_halt(
    workflow: &mut Workflow,
    halt: &Halt,
    consequence: Consequence,
    env: &Environment,
) {
    if consequence == Consequence::HoldGuard {
        suspend_guard(workflow, halt);
    }
    bear(workflow, consequence, env);
}

/// Opens a finished workflow again, for the activity that it left running.
pub fn reopen(workflow: &mut Workflow) {
    if let WorkflowPhase::Closed(outcome) = *workflow.phase() {
        // Only the want of a decision ends a workflow and leaves its activity running.
        let closes_as =
            (outcome != Outcome::Completed).then_some((outcome, Reason::DecisionTimeout));
        workflow.set_phase(WorkflowPhase::Open(Open { closes_as, ..Open::default() }));
    }
}

/// Replaces every workflow that stands between this one and the body.
pub fn take_body(all: &mut Workflows, newest: &WorkflowKey, env: &Environment) {
    for workflow in all.all_but(Some(newest)) {
        bear(workflow, stop::of_newer_workflow(workflow, &env.catalog), env);
    }
}

pub fn bear(workflow: &mut Workflow, consequence: Consequence, env: &Environment) {
    match consequence {
        Consequence::None => {}
        Consequence::Cancel(reason) => cancel(workflow, reason, env),
        Consequence::ForgoCompensation => {
            for id in workflow.select(Step::is_dormant) {
                workflow.edit(id).is_retired = true;
            }
            workflow.save_urgently();
        }
        Consequence::HoldGuard => {
            if *workflow.phase() == WorkflowPhase::Closed(Outcome::Completed) {
                reopen(workflow);
            }
            if workflow.is_open() && workflow.hold_reason() != Some(&Reason::SafetyStop) {
                set_hold(workflow, Reason::SafetyStop, env);
                workflow.save_urgently();
            }
        }
    }
}

/// The stranger's stop itself pauses the guard, so the bridge owes it a resume.
fn suspend_guard(workflow: &mut Workflow, halt: &Halt) {
    activity::expect_stop(workflow, |activity| halt.covers(activity), ExpectedStop::CutShort);
    let is_halted = |step: &Step| step.left_running.iter().any(|left| halt.covers(&left.activity));
    for id in workflow.select(|step| step.suspension == Suspension::None && is_halted(step)) {
        workflow.edit(id).suspension = Suspension::Suspended;
    }
}
