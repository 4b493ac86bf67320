//! What is still to be written, and which commit will write it. One commit is in flight at most.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::store::{Batch, Changes, Key, Storage, StoreError};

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

#[derive(Default)]
pub struct Ledger {
    pending: Changes,
    needs_sync: bool,
    due_at: Option<u64>,
    in_flight: Option<Changes>,
    /// The number of the last commit handed out.
    issued: u64,
    durable: u64,
    failures: u32,
    pub error: Option<StoreError>,
    pub damage: Option<String>,
}

impl Ledger {
    pub fn put(&mut self, key: Key, record: &impl Serialize) {
        // Records have string keys only, so this cannot fail.
        self.put_bytes(key, serde_json::to_vec(record).unwrap_or_default().into());
    }

    pub fn put_bytes(&mut self, key: Key, value: Arc<[u8]>) {
        self.pending.insert(key, Some(value));
    }

    pub fn delete(&mut self, key: Key) {
        self.pending.insert(key, None);
    }

    /// The value that `key` will have, if a change to it is on its way.
    pub fn unwritten(&self, key: &[u8]) -> Option<&Option<Arc<[u8]>>> {
        self.pending.get(key).or_else(|| self.in_flight.as_ref()?.get(key))
    }

    pub fn get_bytes(
        &mut self,
        key: &[u8],
        storage: &dyn Storage,
    ) -> Result<Option<Arc<[u8]>>, StoreError> {
        match self.unwritten(key) {
            Some(value) => Ok(value.clone()),
            None => storage.get(key).inspect_err(|error| self.note(error)),
        }
    }

    pub fn get<T: DeserializeOwned>(
        &mut self,
        key: &[u8],
        storage: &dyn Storage,
    ) -> Result<Option<T>, StoreError> {
        let bytes = self.get_bytes(key, storage)?;
        bytes.map(|bytes| decode(&bytes)).transpose().inspect_err(|error| self.note(error))
    }

    pub fn note(&mut self, error: &StoreError) {
        if let StoreError::Damaged(cause) = error {
            self.damage = Some(cause.clone());
        }
    }

    /// Asks for a commit, and gives its number.
    pub fn want(&mut self, urgency: Urgency, now: u64) -> u64 {
        self.needs_sync |= urgency != Urgency::Lazy;
        let due_at = match urgency {
            Urgency::Soon => now + SOON_MS,
            Urgency::Lazy if self.pending.len() < LAZY_CHANGES => now + LAZY_MS,
            _ => now,
        };
        // After a failure the retry's own time stands.
        if self.error.is_none() || self.due_at.is_none() {
            self.due_at = Some(self.due_at.map_or(due_at, |earlier| earlier.min(due_at)));
        }
        self.issued + 1
    }

    /// The commit after which every change that needs a sync has had one.
    pub fn last_needed(&self) -> u64 {
        self.issued + u64::from(self.needs_sync)
    }

    pub fn hurry(&mut self) {
        self.due_at = self.due_at.map(|_| 0);
    }

    pub fn is_durable(&self, commit: u64) -> bool {
        commit <= self.durable
    }

    pub fn deadline(&self) -> Option<u64> {
        self.due_at.filter(|_| self.in_flight.is_none())
    }

    pub fn take(&mut self) -> Batch {
        let changes = std::mem::take(&mut self.pending);
        self.in_flight = Some(changes.clone());
        self.issued += 1;
        self.due_at = None;
        Batch { changes, sync: std::mem::take(&mut self.needs_sync) }
    }

    pub fn finish(&mut self, outcome: Result<(), StoreError>, now: u64) {
        let written = self.in_flight.take().unwrap_or_default();
        let Err(error) = outcome else {
            (self.durable, self.failures, self.error) = (self.issued, 0, None);
            return;
        };
        let newer = std::mem::replace(&mut self.pending, written);
        self.pending.extend(newer);
        self.needs_sync = true;
        self.due_at = Some(now + (RETRY_MS << self.failures.min(8)).min(RETRY_MAX_MS));
        self.failures += 1;
        self.note(&error);
        self.error = Some(error);
    }
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, StoreError> {
    serde_json::from_slice(bytes).map_err(|error| {
        StoreError::Damaged(format!("a record cannot be read: {:?} error", error.classify()))
    })
}
