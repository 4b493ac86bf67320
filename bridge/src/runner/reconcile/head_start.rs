//! Gives and takes back the head starts that `rules::head_start` decides on.

use crate::runner::environment::{Environment, Urgency};
use crate::runner::model::{HeadStart, Step, StepId, StepPhase, Workflow};
use crate::runner::rules::head_start::{self, Review};
use crate::runner::transitions;

pub fn review(workflow: &mut Workflow, env: &mut Environment) {
    let now = env.clock.now;
    for id in workflow.select(|step| head_start::review(workflow, step, env) != Review::Keep) {
        match head_start::review(workflow, &workflow[id], env) {
            Review::Keep => {}
            Review::Grant => {
                workflow.edit(id).head_start =
                    HeadStart::Granted(env.writes.want(Urgency::Soon, now));
            }
            Review::Withdraw => withdraw(workflow, id),
            Review::AssumeSent => transitions::step::assume_sent(workflow, id, now),
        }
    }
}

pub fn withdraw(workflow: &mut Workflow, id: StepId) {
    if workflow[id].head_start != HeadStart::None {
        workflow.edit(id).head_start = HeadStart::None;
    }
}

/// The store may have lost its last writes, and with them a step's intent.
pub fn doubt_all(workflow: &mut Workflow, env: &Environment) {
    let is_unsent =
        |step: &Step| matches!(step.phase, StepPhase::Waiting(_) | StepPhase::Preparing(_));
    for id in
        workflow.select(|step| matches!(step.head_start, HeadStart::Granted(_)) && is_unsent(step))
    {
        // A read may run twice.
        let doubt = HeadStart::InDoubt { since: env.clock.now };
        workflow.edit(id).head_start =
            if workflow[id].spec.is_read() { HeadStart::None } else { doubt };
    }
}
