//! The pure simulator, driven through its port.

use std::path::Path;

use a1_sim::{Home, Options, Simulator, method_names};
use serde_json::{Value, json};

/// Thursday 2026-07-30, 17:26:40 in Seoul.
const WALL: u64 = 1_785_400_000_000;

struct Robot {
    sim: Simulator,
    seen: Vec<Value>,
}

impl Robot {
    fn new() -> Self {
        Self::with(Options { noise: false, ..Options::default() })
    }

    fn with(agent: Options) -> Self {
        Self { sim: Simulator::new(Home { agent, ..Home::default() }, WALL).unwrap(), seen: vec![] }
    }

    fn drain(&mut self) {
        self.seen.extend(std::iter::from_fn(|| self.sim.poll_output()).map(|output| json!(output)));
    }

    fn call(&mut self, call: &str, args: Value) -> Value {
        let id = self.seen.len();
        self.sim.handle_line(&json!({"id": id, "call": call, "args": args}).to_string());
        self.drain();
        self.seen.iter().rfind(|line| line["id"] == id).cloned().unwrap_or_default()
    }

    fn submit(&mut self, method: &str, params: Value) -> Value {
        let args = json!({"cloud_workflow_id": "wf", "taskMethod": method, "params": params});
        let reply = self.call("submitTask", args);
        assert!(reply["ok"]["task_id"].is_string(), "{method}: {reply}");
        reply["ok"]["task_id"].clone()
    }

    fn go(&mut self, room: &str) -> Value {
        self.submit("setMoveTo", json!({"position": room}))
    }

    fn wait(&mut self, seconds: u64) {
        self.sim.advance_to(self.sim.now_ms() + seconds * 1000);
        self.drain();
    }

    fn happen(&mut self, happening: Value) {
        self.sim.inject(serde_json::from_value(happening).unwrap()).unwrap();
        self.drain();
    }

    fn status(&mut self, task: &Value) -> Value {
        self.call("getTaskStatus", json!({"task_id": task}))["ok"].clone()
    }

    /// Each event's stage, or else its name.
    fn events(&self, task: &Value) -> String {
        let events = self.seen.iter().map(|line| &line["event"]).filter(|e| e["task_id"] == *task);
        let words = events.map(|e| e["stage"].as_str().or(e["eventName"].as_str()).unwrap());
        words.collect::<Vec<_>>().join(" ")
    }

    fn context(&self) -> Value {
        json!(self.sim.context())
    }
}

#[test]
fn a_move_takes_time_and_its_context_comes_before_its_event() {
    let mut robot = Robot::new();
    let task = robot.go("안방");
    robot.wait(12);
    let under_way = robot.sim.snapshot();
    assert_eq!((under_way.room.as_str(), under_way.moving), ("복도", true));
    robot.wait(60);
    let end = robot.seen.iter().position(|line| line["event"]["eventName"] == "COMPLETED").unwrap();
    assert_eq!(robot.seen[end - 1]["context"]["location"]["room_name"], "안방");
    assert_eq!(robot.status(&task)["result"]["completedAreaId"], "6");
    assert_eq!(json!(robot.sim.snapshot().position), json!({"x": 7.5, "y": 7.0}));
}

#[test]
fn all_sixty_methods_complete() {
    assert_eq!(method_names().collect::<std::collections::BTreeSet<_>>().len(), 60);
    for method in method_names() {
        let mut robot = Robot::new();
        robot.submit("addSchedule", json!({"type": "clean", "time": "08:00"}));
        if method.ends_with("SecurityMode") {
            robot.submit("startSecurityMode", json!({}));
        }
        robot.wait(2);
        let params = json!({
            "position": "거실", "degree": 90, "key": "mute", "value": true, "screen": "map",
            "action": if method == "setMoving" { "forward" } else { "start" },
            "text": "안녕", "status": "idle", "color": "red", "scene": "wave", "type": "relax",
            "time": "09:00", "schedule_id": "schedule_1", "active": false, "enabled": true,
            "dates": ["2026-08-15"], "date": "2026-08-15",
        });
        let task = robot.submit(method, params);
        robot.wait(100);
        assert_eq!(robot.status(&task)["state"], "COMPLETED", "{method}");
    }
}

#[test]
fn a_queue_runs_one_task_at_a_time_and_reads_overtake_their_reply() {
    let mut robot = Robot::new();
    robot.go("거실");
    let second = robot.go("주방");
    assert_eq!(robot.status(&second)["state"], "QUEUED");
    let queues = robot.call("getQueueStatus", json!({}))["ok"]["queues"].clone();
    assert_eq!(queues.as_object().unwrap().len(), 11);
    assert_eq!(queues["movement"], json!({"running": 1, "pending": 1}));
    robot.submit("getBatteryInfo", Value::Null);
    assert_eq!(robot.seen[robot.seen.len() - 2]["event"]["result"]["percent"], 82);
}

#[test]
fn a_blocked_move_waits_in_the_corridor_and_goes_on_when_cleared() {
    let mut robot = Robot::new();
    robot.happen(json!({"do": "block_path", "room": "안방"}));
    let task = robot.go("안방");
    robot.wait(600);
    assert_eq!(robot.status(&task)["reason_params"]["blocked_area"], "복도");
    assert!(!robot.sim.snapshot().moving);
    robot.happen(json!({"do": "clear_path"}));
    robot.wait(10);
    assert_eq!(robot.events(&task), "STARTED BLOCKED RESUMED COMPLETED");
}

#[test]
fn cleaning_outlives_its_task_clears_the_air_and_uses_charge() {
    let mut robot = Robot::new();
    let task = robot.submit("setAirCleanerOperation", json!({"action": 1, "position": "주방"}));
    robot.wait(170);
    assert_eq!(robot.events(&task), "STARTED cleaning.started COMPLETED");
    let context = robot.context();
    assert_eq!(context["cleaning"]["running"], true);
    assert_eq!(context["air_quality"]["grade"], "good");
    assert_eq!(context["battery"]["percent"], 81);
    robot.wait(60);
    assert!(robot.sim.is_idle());
}

#[test]
fn controls_do_not_queue_behind_awaited_cleaning() {
    let mut robot = Robot::new();
    let task = robot.submit("setAirCleanerOperation", json!({"action": 1, "until": "stopped"}));
    robot.submit("setAirCleanerOperation", json!({"action": 2}));
    robot.wait(1000);
    robot.submit("setAirCleanerOperation", json!({"action": 3}));
    robot.submit("setAirCleanerOperation", json!({"action": 0}));
    assert_eq!(robot.events(&task), "STARTED cleaning.started PAUSED RESUMED COMPLETED");
    let pause = robot.submit("setAirCleanerOperation", json!({"action": 2}));
    assert_eq!(robot.status(&pause)["reason_code"], "NOT_RUNNING");
}

#[test]
fn stop_movement_leaves_a_patrol_armed_and_the_button_ends_it() {
    let mut robot = Robot::new();
    robot.submit("startSecurityMode", json!({}));
    robot.wait(5);
    robot.submit("stopMovement", json!({}));
    assert_eq!(robot.context()["security"], json!({"running": true, "paused": true}));
    let refused = robot.go("거실");
    assert_eq!(robot.status(&refused)["reason_code"], "POLICY_BLOCKED");
    robot.happen(json!({"do": "press_stop"}));
    assert_eq!(robot.context()["security"]["running"], false);
    assert_eq!(robot.context()["task_manager"]["last_user_stop_ms"], WALL + 5000);
}

#[test]
fn the_button_cancels_queued_moves_even_when_cancels_and_stops_fail() {
    let mut robot = Robot::new();
    let (first, second) = (robot.go("안방"), robot.go("주방"));
    robot.happen(json!({"do": "ignore_cancels"}));
    robot.happen(json!({"do": "stops_fail"}));
    robot.call("cancelTask", json!({"task_id": first}));
    robot.submit("stopMovement", json!({}));
    assert!(robot.sim.snapshot().moving);
    robot.happen(json!({"do": "press_stop"}));
    assert_eq!(robot.events(&first), "STARTED CANCELLED");
    assert_eq!(robot.events(&second), "CANCELLED");
    assert!(robot.sim.is_idle());
}

#[test]
fn a_scheduled_native_workflow_follows_the_wall_clock_and_its_delays() {
    let mut robot = Robot::new();
    let steps = json!([
        {"step_id": "a", "taskMethod": "setMoveTo", "params": {"position": "거실"}},
        {"step_id": "b", "taskMethod": "returnToStation", "depends_on": ["a"], "delayMs": 30000},
    ]);
    let reply =
        robot.call("scheduleWorkflow", json!({"steps": steps, "run_at_ms": WALL + 3_600_000}));
    let task = &reply["ok"]["task_id"];
    robot.wait(60);
    assert_eq!(robot.status(task)["state"], "SCHEDULED");
    robot.happen(json!({"do": "step_clock", "by_ms": 3_600_000}));
    robot.wait(35);
    assert_eq!(robot.events(task), "STARTED WORKFLOW_STEP_STARTED WORKFLOW_STEP_COMPLETED");
    robot.wait(11);
    assert_eq!(robot.status(task)["result"]["current_room_name"], "스테이션");
}

#[test]
fn a_product_schedule_runs_once_a_day_but_not_on_holidays() {
    let mut robot = Robot::new();
    robot.submit("addSchedule", json!({"type": "welcome", "time": "18:00"}));
    robot.submit("setScheduleHolidays", json!({"dates": ["2026-07-31"]}));
    robot.wait(3 * 86_400);
    let runs = robot
        .sim
        .drain_journal()
        .filter(|entry| entry.deed.to_string().starts_with("started inter"));
    assert_eq!(runs.map(|entry| entry.at_ms / 86_400_000).collect::<Vec<_>>(), [0, 2]);
}

#[test]
fn a_silent_sensor_ages_and_a_warming_one_is_invalid() {
    let mut robot = Robot::new();
    robot.happen(json!({"do": "set_sensor", "source": "air_quality", "state": "silent"}));
    robot.wait(60);
    assert_eq!(robot.context()["air_quality"]["usable"], true);
    robot.wait(1);
    assert_eq!(robot.context()["air_quality"]["stale"], true);
    robot.happen(json!({"do": "set_sensor", "source": "air_quality", "state": "warming_up"}));
    let air = &robot.context()["air_quality"];
    assert_eq!((&air["stale"], &air["source_valid"]), (&json!(false), &json!(false)));
}

#[test]
fn a_restart_forgets_tasks_and_requests_and_reuses_ids() {
    let mut robot = Robot::with(Options { idempotent_submit: true, ..Options::default() });
    let args =
        json!({"request_id": "r", "taskMethod": "setMoveTo", "params": {"position": "안방"}});
    robot.call("submitTask", args.clone());
    assert_eq!(robot.call("submitTask", args)["ok"]["task_id"], "task_1");
    let before = robot.call("getInfo", Value::Null)["ok"]["instance_id"].clone();
    robot.happen(json!({"do": "restart_agent"}));
    assert!(!robot.sim.is_connected() && robot.sim.is_idle());
    robot.sim.connect();
    assert_ne!(robot.call("getInfo", Value::Null)["ok"]["instance_id"], before);
    assert_eq!(robot.go("거실"), "task_1");
}

#[test]
fn bad_calls_are_refused() {
    let lacking = vec!["rotateInPlace".to_owned()];
    let mut robot =
        Robot::with(Options { get_info: false, without_methods: lacking, ..Options::default() });
    let cycle = json!([{"step_id": "a", "taskMethod": "stopTts", "depends_on": ["a"]}]);
    for (call, args, code) in [
        ("getInfo", json!({}), "UNSUPPORTED"),
        ("submitTask", json!({"taskMethod": "rotateInPlace"}), "UNSUPPORTED"),
        ("submitTask", json!({"taskMethod": "setMoveTo"}), "INVALID_PARAMS"),
        ("scheduleTask", json!({"taskMethod": "stopTts"}), "INVALID_PARAMS"),
        ("submitWorkflow", json!({"steps": cycle}), "INVALID_PARAMS"),
        ("cancelTask", json!({"task_id": "task_9"}), "TASK_NOT_FOUND"),
    ] {
        assert_eq!(robot.call(call, args)["error"]["reason_code"], code, "{call}");
    }
}

#[test]
fn the_size_of_time_steps_changes_nothing() {
    let journal = |step: u64| {
        let mut robot = Robot::new();
        robot.submit("setAirCleanerOperation", json!({"action": 1, "mode": 1, "until": "stopped"}));
        (0..1000 / step).for_each(|_| robot.wait(step));
        (json!(robot.sim.drain_journal().collect::<Vec<_>>()), robot.seen)
    };
    assert_eq!(journal(1), journal(1000));
}

#[test]
fn home_files_load_however_they_were_saved_and_mistakes_are_named() {
    let homes = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/homes");
    for file in homes.read_dir().unwrap() {
        Home::load(&file.unwrap().path()).unwrap();
    }
    let text = std::fs::read_to_string(homes.join("default.toml")).unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    let load = |text: &str| {
        std::fs::write(file.path(), text).unwrap();
        Home::load(file.path()).map_err(|error| format!("{error:#}"))
    };
    assert_eq!(load(&format!("\u{feff}{}", text.replace('\n', "\r\n"))), Ok(Home::default()));
    for (text, complaint) in [
        ("batery_percent = 3", "batery_percent"),
        ("station = { x = 50, y = 0 }", "station: must be inside a room"),
        (r#"at_start = [{ do = "block_path", room = "다락" }]"#, "the home has no 다락"),
    ] {
        assert!(load(text).unwrap_err().contains(complaint), "{text}");
    }
}
