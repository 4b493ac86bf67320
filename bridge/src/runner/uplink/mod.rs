//! What goes to the cloud: answers, which are sent once, and events, which are stored.

mod answers;
mod counters;
mod description;
mod history;
mod loops;
mod outbox;
mod report;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use counters::Trouble;
pub use description::describe;
pub use history::{Overview, RecentDrop, RecentEvent};
pub use outbox::OutboxCounts;

use self::answers::Answers;
use self::counters::Tally;
use self::description::Descriptions;
use self::history::History;
use self::outbox::{Outbox, Weight};
use super::environment::{Environment, Urgency};
use super::model::{News, Workflow, Workflows};
use super::persist::events::Previous;
use super::{Outgoing, Output};
use crate::contract::{
    DeviceSignal, DropReason, EventName, Evidence, Fields, Query, Receipt, ReceiptStatus,
    Rejection, Signal, TaskEvent, TaskIds, Upstream, WorkflowState,
};
use crate::digest::digest;
use crate::store::Storage;

#[derive(Serialize, Deserialize)]
pub struct Uplink {
    pub outbox: Outbox,
    pub answers: Answers,
    pub history: History,
    pub descriptions: Descriptions,
    /// Empty between turns.
    #[serde(skip)]
    local_receipts: Vec<Output>,
}

/// The way that a command came, which its receipt goes back.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum Via {
    #[default]
    Link,
    HandOver {
        ticket: u64,
    },
    Reply {
        reply: u64,
        place: usize,
    },
}

/// Where a command came from, and what its receipt says besides the verdict.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Origin {
    pub via: Via,
    pub request_id: Option<String>,
    pub workflow_id: Option<String>,
    pub traceparent: Option<String>,
    pub ignored_fields: Vec<String>,
    /// A stop in it has taken effect.
    pub has_stopped: bool,
    /// It is a plan with `issued_at_ms`, so later plans can be put in order with it.
    pub is_dated: bool,
}

impl Uplink {
    pub fn new(nonce: u64, counts: OutboxCounts, state_lost: bool, env: &Environment) -> Self {
        Self {
            outbox: Outbox::new(nonce, counts),
            answers: Answers::new(state_lost),
            history: History { tally: Tally::new(env.clock.wall.0), ..History::default() },
            descriptions: Descriptions::default(),
            local_receipts: Vec::new(),
        }
    }

    pub fn connect(&mut self, env: &mut Environment) {
        self.history.tally.note_connection();
        self.answers.connect(env);
        self.outbox.end_sending(env.clock.now);
    }

    pub fn disconnect(&mut self, env: &Environment) {
        self.answers.disconnect();
        self.outbox.end_sending(env.clock.now);
    }

    /// The frame does not say which message failed, so all that may have is sent again.
    pub fn note_gateway_error(&mut self, said: &str, env: &Environment) {
        let now = env.clock.now;
        let jitter_percent =
            digest(&format!("{} {}", self.outbox.next_fingerprint(), now.0).into()) % 100;
        if self.answers.repeat_hello(now, jitter_percent) {
            log::warn!("the gateway reported an error: {said:?}");
        }
        self.outbox.note_gateway_error(now, jitter_percent);
    }

    pub fn acknowledge(
        &mut self,
        fingerprints: &[String],
        env: &mut Environment,
        storage: &dyn Storage,
    ) {
        for fingerprint in fingerprints {
            self.outbox.acknowledge(fingerprint, env, storage);
        }
    }

    pub fn end_commit(&mut self, env: &Environment) {
        self.outbox.end_commit(&env.writes);
    }

    /// `waits_on` is the workflow, if the command gave it something to start.
    pub fn accept(
        &mut self,
        origin: Origin,
        status: ReceiptStatus,
        waits_on: Option<&Workflow>,
        env: &Environment,
    ) {
        let mut receipt = report::receipt(&origin, status);
        let state = waits_on.map(|workflow| report::status(workflow).state);
        receipt.workflow_state = state.filter(|state| *state != WorkflowState::Running);
        self.send_receipt(origin, receipt, env);
    }

    /// For a command about the robot itself. One that changed it is part of no loop, so its
    /// receipt is sent even if it has no id.
    pub fn accept_for_robot(&mut self, origin: Origin, status: ReceiptStatus, env: &Environment) {
        match status {
            ReceiptStatus::Accepted => {
                self.answers.send(&Upstream::Receipt(report::receipt(&origin, status)))
            }
            _ => self.accept(origin, status, None, env),
        }
    }

    pub fn reject(&mut self, origin: Origin, rejection: &Rejection, env: &Environment) {
        let workflow = origin.workflow_id.as_deref().unwrap_or_default();
        log::info!("workflow {workflow:?}: rejected a command ({})", rejection.code);
        self.history.tally.note_rejection(&rejection.code);
        let receipt = report::rejection(&origin, rejection, &env.catalog);
        self.send_receipt(origin, receipt, env);
    }

    fn send_receipt(&mut self, origin: Origin, receipt: Box<Receipt>, env: &Environment) {
        match origin.via {
            Via::Link => self.answers.send_receipt(receipt, env.clock.now),
            Via::HandOver { ticket } => {
                self.local_receipts.push(Output::HandOverReceipt { ticket, receipt })
            }
            Via::Reply { reply, place } => {
                self.answers.send_receipt(receipt.clone(), env.clock.now);
                self.local_receipts.push(Output::ReplyReceipt { reply, place, receipt });
            }
        }
    }

    /// Answers a `get_status` that names a workflow. It does not wait for DeviceAgent's queues.
    pub fn tell_of(
        &mut self,
        query: Query,
        workflow: Option<&Workflow>,
        all: &Workflows,
        env: &Environment,
    ) {
        let listed = workflow.map(|workflow| report::status_in_detail(workflow, env));
        self.answers.send_report(
            query,
            Value::Null,
            listed.into_iter().collect(),
            all,
            &self.history,
            env,
        );
    }

    pub fn note_unreadable(&mut self, env: &Environment) {
        self.history.dropped("", &TaskIds::default(), DropReason::Unreadable, env.clock.wall.0);
    }

    /// Turns what the workflows have to tell into events and log lines.
    pub fn publish(&mut self, all: &mut Workflows, env: &mut Environment) {
        for at in 0..all.live.len() {
            for news in all.live[at].take_news() {
                let workflow = &mut all.live[at];
                match news {
                    News::Transition { step: Some(id), from, to } => {
                        let (workflow, step) = (&workflow.head().id, &workflow[id].spec.id);
                        log::info!("workflow {workflow:?} step {step:?}: {from} -> {to}");
                    }
                    News::Transition { step: None, from, to } => {
                        log::info!("workflow {:?}: {from} -> {to}", workflow.head().id);
                    }
                    News::Stopping => env.writes.want_for_stop(env.clock.now),
                    News::Step { step, is_about_stop } => {
                        if let Some((capability, evidence)) = report::completion(workflow, &step) {
                            self.history.tally.note_completion(&capability.name, evidence);
                        }
                        let event = report::step_event(workflow, step, env);
                        let ends_session = event.name.ends_step()
                            && event.evidence == Some(Evidence::SessionEnded);
                        self.store_event(workflow, event, is_about_stop, env);
                        if ends_session {
                            self.signal(Signal::AppSessionEnded, Fields::new(), all, env);
                        }
                    }
                    News::Closed { closing, is_about_stop } => {
                        self.store_event(
                            workflow,
                            report::last_event(closing, env),
                            is_about_stop,
                            env,
                        );
                    }
                }
            }
        }
    }

    fn store_event(
        &mut self,
        workflow: &mut Workflow,
        mut event: TaskEvent,
        is_about_stop: bool,
        env: &mut Environment,
    ) {
        let wall_ms = env.clock.wall.0;
        let is_an_end = event.name.ends_step()
            || event.name.ends_workflow()
            || event.name == EventName::ActivityEnded;
        if self.outbox.has_backlog() && !is_an_end && !event.requires_cloud_decision {
            let ids = TaskIds { cloud_step_id: event.cloud_step_id, ..TaskIds::default() };
            return self.history.dropped(
                &event.name.to_string(),
                &ids,
                DropReason::Backlog,
                wall_ms,
            );
        }
        let head = workflow.edit_head();
        let unlinked = if head.seq == 0 { Previous::None } else { Previous::Unknown };
        let previous = head.last_event.map_or(unlinked, Previous::At);
        head.seq += 1;
        event.seq = head.seq;
        event.ts_ms = wall_ms;
        event.event_fingerprint = self.outbox.next_fingerprint();
        event.cloud_workflow_id.clone_from(&head.id);
        event.traceparent.clone_from(&head.traceparent);
        if event.cloud_step_id.is_none() {
            event.plan_id = head.plan_ids.last().cloned();
        }
        event.experience_id = event.experience_id.or_else(|| head.experience_id.clone());
        self.history.sent(&event);
        // A step's end waits too: the next step's intent, or the workflow's end, will hurry it.
        let cannot_wait = event.name.ends_workflow() || event.requires_cloud_decision;
        env.writes.want(if cannot_wait { Urgency::Now } else { Urgency::Soon }, env.clock.now);
        let weight = match is_about_stop {
            _ if event.requires_cloud_decision => {
                Weight::Decision { workflow: digest(&head.key.0.as_str().into()) }
            }
            true => Weight::AboutStop,
            false => Weight::Ordinary,
        };
        let text = Upstream::TaskEvent(Box::new(event)).to_json();
        head.last_event = Some(self.outbox.push(text, previous, weight, &mut env.writes));
    }

    pub fn signal(
        &mut self,
        signal: Signal,
        params: Fields,
        all: &Workflows,
        env: &mut Environment,
    ) {
        if self.outbox.has_backlog() {
            return;
        }
        let signal = DeviceSignal {
            event_fingerprint: self.outbox.next_fingerprint(),
            signal,
            params,
            ts_ms: env.clock.wall.0,
            cloud_workflow_ids: all.unfinished_ids(),
        };
        env.writes.want(Urgency::Soon, env.clock.now);
        self.outbox.push(
            Upstream::DeviceSignal(signal).to_json(),
            Previous::None,
            Weight::Ordinary,
            &mut env.writes,
        );
    }

    pub fn advance(&mut self, all: &Workflows, env: &mut Environment, storage: &dyn Storage) {
        self.answers.send_due(all, &self.history, env);
        if self.answers.has_said_hello() {
            self.outbox.begin_sending(env.clock.now);
        }
        self.outbox.advance(env, storage);
    }

    /// Answers go ahead of events, and nothing goes ahead of `hello`.
    pub fn drain(
        &mut self,
        mut link_room: usize,
        env: &mut Environment,
        storage: &dyn Storage,
        outputs: &mut Vec<Output>,
    ) {
        while link_room > 0 && self.answers.has_said_hello() {
            let answer = self.answers.pop().map(|text| Outgoing { text, fingerprint: None });
            let Some(message) = answer.or_else(|| self.outbox.poll(env, storage)) else {
                break;
            };
            link_room = link_room.saturating_sub(message.text.len());
            outputs.push(Output::Upstream(message));
        }
        outputs.append(&mut self.local_receipts);
        outputs.extend(self.outbox.announced.drain(..).map(Output::Announce));
    }

    pub fn overview(&self, all: &Workflows, env: &Environment) -> Overview {
        Overview {
            workflows: all.unfinished().map(report::status_with_steps).collect(),
            outbox_depth: self.outbox.counts().unacknowledged,
            storage_error: env.writes.error().map(ToString::to_string),
            recent_events: self.history.events.iter().cloned().collect(),
            recent_drops: self.history.drops.iter().cloned().collect(),
        }
    }
}
