//! Lays a site's catalog over the built-in one, and checks that the result hangs together.

use std::sync::Arc;

use serde_json::Value;

use super::{Capability, Catalog, Effect};
use crate::contract::Fields;

const BUILTIN: [&str; 4] = [
    include_str!("robot.toml"),
    include_str!("methods.toml"),
    include_str!("capabilities.toml"),
    include_str!("failures.toml"),
];

/// What is wrong with a site catalog: the key, and the cause.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct CatalogError(String);

pub(super) fn load(site: &str) -> Result<Catalog, CatalogError> {
    // Through JSON values, whose deserialisers the robot's library has already.
    let mut merged = Value::Object(Fields::new());
    for text in BUILTIN.into_iter().chain([site]) {
        overlay(
            &mut merged,
            toml::from_str(text).map_err(|error| CatalogError(error.to_string()))?,
        );
    }
    let mut catalog: Catalog = serde_path_to_error::deserialize(&merged)
        .map_err(|error| CatalogError(error.to_string()))?;
    complete(&mut catalog)?;
    check_references(&catalog).map_err(CatalogError)?;
    Ok(catalog)
}

fn overlay(base: &mut Value, top: Value) {
    match (base, top) {
        (Value::Object(base), Value::Object(top)) => {
            top.into_iter()
                .for_each(|(key, value)| overlay(base.entry(key).or_insert(Value::Null), value));
        }
        (base, top) => *base = top,
    }
}

/// Fills in what the files leave implicit.
fn complete(catalog: &mut Catalog) -> Result<(), CatalogError> {
    for (name, method) in catalog.methods.iter_mut().filter(|(_, it)| it.device_name.is_empty()) {
        method.device_name.clone_from(name);
    }
    for (name, capability) in &mut catalog.capabilities {
        let capability = Arc::make_mut(capability);
        let Some(method) = catalog.methods.get(&capability.method) else {
            return Err(CatalogError(format!(
                "capabilities.{name}.method: {:?} is not in [methods]",
                capability.method
            )));
        };
        capability.name.clone_from(name);
        capability.device_method.clone_from(&method.device_name);
    }
    let settings = catalog.settings.iter().map(|(key, spec)| (key.clone(), spec.kind.into()));
    catalog.context.entry("settings".to_owned()).or_default().extend(settings);
    Ok(())
}

fn check_references(catalog: &Catalog) -> Result<(), String> {
    for (name, token) in &catalog.tokens {
        if let Err(rejection) = catalog.resolve(&token.capability, &token.params) {
            return Err(format!("tokens.{name}.{}", rejection.detail));
        }
    }
    for (name, activity) in &catalog.activities {
        let mut controls = activity.stop.iter().chain(&activity.pause).chain(&activity.resume);
        if let Some(missing) = controls.find(|it| catalog.capability(it).is_none()) {
            return Err(format!("activities.{name}: {missing:?} is not a capability"));
        }
        if activity.pause.is_some() != activity.resume.is_some() {
            return Err(format!("activities.{name}: give both pause and resume, or neither"));
        }
        if activity
            .stop
            .as_ref()
            .and_then(|stop| catalog.capability(stop))
            .is_some_and(|it| it.effect == Effect::Motion)
        {
            return Err(format!("activities.{name}.stop: a stop may not move the robot"));
        }
    }
    for capability in catalog.capabilities() {
        check_capability(catalog, capability)
            .map_err(|cause| format!("capabilities.{}: {cause}", capability.name))?;
    }
    for (code, text) in &catalog.failures {
        crate::events::check_templates(&text.say)
            .map_err(|cause| format!("failures.{code}.say: {cause}"))?;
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
