//! What a fleet's operator wants to know of each robot.

use serde::{Deserialize, Serialize};

use crate::contract::{Counters, EventName, Evidence, ReasonCode, TaskEvent};

/// DeviceAgent may invent any number of codes.
const FAILURE_CODES: usize = 64;

#[derive(Default, Serialize, Deserialize)]
pub struct Tally {
    pub counters: Counters,
    connections: u64,
    /// The latest failure or hold.
    pub trouble: Option<Trouble>,
}

/// A workflow has failed, or is held.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trouble {
    /// Counts them from 1.
    pub number: u64,
    /// The workflow.
    pub workflow_id: String,
    /// Why.
    pub reason_code: Option<ReasonCode>,
}

impl Tally {
    pub fn new(since_ms: u64) -> Self {
        Self { counters: Counters { since_ms, ..Counters::default() }, ..Self::default() }
    }

    pub fn note_connection(&mut self) {
        self.counters.reconnects = self.connections;
        self.connections += 1;
    }

    pub fn note_rejection(&mut self, code: &ReasonCode) {
        *self.counters.rejections.entry(code.clone()).or_default() += 1;
    }

    pub fn note_completion(&mut self, capability: &str, evidence: Evidence) {
        let by_evidence = self.counters.completions.entry(capability.to_owned()).or_default();
        *by_evidence.entry(evidence).or_default() += 1;
    }

    pub fn note_event(&mut self, event: &TaskEvent) {
        if let (EventName::Failed | EventName::Blocked, Some(code)) =
            (event.name, &event.reason_code)
        {
            let failures = &mut self.counters.failures;
            let has_room = failures.len() < FAILURE_CODES || failures.contains_key(code);
            *failures
                .entry(if has_room { code.clone() } else { ReasonCode::DEVICE_ERROR })
                .or_default() += 1;
        }
        // A press of the stop button needs a decision too, but nothing has gone wrong.
        let is_hold = event.requires_cloud_decision
            && !event.name.ends_workflow()
            && event.reason_code != Some(ReasonCode::CANCELLED_ON_DEVICE);
        if is_hold || event.name == EventName::WorkflowFailed {
            self.trouble = Some(Trouble {
                number: self.trouble.as_ref().map_or(1, |earlier| earlier.number + 1),
                workflow_id: event.cloud_workflow_id.clone(),
                reason_code: event.reason_code.clone(),
            });
        }
    }
}
