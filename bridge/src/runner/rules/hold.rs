//! How long a workflow may stay paused or held, and when it is finished.

use crate::contract::limits;
use crate::runner::Config;
use crate::runner::model::{Hold, Open, Outcome, Reason, Step, Suspension, Workflow};
use crate::time::BootMs;

/// When something that has been due since `since` has waited so long that it would surprise.
pub fn overdue_at(workflow: &Workflow, since: BootMs, config: &Config) -> BootMs {
    let released_at = workflow.open().map_or(since, |open| open.released_at);
    since.max(released_at) + config.resume_window_ms
}

/// When a paused workflow is handed to the cloud for a decision.
pub fn pause_ends_at(open: &Open) -> Option<BootMs> {
    Some(open.paused_at? + limits::PAUSE_MS)
}

#[derive(Debug, PartialEq)]
pub enum HoldTurn {
    NotHeld,
    Begins,
    AwaitsDecision {
        until: BootMs,
    },
    /// Compensation that comes very late, as after a long suspend, would surprise.
    TimesOut {
        may_compensate: bool,
    },
    /// So would a workflow that went on very late.
    Lifts {
        is_too_late: bool,
    },
}

pub fn turn(workflow: &Workflow, open: &Open, config: &Config, now: BootMs) -> HoldTurn {
    let Some(since) = open.hold.since() else {
        return if workflow.is_held() { HoldTurn::Begins } else { HoldTurn::NotHeld };
    };
    if !workflow.is_held() {
        let too_late_at = since + config.decision_timeout_ms + config.resume_window_ms;
        return HoldTurn::Lifts { is_too_late: now >= too_late_at };
    }
    let until = since.max(open.released_at) + config.decision_timeout_ms;
    if now < until {
        return HoldTurn::AwaitsDecision { until };
    }
    HoldTurn::TimesOut { may_compensate: now < until + config.resume_window_ms }
}

/// How an open workflow ends by itself, once it has nothing left to do.
pub fn outcome_when_finished(
    workflow: &Workflow,
    open: &Open,
) -> Option<(Outcome, Option<Reason>)> {
    let keeps_it_open = |step: &Step| {
        let is_paused = open.paused_at.is_some() || step.suspension != Suspension::None;
        let owes_resume = is_paused && !step.left_running.is_empty();
        step.is_unfinished() || step.holds_workflow() || step.is_stopping() || owes_resume
    };
    // An interruption only keeps steps from starting, and there is none left to start.
    let awaits_decision =
        matches!(&open.hold, Hold::Whole { reason, .. } if *reason != Reason::Interrupted);
    // The last step is the likeliest to be unfinished.
    if awaits_decision || workflow.steps().rev().any(|(_, step)| keeps_it_open(step)) {
        return None;
    }
    Some(
        open.closes_as
            .clone()
            .map_or((Outcome::Completed, None), |(outcome, reason)| (outcome, Some(reason))),
    )
}

#[cfg(test)]
mod tests;
