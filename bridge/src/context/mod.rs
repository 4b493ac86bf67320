//! The robot's planning context: its freshness, conditions over it, and signals from it.

mod condition;
mod signals;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(crate) use condition::{Facts, Predicate, Unknown};
pub(crate) use signals::{Location, SignalState};

use crate::catalog::{Catalog, FieldType, normalise_name};
use crate::contract::Fields;
use crate::time::BootMs;

const METADATA: [(&str, FieldType); 9] = [
    ("available", FieldType::Bool),
    ("observed_at_ms", FieldType::Number),
    ("freshness_ms", FieldType::Number),
    ("ttl_ms", FieldType::Number),
    ("source_valid", FieldType::Bool),
    ("stale", FieldType::Bool),
    ("usable", FieldType::Bool),
    ("source_state", FieldType::Text),
    ("expiry_mode", FieldType::Text),
];

/// Keeps a projected map inside one message.
const MAP_BYTES: usize = 64 * 1024;

/// A room on the robot's map.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Room {
    /// DeviceAgent's area id.
    pub id: String,
    /// What people call it.
    pub name: String,
}

impl Room {
    /// The room with this name or, failing that, this id.
    pub(crate) fn find<'a>(rooms: &'a [Self], wanted: &str) -> Option<&'a Self> {
        let wanted = normalise_name(wanted);
        let named = rooms.iter().find(|room| normalise_name(&room.name) == wanted);
        named.or_else(|| rooms.iter().find(|room| room.id == wanted))
    }
}

/// One snapshot, cut down to the allowlist as it arrives.
#[derive(Debug, Default)]
pub(crate) struct Context {
    sources: BTreeMap<String, Source>,
    rooms: Vec<Room>,
    snapshot_ts: Option<u64>,
    received_at: BootMs,
    /// DeviceAgent has gone, so nothing here is current.
    is_orphaned: bool,
}

#[derive(Debug)]
struct Source {
    values: Fields,
    metadata: Fields,
    is_flagged: bool,
    /// How long a `ttl` source had left when it arrived.
    life_ms: Option<u64>,
}

/// Whether an object's freshness metadata, or a read's, rules its values out.
pub(crate) fn is_flagged_unusable(object: &Value) -> bool {
    ["usable", "source_valid", "available"].iter().any(|flag| object[flag] == false)
        || object["stale"] == true
}

impl Source {
    fn new(raw: &Value, fields: &BTreeMap<String, FieldType>, snapshot_ts: Option<u64>) -> Self {
        let keep = |name: &str, kind: FieldType| {
            let value = raw.get(name).filter(|value| kind.accepts(value))?;
            Some((
                name.to_owned(),
                if kind == FieldType::Rooms { project_rooms(value) } else { value.clone() },
            ))
        };
        let ms = |name| raw[name].as_f64().filter(|ms| *ms >= 0.0).map(|ms| ms as u64);
        let age_ms =
            ms("freshness_ms").or_else(|| Some(snapshot_ts?.saturating_sub(ms("observed_at_ms")?)));
        let ages = raw["expiry_mode"].as_str().map_or(ms("ttl_ms") > Some(0), |mode| mode == "ttl");
        Self {
            values: fields.iter().filter_map(|(name, kind)| keep(name, *kind)).collect(),
            metadata: METADATA.into_iter().filter_map(|(name, kind)| keep(name, kind)).collect(),
            is_flagged: is_flagged_unusable(raw),
            life_ms: ms("ttl_ms")
                .filter(|_| ages)
                .map(|ttl| ttl.saturating_sub(age_ms.unwrap_or(0))),
        }
    }
}

fn project_rooms(rooms: &Value) -> Value {
    let text = |field: &Value| Some(field.clone()).filter(|it| FieldType::Text.accepts(it));
    let rooms = rooms.as_array().into_iter().flatten();
    let mut bytes = 0;
    let projected = rooms.map(|room| json!({"id": text(&room["id"]), "name": text(&room["name"])}));
    projected
        .take_while(|room| {
            bytes += crate::contract::json_len(room) + 1;
            bytes <= MAP_BYTES
        })
        .collect()
}

/// Text as it is compared; an id may be a number on one side and text on the other.
fn as_text(value: &Value) -> Option<String> {
    value.as_str().map(normalise_name).or_else(|| value.as_number().map(ToString::to_string))
}

impl Context {
    pub fn new(catalog: &Catalog, raw: &Fields, now: BootMs) -> Self {
        let snapshot_ts = raw.get("snapshot_ts").and_then(Value::as_u64);
        let sources: BTreeMap<_, _> = catalog
            .sources()
            .filter_map(|(name, fields)| {
                let raw = raw.get(name).filter(|raw| raw.is_object())?;
                Some((name.clone(), Source::new(raw, fields, snapshot_ts)))
            })
            .collect();
        let listed = sources.get("map").and_then(|map| map.values.get("rooms")?.as_array());
        let room = |it: &Value| {
            let (id, name) = (as_text(&it["id"]), it["name"].as_str().map(str::to_owned));
            Some(Room { id: id.clone().or_else(|| name.clone())?, name: name.or(id)? })
        };
        let rooms = listed.into_iter().flatten().filter_map(room).collect();
        Self { sources, rooms, snapshot_ts, received_at: now, is_orphaned: false }
    }

    pub fn orphan(&mut self) {
        self.is_orphaned = true;
    }

    pub fn is_current(&self) -> bool {
        !self.is_orphaned
    }

    pub fn received_at(&self) -> BootMs {
        self.received_at
    }

    fn has_aged(&self, source: &Source, now: BootMs) -> bool {
        self.is_orphaned || source.life_ms.is_some_and(|life| now.since(self.received_at) > life)
    }

    /// `None` if the snapshot lacks the source.
    pub fn is_usable(&self, source: &str, now: BootMs) -> Option<bool> {
        self.sources.get(source).map(|it| !it.is_flagged && !self.has_aged(it, now))
    }

    /// The value at `SOURCE.FIELD`, if its source is usable.
    pub fn value(&self, path: &str, now: BootMs) -> Option<&Value> {
        let (source, field) = path.split_once('.')?;
        self.is_usable(source, now)?.then(|| self.sources.get(source)?.values.get(field))?
    }

    /// The map's rooms, if it is known.
    pub fn rooms(&self, now: BootMs) -> Option<&[Room]> {
        // Rooms do not change while DeviceAgent is away.
        let is_known = if self.is_orphaned {
            !self.sources.get("map")?.is_flagged
        } else {
            self.is_usable("map", now)?
        };
        (is_known && !self.rooms.is_empty()).then_some(&self.rooms)
    }

    /// The context as the cloud gets it.
    pub fn report(&self, now: BootMs) -> Fields {
        let mut report = Fields::new();
        report.insert("schema_version".into(), "device_context.v1".into());
        report.insert("freshness_contract_version".into(), "device-source-freshness.v1".into());
        report.extend(self.snapshot_ts.map(|ts| ("snapshot_ts".into(), ts.into())));
        for (name, source) in &self.sources {
            let mut out = source.metadata.clone();
            let is_known = source.metadata.keys().any(|key| key != "available");
            out.insert("freshness_known".into(), is_known.into());
            if let Some(age) = out.get("freshness_ms").and_then(Value::as_u64) {
                out.insert(
                    "freshness_ms".into(),
                    age.saturating_add(now.since(self.received_at)).into(),
                );
            }
            if self.has_aged(source, now) {
                out.insert("stale".into(), true.into());
            }
            let is_usable = self.is_usable(name, now) == Some(true);
            out.insert("usable".into(), is_usable.into());
            if is_usable {
                out.extend(source.values.clone());
            }
            report.insert(name.clone(), out.into());
        }
        report
    }
}
