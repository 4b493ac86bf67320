//! Checks a dialect against the rest of the catalog, and gives each capability its own wording.
//! An entry that could never apply is an error, since its author believes that it does.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::layers::{check_wording, check_wordings, wording_of};
use super::mapping::{Field, Mapping, Values, WHOLE};
use super::meaning::General;
use super::{Dialect, Wording};
use crate::catalog::{Catalog, FieldType, unknown_name};
use crate::context::METADATA;
use crate::contract::{CallArgs, TaskState};

const IDS: [&str; 3] = ["request_id", "cloud_workflow_id", "cloud_step_id"];
const OF_TASK: [&str; 6] =
    ["task_id", "taskMethod", "params", "result", "reason_code", "reason_params"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    Sent,
    Received,
}

/// Gives the dialect back, once every capability has its wording.
pub fn complete(mut dialect: Dialect, catalog: &mut Catalog) -> Result<Dialect, String> {
    check_envelopes(&dialect, catalog).map_err(|cause| format!("dialect.{cause}"))?;
    check_event_names(catalog)?;
    add_settings(&mut dialect, catalog).map_err(|cause| format!("dialect.{cause}"))?;
    check_wordings(&dialect, catalog).map_err(|cause| format!("dialect.{cause}"))?;
    let outcomes = catalog.outcomes().all().cloned().collect::<Vec<_>>();
    let lacking: Vec<_> = catalog
        .capabilities()
        .filter(|it| !catalog.is_connected(it))
        .map(|it| it.name.clone())
        .collect();
    if let Some(name) = lacking.iter().find(|name| dialect.capabilities.contains_key(*name)) {
        return Err(format!(
            "dialect.capabilities.{name}: it is in not_connected, so this would never apply"
        ));
    }
    for capability in catalog.capabilities_mut().filter(|it| !lacking.contains(&it.name)) {
        if capability.wording != Wording::default() {
            let name = &capability.name;
            return Err(format!(
                "capabilities.{name}.wording: put this in [dialect.capabilities.{name}]"
            ));
        }
        let mut wording = wording_of(capability, &dialect);
        check_wording(&wording, capability, &outcomes)
            .map_err(|cause| format!("dialect.capabilities.{}.{cause}", capability.name))?;
        let capability = Arc::make_mut(capability);
        if let Some(method) = wording.method.take() {
            capability.device_method = method;
        }
        capability.wording = wording;
    }
    Ok(dialect)
}

fn check_envelopes(dialect: &Dialect, catalog: &Catalog) -> Result<(), String> {
    use Direction::{Received, Sent};
    for (ours, theirs) in &dialect.calls {
        if !CallArgs::NAMES.contains(&ours.as_str()) {
            return Err(format!("calls.{}", unknown_key(ours, theirs.as_str(), &CallArgs::NAMES)));
        }
        let may_lack =
            ["scheduleTask", "submitWorkflow", "scheduleWorkflow"].contains(&ours.as_str());
        match theirs {
            Value::String(name) if !name.trim().is_empty() => {}
            Value::Bool(false) if may_lack => {}
            Value::Bool(false) if ["getInfo", "getQueueStatus"].contains(&ours.as_str()) => {
                return Err(format!(
                    "calls.{ours}: leave it out; DeviceAgent may simply refuse this call"
                ));
            }
            _ => return Err(format!("calls.{ours}: expected DeviceAgent's name of the call")),
        }
    }
    // Each table's fields: those that DeviceAgent must have, and those that may be dropped.
    let of_task = [&IDS[..], &OF_TASK[1..]].concat();
    let of_event = [&of_task[..], &["stage", "step_id"]].concat();
    let reason_params: Vec<_> = catalog.reason_params().iter().map(String::as_str).collect();
    let context = context_paths(catalog);
    type Table<'a> = (&'a str, &'a Mapping, Direction, &'a [&'a str], &'a [&'a str]);
    let tables: [Table; 8] = [
        (
            "arguments",
            &dialect.arguments,
            Sent,
            &["task_id", "taskMethod", "params", "steps", "run_at_ms"],
            &[IDS[0], IDS[1], IDS[2], "timeoutMs"],
        ),
        (
            "native_step",
            &dialect.native_step,
            Sent,
            &["step_id", "taskMethod", "params"],
            &["depends_on", "delayMs", "step_completed"],
        ),
        (
            "reply",
            &dialect.reply,
            Received,
            &["ok", "error.reason_code"],
            &["error", "error.reason_params"],
        ),
        (
            "answers",
            &dialect.answers,
            Received,
            &["task_id", "task", "tasks", "queues", "context"],
            &["instance_id", "methods", "idempotent_submit", "version"],
        ),
        ("task", &dialect.task, Received, &["task_id", "state"], &of_task),
        ("event", &dialect.event, Received, &["task_id", "eventName"], &of_event),
        ("reason_params", &dialect.reason_params, Received, &[], &reason_params),
        (
            "context",
            &dialect.context,
            Received,
            &[],
            &context.iter().map(String::as_str).collect::<Vec<_>>(),
        ),
    ];
    for (table, mapping, direction, needed, optional) in tables {
        for (ours, field) in &mapping.0 {
            let known = needed.iter().chain(optional).copied();
            let check = || match () {
                () if !known.clone().any(|name| name == ours) => Err(unknown_key(
                    ours,
                    field.path.as_deref(),
                    &known.clone().collect::<Vec<_>>(),
                )),
                () if field.drop && needed.contains(&ours.as_str()) => {
                    Err(format!("{ours}: the bridge cannot do without it"))
                }
                () if direction == Received
                    && !dialect.echoes_ids
                    && IDS.contains(&ours.as_str()) =>
                {
                    Err(format!("{ours}: it is not read, since echoes_ids is false"))
                }
                () if field.scale.is_some()
                    && table != "context"
                    && table != "reason_params"
                    && !ours.to_lowercase().ends_with("ms") =>
                {
                    Err(format!("{ours}.scale: this field is no quantity"))
                }
                () if field.room.is_some() => {
                    Err(format!("{ours}.room: only a parameter can be a room"))
                }
                () if field.single && ours != "depends_on" => {
                    Err(format!("{ours}.single: only depends_on takes it"))
                }
                () => check_direction(field, direction).map_err(|cause| format!("{ours}.{cause}")),
            };
            check().map_err(|cause| format!("{table}.{cause}"))?;
        }
        let mut targets = BTreeSet::new();
        let paths = needed.iter().chain(optional).filter_map(|ours| mapping.path_of(ours));
        if let Some(shared) = paths
            .filter(|path| direction == Sent && *path != WHOLE)
            .find(|path| !targets.insert(*path))
        {
            return Err(format!("{table}: two fields would be sent as {shared:?}"));
        }
    }
    let states = dialect.task.get("state").into_iter().flat_map(|field| field.values.0.keys());
    for state in states {
        if TaskState::deserialize(Value::from(state.as_str())).unwrap_or_default()
            == TaskState::Unknown
        {
            return Err(format!(
                "task.state.values.{state}: the key is the bridge's state, such as RUNNING, and the value is DeviceAgent's"
            ));
        }
    }
    if dialect.event.get("eventName").is_some_and(|field| !field.values.0.is_empty()) {
        return Err("event.eventName.values: names of events belong in [events.names]".to_owned());
    }
    for (source, name, kind) in
        catalog.context_fields().filter(|(.., kind)| *kind != FieldType::Text)
    {
        let values = dialect.context.get(&format!("{source}.{name}")).map(|field| &field.values.0);
        if let Some(key) = values
            .into_iter()
            .flatten()
            .map(|(key, _)| key)
            .find(|key| !kind.accepts(&Values::typed(key)))
        {
            return Err(format!(
                "context.{source}.{name}.values.{key}: the bridge's value comes first, such as true = {key:?}"
            ));
        }
    }
    dialect.reason_codes.check().map_err(|cause| format!("reason_codes.{cause}"))?;
    match dialect
        .reason_codes
        .0
        .keys()
        .find(|code| !catalog.knows_reason(code) && *code != "TASK_NOT_FOUND")
    {
        Some(code) => Err(format!(
            "reason_codes.{code}: the key is the bridge's code, and [failures] has no such code"
        )),
        None => Ok(()),
    }
}

/// The likeliest mistake is to write DeviceAgent's name first.
pub(super) fn unknown_key(key: &str, value: Option<&str>, known: &[&str]) -> String {
    match value.filter(|value| known.contains(value)) {
        Some(ours) => format!("{key}: the bridge's name comes first: {ours} = {key:?}"),
        None => unknown_name(key, known.iter().copied()),
    }
}

pub(super) fn check_direction(field: &Field, direction: Direction) -> Result<(), String> {
    if direction == Direction::Received && field.kind.is_some() {
        return Err(
            "type: only for what the bridge sends; it reads numbers and text alike".to_owned()
        );
    }
    Ok(())
}

fn context_paths(catalog: &Catalog) -> Vec<String> {
    let mut paths = vec!["snapshot_ts".to_owned()];
    for (source, fields) in catalog.sources() {
        paths.push(source.clone());
        let names = fields.keys().map(String::as_str).chain(METADATA.map(|(name, _)| name));
        paths.extend(names.map(|name| format!("{source}.{name}")));
        for (list, _) in fields.iter().filter(|(_, kind)| **kind == FieldType::Rooms) {
            paths.extend(["id", "name"].map(|name| format!("{source}.{list}.{name}")));
        }
    }
    paths
}

fn check_event_names(catalog: &Catalog) -> Result<(), String> {
    let stages = || catalog.capabilities().flat_map(|it| it.stages.iter().map(String::as_str));
    for (theirs, ours) in catalog.event_names() {
        if General::named(ours).is_none() && !stages().any(|stage| stage == ours) {
            if General::named(theirs).is_some() {
                return Err(format!(
                    "events.names.{theirs}: here DeviceAgent's name comes first: {ours:?} = {theirs:?}"
                ));
            }
            let events = "STARTED PROGRESS PAUSED RESUMED BLOCKED COMPLETED FAILED CANCELLED \
                WORKFLOW_STEP_STARTED WORKFLOW_STEP_COMPLETED WORKFLOW_COMPLETED";
            return Err(format!(
                "events.names.{theirs:?} = {}",
                unknown_name(ours, events.split(' ').chain(stages()))
            ));
        }
    }
    Ok(())
}

/// A setting has one name and one form, as a parameter and in the context alike.
fn add_settings(dialect: &mut Dialect, catalog: &Catalog) -> Result<(), String> {
    for (key, spec) in catalog.settings() {
        if let Some(name) = &spec.device_name {
            dialect.settings.0.entry(key.to_owned()).or_default().path.get_or_insert(name.clone());
        }
    }
    for (key, field) in &dialect.settings.0 {
        let Some(spec) = catalog.setting(key) else {
            return Err(format!(
                "settings.{}",
                unknown_name(key, catalog.settings().map(|(key, _)| key))
            ));
        };
        if field.drop || field.single || field.room.is_some() {
            return Err(format!(
                "settings.{key}: a setting takes only path, values, type and scale"
            ));
        }
        if let Some(value) =
            field.values.0.keys().find(|value| spec.check(&value.as_str().into()).is_err())
        {
            return Err(format!(
                "settings.{key}.values.{value}: the key is the bridge's value, which is {spec}"
            ));
        }
        let Some(source) = dialect.context.path_of("settings") else { continue };
        let name = field.path.as_deref().unwrap_or(key);
        let path = if source == WHOLE { name.to_owned() } else { format!("{source}.{name}") };
        let in_context = Field { path: Some(path), ..field.clone() };
        dialect.context.0.entry(format!("settings.{key}")).or_insert(in_context);
    }
    Ok(())
}
