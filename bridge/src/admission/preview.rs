//! Admission without a robot: the calls that a plan would make.

use serde::Serialize;
use serde_json::{Value, json};

use super::{Draft, Graph, Op, StepSpec, check_form, check_rooms, link};
use crate::catalog::Catalog;
use crate::context::Room;
use crate::contract::{
    CallArgs, CloudMessage, Decoded, Plan, ReasonCode, Rejection, decode_noting, parse_json,
};

/// The planner writes these for its own use.
const PLANNER_FIELDS: [&str; 5] =
    ["route", "speaker_confidence", "reason", "utterance", "desired_effects"];

/// An admitted plan.
#[derive(Debug, Serialize)]
pub struct Preview {
    /// The plan's, or the one made up for it.
    pub cloud_workflow_id: String,
    /// Each step after those it waits for; compensation last.
    pub steps: Vec<PreviewStep>,
}

/// An admitted step.
#[derive(Debug, Serialize)]
pub struct PreviewStep {
    /// Its id.
    pub cloud_step_id: String,
    /// The steps that it waits for.
    pub depends_on: Vec<String>,
    /// How long it waits after them.
    pub delay_ms: u64,
    /// Whether a condition may skip it.
    pub conditional: bool,
    /// Whether it is compensation.
    pub compensation: bool,
    /// The call; absent for the cloud's own steps and for waits.
    pub call: Option<CallArgs>,
}

/// Reads a plan file: a `device_task_requests` message, or a bare array of steps.
pub fn plan_message(text: &str, fallback_id: &str) -> Result<Plan, Rejection> {
    read_plan(text, fallback_id, &mut Vec::new())
}

/// The paths of the fields in a plan file that the bridge ignores, and that may be mistakes.
pub fn ignored_fields(text: &str) -> Vec<String> {
    let mut ignored = Vec::new();
    let _ = read_plan(text, "", &mut ignored);
    ignored.retain(|path| !PLANNER_FIELDS.iter().any(|it| path.rsplit('.').next() == Some(it)));
    ignored
}

fn read_plan(text: &str, fallback_id: &str, ignored: &mut Vec<String>) -> Result<Plan, Rejection> {
    let decoded = match parse_json(text)? {
        steps @ Value::Array(_) => {
            decode_noting(&json!({"device_task_requests": steps}).to_string(), ignored)
        }
        _ => decode_noting(text, ignored),
    };
    match decoded {
        Decoded::Message(CloudMessage::DeviceTaskRequests(mut plan)) => {
            plan.cloud_workflow_id = Some(plan.workflow_id().unwrap_or(fallback_id).to_owned());
            Ok(*plan)
        }
        Decoded::Unreadable { rejection, .. } => Err(rejection),
        _ => Err(Rejection::new(
            ReasonCode::INVALID_MESSAGE,
            "expected a device_task_requests message or an array of steps",
        )),
    }
}

/// Admits a plan file as a new workflow. Rooms are checked if they are given.
pub fn preview(
    text: &str,
    catalog: &Catalog,
    rooms: Option<&[Room]>,
) -> Result<Preview, Rejection> {
    let plan = plan_message(text, "wf_check")?;
    let checked = check_form(&plan, catalog, rooms)?;
    let mut drafts = checked.steps;
    for id in checked.results.keys() {
        if drafts.iter().all(|draft| draft.spec.id != *id) {
            drafts.push(Draft::cloud_result(id));
        }
    }
    drafts.extend(checked.compensation);
    link(&[], &mut drafts)?;
    check_rooms(drafts.iter().map(|it| &it.spec), rooms)?;
    drafts.iter().try_for_each(|draft| draft.check_authority(false))?;

    let cloud_workflow_id = plan.workflow_id().unwrap_or_default().to_owned();
    let graph = Graph(drafts.iter().map(|it| Some(&it.spec)).collect());
    let step = |at: usize| {
        let spec: &StepSpec = &drafts[at].spec;
        let mut ops: Vec<Op> = spec.ops().cloned().collect();
        for Op { params, inputs, .. } in &mut ops {
            params.extend(inputs.iter().map(|(name, (step, field))| {
                (name.clone(), json!({"from": format!("{step}.{field}")}))
            }));
        }
        graph.decide_until(at, &mut ops);
        let mut submission = spec.submission(&ops, rooms);
        submission.cloud_workflow_id.clone_from(&cloud_workflow_id);
        PreviewStep {
            cloud_step_id: spec.id.clone(),
            depends_on: spec.links.iter().map(|link| drafts[link.step].spec.id.clone()).collect(),
            delay_ms: spec.delay_ms,
            conditional: spec.condition.is_some(),
            compensation: spec.is_compensation,
            call: spec.is_on_device().then(|| submission.into()),
        }
    };
    let mut steps: Vec<_> = graph.order()?.into_iter().map(step).collect();
    steps.sort_by_key(|step| step.compensation);
    Ok(Preview { cloud_workflow_id, steps })
}
