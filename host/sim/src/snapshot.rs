//! The robot's true state, which faults and stale sensors do not blur.

use std::{collections::BTreeMap, sync::Arc};

use serde::Serialize;
use serde_json::Value;

use crate::{Activity, Corridor, Point, Room, SensorState, Simulator, TaskRef, TaskView};

#[derive(Clone, Debug, Serialize)]
pub struct Snapshot {
    pub now_ms: u64,
    pub wall_ms: u64,
    pub instance_id: String,
    pub connected: bool,
    pub rooms: Vec<Room>,
    pub corridor: Corridor,
    pub station: Point,
    /// The rooms, or the corridor, that cannot be entered.
    pub blocked: Vec<String>,
    pub position: Point,
    /// Degrees clockwise from the x axis.
    pub heading: f64,
    /// The name of the room or corridor that the robot is in.
    pub room: String,
    pub on_station: bool,
    pub moving: bool,
    pub purifying: bool,
    pub activity: Option<ActivityView>,
    pub battery_percent: u8,
    pub charger_fails: bool,
    pub battery_sensor: SensorState,
    pub air_sensor: SensorState,
    pub location_lost: bool,
    pub screen: String,
    pub eyes: String,
    pub llm_status: String,
    pub saying: Option<String>,
    pub settings: Arc<BTreeMap<&'static str, Value>>,
    pub schedules: Vec<Value>,
    /// Recently ended tasks, then unfinished ones.
    pub tasks: Vec<TaskView>,
}

/// What has the body, and for whom.
#[derive(Clone, Debug, Serialize)]
pub struct ActivityView {
    pub kind: Activity,
    /// The task that began it.
    pub task: Arc<TaskRef>,
    /// The task has completed and left the activity running.
    pub outlived_task: bool,
    pub moving: bool,
    pub paused: bool,
    pub blocked: bool,
    pub target: Option<String>,
}

impl Simulator {
    /// The part of [`Self::snapshot`] that is cheap enough to check after every input.
    pub fn activity(&self) -> Option<ActivityView> {
        self.body.job.as_ref().map(|job| ActivityView {
            kind: job.activity,
            task: job.by.clone(),
            outlived_task: job.task.is_none(),
            moving: self.body.moving,
            paused: job.paused,
            blocked: job.blocked,
            target: job.target.map(|place| self.home.place_name(place).to_owned()),
        })
    }

    pub fn snapshot(&self) -> Snapshot {
        Snapshot { tasks: self.tasks.views(), ..self.snapshot_without_tasks() }
    }

    /// Its cost does not grow with the tasks that have ended.
    pub fn snapshot_without_tasks(&self) -> Snapshot {
        let (now, home, panel) = (self.clock.now, &self.home, &self.panel);
        Snapshot {
            now_ms: now,
            wall_ms: self.clock.wall(),
            instance_id: self.instance_id(),
            connected: self.is_connected(),
            rooms: home.rooms.clone(),
            corridor: home.corridor.clone(),
            station: home.station,
            blocked: self.faults.blocked.iter().map(|area| home.area_name(*area).into()).collect(),
            position: self.body.position(now),
            heading: self.body.heading,
            room: home.area_name(self.body.area).to_owned(),
            on_station: self.body.on_station,
            moving: self.body.moving,
            purifying: self.body.is_purifying(),
            activity: self.activity(),
            battery_percent: self.battery_percent(),
            charger_fails: self.faults.charger_fails,
            battery_sensor: self.sensors.battery.state,
            air_sensor: self.sensors.air.state,
            location_lost: self.faults.location_lost,
            screen: panel.screen.clone(),
            eyes: panel.eyes.clone(),
            llm_status: panel.llm_status.clone(),
            saying: panel.speech.clone().filter(|(_, until)| now < *until).map(|(text, _)| text),
            settings: panel.settings.clone(),
            schedules: self.schedules.views(),
            tasks: Vec::new(),
        }
    }
}
