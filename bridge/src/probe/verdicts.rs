//! Judges each assumption that safety rests on, and each optional feature, by what a probe saw.

use serde_json::json;

use super::port::Port;
use super::reads::Reads;
use super::task::TriedTask;
use super::trial::{Move, Tried, Whereabouts};
use super::{Brief, CallSupport, Finding, Verdict};
use crate::context::Room;
use crate::contract::TaskState;
use crate::dialect::{Carrier, Said, TaskMessage};

type Judged = (Verdict, String);

fn pass(detail: impl Into<String>) -> Judged {
    (Verdict::Pass, detail.into())
}

fn fail(detail: impl Into<String>) -> Judged {
    (Verdict::Fail, detail.into())
}

fn lacking(detail: &str) -> Judged {
    (Verdict::Lacking, detail.into())
}

fn unknown(detail: impl Into<String>) -> Judged {
    (Verdict::Unknown, detail.into())
}

#[derive(PartialEq)]
pub struct Unechoed {
    pub carrier: Carrier,
    pub id: &'static str,
}

pub struct Judge<'a> {
    pub brief: &'a Brief,
    pub reads: &'a Reads,
    pub tried: Option<&'a Tried>,
    pub port: &'a Port,
}

impl Judge<'_> {
    pub fn findings(&self) -> Vec<Finding> {
        let judged = [
            ("calls", Some(self.calls())),
            ("task_states", self.task_states()),
            ("echoes_ids", Some(self.echo())),
            ("ends_with_event", self.ends_with_event()),
            ("keeps_ended_tasks", self.keeps_ended_tasks()),
            (
                "cancelled_means_stopped",
                self.tried.and_then(|it| cancelled_means_stopped(it.cancelled.as_ref()?)),
            ),
            (
                "completed_means_arrived",
                self.tried.and_then(|it| completed_means_arrived(it.arrival.as_ref()?)),
            ),
            ("idempotent_submit", self.idempotent_submit()),
            ("stop_method", self.tried.and_then(stop_method)),
            ("completed_area", self.tried.and_then(|it| completed_area(it.arrival.as_ref()?))),
            ("rooms", Some(self.rooms())),
            ("stop_button", Some(self.stop_button())),
            ("context_pushes", self.context_pushes()),
        ];
        let not_seen = if self.tried.is_some() {
            "the probe did not get this far"
        } else {
            "only probe --active can tell"
        };
        let finding = |(check, judged): (_, Option<Judged>)| {
            let (verdict, detail) = judged.unwrap_or_else(|| unknown(not_seen));
            Finding { check, verdict, detail }
        };
        judged.into_iter().map(finding).collect()
    }

    fn tasks(&self) -> impl Iterator<Item = &TriedTask> + Clone {
        self.tried.into_iter().flat_map(Tried::tasks)
    }

    fn calls(&self) -> Judged {
        let needed = ["getPlanningContext", "getTaskStatus", "listTasks"];
        let broken: Vec<_> = needed
            .into_iter()
            .filter(|call| self.reads.support[call] != CallSupport::Supported)
            .collect();
        match &broken[..] {
            [] => pass("the three reads that the bridge needs are answered"),
            _ => fail(format!("the bridge needs {}", broken.join(", "))),
        }
    }

    fn task_states(&self) -> Option<Judged> {
        let polled = self.tasks().filter_map(|task| task.status.as_ref()).map(|(_, status)| status);
        let all: Vec<_> = self.reads.tasks.iter().chain(polled).collect();
        let unreadable = all.iter().filter(|task| {
            task.ids.task_id.is_none() || task.said == Said::State(TaskState::Unknown)
        });
        match (unreadable.count(), all.len()) {
            (_, 0) => None,
            (0, count) => {
                Some(pass(format!("the id and the state of all {count} tasks can be read")))
            }
            (bad, count) => Some(fail(format!(
                "{bad} of {count} tasks have no id or no state that can be read; see [dialect.task]"
            ))),
        }
    }

    /// Each id that did not come back, and that the catalog expects there. `None` if no task can tell.
    pub fn unechoed(&self) -> Option<Vec<Unechoed>> {
        let (dialect, mut found, mut has_seen) = (self.brief.catalog.dialect(), Vec::new(), false);
        let listed = self.tried.and_then(|tried| tried.listed.as_ref()).into_iter().flatten();
        for task in self.tasks() {
            let entries = listed.clone().filter(|entry| task.is_named_by(&entry.ids));
            for message in
                task.events.iter().chain(task.status.iter().map(|(_, it)| it)).chain(entries)
            {
                let (sent, said) = (&task.submission, &message.ids);
                let carrier = match message.said {
                    Said::Event { .. } => Carrier::Event,
                    _ => Carrier::Task,
                };
                let ids = [
                    ("request_id", &said.request_id, &sent.request_id),
                    ("cloud_workflow_id", &said.cloud_workflow_id, &sent.cloud_workflow_id),
                    ("cloud_step_id", &said.cloud_step_id, &sent.cloud_step_id),
                ];
                for (id, said, sent) in ids {
                    let lack = Unechoed { carrier, id };
                    if said.as_ref() != Some(sent)
                        && !dialect.drops_id(carrier, id)
                        && !found.contains(&lack)
                    {
                        found.push(lack);
                    }
                }
                has_seen = true;
            }
        }
        has_seen.then_some(found)
    }

    /// By the probe's own tasks, or else by the bridge's earlier ones.
    pub fn echoes_ids(&self) -> Option<bool> {
        // Other apps' tasks have no cloud ids, so only a task with one of them can tell.
        let earlier = self.reads.tasks.iter().map(|task| &task.ids);
        let earlier =
            earlier.filter(|ids| ids.cloud_workflow_id.is_some() || ids.cloud_step_id.is_some());
        let earlier = earlier.map(|ids| ids.request_id.is_some()).chain(self.brief.known_echo);
        self.unechoed()
            .map(|lacks| lacks.is_empty())
            .or_else(|| earlier.reduce(|all, this| all && this))
    }

    fn echo(&self) -> Judged {
        let dialect = self.brief.catalog.dialect();
        if !dialect.echoes_ids || dialect.drops_id(Carrier::Task, "request_id") {
            return lacking(
                "as the catalog says; after a crash or a lost reply, a workflow is held",
            );
        }
        let advice = "map the ids, or say in the catalog that they are missing";
        match (
            self.unechoed().unwrap_or_default().first(),
            self.echoes_ids(),
            self.reads.tasks.len(),
        ) {
            (Some(Unechoed { carrier, id }), ..) => fail(format!(
                "{} does not echo {id}; {advice}",
                if *carrier == Carrier::Event { "an event" } else { "a listed task" }
            )),
            (_, Some(false), _) => {
                fail(format!("earlier tasks of the bridge lack its ids; {advice}"))
            }
            (_, Some(true), _) => pass("the ids come back as the catalog says"),
            (_, None, 0) => unknown("no task is listed"),
            (_, None, count) => unknown(format!(
                "none of {count} listed tasks has the bridge's ids; if one is the bridge's, they are not echoed"
            )),
        }
    }

    fn ends_with_event(&self) -> Option<Judged> {
        let was_left = |task: &TriedTask| task.end().is_none() && self.port.interruption.is_some();
        let mut tasks = self.tasks().filter(|task| !was_left(task));
        let count = tasks.clone().count();
        let Some(task) = tasks.find(|task| task.end_by_event.is_none()) else {
            return (count > 0).then(|| pass(format!("each of {count} tasks ended with an event")));
        };
        let cause = match (task.events.last().map(|event| &event.said), task.end()) {
            (Some(Said::Event { name, .. }), Some(_)) => {
                format!("its last event was {name:?}, which the catalog does not take for an end")
            }
            (_, Some(_)) if self.port.events.len() > task.first_event => {
                "no event has its task id and a name; see [dialect.event]".into()
            }
            (_, Some(_)) => "no event came".into(),
            (_, None) => {
                return Some(fail(format!(
                    "neither an event nor a poll showed the end of {}",
                    task.device_method()
                )));
            }
        };
        Some(fail(format!("a poll showed the end of {}, but {cause}", task.device_method())))
    }

    fn keeps_ended_tasks(&self) -> Option<Judged> {
        let mut ended = self.tasks().filter(|task| task.end().is_some()).peekable();
        let Some(listed) =
            self.tried.and_then(|tried| tried.listed.as_ref()).filter(|_| ended.peek().is_some())
        else {
            let has_ended =
                |task: &TaskMessage| matches!(task.said, Said::State(state) if state.is_final());
            return self
                .reads
                .tasks
                .iter()
                .any(has_ended)
                .then(|| pass("listTasks has ended tasks; for how long was not measured"));
        };
        Some(match ended.find(|task| !listed.iter().any(|entry| task.is_named_by(&entry.ids))) {
            Some(task) => {
                fail(format!("{} had left listTasks by the end of the probe", task.device_method()))
            }
            None => pass("all were still listed at the end; five minutes were not waited for"),
        })
    }

    fn idempotent_submit(&self) -> Option<Judged> {
        if self.reads.info.idempotent_submit != Some(true) {
            return Some(lacking(
                "not declared; a submission whose reply is lost is never sent again",
            ));
        }
        let tried = self.tried?;
        let (first, again) = (tried.speech.as_ref()?, tried.repeat.as_ref()?);
        let listed = tried.listed.iter().flatten().filter(|entry| first.is_named_by(&entry.ids));
        let starts =
            self.port.events.iter().filter_map(|raw| self.brief.catalog.dialect().read_event(raw));
        let is_start = |event: &TaskMessage| {
            first.is_named_by(&event.ids)
                && matches!(&event.said, Said::Event { name, .. } if self.brief.catalog.event_name(name) == "STARTED")
        };
        let has_run_again =
            starts.filter(is_start).count() > first.events.iter().filter(|it| is_start(it)).count();
        Some(match &again.task_id {
            Err(cause) => fail(format!("declared, but a repeated request_id {cause}")),
            _ if again.task_id != first.task_id || listed.count() > 1 || has_run_again => {
                fail("declared, but a repeated request_id started a second task")
            }
            _ => pass("a repeated request_id gave the first task"),
        })
    }

    fn rooms(&self) -> Judged {
        match self.reads.context.last_rooms().len() {
            0 => lacking("the context has no rooms that can be read, so room names go unchecked"),
            count => pass(format!("the map has {count} rooms")),
        }
    }

    fn stop_button(&self) -> Judged {
        const FIELD: &str = "task_manager.last_user_stop_ms";
        let dialect = self.brief.catalog.dialect();
        let is_missing = |it: &String| it.starts_with(FIELD) || it.starts_with("task_manager:");
        let is_absent = self.reads.support["getPlanningContext"] != CallSupport::Supported
            || [FIELD, "task_manager"].iter().any(|path| dialect.drops_from_context(path))
            || self.reads.context_differences.iter().any(is_missing);
        match self.reads.context.last_value(FIELD) {
            Some(_) => pass("the context has the time of the last press"),
            None if is_absent => {
                lacking("no last_user_stop_ms; a press between two steps goes unseen")
            }
            None => unknown("last_user_stop_ms is empty; press the button, and probe again"),
        }
    }

    fn context_pushes(&self) -> Option<Judged> {
        match self.tried.and_then(|tried| tried.arrival.as_ref()) {
            _ if self.port.has_had_push => Some(pass("a context was pushed")),
            Some(arrival) if arrival.task.end().is_some() => {
                Some(lacking("none came, so the context is asked for before each start"))
            }
            _ => None,
        }
    }
}

fn cancelled_means_stopped(Move { task, after, .. }: &Move) -> Option<Judged> {
    task.task_id.as_ref().ok()?;
    Some(match (task.end(), after.is_moving) {
        (None, _) => fail("the cancel was not confirmed in 10 s"),
        (Some(state), Some(true)) => {
            fail(format!("the robot was still moving half a second after {}", json!(state)))
        }
        (Some(TaskState::Completed), _) if after.is_in_room == Some(true) => {
            fail("the move went on to its end, though it was cancelled")
        }
        (_, Some(false)) => pass("the robot stood still when the cancel was confirmed"),
        (_, None) => {
            unknown("the context has no movement.moving; watch whether the robot has stopped")
        }
    })
}

fn completed_means_arrived(Move { task, after, .. }: &Move) -> Option<Judged> {
    task.end().filter(|state| *state == TaskState::Completed)?;
    let claim = task.end_by_event.as_ref().and_then(|end| end.result.was_physically_observed());
    let said = if claim == Some(true) {
        "physicalCompletionObserved was set"
    } else {
        "the move was called complete"
    };
    Some(match (after.is_moving, after.is_in_room) {
        (Some(true), _) => fail(format!("{said} while the robot was still moving")),
        (_, Some(false)) => fail(format!("{said}, but the robot is not in that room")),
        _ if task.polled_state() == Some(TaskState::Running) => {
            fail(format!("{said}, but its task still runs"))
        }
        _ if claim == Some(false) => {
            fail("physicalCompletionObserved was false, so the bridge would fail each move")
        }
        (_, Some(true)) => pass(format!("{said}, and the robot was in that room")),
        (_, None) => unknown("the context has no location; watch whether the robot has arrived"),
    })
}

fn completed_area(Move { task, room, .. }: &Move) -> Option<Judged> {
    let end = task.end_by_event.as_ref().filter(|end| end.news.state() == TaskState::Completed)?;
    Some(match end.result.area() {
        None => lacking("no completedAreaId, so a wrong room goes unnoticed"),
        Some(area) if Room::find(std::slice::from_ref(room), &area).is_some() => {
            pass("it names the room that was asked for")
        }
        Some(area) => {
            fail(format!("the move to room {:?} ended with completedAreaId {area:?}", room.id))
        }
    })
}

fn stop_method(tried: &Tried) -> Option<Judged> {
    let stop = tried.stop.as_ref()?;
    let name = stop.device_method();
    Some(match (&stop.task_id, stop.end(), tried.stopped.as_ref().map(|it| it.after)) {
        (Err(cause), ..) => fail(format!("{name} {cause}")),
        (_, end, _) if end != Some(TaskState::Completed) => {
            fail(format!("{name} did not complete"))
        }
        (.., Some(Whereabouts { is_moving: Some(true), .. })) => {
            fail(format!("the robot was still moving half a second after {name} completed"))
        }
        (.., Some(Whereabouts { is_in_room: Some(true), .. }))
            if tried.stopped.as_ref()?.task.end() == Some(TaskState::Completed) =>
        {
            fail(format!("the move went on to its end after {name}"))
        }
        (.., Some(Whereabouts { is_moving: Some(false), .. })) => {
            pass(format!("{name} stopped a move"))
        }
        _ => unknown(format!("{name} completed, but it was not seen to stop a move")),
    })
}
