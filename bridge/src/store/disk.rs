//! The store on disk: a journal in front of a database.

use std::path::{Path, PathBuf};

use super::database::Database;
use super::journal::Journal;
use super::marker::Marker;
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
    doubt: Doubt,
    marker: Marker,
}

/// After a failed write, what the files hold is unknown until a checkpoint has succeeded.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Doubt {
    None,
    /// The journal still holds every commit, and can take a stop.
    LastWrite,
    /// A record that was added now might not be read.
    JournalEpoch,
}

impl DiskStore {
    pub(super) fn create(directory: &Path) -> Result<(), StoreError> {
        let epoch = Epoch { store_id: crate::clock::random(), checkpoints: 0 };
        Journal::create(&directory.join(JOURNAL), epoch)?;
        Marker::find(directory).set(true);
        Database::create(&directory.join(DATABASE), epoch)
    }

    pub(super) fn open(directory: &Path) -> Result<Self, OpenError> {
        // The journal comes first: it names the format, and opening redb writes to its file.
        let (journal, contents) = Journal::open(&directory.join(JOURNAL))?;
        let mut marker = Marker::find(directory);
        if contents.is_torn || contents.is_earlier_format {
            marker.set(!contents.is_torn);
        }
        let database_path = directory.join(DATABASE);
        let mut database = Database::open(&database_path)?;
        database.verify()?;
        let doubt = match database.epoch()? {
            epoch if epoch == journal.epoch() => Doubt::None,
            // The last run ended within a checkpoint, and may have stored a stop since it began.
            epoch if epoch == journal.epoch().next() => Doubt::LastWrite,
            _ => {
                let cause = "the journal and the database are not a pair";
                return Err(StoreError::Damaged(cause.into()).into());
            }
        };
        let reader = Reader::default();
        reader.apply(contents.changes);
        reader.set_checkpoint(Some(database.snapshot()?));
        Ok(Self { journal, database_path, database: Some(database), reader, doubt, marker })
    }

    /// Something was done that could not be stored, or whose record cannot be verified.
    pub fn is_behind(&self) -> bool {
        !self.marker.is_there()
    }

    /// Sees each batch once its commit has succeeded.
    pub fn reader(&self) -> Reader {
        self.reader.clone()
    }

    /// Stores the whole batch, or none of it. Calls `written` when only the sync is left.
    pub fn commit(&mut self, batch: Batch, written: &dyn Fn()) -> Result<(), StoreError> {
        let outcome = self.write(batch, written);
        // A batch that failed is part of the next one, so one success makes up for all.
        self.marker.set(outcome.is_ok());
        outcome
    }

    /// Makes room in the journal ahead of time, so that no hand-off has to wait for that.
    pub fn tidy(&mut self) {
        if self.journal.is_nearly_full()
            && self.doubt == Doubt::None
            && let Err(error) = self.checkpoint()
        {
            log::warn!("checkpoint put off: {error}");
        }
    }

    fn write(&mut self, batch: Batch, written: &dyn Fn()) -> Result<(), StoreError> {
        let is_full = !self.journal.is_empty() && !self.journal.has_room_for(&batch.changes);
        if (is_full || self.doubt != Doubt::None || self.reader.recent_keys() >= RECENT_KEYS)
            && let Err(error) = self.checkpoint()
        {
            let fits =
                self.doubt < Doubt::JournalEpoch && self.journal.has_reserve_for(&batch.changes);
            if !(batch.holds_stop && fits && matches!(error, StoreError::Unavailable(_))) {
                return Err(error);
            }
        }
        // Even a batch larger than the journal goes through it: a failed redb commit may still
        // take effect, so redb is only ever given what is committed already.
        if let Err(error) = self.journal.append(&batch, written) {
            // If a step may have been sent on this record, a restart must still find it.
            if !batch.tells_of_write {
                self.journal.void_last();
            }
            self.doubt = Doubt::LastWrite;
            return Err(error.into());
        }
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
        if self.journal.is_empty() && self.doubt == Doubt::None {
            Ok(())
        } else {
            self.checkpoint()
        }
    }

    fn checkpoint(&mut self) -> Result<(), StoreError> {
        self.doubt = self.doubt.max(Doubt::LastWrite);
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
        self.doubt = Doubt::JournalEpoch;
        self.journal.begin_next_epoch()?;
        self.reader.forget_recent();
        self.doubt = Doubt::None;
        Ok(())
    }
}

impl Drop for DiskStore {
    fn drop(&mut self) {
        // A reader that outlives the store must not keep its file open.
        self.reader.set_checkpoint(None);
    }
}
