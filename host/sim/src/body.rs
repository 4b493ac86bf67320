//! The one body. Whatever uses it is a job: a list of phases that it works through.

use std::{collections::VecDeque, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    Cause, Deed, Event, EventName, Failure, Home, Point, Simulator, TaskRef, TaskState,
    happening::Faults,
    home::STATION_NAME,
    task::{Ending, Key},
};

const DOCKING_MS: u64 = 3_000;
const TURN_MS_PER_DEGREE: u64 = 20;
const PATROL_LOOK_MS: u64 = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    Movement,
    Cleaning,
    Interaction,
    Security,
}

/// Rooms are never taken out of the home, only out of the map, so an index stays true.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Area {
    Corridor,
    Room(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Place {
    Station,
    Room(usize),
}

#[derive(Clone, Debug)]
pub(crate) enum Phase {
    /// Becomes the legs of a route when its turn comes.
    Go(Place),
    Leg {
        to: Point,
        through: Area,
    },
    Dock,
    Arrive(Place),
    Turn {
        degrees: i16,
    },
    Purify {
        ms: u64,
    },
    Wait {
        ms: u64,
    },
    Stage(&'static str),
    /// Completes the task; the job goes on without one.
    Release(Value),
    Fail(Failure),
    /// Becomes one round of the rooms, and itself again.
    Patrol,
}

impl Phase {
    /// A blocked room can still be crossed and left by a robot that is in it. The corridor cannot.
    fn is_barred(&self, from: Area, faults: &Faults) -> bool {
        let Self::Leg { through, .. } = self else { return false };
        faults.blocked.contains(through) && (*through != from || from == Area::Corridor)
    }

    pub fn moves(&self) -> bool {
        matches!(self, Self::Leg { .. } | Self::Dock | Self::Turn { .. })
    }
}

pub(crate) struct Current {
    pub phase: Phase,
    since: u64,
    until: u64,
}

pub(crate) struct Job {
    pub activity: Activity,
    /// The task that waits for this job, if one still does.
    pub task: Option<Key>,
    /// The task that began it, or that task's native workflow.
    pub root: Key,
    pub by: Arc<TaskRef>,
    pub plan: VecDeque<Phase>,
    pub result: Value,
    pub current: Option<Current>,
    pub target: Option<Place>,
    pub paused: bool,
    pub blocked: bool,
    /// Past `cleaning.started` or its like.
    pub under_way: bool,
}

pub(crate) struct Body {
    /// Where the current leg began; see [`Body::position`].
    pub anchor: Point,
    pub area: Area,
    pub heading: f64,
    pub on_station: bool,
    pub moving: bool,
    pub battery: f64,
    pub job: Option<Job>,
}

impl Home {
    /// The room that holds the station, which `check` has made sure of.
    pub(crate) fn station_room(&self) -> usize {
        self.rooms.iter().position(|room| room.rect.contains(self.station)).unwrap_or(0)
    }

    pub(crate) fn area_name(&self, area: Area) -> &str {
        match area {
            Area::Corridor => &self.corridor.name,
            Area::Room(room) => &self.rooms[room].name,
        }
    }

    pub(crate) fn place_name(&self, place: Place) -> &str {
        match place {
            Place::Station => STATION_NAME,
            Place::Room(room) => &self.rooms[room].name,
        }
    }

    fn route(&self, from: Point, from_area: Area, place: Place) -> Vec<Phase> {
        let (room, goal) = match place {
            Place::Station => (self.station_room(), self.station),
            Place::Room(room) => (room, self.rooms[room].rect.centre()),
        };
        let corridor = self.corridor.rect;
        let door = |room: usize| corridor.nearest(self.rooms[room].rect.centre());
        let mut legs = Vec::new();
        if from_area != Area::Room(room) {
            let mut entry = from;
            if let Area::Room(leaving) = from_area {
                entry = door(leaving);
                legs.push((entry, from_area));
            }
            let stops = [corridor.lane(entry), corridor.lane(door(room)), door(room)];
            legs.extend(stops.map(|to| (to, Area::Corridor)));
        }
        legs.push((goal, Area::Room(room)));
        legs.into_iter().map(|(to, through)| Phase::Leg { to, through }).collect()
    }
}

impl Body {
    pub fn docked(home: &Home) -> Self {
        Self {
            anchor: home.station,
            area: Area::Room(home.station_room()),
            heading: 0.0,
            on_station: true,
            moving: false,
            battery: home.battery_percent.into(),
            job: None,
        }
    }

    fn current(&self) -> Option<&Current> {
        self.job.as_ref()?.current.as_ref()
    }

    pub fn deadline(&self) -> Option<u64> {
        self.current().map(|current| current.until)
    }

    pub fn is_purifying(&self) -> bool {
        self.current().is_some_and(|current| matches!(current.phase, Phase::Purify { .. }))
    }

    pub fn job_of(&self, activity: Activity) -> Option<&Job> {
        self.job.as_ref().filter(|job| job.activity == activity)
    }

    pub fn position(&self, now: u64) -> Point {
        match self.current() {
            Some(Current { phase: Phase::Leg { to, .. }, since, until }) => {
                self.anchor.toward(*to, (now - since) as f64 / (until - since) as f64)
            }
            _ => self.anchor,
        }
    }
}

impl Simulator {
    /// Ends or begins one phase. False when the body has nothing to do at this instant.
    pub(crate) fn step_body(&mut self) -> bool {
        let now = self.clock.now;
        let Some(job) = self.body.job.as_mut().filter(|job| !job.paused) else { return false };
        if job.current.is_some() {
            let Some(done) = job.current.take_if(|current| current.until <= now) else {
                return false;
            };
            self.end_phase(&done.phase);
        } else if job.plan.front().is_some_and(|next| next.is_barred(self.body.area, &self.faults))
        {
            return self.block();
        } else if let Some(phase) = job.plan.pop_front() {
            if std::mem::take(&mut job.blocked)
                && let Some(task) = job.task
            {
                self.set_state(task, TaskState::Running, None);
            }
            self.begin_phase(phase);
        } else {
            let result = job.result.take();
            self.end_job(Ending::Completed(result), Cause::Finished);
        }
        true
    }

    fn begin_phase(&mut self, phase: Phase) {
        let Some(job) = &mut self.body.job else { return };
        let (task, by) = (job.task, job.by.clone());
        let mut next = Vec::new();
        match phase {
            Phase::Go(Place::Station) if self.body.on_station => {}
            Phase::Go(place) => {
                job.target = Some(place);
                next = self.home.route(self.body.anchor, self.body.area, place);
                next.extend((place == Place::Station).then_some(Phase::Dock));
                next.push(Phase::Arrive(place));
            }
            Phase::Patrol => {
                let rooms = self.home.rooms.iter().enumerate().filter(|(_, room)| room.mapped);
                let look = Phase::Wait { ms: PATROL_LOOK_MS };
                next.extend(rooms.flat_map(|(at, _)| [Phase::Go(Place::Room(at)), look.clone()]));
                next.extend([look, Phase::Patrol]);
            }
            Phase::Leg { to, through } => {
                let from = self.body.anchor;
                let ms = (from.distance(to) / self.home.metres_per_second * 1000.0).round() as u64;
                self.body.area = through;
                if ms > 0 {
                    self.body.heading =
                        (to.y - from.y).atan2(to.x - from.x).to_degrees().rem_euclid(360.0);
                    self.run_for(phase, ms);
                }
            }
            Phase::Dock => {
                if self.home.agent.speaks_sources() {
                    task.into_iter().for_each(|task| self.progress(task, Some("movement.arrived")));
                }
                self.run_for(phase, DOCKING_MS);
            }
            Phase::Turn { degrees } => {
                self.run_for(phase, u64::from(degrees.unsigned_abs()) * TURN_MS_PER_DEGREE);
            }
            Phase::Wait { ms } => self.run_for(phase, ms),
            Phase::Purify { ms } => {
                let room = self.home.area_name(self.body.area).to_owned();
                self.record(Deed::Purifying { room, task: by });
                self.run_for(phase, ms);
            }
            Phase::Arrive(place) => {
                job.target = None;
                self.body.on_station = place == Place::Station;
                if std::mem::take(&mut self.body.moving) {
                    let at = self.home.place_name(place).to_owned();
                    self.record(Deed::Arrived { at, task: by });
                    self.sample();
                }
            }
            Phase::Stage(stage) => {
                job.under_way = true;
                task.into_iter().for_each(|task| self.progress(task, Some(stage)));
            }
            Phase::Release(result) => {
                job.under_way = true;
                if let Some(task) = job.task.take() {
                    self.finish(task, Ending::Completed(result));
                }
            }
            Phase::Fail(failure) => self.end_job(Ending::Failed(failure), Cause::Failed),
        }
        if let Some(job) = &mut self.body.job {
            next.into_iter().rev().for_each(|phase| job.plan.push_front(phase));
        }
    }

    fn run_for(&mut self, phase: Phase, ms: u64) {
        let now = self.clock.now;
        let Some(job) = &mut self.body.job else { return };
        let departs = phase.moves() && !self.body.moving;
        job.current = Some(Current { phase, since: now, until: now.saturating_add(ms) });
        if departs {
            (self.body.moving, self.body.on_station) = (true, false);
            let to = job.target.map(|place| self.home.place_name(place).to_owned());
            let (task, by) = (job.task, job.by.clone());
            self.record(Deed::Departed { to, task: by });
            task.into_iter().for_each(|task| self.progress(task, None));
        }
    }

    fn end_phase(&mut self, phase: &Phase) {
        match phase {
            Phase::Leg { to, .. } => self.body.anchor = *to,
            Phase::Turn { degrees } => {
                self.body.heading = (self.body.heading + f64::from(*degrees)).rem_euclid(360.0);
            }
            Phase::Dock if self.faults.docking_fails => {
                self.end_job(Ending::Failed(Failure::new("DOCKING_FAILED")), Cause::Failed);
            }
            _ => {}
        }
    }

    pub(crate) fn halt_if_barred(&mut self) {
        if self.body.current().is_some_and(|it| it.phase.is_barred(self.body.area, &self.faults)) {
            self.block();
        }
    }

    /// False if the job was blocked already.
    fn block(&mut self) -> bool {
        let Some(job) = self.body.job.as_mut().filter(|job| !job.blocked) else { return false };
        job.blocked = true;
        let task = job.task;
        let params = json!({
            "target_room": job.target.map(|place| self.home.place_name(place)),
            "blocked_area": self.home.corridor.name,
            "costmap_cell": self.body.anchor,
        });
        self.halt();
        if let Some(task) = task {
            self.set_state(task, TaskState::Blocked, Some(Failure::with("PATH_BLOCKED", params)));
        }
        true
    }

    /// Stands still here, and puts what is left of the current phase back in the plan.
    pub(crate) fn halt(&mut self) {
        let now = self.clock.now;
        self.body.anchor = self.body.position(now);
        let Some(job) = &mut self.body.job else { return };
        if let Some(Current { mut phase, until, .. }) = job.current.take() {
            if let Phase::Purify { ms } | Phase::Wait { ms } = &mut phase {
                *ms = until.saturating_sub(now);
            }
            job.plan.push_front(phase);
        }
        if std::mem::take(&mut self.body.moving) {
            let (at, task) = (self.home.area_name(self.body.area).to_owned(), job.by.clone());
            self.record(Deed::Halted { at, task });
        }
    }

    /// Ends the job, and gives the task that waited for it.
    pub(crate) fn drop_job(&mut self, cause: Cause) -> Option<Key> {
        self.halt();
        let job = self.body.job.take()?;
        if self.home.agent.speaks_sources()
            && job.activity == Activity::Cleaning
            && job.task.is_none()
        {
            self.tell_of_cleanings_end(&job, cause);
        }
        self.record(Deed::ActivityEnded { activity: job.activity, cause, task: job.by });
        job.task
    }

    /// With another event of the task that began it.
    fn tell_of_cleanings_end(&mut self, job: &Job, cause: Cause) {
        let outcome = match cause {
            Cause::Finished => "finished",
            Cause::Failed => "failed",
            _ => "stopped",
        };
        let result = Some(json!({ "physicalCompletionObserved": true, "outcome": outcome }));
        let event = Event::new(EventName::Progress, &job.by);
        self.events.push(Event { stage: Some("cleaning.stopped"), result, ..event });
    }

    pub(crate) fn end_job(&mut self, ending: Ending, cause: Cause) {
        if let Some(task) = self.drop_job(cause) {
            self.finish(task, ending);
        }
    }
}
