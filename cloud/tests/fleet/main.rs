//! Rollouts, counters, tokens and downloads, with messages in the orders that a gateway may give.

mod counters;
mod download;
mod rollout;
mod rotation;

use a1_cloud::{FleetView, Incoming, MemberView, Robot};
use serde_json::{Value, json};

/// A robot's record, which is stored and read again after each message.
#[derive(Default)]
struct Rig {
    robot: Robot,
    now_ms: u64,
}

impl Rig {
    /// A higher `connection` is a later one.
    fn hear(&mut self, connection: u64, message: &Value) {
        let message = Incoming::parse(&message.to_string()).unwrap();
        assert!(matches!(message, Incoming::Known(_)), "{message:?}");
        self.robot.note_connection(&format!("c{connection}"), connection, None);
        self.robot.hear(&message, connection, self.now_ms);
        self.robot = serde_json::from_value(json!(self.robot)).unwrap();
    }

    /// What is sent of this type after the wait.
    fn wait(&mut self, ms: u64, kind: &str) -> Vec<Value> {
        self.now_ms += ms;
        let is_due = self.robot.due_at_ms().is_some_and(|at_ms| at_ms <= self.now_ms);
        let sent = self.robot.take_due(self.now_ms);
        assert_eq!(is_due, !sent.is_empty(), "the timer must agree with what is sent");
        sent.iter().map(|it| json!(it)).filter(|it| it["type"] == kind).collect()
    }

    fn view(&self) -> MemberView {
        FleetView::of([("a1", true, &self.robot.member)]).robots.remove(0)
    }
}

fn hello(config_version: u64) -> Value {
    json!({"type": "hello", "device_id": "a1", "contract_version": "1", "bridge_version": "0.1.0",
        "capabilities": [], "workflows": [], "config_version": config_version,
        "catalog_hash": format!("h{config_version}")})
}

/// `answer` is a status, or the code of a rejection.
fn receipt(command: &Value, answer: &str) -> Value {
    let mut receipt =
        json!({"type": "receipt", "request_id": command["request_id"], "status": answer});
    if !["accepted", "duplicate"].contains(&answer) {
        (receipt["status"], receipt["reason_code"]) = ("rejected".into(), answer.into());
        receipt["detail"] = "why".into();
    }
    receipt
}
