//! The store of a replay. The recording says which records each read found. Their values are the
//! ones that today's runner has written, where it has, so a wrong one shows.

use std::cell::RefCell;
use std::sync::Arc;

use a1_bridge::recording::Read;
use a1_bridge::store::{Key, MemoryStorage, Storage, StoreError};

type Records = Vec<(Key, Arc<[u8]>)>;

pub struct RecordedStorage<'a> {
    /// One turn's.
    pub reads: RefCell<Vec<Read>>,
    pub written: &'a MemoryStorage,
}

impl RecordedStorage<'_> {
    fn answer(
        &self,
        key: &[u8],
        range: Option<(&[u8], usize)>,
    ) -> Option<Result<Records, StoreError>> {
        let mut reads = self.reads.borrow_mut();
        let is_it = |read: &Read| {
            *read.key.0 == *key
                && read.range.as_ref().map(|(end, limit)| (&*end.0, *limit)) == range
        };
        let place = reads.iter().position(is_it)?;
        Some(reads.remove(place).found.and_then(|found| {
            let records = found.into_iter().map(|(key, value)| {
                let value = self.written.get(&key.0)?.or(value.map(|text| text.0));
                // With neither, today's runner has deleted it, and takes no notice of its value.
                Ok((key.0.to_vec(), value.unwrap_or_default()))
            });
            records.collect()
        }))
    }
}

impl Storage for RecordedStorage<'_> {
    fn get(&self, key: &[u8]) -> Result<Option<Arc<[u8]>>, StoreError> {
        match self.answer(key, None) {
            Some(found) => Ok(found?.pop().map(|(_, value)| value)),
            None => self.written.get(key),
        }
    }

    fn scan(&self, from: &[u8], until: &[u8], limit: usize) -> Result<Records, StoreError> {
        self.answer(from, Some((until, limit)))
            .unwrap_or_else(|| self.written.scan(from, until, limit))
    }
}
