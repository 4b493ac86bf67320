//! The bridge inside another program, which brings its own TaskManager.
//!
//! One test, because it counts the threads and descriptors of the whole process.

use std::net::TcpListener;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};
use std::{fs, thread};

use a1_bridge::contract::ReceiptStatus;
use a1_bridge::{
    Bridge, Call, CallSupport, DeviceConnection, Handle, Observer, Platform, Settings, StartError,
    Summary, TaskManager, Verdict,
};
use serde_json::{Value, json};
use tokio::runtime::{Builder, Runtime};

const PATIENCE: Duration = Duration::from_secs(30);

struct Calls(Sender<Call>);

impl TaskManager for Calls {
    fn call(&self, call: Call) {
        self.0.send(call).ok();
    }
}

struct Events(Sender<Value>);

impl Observer for Events {
    fn event(&self, json: &str) {
        self.0.send(serde_json::from_str(json).unwrap()).ok();
    }

    fn changed(&self, summary: Summary) {
        self.0.send(json!(summary)).ok();
    }
}

struct Agent(DeviceConnection, Receiver<Call>);

impl Agent {
    fn connect(handle: &Handle) -> Self {
        let (sender, calls) = channel();
        Self(handle.device_connected(Box::new(Calls(sender))), calls)
    }

    /// Answers reads until a call of this name comes, and returns that unanswered.
    fn until(&self, name: &str) -> Call {
        loop {
            let call = self.1.recv_timeout(PATIENCE).unwrap();
            if call.name() == name {
                return call;
            }
            let reply = match call.name() {
                "listTasks" => json!({"ok": {"tasks": []}}),
                "getPlanningContext" => json!({"ok": {"cleaning": {"running": false}}}),
                _ => json!({"error": {"reason_code": "UNSUPPORTED"}}),
            };
            self.0.reply(call.id, &reply.to_string());
        }
    }
}

fn runtime() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

fn resources() -> [usize; 2] {
    ["/proc/self/task", "/proc/self/fd"].map(|path| fs::read_dir(path).unwrap().count())
}

#[test]
fn a_bridge_runs_in_a_host_program_and_leaves_nothing_behind() {
    let home = tempfile::tempdir().unwrap();
    let silent_cloud = TcpListener::bind("127.0.0.1:0").unwrap();
    let text = format!(
        "device_id = 'a1'\nstate_dir = 'state'\ncloud.url = 'ws://{}'\ndevice.endpoint = 'binder'",
        silent_cloud.local_addr().unwrap()
    );
    let settings = Settings::parse(&text, home.path()).unwrap();
    let asker = runtime();
    let before = resources();

    let (sender, observed) = channel::<Value>();
    let observe = |key: &str, value: Value| {
        while observed.recv_timeout(PATIENCE).unwrap()[key] != value {}
    };
    let platform = Platform { observer: Some(Box::new(Events(sender))), ..Platform::default() };
    let (bridge, handle) = Bridge::open(settings.clone(), platform).unwrap();
    let second = Bridge::open(settings.clone(), Platform::default());
    assert!(matches!(second, Err(StartError::StateDir(..))));
    let run = bridge.run();
    let running = thread::spawn(move || runtime().block_on(run));
    let hand_over = |command: Value| {
        assert_eq!(
            asker.block_on(handle.hand_over(command.to_string())).unwrap().status,
            ReceiptStatus::Accepted
        );
    };
    let go = |id: &str| {
        let step =
            json!({"cloud_step_id": "s", "capability": "move", "params": {"position": "거실"}});
        hand_over(json!({"cloud_workflow_id": id, "device_task_requests": [step]}));
    };

    handle.device_unavailable("not installed".into());
    let status = asker.block_on(handle.status()).unwrap();
    assert_eq!(status.device.last_error.as_deref(), Some("not installed"));
    assert_eq!(asker.block_on(handle.probe()).unwrap().calls["listTasks"], CallSupport::NoAnswer);

    // A submission that a transport still holds is withdrawn by a cancel.
    let stale = Agent::connect(&handle);
    let agent = Agent::connect(&handle);
    go("withdrawn");
    let submission = agent.until("submitTask");
    assert!(!submission.is_withdrawn());
    hand_over(json!({"type": "cancel_workflow", "cloud_workflow_id": "withdrawn"}));
    assert!(submission.is_withdrawn());
    agent.0.reply(submission.id, r#"{"error": {"reason_code": "WITHDRAWN"}}"#);
    observe("eventName", json!("WORKFLOW_CANCELLED"));

    // The earlier connection can no longer answer, and its end is not this one's.
    go("done");
    let submission = agent.until("submitTask");
    stale.0.reply(submission.id, r#"{"error": {"reason_code": "STALE"}}"#);
    stale.0.close();
    agent.0.reply(submission.id, r#"{"ok": {"task_id": "t"}}"#);
    let mut event: Value = serde_json::from_str(&submission.args_json()).unwrap();
    (event["task_id"], event["eventName"]) = (json!("t"), json!("COMPLETED"));
    agent.0.event(&event.to_string());
    observe("eventName", json!("WORKFLOW_COMPLETED"));
    assert!(!json!(asker.block_on(handle.status())).to_string().contains("거실"));

    let probe = thread::scope(|scope| {
        let probe = scope.spawn(|| asker.block_on(handle.probe()).unwrap());
        let last = agent.until("getTaskStatus");
        agent.0.reply(last.id, r#"{"error": {"reason_code": "TASK_NOT_FOUND"}}"#);
        probe.join().unwrap()
    });
    assert_eq!(probe.calls["getTaskStatus"], CallSupport::Supported);
    assert_eq!(probe.calls["getQueueStatus"], CallSupport::Refused("UNSUPPORTED".into()));
    assert!(probe.context_differences.contains(&"battery: missing".into()));
    let verdict = |check| probe.findings.iter().find(|it| it.check == check).unwrap().verdict;
    assert_eq!((verdict("calls"), verdict("ends_with_event")), (Verdict::Pass, Verdict::Unknown));

    drop(agent);
    observe("device_connected", json!(false));
    handle.stop();
    running.join().unwrap();
    assert!(asker.block_on(handle.status()).is_none());
    // A joined thread stays listed for a moment.
    let stopped = Instant::now();
    while resources() != before {
        assert!(stopped.elapsed() < PATIENCE, "{before:?} became {:?}", resources());
        thread::yield_now();
    }
    assert!(Bridge::open(settings, Platform::default()).is_ok());
}
