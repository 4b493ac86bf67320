//! What a cloud needs to manage many robots: their configuration, token, counters and recordings.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Evidence, ReasonCode, is_default};

/// How much the bridge may do. A later variant allows less.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// Everything.
    #[default]
    Full,
    /// Nothing that moves the robot.
    NonMotion,
    /// Only reads and safety stops.
    Shadow,
}

/// Replaces the previous configuration whole, or is rejected whole.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Configure {
    /// Echoed in the receipt.
    #[serde(default, skip_serializing_if = "is_default")]
    pub request_id: Option<String>,
    /// From 1. The robot's own version is a duplicate, and a lower one has expired.
    pub version: u64,
    /// A site catalog in TOML, with only tokens, room aliases, failure texts and time-outs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub vocabulary: String,
    /// The rights that are taken away.
    #[serde(default, skip_serializing_if = "is_default")]
    pub policy: Restrictions,
    /// W3C trace context, echoed in the receipt.
    #[serde(default, skip_serializing_if = "is_default")]
    pub traceparent: Option<String>,
}

/// Narrows the policy that the robot was provisioned with. It can never widen it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Restrictions {
    /// The provisioned mode, or one that allows less.
    #[serde(skip_serializing_if = "is_default")]
    pub mode: Option<Mode>,
    /// Capabilities that may not run, besides those that the settings name. None may be a stop.
    #[serde(skip_serializing_if = "is_default")]
    pub disabled: Vec<String>,
}

/// Gives the robot a new bearer token. It keeps the old one until the new one has connected.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct RotateToken {
    /// Echoed in the receipt.
    #[serde(default, skip_serializing_if = "is_default")]
    pub request_id: Option<String>,
    /// Printable ASCII without spaces, up to 8 KiB.
    pub token: String,
    /// W3C trace context, echoed in the receipt.
    #[serde(default, skip_serializing_if = "is_default")]
    pub traceparent: Option<String>,
}

impl fmt::Debug for RotateToken {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("RotateToken")
            .field("request_id", &self.request_id)
            .finish_non_exhaustive()
    }
}

/// Asks for one part of a recording. Unless the robot's settings allow that, it is rejected.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct RecordingQuery {
    /// Echoed in the answer.
    #[serde(skip_serializing_if = "is_default")]
    pub request_id: Option<String>,
    /// A saved recording. If it is absent, the robot saves a new one.
    #[serde(skip_serializing_if = "is_default")]
    pub name: Option<String>,
    /// How many bytes of it the cloud has already.
    #[serde(skip_serializing_if = "is_default")]
    pub offset: u64,
}

/// One part of a recording.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct RecordingPart {
    /// The query's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub request_id: Option<String>,
    /// The recording.
    pub name: String,
    /// Where `text` begins, in bytes of UTF-8.
    pub offset: u64,
    /// The part.
    pub text: String,
    /// The `offset` to ask for next; absent in the last part.
    #[serde(default, skip_serializing_if = "is_default")]
    pub next_offset: Option<u64>,
    /// The names of all the recordings that the robot keeps, oldest first.
    pub saved: Vec<String>,
}

/// What a bridge has counted since it started.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Counters {
    /// When the counting began, on the robot's wall clock. Another value means another start.
    pub since_ms: u64,
    /// Connections to the cloud after the first.
    pub reconnects: u64,
    /// Rejected commands, by code.
    pub rejections: BTreeMap<ReasonCode, u64>,
    /// `FAILED` and `BLOCKED` events, by code. After 64 codes, a new one counts as `DEVICE_ERROR`.
    pub failures: BTreeMap<ReasonCode, u64>,
    /// For each capability, its completed steps by their evidence.
    pub completions: BTreeMap<String, BTreeMap<Evidence, u64>>,
}

/// Whether this is a W3C `traceparent`. A later version may have more after the four parts.
pub fn is_traceparent(text: &str) -> bool {
    let is_hex = |part: &str, length| {
        part.len() == length && part.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
    };
    let is_id = |part: &str, length| is_hex(part, length) && part.bytes().any(|byte| byte != b'0');
    let parts: Vec<_> = text.splitn(5, '-').collect();
    let [version, trace, parent, flags, more @ ..] = parts.as_slice() else { return false };
    let is_short = text.len() <= super::limits::ID_BYTES;
    (is_hex(version, 2) && *version != "ff" && (more.is_empty() || *version != "00"))
        && (is_id(trace, 32) && is_id(parent, 16) && is_hex(flags, 2))
        && (is_short && text.bytes().all(|byte| byte.is_ascii_graphic()))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_well_formed_traceparent_counts() {
        let (trace, parent) = ("4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7");
        let rows = [
            (format!("00-{trace}-{parent}-01"), true),
            (format!("01-{trace}-{parent}-00-more"), true),
            (format!("00-{trace}-{parent}-01-more"), false),
            (format!("ff-{trace}-{parent}-01"), false),
            (format!("00-{}-{parent}-01", "0".repeat(32)), false),
            (format!("00-{}-{parent}-01", trace.to_uppercase()), false),
            (format!("01-{trace}-{parent}-00-\r\n"), false),
            (format!("00-{trace}-01"), false),
        ];
        for (text, expected) in rows {
            assert_eq!(super::is_traceparent(&text), expected, "{text}");
        }
    }
}
