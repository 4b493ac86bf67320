//! Moves the fields of one JSON object between the bridge's names and DeviceAgent's.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};

use crate::contract::{Fields, as_list, is_default};

/// The path of the object itself.
pub const WHOLE: &str = ".";
const FIELD_KEYS: [&str; 7] = ["path", "drop", "values", "type", "scale", "room", "single"];

/// By the bridge's own dotted path. A field that has no entry is the same on both sides.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Fields")]
pub struct Mapping(pub BTreeMap<String, Field>);

/// Where DeviceAgent has one field, and in what form.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Field {
    #[serde(skip_serializing_if = "is_default")]
    pub path: Option<String>,
    /// DeviceAgent has no such field.
    #[serde(skip_serializing_if = "is_default")]
    pub drop: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub values: Values,
    #[serde(rename = "type", skip_serializing_if = "is_default")]
    pub kind: Option<JsonType>,
    /// DeviceAgent's number is the bridge's times this.
    #[serde(skip_serializing_if = "is_default")]
    pub scale: Option<f64>,
    #[serde(skip_serializing_if = "is_default")]
    pub room: Option<RoomForm>,
    /// DeviceAgent takes one item where the bridge has a list.
    #[serde(skip_serializing_if = "is_default")]
    pub single: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JsonType {
    Number,
    Text,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RoomForm {
    Id,
    Name,
}

/// From the bridge's value, as text, to DeviceAgent's value or a list of them. The first is sent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Values(pub Fields);

impl Values {
    pub fn ours(&self, theirs: &Value) -> Option<Value> {
        let is_it = |listed: &Value| as_list(listed).iter().any(|one| is_same(one, theirs));
        self.0.iter().find(|(_, listed)| is_it(listed)).map(|(ours, _)| Self::typed(ours))
    }

    fn theirs(&self, ours: &Value) -> Option<Value> {
        as_list(self.0.get(&*as_text(ours))?).first().cloned()
    }

    /// A TOML key is always text, though it may stand for a number or a flag.
    pub fn typed(key: &str) -> Value {
        let plain =
            key.parse().ok().filter(|value: &Value| value.is_number() || value.is_boolean());
        plain.unwrap_or_else(|| key.into())
    }

    pub fn check(&self) -> Result<(), String> {
        for (ours, listed) in &self.0 {
            let theirs = as_list(listed);
            if theirs.is_empty() || theirs.iter().any(|one| one.is_array() || one.is_object()) {
                return Err(format!("{ours}: expected DeviceAgent's value, or a list of them"));
            }
            if let Some(shared) =
                theirs.iter().find(|one| self.ours(one) != Some(Self::typed(ours)))
            {
                return Err(format!(
                    "{ours}: {shared} already stands for another value; the bridge's value comes first"
                ));
            }
        }
        Ok(())
    }
}

fn as_text(value: &Value) -> Cow<'_, str> {
    value.as_str().map_or_else(|| value.to_string().into(), Cow::from)
}

/// `7` and `"7"` are the same, since a sender may quote its numbers.
pub fn is_same(one: &Value, other: &Value) -> bool {
    as_text(one) == as_text(other)
}

impl Field {
    pub fn at(path: &str) -> Self {
        Self { path: Some(path.to_owned()), ..Self::default() }
    }

    fn parse(entry: Value) -> Result<Self, String> {
        let field = match entry {
            Value::String(path) => Self::at(&path),
            Value::Bool(false) => Self { drop: true, ..Self::default() },
            Value::Object(_) => serde_json::from_value(entry).map_err(|error| error.to_string())?,
            _ => return Err("expected a path in quotes, false, or a table".to_owned()),
        };
        let is_path =
            |path: &str| path == WHOLE || path.split('.').all(|key| !key.trim().is_empty());
        if field == Self::default() {
            return Err("it says nothing".to_owned());
        }
        if field.drop && field != (Self { drop: true, ..Self::default() }) {
            return Err("a field that is dropped has no other property".to_owned());
        }
        if !field.path.as_deref().is_none_or(is_path) {
            return Err("path: expected names with dots between them, or \".\"".to_owned());
        }
        if field.scale.is_some_and(|scale| !scale.is_normal()) {
            return Err("scale: expected a number other than 0".to_owned());
        }
        field.values.check().map_err(|cause| format!("values.{cause}"))?;
        Ok(field)
    }

    /// DeviceAgent's value as the bridge has it.
    pub fn read(&self, theirs: &Value) -> Value {
        if let Value::Array(items) = theirs {
            return items.iter().map(|item| self.read(item)).collect();
        }
        let scaled = || scaled(theirs, 1.0 / self.scale?);
        self.values.ours(theirs).or_else(scaled).unwrap_or_else(|| theirs.clone())
    }

    /// The bridge's value as DeviceAgent takes it.
    pub fn write(&self, ours: Value) -> Value {
        if let Value::Array(items) = ours {
            let mut items = items.into_iter().map(|item| self.write(item));
            return if self.single { items.next().unwrap_or_default() } else { items.collect() };
        }
        let value =
            self.values.theirs(&ours).or_else(|| scaled(&ours, self.scale?)).unwrap_or(ours);
        match (self.kind, &value) {
            (Some(JsonType::Number), Value::String(text)) => {
                text.parse::<Number>().map_or(value, Value::Number)
            }
            (Some(JsonType::Number), Value::Bool(flag)) => u8::from(*flag).into(),
            (Some(JsonType::Text), Value::Number(_) | Value::Bool(_)) => value.to_string().into(),
            _ => value,
        }
    }
}

/// Rounded to a millionth, so that 0.82 / 0.01 is 82.
fn scaled(value: &Value, factor: f64) -> Option<Value> {
    let exact = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok())? * factor;
    let is_whole = (exact - exact.round()).abs() < 1e-6_f64.max(exact.abs() * 1e-15);
    Some(if is_whole {
        (exact.round() as i64).into()
    } else {
        ((exact * 1e6).round() / 1e6).into()
    })
}

impl TryFrom<Fields> for Mapping {
    type Error = String;

    fn try_from(table: Fields) -> Result<Self, String> {
        let (mut fields, mut entries) = (BTreeMap::new(), Vec::from_iter(table));
        while let Some((ours, entry)) = entries.pop() {
            match entry {
                // TOML reads `battery.percent = …` as a table inside a table.
                Value::Object(inner)
                    if !inner.is_empty()
                        && !FIELD_KEYS.iter().any(|key| inner.contains_key(*key)) =>
                {
                    entries
                        .extend(inner.into_iter().map(|(key, it)| (format!("{ours}.{key}"), it)));
                }
                entry => {
                    let field = Field::parse(entry).map_err(|cause| format!("{ours}: {cause}"))?;
                    if fields.insert(ours.clone(), field).is_some() {
                        return Err(format!("{ours}: is given twice"));
                    }
                }
            }
        }
        Ok(Self(fields))
    }
}

impl Mapping {
    pub fn get(&self, ours: &str) -> Option<&Field> {
        self.0.get(ours)
    }

    /// `None` for a field that DeviceAgent lacks.
    pub fn path_of<'a>(&'a self, ours: &'a str) -> Option<&'a str> {
        match self.get(ours) {
            Some(field) if field.drop => None,
            field => Some(field.and_then(|field| field.path.as_deref()).unwrap_or(ours)),
        }
    }

    /// A mapped field is read from its own path alone, since DeviceAgent may use the bridge's name
    /// for something else. A field of a list's items, such as `map.rooms.id`, has a path within each.
    pub fn read<'a>(&self, theirs: &'a Value) -> Cow<'a, Value> {
        if self.0.is_empty() {
            return Cow::Borrowed(theirs);
        }
        let mut read = Value::Object(theirs.as_object().cloned().unwrap_or_default());
        let mut parents: BTreeMap<&str, Option<Value>> = BTreeMap::new();
        // The keys are sorted, so an object is in place before its own fields are read.
        for (ours, field) in &self.0 {
            let (parent, name) = ours.rsplit_once('.').unwrap_or((WHOLE, ours));
            let within = |original: &Value, own_name| {
                let found = find(original, field.path.as_deref().unwrap_or(own_name));
                found.filter(|_| !field.drop).map(|value| field.read(value))
            };
            let original = match parent {
                WHOLE => Some(theirs),
                _ => parents.entry(parent).or_insert_with(|| find(&read, parent).cloned()).as_ref(),
            };
            match original {
                Some(Value::Array(items)) if parent != WHOLE => {
                    let mapped = place(&mut read, parent).as_array_mut().into_iter().flatten();
                    for (item, original) in mapped.zip(items) {
                        put(item, name, within(original, name));
                    }
                }
                _ if field.path.is_some() => put(&mut read, ours, within(theirs, ours)),
                _ => put(&mut read, ours, original.and_then(|original| within(original, name))),
            }
        }
        Cow::Owned(read)
    }

    pub fn write(&self, mut ours: Fields) -> Fields {
        let mapped: Vec<_> = self
            .0
            .iter()
            .filter_map(|(name, field)| Some((name, field, ours.remove(name)?)))
            .collect();
        let mut written = Value::Object(ours);
        for (name, field, value) in mapped {
            match (self.path_of(name), field.write(value)) {
                (None, _) | (_, Value::Null) => {}
                (Some(WHOLE), Value::Object(inner)) => as_object(&mut written).extend(inner),
                (Some(path), value) => *place(&mut written, path) = value,
            }
        }
        std::mem::take(as_object(&mut written))
    }
}

/// `null` counts as absent. A key that has dots of its own is found too.
pub fn find<'a>(root: &'a Value, path: &str) -> Option<&'a Value> {
    let step = |value: &'a Value, key: &str| {
        value.get(key).or_else(|| value.get(key.parse::<usize>().ok()?))
    };
    let found = match path {
        WHOLE => Some(root),
        _ => root.get(path).or_else(|| path.split('.').try_fold(root, step)),
    };
    found.filter(|value| !value.is_null())
}

fn put(root: &mut Value, path: &str, value: Option<Value>) {
    if value.is_some() || find(root, path).is_some() {
        *place(root, path) = value.unwrap_or_default();
    }
}

/// Makes the objects on the way.
pub fn place<'a>(root: &'a mut Value, path: &str) -> &'a mut Value {
    path.split('.').fold(root, |value, key| as_object(value).entry(key).or_insert(Value::Null))
}

fn as_object(value: &mut Value) -> &mut Fields {
    match value {
        Value::Object(object) => object,
        other => {
            *other = Fields::new().into();
            as_object(other)
        }
    }
}
