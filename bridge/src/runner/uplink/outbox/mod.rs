//! Keeps events until each is acknowledged. They are on the disk, and only cursors are in memory.

mod sending;
mod suspects;
mod window;

use std::collections::VecDeque;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use self::sending::{Records, Sending};
use self::suspects::Suspects;
use crate::contract::limits;
use crate::runner::Outgoing;
use crate::runner::environment::{Environment, Urgency, WriteBuffer};
use crate::runner::model::CommitId;
use crate::runner::persist::event_key;
use crate::runner::persist::events::{self, Previous};
use crate::store::Storage;
use crate::time::BootMs;

/// Bounds what waits in memory while the disk refuses.
const UNSTORED_EVENTS: usize = 4_096;
/// Twice the workflows that can be unfinished. An older one waits its turn in the backlog.
const DECISIONS: usize = 2 * limits::WORKFLOWS;

/// What is stored of the outbox besides its events.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OutboxCounts {
    pub next_position: u64,
    pub unacknowledged: u64,
    /// The last unacknowledged event of each workflow that needs a decision: a digest of the
    /// workflow's key, and the position.
    pub decisions: Vec<(u64, u64)>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Weight {
    Ordinary,
    /// It goes out even if it cannot be stored.
    AboutStop,
    /// The same, and it goes ahead of the backlog.
    Decision {
        workflow: u64,
    },
}

#[derive(Serialize, Deserialize)]
struct Unstored {
    position: u64,
    commit: CommitId,
    weight: Weight,
    /// Until it has been announced.
    text: Option<Arc<str>>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Outbox {
    nonce: u64,
    counts: OutboxCounts,
    unstored: VecDeque<Unstored>,
    pub announced: VecDeque<Arc<str>>,
    /// Events before this position are durable.
    stored_end: u64,
    suspects: Suspects,
    /// Absent until `hello` has gone out.
    sending: Option<Sending>,
    /// Something has happened that may let an event go ahead.
    may_overtake: bool,
}

fn fingerprint(nonce: u64, position: u64) -> String {
    format!("{nonce:016x}-{position}")
}

impl Outbox {
    pub fn new(nonce: u64, counts: OutboxCounts) -> Self {
        Self { nonce, stored_end: counts.next_position, counts, ..Self::default() }
    }

    pub fn counts(&self) -> &OutboxCounts {
        &self.counts
    }

    pub fn next_fingerprint(&self) -> String {
        fingerprint(self.nonce, self.counts.next_position)
    }

    pub fn is_behind(&self) -> bool {
        self.unstored.len() >= UNSTORED_EVENTS / 8
    }

    /// Whether an event waits for the disk, or for its first sending on a link that is up.
    pub fn has_work(&self) -> bool {
        !self.unstored.is_empty()
            || self.sending.as_ref().is_some_and(|it| it.has_unsent(self.stored_end))
    }

    /// Too many events await an acknowledgement, or the disk.
    pub fn has_backlog(&self) -> bool {
        self.counts.unacknowledged >= limits::BACKLOG || self.unstored.len() >= UNSTORED_EVENTS
    }

    /// `previous` is the workflow's event before this one. Gives this one's position.
    pub fn push(
        &mut self,
        text: String,
        previous: Previous,
        weight: Weight,
        writes: &mut WriteBuffer,
    ) -> u64 {
        let position = self.counts.next_position;
        self.counts.next_position += 1;
        self.counts.unacknowledged += 1;
        writes.put(event_key(position), events::to_record(self.nonce, previous, &text));
        if let Weight::Decision { workflow } = weight {
            let decisions = &mut self.counts.decisions;
            decisions.retain(|(earlier, _)| *earlier != workflow);
            decisions.drain(..decisions.len().saturating_sub(DECISIONS - 1));
            decisions.push((workflow, position));
        }
        self.may_overtake |= weight != Weight::Ordinary;
        self.unstored.push_back(Unstored {
            position,
            commit: writes.next_commit(),
            weight,
            text: Some(text.into()),
        });
        position
    }

    pub fn end_commit(&mut self, writes: &WriteBuffer) {
        self.may_overtake = true;
        while let Some(event) = self.unstored.pop_front_if(|event| writes.is_durable(event.commit))
        {
            self.stored_end = event.position + 1;
            self.announce(event.text);
        }
        // The embedding program may be waiting for word of a stop, with the cloud away.
        if writes.error().is_some() {
            let urgent = self.unstored.iter_mut().filter(|event| event.weight != Weight::Ordinary);
            for text in urgent.filter_map(|event| event.text.take()).collect::<Vec<_>>() {
                self.announce(Some(text));
            }
        }
    }

    fn announce(&mut self, text: Option<Arc<str>>) {
        self.announced.extend(text);
        if self.announced.len() > UNSTORED_EVENTS {
            self.announced.pop_front();
        }
    }

    /// Does nothing on a connection that has begun already.
    pub fn begin_sending(&mut self, now: BootMs) {
        if self.sending.is_none() {
            (self.sending, self.may_overtake) = (Some(Sending::default()), true);
            self.suspects.note_hello(now);
        }
    }

    pub fn end_sending(&mut self, now: BootMs) {
        if let Some(sending) = self.sending.take() {
            self.suspects.note_break(sending.window.in_flight(), now);
        }
    }

    pub fn note_gateway_error(&mut self, now: BootMs, jitter_percent: u64) {
        if let Some(sending) = &mut self.sending {
            sending.window.note_error(now, jitter_percent);
        }
    }

    pub fn acknowledge(&mut self, fingerprint: &str, env: &mut Environment, storage: &dyn Storage) {
        let parts = fingerprint.split_once('-');
        let named = parts.and_then(|(nonce, position)| {
            u64::from_str_radix(nonce, 16).ok().zip(position.parse().ok())
        });
        let Some((nonce, position)) = named else { return };
        let (key, now) = (event_key(position), env.clock.now);
        let Ok(Some(record)) = env.writes.get(&key, storage) else { return };
        if events::nonce_of(&record) != nonce {
            return;
        }
        env.writes.delete(key);
        env.writes.want(Urgency::Lazy, now);
        self.counts.unacknowledged = self.counts.unacknowledged.saturating_sub(1);
        self.counts.decisions.retain(|(_, decision)| *decision != position);
        self.suspects.note_acknowledged(position);
        if let Some(sending) = &mut self.sending {
            sending.note_acknowledged(position, now);
            if self.counts.unacknowledged == 0 {
                sending.stop_resending();
            }
        }
    }

    pub fn deadline(&self) -> Option<BootMs> {
        self.sending.as_ref()?.deadline().into_iter().chain(self.suspects.deadline()).min()
    }

    pub fn advance(&mut self, env: &mut Environment, storage: &dyn Storage) {
        let (now, has_disk_failed) = (env.clock.now, env.writes.error().is_some());
        let Some(sending) = &mut self.sending else { return };
        let mut records = Records { writes: &mut env.writes, storage, stored_end: self.stored_end };
        self.suspects.advance(now);
        sending.advance(now, env.config.resend_after_ms, &mut records);
        if std::mem::take(&mut self.may_overtake) {
            let decisions = self.counts.decisions.iter().map(|(_, position)| *position);
            let unstorable = self
                .unstored
                .iter()
                .filter(|event| has_disk_failed && event.weight != Weight::Ordinary);
            let stored = decisions.filter(|position| *position < self.stored_end);
            for position in stored.chain(unstorable.map(|event| event.position)) {
                sending.overtake(position, &mut records);
            }
        }
    }

    /// The next event to send.
    pub fn poll(&mut self, env: &mut Environment, storage: &dyn Storage) -> Option<Outgoing> {
        let (now, resend_at) = (env.clock.now, env.clock.now + env.config.resend_after_ms);
        let mut records = Records { writes: &mut env.writes, storage, stored_end: self.stored_end };
        let (position, record) =
            self.sending.as_mut()?.poll(now, resend_at, &mut self.suspects, &mut records)?;
        if let Ok(at) = self.unstored.binary_search_by_key(&position, |event| event.position) {
            let text = self.unstored[at].text.take();
            self.announce(text);
        }
        let fingerprint = Some(fingerprint(events::nonce_of(&record), position));
        Some(Outgoing { text: events::text_of(&record), fingerprint })
    }
}
