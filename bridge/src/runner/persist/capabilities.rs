//! A step keeps the capability that it was admitted with, whatever catalog comes later. Each
//! version of a capability is stored once, under its digest.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::records::{CapabilityRecord, OpRecord};
use super::{damaged, decode, encode, key_number, numbered_key};
use crate::catalog::{Capability, Catalog};
use crate::contract::{limits, typed};
use crate::digest::digest;
use crate::runner::environment::WriteBuffer;
use crate::store::{Storage, StoreError};

const CAPABILITY: u8 = b'c';

#[derive(Default, Serialize, Deserialize)]
pub struct Capabilities {
    by_version: BTreeMap<u64, Stored>,
    /// The versions of the capabilities that steps in memory have, to save working them out again.
    #[serde(skip)]
    in_use: Vec<(Arc<Capability>, u64)>,
    #[serde(skip)]
    unsaved: Vec<(u64, CapabilityRecord)>,
}

#[derive(Serialize, Deserialize)]
struct Stored(#[serde(with = "crate::catalog::shared")] Arc<Capability>);

/// Where a stored step's capability is found.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    stored: &'a Capabilities,
    catalog: &'a Catalog,
}

impl Capabilities {
    pub fn load(storage: &dyn Storage) -> Result<Self, StoreError> {
        let mut loaded = Self::default();
        for (key, bytes) in storage.scan(&[CAPABILITY], &[CAPABILITY + 1], usize::MAX)? {
            let CapabilityRecord { name, device_method, entry } = decode(&bytes)?;
            let entry: Capability =
                typed(&entry.into()).map_err(|_| damaged("a capability cannot be read"))?;
            let capability = Capability { name, device_method, ..entry };
            loaded.by_version.insert(key_number(&key), Stored(Arc::new(capability)));
        }
        Ok(loaded)
    }

    pub fn source<'a>(&'a self, catalog: &'a Catalog) -> Source<'a> {
        Source { stored: self, catalog }
    }

    /// A version that is new to the store is written by [`save_new`](Self::save_new).
    pub fn version_of(&mut self, capability: &Arc<Capability>) -> u64 {
        if let Some((_, version)) =
            self.in_use.iter().find(|(used, _)| Arc::ptr_eq(used, capability))
        {
            return *version;
        }
        let record = to_record(capability);
        let version = digest(&json!(record));
        if self.by_version.insert(version, Stored(Arc::clone(capability))).is_none() {
            self.unsaved.push((version, record));
        }
        self.in_use.retain(|(_, used)| *used != version);
        self.in_use.push((Arc::clone(capability), version));
        version
    }

    pub fn save_new(&mut self, writes: &mut WriteBuffer) {
        for (version, record) in self.unsaved.drain(..) {
            writes.put(numbered_key(CAPABILITY, version), encode(&record));
        }
    }
}

fn to_record(capability: &Capability) -> CapabilityRecord {
    let mut entry = json!(capability).as_object_mut().map(mem::take).unwrap_or_default();
    let is_unset = |value: &Value| value.is_null() || *value == false || *value == json!([]);
    entry.retain(|key, value| key != "name" && key != "device_method" && !is_unset(value));
    CapabilityRecord {
        name: capability.name.clone(),
        device_method: capability.device_method.clone(),
        entry,
    }
}

impl Source<'_> {
    pub fn find(self, op: &OpRecord) -> Result<Arc<Capability>, StoreError> {
        if let Some(version) = op.version {
            let stored = self.stored.by_version.get(&version).map(|it| Arc::clone(&it.0));
            return stored.ok_or_else(|| damaged("a step's capability is not stored"));
        }
        // Format 1 stored only the name. If today's catalog lacks it, a task that runs is followed
        // to its end, and with no method the step is never submitted.
        Ok(self.catalog.capability(&op.capability).cloned().unwrap_or_else(|| {
            let name = op.capability.clone();
            Arc::new(Capability { name, timeout_ms: limits::DURATION_MS, ..Capability::default() })
        }))
    }
}
