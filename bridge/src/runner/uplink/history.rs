//! The latest events, and the latest device events that stayed on the robot, for an operator.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use super::counters::Tally;
use crate::contract::{
    DropReason, EventName, ReasonCode, TaskEvent, TaskIds, WorkflowStatus, excerpt,
};

const KEPT: usize = 32;

/// What the runner is doing. It holds no room name and no spoken text.
#[derive(Clone, Debug, Serialize)]
pub struct Overview {
    /// The unfinished workflows.
    pub workflows: Vec<WorkflowStatus>,
    /// Events that await an acknowledgement.
    pub outbox_depth: u64,
    /// Why the last commit failed.
    pub storage_error: Option<String>,
    /// Oldest first.
    pub recent_events: Vec<RecentEvent>,
    /// Oldest first.
    pub recent_drops: Vec<RecentDrop>,
}

/// An event that went, or will go, to the cloud.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs)]
pub struct RecentEvent {
    /// Counts events, so that a reader can tell which it has seen.
    pub number: u64,
    pub ts_ms: u64,
    pub event: EventName,
    pub cloud_workflow_id: String,
    pub cloud_step_id: Option<String>,
    pub reason_code: Option<ReasonCode>,
}

/// A device event that stayed on the robot.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs)]
pub struct RecentDrop {
    /// Counts drops from 1, so that a reader can tell which it has seen.
    pub number: u64,
    pub ts_ms: u64,
    pub event: String,
    pub cloud_workflow_id: Option<String>,
    pub cloud_step_id: Option<String>,
    pub reason: DropReason,
}

#[derive(Default, Serialize, Deserialize)]
pub struct History {
    #[serde(skip)]
    pub events: VecDeque<RecentEvent>,
    #[serde(skip)]
    pub drops: VecDeque<RecentDrop>,
    pub drop_counts: BTreeMap<DropReason, u64>,
    pub tally: Tally,
}

fn keep_latest<T>(list: &mut VecDeque<T>, item: T, most: usize) {
    if list.len() >= most {
        list.pop_front();
    }
    list.push_back(item);
}

impl History {
    pub fn sent(&mut self, event: &TaskEvent) {
        self.tally.note_event(event);
        let recent = RecentEvent {
            number: self.events.back().map_or(1, |last| last.number + 1),
            ts_ms: event.ts_ms,
            event: event.name,
            cloud_workflow_id: event.cloud_workflow_id.clone(),
            cloud_step_id: event.cloud_step_id.clone(),
            reason_code: event.reason_code.clone(),
        };
        keep_latest(&mut self.events, recent, KEPT);
    }

    pub fn dropped(&mut self, name: &str, ids: &TaskIds, reason: DropReason, ts_ms: u64) {
        *self.drop_counts.entry(reason).or_default() += 1;
        let short = |id: &Option<String>| id.as_deref().map(|id| excerpt(id, 160));
        let recent = RecentDrop {
            number: self.drop_counts.values().sum(),
            ts_ms,
            event: excerpt(name, 64),
            cloud_workflow_id: short(&ids.cloud_workflow_id),
            cloud_step_id: short(&ids.cloud_step_id),
            reason,
        };
        keep_latest(&mut self.drops, recent, KEPT);
    }
}
