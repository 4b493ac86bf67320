//! What was seen, as short lines, and the patterns that a scenario expects of them.

use std::fmt;

use serde::Deserialize;
use serde_json::Value;

use crate::format::DEFAULT_WORKFLOW;

/// The keys by which a path may pick an element of a list.
const NAMING_KEYS: [&str; 3] = ["name", "cloud_step_id", "cloud_workflow_id"];
const RECEIPTS: [&str; 3] = ["accepted", "duplicate", "rejected"];
const OWN_LANES: [&str; 4] = ["hello", "signal", "context", "status"];

/// Such as `step_2 BLOCKED PATH_BLOCKED`, with the whole message as its fields.
#[derive(Clone, Debug)]
pub(crate) struct Line {
    pub words: Vec<String>,
    pub fields: Value,
}

/// The first words of a line, then checks of its fields.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Pattern {
    text: String,
    words: Vec<String>,
    checks: Vec<(String, Check)>,
}

#[derive(Clone, Debug)]
enum Check {
    Equals(String),
    EqualsIfThere(String),
    Contains(String),
    Absent,
}

impl TryFrom<String> for Pattern {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let (mut words, mut checks) = (Vec::new(), Vec::new());
        for word in text.split_whitespace() {
            if let Some(path) = word.strip_prefix('!') {
                checks.push((path.to_owned(), Check::Absent));
            } else if let Some((path, value)) = word.split_once("?=") {
                checks.push((path.to_owned(), Check::EqualsIfThere(value.to_owned())));
            } else if let Some((path, value)) = word.split_once('=') {
                checks.push((path.to_owned(), Check::Equals(value.to_owned())));
            } else if let Some((path, part)) = word.split_once('~') {
                checks.push((path.to_owned(), Check::Contains(part.to_owned())));
            } else {
                words.push(word.to_owned());
            }
        }
        if words.is_empty() {
            return Err("an expected line begins with a word, such as a step's id or a method");
        }
        Ok(Self { text, words, checks })
    }
}

impl Pattern {
    pub fn has_word(&self, word: &str) -> bool {
        self.words.iter().any(|it| it == word)
    }

    pub fn matches(&self, line: &Line) -> bool {
        self.objection(line).is_none()
    }

    /// How the line falls short, if it does.
    fn objection(&self, line: &Line) -> Option<String> {
        if !line.words.starts_with(&self.words) {
            return Some(format!("found `{line}`"));
        }
        self.checks.iter().find_map(|(path, check)| {
            let found = field(&line.fields, path).map(plain);
            let holds = match check {
                Check::Equals(value) => found.as_ref() == Some(value),
                Check::EqualsIfThere(value) => found.as_ref().is_none_or(|found| found == value),
                Check::Contains(part) => found.as_ref().is_some_and(|text| text.contains(part)),
                Check::Absent => found.is_none(),
            };
            let found = found.unwrap_or_else(|| "absent".to_owned());
            (!holds).then(|| format!("{path} is {found} in {}", line.fields))
        })
    }
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.words.join(" "))
    }
}

/// Text without its quotes, and anything else as JSON.
pub(crate) fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// Follows a dotted path. `null` counts as absent.
pub(crate) fn field<'a>(root: &'a Value, path: &str) -> Option<&'a Value> {
    let found = path.split('.').try_fold(root, |value, key| match (value, key.parse::<usize>()) {
        (Value::Array(items), Ok(index)) => items.get(index),
        (Value::Array(items), Err(_)) => {
            items.iter().find(|item| NAMING_KEYS.iter().any(|naming| item[naming] == key))
        }
        _ => value.get(key),
    });
    found.filter(|value| !value.is_null())
}

/// Order is promised within each workflow's events, and within each other kind of message.
fn lane(words: &[String]) -> &str {
    match words.first().map(String::as_str) {
        Some(first) if RECEIPTS.contains(&first) => "receipts",
        Some(first) if OWN_LANES.contains(&first) || first.ends_with(':') => first,
        _ => DEFAULT_WORKFLOW,
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Order {
    Exact,
    WithinLanes,
    Any,
}

/// The first way in which `seen` is not exactly what was expected.
pub(crate) fn first_difference(
    expected: &[Pattern],
    seen: &[Line],
    order: Order,
) -> Option<String> {
    let mut unmatched: Vec<&Line> = seen.iter().collect();
    for pattern in expected {
        let candidate = unmatched.iter().position(|line| match order {
            Order::Exact => true,
            Order::WithinLanes => lane(&line.words) == lane(&pattern.words),
            Order::Any => line.words.starts_with(&pattern.words),
        });
        let objection = match candidate {
            Some(index) => pattern.objection(unmatched.remove(index)),
            None => Some("it did not come".to_owned()),
        };
        if let Some(objection) = objection {
            return Some(format!("expected `{}`, but {objection}", pattern.text));
        }
    }
    unmatched.first().map(|line| format!("expected nothing more, but found `{line}`"))
}
