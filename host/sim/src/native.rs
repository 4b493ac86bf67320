//! Native workflows: DeviceAgent runs the steps itself, under one task id.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    Cause, Event, EventName, Failure, Simulator, TaskRef,
    task::{Ending, Key, Task, Work},
};

#[derive(Deserialize)]
pub(crate) struct StepRequest {
    step_id: String,
    #[serde(rename = "taskMethod")]
    method: String,
    #[serde(default)]
    params: Value,
    depends_on: Option<Vec<String>>,
    #[serde(rename = "delayMs")]
    delay_ms: Option<u64>,
    step_completed: Option<String>,
}

#[derive(Clone)]
struct Step {
    id: String,
    method: &'static str,
    work: Work,
    waits_for: Vec<String>,
    delay_ms: u64,
    start_at: Option<u64>,
}

#[derive(Clone)]
pub(crate) struct Workflow {
    unstarted: Vec<Step>,
    unfinished: usize,
    needs_body: bool,
}

impl Workflow {
    pub fn needs_body(&self) -> bool {
        self.needs_body
    }

    pub fn next_start(&self) -> Option<u64> {
        self.unstarted.iter().filter_map(|step| step.start_at).min()
    }

    /// Starts the delay of each step that waits for nothing more.
    pub fn open_steps(&mut self, now: u64) {
        for step in self.unstarted.iter_mut().filter(|step| step.waits_for.is_empty()) {
            step.start_at.get_or_insert(now.saturating_add(step.delay_ms));
        }
    }
}

impl Simulator {
    pub(crate) fn plan_workflow(&self, requests: Vec<StepRequest>) -> Result<Workflow, Failure> {
        let mut steps = Vec::new();
        for request in requests {
            let (method, work) = self.plan_method(&request.method, &request.params)?;
            let mut waits_for = request.depends_on.unwrap_or_default();
            waits_for.extend(request.step_completed);
            let delay_ms = request.delay_ms.unwrap_or(0);
            steps.push(Step {
                id: request.step_id,
                method,
                work,
                waits_for,
                delay_ms,
                start_at: None,
            });
        }
        let mut reachable: Vec<&String> = Vec::new();
        while let Some(step) = steps.iter().find(|step| {
            !reachable.contains(&&step.id)
                && step.waits_for.iter().all(|id| reachable.contains(&id))
        }) {
            reachable.push(&step.id);
        }
        if steps.is_empty() || reachable.len() < steps.len() {
            return Err(Failure::invalid("steps must have distinct ids and a possible order"));
        }
        let needs_body = steps
            .iter()
            .any(|step| matches!(&step.work, Work::Method { action, .. } if action.needs_body()));
        Ok(Workflow { unfinished: steps.len(), unstarted: steps, needs_body })
    }

    pub(crate) fn queue_due_steps(&mut self, key: Key) {
        let now = self.clock.now;
        let Some(Task { name, work: Work::Workflow(workflow), .. }) = self.tasks.live.get_mut(&key)
        else {
            return;
        };
        let name = name.clone();
        let is_due = |step: &mut Step| step.start_at.is_some_and(|at| at <= now);
        for step in workflow.unstarted.extract_if(.., is_due).collect::<Vec<_>>() {
            let name = TaskRef { method: step.method, step_id: Some(step.id), ..(*name).clone() };
            self.enqueue(Task { parent: Some(key), ..Task::new(name, step.work) });
        }
    }

    /// A step that does not complete ends the whole workflow in the same way.
    pub(crate) fn step_ended(&mut self, parent: Key, step: &Arc<TaskRef>, ending: Ending) {
        let Some(Task { work: Work::Workflow(workflow), .. }) = self.tasks.live.get_mut(&parent)
        else {
            return;
        };
        let result = match ending {
            Ending::Completed(result) => result,
            Ending::Cancelled => return self.abort(parent, ending, Cause::Cancelled),
            Ending::Failed(mut failure) => {
                failure.reason_params["step_id"] = json!(step.step_id);
                return self.abort(parent, Ending::Failed(failure), Cause::Failed);
            }
        };
        for waiting in &mut workflow.unstarted {
            waiting.waits_for.retain(|id| Some(id) != step.step_id.as_ref());
        }
        workflow.open_steps(self.clock.now);
        workflow.unfinished -= 1;
        let event = Event::new(EventName::WorkflowStepCompleted, step);
        self.events.push(Event { result: Some(result.clone()), ..event });
        if workflow.unfinished == 0 {
            self.finish(parent, Ending::Completed(result));
        }
    }
}
