//! Checks a dialect against the rest of the catalog, and gives each capability its own wording.
//! An entry that could never apply is an error, since its author believes that it does.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::mapping::{Field, Mapping, RoomForm, Values, WHOLE, is_same};
use super::meaning::General;
use super::wording::Meaning;
use super::{Dialect, Wording};
use crate::catalog::{Capability, Catalog, FieldType, Outlives, ParamType, UNTIL, unknown_name};
use crate::context::METADATA;
use crate::contract::{CallArgs, TaskState, fold_name};

const IDS: [&str; 3] = ["request_id", "cloud_workflow_id", "cloud_step_id"];
const OF_TASK: [&str; 6] =
    ["task_id", "taskMethod", "params", "result", "reason_code", "reason_params"];
/// What any result may say, besides its capability's declared fields.
const EVIDENCE: [&str; 7] = [
    "outcome",
    "completedAreaId",
    "physicalCompletionObserved",
    "usable",
    "stale",
    "source_valid",
    "available",
];

const OUTCOMES_OF_SUCCESS: [&str; 4] = ["arrived", "completed", "finished", "rotated"];

#[derive(Clone, Copy, PartialEq)]
enum Direction {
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
            &["instance_id", "methods", "idempotent_submit"],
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
fn unknown_key(key: &str, value: Option<&str>, known: &[&str]) -> String {
    match value.filter(|value| known.contains(value)) {
        Some(ours) => format!("{key}: the bridge's name comes first: {ours} = {key:?}"),
        None => unknown_name(key, known.iter().copied()),
    }
}

fn check_direction(field: &Field, direction: Direction) -> Result<(), String> {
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

fn takes_param(capability: &Capability, name: &str) -> bool {
    capability.params.contains_key(name) || capability.fixed.contains_key(name)
}

fn gives_result(capability: &Capability, name: &str) -> bool {
    EVIDENCE.contains(&name) || capability.results.iter().any(|declared| declared == name)
}

/// Each table of wording must apply to at least one of the capabilities that it is for.
fn check_wordings(dialect: &Dialect, catalog: &Catalog) -> Result<(), String> {
    let all: Vec<&Capability> = catalog.capabilities().map(AsRef::as_ref).collect();
    check_fields(&dialect.params, &dialect.result, &all)?;
    let by_method: fn(&Capability) -> &str = |capability| &capability.method;
    let tables = [
        ("methods", &dialect.methods, by_method),
        ("capabilities", &dialect.capabilities, |it| &it.name),
    ];
    for (table, wordings, name_of) in tables {
        for (name, wording) in wordings {
            let scope: Vec<_> = all.iter().copied().filter(|it| name_of(it) == name).collect();
            if scope.is_empty() {
                return Err(format!(
                    "{table}.{}",
                    unknown_name(name, all.iter().map(|it| name_of(it)))
                ));
            }
            check_table(wording, &scope).map_err(|cause| format!("{table}.{name}.{cause}"))?;
        }
    }
    Ok(())
}

fn check_table(wording: &Wording, scope: &[&Capability]) -> Result<(), String> {
    let has_activity = scope.iter().any(|capability| capability.outlives_task != Outlives::Never);
    if !has_activity
        && (wording.task_ends_at_start() || wording.events.contains_key(&Meaning::UnderWay))
    {
        return Err(
            "events: under_way and task_ends_at_start are for an activity that may outlive its task, such as cleaning"
                .to_owned(),
        );
    }
    if !wording.settings.0.is_empty() {
        return Err("settings: put these in [dialect.settings]".to_owned());
    }
    if wording.method.as_ref().is_some_and(|name| name.trim().is_empty()) {
        return Err("method: the name is empty".to_owned());
    }
    if wording.events.values().any(Vec::is_empty) {
        return Err("events: a list is empty".to_owned());
    }
    check_fields(&wording.params, &wording.result, scope)
}

fn check_fields(params: &Mapping, result: &Mapping, scope: &[&Capability]) -> Result<(), String> {
    for (name, field) in &params.0 {
        if !scope.iter().any(|capability| takes_param(capability, name)) {
            let known = scope.iter().flat_map(|it| it.params.keys().chain(it.fixed.keys()));
            return Err(format!("params.{}", unknown_name(name, known.map(String::as_str))));
        }
        let specs = || scope.iter().filter_map(|capability| capability.params.get(name));
        if field.room.is_some() && !specs().any(|spec| spec.kind == ParamType::Room) {
            return Err(format!("params.{name}.room: this parameter is no room"));
        }
        if field.single || field.path.as_deref() == Some(WHOLE) {
            return Err(format!(
                "params.{name}: a parameter takes neither single nor the path \".\""
            ));
        }
        let is_possible = |key: &String| {
            let value = Value::from(key.as_str());
            specs().any(|spec| spec.check(&value).is_ok())
                || scope
                    .iter()
                    .filter_map(|it| it.fixed.get(name))
                    .any(|fixed| is_same(fixed, &value))
        };
        if let Some(key) = field.values.0.keys().find(|key| !is_possible(key)) {
            return Err(format!(
                "params.{name}.values.{key}: the key is the bridge's value, and it never sends this one"
            ));
        }
    }
    for (name, field) in &result.0 {
        if !scope.iter().any(|capability| gives_result(capability, name)) {
            let declared = scope.iter().flat_map(|it| it.results.iter().map(String::as_str));
            return Err(format!(
                "result.{}",
                unknown_name(name, EVIDENCE.into_iter().chain(declared))
            ));
        }
        if field.single || field.room.is_some() {
            return Err(format!("result.{name}: a result takes neither single nor room"));
        }
        check_direction(field, Direction::Received)
            .map_err(|cause| format!("result.{name}.{cause}"))?;
    }
    Ok(())
}

/// What the dialect says of every capability, then of its method, then of itself. The later wins.
fn wording_of(capability: &Capability, dialect: &Dialect) -> Wording {
    let shared = Wording {
        params: dialect.params.clone(),
        result: dialect.result.clone(),
        ..Wording::default()
    };
    let own = [dialect.methods.get(&capability.method), dialect.capabilities.get(&capability.name)];
    let mut wording = Wording::default();
    for layer in [&shared].into_iter().chain(own.into_iter().flatten()).cloned() {
        wording.method = layer.method.or(wording.method);
        wording
            .params
            .0
            .extend(layer.params.0.into_iter().filter(|(name, _)| takes_param(capability, name)));
        wording
            .result
            .0
            .extend(layer.result.0.into_iter().filter(|(name, _)| gives_result(capability, name)));
        for names in wording.events.values_mut() {
            names.retain(|name| !layer.events.values().flatten().any(|newer| newer == name));
        }
        wording.events.extend(layer.events);
        if !layer.outcomes.is_empty() {
            wording.outcomes = layer.outcomes;
        }
        wording.task_ends_at_start = layer.task_ends_at_start.or(wording.task_ends_at_start);
    }
    if capability.outlives_task == Outlives::Never {
        wording.task_ends_at_start = None;
        wording.events.remove(&Meaning::UnderWay);
    }
    wording.events.retain(|_, names| !names.is_empty());
    for (name, spec) in &capability.params {
        if let Some(path) = &spec.device_name {
            wording.params.0.entry(name.clone()).or_default().path.get_or_insert(path.clone());
        }
        let path = fold_name(wording.params.path_of(name).unwrap_or_default());
        match spec.kind {
            ParamType::Room if path.ends_with("id") || path.ends_with("ids") => {
                wording.params.0.entry(name.clone()).or_default().room.get_or_insert(RoomForm::Id);
            }
            ParamType::Setting => wording.settings.clone_from(&dialect.settings),
            _ => {}
        }
    }
    for (name, field) in &mut wording.params.0 {
        if capability.params.get(name).is_none_or(|spec| spec.kind != ParamType::Room) {
            field.room = None;
        }
    }
    wording.params.0.retain(|_, field| *field != Field::default());
    wording
}

fn check_wording(
    wording: &Wording,
    capability: &Capability,
    undone: &[String],
) -> Result<(), String> {
    // Any other word would be taken for success.
    let known =
        || undone.iter().chain(&wording.outcomes).map(String::as_str).chain(OUTCOMES_OF_SUCCESS);
    let mut outcomes = wording.result.get("outcome").into_iter().flat_map(|field| &field.values.0);
    if let Some((key, value)) = outcomes.find(|(key, _)| known().all(|it| it != *key)) {
        return Err(format!(
            "result.outcome.values.{}",
            unknown_key(key, value.as_str(), &known().collect::<Vec<_>>())
        ));
    }
    let mut paths = BTreeSet::new();
    let sent =
        capability.params.iter().filter(|(_, spec)| spec.kind != ParamType::Room || spec.required);
    let mut sent = sent
        .map(|(name, _)| name)
        .chain(capability.fixed.keys())
        .filter_map(|name| wording.params.path_of(name));
    if let Some(shared) = sent.find(|path| !paths.insert(*path)) {
        return Err(format!("params: two would be sent as {shared:?}"));
    }
    let mut meanings = BTreeMap::new();
    for (meaning, names) in &wording.events {
        if let Some(name) = names.iter().find(|name| meanings.insert(*name, meaning).is_some()) {
            return Err(format!("events: {name:?} is listed twice"));
        }
    }
    if let Some((name, _)) =
        capability.params.iter().find(|(name, spec)| spec.required && wording.drops(name))
    {
        return Err(format!("params.{name}: a required parameter cannot be dropped"));
    }
    let has_completed = wording.events.contains_key(&Meaning::Completed);
    if wording.task_ends_at_start()
        && !has_completed
        && capability.outlives_task != Outlives::Always
    {
        return Err(
            "task_ends_at_start: events.completed must name the event of the activity's end"
                .to_owned(),
        );
    }
    let tells_of_start =
        wording.task_ends_at_start() || wording.events.contains_key(&Meaning::UnderWay);
    if capability.params.contains_key(UNTIL) && wording.drops(UNTIL) && !tells_of_start {
        return Err(
            "params.until: without it, give events.under_way, or task_ends_at_start = true"
                .to_owned(),
        );
    }
    Ok(())
}
