//! Checks that a catalog hangs together, and that each of its entries does something.

use std::collections::BTreeSet;

use super::{
    Activity, Capability, Catalog, Effect, FieldType, Outlives, ParamSpec, ParamType, Token,
};
use crate::contract::edits;

/// More names than this are not listed in a message.
const LISTED_NAMES: usize = 16;

/// The message for a key that is not among the known ones.
pub(crate) fn unknown_name<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    describe_unknown(given, &mut known.into_iter())
}

/// Not generic, so that the robot's library has it once.
fn describe_unknown(given: &str, names: &mut dyn Iterator<Item = &str>) -> String {
    let mut known = BTreeSet::new();
    known.extend(names);
    let nearest =
        known.iter().min_by_key(|name| edits(given, name)).filter(|name| edits(given, name) <= 2);
    let neighbours =
        || known.iter().filter(|name| name.split('.').next() == given.split('.').next());
    let listed: Vec<&str> = match neighbours().next() {
        Some(_) => neighbours().copied().collect(),
        None => known
            .iter()
            .copied()
            .filter(|name| known.len() <= LISTED_NAMES || !name.contains('.'))
            .collect(),
    };
    match nearest {
        Some(nearest) => format!("{given}: the bridge has no such name; did you mean {nearest}?"),
        None if listed.is_empty() => format!("{given}: the bridge has no names here"),
        None if listed.len() > 2 * LISTED_NAMES => {
            format!("{given}: the bridge has no such name; `a1-bridge catalog --json` lists them")
        }
        None => format!("{given}: the bridge has no such name; it has {}", listed.join(", ")),
    }
}

pub(super) fn check(catalog: &Catalog) -> Result<(), String> {
    check_references(catalog)?;
    check_not_connected(catalog).map_err(|cause| format!("not_connected: {cause}"))?;
    for (key, spec) in catalog.settings() {
        if spec.required || spec.duration {
            return Err(format!("settings.{key}: required and duration are for parameters"));
        }
        check_param(spec).map_err(|cause| format!("settings.{key}.{cause}"))?;
    }
    Ok(())
}

fn check_token(catalog: &Catalog, token: &Token) -> Result<(), String> {
    let named =
        catalog.find(&token.capability, &token.params).map_err(|it| it.detail.to_string())?;
    // Where the token names a method, its own arguments may yet select any use of that.
    let uses =
        catalog.capabilities().filter(|it| it.name == named.name || it.method == token.capability);
    let known =
        || uses.clone().flat_map(|it| it.params.keys().chain(it.fixed.keys())).map(String::as_str);
    let implied = token.params.keys().map(|name| ("params", name));
    for (table, name) in implied.chain(token.rename.values().map(|name| ("rename", name))) {
        if known().all(|known| edits(name, known) > 0) {
            return Err(format!("{table}: {}", unknown_name(name, known())));
        }
    }
    Ok(())
}

fn check_not_connected(catalog: &Catalog) -> Result<(), String> {
    let names = || {
        catalog.capabilities().flat_map(|it| [&it.name, &it.method].into_iter().chain(&it.aliases))
    };
    for listed in &catalog.not_connected {
        if !names().any(|name| name.eq_ignore_ascii_case(listed))
            && let Some(meant) = names().find(|name| edits(listed, name) <= 2)
        {
            return Err(format!("{listed:?} is no capability; did you mean {meant}?"));
        }
    }
    let connected = || catalog.capabilities().filter(|it| catalog.is_connected(it));
    for lacking in catalog.capabilities().filter(|it| !catalog.is_connected(it)) {
        let needs_it = |user: &&std::sync::Arc<Capability>| {
            let controls = user
                .activity
                .iter()
                .chain(&user.stop_first)
                .filter_map(|name| catalog.activity(name));
            let mut needed = controls
                .flat_map(Activity::controls)
                .chain(&user.to_station)
                .chain(user.check_first.as_ref().map(|check| &check.capability));
            needed.any(|name| *name == lacking.name)
        };
        if lacking.safety_stop {
            return Err(format!("{} is a safety stop", lacking.name));
        }
        if let Some(user) = connected().find(needs_it) {
            return Err(format!("{} needs {}", user.name, lacking.name));
        }
    }
    Ok(())
}

fn check_param(spec: &ParamSpec) -> Result<(), String> {
    let is_number = matches!(spec.kind, ParamType::Integer | ParamType::Decimal);
    let is_text = matches!(spec.kind, ParamType::Text | ParamType::Room | ParamType::Setting);
    let cause = match () {
        () if spec.min.is_some() && !is_number => "min: only a number has one",
        () if spec.max.is_some() && !is_number && !is_text => {
            "max: only a number or a text has one"
        }
        () if spec.least() > spec.greatest() => "min: it is greater than max",
        () if !spec.values.is_empty() && !is_text => "values: only a text has them",
        () if spec.duration && spec.kind != ParamType::Integer => {
            "duration: only an integer is one"
        }
        () if spec.device_name.as_ref().is_some_and(|name| name.trim().is_empty()) => {
            "device_name: it is empty"
        }
        () => return Ok(()),
    };
    Err(cause.to_owned())
}

/// Properties that have no effect without another.
fn check_properties(catalog: &Catalog, it: &Capability) -> Result<(), String> {
    for (name, spec) in &it.params {
        check_param(spec).map_err(|cause| format!("params.{name}.{cause}"))?;
    }
    let has_room = it.params.values().any(|spec| spec.kind == ParamType::Room);
    let is_taken = |alias: &String| {
        catalog.capabilities().any(|other| {
            other.name != it.name && (other.name == *alias || other.aliases.contains(alias))
        })
    };
    let lacks_checked_field = it.check_first.as_ref().is_some_and(|check| {
        catalog
            .capability(&check.capability)
            .is_some_and(|read| !read.results.contains(&check.field))
    });
    let cause = match () {
        () if it.value.as_ref().is_some_and(|value| !it.results.contains(value)) => {
            "value: it is not in results"
        }
        () if (it.ends_in_its_room || it.to_station.is_some()) && !has_room => {
            "ends_in_its_room and to_station need a parameter of type room"
        }
        () if it.outlives_task != Outlives::Never && it.activity.is_none() => {
            "outlives_task: it has no activity"
        }
        () if it.aliases.iter().any(is_taken) => "aliases: another capability has one of them",
        () if lacks_checked_field => "check_first: the field is not in that read's results",
        () => return Ok(()),
    };
    Err(cause.to_owned())
}

fn check_references(catalog: &Catalog) -> Result<(), String> {
    for (name, token) in &catalog.tokens {
        check_token(catalog, token).map_err(|cause| format!("tokens.{name}.{cause}"))?;
    }
    for (name, activity) in &catalog.activities {
        check_activity(catalog, activity).map_err(|cause| format!("activities.{name}{cause}"))?;
    }
    for capability in catalog.capabilities() {
        check_capability(catalog, capability)
            .and_then(|()| check_properties(catalog, capability))
            .map_err(|cause| format!("capabilities.{}: {cause}", capability.name))?;
    }
    for (code, text) in &catalog.failures {
        crate::events::check_templates(&text.say)
            .map_err(|cause| format!("failures.{code}.say: {cause}"))?;
    }
    Ok(())
}

/// An error goes on from the activity's key.
fn check_activity(catalog: &Catalog, activity: &Activity) -> Result<(), String> {
    if let Some(missing) = activity.controls().find(|name| catalog.capability(name).is_none()) {
        return Err(format!(": {missing:?} is not a capability"));
    }
    let mut flags = activity.running.iter().chain(&activity.paused);
    if let Some(path) = flags.find(|path| catalog.context_field(path) != Some(FieldType::Bool)) {
        return Err(format!(": {path:?} is not a bool in [context]"));
    }
    let mut calls = Vec::new();
    for control in activity.controls().filter_map(|name| catalog.capability(name)) {
        let call = (&control.device_method, control.device_params(&Default::default(), None));
        if calls.contains(&call) {
            return Err(": two of its stop, pause and resume would be the same call".to_owned());
        }
        calls.push(call);
    }
    if activity.pause.is_some() != activity.resume.is_some() {
        return Err(": give both pause and resume, or neither".to_owned());
    }
    let stop = activity.stop.as_ref().and_then(|stop| catalog.capability(stop));
    if stop.is_some_and(|stop| stop.effect == Effect::Motion) {
        return Err(".stop: a stop may not move the robot".to_owned());
    }
    Ok(())
}

fn check_capability(catalog: &Catalog, it: &Capability) -> Result<(), String> {
    let mut activities = it.halts().chain(&it.activity).chain(&it.controls).chain(&it.stop_first);
    if let Some(missing) = activities.find(|name| catalog.activity(name).is_none()) {
        return Err(format!("{missing:?} is not in [activities]"));
    }
    let is_read = |name| catalog.capability(name).is_some_and(|read| read.effect.is_read());
    if let Some(check) = it.check_first.as_ref().filter(|check| !is_read(&check.capability)) {
        return Err(format!("check_first: {:?} is not a read", check.capability));
    }
    if let Some(source) = it.source.as_ref().filter(|name| !catalog.context.contains_key(*name)) {
        return Err(format!("source: {source:?} is not in [context]"));
    }
    if it.activity.is_some() && it.effect.is_read() {
        return Err("one with an activity is no read".to_owned());
    }
    if let Some(missing) = it.to_station.as_ref().filter(|name| catalog.capability(name).is_none())
    {
        return Err(format!("to_station: {missing:?} is not a capability"));
    }
    if it.safety_stop && (it.stops.is_none() || it.effect == Effect::Motion) {
        return Err("a safety stop names what it stops, and does not move the robot".to_owned());
    }
    if !(1..=crate::contract::limits::DURATION_MS).contains(&it.timeout_ms) {
        return Err("timeout_ms: expected 1 ms to 30 days".to_owned());
    }
    Ok(())
}
