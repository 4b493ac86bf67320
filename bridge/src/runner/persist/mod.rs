//! The runner's records in the store. The disk has types of its own, in `records`, so the model can
//! change without changing the format. `docs/storage.md` lists the keys.

mod archive;
mod capabilities;
mod changes;
mod configuration;
pub mod events;
mod records;
mod specs;
mod steps;
mod workflows;

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use self::archive::Archive;
pub use self::archive::Remembered;
use self::capabilities::Capabilities;
pub use self::configuration::save_configuration;
use self::records::{LocationRecord, MetaRecord, SignalsRecord};
use super::environment::{Configuration, Environment, Urgency, WriteBuffer};
use super::model::{BodyCommand, Change, EarlyPause, Step, Workflow, Workflows};
use super::updates::{ButtonReading, Heard};
use super::uplink::OutboxCounts;
use crate::catalog::Catalog;
use crate::context::{Location, SignalState};
use crate::store::{Key, Storage, StoreError};
use crate::time::{BootMs, WallMs};

const META: &[u8] = b"m";
const STOP_TASKS: &[u8] = b"s";
const OUTBOX: u8 = b'o';

/// What saving needs to know of the store.
#[derive(Default, Serialize, Deserialize)]
pub struct Records {
    pub boot_id: String,
    archive: Archive,
    capabilities: Capabilities,
    /// Keys of an earlier format or provisioning, which the next commit deletes.
    obsolete: Vec<Key>,
}

/// What a store held at the start.
#[derive(Default)]
pub struct Saved {
    pub records: Records,
    pub workflows: Workflows,
    /// The last commit stored these, and they have yet to be applied to `workflows`.
    pub changes: Vec<Change>,
    pub shared: Shared,
    /// With the catalog that it gives.
    pub configuration: Option<(Configuration, Arc<Catalog>)>,
}

/// What belongs to no single workflow. It is written with every commit.
#[derive(Default)]
pub struct Shared {
    pub clock_offset_ms: u64,
    pub written_at: BootMs,
    pub outbox: OutboxCounts,
    pub heard: Heard,
    /// This store replaced a damaged one, and no `hello` has said so yet.
    pub state_lost: bool,
}

pub fn load(
    storage: &dyn Storage,
    provisioning: u64,
    catalog: &Arc<Catalog>,
) -> Result<Saved, StoreError> {
    let meta: MetaRecord =
        storage.get(META)?.map(|bytes| decode(&bytes)).transpose()?.unwrap_or_default();
    let capabilities = Capabilities::load(storage)?;
    let source = capabilities.source(catalog);
    let mut obsolete = Vec::new();
    let configuration = configuration::load(storage, provisioning, catalog, &mut obsolete)?;
    let live = workflows::load_live(storage, source, &mut obsolete)?;
    // Format 1 does not say when it read the button, so a press since then cannot be dated.
    let read_at = meta.button_read_at.or(meta.last_user_stop.map(|_| (meta.written_at, 0)));
    let button = read_at.map(|(read_at, wall_then)| ButtonReading {
        last_press: meta.last_user_stop.filter(|at| *at > 0).map(WallMs),
        read_at: BootMs(read_at),
        wall_then: WallMs(wall_then),
    });
    let stop_tasks = storage.get(STOP_TASKS)?.map(|bytes| decode(&bytes)).transpose()?;
    let early_pauses = (meta.early_pauses.into_iter())
        .map(|(workflow_id, at)| EarlyPause { workflow_id, issued_at: WallMs(at) });
    let changes = meta.changes.into_iter().map(|change| changes::from_record(change, source));
    let body_command = (meta.body_command).map(|(issued_at, came_at)| BodyCommand {
        issued_at: WallMs(issued_at),
        came_at: BootMs(came_at),
    });
    Ok(Saved {
        configuration,
        workflows: Workflows {
            live,
            body_command,
            early_pauses: early_pauses.collect(),
            next_on_body: None,
        },
        changes: changes.collect::<Result<_, _>>()?,
        shared: Shared {
            clock_offset_ms: meta.clock_offset,
            written_at: BootMs(meta.written_at),
            outbox: OutboxCounts {
                next_position: meta.next_event,
                unacknowledged: meta.unacknowledged,
                decisions: meta.decisions,
            },
            heard: Heard {
                signals: signals_from_record(meta.signals),
                button,
                stop_tasks,
                echo: meta.echoes_ids,
            },
            state_lost: meta.state_lost,
        },
        records: Records {
            boot_id: meta.boot_id,
            archive: Archive(meta.finished),
            capabilities,
            obsolete,
        },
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
        self.obsolete.drain(..).for_each(|key| writes.delete(key));
        let Heard { signals, button, stop_tasks, echo } = shared.heard;
        if let Some(stop_tasks) = stop_tasks {
            writes.put(STOP_TASKS.to_vec(), encode(&stop_tasks));
        }
        let meta = MetaRecord {
            boot_id: self.boot_id.clone(),
            clock_offset: shared.clock_offset_ms,
            written_at: shared.written_at.0,
            next_event: shared.outbox.next_position,
            unacknowledged: shared.outbox.unacknowledged,
            decisions: shared.outbox.decisions,
            finished: self.archive.0,
            signals: signals_to_record(signals),
            body_command: all.body_command.map(|command| (command.issued_at.0, command.came_at.0)),
            last_user_stop: button.and_then(|button| button.last_press).map(|at| at.0),
            button_read_at: button.map(|button| (button.read_at.0, button.wall_then.0)),
            echoes_ids: echo,
            early_pauses: all
                .early_pauses
                .iter()
                .map(|pause| (pause.workflow_id.clone(), pause.issued_at.0))
                .collect(),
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
            let head = workflows::save_finished(&workflow, &mut self.capabilities, &mut env.writes);
            self.archive.remember(head, env, storage);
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
    let SignalState { low_at_percent, location, map, air, air_signalled_at } = signals;
    let location = match location {
        Location::Unseen => LocationRecord::Unseen,
        Location::KnownSince(at) => LocationRecord::KnownSince(at.0),
        Location::Lost => LocationRecord::Lost,
    };
    SignalsRecord {
        low_at_percent,
        location,
        map,
        air,
        air_signalled_at: air_signalled_at.map(|at| at.0),
    }
}

fn signals_from_record(record: SignalsRecord) -> SignalState {
    let SignalsRecord { low_at_percent, location, map, air, air_signalled_at } = record;
    let location = match location {
        LocationRecord::Unseen => Location::Unseen,
        LocationRecord::KnownSince(at) => Location::KnownSince(BootMs(at)),
        LocationRecord::Lost => Location::Lost,
    };
    SignalState {
        low_at_percent,
        location,
        map,
        air,
        air_signalled_at: air_signalled_at.map(BootMs),
    }
}

pub fn event_key(position: u64) -> Key {
    numbered_key(OUTBOX, position)
}

pub fn is_event_key(key: &[u8]) -> bool {
    key.first() == Some(&OUTBOX)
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
