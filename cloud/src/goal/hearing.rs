//! The facts that a goal takes from receipts, events, signals and statuses.

use std::mem::take;

use a1_bridge::contract::{
    CloudMessage, DeviceSignal, EventName, Hello, ReasonCode, Receipt, ReceiptStatus, TaskEvent,
    Upstream, WorkflowState, WorkflowStatus,
};

use super::Goal;
use crate::commands::Unanswered;
use crate::intent::Change;
use crate::presence::Presence;
use crate::step::Step;
use crate::supervisor::Spoken;
use crate::{Command, Incoming, signals};

impl Goal {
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
}
