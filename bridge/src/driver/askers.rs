//! The callers of a [`Handle`](super::Handle) that wait for an answer, by ticket.

use tokio::sync::oneshot::Sender;

use crate::contract::{Receipt, VoiceContext};
use crate::voice::TurnOutcome;

pub enum Asker {
    Receipt(Sender<Receipt>),
    Context(Sender<VoiceContext>),
    Outcome(Sender<TurnOutcome>),
}

#[derive(Default)]
pub struct Askers {
    waiting: Vec<(u64, Asker)>,
    tickets: u64,
}

impl Askers {
    pub fn add(&mut self, asker: Asker) -> u64 {
        self.tickets += 1;
        self.waiting.push((self.tickets, asker));
        self.tickets
    }

    pub fn take(&mut self, ticket: u64) -> Option<Asker> {
        let at = self.waiting.iter().position(|(its, _)| *its == ticket)?;
        Some(self.waiting.remove(at).1)
    }

    /// Only the voice outlives a runner, and it answers each turn itself.
    pub fn forget_runner(&mut self) {
        self.waiting.retain(|(_, asker)| matches!(asker, Asker::Outcome(_)));
    }
}
