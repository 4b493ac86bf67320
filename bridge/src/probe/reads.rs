//! The calls that change nothing, with their answers.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::CallSupport;
use super::port::Port;
use crate::catalog::{Catalog, FieldType};
use crate::context::Context;
use crate::contract::{CallArgs, DeviceInfo};
use crate::dialect::{Reply, TaskMessage};

/// A number, since DeviceAgent's ids may be numbers.
const NO_TASK: &str = "2147483646";

pub struct Reads {
    pub support: BTreeMap<&'static str, CallSupport>,
    /// Each reply as it came.
    pub bodies: BTreeMap<&'static str, Value>,
    pub info: DeviceInfo,
    pub tasks: Vec<TaskMessage>,
    pub context: Context,
    /// Where the context is not as the catalog has it.
    pub context_differences: Vec<String>,
}

impl Reads {
    pub async fn ask(port: &mut Port) -> Self {
        let calls = [
            CallArgs::GetInfo {},
            CallArgs::ListTasks {},
            CallArgs::GetQueueStatus {},
            CallArgs::GetPlanningContext {},
            CallArgs::GetTaskStatus { task_id: NO_TASK.into() },
        ];
        let (ids, deadline) = (calls.clone().map(|call| port.send(call, false)), port.deadline());
        let (mut support, mut bodies) = (BTreeMap::new(), BTreeMap::new());
        for (call, id) in calls.iter().zip(ids) {
            let body = port.reply_to(id, deadline).await;
            support.insert(call.name(), support_of(call, &port.read(body.as_ref()), &port.catalog));
            bodies.extend(body.map(|body| (call.name(), body)));
        }
        let (dialect, reply) = (port.catalog.dialect(), |name| port.read(bodies.get(name)));
        let context = reply("getPlanningContext");
        let context = dialect.context_in(&context).map(|raw| dialect.read_context(raw));
        Self {
            support,
            info: dialect.read_info(&reply("getInfo")).unwrap_or_default(),
            tasks: dialect.read_task_list(&reply("listTasks")).unwrap_or_default(),
            context_differences: context
                .map(|it| differences(&it, &port.catalog))
                .unwrap_or_default(),
            context: port.read_context(bodies.get("getPlanningContext")),
            bodies,
        }
    }
}

fn support_of(call: &CallArgs, reply: &Reply, catalog: &Catalog) -> CallSupport {
    let dialect = catalog.dialect();
    let is_as_assumed = match (call, reply) {
        (_, Reply::Lost) => return CallSupport::NoAnswer,
        (CallArgs::GetTaskStatus { .. }, _) if reply.has_code("TASK_NOT_FOUND") => true,
        (_, Reply::Error { reason_code, .. }) => {
            return CallSupport::Refused(reason_code.as_ref().map_or("", |it| it.as_str()).into());
        }
        (CallArgs::GetInfo {}, _) => dialect.read_info(reply).is_some(),
        (CallArgs::ListTasks {}, _) => dialect.read_task_list(reply).is_some(),
        (CallArgs::GetPlanningContext {}, _) => dialect.context_in(reply).is_some(),
        (CallArgs::GetQueueStatus {}, Reply::Ok(ok)) => !ok.is_null(),
        _ => false,
    };
    if is_as_assumed { CallSupport::Supported } else { CallSupport::Unexpected }
}

/// A field that the catalog drops is known to be missing, which is no difference.
fn differences(context: &Value, catalog: &Catalog) -> Vec<String> {
    let is_dropped = |path: &str| catalog.dialect().drops_from_context(path);
    let found = catalog.context_fields().filter_map(|(source, field, kind)| {
        let path = format!("{source}.{field}");
        let lacks = |rooms: &[Value], key: &str| rooms.iter().any(|room| room[key].is_null());
        match context.get(source).map(|it| it.get(field)) {
            _ if is_dropped(source) || is_dropped(&path) => None,
            None => Some(format!("{source}: missing")),
            Some(None) => Some(format!("{path}: missing")),
            Some(Some(Value::Array(rooms))) if kind == FieldType::Rooms => {
                let key = ["id", "name"].into_iter().find(|key| lacks(rooms, key))?;
                (!is_dropped(&format!("{path}.{key}"))).then(|| format!("{path}.{key}: missing"))
            }
            Some(Some(value)) if value.is_null() || kind.accepts(value) => None,
            Some(Some(_)) => Some(format!("{path}: has another type")),
        }
    });
    found.collect::<BTreeSet<_>>().into_iter().collect()
}
