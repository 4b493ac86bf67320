//! The WebSocket link to the cloud, which reconnects by itself.

mod connection;
mod dial;
mod heartbeat;
mod tokens;

use std::mem;
use std::net::SocketAddr;
use std::task::{Context, Poll, ready};

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio_tungstenite::tungstenite::Utf8Bytes;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;

use connection::{Connection, Ending};
use dial::{Attempt, DialError, Dialled};
use tokens::Tokens;

use crate::clock::Backoff;
use crate::contract::Rejection;
use crate::settings::{CloudSettings, Settings};

const FIRST_RETRY_MS: u64 = 200;
const LONGEST_RETRY_MS: u64 = 15_000;
const REMEMBERED_ADDRESSES: usize = 16;
/// A connection that lasts less, and less than a ping interval, counts as a failed attempt.
const STABLE_AFTER_MS: u64 = 5000;

pub enum LinkEvent {
    Connected,
    Disconnected,
    Text(Utf8Bytes),
    /// A message that was not even text.
    Unreadable(Rejection),
    /// Events that a pong acknowledged.
    Acks(Vec<String>),
    /// Something happened that changes nothing for the runner.
    Nothing,
}

enum State {
    Waiting {
        until_ms: u64,
    },
    Dialling(BoxFuture<'static, Attempt>),
    Open(Box<Connection>),
    /// Ended, and not yet reported.
    Lost {
        retry_ms: u64,
    },
}

/// Its owner polls it, and does so again by [`deadline`](Self::deadline).
pub struct CloudLink {
    pub tokens: Tokens,
    settings: CloudSettings,
    device_id: String,
    state: State,
    /// The last connection, saying goodbye.
    closing: Option<BoxFuture<'static, ()>>,
    backoff: Backoff,
    /// Addresses that have failed, oldest first. The one in use is last, until it has proved itself.
    failed: Vec<SocketAddr>,
    last_error: Option<String>,
    /// What the cloud's clock said at the last handshake, and when that was.
    cloud_clock: Option<(u64, u64)>,
}

impl CloudLink {
    pub fn new(settings: &Settings) -> Self {
        Self {
            tokens: Tokens::new(settings),
            settings: settings.cloud.clone(),
            device_id: settings.device_id.clone(),
            state: State::Waiting { until_ms: 0 },
            closing: None,
            backoff: Backoff::new(FIRST_RETRY_MS, LONGEST_RETRY_MS),
            failed: Vec::new(),
            last_error: None,
            cloud_clock: None,
        }
    }

    pub fn poll_event(&mut self, cx: &mut Context, now_ms: u64) -> Poll<LinkEvent> {
        self.closing.take_if(|closing| closing.poll_unpin(cx).is_ready());
        let mut event = LinkEvent::Nothing;
        match &mut self.state {
            State::Waiting { until_ms } if now_ms < *until_ms => return Poll::Pending,
            State::Waiting { .. } => match self.tokens.for_connection(&self.settings) {
                Ok(token) => {
                    let (settings, device_id) = (self.settings.clone(), self.device_id.clone());
                    let dial = dial::dial(settings, device_id, token, self.failed.clone());
                    self.state = State::Dialling(dial.boxed());
                }
                Err(error) => {
                    self.state = State::Waiting {
                        until_ms: now_ms + self.note_failure(error.to_string(), 0),
                    };
                }
            },
            State::Dialling(dial) => {
                let Attempt { outcome, tried } = ready!(dial.poll_unpin(cx));
                note_tried(tried.addresses, &mut self.failed);
                match outcome {
                    Ok(Dialled { socket, cloud_time_ms }) => {
                        self.cloud_clock =
                            cloud_time_ms.map(|time_ms| (time_ms, now_ms)).or(self.cloud_clock);
                        log::info!("connected to the cloud");
                        let connection =
                            Connection::new(socket, self.settings.ping_interval_ms, now_ms);
                        self.state = State::Open(Box::new(connection));
                        event = LinkEvent::Connected;
                    }
                    Err(DialError { cause, retry_after_ms }) => {
                        if tried.has_reached {
                            self.tokens.note_refused();
                        }
                        let wait_ms = self.note_failure(cause, retry_after_ms);
                        self.state = State::Waiting { until_ms: now_ms + wait_ms };
                    }
                }
            }
            State::Open(connection) => match ready!(connection.poll_read(cx, now_ms)) {
                Ok(read) => event = read.unwrap_or(event),
                Err(ending) => self.end(ending, now_ms),
            },
            State::Lost { retry_ms } => {
                self.state = State::Waiting { until_ms: *retry_ms };
                event = LinkEvent::Disconnected;
            }
        }
        Poll::Ready(event)
    }

    /// How many more bytes it wants now. The last message may go past that.
    pub fn room(&self) -> usize {
        match &self.state {
            State::Open(connection) => connection.room(),
            _ => 0,
        }
    }

    /// Queues a message for [`write`](Self::write). It never crosses to the next connection.
    pub fn send(&mut self, text: String, fingerprint: Option<String>) {
        if let State::Open(connection) = &mut self.state {
            connection.send(text, fingerprint.filter(|_| !self.settings.acks));
        }
    }

    pub fn write(&mut self, cx: &mut Context, now_ms: u64) {
        if let State::Open(connection) = &mut self.state
            && let Err(ending) = connection.write(cx, now_ms)
        {
            self.end(ending, now_ms);
        }
    }

    pub fn deadline(&self) -> Option<u64> {
        match &self.state {
            State::Waiting { until_ms } => Some(*until_ms),
            State::Dialling(_) => None,
            State::Open(connection) => Some(connection.deadline()),
            State::Lost { .. } => Some(0),
        }
    }

    /// Drops whatever was on the old network, and dials at once.
    pub fn reconnect(&mut self) {
        self.backoff.reset();
        self.failed.clear();
        self.state = match self.state {
            State::Open(_) | State::Lost { .. } => State::Lost { retry_ms: 0 },
            State::Waiting { .. } | State::Dialling(_) => State::Waiting { until_ms: 0 },
        };
    }

    /// Connects anew with the new token, if there is one and all that was queued has gone out.
    pub fn try_new_token(&mut self) {
        if self.tokens.has_untried()
            && matches!(&self.state, State::Open(connection) if connection.is_flushed())
            && let State::Open(connection) =
                mem::replace(&mut self.state, State::Lost { retry_ms: 0 })
        {
            log::info!("connecting anew, with the new token");
            self.closing = Some(connection.close(CloseCode::Normal).boxed());
        }
    }

    /// Since 1970, if a handshake has told it.
    pub fn cloud_time_ms(&self, now_ms: u64) -> Option<u64> {
        self.cloud_clock.map(|(time_ms, read_ms)| time_ms + now_ms.saturating_sub(read_ms))
    }

    pub fn is_connected(&self) -> bool {
        matches!(self.state, State::Open(_))
    }

    pub fn last_error(&self) -> Option<&str> {
        self.last_error.as_deref()
    }

    pub async fn close(self) {
        if let State::Open(connection) = self.state {
            connection.close(CloseCode::Away).await;
        }
    }

    fn end(&mut self, ending: Ending, now_ms: u64) {
        let State::Open(connection) = mem::replace(&mut self.state, State::Lost { retry_ms: 0 })
        else {
            return;
        };
        let has_lasted =
            now_ms - connection.opened_ms >= STABLE_AFTER_MS.min(self.settings.ping_interval_ms);
        if has_lasted {
            self.backoff.reset();
            // A peer that only went silent may be behind a dead route.
            self.failed.pop_if(|_| ending.farewell.is_some());
        }
        if !has_lasted || ending.is_refusal {
            self.tokens.note_refused();
        }
        self.closing = ending.farewell.map(|code| connection.close(code).boxed());
        self.state = State::Lost { retry_ms: now_ms + self.note_failure(ending.cause, 0) };
    }

    /// Returns how long to wait.
    fn note_failure(&mut self, cause: String, least_wait_ms: u64) -> u64 {
        let cause = self.tokens.hide_in(&cause);
        let wait_ms = least_wait_ms + self.backoff.next_ms();
        log::warn!("no link to the cloud: {cause}; trying again in {wait_ms} ms");
        self.last_error = Some(cause);
        wait_ms
    }
}

fn note_tried(tried: Vec<SocketAddr>, failed: &mut Vec<SocketAddr>) {
    failed.retain(|address| !tried.contains(address));
    failed.extend(tried);
    failed.drain(..failed.len().saturating_sub(REMEMBERED_ADDRESSES));
}
