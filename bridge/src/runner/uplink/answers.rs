//! `hello`, and the answers to `get_context` and `get_status`.

use std::collections::VecDeque;

use serde_json::Value;

use crate::contract::{
    CONTRACT_VERSION, CallArgs, CapabilityOffer, ContextReport, Hello, StatusReport, Upstream,
    json_len, limits,
};
use crate::runner::CloudIntentWorkflowRunner;
use crate::runner::ledger::Urgency;
use crate::runner::port::Purpose;

/// How long `hello` waits for DeviceAgent to say what it has.
const HELLO_GRACE_MS: u64 = 1_000;
/// A cloud that asks and never reads loses answers, and asks again.
const QUEUE_BYTES: usize = 512 * 1024;
const OPEN_QUERIES: usize = 256;
const QUEUES_BYTES: usize = 16 * 1024;

/// What one connection is owed.
#[derive(Default)]
pub struct Answers {
    pub is_connected: bool,
    /// While `hello` is unsent: when it stops waiting for DeviceAgent.
    pub hello_by: Option<u64>,
    /// The first call whose context is new enough to follow `hello`.
    pub hello_context: u64,
    offered: Vec<CapabilityOffer>,
    /// The cloud's context came before DeviceAgent's did.
    owes_context: bool,
    queue: VecDeque<String>,
    queue_bytes: usize,
    /// Request ids, with the first call whose answer is new enough for each.
    context_queries: Vec<(Option<String>, u64)>,
    status_queries: Vec<Option<String>>,
}

impl Answers {
    pub fn connected(now: u64) -> Self {
        Self { is_connected: true, hello_by: Some(now + HELLO_GRACE_MS), ..Self::default() }
    }

    pub fn send(&mut self, message: &Upstream) {
        if self.is_connected && self.queue_bytes < QUEUE_BYTES {
            let text = message.to_json();
            self.queue_bytes += text.len();
            self.queue.push_back(text);
        }
    }

    pub fn poll(&mut self) -> Option<String> {
        self.queue.pop_front().inspect(|text| self.queue_bytes -= text.len())
    }
}

impl CloudIntentWorkflowRunner {
    pub(in crate::runner) fn ask_context(&mut self, request_id: Option<String>) {
        if self.answers.context_queries.len() < OPEN_QUERIES {
            let from = self.env.port.next_id;
            self.env.want_context(from);
            self.answers.context_queries.push((request_id, from));
        }
    }

    pub(in crate::runner) fn ask_status(&mut self, request_id: Option<String>) {
        if self.answers.status_queries.len() < OPEN_QUERIES {
            self.answers.status_queries.push(request_id);
        }
        if self.env.port.is_connected() && !self.env.port.is_asking(&Purpose::Queues, 0) {
            self.env.call(CallArgs::GetQueueStatus {}, Purpose::Queues, false);
        }
    }

    pub(in crate::runner) fn answer_status(&mut self, queues: Value) {
        let queues = if json_len(&queues) <= QUEUES_BYTES { queues } else { Value::Null };
        for request_id in std::mem::take(&mut self.answers.status_queries) {
            let mut report = StatusReport {
                request_id,
                queues: queues.clone(),
                workflows: self.statuses(true),
                truncated: false,
                dropped_events: self.env.history.drop_counts.clone(),
            };
            let mut excess = json_len(&report).saturating_sub(limits::MESSAGE_BYTES - 64);
            while let Some(longest) = report
                .workflows
                .iter_mut()
                .max_by_key(|it| it.steps.len())
                .filter(|it| excess > 0 && !it.steps.is_empty())
            {
                excess = excess.saturating_sub(json_len(&std::mem::take(&mut longest.steps)));
                report.truncated = true;
            }
            self.answers.send(&Upstream::Status(report));
        }
    }

    /// Sends whatever no longer has to wait for DeviceAgent.
    pub(in crate::runner) fn answer_due(&mut self) {
        let port = &self.env.port;
        let is_ready = port.is_ready() && self.env.has_context(self.answers.hello_context);
        let is_absent = !port.is_connected();
        if self
            .answers
            .hello_by
            .is_some_and(|by| is_ready || (is_absent && port.was_tried) || by <= self.env.now)
        {
            let earlier = std::mem::take(&mut self.answers.queue);
            (self.answers.hello_by, self.answers.owes_context) = (None, !is_ready);
            self.send_hello(self.offers());
            self.send_context(None);
            self.answers.queue.extend(earlier);
        }
        if self.answers.hello_by.is_none()
            && is_ready
            && std::mem::take(&mut self.answers.owes_context)
        {
            self.send_context(None);
        }
        for (request_id, from) in std::mem::take(&mut self.answers.context_queries) {
            match is_absent || self.env.has_context(from) {
                true => self.send_context(request_id),
                false => self.answers.context_queries.push((request_id, from)),
            }
        }
        if is_absent && !self.answers.status_queries.is_empty() {
            self.answer_status(Value::Null);
        }
    }

    /// A DeviceAgent that came late, or was updated, may have other methods than were offered.
    pub(in crate::runner) fn correct_hello(&mut self) {
        if self.answers.is_connected && self.answers.hello_by.is_none() {
            let offers = self.offers();
            if offers != self.answers.offered {
                self.send_hello(offers);
            }
        }
    }

    fn send_hello(&mut self, capabilities: Vec<CapabilityOffer>) {
        self.answers.offered.clone_from(&capabilities);
        let hello = Hello {
            device_id: self.env.config.device_id.clone(),
            contract_version: CONTRACT_VERSION.to_owned(),
            bridge_version: env!("CARGO_PKG_VERSION").to_owned(),
            capabilities,
            workflows: self.statuses(false),
            state_lost: self.state_lost,
        };
        if std::mem::take(&mut self.env.meta.state_lost) {
            self.env.ledger.want(Urgency::Lazy, self.env.now);
        }
        // Nothing may go before `hello`, however full the queue is.
        let text = Upstream::Hello(hello).to_json();
        self.answers.queue_bytes += text.len();
        self.answers.queue.push_back(text);
    }

    fn send_context(&mut self, request_id: Option<String>) {
        let context = self.env.context.report(self.env.now);
        self.answers.send(&Upstream::DeviceContext(ContextReport { request_id, context }));
    }

    fn offers(&self) -> Vec<CapabilityOffer> {
        let (catalog, port) = (&self.env.catalog, &self.env.port);
        let has = |name: &String| {
            catalog.capability(name).is_some_and(|it| port.has_method(&it.device_method))
        };
        let offered =
            catalog.capabilities().filter(|it| has(&it.name) && self.env.config.mode.allows(it));
        offered
            .map(|it| {
                let activity = it.activity.as_ref().and_then(|name| catalog.activity(name));
                CapabilityOffer {
                    name: it.name.clone(),
                    method: it.device_method.clone(),
                    cancellable: catalog.is_cancellable(it)
                        && activity.is_some_and(|activity| has(&activity.stop)),
                    pausable: catalog.is_pausable(it)
                        && activity.is_some_and(|activity| activity.pause.iter().all(has)),
                    side_effect: !it.effect.is_read(),
                }
            })
            .collect()
    }
}
