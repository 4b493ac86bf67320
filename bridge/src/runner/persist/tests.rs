use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::{Value, json};

use super::*;
use crate::DeviceMessage;
use crate::contract::{StepState, WorkflowStatus};
use crate::runner::{Boot, CloudIntentWorkflowRunner, Config, Input, Now, Output, Turn};
use crate::store::{Batch, MemoryStorage};

/// One workflow as release 0.1.0 stored it during the fault simulation, and what that release said
/// of it after a restart.
#[derive(Deserialize)]
struct Snapshot {
    now: Now,
    workflows: Vec<WorkflowStatus>,
    /// A key has one character for each byte.
    records: Vec<(String, Value)>,
}

fn format_1() -> impl Iterator<Item = Snapshot> {
    let lines = include_str!("../../../tests/data/format-1.jsonl").lines();
    lines.map(|line| serde_json::from_str(line).unwrap())
}

impl Snapshot {
    fn storage(&self) -> MemoryStorage {
        let record = |(key, value): &(String, Value)| {
            (key.chars().map(|byte| byte as u8).collect(), Some(encode(value)))
        };
        let mut storage = MemoryStorage::default();
        storage.apply(&Batch {
            changes: self.records.iter().map(record).collect(),
            sync: true,
            ..Batch::default()
        });
        storage
    }

    fn boot(&self) -> Boot {
        Boot {
            boot_id: self.records[0].1["boot_id"].as_str().unwrap().into(),
            nonce: 7,
            ..Boot::default()
        }
    }

    /// The workflow's head, and each step's spec and progress.
    fn workflow(&self) -> Value {
        let values: Vec<_> = self.records[1..].iter().map(|(_, value)| value).collect();
        if let Some(finished) = values[0].get("workflow") {
            return finished.clone();
        }
        let steps = values[1..].chunks(2).map(|pair| json!({"spec": pair[0], "progress": pair[1]}));
        json!({"head": values[0], "steps": steps.collect::<Value>()})
    }
}

/// The paths, without their indices, at which `new` lacks something that `old` has.
fn lost(old: &Value, new: &Value, path: &str, paths: &mut BTreeSet<String>) {
    match (old, new) {
        (Value::Object(fields), Value::Object(_)) => {
            fields
                .iter()
                .for_each(|(key, field)| lost(field, &new[key], &format!("{path}.{key}"), paths));
        }
        (Value::Array(items), Value::Array(kept)) if items.len() == kept.len() => {
            items.iter().zip(kept).for_each(|(old, new)| lost(old, new, path, paths));
        }
        _ if old != new && *old != json!({}) => drop(paths.insert(path.to_owned())),
        _ => {}
    }
}

/// Takes out what format 1 went on storing after it had ceased to mean anything.
fn without_leftovers(mut workflow: Value) -> Value {
    let remove = |object: &mut Value, keys: &[&str]| {
        object.as_object_mut().unwrap().retain(|key, _| !keys.contains(&key.as_str()))
    };
    if workflow["head"]["phase"] != "open" {
        remove(&mut workflow["head"], &["paused_at", "hold", "held_at", "released_at"]);
    }
    for step in workflow["steps"].as_array_mut().unwrap() {
        let progress = &mut step["progress"];
        let state: StepState = serde_json::from_value(progress["state"].clone()).unwrap();
        let (has_stop, has_task) = (progress.get("stop").is_some(), progress.get("task").is_some());
        if state.is_final() && has_stop {
            remove(&mut progress["stop"], &["then"]);
        } else if state.is_final() {
            remove(progress, &["task"]);
        }
        if progress.get("task").is_none() {
            remove(progress, &["lasting", "expects_stop"]);
        }
        let is_intent = has_task
            && [StepState::WaitingDependency, StepState::WaitingTime, StepState::Paused]
                .contains(&state)
            && progress["task"].get("task_id").is_none();
        if is_intent {
            remove(progress, &["state", "helpers"]);
        } else if state == StepState::Blocked && !has_task {
            remove(progress, &["helpers"]);
        }
        // A task that waits is one state now, and so is a task that has ended under a stop.
        if let Some(state) = progress.pointer_mut("/task/state") {
            match state.as_str().unwrap() {
                "SCHEDULED" => *state = json!("QUEUED"),
                "COMPLETED" | "FAILED" => *state = json!("CANCELLED"),
                _ => {}
            }
        }
        if progress["task"]["state"] == "CANCELLED" && !state.is_final() {
            remove(progress, &["state", "reason"]);
        }
    }
    workflow
}

#[test]
fn every_phase_of_format_1_is_read_whole() {
    let mut phases = BTreeSet::new();
    for (line, snapshot) in format_1().enumerate() {
        let (storage, old) = (snapshot.storage(), snapshot.workflow());
        let mut runner = CloudIntentWorkflowRunner::open(
            Config::default(),
            Catalog::builtin(),
            snapshot.boot(),
            snapshot.now,
            &storage,
        )
        .unwrap();
        let id = old["head"]["id"].as_str().unwrap();
        let remembered = runner.records.recall(id, &mut runner.env, &storage).unwrap();
        let workflow =
            runner.workflows.find(id).or(remembered.as_ref().map(|it| &it.workflow)).unwrap();
        phases.insert(workflow.phase().name().0);
        phases.extend(workflow.steps().map(|(_, step)| step.phase.name().0));

        let mut paths = BTreeSet::new();
        let steps =
            workflow.steps().map(|(_, step)| steps::to_record(step, &mut Capabilities::default()));
        let new = json!({"head": workflows::head_to_record(workflow), "steps": steps.collect::<Vec<_>>()});
        lost(&without_leftovers(old), &new, "", &mut paths);
        assert_eq!(paths, BTreeSet::new(), "line {}: {new}", line + 1);
        let states = |workflows: &[WorkflowStatus]| {
            workflows.iter().map(|it| (it.state, it.steps.len())).collect::<Vec<_>>()
        };
        assert_eq!(
            states(&runner.overview().workflows),
            states(&snapshot.workflows),
            "line {}",
            line + 1
        );
    }
    let expected = "blocked blocked_on_device cancelled completed ending ending_activity failed held in_cloud paused \
        paused_and_held preparing running skipped still_stopping stopping stopping_for_pause submitted unaccounted waiting";
    assert_eq!(phases, expected.split_whitespace().collect());
}

/// A runner whose DeviceAgent answers every call, and lists these tasks.
struct Rig {
    runner: CloudIntentWorkflowRunner,
    storage: MemoryStorage,
    now: Now,
    tasks: Value,
    outputs: Vec<Output>,
}

impl Rig {
    fn start(storage: MemoryStorage, site: &str, boot: Boot, now: Now, tasks: Value) -> Self {
        let catalog =
            if site.is_empty() { Catalog::builtin() } else { Catalog::with_site(site).unwrap() };
        let runner =
            CloudIntentWorkflowRunner::open(Config::default(), catalog, boot, now, &storage)
                .unwrap();
        let mut rig = Self { runner, storage, now, tasks, outputs: Vec::new() };
        rig.feed(vec![Input::DeviceConnected, Input::CloudConnected]);
        rig
    }

    /// Every turn and every output goes through JSON on its way.
    fn feed(&mut self, mut inputs: Vec<Input>) {
        fn through_json<T: Serialize + DeserializeOwned>(value: T) -> T {
            decode(&encode(&value)).unwrap()
        }
        loop {
            let turn = through_json(Turn::new(self.now, std::mem::take(&mut inputs)));
            for output in through_json(self.runner.turn(turn, &self.storage)) {
                match &output {
                    Output::Commit(batch) => {
                        self.storage.apply(batch);
                        inputs.push(Input::Committed(Ok(())));
                    }
                    Output::Call(call) => {
                        let ok = json!({"task_id": "t", "state": "RUNNING", "tasks": self.tasks});
                        inputs.push(Input::Device(DeviceMessage::Reply {
                            id: call.id.0,
                            body: json!({"ok": ok}),
                        }));
                    }
                    _ => {}
                }
                self.outputs.push(output);
            }
            if inputs.is_empty() {
                return;
            }
        }
    }

    fn wait(&mut self, ms: u64) {
        self.now.boot_ms += ms;
        self.feed(Vec::new());
    }

    fn submissions(&self) -> Vec<&crate::contract::Submission> {
        let calls = self.outputs.iter().filter_map(|output| match output {
            Output::Call(call) => call.args.submission(),
            _ => None,
        });
        calls.collect()
    }
}

#[test]
fn no_task_of_format_1_that_has_a_side_effect_is_submitted_again() {
    let mut tasks = 0;
    for snapshot in format_1() {
        let mut rig = Rig::start(snapshot.storage(), "", snapshot.boot(), snapshot.now, json!([]));
        rig.wait(1_000);
        for step in snapshot.workflow()["steps"].as_array().unwrap() {
            let name = step["spec"]["work"]["task"]["capability"].as_str().unwrap_or_default();
            let is_harmless = ["get_battery", "stop_movement", "stop_cleaning"].contains(&name);
            if step["progress"].get("task").is_some()
                && step["progress"].get("stop").is_none()
                && !is_harmless
            {
                tasks += 1;
                assert!(
                    rig.submissions().iter().all(|it| it.cloud_step_id != step["spec"]["id"]),
                    "{step}"
                );
            }
        }
        // What it wrote in the new format opens too.
        let saved = load(&rig.storage, 0, &Catalog::builtin()).unwrap();
        let places =
            |all: &Workflows| all.live.iter().map(|it| it.places().len()).collect::<Vec<_>>();
        assert_eq!(places(&saved.workflows), places(&rig.runner.workflows));
        assert_eq!(saved.records.obsolete, Vec::<Key>::new());
    }
    assert!(tasks > 20);
}

#[test]
fn a_step_keeps_the_capability_that_it_was_admitted_with() {
    let site = "[capabilities.dance]\nmethod = 'rotateInPlace'\nlabel = '춤'\neffect = 'motion'\nactivity = 'movement'\n\
        timeout_ms = 600000\nfixed = { degree = 360 }";
    let plan = json!({"cloud_workflow_id": "w", "device_task_requests": [
        {"cloud_step_id": "first", "capability": "dance"},
        {"cloud_step_id": "second", "capability": "dance", "depends_on": ["first"]}]});
    let mut rig =
        Rig::start(MemoryStorage::default(), site, Boot::default(), Now::default(), json!([]));
    rig.feed(vec![Input::CloudText(plan.to_string())]);
    rig.wait(1_000);
    let mut task =
        json!({"request_id": rig.submissions()[0].request_id, "task_id": "t", "state": "RUNNING"});

    let boot = Boot { nonce: 1, ..Boot::default() };
    let mut rig = Rig::start(rig.storage, "", boot, rig.now, json!([task]));
    rig.wait(60_000);
    assert_eq!(rig.runner.overview().workflows[0].steps[0].state, StepState::Running);
    task["eventName"] = json!("COMPLETED");
    rig.feed(vec![Input::Device(DeviceMessage::Event(task))]);
    let [second] = rig.submissions()[..] else { panic!("{:?}", rig.submissions()) };
    assert_eq!(
        (second.task_method.as_deref(), second.timeout_ms),
        (Some("rotateInPlace"), 600_000)
    );
    assert_eq!(json!(second.params), json!({"degree": 360}));
}

#[test]
fn every_builtin_capability_comes_back_as_it_was_stored() {
    let (catalog, mut capabilities, mut writes) =
        (Catalog::builtin(), Capabilities::default(), WriteBuffer::default());
    let versions: Vec<_> = catalog.capabilities().map(|it| capabilities.version_of(it)).collect();
    capabilities.save_new(&mut writes);
    let mut storage = MemoryStorage::default();
    storage.apply(&writes.begin_commit());
    let loaded = Capabilities::load(&storage).unwrap();
    for (capability, version) in catalog.capabilities().zip(versions) {
        let op = records::OpRecord { version: Some(version), ..Default::default() };
        assert_eq!(json!(loaded.source(&catalog).find(&op).unwrap()), json!(capability));
    }
}
