//! Takes a plan through admission, and puts it into force.

use super::judge::Case;
use super::ledger::Urgency;
use super::merge::{Additions, additions};
use super::state::{AfterStop, Ending, Outcome, Phase, Progress, Step, Workflow};
use super::uplink::Undo;
use super::{CloudIntentWorkflowRunner, with_others};
use crate::admission::{CheckedPlan, Draft, check_form, link};
use crate::contract::{Plan, ReasonCode, ReceiptStatus, Rejection, StepState};
use crate::store::Storage;

pub type Verdict = Result<(ReceiptStatus, Undo), Rejection>;

impl CloudIntentWorkflowRunner {
    pub(super) fn admit(&mut self, plan: &Plan, storage: &dyn Storage) -> Verdict {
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
