//! A store may be behind DeviceAgent: a stop is sent before it is stored, and a disk may lose what
//! it claimed to have. The first list of tasks shows that, and then nothing goes on unasked.

use crate::dialect::TaskMessage;
use crate::runner::environment::Environment;
use crate::runner::model::{RequestId, RequestKind, Workflows};
use crate::runner::transitions;

/// Gives each step the task that it is not known to have had, so that it does not run again.
pub fn adopt_tasks(listed: &[TaskMessage], all: &mut Workflows, env: &Environment) {
    let now = env.clock.now;
    let mut is_behind = false;
    for request_id in listed.iter().filter_map(|task| task.ids.request_id.as_ref()) {
        let Some((key, id, serial)) = RequestId::owner_of(request_id) else { continue };
        let Some(workflow) = all.live.iter_mut().find(|workflow| workflow.head().key.0 == key)
        else {
            continue;
        };
        let Some(step) = workflow.step(id) else {
            is_behind = true;
            continue;
        };
        if serial <= step.history.requests {
            continue;
        }
        is_behind = true;
        let is_own_task = RequestId::kind_of(request_id) != Some(RequestKind::Harmless);
        let may_adopt =
            is_own_task && step.spec.is_on_device() && !step.is_done() && step.stop().is_none();
        workflow.edit(id).history.requests = serial;
        if may_adopt {
            transitions::step::assume_sent_as(workflow, id, RequestId(request_id.clone()), now);
        } else if is_own_task
            && let Some(run) = workflow.edit(id).run_mut().filter(|run| run.task.task_id.is_none())
        {
            // It is being stopped under an id that was a guess, and this is the task that must end.
            run.task.request_id = RequestId(request_id.clone());
        }
    }
    if is_behind {
        hold_all(all, env);
    }
}

/// Holds the workflows that came from the store.
pub fn hold_all(all: &mut Workflows, env: &Environment) {
    let opened_at = env.clock.opened_at;
    for workflow in &mut all.live {
        if workflow.any(|step| step.history.admitted_at < opened_at && step.is_unfinished()) {
            transitions::workflow::interrupt(workflow, env);
        }
    }
}
