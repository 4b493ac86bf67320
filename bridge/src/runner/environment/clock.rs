//! The runner's time. It moves only when a turn says so.

use crate::runner::Now;
use crate::time::{BootMs, WallMs};

#[derive(Clone, Copy, Debug)]
pub struct Clock {
    pub now: BootMs,
    pub wall: WallMs,
    pub opened_at: BootMs,
    /// Added to the machine's boot clock, so that stored times stay comparable across reboots.
    pub offset_ms: u64,
}

impl Clock {
    pub fn new(now: Now, offset_ms: u64) -> Self {
        let opened_at = BootMs(now.boot_ms) + offset_ms;
        Self { now: opened_at, wall: WallMs(now.wall_ms), opened_at, offset_ms }
    }

    pub fn set(&mut self, now: Now) {
        self.now = self.now.max(BootMs(now.boot_ms) + self.offset_ms);
        self.wall = WallMs(now.wall_ms);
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
