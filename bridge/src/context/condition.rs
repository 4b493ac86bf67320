//! A step's condition, in three-valued logic: what cannot be read is never taken for false.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Context, as_text};
use crate::contract::Comparison;
use crate::json_text::JsonText;
use crate::time::BootMs;

/// A condition whose form has been checked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Predicate {
    Context { path: String, op: Comparison, value: Value },
    Result { step: String, field: String, op: Comparison, value: Value },
    StepCompleted(String),
    All(Vec<Predicate>),
    Any(Vec<Predicate>),
    Not(Box<Predicate>),
}

/// Why a condition is neither true nor false.
#[derive(Debug)]
pub(crate) enum Unknown {
    /// This context source is unusable, or lacks the field.
    Source(String),
    /// This step's result lacks the field.
    Result(String),
}

/// What a condition is read from.
pub(crate) struct Facts<'a> {
    pub context: &'a Context,
    pub now: BootMs,
    /// A step's result, if the step completed.
    pub result_of: &'a dyn Fn(&str) -> Option<&'a JsonText>,
}

impl Predicate {
    pub fn evaluate(&self, facts: &Facts<'_>) -> Result<bool, Unknown> {
        match self {
            Self::Context { path, op, value } => {
                let source = || path.split('.').next().unwrap_or_default().to_owned();
                let actual = facts.context.value(path, facts.now);
                actual
                    .and_then(|it| compare(it, *op, value))
                    .ok_or_else(|| Unknown::Source(source()))
            }
            Self::Result { step, field, op, value } => match (facts.result_of)(step) {
                None => Ok(false),
                Some(result) => compare(&result.field(field), *op, value)
                    .ok_or_else(|| Unknown::Result(step.clone())),
            },
            Self::StepCompleted(step) => Ok((facts.result_of)(step).is_some()),
            Self::All(parts) => decide(parts, false, facts),
            Self::Any(parts) => decide(parts, true, facts),
            Self::Not(inner) => inner.evaluate(facts).map(|holds| !holds),
        }
    }

    /// Visits each comparison and each `step_completed`.
    pub fn leaves<'a>(&'a self, visit: &mut impl FnMut(&'a Self)) {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().for_each(|part| part.leaves(visit)),
            Self::Not(inner) => inner.leaves(visit),
            leaf => visit(leaf),
        }
    }

    pub fn reads_context(&self) -> bool {
        let mut found = false;
        self.leaves(&mut |leaf| found |= matches!(leaf, Self::Context { .. }));
        found
    }
}

/// One part that is `decisive` settles it, whatever the unknown parts are.
fn decide(parts: &[Predicate], decisive: bool, facts: &Facts<'_>) -> Result<bool, Unknown> {
    let mut outcome = Ok(!decisive);
    for part in parts {
        match part.evaluate(facts) {
            Ok(holds) if holds == decisive => return Ok(decisive),
            Ok(_) => {}
            unknown => outcome = outcome.and(unknown),
        }
    }
    outcome
}

fn compare(actual: &Value, op: Comparison, wanted: &Value) -> Option<bool> {
    let order = || actual.as_f64()?.partial_cmp(&wanted.as_f64()?);
    let equals = |wanted: &Value| match (actual, wanted) {
        (Value::Number(a), Value::Number(b)) => Some(a.as_f64() == b.as_f64()),
        (Value::Bool(a), Value::Bool(b)) => Some(a == b),
        _ => Some(as_text(actual)? == as_text(wanted)?),
    };
    match op {
        Comparison::Equal => equals(wanted),
        Comparison::NotEqual => equals(wanted).map(|same| !same),
        Comparison::Less => order().map(|it| it.is_lt()),
        Comparison::AtMost => order().map(|it| it.is_le()),
        Comparison::Greater => order().map(|it| it.is_gt()),
        Comparison::AtLeast => order().map(|it| it.is_ge()),
        Comparison::In => {
            wanted.as_array()?.iter().try_fold(false, |found, item| Some(found || equals(item)?))
        }
    }
}
