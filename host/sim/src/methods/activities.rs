//! The plans of moving, cleaning, interacting and patrolling.

use serde_json::{Value, json};

use crate::{
    Activity, Cause, Deed, Failure, Flaw, Point, Simulator,
    action::{Action, Clean, Direction, Interact, Routine, Until, Verb},
    body::{Area, Job, Phase, Place},
    home::{STATION_ID, STATION_NAME},
    sensors::{CRITICAL_PERCENT, GOOD_PM25},
    task::{Ending, Key},
};

const NUDGE_METRES: f64 = 0.3;
const INTERACTION_MS: u64 = 30_000;
const SEARCH_MS: u64 = 20_000;
const ARMING_MS: u64 = 1_000;

struct Plan {
    activity: Activity,
    phases: Vec<Phase>,
    result: Value,
}

pub(super) fn physical(outcome: &str) -> Value {
    json!({ "physicalCompletionObserved": true, "outcome": outcome, "controllerState": "idle" })
}

fn movement(phase: Phase, result: Value) -> Plan {
    Plan { activity: Activity::Movement, phases: vec![phase], result }
}

impl Simulator {
    pub(super) fn begin_activity(&mut self, key: Key, action: &Action) -> Result<(), Failure> {
        if let Some((Verb::Return, activity)) = action.verb() {
            self.control(Verb::Stop, activity)?;
        }
        if self.body.job_of(Activity::Security).is_some() {
            if matches!(action, Action::StartSecurityMode {}) {
                self.control(Verb::Resume, Activity::Security)?;
                self.finish(key, Ending::Completed(physical("started")));
                return Ok(());
            }
            return Err(Failure::policy(&["security_running"]));
        }
        let is_own_move = matches!(action, Action::SetMoveTo { position } if position != STATION_NAME)
            && self.tasks.live.get(&key).is_some_and(|task| task.parent.is_none());
        let stray = self
            .faults
            .stray_next
            .take_if(|_| is_own_move)
            .map(|position| Action::SetMoveTo { position });
        let Plan { activity, phases, result } = self.plan(stray.as_ref().unwrap_or(action))?;
        let goes_home = matches!(phases[..], [Phase::Go(Place::Station)]);
        if self.body.battery <= CRITICAL_PERCENT && !goes_home {
            return Err(self.low_battery());
        }
        if self.faults.location_lost {
            return Err(Failure::new("LOCATION_LOST"));
        }
        self.end_job(Ending::Cancelled, Cause::Displaced);

        let Some(task) = self.tasks.live.get(&key) else { return Ok(()) };
        let by = task.name.clone();
        self.body.job = Some(Job {
            activity,
            task: Some(key),
            root: task.parent.unwrap_or(key),
            by: by.clone(),
            plan: phases.into(),
            result,
            current: None,
            target: None,
            paused: false,
            blocked: false,
            under_way: false,
        });
        if let (Activity::Cleaning, Action::SetAirCleanerOperation(clean)) = (activity, action) {
            self.panel.clean_mode = clean.mode;
            self.panel.fan_speed = clean.speed.unwrap_or(2);
            self.panel.last_clean_action = "start";
        }
        self.record(Deed::ActivityBegan { activity, task: by });
        Ok(())
    }

    fn plan(&self, action: &Action) -> Result<Plan, Failure> {
        match action {
            Action::SetMoveTo { position } if position == STATION_NAME => self.plan_return(),
            Action::SetMoveTo { position } => {
                let room = self.mapped_room(position)?;
                let mut result = physical("arrived");
                result["completedAreaId"] = json!(self.home.rooms[room].id);
                result["pose"] = json!(self.home.rooms[room].rect.centre());
                let mut plan = movement(Phase::Go(Place::Room(room)), result.clone());
                if self.home.agent.has(Flaw::EarlyCompleted) {
                    plan.phases.insert(0, Phase::Release(result));
                }
                Ok(plan)
            }
            Action::SetMoving { action } => Ok(movement(self.nudge(*action), json!({}))),
            Action::RotateInPlace { degree } => {
                let heading = (self.body.heading + f64::from(*degree)).round() as i64;
                let mut result = physical("rotated");
                result["heading"] = json!(heading.rem_euclid(360));
                Ok(movement(Phase::Turn { degrees: *degree }, result))
            }
            Action::SetAirCleanerOperation(clean) if clean.action == Verb::Start => {
                self.plan_cleaning(clean)
            }
            Action::InterSchedule(interact) if interact.action == Verb::Start => {
                self.plan_interaction(interact)
            }
            Action::StartSecurityMode {} => self.plan_patrol(),
            _ => self.plan_return(),
        }
    }

    pub(super) fn mapped_room(&self, name: &str) -> Result<usize, Failure> {
        self.require_map()?;
        let found = self.home.rooms.iter().position(|room| room.mapped && room.is_called(name));
        found.ok_or_else(|| Failure::with("position_not_found", json!({ "target_room": name })))
    }

    pub(super) fn require_map(&self) -> Result<(), Failure> {
        if self.faults.map_missing { Err(Failure::new("MAP_NOT_FOUND")) } else { Ok(()) }
    }

    fn plan_return(&self) -> Result<Plan, Failure> {
        let result = json!({
            "physicalCompletionObserved": true,
            "completedAreaId": STATION_ID,
            "outcome": "arrived",
            "current_room_name": STATION_NAME,
            "position_id": STATION_ID,
            "area_id": STATION_ID,
        });
        Ok(movement(Phase::Go(Place::Station), result))
    }

    fn nudge(&self, direction: Direction) -> Phase {
        let metres = match direction {
            Direction::Left => return Phase::Turn { degrees: -90 },
            Direction::Right => return Phase::Turn { degrees: 90 },
            Direction::Forward => NUDGE_METRES,
            Direction::Backward => -NUDGE_METRES,
        };
        let walls = match self.body.area {
            Area::Corridor => self.home.corridor.rect,
            Area::Room(room) => self.home.rooms[room].rect,
        };
        let (sin, cos) = self.body.heading.to_radians().sin_cos();
        let from = self.body.position(self.clock.now);
        let to = walls.nearest(Point { x: from.x + cos * metres, y: from.y + sin * metres });
        Phase::Leg { to, through: self.body.area }
    }

    /// `None` is wherever the robot stands.
    fn rooms_to_clean(&self, clean: &Clean) -> Result<Vec<Option<usize>>, Failure> {
        let mapped_above = |pm25: f64| {
            let rooms = self.home.rooms.iter().enumerate();
            let wanted = rooms.filter(|(_, room)| room.mapped && room.pm25 > pm25);
            self.require_map().map(|()| wanted.map(|(at, _)| Some(at)).collect())
        };
        match clean.mode {
            0 => {
                let name = [&clean.position, &clean.area_id, &clean.position_id];
                let name = name.into_iter().flatten().next();
                Ok(vec![name.map(|name| self.mapped_room(name)).transpose()?])
            }
            1 => mapped_above(f64::MIN),
            2 if !clean.areas.is_empty() => {
                clean.areas.iter().map(|name| self.mapped_room(name).map(Some)).collect()
            }
            3 => mapped_above(GOOD_PM25),
            _ => Err(Failure::invalid("mode is 0 to 3, and mode 2 needs areas")),
        }
    }

    fn plan_cleaning(&self, clean: &Clean) -> Result<Plan, Failure> {
        let mut rooms = self.rooms_to_clean(clean)?;
        if rooms.is_empty() {
            rooms.push(None);
        }
        let limit_ms = self.panel.number("max_clean_minutes").saturating_mul(60_000);
        let ms = (self.home.clean_ms_per_room.max(clean.clean_min_time_ms.unwrap_or(0)))
            .min(clean.clean_max_time_ms.unwrap_or(limit_ms));

        let is_sources = self.home.agent.speaks_sources();
        let mut phases = Vec::new();
        let mut result = physical("finished");
        for (nth, room) in rooms.iter().enumerate() {
            if let Some(room) = *room {
                phases.push(Phase::Go(Place::Room(room)));
                result["completedAreaId"] = json!(self.home.rooms[room].id);
            }
            if nth == 0 {
                // In the sources' words, a task's end is one event with the stage's name.
                let ends_at_start = self.faults.ignore_until
                    || if is_sources { clean.mode == 0 } else { clean.until == Until::Started };
                phases.extend(
                    (!is_sources || !ends_at_start).then_some(Phase::Stage("cleaning.started")),
                );
                phases.extend(ends_at_start.then(|| Phase::Release(physical("started"))));
            }
            phases.push(Phase::Purify { ms });
            phases.extend((clean.mode != 0).then_some(Phase::Stage("cleaning.stepComplete")));
        }
        phases.extend(
            (clean.mode != 0 && !is_sources).then_some(Phase::Stage("cleaning.reportDone")),
        );
        Ok(Plan { activity: Activity::Cleaning, phases, result })
    }

    fn plan_interaction(&self, interact: &Interact) -> Result<Plan, Failure> {
        let policies: &[&str] = match interact.r#type {
            Some(Routine::Welcome) => &["privacy_mode", "night_mode", "home_lock"],
            Some(Routine::Relax) => &["night_mode", "home_lock"],
            Some(Routine::Wakeup) => &["home_lock"],
            _ => return Err(Failure::invalid("type is welcome, wakeup or relax")),
        };
        let against = self.panel.switched_on(policies);
        if !against.is_empty() {
            return Err(Failure::policy(&against));
        }
        let room = match &interact.position {
            Some(name) => self.mapped_room(name)?,
            None => self.home.station_room(),
        };
        let mut phases = vec![
            Phase::Stage("interaction.started"),
            Phase::Go(Place::Room(room)),
            Phase::Stage("interaction.arrived"),
        ];
        if self.faults.nobody_home {
            phases.extend([
                Phase::Wait { ms: SEARCH_MS },
                Phase::Fail(Failure::new("PERSON_NOT_FOUND")),
            ]);
        } else {
            phases.extend([
                Phase::Stage("interaction.actionStarted"),
                Phase::Wait { ms: INTERACTION_MS },
                Phase::Stage("interaction.actionEnded"),
                Phase::Stage("interaction.returning"),
                Phase::Go(Place::Station),
                Phase::Stage("interaction.completed"),
            ]);
        }
        Ok(Plan { activity: Activity::Interaction, phases, result: physical("completed") })
    }

    pub(super) fn security_obstacles(&self) -> Vec<&str> {
        let mut reasons = self.panel.switched_on(&["privacy_mode", "home_lock"]);
        reasons.extend(self.faults.security_obstacles.iter().map(String::as_str));
        reasons
    }

    fn plan_patrol(&self) -> Result<Plan, Failure> {
        self.require_map()?;
        let reasons = self.security_obstacles();
        if !reasons.is_empty() {
            return Err(Failure::with("SECURITY_UNAVAILABLE", json!({ "reasons": reasons })));
        }
        let phases = vec![
            Phase::Wait { ms: ARMING_MS },
            Phase::Stage("security.started"),
            Phase::Release(physical("started")),
            Phase::Patrol,
        ];
        Ok(Plan { activity: Activity::Security, phases, result: Value::Null })
    }
}
