//! What may leave the robot, and how a failure is put into words.

mod failure;
mod particle;

use serde_json::Value;

pub(crate) use failure::{Subject, check_templates, explain};

use crate::contract::{Fields, json_len};

/// The declared fields of an object, as many as fit in `max_bytes`.
pub(crate) fn project<'a>(
    value: Option<&Value>,
    declared: impl IntoIterator<Item = &'a String>,
    max_bytes: usize,
) -> Fields {
    let mut room = max_bytes;
    let present = declared.into_iter().filter_map(|name| Some((name, value?.get(name)?)));
    present
        .filter(|(name, field)| {
            let left = room.checked_sub(name.len() + json_len(field)).filter(|_| !field.is_null());
            room = left.unwrap_or(room);
            left.is_some()
        })
        .map(|(name, field)| (name.clone(), field.clone()))
        .collect()
}
