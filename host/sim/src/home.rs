//! The home, as a home file gives it.

use std::{collections::BTreeSet, fs::File, io::Read, path::Path};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};

use crate::{Happening, Options, Point, Rect, Simulator, registry};

pub(crate) const STATION_ID: &str = "0";
pub(crate) const STATION_NAME: &str = "스테이션";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Room {
    pub id: String,
    pub name: String,
    pub rect: Rect,
    #[serde(default = "ordinary_pm25")]
    pub pm25: f64,
    /// False for a room that exists but is missing from the robot's map.
    #[serde(default = "yes")]
    pub mapped: bool,
}

fn ordinary_pm25() -> f64 {
    12.0
}

pub(crate) fn yes() -> bool {
    true
}

impl Room {
    pub(crate) fn is_called(&self, name_or_id: &str) -> bool {
        self.name == name_or_id.trim() || self.id == name_or_id.trim()
    }
}

/// Every room opens onto the corridor.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Corridor {
    pub name: String,
    pub rect: Rect,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Home {
    pub rooms: Vec<Room>,
    pub corridor: Corridor,
    pub station: Point,
    pub battery_percent: u8,
    pub metres_per_second: f64,
    pub clean_ms_per_room: u64,
    /// The time zone of product schedules.
    pub utc_offset_minutes: i16,
    pub agent: Options,
    /// Applied in order, before the first call.
    pub at_start: Vec<Happening>,
}

impl Default for Home {
    fn default() -> Self {
        let room = |id: &str, name: &str, [x, y, width, height]: [f64; 4], pm25| Room {
            id: id.to_owned(),
            name: name.to_owned(),
            rect: Rect { x, y, width, height },
            pm25,
            mapped: true,
        };
        Self {
            rooms: vec![
                room("1", "주방", [6.0, 0.0, 4.0, 4.0], 28.0),
                room("2", "거실", [0.0, 0.0, 6.0, 4.0], 22.0),
                room("3", "작은방", [0.0, 5.0, 5.0, 4.0], 12.0),
                room("6", "안방", [5.0, 5.0, 5.0, 4.0], 18.0),
            ],
            corridor: Corridor {
                name: "복도".to_owned(),
                rect: Rect { x: 0.0, y: 4.0, width: 10.0, height: 1.0 },
            },
            station: Point { x: 0.6, y: 0.2 },
            battery_percent: 82,
            metres_per_second: 0.5,
            clean_ms_per_room: 180_000,
            utc_offset_minutes: 540,
            agent: Options::default(),
            at_start: Vec::new(),
        }
    }
}

const FILE_BYTES: u64 = 1024 * 1024;

impl Home {
    /// Reads and checks a home file.
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        let read = || -> anyhow::Result<Self> {
            let mut bytes = Vec::new();
            File::open(path)?.take(FILE_BYTES + 1).read_to_end(&mut bytes)?;
            ensure!(bytes.len() as u64 <= FILE_BYTES, "is larger than the limit of 1 MiB");
            let home: Self = toml::from_str(str::from_utf8(&bytes).context("save it as UTF-8")?)?;
            Simulator::new(home.clone(), 0)?;
            Ok(home)
        };
        read().with_context(|| format!("home file {}", path.display()))
    }

    /// Without a file, it has the four default rooms.
    pub fn load_or_default(path: Option<&Path>) -> anyhow::Result<Self> {
        path.map_or_else(|| Ok(Self::default()), Self::load)
    }

    pub(crate) fn check(&self) -> anyhow::Result<()> {
        const SIZES: &str = "needs a corner within 1000 m and sides of 0.1 to 1000 m";
        ensure!(self.corridor.rect.is_sound(), "corridor.rect: {SIZES}");
        let mut taken = BTreeSet::from([STATION_ID, STATION_NAME, &self.corridor.name]);
        for Room { id, name, rect, pm25, .. } in &self.rooms {
            ensure!(rect.is_sound(), "rooms: {name}: rect {SIZES}");
            ensure!((0.0..=1000.0).contains(pm25), "rooms: {name}: pm25 must be 0 to 1000");
            for label in [id, name] {
                ensure!(taken.insert(label), "rooms: the id or name {label:?} is already in use");
            }
            let is_id_possible = !self.agent.speaks_sources() || id.parse::<u64>().is_ok();
            ensure!(is_id_possible, "rooms: {name}: in the sources dialect, an id is a number");
        }
        ensure!(
            self.rooms.iter().any(|room| room.rect.contains(self.station)),
            "station: must be inside a room"
        );
        ensure!(self.battery_percent <= 100, "battery_percent: must be 0 to 100");
        ensure!(
            (0.01..=1000.0).contains(&self.metres_per_second),
            "metres_per_second: must be 0.01 to 1000"
        );
        for method in &self.agent.without_methods {
            ensure!(registry::find(method).is_some(), "agent.without_methods: no method {method}");
        }
        Ok(())
    }
}
