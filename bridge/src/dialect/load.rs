//! Checks a dialect against the rest of the catalog, and gives each capability its own wording.
//! An entry that could never apply is an error, since its author believes that it does.

use std::sync::Arc;

use super::envelopes::check_envelopes;
use super::layers::{check_wording, check_wordings, wording_of};
use super::mapping::{Field, WHOLE};
use super::meaning::General;
use super::{Dialect, Wording};
use crate::catalog::{Catalog, unknown_name};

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
