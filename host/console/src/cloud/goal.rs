//! The reducer: from a workflow's commands and events to where its goal stands.
//!
//! Each fact keeps the event with the highest `seq`, and the rest is derived, so the order in
//! which events arrive does not matter.

use std::collections::BTreeMap;

use a1_bridge::contract::{
    CloudMessage, EventName, Plan, ReasonCode, Receipt, ReceiptStatus, Signal, StepState,
    TaskEvent, WorkflowState, WorkflowStatus,
};
use serde::Serialize;
use serde_json::Value;

use super::intent::{Effect, Intent};
use super::step::{Step, StepView};

/// How many decisions of one goal may be answered with a replan.
pub const REPLAN_BUDGET: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum GoalState {
    /// The plan has no receipt yet.
    Candidate,
    Rejected,
    /// A step runs.
    Active,
    /// Nothing runs until a time, a dependency or the robot.
    WaitingEvent,
    /// Paused, or held for the user's answer, or finished without the evidence.
    WaitingUser,
    /// Held for a new plan, or that plan has no receipt yet.
    Replanning,
    Completed,
    Cancelled,
    Failed,
}

impl GoalState {
    pub fn is_final(self) -> bool {
        matches!(self, Self::Rejected | Self::Completed | Self::Cancelled | Self::Failed)
    }
}

/// Why a planner has to think again. Nothing else would cost a model call.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    /// It had `requires_cloud_decision`.
    Event(Box<TaskEvent>),
    /// The workflow goes on meanwhile.
    Signal(Signal),
}

/// A goal, to show.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct GoalView {
    pub workflow_id: String,
    pub utterance: Option<String>,
    pub state: GoalState,
    pub paused: bool,
    pub steps: Vec<StepView>,
    pub step_results: BTreeMap<String, Value>,
    pub effects: Vec<Effect>,
    /// The robot has finished, and the user has yet to extend or cancel the unproven goal.
    pub lacks_evidence: bool,
    pub decision: Option<Decision>,
    /// The hold that found the replan budget spent.
    pub gave_up_on: Option<TaskEvent>,
    pub replans_used: u32,
    pub replan_budget: u32,
    /// The workflow's last event, once it is over.
    pub end: Option<TaskEvent>,
    /// The receipt of the last command, if that was rejected.
    pub rejection: Option<Receipt>,
}

pub(super) struct Sent {
    pub request_id: String,
    pub message: CloudMessage,
    pub intent: Intent,
}

/// A command without a receipt, and what was known when it left.
struct Unanswered {
    sent: Sent,
    after_seq: u64,
    answers_decision: bool,
}

/// What the user delegated, followed through one workflow.
#[derive(Default)]
pub struct Goal {
    workflow_id: String,
    intent: Intent,
    unanswered: Vec<Unanswered>,
    admitted: bool,
    /// The robot accepted a plan from this cloud.
    planned: bool,
    paused: bool,
    rejection: Option<Receipt>,
    steps: Vec<Step>,
    step_results: BTreeMap<String, Value>,
    /// The latest event that names no step.
    own_event: Option<TaskEvent>,
    highest_seq: u64,
    decided_through_seq: u64,
    signal: Option<Signal>,
    replans_used: u32,
    gave_up_on: Option<TaskEvent>,
    /// The robot accepted a cancel. A finished workflow has no event to say so.
    cancelled: bool,
}

impl Goal {
    pub(super) fn new(workflow_id: &str) -> Self {
        Self { workflow_id: workflow_id.to_owned(), ..Self::default() }
    }

    pub fn workflow_id(&self) -> &str {
        &self.workflow_id
    }

    pub fn state(&self) -> GoalState {
        let is_replan = |it: &Unanswered| plan_of(&it.sent).is_some_and(|plan| plan.replan);
        let runs = |step: &Step| step.state(None) == StepState::Running;
        match (self.end().map(|end| end.name), self.hold()) {
            _ if self.is_finished() && self.is_achieved() => GoalState::Completed,
            _ if self.is_finished() && self.cancelled => GoalState::Cancelled,
            _ if self.is_finished() => GoalState::WaitingUser,
            (Some(EventName::WorkflowCancelled), _) if self.gave_up_on.is_none() => {
                GoalState::Cancelled
            }
            (Some(_), _) => GoalState::Failed,
            _ if !self.admitted && !self.unanswered.is_empty() => GoalState::Candidate,
            _ if !self.admitted && self.rejection.is_some() => GoalState::Rejected,
            // A cancel that came before any plan.
            _ if !self.admitted => GoalState::Cancelled,
            _ if self.unanswered.iter().any(is_replan) => GoalState::Replanning,
            (_, Some(event)) if asks_user(event) => GoalState::WaitingUser,
            (_, Some(_)) => GoalState::Replanning,
            _ if self.paused => GoalState::WaitingUser,
            _ if self.steps.iter().any(runs) => GoalState::Active,
            _ => GoalState::WaitingEvent,
        }
    }

    pub fn decision(&self) -> Option<Decision> {
        let signal = self.signal.filter(|_| self.end().is_none()).map(Decision::Signal);
        let event = self.hold().map(|event| Decision::Event(Box::new(event.clone())));
        event.or(signal).filter(|_| self.replans_used < REPLAN_BUDGET)
    }

    pub fn view(&self) -> GoalView {
        GoalView {
            workflow_id: self.workflow_id.clone(),
            utterance: self.intent.utterance.clone(),
            state: self.state(),
            paused: self.paused && self.end().is_none(),
            steps: self.step_views(),
            step_results: self.step_results.clone(),
            effects: self.effects(),
            lacks_evidence: self.is_finished() && self.state() == GoalState::WaitingUser,
            decision: self.decision(),
            gave_up_on: self.gave_up_on.clone(),
            replans_used: self.replans_used,
            replan_budget: REPLAN_BUDGET,
            end: self.end().cloned(),
            rejection: self.rejection.clone(),
        }
    }

    pub(super) fn sent(&mut self, sent: Sent) {
        self.rejection = None;
        let answers_decision = self.decision().is_some();
        self.unanswered.push(Unanswered { sent, after_seq: self.highest_seq, answers_decision });
    }

    /// False if the receipt is for another goal's command.
    pub(super) fn receipt(&mut self, receipt: &Receipt) -> bool {
        let is_its = |it: &Unanswered| Some(&it.sent.request_id) == receipt.request_id.as_ref();
        let Some(index) = self.unanswered.iter().position(is_its) else { return false };
        let Unanswered { sent, after_seq, answers_decision } = self.unanswered.remove(index);
        if receipt.status == ReceiptStatus::Rejected {
            self.rejection = Some(receipt.clone());
            return true;
        }
        match sent.message {
            CloudMessage::DeviceTaskRequests(plan) => {
                let is_news = self.admit(&plan, sent.intent);
                self.cancelled &= !is_news;
                if is_news && plan.replan {
                    self.replans_used += u32::from(answers_decision);
                    (self.decided_through_seq, self.signal) = (after_seq, None);
                }
            }
            CloudMessage::CancelWorkflow(_) => self.cancelled = true,
            CloudMessage::PauseWorkflow(_) => self.paused = true,
            CloudMessage::ResumeWorkflow(_) => {
                self.paused = false;
                let reason = self.hold().and_then(|event| event.reason_code.as_ref());
                if reason == Some(&ReasonCode::INTERRUPTED) {
                    self.decided_through_seq = after_seq;
                }
            }
            _ => {}
        }
        true
    }

    pub(super) fn event(&mut self, event: &TaskEvent) {
        self.admitted = true;
        self.highest_seq = self.highest_seq.max(event.seq);
        let Some(id) = &event.cloud_step_id else {
            if self.own_event.as_ref().is_none_or(|latest| latest.seq < event.seq) {
                self.own_event = Some(event.clone());
            }
            return;
        };
        self.step_mut(id, event.plan_id.as_deref()).event(event);
        if let (EventName::Completed, Some(result)) = (event.name, &event.result) {
            self.step_results.insert(id.clone(), result.clone().into());
        }
    }

    pub(super) fn signal(&mut self, signal: Signal) {
        self.admitted = true;
        self.signal = Some(signal);
    }

    pub(super) fn status(&mut self, status: &WorkflowStatus) {
        self.admitted = true;
        if status.state != WorkflowState::Held {
            self.paused = status.state == WorkflowState::Paused;
        }
        for step in &status.steps {
            self.step_mut(&step.cloud_step_id, None).polled = Some(step.state);
        }
    }

    /// A held workflow stays held, so its decision cannot be dismissed.
    pub(super) fn dismiss_decision(&mut self) {
        self.signal = None;
        if self.end().is_some() {
            self.decided_through_seq = self.highest_seq;
        }
    }

    /// True, once, when the workflow is held and no replan is left: it has to be cancelled.
    pub(super) fn give_up_if_over_budget(&mut self) -> bool {
        if self.end().is_some() || self.replans_used < REPLAN_BUDGET || self.gave_up_on.is_some() {
            return false;
        }
        self.gave_up_on = self.hold().cloned();
        self.gave_up_on.is_some()
    }

    /// False if the plan brought nothing new.
    fn admit(&mut self, plan: &Plan, intent: Intent) -> bool {
        (self.admitted, self.planned) = (true, true);
        let is_new_wish = self.intent.update(intent, plan.replan);
        self.steps.iter_mut().for_each(|step| step.dispensable |= is_new_wish);

        let main = plan.device_task_requests.iter().map(|request| (request, false));
        let requests = main.chain(plan.compensation.iter().map(|request| (request, true)));
        let steps: Vec<Step> = requests
            .map(|(request, compensation)| Step {
                id: request.id().unwrap_or_default().to_owned(),
                plan_id: request.plan_id.clone().or(plan.plan_id.clone()),
                request: Some(request.clone()),
                compensation,
                dispensable: plan.replan && !is_new_wish,
                ..Step::default()
            })
            .collect();
        let is_same = |a: &Step, b: &Step| a.id == b.id && a.plan_id == b.plan_id;
        let is_known =
            |new| self.steps.iter().any(|old| old.request.is_some() && is_same(old, new));
        let is_news = steps.is_empty() || !steps.iter().all(is_known);
        if plan.replan && is_news {
            for old in self.steps.iter_mut().filter(|old| !old.compensation) {
                old.replanned |= !steps.iter().any(|new| is_same(old, new));
            }
        }
        for new in steps {
            match self.steps.iter_mut().find(|old| old.id == new.id && !old.is_retired()) {
                Some(old) => {
                    old.request = new.request;
                    old.dispensable &= new.dispensable;
                }
                None => self.steps.push(new),
            }
        }
        for (id, result) in &plan.step_results {
            self.step_mut(id, None).given = true;
            self.step_results.insert(id.clone(), result.clone());
        }
        is_news
    }

    /// A replan may reuse a retired id; then `plan_id` tells the two steps apart.
    fn step_mut(&mut self, id: &str, plan_id: Option<&str>) -> &mut Step {
        let of_plan = |step: &Step| step.id == id && step.plan_id.as_deref() == plan_id;
        let index = self.steps.iter().rposition(of_plan);
        let index = index.or_else(|| self.steps.iter().rposition(|step| step.id == id));
        let index = index.unwrap_or_else(|| {
            let plan_id = plan_id.map(str::to_owned);
            self.steps.push(Step { id: id.to_owned(), plan_id, ..Step::default() });
            self.steps.len() - 1
        });
        &mut self.steps[index]
    }

    /// A completed workflow opens again when it is extended.
    fn end(&self) -> Option<&TaskEvent> {
        let end = self.own_event.as_ref().filter(|event| event.name.ends_workflow())?;
        let is_over = |step: &Step| step.compensation || step.state(Some(end)).is_final();
        let stands = end.name != EventName::WorkflowCompleted
            || (end.seq == self.highest_seq && self.steps.iter().all(is_over));
        stands.then_some(end)
    }

    /// The newest event that asks for a decision, and that nothing has overtaken.
    fn hold(&self) -> Option<&TaskEvent> {
        let asks = |event: &&TaskEvent| {
            event.requires_cloud_decision && event.seq > self.decided_through_seq
        };
        if let Some(end) = self.end() {
            return Some(end).filter(asks);
        }
        let live = self.steps.iter().filter(|step| !step.replanned);
        let own = self.own_event.iter().filter(|event| event.seq == self.highest_seq);
        live.flat_map(|step| &step.latest).chain(own).filter(asks).max_by_key(|event| event.seq)
    }

    fn step_views(&self) -> Vec<StepView> {
        let end = self.end();
        self.steps.iter().map(|step| step.view(end)).collect()
    }

    fn effects(&self) -> Vec<Effect> {
        self.intent.effects(&self.steps, self.end())
    }

    /// The workflow completed, or was a cloud-only turn, of which the robot has nothing to say.
    fn is_finished(&self) -> bool {
        let is_cloud_only = self.planned && self.steps.is_empty();
        self.end().map_or(is_cloud_only, |end| end.name == EventName::WorkflowCompleted)
    }

    fn is_achieved(&self) -> bool {
        self.effects().iter().all(|effect| effect.proven)
    }
}

fn plan_of(sent: &Sent) -> Option<&Plan> {
    match &sent.message {
        CloudMessage::DeviceTaskRequests(plan) => Some(plan),
        _ => None,
    }
}

fn asks_user(event: &TaskEvent) -> bool {
    event.failure_reason.as_ref().is_some_and(|reason| reason.replan_action == "ask_user")
}
