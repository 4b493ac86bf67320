use a1_bridge::Catalog;
use a1_bridge::contract::limits;
use a1_bridge::runner::{Boot, CloudIntentWorkflowRunner, Config, Input, Now, Output, Turn};
use a1_bridge::store::MemoryStorage;
use serde_json::{Value, json};

/// A runner with no DeviceAgent, on a clock that moves a little with each message.
struct Rig {
    runner: CloudIntentWorkflowRunner,
    storage: MemoryStorage,
    now: Now,
    written: usize,
    acknowledges: bool,
}

impl Rig {
    fn new() -> Self {
        let (storage, now) = (MemoryStorage::default(), Now::default());
        let config = Config { resend_after_ms: u64::from(u32::MAX), ..Config::default() };
        let runner = CloudIntentWorkflowRunner::open(
            config,
            Catalog::builtin(),
            Boot::default(),
            now,
            &storage,
        )
        .unwrap();
        let mut rig = Self { runner, storage, now, written: 0, acknowledges: true };
        rig.feed(vec![Input::DeviceDisconnected, Input::CloudConnected]);
        rig
    }

    fn feed(&mut self, mut inputs: Vec<Input>) -> Vec<String> {
        let mut sent = Vec::new();
        loop {
            self.now.boot_ms += 5;
            let turn = Turn::new(self.now, std::mem::take(&mut inputs));
            for output in self.runner.turn(turn, &self.storage) {
                match output {
                    Output::Commit(batch) => {
                        self.written += batch
                            .changes
                            .iter()
                            .map(|(key, it)| key.len() + it.as_ref().map_or(0, |it| it.len()))
                            .sum::<usize>();
                        self.storage.apply(&batch);
                        inputs.push(Input::Committed(Ok(())));
                    }
                    Output::Upstream(message) => {
                        let fingerprint = message.fingerprint.filter(|_| self.acknowledges);
                        inputs.extend(fingerprint.map(|it| ack(&it)));
                        sent.push(message.text);
                    }
                    _ => {}
                }
            }
            if inputs.is_empty() {
                return sent;
            }
        }
    }

    fn settle(&mut self) -> Vec<String> {
        self.feed(Vec::new())
    }

    fn send(&mut self, message: Value) -> Vec<String> {
        self.feed(vec![Input::CloudText(message.to_string())])
    }

    fn answer(&mut self, message: Value) -> Value {
        serde_json::from_str(&self.send(message)[0]).unwrap()
    }
}

fn ack(fingerprint: &str) -> Input {
    Input::CloudText(json!({"type": "ack", "event_fingerprints": [fingerprint]}).to_string())
}

fn waits(id: &str, steps: usize, delay_ms: u64) -> Value {
    let step = |at| json!({"task_type": "cloud_step", "cloud_step_id": format!("{at:0>60}"), "delayMs": delay_ms});
    json!({"cloud_workflow_id": id, "device_task_requests": (0..steps).map(step).collect::<Value>()})
}

#[test]
fn the_last_ten_thousand_workflows_are_remembered() {
    let mut rig = Rig::new();
    let result = |number: u64| json!({"type": "device_task_requests", "cloud_workflow_id": number.to_string(), "step_results": {"a": {}}});
    (0..=limits::REMEMBERED_WORKFLOWS).for_each(|number| drop(rig.send(result(number))));
    assert_eq!(rig.answer(result(1))["status"], "duplicate");
    assert_eq!(rig.answer(result(0))["status"], "accepted");
}

#[test]
fn a_late_extension_writes_about_as_much_as_an_early_one() {
    let mut rig = Rig::new();
    let mut extend = |number: usize| {
        let step = json!({"task_type": "cloud_step", "cloud_step_id": format!("step_{number}"), "delayMs": 1});
        rig.written = 0;
        let plan = json!({"cloud_workflow_id": "w", "plan_id": number.to_string(), "device_task_requests": [step]});
        let sent = [rig.send(plan), rig.settle(), rig.settle()].concat();
        let last: Value = serde_json::from_str(sent.last().unwrap()).unwrap();
        assert_eq!(last["steps"].as_array().unwrap().len(), number + 1);
        rig.written
    };
    let written: Vec<_> = (0..250).map(&mut extend).collect();
    assert!(written[249] <= 3 * written[1], "{written:?}");
}

#[test]
fn the_three_thousandth_stop_under_one_id_is_taken_like_the_first() {
    let mut rig = Rig::new();
    for number in 0..3_000 {
        let stop = json!({"cloud_workflow_id": "stop", "request_id": number.to_string(),
            "device_task_requests": [{"cloud_step_id": "s", "capability": "stop_movement"}]});
        let receipt = rig.answer(stop);
        assert!(receipt["status"] == "accepted" || receipt["stop_applied"] == true, "{receipt}");
    }
}

#[test]
fn an_unset_clock_is_named_until_the_cloud_tells_the_time() {
    let mut rig = Rig::new();
    let mut plan = waits("w", 1, 1);
    plan["expires_at_ms"] = json!(1_800_000_060_000_u64);
    assert!(rig.answer(plan.clone())["detail"].as_str().unwrap().contains("clock is not set"));
    rig.feed(vec![Input::CloudTime(1_800_000_000_000)]);
    assert_eq!(rig.answer(plan)["status"], "accepted");
}

#[test]
fn a_status_too_large_for_one_message_loses_step_lists_but_no_workflow() {
    let mut rig = Rig::new();
    for number in 0..limits::WORKFLOWS {
        assert_eq!(rig.answer(waits(&number.to_string(), 40, 3_600_000))["status"], "accepted");
    }
    assert_eq!(rig.answer(waits("one more", 1, 1))["reason_code"], "LIMIT_EXCEEDED");
    let text = rig.send(json!({"type": "get_status"})).remove(0);
    let status: Value = serde_json::from_str(&text).unwrap();
    assert!((limits::MESSAGE_BYTES - 8_192..=limits::MESSAGE_BYTES).contains(&text.len()));
    assert_eq!(
        (&status["truncated"], status["workflows"].as_array().unwrap().len()),
        (&json!(true), 64)
    );
}

#[test]
fn a_full_outbox_refuses_new_work_and_keeps_last_events() {
    let mut rig = Rig::new();
    rig.acknowledges = false;
    let question = json!({"task_type": "cloud_step", "cloud_step_id": "late", "after_step": format!("{:0>60}", 0)});
    rig.send(waits("early", 1, 3_600_000));
    rig.send(json!({"cloud_workflow_id": "early", "device_task_requests": [question]}));
    let mut number = 0;
    while rig.runner.overview().outbox_depth < limits::BACKLOG {
        number += 1;
        rig.send(waits(&number.to_string(), 256, 1));
        rig.settle();
    }
    assert_eq!(rig.answer(waits("new", 1, 1))["reason_code"], "BUSY");

    let mut names = Vec::new();
    rig.now.boot_ms += 3_600_000;
    rig.settle();
    rig.settle();
    rig.send(json!({"type": "cancel_workflow", "cloud_workflow_id": "early"}));
    rig.acknowledges = true;
    let sent = rig.feed(vec![Input::CloudDisconnected, Input::CloudConnected]);
    names.extend(sent.iter().filter(|text| text.contains("\"early\"")).filter_map(|text| {
        Some(serde_json::from_str::<Value>(text).unwrap()["eventName"].as_str()?.to_owned())
    }));
    assert_eq!(
        names,
        ["COMPLETED", "CANCELLED", "WORKFLOW_CANCELLED"],
        "the STARTED of `late` is dropped"
    );
}

#[test]
fn a_decision_passes_a_full_outbox() {
    let mut rig = Rig::new();
    let question = json!({"task_type": "cloud_step", "cloud_step_id": "q", "timeoutMs": 3_600_000});
    rig.send(json!({"cloud_workflow_id": "early", "device_task_requests": [question]}));
    rig.acknowledges = false;
    let mut number = 0;
    while rig.runner.overview().outbox_depth < limits::BACKLOG {
        number += 1;
        rig.send(waits(&number.to_string(), 256, 1));
        rig.settle();
    }
    rig.now.boot_ms += 3_600_000;
    let sent = rig.settle();
    let place = sent.iter().position(|text| text.contains(r#""requires_cloud_decision":true"#));
    assert!(place.is_some_and(|place| place <= 1_024), "behind more than one window: {place:?}");
}
