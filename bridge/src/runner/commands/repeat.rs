//! A plan that was admitted stays a `duplicate`, even if today's catalog can no longer read it.
//! A rejection would tell the cloud that nothing runs.

use super::Scene;
use crate::admission::is_sent_as;
use crate::contract::{Plan, ReasonCode, Rejection, StepRequest};
use crate::runner::model::{Step, Workflow};

pub fn may_be_due_to_catalog(rejection: &Rejection) -> bool {
    use ReasonCode as Code;
    [Code::UNKNOWN_TOKEN, Code::UNKNOWN_CAPABILITY, Code::NOT_EXPOSED, Code::INVALID_PARAMS]
        .contains(&rejection.code)
}

pub fn was_admitted(plan: &Plan, scene: &mut Scene<'_>) -> bool {
    let Some(id) = plan.workflow_id() else { return false };
    if let Some(workflow) = scene.workflows.find(id) {
        return has_all_of(plan, workflow);
    }
    let finished = scene.records.recall(id, scene.env, scene.storage).ok().flatten();
    finished.is_some_and(|finished| has_all_of(plan, &finished.workflow))
}

fn has_all_of(plan: &Plan, workflow: &Workflow) -> bool {
    let has_step = |request: &StepRequest| {
        let may_be_it =
            |step: &Step| step.spec.is_compensation || request.id() == Some(&step.spec.id);
        workflow.any(|step| may_be_it(step) && is_sent_as(&step.spec, request))
    };
    let has_result =
        |id: &String| workflow.any(|step| step.spec.id == *id && step.result.is_some());
    let is_new_replan = plan.replan
        && plan.plan_id.as_ref().is_some_and(|id| !workflow.head().plan_ids.contains(id));
    !plan.device_task_requests.is_empty()
        && !is_new_replan
        && plan.device_task_requests.iter().chain(&plan.compensation).all(has_step)
        && plan.step_results.keys().all(has_result)
}
