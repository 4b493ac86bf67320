//! The console's record of one robot: its goals, and a timeline of what was said.

use std::collections::{HashSet, VecDeque};

use a1_bridge::Catalog;
use a1_bridge::contract::{CloudMessage, Fields, Hello, Query, StatusReport, Upstream};
use a1_cloud::{Command, Goal, Incoming, Intent, rooms_in};
use serde::Serialize;
use serde_json::Value;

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

#[derive(Clone, Debug, PartialEq, Serialize)]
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
    outgoing: Vec<CloudMessage>,
    last_issued_ms: u64,
    refreshed_at_ms: u64,
}

impl Robot {
    pub fn goal(&self, workflow_id: &str) -> Option<&Goal> {
        self.goals.iter().find(|goal| goal.workflow_id() == workflow_id)
    }

    /// Sends a command until it has its receipt, and gives its `request_id`. Anything else goes once.
    pub fn send(&mut self, message: CloudMessage, intent: Intent, now_ms: u64) -> String {
        let rooms = self.context.as_ref().and_then(rooms_in).unwrap_or_default();
        let Ok(command) = Command::new(message.clone(), intent, &Catalog::builtin(), &rooms) else {
            self.record(None, Record::Sent(message.clone()), now_ms);
            self.outgoing.push(message);
            return String::new();
        };
        self.last_issued_ms = now_ms.max(self.last_issued_ms + 1);
        let (id, issued_at_ms) = (command.workflow_id().to_owned(), self.last_issued_ms);
        let request_id = self.goal_mut(&id).send(command, issued_at_ms);
        self.send_due(now_ms);
        request_id
    }

    /// Records a message and then acknowledges it. False for a repeat.
    pub fn hear(&mut self, message: &Incoming, now_ms: u64) -> bool {
        let is_repeat = message.fingerprint().is_some_and(|it| !self.remember(it));
        self.repeats += u64::from(is_repeat);
        let is_news = !is_repeat && self.reduce(message, now_ms);
        self.outgoing.extend(message.replies());
        self.send_due(now_ms);
        is_news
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

    /// Has the commands ready that are new, or due again. The timeline shows each once.
    pub fn send_due(&mut self, now_ms: u64) {
        for at in 0..self.goals.len() {
            for command in self.goals[at].take_due(now_ms) {
                if let CloudMessage::GetStatus(_) = command {
                    self.outgoing.push(command);
                    continue;
                }
                let record = match self.connected_at_ms {
                    Some(_) => Record::Sent(command.clone()),
                    None => Record::Queued(command.clone()),
                };
                if !self.timeline.iter().any(|entry| entry.record == record) {
                    self.record(Some(self.goals[at].workflow_id().to_owned()), record, now_ms);
                }
                self.outgoing.push(command);
            }
        }
    }

    /// What to send now. Without a link it can be thrown away, since `hello` brings commands back.
    pub fn take_outgoing(&mut self) -> Vec<CloudMessage> {
        std::mem::take(&mut self.outgoing)
    }

    pub fn disconnected(&mut self, now_ms: u64) {
        self.connected_at_ms = None;
        self.record(None, Record::Disconnected, now_ms);
    }

    fn reduce(&mut self, incoming: &Incoming, now_ms: u64) -> bool {
        let ids = incoming.workflow_ids();
        let is_receipt = matches!(incoming, Incoming::Known(Upstream::Receipt(_)));
        if !is_receipt {
            ids.iter().for_each(|id| _ = self.goal_mut(id));
        }
        let mut is_news = ids.is_empty();
        for goal in &mut self.goals {
            if incoming.is_hello() || ids.contains(&goal.workflow_id()) {
                is_news |= goal.hear(incoming, now_ms);
            }
        }
        let workflow_id = ids.first().map(|id| (*id).to_owned());
        let message = match incoming {
            Incoming::Known(message) => message,
            Incoming::Unknown(message) => {
                self.record(workflow_id, Record::Unknown(message.clone()), now_ms);
                return true;
            }
        };
        let heard = || Record::Heard(message.clone());
        match message {
            Upstream::Hello(hello) => {
                self.connected_at_ms.get_or_insert(now_ms);
                self.hello = Some(hello.clone());
                let brief = Hello { capabilities: Vec::new(), ..hello.clone() };
                self.record(None, Record::Heard(Upstream::Hello(brief)), now_ms);
            }
            Upstream::Receipt(_) if !is_news => return false,
            Upstream::Receipt(_) => self.record(workflow_id, heard(), now_ms),
            Upstream::TaskEvent(_) => {
                // The context has probably changed, so the next refresh should not wait.
                self.refreshed_at_ms = 0;
                self.record(workflow_id, heard(), now_ms);
            }
            Upstream::DeviceSignal(_) => self.record(None, heard(), now_ms),
            Upstream::DeviceContext(report) => {
                (self.context, self.context_at_ms) = (Some(report.context.clone()), Some(now_ms));
            }
            Upstream::Status(status) => {
                (self.status, self.status_at_ms) = (Some(status.clone()), Some(now_ms));
            }
        }
        true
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
