//! Sets a plan beside the workflow that it names: what is a repeat, a conflict, or new.

use serde_json::{Value, json};

use super::state::{Outcome, Phase, Step, Workflow};
use crate::admission::{CheckedPlan, Draft, Work};
use crate::contract::{Plan, ReasonCode, Rejection, StepState};

/// What a plan would change.
pub struct Additions {
    /// The steps to append.
    pub drafts: Vec<Draft>,
    /// The steps that leave the plan.
    pub retired: Vec<usize>,
    /// A step's place, its result, and whether the plan has a `cloud_step` for it.
    pub results: Vec<(usize, Value, bool)>,
}

fn conflict(id: &str, detail: &str) -> Rejection {
    Rejection::new(ReasonCode::STEP_CONFLICT, detail).at_step(id)
}

/// Takes the new steps out of `checked`. `None` if the plan only repeats what is known.
pub fn additions(
    workflow: &Workflow,
    plan: &Plan,
    checked: &mut CheckedPlan,
) -> Result<Option<Additions>, Rejection> {
    let steps = workflow.steps();
    let is_new_plan = plan.replan
        && checked.plan_id.as_ref().is_some_and(|it| !workflow.head().plan_ids.contains(it));
    let is_done = |step: &Step| step.progress.state == StepState::Completed;
    let has_steps = !checked.steps.is_empty();

    let (mut drafts, mut relisted) = (Vec::new(), None);
    for draft in std::mem::take(&mut checked.steps) {
        let namesakes: Vec<_> = steps
            .iter()
            .filter(|it| it.spec.id == draft.spec.id && (!is_new_plan || is_done(it)))
            .collect();
        match namesakes.iter().find(|it| it.spec.digest == draft.spec.digest) {
            Some(twin) if !is_done(twin) => relisted = Some(draft.spec.id),
            Some(_) => {}
            None if namesakes.is_empty() => drafts.push(draft),
            None => {
                return Err(conflict(
                    &draft.spec.id,
                    "cloud_step_id: already names a step with other content",
                ));
            }
        }
    }
    let compensation = std::mem::take(&mut checked.compensation);
    let is_known = |draft: &Draft| {
        steps.iter().any(|it| it.spec.is_compensation && it.spec.digest == draft.spec.digest)
    };
    let replaces_compensation =
        !compensation.is_empty() && (!drafts.is_empty() || !compensation.iter().all(is_known));
    let results = new_results(steps, &mut drafts, checked, plan.replan)?;

    let is_replan =
        plan.replan && (is_new_plan || !drafts.is_empty() || (!has_steps && workflow.is_open()));
    if !is_replan && drafts.is_empty() && results.is_empty() && !replaces_compensation {
        return Ok(None);
    }
    // A stop always stops, even if the cloud sends it under the id that it has just cancelled.
    let only_stops = !plan.replan
        && !drafts.is_empty()
        && drafts.iter().all(|it| it.spec.is_safety_stop() && it.waits_for_nothing());
    let is_extensible =
        matches!(workflow.head().phase, Phase::Open | Phase::Closed(Outcome::Completed));
    if !(is_extensible || (only_stops && results.is_empty() && !replaces_compensation)) {
        return Err(Rejection::new(
            ReasonCode::WORKFLOW_CLOSED,
            "cloud_workflow_id: that workflow was cancelled or has failed; use a new id",
        ));
    }
    if plan.replan && !is_replan {
        return Err(Rejection::new(
            ReasonCode::STEP_CONFLICT,
            "replan: its steps are all known; give a new plan_id",
        ));
    }
    if let Some(id) = relisted.filter(|_| is_replan) {
        return Err(conflict(
            &id,
            "cloud_step_id: a replan retires this step, and needs a new plan_id to reuse its id",
        ));
    }
    if replaces_compensation {
        let is_taken = |draft: &&Draft| {
            steps.iter().any(|it| !it.spec.is_compensation && it.spec.id == draft.spec.id)
        };
        if let Some(taken) = compensation.iter().find(is_taken) {
            return Err(conflict(
                &taken.spec.id,
                "cloud_step_id: already names a step that is not compensation",
            ));
        }
        drafts.extend(compensation);
    }
    let leaves = |step: &Step| {
        if step.spec.is_compensation { replaces_compensation } else { is_replan && !is_done(step) }
    };
    let retired = (0..steps.len())
        .filter(|at| !steps[*at].progress.is_retired && leaves(&steps[*at]))
        .collect();
    Ok(Some(Additions { drafts, retired, results }))
}

/// A result for an id that the workflow lacks adds a completed step to `drafts`.
fn new_results(
    steps: &[Step],
    drafts: &mut Vec<Draft>,
    checked: &mut CheckedPlan,
    is_replan: bool,
) -> Result<Vec<(usize, Value, bool)>, Rejection> {
    let mut results = Vec::new();
    for (id, result) in std::mem::take(&mut checked.results) {
        let result = if result.is_object() { result } else { json!({"value": result}) };
        let not_the_clouds =
            || conflict(&id, "step_results: only a cloud_step takes its result from the cloud");
        if let Some(at) = drafts.iter().position(|it| it.spec.id == id) {
            if !matches!(drafts[at].spec.work, Work::Cloud) {
                return Err(not_the_clouds());
            }
            results.push((steps.len() + at, result, true));
            continue;
        }
        let known = steps.iter().enumerate().rfind(|(_, it)| it.spec.id == id);
        match known.map(|(at, step)| (at, step, matches!(step.spec.work, Work::Cloud))) {
            Some((_, step, true)) if step.progress.result == result => {}
            Some((_, step, true)) if !step.progress.result.is_null() => {
                return Err(conflict(&id, "step_results: that step already has another result"));
            }
            Some((at, step, true)) if !is_replan && !step.progress.state.is_final() => {
                results.push((at, result, true))
            }
            Some((_, step, true)) if !is_replan && step.progress.holds_workflow() => {
                return Err(conflict(&id, "step_results: that step has timed out; replan"));
            }
            // The cloud keeps every step's result, the robot's too, and may send them all back.
            Some((_, step, is_clouds))
                if step.progress.state.is_final() && !(is_replan && is_clouds) => {}
            Some((.., false)) => return Err(not_the_clouds()),
            _ => {
                results.push((steps.len() + drafts.len(), result, false));
                drafts.push(Draft::cloud_result(&id));
            }
        }
    }
    Ok(results)
}
