//! Tasks, and how their changes become events.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use serde_json::Value;

use crate::{
    Cause, Deed, Event, EventName, Failure, Flaw, Simulator, TaskRef, TaskState, TaskView,
    action::Action, native::Workflow, registry::Queue,
};

/// Unlike a task id, never reused, and given to the steps of a native workflow too.
pub(crate) type Key = u64;

#[derive(Clone)]
pub(crate) enum Work {
    Method { action: Action, queue: Option<Queue> },
    Workflow(Workflow),
}

pub(crate) struct Task {
    pub name: Arc<TaskRef>,
    pub work: Work,
    pub state: TaskState,
    pub parent: Option<Key>,
    pub run_at_wall_ms: Option<u64>,
    /// When work that does not use the body is done.
    pub done_at: Option<u64>,
    pub timeout_left_ms: Option<u64>,
    pub timeout_at: Option<u64>,
    pub blocked_by: Option<Failure>,
}

impl Task {
    pub fn new(name: TaskRef, work: Work) -> Self {
        Self {
            name: Arc::new(name),
            work,
            state: TaskState::Queued,
            parent: None,
            run_at_wall_ms: None,
            done_at: None,
            timeout_left_ms: None,
            timeout_at: None,
            blocked_by: None,
        }
    }

    pub fn queue(&self) -> Option<Queue> {
        match self.work {
            Work::Method { queue, .. } => queue,
            Work::Workflow(_) => None,
        }
    }

    pub fn needs_body(&self) -> bool {
        match &self.work {
            Work::Method { action, .. } => action.needs_body(),
            Work::Workflow(workflow) => workflow.needs_body(),
        }
    }

    /// The time-out counts only while the task runs.
    pub fn enter(&mut self, state: TaskState, now: u64) {
        self.state = state;
        if let Some(at) = self.timeout_at.take() {
            self.timeout_left_ms = Some(at.saturating_sub(now));
        }
        if state == TaskState::Running {
            self.timeout_at = self.timeout_left_ms.map(|left| now.saturating_add(left));
        }
    }

    fn view(&self) -> TaskView {
        let failure = self.blocked_by.clone();
        TaskView { task: self.name.clone(), state: self.state, result: None, failure }
    }
}

#[derive(Clone)]
pub(crate) enum Ending {
    Completed(Value),
    Failed(Failure),
    Cancelled,
}

impl From<Result<Value, Failure>> for Ending {
    fn from(result: Result<Value, Failure>) -> Self {
        result.map_or_else(Self::Failed, Self::Completed)
    }
}

/// All that DeviceAgent loses when it restarts.
#[derive(Default)]
pub(crate) struct Tasks {
    pub live: BTreeMap<Key, Task>,
    pub ended: VecDeque<TaskView>,
    pub ids_given: u64,
    pub id_by_request: BTreeMap<String, String>,
    pub request_order: VecDeque<String>,
}

impl Tasks {
    pub fn roots(&self) -> impl Iterator<Item = (Key, &Task)> {
        self.live.iter().filter(|(_, task)| task.parent.is_none()).map(|(key, task)| (*key, task))
    }

    pub fn views(&self) -> Vec<TaskView> {
        self.ended.iter().cloned().chain(self.roots().map(|(_, task)| task.view())).collect()
    }

    pub fn view(&self, task_id: &str) -> Option<TaskView> {
        let live = self.roots().find(|(_, task)| task.name.task_id == task_id);
        live.map(|(_, task)| task.view())
            .or_else(|| self.ended.iter().rfind(|view| view.task.task_id == task_id).cloned())
    }

    pub fn keys_where(&self, wanted: impl Fn(&Task) -> bool) -> Vec<Key> {
        self.live.iter().filter(|(_, task)| wanted(task)).map(|(key, _)| *key).collect()
    }
}

impl Simulator {
    pub(crate) fn progress(&mut self, key: Key, stage: Option<&'static str>) {
        if let Some(task) = self.tasks.live.get(&key)
            && (stage.is_some() || self.home.agent.noise)
        {
            self.events.push(Event { stage, ..Event::new(EventName::Progress, &task.name) });
        }
    }

    /// Pauses, blocks or resumes a task, and the native workflow that it is a step of.
    pub(crate) fn set_state(&mut self, key: Key, state: TaskState, blocked_by: Option<Failure>) {
        let Some(task) = self.tasks.live.get(&key).filter(|task| task.state != state) else {
            return;
        };
        let name = match state {
            TaskState::Paused => EventName::Paused,
            TaskState::Blocked => EventName::Blocked,
            _ => EventName::Resumed,
        };
        self.events.push(Event { failure: blocked_by.clone(), ..Event::new(name, &task.name) });
        for key in [Some(key), task.parent].into_iter().flatten() {
            if let Some(task) = self.tasks.live.get_mut(&key) {
                task.enter(state, self.clock.now);
                task.blocked_by = blocked_by.clone();
            }
        }
    }

    /// Ends a task together with whatever the body does for it.
    pub(crate) fn abort(&mut self, key: Key, ending: Ending, cause: Cause) {
        if self.body.job.as_ref().is_some_and(|job| job.task == Some(key) || job.root == key) {
            self.drop_job(cause);
        }
        self.finish(key, ending);
    }

    pub(crate) fn finish(&mut self, key: Key, mut ending: Ending) {
        if let Ending::Completed(Value::Object(result)) = &mut ending
            && let Some(task) = self.tasks.live.get(&key).filter(|task| task.parent.is_none())
            && let Some(said) = self.faults.misreport_next.remove(task.name.method)
        {
            result.extend(said);
            result.retain(|_, value| !value.is_null());
        }
        let Some(task) = self.tasks.live.remove(&key) else { return };
        if matches!(task.work, Work::Workflow(_)) {
            for step in self.tasks.keys_where(|step| step.parent == Some(key)) {
                self.abort(step, Ending::Cancelled, Cause::Cancelled);
            }
        }
        self.close_app(key);
        let (state, name, result, failure) = match ending.clone() {
            Ending::Completed(result) => {
                (TaskState::Completed, EventName::Completed, Some(result), None)
            }
            Ending::Failed(failure) => (TaskState::Failed, EventName::Failed, None, Some(failure)),
            Ending::Cancelled => (TaskState::Cancelled, EventName::Cancelled, None, None),
        };
        let reason_code = failure.as_ref().map(|failure| failure.reason_code.clone());
        self.record(Deed::Ended { task: task.name.clone(), state, reason_code });
        if let Some(parent) = task.parent {
            return self.step_ended(parent, &task.name, ending);
        }
        let event = Event::new(name, &task.name);
        let is_read = matches!(task.work, Work::Method { action: Action::Read(_), .. });
        if !(is_read && self.home.agent.has(Flaw::SilentReads)) {
            self.events.push(Event { result: result.clone(), failure: failure.clone(), ..event });
        }
        self.tasks.ended.push_back(TaskView { task: task.name, state, result, failure });
        if self.tasks.ended.len() > self.home.agent.recent_tasks {
            self.tasks.ended.pop_front();
        }
    }
}
