//! Workflows and an environment for the rules' table tests.

use serde_json::{Value, json};

use crate::admission::{Admitted, Circumstances, KnownWorkflow, Speaker, admit, check_form};
use crate::catalog::Catalog;
use crate::context::Context;
use crate::contract::DeviceInfo;
use crate::runner::environment::{Clock, Device, Environment, Lifecycle, WriteBuffer};
use crate::runner::model::*;
use crate::runner::{Config, Now};
use crate::time::{BootMs, WallMs};

pub const NOW: BootMs = BootMs(10_000_000);
pub const WALL_MS: u64 = 1_800_000_000_000;
/// The defaults of `resume_window_ms`, `decision_timeout_ms` and `call_timeout_ms`.
pub const WINDOW: u64 = 300_000;
pub const DECISION: u64 = 120_000;
pub const CALL: u64 = 5_000;

pub fn ago(ms: u64) -> BootMs {
    NOW.earlier_by(ms)
}

/// One workflow, the others beside it, and the robot. Methods take the steps by their ids.
pub struct Case {
    pub workflow: Workflow,
    pub others: Workflows,
    pub env: Environment,
}

pub fn admitted(message: Value) -> Admitted {
    let (plan, env) = (serde_json::from_value(message).unwrap(), environment());
    let circumstances = Circumstances {
        abilities: env.abilities(),
        rooms: None,
        now: WallMs(WALL_MS - 10 * WINDOW),
        cloud_now: None,
        resume_window_ms: 0,
        newest_body_command: None,
        workflows_in_memory: 0,
        unfinished_workflows: 0,
        has_backlog: false,
        storage: Ok(()),
    };
    let checked = check_form(&plan, &env.catalog, env.rooms()).unwrap();
    admit(checked, &KnownWorkflow::default(), &circumstances, |_| Ok(())).unwrap().unwrap()
}

fn environment() -> Environment {
    let mut env = Environment {
        configuration: Default::default(),
        provisioned_catalog: Catalog::builtin(),
        config: Config::default(),
        catalog: Catalog::builtin(),
        clock: Clock::new(Now { boot_ms: 0, wall_ms: 0 }, 0),
        lifecycle: Lifecycle::Running,
        device: Device::new(CallId(100), CALL),
        writes: WriteBuffer::default(),
    };
    env.clock.set(Now { boot_ms: NOW.0, wall_ms: WALL_MS });
    env.device.connect(BootMs(0));
    env
}

fn introduce(env: &mut Environment) {
    env.device.set_info(DeviceInfo::default());
    env.device.note_listed(CallId(u64::MAX), NOW);
}

/// A step from its id and its capability, with any further fields.
pub fn step(id: &str, capability: &str, more: Value) -> Value {
    let params = match capability {
        "move" => json!({"position": "거실"}),
        "rotate" => json!({"degree": 90}),
        "speak" => json!({"text": "네"}),
        "get_config" => json!({"key": "device_name"}),
        _ => json!({}),
    };
    let mut step = match capability {
        "cloud" => json!({"cloud_step_id": id, "task_type": "cloud_step"}),
        "native" => json!({"cloud_step_id": id, "task_type": "device_workflow",
            "steps": [{"capability": "return_to_station"}, {"capability": "clean"}]}),
        _ => json!({"cloud_step_id": id, "capability": capability, "params": params}),
    };
    step.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
    step
}

pub fn plain(id: &str, capability: &str) -> Value {
    step(id, capability, Value::Null)
}

pub fn after(id: &str, capability: &str, earlier: &str) -> Value {
    step(id, capability, json!({"depends_on": [earlier]}))
}

pub fn scheduled(id: &str, capability: &str, run_at_ms: u64) -> Value {
    step(id, capability, json!({"run_at_ms": run_at_ms}))
}

pub fn person(id: Option<&str>) -> Speaker {
    Speaker::Person { id: id.map(str::to_owned), passes_gate: true }
}

pub fn task(sent_at: BootMs) -> Task {
    let mut task = Task::sent(RequestId("r".into()), Some("agent".into()), CallId(50), sent_at);
    task.task_id = Some("t".into());
    task.contact.state = ContactState::Known { poll: Poll::Idle, cancelled_at: None };
    task
}

/// A workflow with one step, `a`.
pub fn one(capability: &str) -> Case {
    Case::of([plain("a", capability)])
}

impl Case {
    /// DeviceAgent is there, and pushes a context in which nothing runs.
    pub fn of<const N: usize>(steps: [Value; N]) -> Self {
        Self::with_compensation(steps, [])
    }

    pub fn with_compensation<const N: usize, const M: usize>(
        steps: [Value; N],
        compensation: [Value; M],
    ) -> Self {
        let message = json!({"cloud_workflow_id": "w", "device_task_requests": &steps[..], "compensation": &compensation[..]});
        let mut workflow =
            Workflow::new(WorkflowName { id: "w".into(), key: WorkflowKey("w".into()) });
        for (at, draft) in admitted(message).new.drafts.into_iter().enumerate() {
            workflow.insert(StepId(at), Step::new(draft.spec, draft.speaker, NOW));
        }
        let case = Self { workflow, others: Workflows::default(), env: environment() };
        case.robot(introduce).context(json!({}))
    }

    pub fn id(&self, id: &str) -> StepId {
        self.workflow.select(|step| step.spec.id == id)[0]
    }

    pub fn step(&self, id: &str) -> &Step {
        &self.workflow[self.id(id)]
    }

    pub fn robot(mut self, change: impl FnOnce(&mut Environment)) -> Self {
        change(&mut self.env);
        self
    }

    /// Pushes a context with these sources in place of the usual ones.
    pub fn context(self, sources: Value) -> Self {
        self.context_answering(sources, None)
    }

    /// A new connection to a DeviceAgent that pushes nothing, and has answered this call.
    pub fn polled(self, sources: Value, call: u64) -> Self {
        let reconnect = |env: &mut Environment| {
            env.device.connect(BootMs(0));
            introduce(env);
        };
        self.robot(reconnect).context_answering(sources, Some(CallId(call)))
    }

    fn context_answering(mut self, sources: Value, call: Option<CallId>) -> Self {
        let usual = json!({"battery": {"percent": 50}, "air_quality": {"pm25": 10},
            "cleaning": {"running": false}, "map": {"rooms": [{"id": 2, "name": "거실"}]}});
        let mut raw = usual.as_object().unwrap().clone();
        raw.extend(sources.as_object().unwrap().clone());
        if call.is_none() {
            self.env.device.listener.note_heard(NOW);
        }
        self.env.device.set_context(
            Some(Context::new(&self.env.catalog, &raw.into(), NOW, WallMs(WALL_MS))),
            call,
            NOW,
        );
        self
    }

    pub fn beside(mut self, other: Self) -> Self {
        let mut other = other.workflow;
        other.edit_head().key = WorkflowKey(format!("other {}", self.others.live.len()));
        self.others.live.push(other);
        self
    }

    pub fn owned_by(mut self, owner: &str) -> Self {
        self.workflow.edit_head().owner = Some(owner.to_owned());
        self
    }

    pub fn open(mut self, change: impl FnOnce(&mut Open)) -> Self {
        self.workflow.edit_open(change);
        self
    }

    pub fn paused(self) -> Self {
        self.open(|open| open.paused_at = Some(NOW))
    }

    pub fn held(self, reason: Reason) -> Self {
        self.open(|open| open.hold = Hold::Whole { reason, since: NOW })
    }

    pub fn ending(mut self, compensate: bool) -> Self {
        let ending = Ending {
            outcome: Outcome::Cancelled,
            reason: Reason::CancelledByCloud,
            compensate,
            since: NOW,
        };
        self.workflow.set_phase(WorkflowPhase::Ending(ending));
        self
    }

    pub fn closed(mut self) -> Self {
        self.workflow.set_phase(WorkflowPhase::Closed(Outcome::Completed));
        self
    }

    pub fn edit(mut self, id: &str, change: impl FnOnce(&mut Step)) -> Self {
        let id = self.id(id);
        change(self.workflow.edit(id));
        self
    }

    pub fn phase(self, id: &str, phase: StepPhase) -> Self {
        self.edit(id, |step| step.phase = phase)
    }

    pub fn retired(self, id: &str) -> Self {
        self.edit(id, |step| step.is_retired = true)
    }

    pub fn blocked(self, id: &str, reason: Reason) -> Self {
        self.phase(id, StepPhase::Blocked { reason, context_from: None })
    }

    pub fn done(self, id: &str, outcome: StepOutcome) -> Self {
        self.phase(id, StepPhase::Done { outcome, task_id: None, remains: Remains::Nothing })
    }

    pub fn completed(self, id: &str) -> Self {
        self.done(id, StepOutcome::Completed)
    }

    /// It has completed, and its activity goes on.
    pub fn left(self, id: &str, activity: &str) -> Self {
        let left = LeftRunning { activity: activity.into(), before_call: None, was_seen: false };
        self.completed(id).edit(id, |step| step.left_running = vec![left])
    }

    pub fn on_device(self, id: &str, status: RunStatus) -> Self {
        self.edit(id, |step| {
            step.history.submitted_at = Some(NOW);
            step.history.has_started = status.has_begun();
            let started_at = status.has_begun().then_some(NOW);
            let run = Run {
                task: task(NOW),
                status,
                started_at,
                lasting: Vec::new(),
                expected_stop: None,
            };
            step.phase = StepPhase::OnDevice(run);
        })
    }

    pub fn running(self, id: &str) -> Self {
        self.on_device(id, RunStatus::Running)
    }

    pub fn run(self, id: &str, change: impl FnOnce(&mut Run)) -> Self {
        self.edit(id, |step| change(step.run_mut().unwrap()))
    }

    pub fn missing(self, id: &str) -> Self {
        self.run(id, |run| run.task.contact.state = ContactState::Missing)
    }

    pub fn stopping(self, id: &str, since: BootMs, then: AfterStop) -> Self {
        self.edit(id, |step| {
            let stop = Stop { since, run: step.run().cloned(), helpers: Vec::new() };
            step.phase = StepPhase::Stopping { stop, then };
        })
    }

    pub fn cancelling(self, id: &str, since: BootMs) -> Self {
        self.stopping(id, since, AfterStop::Cancel(Reason::CancelledByCloud))
    }

    pub fn unconfirmed(self, id: &str) -> Self {
        let remains = Remains::Unconfirmed(Stop { since: NOW, run: None, helpers: Vec::new() });
        let outcome = StepOutcome::Cancelled(Reason::CancelledByCloud);
        self.phase(id, StepPhase::Done { outcome, task_id: None, remains })
    }

    pub fn helper(self, id: &str, role: Role, phase: HelperPhase) -> Self {
        self.edit(id, |step| {
            if matches!(step.phase, StepPhase::Waiting(_)) {
                step.phase = StepPhase::Preparing(Preparation::default());
            }
            step.put_helper(Helper { role, capability: String::new(), phase });
        })
    }
}

pub fn guard() -> Case {
    one("start_security").left("a", "security").owned_by("owner")
}

/// Checks every row of a table: its name, its case, and the answer that `ask` must give.
#[track_caller]
pub fn check<T: PartialEq + std::fmt::Debug, const N: usize>(
    ask: impl Fn(&Case) -> T,
    rows: [(&str, Case, T); N],
) {
    for (name, case, expected) in rows {
        assert_eq!(ask(&case), expected, "{name}");
    }
}
