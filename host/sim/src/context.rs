//! The planning context, `device_context.v1`.

use serde::Serialize;

use crate::{
    Activity, Point, Simulator, TaskState,
    body::Area,
    home::{STATION_ID, STATION_NAME},
    methods::Settings,
    sensors::{Air, Battery, Reading, Sensors},
};

/// What DeviceAgent tells a planner. Read it as JSON.
#[derive(Clone, Debug, Serialize)]
pub struct Context {
    schema_version: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    freshness_contract_version: Option<&'static str>,
    snapshot_ts: u64,
    pub(crate) battery: Reading<Battery>,
    air_quality: Reading<Air>,
    #[serde(flatten)]
    facts: Facts,
}

/// All of the context that does not change merely because time passes.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Facts {
    #[serde(skip)]
    sensors: Sensors,
    location: Location,
    map: Map,
    movement: Movement,
    cleaning: Cleaning,
    security: Running,
    task_manager: TaskManager,
    settings: Settings,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Location {
    room_id: Option<String>,
    pub room_name: Option<String>,
    on_station: bool,
    #[serde(flatten)]
    validity: Option<Validity>,
}

/// Marks a source that has no samples to age, but is not known at present.
#[derive(Clone, Debug, PartialEq, Serialize)]
struct Validity {
    source_valid: bool,
    usable: bool,
    source_state: &'static str,
}

fn unusable(source_state: &'static str) -> Validity {
    Validity { source_valid: false, usable: false, source_state }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
struct Map {
    rooms: Vec<MapRoom>,
    editing: bool,
    #[serde(flatten)]
    validity: Option<Validity>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
struct MapRoom {
    id: String,
    name: String,
    #[serde(flatten)]
    centre: Point,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
struct Movement {
    moving: bool,
    paused: bool,
    blocked: bool,
    status: &'static str,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
struct Running {
    running: bool,
    paused: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
struct Cleaning {
    #[serde(flatten)]
    state: Running,
    last_action: &'static str,
    area_id: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
struct TaskManager {
    busy: bool,
    running: usize,
    pending: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_user_stop_ms: Option<Option<u64>>,
}

impl Simulator {
    pub fn context(&self) -> Context {
        let with_metadata = self.home.agent.freshness_metadata;
        Context {
            schema_version: "device_context.v1",
            freshness_contract_version: with_metadata.then_some("device-source-freshness.v1"),
            snapshot_ts: self.clock.wall(),
            battery: self.sensors.battery.reading(self.clock.now, with_metadata),
            air_quality: self.sensors.air.reading(self.clock.now, with_metadata),
            facts: self.facts(),
        }
    }

    pub(crate) fn facts(&self) -> Facts {
        let location = self.location();
        let cleaning = self.running(Activity::Cleaning);
        let running = self.tasks.roots().filter(|(_, task)| task.state.is_active()).count();
        let queued = self.tasks.roots().filter(|(_, task)| task.state == TaskState::Queued);
        Facts {
            sensors: self.sensors,
            map: self.map(),
            movement: self.movement(),
            cleaning: Cleaning {
                last_action: match (cleaning.running, self.panel.last_clean_action) {
                    (false, "start" | "pause" | "resume") => "stop",
                    (_, action) => action,
                },
                area_id: location.room_id.clone().filter(|_| cleaning.running),
                state: cleaning,
            },
            security: self.running(Activity::Security),
            task_manager: TaskManager {
                busy: running > 0,
                running,
                pending: queued.count(),
                last_user_stop_ms: self
                    .home
                    .agent
                    .tells_of_button()
                    .then_some(self.panel.last_user_stop_ms),
            },
            settings: self.panel.settings.clone(),
            location,
        }
    }

    pub(crate) fn location(&self) -> Location {
        let (id, name) = match self.body.area {
            _ if self.faults.location_lost => (None, None),
            _ if self.body.on_station => (Some(STATION_ID), Some(STATION_NAME)),
            Area::Corridor => (None, Some(self.home.area_name(Area::Corridor))),
            area @ Area::Room(room) => {
                (Some(self.home.rooms[room].id.as_str()), Some(self.home.area_name(area)))
            }
        };
        Location {
            room_id: id.map(str::to_owned),
            room_name: name.map(str::to_owned),
            on_station: self.body.on_station,
            validity: self.faults.location_lost.then(|| unusable("lost")),
        }
    }

    fn map(&self) -> Map {
        let rooms = self.home.rooms.iter().filter(|room| room.mapped && !self.faults.map_missing);
        let rooms = rooms.map(|room| MapRoom {
            id: room.id.clone(),
            name: room.name.clone(),
            centre: room.rect.centre(),
        });
        let validity = self.faults.map_missing.then(|| unusable("unobserved"));
        Map { rooms: rooms.collect(), editing: false, validity }
    }

    fn movement(&self) -> Movement {
        let job = self.body.job.as_ref();
        let moving = self.body.moving;
        let paused = job.is_some_and(|job| job.paused && job.target.is_some());
        let blocked = job.is_some_and(|job| job.blocked);
        let status = match (moving, paused, blocked) {
            (true, ..) => "moving",
            (_, true, _) => "paused",
            (_, _, true) => "blocked",
            _ => "idle",
        };
        Movement { moving, paused, blocked, status }
    }

    fn running(&self, activity: Activity) -> Running {
        let job = self.body.job_of(activity);
        Running { running: job.is_some(), paused: job.is_some_and(|job| job.paused) }
    }
}
