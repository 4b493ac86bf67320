//! Which of the bridge's tasks a message is about.

use crate::catalog::{Capability, Catalog};
use crate::contract::TaskIds;
use crate::dialect::Subject;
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

/// What the task at this place is.
fn subject_at<'a>(all: &'a Workflows, place: Place, catalog: &'a Catalog) -> Subject<'a> {
    let step = &all.live[place.workflow][place.step];
    let (capability, awaits_end) = match place.slot {
        TaskSlot::Own => {
            (step.spec.capability(), step.run().is_some_and(|run| run.lasting.is_empty()))
        }
        TaskSlot::Helper(at) => (catalog.capability(&step.helpers()[at].capability), true),
    };
    match (capability, place.slot) {
        (Some(capability), _) => Subject::Task { capability, awaits_end },
        (None, TaskSlot::Own) => Subject::Native(step.spec.natives()),
        (None, TaskSlot::Helper(_)) => Subject::Unknown,
    }
}

/// The completed step whose task this was, if it has left an activity running.
pub fn locate_finished(all: &Workflows, ids: &TaskIds) -> Option<Place> {
    let (key, id, _) = RequestId::owner_of(ids.request_id.as_deref()?)?;
    let workflow = all.live.iter().position(|workflow| workflow.head().key.0 == key)?;
    let step = all.live[workflow].step(id)?;
    let is_it = step.is_completed()
        && step.stop().is_none()
        && !step.left_running.is_empty()
        && step.task_id().is_some()
        && step.task_id() == ids.task_id.as_ref();
    is_it.then_some(Place { workflow, step: id, slot: TaskSlot::Own })
}

/// What the task of these ids is, whether or not a step still follows it.
pub fn subject_of<'a>(all: &'a Workflows, ids: &TaskIds, catalog: &'a Catalog) -> Subject<'a> {
    if let Some(place) = locate(all, ids) {
        return subject_at(all, place, catalog);
    }
    // In a native workflow, the part that began the activity.
    let began_it = locate_finished(all, ids).and_then(|place| {
        let step = &all.live[place.workflow][place.step];
        let is_left =
            |it: &&Capability| it.activity.as_ref().is_some_and(|it| step.leaves_running(it));
        step.spec.capabilities().filter(is_left).last()
    });
    began_it.map_or(Subject::Unknown, |capability| Subject::Task { capability, awaits_end: true })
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
