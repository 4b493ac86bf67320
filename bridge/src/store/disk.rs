//! The store on disk: a journal in front of a database.

use std::path::{Path, PathBuf};

use super::database::Database;
use super::journal::Journal;
use super::record::Epoch;
use super::{Batch, OpenError, Reader, StoreError};

pub(super) const JOURNAL: &str = "journal";
pub(super) const DATABASE: &str = "data.redb";
/// A journal full of deletions, as a draining outbox makes, would take megabytes of memory.
const RECENT_KEYS: usize = 4096;

/// The writing side of the store. Dropping it without [`close`](Self::close) loses nothing.
pub struct DiskStore {
    journal: Journal,
    database_path: PathBuf,
    /// `None` while it cannot be opened again after a failure.
    database: Option<Database>,
    reader: Reader,
    /// After a failed write, what the files hold is unknown until a checkpoint has succeeded.
    is_in_doubt: bool,
}

impl DiskStore {
    pub(super) fn create(directory: &Path) -> Result<(), StoreError> {
        let epoch = Epoch { store_id: crate::clock::random(), checkpoints: 0 };
        Journal::create(&directory.join(JOURNAL), epoch)?;
        Database::create(&directory.join(DATABASE), epoch)
    }

    pub(super) fn open(directory: &Path) -> Result<Self, OpenError> {
        // The journal comes first: it names the format, and opening redb writes to its file.
        let (mut journal, recent) = Journal::open(&directory.join(JOURNAL))?;
        let database_path = directory.join(DATABASE);
        let database = Database::open(&database_path)?;
        let reader = Reader::default();
        match database.epoch()? {
            epoch if epoch == journal.epoch() => reader.apply(recent),
            // The last run ended between the two halves of a checkpoint.
            epoch if epoch == journal.epoch().next() => journal.begin_next_epoch()?,
            _ => {
                let cause = "the journal and the database are not a pair";
                return Err(StoreError::Damaged(cause.into()).into());
            }
        }
        reader.set_checkpoint(Some(database.snapshot()?));
        Ok(Self { journal, database_path, database: Some(database), reader, is_in_doubt: false })
    }

    /// Sees each batch once its commit has succeeded.
    pub fn reader(&self) -> Reader {
        self.reader.clone()
    }

    /// Stores the whole batch, or none of it.
    pub fn commit(&mut self, batch: Batch) -> Result<(), StoreError> {
        let is_full = !self.journal.is_empty() && !self.journal.has_room_for(&batch.changes);
        if is_full || self.is_in_doubt || self.reader.recent_keys() >= RECENT_KEYS {
            self.checkpoint()?;
        }
        // Even a batch larger than the journal goes through it: a failed redb commit may still
        // take effect, so redb is only ever given what is committed already.
        self.journal.append(&batch).inspect_err(|_| self.is_in_doubt = true)?;
        self.reader.apply(batch.changes);
        if self.journal.is_overgrown()
            && let Err(error) = self.checkpoint()
        {
            log::warn!("checkpoint put off: {error}");
        }
        Ok(())
    }

    /// Opens the database again, which is redb's only way back from an I/O error.
    pub fn revive(&mut self) -> Result<(), StoreError> {
        self.reader.set_checkpoint(None);
        self.database = None;
        let database = Database::open(&self.database_path)?;
        self.reader.set_checkpoint(Some(database.snapshot()?));
        self.database = Some(database);
        Ok(())
    }

    /// Empties the journal into the database.
    pub fn close(mut self) -> Result<(), StoreError> {
        if self.journal.is_empty() && !self.is_in_doubt { Ok(()) } else { self.checkpoint() }
    }

    fn checkpoint(&mut self) -> Result<(), StoreError> {
        self.is_in_doubt = true;
        if self.database.is_none() {
            self.revive()?;
        }
        let database = self.database.as_ref().ok_or_else(StoreError::not_open)?;
        if let Err(error) = database.write(&self.reader.recent(), self.journal.epoch().next()) {
            // Reads go on if it opens; if not, the next commit tries again.
            let _ = self.revive();
            return Err(error);
        }
        self.reader.set_checkpoint(Some(database.snapshot()?));
        self.journal.begin_next_epoch()?;
        self.reader.forget_recent();
        self.is_in_doubt = false;
        Ok(())
    }
}

impl Drop for DiskStore {
    fn drop(&mut self) {
        // A reader that outlives the store must not keep its file open.
        self.reader.set_checkpoint(None);
    }
}
