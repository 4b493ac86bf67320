//! Whether a well-formed plan may run now: its age, rooms, mode, speakers and the load.

use super::CloudIntentWorkflowRunner;
use super::state::Workflow;
use crate::admission::{CheckedPlan, Draft, check_rooms};
use crate::contract::{OnConflict, Plan, ReasonCode, Rejection, limits};

/// Stops are not refused for load, but even they cannot pile up without end.
const WORKFLOWS_WITH_STOPS: usize = 8 * limits::WORKFLOWS;

/// A plan, with what is known of it so far.
pub struct Case<'a> {
    pub plan: &'a Plan,
    pub checked: &'a CheckedPlan,
    pub workflow: &'a Workflow,
    pub drafts: &'a [Draft],
    pub is_stop: bool,
    pub takes_body: bool,
}

impl CloudIntentWorkflowRunner {
    pub(super) fn judge(&self, case: &Case<'_>, earlier_steps: usize) -> Result<(), Rejection> {
        let env = &self.env;

        if case.is_stop {
            let is_flood = self.workflows.len() >= WORKFLOWS_WITH_STOPS
                || case.workflow.steps().len() >= 2 * limits::STEPS_EVER;
            return refuse_if(
                is_flood,
                ReasonCode::LIMIT_EXCEEDED,
                "hundreds of earlier stops are still waiting",
            );
        }
        self.check_timely(case)?;
        check_rooms(case.drafts.iter().map(|it| &it.spec), env.context.rooms(env.now))?;
        for Draft { spec, .. } in case.drafts {
            env.check_available(spec).map_err(|it| it.at_step(&spec.id))?;
        }
        case.drafts
            .iter()
            .try_for_each(|draft| draft.check_authority(env.config.require_speaker_policy))?;
        self.check_owners(case)?;

        let too_long = earlier_steps + case.drafts.len() > limits::STEPS
            || case.workflow.steps().len() + case.drafts.len() > limits::STEPS_EVER;
        refuse_if(
            too_long,
            ReasonCode::LIMIT_EXCEEDED,
            "a workflow has at most 256 steps, and 1024 with retired ones",
        )?;
        let is_new = case.workflow.is_closed() || case.workflow.steps().is_empty();
        refuse_if(
            is_new && self.unfinished() >= limits::WORKFLOWS,
            ReasonCode::LIMIT_EXCEEDED,
            "64 workflows are unfinished, which is the limit",
        )?;
        env.require_storage()?;
        refuse_if(
            is_new && env.has_backlog(),
            ReasonCode::BUSY,
            "too many events await an acknowledgement",
        )
    }

    fn check_timely(&self, case: &Case<'_>) -> Result<(), Rejection> {
        let (plan, env, issued) = (case.plan, &self.env, &case.workflow.head().issued);
        refuse_if(
            plan.expires_at_ms.is_some_and(|it| it < env.wall_ms),
            ReasonCode::EXPIRED,
            "expires_at_ms: has passed",
        )?;
        if let Some(late) = case.drafts.iter().find(|it| env.is_long_past(it.spec.run_at_ms)) {
            return Err(Rejection::new(ReasonCode::EXPIRED, "run_at_ms: is long past")
                .at_step(&late.spec.id));
        }
        let is_older =
            |newest: Option<u64>| plan.issued_at_ms.is_some() && plan.issued_at_ms < newest;
        let resumes = |draft: &Draft| draft.spec.capabilities().any(|it| it.resumes().is_some());
        let moves = case.takes_body || case.drafts.iter().any(resumes);

        let has_steps = !case.checked.is_results_only;
        let is_overtaken = (moves && is_older(env.newest_body_command()))
            || (has_steps && is_older(if plan.replan { issued.plan } else { issued.replan }));
        refuse_if(
            is_overtaken,
            ReasonCode::EXPIRED,
            "issued_at_ms: a newer command is already in force",
        )
    }

    fn check_owners(&self, case: &Case<'_>) -> Result<(), Rejection> {
        let (env, speakers) = (&self.env, &case.checked.speakers);
        let is_foreign = |it: &Workflow| {
            let is_guarded = it.is_guarded(&env.catalog);
            speakers
                .iter()
                .any(|speaker| speaker.is_stranger_to(it.head().owner.as_deref(), is_guarded))
        };
        refuse_if(
            is_foreign(case.workflow),
            ReasonCode::OWNER_MISMATCH,
            "speaker_policy: another speaker owns this workflow",
        )?;
        case.drafts
            .iter()
            .try_for_each(|it| env.check_trespass(&it.spec, &it.speaker, &self.workflows))?;
        let others = self.workflows.iter().filter(|it| it.head().key != case.workflow.head().key);
        for rival in others.filter(|it| case.takes_body && it.is_rival(&env.catalog)) {
            let id = &rival.head().id;
            let may_replace = case.plan.on_conflict == Some(OnConflict::Replace)
                && !rival.is_guarded(&env.catalog);
            refuse_if(
                case.plan.on_conflict == Some(OnConflict::Reject),
                ReasonCode::BUSY,
                format_args!("on_conflict: workflow {id:?} has the body"),
            )?;
            refuse_if(
                is_foreign(rival) && !may_replace,
                ReasonCode::OWNER_MISMATCH,
                format_args!("speaker_policy: another speaker's workflow {id:?} has the body"),
            )?;
        }
        Ok(())
    }
}

pub fn refuse_if(
    is_wrong: bool,
    code: ReasonCode,
    detail: impl std::fmt::Display,
) -> Result<(), Rejection> {
    if is_wrong { Err(Rejection::new(code, detail)) } else { Ok(()) }
}
