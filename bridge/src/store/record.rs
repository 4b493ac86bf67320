//! The bytes of the journal: its header and its records. `docs/storage.md` has the layout.

use super::Changes;

/// The format that this release reads and writes.
pub const FORMAT: u32 = 2;
/// Records start at multiples of this, so that they can be found again after a bad one.
pub const ALIGNMENT: usize = 8;
const MAGIC: [u8; 8] = *b"A1BRIDGE";
const DELETED: u32 = u32::MAX;

/// Ties a journal to its database, and a record to the span between two checkpoints.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Epoch {
    pub store_id: u64,
    pub checkpoints: u64,
}

impl Epoch {
    pub fn next(self) -> Self {
        Self { checkpoints: self.checkpoints.wrapping_add(1), ..self }
    }

    /// Whether `bytes` begin as a record of this epoch does.
    pub fn begins(self, bytes: &[u8]) -> bool {
        bytes.starts_with(&self.tag())
    }

    fn tag(self) -> [u8; 8] {
        self.store_id.wrapping_add(self.checkpoints).to_le_bytes()
    }
}

/// The start of the journal. Every later format keeps this layout.
pub struct Header {
    pub format: u32,
    pub epoch: Epoch,
}

impl Header {
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = MAGIC.to_vec();
        bytes.extend(self.format.to_le_bytes());
        bytes.extend(self.epoch.store_id.to_le_bytes());
        bytes.extend(self.epoch.checkpoints.to_le_bytes());
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let mut rest = bytes.strip_prefix(&MAGIC)?;
        let format = take_u32(&mut rest)?;
        let store_id = u64::from_le_bytes(take(&mut rest)?);
        let checkpoints = u64::from_le_bytes(take(&mut rest)?);
        let header = Self { format, epoch: Epoch { store_id, checkpoints } };
        bytes.starts_with(&header.encode()).then_some(header)
    }
}

/// One commit, as read back.
pub struct Record {
    pub changes: Changes,
    /// How much of the journal had been synced when this was written.
    pub synced_until: usize,
    /// Its size in the journal.
    pub len: usize,
}

impl Record {
    pub fn encode(epoch: Epoch, synced_until: usize, changes: &Changes) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(Self::len_of(changes));
        bytes.extend(epoch.tag());
        bytes.extend((synced_until as u32).to_le_bytes());
        bytes.extend((changes.len() as u32).to_le_bytes());
        for (key, value) in changes {
            bytes.extend((key.len() as u32).to_le_bytes());
            bytes.extend(value.as_ref().map_or(DELETED, |it| it.len() as u32).to_le_bytes());
            bytes.extend_from_slice(key);
            bytes.extend_from_slice(value.as_deref().unwrap_or_default());
        }
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes.resize(bytes.len().next_multiple_of(ALIGNMENT), 0);
        bytes
    }

    pub fn len_of(changes: &Changes) -> usize {
        let entries = changes.iter().map(|(key, value)| {
            2 * size_of::<u32>() + key.len() + value.as_ref().map_or(0, |it| it.len())
        });
        (size_of::<u64>() + 3 * size_of::<u32>() + entries.sum::<usize>())
            .next_multiple_of(ALIGNMENT)
    }

    /// The record at the start of `bytes`, if it is whole and of this epoch.
    pub fn decode(epoch: Epoch, bytes: &[u8]) -> Option<Self> {
        let mut rest = bytes.strip_prefix(&epoch.tag())?;
        let synced_until = take_u32(&mut rest)? as usize;
        let mut changes = Changes::new();
        for _ in 0..take_u32(&mut rest)? {
            let (key_len, value_len) = (take_u32(&mut rest)?, take_u32(&mut rest)?);
            let key = rest.split_off(..key_len as usize)?.to_vec();
            let value = match value_len {
                DELETED => None,
                len => Some(rest.split_off(..len as usize)?.into()),
            };
            changes.insert(key, value);
        }
        let checksum = crc32fast::hash(&bytes[..bytes.len() - rest.len()]);
        let len = Self::len_of(&changes);
        (take_u32(&mut rest)? == checksum).then_some(Self { changes, synced_until, len })
    }
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

fn take_u32(bytes: &mut &[u8]) -> Option<u32> {
    take(bytes).map(u32::from_le_bytes)
}
