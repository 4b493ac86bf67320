//! How many events may be in flight. A gateway makes each a Lambda call and may allow only ten at
//! once, and on a slow link whatever is in flight is in the way of a receipt.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::time::BootMs;

const FIRST_SIZE: usize = 4;
const LARGEST_SIZE: usize = 1_024;
/// How long an event may queue behind others on the link.
const QUEUE_MS: u64 = 300;
/// Acks that come within this time of each other were sent together.
const BATCH_MS: u64 = 2;
/// A cloud that says nothing for this long may be waiting for more before it acknowledges.
const STALL_MS: u64 = 1_000;
const SHORTEST_PAUSE_MS: u64 = 100;
const LONGEST_PAUSE_MS: u64 = 30_000;

/// For one connection.
#[derive(Serialize, Deserialize)]
pub struct Window {
    /// When each was sent, by position.
    in_flight: BTreeMap<u64, BootMs>,
    size: usize,
    growth: Growth,
    pause: Option<Pause>,
    /// Pauses since the last ack.
    pauses: u32,
    /// The quickest ack and the latest one.
    round_trip_ms: Option<(u64, u64)>,
    last_ack_at: BootMs,
    /// How long the cloud was silent before its latest batch of acks.
    silence_ms: u64,
    last_sent_at: BootMs,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Growth {
    /// By one for each ack, until the first sign of a limit.
    Quick,
    /// By one for each window of acks.
    Slow { acks: usize },
}

/// After an error frame, which does not say what it is about. The acks that follow show it.
#[derive(Serialize, Deserialize)]
struct Pause {
    until: BootMs,
    before: (usize, Growth),
}

impl Default for Window {
    fn default() -> Self {
        Self {
            in_flight: BTreeMap::new(),
            size: FIRST_SIZE,
            growth: Growth::Quick,
            pause: None,
            pauses: 0,
            round_trip_ms: None,
            last_ack_at: BootMs(0),
            silence_ms: 0,
            last_sent_at: BootMs(0),
        }
    }
}

impl Window {
    /// `extra` is how far past the window the event may go.
    pub fn has_room(&self, extra: usize) -> bool {
        self.pause.is_none() && self.in_flight.len() < self.size + extra
    }

    pub fn in_flight(&self) -> &BTreeMap<u64, BootMs> {
        &self.in_flight
    }

    pub fn note_sent(&mut self, position: u64, now: BootMs) {
        if self.in_flight.is_empty() {
            self.last_ack_at = now;
        }
        self.in_flight.insert(position, now);
        self.last_sent_at = now;
    }

    pub fn note_acknowledged(&mut self, position: u64, now: BootMs) {
        let was_in_use = 2 * self.in_flight.len() >= self.size;
        self.pauses = 0;
        let Some(sent_at) = self.in_flight.remove(&position) else { return };
        let is_queueing = self.queue_ms(sent_at, now) > QUEUE_MS;
        // Nothing was lost, so the error was about something else.
        if let Some(pause) = self.pause.take_if(|_| self.in_flight.is_empty()) {
            (self.size, self.growth) = pause.before;
        }
        match &mut self.growth {
            _ if is_queueing => self.shrink_to(self.size - 1),
            _ if self.pause.is_some() || !was_in_use => {}
            Growth::Slow { acks } if *acks + 1 < self.size => *acks += 1,
            Growth::Slow { acks } => (self.size, *acks) = (self.size + 1, 0),
            Growth::Quick => self.size += 1,
        }
        self.size = self.size.min(LARGEST_SIZE);
    }

    /// How much of an ack's delay was neither the link's own, nor a wait for the cloud's next batch.
    fn queue_ms(&mut self, sent_at: BootMs, now: BootMs) -> u64 {
        let took_ms = now.since(sent_at);
        let quickest_ms = self.round_trip_ms.map_or(took_ms, |(quickest, _)| quickest.min(took_ms));
        self.round_trip_ms = Some((quickest_ms, took_ms));
        let gap_ms = now.since(std::mem::replace(&mut self.last_ack_at, now));
        if gap_ms > BATCH_MS {
            self.silence_ms = gap_ms;
        }
        took_ms.saturating_sub(quickest_ms.max(self.silence_ms))
    }

    /// `jitter_percent` keeps a fleet from coming back all at once.
    pub fn note_error(&mut self, now: BootMs, jitter_percent: u64) {
        if self.pause.is_some() || self.in_flight.is_empty() {
            return;
        }
        let for_acks_ms = self
            .round_trip_ms
            .map_or(0, |(_, latest)| 2 * latest)
            .clamp(SHORTEST_PAUSE_MS, STALL_MS);
        let pause_ms = (for_acks_ms << self.pauses.min(10)).min(LONGEST_PAUSE_MS);
        let until = now + (pause_ms + pause_ms * jitter_percent / 100);
        self.pause = Some(Pause { until, before: (self.size, self.growth) });
        self.pauses += 1;
        self.shrink_to(self.in_flight.len().min(self.size) / 2);
    }

    fn shrink_to(&mut self, size: usize) {
        (self.size, self.growth) = (size.max(1), Growth::Slow { acks: 0 });
    }

    /// `is_wanted` if an event waits for room.
    pub fn deadline(&self, is_wanted: bool) -> Option<BootMs> {
        let stalls_at = self.last_ack_at.max(self.last_sent_at) + STALL_MS;
        let stall = (is_wanted && !self.in_flight.is_empty()).then_some(stalls_at);
        self.pause.as_ref().map(|pause| pause.until).or(stall)
    }

    /// Gives the events that an error has probably cost, which are to be sent again.
    pub fn advance(&mut self, is_wanted: bool, now: BootMs) -> Vec<u64> {
        if self.deadline(is_wanted).is_none_or(|at| now < at) {
            return Vec::new();
        }
        let unanswered = std::mem::take(&mut self.in_flight);
        if self.pause.take().is_some() {
            return unanswered.into_keys().collect();
        }
        if unanswered.values().all(|sent_at| self.last_ack_at <= *sent_at) {
            self.size = (2 * self.size).min(LARGEST_SIZE);
        }
        Vec::new()
    }

    /// It is to be sent again, and so makes room for itself.
    pub fn forget(&mut self, position: u64) {
        self.in_flight.remove(&position);
    }
}
