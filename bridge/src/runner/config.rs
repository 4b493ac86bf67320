//! What the runner is told of the world, since it reads none of it itself.

use serde::{Deserialize, Serialize};

use crate::admission::Mode;

/// The two clocks, read together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Now {
    /// Since boot, suspend included. Every duration is measured on it.
    pub boot_ms: u64,
    /// Since 1970. It may jump, and is used only for times that the cloud gives or gets.
    pub wall_ms: u64,
}

/// The settings that the runner acts on; `docs/settings.md` explains each.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Config {
    pub device_id: String,
    /// Changes when the robot is provisioned anew, which drops what the cloud has configured.
    pub provisioning: u64,
    pub mode: Mode,
    pub disabled: Vec<String>,
    pub require_speaker_policy: bool,
    pub decision_timeout_ms: u64,
    pub resume_window_ms: u64,
    pub call_timeout_ms: u64,
    pub status_poll_ms: u64,
    pub resend_after_ms: u64,
    pub turn_timeout_ms: u64,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            device_id: "a1".to_owned(),
            provisioning: 0,
            mode: Mode::Full,
            disabled: Vec::new(),
            require_speaker_policy: false,
            decision_timeout_ms: 120_000,
            resume_window_ms: 300_000,
            call_timeout_ms: 5_000,
            status_poll_ms: 30_000,
            resend_after_ms: 30_000,
            turn_timeout_ms: crate::contract::SpokenTurn::DEFAULT_TIMEOUT_MS,
        }
    }
}

/// What is particular to one start of the bridge.
#[derive(Clone, Debug, Default)]
pub struct Boot {
    /// Changes when the robot reboots.
    pub boot_id: String,
    /// Random, so that no fingerprint or request id is ever used twice.
    pub nonce: u64,
    /// A damaged store was set aside.
    pub state_lost: bool,
    /// The last run could not store all that it did, so it may have stopped what the store says runs.
    pub store_is_behind: bool,
}
