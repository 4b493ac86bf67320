//! A recording as a person reads it.

use a1_bridge::DeviceMessage;
use a1_bridge::contract::DropReason;
use a1_bridge::runner::{Input, Overview, RecentDrop, RecentEvent};
use serde::Serialize;
use serde_json::{Value, json};

use crate::file::RecordedTurn;

/// One line of the timeline.
#[derive(Debug, Serialize)]
pub struct Moment {
    /// In the recording.
    pub line: usize,
    /// Since the recording's first turn.
    pub at_ms: u64,
    pub kind: Kind,
    pub text: String,
    /// It is bookkeeping, such as a commit, an acknowledgement or a context.
    pub is_routine: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    FromCloud,
    ToCloud,
    FromDevice,
    ToDevice,
    /// A fact for the cloud, once it is stored.
    Event,
    /// A message of DeviceAgent's that stayed on the robot, and why.
    Dropped,
    Disk,
    Bridge,
}

#[derive(Default)]
pub struct Timeline {
    pub moments: Vec<Moment>,
    first_ms: Option<u64>,
    at_ms: u64,
    /// Of the turn's last input.
    line: usize,
    /// The calls that only look, whose answers are routine too.
    routine_calls: Vec<u64>,
}

impl Timeline {
    fn add(&mut self, line: usize, kind: Kind, text: String, is_routine: bool) {
        self.moments.push(Moment { line, at_ms: self.at_ms, kind, text, is_routine });
    }

    pub fn state(&mut self, line: usize, overview: &Overview) {
        let workflows = overview.workflows.iter().map(|workflow| {
            let steps = workflow.steps.iter().filter(|step| !step.state.is_final()).count();
            format!("{} ({}, {steps} steps to go)", workflow.cloud_workflow_id, workflow.state)
        });
        let text = match workflows.collect::<Vec<_>>().join(", ") {
            none if none.is_empty() => "begins with no workflow".to_owned(),
            workflows => format!("begins with {workflows}"),
        };
        self.add(line, Kind::Bridge, text, false);
    }

    pub fn gap(&mut self, line: usize, bytes: usize) {
        self.add(
            line,
            Kind::Bridge,
            format!("a turn of {bytes} bytes was too large to record"),
            false,
        );
    }

    pub fn inputs(&mut self, turn: &RecordedTurn) {
        self.at_ms =
            turn.now.boot_ms.saturating_sub(*self.first_ms.get_or_insert(turn.now.boot_ms));
        self.line = turn.inputs.last().map_or(turn.last_line, |(line, _)| *line);
        for (line, input) in &turn.inputs {
            let is_routine = self.is_routine(input);
            let (kind, text) = describe(input);
            self.add(*line, kind, text, is_routine);
        }
    }

    fn is_routine(&mut self, input: &Input) -> bool {
        match input {
            Input::Device(DeviceMessage::Reply { id, body }) => {
                self.routine_calls.extract_if(.., |call| call == id).count() > 0
                    && body.get("ok").is_some()
            }
            Input::CloudText(text) => text
                .parse::<Value>()
                .is_ok_and(|it| is_any(&it["type"], &["ack", "get_status", "get_context"])),
            Input::Device(DeviceMessage::Context(_))
            | Input::Acks(_)
            | Input::CloudTime(_)
            | Input::Written
            | Input::Committed(Ok(())) => true,
            _ => false,
        }
    }

    pub fn dropped(&mut self, dropped: &RecentDrop) {
        let why = match dropped.reason {
            DropReason::NotAllowlisted => "its name or stage is not on the allowlist",
            DropReason::NothingNew => "it told nothing new",
            DropReason::AfterEnd => "its task had already ended",
            DropReason::OtherApp => "its task is another app's",
            DropReason::BridgeTask => "its task is one that the bridge added itself",
            DropReason::Backlog => "too many events await an acknowledgement",
            DropReason::Unreadable => "it could not be read",
        };
        let what = if dropped.event.is_empty() { "a message" } else { &dropped.event };
        let step = dropped.cloud_step_id.as_ref().map(|id| format!(" of step {id}"));
        self.add(
            self.line,
            Kind::Dropped,
            format!("{what}{}: {why}", step.unwrap_or_default()),
            false,
        );
    }

    pub fn decided(&mut self, event: &RecentEvent) {
        let event = json!({"eventName": event.event, "cloud_workflow_id": event.cloud_workflow_id,
            "cloud_step_id": event.cloud_step_id, "reason_code": event.reason_code});
        self.add(
            self.line,
            Kind::Bridge,
            format!("today's runner decides on {}", brief(&event)),
            false,
        );
    }

    pub fn outputs(&mut self, outputs: &[(usize, Value)]) {
        for (line, output) in outputs {
            for (name, body) in output.as_object().into_iter().flatten() {
                let (kind, text, is_routine) = self.describe_output(name, body);
                self.add(*line, kind, text, is_routine);
            }
        }
    }

    fn describe_output(&mut self, name: &str, body: &Value) -> (Kind, String, bool) {
        match name {
            "call" => {
                let (id, call) = (&body["id"], &body["args"]);
                let is_routine = is_any(&call["call"], &["getPlanningContext", "getQueueStatus"]);
                self.routine_calls.extend(id.as_u64().filter(|_| is_routine));
                (
                    Kind::ToDevice,
                    format!("#{id} {} {}", plain(&call["call"]), call["args"]),
                    is_routine,
                )
            }
            "withdraw" => (Kind::ToDevice, format!("#{body} is withdrawn"), false),
            "event" => (Kind::Event, brief(body), false),
            "send" => {
                let is_told_once = body.get("event_fingerprint").is_none();
                (
                    Kind::ToCloud,
                    brief(body),
                    !is_told_once || is_any(&body["type"], &["device_context", "status"]),
                )
            }
            "receipt" => (Kind::Bridge, format!("receipt {}", brief(body)), false),
            "commit" => (Kind::Disk, format!("commit, {}", plain(body)), true),
            other => (Kind::Bridge, format!("{other} {body}"), true),
        }
    }
}

fn describe(input: &Input) -> (Kind, String) {
    let from_cloud = |text: &str| (Kind::FromCloud, text.to_owned());
    let from_device = |text: &str| (Kind::FromDevice, text.to_owned());
    let on_one_line = |text: &str| {
        text.parse::<Value>().map_or_else(|_| text.to_owned(), |json| json.to_string())
    };
    match input {
        Input::CloudConnected => from_cloud("connected"),
        Input::CloudDisconnected => from_cloud("disconnected"),
        Input::CloudTime(ms) => from_cloud(&format!("its clock says {ms}")),
        Input::CloudText(text) => from_cloud(&on_one_line(text)),
        Input::CloudUnreadable(rejection) => {
            from_cloud(&format!("unreadable: {}", rejection.detail))
        }
        Input::Acks(fingerprints) => from_cloud(&format!("has {}", fingerprints.join(", "))),
        Input::Reply { commands, .. } => {
            let commands: Vec<_> = commands.iter().map(|text| on_one_line(text)).collect();
            from_cloud(&format!("a reply with [{}]", commands.join(", ")))
        }
        Input::Answered(_) => from_cloud("a command about a token or a recording"),
        Input::DeviceConnected => from_device("connected"),
        Input::DeviceDisconnected => from_device("disconnected"),
        Input::Device(DeviceMessage::Reply { id, body }) => from_device(&format!("#{id} {body}")),
        Input::Device(DeviceMessage::Event(event)) => from_device(&format!("event {event}")),
        Input::Device(DeviceMessage::Context(context)) => {
            from_device(&format!("context {context}"))
        }
        Input::DeviceUnreadable(beginning) => {
            from_device(&format!("no JSON in UTF-8, or too large: {beginning}"))
        }
        Input::ReplyLost(id) => from_device(&format!("#{id} broke, and may or may not have run")),
        Input::Written => (Kind::Disk, "written, and not yet synced".to_owned()),
        Input::Committed(Ok(())) => (Kind::Disk, "stored".to_owned()),
        Input::Committed(Err(error)) => (Kind::Disk, error.to_string()),
        Input::HandOver { text, .. } => (Kind::Bridge, format!("is handed {}", on_one_line(text))),
        Input::Describe { .. } => (Kind::Bridge, "is asked for the robot's situation".to_owned()),
        Input::Shutdown => (Kind::Bridge, "is shutting down".to_owned()),
    }
}

/// The fields of a message for the cloud that say what it is about.
fn brief(message: &Value) -> String {
    const TELLING: [&str; 14] = [
        "type",
        "eventName",
        "signal",
        "request_id",
        "cloud_workflow_id",
        "cloud_step_id",
        "status",
        "stage",
        "evidence",
        "result",
        "reason_code",
        "reason_params",
        "params",
        "detail",
    ];
    let is_telling =
        |value: &&Value| !value.is_null() && **value != json!({}) && **value != "task_event";
    let told: Vec<_> =
        TELLING.iter().map(|name| &message[name]).filter(is_telling).map(plain).collect();
    told.join(" ")
}

fn is_any(value: &Value, names: &[&str]) -> bool {
    names.iter().any(|name| value == name)
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
