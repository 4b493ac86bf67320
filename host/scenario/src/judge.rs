//! Compares what followed a beat with what the beat expects.

use std::fmt;

use a1_sim::Simulator;
use serde_json::{Map, Value, json};

use crate::{
    align::{Fate, Order, align},
    line::{Line, Pattern},
};

/// A beat's list of expected lines.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum List {
    Did,
    Upstream,
    Asked,
    Said,
}

impl List {
    pub const ALL: [Self; 4] = [Self::Did, Self::Upstream, Self::Asked, Self::Said];

    pub fn key(self) -> &'static str {
        match self {
            Self::Did => "did",
            Self::Upstream => "upstream",
            Self::Asked => "asked",
            Self::Said => "said",
        }
    }
}

/// A key of a beat that does not hold.
#[derive(Debug)]
pub(crate) struct Finding {
    /// Counted from 0.
    pub beat: usize,
    pub mismatch: Mismatch,
}

#[derive(Debug)]
pub(crate) enum Mismatch {
    Lines { list: List, expected: Vec<Pattern>, fates: Vec<Fate> },
    State { path: Vec<String>, expected: Value, found: Value },
}

pub(crate) fn compare_lines(
    list: List,
    expected: &[Pattern],
    seen: &[Line],
    order: Order,
) -> Option<Mismatch> {
    let fates = align(expected, seen, order);
    let holds = fates.iter().all(|fate| matches!(fate, Fate::Held(_)));
    (!holds).then(|| Mismatch::Lines { list, expected: expected.to_vec(), fates })
}

pub(crate) fn compare_state(expected: &Map<String, Value>, sim: &Simulator) -> Vec<Mismatch> {
    // Only as much as is expected: the whole snapshot costs more than the rest of a beat.
    let state = if expected.is_empty() {
        Value::Null
    } else if expected.contains_key("tasks") {
        json!(sim.snapshot())
    } else {
        json!(sim.snapshot_without_tasks())
    };
    compare_fields(expected, &state, &[])
}

fn compare_fields(expected: &Map<String, Value>, state: &Value, above: &[String]) -> Vec<Mismatch> {
    let mut mismatches = Vec::new();
    for (key, expected) in expected {
        let (found, path) = (&state[key], [above, std::slice::from_ref(key)].concat());
        if let Value::Object(inner) = expected {
            mismatches.extend(compare_fields(inner, found, &path));
        } else if found != expected && found.as_f64().is_none_or(|n| expected.as_f64() != Some(n)) {
            mismatches.push(Mismatch::State {
                path,
                expected: expected.clone(),
                found: found.clone(),
            });
        }
    }
    mismatches
}

impl Finding {
    /// One sentence for each.
    pub fn differences(&self) -> Vec<String> {
        match &self.mismatch {
            Mismatch::Lines { expected, fates, .. } => fates
                .iter()
                .filter_map(|fate| describe(fate, expected))
                .map(|difference| format!("{self}: {difference}"))
                .collect(),
            Mismatch::State { path, expected, found } => {
                let path = path.join(".");
                vec![format!("{self}: expected {path} to be {expected}, but it is {found}")]
            }
        }
    }
}

fn describe(fate: &Fate, expected: &[Pattern]) -> Option<String> {
    let (at, objection) = match fate {
        Fate::Held(_) => return None,
        Fate::Unexpected(line) => return Some(format!("did not expect `{line}`")),
        Fate::Moved(at) => (at, "it came in another order".to_owned()),
        Fate::Missing(at) => (at, "it did not come".to_owned()),
        Fate::Changed(at, line) => (at, expected[*at].objection(line)),
    };
    Some(format!("expected `{}`, but {objection}", expected[*at]))
}

/// Where it is, such as `then 2: did`.
impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = match self.mismatch {
            Mismatch::Lines { list, .. } => list.key(),
            Mismatch::State { .. } => "state",
        };
        write!(f, "then {}: {key}", self.beat + 1)
    }
}
