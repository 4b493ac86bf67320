//! Which of a workflow's events have arrived.

use std::collections::VecDeque;
use std::ops::Range;

use serde::{Deserialize, Serialize};

/// How long a missing event is waited for. A bridge sends each again within a minute.
pub const GAP_WAIT_MS: u64 = 70_000;
const KEPT_FINGERPRINTS: usize = 64;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Order {
    highest: u64,
    missing: Vec<Range<u64>>,
    /// The gaps below this are no longer waited for. A late event still fills one.
    awaited_from: u64,
    waits_until_ms: Option<u64>,
    recent: VecDeque<(u64, String)>,
}

impl Order {
    pub fn highest(&self) -> u64 {
        self.highest
    }

    pub fn missing(&self) -> u64 {
        self.missing.iter().map(|gap| gap.end - gap.start).sum()
    }

    pub fn waits_until_ms(&self) -> Option<u64> {
        self.waits_until_ms
    }

    /// The event's place, or `None` for a repeat.
    ///
    /// A bridge that could not store an event uses its `seq` again after a restart. That is a new
    /// fact, and takes the next place.
    pub fn place(&mut self, seq: u64, fingerprint: &str, now_ms: u64) -> Option<u64> {
        if self.recent.iter().any(|(_, known)| known == fingerprint) {
            return None;
        }
        let is_reused = self.recent.iter().any(|(place, _)| *place == seq);
        let place = if is_reused { self.highest.saturating_add(1) } else { seq };
        if place > self.highest {
            self.missing.push(self.highest + 1..place);
            self.highest = place;
        } else {
            let at = self.missing.iter().position(|gap| gap.contains(&place))?;
            let gap = self.missing[at].clone();
            self.missing.splice(at..=at, [gap.start..place, place + 1..gap.end]);
        }
        self.missing.retain(|gap| !gap.is_empty());
        self.recent.truncate(KEPT_FINGERPRINTS - 1);
        self.recent.push_front((place, fingerprint.to_owned()));
        let is_awaited = self.missing.iter().any(|gap| gap.end > self.awaited_from);
        self.waits_until_ms =
            is_awaited.then_some(self.waits_until_ms.unwrap_or(now_ms + GAP_WAIT_MS));
        Some(place)
    }

    pub fn stop_waiting(&mut self) {
        (self.awaited_from, self.waits_until_ms) = (self.highest, None);
    }
}
