//! The names of a command's fields. `delay_ms` and `delayMs` are one name, and a name that is
//! nearly that of a guard is refused, since ignoring it would let a step start too soon.

use std::mem;

use serde_json::Value;

use super::mask::Reading;
use super::{Fields, ReasonCode, Rejection, excerpt, is_traceparent};

const MOST_IGNORED: usize = 32;
/// An object with one of these fields is a message, and no envelope or error frame.
pub(crate) const MESSAGE_MARKS: [&str; 2] = ["type", "device_task_requests"];

/// The kinds of object that a command is made of.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Shape {
    Plan,
    Control,
    Query,
    Configure,
    Restrictions,
    RotateToken,
    RecordingQuery,
    Step,
    Condition,
    Policy,
    Orchestration,
    Session,
}

#[derive(Clone, Copy)]
enum Kind {
    Plain,
    /// It holds a step back.
    Guard,
    /// A guard in milliseconds.
    Time,
    /// A guard that is an object, or a list of them.
    Guards(Shape),
    /// A list of steps.
    Steps,
    /// It is ignored unless it is well-formed, since a bad one must not cost a command.
    Trace,
}

use Kind::{Guard, Guards, Plain, Steps, Time, Trace};

/// Guards that a step or a message may carry in the wrong place, where they would guard nothing.
const MISPLACED: [&str; 12] = [
    "depends_on",
    "after_step",
    "input_from",
    "delayMs",
    "run_at_ms",
    "expires_at_ms",
    "condition",
    "step_completed",
    "execution_target",
    "authority_gate",
    "side_effect_allowed",
    "confirmation_required",
];

impl Shape {
    fn fields(self) -> &'static [(&'static str, Kind)] {
        match self {
            Self::Plan => &[
                ("type", Plain),
                ("request_id", Plain),
                ("cloud_workflow_id", Plain),
                ("device_task_requests", Steps),
                ("experience_id", Plain),
                ("plan_id", Plain),
                ("speaker_policy", Guards(Self::Policy)),
                ("workflow_owner_speaker_id", Guard),
                ("issued_at_ms", Time),
                ("expires_at_ms", Time),
                ("step_results", Plain),
                ("replan", Plain),
                ("compensation", Steps),
                ("on_conflict", Guard),
                ("contract_version", Plain),
                ("orchestration", Guards(Self::Orchestration)),
                ("session_state", Guards(Self::Session)),
                ("traceparent", Trace),
            ],
            Self::Control => &[
                ("type", Plain),
                ("request_id", Plain),
                ("cloud_workflow_id", Plain),
                ("speaker_policy", Guards(Self::Policy)),
                ("issued_at_ms", Time),
                ("compensate", Plain),
                ("traceparent", Trace),
            ],
            Self::Query => &[
                ("type", Plain),
                ("request_id", Plain),
                ("cloud_workflow_id", Plain),
                ("event_fingerprints", Plain),
            ],
            Self::Configure => &[
                ("type", Plain),
                ("request_id", Plain),
                ("version", Plain),
                ("vocabulary", Guard),
                ("policy", Guards(Self::Restrictions)),
                ("traceparent", Trace),
            ],
            Self::Restrictions => &[("mode", Guard), ("disabled", Guard)],
            Self::RotateToken => {
                &[("type", Plain), ("request_id", Plain), ("token", Plain), ("traceparent", Trace)]
            }
            Self::RecordingQuery => {
                &[("type", Plain), ("request_id", Plain), ("name", Plain), ("offset", Plain)]
            }
            Self::Step => &[
                ("task_type", Guard),
                ("execution_target", Guard),
                ("cloud_step_id", Plain),
                ("step_id", Plain),
                ("cloud_workflow_id", Plain),
                ("token_text", Plain),
                ("capability", Plain),
                ("taskMethod", Plain),
                ("params", Plain),
                ("steps", Steps),
                ("depends_on", Guard),
                ("after_step", Guard),
                ("input_from", Guard),
                ("delayMs", Time),
                ("wait_policy", Guard),
                ("condition", Guards(Self::Condition)),
                ("step_completed", Guard),
                ("optional", Plain),
                ("run_at_ms", Time),
                ("timeoutMs", Time),
                ("speaker_policy", Guards(Self::Policy)),
                ("experience_id", Plain),
                ("plan_id", Plain),
                ("purpose", Plain),
                ("contract_version", Plain),
            ],
            Self::Condition => &[
                ("path", Guard),
                ("op", Guard),
                ("value", Guard),
                ("all", Guards(Self::Condition)),
                ("any", Guards(Self::Condition)),
                ("not", Guards(Self::Condition)),
                ("step_completed", Guard),
            ],
            Self::Policy => &[
                ("speaker_id", Guard),
                ("speaker_state", Guard),
                ("authority_gate", Guard),
                ("side_effect_allowed", Guard),
                ("confirmation_required", Guard),
            ],
            Self::Orchestration => &[("session_state", Guards(Self::Session))],
            Self::Session => &[
                ("active_workflow_id", Plain),
                ("workflow_owner_speaker_id", Guard),
                ("last_speaker_id", Guard),
                ("speaker_policy", Guards(Self::Policy)),
            ],
        }
    }

    /// What is read of a field of these shapes, under any name that a stop would still be found with.
    pub(crate) fn reading_of(shapes: &[Self], given: &str) -> Option<Reading> {
        let fields = || shapes.iter().flat_map(|shape| shape.fields());
        let is_near = |(name, _): &&(&str, Kind)| edits(given, name) <= most_edits(name);
        let (_, kind) =
            fields().find(|(name, _)| *name == given).or_else(|| fields().find(is_near))?;
        Some(match kind {
            Guards(shape) => Reading::Fields(*shape),
            Steps => Reading::Fields(Self::Step),
            Plain | Guard | Time | Trace => Reading::Anything,
        })
    }

    /// Why an unknown name cannot be ignored, if it cannot.
    fn objection(self, name: &str, value: &Value) -> Option<String> {
        let guards =
            self.fields().iter().filter(|(_, kind)| !matches!(kind, Plain | Steps | Trace));
        let own = guards.map(|(guard, _)| (edits(name, guard), *guard)).min();
        if let Some((0..=2, guard)) = own {
            return Some(format!("is no field; did you mean {guard}?"));
        }
        // A right that is meant to be taken away must not stay because of a wrong name or place.
        let mut restrictions = Self::Restrictions.fields().iter().map(|(known, _)| *known);
        if self == Self::Restrictions {
            let known: Vec<_> = restrictions.collect();
            return Some(format!("is no field; the cloud may set {}", known.join(", ")));
        }
        if self == Self::Configure && restrictions.any(|known| edits(name, known) <= 1) {
            return Some("is no field here; it belongs in policy".to_owned());
        }
        // The other objects are the cloud's own, and may hold anything but a closed gate.
        let gate =
            if edits(name, "authority_gate") == 0 { value } else { &value["authority_gate"] };
        let is_rights = ["authority_gate", "speaker_policy"].iter().any(|it| edits(name, it) == 0);
        if is_rights && gate.as_str().is_some_and(|gate| gate != "pass") {
            return Some(
                "is no field here, where its authority_gate would have no effect".to_owned(),
            );
        }
        let may_misplace = matches!(self, Self::Plan | Self::Control | Self::Step);
        let guard = MISPLACED.iter().find(|guard| may_misplace && edits(name, guard) <= 2)?;
        Some(format!("is no field here, where {guard} would have no effect"))
    }
}

/// A name without its letter case, underscores, hyphens and spaces.
pub fn fold_name(name: &str) -> String {
    let letters =
        name.chars().filter(|letter| !matches!(letter, '_' | '-') && !letter.is_whitespace());
    letters.flat_map(char::to_lowercase).collect()
}

/// How many edits lie between two names, once they are folded. More than two counts as three.
pub fn edits(given: &str, known: &str) -> usize {
    // Most pairs are the same or far apart, which shows without folding them.
    let letters = |name: &str| name.bytes().filter(u8::is_ascii_alphanumeric).count();
    if given == known {
        return 0;
    }
    if given.is_ascii() && known.is_ascii() && letters(given).abs_diff(letters(known)) > 2 {
        return 3;
    }
    let (given, known) = (fold_name(given), fold_name(known));
    if given.chars().count().abs_diff(known.chars().count()) > 2 {
        return 3;
    }
    strsim::osa_distance(&given, &known).min(3)
}

/// How far a name may be misspelt in a message that is searched for a stop.
pub(crate) fn most_edits(name: &str) -> usize {
    if name.len() < 8 { 1 } else { 2 }
}

/// A time or a duration, which may be a fraction or digits in quotes.
pub fn milliseconds(value: &Value) -> Option<u64> {
    let from_text = || value.as_str()?.trim().parse().ok();
    // A delay is never cut short, so fractions are rounded up.
    let ms: f64 = value.as_f64().or_else(from_text)?.ceil();
    value.as_u64().or((0.0..u64::MAX as f64).contains(&ms).then_some(ms as u64))
}

/// Gives each known field its own spelling, and takes out the unknown ones, whose paths it notes.
pub(crate) fn respell(
    object: &mut Fields,
    shape: Shape,
    path: &str,
    ignored: &mut Vec<String>,
) -> Result<(), Rejection> {
    let fields = shape.fields();
    for (given, mut value) in mem::take(object) {
        let exact = fields.iter().find(|(name, _)| *name == given);
        let known = exact.or_else(|| fields.iter().find(|(name, _)| edits(&given, name) == 0));
        let is_trace = value.as_str().is_some_and(is_traceparent);
        let known = known.filter(|(_, kind)| is_trace || !matches!(kind, Trace));
        let at = || format!("{path}{}", excerpt(&given, 64));
        let invalid =
            |cause: &str| Rejection::new(ReasonCode::INVALID_MESSAGE, format!("{}: {cause}", at()));
        let Some(&(name, kind)) = known else {
            if let Some(objection) = shape.objection(&given, &value) {
                return Err(invalid(&objection));
            }
            if ignored.len() < MOST_IGNORED {
                ignored.push(at());
            }
            continue;
        };
        match kind {
            Plain | Guard | Trace => {}
            Time => value = milliseconds(&value).map_or(value, Value::from),
            // Serde would read a list as an object's fields in order.
            Guards(_) if value.is_array() && !matches!(name, "all" | "any") => {
                return Err(invalid("expected an object"));
            }
            Guards(shape) => respell_each(&mut value, shape, &at(), ignored)?,
            Steps => respell_each(&mut value, Shape::Step, &at(), ignored)?,
        }
        if object.get(name).is_some_and(|earlier| *earlier != value) {
            return Err(invalid(&format!("{name} is given twice, with different values")));
        }
        object.insert(name.to_owned(), value);
    }
    Ok(())
}

fn respell_each(
    value: &mut Value,
    shape: Shape,
    path: &str,
    ignored: &mut Vec<String>,
) -> Result<(), Rejection> {
    match value {
        Value::Object(object) => respell(object, shape, &format!("{path}."), ignored),
        Value::Array(items) => items.iter_mut().enumerate().try_for_each(|(index, item)| {
            if item.is_array() {
                let detail = format!("{path}.{index}: expected an object");
                return Err(Rejection::new(ReasonCode::INVALID_MESSAGE, detail));
            }
            respell_each(item, shape, &format!("{path}.{index}"), ignored)
        }),
        _ => Ok(()),
    }
}
