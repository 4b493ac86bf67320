//! Sets a plan beside the workflow that it names: what is a repeat, a conflict, or new.

use std::mem;

use super::{CheckedPlan, Draft, KnownStep, KnownWorkflow, Standing, Work};
use crate::contract::{ReasonCode, Rejection, StepState};
use crate::json_text::JsonText;

/// What a plan has that the workflow lacks.
pub struct Additions {
    /// The steps to append.
    pub drafts: Vec<Draft>,
    /// The places of the steps that leave the plan.
    pub retired: Vec<usize>,
    pub results: Vec<CloudResult>,
}

/// A result that the cloud gave for one of its own steps.
pub struct CloudResult {
    pub place: usize,
    pub value: JsonText,
    /// False if no plan had a `cloud_step` for it. Its step is then added as completed.
    pub was_announced: bool,
}

fn conflict(id: &str, detail: &str) -> Rejection {
    Rejection::new(ReasonCode::STEP_CONFLICT, detail).at_step(id)
}

/// Takes the new steps and results out of `plan`. `None` if it only repeats what is known.
pub(super) fn merge(
    workflow: &KnownWorkflow<'_>,
    plan: &mut CheckedPlan,
) -> Result<Option<Additions>, Rejection> {
    let has_new_plan_id =
        plan.is_replan && plan.plan_id.as_ref().is_some_and(|id| !workflow.has_had_plan(id));
    let is_open = matches!(workflow.standing, Standing::New | Standing::Open);
    let empties_plan = plan.steps.is_empty() && is_open;

    let (mut drafts, relisted) = new_steps(workflow, mem::take(&mut plan.steps), has_new_plan_id)?;
    let compensation = mem::take(&mut plan.compensation);
    let is_known = |draft: &Draft| {
        workflow.any(|step| step.spec.is_compensation && step.spec.digest == draft.spec.digest)
    };
    let replaces_compensation =
        !compensation.is_empty() && (!drafts.is_empty() || !compensation.iter().all(is_known));
    let results = new_results(workflow, &mut drafts, plan)?;

    let replans = plan.is_replan && (has_new_plan_id || !drafts.is_empty() || empties_plan);
    if !replans && drafts.is_empty() && results.is_empty() && !replaces_compensation {
        return Ok(None);
    }
    // A stop always stops, even if the cloud sends it under the id that it has just cancelled.
    let adds_only_stops = !plan.is_replan
        && drafts.iter().all(Draft::is_immediate_stop)
        && results.is_empty()
        && !replaces_compensation;
    if workflow.standing == Standing::Ended && !adds_only_stops {
        let detail = "cloud_workflow_id: that workflow was cancelled or has failed; use a new id";
        return Err(Rejection::new(ReasonCode::WORKFLOW_CLOSED, detail));
    }
    if plan.is_replan && !replans {
        let detail = "replan: its steps are all known; give a new plan_id";
        return Err(Rejection::new(ReasonCode::STEP_CONFLICT, detail));
    }
    if replans && let Some(id) = relisted {
        let detail =
            "cloud_step_id: a replan retires this step, and needs a new plan_id to reuse its id";
        return Err(conflict(&id, detail));
    }
    if replaces_compensation {
        check_compensation_ids(workflow, &compensation)?;
        drafts.extend(compensation);
    }
    let leaves = |step: &KnownStep<'_>| match step.spec.is_compensation {
        true => replaces_compensation,
        false => replans && !step.is_completed(),
    };
    let retired = workflow.placed().filter(|(_, step)| !step.is_retired && leaves(step));
    Ok(Some(Additions { drafts, retired: retired.map(|(place, _)| place).collect(), results }))
}

/// The steps that the workflow lacks, and the id of one that it has and has not completed.
fn new_steps(
    workflow: &KnownWorkflow<'_>,
    listed: Vec<Draft>,
    may_reuse_ids: bool,
) -> Result<(Vec<Draft>, Option<String>), Rejection> {
    let (mut drafts, mut relisted) = (Vec::new(), None);
    for draft in listed {
        let has_its_id = |step: &&KnownStep<'_>| {
            step.spec.id == draft.spec.id && (!may_reuse_ids || step.is_completed())
        };
        let namesakes: Vec<_> = workflow.steps.iter().flatten().filter(has_its_id).collect();
        match namesakes.iter().find(|step| step.spec.digest == draft.spec.digest) {
            Some(same) if same.is_completed() => {}
            Some(_) => relisted = Some(draft.spec.id),
            None if namesakes.is_empty() || draft.is_immediate_stop() => drafts.push(draft),
            None => {
                let detail = "cloud_step_id: already names a step with other content";
                return Err(conflict(&draft.spec.id, detail));
            }
        }
    }
    Ok((drafts, relisted))
}

fn check_compensation_ids(
    workflow: &KnownWorkflow<'_>,
    compensation: &[Draft],
) -> Result<(), Rejection> {
    for Draft { spec, .. } in compensation {
        if workflow.any(|step| !step.spec.is_compensation && step.spec.id == spec.id) {
            let detail = "cloud_step_id: already names a step that is not compensation";
            return Err(conflict(&spec.id, detail));
        }
    }
    Ok(())
}

/// A result for an id that the workflow lacks adds a step to `drafts`.
fn new_results(
    workflow: &KnownWorkflow<'_>,
    drafts: &mut Vec<Draft>,
    plan: &mut CheckedPlan,
) -> Result<Vec<CloudResult>, Rejection> {
    let mut results = Vec::new();
    for (id, value) in mem::take(&mut plan.results) {
        let (place, was_announced) = match drafts.iter().position(|draft| draft.spec.id == id) {
            Some(index) if matches!(drafts[index].spec.work, Work::Cloud) => {
                (workflow.steps.len() + index, true)
            }
            Some(_) => return Err(not_the_clouds(&id)),
            None => match result_target(workflow, &id, &value, plan.is_replan)? {
                ResultTarget::Nothing => continue,
                ResultTarget::Step(place) => (place, true),
                ResultTarget::NewStep => {
                    drafts.push(Draft::cloud_result(&id));
                    (workflow.steps.len() + drafts.len() - 1, false)
                }
            },
        };
        results.push(CloudResult { place, value, was_announced });
    }
    Ok(results)
}

enum ResultTarget {
    /// The result is known, or is no longer needed.
    Nothing,
    Step(usize),
    NewStep,
}

fn result_target(
    workflow: &KnownWorkflow<'_>,
    id: &str,
    value: &JsonText,
    is_replan: bool,
) -> Result<ResultTarget, Rejection> {
    let Some((place, step)) = workflow.placed().rfind(|(_, step)| step.spec.id == id) else {
        return Ok(ResultTarget::NewStep);
    };
    if !step.is_the_clouds() {
        // The cloud keeps every step's result, the robot's too, and may send them all back.
        return match step.state.is_final() {
            true => Ok(ResultTarget::Nothing),
            false => Err(not_the_clouds(id)),
        };
    }
    if step.result == Some(value) {
        return Ok(ResultTarget::Nothing);
    }
    if step.result.is_some() {
        return Err(conflict(id, "step_results: that step already has another result"));
    }
    match step.state {
        _ if is_replan => Ok(ResultTarget::NewStep),
        StepState::Failed if !step.is_retired => {
            Err(conflict(id, "step_results: that step has timed out; replan"))
        }
        state if state.is_final() => Ok(ResultTarget::Nothing),
        _ => Ok(ResultTarget::Step(place)),
    }
}

fn not_the_clouds(id: &str) -> Rejection {
    conflict(id, "step_results: only a cloud_step takes its result from the cloud")
}
