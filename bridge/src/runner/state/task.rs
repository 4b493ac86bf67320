//! One submission to DeviceAgent, and how well the bridge knows what became of it.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::contract::{ReasonCode, TaskIds, TaskState, is_default};

/// Marks the bridge's tasks even after its store is lost.
const PREFIX: &str = "a1b-";
/// Marks stops and the like, which are left to finish even if nothing waits for them.
const HARMLESS_SUFFIX: char = 'h';
/// Marks native workflows, which are cancelled with a call of their own.
const NATIVE_SUFFIX: char = 'w';

pub fn is_bridge_request(request_id: &str) -> bool {
    request_id.starts_with(PREFIX)
}

pub fn is_cancellable_request(request_id: &str) -> bool {
    is_bridge_request(request_id) && !request_id.ends_with(HARMLESS_SUFFIX)
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Task {
    pub request_id: String,
    #[serde(skip_serializing_if = "is_default")]
    pub task_id: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub state: TaskState,
    /// The DeviceAgent that it was meant for.
    #[serde(skip_serializing_if = "is_default")]
    pub instance: Option<String>,
    pub sent_at: u64,
    pub heard_at: u64,
    /// When it, or its latest native step, was seen to have started.
    #[serde(skip_serializing_if = "is_default")]
    pub started_at: Option<u64>,
    #[serde(skip)]
    pub contact: Contact,
    /// The call that submitted it.
    #[serde(skip)]
    pub call: Option<u64>,
    /// Answers to calls before this one are older than what is known.
    #[serde(skip)]
    pub fresh_from: u64,
    #[serde(skip)]
    pub polled_at: u64,
    #[serde(skip)]
    pub poll: Option<u64>,
    #[serde(skip)]
    pub wants_poll: bool,
    #[serde(skip)]
    pub cancelled_at: Option<u64>,
}

/// A stored task is `Lost` when it is loaded: nobody can say whether its call went out.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Contact {
    /// Not sent; it may be once this commit is durable.
    Intended(u64),
    /// Sent, and not yet answered.
    Calling,
    /// Heard of on this connection, so its `task_id` is safe to use.
    Verified,
    /// To be looked for with `listTasks`.
    #[default]
    Lost,
    /// Looked for, and not there.
    Missing,
}

impl Task {
    /// A stop is sent before its `serial` is stored, so the next call's number keeps its id new:
    /// a DeviceAgent that knew the id would answer with the old task, and stop nothing.
    pub fn request_id(
        workflow_key: &str,
        step: usize,
        serial: u32,
        next_call: u64,
        kind: Option<char>,
    ) -> String {
        let mut id = format!("{PREFIX}{workflow_key}-{step}-{serial}-{next_call}");
        id.extend(kind);
        id
    }

    pub fn kind(is_harmless: bool, is_native: bool) -> Option<char> {
        is_harmless.then_some(HARMLESS_SUFFIX).or(is_native.then_some(NATIVE_SUFFIX))
    }

    pub fn is_native_request(request_id: &str) -> bool {
        request_id.ends_with(NATIVE_SUFFIX)
    }

    /// The workflow's key and the step's place, from one of our request ids.
    pub fn locate(request_id: &str) -> Option<(&str, usize)> {
        let mut parts = request_id.strip_prefix(PREFIX)?.split('-');
        Some((parts.next()?, parts.next()?.parse().ok()?))
    }

    pub fn is_unsent(&self) -> bool {
        matches!(self.contact, Contact::Intended(_))
    }

    /// It may be running on the robot.
    pub fn is_live(&self) -> bool {
        !self.is_unsent() && self.contact != Contact::Missing && !self.state.is_final()
    }

    /// Task ids alone prove nothing, because a restarted DeviceAgent reuses them.
    pub fn is(&self, ids: &TaskIds) -> bool {
        !self.is_unsent()
            && match &ids.request_id {
                Some(request_id) => *request_id == self.request_id,
                None => ids.task_id.is_some() && ids.task_id == self.task_id,
            }
    }

    pub fn lose_contact(&mut self, next_call: u64) {
        self.contact = Contact::Lost;
        self.fresh_from = next_call;
        self.poll = None;
        self.cancelled_at = None;
    }
}

/// A task that the bridge adds to a step. It sends no events upstream.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Helper {
    pub role: Role,
    pub capability: String,
    pub task: Task,
    #[serde(default, skip_serializing_if = "is_default")]
    pub result: Value,
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: Option<ReasonCode>,
    /// Its completion was physically observed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub was_observed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// The read that must say yes first.
    Check,
    /// Stops the activity that is in the step's way.
    Clear,
    Pause,
    Resume,
    /// Ends the step's own activity.
    Stop,
}
