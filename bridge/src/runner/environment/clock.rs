//! The runner's time. It moves only when a turn says so.

use serde::{Deserialize, Serialize};

use crate::runner::Now;
use crate::time::{BootMs, WallMs};

/// 2026-01-01, which is before any release. A clock that says less has not been set.
const EARLIEST_TIME: WallMs = WallMs(1_767_225_600_000);
/// How far a command's stamp may be ahead of the cloud's clock.
const STAMP_LEAD_MS: u64 = 60_000;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Clock {
    pub now: BootMs,
    pub wall: WallMs,
    pub opened_at: BootMs,
    /// Added to the machine's boot clock, so that stored times stay comparable across reboots.
    pub offset_ms: u64,
    /// What the cloud's clock said, and when.
    cloud: Option<(WallMs, BootMs)>,
}

impl Clock {
    pub fn new(now: Now, offset_ms: u64) -> Self {
        let opened_at = BootMs(now.boot_ms) + offset_ms;
        Self { now: opened_at, wall: WallMs(now.wall_ms), opened_at, offset_ms, cloud: None }
    }

    pub fn set(&mut self, now: Now) {
        self.now = self.now.max(BootMs(now.boot_ms) + self.offset_ms);
        self.wall = WallMs(now.wall_ms);
    }

    pub fn set_cloud_time(&mut self, time: WallMs) {
        if time >= EARLIEST_TIME {
            self.cloud = Some((time, self.now));
        }
    }

    /// The cloud's time, or else the robot's, unless that is plainly unset.
    pub fn cloud_now(&self) -> Option<WallMs> {
        match self.cloud {
            Some((time, read_at)) => Some(WallMs(time.0.saturating_add(self.now.since(read_at)))),
            None => (self.wall >= EARLIEST_TIME).then_some(self.wall),
        }
    }

    /// A command's `issued_at_ms`. One that is far ahead counts as now.
    pub fn stamp(&self, issued_at: Option<WallMs>) -> Option<WallMs> {
        self.unless_ahead(issued_at).or(issued_at.and(self.cloud_now()))
    }

    /// A stored stamp that is far ahead was wrong, and must not refuse good commands.
    pub fn unless_ahead(&self, stamp: Option<WallMs>) -> Option<WallMs> {
        stamp.filter(|stamp| self.cloud_now().is_none_or(|now| stamp.since(now) <= STAMP_LEAD_MS))
    }

    /// Where a wall-clock time lies on our clock. The wall clock may jump, so this is never kept.
    pub fn place(&self, wall: WallMs) -> BootMs {
        (self.now + wall.since(self.wall)).earlier_by(self.wall.since(wall))
    }

    /// A time as the machine's own boot clock counts it.
    pub fn on_machine(&self, time: BootMs) -> u64 {
        time.earlier_by(self.offset_ms).0
    }
}
