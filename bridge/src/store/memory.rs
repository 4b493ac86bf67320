//! Storage without a disk, for dry runs and simulations.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use super::{Batch, Key, Storage, StoreError};

/// Records in memory.
#[derive(Clone, Debug, Default)]
pub struct MemoryStorage(BTreeMap<Key, Arc<[u8]>>);

impl MemoryStorage {
    /// Commits a batch.
    pub fn apply(&mut self, batch: &Batch) {
        for (key, value) in &batch.changes {
            match value {
                Some(value) => self.0.insert(key.clone(), value.clone()),
                None => self.0.remove(key),
            };
        }
    }

    /// How many records there are.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The size of all keys and values.
    pub fn bytes(&self) -> usize {
        self.0.iter().map(|(key, value)| key.len() + value.len()).sum()
    }
}

impl Storage for MemoryStorage {
    fn get(&self, key: &[u8]) -> Result<Option<Arc<[u8]>>, StoreError> {
        Ok(self.0.get(key).cloned())
    }

    fn scan(
        &self,
        from: &[u8],
        until: &[u8],
        limit: usize,
    ) -> Result<Vec<(Key, Arc<[u8]>)>, StoreError> {
        let range = self.0.range::<[u8], _>((Bound::Included(from), Bound::Unbounded));
        let found = range.take_while(|(key, _)| key.as_slice() < until).take(limit);
        Ok(found.map(|(key, value)| (key.clone(), value.clone())).collect())
    }
}
