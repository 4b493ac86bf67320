//! Deny by default: nothing of DeviceAgent's leaves the robot unless it is declared.

use serde_json::Value;

use crate::contract::{Fields, fields_of, json_len};

/// The declared fields of an object, as many as fit in `max_bytes`. A field is a plain value or a
/// list of them; the fields of an object inside it are declared as `FIELD.INNER`.
pub(crate) fn project<'a>(
    value: Option<&Value>,
    declared: impl IntoIterator<Item = &'a String>,
    max_bytes: usize,
) -> Projection {
    let paths: Vec<_> = declared.into_iter().map(String::as_str).collect();
    let fields =
        value.and_then(Value::as_object).map(|it| keep_fields(it, &paths)).unwrap_or_default();
    Projection { fields, is_truncated: false }.cut_to(max_bytes)
}

/// What may leave the robot of one object.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Projection {
    pub fields: Fields,
    pub is_truncated: bool,
}

impl Projection {
    /// The smallest fields are kept first, and a list that does not fit keeps its first items.
    pub fn cut_to(self, max_bytes: usize) -> Self {
        if json_len(&self.fields) <= max_bytes {
            return self;
        }
        let mut by_size: Vec<_> = self.fields.into_iter().collect();
        by_size.sort_by_cached_key(json_len);
        let (mut fields, mut room) = (Fields::new(), max_bytes.saturating_sub(2));
        for (name, mut field) in by_size {
            let mut bytes = json_len(&name) + 4;
            match &mut field {
                Value::Array(items) => items.retain(|item| {
                    bytes += json_len(item) + 1;
                    bytes <= room
                }),
                plain => bytes += json_len(plain),
            }
            if bytes <= room || field.as_array().is_some_and(|items| !items.is_empty()) {
                room = room.saturating_sub(bytes);
                fields.insert(name, field);
            }
        }
        Self { fields, is_truncated: true }
    }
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
    fields_of(kept)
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
            fields_of(fields.iter().map(|(name, field)| (name.clone(), summary(field)))).into()
        }
        other => summary(other),
    };
    match queues {
        Value::Object(named) => {
            fields_of(named.iter().map(|(name, it)| (name.clone(), queue(it)))).into()
        }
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
            Value::from(project(Some(&result), &declared, 100).fields),
            json!({"dates": ["a"], "items": [{"time": "08:00"}]})
        );
    }

    #[test]
    fn a_long_list_is_cut_and_says_so() {
        let declared = ["count", "dates"].map(String::from);
        let result = json!({"count": 700, "dates": vec!["2027-01-04"; 700]});
        let cut = project(Some(&result), &declared, 1_000);
        assert!((980..=1_000).contains(&json_len(&cut.fields)), "{}", json_len(&cut.fields));
        assert_eq!((cut.is_truncated, &cut.fields["count"]), (true, &json!(700)));
        assert!(!project(Some(&result), &declared, 10_000).is_truncated);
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
