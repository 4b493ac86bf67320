//! Admission without a robot, of a plan for a workflow that exists.

use serde_json::Value;

use super::form::as_object;
use super::{
    Abilities, Circumstances, Draft, KnownStep, KnownWorkflow, Rights, Standing, admit, check_form,
    link,
};
use crate::catalog::Catalog;
use crate::context::Room;
use crate::contract::{Plan, Rejection, StepRequest, StepState};
use crate::json_text::JsonText;
use crate::runner::Config;
use crate::time::WallMs;

/// A step that a workflow has already.
#[allow(missing_docs)]
pub struct EarlierStep<'a> {
    pub id: &'a str,
    /// Absent for a result that no step asked for.
    pub request: Option<&'a StepRequest>,
    pub state: StepState,
    pub is_retired: bool,
    pub is_compensation: bool,
    pub result: Option<&'a Value>,
}

/// What a plan would do to its workflow.
#[derive(Debug, PartialEq)]
#[allow(missing_docs)]
pub struct Amendment {
    pub added_steps: usize,
    pub retired_steps: usize,
    pub results: usize,
}

/// `None` for a repeat. `has_ended` says that the workflow was cancelled or has failed.
///
/// Only the robot knows its mode, its load and who has its body, so those are not judged.
pub fn preview_amendment(
    plan: &Plan,
    earlier: &[EarlierStep<'_>],
    has_ended: bool,
    catalog: &Catalog,
    rooms: Option<&[Room]>,
    now_ms: u64,
) -> Result<Option<Amendment>, Rejection> {
    let checked = check_form(plan, catalog, rooms)?;
    let mut earlier: Vec<_> = earlier.iter().collect();
    earlier.sort_by_key(|step| !step.is_retired);
    let retired = earlier.iter().filter(|step| step.is_retired).count();
    let mut drafts: Vec<_> = earlier.iter().map(|step| draft_of(step, catalog)).collect();
    // A step that is known only by its id may leave others unlinked, which costs one check.
    link(&vec![None; retired], &mut drafts[retired..]).ok();

    let results: Vec<_> = earlier.iter().map(|step| step.result.map(as_object)).collect();
    let steps = earlier.iter().zip(&drafts).zip(&results);
    let workflow = KnownWorkflow {
        standing: if has_ended { Standing::Ended } else { Standing::Open },
        steps: steps.map(|((step, draft), result)| Some(known(step, draft, result))).collect(),
        ..KnownWorkflow::default()
    };
    let circumstances = Circumstances {
        abilities: Abilities { rights: Rights::default(), methods: None },
        rooms,
        now: WallMs(now_ms),
        cloud_now: Some(WallMs(now_ms)),
        resume_window_ms: Config::default().resume_window_ms,
        newest_body_command: None,
        workflows_in_memory: 0,
        unfinished_workflows: 0,
        has_backlog: false,
        storage: Ok(()),
    };
    let admitted = admit(checked, &workflow, &circumstances, |admitted| {
        admitted.new.drafts.iter().try_for_each(|draft| draft.check_authority(false))
    })?;
    Ok(admitted.map(|admitted| Amendment {
        added_steps: admitted.new.drafts.len(),
        retired_steps: admitted.new.retired.len(),
        results: admitted.new.results.len(),
    }))
}

fn draft_of(step: &EarlierStep<'_>, catalog: &Catalog) -> Draft {
    let read = step.request.and_then(|request| Draft::alone(request, catalog, None));
    let mut draft = read.unwrap_or_else(|| Draft::cloud_result(step.id));
    draft.spec.is_compensation = step.is_compensation;
    draft
}

fn known<'a>(
    step: &EarlierStep<'_>,
    draft: &'a Draft,
    result: &'a Option<JsonText>,
) -> KnownStep<'a> {
    KnownStep {
        spec: &draft.spec,
        state: step.state,
        is_retired: step.is_retired,
        awaits_its_time: false,
        result: result.as_ref(),
    }
}
