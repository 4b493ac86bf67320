//! A disk that keeps what was synced, and after a power cut perhaps some of the rest.

use a1_bridge::store::{Batch, MemoryStorage, Storage};
use fastrand::Rng;

#[derive(Default)]
pub struct Disk {
    /// What a process reads.
    pub visible: MemoryStorage,
    synced: MemoryStorage,
    unsynced: Vec<Batch>,
    /// The commit in flight, once it would survive a kill. A process that lives does not read it yet.
    pub awaiting_sync: Option<Batch>,
}

impl Disk {
    pub fn write(&mut self, batch: Batch) {
        self.visible.apply(&batch);
        let is_sync = batch.sync;
        self.unsynced.push(batch);
        if is_sync {
            self.unsynced.drain(..).for_each(|batch| self.synced.apply(&batch));
        }
    }

    /// True if a batch was undone.
    pub fn lose_power(&mut self, rng: &mut Rng) -> bool {
        let (written, kept) =
            (self.unsynced.len(), rng.u32(..=self.unsynced.len() as u32) as usize);
        self.unsynced.drain(..).take(kept).for_each(|batch| self.synced.apply(&batch));
        self.visible = self.synced.clone();
        kept < written
    }

    pub fn knows_of_echo(&self) -> bool {
        let meta = self.visible.get(b"m").ok().flatten().unwrap_or_default();
        str::from_utf8(&meta).is_ok_and(|it| it.contains(r#""echoes_ids":true"#))
    }

    /// Whether a record that would survive a kill, but perhaps no power cut, names this request.
    pub fn has_written_intent(&self, request_id: &str) -> bool {
        let quoted = format!("\"{request_id}\"");
        let mut records =
            self.awaiting_sync.iter().flat_map(|batch| batch.changes.values().flatten());
        records.any(|value| str::from_utf8(value).is_ok_and(|it| it.contains(&quoted)))
    }

    /// Whether a workflow's record that would survive a power cut names this request.
    pub fn holds_intent(&self, request_id: &str) -> bool {
        let quoted = format!("\"{request_id}\"");
        let mut records = self.synced.scan(b"t", b"u", usize::MAX).unwrap_or_default();
        // A plan's first intents are stored with the plan, in the record that every commit writes.
        records.extend(self.synced.scan(b"m", b"n", 1).unwrap_or_default());
        records.iter().any(|(_, value)| str::from_utf8(value).is_ok_and(|it| it.contains(&quoted)))
    }
}
