//! A storage that notes what it answers, since that is an input of the runner too.

use std::cell::RefCell;
use std::sync::Arc;

use super::line::{Line, Read};
use crate::store::{Key, Storage, StoreError, Text};

pub struct NotedReads<'a> {
    pub storage: &'a dyn Storage,
    pub lines: RefCell<&'a mut Vec<u8>>,
}

impl NotedReads<'_> {
    fn note(
        &self,
        key: &[u8],
        range: Option<(Text, usize)>,
        found: Result<Vec<(Text, Text)>, StoreError>,
    ) {
        Line::Read(Read { key: Text(key.into()), range, found })
            .write(&mut self.lines.borrow_mut());
    }
}

impl Storage for NotedReads<'_> {
    fn get(&self, key: &[u8]) -> Result<Option<Arc<[u8]>>, StoreError> {
        let found = self.storage.get(key);
        let pair = |value| (Text(key.into()), Text(value));
        self.note(key, None, found.clone().map(|value| value.map(pair).into_iter().collect()));
        found
    }

    fn scan(
        &self,
        from: &[u8],
        until: &[u8],
        limit: usize,
    ) -> Result<Vec<(Key, Arc<[u8]>)>, StoreError> {
        let found = self.storage.scan(from, until, limit);
        let pair = |(key, value): (Key, _)| (Text(key.into()), Text(value));
        let pairs = found.clone().map(|records| records.into_iter().map(pair).collect());
        self.note(from, Some((Text(until.into()), limit)), pairs);
        found
    }
}
