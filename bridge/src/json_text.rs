//! A JSON value kept as its text. Parsed, a result of small objects takes a hundred times the room.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct JsonText(Arc<RawValue>);

impl JsonText {
    pub fn of(value: &impl Serialize) -> Self {
        // Every key is a string, so this cannot fail.
        Self(to_raw_value(value).unwrap_or_default().into())
    }

    pub fn len(&self) -> usize {
        self.0.get().len()
    }

    /// A field of the object, or `null`. No other field is parsed.
    pub fn field(&self, name: &str) -> Value {
        let fields: BTreeMap<String, &RawValue> =
            serde_json::from_str(self.0.get()).unwrap_or_default();
        fields
            .get(name)
            .and_then(|field| serde_json::from_str(field.get()).ok())
            .unwrap_or_default()
    }
}

/// The text of a parsed value has its fields in order, so equal values have equal text.
impl PartialEq for JsonText {
    fn eq(&self, other: &Self) -> bool {
        self.0.get() == other.0.get()
    }
}
