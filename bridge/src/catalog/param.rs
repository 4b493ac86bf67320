//! The types of parameters and context fields, and how a value is checked against them.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};
use unicode_normalization::char::compose;

use crate::contract::{as_flag, excerpt};

const LIST_ITEMS: usize = 366;
const TEXT_CHARS: u64 = 128;

/// What a parameter may be.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ParamSpec {
    /// Its type, or its items'.
    #[serde(rename = "type")]
    pub kind: ParamType,
    /// A step must give it.
    #[serde(default)]
    pub required: bool,
    /// It is a list.
    #[serde(default)]
    pub list: bool,
    /// The least number.
    pub min: Option<Number>,
    /// The greatest number, or the longest text in characters.
    pub max: Option<Number>,
    /// It is a number of milliseconds, which the default time-out must allow for.
    #[serde(default)]
    pub duration: bool,
    /// The only texts allowed.
    #[serde(default)]
    pub values: Vec<String>,
    /// What this robot calls it.
    pub device_name: Option<String>,
}

/// A parameter's type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ParamType {
    /// Text that is not blank.
    Text,
    /// A whole number.
    Integer,
    /// A number that may have a fraction.
    Decimal,
    /// `true` or `false`.
    Bool,
    /// A room's name or id.
    Room,
    /// `HH:MM`.
    Time,
    /// `YYYY-MM-DD`.
    Date,
    /// A key of the settings list.
    Setting,
    /// A value of the setting that the step's key names.
    SettingValue,
}

impl ParamSpec {
    /// The value in its own type, or what was expected. Text is read as the type wanted,
    /// since a token's arguments are all text.
    pub(crate) fn check(&self, value: &Value) -> Result<Value, String> {
        let checked = match value {
            _ if !self.list => self.check_item(value),
            Value::Array(items) if items.is_empty() || items.len() > LIST_ITEMS => None,
            Value::Array(items) => items.iter().map(|item| self.check_item(item)).collect(),
            single => self.check_item(single).map(|item| Value::Array(vec![item])),
        };
        checked.ok_or_else(|| format!("expected {self}, got {}", excerpt(&value.to_string(), 60)))
    }

    pub(super) fn least(&self) -> f64 {
        self.min.as_ref().and_then(Number::as_f64).unwrap_or(f64::MIN)
    }

    pub(super) fn greatest(&self) -> f64 {
        self.max.as_ref().and_then(Number::as_f64).unwrap_or(f64::MAX)
    }

    fn is_in_range(&self, number: f64) -> bool {
        (self.least()..=self.greatest()).contains(&number)
    }

    fn longest_text(&self) -> u64 {
        self.max.as_ref().map_or(TEXT_CHARS, |_| self.greatest() as u64)
    }

    fn check_item(&self, value: &Value) -> Option<Value> {
        let text = value.as_str().map(str::trim);
        match self.kind {
            ParamType::Integer => {
                let number = value.as_i64().or_else(|| text?.parse().ok())?;
                self.is_in_range(number as f64).then(|| number.into())
            }
            ParamType::Decimal => {
                let number = value.as_f64().or_else(|| text?.parse().ok())?;
                self.is_in_range(number).then(|| number.into())
            }
            ParamType::Bool => as_flag(value).map(Value::Bool),
            ParamType::Time => is_time(text?).then(|| text.into()),
            ParamType::Date => is_date(text?).then(|| text.into()),
            ParamType::SettingValue => Some(value.clone()),
            ParamType::Room | ParamType::Text | ParamType::Setting => {
                let number = || value.as_i64().map(|number| number.to_string());
                let given = value.as_str().map(str::to_owned).or_else(number)?;
                let given =
                    if self.kind == ParamType::Room { normalise_name(&given) } else { given };
                let fits = given.chars().count() as u64 <= self.longest_text();
                let is_listed = self.values.is_empty() || self.values.contains(&given);
                (fits && is_listed && !given.trim().is_empty()).then(|| given.into())
            }
        }
    }
}

impl fmt::Display for ParamSpec {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.list {
            write!(out, "a list, each ")?;
        }
        match (self.kind, &self.min, &self.max) {
            _ if !self.values.is_empty() => write!(out, "one of {}", self.values.join(", ")),
            (ParamType::Integer, Some(min), Some(max)) => {
                write!(out, "an integer from {min} to {max}")
            }
            (ParamType::Integer, ..) => write!(out, "an integer"),
            (ParamType::Decimal, Some(min), Some(max)) => {
                write!(out, "a number from {min} to {max}")
            }
            (ParamType::Decimal, ..) => write!(out, "a number"),
            (ParamType::Text, ..) => write!(out, "text of 1 to {} characters", self.longest_text()),
            (ParamType::Bool, ..) => write!(out, "true or false"),
            (ParamType::Room, ..) => write!(out, "a room's name or id"),
            (ParamType::Time, ..) => write!(out, "a time as HH:MM"),
            (ParamType::Date, ..) => write!(out, "a date as YYYY-MM-DD"),
            (ParamType::Setting, ..) => write!(out, "a setting's key"),
            (ParamType::SettingValue, ..) => write!(out, "that setting's value"),
        }
    }
}

/// A room's name as it is compared: composed, and trimmed.
pub(crate) fn normalise_name(name: &str) -> String {
    composed(name.trim())
}

/// The same without its spaces and letter case, which speech recognition gets wrong.
pub(crate) fn fold_room_name(name: &str) -> String {
    composed(name)
        .chars()
        .filter(|letter| !letter.is_whitespace())
        .flat_map(char::to_lowercase)
        .collect()
}

/// Joins letters that were sent in parts, as macOS writes Hangul. Full NFC differs only in rare marks,
/// and its tables would add 0.1 MB to the robot's library.
fn composed(text: &str) -> String {
    let mut whole = String::with_capacity(text.len());
    for part in text.chars() {
        let joined = whole.chars().next_back().and_then(|last| compose(last, part));
        if joined.is_some() {
            whole.pop();
        }
        whole.push(joined.unwrap_or(part));
    }
    whole
}

fn digit_groups<const N: usize>(
    text: &str,
    separator: char,
    widths: [usize; N],
) -> Option<[u32; N]> {
    let groups: [&str; N] = text.split(separator).collect::<Vec<_>>().try_into().ok()?;
    let is_shaped = groups
        .iter()
        .zip(widths)
        .all(|(it, width)| it.len() == width && it.bytes().all(|b| b.is_ascii_digit()));
    is_shaped.then(|| groups.map(|group| group.parse().unwrap_or(0)))
}

fn is_time(text: &str) -> bool {
    digit_groups(text, ':', [2, 2]).is_some_and(|[hour, minute]| hour < 24 && minute < 60)
}

fn is_date(text: &str) -> bool {
    digit_groups(text, '-', [4, 2, 2]).is_some_and(|[year, month, day]| {
        let is_leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
        let days = match month {
            2 => 28 + u32::from(is_leap),
            4 | 6 | 9 | 11 => 30,
            _ => 31,
        };
        (1..=12).contains(&month) && (1..=days).contains(&day)
    })
}

/// The type of a context field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FieldType {
    /// Any number.
    Number,
    /// `true` or `false`.
    Bool,
    /// Short text, or a number used as an id.
    Text,
    /// A list of rooms, each with `id` and `name`.
    Rooms,
}

impl FieldType {
    /// Whether a value is of this type.
    pub fn accepts(self, value: &Value) -> bool {
        match self {
            Self::Number => value.is_number(),
            Self::Bool => value.is_boolean(),
            Self::Text => value.is_number() || value.as_str().is_some_and(|text| text.len() <= 256),
            Self::Rooms => value.is_array(),
        }
    }
}

impl From<ParamType> for FieldType {
    fn from(kind: ParamType) -> Self {
        match kind {
            ParamType::Integer | ParamType::Decimal => Self::Number,
            ParamType::Bool => Self::Bool,
            _ => Self::Text,
        }
    }
}
