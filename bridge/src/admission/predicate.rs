//! The form of a condition.

use serde_json::Value;

use super::action::invalid;
use crate::catalog::{Catalog, FieldType};
use crate::context::Predicate;
use crate::contract::{Comparison, Condition, Rejection, excerpt};

pub(super) fn check(condition: &Condition, catalog: &Catalog) -> Result<Predicate, Rejection> {
    let each = |parts: &[Condition]| match parts {
        [] => Err(invalid("condition: all and any need at least one part")),
        _ => parts.iter().map(|part| check(part, catalog)).collect(),
    };
    let Condition { path, op, value, all, any, not, step_completed } = condition;
    match (path, op, value, all, any, not, step_completed) {
        (Some(path), Some(op), Some(value), None, None, None, None) => {
            comparison(path, *op, value, catalog)
        }
        (None, None, None, Some(parts), None, None, None) => each(parts).map(Predicate::All),
        (None, None, None, None, Some(parts), None, None) => each(parts).map(Predicate::Any),
        (None, None, None, None, None, Some(inner), None) => {
            Ok(Predicate::Not(Box::new(check(inner, catalog)?)))
        }
        (None, None, None, None, None, None, Some(step)) => {
            Ok(Predicate::StepCompleted(step.clone()))
        }
        _ => Err(invalid(
            "condition: expected exactly one of {path, op, value}, all, any, not, step_completed",
        )),
    }
}

fn comparison(
    path: &str,
    op: Comparison,
    value: &Value,
    catalog: &Catalog,
) -> Result<Predicate, Rejection> {
    let wrong = |cause: &str| invalid(format!("condition on {:?}: {cause}", excerpt(path, 80)));
    let is_ordering = !matches!(op, Comparison::Equal | Comparison::NotEqual | Comparison::In);
    let items = match (op, value) {
        (Comparison::In, Value::Array(items)) => items.as_slice(),
        (Comparison::In, _) => return Err(wrong("`in` needs a list as its value")),
        _ if is_ordering && !value.is_number() => {
            return Err(wrong("this operator needs a number as its value"));
        }
        _ => std::slice::from_ref(value),
    };
    if items.iter().any(|item| item.is_array() || item.is_object() || item.is_null()) {
        return Err(wrong("a value is text, a number, true or false"));
    }
    let value = value.clone();
    if let Some(rest) = path.strip_prefix("steps.") {
        let (step, field) =
            rest.rsplit_once('.').ok_or_else(|| wrong("expected steps.ID.FIELD"))?;
        return Ok(Predicate::Result { step: step.to_owned(), field: field.to_owned(), op, value });
    }
    match catalog.context_field(path) {
        None | Some(FieldType::Rooms) => {
            Err(wrong("not a field of the context that can be compared"))
        }
        Some(kind)
            if !items.iter().all(|item| kind.accepts(item))
                || (is_ordering && kind != FieldType::Number) =>
        {
            Err(wrong(&format!("the field is of type {}", format!("{kind:?}").to_lowercase())))
        }
        Some(_) => Ok(Predicate::Context { path: path.to_owned(), op, value }),
    }
}
