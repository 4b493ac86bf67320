//! The cloud's record of one robot, and what it owes that robot.

use std::collections::{HashSet, VecDeque};

use a1_bridge::contract::{
    Ack, CloudMessage, Control, Fields, Hello, Query, Receipt, StatusReport, Upstream,
    WorkflowStatus,
};
use serde::Serialize;
use serde_json::Value;

use super::goal::{Goal, Sent};
use super::intent::Intent;

/// A plan that waited longer than this for its robot would come as a surprise.
const PLAN_LIFETIME_MS: u64 = 120_000;
const REFRESH_EVERY_MS: u64 = 500;
const KEPT_ENTRIES: usize = 1000;
const KEPT_FINGERPRINTS: usize = 10_000;
const KEPT_GOALS: usize = 100;

/// One line of a robot's timeline.
#[derive(Clone, Debug, Serialize)]
pub struct Entry {
    /// Counts from 1.
    pub number: u64,
    /// The cloud's wall clock.
    pub at_ms: u64,
    pub workflow_id: Option<String>,
    #[serde(flatten)]
    pub record: Record,
}

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "kind", content = "message", rename_all = "snake_case")]
pub enum Record {
    /// Commanded without a link. It is sent after the next `hello`.
    Queued(CloudMessage),
    Sent(CloudMessage),
    Heard(Upstream),
    /// An event or a signal that this cloud cannot read, as a newer bridge may send.
    Unknown(Value),
    Disconnected,
}

/// Takes what a bridge sends and what a person commands, and has messages ready in return.
#[derive(Default)]
pub struct Robot {
    /// When the present connection said `hello`.
    pub connected_at_ms: Option<u64>,
    pub hello: Option<Hello>,
    pub context: Option<Fields>,
    /// When `context` arrived.
    pub context_at_ms: Option<u64>,
    pub status: Option<StatusReport>,
    /// When `status` arrived.
    pub status_at_ms: Option<u64>,
    /// Oldest first.
    pub goals: Vec<Goal>,
    /// Oldest first.
    pub timeline: VecDeque<Entry>,
    /// Events and signals that arrived again.
    pub repeats: u64,
    fingerprints: HashSet<String>,
    fingerprint_order: VecDeque<String>,
    unanswered: Vec<(String, CloudMessage)>,
    /// The commands that wait for a link, each with its workflow.
    queued: Vec<(Option<String>, CloudMessage)>,
    outgoing: Vec<CloudMessage>,
    last_issued_ms: u64,
    refreshed_at_ms: u64,
}

impl Robot {
    pub fn goal(&self, workflow_id: &str) -> Option<&Goal> {
        self.goals.iter().find(|goal| goal.workflow_id() == workflow_id)
    }

    /// Sends a query once, or a command until it has its receipt, and gives its `request_id`.
    ///
    /// A command gets the `request_id`, `issued_at_ms` and `expires_at_ms` that it lacks.
    pub fn send(&mut self, mut message: CloudMessage, intent: Intent, now_ms: u64) -> String {
        use CloudMessage::*;

        self.last_issued_ms = now_ms.max(self.last_issued_ms + 1);
        let (workflow_id, request_id, issued_at_ms) = match &mut message {
            DeviceTaskRequests(plan) => {
                plan.expires_at_ms.get_or_insert(now_ms + PLAN_LIFETIME_MS);
                let id = plan.workflow_id().map(str::to_owned);
                (id, &mut plan.request_id, &mut plan.issued_at_ms)
            }
            CancelWorkflow(it) | PauseWorkflow(it) | ResumeWorkflow(it) | SpeakerUpdate(it) => {
                (Some(it.cloud_workflow_id.clone()), &mut it.request_id, &mut it.issued_at_ms)
            }
            GetContext(_) | GetStatus(_) | Ack(_) => {
                self.outgoing.push(message);
                return String::new();
            }
        };
        issued_at_ms.get_or_insert(self.last_issued_ms);
        let request_id = request_id.get_or_insert(format!("r{}", self.last_issued_ms)).clone();
        if let Some(id) = &workflow_id {
            let sent = Sent { request_id: request_id.clone(), message: message.clone(), intent };
            self.goal_mut(id).sent(sent);
        }
        if self.connected_at_ms.is_some() {
            self.record(workflow_id, Record::Sent(message.clone()), now_ms);
        } else {
            self.record(workflow_id.clone(), Record::Queued(message.clone()), now_ms);
            self.queued.push((workflow_id, message.clone()));
        }
        self.unanswered.push((request_id.clone(), message.clone()));
        self.outgoing.push(message);
        request_id
    }

    /// Records a message and then acknowledges it. False for a repeat.
    pub fn hear(&mut self, message: &Upstream, now_ms: u64) -> bool {
        let fingerprint = match message {
            Upstream::TaskEvent(event) => &event.event_fingerprint,
            Upstream::DeviceSignal(signal) => &signal.event_fingerprint,
            _ => return self.reduce(message, now_ms),
        };
        self.record_once(fingerprint, |robot| _ = robot.reduce(message, now_ms))
    }

    /// Records and acknowledges whatever has a fingerprint, or the bridge would send it for ever.
    pub fn hear_unknown(&mut self, message: Value, now_ms: u64) {
        let text = |field: &str| message[field].as_str().map(str::to_owned);
        let Some(fingerprint) = text("event_fingerprint") else { return };
        let workflow_id = text("cloud_workflow_id");
        self.record_once(&fingerprint, |robot| {
            robot.record(workflow_id, Record::Unknown(message), now_ms)
        });
    }

    /// False for a repeat, which is acknowledged too: the first acknowledgement was lost.
    fn record_once(&mut self, fingerprint: &str, record: impl FnOnce(&mut Self)) -> bool {
        let is_new = self.remember(fingerprint);
        if is_new {
            record(self);
        } else {
            self.repeats += 1;
        }
        let ack = Ack { event_fingerprints: vec![fingerprint.to_owned()] };
        self.outgoing.push(CloudMessage::Ack(ack));
        is_new
    }

    /// Closes a workflow's open decision without a command.
    pub fn dismiss_decision(&mut self, workflow_id: &str) {
        if self.goal(workflow_id).is_some() {
            self.goal_mut(workflow_id).dismiss_decision();
        }
    }

    /// Asks for the context and the status, unless it has just done so.
    pub fn refresh(&mut self, now_ms: u64) {
        if now_ms.abs_diff(self.refreshed_at_ms) >= REFRESH_EVERY_MS {
            self.refreshed_at_ms = now_ms;
            self.outgoing.push(CloudMessage::GetContext(Query::default()));
            self.outgoing.push(CloudMessage::GetStatus(Query::default()));
        }
    }

    /// Has every command without a receipt ready again.
    pub fn repeat_commands(&mut self) {
        self.outgoing.extend(self.unanswered.iter().map(|(_, command)| command.clone()));
    }

    /// What to send now. Without a link it can be thrown away, since `hello` brings commands back.
    pub fn take_outgoing(&mut self) -> Vec<CloudMessage> {
        std::mem::take(&mut self.outgoing)
    }

    pub fn disconnected(&mut self, now_ms: u64) {
        self.connected_at_ms = None;
        self.record(None, Record::Disconnected, now_ms);
    }

    fn reduce(&mut self, message: &Upstream, now_ms: u64) -> bool {
        let heard = || Record::Heard(message.clone());
        match message {
            Upstream::Hello(hello) => {
                self.connected_at_ms.get_or_insert(now_ms);
                self.hello = Some(hello.clone());
                self.note_workflows(&hello.workflows);
                let brief = Hello { capabilities: Vec::new(), ..hello.clone() };
                self.record(None, Record::Heard(Upstream::Hello(brief)), now_ms);
                for (workflow_id, command) in std::mem::take(&mut self.queued) {
                    self.record(workflow_id, Record::Sent(command), now_ms);
                }
                self.repeat_commands();
            }
            Upstream::Receipt(receipt) => {
                if !self.settle(receipt) {
                    return false;
                }
                self.record(receipt.cloud_workflow_id.clone(), heard(), now_ms);
            }
            Upstream::TaskEvent(event) => {
                // The context has probably changed, so the next refresh should not wait.
                self.refreshed_at_ms = 0;
                let id = &event.cloud_workflow_id;
                self.record(Some(id.clone()), heard(), now_ms);
                let goal = self.goal_mut(id);
                goal.event(event);
                if goal.give_up_if_over_budget() {
                    let cancel = Control { cloud_workflow_id: id.clone(), ..Control::default() };
                    self.send(CloudMessage::CancelWorkflow(cancel), Intent::default(), now_ms);
                }
            }
            Upstream::DeviceSignal(signal) => {
                self.record(None, heard(), now_ms);
                for id in &signal.cloud_workflow_ids {
                    self.goal_mut(id).signal(signal.signal);
                }
            }
            Upstream::DeviceContext(report) => {
                (self.context, self.context_at_ms) = (Some(report.context.clone()), Some(now_ms));
            }
            Upstream::Status(status) => {
                self.note_workflows(&status.workflows);
                (self.status, self.status_at_ms) = (Some(status.clone()), Some(now_ms));
            }
        }
        true
    }

    /// False for a second receipt to one command.
    fn settle(&mut self, receipt: &Receipt) -> bool {
        let Some(request_id) = &receipt.request_id else { return true };
        let Some(index) = self.unanswered.iter().position(|(id, _)| id == request_id) else {
            return false;
        };
        self.unanswered.remove(index);
        self.goals.iter_mut().any(|goal| goal.receipt(receipt));
        true
    }

    fn note_workflows(&mut self, workflows: &[WorkflowStatus]) {
        for workflow in workflows {
            self.goal_mut(&workflow.cloud_workflow_id).status(workflow);
        }
    }

    /// A workflow that this cloud did not start, or has forgotten, gets a goal too.
    fn goal_mut(&mut self, workflow_id: &str) -> &mut Goal {
        let known = self.goals.iter().position(|goal| goal.workflow_id() == workflow_id);
        let index = known.unwrap_or_else(|| {
            if self.goals.len() >= KEPT_GOALS {
                let oldest = self.goals.iter().position(|goal| goal.state().is_final());
                self.goals.remove(oldest.unwrap_or(0));
            }
            self.goals.push(Goal::new(workflow_id));
            self.goals.len() - 1
        });
        &mut self.goals[index]
    }

    fn remember(&mut self, fingerprint: &str) -> bool {
        if !self.fingerprints.insert(fingerprint.to_owned()) {
            return false;
        }
        self.fingerprint_order.push_back(fingerprint.to_owned());
        if self.fingerprint_order.len() > KEPT_FINGERPRINTS
            && let Some(oldest) = self.fingerprint_order.pop_front()
        {
            self.fingerprints.remove(&oldest);
        }
        true
    }

    fn record(&mut self, workflow_id: Option<String>, record: Record, at_ms: u64) {
        let number = self.timeline.back().map_or(1, |last| last.number + 1);
        if self.timeline.len() == KEPT_ENTRIES {
            self.timeline.pop_front();
        }
        self.timeline.push_back(Entry { number, at_ms, workflow_id, record });
    }
}
