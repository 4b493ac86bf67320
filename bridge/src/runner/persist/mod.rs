//! The runner's records in the store. The disk has types of its own, in `records`, so the model can
//! change without changing the format. `docs/storage.md` lists the keys.

mod archive;
mod capabilities;
mod changes;
mod records;
mod specs;
mod steps;
mod workflows;

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use self::archive::Archive;
pub use self::archive::Remembered;
use self::capabilities::Capabilities;
use self::records::{LocationRecord, MetaRecord, SignalsRecord};
use super::environment::{Environment, Urgency, WriteBuffer};
use super::model::{BodyCommand, Change, Step, Workflow, Workflows};
use super::uplink::OutboxCounts;
use crate::catalog::Catalog;
use crate::context::{Location, SignalState};
use crate::store::{Key, Storage, StoreError};
use crate::time::{BootMs, WallMs};

const META: &[u8] = b"m";
const OUTBOX: u8 = b'o';

/// What saving needs to know of the store.
#[derive(Default)]
pub struct Records {
    pub boot_id: String,
    archive: Archive,
    capabilities: Capabilities,
}

/// What a store held at the start.
#[derive(Default)]
pub struct Saved {
    pub records: Records,
    pub workflows: Workflows,
    /// The last commit stored these, and they have yet to be applied to `workflows`.
    pub changes: Vec<Change>,
    pub shared: Shared,
}

/// What belongs to no single workflow. It is written with every commit.
#[derive(Default)]
pub struct Shared {
    pub clock_offset_ms: u64,
    pub written_at: BootMs,
    pub outbox: OutboxCounts,
    pub signals: SignalState,
    pub last_user_stop: Option<WallMs>,
    /// This store replaced a damaged one, and no `hello` has said so yet.
    pub state_lost: bool,
}

pub fn load(storage: &dyn Storage, catalog: &Catalog) -> Result<Saved, StoreError> {
    let meta: MetaRecord =
        storage.get(META)?.map(|bytes| decode(&bytes)).transpose()?.unwrap_or_default();
    let capabilities = Capabilities::load(storage)?;
    let source = capabilities.source(catalog);
    let live = workflows::load_live(storage, source)?;
    let changes = meta.changes.into_iter().map(|change| changes::from_record(change, source));
    let body_command = (meta.body_command).map(|(issued_at, came_at)| BodyCommand {
        issued_at: WallMs(issued_at),
        came_at: BootMs(came_at),
    });
    Ok(Saved {
        workflows: Workflows { live, body_command },
        changes: changes.collect::<Result<_, _>>()?,
        shared: Shared {
            clock_offset_ms: meta.clock_offset,
            written_at: BootMs(meta.written_at),
            outbox: OutboxCounts {
                next_position: meta.next_event,
                unacknowledged: meta.unacknowledged,
            },
            signals: signals_from_record(meta.signals),
            last_user_stop: meta.last_user_stop.map(WallMs),
            state_lost: meta.state_lost,
        },
        records: Records { boot_id: meta.boot_id, archive: Archive(meta.finished), capabilities },
    })
}

impl Records {
    /// Puts all that has changed into the next commit.
    pub fn save<'a>(
        &mut self,
        all: &mut Workflows,
        pending: impl Iterator<Item = &'a Change>,
        shared: Shared,
        writes: &mut WriteBuffer,
    ) {
        for workflow in &mut all.live {
            workflows::save_live(workflow, &mut self.capabilities, writes);
        }
        let meta = MetaRecord {
            boot_id: self.boot_id.clone(),
            clock_offset: shared.clock_offset_ms,
            written_at: shared.written_at.0,
            next_event: shared.outbox.next_position,
            unacknowledged: shared.outbox.unacknowledged,
            finished: self.archive.0,
            signals: signals_to_record(shared.signals),
            body_command: all.body_command.map(|command| (command.issued_at.0, command.came_at.0)),
            last_user_stop: shared.last_user_stop.map(|at| at.0),
            state_lost: shared.state_lost,
            changes: pending
                .map(|change| changes::to_record(change, &mut self.capabilities))
                .collect(),
        };
        writes.put(META.to_vec(), encode(&meta));
        self.capabilities.save_new(writes);
    }

    /// Moves the workflows that have nothing left on the robot from memory to the disk.
    pub fn archive_finished(
        &mut self,
        all: &mut Workflows,
        env: &mut Environment,
        storage: &dyn Storage,
    ) {
        let is_finished = |workflow: &mut Workflow| {
            workflow.is_closed() && !workflow.awaits_commit && !workflow.any(Step::may_still_run)
        };
        for workflow in all.live.extract_if(.., is_finished) {
            workflows::delete_live(&workflow, &mut env.writes);
            let record = workflows::to_record(&workflow, &mut self.capabilities);
            self.archive.remember(record, env, storage);
            env.writes.want(Urgency::Lazy, env.clock.now);
        }
    }

    pub fn recall(
        &mut self,
        id: &str,
        env: &mut Environment,
        storage: &dyn Storage,
    ) -> Result<Option<Remembered>, StoreError> {
        let catalog = Arc::clone(&env.catalog);
        let found = self.archive.recall(id, self.capabilities.source(&catalog), env, storage);
        found.inspect_err(|error| env.writes.note_damage(error))
    }

    /// Makes a remembered workflow a live one again.
    pub fn revive(&mut self, remembered: Remembered, writes: &mut WriteBuffer) -> Workflow {
        self.archive.take_out(remembered, writes)
    }
}

fn signals_to_record(signals: SignalState) -> SignalsRecord {
    let SignalState { low_at_percent, location, map, air } = signals;
    let location = match location {
        Location::Unseen => LocationRecord::Unseen,
        Location::KnownSince(at) => LocationRecord::KnownSince(at.0),
        Location::Lost => LocationRecord::Lost,
    };
    SignalsRecord { low_at_percent, location, map, air }
}

fn signals_from_record(record: SignalsRecord) -> SignalState {
    let SignalsRecord { low_at_percent, location, map, air } = record;
    let location = match location {
        LocationRecord::Unseen => Location::Unseen,
        LocationRecord::KnownSince(at) => Location::KnownSince(BootMs(at)),
        LocationRecord::Lost => Location::Lost,
    };
    SignalState { low_at_percent, location, map, air }
}

pub fn event_key(position: u64) -> Key {
    numbered_key(OUTBOX, position)
}

/// The number at the end of a key.
pub fn key_number(key: &[u8]) -> u64 {
    key.last_chunk().copied().map_or(0, u64::from_be_bytes)
}

fn numbered_key(kind: u8, number: u64) -> Key {
    [&[kind][..], &number.to_be_bytes()].concat()
}

fn encode(record: &impl Serialize) -> Arc<[u8]> {
    // Records have string keys only, so this cannot fail.
    serde_json::to_vec(record).unwrap_or_default().into()
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, StoreError> {
    // The error's own text may quote what was said in the home.
    serde_json::from_slice(bytes)
        .map_err(|error| damaged(&format!("a record cannot be read: {:?} error", error.classify())))
}

fn damaged(cause: &str) -> StoreError {
    StoreError::Damaged(cause.to_owned())
}

#[cfg(test)]
mod tests;
