//! The state directory: who may use it, and which store in it is the current one.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{FlockOperation, flock};

use super::marker::Marker;
use super::{DiskStore, StoreError};
use crate::files::create_private_directory;

pub(super) const CURRENT: &str = "store";
pub(super) const DAMAGED: &str = "damaged";
const UNFINISHED: &str = "store.new";

/// Why the store did not open.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum OpenError {
    /// Another process holds the directory.
    #[error("another bridge is already using it")]
    InUse,
    /// A later release wrote the store, which is left as it is.
    #[error("a newer bridge wrote its store (format {found}; this one reads format {known})")]
    #[allow(missing_docs)]
    NewerFormat { found: u32, known: u32 },
    /// The disk refused.
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl From<io::Error> for OpenError {
    fn from(error: io::Error) -> Self {
        Self::Store(error.into())
    }
}

/// A state directory, locked from the first [`open`](Self::open) until it is dropped.
pub struct StateDirectory {
    path: PathBuf,
    lock: Option<File>,
}

impl StateDirectory {
    /// Touches nothing yet.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), lock: None }
    }

    /// Opens the store, or makes one. The flag says that it takes the place of a damaged one.
    pub fn open(&mut self) -> Result<(DiskStore, bool), OpenError> {
        self.lock()?;
        let current = self.path.join(CURRENT);
        if current.try_exists().map_err(unavailable)? {
            match DiskStore::open(&current) {
                Err(OpenError::Store(StoreError::Damaged(cause))) => self.set_aside(&cause)?,
                Err(OpenError::Store(error)) => {
                    // Stops will run without it.
                    Marker::find(&current).set(false);
                    return Err(error.into());
                }
                opened => return Ok((opened?, false)),
            }
        }
        // Read from the disk, so that a crash after setting aside does not hide the loss.
        let state_lost = self.path.join(DAMAGED).exists();
        self.create(&current)?;
        Ok((DiskStore::open(&current)?, state_lost))
    }

    /// Moves the store, which must be closed, out of the way. Only the latest is kept.
    pub fn set_aside(&mut self, cause: &str) -> Result<(), StoreError> {
        let damaged = self.path.join(DAMAGED);
        log::error!("the store is damaged ({cause}); moving it to {}", damaged.display());
        remove(&damaged)
            .and_then(|()| fs::rename(self.path.join(CURRENT), damaged))
            .map_err(unavailable)
    }

    fn lock(&mut self) -> Result<(), OpenError> {
        if self.lock.is_none() {
            create_private_directory(&self.path).map_err(unavailable)?;
            let directory = File::open(&self.path).map_err(unavailable)?;
            // The standard library's file locks are unsupported on Android.
            match flock(&directory, FlockOperation::NonBlockingLockExclusive) {
                Ok(()) => self.lock = Some(directory),
                Err(rustix::io::Errno::WOULDBLOCK) => return Err(OpenError::InUse),
                Err(error) => return Err(unavailable(error.into()).into()),
            }
        }
        Ok(())
    }

    /// Builds the store under another name, so that half of one is never taken for damage.
    fn create(&self, current: &Path) -> Result<(), StoreError> {
        let unfinished = self.path.join(UNFINISHED);
        remove(&unfinished)
            .and_then(|()| create_private_directory(&unfinished))
            .map_err(unavailable)?;
        DiskStore::create(&unfinished)?;
        File::open(&unfinished)?.sync_all()?;
        fs::rename(&unfinished, current)?;
        Ok(File::open(&self.path)?.sync_all()?)
    }
}

fn remove(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
}

fn unavailable(error: io::Error) -> StoreError {
    StoreError::Unavailable(error.to_string())
}
