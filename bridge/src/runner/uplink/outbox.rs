//! Delivers stored events in order, until each is acknowledged. It holds cursors, not events.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use crate::runner::ledger::{Ledger, Urgency};
use crate::runner::records::{Meta, event_key, event_position};
use crate::store::Storage;

const READ_AHEAD: usize = 32;
/// A cloud that never acknowledges is not sent its whole backlog each time.
const RESEND_AT_ONCE: usize = 1_000;
/// Bounds what waits in memory while the disk refuses.
const UNSTORED_EVENTS: usize = 4_096;

/// A text message for the cloud.
#[derive(Clone, Debug)]
pub struct Outgoing {
    /// The JSON.
    pub text: String,
    /// Set for an event or a signal, which the cloud must acknowledge.
    pub fingerprint: Option<String>,
}

struct Unstored {
    position: u64,
    commit: u64,
    text: Arc<str>,
    /// News of a stop, which goes out even if it cannot be stored.
    is_urgent: bool,
}

/// A stored event is the nonce of the run that made it, then its JSON.
#[derive(Default)]
pub struct Outbox {
    nonce: u64,
    unstored: VecDeque<Unstored>,
    pub announced: VecDeque<Arc<str>>,
    /// Events before this position are durable.
    stored_end: u64,
    /// Events before this position have been read for this connection.
    cursor: u64,
    read: VecDeque<(u64, Arc<[u8]>)>,
    /// When to repeat the events before a position.
    resend: Option<(u64, u64)>,
    resending: Range<u64>,
    resend_budget: usize,
}

fn fingerprint(nonce: u64, position: u64) -> String {
    format!("{nonce:016x}-{position}")
}

fn split(stored: &[u8]) -> (u64, &[u8]) {
    stored
        .split_first_chunk()
        .map_or((0, stored), |(nonce, text)| (u64::from_be_bytes(*nonce), text))
}

impl Outbox {
    pub fn new(nonce: u64, meta: &Meta) -> Self {
        Self { nonce, stored_end: meta.next_event, ..Self::default() }
    }

    pub fn next_fingerprint(&self, meta: &Meta) -> String {
        fingerprint(self.nonce, meta.next_event)
    }

    pub fn is_behind(&self) -> bool {
        self.unstored.len() >= UNSTORED_EVENTS / 8
    }

    pub fn is_congested(&self) -> bool {
        self.unstored.len() >= UNSTORED_EVENTS
    }

    pub fn push(
        &mut self,
        text: String,
        commit: u64,
        is_urgent: bool,
        meta: &mut Meta,
        ledger: &mut Ledger,
    ) {
        let position = meta.next_event;
        meta.next_event += 1;
        meta.unacknowledged += 1;
        ledger.put_bytes(
            event_key(position),
            [&self.nonce.to_be_bytes(), text.as_bytes()].concat().into(),
        );
        self.unstored.push_back(Unstored { position, commit, text: text.into(), is_urgent });
    }

    pub fn handle_commit(&mut self, ledger: &Ledger) {
        while let Some(event) = self.unstored.pop_front_if(|event| ledger.is_durable(event.commit))
        {
            self.stored_end = event.position + 1;
            if !event.text.is_empty() {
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
        (self.cursor, self.resend, self.resending) = Default::default();
        self.read.clear();
    }

    pub fn acknowledge(
        &mut self,
        fingerprint: &str,
        now: u64,
        meta: &mut Meta,
        ledger: &mut Ledger,
        storage: &dyn Storage,
    ) {
        let parts = fingerprint.split_once('-');
        let named = parts.and_then(|(nonce, position)| {
            u64::from_str_radix(nonce, 16).ok().zip(position.parse().ok())
        });
        let Some((nonce, position)) = named else { return };
        let key = event_key(position);
        if ledger
            .get_bytes(&key, storage)
            .is_ok_and(|stored| stored.is_some_and(|it| split(&it).0 == nonce))
        {
            ledger.delete(key);
            ledger.want(Urgency::Lazy, now);
            meta.unacknowledged = meta.unacknowledged.saturating_sub(1);
            self.read.retain(|(read, _)| *read != position);
        }
        if meta.unacknowledged == 0 {
            self.resend = None;
        }
    }

    pub fn deadline(&self) -> Option<u64> {
        self.resend.map(|(at, _)| at)
    }

    pub fn advance(&mut self, now: u64, resend_after_ms: u64) {
        if let Some((_, aged_end)) = self.resend.filter(|(at, _)| *at <= now) {
            let start = if self.resending.is_empty() { 0 } else { self.resending.start };
            (self.resending, self.resend_budget) = (start..aged_end, RESEND_AT_ONCE);
            let sent_end =
                self.read.front().map_or(self.cursor, |(position, _)| aged_end.max(*position));
            self.resend = Some((now + resend_after_ms, sent_end));
        }
    }

    /// The next event to send. One that is sent now is sent again from `resend_at`.
    pub fn poll(
        &mut self,
        resend_at: u64,
        ledger: &mut Ledger,
        storage: &dyn Storage,
    ) -> Option<Outgoing> {
        while self.read.is_empty() {
            if self.read_more(ledger, storage).is_none() {
                return ledger.error.as_ref().and_then(|_| self.poll_unstored());
            }
        }
        let (position, stored) = self.read.pop_front()?;
        let (at, end) = self.resend.get_or_insert((resend_at, 0));
        if *at == resend_at {
            *end = (*end).max(position + 1);
        }
        let (nonce, text) = split(&stored);
        Some(Outgoing {
            text: String::from_utf8_lossy(text).into_owned(),
            fingerprint: Some(fingerprint(nonce, position)),
        })
    }

    fn poll_unstored(&mut self) -> Option<Outgoing> {
        let event = self.unstored.iter_mut().find(|event| event.is_urgent)?;
        event.is_urgent = false;
        let (text, position) = (std::mem::take(&mut event.text), event.position);
        self.announce(Arc::clone(&text));
        Some(Outgoing {
            text: text.to_string(),
            fingerprint: Some(fingerprint(self.nonce, position)),
        })
    }

    /// `None` if there is no more, or none that can be read now: skipping would break the order.
    fn read_more(&mut self, ledger: &mut Ledger, storage: &dyn Storage) -> Option<()> {
        if self.resend_budget > 0 && !self.resending.is_empty() {
            self.resending.start = self.read_ahead(self.resending.clone(), ledger, storage)?;
            self.resend_budget = self.resend_budget.saturating_sub(READ_AHEAD);
        } else if self.cursor < self.stored_end {
            self.cursor = self.read_ahead(self.cursor..self.stored_end, ledger, storage)?;
        } else {
            return None;
        }
        Some(())
    }

    /// Gives the position to go on from.
    fn read_ahead(
        &mut self,
        range: Range<u64>,
        ledger: &mut Ledger,
        storage: &dyn Storage,
    ) -> Option<u64> {
        let found = storage.scan(&event_key(range.start), &event_key(range.end), READ_AHEAD);
        let found = found.inspect_err(|error| ledger.note(error)).ok()?;
        let next = found.get(READ_AHEAD - 1).map_or(range.end, |(key, _)| event_position(key) + 1);
        let unacknowledged =
            found.into_iter().filter(|(key, _)| ledger.unwritten(key) != Some(&None));
        self.read.extend(unacknowledged.map(|(key, stored)| (event_position(&key), stored)));
        Some(next)
    }
}
