//! When a task may start, and the timers that end it.

use crate::{
    Activity, Cause, Deed, Event, EventName, Failure, Simulator, TaskState,
    action::Verb,
    registry::{self, Queue},
    task::{Ending, Key, Task, Work},
};

impl Simulator {
    pub(crate) fn plan_method(
        &self,
        method: &str,
        params: &serde_json::Value,
    ) -> Result<(&'static str, Work), Failure> {
        let (name, queue) = registry::find(method)
            .filter(|(name, _)| self.has_method(name))
            .ok_or_else(|| Failure::new("UNSUPPORTED"))?;
        let action = crate::action::Action::parse(name, params)?;
        // A control must not wait behind the task that it controls.
        let queue = match action.verb() {
            Some((Verb::Stop | Verb::Pause | Verb::Resume, _)) => None,
            Some((Verb::Return, _)) => Some(Queue::Movement),
            Some((Verb::Start, _)) | None => queue,
        };
        Ok((name, Work::Method { action, queue }))
    }

    pub(crate) fn has_method(&self, name: &str) -> bool {
        !self.home.agent.without_methods.iter().any(|missing| missing == name)
    }

    pub(crate) fn enqueue(&mut self, task: Task) {
        if self.home.agent.noise && task.parent.is_none() {
            if task.state == TaskState::Scheduled {
                self.events.push(Event::new(EventName::Scheduled, &task.name));
            } else if task.queue().is_some() {
                self.events.push(Event::new(EventName::Queued, &task.name));
            }
        }
        self.keys_given += 1;
        self.tasks.live.insert(self.keys_given, task);
    }

    pub(crate) fn task_deadline(&self, task: &Task) -> Option<u64> {
        let next_step = match &task.work {
            Work::Workflow(workflow) => workflow.next_start(),
            Work::Method { .. } => None,
        };
        let run_at = task.run_at_wall_ms.map(|wall| self.clock.when_wall_reads(wall));
        [run_at, task.done_at, task.timeout_at, next_step].into_iter().flatten().min()
    }

    /// Handles one timer that is due or starts one task. False when there is nothing to do.
    pub(crate) fn step_tasks(&mut self) -> bool {
        let now = self.clock.now;
        if let Some(key) =
            self.first_task(|task| self.task_deadline(task).is_some_and(|at| at <= now))
        {
            self.wake(key);
        } else if let Some(key) = self.next_to_start() {
            self.start(key);
        } else {
            return false;
        }
        true
    }

    fn first_task(&self, wanted: impl Fn(&Task) -> bool) -> Option<Key> {
        self.tasks.live.iter().find(|(_, task)| wanted(task)).map(|(key, _)| *key)
    }

    fn wake(&mut self, key: Key) {
        let now = self.clock.now;
        let Some(task) = self.tasks.live.get_mut(&key) else { return };
        if task.run_at_wall_ms.take().is_some() {
            task.state = TaskState::Queued;
        } else if task.done_at.take_if(|at| *at <= now).is_some() {
            self.complete_in_place(key);
        } else if task.timeout_at.is_some_and(|at| at <= now) {
            self.abort(key, Ending::Failed(Failure::new("TIMEOUT")), Cause::Failed);
        } else {
            self.queue_due_steps(key);
        }
    }

    fn next_to_start(&self) -> Option<Key> {
        let mut busy = [false; registry::QUEUED.len()];
        for task in self.tasks.live.values().filter(|task| task.state.is_active()) {
            if let Some(queue) = task.queue() {
                busy[queue as usize] = true;
            }
        }
        self.first_task(|task| {
            task.state == TaskState::Queued
                && task
                    .queue()
                    .is_none_or(|queue| !busy[queue as usize] && self.body_free_for(task))
        })
    }

    /// Cleaning gives way to any task, and a patrol refuses it. The others make it wait.
    fn body_free_for(&self, task: &Task) -> bool {
        let (Work::Method { action, .. }, Some(job)) = (&task.work, &self.body.job) else {
            return true;
        };
        !action.needs_body()
            || matches!(job.activity, Activity::Cleaning | Activity::Security)
            || action.verb() == Some((Verb::Return, job.activity))
    }

    fn start(&mut self, key: Key) {
        let now = self.clock.now;
        let Some(task) = self.tasks.live.get_mut(&key) else { return };
        task.enter(TaskState::Running, now);
        let action = match &mut task.work {
            Work::Method { action, .. } => Some(action.clone()),
            Work::Workflow(workflow) => {
                workflow.open_steps(now);
                None
            }
        };
        let name = task.name.clone();
        let event = match task.parent {
            Some(_) => EventName::WorkflowStepStarted,
            None => EventName::Started,
        };
        self.events.push(Event::new(event, &name));
        self.record(Deed::Started { task: name.clone() });

        if let Some(failure) = self.faults.fail_next.remove(name.method) {
            self.finish(key, Ending::Failed(failure));
        } else if !self.faults.hang_next.remove(name.method)
            && let Some(action) = action
            && let Err(failure) = self.execute(key, action)
        {
            self.finish(key, Ending::Failed(failure));
        }
    }
}
