//! What is left to do of a goal, as the steps of a replan.

use std::collections::BTreeSet;

use a1_bridge::contract::{StepRequest, StepState};

use crate::Effect;
use crate::step::{Step, waits_for};
use crate::steps::Steps;

/// Of a workflow that goes on. They may name its completed steps, which a replan keeps.
pub(crate) fn unfinished(steps: &Steps) -> Vec<StepRequest> {
    let is_open = |step: &&Step| !step.compensation && !step.replanned && !is_completed(step);
    steps.iter().filter(is_open).filter_map(request_of).collect()
}

/// Of a workflow that has completed: each unproven effect's step, and what that still waits for.
pub(crate) fn unproven(steps: &Steps, effects: &[Effect]) -> Vec<StepRequest> {
    let steps: Vec<&Step> = steps.iter().filter(|step| !step.compensation).collect();
    let has_completed = |id: &str| steps.iter().any(|step| step.id == id && is_completed(step));
    let place_of = |effect: &Effect| {
        steps.iter().rposition(|step| step.id == effect.desired.step && step.deeds == effect.deeds)
    };
    let mut wanted: Vec<usize> =
        effects.iter().filter(|it| !it.proven).filter_map(place_of).collect();
    let mut places = BTreeSet::new();
    while let Some(place) = wanted.pop() {
        if places.insert(place) {
            let needs = steps[place].request.iter().flat_map(waits_for);
            let open = needs.filter(|id| !has_completed(id));
            wanted.extend(open.filter_map(|id| steps.iter().rposition(|step| step.id == id)));
        }
    }
    let mut requests: Vec<_> = places.into_iter().filter_map(|at| request_of(steps[at])).collect();

    // A robot never runs a completed id again, even if it proved nothing.
    for at in 0..requests.len() {
        let old = requests[at].id().unwrap_or_default().to_owned();
        if has_completed(&old) {
            let new = format!("again_{}", steps.len() + at + 1);
            (requests[at].cloud_step_id, requests[at].step_id) = (Some(new.clone()), None);
            for later in requests.iter_mut().filter(|it| waits_for(it).contains(&old)) {
                later.depends_on.push(new.clone());
            }
        }
    }
    requests
}

fn is_completed(step: &Step) -> bool {
    step.state(None) == StepState::Completed
}

/// The replan gives its own `plan_id`.
fn request_of(step: &Step) -> Option<StepRequest> {
    Some(StepRequest { plan_id: None, ..step.request.clone()? })
}
