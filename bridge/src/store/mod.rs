//! Ordered keys and values, changed in atomic batches.

mod database;
mod directory;
mod disk;
mod journal;
mod marker;
mod memory;
mod record;
#[cfg(test)]
mod tests;
mod text;
mod view;

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

pub use directory::OpenError;
pub(crate) use directory::StateDirectory;
pub(crate) use disk::DiskStore;
pub use memory::MemoryStorage;
use serde::{Deserialize, Serialize};
pub use text::Text;
pub(crate) use text::changes_as_text;
pub(crate) use view::Reader;

/// A record's key; keys sort as bytes.
pub type Key = Vec<u8>;

/// New values by key; `None` deletes.
pub type Changes = BTreeMap<Key, Option<Arc<[u8]>>>;

/// Changes that take effect together or not at all.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Batch {
    /// What to write.
    #[serde(with = "changes_as_text")]
    pub changes: Changes,
    /// Whether the commit waits for the disk. Without it, a power cut may undo the batch.
    pub sync: bool,
    /// It stores a stop, so on a full disk it may use the room that is kept for stops.
    pub holds_stop: bool,
    /// The runner wants to hear when it is written, before the sync. It may take effect even if it fails.
    #[serde(default)]
    pub tells_of_write: bool,
}

/// Why a read or a commit failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum StoreError {
    /// The disk refuses for now; what it holds is intact.
    #[error("storage is unavailable: {0}")]
    Unavailable(String),
    /// What the disk holds is not what was written.
    #[error("the store is damaged: {0}")]
    Damaged(String),
}

impl StoreError {
    pub(crate) fn not_open() -> Self {
        Self::Unavailable("the store is not open".into())
    }
}

impl From<io::Error> for StoreError {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::{InvalidData, IsADirectory, NotADirectory, NotFound, UnexpectedEof};
        match error.kind() {
            InvalidData | IsADirectory | NotADirectory | NotFound | UnexpectedEof => {
                Self::Damaged(error.to_string())
            }
            _ => Self::Unavailable(error.to_string()),
        }
    }
}

/// Reads what has been committed.
pub trait Storage {
    /// The value of one key.
    fn get(&self, key: &[u8]) -> Result<Option<Arc<[u8]>>, StoreError>;

    /// The first `limit` records with `from <= key < until`, in key order.
    #[allow(clippy::type_complexity)]
    fn scan(
        &self,
        from: &[u8],
        until: &[u8],
        limit: usize,
    ) -> Result<Vec<(Key, Arc<[u8]>)>, StoreError>;
}
