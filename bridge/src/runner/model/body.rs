//! What a workflow means to the robot's one body.

use super::{Step, StepId, StepPhase, Workflow, WorkflowPhase};

#[derive(Clone, Copy, Debug)]
pub struct BodyUse {
    pub claim: Claim,
    pub clearance: Clearance,
    /// Nothing can happen before a scheduled time.
    pub only_awaits_time: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Claim {
    None,
    /// The workflow has ended, and an activity that it started goes on.
    LeftRunning,
    /// It uses the body or is about to, so a newer workflow must replace it.
    Claimed,
}

/// Whether the workflow's stops leave the body free for the next step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Clearance {
    Clear,
    Stopping,
    Unconfirmed,
}

impl BodyUse {
    pub(super) fn of(workflow: &Workflow) -> Self {
        let imminent: Vec<_> = imminent_steps(workflow).collect();
        let is_about_to_move = imminent.iter().any(|step| step.spec.sets_going().next().is_some());
        let leaves_running = workflow.any(|step| !step.left_running.is_empty());
        let claim = if is_about_to_move || (leaves_running && workflow.is_open()) {
            Claim::Claimed
        } else if leaves_running {
            Claim::LeftRunning
        } else {
            Claim::None
        };
        let is_handed_over = |step: &Step| {
            step.awaits_its_time()
                && (step.run().is_some() || matches!(step.phase, StepPhase::Intended { .. }))
        };
        let clearance = workflow.steps().map(|(_, step)| clearance(step)).max();
        Self {
            claim,
            clearance: clearance.unwrap_or(Clearance::Clear),
            only_awaits_time: workflow.is_open()
                && imminent.is_empty()
                && workflow.any(is_handed_over),
        }
    }
}

fn clearance(step: &Step) -> Clearance {
    if step.is_stop_unconfirmed() {
        return Clearance::Unconfirmed;
    }
    let is_stop_under_way = step.is_unfinished()
        && step.spec.is_safety_stop()
        && !step.holds_workflow()
        && (step.spec.is_immediate_stop() || step.live_run().is_some());
    if is_stop_under_way || (step.is_stopping() && step.spec.needs_body()) {
        return Clearance::Stopping;
    }
    Clearance::Clear
}

/// The steps still to run, less those that a scheduled time keeps waiting.
pub fn imminent_steps(workflow: &Workflow) -> impl Iterator<Item = &Step> {
    let is_scheduled = |at| workflow.step(StepId(at)).is_some_and(Step::awaits_its_time);
    let is_deferred = workflow.graph(|_| true).deferred(is_scheduled);
    let is_called_for = |step: &Step| match workflow.phase() {
        WorkflowPhase::Open(_) => !step.spec.is_compensation,
        WorkflowPhase::Ending(ending) => ending.compensate && step.spec.is_compensation,
        WorkflowPhase::Closed(_) => false,
    };
    workflow
        .steps()
        .filter(move |(id, step)| {
            !is_deferred[id.0] && !step.is_done() && !step.is_retired && is_called_for(step)
        })
        .map(|(_, step)| step)
}

/// The activities that run on from finished tasks, and that nothing is stopping yet.
pub fn left_running(workflow: &Workflow) -> impl Iterator<Item = &String> {
    let steps = workflow.steps().filter(|(_, step)| step.stop().is_none());
    steps.flat_map(|(_, step)| &step.left_running).map(|left| &left.activity)
}

/// What the workflow does, or is about to do, with the body.
pub fn activities(workflow: &Workflow) -> impl Iterator<Item = &String> {
    imminent_steps(workflow).flat_map(|step| step.spec.sets_going()).chain(left_running(workflow))
}
