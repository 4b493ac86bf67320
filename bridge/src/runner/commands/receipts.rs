//! A command is answered once what it changed is stored.

use serde::{Deserialize, Serialize};

use crate::contract::{ReceiptStatus, Rejection};
use crate::runner::environment::Environment;
use crate::runner::model::{CommitId, Workflows};
use crate::runner::uplink::{Origin, Uplink, Via};

/// While a commit hangs, repeats pile up. The cloud sends the unanswered ones again.
const MOST_WAITING: usize = 4_096;

#[derive(Default, Serialize, Deserialize)]
pub struct Receipts(Vec<Waiting>);

/// How a command has been taken.
#[derive(Serialize, Deserialize)]
pub struct Acceptance {
    pub status: ReceiptStatus,
    /// If this commit fails, the command is rejected. A stop has none, and stands.
    pub rests_on: Option<CommitId>,
    /// It gives its workflow something to start, so the receipt says if that has to wait.
    pub starts_something: bool,
    pub has_stopped: bool,
}

impl Acceptance {
    pub fn without_change(status: ReceiptStatus) -> Self {
        Self { status, rests_on: None, starts_something: false, has_stopped: false }
    }
}

#[derive(Serialize, Deserialize)]
struct Waiting {
    origin: Origin,
    verdict: Result<Acceptance, Rejection>,
    /// Whatever made the verdict is stored once this commit is.
    waits_for: CommitId,
}

impl Receipts {
    pub fn answer(
        &mut self,
        mut origin: Origin,
        verdict: Result<Acceptance, Rejection>,
        all: &Workflows,
        uplink: &mut Uplink,
        env: &Environment,
    ) {
        origin.has_stopped |= verdict.as_ref().is_ok_and(|taken| taken.has_stopped);
        let has_changed_nothing = verdict.is_err() && !origin.has_stopped;
        let is_repeat =
            verdict.as_ref().is_ok_and(|taken| taken.status == ReceiptStatus::Duplicate);
        let is_droppable = is_repeat && origin.via == Via::Link;
        let receipt = Waiting { origin, verdict, waits_for: env.writes.last_needed() };
        if has_changed_nothing || receipt.is_due(env) {
            receipt.send(all, uplink, env);
        } else if self.0.len() < MOST_WAITING || !is_droppable {
            self.0.push(receipt);
        }
    }

    pub fn end_commit(&mut self, all: &Workflows, uplink: &mut Uplink, env: &Environment) {
        for receipt in self.0.extract_if(.., |receipt| receipt.is_due(env)) {
            receipt.send(all, uplink, env);
        }
    }
}

impl Waiting {
    fn is_due(&self, env: &Environment) -> bool {
        // A stop may yet fit into the room that the store keeps for it.
        let rests_on_commit = self.verdict.as_ref().is_ok_and(|taken| taken.rests_on.is_some());
        let has_failed =
            env.writes.error().is_some() && (rests_on_commit || !env.writes.has_untried_stop());
        env.writes.is_durable(self.waits_for) || has_failed
    }

    fn send(self, all: &Workflows, uplink: &mut Uplink, env: &Environment) {
        let stands = |taken: Acceptance| match taken.rests_on {
            Some(commit) if !env.writes.is_durable(commit) => {
                env.writes.require_storage().map(|()| taken)
            }
            _ => Ok(taken),
        };
        match self.verdict.and_then(stands) {
            Ok(taken) => {
                let id = self.origin.workflow_id.as_deref().filter(|_| taken.starts_something);
                let waits_on = id.and_then(|id| all.find(id));
                uplink.accept(self.origin, taken.status, waits_on, env);
            }
            Err(rejection) => uplink.reject(self.origin, &rejection, env),
        }
    }
}
