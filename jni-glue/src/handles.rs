//! Numbers that Java holds in place of pointers.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// A number is never given out twice, so a late caller finds nothing rather than a successor.
pub struct Handles<T> {
    next: AtomicI64,
    live: Mutex<BTreeMap<i64, Arc<T>>>,
}

impl<T> Handles<T> {
    pub const fn new() -> Self {
        Self { next: AtomicI64::new(1), live: Mutex::new(BTreeMap::new()) }
    }

    pub fn insert(&self, value: T) -> i64 {
        let handle = self.next.fetch_add(1, Ordering::Relaxed);
        lock(&self.live).insert(handle, Arc::new(value));
        handle
    }

    pub fn get(&self, handle: i64) -> Option<Arc<T>> {
        lock(&self.live).get(&handle).cloned()
    }

    /// Does nothing for a handle that is spent.
    pub fn with(&self, handle: i64, action: impl FnOnce(&T)) {
        if let Some(value) = self.get(handle) {
            action(&value);
        }
    }

    pub fn remove(&self, handle: i64) -> Option<Arc<T>> {
        lock(&self.live).remove(&handle)
    }
}

/// One caught panic must not fail every later call.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
