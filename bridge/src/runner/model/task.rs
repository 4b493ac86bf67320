//! One submission to DeviceAgent, and how well the bridge knows what became of it.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{CallId, CommitId, Reason, RequestId};
use crate::contract::{Evidence, TaskIds};
use crate::time::BootMs;

/// A submission that has not been sent. After a crash, nobody can say that it was not.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Intent {
    pub request_id: RequestId,
    /// The DeviceAgent that it is meant for.
    pub instance: Option<String>,
    pub made_at: BootMs,
    /// The commit that stores it.
    pub commit: CommitId,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub request_id: RequestId,
    pub task_id: Option<String>,
    /// The DeviceAgent that it was meant for.
    pub instance: Option<String>,
    pub sent_at: BootMs,
    pub contact: Contact,
}

/// What the bridge has asked and heard of a task. A change here is no reason to write to the disk.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Contact {
    pub state: ContactState,
    pub heard_at: BootMs,
    pub polled_at: BootMs,
    /// The call that submitted it, if that was on this connection.
    pub submit_call: Option<CallId>,
    /// Answers to calls before this one are older than what is known.
    pub fresh_from: CallId,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum ContactState {
    /// Sent, and not yet answered.
    Calling,
    /// Heard of on this connection, so its `task_id` is safe to use.
    Known { poll: Poll, cancelled_at: Option<BootMs> },
    /// It is over, and its step waits for the end of the activity that it began.
    Outlived { seen_ended_at: Option<BootMs> },
    /// To be looked for with `listTasks`. Every task is like this after a restart.
    #[default]
    Lost,
    /// Looked for, and not there.
    Missing,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Poll {
    Idle,
    Wanted,
    Asking(CallId),
}

impl Task {
    pub fn sent(
        request_id: RequestId,
        instance: Option<String>,
        call: CallId,
        now: BootMs,
    ) -> Self {
        let contact = Contact {
            state: ContactState::Calling,
            heard_at: now,
            submit_call: Some(call),
            ..Contact::default()
        };
        Self { request_id, task_id: None, instance, sent_at: now, contact }
    }

    /// A task id alone is the weaker proof, because a restarted DeviceAgent reuses them.
    pub fn is_named_by(&self, ids: &TaskIds) -> bool {
        match &ids.request_id {
            Some(request_id) => *request_id == self.request_id.0,
            None => ids.task_id.is_some() && ids.task_id == self.task_id,
        }
    }
}

impl Contact {
    pub fn is_known(&self) -> bool {
        matches!(self.state, ContactState::Known { .. } | ContactState::Outlived { .. })
    }

    pub fn is_missing(&self) -> bool {
        self.state == ContactState::Missing
    }

    pub fn lose(&mut self, next_call: CallId) {
        self.state = ContactState::Lost;
        self.fresh_from = next_call;
    }

    /// `None` unless the task is known and can be asked after.
    pub fn poll(&self) -> Option<Poll> {
        match self.state {
            ContactState::Known { poll, .. } => Some(poll),
            _ => None,
        }
    }

    pub fn set_poll(&mut self, new: Poll) {
        if let ContactState::Known { poll, .. } = &mut self.state {
            *poll = new;
        }
    }

    pub fn want_poll(&mut self) {
        if self.poll() == Some(Poll::Idle) {
            self.set_poll(Poll::Wanted);
        }
    }
}

/// One of a step's tasks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TaskSlot {
    Own,
    /// By its place in [`Step::helpers`](super::Step::helpers).
    Helper(usize),
}

/// A task that the bridge adds to a step. It sends no events upstream.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Helper {
    pub role: Role,
    pub capability: String,
    pub phase: HelperPhase,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum HelperPhase {
    Intended(Intent),
    Sent(Task),
    Completed { task: Task, result: Value, evidence: Evidence },
    Failed { task: Task, reason: Reason },
}

impl Helper {
    /// Its task, while that is sent and has not ended.
    pub fn open_task(&self) -> Option<&Task> {
        match &self.phase {
            HelperPhase::Sent(task) => Some(task),
            _ => None,
        }
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.phase, HelperPhase::Failed { .. })
    }

    /// It may be running on the robot.
    pub fn is_live(&self) -> bool {
        self.open_task().is_some_and(|task| !task.contact.is_missing())
    }
}
