//! What one connection is owed: `hello`, receipts, and the answers to its queries.

use std::collections::VecDeque;
use std::mem;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::history::History;
use super::loops::LoopGuard;
use super::report;
use crate::catalog::Capability;
use crate::contract::{
    CONTRACT_VERSION, CallArgs, CapabilityOffer, CloudMessage, ContextReport, Hello, Query,
    Receipt, StatusReport, Upstream, WorkflowStatus, excerpt, json_len, limits,
};
use crate::runner::environment::{Environment, Purpose, Urgency};
use crate::runner::model::{CallId, Workflows};
use crate::time::BootMs;

/// How long `hello` waits for DeviceAgent to say what it has.
const HELLO_GRACE_MS: u64 = 1_000;
const FIRST_HELLO_REPEAT_MS: u64 = 250;
const LONGEST_HELLO_REPEAT_MS: u64 = 60_000;
/// A cloud that asks and never reads loses answers, and asks again.
const QUEUE_BYTES: usize = 512 * 1024;
const OPEN_QUERIES: usize = 256;
const QUEUES_BYTES: usize = 16 * 1024;

#[derive(Default, Serialize, Deserialize)]
pub struct Answers {
    link: Link,
    state_loss: StateLoss,
    hello_again: HelloAgain,
    loops: LoopGuard,
    queue: VecDeque<String>,
    queue_bytes: usize,
    /// Request ids, with the first call whose answer is new enough for each.
    context_queries: Vec<(Option<String>, CallId)>,
    status_queries: Vec<Option<String>>,
}

#[derive(Default, Serialize, Deserialize)]
enum Link {
    #[default]
    Down,
    /// `hello` waits for DeviceAgent, and for a context that answers `context_from` or later.
    Greeting { by: BootMs, context_from: CallId },
    /// `owed_context` is set if `hello` could not wait for its context.
    Up { told: Profile, owed_context: Option<CallId> },
}

/// The part of a `hello` that is told again when it changes.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Profile {
    offers: Vec<CapabilityOffer>,
    config_version: u64,
    agent_version: Option<String>,
}

impl Profile {
    fn of(env: &Environment) -> Self {
        let agent_version = env.device.info().version.as_deref();
        Self {
            offers: offers(env),
            config_version: env.configuration.stored_version,
            agent_version: agent_version.map(|version| excerpt(version, limits::ID_BYTES)),
        }
    }
}

/// A `hello` that a gateway's error may have cost is sent again, less often while errors go on.
#[derive(Default, Serialize, Deserialize)]
struct HelloAgain {
    at: Option<BootMs>,
    repeats: u32,
    last_error_at: BootMs,
}

/// Whether this store replaced a damaged one. Every `hello` of this run says so.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
enum StateLoss {
    #[default]
    None,
    /// It is stored until a `hello` has said it.
    Untold,
    Told,
}

impl Answers {
    pub fn new(state_lost: bool) -> Self {
        let state_loss = if state_lost { StateLoss::Untold } else { StateLoss::None };
        Self { state_loss, ..Self::default() }
    }

    pub fn connect(&mut self, env: &mut Environment) {
        self.disconnect();
        let mut context_from = CallId::default();
        if env.device.is_ready() {
            context_from = env.device.calls.next_id();
            env.device.want_context(context_from, env.clock.now);
        }
        self.link = Link::Greeting { by: env.clock.now + HELLO_GRACE_MS, context_from };
    }

    pub fn disconnect(&mut self) {
        *self = Self { state_loss: self.state_loss, ..Self::default() };
    }

    pub fn hello_by(&self) -> Option<BootMs> {
        match self.link {
            Link::Greeting { by, .. } => Some(by),
            Link::Up { .. } => self.hello_again.at,
            Link::Down => None,
        }
    }

    /// False if it was to be repeated already.
    pub fn repeat_hello(&mut self, now: BootMs, jitter_percent: u64) -> bool {
        let is_new = self.has_said_hello() && self.hello_again.at.is_none();
        let again = &mut self.hello_again;
        if mem::replace(&mut again.last_error_at, now) + 3 * LONGEST_HELLO_REPEAT_MS < now {
            again.repeats = 0;
        }
        if is_new {
            let wait_ms =
                (FIRST_HELLO_REPEAT_MS << again.repeats.min(8)).min(LONGEST_HELLO_REPEAT_MS);
            (again.at, again.repeats) =
                (Some(now + (wait_ms + wait_ms * jitter_percent / 100)), again.repeats + 1);
        }
        is_new
    }

    pub fn send_receipt(&mut self, receipt: Box<Receipt>, now: BootMs) {
        if self.loops.allows(&receipt, now) {
            self.send(&Upstream::Receipt(receipt));
        }
    }

    pub fn has_said_hello(&self) -> bool {
        matches!(self.link, Link::Up { .. })
    }

    pub fn has_untold_loss(&self) -> bool {
        self.state_loss == StateLoss::Untold
    }

    pub fn send(&mut self, message: &Upstream) {
        if !matches!(self.link, Link::Down) && self.queue_bytes < QUEUE_BYTES {
            self.push(message);
        }
    }

    fn push(&mut self, message: &Upstream) {
        let text = message.to_json();
        self.queue_bytes += text.len();
        self.queue.push_back(text);
    }

    pub fn pop(&mut self) -> Option<String> {
        self.queue.pop_front().inspect(|text| self.queue_bytes -= text.len())
    }

    pub fn ask(&mut self, query: CloudMessage, env: &mut Environment) {
        let (device, now) = (&mut env.device, env.clock.now);
        match query {
            CloudMessage::GetContext(query) if self.context_queries.len() < OPEN_QUERIES => {
                let from = device.calls.next_id();
                device.want_context(from, now);
                self.context_queries.push((query.request_id, from));
            }
            CloudMessage::GetStatus(query) if self.status_queries.len() < OPEN_QUERIES => {
                self.status_queries.push(query.request_id);
                if device.is_connected()
                    && !device.calls.is_asking(&Purpose::Queues, CallId::default())
                {
                    device.ask(CallArgs::GetQueueStatus {}, Purpose::Queues);
                }
            }
            _ => {}
        }
    }

    /// Sends whatever no longer has to wait for DeviceAgent.
    pub fn send_due(&mut self, all: &Workflows, history: &History, env: &mut Environment) {
        self.greet_if_due(all, env);
        let device = &env.device;
        for (request_id, from) in mem::take(&mut self.context_queries) {
            let is_coming = device.calls.is_asking(&Purpose::Context, from);
            if !is_coming || device.has_context(from) {
                self.send_context(request_id, env);
            } else {
                self.context_queries.push((request_id, from));
            }
        }
        if !device.is_connected() {
            self.send_status(Value::Null, all, history, env);
        }
    }

    fn greet_if_due(&mut self, all: &Workflows, env: &mut Environment) {
        let has_context = |from| env.device.is_ready() && env.device.has_context(from);
        match &mut self.link {
            Link::Greeting { by, context_from } => {
                let owed_context = Some(*context_from).filter(|from| !has_context(*from));
                if owed_context.is_none() || env.device.is_away() || *by <= env.clock.now {
                    let earlier = mem::take(&mut self.queue);
                    self.send_hello(owed_context, all, env);
                    self.send_context(None, env);
                    self.queue.extend(earlier);
                }
            }
            Link::Up { owed_context, .. }
                if self.hello_again.at.take_if(|at| *at <= env.clock.now).is_some() =>
            {
                let owed_context = *owed_context;
                self.send_hello(owed_context, all, env);
                self.send_context(None, env);
            }
            Link::Up { owed_context, .. } if owed_context.is_some_and(has_context) => {
                *owed_context = None;
                self.send_context(None, env);
            }
            Link::Up { .. } | Link::Down => {}
        }
    }

    /// A DeviceAgent that came late, or was updated, may have other methods than were offered. So
    /// may a new configuration.
    pub fn correct_hello(&mut self, all: &Workflows, env: &mut Environment) {
        if let Link::Up { told, owed_context } = &self.link
            && *told != Profile::of(env)
        {
            self.send_hello(*owed_context, all, env);
        }
    }

    fn send_hello(&mut self, owed_context: Option<CallId>, all: &Workflows, env: &mut Environment) {
        let told = Profile::of(env);
        // It is sent however full the queue is.
        self.push(&Upstream::Hello(Hello {
            device_id: env.config.device_id.clone(),
            contract_version: CONTRACT_VERSION.to_owned(),
            bridge_version: env!("CARGO_PKG_VERSION").to_owned(),
            capabilities: told.offers.clone(),
            workflows: all.listed().map(report::status).collect(),
            state_lost: self.state_loss != StateLoss::None,
            config_version: told.config_version,
            catalog_hash: env.catalog.hash(),
            mode: env.rights().mode_in_force(),
            agent_version: told.agent_version.clone(),
        }));
        self.link = Link::Up { told, owed_context };
        if self.has_untold_loss() {
            self.state_loss = StateLoss::Told;
            env.writes.want(Urgency::Lazy, env.clock.now);
        }
    }

    fn send_context(&mut self, request_id: Option<String>, env: &Environment) {
        let context = env.device.context().report(env.clock.now);
        self.send(&Upstream::DeviceContext(ContextReport { request_id, context }));
    }

    /// Answers every open `get_status`.
    pub fn send_status(
        &mut self,
        queues: Value,
        all: &Workflows,
        history: &History,
        env: &Environment,
    ) {
        let queues = if json_len(&queues) <= QUEUES_BYTES { queues } else { Value::Null };
        for request_id in mem::take(&mut self.status_queries) {
            let listed = all.listed().map(|it| report::status_with_deadline(it, env)).collect();
            let query = Query { request_id, cloud_workflow_id: None };
            self.send_report(query, queues.clone(), listed, all, history, env);
        }
    }

    pub fn send_report(
        &mut self,
        query: Query,
        queues: Value,
        workflows: Vec<WorkflowStatus>,
        all: &Workflows,
        history: &History,
        env: &Environment,
    ) {
        let mut report = StatusReport {
            request_id: query.request_id,
            cloud_workflow_id: query.cloud_workflow_id,
            queues,
            workflows,
            left_running: all.ids_left_running(),
            device_away: !env.device.is_connected(),
            truncated: false,
            dropped_events: history.drop_counts.clone(),
            counters: history.tally.counters.clone(),
        };
        cut_to_fit(&mut report);
        self.send(&Upstream::Status(Box::new(report)));
    }
}

/// The longest lists of steps go first.
fn cut_to_fit(report: &mut StatusReport) {
    let mut excess = json_len(report).saturating_sub(limits::MESSAGE_BYTES - 64);
    while excess > 0 {
        let longest = report.workflows.iter_mut().max_by_key(|workflow| workflow.steps.len());
        let Some(longest) = longest.filter(|workflow| !workflow.steps.is_empty()) else { return };
        excess = excess.saturating_sub(json_len(&mem::take(&mut longest.steps)));
        report.truncated = true;
    }
}

fn offers(env: &Environment) -> Vec<CapabilityOffer> {
    let (catalog, abilities) = (&env.catalog, env.abilities());
    let has = |name: &String| {
        catalog.capability(name).is_some_and(|known| abilities.has_method(&known.device_method))
    };
    let offer = |capability: &Capability| {
        let controls = capability.activity.as_ref().and_then(|name| catalog.activity(name));
        CapabilityOffer {
            name: capability.name.clone(),
            method: capability.device_method.clone(),
            cancellable: controls.and_then(|controls| controls.stop.as_ref()).is_some_and(has),
            pausable: catalog.is_pausable(capability)
                && controls.is_some_and(|controls| controls.pause.iter().all(has)),
            side_effect: !capability.effect.is_read(),
        }
    };
    let is_offered = |capability: &&Capability| {
        has(&capability.name)
            && catalog.is_connected(capability)
            && abilities.rights.allow(capability)
    };
    catalog.capabilities().map(AsRef::as_ref).filter(is_offered).map(offer).collect()
}
