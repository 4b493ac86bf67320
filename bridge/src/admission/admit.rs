//! Whether a well-formed plan may join its workflow now. The checks are made in the order that
//! `docs/protocol.md` gives: repeats, the graph, age, rooms, abilities, speakers and load.

use super::merge::{Additions, merge};
use super::{CheckedPlan, Circumstances, Draft, Graph, KnownWorkflow, Standing, check_rooms, link};
use crate::contract::{ReasonCode, Rejection, limits};
use crate::json_text::JsonText;
use crate::time::WallMs;

/// Stops are not refused for load, but even they cannot pile up without end.
const WORKFLOWS_WITH_STOPS: usize = 8 * limits::WORKFLOWS;
const STEPS_WITH_STOPS: usize = 2 * limits::STEPS_EVER;

/// A plan that may go into force.
pub struct Admitted {
    /// Its steps and results have moved to `new`.
    pub plan: CheckedPlan,
    pub new: Additions,
    pub is_stop: bool,
    /// A new step needs the body before any scheduled time.
    pub takes_body: bool,
}

/// `None` for a repeat. `check_speakers` says whether the speakers have the right to it.
pub fn admit(
    mut plan: CheckedPlan,
    workflow: &KnownWorkflow<'_>,
    circumstances: &Circumstances<'_>,
    check_speakers: impl FnOnce(&Admitted) -> Result<(), Rejection>,
) -> Result<Option<Admitted>, Rejection> {
    let is_stop = plan.is_stop();
    let Some(mut new) = merge(workflow, &mut plan)? else { return Ok(None) };
    let mut staying = vec![None; workflow.steps.len()];
    for (place, step) in workflow.placed() {
        if (!step.is_retired || step.is_completed()) && !new.retired.contains(&place) {
            staying[place] = Some(step.spec);
        }
    }
    link(&staying, &mut new.drafts)?;
    let takes_body = takes_body(workflow, &new.drafts);
    let admitted = Admitted { plan, new, is_stop, takes_body };

    let specs = || admitted.new.drafts.iter().map(|draft| &draft.spec);
    let check = || {
        if is_stop {
            return check_stop_load(workflow, circumstances);
        }
        check_age(&admitted, workflow, circumstances)?;
        check_rooms(specs(), circumstances.rooms)?;
        for spec in specs() {
            circumstances.abilities.check(spec).map_err(|refusal| refusal.at_step(&spec.id))?;
        }
        check_speakers(&admitted)?;
        check_size(admitted.new.drafts.len(), staying.iter().flatten().count(), workflow)?;
        check_results(&admitted.new, workflow)?;
        check_load(workflow, circumstances)
    };
    check().map_err(|rejection| with_subject(rejection, &admitted.new.drafts))?;
    Ok(Some(admitted))
}

fn takes_body(workflow: &KnownWorkflow<'_>, drafts: &[Draft]) -> bool {
    let known = workflow.steps.iter().map(|step| step.as_ref().map(|step| step.spec));
    let graph = Graph(known.chain(drafts.iter().map(|draft| Some(&draft.spec))).collect());
    let first_new = workflow.steps.len();
    let is_deferred = graph.deferred(|place| match place.checked_sub(first_new) {
        Some(index) => drafts[index].spec.run_at.is_some(),
        None => workflow.steps[place].as_ref().is_some_and(|step| step.awaits_its_time),
    });
    drafts.iter().zip(&is_deferred[first_new..]).any(|(Draft { spec, .. }, is_deferred)| {
        !is_deferred && !spec.is_compensation && spec.needs_body()
    })
}

fn check_age(
    admitted: &Admitted,
    workflow: &KnownWorkflow<'_>,
    circumstances: &Circumstances<'_>,
) -> Result<(), Rejection> {
    let Admitted { plan, new, .. } = admitted;
    match (plan.expires_at, circumstances.cloud_now) {
        (Some(_), None) => {
            let detail = "expires_at_ms: cannot be judged, since the robot's clock is not set";
            return Err(Rejection::new(ReasonCode::EXPIRED, detail));
        }
        (Some(expires_at), Some(now)) if expires_at < now => {
            return Err(Rejection::new(ReasonCode::EXPIRED, "expires_at_ms: has passed"));
        }
        _ => {}
    }
    for Draft { spec, .. } in &new.drafts {
        if spec.is_long_past(circumstances.now, circumstances.resume_window_ms) {
            let rejection = Rejection::new(ReasonCode::EXPIRED, "run_at_ms: is long past");
            return Err(rejection.at_step(&spec.id));
        }
        if spec.run_at.is_some_and(|run_at| run_at.since(circumstances.now) > limits::SCHEDULE_MS) {
            let detail =
                "run_at_ms: is over a year away by the robot's clock; it counts milliseconds";
            return Err(Rejection::new(ReasonCode::LIMIT_EXCEEDED, detail).at_step(&spec.id));
        }
    }
    let mut capabilities = new.drafts.iter().flat_map(|draft| draft.spec.capabilities());
    if admitted.takes_body || capabilities.any(|capability| capability.resumes().is_some()) {
        check_order(plan.issued_at, circumstances.newest_body_command)?;
    }
    if plan.is_replan {
        check_order(plan.issued_at, workflow.newest_plan)
    } else if plan.has_steps {
        check_order(plan.issued_at, workflow.newest_replan)
    } else {
        Ok(())
    }
}

/// Refuses a command that a newer one has overtaken. A command with no stamp is never too old.
pub fn check_order(issued_at: Option<WallMs>, newest: Option<WallMs>) -> Result<(), Rejection> {
    if issued_at.is_some() && issued_at < newest {
        let detail = "issued_at_ms: a newer command is already in force";
        return Err(Rejection::new(ReasonCode::EXPIRED, detail));
    }
    Ok(())
}

fn check_size(new: usize, staying: usize, workflow: &KnownWorkflow<'_>) -> Result<(), Rejection> {
    if staying + new > limits::STEPS || workflow.steps.len() + new > limits::STEPS_EVER {
        let detail = "a workflow has at most 256 steps, and 1024 with retired ones";
        return Err(Rejection::new(ReasonCode::LIMIT_EXCEEDED, detail));
    }
    Ok(())
}

fn check_results(new: &Additions, workflow: &KnownWorkflow<'_>) -> Result<(), Rejection> {
    let kept = workflow
        .steps
        .iter()
        .flatten()
        .filter(|step| step.is_the_clouds())
        .filter_map(|step| step.result);
    let bytes: usize =
        kept.chain(new.results.iter().map(|result| &result.value)).map(JsonText::len).sum();
    if !new.results.is_empty() && bytes > limits::WORKFLOW_RESULT_BYTES {
        let detail = "step_results: a workflow keeps at most 256 KiB of the cloud's results";
        return Err(Rejection::new(ReasonCode::LIMIT_EXCEEDED, detail));
    }
    Ok(())
}

fn check_load(
    workflow: &KnownWorkflow<'_>,
    circumstances: &Circumstances<'_>,
) -> Result<(), Rejection> {
    let opens_workflow = workflow.standing != Standing::Open;
    if opens_workflow && circumstances.unfinished_workflows >= limits::WORKFLOWS {
        let detail = "64 workflows are unfinished, which is the limit";
        return Err(Rejection::new(ReasonCode::LIMIT_EXCEEDED, detail));
    }
    circumstances.storage.clone()?;
    if opens_workflow && circumstances.has_backlog {
        return Err(Rejection::new(ReasonCode::BUSY, "too many events await an acknowledgement"));
    }
    Ok(())
}

fn check_stop_load(
    workflow: &KnownWorkflow<'_>,
    circumstances: &Circumstances<'_>,
) -> Result<(), Rejection> {
    if circumstances.workflows_in_memory >= WORKFLOWS_WITH_STOPS
        || workflow.steps.len() >= STEPS_WITH_STOPS
    {
        let detail = "hundreds of earlier stops are still waiting";
        return Err(Rejection::new(ReasonCode::LIMIT_EXCEEDED, detail));
    }
    Ok(())
}

/// Lets the failure's sentence name what the step was for.
fn with_subject(mut rejection: Rejection, drafts: &[Draft]) -> Rejection {
    let at_fault = drafts.iter().find(|draft| rejection.step_id.as_deref() == Some(&draft.spec.id));
    if let Some(Draft { spec, .. }) = at_fault
        && let Some(capability) = spec.capability()
    {
        rejection.about = Some(Box::new((capability.name.clone(), spec.purpose.clone())));
    }
    rejection
}
