//! Turns the bridge's messages and the robot's journal into lines.

use a1_bridge::voice::Speech;
use a1_sim::{Activity, Deed, TaskRef};
use serde_json::{Value, json};

use crate::{
    format::DEFAULT_WORKFLOW,
    line::{Line, field, plain},
};

fn line<const N: usize>(words: [Option<String>; N], fields: Value) -> Line {
    let words = words.iter().flatten().flat_map(|words| words.split_whitespace());
    Line { words: words.map(str::to_owned).collect(), fields }
}

/// `None` for the context that follows every `hello` unasked.
pub(crate) fn upstream(message: &Value) -> Option<Line> {
    let text = |key| field(message, key).map(plain);
    let word = |word: &str| Some(word.to_owned());
    let fields = message.clone();
    Some(match message["type"].as_str() {
        Some("receipt") => line([text("status"), text("reason_code")], fields),
        Some("device_signal") => line([word("signal"), text("signal")], fields),
        Some("device_context") => line([text("request_id").and(word("context"))], fields),
        Some("task_event") => {
            let workflow = text("cloud_workflow_id").filter(|id| id != DEFAULT_WORKFLOW);
            let detail = text("reason_code").or(text("stage")).or(text("step_id"));
            let workflow = workflow.map(|id| id + ":");
            line([workflow, text("cloud_step_id"), text("eventName"), detail], fields)
        }
        _ => line([text("type")], fields),
    })
    .filter(|line| !line.words.is_empty())
}

pub(crate) fn speech(speech: &Speech) -> Line {
    match speech {
        Speech::Outcome(_, outcome) => line([Some(plain(&json!(outcome.status)))], json!(outcome)),
        Speech::Unprompted(outcome) => line([Some("unprompted".to_owned())], json!(outcome)),
    }
}

/// Adds the deed's line, if it has one. A departure and its arrival become one `went`.
pub(crate) fn add_deed(lines: &mut Vec<Line>, deed: &Deed) {
    let mut fields = json!(deed);
    let name = |key: &str| plain(&fields[key]);
    let (first, second) = match deed {
        // Another app's task was asked for by the scenario itself.
        Deed::Submitted { task, .. } if task.owner.cloud_workflow_id.is_none() => return,
        Deed::Submitted { task, params, run_at_ms } => {
            fields = if params.is_object() { params.clone() } else { json!({}) };
            fields["run_at_ms"] = json!(run_at_ms);
            (task.method.to_owned(), None)
        }
        Deed::CancelRequested { task } => ("cancel".to_owned(), Some(task.method.to_owned())),
        Deed::Departed { to, .. } => (name("did"), to.clone()),
        Deed::Arrived { at, .. } => {
            let departure = lines.pop_if(|last| last.fields["did"] == "departed");
            (departure.map_or(name("did"), |_| "went".to_owned()), Some(at.clone()))
        }
        Deed::Halted { at: place, .. } | Deed::Purifying { room: place, .. } => {
            (name("did"), Some(place.clone()))
        }
        Deed::Changed { what, .. } => (name("did"), Some(what.clone())),
        Deed::ActivityPaused { .. } => (name("activity"), Some("paused".to_owned())),
        Deed::ActivityResumed { .. } => (name("activity"), Some("resumed".to_owned())),
        Deed::ActivityEnded { activity, .. } if *activity != Activity::Movement => {
            (name("activity"), Some(name("cause")))
        }
        _ => return,
    };
    if let Deed::Submitted { task, .. } | Deed::CancelRequested { task } = deed {
        let TaskRef { owner, .. } = &**task;
        fields["workflow"] = json!(owner.cloud_workflow_id);
        fields["step"] = json!(owner.cloud_step_id);
    }
    lines.push(line([Some(first), second], fields));
}
