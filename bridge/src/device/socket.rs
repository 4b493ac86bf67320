//! The port as JSON Lines on one socket.

use std::collections::VecDeque;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use serde::Serialize;
use tokio::io::{AsyncBufRead, AsyncWrite, BufReader};
use tokio::net::{TcpStream, UnixStream};

use super::port::{Call, Heard, parse};
use crate::contract::limits;
use crate::dialect::{DeviceMessage, WireCall};
use crate::settings::Endpoint;
use crate::transport::Transport;

const CONNECT_DEADLINE: Duration = Duration::from_secs(5);
/// With this many calls unsent, DeviceAgent has stopped reading.
const UNSENT_CALLS: usize = 4096;
const BUFFER_BYTES: usize = 8 * 1024;

#[derive(Serialize)]
struct CallLine<'a> {
    id: u64,
    #[serde(flatten)]
    wire: &'a WireCall,
}

pub struct JsonLines {
    stream: BufReader<Box<dyn Transport>>,
    /// The line being read, cut just past the limit.
    line: Vec<u8>,
    unsent: VecDeque<Call>,
    /// The rest of the call being written.
    writing: Vec<u8>,
    withdrawn: VecDeque<u64>,
}

impl JsonLines {
    pub async fn connect(endpoint: Endpoint) -> io::Result<Self> {
        let stream: Box<dyn Transport> = match endpoint {
            Endpoint::Unix(path) => Box::new(UnixStream::connect(path).await?),
            Endpoint::Tcp(address) => {
                let stream = tokio::time::timeout(CONNECT_DEADLINE, TcpStream::connect(address));
                let stream = stream.await??;
                stream.set_nodelay(true)?;
                Box::new(stream)
            }
            Endpoint::Binder => return Err(io::Error::other("only the Android app can reach it")),
        };
        Ok(Self::on(stream))
    }

    fn on(stream: Box<dyn Transport>) -> Self {
        Self {
            stream: BufReader::with_capacity(BUFFER_BYTES, stream),
            line: Vec::new(),
            unsent: VecDeque::new(),
            writing: Vec::new(),
            withdrawn: VecDeque::new(),
        }
    }

    pub fn queue(&mut self, call: Call) {
        self.unsent.push_back(call);
    }

    /// Writes one call at a time, so that each can be withdrawn until its turn.
    pub fn poll_write(&mut self, cx: &mut Context) -> Poll<io::Result<()>> {
        if self.unsent.len() > UNSENT_CALLS {
            return Poll::Ready(Err(io::Error::other("it has stopped reading")));
        }
        loop {
            while !self.writing.is_empty() {
                let written = ready!(Pin::new(&mut self.stream).poll_write(cx, &self.writing))?;
                self.writing.drain(..written);
            }
            match self.unsent.pop_front() {
                None => return Poll::Ready(Ok(())),
                Some(call) if call.is_withdrawn() => {
                    self.withdrawn.push_back(call.id);
                    cx.waker().wake_by_ref();
                }
                Some(Call { id, wire, .. }) => {
                    serde_json::to_writer(&mut self.writing, &CallLine { id, wire: &wire })?;
                    self.writing.push(b'\n');
                }
            }
        }
    }

    pub fn poll_read(&mut self, cx: &mut Context) -> Poll<io::Result<Heard>> {
        if let Some(id) = self.withdrawn.pop_front() {
            return Poll::Ready(Ok(Heard::Message(DeviceMessage::withdrawn(id))));
        }
        loop {
            let buffered = ready!(Pin::new(&mut self.stream).poll_fill_buf(cx))?;
            let Some(piece) = buffered.split_inclusive(|byte| *byte == b'\n').next() else {
                return Poll::Ready(Err(io::Error::other("it closed the connection")));
            };
            let (len, ends_line) = (piece.len(), piece.ends_with(b"\n"));
            let room = (limits::DEVICE_MESSAGE_BYTES + 1).saturating_sub(self.line.len());
            self.line.extend_from_slice(&piece[..len.min(room)]);
            Pin::new(&mut self.stream).consume(len);
            if ends_line {
                let heard = parse(&self.line)
                    .and_then(DeviceMessage::from_line)
                    .map_or_else(|| Heard::unreadable(&self.line), Heard::Message);
                self.line.clear();
                self.line.shrink_to(BUFFER_BYTES);
                return Poll::Ready(Ok(heard));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;
    use std::sync::atomic::Ordering;

    use futures::FutureExt;
    use tokio::io::{AsyncBufReadExt, AsyncWriteExt, duplex};

    use super::*;
    use crate::catalog::Catalog;
    use crate::contract::CallArgs;

    #[tokio::test]
    async fn a_call_withdrawn_while_the_socket_is_full_is_never_sent() {
        let (ours, theirs) = duplex(4);
        let mut lines = JsonLines::on(Box::new(ours));
        let flags = [1, 2, 3].map(|id| {
            let call = Call::new(id, &CallArgs::ListTasks {}, false, 0, &Catalog::builtin());
            lines.queue(call.clone());
            call.withdrawn
        });
        assert!(poll_fn(|cx| lines.poll_write(cx)).now_or_never().is_none());
        flags[1].store(true, Ordering::SeqCst);
        let mut theirs = BufReader::new(theirs).lines();
        let read = async { [theirs.next_line().await, theirs.next_line().await] };
        let (_, sent) = tokio::join!(poll_fn(|cx| lines.poll_write(cx)), read);
        let expected = [1, 3].map(|id| format!(r#"{{"id":{id},"call":"listTasks","args":{{}}}}"#));
        assert_eq!(sent.map(|line| line.unwrap().unwrap()), expected);
        let reply = poll_fn(|cx| lines.poll_read(cx)).await;
        assert!(matches!(reply, Ok(Heard::Message(reply)) if reply == DeviceMessage::withdrawn(2)));
    }

    #[tokio::test]
    async fn an_overlong_line_is_skipped() {
        let (ours, mut theirs) = duplex(4 * limits::DEVICE_MESSAGE_BYTES);
        let mut lines = JsonLines::on(Box::new(ours));
        let padding = " ".repeat(2 * limits::DEVICE_MESSAGE_BYTES);
        theirs.write_all(format!("{{}}{padding}\n{{\"id\":7}}\r\n").as_bytes()).await.unwrap();
        assert!(matches!(poll_fn(|cx| lines.poll_read(cx)).await, Ok(Heard::Unreadable(_))));
        let next = poll_fn(|cx| lines.poll_read(cx)).await;
        assert!(matches!(next, Ok(Heard::Message(DeviceMessage::Reply { id: 7, .. }))));
    }
}
