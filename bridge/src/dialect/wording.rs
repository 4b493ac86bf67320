//! How DeviceAgent speaks of one capability. It is stored with the capability, so a step keeps the
//! wording that it was admitted with.

use std::collections::BTreeMap;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::mapping::{Mapping, RoomForm};
use crate::contract::{Fields, as_list, is_default};

/// One capability's part of a dialect.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Wording {
    /// What DeviceAgent calls the method. Once loaded, it is the capability's `device_method`.
    #[serde(skip_serializing)]
    pub(super) method: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) params: Mapping,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) result: Mapping,
    /// For a capability whose parameter is a setting's key.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) settings: Mapping,
    /// DeviceAgent's names of events, by what they mean for this capability.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "names_by_meaning")]
    pub(super) events: BTreeMap<Meaning, Vec<String>>,
    /// If any are given, no other outcome proves the step.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) outcomes: Vec<String>,
    /// The task is over once its activity has begun, whatever the step waits for.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) task_ends_at_start: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Meaning {
    Started,
    /// The activity has begun. That completes a step that was only to start it.
    UnderWay,
    Progress,
    Paused,
    Resumed,
    Blocked,
    Completed,
    Failed,
    Cancelled,
}

/// One name needs no list around it.
fn names_by_meaning<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<BTreeMap<Meaning, Vec<String>>, D::Error> {
    let mut events = BTreeMap::new();
    for (meaning, names) in Fields::deserialize(input)? {
        let names = as_list(&names)
            .iter()
            .map(|name| name.as_str().map_or_else(|| name.to_string(), str::to_owned));
        events.insert(
            Meaning::deserialize(&Value::from(meaning)).map_err(D::Error::custom)?,
            names.collect(),
        );
    }
    Ok(events)
}

impl Wording {
    pub(crate) fn task_ends_at_start(&self) -> bool {
        self.task_ends_at_start == Some(true)
    }

    pub(crate) fn drops(&self, param: &str) -> bool {
        self.params.path_of(param).is_none()
    }

    pub(crate) fn wants_room_id(&self, param: &str) -> bool {
        self.room_form(param) == Some(RoomForm::Id)
    }

    pub(crate) fn wants_room_name(&self, param: &str) -> bool {
        self.room_form(param) == Some(RoomForm::Name)
    }

    pub(super) fn room_form(&self, param: &str) -> Option<RoomForm> {
        self.params.get(param)?.room
    }

    /// Whether a `completed` event is the activity's end, even after a step that only started it.
    pub(crate) fn tells_of_activitys_end(&self) -> bool {
        self.events.contains_key(&Meaning::Completed)
            && (self.task_ends_at_start() || self.events.contains_key(&Meaning::UnderWay))
    }

    pub(crate) fn lists_event(&self, name: &str) -> bool {
        self.meaning_of(name).is_some()
    }

    pub(super) fn meaning_of(&self, event: &str) -> Option<Meaning> {
        let lists_it = |names: &Vec<String>| names.iter().any(|name| name == event);
        self.events.iter().find(|(_, names)| lists_it(names)).map(|(meaning, _)| *meaning)
    }

    /// Another app's parameters, under the bridge's names.
    pub(crate) fn read_params(&self, theirs: &Fields) -> Fields {
        let theirs = Value::Object(theirs.clone());
        let mut params = self.params.read(&theirs).as_object().cloned().unwrap_or_default();
        params.retain(|_, value| !value.is_null());
        params
    }

    pub(super) fn read_result(&self, theirs: &Value) -> Value {
        let mut result = self.result.read(theirs).into_owned();
        let said_key = result["key"].as_str();
        let setting =
            self.settings.0.iter().find(|(key, _)| self.settings.path_of(key) == said_key);
        if let Some((key, field)) = setting.filter(|_| said_key.is_some()) {
            result["value"] = field.read(&result["value"]);
            result["key"] = key.as_str().into();
        }
        result
    }
}
