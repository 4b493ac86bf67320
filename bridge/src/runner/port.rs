//! The runner's side of the TaskManager port: calls out, and what each was for.

use std::collections::{BTreeMap, VecDeque};

use crate::contract::{CallArgs, DeviceInfo, TaskIds};

/// Submissions are still listened for after their time-out, up to this many.
const LATE_CALLS: usize = 256;

/// A call that is due.
#[derive(Clone, Debug)]
pub struct Call {
    /// Its reply echoes this.
    pub id: u64,
    /// What to call.
    pub args: CallArgs,
    /// It must not wait behind other calls.
    pub is_stop: bool,
}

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

#[derive(Default)]
pub struct Port {
    /// Call ids only grow, so they also order what the bridge asked and heard.
    pub next_id: u64,
    pub connected_at: Option<u64>,
    /// Whether any attempt to connect has ended, either way.
    pub was_tried: bool,
    /// The latest answer to `getInfo`, kept while DeviceAgent is away.
    pub info: DeviceInfo,
    pub has_info: bool,
    pub pushes_context: bool,
    /// The context is at least as new as the answers to calls before this one.
    pub context_before: Option<u64>,
    pub context_asked_at: u64,
    /// `listTasks` is owed from this time on.
    pub list_at: Option<u64>,
    pending: BTreeMap<u64, (Purpose, u64)>,
    late: BTreeMap<u64, Purpose>,
    pub due: VecDeque<Call>,
    pub withdrawn: VecDeque<u64>,
}

impl Port {
    pub fn is_connected(&self) -> bool {
        self.connected_at.is_some()
    }

    /// DeviceAgent has said what it is and what it sees, or has failed to.
    pub fn is_ready(&self) -> bool {
        self.is_connected() && self.has_info && self.context_before.is_some()
    }

    pub fn has_method(&self, method: &str) -> bool {
        self.info.methods.as_ref().is_none_or(|methods| methods.iter().any(|it| it == method))
    }

    pub fn call(&mut self, args: CallArgs, purpose: Purpose, is_stop: bool, deadline: u64) -> u64 {
        let id = self.next_id;
        self.next_id += 1;
        self.pending.insert(id, (purpose, deadline));
        self.due.push_back(Call { id, args, is_stop });
        id
    }

    /// Whether a call for this purpose, numbered `from` or later, awaits its reply.
    pub fn is_asking(&self, purpose: &Purpose, from: u64) -> bool {
        self.pending.range(from..).any(|(_, (pending, _))| pending == purpose)
    }

    pub fn is_pending(&self, id: u64) -> bool {
        self.pending.contains_key(&id)
    }

    /// The call may yet take effect.
    pub fn is_unanswered(&self, id: u64) -> bool {
        self.is_pending(id) || self.late.contains_key(&id)
    }

    pub fn answer(&mut self, id: u64) -> Option<Purpose> {
        self.pending.remove(&id).map(|(purpose, _)| purpose).or_else(|| self.late.remove(&id))
    }

    /// Takes a submission back. True if it certainly never left.
    pub fn withdraw(&mut self, id: u64) -> bool {
        if let Some(at) = self.due.iter().position(|call| call.id == id) {
            self.due.remove(at);
            self.pending.remove(&id);
            return true;
        }
        if self.is_unanswered(id) {
            self.withdrawn.push_back(id);
        }
        false
    }

    pub fn next_timed_out(&mut self, now: u64) -> Option<(u64, Purpose)> {
        let (id, (purpose, _)) =
            self.pending.first_entry().filter(|it| it.get().1 <= now)?.remove_entry();
        if matches!(purpose, Purpose::Submit(_)) {
            self.late.insert(id, purpose.clone());
            if self.late.len() > LATE_CALLS {
                self.late.pop_first();
            }
        }
        Some((id, purpose))
    }

    pub fn deadline(&self) -> Option<u64> {
        let call = self.pending.first_key_value().map(|(_, (_, deadline))| *deadline);
        call.into_iter().chain(self.list_at).min()
    }

    pub fn disconnect(&mut self) {
        let (next_id, info) = (self.next_id, std::mem::take(&mut self.info));
        *self = Self { next_id, info, was_tried: true, ..Self::default() };
    }
}
