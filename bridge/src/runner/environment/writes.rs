//! What is still to be written, and which commit will write it. One commit is in flight at most.

use std::mem;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::contract::{ReasonCode, Rejection};
use crate::runner::model::CommitId;
use crate::store::{Batch, Changes, Key, Storage, StoreError, changes_as_text};
use crate::time::BootMs;

/// Lets a task's start share a commit with its end, if that follows at once.
const SOON_MS: u64 = 5;
const LAZY_MS: u64 = 1_000;
const LAZY_CHANGES: usize = 2_048;
const RETRY_MS: u64 = 1_000;
const RETRY_MAX_MS: u64 = 16_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Urgency {
    Now,
    Soon,
    /// Losing it would only repeat harmless work, so it needs no sync.
    Lazy,
}

#[derive(Default, Serialize, Deserialize)]
pub struct WriteBuffer {
    #[serde(with = "changes_as_text")]
    unwritten: Changes,
    needs_sync: bool,
    /// The commit that stores the latest stop.
    stop_commit: Option<CommitId>,
    due_at: Option<BootMs>,
    in_flight: Option<Batch>,
    last_issued: CommitId,
    last_durable: CommitId,
    /// The commit in flight, once it is written and only its sync is left.
    #[serde(default)]
    written: Option<CommitId>,
    #[serde(default)]
    wants_word_of_write: bool,
    /// How many commits in a row have failed, and why the last one did.
    failure: Option<(u32, StoreError)>,
    damage: Option<String>,
}

impl WriteBuffer {
    pub fn without_store() -> Self {
        let error = StoreError::Unavailable("the store cannot be opened".to_owned());
        Self { failure: Some((0, error)), ..Self::default() }
    }

    pub fn put(&mut self, key: Key, value: Arc<[u8]>) {
        self.unwritten.insert(key, Some(value));
    }

    pub fn delete(&mut self, key: Key) {
        self.unwritten.insert(key, None);
    }

    pub fn is_being_deleted(&self, key: &[u8]) -> bool {
        self.buffered(key) == Some(&None)
    }

    /// The value that `key` will have once everything is written.
    pub fn get(
        &mut self,
        key: &[u8],
        storage: &dyn Storage,
    ) -> Result<Option<Arc<[u8]>>, StoreError> {
        match self.buffered(key) {
            Some(value) => Ok(value.clone()),
            None => storage.get(key).inspect_err(|error| self.note_damage(error)),
        }
    }

    fn buffered(&self, key: &[u8]) -> Option<&Option<Arc<[u8]>>> {
        self.unwritten.get(key).or_else(|| self.in_flight.as_ref()?.changes.get(key))
    }

    pub fn note_damage(&mut self, error: &StoreError) {
        if let StoreError::Damaged(cause) = error {
            self.damage = Some(cause.clone());
        }
    }

    pub fn damage(&self) -> Option<&str> {
        self.damage.as_deref()
    }

    /// Why the last commit failed.
    pub fn error(&self) -> Option<&StoreError> {
        self.failure.as_ref().map(|(_, error)| error)
    }

    pub fn require_storage(&self) -> Result<(), Rejection> {
        match self.error() {
            Some(error) => Err(Rejection::new(ReasonCode::STORAGE_UNAVAILABLE, error)),
            None => Ok(()),
        }
    }

    /// The commit that will store whatever changes now.
    pub fn next_commit(&self) -> CommitId {
        CommitId(self.last_issued.0 + 1)
    }

    pub fn want(&mut self, urgency: Urgency, now: BootMs) -> CommitId {
        self.needs_sync |= urgency != Urgency::Lazy;
        let due_at = match urgency {
            Urgency::Soon => now + SOON_MS,
            Urgency::Lazy if self.unwritten.len() < LAZY_CHANGES => now + LAZY_MS,
            _ => now,
        };
        self.due_at = match self.due_at {
            // After a failure the retry's own time stands.
            Some(retry_at) if self.failure.is_some() => Some(retry_at),
            Some(earlier) => Some(earlier.min(due_at)),
            None => Some(due_at),
        };
        self.next_commit()
    }

    /// A stop is tried at once even after a failure, and may use the room that the store keeps.
    pub fn want_for_stop(&mut self, now: BootMs) {
        self.stop_commit = Some(self.want(Urgency::Now, now));
        self.due_at = Some(now);
    }

    /// A stop waits for its first try at the disk.
    pub fn has_untried_stop(&self) -> bool {
        let is_in_flight = self.in_flight.is_some() && self.stop_commit == Some(self.last_issued);
        is_in_flight || self.stop_commit == Some(self.next_commit())
    }

    /// The commit after which every change that needs a sync has had one.
    pub fn last_needed(&self) -> CommitId {
        if self.needs_sync { self.next_commit() } else { self.last_issued }
    }

    pub fn hurry(&mut self) {
        self.due_at = self.due_at.map(|_| BootMs(0));
    }

    pub fn is_durable(&self, commit: CommitId) -> bool {
        commit <= self.last_durable
    }

    /// A step waits for the next commit's write, and not for its sync.
    pub fn want_word_of_write(&mut self) {
        self.wants_word_of_write = true;
    }

    pub fn note_written(&mut self) {
        self.written = self.in_flight.as_ref().map(|_| self.last_issued);
    }

    /// A kill cannot undo it, though a power cut may.
    pub fn is_written(&self, commit: CommitId) -> bool {
        self.written.is_some_and(|written| commit <= written)
    }

    pub fn deadline(&self) -> Option<BootMs> {
        self.due_at.filter(|_| self.in_flight.is_none())
    }

    pub fn begin_commit(&mut self) -> Batch {
        let changes = mem::take(&mut self.unwritten);
        self.last_issued = self.next_commit();
        self.due_at = None;
        let holds_stop = self.stop_commit.is_some_and(|commit| !self.is_durable(commit));
        let (sync, tells_of_write) =
            (mem::take(&mut self.needs_sync), mem::take(&mut self.wants_word_of_write));
        let batch = Batch { changes, sync, holds_stop, tells_of_write };
        self.in_flight.insert(batch).clone()
    }

    /// A batch that failed is written again with the next one.
    pub fn end_commit(&mut self, outcome: Result<(), StoreError>, now: BootMs) {
        let written = self.in_flight.take().unwrap_or_default().changes;
        self.written = None;
        let Err(error) = outcome else {
            self.last_durable = self.last_issued;
            self.failure = None;
            return;
        };
        let newer = mem::replace(&mut self.unwritten, written);
        self.unwritten.extend(newer);
        self.needs_sync = true;
        let earlier_failures = self.failure.as_ref().map_or(0, |(count, _)| *count);
        let wait_ms = (RETRY_MS << earlier_failures.min(8)).min(RETRY_MAX_MS);
        self.due_at = Some(if self.has_untried_stop() { now } else { now + wait_ms });
        self.note_damage(&error);
        self.failure = Some((earlier_failures.saturating_add(1), error));
    }
}
