//! The reducer: from a workflow's commands and events to where its goal stands.
//!
//! Each fact keeps the event with the highest `seq`, and the rest is derived, so the order in
//! which events arrive does not matter. Nothing is concluded while one is missing.

use std::collections::BTreeMap;
use std::mem::take;

use a1_bridge::contract::{
    CloudMessage, DeviceSignal, EventName, Hello, Query, ReasonCode, Receipt, ReceiptStatus,
    StepRequest, StepState, TaskEvent, Upstream, WorkflowState, WorkflowStatus,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::commands::{Command, Commands, Unanswered};
use crate::intent::{Change, Wish};
use crate::jobs::Standing;
use crate::order::Order;
use crate::presence::Presence;
use crate::signals::{self, Signals};
use crate::step::Step;
use crate::steps::Steps;
use crate::supervisor::Spoken;
use crate::{Decision, GoalState, GoalView, Incoming, remainder};

/// How many decisions of one goal may be answered with a replan.
pub const REPLAN_BUDGET: u32 = 3;

/// What the user delegated, followed through one workflow.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Goal {
    workflow_id: String,
    wish: Wish,
    commands: Commands,
    order: Order,
    events: u64,
    presence: Presence,
    /// The robot accepted a plan from this cloud.
    planned: bool,
    paused: bool,
    rejection: Option<Receipt>,
    steps: Steps,
    step_results: BTreeMap<String, Value>,
    /// The latest event that names no step.
    own_event: Option<TaskEvent>,
    decided_through_seq: u64,
    signals: Signals,
    /// Set once a planner's plan is accepted. The Supervisor then looks after it.
    spoken: Option<Spoken>,
    planner_calls: u32,
    replans_used: u32,
    /// Those that were refused, or that brought something new.
    plans_answered: u32,
    gave_up_on: Option<TaskEvent>,
    /// The robot accepted a cancel. A finished workflow has no event to say so.
    cancelled: bool,
}

impl Goal {
    pub fn new(workflow_id: &str) -> Self {
        Self { workflow_id: workflow_id.to_owned(), ..Self::default() }
    }

    pub fn workflow_id(&self) -> &str {
        &self.workflow_id
    }

    /// Gives the command's `request_id`. [`Self::take_due`] has the message.
    pub fn send(&mut self, mut command: Command, now_ms: u64) -> String {
        if let Some(spoken) = &self.spoken {
            command.cut_results(spoken, &self.steps);
        }
        self.rejection = None;
        let answers_decision = self.decision().is_some();
        self.commands.issue(command, self.order.highest(), answers_decision, now_ms)
    }

    /// For a command that goes in a `reply`. Gives it as the reply should hold it.
    pub fn send_in_reply(
        &mut self,
        command: Command,
        asked_at_ms: u64,
        now_ms: u64,
    ) -> Option<CloudMessage> {
        self.send(command, asked_at_ms);
        self.commands.hand_to_reply(now_ms)
    }

    pub fn note_planner_calls(&mut self, calls: u32) {
        self.planner_calls += calls;
    }

    /// False for a repeat, and for a receipt to none of its commands.
    pub fn hear(&mut self, message: &Incoming, now_ms: u64) -> bool {
        let mut is_news = true;
        match message {
            Incoming::Known(Upstream::Receipt(receipt)) => is_news = self.receipt(receipt),
            Incoming::Known(Upstream::TaskEvent(event)) => is_news = self.event(event, now_ms),
            Incoming::Known(Upstream::DeviceSignal(signal)) => is_news = self.hear_signal(signal),
            Incoming::Known(Upstream::Hello(hello)) => self.hello(hello),
            Incoming::Known(Upstream::Status(status)) if status.cloud_workflow_id.is_none() => {
                self.status(&status.workflows)
            }
            Incoming::Known(
                Upstream::Status(_)
                | Upstream::DeviceContext(_)
                | Upstream::Turn(_)
                | Upstream::Recording(_),
            ) => {}
            Incoming::Unknown(fields) => {
                let numbered = fields["seq"].as_u64().zip(message.fingerprint());
                is_news = numbered.is_some_and(|(seq, it)| self.place(seq, it, now_ms).is_some());
            }
        }
        self.give_up_if_over_budget(now_ms);
        is_news
    }

    /// Lets time pass, and gives the commands to send now.
    pub fn take_due(&mut self, now_ms: u64) -> Vec<CloudMessage> {
        if self.order.waits_until_ms().is_some_and(|until| until <= now_ms) {
            self.order.stop_waiting();
        }
        self.presence.pass_time(now_ms);
        self.give_up_if_over_budget(now_ms);
        let mut due = self.commands.take_due(now_ms);
        if self.presence.take_question(now_ms) {
            due.push(CloudMessage::GetStatus(Query::default()));
        }
        due
    }

    /// For a new connection: every command without a receipt is due.
    pub fn repeat_commands(&mut self) {
        self.commands.make_due();
    }

    /// When [`Self::take_due`] next has something to do.
    pub fn due_at_ms(&self) -> Option<u64> {
        let doubt = self.presence.due_at_ms();
        [self.commands.due_at_ms(), self.order.waits_until_ms(), doubt].into_iter().flatten().min()
    }

    /// Nothing was ever sent or heard, as after a receipt to an unknown command. Do not store it.
    pub fn is_blank(&self) -> bool {
        self.presence == Presence::Unseen && !self.commands.has_issued()
    }

    /// While it has, no other goal of the robot should start motion by itself.
    pub fn has_unanswered_stop(&self) -> bool {
        self.commands.iter().any(Command::has_safety_stop)
    }

    /// The commands that have no receipt yet, oldest first.
    pub fn unanswered(&self) -> impl Iterator<Item = &CloudMessage> {
        self.commands.iter().map(|command| &command.message)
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

    /// Whether a new connection concerns it.
    pub fn is_open(&self) -> bool {
        !self.commands.is_empty() || !self.is_over()
    }

    /// A held workflow stays held, so its decision cannot be dismissed.
    pub fn dismiss_decision(&mut self) {
        self.signals.close();
        if self.end().is_some() {
            self.decided_through_seq = self.order.highest();
        }
    }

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

    /// What the user's code is owed turns on these too.
    pub(crate) fn standing(&self) -> Standing {
        let is_superseded = self.commands.iter().any(Command::is_cancel)
            || self.commands.plans().any(|it| it.replan);
        Standing {
            is_superseded,
            is_cancelled: self.cancelled,
            plans_answered: self.plans_answered,
        }
    }

    /// Whether a planner's plan is in it.
    pub fn is_spoken(&self) -> bool {
        self.spoken.is_some()
    }

    pub(crate) fn spoken(&self) -> Option<&Spoken> {
        self.spoken.as_ref()
    }

    pub(crate) fn steps(&self) -> impl Iterator<Item = &Step> {
        self.steps.iter()
    }

    /// The one that is still open.
    pub(crate) fn signal(&self) -> Option<&DeviceSignal> {
        self.signals.open().filter(|_| self.end().is_none())
    }

    /// No event is awaited, and every command has its receipt.
    pub(crate) fn is_settled(&self) -> bool {
        self.order.waits_until_ms().is_none() && self.commands.is_empty()
    }

    fn receipt(&mut self, receipt: &Receipt) -> bool {
        let is_its = |it: &Unanswered| Some(&it.request_id) == receipt.request_id.as_ref();
        let Some(answered) = self.commands.take(is_its) else { return false };
        if receipt.status == ReceiptStatus::Rejected {
            // Or a planner that keeps making a bad plan would be called for ever.
            let is_replan = answered.command.plan().is_some_and(|plan| plan.replan);
            self.replans_used += u32::from(is_replan && answered.answers_decision);
            self.plans_answered += u32::from(answered.command.plan().is_some());
            self.rejection = Some(receipt.clone());
        } else {
            if receipt.status == ReceiptStatus::Accepted && self.starts_afresh(&answered.command) {
                let (commands, plans_answered) = (take(&mut self.commands), self.plans_answered);
                *self = Self { commands, plans_answered, ..Self::new(&self.workflow_id) };
            }
            self.accept(answered);
        }
        true
    }

    /// A robot accepts a step twice, or under a used id, only if it has forgotten the workflow.
    fn starts_afresh(&self, command: &Command) -> bool {
        let steps = command.steps();
        let is_repeat = !steps.is_empty()
            && command.plan().is_some_and(|plan| !plan.replan && plan.step_results.is_empty())
            && steps.iter().all(|step| self.steps.is_planned(step))
            && (self.is_over() || self.presence != Presence::Known);
        !command.has_safety_stop()
            && (is_repeat || steps.iter().any(|it| self.steps.contradict(it)))
    }

    fn accept(&mut self, Unanswered { command, after_seq, answers_decision, .. }: Unanswered) {
        match &command.message {
            CloudMessage::DeviceTaskRequests(plan) => {
                let is_news = self.admit(&command);
                self.cancelled &= !is_news;
                self.plans_answered += u32::from(is_news);
                if is_news && plan.replan {
                    self.replans_used += u32::from(answers_decision);
                    self.decided_through_seq = after_seq;
                    self.signals.close();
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
    }

    /// False if the plan brought nothing new.
    fn admit(&mut self, command: &Command) -> bool {
        let Some(plan) = command.plan() else { return false };
        (self.presence, self.planned) = (Presence::Known, true);
        let change = match plan.replan {
            false => Change::Extension,
            // "Yes" to a second question is another wish than "yes" to the first.
            true if command.spoken.is_some() && command.intent.utterance.is_some() => {
                Change::NewWish
            }
            true if self.wish.differs_from(&command.intent) => Change::NewWish,
            true => Change::Retry,
        };
        if change == Change::NewWish {
            self.steps.release_all();
        }
        if let Some(Spoken { speaker_policy, cloud_steps }) = command.spoken.clone() {
            let spoken = self.spoken.get_or_insert_default();
            spoken.speaker_policy = speaker_policy;
            spoken.cloud_steps.extend(cloud_steps);
        }
        let steps = command.steps();
        let is_news = steps.is_empty() || !steps.iter().all(|step| self.steps.is_planned(step));
        if plan.replan && is_news {
            self.steps.retire_all_but(&steps);
        }
        let incidental = self.wish.names_effects(&command.intent, change);
        for step in steps {
            self.steps.add(Step { dispensable: change == Change::Retry, incidental, ..step });
        }
        for (id, result) in &plan.step_results {
            self.steps.newest(id).given = true;
            self.step_results
                .insert(id.clone(), command.whole_results.get(id).unwrap_or(result).clone());
        }
        self.wish.update(command.intent.clone(), change, &mut self.steps);
        is_news
    }

    fn place(&mut self, seq: u64, fingerprint: &str, now_ms: u64) -> Option<u64> {
        // The start of a workflow that this cloud does not know went to another, or has expired.
        let is_adopted = self.events == 0 && !self.planned && self.commands.is_empty();
        let place = self.order.place(seq, fingerprint, now_ms)?;
        if is_adopted {
            self.order.stop_waiting();
        }
        (self.presence, self.events) = (Presence::Known, self.events + 1);
        Some(place)
    }

    fn event(&mut self, event: &TaskEvent, now_ms: u64) -> bool {
        let Some(seq) = self.place(event.seq, &event.event_fingerprint, now_ms) else {
            return false;
        };
        let event = TaskEvent { seq, ..event.clone() };
        let Some(id) = &event.cloud_step_id else {
            if self.own_event.as_ref().is_none_or(|latest| latest.seq < seq) {
                self.own_event = Some(event);
            }
            return true;
        };
        // A step's event shows that its plan was accepted, even if the receipt was lost.
        let is_its_first = |step: &Step| {
            step.id == *id && step.plan_id == event.plan_id && !self.steps.is_planned(step)
        };
        if let Some(plan) = self.commands.take(|it| it.command.steps().iter().any(is_its_first)) {
            self.accept(plan);
        }
        let step = self.steps.of_event(id, &event);
        step.event(&event);
        if let (EventName::Completed, Some(result), false) = (event.name, &event.result, step.given)
        {
            self.step_results.insert(id.clone(), result.clone().into());
        }
        true
    }

    fn hear_signal(&mut self, signal: &DeviceSignal) -> bool {
        self.presence = Presence::Known;
        let matters = self.spoken.is_none() || signals::concerns(signal, &self.steps);
        self.signals.hear(signal, matters)
    }

    fn hello(&mut self, hello: &Hello) {
        if self.presence == Presence::Known && !self.is_over() {
            self.presence = Presence::Unlisted;
        }
        self.status(&hello.workflows);
        self.commands.make_due();
    }

    fn status(&mut self, workflows: &[WorkflowStatus]) {
        let is_its = |it: &&WorkflowStatus| it.cloud_workflow_id == self.workflow_id;
        let Some(status) = workflows.iter().find(is_its) else { return };
        self.presence = Presence::Known;
        if status.state != WorkflowState::Held {
            self.paused = status.state == WorkflowState::Paused;
        }
        // Until the receipt, it cannot be told which try a state is about.
        if self.commands.plans().next().is_none() {
            for step in &status.steps {
                self.steps.newest(&step.cloud_step_id).polled = Some(step.state);
            }
        }
    }

    /// A workflow that is held when no replan is left is cancelled.
    fn give_up_if_over_budget(&mut self, now_ms: u64) {
        if self.end().is_some() || self.replans_used < REPLAN_BUDGET || self.gave_up_on.is_some() {
            return;
        }
        self.gave_up_on = self.hold().cloned();
        if self.gave_up_on.is_some() {
            let cancel = Command::cancel(&self.workflow_id);
            self.commands.issue(cancel, self.order.highest(), false, now_ms);
        }
    }

    /// A completed workflow opens again when it is extended.
    fn end(&self) -> Option<&TaskEvent> {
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
    fn hold(&self) -> Option<&TaskEvent> {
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

    pub(crate) fn is_over(&self) -> bool {
        self.is_finished() || self.state().is_final()
    }

    fn is_achieved(&self) -> bool {
        self.wish.effects(&self.steps, self.end()).iter().all(|effect| effect.proven)
    }
}

fn asks_user(event: &TaskEvent) -> bool {
    event.failure_reason.as_ref().is_some_and(|reason| reason.replan_action == "ask_user")
}
