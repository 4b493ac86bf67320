//! Finds the fields of DeviceAgent's messages. What an event means is decided later, once its task
//! is known.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Dialect;
use super::mapping::{WHOLE, find, is_same, place};
use crate::context::{METADATA, is_flagged_unusable};
use crate::contract::{
    DeviceEvent, DeviceInfo, Fields, ReasonCode, TaskIds, TaskReport, TaskState,
};

/// What a transport answers for a call that it never sent. No dialect changes it.
const WITHDRAWN: &str = "WITHDRAWN";

/// Something from DeviceAgent, in its own words.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeviceMessage {
    /// The answer to a call, or its refusal.
    Reply {
        /// The call's.
        id: u64,
        /// Such as `{"ok": {"task_id": "7"}}`.
        body: Value,
    },
    /// Something happened to a task.
    Event(Value),
    /// The planning context changed.
    Context(Value),
}

impl DeviceMessage {
    /// One line of the socket: an `event`, a reply with its `id`, or a `context`.
    pub fn from_line(mut line: Value) -> Option<Self> {
        let id = line["id"].as_u64().or_else(|| line["id"].as_str()?.parse().ok());
        match id {
            _ if line["event"].is_object() => Some(Self::Event(line["event"].take())),
            Some(id) => Some(Self::Reply { id, body: line }),
            None if line["context"].is_object() => Some(Self::Context(line["context"].take())),
            None => None,
        }
    }

    pub(crate) fn withdrawn(id: u64) -> Self {
        Self::Reply { id, body: serde_json::json!({"error": {"reason_code": WITHDRAWN}}) }
    }
}

/// What became of a call.
pub enum Reply {
    Ok(Value),
    /// It was refused, and did nothing.
    Error {
        reason_code: Option<ReasonCode>,
        reason_params: Option<Value>,
    },
    /// It timed out or broke, so the call may have run.
    Lost,
}

impl Reply {
    pub fn was_withdrawn(&self) -> bool {
        self.has_code(WITHDRAWN)
    }

    pub fn has_code(&self, code: &str) -> bool {
        matches!(self, Self::Error { reason_code: Some(said), .. } if said.as_str() == code)
    }
}

/// One message about one task.
#[derive(Clone, Serialize, Deserialize)]
pub struct TaskMessage {
    pub ids: TaskIds,
    /// What the task is, if the message says.
    pub method: Option<String>,
    pub params: Option<Fields>,
    pub said: Said,
    /// Still in DeviceAgent's words, which may differ for each capability.
    pub(super) result: Option<Value>,
    pub(super) reason_code: Option<ReasonCode>,
    pub(super) reason_params: Option<Value>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Said {
    /// The submission was answered with a task id.
    Accepted,
    /// The submission was answered with an error, so no task exists.
    Refused,
    /// The answer to a poll, or an entry in a list.
    State(TaskState),
    Event {
        name: String,
        stage: Option<String>,
        step_id: Option<String>,
    },
}

/// The answer to `getTaskStatus`.
pub enum StatusAnswer {
    Found(Box<TaskMessage>),
    NotFound,
    NoAnswer,
}

impl Dialect {
    pub fn read_reply(&self, mut body: Value) -> Reply {
        if let Cow::Owned(read) = self.reply.read(&body)
            && body["error"]["reason_code"] != WITHDRAWN
        {
            body = read;
        }
        // A refusal may be a bare code.
        let (code, params) = match &body["error"] {
            Value::Object(error) => (error.get("reason_code"), error.get("reason_params")),
            Value::String(code) if code.is_empty() => return Self::answer_in(body),
            code @ Value::String(_) => (Some(code), None),
            Value::Number(number) if number.as_i64() != Some(0) => (Some(&body["error"]), None),
            _ => return Self::answer_in(body),
        };
        if code.is_some_and(|code| self.success_codes.iter().any(|good| is_same(good, code))) {
            return Self::answer_in(body);
        }
        let code = code.and_then(|code| {
            code.as_str().map(str::to_owned).or(code.as_number().map(ToString::to_string))
        });
        Reply::Error {
            reason_code: self.reason_code(code),
            reason_params: self.read_reason_params(params),
        }
    }

    fn answer_in(mut body: Value) -> Reply {
        Reply::Ok(body.get_mut("ok").map(Value::take).unwrap_or_default())
    }

    /// `None` if it has no name.
    pub fn read_event(&self, raw: &Value) -> Option<TaskMessage> {
        let event = DeviceEvent::deserialize(&*self.event.read(raw)).ok()?;
        Some(TaskMessage {
            ids: self.trusted(event.ids),
            method: event.task_method,
            params: event.params,
            said: Said::Event { name: event.name?, stage: event.stage, step_id: event.step_id },
            result: event.result,
            reason_code: self.reason_code(event.reason_code),
            reason_params: self.read_reason_params(event.reason_params.as_ref()),
        })
    }

    /// `None` if the reply does not tell whether a task was made.
    pub fn read_submission(&self, reply: Reply, submitted: &TaskIds) -> Option<TaskMessage> {
        let (task_id, said, reason_code, reason_params) = match reply {
            Reply::Ok(ok) => {
                let ids = TaskIds::deserialize(&*self.answers.read(&ok)).ok()?;
                (Some(ids.task_id?), Said::Accepted, None, None)
            }
            Reply::Error { reason_code, reason_params } => {
                (None, Said::Refused, reason_code, reason_params)
            }
            Reply::Lost => return None,
        };
        let ids = TaskIds { task_id, ..submitted.clone() };
        Some(TaskMessage {
            ids,
            method: None,
            params: None,
            said,
            result: None,
            reason_code,
            reason_params,
        })
    }

    pub fn read_status(&self, reply: &Reply) -> StatusAnswer {
        if reply.has_code("TASK_NOT_FOUND") {
            return StatusAnswer::NotFound;
        }
        let task = self.answer(reply, "task", WHOLE).and_then(|task| self.read_task(task));
        task.map_or(StatusAnswer::NoAnswer, |task| StatusAnswer::Found(Box::new(task)))
    }

    /// One task that cannot be read costs only itself.
    pub fn read_task_list(&self, reply: &Reply) -> Option<Vec<TaskMessage>> {
        let tasks = self.answer(reply, "tasks", "tasks")?.as_array()?;
        Some(tasks.iter().filter_map(|task| self.read_task(task)).collect())
    }

    pub fn read_info(&self, reply: &Reply) -> Option<DeviceInfo> {
        let Reply::Ok(ok) = reply else { return None };
        DeviceInfo::deserialize(&*self.answers.read(ok)).ok()
    }

    /// The queues with their tasks counted, or `null`.
    pub fn read_queues(&self, reply: &Reply) -> Value {
        self.answer(reply, "queues", "queues")
            .map(crate::events::project_queues)
            .unwrap_or_default()
    }

    /// The answer to `getPlanningContext`, still in DeviceAgent's words.
    pub fn context_in<'a>(&self, reply: &'a Reply) -> Option<&'a Value> {
        self.answer(reply, "context", WHOLE).filter(|context| context.is_object())
    }

    /// A field that comes from another object is only as fresh as that object says.
    pub fn read_context<'a>(&self, raw: &'a Value) -> Cow<'a, Value> {
        let mut context = self.context.read(raw);
        for (ours, field) in &self.context.0 {
            let origin = field.path.as_ref().and_then(|path| find(raw, path.rsplit_once('.')?.0));
            let (Some((source, name)), Some(origin)) = (ours.split_once('.'), origin) else {
                continue;
            };
            if name.contains('.') || METADATA.iter().any(|(key, _)| *key == name) {
                continue;
            }
            let source = place(context.to_mut(), source);
            for (key, _) in METADATA {
                if let Some(value) = find(origin, key).filter(|_| find(source, key).is_none()) {
                    *place(source, key) = value.clone();
                }
            }
            if is_flagged_unusable(origin) {
                *place(source, "usable") = false.into();
            }
        }
        context
    }

    fn answer<'a>(&self, reply: &'a Reply, ours: &str, assumed_path: &str) -> Option<&'a Value> {
        let Reply::Ok(ok) = reply else { return None };
        find(
            ok,
            self.answers.get(ours).and_then(|field| field.path.as_deref()).unwrap_or(assumed_path),
        )
    }

    fn read_task(&self, raw: &Value) -> Option<TaskMessage> {
        let task = TaskReport::deserialize(&*self.task.read(raw)).ok()?;
        Some(TaskMessage {
            ids: self.trusted(task.ids),
            method: task.task_method,
            params: task.params,
            said: Said::State(task.state),
            result: task.result,
            reason_code: self.reason_code(task.reason_code),
            reason_params: self.read_reason_params(task.reason_params.as_ref()),
        })
    }

    /// A DeviceAgent that echoes nothing may have a `request_id` of its own.
    fn trusted(&self, ids: TaskIds) -> TaskIds {
        if self.echoes_ids { ids } else { TaskIds { task_id: ids.task_id, ..TaskIds::default() } }
    }

    pub(super) fn reason_code(&self, theirs: Option<String>) -> Option<ReasonCode> {
        let theirs = Value::String(theirs?);
        self.reason_codes.ours(&theirs).unwrap_or(theirs).as_str().map(ReasonCode::from)
    }

    fn read_reason_params(&self, theirs: Option<&Value>) -> Option<Value> {
        Some(self.reason_params.read(theirs?).into_owned())
    }
}
