//! Finds where a planner's step runs, and writes it as the robot reads it.

use a1_bridge::contract::{Fields, Rejection, fold_name};
use serde_json::{Value, json};

use super::StepNotes;
use super::answer::invalid;

/// Where a step runs.
pub(super) enum Route {
    Robot,
    /// An `SCH` step that acts, and does not say when.
    RobotAtNoTime,
    Wait,
    Cloud(StepNotes),
}

/// A step as the robot reads it.
pub(super) fn wire_step(place: usize, step: &Fields) -> Result<(Fields, Route), Rejection> {
    let mut step = step.clone();
    let id = ["id", "step_id", "cloud_step_id"]
        .map(|name| take(&mut step, name))
        .into_iter()
        .flatten()
        .next();
    let id = id.map_or_else(|| format!("s{}", place + 1), |id| plain(&id));
    let route = take(&mut step, "route").map(|route| plain(&route).trim().to_uppercase());
    let target = take(&mut step, "execution_target").map(|target| fold_name(&plain(&target)));
    // As a plan file writes a wait and a cloud step.
    let (route, target) = match step.get("task_type").is_some_and(|kind| kind == "cloud_step") {
        true if step.contains_key("delayMs") => (Some("SCH".to_owned()), target),
        true => (route, Some("cloud".to_owned())),
        false => (route, target),
    };
    if let Some(one @ Value::String(_)) = step.get_mut("depends_on") {
        *one = json!([one]);
    }
    step.insert("cloud_step_id".into(), id.clone().into());
    let acts =
        ["capability", "token_text", "taskMethod", "steps"].iter().any(|it| step.contains_key(*it));
    let refuse = |detail: &str| Err(invalid(detail).at_step(&id));
    match (route.as_deref(), target.as_deref()) {
        (Some(route), _) if route.starts_with("EXP") => {
            refuse("route: an experience is no route; give its steps, and desired_effects")
        }
        (Some("SCH"), _) if !acts => {
            let Some(delay) = take_delay(&mut step) else {
                return refuse("delayMs: an SCH step is a wait, and needs its length");
            };
            step.extend([("delayMs".into(), delay), ("task_type".into(), "cloud_step".into())]);
            Ok((step, Route::Wait))
        }
        (Some("SCH"), None | Some("device")) => {
            let delay = take_delay(&mut step);
            let is_timed =
                delay.is_some() || step.keys().any(|key| fold_name(key) == fold_name("run_at_ms"));
            step.extend(delay.map(|delay| ("delayMs".into(), delay)));
            Ok((step, if is_timed { Route::Robot } else { Route::RobotAtNoTime }))
        }
        (_, Some("device")) | (None | Some("ODL"), None) if acts => Ok((step, Route::Robot)),
        (_, Some("device")) | (None | Some("ODL"), None) => {
            refuse("capability: a step for the robot needs one, or a token_text")
        }
        _ if step.contains_key("capability") => {
            refuse("route: a step with a capability is ODL, on the device")
        }
        _ if take(&mut step, "delayMs").is_some_and(|delay| delay != 0) => {
            refuse("delayMs: a cloud step cannot wait; put an SCH step before it")
        }
        _ => {
            let mut arguments = take(&mut step, "params")
                .and_then(|it| it.as_object().cloned())
                .unwrap_or_default();
            arguments.extend(step.remove_entry("token_text"));
            step.insert("task_type".into(), "cloud_step".into());
            Ok((step, Route::Cloud(StepNotes { route, arguments, decides: Vec::new() })))
        }
    }
}

/// In any spelling.
fn take(step: &mut Fields, name: &str) -> Option<Value> {
    let given = step.keys().find(|given| fold_name(given) == fold_name(name))?.clone();
    step.remove(&given)
}

fn take_delay(step: &mut Fields) -> Option<Value> {
    let given = take(step, "delayMs").filter(|delay| *delay != 0 && !delay.is_null());
    given.or_else(|| wait_in(step.get("purpose")?.as_str()?).map(Value::from))
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// The robot team's planner gives a wait only as a purpose such as `wait 10 minutes`. Nothing looser
/// is read, since "7시 30분" is no wait of 30 minutes.
fn wait_in(purpose: &str) -> Option<u64> {
    let ["wait", count, unit] = purpose.split_whitespace().collect::<Vec<_>>()[..] else {
        return None;
    };
    let unit_ms = match unit.trim_end_matches('s') {
        "second" => 1000,
        "minute" => 60_000,
        "hour" => 3_600_000,
        _ => return None,
    };
    count.parse::<u64>().ok()?.checked_mul(unit_ms).filter(|ms| *ms > 0)
}
