//! One open WebSocket. Reading and writing are polled apart, so neither holds up the other.

use std::collections::VecDeque;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures::{SinkExt, StreamExt};
use tokio::io::AsyncWriteExt;
use tokio_tungstenite::tungstenite::protocol::CloseFrame;
use tokio_tungstenite::tungstenite::protocol::frame::Frame;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{CloseCode, Data, OpCode};
use tokio_tungstenite::tungstenite::{Bytes, Error, Message};

use super::LinkEvent;
use super::dial::{READ_CAP_BYTES, Socket, explain};
use super::heartbeat::Heartbeat;
use crate::contract::{ReasonCode, Rejection, excerpt, limits};

/// A client's frame of this size has an eight-byte header.
const FRAGMENT_BYTES: usize = limits::FRAME_BYTES - 8;
const QUEUE_BYTES: usize = 8 * 1024;
const CLOSE_DEADLINE: Duration = Duration::from_millis(400);

/// Why a connection is over.
pub struct Ending {
    pub cause: String,
    /// What to tell the peer, if it can still be told.
    pub farewell: Option<CloseCode>,
    /// The cloud closed it with a code that may mean a bad token.
    pub is_refusal: bool,
}

impl Ending {
    fn new(cause: String, farewell: Option<CloseCode>) -> Self {
        Self { cause, farewell, is_refusal: false }
    }
}

impl From<Error> for Ending {
    fn from(error: Error) -> Self {
        Self::new(explain(error).cause, None)
    }
}

pub struct Connection {
    socket: Socket,
    heartbeat: Heartbeat,
    queue: VecDeque<Message>,
    /// Queued since the socket last took everything.
    unflushed_bytes: usize,
    /// Set when nothing more can be read, so that a last receipt still goes out.
    ending: Option<Ending>,
    pub opened_ms: u64,
}

impl Connection {
    pub fn new(socket: Socket, ping_interval_ms: u64, now_ms: u64) -> Self {
        Self {
            socket,
            heartbeat: Heartbeat::new(ping_interval_ms, now_ms),
            queue: VecDeque::new(),
            unflushed_bytes: 0,
            ending: None,
            opened_ms: now_ms,
        }
    }

    /// `None` is a message that is none of the runner's business.
    pub fn poll_read(
        &mut self,
        cx: &mut Context,
        now_ms: u64,
    ) -> Poll<Result<Option<LinkEvent>, Ending>> {
        if let Some(ending) = self.ending.take() {
            return Poll::Ready(Err(ending));
        }
        let message = ready!(self.socket.poll_next_unpin(cx));
        self.heartbeat.heard(now_ms);
        Poll::Ready(Ok(match message.unwrap_or(Err(Error::ConnectionClosed)) {
            Ok(Message::Text(text)) => Some(LinkEvent::Text(text)),
            Ok(Message::Binary(_)) => Some(LinkEvent::Unreadable(Rejection::new(
                ReasonCode::INVALID_MESSAGE,
                "a binary message; send JSON as text",
            ))),
            Ok(Message::Pong(payload)) => {
                Some(self.heartbeat.pong(&payload)).filter(|it| !it.is_empty()).map(LinkEvent::Acks)
            }
            Ok(Message::Ping(_) | Message::Frame(_)) => None,
            Ok(Message::Close(frame)) => return Poll::Ready(Err(closed_by_peer(frame))),
            Err(Error::Capacity(_)) => {
                let limit = limits::MESSAGE_BYTES;
                let detail =
                    format!("the message has over {READ_CAP_BYTES} bytes; the limit is {limit}");
                Some(
                    self.refuse(
                        CloseCode::Size,
                        Rejection::new(ReasonCode::LIMIT_EXCEEDED, detail),
                    ),
                )
            }
            Err(Error::Utf8(_)) => {
                let rejection =
                    Rejection::new(ReasonCode::INVALID_MESSAGE, "the text is not UTF-8");
                Some(self.refuse(CloseCode::Invalid, rejection))
            }
            Err(error) => return Poll::Ready(Err(error.into())),
        }))
    }

    pub fn room(&self) -> usize {
        if self.heartbeat.has_room() { QUEUE_BYTES.saturating_sub(self.unflushed_bytes) } else { 0 }
    }

    pub fn is_flushed(&self) -> bool {
        self.unflushed_bytes == 0
    }

    /// Queues a message, in fragments that a gateway accepts; tungstenite never makes them.
    pub fn send(&mut self, text: String, acknowledged_by_pong: Option<String>) {
        self.unflushed_bytes += text.len();
        let (mut rest, mut kind) = (Bytes::from(text), Data::Text);
        while !rest.is_empty() {
            let fragment = rest.split_to(rest.len().min(FRAGMENT_BYTES));
            let frame = Frame::message(fragment, OpCode::Data(kind), rest.is_empty());
            self.queue.push_back(Message::Frame(frame));
            kind = Data::Continue;
        }
        if let Some(fingerprint) = acknowledged_by_pong {
            self.heartbeat.sent(fingerprint);
        }
    }

    /// Writes what the socket takes, a due ping included.
    pub fn write(&mut self, cx: &mut Context, now_ms: u64) -> Result<(), Ending> {
        if self.heartbeat.is_dead(now_ms) {
            return Err(Ending::new("the cloud does not answer pings".into(), None));
        }
        if let Some(payload) = self.heartbeat.take_ping(now_ms) {
            self.queue.push_back(Message::Ping(payload.to_vec().into()));
            self.unflushed_bytes += payload.len();
        }
        if self.unflushed_bytes > 0 && self.poll_flush(cx)?.is_ready() {
            self.unflushed_bytes = 0;
        }
        Ok(())
    }

    pub fn deadline(&self) -> u64 {
        self.heartbeat.deadline()
    }

    /// Sends what is queued and a close frame, for as long as a deadline allows.
    pub async fn close(mut self, code: CloseCode) {
        let farewell = async {
            let _ = std::future::poll_fn(|cx| self.poll_flush(cx)).await;
            let _ = self.socket.close(Some(CloseFrame { code, reason: "".into() })).await;
            self.socket.flush().await.ok();
            // Closing with unread input resets the connection, and the peer loses our last words.
            let transport = self.socket.get_mut();
            transport.shutdown().await?;
            tokio::io::copy(transport, &mut tokio::io::sink()).await
        };
        let _ = tokio::time::timeout(CLOSE_DEADLINE, farewell).await;
    }

    fn poll_flush(&mut self, cx: &mut Context) -> Poll<Result<(), Error>> {
        loop {
            ready!(self.socket.poll_ready_unpin(cx))?;
            match self.queue.pop_front() {
                Some(message) => self.socket.start_send_unpin(message)?,
                None => return self.socket.poll_flush_unpin(cx),
            }
        }
    }

    /// The WebSocket protocol has no way to go on after such a message.
    fn refuse(&mut self, code: CloseCode, rejection: Rejection) -> LinkEvent {
        self.ending = Some(Ending::new(rejection.detail.to_string(), Some(code)));
        LinkEvent::Unreadable(rejection)
    }
}

fn closed_by_peer(frame: Option<CloseFrame>) -> Ending {
    // 1008 is a breach of policy, and from 3000 on the codes are a cloud's own.
    let is_refusal = frame.as_ref().is_some_and(|it| matches!(u16::from(it.code), 1008 | 3000..));
    let why = frame.map(|it| format!(" ({} {:?})", it.code, excerpt(&it.reason, 100)));
    let cause = format!("the cloud closed the connection{}", why.unwrap_or_default());
    Ending { cause, farewell: Some(CloseCode::Normal), is_refusal }
}
