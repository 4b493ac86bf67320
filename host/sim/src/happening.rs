//! Things that happen to the robot.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, anyhow, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{
    Cause, Deed, Failure, Home, Room, SensorState, Simulator, Source,
    body::Area,
    home::yes,
    registry,
    task::{Ending, Tasks},
};

/// In JSON: `{"do": "block_path", "room": "안방"}`. Each `on` is true unless given.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "do", rename_all = "snake_case", deny_unknown_fields)]
pub enum Happening {
    /// Closes the way into a room, or every way through the corridor.
    BlockPath {
        room: String,
    },
    /// Opens that way again, or all of them.
    ClearPath {
        room: Option<String>,
    },
    SetBattery {
        percent: u8,
    },
    /// The station does not charge.
    ChargerFails {
        #[serde(default = "yes")]
        on: bool,
    },
    SetAir {
        room: String,
        pm25: f64,
    },
    SetSensor {
        source: Source,
        state: SensorState,
    },
    LoseLocation {
        #[serde(default = "yes")]
        on: bool,
    },
    LoseMap {
        #[serde(default = "yes")]
        on: bool,
    },
    AddRoom {
        room: Room,
    },
    /// Takes a room out of the map.
    RemoveRoom {
        room: String,
    },
    RenameRoom {
        room: String,
        name: String,
    },
    /// Someone picks the robot up and puts it down in a room, or in the corridor.
    CarryTo {
        room: String,
    },
    PressStop {},
    EndAppSession {},
    /// Someone changes a setting on the robot's own screen.
    SetSetting {
        key: String,
        value: Value,
    },
    NobodyHome {
        #[serde(default = "yes")]
        on: bool,
    },
    /// What keeps security from starting, such as `no_subscription`. None makes it available.
    SecurityUnavailable {
        reasons: Vec<String>,
    },
    DockingFails {
        #[serde(default = "yes")]
        on: bool,
    },
    /// The method's next task starts and fails.
    FailNext {
        method: String,
        reason_code: String,
        #[serde(default)]
        reason_params: Map<String, Value>,
    },
    /// The method's next submission gets an error for a reply.
    RefuseNext {
        method: String,
        reason_code: String,
    },
    /// The method's next task starts and then does nothing.
    HangNext {
        method: String,
    },
    /// The method's next task that completes says this in its result. A `null` takes a field out.
    MisreportNext {
        method: String,
        result: Map<String, Value>,
    },
    /// The next move to a room ends in this one, and says so.
    StrayNext {
        room: String,
    },
    /// Every cleaning task completes as soon as cleaning has started.
    IgnoreUntil {
        #[serde(default = "yes")]
        on: bool,
    },
    /// From now on `listTasks` has this entry too, exactly as given.
    ListOddTask {
        task: Value,
    },
    /// Cancels are answered and have no effect.
    IgnoreCancels {
        #[serde(default = "yes")]
        on: bool,
    },
    StopsFail {
        #[serde(default = "yes")]
        on: bool,
    },
    LoseEvents {
        #[serde(default = "yes")]
        on: bool,
    },
    /// Events and contexts stop, while calls still work, until the listener is registered again.
    DropListener {},
    RepeatEvents {
        #[serde(default = "yes")]
        on: bool,
    },
    /// The next submissions take effect and get no reply.
    LoseReplies {
        count: u32,
    },
    /// Calls are neither carried out nor answered.
    Unresponsive {
        #[serde(default = "yes")]
        on: bool,
    },
    OtherApp {
        method: String,
        #[serde(default)]
        params: Map<String, Value>,
    },
    /// The body stops, the connection drops, all tasks are forgotten and their ids are used again.
    RestartAgent {},
    StepClock {
        by_ms: i64,
    },
}

#[derive(Default)]
pub(crate) struct Faults {
    pub blocked: BTreeSet<Area>,
    pub charger_fails: bool,
    pub location_lost: bool,
    pub map_missing: bool,
    pub nobody_home: bool,
    pub security_obstacles: Vec<String>,
    pub docking_fails: bool,
    pub fail_next: BTreeMap<&'static str, Failure>,
    pub refuse_next: BTreeMap<&'static str, Failure>,
    pub hang_next: BTreeSet<&'static str>,
    pub misreport_next: BTreeMap<&'static str, Map<String, Value>>,
    pub stray_next: Option<String>,
    pub ignore_until: bool,
    pub odd_tasks: Vec<Value>,
    pub ignore_cancels: bool,
    pub stops_fail: bool,
    pub lose_events: bool,
    pub listener_dropped: bool,
    pub repeat_events: bool,
    pub replies_to_lose: u32,
    pub unresponsive: bool,
}

fn known_method(name: &str) -> anyhow::Result<&'static str> {
    registry::find(name)
        .map(|(name, _)| name)
        .with_context(|| format!("method: there is no {name}"))
}

impl Simulator {
    /// Makes something happen now. One that names an unknown room, method or setting is refused.
    pub fn inject(&mut self, happening: Happening) -> anyhow::Result<()> {
        self.record(Deed::Happened { happening: happening.clone() });
        let outcome = self.apply(happening);
        if outcome.is_err() {
            self.forget_last_entry();
        }
        self.settle();
        outcome
    }

    fn apply(&mut self, happening: Happening) -> anyhow::Result<()> {
        use Happening::*;

        match happening {
            BlockPath { room } => {
                self.faults.blocked.insert(self.area_called(&room)?);
                self.halt_if_barred();
            }
            ClearPath { room: Some(room) } => {
                _ = self.faults.blocked.remove(&self.area_called(&room)?)
            }
            ClearPath { room: None } => self.faults.blocked.clear(),
            SetBattery { percent } => {
                ensure!(percent <= 100, "percent: must be 0 to 100");
                self.body.battery = percent.into();
                self.battery_changed();
            }
            ChargerFails { on } => {
                self.faults.charger_fails = on;
                self.sample();
            }
            SetAir { room, pm25 } => {
                let room = self.room_called(&room)?;
                self.edit_home(|home| home.rooms[room].pm25 = pm25)?;
            }
            SetSensor { source, state } => {
                match source {
                    Source::Battery => self.sensors.battery.state = state,
                    Source::AirQuality => self.sensors.air.state = state,
                }
                self.sample();
            }
            LoseLocation { on } => {
                self.faults.location_lost = on;
                if on {
                    self.end_job(Ending::Failed(Failure::new("LOCATION_LOST")), Cause::Failed);
                }
            }
            LoseMap { on } => self.faults.map_missing = on,
            AddRoom { room } => self.edit_home(|home| {
                match home.rooms.iter_mut().find(|known| known.id == room.id) {
                    Some(known) => *known = room,
                    None => home.rooms.push(room),
                }
            })?,
            RemoveRoom { room } => {
                let room = self.room_called(&room)?;
                self.home.rooms[room].mapped = false;
            }
            RenameRoom { room, name } => {
                let room = self.room_called(&room)?;
                self.edit_home(|home| home.rooms[room].name = name)?;
            }
            CarryTo { room } => {
                let area = self.area_called(&room)?;
                self.end_job(Ending::Cancelled, Cause::Displaced);
                self.body.anchor = match area {
                    Area::Room(room) => self.home.rooms[room].rect.centre(),
                    Area::Corridor => self.home.corridor.rect.centre(),
                };
                (self.body.area, self.body.on_station) = (area, false);
                self.sample();
            }
            PressStop {} => self.press_stop(),
            EndAppSession {} => {
                self.panel.app_session.into_iter().for_each(|key| self.complete_in_place(key));
            }
            SetSetting { key, value } => self
                .panel
                .set(&key, value)
                .map_err(|_| anyhow!("key: there is no setting {key} that takes such a value"))?,
            NobodyHome { on } => self.faults.nobody_home = on,
            SecurityUnavailable { reasons } => self.faults.security_obstacles = reasons,
            DockingFails { on } => self.faults.docking_fails = on,
            FailNext { method, reason_code, reason_params } => {
                let failure = Failure::with(&reason_code, reason_params.into());
                self.faults.fail_next.insert(known_method(&method)?, failure);
            }
            RefuseNext { method, reason_code } => {
                self.faults.refuse_next.insert(known_method(&method)?, Failure::new(&reason_code));
            }
            HangNext { method } => _ = self.faults.hang_next.insert(known_method(&method)?),
            MisreportNext { method, result } => {
                _ = self.faults.misreport_next.insert(known_method(&method)?, result)
            }
            StrayNext { room } => {
                self.faults.stray_next = Some(self.room_called(&room).map(|_| room)?)
            }
            IgnoreUntil { on } => self.faults.ignore_until = on,
            ListOddTask { task } => self.faults.odd_tasks.push(task),
            IgnoreCancels { on } => self.faults.ignore_cancels = on,
            StopsFail { on } => self.faults.stops_fail = on,
            LoseEvents { on } => self.faults.lose_events = on,
            DropListener {} => self.faults.listener_dropped = true,
            RepeatEvents { on } => self.faults.repeat_events = on,
            LoseReplies { count } => self.faults.replies_to_lose = count,
            Unresponsive { on } => self.faults.unresponsive = on,
            OtherApp { method, params } => {
                self.submit_local(&method, params.into())
                    .map_err(|failure| anyhow!("{method} was refused: {}", failure.reason_code))?;
            }
            RestartAgent {} => self.restart_agent(),
            StepClock { by_ms } => {
                self.clock.wall_at_zero = self.clock.wall_at_zero.saturating_add(by_ms);
            }
        }
        Ok(())
    }

    fn restart_agent(&mut self) {
        self.disconnect();
        self.drop_job(Cause::Restart);
        self.panel.app_session.into_iter().for_each(|key| self.close_app(key));
        self.tasks = Tasks::default();
        self.faults.unresponsive = false;
        self.restarts += 1;
    }

    fn edit_home(&mut self, edit: impl FnOnce(&mut Home)) -> anyhow::Result<()> {
        let mut home = self.home.clone();
        edit(&mut home);
        home.check()?;
        self.home = home;
        self.sample();
        Ok(())
    }

    fn room_called(&self, name: &str) -> anyhow::Result<usize> {
        let room = self.home.rooms.iter().position(|room| room.is_called(name));
        room.with_context(|| format!("room: the home has no {name}"))
    }

    fn area_called(&self, name: &str) -> anyhow::Result<Area> {
        if name == self.home.corridor.name {
            return Ok(Area::Corridor);
        }
        self.room_called(name).map(Area::Room)
    }
}
