//! What counts as a stop. A stop is never refused for load, storage, mode, speaker or owner.

use super::{CheckedPlan, Draft, StepSpec};

impl StepSpec {
    /// Its capability is a safety stop. One that is scheduled for later is an ordinary step.
    pub fn is_safety_stop(&self) -> bool {
        self.run_at.is_none() && self.capability().is_some_and(|capability| capability.safety_stop)
    }

    /// A safety stop that waits for nothing. It takes effect as its message arrives, and no pause,
    /// hold or cancel keeps it back.
    pub fn is_immediate_stop(&self) -> bool {
        let waits = !self.links.is_empty() || self.delay_ms > 0 || self.condition.is_some();
        self.is_safety_stop() && !waits && !self.is_compensation
    }
}

impl Draft {
    /// The same as for a spec, before the dependencies have become links.
    pub fn is_immediate_stop(&self) -> bool {
        self.spec.is_immediate_stop() && self.needs.is_empty()
    }
}

impl CheckedPlan {
    /// The message holds safety stops and nothing else.
    pub fn is_stop(&self) -> bool {
        !self.steps.is_empty()
            && self.steps.iter().all(|draft| draft.spec.is_safety_stop())
            && self.compensation.is_empty()
            && self.results.is_empty()
            && !self.is_replan
    }
}
