//! Between DeviceAgent's own JSON and the bridge's typed calls and updates. The site catalog's
//! `[dialect]` says how the two differ, and nothing above this module knows DeviceAgent's names.

mod envelopes;
mod layers;
mod load;
mod mapping;
mod meaning;
mod read;
mod update;
mod wording;
mod write;

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

pub(crate) use load::complete;
use mapping::{Mapping, Values};
pub(crate) use meaning::Subject;
pub use read::{DeviceMessage, Reply, Said, StatusAnswer, TaskMessage};
pub use update::{Progress, TaskNews, TaskResult, TaskUpdate};
pub use wording::Wording;
pub use write::WireCall;

use crate::contract::Fields;

/// How one DeviceAgent differs from the assumed one. `docs/dialect.md` explains each table.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Dialect {
    /// False if events and tasks are known to lack the bridge's ids.
    pub echoes_ids: bool,
    /// A task id is never used again, not even after DeviceAgent restarts.
    pub unique_task_ids: bool,
    /// The reason codes of a reply that is no refusal.
    success_codes: Vec<Value>,
    /// DeviceAgent's name, or `false`.
    calls: Fields,
    arguments: Mapping,
    extra_arguments: Fields,
    native_step: Mapping,
    reply: Mapping,
    answers: Mapping,
    task: Mapping,
    event: Mapping,
    reason_codes: Values,
    reason_params: Mapping,
    context: Mapping,
    settings: Mapping,
    // These four are worked into each capability's own `Wording` as the catalog is loaded.
    params: Mapping,
    result: Mapping,
    methods: BTreeMap<String, Wording>,
    capabilities: BTreeMap<String, Wording>,
}

/// Where DeviceAgent echoes the bridge's ids.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Carrier {
    Event,
    /// A task's status, or its entry in the list.
    Task,
}

impl Dialect {
    pub(crate) fn drops_from_context(&self, path: &str) -> bool {
        self.context.path_of(path).is_none()
    }

    /// Whether the catalog says that this id is not echoed there.
    pub(crate) fn drops_id(&self, carrier: Carrier, id: &str) -> bool {
        let table = match carrier {
            Carrier::Event => &self.event,
            Carrier::Task => &self.task,
        };
        table.path_of(id).is_none()
    }

    /// Whether a table of what is received says anything of this field.
    pub(crate) fn has_entry(&self, table: &str, ours: &str) -> bool {
        let Self { reply, answers, task, event, context, .. } = self;
        let tables = [
            ("reply", reply),
            ("answers", answers),
            ("task", task),
            ("event", event),
            ("context", context),
        ];
        tables.iter().any(|(name, mapping)| *name == table && mapping.get(ours).is_some())
    }
}

#[cfg(test)]
mod tests;
