//! The two kinds of time, as types that cannot be mixed up. Durations are plain milliseconds.
//! The arithmetic saturates, because many of these numbers come from outside.

use std::ops::Add;

use serde::{Deserialize, Serialize};

/// A time on the boot clock, continued across reboots. It never goes back, and counts through
/// suspend.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct BootMs(pub u64);

/// Milliseconds since 1970, by the robot's clock or the cloud's. Either may jump.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct WallMs(pub u64);

impl BootMs {
    /// Zero if `earlier` is in fact later.
    pub fn since(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0)
    }

    pub fn earlier_by(self, duration_ms: u64) -> Self {
        Self(self.0.saturating_sub(duration_ms))
    }
}

impl WallMs {
    /// Zero if `earlier` is in fact later.
    pub fn since(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0)
    }
}

impl Add<u64> for BootMs {
    type Output = Self;

    fn add(self, duration_ms: u64) -> Self {
        Self(self.0.saturating_add(duration_ms))
    }
}
