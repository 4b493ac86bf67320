//! Checks what a dialect says of capabilities, and layers it into one wording for each.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::envelopes::{Direction, check_direction, unknown_key};
use super::mapping::{Field, Mapping, RoomForm, WHOLE, is_same};
use super::wording::Meaning;
use super::{Dialect, Wording};
use crate::catalog::{Capability, Catalog, Outlives, ParamType, UNTIL, unknown_name};
use crate::contract::fold_name;

const OUTCOMES_OF_SUCCESS: [&str; 4] = ["arrived", "completed", "finished", "rotated"];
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

fn takes_param(capability: &Capability, name: &str) -> bool {
    capability.params.contains_key(name) || capability.fixed.contains_key(name)
}

fn gives_result(capability: &Capability, name: &str) -> bool {
    EVIDENCE.contains(&name) || capability.results.iter().any(|declared| declared == name)
}

/// Each table of wording must apply to at least one of the capabilities that it is for.
pub(super) fn check_wordings(dialect: &Dialect, catalog: &Catalog) -> Result<(), String> {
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
pub(super) fn wording_of(capability: &Capability, dialect: &Dialect) -> Wording {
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

pub(super) fn check_wording(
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
