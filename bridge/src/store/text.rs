//! Keys and values as JSON has them: texts, with `%` and two digits for a byte that is no letter.

use std::sync::Arc;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Changes;
use crate::contract::mask_private_fields;

const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');

/// A key or a value, for a recording. A record's private fields are hidden as it is written.
#[derive(Clone, Debug, PartialEq)]
pub struct Text(pub Arc<[u8]>);

impl Serialize for Text {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let is_record =
            |text: &&str| text.starts_with('{') && serde_json::from_str::<IgnoredAny>(text).is_ok();
        let masked = str::from_utf8(&self.0).ok().filter(is_record).map(mask_private_fields);
        let bytes = masked.as_ref().map_or(&*self.0, String::as_bytes);
        out.serialize_str(&percent_encode(bytes, ESCAPED).collect::<String>())
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        String::deserialize(input).map(|text| Self(percent_decode_str(&text).collect()))
    }
}

/// For `#[serde(with)]`: changes as a list of pairs.
pub(crate) mod changes_as_text {
    use super::*;

    pub fn serialize<S: Serializer>(changes: &Changes, out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq(
            changes
                .iter()
                .map(|(key, value)| (Text(key.as_slice().into()), value.clone().map(Text))),
        )
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Changes, D::Error> {
        let pairs = Vec::<(Text, Option<Text>)>::deserialize(input)?;
        Ok(pairs
            .into_iter()
            .map(|(key, value)| (key.0.to_vec(), value.map(|text| text.0)))
            .collect())
    }
}
