//! What a workflow has to tell. `uplink` turns it into events and log lines.

use super::phase::PhaseName;
use super::{Cause, Outcome, Reason, StepId};
use crate::contract::{Evidence, StepStatus};
use crate::events::Projection;

#[derive(Clone, Debug)]
pub enum News {
    /// For the log. Without a step, it is the workflow's own.
    Transition {
        step: Option<StepId>,
        from: PhaseName,
        to: PhaseName,
    },
    /// Something was told to stop, which is synced at once.
    Stopping,
    /// News that is about a stop goes out even if it cannot be stored.
    Step {
        step: StepNews,
        is_about_stop: bool,
    },
    Closed {
        closing: Closing,
        is_about_stop: bool,
    },
}

#[derive(Clone, Debug)]
pub struct StepNews {
    pub id: StepId,
    pub event: StepEvent,
    pub task_id: Option<String>,
    pub requires_decision: bool,
}

#[derive(Clone, Debug)]
pub struct Closing {
    pub outcome: Outcome,
    pub reason: Option<Reason>,
    pub has_all_stopped: bool,
    pub steps: Vec<StepStatus>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum StepEvent {
    Started {
        opened_by: Option<String>,
    },
    Stage(String),
    /// By its place in the native workflow.
    NativeStepStarted(usize),
    NativeStepCompleted {
        place: usize,
        result: Projection,
        evidence: Evidence,
    },
    Paused,
    Resumed,
    Blocked(Cause),
    Completed {
        result: Projection,
        evidence: Evidence,
    },
    /// An activity that outlived the step is over.
    ActivityEnded(Option<Reason>),
    Skipped(Cause),
    Failed {
        cause: Cause,
        stop_confirmed: Option<bool>,
    },
    Cancelled {
        cause: Cause,
        stop_confirmed: Option<bool>,
    },
}
