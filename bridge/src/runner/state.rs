//! The whole runner as JSON, from which a recording is played. Unlike the store it has all that is
//! in memory, under the model's own names. The recordings in `tests/recordings` fail to open if one
//! of those names changes without a `#[serde(alias)]`, or a field comes without a default.

use std::io::{self, Write};
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::CloudIntentWorkflowRunner;
use crate::catalog::{Capability, Catalog, shared};
use crate::contract::typed;

#[derive(Deserialize)]
struct State<'a> {
    vocabulary: String,
    #[serde(borrow)]
    runner: &'a RawValue,
    /// A name for one of the catalog's, and all of it for one from an earlier catalog.
    capabilities: Vec<Value>,
}

impl CloudIntentWorkflowRunner {
    pub(crate) fn write_state(&self, out: &mut impl Write) -> io::Result<()> {
        out.write_all(br#"{"vocabulary":"#)?;
        serde_json::to_writer(&mut *out, &self.env.configuration.vocabulary)?;
        out.write_all(br#","runner":"#)?;
        let (written, table) =
            shared::with_table(Vec::new(), || serde_json::to_writer(&mut *out, self));
        written?;
        let entry =
            |capability: &Arc<Capability>| match self.env.catalog.capability(&capability.name) {
                Some(current) if Arc::ptr_eq(current, capability) => {
                    capability.name.as_str().into()
                }
                _ => serde_json::json!(capability),
            };
        out.write_all(br#","capabilities":"#)?;
        serde_json::to_writer(&mut *out, &table.iter().map(entry).collect::<Value>())?;
        out.write_all(b"}")
    }

    /// The runner as a recording's `state` has it, but with this provisioned catalog.
    pub fn from_state(json: &str, provisioned: Arc<Catalog>) -> Result<Self, String> {
        let state: State = serde_json::from_str(json).map_err(|error| error.to_string())?;
        let catalog = provisioned
            .with_vocabulary(&state.vocabulary)
            .map_err(|cause| format!("the cloud's vocabulary: {cause}"))?;
        let table = state.capabilities.into_iter().map(|entry| read_capability(entry, &catalog));
        let table = table.collect::<Result<_, _>>()?;
        let (read, _) = shared::with_table(table, || serde_json::from_str(state.runner.get()));
        let mut runner: Self = read.map_err(|error| error.to_string())?;
        runner.env.configuration.vocabulary = state.vocabulary;
        (runner.env.catalog, runner.env.provisioned_catalog) = (catalog, provisioned);
        Ok(runner)
    }
}

fn read_capability(mut entry: Value, catalog: &Catalog) -> Result<Arc<Capability>, String> {
    if let Some(name) = entry.as_str() {
        return catalog
            .capability(name)
            .cloned()
            .ok_or(format!("the catalog has no capability {name:?}"));
    }
    let mut take = |key| {
        let value = entry.as_object_mut().and_then(|fields| fields.remove(key));
        String::deserialize(value.unwrap_or_default()).map_err(|error| error.to_string())
    };
    let (name, device_method) = (take("name")?, take("device_method")?);
    let rest = typed(&entry).map_err(|error| error.to_string())?;
    Ok(Arc::new(Capability { name, device_method, ..rest }))
}
