//! For `#[serde(with)]`: a capability as its place in a table, since hundreds of steps share one.
//! Serde passes no context down, so the table is the thread's while a value is written or read.

use std::cell::RefCell;
use std::sync::Arc;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serializer};

use super::Capability;

thread_local! {
    static TABLE: RefCell<Vec<Arc<Capability>>> = const { RefCell::new(Vec::new()) };
}

/// Runs `work` with this table, and gives it back with all that was added.
pub fn with_table<T>(
    table: Vec<Arc<Capability>>,
    work: impl FnOnce() -> T,
) -> (T, Vec<Arc<Capability>>) {
    TABLE.set(table);
    (work(), TABLE.take())
}

pub fn serialize<S: Serializer>(capability: &Arc<Capability>, out: S) -> Result<S::Ok, S::Error> {
    let place = TABLE.with_borrow_mut(|table| {
        table.iter().position(|listed| Arc::ptr_eq(listed, capability)).unwrap_or_else(|| {
            table.push(Arc::clone(capability));
            table.len() - 1
        })
    });
    out.serialize_u64(place as u64)
}

pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Arc<Capability>, D::Error> {
    let place = usize::deserialize(input)?;
    TABLE
        .with_borrow(|table| table.get(place).cloned())
        .ok_or_else(|| D::Error::custom("a capability is not in the table"))
}
