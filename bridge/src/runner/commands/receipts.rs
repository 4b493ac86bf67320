//! A command is answered once it is stored.

use crate::contract::ReceiptStatus;
use crate::runner::environment::Environment;
use crate::runner::model::CommitId;
use crate::runner::uplink::{Origin, Uplink};

/// While a commit hangs, repeats pile up. The cloud sends the unanswered ones again.
const MOST_WAITING: usize = 4_096;

#[derive(Default)]
pub struct Receipts(Vec<Waiting>);

struct Waiting {
    origin: Origin,
    status: ReceiptStatus,
    /// Whatever made the verdict is stored once this commit is.
    waits_for: CommitId,
    /// If this commit fails, the command is rejected. A stop has none, and stands.
    rests_on: Option<CommitId>,
}

impl Receipts {
    pub fn answer(
        &mut self,
        origin: Origin,
        status: ReceiptStatus,
        rests_on: Option<CommitId>,
        uplink: &mut Uplink,
        env: &Environment,
    ) {
        let waits_for = env.writes.last_needed();
        let is_droppable = status == ReceiptStatus::Duplicate && origin.ticket.is_none();
        if env.writes.is_durable(waits_for) || env.writes.error().is_some() {
            uplink.accept(origin, status);
        } else if self.0.len() < MOST_WAITING || !is_droppable {
            self.0.push(Waiting { origin, status, waits_for, rests_on });
        }
    }

    pub fn end_commit(&mut self, uplink: &mut Uplink, env: &Environment) {
        let (writes, storage) = (&env.writes, env.writes.require_storage());
        let is_due =
            |receipt: &mut Waiting| storage.is_err() || writes.is_durable(receipt.waits_for);
        for Waiting { origin, status, rests_on, .. } in self.0.extract_if(.., is_due) {
            match &storage {
                Err(rejection) if rests_on.is_some_and(|commit| !writes.is_durable(commit)) => {
                    uplink.reject(origin, rejection, env);
                }
                _ => uplink.accept(origin, status),
            }
        }
    }
}
