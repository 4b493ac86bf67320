//! Everything that a workflow waits a time for, by name.

use serde::{Deserialize, Serialize};

use crate::time::BootMs;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Timer {
    /// A step's `delayMs` is over.
    Delay,
    /// A step, a pause or a silence has lasted so long that going on would surprise someone.
    Overdue,
    /// The cloud has not decided about a held workflow.
    Decision,
    StepTimeout,
    HelperTimeout,
    /// A task is asked after, in case its event was lost.
    StatusPoll,
    /// The context is asked for, in case a push was lost or none is ever sent.
    ContextPoll,
    /// A cancel has not been confirmed, so the stop method follows. Or that has failed, and is sent again.
    StopMethod,
    /// A stop is reported as unconfirmed.
    StopDeadline,
    /// An unanswered submission can no longer arrive.
    LateSubmission,
    /// An activity has ended, and the event that says how may yet come.
    LateEvent,
}

/// The earliest of the timers that were set. Each look at a workflow sets them anew from its
/// facts, so the later ones need not be kept, and none is ever stored or cancelled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Timers(Option<(Timer, BootMs)>);

impl Timers {
    pub fn set(&mut self, timer: Timer, at: BootMs) {
        if self.0.is_none_or(|(_, earliest)| at < earliest) {
            self.0 = Some((timer, at));
        }
    }

    pub fn next(self) -> Option<(Timer, BootMs)> {
        self.0
    }
}
