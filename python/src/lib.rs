//! `a1_cloud._core`: the cloud crate and the bridge's admission, with JSON text at the border.

mod fleet;
mod supervisor;

use std::fmt::Display;

use a1_bridge::Room;
use a1_bridge::contract::{CloudMessage, Decoded, Plan, Rejection, decode, parse_json};
use a1_cloud::{Catalogs, Incoming, Intent, Supervised};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use serde::Serialize;
use serde_json::json;

pyo3::create_exception!(_core, Refusal, PyValueError, "Its text is a JSON object.");

fn invalid(error: impl Display) -> PyErr {
    PyValueError::new_err(error.to_string())
}

fn text(value: &impl Serialize) -> PyResult<String> {
    serde_json::to_string(value).map_err(invalid)
}

#[pyclass(frozen)]
struct Catalog(Catalogs);

#[pymethods]
impl Catalog {
    #[new]
    fn new(site: Option<&str>) -> PyResult<Self> {
        let builtin = || Ok(a1_bridge::Catalog::builtin());
        site.map_or_else(builtin, a1_bridge::Catalog::with_site)
            .map(Catalogs::new)
            .map(Self)
            .map_err(invalid)
    }

    /// With the vocabulary that the robot was taught.
    fn of(&self, robot: &Robot) -> Self {
        Self(Catalogs::new(self.0.of(&robot.0.member)))
    }

    fn check(&self, plan: &str, rooms: Option<&str>) -> PyResult<String> {
        let rooms: Option<Vec<Room>> =
            rooms.map(serde_json::from_str).transpose().map_err(invalid)?;
        let preview = a1_bridge::preview(plan, self.0.provisioned(), rooms.as_deref());
        let preview = preview.map_err(|it| self.refusal(it))?;
        let (message, intent) = self.read(plan, &preview.cloud_workflow_id)?;
        intent.check(&message).map_err(|it| self.refusal(it))?;
        text(&preview)
    }

    /// A plan without a workflow gets `fallback_id`.
    fn plan(
        &self,
        plan: &str,
        fallback_id: &str,
        replan: bool,
        traceparent: Option<String>,
        robot: &Robot,
    ) -> PyResult<Command> {
        let (mut message, intent) = self.read(plan, fallback_id)?;
        message.replan |= replan;
        message.traceparent = traceparent.or(message.traceparent);
        let rooms = robot.0.rooms.as_deref().unwrap_or_default();
        let message = CloudMessage::DeviceTaskRequests(Box::new(message));
        a1_cloud::Command::new(message, intent, &self.0.of(&robot.0.member), rooms)
            .map(Command)
            .map_err(invalid)
    }

    fn control(&self, message: &str) -> PyResult<Command> {
        match decode(message) {
            Decoded::Message(message) => {
                let command =
                    a1_cloud::Command::new(message, Intent::default(), self.0.provisioned(), &[]);
                command.map(Command).map_err(invalid)
            }
            Decoded::Unreadable { rejection, .. } => Err(self.refusal(rejection)),
            Decoded::GatewayError(_) => Err(invalid(a1_cloud::NotACommand)),
        }
    }
}

impl Catalog {
    fn read(&self, plan: &str, fallback_id: &str) -> PyResult<(Plan, Intent)> {
        let message = a1_bridge::plan_message(plan, fallback_id).map_err(|it| self.refusal(it))?;
        let fields = parse_json(plan).map_err(|it| self.refusal(it))?;
        let intent = match fields.is_object() {
            true => serde_json::from_value(fields).map_err(invalid)?,
            false => Intent::default(),
        };
        Ok((message, intent))
    }

    fn refusal(&self, rejection: Rejection) -> PyErr {
        let fields = json!({
            "reason_code": rejection.code,
            "detail": rejection.detail,
            "failure_reason": a1_bridge::explain_rejection(&rejection, self.0.provisioned()),
        });
        Refusal::new_err(fields.to_string())
    }
}

#[pyclass(frozen)]
#[derive(Clone)]
struct Command(a1_cloud::Command);

#[pymethods]
impl Command {
    fn workflow_id(&self) -> &str {
        self.0.workflow_id()
    }
}

#[pyclass(frozen)]
struct Message(Incoming);

impl Message {
    fn turn(&self) -> PyResult<&a1_bridge::contract::SpokenTurn> {
        self.0.turn().ok_or_else(|| invalid("the message is not a turn"))
    }
}

#[pymethods]
impl Message {
    #[new]
    fn new(text: &str) -> PyResult<Self> {
        Incoming::parse(text).map(Self).map_err(invalid)
    }

    fn replies(&self) -> PyResult<Vec<String>> {
        self.0.replies().iter().map(text).collect()
    }

    fn workflow_ids(&self) -> Vec<&str> {
        self.0.workflow_ids()
    }

    fn request_id(&self) -> Option<&str> {
        self.0.request_id()
    }

    fn is_turn(&self) -> bool {
        self.0.turn().is_some()
    }

    fn is_hello(&self) -> bool {
        self.0.is_hello()
    }
}

#[pyclass]
struct Robot(a1_cloud::Robot);

#[pymethods]
impl Robot {
    #[new]
    fn new(stored: Option<&str>) -> PyResult<Self> {
        let robot = stored.map(serde_json::from_str).transpose().map_err(invalid)?;
        Ok(Self(robot.unwrap_or_default()))
    }

    fn stored(&self) -> PyResult<String> {
        text(&self.0)
    }

    fn connection_id(&self) -> Option<&str> {
        self.0.connection_id.as_deref()
    }

    /// True if the connection is new.
    fn hear(
        &mut self,
        message: &Message,
        connection_id: &str,
        connected_at_ms: u64,
        token_serial: Option<u64>,
        now_ms: u64,
    ) -> bool {
        let is_new = self.0.note_connection(connection_id, connected_at_ms, token_serial);
        self.0.hear(&message.0, connected_at_ms, now_ms);
        is_new
    }

    fn take_due(&mut self, now_ms: u64) -> PyResult<Vec<String>> {
        self.0.take_due(now_ms).iter().map(text).collect()
    }

    fn due_at_ms(&self) -> Option<u64> {
        self.0.due_at_ms()
    }

    fn owes_configuration(&self, now_ms: u64) -> bool {
        self.0.member.owes_configuration(now_ms)
    }

    fn note_closed(&mut self, connection_id: &str, connected_at_ms: u64) {
        self.0.note_closed(connection_id, connected_at_ms);
    }

    fn begin_turn(&mut self, turn: &Message, now_ms: u64) -> PyResult<()> {
        self.0.begin_turn(turn.turn()?, now_ms);
        Ok(())
    }

    fn end_turn(&mut self, turn: &Message) -> PyResult<()> {
        self.0.end_turn(turn.turn()?);
        Ok(())
    }

    fn is_in_turn(&self, now_ms: u64) -> bool {
        self.0.is_in_turn(now_ms)
    }
}

#[pyclass]
struct Goal(Supervised);

#[pymethods]
impl Goal {
    #[new]
    fn new(workflow_id: &str, stored: Option<&str>) -> PyResult<Self> {
        let record = stored.map(serde_json::from_str).transpose().map_err(invalid)?;
        Ok(Self(record.unwrap_or_else(|| Supervised::new(workflow_id))))
    }

    fn stored(&self) -> PyResult<String> {
        text(&self.0)
    }

    fn view(&self) -> PyResult<String> {
        text(&self.0.goal.view())
    }

    fn send(&mut self, command: &Command, now_ms: u64) {
        self.0.goal.send(command.0.clone(), now_ms);
    }

    fn hear(&mut self, message: &Message, now_ms: u64) {
        self.0.goal.hear(&message.0, now_ms);
    }

    fn send_in_reply(
        &mut self,
        command: &Command,
        asked_at_ms: u64,
        now_ms: u64,
    ) -> PyResult<String> {
        text(&self.0.goal.send_in_reply(command.0.clone(), asked_at_ms, now_ms))
    }

    fn note_planner_calls(&mut self, calls: u32) {
        self.0.goal.note_planner_calls(calls);
    }

    fn is_spoken(&self) -> bool {
        self.0.goal.is_spoken()
    }

    fn repeat_commands(&mut self) {
        self.0.goal.repeat_commands();
    }

    fn take_due(&mut self, now_ms: u64) -> PyResult<Vec<String>> {
        self.0.goal.take_due(now_ms).iter().map(text).collect()
    }

    fn claim(&mut self, now_ms: u64) -> PyResult<String> {
        text(&self.0.claim(now_ms))
    }

    fn finish(&mut self, key: &str) -> bool {
        self.0.finish(key)
    }

    fn due_at_ms(&self) -> Option<u64> {
        self.0.due_at_ms()
    }

    fn has_unanswered_stop(&self) -> bool {
        self.0.goal.has_unanswered_stop()
    }

    fn is_blank(&self) -> bool {
        self.0.goal.is_blank()
    }

    fn is_open(&self) -> bool {
        self.0.goal.is_open()
    }
}

#[pymodule]
mod _core {
    #[pymodule_export]
    use super::fleet::{Configuration, Credentials, Download, fleet_view};
    #[pymodule_export]
    use super::supervisor::{Conclusion, Deliberation, Surroundings};
    #[pymodule_export]
    use super::{Catalog, Command, Goal, Message, Refusal, Robot};
}
