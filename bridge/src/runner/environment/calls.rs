//! The calls to DeviceAgent that are due or unanswered, and what each is for. They go out a few at
//! a time, so that a stop never finds a long queue in DeviceAgent ahead of it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::contract::{CallArgs, TaskIds};
use crate::runner::model::{CallId, RequestId};
use crate::runner::{Call, Output};
use crate::time::BootMs;

/// How many calls may await their answers, besides stops.
const IN_FLIGHT: usize = 3;
/// Submissions are still listened for after their time-out, up to this many.
const LATE_CALLS: usize = 256;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Purpose {
    Submit(TaskIds),
    Poll(TaskIds),
    Cancel(TaskIds),
    List,
    Queues,
    Context,
    Info,
    Register,
}

/// In the order in which they are sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Priority {
    /// It stops the body, and is sent at once however many others are out.
    Stop,
    /// It cancels something that moves nothing. There may be hundreds, so they are paced too, but
    /// one place is kept for them.
    Cancel,
    Ordinary,
    /// A poll that only makes up for a lost event.
    Background,
}

#[derive(Serialize, Deserialize)]
struct Sent {
    purpose: Purpose,
    priority: Priority,
    deadline: BootMs,
    was_withdrawn: bool,
}

type Unsent = BTreeMap<(Priority, CallId), (CallArgs, Purpose)>;

#[derive(Serialize, Deserialize)]
pub struct Calls {
    next_id: CallId,
    timeout_ms: u64,
    #[serde(with = "as_pairs")]
    unsent: Unsent,
    awaited: BTreeMap<CallId, Sent>,
    /// Submissions that have timed out, and may still take effect.
    late: BTreeMap<CallId, Sent>,
    withdrawals: Vec<CallId>,
}

/// For `#[serde(with)]`, since JSON has no key of two parts.
mod as_pairs {
    use serde::{Deserializer, Serializer};

    use super::*;

    pub fn serialize<S: Serializer>(unsent: &Unsent, out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq(unsent)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Unsent, D::Error> {
        Vec::deserialize(input).map(Unsent::from_iter)
    }
}

impl Calls {
    pub fn new(first_id: CallId, timeout_ms: u64) -> Self {
        Self {
            next_id: first_id,
            timeout_ms,
            unsent: BTreeMap::new(),
            awaited: BTreeMap::new(),
            late: BTreeMap::new(),
            withdrawals: Vec::new(),
        }
    }

    pub fn next_id(&self) -> CallId {
        self.next_id
    }

    pub fn make(&mut self, args: CallArgs, purpose: Purpose, priority: Priority) -> CallId {
        let id = self.next_id;
        self.next_id = id.next();
        self.unsent.insert((priority, id), (args, purpose));
        id
    }

    /// An ordinary call that is made now goes out in this turn. A submission is made only then, so
    /// that none waits in a queue after its gates were checked.
    pub fn has_room(&self) -> bool {
        let ahead =
            self.unsent.range((Priority::Cancel, CallId(0))..(Priority::Background, CallId(0)));
        self.in_flight() + ahead.take(IN_FLIGHT).count() < IN_FLIGHT
    }

    fn in_flight(&self) -> usize {
        self.awaited.values().filter(|call| call.priority != Priority::Stop).count()
    }

    /// Whether an ordinary call for this purpose, numbered `from` or later, awaits its reply.
    pub fn is_asking(&self, purpose: &Purpose, from: CallId) -> bool {
        let mut unsent =
            self.unsent.range((Priority::Ordinary, from)..(Priority::Background, CallId(0)));
        self.awaited.range(from..).any(|(_, call)| call.purpose == *purpose)
            || unsent.any(|(_, (_, unsent))| unsent == purpose)
    }

    /// The submissions before call `before` that await their replies.
    pub fn awaited_submissions(&self, before: CallId) -> impl Iterator<Item = &TaskIds> {
        self.awaited.range(..before).filter_map(|(_, call)| match &call.purpose {
            Purpose::Submit(ids) => Some(ids),
            _ => None,
        })
    }

    pub fn is_idle(&self) -> bool {
        self.awaited.is_empty() && self.unsent.is_empty()
    }

    /// The submissions of this request that may yet take effect. One that was sent again has two.
    pub fn unanswered_tries(&self, request_id: &RequestId) -> impl Iterator<Item = CallId> {
        let is_try = move |call: &Sent| match &call.purpose {
            Purpose::Submit(ids) => ids.request_id.as_ref() == Some(&request_id.0),
            _ => false,
        };
        let calls = self.awaited.iter().chain(&self.late);
        calls.filter(move |(_, call)| is_try(call)).map(|(id, _)| *id)
    }

    pub fn take_answered(&mut self, id: CallId) -> Option<Purpose> {
        self.awaited.remove(&id).or_else(|| self.late.remove(&id)).map(|call| call.purpose)
    }

    /// Treats a call that was answered with an error as unanswered, until it times out at `deadline`.
    pub fn await_again(&mut self, id: CallId, purpose: Purpose, deadline: BootMs) {
        let priority = Priority::Ordinary;
        self.awaited.insert(id, Sent { purpose, priority, deadline, was_withdrawn: false });
    }

    pub fn take_timed_out(&mut self, now: BootMs) -> Option<(CallId, Purpose)> {
        let (id, call) = self.awaited.extract_if(.., |_, call| call.deadline <= now).next()?;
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
        if self.unsent.remove(&(Priority::Ordinary, id)).is_some() {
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
        self.awaited.values().map(|call| call.deadline).min()
    }

    /// Withdrawals come first, or a transport could send a submission after its stop.
    pub fn send(&mut self, now: BootMs) -> Vec<Output> {
        let mut outputs: Vec<_> = self.withdrawals.drain(..).map(Output::Withdraw).collect();
        let mut in_flight = self.in_flight();
        while let Some(next) = self.unsent.first_entry() {
            let (priority, id) = *next.key();
            match priority {
                Priority::Stop => {}
                Priority::Cancel if in_flight <= IN_FLIGHT => in_flight += 1,
                _ if in_flight < IN_FLIGHT => in_flight += 1,
                _ => break,
            }
            let (args, purpose) = next.remove();
            let deadline = now + self.timeout_ms;
            self.awaited.insert(id, Sent { purpose, priority, deadline, was_withdrawn: false });
            outputs.push(Output::Call(Call { id, args, is_stop: priority <= Priority::Cancel }));
        }
        outputs
    }

    /// No call crosses to the next connection.
    pub fn forget_all(&mut self) {
        *self = Self::new(self.next_id, self.timeout_ms);
    }
}
