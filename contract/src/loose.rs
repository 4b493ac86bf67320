//! Reads what it can of a message that cannot be read whole. It looks only at the fields that it is
//! asked for, so size, depth and a bad value elsewhere do not matter.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::spelling::{MESSAGE_MARKS, most_edits};
use super::{check_id, edits, mended, milliseconds};

/// No field that is worth saving is larger.
const FIELD_BYTES: usize = 8 * 1024;

/// A JSON object, with its fields unread.
pub struct LooseObject(BTreeMap<String, Box<RawValue>>);

impl LooseObject {
    /// A message, or the body of a Lambda response.
    pub fn message(text: &str) -> Option<Self> {
        let outer = Self::from_python(text)?;
        if !outer.has("statusCode") || MESSAGE_MARKS.iter().any(|name| outer.has(name)) {
            return Some(outer);
        }
        let body = outer.raw("body")?.get();
        Self::from_python(&serde_json::from_str(body).unwrap_or_else(|_| body.to_owned()))
    }

    /// Python writes `NaN` and `Infinity`, which JSON does not have.
    fn from_python(text: &str) -> Option<Self> {
        let text = text.trim_start_matches('\u{feff}');
        Self::parse(text).or_else(|| Self::parse(&mended(text)))
    }

    fn parse(text: &str) -> Option<Self> {
        serde_json::from_str(text).ok().map(Self)
    }

    /// The field with this name, or with the nearest misspelling of it. `null` equals absent.
    fn raw(&self, name: &str) -> Option<&RawValue> {
        let fields = self.0.iter().filter(|(_, raw)| raw.get() != "null");
        let nearest =
            fields.map(|(given, raw)| (edits(given, name), raw)).min_by_key(|(edits, _)| *edits);
        nearest.filter(|(edits, _)| *edits <= most_edits(name)).map(|(_, raw)| &**raw)
    }

    /// Whether it has the field, whatever its value.
    pub fn has(&self, name: &str) -> bool {
        self.raw(name).is_some()
    }

    /// The field, if it is small and of this type.
    pub fn get<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_str(self.raw(name).filter(|raw| raw.get().len() <= FIELD_BYTES)?.get())
            .ok()
    }

    /// A valid id, which may have been written as a number.
    pub fn id(&self, name: &str) -> Option<String> {
        let id = match self.get(name)? {
            Value::String(text) => text,
            Value::Number(number) => number.to_string(),
            _ => return None,
        };
        check_id(name, Some(&id)).is_ok().then_some(id)
    }

    /// A time or a duration.
    pub fn milliseconds(&self, name: &str) -> Option<u64> {
        milliseconds(&self.get(name)?)
    }

    /// A flag, which may have been written as text or as a number.
    pub fn flag(&self, name: &str) -> Option<bool> {
        as_flag(&self.get(name)?)
    }

    /// The field, if it is an object.
    pub fn object(&self, name: &str) -> Option<Self> {
        Self::parse(self.raw(name)?.get())
    }

    /// The conversation's state, under either of its names.
    pub fn session(&self) -> Option<Self> {
        let nested = self.object("orchestration").and_then(|part| part.object("session_state"));
        nested.or_else(|| self.object("session_state"))
    }

    /// The objects in a list, or the one object that stands in place of the list.
    pub fn objects(&self, name: &str) -> Vec<Self> {
        self.items(name).into_iter().filter_map(Self::parse).collect()
    }

    /// The same for any values, as JSON.
    pub fn items(&self, name: &str) -> Vec<&str> {
        let Some(raw) = self.raw(name) else { return Vec::new() };
        let items: Vec<&RawValue> = serde_json::from_str(raw.get()).unwrap_or_else(|_| vec![raw]);
        items.into_iter().map(RawValue::get).collect()
    }

    /// The field as JSON, whatever its size.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.raw(name).map(RawValue::get)
    }

    /// Takes the field out, in each of the spellings that it would be read in.
    pub fn remove(&mut self, name: &str) {
        self.0.retain(|given, _| edits(given, name) > most_edits(name));
    }

    /// Sets the field with exactly this name.
    pub fn insert(&mut self, name: &str, value: &Value) {
        self.0.extend(to_raw_value(value).map(|raw| (name.to_owned(), raw)));
    }

    /// The whole object as JSON.
    pub fn to_text(&self) -> String {
        // Every key is a string, so this cannot fail.
        serde_json::to_string(&self.0).unwrap_or_default()
    }
}

/// `true` or `false`, also in quotes or as 1 or 0.
pub fn as_flag(value: &Value) -> Option<bool> {
    let text =
        value.as_str().map_or_else(|| value.to_string(), |text| text.trim().to_ascii_lowercase());
    match text.as_str() {
        "true" | "1" => Some(true),
        "false" | "0" => Some(false),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::LooseObject;

    #[test]
    fn a_nan_leaves_the_texts_beside_it_as_they_are() {
        let text = r#"{"cloud_workflow_id": "wf_xNaNq", "say": "Infinity", "confidence": NaN}"#;
        let message = LooseObject::message(text).unwrap();
        assert_eq!(message.id("cloud_workflow_id").unwrap(), "wf_xNaNq");
        assert_eq!(message.get::<String>("say").unwrap(), "Infinity");
        assert!(!message.has("confidence"));
    }
}
