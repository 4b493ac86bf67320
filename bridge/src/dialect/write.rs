//! From the bridge's calls to DeviceAgent's JSON.

use serde::Serialize;
use serde_json::{Value, json};

use super::Dialect;
use super::mapping::RoomForm;
use crate::admission::NativeOp;
use crate::catalog::{Capability, ParamType};
use crate::context::Room;
use crate::contract::{CallArgs, Fields, ReasonCode, Rejection};

/// A call as DeviceAgent gets it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct WireCall {
    /// Its name.
    #[serde(rename = "call")]
    pub name: String,
    /// Its arguments.
    pub args: Fields,
}

impl Dialect {
    pub fn write_call(&self, call: &CallArgs) -> WireCall {
        let Value::Object(mut args) = json!(call)["args"].take() else {
            return WireCall { name: call.name().to_owned(), args: Fields::new() };
        };
        let steps = args.get_mut("steps").and_then(Value::as_array_mut);
        for step in steps.into_iter().flatten().filter_map(Value::as_object_mut) {
            *step = self.native_step.write(std::mem::take(step));
        }
        let mut args = self.arguments.write(args);
        args.extend(self.extra_arguments.clone());
        let name = self.calls.get(call.name()).and_then(Value::as_str).unwrap_or(call.name());
        WireCall { name: name.to_owned(), args }
    }

    /// For a step that DeviceAgent itself is to start, or to run in parts.
    pub(crate) fn check_call(&self, is_scheduled: bool, is_native: bool) -> Result<(), Rejection> {
        let call = match (is_scheduled, is_native) {
            (true, true) => "scheduleWorkflow",
            (true, false) => "scheduleTask",
            (false, _) => "submitWorkflow",
        };
        if self.calls.get(call) == Some(&Value::Bool(false)) {
            let detail =
                format!("this robot has no {call}; send ordinary steps, with delayMs to wait");
            return Err(Rejection::new(ReasonCode::NOT_EXPOSED, detail));
        }
        Ok(())
    }

    /// A part is refused if DeviceAgent could not be told what holds it back.
    pub(crate) fn check_native(&self, part: &NativeOp) -> Result<(), Rejection> {
        let lacks = |field| self.native_step.path_of(field).is_none();
        let takes_one = self.native_step.get("depends_on").is_some_and(|field| field.single);
        let what = match part.links.len() {
            1.. if lacks("depends_on") => "wait for another",
            2.. if takes_one => "wait for more than one other",
            _ if part.delay_ms > 0 && lacks("delayMs") => "have a delay",
            _ if part.step_completed.is_some() && lacks("step_completed") => "have a condition",
            _ => return Ok(()),
        };
        let detail =
            format!("steps: on this robot a native step cannot {what}; send ordinary steps");
        Err(Rejection::new(ReasonCode::INVALID_PARAMS, detail).at_step(&part.id))
    }
}

impl Capability {
    /// A step's parameters as DeviceAgent gets them, with rooms as its map has them.
    pub(crate) fn device_params(&self, given: &Fields, map: Option<&[Room]>) -> Fields {
        let wording = &self.wording;
        let of_kind = |kind| {
            self.params.iter().filter(move |(_, spec)| spec.kind == kind).map(|(name, _)| name)
        };
        let mut params = self.fixed.clone();
        params.extend(given.clone());
        for name in of_kind(ParamType::Room) {
            if let Some((rooms, map)) = params.get_mut(name).zip(map) {
                write_rooms(rooms, wording.room_form(name), map);
            }
        }
        if let Some(key_param) = of_kind(ParamType::Setting).next()
            && let Some(key) = given.get(key_param).and_then(Value::as_str)
            && let Some(setting) = wording.settings.get(key)
        {
            params.insert(key_param.clone(), wording.settings.path_of(key).into());
            for name in of_kind(ParamType::SettingValue) {
                params.entry(name).and_modify(|value| *value = setting.write(value.take()));
            }
        }
        wording.params.write(params)
    }
}

/// With no `form`, a room that was given by its id goes by its id, and any other by its name.
fn write_rooms(value: &mut Value, form: Option<RoomForm>, map: &[Room]) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| write_rooms(item, form, map)),
        Value::String(given) => match (Room::find(map, given), form) {
            (Some(room), Some(RoomForm::Id)) => given.clone_from(&room.id),
            (Some(room), form) if form.is_some() || room.id != *given => {
                given.clone_from(&room.name)
            }
            _ => {}
        },
        _ => {}
    }
}
