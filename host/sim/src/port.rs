//! The calls of the TaskManager port.

use std::collections::BTreeMap;

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{
    Cause, Deed, Failure, Flaw, Output, Owner, Simulator, TaskRef, TaskState, method_names,
    native::StepRequest,
    registry, sources,
    task::{Ending, Task, Work},
};

const MAX_LIVE_TASKS: usize = 20_000;
const REMEMBERED_REQUESTS: usize = 20_000;

#[derive(Deserialize)]
struct Call {
    id: Value,
    call: String,
    #[serde(default)]
    args: Value,
}

#[derive(Default, Deserialize)]
pub(crate) struct Submission {
    #[serde(flatten)]
    owner: Owner,
    #[serde(rename = "taskMethod")]
    method: Option<String>,
    #[serde(default)]
    params: Value,
    steps: Option<Vec<StepRequest>>,
    #[serde(rename = "timeoutMs")]
    timeout_ms: Option<u64>,
    run_at_ms: Option<u64>,
}

#[derive(Deserialize)]
struct AboutTask {
    task_id: String,
}

fn parse<T: DeserializeOwned>(args: &Value) -> Result<T, Failure> {
    T::deserialize(args).map_err(Failure::invalid)
}

impl Simulator {
    /// Takes one line of the port: `{"id": …, "call": …, "args": …}`.
    pub fn handle_line(&mut self, line: &str) {
        match serde_json::from_str::<Call>(line) {
            Ok(Call { id, call, args }) => self.handle_call(id, &call, &args),
            Err(error) => {
                self.send(Output::Error { id: Value::Null, error: Failure::invalid(error) })
            }
        }
    }

    /// [`Self::handle_line`] for a call that is already parsed.
    pub fn handle_call(&mut self, id: Value, call: &str, args: &Value) {
        if self.faults.unresponsive {
            return;
        }
        let keys_before = self.keys_given;
        let reply = match self.answer_in_dialect(call, args) {
            Ok(ok) => Output::Ok { id, ok },
            Err(error) => Output::Error { id, error },
        };
        // A direct task runs inside its call, so its events overtake the reply.
        let submitted = self.tasks.live.get(&(keys_before + 1));
        let is_direct =
            submitted.is_some_and(|task| matches!(task.work, Work::Method { queue: None, .. }));
        if is_direct || self.home.agent.speaks_sources() {
            self.settle();
        }
        if call.starts_with("submit") && self.faults.replies_to_lose > 0 {
            self.faults.replies_to_lose -= 1;
        } else {
            self.send(reply);
        }
        self.settle();
    }

    fn answer_in_dialect(&mut self, call: &str, args: &Value) -> Result<Value, Failure> {
        if self.home.agent.speaks_sources() {
            let args = sources::read_arguments(args, &self.home)?;
            return Ok(sources::write_answer(call, self.answer(call, &args)?));
        }
        let mut ok = self.answer(call, args)?;
        if self.home.agent.has(Flaw::NoEcho) {
            sources::remove_echo(&mut ok);
            let listed = ok.get_mut("tasks").and_then(Value::as_array_mut);
            listed.into_iter().flatten().for_each(sources::remove_echo);
        }
        Ok(ok)
    }

    fn answer(&mut self, call: &str, args: &Value) -> Result<Value, Failure> {
        match call {
            "submitTask" | "scheduleTask" | "submitWorkflow" | "scheduleWorkflow" => {
                let mut submission: Submission = parse(args)?;
                if call.starts_with("schedule") != submission.run_at_ms.is_some() {
                    return Err(Failure::invalid("run_at_ms belongs to the schedule calls"));
                }
                if call.ends_with("Workflow") != submission.steps.is_some() {
                    return Err(Failure::invalid("steps belong to the workflow calls"));
                }
                if submission.steps.is_some() {
                    submission.params = json!({ "steps": args["steps"] });
                }
                Ok(json!({ "task_id": self.submit(submission)? }))
            }
            "cancelTask" | "cancelWorkflow" => self.cancel(&parse::<AboutTask>(args)?.task_id),
            "getTaskStatus" => {
                let view = self.tasks.view(&parse::<AboutTask>(args)?.task_id);
                view.map(|view| json!(view)).ok_or_else(|| Failure::new("TASK_NOT_FOUND"))
            }
            "listTasks" => {
                let own = self.tasks.views().into_iter().map(|task| json!(task));
                let tasks: Value = self.faults.odd_tasks.iter().cloned().chain(own).collect();
                // `json!` would copy the whole list.
                Ok(Value::from_iter([("tasks", tasks)]))
            }
            "getQueueStatus" => Ok(self.queue_status()),
            "getPlanningContext" => Ok(json!(self.context())),
            "getInfo" if self.home.agent.get_info => Ok(json!({
                "instance_id": self.instance_id(),
                "version": concat!("a1-sim ", env!("CARGO_PKG_VERSION")),
                "methods": method_names().filter(|name| self.has_method(name)).collect::<Vec<_>>(),
                "idempotent_submit": self.home.agent.idempotent_submit || self.home.agent.has(Flaw::FalseIdempotence),
            })),
            "registerListener" => {
                self.register_listener();
                Ok(json!({}))
            }
            _ => Err(Failure::new("UNSUPPORTED")),
        }
    }

    /// A task that the bridge did not ask for.
    pub(crate) fn submit_local(&mut self, method: &str, params: Value) -> Result<String, Failure> {
        self.submit(Submission { method: Some(method.to_owned()), params, ..Submission::default() })
    }

    fn submit(&mut self, submission: Submission) -> Result<String, Failure> {
        let Submission { owner, method, params, steps, timeout_ms, run_at_ms } = submission;
        let request_id = owner.request_id.clone().filter(|_| self.home.agent.idempotent_submit);
        if let Some(task_id) = request_id.as_ref().and_then(|id| self.tasks.id_by_request.get(id)) {
            return Ok(task_id.clone());
        }
        let (method, work) = match (steps, method) {
            (Some(steps), _) => ("workflow", Work::Workflow(self.plan_workflow(steps)?)),
            (None, Some(method)) => self.plan_method(&method, &params)?,
            (None, None) => return Err(Failure::invalid("taskMethod is missing")),
        };
        if let Some(failure) = self.faults.refuse_next.remove(method) {
            return Err(failure);
        }
        let is_direct = matches!(work, Work::Method { queue: None, .. }) && run_at_ms.is_none();
        if self.tasks.live.len() >= MAX_LIVE_TASKS && !is_direct {
            return Err(Failure::with("DEVICE_ERROR", json!({ "detail": "the queues are full" })));
        }

        self.tasks.ids_given += 1;
        let prefix = if self.home.agent.speaks_sources() { "" } else { "task_" };
        let task_id = format!("{prefix}{}", self.tasks.ids_given);
        if let Some(request_id) = request_id {
            self.remember(request_id, task_id.clone());
        }
        let task = Task {
            state: if run_at_ms.is_some() { TaskState::Scheduled } else { TaskState::Queued },
            run_at_wall_ms: run_at_ms,
            timeout_left_ms: timeout_ms.filter(|_| self.home.agent.enforce_timeouts),
            ..Task::new(TaskRef { task_id: task_id.clone(), owner, method, step_id: None }, work)
        };
        self.record(Deed::Submitted { task: task.name.clone(), params, run_at_ms });
        self.enqueue(task);
        Ok(task_id)
    }

    fn remember(&mut self, request_id: String, task_id: String) {
        self.tasks.id_by_request.insert(request_id.clone(), task_id);
        self.tasks.request_order.push_back(request_id);
        if self.tasks.request_order.len() > REMEMBERED_REQUESTS
            && let Some(oldest) = self.tasks.request_order.pop_front()
        {
            self.tasks.id_by_request.remove(&oldest);
        }
    }

    fn cancel(&mut self, task_id: &str) -> Result<Value, Failure> {
        let task = self.tasks.view(task_id).ok_or_else(|| Failure::new("TASK_NOT_FOUND"))?.task;
        self.record(Deed::CancelRequested { task });
        let live = self.tasks.roots().find(|(_, task)| task.name.task_id == task_id);
        if let Some((key, _)) = live.filter(|_| !self.faults.ignore_cancels) {
            if self.home.agent.has(Flaw::EarlyCancelled) {
                self.finish(key, Ending::Cancelled);
            } else {
                self.abort(key, Ending::Cancelled, Cause::Cancelled);
            }
        }
        Ok(json!({}))
    }

    fn queue_status(&self) -> Value {
        let counts = registry::QUEUED.iter().map(|(queue, _)| {
            let tasks = || self.tasks.live.values().filter(|task| task.queue() == Some(*queue));
            let running = tasks().filter(|task| task.state.is_active()).count();
            (*queue, json!({ "running": running, "pending": tasks().count() - running }))
        });
        json!({ "queues": counts.collect::<BTreeMap<_, _>>() })
    }
}
