//! Notices a workflow that the robot has forgotten.

use serde::{Deserialize, Serialize};

use crate::order::GAP_WAIT_MS;

/// Whether the robot still knows the workflow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Presence {
    /// It has neither accepted a plan nor spoken of it.
    #[default]
    Unseen,
    Known,
    /// A `hello` did not list the workflow. It may be an old `hello`, so the robot is to be asked.
    Unlisted,
    /// The answer, or the workflow's last events, may yet be on their way.
    DoubtedUntilMs(u64),
    Lost,
}

impl Presence {
    pub fn pass_time(&mut self, now_ms: u64) {
        if matches!(*self, Self::DoubtedUntilMs(until) if until <= now_ms) {
            *self = Self::Lost;
        }
    }

    /// True if the robot is to be asked now.
    pub fn take_question(&mut self, now_ms: u64) -> bool {
        let asks = *self == Self::Unlisted;
        if asks {
            *self = Self::DoubtedUntilMs(now_ms + GAP_WAIT_MS);
        }
        asks
    }

    pub fn due_at_ms(self) -> Option<u64> {
        match self {
            Self::Unlisted => Some(0),
            Self::DoubtedUntilMs(until) => Some(until),
            _ => None,
        }
    }
}
