//! Finds a command's workflow among the live and the remembered ones.

use super::CloudIntentWorkflowRunner;
use super::records::Remembered;
use super::state::{Head, Workflow};
use crate::contract::{ReasonCode, Rejection};
use crate::store::Storage;

/// Where a command's workflow is.
pub enum Found {
    Live(usize),
    Remembered(Box<Remembered>),
    Unknown,
}

impl CloudIntentWorkflowRunner {
    /// Without a store that answers, only a stop can treat an id as new.
    pub(super) fn find(
        &mut self,
        id: &str,
        is_stop: bool,
        storage: &dyn Storage,
    ) -> Result<Found, Rejection> {
        if let Some(at) = self.workflows.iter().position(|it| it.head().id == id) {
            return Ok(Found::Live(at));
        }
        let env = &mut self.env;
        match env.meta.finished.recall(id, env.now, &env.catalog, &mut env.ledger, storage) {
            Ok(Some(remembered)) => Ok(Found::Remembered(Box::new(remembered))),
            Err(error) if !is_stop => Err(Rejection::new(ReasonCode::STORAGE_UNAVAILABLE, error)),
            _ => Ok(Found::Unknown),
        }
    }

    pub(super) fn view<'a>(&'a self, found: &'a Found) -> Option<&'a Workflow> {
        match found {
            Found::Live(at) => Some(&self.workflows[*at]),
            Found::Remembered(remembered) => Some(&remembered.workflow),
            Found::Unknown => None,
        }
    }

    /// Gives the workflow's place among the live ones.
    pub(super) fn make_live(&mut self, id: &str, found: Found) -> usize {
        let workflow = match found {
            Found::Live(at) => return at,
            Found::Remembered(it) => self.env.meta.finished.revive(*it, &mut self.env.ledger),
            Found::Unknown => {
                self.created += 1;
                let key = format!("{:016x}{:x}", self.nonce, self.created);
                Workflow::new(Head { id: id.to_owned(), key, ..Head::default() })
            }
        };
        self.workflows.push(workflow);
        self.workflows.len() - 1
    }
}
