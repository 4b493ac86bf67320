//! Which of the bridge's tasks a message is about.

use crate::contract::TaskIds;
use crate::runner::model::{RequestId, Step, StepId, TaskSlot, Workflows};

#[derive(Clone, Copy)]
pub struct Place {
    pub workflow: usize,
    pub step: StepId,
    pub slot: TaskSlot,
}

/// Finds a task that has not ended. Every id that the message gives must agree.
pub fn locate(all: &Workflows, ids: &TaskIds) -> Option<Place> {
    let Some(request_id) = &ids.request_id else {
        // Without our request id, it takes the workflow's, the step's and the task's.
        let workflow_id = ids.cloud_workflow_id.as_ref().filter(|_| ids.cloud_step_id.is_some())?;
        let workflow = all.live.iter().position(|workflow| workflow.head().id == *workflow_id)?;
        let mut steps = all.live[workflow].steps();
        return steps
            .find_map(|(id, step)| Some(Place { workflow, step: id, slot: slot_of(step, ids)? }));
    };
    let (key, step, _) = RequestId::owner_of(request_id)?;
    let workflow = all.live.iter().position(|workflow| workflow.head().key.0 == key)?;
    let found = &all.live[workflow];
    if ids.cloud_workflow_id.as_ref().is_some_and(|id| *id != found.head().id) {
        return None;
    }
    Some(Place { workflow, step, slot: slot_of(found.step(step)?, ids)? })
}

fn slot_of(step: &Step, ids: &TaskIds) -> Option<TaskSlot> {
    let fits_step_id = |slot| {
        let Some(said) = &ids.cloud_step_id else { return true };
        match (said.strip_prefix(&step.spec.id), slot) {
            (Some(suffix), TaskSlot::Own) => suffix.is_empty(),
            (Some(suffix), TaskSlot::Helper(_)) => suffix.starts_with('#'),
            (None, _) => false,
        }
    };
    let mut tasks = step.open_tasks();
    tasks.find(|(slot, task)| task.is_named_by(ids) && fits_step_id(*slot)).map(|(slot, _)| slot)
}
