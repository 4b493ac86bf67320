//! The redb file, which holds everything up to the last checkpoint.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use redb::{BackendError, ReadOnlyTable, ReadableDatabase, ReadableTable, TableDefinition};

use super::record::Epoch;
use super::{Changes, Key, StoreError};

const RECORDS: TableDefinition<&[u8], &[u8]> = TableDefinition::new("records");
const META: TableDefinition<&str, u64> = TableDefinition::new("meta");
const CACHE_BYTES: usize = 128 * 1024;

/// `None` only while it is dropped.
pub struct Database(Option<redb::Database>);

impl Database {
    pub fn create(path: &Path, epoch: Epoch) -> Result<(), StoreError> {
        let file = File::options().read(true).write(true).create_new(true).open(path)?;
        Self::on(file)?.write(&Changes::new(), epoch)
    }

    pub fn open(path: &Path) -> Result<Self, StoreError> {
        let file = File::options().read(true).write(true).open(path)?;
        if file.metadata()?.len() == 0 {
            return Err(StoreError::Damaged("the database is empty".into()));
        }
        Self::on(file)
    }

    /// Checks every page against its checksum. A damaged branch would hide whole records.
    pub fn verify(&mut self) -> Result<(), StoreError> {
        // A repair may go back to an earlier checkpoint, which the epoch then shows.
        guarded(|| {
            Ok(self.0.as_mut().ok_or(redb::Error::DatabaseClosed)?.check_integrity().map(drop)?)
        })
    }

    pub fn epoch(&self) -> Result<Epoch, StoreError> {
        guarded(|| {
            let meta = self.redb()?.begin_read()?.open_table(META)?;
            let number = |name| match meta.get(name)? {
                Some(number) => Ok(number.value()),
                None => Err(redb::Error::Corrupted(format!("{name} is missing"))),
            };
            Ok(Epoch { store_id: number("store_id")?, checkpoints: number("checkpoints")? })
        })
    }

    pub fn snapshot(&self) -> Result<Snapshot, StoreError> {
        let records = guarded(|| Ok(self.redb()?.begin_read()?.open_table(RECORDS)?))?;
        Ok(Snapshot { records, has_failed: AtomicBool::new(false) })
    }

    pub fn write(&self, changes: &Changes, epoch: Epoch) -> Result<(), StoreError> {
        guarded(|| {
            // redb's quick repair would cost a second sync, and each start reads the whole file anyway.
            let transaction = self.redb()?.begin_write()?;
            {
                let mut records = transaction.open_table(RECORDS)?;
                for (key, value) in changes {
                    match value {
                        Some(value) => records.insert(&key[..], &seal(key, value)[..])?,
                        None => records.remove(&key[..])?,
                    };
                }
                let mut meta = transaction.open_table(META)?;
                meta.insert("store_id", epoch.store_id)?;
                meta.insert("checkpoints", epoch.checkpoints)?;
            }
            Ok(transaction.commit()?)
        })
    }

    fn on(file: File) -> Result<Self, StoreError> {
        let mut builder = redb::Builder::new();
        builder.set_cache_size(CACHE_BYTES);
        guarded(|| Ok(Self(Some(builder.create_with_backend(PlainFile(file))?))))
    }

    fn redb(&self) -> Result<&redb::Database, redb::Error> {
        self.0.as_ref().ok_or(redb::Error::DatabaseClosed)
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.0.take().map(|it| guarded(|| Ok(it.close()?))) {
            log::debug!("the database did not close cleanly: {error}");
        }
    }
}

/// The records at one checkpoint. Reading it never waits for a later one.
pub struct Snapshot {
    records: ReadOnlyTable<&'static [u8], &'static [u8]>,
    has_failed: AtomicBool,
}

impl Snapshot {
    pub fn get(&self, key: &[u8]) -> Result<Option<Arc<[u8]>>, StoreError> {
        self.read(|| self.records.get(key)?.map(|sealed| unseal(key, sealed.value())).transpose())
    }

    /// Visits the records with `from <= key < until` for as long as `visit` returns true.
    pub fn visit(
        &self,
        from: &[u8],
        until: &[u8],
        mut visit: impl FnMut(Key, Arc<[u8]>) -> bool,
    ) -> Result<(), StoreError> {
        self.read(|| {
            for record in self.records.range(from..until)? {
                let (key, sealed) = record?;
                if !visit(key.value().to_vec(), unseal(key.value(), sealed.value())?) {
                    break;
                }
            }
            Ok(())
        })
    }

    /// After one failed read, redb refuses all others until it is opened again.
    pub fn has_failed(&self) -> bool {
        self.has_failed.load(Ordering::Relaxed)
    }

    fn read<T>(&self, read: impl FnOnce() -> Result<T, redb::Error>) -> Result<T, StoreError> {
        guarded(read).inspect_err(|_| self.has_failed.store(true, Ordering::Relaxed))
    }
}

/// redb does not verify its own checksums as it reads, so each value carries one.
fn checksum(key: &[u8], value: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(key);
    hasher.update(value);
    hasher.finalize().to_le_bytes()
}

fn seal(key: &[u8], value: &[u8]) -> Vec<u8> {
    [value, &checksum(key, value)].concat()
}

fn unseal(key: &[u8], sealed: &[u8]) -> Result<Arc<[u8]>, redb::Error> {
    match sealed.split_last_chunk() {
        Some((value, stored)) if *stored == checksum(key, value) => Ok(value.into()),
        _ => Err(redb::Error::Corrupted("a value fails its checksum".into())),
    }
}

/// Sorts redb's failures into the two kinds. It panics on some damaged pages.
fn guarded<T>(operation: impl FnOnce() -> Result<T, redb::Error>) -> Result<T, StoreError> {
    use redb::Error::{DatabaseClosed, Io, PreviousIo};
    match catch_unwind(AssertUnwindSafe(operation)) {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(Io(error))) => Err(error.into()),
        Ok(Err(error @ (PreviousIo | DatabaseClosed))) => {
            Err(StoreError::Unavailable(error.to_string()))
        }
        Ok(Err(error)) => Err(StoreError::Damaged(error.to_string())),
        Err(_) => Err(StoreError::Damaged("the database has an unreadable page".into())),
    }
}

/// The same on Android as on a host: positioned I/O, and no lock beside the directory's.
#[derive(Debug)]
struct PlainFile(File);

impl redb::StorageBackend for PlainFile {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.0.metadata()?.len())
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        // A damaged page number can point beyond what the system accepts as an offset.
        i64::try_from(offset).map_err(|_| io::Error::from(io::ErrorKind::InvalidData))?;
        Ok(self.0.read_exact_at(out, offset)?)
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        Ok(self.0.set_len(len)?)
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        Ok(self.0.sync_data()?)
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        Ok(self.0.write_all_at(data, offset)?)
    }
}
