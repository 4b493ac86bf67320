//! When a step may be sent before its intent is synced, so that a hand-off does not wait for the flash.
//!
//! While a step runs, the store notes which steps come straight after it. That note shares the sync
//! of its `STARTED`. Such a step is sent as soon as its intent is written, which a kill cannot undo.
//! A power cut can, so after one the note means that the step may have run.

use crate::runner::environment::{Environment, Lifecycle, WriteBuffer};
use crate::runner::model::{HeadStart, Intent, RunStatus, Step, StepPhase, Wait, Workflow};
use crate::time::BootMs;

#[derive(Debug, PartialEq)]
pub enum Review {
    Keep,
    Grant,
    /// It has not been sent, and will not be the moment that another step ends.
    Withdraw,
    /// It may have run, and nothing can show any more that it has not.
    AssumeSent,
}

pub fn review(workflow: &Workflow, step: &Step, env: &Environment) -> Review {
    let dependencies = || workflow.dependencies(step);
    match (step.head_start, &step.phase) {
        (HeadStart::None, StepPhase::Waiting(Wait::Dependencies))
            if follows_at_once(workflow, step, env) && !dependencies().all(Step::is_completed) =>
        {
            Review::Grant
        }
        (HeadStart::Granted(_), StepPhase::Intended { .. }) | (HeadStart::None, _) => Review::Keep,
        (HeadStart::Granted(_), StepPhase::Waiting(_) | StepPhase::Preparing(_))
            if follows_at_once(workflow, step, env) && step.helpers().is_empty() =>
        {
            Review::Keep
        }
        (HeadStart::InDoubt { since }, StepPhase::Waiting(_) | StepPhase::Preparing(_)) => {
            if dependencies().any(|earlier| has_run_on_since(earlier, since)) {
                Review::Withdraw
            } else if dependencies().all(is_over_or_gone) {
                Review::AssumeSent
            } else {
                Review::Keep
            }
        }
        _ => Review::Withdraw,
    }
}

/// Nothing stands before the step but the end of tasks that are running now.
fn follows_at_once(workflow: &Workflow, step: &Step, env: &Environment) -> bool {
    let spec = &step.spec;
    let is_plain = spec.delay_ms == 0 && spec.condition.is_none() && spec.run_at.is_none();
    let is_at_its_end = |link| {
        workflow.linked(link).is_some_and(|earlier| {
            let is_running = matches!(&earlier.phase, StepPhase::OnDevice(run) if run.status == RunStatus::Running);
            // After a power cut a read is simply sent again, and what follows it should be able to go on.
            let is_repeatable = earlier.spec.is_read() || earlier.spec.is_safety_stop();
            earlier.is_completed()
                || (is_running && !is_repeatable && !spec.opens_at_submission(link, &earlier.spec))
        })
    };
    spec.links.iter().all(is_at_its_end)
        && (is_plain && spec.is_on_device() && !spec.is_compensation && !spec.is_safety_stop())
        && (workflow.is_open() && !workflow.is_paused() && !workflow.is_held())
        && env.lifecycle == Lifecycle::Running
}

fn is_over_or_gone(step: &Step) -> bool {
    step.is_done() || step.run().is_some_and(|run| run.status == RunStatus::Unaccounted)
}

/// DeviceAgent still has its task from before that time, so what waits for it cannot have started.
fn has_run_on_since(step: &Step, time: BootMs) -> bool {
    step.live_run().is_some_and(|run| {
        run.task.sent_at < time && run.task.contact.poll().is_some() && run.status.has_begun()
    })
}

/// Whether the store has enough of the step's intent for it to be sent.
pub fn may_be_sent(step: &Step, intent: &Intent, writes: &WriteBuffer) -> bool {
    writes.is_durable(intent.commit)
        || (is_in_force(step, writes) && writes.is_written(intent.commit))
}

pub fn is_in_force(step: &Step, writes: &WriteBuffer) -> bool {
    matches!(step.head_start, HeadStart::Granted(commit) if writes.is_durable(commit))
}

#[cfg(test)]
mod tests;
