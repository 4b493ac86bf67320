//! The script of an active probe. It only gathers facts, and `verdicts` judges them.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::Brief;
use super::port::{Interruption, Port};
use super::reads::Reads;
use super::task::TriedTask;
use crate::admission::{Mode, Rights};
use crate::catalog::{Capability, Catalog};
use crate::context::{Context, Room};
use crate::contract::{CallArgs, Fields, TaskState};
use crate::dialect::{Said, TaskMessage};

const ANNOUNCEMENT: &str = "연결 시험을 시작합니다. 로봇이 움직일 수 있어요.";
/// How far the context may lag behind an event.
const CONTEXT_LAG: Duration = Duration::from_millis(500);
/// How long a move may take to get going, and a stop to be confirmed.
const REACTION: Duration = Duration::from_secs(10);
const LOOK_EVERY: Duration = Duration::from_millis(100);

/// What an active probe is to do. It speaks, moves to one room, and is stopped twice on its way to another.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Trial {
    /// Those two rooms. Any that is not given is taken from the robot's map.
    pub rooms: Vec<String>,
}

/// All that was seen.
#[derive(Default)]
pub struct Tried {
    pub speech: Option<TriedTask>,
    /// The speech's submission once more, if DeviceAgent declares that to be safe.
    pub repeat: Option<TriedTask>,
    pub read: Option<TriedTask>,
    pub arrival: Option<Move>,
    pub cancelled: Option<Move>,
    /// The move during which the stop method was sent.
    pub stopped: Option<Move>,
    pub stop: Option<TriedTask>,
    /// `listTasks` at the very end.
    pub listed: Option<Vec<TaskMessage>>,
    pub list_body: Option<Value>,
    /// Why the rest was not run.
    pub cut_short: Option<String>,
}

pub struct Move {
    pub task: TriedTask,
    pub room: Room,
    /// What the context said once the task had ended.
    pub after: Whereabouts,
}

/// Each is `None` if the context does not say.
#[derive(Clone, Copy, Default)]
pub struct Whereabouts {
    pub is_moving: Option<bool>,
    pub is_in_room: Option<bool>,
}

impl Whereabouts {
    fn new(context: &Context, room: &Room) -> Self {
        let value = |path| context.value(path, context.received_at());
        let places = ["location.room_id", "location.room_name"].map(value);
        let is_it = |said: &Value| {
            let said = said.as_str().map_or_else(|| said.to_string(), str::to_owned);
            Room::find(std::slice::from_ref(room), &said).is_some()
        };
        Self {
            is_moving: value("movement.moving").and_then(Value::as_bool),
            is_in_room: places.into_iter().flatten().map(is_it).reduce(|one, other| one || other),
        }
    }
}

impl Tried {
    /// Each task that DeviceAgent gave an id.
    pub fn tasks(&self) -> impl Iterator<Item = &TriedTask> + Clone {
        let [arrival, cancelled] =
            [&self.arrival, &self.cancelled].map(|it| it.as_ref().map(|it| &it.task));
        let all =
            [self.speech.as_ref(), self.read.as_ref(), arrival, cancelled, self.stop.as_ref()];
        all.into_iter().flatten().filter(|task| task.task_id.is_ok())
    }
}

struct Script<'a> {
    port: &'a mut Port,
    reads: &'a Reads,
    rights: Rights<'a>,
    tried: Tried,
}

impl Trial {
    pub(super) async fn run(self, brief: &Brief, reads: &Reads, port: &mut Port) -> Tried {
        for (call, body) in reads.bodies.iter().filter(|(call, _)| **call != "listTasks") {
            port.note(call, body);
        }
        let rights = Rights { mode: brief.mode, disabled: &brief.disabled, restrictions: None };
        let mut script = Script { port, reads, rights, tried: Tried::default() };
        script.tried.cut_short = script.play(&self).await.err();
        if script.tried.arrival.is_some() {
            script.leave_robot_standing().await;
        }
        let Script { port, mut tried, .. } = script;
        if tried.speech.is_some() {
            tried.list_body = port.ask_quietly(CallArgs::ListTasks {}).await;
            tried.listed =
                port.catalog.dialect().read_task_list(&port.read(tried.list_body.as_ref()));
        }
        tried
    }

    fn choose_rooms(&self, context: &Context, catalog: &Catalog) -> Result<[Room; 2], String> {
        let mut map = context.last_rooms().to_vec();
        map.retain(|room| room.id != catalog.station_id() && !catalog.is_station(&room.name));
        let map = &map[..];
        let mut chosen = Vec::new();
        for name in &self.rooms {
            let unmapped = map.is_empty().then(|| Room { id: name.clone(), name: name.clone() });
            let room = Room::find(map, name).cloned().or(unmapped);
            chosen.push(room.ok_or_else(|| format!("the map has no one room called {name:?}"))?);
        }
        let (here, elsewhere): (Vec<_>, Vec<_>) =
            map.iter().partition(|room| Whereabouts::new(context, room).is_in_room == Some(true));
        let others: Vec<_> =
            elsewhere.into_iter().chain(here).filter(|it| !chosen.contains(it)).cloned().collect();
        match &[chosen, others].concat()[..] {
            [first, second, ..] if first != second && self.rooms.len() <= 2 => {
                Ok([first.clone(), second.clone()])
            }
            _ => Err("it needs two different rooms, from the map or by name".to_owned()),
        }
    }
}

impl Script<'_> {
    async fn play(&mut self, trial: &Trial) -> Result<(), String> {
        if self.rights.mode == Mode::Shadow {
            return Err("policy.mode is shadow, in which nothing is submitted".into());
        }
        self.port.check()?;
        if is_busy(self.reads) {
            return Err("the robot is busy; try again when it is idle".into());
        }
        self.speak_and_read().await?;
        if self.rights.mode != Mode::Full {
            return Err("it moves the robot only if policy.mode is full".into());
        }
        let mut map = self.reads.context.last_rooms().to_vec();
        let [first, second] = trial.choose_rooms(&self.reads.context, &self.port.catalog)?;
        map.retain(|room| *room == first || *room == second);
        self.arrive(first, &map).await?;
        self.cancel_on_the_way(second.clone(), &map).await?;
        self.stop_on_the_way(second, &map).await
    }

    /// The robot moves only once the probe has shown that it can follow a task to its end.
    async fn speak_and_read(&mut self) -> Result<(), String> {
        let mut speech = self.submit("speak", json!({"text": ANNOUNCEMENT}), &[]).await?;
        self.finish(&mut speech).await;
        let speech = self.tried.speech.insert(speech);
        if speech.end().is_none() {
            let cause = speech
                .task_id
                .as_ref()
                .err()
                .map_or("could not be followed to its end", String::as_str);
            return Err(format!("{} {cause}, so the robot was not moved", speech.device_method()));
        }
        if self.reads.info.idempotent_submit == Some(true) && self.port.interruption.is_none() {
            let again =
                TriedTask::submit_as(self.port, &speech.capability, speech.submission.clone());
            self.tried.repeat = Some(again.await);
        }
        if self.capability("get_battery").is_ok() {
            let mut read = self.submit("get_battery", json!({}), &[]).await?;
            self.finish(&mut read).await;
            self.tried.read = Some(read);
        }
        Ok(())
    }

    async fn arrive(&mut self, room: Room, map: &[Room]) -> Result<(), String> {
        let mut task = self.submit("move", json!({"position": room.name}), map).await?;
        self.finish(&mut task).await;
        let after = self.look_after(&mut task, &room, true).await;
        let Move { task, .. } = self.tried.arrival.insert(Move { task, room, after });
        let cause = match (&task.task_id, task.end()) {
            (Err(cause), _) => cause.clone(),
            _ if self.port.interruption.is_some() => return self.port.check(),
            (_, Some(TaskState::Completed)) if after.is_moving == Some(true) => {
                "left the robot moving".into()
            }
            (_, Some(TaskState::Completed)) => return Ok(()),
            (_, Some(state)) => format!("ended as {}", json!(state)),
            (_, None) => "could not be followed to its end".into(),
        };
        Err(format!("{} {cause}, so no second move was made", task.device_method()))
    }

    /// Submits a move, and waits until the robot is under way.
    async fn set_off(&mut self, room: &Room, map: &[Room]) -> Result<TriedTask, String> {
        let mut task = self.submit("move", json!({"position": room.name}), map).await?;
        let give_up_at = Instant::now() + REACTION;
        while task.task_id.is_ok() && task.end().is_none() && self.port.interruption.is_none() {
            task.follow(self.port, LOOK_EVERY, false).await;
            task.poll(self.port).await;
            let is_moving = Whereabouts::new(&self.port.context().await, room).is_moving;
            let has_begun = is_moving.unwrap_or(task.polled_state() == Some(TaskState::Running));
            if has_begun || Instant::now() >= give_up_at {
                break;
            }
        }
        Ok(task)
    }

    /// An error unless the move was under way, and so could show anything.
    fn check_under_way(&self, task: &TriedTask) -> Result<(), String> {
        self.port.check()?;
        match (&task.task_id, task.end()) {
            (Err(cause), _) => Err(format!("a later {} {cause}", task.device_method())),
            (_, Some(_)) => {
                Err(format!("a later {} ended before it could be stopped", task.device_method()))
            }
            _ => Ok(()),
        }
    }

    async fn cancel_on_the_way(&mut self, room: Room, map: &[Room]) -> Result<(), String> {
        let mut task = self.set_off(&room, map).await?;
        let was_under_way = self.check_under_way(&task);
        cancel(&mut task, self.port).await;
        let after = self.look_after(&mut task, &room, false).await;
        let has_stopped = task.end().is_some() && after.is_moving != Some(true);
        self.tried.cancelled = Some(Move { task, room, after });
        was_under_way?;
        has_stopped.then_some(()).ok_or_else(|| "the cancel did not stop the robot".to_owned())
    }

    /// The stop method is what follows every cancel that does not work.
    async fn stop_on_the_way(&mut self, room: Room, map: &[Room]) -> Result<(), String> {
        let mut task = self.set_off(&room, map).await?;
        let was_under_way = self.check_under_way(&task);
        let mut after = Whereabouts::default();
        if was_under_way.is_ok() {
            self.send_stop_method().await;
            self.port.pause(CONTEXT_LAG).await;
            after = Whereabouts::new(&self.port.context().await, &room);
            task.read_events(self.port);
            task.poll(self.port).await;
        }
        self.tried.stopped = Some(Move { task, room, after });
        was_under_way
    }

    async fn send_stop_method(&mut self) {
        if let Ok(capability) = self.capability("stop_movement") {
            let mut stop = TriedTask::submit(self.port, &capability, &Fields::new(), &[]).await;
            stop.follow(self.port, REACTION, true).await;
            stop.poll(self.port).await;
            self.tried.stop = Some(stop);
        }
    }

    /// Whatever went wrong, no move of the probe's goes on.
    async fn leave_robot_standing(&mut self) {
        let Tried { arrival, cancelled, stopped, .. } = &mut self.tried;
        let mut has_stopped = true;
        for Move { task, .. } in [arrival, cancelled, stopped].into_iter().flatten() {
            cancel(task, self.port).await;
            has_stopped &= task.end().is_some();
        }
        // The stop method would also end what a workflow has started.
        let gives_way = has_stopped && self.port.interruption == Some(Interruption::Workflow);
        if self.tried.stop.is_none() && !gives_way {
            self.send_stop_method().await;
        }
    }

    fn capability(&self, name: &str) -> Result<Arc<Capability>, String> {
        let found = self.port.catalog.resolve(name, &Fields::new());
        let found = found.map_err(|rejection| rejection.detail.to_string())?;
        let is_allowed = self.rights.allow(found);
        is_allowed.then(|| found.clone()).ok_or_else(|| format!("{name} is in policy.disabled"))
    }

    async fn submit(
        &mut self,
        name: &str,
        params: Value,
        map: &[Room],
    ) -> Result<TriedTask, String> {
        let capability = self.capability(name)?;
        let context = self.port.context().await;
        self.port.check()?;
        if self.was_stopped_by_someone(&context) {
            return Err("someone stopped the robot".into());
        }
        let params = params.as_object().cloned().unwrap_or_default();
        Ok(TriedTask::submit(self.port, &capability, &params, map).await)
    }

    fn was_stopped_by_someone(&self, context: &Context) -> bool {
        const BUTTON: &str = "task_manager.last_user_stop_ms";
        let catalog = &self.port.catalog;
        let is_stop = |event: TaskMessage| {
            let uses = event.method.map(|method| catalog.uses_of(&method, event.params.as_ref()));
            uses.is_some_and(|uses| uses.iter().any(|used| used.stops.is_some()))
        };
        context
            .last_value(BUTTON)
            .is_some_and(|at| Some(at) != self.reads.context.last_value(BUTTON))
            || self
                .port
                .events
                .iter()
                .filter_map(|raw| catalog.dialect().read_event(raw))
                .any(is_stop)
    }

    async fn finish(&mut self, task: &mut TriedTask) {
        task.follow(self.port, Duration::from_millis(task.capability.timeout_ms), false).await;
        task.poll(self.port).await;
    }

    /// Looks a second time only if the first contradicts the task's end.
    async fn look_after(
        &mut self,
        task: &mut TriedTask,
        room: &Room,
        should_be_there: bool,
    ) -> Whereabouts {
        if task.end().is_none() {
            return Whereabouts::default();
        }
        let mut seen = Whereabouts::new(&self.port.context().await, room);
        let is_still_running = task.polled_state() == Some(TaskState::Running);
        if is_still_running
            || seen.is_moving == Some(true)
            || (should_be_there && seen.is_in_room == Some(false))
        {
            self.port.pause(CONTEXT_LAG).await;
            seen = Whereabouts::new(&self.port.context().await, room);
            task.poll(self.port).await;
        }
        self.port
            .note("context", &json!({"moving": seen.is_moving, "in_the_room": seen.is_in_room}));
        seen
    }
}

async fn cancel(task: &mut TriedTask, port: &mut Port) {
    // After a lost connection the id may be another task's.
    let is_id_good = port.interruption != Some(Interruption::Disconnected);
    if let (Ok(task_id), None, true) = (task.task_id.clone(), task.end(), is_id_good) {
        port.ask(CallArgs::CancelTask { task_id }, true).await;
        task.follow(port, REACTION, true).await;
        task.poll(port).await;
    }
}

fn is_busy(reads: &Reads) -> bool {
    let flags = ["task_manager.busy", "movement.moving", "cleaning.running", "security.running"];
    let is_under_way = |task: &TaskMessage| {
        use TaskState::{Blocked, Paused, Queued, Running};
        matches!(task.said, Said::State(Queued | Running | Paused | Blocked))
    };
    flags.iter().any(|path| reads.context.last_value(path) == Some(&Value::Bool(true)))
        || reads.tasks.iter().any(is_under_way)
}
