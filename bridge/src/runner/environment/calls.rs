//! The calls to DeviceAgent that are due or unanswered, and what each is for.

use std::collections::{BTreeMap, VecDeque};

use crate::contract::{CallArgs, TaskIds};
use crate::runner::model::CallId;
use crate::runner::{Call, Output};
use crate::time::BootMs;

/// Submissions are still listened for after their time-out, up to this many.
const LATE_CALLS: usize = 256;

#[derive(Clone, Debug, PartialEq)]
pub enum Purpose {
    Submit(TaskIds),
    Poll(TaskIds),
    Cancel(TaskIds),
    List,
    Queues,
    Context,
    Info,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Priority {
    /// It must not wait behind other calls.
    Stop,
    Ordinary,
}

struct Unanswered {
    purpose: Purpose,
    deadline: BootMs,
    was_withdrawn: bool,
}

pub struct Calls {
    next_id: CallId,
    timeout_ms: u64,
    unsent: VecDeque<Call>,
    awaited: BTreeMap<CallId, Unanswered>,
    /// Submissions that have timed out, and may still take effect.
    late: BTreeMap<CallId, Unanswered>,
    withdrawals: Vec<CallId>,
}

impl Calls {
    pub fn new(first_id: CallId, timeout_ms: u64) -> Self {
        Self {
            next_id: first_id,
            timeout_ms,
            unsent: VecDeque::new(),
            awaited: BTreeMap::new(),
            late: BTreeMap::new(),
            withdrawals: Vec::new(),
        }
    }

    pub fn next_id(&self) -> CallId {
        self.next_id
    }

    pub fn make(
        &mut self,
        args: CallArgs,
        purpose: Purpose,
        priority: Priority,
        now: BootMs,
    ) -> CallId {
        let id = self.next_id;
        self.next_id = id.next();
        let deadline = now + self.timeout_ms;
        self.awaited.insert(id, Unanswered { purpose, deadline, was_withdrawn: false });
        self.unsent.push_back(Call { id, args, is_stop: priority == Priority::Stop });
        id
    }

    /// Whether a call for this purpose, numbered `from` or later, awaits its reply.
    pub fn is_asking(&self, purpose: &Purpose, from: CallId) -> bool {
        self.awaited.range(from..).any(|(_, call)| call.purpose == *purpose)
    }

    /// The call may yet take effect.
    pub fn is_unanswered(&self, id: CallId) -> bool {
        self.awaited.contains_key(&id) || self.late.contains_key(&id)
    }

    pub fn take_answered(&mut self, id: CallId) -> Option<Purpose> {
        self.awaited.remove(&id).or_else(|| self.late.remove(&id)).map(|call| call.purpose)
    }

    pub fn take_timed_out(&mut self, now: BootMs) -> Option<(CallId, Purpose)> {
        let oldest = self.awaited.first_entry().filter(|call| call.get().deadline <= now)?;
        let (id, call) = oldest.remove_entry();
        let purpose = call.purpose.clone();
        if matches!(purpose, Purpose::Submit(_)) {
            self.late.insert(id, call);
            if self.late.len() > LATE_CALLS {
                self.late.pop_first();
            }
        }
        Some((id, purpose))
    }

    /// Asks that a submission not be sent. True if it certainly never left.
    pub fn withdraw(&mut self, id: CallId) -> bool {
        if let Some(at) = self.unsent.iter().position(|call| call.id == id) {
            self.unsent.remove(at);
            self.awaited.remove(&id);
            return true;
        }
        if let Some(call) = self.awaited.get_mut(&id).or(self.late.get_mut(&id))
            && !call.was_withdrawn
        {
            call.was_withdrawn = true;
            self.withdrawals.push(id);
        }
        false
    }

    pub fn deadline(&self) -> Option<BootMs> {
        self.awaited.first_key_value().map(|(_, call)| call.deadline)
    }

    /// Withdrawals come first, or a transport could send a submission after its stop.
    pub fn drain(&mut self) -> impl Iterator<Item = Output> {
        let withdrawals = self.withdrawals.drain(..).map(Output::Withdraw);
        withdrawals.chain(self.unsent.drain(..).map(Output::Call))
    }

    /// No call crosses to the next connection.
    pub fn forget_all(&mut self) {
        *self = Self::new(self.next_id, self.timeout_ms);
    }
}
