//! Deny by default: nothing of DeviceAgent's leaves the robot unless it is declared.

use serde_json::Value;

use crate::contract::{Fields, json_len};

/// The declared fields of an object, as many as fit in `max_bytes`. A field is a plain value or a
/// list of them; the fields of an object inside it are declared as `FIELD.INNER`.
pub(crate) fn project<'a>(
    value: Option<&Value>,
    declared: impl IntoIterator<Item = &'a String>,
    max_bytes: usize,
) -> Fields {
    let paths: Vec<_> = declared.into_iter().map(String::as_str).collect();
    let mut fields =
        value.and_then(Value::as_object).map(|it| keep_fields(it, &paths)).unwrap_or_default();
    let mut room = max_bytes;
    fields.retain(|name, field| {
        room.checked_sub(name.len() + json_len(field)).inspect(|left| room = *left).is_some()
    });
    fields
}

fn keep_fields(object: &Fields, paths: &[&str]) -> Fields {
    let kept = object.iter().filter(|(name, _)| paths.contains(&name.as_str())).filter_map(
        |(name, field)| {
            let inner: Vec<_> = paths
                .iter()
                .filter_map(|path| path.strip_prefix(name)?.strip_prefix('.'))
                .collect();
            Some((name.clone(), keep(field, &inner)?))
        },
    );
    kept.collect()
}

fn keep(value: &Value, paths: &[&str]) -> Option<Value> {
    match value {
        Value::Null => None,
        Value::Object(object) => (!paths.is_empty()).then(|| keep_fields(object, paths).into()),
        Value::Array(items) => Some(items.iter().filter_map(|item| keep(item, paths)).collect()),
        plain => Some(plain.clone()),
    }
}

/// Each queue's own plain fields. Its tasks may be other apps', so a list of them is only counted.
pub(crate) fn project_queues(queues: &Value) -> Value {
    let summary = |field: &Value| match field {
        Value::Array(tasks) => tasks.len().into(),
        Value::Object(_) => 1.into(),
        plain => plain.clone(),
    };
    let queue = |queue: &Value| match queue {
        Value::Object(fields) => {
            fields.iter().map(|(name, field)| (name, summary(field))).collect()
        }
        other => summary(other),
    };
    match queues {
        Value::Object(named) => named.iter().map(|(name, it)| (name, queue(it))).collect(),
        Value::Array(listed) => listed.iter().map(queue).collect(),
        _ => Value::Null,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn nothing_undeclared_hides_inside_a_declared_field() {
        let declared = ["outcome", "dates", "items", "items.time", "long"].map(String::from);
        let result = json!({
            "outcome": {"pose": 1}, "dates": ["a", {"phone": 2}], "items": [{"time": "08:00", "phone": 3}],
            "long": "x".repeat(100), "pose": 4,
        });
        assert_eq!(
            Value::from(project(Some(&result), &declared, 100)),
            json!({"dates": ["a"], "items": [{"time": "08:00"}]})
        );
    }

    #[test]
    fn queued_tasks_are_counted_and_not_shown() {
        let queues = json!([{"name": "tts", "running": {"params": {"text": "비밀"}}, "pending": [{}, {}], "depth": 3}]);
        assert_eq!(
            project_queues(&queues),
            json!([{"name": "tts", "running": 1, "pending": 2, "depth": 3}])
        );
    }
}
