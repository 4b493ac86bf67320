//! What a step brings about, however it is written.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Draft, Op, Work};
use crate::catalog::{Catalog, ParamType, fold_room_name};
use crate::context::Room;
use crate::contract::{Fields, StepRequest, as_list, fields_of};

const CLOUD_STEP: &str = "cloud_step";

/// A capability with its target. A token and a `capability` that mean the same give equal deeds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Deed {
    /// `cloud_step` for a step that the cloud runs.
    pub capability: String,
    /// DeviceAgent's method, if the catalog has the capability.
    pub method: Option<String>,
    /// Its rooms and its required parameters.
    pub target: Fields,
    /// It is a safety stop.
    pub is_stop: bool,
}

impl Deed {
    /// None for a wait, and several for a native workflow.
    ///
    /// A step that `catalog` cannot read equals only a step that is written in the same way.
    pub fn of_step(step: &StepRequest, catalog: &Catalog, rooms: &[Room]) -> Vec<Self> {
        let opaque = |capability: &str, key: &str, value: Value| {
            let target = fields_of([(key.to_owned(), value)]);
            vec![Self { capability: capability.to_owned(), method: None, target, is_stop: false }]
        };
        match Draft::alone(step, catalog, Some(rooms)).map(|draft| draft.spec) {
            Some(spec) if matches!(spec.work, Work::Cloud) => {
                opaque(CLOUD_STEP, "step", json!(spec.id))
            }
            Some(spec) => spec.ops().map(|op| Self::of_op(op, rooms)).collect(),
            None => {
                let name = step.capability.as_ref().or(step.task_method.as_ref());
                let name = name.or(step.token_text.as_ref()).map_or("", String::as_str);
                opaque(name, "as_written", json!([step.params, step.steps]))
            }
        }
    }

    /// Whether the cloud itself has to do it.
    pub fn is_cloud_step(&self) -> bool {
        self.capability == CLOUD_STEP
    }

    fn of_op(op: &Op, rooms: &[Room]) -> Self {
        let mut target = Fields::new();
        for (name, spec) in &op.capability.params {
            let is_room = spec.kind == ParamType::Room;
            let input = op.inputs.get(name).map(|from| json!({"from": from}));
            let value = op.params.get(name).map(|value| match is_room {
                true => room_keys(value, rooms),
                false => value.clone(),
            });
            if let Some(value) = input.or(value).filter(|_| is_room || spec.required) {
                target.insert(name.clone(), value);
            }
        }
        let method = Some(op.capability.device_method.clone());
        Self {
            capability: op.capability.name.clone(),
            method,
            target,
            is_stop: op.capability.safety_stop,
        }
    }
}

/// By name, which a plan made before the map was known has too. By id if rooms share the name.
fn room_keys(value: &Value, rooms: &[Room]) -> Value {
    let key = |written: &str| match Room::find(rooms, written) {
        Some(room) if Room::find(rooms, &room.name).is_none() => room.id.clone(),
        Some(room) => fold_room_name(&room.name),
        None => fold_room_name(written),
    };
    let mut keys: Vec<String> = as_list(value).iter().filter_map(Value::as_str).map(key).collect();
    keys.sort_unstable();
    json!(keys)
}
