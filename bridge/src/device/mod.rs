//! The link to DeviceAgent's TaskManager, over a socket or the embedding program's transport.

mod mend;
mod port;
mod probe;
mod socket;

use std::collections::BTreeMap;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, ready};

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::mpsc;

pub use port::{Call, DeviceConnection, Heard, TaskManager};
pub use probe::{CallSupport, Probe, ProbeError, ProbeReport, probe};
use socket::JsonLines;

use crate::clock::Backoff;
use crate::contract::CallArgs;
use crate::settings::{DeviceSettings, Endpoint};

const FIRST_RETRY_MS: u64 = 50;
const LONGEST_RETRY_MS: u64 = 1000;

pub enum DeviceInput {
    Connected,
    /// A connection ended, or an attempt failed.
    Disconnected,
    Heard(Heard),
}

enum State {
    /// Until then, or until the embedding program connects.
    Absent {
        retry_ms: Option<u64>,
    },
    Dialling(BoxFuture<'static, io::Result<JsonLines>>),
    Socket {
        lines: JsonLines,
        opened_ms: u64,
    },
    Attached(Box<dyn TaskManager>, mpsc::Receiver<Heard>),
}

/// Its owner polls it, and does so again by [`deadline`](Self::deadline).
///
/// Each connection owns its queues, so no call or reply crosses to the next.
pub struct DeviceLink {
    settings: DeviceSettings,
    state: State,
    /// The flags of the calls that a transport still holds. A stop always goes out.
    withdrawable: BTreeMap<u64, Weak<AtomicBool>>,
    backoff: Backoff,
    last_error: Option<String>,
}

impl DeviceLink {
    pub fn new(settings: DeviceSettings) -> Self {
        Self {
            state: State::Absent { retry_ms: (settings.endpoint != Endpoint::Binder).then_some(0) },
            settings,
            withdrawable: BTreeMap::new(),
            backoff: Backoff::new(FIRST_RETRY_MS, LONGEST_RETRY_MS),
            last_error: None,
        }
    }

    pub fn poll_input(&mut self, cx: &mut Context, now_ms: u64) -> Poll<DeviceInput> {
        let cause = match &mut self.state {
            State::Absent { retry_ms: Some(retry_ms) } if now_ms >= *retry_ms => {
                self.state =
                    State::Dialling(JsonLines::connect(self.settings.endpoint.clone()).boxed());
                return self.poll_input(cx, now_ms);
            }
            State::Absent { .. } => return Poll::Pending,
            State::Dialling(dial) => match ready!(dial.poll_unpin(cx)) {
                Ok(lines) => {
                    self.connect(State::Socket { lines, opened_ms: now_ms });
                    return Poll::Ready(DeviceInput::Connected);
                }
                Err(error) => format!("{}: {error}", self.settings.endpoint),
            },
            State::Socket { lines, opened_ms } => match ready!(lines.poll_read(cx)) {
                Ok(heard) => return Poll::Ready(DeviceInput::Heard(heard)),
                Err(error) => {
                    if now_ms - *opened_ms >= LONGEST_RETRY_MS {
                        self.backoff.reset();
                    }
                    format!("{}: {error}", self.settings.endpoint)
                }
            },
            State::Attached(_, heard) => match ready!(heard.poll_recv(cx)) {
                Some(heard) => return Poll::Ready(DeviceInput::Heard(heard)),
                None => "the connection ended".into(),
            },
        };
        self.disconnect(cause, now_ms);
        Poll::Ready(DeviceInput::Disconnected)
    }

    /// Takes the embedding program's connection in place of any other.
    pub fn attach(&mut self, task_manager: Box<dyn TaskManager>, heard: mpsc::Receiver<Heard>) {
        self.connect(State::Attached(task_manager, heard));
    }

    /// Without a connection the call is dropped: its caller has been told of the disconnection.
    pub fn call(&mut self, id: u64, args: CallArgs, is_stop: bool) {
        let call = Call::new(id, args, is_stop, self.settings.call_timeout_ms);
        self.withdrawable.retain(|_, flag| flag.strong_count() > 0);
        if !is_stop {
            self.withdrawable.insert(id, Arc::downgrade(&call.withdrawn));
        }
        log::debug!("call {id}: {}", call.name());
        match &mut self.state {
            State::Socket { lines, .. } => lines.queue(call),
            State::Attached(task_manager, _) => task_manager.call(call),
            State::Absent { .. } | State::Dialling(_) => {}
        }
    }

    pub fn withdraw(&mut self, id: u64) {
        if let Some(flag) = self.withdrawable.remove(&id).and_then(|flag| flag.upgrade()) {
            flag.store(true, Ordering::SeqCst);
        }
    }

    /// Withdraws every call that is still unsent.
    pub fn withdraw_all(&mut self) {
        while let Some(&id) = self.withdrawable.keys().next() {
            self.withdraw(id);
        }
    }

    /// Writes what the socket takes. Returns false if that ended the connection.
    pub fn write(&mut self, cx: &mut Context, now_ms: u64) -> bool {
        if let State::Socket { lines, .. } = &mut self.state
            && let Poll::Ready(Err(error)) = lines.poll_write(cx)
        {
            self.disconnect(format!("{}: {error}", self.settings.endpoint), now_ms);
            return false;
        }
        true
    }

    pub fn deadline(&self) -> Option<u64> {
        match self.state {
            State::Absent { retry_ms } => retry_ms,
            _ => None,
        }
    }

    pub fn is_connected(&self) -> bool {
        matches!(self.state, State::Socket { .. } | State::Attached(..))
    }

    pub fn last_error(&self) -> Option<&str> {
        self.last_error.as_deref()
    }

    /// Logs a cause once, however often it repeats.
    pub fn note_error(&mut self, cause: String) {
        if self.last_error.as_ref() != Some(&cause) {
            log::warn!("no link to DeviceAgent: {cause}");
            self.last_error = Some(cause);
        }
    }

    fn connect(&mut self, state: State) {
        log::info!("connected to DeviceAgent");
        self.withdraw_all();
        (self.state, self.last_error) = (state, None);
    }

    fn disconnect(&mut self, cause: String, now_ms: u64) {
        self.withdraw_all();
        self.note_error(cause);
        let redials = self.settings.endpoint != Endpoint::Binder;
        self.state = State::Absent { retry_ms: redials.then(|| now_ms + self.backoff.next_ms()) };
    }
}
