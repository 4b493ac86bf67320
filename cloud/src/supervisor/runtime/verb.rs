//! What an answer's `active_workflow` comes to, which workflow it means, and who may say it.

use a1_bridge::contract::{ReasonCode, Rejection, WorkflowBrief, WorkflowState};

use super::Runtime;
use crate::supervisor::answer::{Answer, Verb, invalid};
use crate::{Decision, Goal};

impl Runtime {
    pub(super) fn meant(&self, answer: &Answer, has_steps: bool) -> Result<Verb, Rejection> {
        let is_turn = self.utterance.is_some();
        let has_workflow = answer.workflow_id.is_some() || self.active_id.is_some();
        match answer.active_workflow {
            Verb::Keep if has_steps && !is_turn => Ok(Verb::Replan),
            Verb::Keep if !has_steps && is_turn && answer.say.trim().is_empty() => {
                Err(invalid("the answer has neither say nor steps"))
            }
            Verb::Cancel | Verb::Pause if has_steps && !is_turn => {
                Err(invalid("steps: to do something else instead, say active_workflow \"replan\""))
            }
            Verb::Resume | Verb::Retry if has_steps => {
                Err(invalid("steps: a resume or a retry takes none"))
            }
            Verb::Replan if !has_steps && has_workflow && is_turn => Ok(Verb::Cancel),
            Verb::Replan | Verb::Extend if !has_steps => {
                Err(invalid("steps: a replan or an extension needs some"))
            }
            // The workflow has ended meanwhile, and the user still wants the steps.
            Verb::Replan | Verb::Extend if !has_workflow => Ok(Verb::Keep),
            verb => Ok(verb),
        }
    }

    /// What a person's wish takes, as the workflow stands.
    pub(super) fn fitted(&self, verb: Verb, target: Option<&str>) -> Result<Verb, Rejection> {
        let brief = self.workflows.iter().find(|it| Some(it.cloud_workflow_id.as_str()) == target);
        let Some(WorkflowBrief { state, reason_code, .. }) = brief else { return Ok(verb) };
        let is_resumable = matches!(reason_code, Some(it) if [ReasonCode::INTERRUPTED, ReasonCode::SAFETY_STOP].contains(it));
        match (verb, state) {
            (Verb::Retry, WorkflowState::Paused) => Ok(Verb::Resume),
            // A replan would stay paused, and a resume after a refused one would run the old steps.
            (Verb::Replan, WorkflowState::Paused) => Ok(Verb::Cancel),
            (Verb::Resume, WorkflowState::Held) if !is_resumable && !self.is_paused(target) => {
                Err(invalid(
                    "active_workflow: a resume does not lift this hold; say \"retry\" or \"replan\"",
                ))
            }
            (Verb::Extend, WorkflowState::Held) => Err(invalid(
                "active_workflow: it is held, so an extension would not start; say \"replan\"",
            )),
            _ => Ok(verb),
        }
    }

    /// What a person has stopped, and what may have run already, only a person sets going again.
    pub(super) fn allowed_unasked(&self, verb: Verb) -> Result<Verb, Rejection> {
        let hold = self.hold_to_decide();
        let needs_person =
            [ReasonCode::SAFETY_STOP, ReasonCode::INTERRUPTED, ReasonCode::OUTCOME_UNKNOWN];
        let is_allowed = match verb {
            Verb::Keep => true,
            // A stranger has halted a patrol. A cancel would disarm it in its owner's name.
            _ if hold == Some(ReasonCode::SAFETY_STOP) => false,
            Verb::Stop | Verb::Cancel | Verb::Pause => true,
            Verb::Resume => false,
            Verb::Retry | Verb::Replan | Verb::Extend => {
                !self.is_paused(self.active_id.as_deref())
                    && !self.may_have_run_a_step()
                    && hold.is_none_or(|it| !needs_person.contains(&it))
            }
        };
        let detail = "active_workflow: only the user may decide that; tell them why, and ask";
        is_allowed.then_some(verb).ok_or_else(|| invalid(detail))
    }

    pub(super) fn target(&self, answer: &Answer) -> Result<Option<String>, Rejection> {
        if answer.active_workflow == Verb::Keep {
            return Ok(None);
        }
        let is_known = |id: &&String| {
            self.active_id.as_ref() == Some(id)
                || self.workflows.iter().any(|it| it.cloud_workflow_id == **id)
        };
        let id = answer.workflow_id.as_ref().or(self.active_id.as_ref()).filter(is_known);
        let unknown = || {
            Rejection::new(
                ReasonCode::UNKNOWN_WORKFLOW,
                "active_workflow: no such workflow is running",
            )
        };
        let id = id.ok_or_else(unknown)?;
        // Who may stop what is the robot's to judge.
        let speaker = self.policy.as_ref().and_then(|policy| policy.speaker_id.as_deref());
        let is_stop = matches!(answer.active_workflow, Verb::Cancel | Verb::Pause);
        if !is_stop && self.owner_of(id).is_some_and(|owner| Some(owner) != speaker) {
            return Err(Rejection::new(
                ReasonCode::OWNER_MISMATCH,
                "active_workflow: another speaker owns it",
            ));
        }
        Ok(Some(id.clone()))
    }

    /// Absent in a turn.
    pub(super) fn hold_to_decide(&self) -> Option<ReasonCode> {
        match self
            .goal(self.active_id.as_deref())
            .filter(|_| self.utterance.is_none())?
            .decision()?
        {
            Decision::Event(event) => event.reason_code,
            Decision::Signal(_) => None,
        }
    }

    /// It looks at every step, since another step's newer hold may hide an `OUTCOME_UNKNOWN`.
    fn may_have_run_a_step(&self) -> bool {
        let steps = self.goal(self.active_id.as_deref()).into_iter().flat_map(Goal::steps);
        let mut latest = steps.filter(|step| !step.replanned).flat_map(|step| &step.latest);
        latest.any(|event| event.reason_code == Some(ReasonCode::OUTCOME_UNKNOWN))
    }

    fn is_paused(&self, workflow_id: Option<&str>) -> bool {
        self.goal(workflow_id).is_some_and(|goal| goal.view().paused)
    }
}
