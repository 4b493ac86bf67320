//! What a step asks of the robot: a capability and its checked parameters.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::graph::Sequel;
use super::{StepSpec, parse_token};
use crate::catalog::{Capability, Catalog, Outlives, ParamType, UNTIL, is_same_value};
use crate::context::Room;
use crate::contract::{Fields, ReasonCode, Rejection, StepRequest, as_list, edits, excerpt};
use crate::json_text::JsonText;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Op {
    /// As the catalog had it when the step was admitted.
    #[serde(with = "crate::catalog::shared")]
    pub capability: Arc<Capability>,
    pub params: Fields,
    /// Parameters that come from an earlier step: its id, and a field of its result.
    pub inputs: BTreeMap<String, (String, String)>,
}

pub(super) fn invalid(detail: impl std::fmt::Display) -> Rejection {
    Rejection::new(ReasonCode::INVALID_PARAMS, detail)
}

impl Op {
    pub(super) fn new(
        request: &StepRequest,
        catalog: &Catalog,
        map: Option<&[Room]>,
    ) -> Result<Self, Rejection> {
        let (name, mut params) = match (
            &request.token_text,
            request.capability.as_ref().or(request.task_method.as_ref()),
        ) {
            (Some(token), None) => expand_token(token, catalog)?,
            (None, Some(name)) => (name.as_str(), Fields::new()),
            (Some(_), Some(_)) => return Err(invalid("give token_text or capability, not both")),
            (None, None) => {
                return Err(Rejection::new(
                    ReasonCode::INVALID_MESSAGE,
                    "token_text or capability: missing",
                ));
            }
        };
        for (key, value) in &request.params {
            if params.insert(key.clone(), value.clone()).is_some() {
                return Err(invalid(format!(
                    "params.{}: the token gives it too",
                    excerpt(key, 40)
                )));
            }
        }
        let mut op = Self::bare(catalog.resolve(name, &params)?);
        for (key, value) in params {
            op.take(key, value)?;
        }
        let is_missing =
            |key: &String| !op.params.contains_key(key) && !op.inputs.contains_key(key);
        if let Some((key, spec)) =
            op.capability.params.iter().find(|(key, it)| it.required && is_missing(key))
        {
            return Err(invalid(format!("params.{key}: missing; expected {spec}")));
        }
        op.params = op.checked(op.params.clone(), catalog, map)?;
        Ok(op.or_return_to_station(catalog))
    }

    /// The capability that a token names, and its parameters. If its arguments are malformed, its
    /// name alone counts.
    pub(super) fn named_by_token(text: &str, catalog: &Catalog) -> Option<(String, Fields)> {
        let bare = || expand_token(text.split_inclusive('>').next()?, catalog).ok();
        let (name, params) = expand_token(text, catalog).ok().or_else(bare)?;
        Some((name.to_owned(), params))
    }

    /// A move to the station's name is a return.
    fn or_return_to_station(self, catalog: &Catalog) -> Self {
        let instead = self.capability.to_station.as_ref().and_then(|name| catalog.capability(name));
        match instead {
            Some(instead) if self.rooms().any(|room| catalog.is_station(room)) => {
                Self::bare(instead)
            }
            _ => self,
        }
    }

    pub fn bare(capability: &Arc<Capability>) -> Self {
        Self { capability: Arc::clone(capability), params: Fields::new(), inputs: BTreeMap::new() }
    }

    fn take(&mut self, key: String, value: Value) -> Result<(), Rejection> {
        let Capability { name, fixed, params, .. } = &*self.capability;
        let respelled = params.keys().find(|known| edits(&key, known) == 0);
        let key = respelled.filter(|_| !params.contains_key(&key)).cloned().unwrap_or(key);
        if self.params.contains_key(&key) || self.inputs.contains_key(&key) {
            return Err(invalid(format!("params.{key}: is given twice")));
        }
        match (fixed.get(&key), value.get("from")) {
            (Some(fixed), _) if is_same_value(fixed, &value) => {}
            (Some(fixed), _) => {
                return Err(invalid(format!("params.{key}: is always {fixed} for {name}")));
            }
            // Without it the robot would work in another place, or for longer than it was asked to.
            _ if self.capability.wording.drops(&key)
                && params
                    .get(&key)
                    .is_some_and(|spec| spec.kind == ParamType::Room || spec.duration) =>
            {
                return Err(invalid(format!("params.{key}: this robot's {name} does not take it")));
            }
            _ if !params.contains_key(&key) => {
                let known = params.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
                let known = if known.is_empty() { "none" } else { &known };
                return Err(invalid(format!(
                    "params.{}: not a parameter of {name}, which takes {known}",
                    excerpt(&key, 40)
                )));
            }
            (_, Some(from)) => {
                let source = from.as_str().and_then(|from| from.rsplit_once('.'));
                let (step, field) = source.ok_or_else(|| {
                    invalid(format!("params.{key}.from: expected \"STEP.FIELD\""))
                })?;
                self.inputs.insert(key, (step.to_owned(), field.to_owned()));
            }
            _ => drop(self.params.insert(key, value)),
        }
        Ok(())
    }

    /// Each value in its declared type and range.
    fn checked(
        &self,
        mut params: Fields,
        catalog: &Catalog,
        map: Option<&[Room]>,
    ) -> Result<Fields, Rejection> {
        let specs = &self.capability.params;
        let key = specs
            .iter()
            .find(|(_, it)| it.kind == ParamType::Setting)
            .and_then(|(name, _)| Some((name, params.get(name)?)));
        let setting = key.map(|(name, key)| {
            let setting = key.as_str().and_then(|key| catalog.setting(key));
            setting.ok_or_else(|| {
                invalid(format!(
                    "params.{name}: {} is not a setting",
                    excerpt(&key.to_string(), 60)
                ))
            })
        });
        let setting = setting.transpose()?;
        for (name, value) in &mut params {
            let Some(spec) = specs.get(name) else { continue };
            let spec = setting.filter(|_| spec.kind == ParamType::SettingValue).unwrap_or(spec);
            *value =
                spec.check(value).map_err(|cause| invalid(format!("params.{name}: {cause}")))?;
            if spec.kind == ParamType::Room {
                rename_rooms(value, &|given| catalog.room_alias(given, map).map(str::to_owned));
            }
        }
        Ok(params)
    }

    /// The same operation with its inputs filled in from earlier results.
    pub fn with_inputs<'a>(
        &self,
        catalog: &Catalog,
        map: Option<&[Room]>,
        result_of: impl Fn(&str) -> Option<&'a JsonText>,
    ) -> Result<Self, Rejection> {
        let mut op = Self { params: self.params.clone(), ..Self::bare(&self.capability) };
        for (name, (step, field)) in &self.inputs {
            let value =
                result_of(step).map(|result| result.field(field)).filter(|value| !value.is_null());
            let missing = || {
                Rejection::new(
                    ReasonCode::VALUE_UNAVAILABLE,
                    format!("{step}.{field} has no value"),
                )
            };
            op.params.insert(name.clone(), value.ok_or_else(missing)?);
        }
        if !self.inputs.is_empty() {
            op.params = self.checked(op.params, catalog, map)?;
        }
        Ok(op.or_return_to_station(catalog))
    }

    /// Decides `until`, where the capability has it and the step did not say.
    pub fn decide_until(&mut self, sequel: impl FnOnce(&str) -> Sequel) {
        let Some(activity) = &self.capability.activity else { return };
        let outlives = self.capability.outlives_task;
        if matches!(outlives, Outlives::Never | Outlives::Always) || self.params.contains_key(UNTIL)
        {
            return;
        }
        let until = match (sequel(activity), outlives) {
            (Sequel::StopsIt, _) | (Sequel::None, Outlives::UnlessAwaited) => "started",
            _ => "stopped",
        };
        self.params.insert(UNTIL.to_owned(), until.into());
    }

    /// The activity that goes on after this operation's task has completed.
    pub fn lasting_activity(&self) -> Option<&String> {
        self.capability.activity.as_ref().filter(|_| match self.capability.outlives_task {
            Outlives::Never => false,
            Outlives::UnlessAwaited | Outlives::IfStoppedLater => {
                self.params.get(UNTIL).is_none_or(|until| until == "started")
            }
            Outlives::Always => true,
        })
    }

    /// Whether its task ends when the step wants it to, without the bridge's help. That help cannot
    /// be given inside a native workflow.
    pub fn ends_as_asked(&self) -> bool {
        let wording = &self.capability.wording;
        let decides_itself = wording.task_ends_at_start() || wording.drops(UNTIL);
        !decides_itself || wording.task_ends_at_start() == self.lasting_activity().is_some()
    }

    /// The rooms that it names.
    pub fn rooms(&self) -> impl Iterator<Item = &str> {
        let is_room = |name: &String| {
            self.capability.params.get(name).is_some_and(|it| it.kind == ParamType::Room)
        };
        let values =
            self.params.iter().filter(move |(name, _)| is_room(name)).map(|(_, value)| value);
        values.flat_map(as_list).filter_map(Value::as_str)
    }

    pub fn check_rooms(&self, map: Option<&[Room]>) -> Result<(), Rejection> {
        let Some(map) = map else { return Ok(()) };
        let goes_by_name =
            self.params.keys().any(|name| self.capability.wording.wants_room_name(name));
        for wanted in self.rooms() {
            let (code, detail) = match Room::matching(map, wanted)[..] {
                [room] if goes_by_name && Room::find(map, &room.name).is_none() => {
                    let detail = format!(
                        "this robot takes rooms by name, and several are called {:?}",
                        room.name
                    );
                    (ReasonCode::POSITION_AMBIGUOUS, detail)
                }
                [_] => continue,
                [] => {
                    let known: Vec<_> = map.iter().map(|room| room.name.as_str()).collect();
                    let detail =
                        format!("the map has no room {wanted:?}; it has {}", known.join(", "));
                    (ReasonCode::POSITION_NOT_FOUND, detail)
                }
                ref several => {
                    let ids: Vec<_> = several.iter().map(|room| room.id.as_str()).collect();
                    let detail = format!(
                        "{wanted:?} fits several rooms; give one of the ids {}",
                        ids.join(", ")
                    );
                    (ReasonCode::POSITION_AMBIGUOUS, detail)
                }
            };
            let rejection = Rejection::new(code, format!("params: {detail}"));
            return Err(Rejection { room: Some(wanted.into()), ..rejection });
        }
        Ok(())
    }

    /// Whether DeviceAgent wants the id of one of its rooms, which only the map can give.
    pub fn needs_map(&self) -> bool {
        self.params.keys().any(|name| self.capability.wording.wants_room_id(name))
    }

    pub fn device_params(&self, map: Option<&[Room]>) -> Fields {
        self.capability.device_params(&self.params, map)
    }

    /// The default, on top of any duration that the step asks for.
    pub fn timeout_ms(&self) -> u64 {
        let durations = self.capability.params.iter().filter(|(_, spec)| spec.duration);
        let asked = durations.filter_map(|(name, spec)| match self.params.get(name) {
            Some(given) => given.as_u64(),
            None if self.inputs.contains_key(name) => spec.max.as_ref()?.as_u64(),
            None => None,
        });
        self.capability.timeout_ms.saturating_add(asked.max().unwrap_or(0))
    }
}

/// `value` is a room, or a list of them.
fn rename_rooms(value: &mut Value, new_name: &dyn Fn(&str) -> Option<String>) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| rename_rooms(item, new_name)),
        Value::String(given) => {
            if let Some(name) = new_name(given) {
                *given = name;
            }
        }
        _ => {}
    }
}

fn expand_token<'a>(text: &str, catalog: &'a Catalog) -> Result<(&'a str, Fields), Rejection> {
    let parsed = parse_token(text).map_err(|cause| invalid(format!("token_text: {cause}")))?;
    let token = catalog.token(&parsed.name).ok_or_else(|| {
        let detail = format!(
            "token_text: <{}> is not in the token table; a site catalog can map it",
            excerpt(&parsed.name, 64)
        );
        Rejection::new(ReasonCode::UNKNOWN_TOKEN, detail)
    })?;
    let mut params = token.params.clone();
    params.extend(
        parsed
            .arguments
            .into_iter()
            .map(|(key, value)| (token.rename.get(&key).cloned().unwrap_or(key), value)),
    );
    Ok((&token.capability, params))
}

/// Every room that the steps name is on the map, if the map is known.
pub(crate) fn check_rooms<'a>(
    specs: impl IntoIterator<Item = &'a StepSpec>,
    map: Option<&[Room]>,
) -> Result<(), Rejection> {
    specs.into_iter().try_for_each(|spec| {
        spec.ops().try_for_each(|op| op.check_rooms(map)).map_err(|it| it.at_step(&spec.id))
    })
}
