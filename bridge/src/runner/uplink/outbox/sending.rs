//! Which event one connection sends next. In order of precedence: a workflow that needs a decision,
//! events that may have been lost, the backlog, and last an event that was set aside.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::suspects::Suspects;
use super::window::Window;
use crate::runner::environment::WriteBuffer;
use crate::runner::persist::events::{self, Previous};
use crate::runner::persist::{event_key, key_number};
use crate::store::{Storage, Text};
use crate::time::BootMs;

const READ_AHEAD: usize = 32;
/// A cloud that never acknowledges is not sent its whole backlog each time.
const RESEND_AT_ONCE: usize = 1_000;
/// A workflow with more unsent events than this is the backlog itself.
const LONGEST_OVERTAKING: usize = 1_024;
/// How far past the window a decision may go.
const DECISION_ROOM: usize = 4;

pub struct Records<'a> {
    pub writes: &'a mut WriteBuffer,
    pub storage: &'a dyn Storage,
    /// Events before this position are durable.
    pub stored_end: u64,
}

impl Records<'_> {
    /// `None` if it has been acknowledged, or cannot be read now.
    fn get(&mut self, position: u64) -> Option<Arc<[u8]>> {
        self.writes.get(&event_key(position), self.storage).ok()?
    }

    /// The first unacknowledged events from `start`, and the position to go on from.
    #[allow(clippy::type_complexity)]
    fn scan(&mut self, start: u64, end: u64, limit: usize) -> Option<(Vec<(u64, Arc<[u8]>)>, u64)> {
        let found = self.storage.scan(&event_key(start), &event_key(end), limit);
        let found = found.inspect_err(|error| self.writes.note_damage(error)).ok()?;
        let next = found.get(limit - 1).map_or(end, |(key, _)| key_number(key) + 1);
        let unacknowledged =
            found.into_iter().filter(|(key, _)| !self.writes.is_being_deleted(key));
        Some((unacknowledged.map(|(key, record)| (key_number(&key), record)).collect(), next))
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Sending {
    pub window: Window,
    /// An event waits for room in the window.
    pub wants_room: bool,
    /// Events before this position have been read.
    cursor: u64,
    read: VecDeque<(u64, Text)>,
    /// Those that go ahead of the backlog: still to send, and sent before the cursor came to them.
    ahead: BTreeSet<u64>,
    sent_ahead: BTreeSet<u64>,
    repeats: BTreeSet<u64>,
    /// When to repeat the events before a position.
    resend: Option<(BootMs, u64)>,
    /// Where the last round of repeats had to stop.
    resend_from: u64,
}

impl Sending {
    pub fn has_unsent(&self, stored_end: u64) -> bool {
        self.cursor < stored_end || !(self.read.is_empty() && self.ahead.is_empty())
    }

    /// The backlog before this position has been sent.
    fn sent_end(&self) -> u64 {
        self.read.front().map_or(self.cursor, |(position, _)| *position)
    }

    /// Puts an event ahead of the backlog, with the earlier ones of its workflow.
    pub fn overtake(&mut self, last: u64, records: &mut Records<'_>) {
        let (mut chain, mut next) = (Vec::new(), Previous::At(last));
        while let Previous::At(position) = next {
            let is_taken = position < self.sent_end()
                || self.sent_ahead.contains(&position)
                || self.ahead.contains(&position);
            let Some(record) = (!is_taken).then(|| records.get(position)).flatten() else { break };
            chain.push(position);
            next = events::previous_of(&record);
            if next == Previous::Unknown || chain.len() > LONGEST_OVERTAKING {
                return;
            }
        }
        self.ahead.extend(chain);
    }

    pub fn note_acknowledged(&mut self, position: u64, now: BootMs) {
        self.window.note_acknowledged(position, now);
        self.read.retain(|(read, _)| *read != position);
        for positions in [&mut self.ahead, &mut self.sent_ahead, &mut self.repeats] {
            positions.remove(&position);
        }
    }

    pub fn stop_resending(&mut self) {
        self.resend = None;
    }

    pub fn deadline(&self) -> Option<BootMs> {
        self.resend.map(|(at, _)| at).into_iter().chain(self.window.deadline(self.wants_room)).min()
    }

    pub fn advance(&mut self, now: BootMs, resend_after_ms: u64, records: &mut Records<'_>) {
        self.repeats.extend(self.window.advance(self.wants_room, now));
        let Some((_, aged_end)) = self.resend.filter(|(at, _)| *at <= now) else { return };
        self.resend = Some((now + resend_after_ms, self.sent_end()));
        if self.repeats.is_empty()
            && let Some((aged, next)) =
                records.scan(self.resend_from.min(aged_end), aged_end, RESEND_AT_ONCE)
        {
            self.resend_from = if next < aged_end { next } else { 0 };
            self.repeats.extend(
                aged.into_iter()
                    .map(|(position, _)| position)
                    .chain(self.sent_ahead.iter().copied()),
            );
            self.repeats.iter().for_each(|position| self.window.forget(*position));
        }
    }

    /// The next event's position and record. One that is sent now is sent again from `resend_at`.
    pub fn poll(
        &mut self,
        now: BootMs,
        resend_at: BootMs,
        suspects: &mut Suspects,
        records: &mut Records<'_>,
    ) -> Option<(u64, Arc<[u8]>)> {
        loop {
            self.wants_room = false;
            let (position, lane) = self.next(suspects, records)?;
            let is_left_out = match lane {
                Lane::SetAside => false,
                Lane::Backlog if self.sent_ahead.remove(&position) => true,
                _ => suspects.is_set_aside(position),
            };
            if !is_left_out && !self.has_room(position, lane, suspects) {
                self.wants_room = true;
                return None;
            }
            let record = self.take(position, lane, records).filter(|_| !is_left_out);
            if lane == Lane::SetAside {
                suspects.note_tried(position, now);
            }
            let Some(record) = record else { continue };
            self.window.note_sent(position, now);
            let (at, end) = self.resend.get_or_insert((resend_at, 0));
            if *at == resend_at
                && position < records.stored_end
                && (lane == Lane::Backlog || position == *end)
            {
                *end = position + 1;
            }
            return Some((position, record));
        }
    }

    fn next(&mut self, suspects: &Suspects, records: &mut Records<'_>) -> Option<(u64, Lane)> {
        if let Some(position) = self.ahead.first() {
            return Some((*position, Lane::Ahead));
        }
        if let Some(position) = self.repeats.first() {
            return Some((*position, Lane::Repeat));
        }
        // If the store cannot be read now, skipping would break the order.
        while self.read.is_empty() && self.cursor < records.stored_end {
            let (read, next) = records.scan(self.cursor, records.stored_end, READ_AHEAD)?;
            (self.read, self.cursor) = (
                read.into_iter().map(|(position, record)| (position, Text(record))).collect(),
                next,
            );
        }
        let backlog = self.read.front().map(|(position, _)| (*position, Lane::Backlog));
        backlog.or(suspects.due().map(|position| (position, Lane::SetAside)))
    }

    fn has_room(&self, position: u64, lane: Lane, suspects: &Suspects) -> bool {
        let is_alone = |first: &u64| suspects.goes_alone(*first) || suspects.goes_alone(position);
        !suspects.is_quiet()
            && !self.window.in_flight().keys().next().is_some_and(is_alone)
            && self.window.has_room(if lane == Lane::Ahead { DECISION_ROOM } else { 0 })
    }

    fn take(&mut self, position: u64, lane: Lane, records: &mut Records<'_>) -> Option<Arc<[u8]>> {
        match lane {
            Lane::Backlog => return self.read.pop_front().map(|(_, record)| record.0),
            Lane::Ahead => {
                self.ahead.remove(&position);
                self.sent_ahead.insert(position);
            }
            Lane::Repeat => _ = self.repeats.remove(&position),
            Lane::SetAside => {}
        }
        records.get(position)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Lane {
    Ahead,
    Repeat,
    Backlog,
    SetAside,
}
