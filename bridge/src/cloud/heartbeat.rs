//! When to ping, when to give up, and which events a pong acknowledges. Reads no clock.

use std::mem;

/// A short ping interval does not make a busy peer a dead one.
const LEAST_PATIENCE_MS: u64 = 1000;
/// A peer that talks but does not answer pings has stopped reading. It gets this many waits.
const WAITS_WHILE_HEARD: u64 = 3;
/// Events that may await a pong.
const WINDOW: usize = 1024;

pub struct Heartbeat {
    interval_ms: u64,
    pings: u64,
    last_ping_ms: u64,
    last_heard_ms: u64,
    /// While a ping is unanswered: the events that went out before it.
    before_ping: Option<Vec<String>>,
    since_ping: Vec<String>,
}

impl Heartbeat {
    pub fn new(interval_ms: u64, now_ms: u64) -> Self {
        Self {
            interval_ms,
            pings: 0,
            last_ping_ms: now_ms,
            last_heard_ms: now_ms,
            before_ping: None,
            since_ping: Vec::new(),
        }
    }

    pub fn heard(&mut self, now_ms: u64) {
        self.last_heard_ms = now_ms;
    }

    /// Notes an event that the pong to the next ping will acknowledge.
    pub fn sent(&mut self, fingerprint: String) {
        self.since_ping.push(fingerprint);
    }

    pub fn has_room(&self) -> bool {
        self.since_ping.len() < WINDOW
    }

    /// The payload of a ping, if one is due. Its wait starts now, even if it cannot be written.
    pub fn take_ping(&mut self, now_ms: u64) -> Option<[u8; 8]> {
        if self.before_ping.is_some() || now_ms < self.deadline() {
            return None;
        }
        self.before_ping = Some(mem::take(&mut self.since_ping));
        (self.pings, self.last_ping_ms) = (self.pings + 1, now_ms);
        Some(self.pings.to_be_bytes())
    }

    /// The events that this pong acknowledges. One that answers no ping proves nothing.
    pub fn pong(&mut self, payload: &[u8]) -> Vec<String> {
        self.before_ping.take_if(|_| payload == self.pings.to_be_bytes()).unwrap_or_default()
    }

    pub fn is_dead(&self, now_ms: u64) -> bool {
        self.before_ping.is_some() && now_ms >= self.deadline()
    }

    pub fn deadline(&self) -> u64 {
        let patience = self.interval_ms.max(LEAST_PATIENCE_MS);
        match self.before_ping {
            Some(_) => (self.last_ping_ms.max(self.last_heard_ms) + patience)
                .min(self.last_ping_ms + WAITS_WHILE_HEARD * patience),
            None if self.since_ping.is_empty() => self.last_ping_ms + self.interval_ms,
            None => self.last_ping_ms,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_silent_peer_is_dead_one_interval_after_the_ping() {
        let mut heartbeat = Heartbeat::new(20_000, 0);
        assert_eq!(heartbeat.take_ping(19_999), None);
        assert!(heartbeat.take_ping(20_000).is_some());
        assert!(!heartbeat.is_dead(39_999) && heartbeat.is_dead(40_000));
    }

    #[test]
    fn a_peer_that_talks_but_never_reads_is_dead_in_the_end() {
        let mut heartbeat = Heartbeat::new(20_000, 0);
        heartbeat.take_ping(20_000);
        heartbeat.heard(79_000);
        assert!(!heartbeat.is_dead(79_999) && heartbeat.is_dead(80_000));
    }

    #[test]
    fn a_pong_acknowledges_only_what_went_before_its_ping() {
        let mut heartbeat = Heartbeat::new(20_000, 0);
        heartbeat.sent("early".into());
        let ping = heartbeat.take_ping(1).unwrap();
        heartbeat.sent("late".into());
        assert!(heartbeat.pong(b"unasked").is_empty());
        assert_eq!(heartbeat.pong(&ping), ["early"]);
        let next = heartbeat.take_ping(2).unwrap();
        assert!(heartbeat.pong(&ping).is_empty());
        assert_eq!(heartbeat.pong(&next), ["late"]);
    }
}
