//! Where a goal stands. All of it is derived from the facts, and none is stored.

use a1_bridge::contract::{EventName, ReasonCode, StepRequest, StepState, TaskEvent};

use super::{Goal, REPLAN_BUDGET};
use crate::presence::Presence;
use crate::step::Step;
use crate::{Decision, GoalState, GoalView, remainder};

impl Goal {
    pub fn state(&self) -> GoalState {
        let runs = |step: &Step| step.state(None) == StepState::Running;
        let (is_finished, is_unseen) = (self.is_finished(), self.presence == Presence::Unseen);
        match (self.end().map(|end| end.name), self.hold()) {
            _ if is_finished && self.is_achieved() => GoalState::Completed,
            _ if is_finished && self.cancelled => GoalState::Cancelled,
            _ if is_finished => GoalState::WaitingUser,
            (Some(EventName::WorkflowCancelled), _) if self.gave_up_on.is_none() => {
                GoalState::Cancelled
            }
            (Some(_), _) => GoalState::Failed,
            _ if self.presence == Presence::Lost => GoalState::Failed,
            _ if is_unseen && !self.commands.is_empty() => GoalState::Candidate,
            _ if is_unseen && self.rejection.is_some() && !self.cancelled => GoalState::Rejected,
            // A cancel that came before any plan.
            _ if is_unseen => GoalState::Cancelled,
            _ if self.commands.plans().any(|plan| plan.replan) => GoalState::Replanning,
            (_, Some(event)) if asks_user(event) => GoalState::WaitingUser,
            (_, Some(_)) => GoalState::Replanning,
            _ if self.paused => GoalState::WaitingUser,
            _ if self.steps.iter().any(runs) => GoalState::Active,
            _ => GoalState::WaitingEvent,
        }
    }

    pub fn decision(&self) -> Option<Decision> {
        let signal = self.signal().map(|it| Decision::Signal(it.signal));
        let event = self.hold().map(|event| Decision::Event(Box::new(event.clone())));
        event.or(signal).filter(|_| self.replans_used < REPLAN_BUDGET)
    }

    pub fn view(&self) -> GoalView {
        let (end, state) = (self.end(), self.state());
        GoalView {
            workflow_id: self.workflow_id.clone(),
            utterance: self.wish.utterance.clone(),
            state,
            paused: self.paused && end.is_none(),
            steps: self.steps.iter().map(|step| step.view(end)).collect(),
            step_results: self.step_results.clone(),
            effects: self.wish.effects(&self.steps, end),
            lacks_evidence: self.is_finished() && state == GoalState::WaitingUser,
            decision: self.decision(),
            gave_up_on: self.gave_up_on.as_ref().or_else(|| self.timed_out_on()).cloned(),
            replans_used: self.replans_used,
            replan_budget: REPLAN_BUDGET,
            planner_calls: self.planner_calls,
            end: end.cloned(),
            rejection: self.rejection.clone(),
            events: self.events,
            missing_events: self.order.missing(),
            lost: self.presence == Presence::Lost,
        }
    }

    /// The steps of a replan that tries the same again. None if there is nothing to try.
    pub fn remainder(&self) -> Vec<StepRequest> {
        match self.end() {
            None => remainder::unfinished(&self.steps),
            Some(end) if end.name == EventName::WorkflowCompleted && !self.cancelled => {
                remainder::unproven(&self.steps, &self.wish.effects(&self.steps, Some(end)))
            }
            Some(_) => Vec::new(),
        }
    }

    pub(crate) fn is_over(&self) -> bool {
        self.is_finished() || self.state().is_final()
    }

    /// A completed workflow opens again when it is extended.
    pub(super) fn end(&self) -> Option<&TaskEvent> {
        let end = self.own_event.as_ref().filter(|event| event.name.ends_workflow())?;
        let is_over = |step: &Step| {
            let is_older = step.latest.as_ref().is_none_or(|latest| latest.seq < end.seq);
            step.compensation || (is_older && step.state(Some(end)).is_final())
        };
        let stands = end.name != EventName::WorkflowCompleted
            || (self.commands.plans().next().is_none() && self.steps.iter().all(is_over));
        (stands && self.order.waits_until_ms().is_none()).then_some(end)
    }

    /// The newest event that asks for a decision, and that nothing has overtaken.
    pub(super) fn hold(&self) -> Option<&TaskEvent> {
        let asks = |event: &&TaskEvent| {
            event.requires_cloud_decision && event.seq > self.decided_through_seq
        };
        if self.order.waits_until_ms().is_some() || self.presence == Presence::Lost {
            return None;
        }
        if let Some(end) = self.end() {
            return Some(end).filter(asks);
        }
        let live = self.steps.iter().filter(|step| !step.replanned);
        let own = self.own_event.iter().filter(|event| event.seq == self.order.highest());
        live.flat_map(|step| &step.latest).chain(own).filter(asks).max_by_key(|event| event.seq)
    }

    fn timed_out_on(&self) -> Option<&TaskEvent> {
        self.end().filter(|end| end.reason_code == Some(ReasonCode::DECISION_TIMEOUT))?;
        let holds = |step: &&Step| !step.replanned && step.state(None) != StepState::Completed;
        self.steps.iter().filter(holds).flat_map(|step| &step.asked).max_by_key(|event| event.seq)
    }

    /// The workflow completed, or was a cloud-only turn, of which the robot has nothing to say.
    fn is_finished(&self) -> bool {
        let is_cloud_only = self.planned && self.steps.iter().next().is_none();
        self.end().map_or(is_cloud_only, |end| end.name == EventName::WorkflowCompleted)
    }

    fn is_achieved(&self) -> bool {
        self.wish.effects(&self.steps, self.end()).iter().all(|effect| effect.proven)
    }
}

fn asks_user(event: &TaskEvent) -> bool {
    event.failure_reason.as_ref().is_some_and(|reason| reason.replan_action == "ask_user")
}
