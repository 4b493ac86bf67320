//! A probe's end of the link to DeviceAgent. It keeps what was said, in DeviceAgent's own words.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};

use super::Brief;
use crate::catalog::Catalog;
use crate::context::Context;
use crate::contract::{CallArgs, excerpt};
use crate::device::Heard;
use crate::dialect::{DeviceMessage, Reply};
use crate::time::{BootMs, WallMs};

/// Together these keep a report well inside one Binder transaction.
const TRANSCRIPT_LINES: usize = 120;
const LINE_BYTES: usize = 1_200;
const KEPT_EVENTS: usize = 2_000;

pub struct ProbeCall {
    pub id: u64,
    pub args: CallArgs,
    pub is_stop: bool,
}

pub enum News {
    Heard(Heard),
    Interrupted(Interruption),
}

/// Why a probe may start nothing more.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Interruption {
    #[error("it was interrupted")]
    Operator,
    #[error("the bridge has a workflow to run")]
    Workflow,
    #[error("the connection to DeviceAgent was lost")]
    Disconnected,
}

pub struct Port {
    pub catalog: Arc<Catalog>,
    pub events: Vec<Value>,
    pub has_had_push: bool,
    pub interruption: Option<Interruption>,
    pub transcript: Vec<String>,
    calls: mpsc::UnboundedSender<ProbeCall>,
    news: mpsc::UnboundedReceiver<News>,
    /// `None` for one that was lost.
    replies: BTreeMap<u64, Option<Value>>,
    next_id: u64,
    patience: Duration,
    started_at: Instant,
}

impl Port {
    pub fn new(
        brief: &Brief,
    ) -> (Self, mpsc::UnboundedReceiver<ProbeCall>, mpsc::UnboundedSender<News>) {
        let ((calls, their_calls), (their_news, news)) =
            (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let port = Self {
            catalog: brief.catalog.clone(),
            events: Vec::new(),
            has_had_push: false,
            interruption: None,
            transcript: Vec::new(),
            calls,
            news,
            replies: BTreeMap::new(),
            next_id: brief.first_call_id,
            patience: Duration::from_millis(brief.patience_ms),
            started_at: Instant::now(),
        };
        (port, their_calls, their_news)
    }

    /// An error once the probe has been interrupted.
    pub fn check(&self) -> Result<(), String> {
        self.interruption.map_or(Ok(()), |why| Err(why.to_string()))
    }

    pub fn deadline(&self) -> Instant {
        Instant::now() + self.patience
    }

    pub fn send(&mut self, args: CallArgs, is_stop: bool) -> u64 {
        self.next_id += 1;
        let _ = self.calls.send(ProbeCall { id: self.next_id, args, is_stop });
        self.next_id
    }

    /// `None` if it did not come in time.
    pub async fn reply_to(&mut self, id: u64, deadline: Instant) -> Option<Value> {
        while !self.replies.contains_key(&id) && self.listen(deadline).await {}
        self.replies.remove(&id)?
    }

    /// For polls, which the transcript leaves out.
    pub async fn ask_quietly(&mut self, args: CallArgs) -> Option<Value> {
        let id = self.send(args, false);
        self.reply_to(id, self.deadline()).await
    }

    pub async fn ask(&mut self, args: CallArgs, is_stop: bool) -> Option<Value> {
        self.note("call", &json!(self.catalog.write_call(&args)));
        let id = self.send(args, is_stop);
        let body = self.reply_to(id, self.deadline()).await;
        self.note("reply", &json!(body));
        body
    }

    pub fn read(&self, body: Option<&Value>) -> Reply {
        body.map_or(Reply::Lost, |body| self.catalog.dialect().read_reply(body.clone()))
    }

    pub fn read_context(&self, body: Option<&Value>) -> Context {
        let (now, wall) = (BootMs(crate::clock::boot_ms()), WallMs(crate::clock::wall_ms()));
        let reply = self.read(body);
        let raw = self.catalog.dialect().context_in(&reply);
        raw.map(|raw| Context::new(&self.catalog, raw, now, wall)).unwrap_or_default()
    }

    pub async fn context(&mut self) -> Context {
        let body = self.ask_quietly(CallArgs::GetPlanningContext {}).await;
        self.read_context(body.as_ref())
    }

    /// Takes one piece of news. False if none came by the deadline.
    pub async fn listen(&mut self, deadline: Instant) -> bool {
        // A time-out alone would never end a flood.
        if Instant::now() >= deadline {
            return false;
        }
        let Ok(Some(news)) = timeout_at(deadline, self.news.recv()).await else { return false };
        match news {
            News::Interrupted(why) => _ = self.interruption.get_or_insert(why),
            News::Heard(Heard::ReplyLost(id)) => _ = self.replies.insert(id, None),
            News::Heard(Heard::Unreadable(_)) => self.note("unreadable", &Value::Null),
            News::Heard(Heard::Message(DeviceMessage::Context(_))) => self.has_had_push = true,
            News::Heard(Heard::Message(DeviceMessage::Reply { id, body })) => {
                self.replies.insert(id, Some(body));
            }
            News::Heard(Heard::Message(DeviceMessage::Event(event))) => {
                if self.events.len() < KEPT_EVENTS {
                    self.note("event", &event);
                    self.events.push(event);
                }
            }
        }
        true
    }

    pub async fn pause(&mut self, time: Duration) {
        let until = Instant::now() + time;
        while self.listen(until).await {}
    }

    pub fn note(&mut self, what: &str, said: &Value) {
        if self.transcript.len() < TRANSCRIPT_LINES {
            let ms = self.started_at.elapsed().as_millis();
            let said = excerpt(&said.to_string(), LINE_BYTES);
            self.transcript.push(format!("{:>4}.{:03} s  {what:<7} {said}", ms / 1000, ms % 1000));
        }
    }
}
