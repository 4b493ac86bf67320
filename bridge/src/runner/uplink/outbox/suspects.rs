//! Finds an event at which the cloud keeps hanging up, so that the others can pass it. When two
//! connections end on the same events, those go one at a time. One that ends a third is set aside.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::time::BootMs;

/// A connection that lasts this long after an event was not ended by it.
const BLAME_MS: u64 = 5_000;
/// A cloud that hangs up at `hello` has done so by then, and no event is blamed.
const AFTER_HELLO_MS: u64 = 300;
const FIRST_WAIT_MS: u64 = 30_000;
const LONGEST_WAIT_MS: u64 = 3_600_000;
/// With more than this, it is the cloud that is broken.
const SET_ASIDE: usize = 256;

#[derive(Default, Serialize, Deserialize)]
pub struct Suspects {
    /// The positions that were in flight when the last connection broke.
    last_break: Vec<u64>,
    /// These are sent alone.
    doubted: Vec<u64>,
    set_aside: BTreeMap<u64, SetAside>,
    quiet_until: Option<BootMs>,
}

#[derive(Serialize, Deserialize)]
struct SetAside {
    breaks: u32,
    /// `None` once its next try is due.
    until: Option<BootMs>,
}

impl Suspects {
    pub fn note_break(&mut self, in_flight: &BTreeMap<u64, BootMs>, now: BootMs) {
        let recent = in_flight.iter().filter(|(_, sent_at)| now <= **sent_at + BLAME_MS);
        let recent: Vec<u64> = recent.map(|(position, _)| *position).collect();
        match recent[..] {
            [] => return,
            [only] if self.goes_alone(only) => self.set_aside(only, now),
            _ if recent.iter().any(|position| self.last_break.contains(position)) => {
                self.doubted.clone_from(&recent)
            }
            _ => {}
        }
        self.last_break = recent;
    }

    fn set_aside(&mut self, position: u64, now: BootMs) {
        if self.set_aside.len() < SET_ASIDE || self.is_set_aside(position) {
            let event =
                self.set_aside.entry(position).or_insert(SetAside { breaks: 0, until: None });
            let wait_ms = (FIRST_WAIT_MS << event.breaks.min(8)).min(LONGEST_WAIT_MS);
            log::warn!(
                "the cloud keeps hanging up at event {position}, so that waits for {wait_ms} ms"
            );
            *event = SetAside { breaks: event.breaks + 1, until: Some(now + wait_ms) };
            self.doubted.retain(|doubted| *doubted != position);
        }
    }

    pub fn note_hello(&mut self, now: BootMs) {
        self.quiet_until =
            (!self.doubted.is_empty() || self.due().is_some()).then_some(now + AFTER_HELLO_MS);
    }

    pub fn note_acknowledged(&mut self, position: u64) {
        self.doubted.retain(|doubted| *doubted != position);
        self.set_aside.remove(&position);
    }

    /// Its next try is a while away, whatever becomes of this one.
    pub fn note_tried(&mut self, position: u64, now: BootMs) {
        if let Some(event) = self.set_aside.get_mut(&position) {
            event.until = Some(now + FIRST_WAIT_MS);
        }
    }

    pub fn is_quiet(&self) -> bool {
        self.quiet_until.is_some()
    }

    pub fn goes_alone(&self, position: u64) -> bool {
        self.doubted.contains(&position) || self.is_set_aside(position)
    }

    pub fn is_set_aside(&self, position: u64) -> bool {
        self.set_aside.contains_key(&position)
    }

    /// One that was set aside, and whose next try is due.
    pub fn due(&self) -> Option<u64> {
        self.set_aside
            .iter()
            .find(|(_, event)| event.until.is_none())
            .map(|(position, _)| *position)
    }

    pub fn deadline(&self) -> Option<BootMs> {
        self.set_aside.values().filter_map(|event| event.until).chain(self.quiet_until).min()
    }

    pub fn advance(&mut self, now: BootMs) {
        self.quiet_until.take_if(|until| *until <= now);
        for event in self.set_aside.values_mut() {
            event.until.take_if(|until| *until <= now);
        }
    }
}
