//! The runner's own ids.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::contract::limits;

/// A step's place in its workflow. It never changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct StepId(pub usize);

/// Names a call to DeviceAgent. The ids only grow, so they also order what the bridge asked and
/// heard.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CallId(
    /// The number that the reply echoes.
    pub u64,
);

/// Commits count from 1 in each run of the bridge.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CommitId(pub u64);

/// Names a workflow in the store and in request ids. Unlike the cloud's id, it is never used again.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct WorkflowKey(pub String);

/// Names one submission. It carries its owner, so the bridge knows its tasks even without a store.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RequestId(pub String);

/// How to treat a task of ours that no step wants.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RequestKind {
    /// It is cancelled.
    Task,
    /// It is cancelled with the call for native workflows.
    Native,
    /// A stop, or a helper. It is left to finish.
    Harmless,
}

const PREFIX: &str = "a1b-";

impl RequestId {
    /// A stop is sent before its `serial` is stored, so the number of the next call keeps its id
    /// new. A DeviceAgent that knew the id would answer with the old task, and stop nothing.
    pub fn new(
        workflow: &WorkflowKey,
        step: StepId,
        serial: u32,
        next_call: CallId,
        kind: RequestKind,
    ) -> Self {
        let suffix = match kind {
            RequestKind::Task => "",
            RequestKind::Native => "w",
            RequestKind::Harmless => "h",
        };
        Self(format!("{PREFIX}{}-{}-{serial}-{}{suffix}", workflow.0, step.0, next_call.0))
    }

    /// `None` for another app's request.
    pub fn kind_of(request_id: &str) -> Option<RequestKind> {
        if !request_id.starts_with(PREFIX) || request_id.len() > limits::ID_BYTES {
            return None;
        }
        Some(match request_id.as_bytes().last() {
            Some(b'w') => RequestKind::Native,
            Some(b'h') => RequestKind::Harmless,
            _ => RequestKind::Task,
        })
    }

    /// The workflow's key, the step and the serial, if it is one of ours.
    pub fn owner_of(request_id: &str) -> Option<(&str, StepId, u32)> {
        let mut parts = request_id.strip_prefix(PREFIX)?.split('-');
        Some((parts.next()?, StepId(parts.next()?.parse().ok()?), parts.next()?.parse().ok()?))
    }
}

impl CallId {
    pub(crate) fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

impl fmt::Display for CallId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}
