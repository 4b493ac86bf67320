//! The link to DeviceAgent's TaskManager, over a socket or the embedding program's transport.

mod port;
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
use socket::JsonLines;

use crate::catalog::Catalog;
use crate::clock::Backoff;
use crate::contract::CallArgs;
use crate::dialect::DeviceMessage;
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
        renewal: Option<Renewal>,
    },
    Attached(Box<dyn TaskManager>, mpsc::Receiver<Heard>),
}

/// A socket's listener is its connection, so it is registered again by opening another. The old
/// one stays until then, which shows that both are to the same DeviceAgent.
struct Renewal {
    call_id: u64,
    /// Absent once another call has gone out on the old connection, which must stay for its reply.
    dial: Option<BoxFuture<'static, io::Result<JsonLines>>>,
    has_changed: bool,
}

impl Renewal {
    /// Gives the reply to its call.
    fn poll(&mut self, cx: &mut Context, lines: &mut JsonLines) -> Poll<DeviceMessage> {
        let id = self.call_id;
        let Some(dial) = &mut self.dial else { return Poll::Ready(DeviceMessage::withdrawn(id)) };
        match ready!(dial.poll_unpin(cx)) {
            Ok(new_lines) => *lines = new_lines,
            Err(error) => log::warn!("cannot connect to DeviceAgent a second time: {error}"),
        }
        Poll::Ready(DeviceMessage::Reply { id, body: serde_json::json!({"ok": {}}) })
    }
}

/// Its owner polls it, and does so again by [`deadline`](Self::deadline).
///
/// Each connection owns its queues, so no call or reply crosses to the next.
pub struct DeviceLink {
    settings: DeviceSettings,
    catalog: Arc<Catalog>,
    state: State,
    /// The flags of the calls that a transport still holds. A stop always goes out.
    withdrawable: BTreeMap<u64, Weak<AtomicBool>>,
    backoff: Backoff,
    last_error: Option<String>,
}

impl DeviceLink {
    pub fn new(settings: DeviceSettings, catalog: Arc<Catalog>) -> Self {
        Self {
            state: State::Absent { retry_ms: (settings.endpoint != Endpoint::Binder).then_some(0) },
            settings,
            catalog,
            withdrawable: BTreeMap::new(),
            backoff: Backoff::new(FIRST_RETRY_MS, LONGEST_RETRY_MS),
            last_error: None,
        }
    }

    /// For a caller that would rather have an error than wait for DeviceAgent.
    pub async fn dial(settings: DeviceSettings, catalog: Arc<Catalog>) -> io::Result<Self> {
        let lines = JsonLines::connect(settings.endpoint.clone()).await?;
        let state = State::Socket { lines, opened_ms: crate::clock::boot_ms(), renewal: None };
        Ok(Self { state, ..Self::new(settings, catalog) })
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
                    self.connect(State::Socket { lines, opened_ms: now_ms, renewal: None });
                    return Poll::Ready(DeviceInput::Connected);
                }
                Err(error) => format!("{}: {error}", self.settings.endpoint),
            },
            State::Socket { lines, opened_ms, renewal } => match lines.poll_read(cx) {
                Poll::Ready(Ok(heard)) => return Poll::Ready(DeviceInput::Heard(heard)),
                Poll::Pending => {
                    let Some(under_way) = renewal else { return Poll::Pending };
                    let reply = ready!(under_way.poll(cx, lines));
                    *renewal = None;
                    return Poll::Ready(DeviceInput::Heard(Heard::Message(reply)));
                }
                Poll::Ready(Err(error)) => {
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
    pub fn call(&mut self, id: u64, args: &CallArgs, is_stop: bool) {
        let call = Call::new(id, args, is_stop, self.settings.call_timeout_ms, &self.catalog);
        self.withdrawable.retain(|_, flag| flag.strong_count() > 0);
        if !is_stop {
            self.withdrawable.insert(id, Arc::downgrade(&call.withdrawn));
        }
        log::debug!("call {id}: {}", call.name());
        match &mut self.state {
            State::Socket { renewal, .. } if matches!(args, CallArgs::RegisterListener {}) => {
                let dial = JsonLines::connect(self.settings.endpoint.clone()).boxed();
                *renewal = Some(Renewal { call_id: id, dial: Some(dial), has_changed: true });
            }
            State::Socket { lines, renewal, .. } => {
                if let Some(renewal) = renewal {
                    (renewal.dial, renewal.has_changed) = (None, true);
                }
                lines.queue(call);
            }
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
        // A renewal that has just begun or been given up has yet to be polled.
        if let State::Socket { renewal: Some(renewal), .. } = &mut self.state
            && std::mem::take(&mut renewal.has_changed)
        {
            cx.waker().wake_by_ref();
        }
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
