//! Whether DeviceAgent's events still reach the bridge. Binder drops a listener whose buffer was
//! once full, and calls go on working, so only a poll can show it.

use serde::{Deserialize, Serialize};

use crate::time::BootMs;

/// A poll's answer may overtake the event that tells the same, by this much at most.
const OVERTAKING_MS: u64 = 1_000;
/// A listener that has just spoken is taken to work for this long.
const TRUSTED_MS: u64 = 1_000;
/// A DeviceAgent that never sends some kind of event is not asked again and again.
const BETWEEN_REGISTRATIONS_MS: u64 = 5_000;

/// For one connection.
#[derive(Default, Serialize, Deserialize)]
pub struct ListenerWatch {
    state: State,
    heard_at: Option<BootMs>,
    registered_at: Option<BootMs>,
    /// Only then does a start that no event told of mean anything.
    pub tells_of_starts: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
enum State {
    #[default]
    Working,
    Doubted {
        since: BootMs,
    },
    Registering,
}

impl ListenerWatch {
    /// An event or a pushed context has come.
    pub fn note_heard(&mut self, now: BootMs) {
        self.heard_at = Some(now);
        if matches!(self.state, State::Doubted { .. }) {
            self.state = State::Working;
        }
    }

    /// A poll has shown what no event told.
    pub fn doubt(&mut self, now: BootMs) {
        if self.state == State::Working {
            self.state = State::Doubted { since: now };
        }
    }

    pub fn has_just_spoken(&self, now: BootMs) -> bool {
        self.state == State::Working && self.heard_at.is_some_and(|at| now <= at + TRUSTED_MS)
    }

    pub fn is_silent_since(&self, time: BootMs) -> bool {
        self.heard_at.is_none_or(|at| at <= time)
    }

    pub fn register_at(&self) -> Option<BootMs> {
        let State::Doubted { since } = self.state else { return None };
        let earliest = self.registered_at.map(|at| at + BETWEEN_REGISTRATIONS_MS);
        Some(since + OVERTAKING_MS).max(earliest)
    }

    pub fn begin_registering(&mut self) {
        self.state = State::Registering;
    }

    pub fn end_registering(&mut self, now: BootMs) {
        self.state = State::Working;
        self.registered_at = Some(now);
    }
}
