//! The write-ahead journal: a commit is one write and at most one sync.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::record::{ALIGNMENT, Epoch, FORMAT, Header, Record};
use super::{Batch, Changes, OpenError, StoreError};

/// The file is written out to this size at once, so that a sync never has to record growth.
pub const CAPACITY: usize = 256 * 1024;
/// The end of the file, which only stops may use while the database cannot be written.
pub const RESERVE: usize = 64 * 1024;
/// Room for the few commits of a step.
const NEARLY: usize = 12 * 1024;
/// The header has a page to itself, out of reach of a torn record.
pub const FIRST_RECORD: usize = 4096;

/// Stands where the first record will, so that zeros there always mean damage.
const UNUSED: [u8; 2 * ALIGNMENT] = [0xa5; 2 * ALIGNMENT];

/// What a journal held when it was opened.
pub struct Contents {
    /// All that was committed since the last checkpoint.
    pub changes: Changes,
    /// A last record was begun, and cannot be verified.
    pub is_torn: bool,
    pub is_earlier_format: bool,
}

pub struct Journal {
    file: File,
    epoch: Epoch,
    end: usize,
    synced_until: usize,
}

impl Journal {
    pub fn create(path: &Path, epoch: Epoch) -> io::Result<()> {
        let file = File::create_new(path)?;
        // Page by page: one large write gets large pages in the cache, which are synced whole.
        for offset in (0..CAPACITY).step_by(FIRST_RECORD) {
            file.write_all_at(&[0; FIRST_RECORD], offset as u64)?;
        }
        file.write_all_at(&UNUSED, FIRST_RECORD as u64)?;
        file.write_all_at(&Header { format: FORMAT, epoch }.encode(), 0)?;
        file.sync_all()
    }

    pub fn open(path: &Path) -> Result<(Self, Contents), OpenError> {
        let mut file = File::options().read(true).write(true).open(path)?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        let Header { format, epoch } =
            Header::decode(&bytes).ok_or_else(|| damaged("the journal has no valid header"))?;
        if format > FORMAT {
            return Err(OpenError::NewerFormat { found: format, known: FORMAT });
        }
        if bytes.len() < CAPACITY {
            return Err(damaged("the journal is cut short"));
        }
        if bytes[FIRST_RECORD..2 * FIRST_RECORD].iter().all(|byte| *byte == 0) {
            return Err(damaged("the journal's records have been wiped"));
        }
        let record_at = |offset| Record::decode(epoch, bytes.get(offset..)?);
        let (mut changes, mut end) = (Changes::new(), FIRST_RECORD);
        while let Some(record) = record_at(end) {
            end += record.len;
            changes.extend(record.changes);
        }
        let mut journal = Self { file, epoch, end, synced_until: end };
        for offset in (end..bytes.len()).step_by(ALIGNMENT) {
            match record_at(offset) {
                Some(later) if later.synced_until > end => {
                    return Err(damaged("a synced record of the journal is unreadable"));
                }
                // It outlived a torn record, and must not follow the one that takes its place.
                Some(_) => journal.erase(offset)?,
                None => {}
            }
        }
        if format < FORMAT {
            // The records of earlier formats are read as they are. An earlier release could not
            // read all of ours, so the header now keeps it out.
            journal.file.write_all_at(&Header { format: FORMAT, epoch }.encode(), 0)?;
        }
        // A killed process leaves records that are readable but not yet on the disk.
        journal.file.sync_data()?;
        let is_torn = bytes.get(end..).is_some_and(|tail| epoch.begins(tail));
        Ok((journal, Contents { changes, is_torn, is_earlier_format: format < FORMAT }))
    }

    pub fn epoch(&self) -> Epoch {
        self.epoch
    }

    pub fn is_empty(&self) -> bool {
        self.end == FIRST_RECORD
    }

    pub fn has_room_for(&self, changes: &Changes) -> bool {
        self.end + Record::len_of(changes) <= CAPACITY - RESERVE
    }

    pub fn has_reserve_for(&self, changes: &Changes) -> bool {
        self.end + Record::len_of(changes) + Record::len_of(&Changes::new()) <= CAPACITY
    }

    pub fn is_nearly_full(&self) -> bool {
        self.end + NEARLY > CAPACITY - RESERVE
    }

    /// Whether a large record has run into the reserve, or has made the file grow.
    pub fn is_overgrown(&self) -> bool {
        self.end > CAPACITY - RESERVE
    }

    /// Calls `written` between the write and the sync. After an error, call [`void_last`](Self::void_last).
    pub fn append(&mut self, batch: &Batch, written: &dyn Fn()) -> io::Result<()> {
        let record = Record::encode(self.epoch, self.synced_until, &batch.changes);
        self.file.write_all_at(&record, self.end as u64)?;
        written();
        self.sync_if(batch.sync)?;
        self.end += record.len();
        if batch.sync {
            self.synced_until = self.end;
            // Until the next record takes its place, an empty one says that this one was synced.
            // Without it, damage here would look like a write that a power cut had torn.
            let seal = Record::encode(self.epoch, self.end, &Changes::new());
            if let Err(error) = self.file.write_all_at(&seal, self.end as u64) {
                log::debug!("the journal's last record is not sealed: {error}");
            }
        }
        Ok(())
    }

    /// A record that failed may be whole all the same. If this fails too, the next checkpoint voids it.
    pub fn void_last(&mut self) {
        let _ = self.erase(self.end).and_then(|()| self.file.sync_data());
    }

    /// Voids every record, once the database holds them.
    pub fn begin_next_epoch(&mut self) -> io::Result<()> {
        let epoch = self.epoch.next();
        self.file.write_all_at(&Header { format: FORMAT, epoch }.encode(), 0)?;
        self.file.sync_data()?;
        (self.epoch, self.end, self.synced_until) = (epoch, FIRST_RECORD, FIRST_RECORD);
        if self.file.metadata()?.len() > CAPACITY as u64 {
            self.file.set_len(CAPACITY as u64)?;
        }
        Ok(())
    }

    fn sync_if(&self, wanted: bool) -> io::Result<()> {
        if wanted { self.file.sync_data() } else { Ok(()) }
    }

    fn erase(&mut self, offset: usize) -> io::Result<()> {
        self.file.write_all_at(&[0; ALIGNMENT], offset as u64)
    }
}

fn damaged(cause: &str) -> OpenError {
    StoreError::Damaged(cause.into()).into()
}
