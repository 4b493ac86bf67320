//! What readers see: the last checkpoint, under the changes made since.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::database::Snapshot;
use super::{Changes, Key, Storage, StoreError};

/// Deleted keys that a scan may pass over before the stretch is remembered as empty.
const LONG_GAP: usize = 16;

/// Reads a [`DiskStore`](super::DiskStore) from any thread, without waiting for its commits.
///
/// The default one has no store, and its reads are `Unavailable`.
#[derive(Clone, Default)]
pub struct Reader(Arc<Mutex<View>>);

#[derive(Default)]
struct View {
    checkpoint: Option<Snapshot>,
    recent: Changes,
    /// Key ranges known to be empty. They keep the draining of a queue linear.
    gaps: BTreeMap<Key, Key>,
}

impl Reader {
    /// Whether reads will fail until [`DiskStore::revive`](super::DiskStore::revive) succeeds.
    pub fn is_failing(&self) -> bool {
        self.view().checkpoint.as_ref().is_none_or(Snapshot::has_failed)
    }

    pub(super) fn apply(&self, changes: Changes) {
        let mut view = self.view();
        for (key, value) in changes {
            if value.is_some() {
                let around = view.gaps.range_mut::<Key, _>(..=&key).filter(|(_, end)| key < **end);
                around.for_each(|(_, end)| end.clone_from(&key));
            }
            view.recent.insert(key, value);
        }
    }

    pub(super) fn recent(&self) -> Changes {
        self.view().recent.clone()
    }

    pub(super) fn recent_keys(&self) -> usize {
        self.view().recent.len()
    }

    pub(super) fn set_checkpoint(&self, checkpoint: Option<Snapshot>) {
        // Dropped once the lock is free, since that may wait for redb.
        let _previous = std::mem::replace(&mut self.view().checkpoint, checkpoint);
    }

    /// Only once the checkpoint holds them.
    pub(super) fn forget_recent(&self) {
        let mut view = self.view();
        view.recent.clear();
        view.gaps.clear();
    }

    fn view(&self) -> MutexGuard<'_, View> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Storage for Reader {
    fn get(&self, key: &[u8]) -> Result<Option<Arc<[u8]>>, StoreError> {
        let view = self.view();
        match view.recent.get(key) {
            Some(value) => Ok(value.clone()),
            None => view.checkpoint()?.get(key),
        }
    }

    fn scan(
        &self,
        from: &[u8],
        until: &[u8],
        limit: usize,
    ) -> Result<Vec<(Key, Arc<[u8]>)>, StoreError> {
        let mut view = self.view();
        let gap = view.gaps.range::<[u8], _>((Unbounded, Included(from))).next_back();
        let (gap_start, start) = match gap {
            Some((start, end)) if from <= end.as_slice() => (start.as_slice(), end.as_slice()),
            _ => (from, from),
        };
        let mut page = Page { records: Vec::new(), limit, deleted_first: 0 };
        let checkpoint = view.checkpoint()?;
        if start >= until || limit == 0 {
            return Ok(page.records);
        }
        let recent = view.recent.range::<[u8], _>((Included(start), Excluded(until)));
        let mut recent = recent.peekable();
        checkpoint.visit(start, until, |key, value| {
            while let Some((recent_key, change)) = recent.next_if(|(it, _)| **it <= key) {
                let wants_more = page.add(recent_key, change.as_ref());
                if !wants_more || *recent_key == key {
                    return wants_more;
                }
            }
            page.add(&key, Some(&value))
        })?;
        recent.all(|(key, change)| page.add(key, change.as_ref()));
        if page.deleted_first > LONG_GAP {
            let end = page.records.first().map_or(until, |(key, _)| key).to_vec();
            let gap_start = gap_start.to_vec();
            view.gaps.insert(gap_start, end);
        }
        Ok(page.records)
    }
}

impl View {
    fn checkpoint(&self) -> Result<&Snapshot, StoreError> {
        self.checkpoint.as_ref().ok_or_else(StoreError::not_open)
    }
}

/// The answer to a scan, as it fills.
struct Page {
    records: Vec<(Key, Arc<[u8]>)>,
    limit: usize,
    deleted_first: usize,
}

impl Page {
    /// Returns whether there is room for more.
    fn add(&mut self, key: &Key, value: Option<&Arc<[u8]>>) -> bool {
        match value {
            _ if self.records.len() == self.limit => {}
            Some(value) => self.records.push((key.clone(), value.clone())),
            None => self.deleted_first += usize::from(self.records.is_empty()),
        }
        self.records.len() < self.limit
    }
}
