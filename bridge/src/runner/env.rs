//! What all workflows share: the time, the port, the context, the ledger and the outbox.

use std::collections::VecDeque;
use std::sync::Arc;

use super::Config;
use super::history::History;
use super::ledger::Ledger;
use super::port::{Port, Purpose};
use super::records::Meta;
use super::uplink::Outbox;
use crate::catalog::Catalog;
use crate::context::Context;
use crate::contract::{CallArgs, ReasonCode, Rejection, limits};

pub struct Env {
    pub config: Config,
    pub catalog: Arc<Catalog>,
    /// The boot clock, continued across reboots.
    pub now: u64,
    pub wall_ms: u64,
    pub opened_at: u64,
    /// The bridge is shutting down, so nothing new may start.
    pub is_closing: bool,
    pub meta: Meta,
    pub ledger: Ledger,
    pub outbox: Outbox,
    pub port: Port,
    pub context: Context,
    pub history: History,
    /// Request ids whose tasks have ended; late news of them is no reason to cancel.
    pub ended: VecDeque<String>,
    /// Request ids of unwanted tasks, and when each was cancelled.
    pub strays: VecDeque<(String, u64)>,
}

impl Env {
    pub fn call(&mut self, args: CallArgs, purpose: Purpose, is_stop: bool) -> u64 {
        self.port.call(args, purpose, is_stop, self.now + self.config.call_timeout_ms)
    }

    /// Whether the context is as new as the answer to call `from` would be.
    pub fn has_context(&self, from: u64) -> bool {
        self.port.pushes_context || self.port.context_before > Some(from)
    }

    pub fn want_context(&mut self, from: u64) {
        if self.port.is_connected()
            && !self.has_context(from)
            && !self.port.is_asking(&Purpose::Context, from)
        {
            self.port.context_asked_at = self.now;
            self.call(CallArgs::GetPlanningContext {}, Purpose::Context, false);
        }
    }

    /// Whether the context shows an activity as running; `None` if it cannot say.
    pub fn is_running(&self, activity: &str) -> Option<bool> {
        let path = self.catalog.activity(activity)?.running.as_ref()?;
        self.context.value(path, self.now)?.as_bool()
    }

    /// A source that is there but cannot be trusted does not show that the activity has stopped.
    pub fn may_be_running(&self, activity: &str) -> bool {
        let path =
            self.catalog.activity(activity).and_then(|it| it.running.as_ref()?.split_once('.'));
        let is_untrusted =
            path.is_some_and(|(source, _)| self.context.is_usable(source, self.now) == Some(false));
        is_untrusted || self.is_running(activity) == Some(true)
    }

    /// The mark lapses, so that one wrong timestamp cannot refuse every later plan.
    pub fn newest_body_command(&self) -> Option<u64> {
        let (issued_at_ms, came_at) = self.meta.body_command?;
        (self.now <= came_at + self.config.resume_window_ms).then_some(issued_at_ms)
    }

    pub fn note_body_command(&mut self, issued_at_ms: Option<u64>) {
        if issued_at_ms > self.newest_body_command() {
            self.meta.body_command = issued_at_ms.map(|issued| (issued, self.now));
        }
    }

    pub fn has_backlog(&self) -> bool {
        self.meta.unacknowledged >= limits::BACKLOG || self.outbox.is_congested()
    }

    pub fn require_storage(&self) -> Result<(), Rejection> {
        match &self.ledger.error {
            Some(error) => Err(Rejection::new(ReasonCode::STORAGE_UNAVAILABLE, error)),
            None => Ok(()),
        }
    }
}
