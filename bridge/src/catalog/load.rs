//! Lays a site's catalog over the built-in one.

use std::sync::Arc;

use serde_json::Value;

use super::{Catalog, check};
use crate::contract::{Fields, typed};
use crate::digest::digest;

const BUILTIN: [&str; 4] = [
    include_str!("robot.toml"),
    include_str!("methods.toml"),
    include_str!("capabilities.toml"),
    include_str!("failures.toml"),
];

/// What is wrong with a site catalog: the key, and the cause.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct CatalogError(pub(super) String);

pub(super) fn load(sites: &[&str]) -> Result<Catalog, CatalogError> {
    // Through JSON values, whose deserialisers the robot's library has already.
    let mut merged = Value::Object(Fields::new());
    for text in BUILTIN.iter().chain(sites) {
        overlay(&mut merged, parse(text)?);
    }
    let mut catalog: Catalog = typed(&merged).map_err(|error| CatalogError(error.to_string()))?;
    catalog.sites = sites.iter().copied().map(Arc::from).collect();
    catalog.hash = digest(&merged);
    complete(&mut catalog)?;
    let dialect = std::mem::take(&mut catalog.dialect);
    catalog.dialect = crate::dialect::complete(dialect, &mut catalog).map_err(CatalogError)?;
    check::check(&catalog).map_err(CatalogError)?;
    Ok(catalog)
}

pub(super) fn parse(text: &str) -> Result<Value, CatalogError> {
    toml::from_str(text).map_err(|error| CatalogError(error.to_string()))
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
