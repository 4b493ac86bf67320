//! When something that has no answer is sent again.

use serde::{Deserialize, Serialize};

pub(crate) const FIRST_REPEAT_MS: u64 = 5_000;
const LONGEST_REPEAT_MS: u64 = 300_000;

/// It waits as long as it has been unanswered, within bounds.
pub(crate) fn next_repeat_ms(began_at_ms: u64, now_ms: u64) -> u64 {
    now_ms + now_ms.saturating_sub(began_at_ms).clamp(FIRST_REPEAT_MS, LONGEST_REPEAT_MS)
}

/// The default is due at once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Repeat {
    first_sent_ms: Option<u64>,
    pub due_at_ms: u64,
}

impl Repeat {
    /// True if it is to be sent now.
    pub fn take(&mut self, now_ms: u64) -> bool {
        let is_due = self.due_at_ms <= now_ms;
        if is_due {
            self.due_at_ms = next_repeat_ms(*self.first_sent_ms.get_or_insert(now_ms), now_ms);
        }
        is_due
    }
}
