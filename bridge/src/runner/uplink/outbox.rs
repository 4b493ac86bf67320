//! Delivers stored events in order, until each is acknowledged. It holds cursors, not events.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use crate::contract::limits;
use crate::runner::Outgoing;
use crate::runner::environment::{Urgency, WriteBuffer};
use crate::runner::model::CommitId;
use crate::runner::persist::{event_key, events, key_number};
use crate::store::Storage;
use crate::time::BootMs;

const READ_AHEAD: usize = 32;
/// A cloud that never acknowledges is not sent its whole backlog each time.
const RESEND_AT_ONCE: usize = 1_000;
/// Bounds what waits in memory while the disk refuses.
const UNSTORED_EVENTS: usize = 4_096;

/// What is stored of the outbox besides its events.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct OutboxCounts {
    pub next_position: u64,
    pub unacknowledged: u64,
}

struct Unstored {
    position: u64,
    commit: CommitId,
    text: Arc<str>,
    delivery: Delivery,
}

#[derive(PartialEq)]
enum Delivery {
    OnceStored,
    /// News of a stop goes out even if it cannot be stored.
    EvenUnstored,
    Sent,
}

/// A stored event is the nonce of the run that made it, then its JSON.
#[derive(Default)]
pub struct Outbox {
    nonce: u64,
    counts: OutboxCounts,
    unstored: VecDeque<Unstored>,
    pub announced: VecDeque<Arc<str>>,
    /// Events before this position are durable.
    stored_end: u64,
    /// Events before this position have been read for this connection.
    cursor: u64,
    read: VecDeque<(u64, Arc<[u8]>)>,
    /// When to repeat the events before a position.
    resend: Option<(BootMs, u64)>,
    resending: Range<u64>,
    resend_budget: usize,
}

fn fingerprint(nonce: u64, position: u64) -> String {
    format!("{nonce:016x}-{position}")
}

impl Outbox {
    pub fn new(nonce: u64, counts: OutboxCounts) -> Self {
        Self { nonce, counts, stored_end: counts.next_position, ..Self::default() }
    }

    pub fn counts(&self) -> OutboxCounts {
        self.counts
    }

    pub fn next_fingerprint(&self) -> String {
        fingerprint(self.nonce, self.counts.next_position)
    }

    pub fn is_behind(&self) -> bool {
        self.unstored.len() >= UNSTORED_EVENTS / 8
    }

    pub fn has_unstored(&self) -> bool {
        !self.unstored.is_empty()
    }

    pub fn has_unsent(&self) -> bool {
        self.cursor < self.stored_end || !self.read.is_empty()
    }

    /// Too many events await an acknowledgement, or the disk.
    pub fn has_backlog(&self) -> bool {
        self.counts.unacknowledged >= limits::BACKLOG || self.unstored.len() >= UNSTORED_EVENTS
    }

    pub fn push(&mut self, text: String, is_about_stop: bool, writes: &mut WriteBuffer) {
        let position = self.counts.next_position;
        self.counts.next_position += 1;
        self.counts.unacknowledged += 1;
        writes.put(event_key(position), events::to_record(self.nonce, &text));
        let delivery = if is_about_stop { Delivery::EvenUnstored } else { Delivery::OnceStored };
        let commit = writes.next_commit();
        self.unstored.push_back(Unstored { position, commit, text: text.into(), delivery });
    }

    pub fn end_commit(&mut self, writes: &WriteBuffer) {
        while let Some(event) = self.unstored.pop_front_if(|event| writes.is_durable(event.commit))
        {
            self.stored_end = event.position + 1;
            if event.delivery != Delivery::Sent {
                self.announce(event.text);
            }
        }
    }

    fn announce(&mut self, text: Arc<str>) {
        if self.announced.len() == UNSTORED_EVENTS {
            self.announced.pop_front();
        }
        self.announced.push_back(text);
    }

    pub fn rewind(&mut self) {
        self.cursor = 0;
        self.resend = None;
        self.resending = 0..0;
        self.read.clear();
    }

    pub fn acknowledge(
        &mut self,
        fingerprint: &str,
        now: BootMs,
        writes: &mut WriteBuffer,
        storage: &dyn Storage,
    ) {
        let parts = fingerprint.split_once('-');
        let named = parts.and_then(|(nonce, position)| {
            u64::from_str_radix(nonce, 16).ok().zip(position.parse().ok())
        });
        let Some((nonce, position)) = named else { return };
        let key = event_key(position);
        if writes
            .get(&key, storage)
            .is_ok_and(|stored| stored.is_some_and(|event| events::nonce_of(&event) == nonce))
        {
            writes.delete(key);
            writes.want(Urgency::Lazy, now);
            self.counts.unacknowledged = self.counts.unacknowledged.saturating_sub(1);
            self.read.retain(|(read, _)| *read != position);
        }
        if self.counts.unacknowledged == 0 {
            self.resend = None;
        }
    }

    pub fn resend_at(&self) -> Option<BootMs> {
        self.resend.map(|(at, _)| at)
    }

    pub fn advance(&mut self, now: BootMs, resend_after_ms: u64) {
        if let Some((_, aged_end)) = self.resend.filter(|(at, _)| *at <= now) {
            let start = if self.resending.is_empty() { 0 } else { self.resending.start };
            self.resending = start..aged_end;
            self.resend_budget = RESEND_AT_ONCE;
            let sent_end =
                self.read.front().map_or(self.cursor, |(position, _)| aged_end.max(*position));
            self.resend = Some((now + resend_after_ms, sent_end));
        }
    }

    /// The next event to send. One that is sent now is sent again from `resend_at`.
    pub fn poll(
        &mut self,
        resend_at: BootMs,
        writes: &mut WriteBuffer,
        storage: &dyn Storage,
    ) -> Option<Outgoing> {
        while self.read.is_empty() {
            if self.read_more(writes, storage).is_none() {
                return if writes.error().is_some() { self.poll_unstored() } else { None };
            }
        }
        let (position, stored) = self.read.pop_front()?;
        let (at, end) = self.resend.get_or_insert((resend_at, 0));
        if *at == resend_at {
            *end = (*end).max(position + 1);
        }
        Some(Outgoing {
            text: events::text_of(&stored),
            fingerprint: Some(fingerprint(events::nonce_of(&stored), position)),
        })
    }

    fn poll_unstored(&mut self) -> Option<Outgoing> {
        let event =
            self.unstored.iter_mut().find(|event| event.delivery == Delivery::EvenUnstored)?;
        event.delivery = Delivery::Sent;
        let text = Arc::clone(&event.text);
        let fingerprint = Some(fingerprint(self.nonce, event.position));
        self.announce(Arc::clone(&text));
        Some(Outgoing { text: text.to_string(), fingerprint })
    }

    /// `None` if there is no more, or none that can be read now: skipping would break the order.
    fn read_more(&mut self, writes: &mut WriteBuffer, storage: &dyn Storage) -> Option<()> {
        if self.resend_budget > 0 && !self.resending.is_empty() {
            self.resending.start = self.read_ahead(self.resending.clone(), writes, storage)?;
            self.resend_budget = self.resend_budget.saturating_sub(READ_AHEAD);
        } else if self.cursor < self.stored_end {
            self.cursor = self.read_ahead(self.cursor..self.stored_end, writes, storage)?;
        } else {
            return None;
        }
        Some(())
    }

    /// Gives the position to go on from.
    fn read_ahead(
        &mut self,
        range: Range<u64>,
        writes: &mut WriteBuffer,
        storage: &dyn Storage,
    ) -> Option<u64> {
        let found = storage.scan(&event_key(range.start), &event_key(range.end), READ_AHEAD);
        let found = found.inspect_err(|error| writes.note_damage(error)).ok()?;
        let next = found.get(READ_AHEAD - 1).map_or(range.end, |(key, _)| key_number(key) + 1);
        let unacknowledged = found.into_iter().filter(|(key, _)| !writes.is_being_deleted(key));
        self.read.extend(unacknowledged.map(|(key, stored)| (key_number(&key), stored)));
        Some(next)
    }
}
