//! The reducer: from a workflow's commands and events to where its goal stands.
//!
//! Each fact keeps the event with the highest `seq`, and the rest is derived, so the order in
//! which events arrive does not matter.

use std::collections::BTreeMap;

use a1_bridge::contract::{
    CloudMessage, EventName, Evidence, Plan, ReasonCode, Receipt, ReceiptStatus, Signal, StepState,
    TaskEvent, WorkflowState, WorkflowStatus,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::step::{Step, StepView};

/// How many decisions of one goal may be answered with a replan.
pub const REPLAN_BUDGET: u32 = 3;

/// The methods that promise an arrival, which only the robot's own observation proves.
const ARRIVALS: [&str; 2] = ["setMoveTo", "returnToStation"];

/// What a plan is for. It stays in the cloud.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Intent {
    /// What the user last asked for.
    pub utterance: Option<String>,
    /// If absent: every step that is neither skipped nor retired.
    pub desired_effects: Option<Vec<DesiredEffect>>,
}

/// Something that the user wants to be true.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DesiredEffect {
    /// The step that brings it about.
    pub step: String,
    /// The evidence that proves it; any, if absent.
    pub evidence: Option<Evidence>,
}

/// A desired effect, and whether it has its evidence.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Effect {
    #[serde(flatten)]
    pub desired: DesiredEffect,
    pub proven: bool,
}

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
    pub decision: Option<Decision>,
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
    gave_up: bool,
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
            (Some(EventName::WorkflowCompleted), _) => {
                let is_achieved = self.effects().iter().all(|effect| effect.proven);
                if is_achieved { GoalState::Completed } else { GoalState::WaitingUser }
            }
            (Some(EventName::WorkflowCancelled), _) if !self.gave_up => GoalState::Cancelled,
            (Some(_), _) => GoalState::Failed,
            _ if !self.admitted && !self.unanswered.is_empty() => GoalState::Candidate,
            _ if !self.admitted && self.rejection.is_some() => GoalState::Rejected,
            // A cancel that came before any plan.
            _ if !self.admitted => GoalState::Cancelled,
            // A cloud-only turn, of which the robot has nothing to say.
            _ if self.planned && self.steps.is_empty() => GoalState::Completed,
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
            decision: self.decision(),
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
                if is_news && plan.replan {
                    self.replans_used += u32::from(answers_decision);
                    (self.decided_through_seq, self.signal) = (after_seq, None);
                }
            }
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
        let is_stuck = self.end().is_none() && self.hold().is_some();
        let gives_up = is_stuck && self.replans_used >= REPLAN_BUDGET && !self.gave_up;
        self.gave_up |= gives_up;
        gives_up
    }

    /// False if the plan brought nothing new.
    fn admit(&mut self, plan: &Plan, intent: Intent) -> bool {
        (self.admitted, self.planned) = (true, true);
        self.intent.utterance = intent.utterance.or(self.intent.utterance.take());
        self.intent.desired_effects = intent.desired_effects.or(self.intent.desired_effects.take());

        let main = plan.device_task_requests.iter().map(|request| (request, false));
        let requests = main.chain(plan.compensation.iter().map(|request| (request, true)));
        let steps: Vec<Step> = requests
            .map(|(request, compensation)| Step {
                id: request.id().unwrap_or_default().to_owned(),
                plan_id: request.plan_id.clone().or(plan.plan_id.clone()),
                request: Some(request.clone()),
                compensation,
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
                Some(old) => old.request = new.request,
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
        let mut steps = self.step_views();
        steps.retain(|step| !step.retired && !step.compensation);
        let implied = |step: &StepView| {
            let is_arrival = step.method.as_deref().is_some_and(|it| ARRIVALS.contains(&it));
            DesiredEffect {
                step: step.id.clone(),
                evidence: is_arrival.then_some(Evidence::Physical),
            }
        };
        let desired = self.intent.desired_effects.clone().unwrap_or_else(|| {
            steps.iter().filter(|step| step.state != StepState::Skipped).map(implied).collect()
        });
        let judge = |desired: DesiredEffect| {
            let found = steps.iter().find(|step| step.id == desired.step);
            let proven = found.and_then(|step| step.evidence).is_some_and(|found| {
                found == Evidence::Physical || desired.evidence.is_none_or(|it| it == found)
            });
            Effect { desired, proven }
        };
        desired.into_iter().map(judge).collect()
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
