//! The robot's planning context: its freshness, conditions over it, and signals from it.

mod condition;
mod signals;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(crate) use condition::{Facts, Predicate, Unknown};
pub(crate) use signals::{Location, SignalState};

use crate::catalog::{Catalog, FieldType, fold_room_name, normalise_name};
use crate::contract::{Fields, as_flag, fields_of, milliseconds};
use crate::time::{BootMs, WallMs};

pub(crate) const METADATA: [(&str, FieldType); 9] = [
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
    /// An entry of a context's `map.rooms`. Its id may be a number, and either field may be absent.
    pub fn read(entry: &Value) -> Option<Self> {
        let (id, name) = (as_text(&entry["id"]), entry["name"].as_str().map(str::to_owned));
        Some(Self { id: id.clone().or_else(|| name.clone())?, name: name.or(id)? })
    }

    /// The rooms with this name, in any spacing and letter case, or failing that with this id.
    pub(crate) fn matching<'a>(rooms: &'a [Self], wanted: &str) -> Vec<&'a Self> {
        let (id, name) = (normalise_name(wanted), fold_room_name(wanted));
        let tests: [&dyn Fn(&&Self) -> bool; 2] =
            [&|room| fold_room_name(&room.name) == name, &|room| room.id == id];
        let mut found = tests.into_iter().map(|test| rooms.iter().filter(test).collect::<Vec<_>>());
        found.find(|rooms| !rooms.is_empty()).unwrap_or_default()
    }

    /// The one room that a name or an id means.
    pub fn find<'a>(rooms: &'a [Self], wanted: &str) -> Option<&'a Self> {
        match Self::matching(rooms, wanted)[..] {
            [room] => Some(room),
            _ => None,
        }
    }
}

/// One snapshot, cut down to the allowlist as it arrives.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Context {
    sources: BTreeMap<String, Source>,
    rooms: Vec<Room>,
    snapshot_ts: Option<u64>,
    received_at: BootMs,
    /// DeviceAgent has gone, so nothing here is current.
    is_orphaned: bool,
}

#[derive(Debug, Serialize, Deserialize)]
struct Source {
    values: Fields,
    metadata: Fields,
    is_flagged: bool,
    /// How long a `ttl` source had left when it arrived. Less than none if it had run out.
    life_ms: Option<i128>,
}

/// Whether an object's freshness metadata, or a read's, rules its values out. A flag that cannot be
/// read does.
pub(crate) fn is_flagged_unusable(object: &Value) -> bool {
    let is_not = |name: &str, good| !object[name].is_null() && as_flag(&object[name]) != Some(good);
    ["usable", "source_valid", "available"].into_iter().any(|name| is_not(name, true))
        || is_not("stale", false)
}

impl Source {
    /// The snapshot was made at `snapshot_ts`, and is read at `read_at`.
    fn new(
        raw: &Value,
        fields: &BTreeMap<String, FieldType>,
        snapshot_ts: Option<WallMs>,
        read_at: WallMs,
    ) -> Self {
        let keep =
            |name: &str, kind: FieldType| Some((name.to_owned(), typed(raw.get(name)?, kind)?));
        let ms = |name| milliseconds(&raw[name]);
        let waited_ms = snapshot_ts.map_or(0, |made_at| read_at.since(made_at));
        let age_ms = match (ms("freshness_ms"), ms("observed_at_ms")) {
            (Some(age_ms), observed_at) if snapshot_ts.is_some() => {
                // An `observed_at_ms` from before 2001 counts from the boot, and says nothing here.
                let observed_at = observed_at.filter(|at| *at > 1_000_000_000_000).map(WallMs);
                let by_stamps =
                    snapshot_ts.zip(observed_at).map_or(0, |(made, seen)| made.since(seen));
                age_ms.max(by_stamps).saturating_add(waited_ms)
            }
            (age_ms, Some(observed_at)) => {
                age_ms.unwrap_or(0).max(read_at.since(WallMs(observed_at)))
            }
            (age_ms, None) => age_ms.unwrap_or(0).saturating_add(waited_ms),
        };
        let ages = raw["expiry_mode"].as_str().map_or(ms("ttl_ms") > Some(0), |mode| mode == "ttl");
        let has_no_age = ages
            && ["freshness_ms", "observed_at_ms"].iter().any(|name| !raw[name].is_null())
            && ms("freshness_ms").or(ms("observed_at_ms")).is_none();
        let mut metadata =
            fields_of(METADATA.into_iter().filter_map(|(name, kind)| keep(name, kind)));
        if let Some(freshness) = metadata.get_mut("freshness_ms") {
            *freshness = age_ms.into();
        }
        Self {
            values: fields_of(fields.iter().filter_map(|(name, kind)| keep(name, *kind))),
            metadata,
            is_flagged: !raw.is_object() || is_flagged_unusable(raw) || has_no_age,
            life_ms: ms("ttl_ms").filter(|_| ages).map(|ttl| i128::from(ttl) - i128::from(age_ms)),
        }
    }
}

/// A field in its declared type. Numbers and flags may come in quotes.
fn typed(value: &Value, kind: FieldType) -> Option<Value> {
    match kind {
        FieldType::Rooms => value.is_array().then(|| project_rooms(value)),
        _ if kind.accepts(value) => Some(value.clone()),
        FieldType::Bool => as_flag(value).map(Value::Bool),
        FieldType::Number => value.as_str()?.trim().parse().ok().map(Value::Number),
        FieldType::Text => None,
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
    /// `raw` is in DeviceAgent's own words.
    pub fn new(catalog: &Catalog, raw: &Value, now: BootMs, wall: WallMs) -> Self {
        let raw = catalog.dialect().read_context(raw);
        let snapshot_ts = raw.get("snapshot_ts").and_then(milliseconds);
        let mut sources = BTreeMap::new();
        for (name, fields) in catalog.sources() {
            if let Some(raw) = raw.get(name).filter(|raw| !raw.is_null()) {
                sources
                    .insert(name.clone(), Source::new(raw, fields, snapshot_ts.map(WallMs), wall));
            }
        }
        let listed = sources.get("map").and_then(|map| map.values.get("rooms")?.as_array());
        let rooms = listed.into_iter().flatten().filter_map(Room::read).collect();
        Self { sources, rooms, snapshot_ts, received_at: now, is_orphaned: false }
    }

    /// Whether the two say the same of the robot, however old they are.
    pub fn has_same_values(&self, other: &Self) -> bool {
        let values = |source: (&String, &Source)| (source.0.clone(), source.1.values.clone());
        self.sources.iter().map(values).eq(other.sources.iter().map(values))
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
        self.is_orphaned
            || source.life_ms.is_some_and(|life| i128::from(now.since(self.received_at)) > life)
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

    /// The value at `SOURCE.FIELD` as it was last given, whether or not its source is usable.
    pub fn last_value(&self, path: &str) -> Option<&Value> {
        let (source, field) = path.split_once('.')?;
        self.sources.get(source)?.values.get(field)
    }

    /// The map's rooms as they were last given, whether or not it is usable.
    pub fn last_rooms(&self) -> &[Room] {
        &self.rooms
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
