//! Who may do what to whose workflow. `docs/workflows.md` has the same rules as a table.

use crate::admission::{Admitted, Speaker, StepSpec};
use crate::catalog::Catalog;
use crate::contract::{OnConflict, ReasonCode, Rejection};
use crate::runner::environment::Environment;
use crate::runner::model::{Claim, CommandKind, Step, Workflow, Workflows, activities};

/// It keeps watch over the home, or is about to. Only its owner may end that.
pub fn is_guard(workflow: &Workflow, catalog: &Catalog) -> bool {
    workflow.body().claim != Claim::None
        && activities(workflow).any(|activity| catalog.is_guarded(activity))
}

/// A newer workflow that needs the body has to replace this one.
pub fn has_body(workflow: &Workflow, catalog: &Catalog) -> bool {
    workflow.body().claim == Claim::Claimed || is_guard(workflow, catalog)
}

/// The cloud is a stranger to nothing. A workflow with no owner is anyone's, except that an
/// unidentified speaker is a stranger to a guard.
fn is_stranger(speaker: &Speaker, workflow: &Workflow, is_guard: bool) -> bool {
    match (speaker, workflow.head().owner.as_deref()) {
        (Speaker::Cloud, _) => false,
        (_, Some(owner)) => speaker.id() != Some(owner),
        (_, None) => is_guard && speaker.id().is_none(),
    }
}

pub fn is_guarded_from(workflow: &Workflow, speaker: &Speaker, catalog: &Catalog) -> bool {
    is_guard(workflow, catalog) && is_stranger(speaker, workflow, true)
}

/// A step that takes the body late, such as a scheduled one, may not disarm another's guard.
pub fn may_replace_others(
    workflow: &Workflow,
    speaker: &Speaker,
    all: &Workflows,
    catalog: &Catalog,
) -> bool {
    !all.others(workflow).any(|other| is_guarded_from(other, speaker, catalog))
}

/// The cloud's gate is open for this step's speaker.
pub fn passes_gate(step: &Step, env: &Environment) -> bool {
    step.speaker.may_run(&step.spec, env.config.require_speaker_policy)
}

/// Whether a plan's speakers may add it to `workflow`, and replace whatever has the body.
pub fn check_plan(
    admitted: &Admitted,
    workflow: &Workflow,
    all: &Workflows,
    env: &Environment,
) -> Result<(), Rejection> {
    let Admitted { plan, new, .. } = admitted;
    let catalog = &env.catalog;
    for draft in &new.drafts {
        draft.check_authority(env.config.require_speaker_policy)?;
    }
    let is_foreign = |workflow: &Workflow| {
        let is_guard = is_guard(workflow, catalog);
        plan.speakers.iter().any(|speaker| is_stranger(speaker, workflow, is_guard))
    };
    if is_foreign(workflow) {
        return Err(not_the_owner());
    }
    for draft in &new.drafts {
        check_trespass(&draft.spec, &draft.speaker, all.live.iter(), catalog)?;
    }
    if !admitted.takes_body {
        return Ok(());
    }
    for rival in all.others(workflow).filter(|other| has_body(other, catalog)) {
        let id = &rival.head().id;
        if plan.on_conflict == Some(OnConflict::Reject) {
            let detail = format!("on_conflict: workflow {id:?} has the body");
            return Err(Rejection::new(ReasonCode::BUSY, detail));
        }
        let insists = plan.on_conflict == Some(OnConflict::Replace) && !is_guard(rival, catalog);
        if is_foreign(rival) && !insists {
            let detail = format!("speaker_policy: another speaker's workflow {id:?} has the body");
            return Err(Rejection::new(ReasonCode::OWNER_MISMATCH, detail));
        }
    }
    Ok(())
}

/// Anyone may cancel or pause an ordinary workflow. All else is for its owner.
pub fn check_command(
    kind: CommandKind,
    speaker: &Speaker,
    workflow: &Workflow,
    catalog: &Catalog,
) -> Result<(), Rejection> {
    let is_guard = is_guard(workflow, catalog);
    let is_scheduled = workflow.any(|step| step.spec.run_at.is_some() && step.is_unfinished());
    let is_anyones = kind.is_stop() && !is_guard && !is_scheduled;
    if !is_anyones && is_stranger(speaker, workflow, is_guard) {
        return Err(not_the_owner());
    }
    if kind == CommandKind::Resume && !speaker.passes_gate(false) {
        let detail = "speaker_policy: a resume needs authority_gate \"pass\"";
        return Err(Rejection::new(ReasonCode::SPEAKER_NOT_AUTHORIZED, detail));
    }
    Ok(())
}

/// A stranger's step may not end or pause a guard, nor set another's paused activity going.
pub fn check_trespass<'a>(
    spec: &StepSpec,
    speaker: &Speaker,
    workflows: impl Iterator<Item = &'a Workflow> + Clone,
    catalog: &Catalog,
) -> Result<(), Rejection> {
    for capability in spec.capabilities().filter(|capability| !capability.safety_stop) {
        for activity in capability.stops.iter().chain(&capability.controls) {
            let is_guarded = catalog.is_guarded(activity);
            let is_theirs = |other: &Workflow| {
                (is_guarded || (capability.resumes().is_some() && other.is_open()))
                    && is_stranger(speaker, other, is_guarded)
                    && activities(other).any(|theirs| theirs == activity)
            };
            if workflows.clone().any(is_theirs) {
                let detail = format!("speaker_policy: another speaker started the {activity}");
                return Err(Rejection::new(ReasonCode::OWNER_MISMATCH, detail).at_step(&spec.id));
            }
        }
    }
    Ok(())
}

fn not_the_owner() -> Rejection {
    Rejection::new(ReasonCode::OWNER_MISMATCH, "speaker_policy: another speaker owns this workflow")
}

#[cfg(test)]
mod tests;
