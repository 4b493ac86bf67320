//! Checks what a dialect says of calls, replies, tasks, events and the context.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::Value;

use super::Dialect;
use super::mapping::{Field, Mapping, Values, WHOLE};
use crate::catalog::{Catalog, FieldType, unknown_name};
use crate::context::METADATA;
use crate::contract::{CallArgs, TaskState};

const IDS: [&str; 3] = ["request_id", "cloud_workflow_id", "cloud_step_id"];
const OF_TASK: [&str; 5] = ["taskMethod", "params", "result", "reason_code", "reason_params"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    Sent,
    Received,
}

/// Its name, its entries, its direction, the fields that DeviceAgent must have, and those that may
/// be dropped.
type Table<'a> = (&'a str, &'a Mapping, Direction, &'a [&'a str], &'a [&'a str]);

pub(super) fn check_envelopes(dialect: &Dialect, catalog: &Catalog) -> Result<(), String> {
    check_calls(dialect)?;
    check_tables(dialect, catalog)?;
    check_values(dialect, catalog)
}

fn check_calls(dialect: &Dialect) -> Result<(), String> {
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
    Ok(())
}

fn check_tables(dialect: &Dialect, catalog: &Catalog) -> Result<(), String> {
    use Direction::{Received, Sent};
    let of_task = [&IDS[..], &OF_TASK].concat();
    let of_event = [&of_task[..], &["stage", "step_id"]].concat();
    let reason_params: Vec<_> = catalog.reason_params().iter().map(String::as_str).collect();
    let context = context_paths(catalog);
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
    tables.into_iter().try_for_each(|table| check_table(table, dialect))
}

fn check_table(table: Table<'_>, dialect: &Dialect) -> Result<(), String> {
    let (table, mapping, direction, needed, optional) = table;
    let known = [needed, optional].concat();
    let is_unread =
        |ours| direction == Direction::Received && !dialect.echoes_ids && IDS.contains(&ours);
    let is_quantity = |ours: &str| {
        ["context", "reason_params"].contains(&table) || ours.to_lowercase().ends_with("ms")
    };
    for (ours, field) in &mapping.0 {
        let ours = ours.as_str();
        if !known.contains(&ours) {
            return Err(format!("{table}.{}", unknown_key(ours, field.path.as_deref(), &known)));
        }
        let cause = match () {
            () if field.drop && needed.contains(&ours) => ": the bridge cannot do without it",
            () if is_unread(ours) => ": it is not read, since echoes_ids is false",
            () if field.scale.is_some() && !is_quantity(ours) => {
                ".scale: this field is no quantity"
            }
            () if field.room.is_some() => ".room: only a parameter can be a room",
            () if field.single && ours != "depends_on" => ".single: only depends_on takes it",
            () => {
                check_direction(field, direction)
                    .map_err(|cause| format!("{table}.{ours}.{cause}"))?;
                continue;
            }
        };
        return Err(format!("{table}.{ours}{cause}"));
    }
    let mut targets = BTreeSet::new();
    let paths = known.iter().filter_map(|ours| mapping.path_of(ours));
    let mut sent = paths.filter(|path| direction == Direction::Sent && *path != WHOLE);
    match sent.find(|path| !targets.insert(*path)) {
        Some(shared) => Err(format!("{table}: two fields would be sent as {shared:?}")),
        None => Ok(()),
    }
}

/// Each key of a `values` table is a value of the bridge's.
fn check_values(dialect: &Dialect, catalog: &Catalog) -> Result<(), String> {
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
