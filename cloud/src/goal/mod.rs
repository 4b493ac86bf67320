//! The reducer: from a workflow's commands and events to where its goal stands.
//!
//! Each fact keeps the event with the highest `seq`, and the rest is derived, so the order in
//! which events arrive does not matter. Nothing is concluded while one is missing.

mod hearing;
mod state;

use std::collections::BTreeMap;

use a1_bridge::contract::{CloudMessage, DeviceSignal, Query, Receipt, TaskEvent};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Command;
use crate::commands::Commands;
use crate::intent::Wish;
use crate::order::Order;
use crate::presence::Presence;
use crate::signals::Signals;
use crate::step::Step;
use crate::steps::Steps;
use crate::supervisor::Spoken;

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

    /// A cancel or a replan has no receipt yet.
    pub(crate) fn is_superseded(&self) -> bool {
        self.commands.iter().any(Command::is_cancel) || self.commands.plans().any(|it| it.replan)
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.cancelled
    }

    pub(crate) fn plans_answered(&self) -> u32 {
        self.plans_answered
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
}
