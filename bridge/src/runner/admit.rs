//! Judges a well-formed plan against what is running, and puts it into force.

use super::ledger::Urgency;
use super::merge::{Additions, additions};
use super::records::Remembered;
use super::state::{AfterStop, Ending, Head, Outcome, Phase, Progress, Step, Workflow};
use super::uplink::{Origin, Undo};
use super::{CloudIntentWorkflowRunner, with_others};
use crate::admission::{CheckedPlan, Draft, check_form, check_rooms, link};
use crate::contract::{OnConflict, Plan, ReasonCode, ReceiptStatus, Rejection, StepState, limits};
use crate::store::Storage;

/// Stops are not refused for load, but even they cannot pile up without end.
const WORKFLOWS_WITH_STOPS: usize = 8 * limits::WORKFLOWS;

pub type Verdict = Result<(ReceiptStatus, Undo), Rejection>;

/// Where a command's workflow is.
pub enum Found {
    Live(usize),
    Remembered(Box<Remembered>),
    Unknown,
}

/// A plan refused on a context that may be old: a room may have been added, or a patrol have
/// ended. It is judged again on a fresh one.
pub struct Parked {
    origin: Origin,
    plan: Box<Plan>,
    rejection: Rejection,
    context_from: u64,
}

/// A plan, with what is known of it so far.
struct Case<'a> {
    plan: &'a Plan,
    checked: &'a CheckedPlan,
    workflow: &'a Workflow,
    drafts: &'a [Draft],
    is_stop: bool,
    takes_body: bool,
}

impl CloudIntentWorkflowRunner {
    /// Without a store that answers, only a stop can treat an id as new.
    pub(super) fn find(
        &mut self,
        id: &str,
        is_stop: bool,
        storage: &dyn Storage,
    ) -> Result<Found, Rejection> {
        if let Some(at) = self.workflows.iter().position(|it| it.head().id == id) {
            return Ok(Found::Live(at));
        }
        let env = &mut self.env;
        match env.meta.finished.recall(id, env.now, &env.catalog, &mut env.ledger, storage) {
            Ok(Some(remembered)) => Ok(Found::Remembered(Box::new(remembered))),
            Err(error) if !is_stop => Err(Rejection::new(ReasonCode::STORAGE_UNAVAILABLE, error)),
            _ => Ok(Found::Unknown),
        }
    }

    pub(super) fn view<'a>(&'a self, found: &'a Found) -> Option<&'a Workflow> {
        match found {
            Found::Live(at) => Some(&self.workflows[*at]),
            Found::Remembered(remembered) => Some(&remembered.workflow),
            Found::Unknown => None,
        }
    }

    /// Gives the workflow's place among the live ones.
    pub(super) fn make_live(&mut self, id: &str, found: Found) -> usize {
        let workflow = match found {
            Found::Live(at) => return at,
            Found::Remembered(it) => self.env.meta.finished.revive(*it, &mut self.env.ledger),
            Found::Unknown => {
                self.created += 1;
                let key = format!("{:016x}{:x}", self.nonce, self.created);
                Workflow::new(Head { id: id.to_owned(), key, ..Head::default() })
            }
        };
        self.workflows.push(workflow);
        self.workflows.len() - 1
    }

    pub(super) fn take_plan(&mut self, origin: Origin, plan: Box<Plan>, storage: &dyn Storage) {
        let is_on_link = |it: &Origin| it.ticket.is_none();
        if self
            .parked
            .as_ref()
            .is_some_and(|it| it.plan == plan && is_on_link(&it.origin) && is_on_link(&origin))
        {
            return;
        }
        self.reject_parked();
        let port = &self.env.port;
        let may_be_old = port.is_connected() && !port.pushes_context;
        let is_left_running = self.workflows.iter().any(|it| it.is_closed());
        let rests_on_context = |code: &ReasonCode| {
            *code == ReasonCode::POSITION_NOT_FOUND
                || (is_left_running
                    && [ReasonCode::OWNER_MISMATCH, ReasonCode::BUSY].contains(code))
        };
        match self.admit(&plan, storage) {
            Err(rejection) if may_be_old && rests_on_context(&rejection.code) => {
                let context_from = self.env.port.next_id;
                self.env.want_context(context_from);
                self.parked = Some(Parked { origin, plan, rejection, context_from });
            }
            verdict => self.answer_command(origin, verdict),
        }
    }

    /// Any later command settles a parked plan first, so that the plan never overtakes a stop.
    pub(super) fn reject_parked(&mut self) {
        if let Some(Parked { origin, rejection, .. }) = self.parked.take() {
            self.reject(origin, &rejection);
        }
    }

    pub(super) fn judge_parked(&mut self, storage: &dyn Storage) {
        let env = &self.env;
        if let Some(Parked { origin, plan, .. }) =
            self.parked.take_if(|it| env.has_context(it.context_from) || !env.port.is_connected())
        {
            let verdict = self.admit(&plan, storage);
            self.answer_command(origin, verdict);
        }
    }

    fn admit(&mut self, plan: &Plan, storage: &dyn Storage) -> Verdict {
        let mut checked = check_form(plan, &self.env.catalog)?;
        let has_work = !checked.steps.is_empty() || !checked.compensation.is_empty() || plan.replan;
        let Some(id) = plan.workflow_id().filter(|_| has_work || !checked.results.is_empty())
        else {
            return Ok((ReceiptStatus::Accepted, Undo::Stands));
        };
        let is_stop = !checked.steps.is_empty()
            && checked.steps.iter().all(|it| it.spec.is_safety_stop())
            && checked.compensation.is_empty()
            && checked.results.is_empty()
            && !plan.replan;
        let found = self.find(id, is_stop, storage)?;
        let blank = Workflow::default();
        let workflow = self.view(&found).unwrap_or(&blank);

        let Some(mut new) = additions(workflow, plan, &mut checked)? else {
            return Ok((
                ReceiptStatus::Duplicate,
                if is_stop { Undo::Stands } else { Undo::Repeat },
            ));
        };
        let mut earlier = workflow.graph().0;
        new.retired.iter().for_each(|at| earlier[*at] = None);
        link(&earlier, &mut new.drafts)?;
        let takes_body = takes_body(workflow, &new.drafts);
        let case =
            Case { plan, checked: &checked, workflow, drafts: &new.drafts, is_stop, takes_body };
        self.judge(&case, earlier.iter().flatten().count()).map_err(|it| about(it, &new.drafts))?;

        let at = self.make_live(id, found);
        let workflow = &self.workflows[at];
        let undo = Undo::Plan {
            before: Box::new(workflow.head().clone()),
            steps: workflow.steps().len(),
            was_replan: plan.replan,
        };
        self.apply(at, plan, checked, new, is_stop, takes_body);
        Ok((ReceiptStatus::Accepted, if is_stop { Undo::Stands } else { undo }))
    }

    fn judge(&self, case: &Case<'_>, earlier_steps: usize) -> Result<(), Rejection> {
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

    fn apply(
        &mut self,
        at: usize,
        plan: &Plan,
        checked: CheckedPlan,
        new: Additions,
        is_stop: bool,
        takes_body: bool,
    ) {
        let env = &mut self.env;
        let admission = env.ledger.want(Urgency::Now, env.now);
        let halts_body = new.drafts.iter().any(|it| it.spec.is_immediate_stop());
        env.note_body_command(plan.issued_at_ms.filter(|_| takes_body || halts_body));
        with_others(&mut self.workflows, at, |workflow, others| {
            let was_closed = workflow.is_closed() || workflow.steps().is_empty();
            let head = workflow.edit_head();
            if head.owner.is_none() && (head.seq == 0 || !is_stop) {
                head.owner = checked.owner;
            }
            head.experience_id = new
                .drafts
                .iter()
                .find_map(|it| it.spec.experience_id.clone())
                .or(head.experience_id.take());
            head.plan_ids.extend(checked.plan_id.filter(|it| !head.plan_ids.contains(it)));
            head.phase = match head.phase.clone() {
                // Results alone are kept for later steps, and are no news to the cloud that sent them.
                _ if checked.is_results_only && was_closed => Phase::Closed(Outcome::Completed),
                Phase::Open | Phase::Closed(Outcome::Completed) => Phase::Open,
                // Only a stop gets this far, and the workflow ends again as it did before.
                Phase::Closed(outcome) => Phase::Ending(Ending {
                    outcome,
                    reason: ReasonCode::SAFETY_STOP,
                    compensate: false,
                    since: env.now,
                }),
                ending => ending,
            };
            if !checked.is_results_only {
                head.issued.plan = head.issued.plan.max(plan.issued_at_ms);
            }
            if plan.replan {
                head.issued.replan = head.issued.replan.max(plan.issued_at_ms);
                (head.hold, head.held_at, head.released_at) = (None, None, env.now);
            }
            for at in 0..workflow.steps().len() {
                let is_retired = new.retired.contains(&at);
                if is_retired {
                    workflow.edit(at).is_retired = true;
                }
                let step = &workflow.steps()[at];
                if plan.replan
                    && !step.is_dormant()
                    && !(step.spec.is_immediate_stop() && step.progress.live_task().is_some())
                {
                    env.stop_step(workflow, at, AfterStop::Cancel(ReasonCode::REPLANNED));
                }
            }
            if takes_body {
                env.supersede(others);
            }
            for Draft { spec, speaker, .. } in
                new.drafts.iter().filter(|it| it.spec.is_immediate_stop())
            {
                others.iter_mut().for_each(|other| env.halt_activity(spec, speaker, other));
                if is_stop && !was_closed {
                    env.halt_activity(spec, speaker, workflow);
                }
            }
            let has_steps = new.drafts.iter().any(|it| !it.spec.is_compensation);
            for Draft { spec, speaker, .. } in new.drafts {
                let progress = Progress {
                    speaker,
                    admission,
                    admitted_at: env.now,
                    changed_at: env.now,
                    ..Progress::default()
                };
                workflow.push(Step { spec, progress });
            }
            for (at, result, was_announced) in new.results {
                let progress = workflow.edit(at);
                progress.result = result;
                if !was_announced {
                    progress.set_state(StepState::Completed, env.now);
                }
            }
            if plan.replan && !has_steps {
                env.cancel(workflow, ReasonCode::REPLANNED);
            }
        });
    }
}

/// Whether a new step needs the body before any scheduled time.
fn takes_body(workflow: &Workflow, drafts: &[Draft]) -> bool {
    let mut is_deferred: Vec<_> = workflow.steps().iter().map(Step::awaits_its_time).collect();
    is_deferred.extend(drafts.iter().map(|it| it.spec.run_at_ms.is_some()));
    let specs: Vec<_> = workflow
        .steps()
        .iter()
        .map(|it| &it.spec)
        .chain(drafts.iter().map(|it| &it.spec))
        .collect();
    crate::admission::spread(&mut is_deferred, |at| specs[at]);
    (workflow.steps().len()..specs.len())
        .any(|at| !is_deferred[at] && !specs[at].is_compensation && specs[at].needs_body())
}

/// Lets the failure's sentence name what the step was for.
fn about(mut rejection: Rejection, drafts: &[Draft]) -> Rejection {
    let spec = drafts
        .iter()
        .map(|it| &it.spec)
        .find(|spec| Some(spec.id.as_str()) == rejection.step_id.as_deref());
    rejection.about =
        spec.and_then(|it| Some(Box::new((it.capability()?.name.clone(), it.purpose.clone()))));
    rejection
}

pub fn refuse_if(
    is_wrong: bool,
    code: ReasonCode,
    detail: impl std::fmt::Display,
) -> Result<(), Rejection> {
    if is_wrong { Err(Rejection::new(code, detail)) } else { Ok(()) }
}
