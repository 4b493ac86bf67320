//! Where a goal stands, as the user's code sees it.

use std::collections::BTreeMap;

use a1_bridge::contract::{Receipt, Signal, TaskEvent};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Effect, StepView};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GoalState {
    /// The plan has no receipt yet.
    Candidate,
    Rejected,
    /// A step runs.
    Active,
    /// Nothing runs until a time, a dependency or the robot.
    WaitingEvent,
    /// Paused, or held for the user's answer, or finished without the evidence.
    WaitingUser,
    /// Held for a new plan, or that plan has no receipt yet.
    Replanning,
    Completed,
    Cancelled,
    Failed,
}

impl GoalState {
    pub fn is_final(self) -> bool {
        matches!(self, Self::Rejected | Self::Completed | Self::Cancelled | Self::Failed)
    }
}

/// Why a planner has to think again. Nothing else would cost a model call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    /// It had `requires_cloud_decision`.
    Event(Box<TaskEvent>),
    /// The workflow goes on meanwhile.
    Signal(Signal),
}

/// A goal, to show.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GoalView {
    pub workflow_id: String,
    pub utterance: Option<String>,
    pub state: GoalState,
    pub paused: bool,
    pub steps: Vec<StepView>,
    pub step_results: BTreeMap<String, Value>,
    pub effects: Vec<Effect>,
    /// The robot has finished, and the user has yet to extend or cancel the unproven goal.
    pub lacks_evidence: bool,
    pub decision: Option<Decision>,
    /// The hold that found the replan budget spent, or that got no decision in time.
    pub gave_up_on: Option<TaskEvent>,
    pub replans_used: u32,
    pub replan_budget: u32,
    /// What its holds and signals have cost, of [`CALL_BUDGET`](crate::CALL_BUDGET).
    pub planner_calls: u32,
    /// The workflow's last event, once it is over.
    pub end: Option<TaskEvent>,
    /// The receipt of the last command, if that was rejected.
    pub rejection: Option<Receipt>,
    /// How many events were applied, and how many before the newest have not arrived.
    pub events: u64,
    pub missing_events: u64,
    /// The robot lost its store, and the workflow with it.
    pub lost: bool,
}
