//! A storage that notes what it answers, since that is an input of the runner too.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use super::line::{Line, Read};
use crate::store::{Key, Storage, StoreError, Text};

pub struct NotedReads<'a> {
    pub storage: &'a dyn Storage,
    /// A replay writes these itself, so their values are left out.
    pub written: &'a BTreeSet<Key>,
    pub lines: RefCell<&'a mut Vec<u8>>,
}

impl NotedReads<'_> {
    fn note(
        &self,
        key: &[u8],
        range: Option<(Text, usize)>,
        found: Result<Vec<(Text, Option<Text>)>, StoreError>,
    ) {
        Line::Read(Read { key: Text(key.into()), range, found })
            .write(&mut self.lines.borrow_mut());
    }

    fn record(&self, key: &[u8], value: &Arc<[u8]>) -> (Text, Option<Text>) {
        (Text(key.into()), (!self.written.contains(key)).then(|| Text(Arc::clone(value))))
    }
}

impl Storage for NotedReads<'_> {
    fn get(&self, key: &[u8]) -> Result<Option<Arc<[u8]>>, StoreError> {
        let found = self.storage.get(key);
        let records =
            found.as_ref().map(|value| value.iter().map(|it| self.record(key, it)).collect());
        self.note(key, None, records.map_err(StoreError::clone));
        found
    }

    fn scan(
        &self,
        from: &[u8],
        until: &[u8],
        limit: usize,
    ) -> Result<Vec<(Key, Arc<[u8]>)>, StoreError> {
        let found = self.storage.scan(from, until, limit);
        let records =
            found.as_ref().map(|all| all.iter().map(|(key, it)| self.record(key, it)).collect());
        self.note(from, Some((Text(until.into()), limit)), records.map_err(StoreError::clone));
        found
    }
}
