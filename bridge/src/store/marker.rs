//! An empty file that is there while the store holds all that the bridge has done. A disk that is
//! too full to write anything can still remove it.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

pub(super) const MARKER: &str = "up-to-date";

pub struct Marker {
    directory: PathBuf,
    is_there: bool,
}

impl Marker {
    pub fn find(directory: &Path) -> Self {
        Self { directory: directory.to_owned(), is_there: directory.join(MARKER).exists() }
    }

    pub fn is_there(&self) -> bool {
        self.is_there
    }

    /// If that fails, it is tried again with the next commit.
    pub fn set(&mut self, wanted: bool) {
        if self.is_there != wanted {
            match self.change(wanted) {
                Ok(()) => self.is_there = wanted,
                Err(error) => log::debug!("the store's marker cannot be changed: {error}"),
            }
        }
    }

    fn change(&self, wanted: bool) -> io::Result<()> {
        let path = self.directory.join(MARKER);
        if wanted {
            File::create(path)?;
        } else if path.exists() {
            fs::remove_file(path)?;
        }
        File::open(&self.directory)?.sync_all()
    }
}
