//! Intent, then submission: a task's request id is made and stored before the task is sent.

use crate::admission::Op;
use crate::contract::{Submission, TaskIds};
use crate::runner::environment::{Environment, Priority, Purpose};
use crate::runner::model::{
    HeadStart, Intent, RequestId, RequestKind, Run, RunStatus, Step, StepId, StepPhase, Task,
    Workflow,
};
use crate::runner::transitions::step::decide_what_lasts;

/// Gives the step an intent, which the next commit stores.
pub fn intend(workflow: &mut Workflow, id: StepId, mut ops: Vec<Op>, env: &Environment) {
    let step = &workflow[id];
    let kind = if step.spec.is_safety_stop() {
        RequestKind::Harmless
    } else if step.spec.natives().is_empty() {
        RequestKind::Task
    } else {
        RequestKind::Native
    };
    let preparation = step.preparation().cloned().unwrap_or_default();
    let lasting = decide_what_lasts(workflow, id, &mut ops);
    let intent = new_intent(workflow, id, kind, env);
    workflow.set_step_phase(
        id,
        env.clock.now,
        StepPhase::Intended { intent, lasting, preparation },
    );
}

pub fn new_intent(
    workflow: &mut Workflow,
    id: StepId,
    kind: RequestKind,
    env: &Environment,
) -> Intent {
    // After a lost write the count comes from DeviceAgent's list, so it may be any number.
    workflow.edit(id).history.requests = workflow[id].history.requests.saturating_add(1);
    let (key, serial) = (&workflow.head().key, workflow[id].history.requests);
    Intent {
        request_id: RequestId::new(key, id, serial, env.device.calls.next_id(), kind),
        instance: env.device.info().instance_id.clone(),
        made_at: env.clock.now,
        commit: env.writes.next_commit(),
    }
}

/// Sends the step's intent, or sends its task again under the same request id.
pub fn send_step(workflow: &mut Workflow, id: StepId, mut ops: Vec<Op>, env: &mut Environment) {
    let step = &workflow[id];
    let (request_id, instance, resends) = match &step.phase {
        StepPhase::Intended { intent, .. } => (&intent.request_id, &intent.instance, 0),
        StepPhase::OnDevice(Run { task, .. }) => (&task.request_id, &task.instance, 1),
        _ => return,
    };
    let lasting = decide_what_lasts(workflow, id, &mut ops);
    let submission = step.spec.submission(&ops, env.rooms());
    // A stop that follows another step's submission must not overtake it.
    let may_overtake =
        step.spec.is_safety_stop() && workflow.dependencies(step).all(Step::is_completed);
    let priority = if may_overtake { Priority::Stop } else { Priority::Ordinary };
    let task = send(workflow, submission, request_id, instance.clone(), priority, env);
    let run =
        Run { task, status: RunStatus::Submitted, started_at: None, lasting, expected_stop: None };
    let now = env.clock.now;
    workflow.transition(id, now, |step| {
        step.phase = StepPhase::OnDevice(run);
        step.history.submitted_at.get_or_insert(now);
        step.head_start = HeadStart::None;
        step.history.has_used_condition = true;
        step.history.resends += resends;
    });
}

pub fn send(
    workflow: &Workflow,
    mut submission: Submission,
    request_id: &RequestId,
    instance: Option<String>,
    priority: Priority,
    env: &mut Environment,
) -> Task {
    submission.cloud_workflow_id.clone_from(&workflow.head().id);
    submission.request_id.clone_from(&request_id.0);
    let purpose = Purpose::Submit(TaskIds {
        task_id: None,
        request_id: Some(submission.request_id.clone()),
        cloud_workflow_id: Some(submission.cloud_workflow_id.clone()),
        cloud_step_id: Some(submission.cloud_step_id.clone()),
    });
    let call = env.device.calls.make(submission.into(), purpose, priority);
    Task::sent(request_id.clone(), instance, call, env.clock.now)
}
