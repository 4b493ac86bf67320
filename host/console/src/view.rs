//! What the page shows, and what it makes of the plan in its editor.

use a1_bridge::contract::{Fields, ReasonCode, Rejection, SpeakerPolicy, StatusReport, parse_json};
use a1_bridge::{Catalog, Room};
use serde::Serialize;
use serde_json::json;

use crate::cloud::{Entry, Goal, GoalState, GoalView, Intent, Record, Robot, StepView};

const SHOWN_ENTRIES: usize = 300;

/// A robot in a list.
#[derive(Serialize)]
pub(crate) struct RobotSummary {
    id: String,
    connected_at_ms: Option<u64>,
    goals: Vec<GoalSummary>,
}

#[derive(Serialize)]
struct GoalSummary {
    id: String,
    state: GoalState,
}

impl RobotSummary {
    pub fn of(id: &str, robot: &Robot) -> Self {
        let summary =
            |goal: &Goal| GoalSummary { id: goal.workflow_id().into(), state: goal.state() };
        let goals = robot.goals.iter().map(summary).collect();
        Self { id: id.to_owned(), connected_at_ms: robot.connected_at_ms, goals }
    }
}

/// A robot, with one of its goals in full.
#[derive(Serialize)]
pub(crate) struct RobotView {
    #[serde(flatten)]
    summary: RobotSummary,
    context: Option<Fields>,
    /// Since it arrived.
    context_age_ms: Option<u64>,
    status: Option<StatusReport>,
    status_age_ms: Option<u64>,
    goal: Option<GoalView>,
    timeline: Vec<Entry>,
    repeats: u64,
}

impl RobotView {
    /// Of the newest goal if `workflow_id` is absent. The timeline starts with the goal's plan.
    pub fn of(id: &str, robot: &Robot, workflow_id: Option<&str>, now_ms: u64) -> Self {
        let goal = workflow_id.map_or(robot.goals.last(), |id| robot.goal(id));
        let is_of_goal =
            |entry: &Entry| entry.workflow_id.as_deref() == goal.map(Goal::workflow_id);
        let is_its_plan = |entry: &Entry| {
            is_of_goal(entry) && matches!(entry.record, Record::Sent(_) | Record::Queued(_))
        };
        let start = robot.timeline.iter().position(is_of_goal);
        let start = start.filter(|start| is_its_plan(&robot.timeline[*start])).unwrap_or(0);
        let shown =
            robot.timeline.range(start..).filter(|it| is_of_goal(it) || it.workflow_id.is_none());
        let mut timeline: Vec<Entry> = shown.rev().take(SHOWN_ENTRIES).cloned().collect();
        timeline.reverse();
        Self {
            summary: RobotSummary::of(id, robot),
            context: robot.context.clone(),
            context_age_ms: robot.context_at_ms.map(|at| now_ms.saturating_sub(at)),
            status: robot.status.clone(),
            status_age_ms: robot.status_at_ms.map(|at| now_ms.saturating_sub(at)),
            goal: goal.map(Goal::view),
            timeline,
            repeats: robot.repeats,
        }
    }
}

/// A plan that has not been sent.
#[derive(Serialize)]
pub(crate) struct Draft {
    utterance: Option<String>,
    steps: Vec<StepView>,
    problem: Option<Problem>,
}

#[derive(Debug, Serialize, thiserror::Error)]
#[error("{code}: {detail}")]
pub(crate) struct Problem {
    code: ReasonCode,
    detail: Box<str>,
    step_id: Option<Box<str>>,
}

impl From<Rejection> for Problem {
    fn from(Rejection { code, detail, step_id, .. }: Rejection) -> Self {
        Self { code, detail, step_id }
    }
}

impl Draft {
    pub fn of(text: &str, catalog: &Catalog, rooms: Option<&[Room]>) -> Self {
        let plan = a1_bridge::plan_message(text, "draft").unwrap_or_default();
        let main = plan.device_task_requests.iter().map(|step| StepView::planned(step, false));
        let steps = main.chain(plan.compensation.iter().map(|step| StepView::planned(step, true)));
        let intent = intent_of(text);
        let refusal = a1_bridge::preview(text, catalog, rooms).err();
        let stray = intent.as_ref().ok().and_then(|intent| intent.check(&plan).err());
        Self {
            utterance: intent.as_ref().ok().and_then(|intent| intent.utterance.clone()),
            steps: steps.collect(),
            problem: refusal.map(Problem::from).or(intent.err()).or(stray.map(Problem::from)),
        }
    }
}

/// The editor's text as a whole plan file, with the chosen speaker.
///
/// The text may be only steps, or only `step_results`. Any other is left for admission to refuse.
pub(crate) fn plan_file(text: &str, speaker: Option<&SpeakerPolicy>) -> String {
    let Ok(mut file) = parse_json(text) else { return text.to_owned() };
    if file.is_array() {
        file = json!({"device_task_requests": file});
    }
    if let Some(fields) = file.as_object_mut() {
        if fields.contains_key("step_results") {
            fields.entry("device_task_requests").or_insert(json!([]));
        }
        fields.extend(speaker.map(|policy| ("speaker_policy".to_owned(), json!(policy))));
    }
    file.to_string()
}

/// The fields of a plan file that are for the cloud alone.
pub(crate) fn intent_of(text: &str) -> Result<Intent, Problem> {
    serde_path_to_error::deserialize(parse_json(text)?).map_err(|error| Problem {
        code: ReasonCode::INVALID_MESSAGE,
        detail: error.to_string().into(),
        step_id: None,
    })
}

/// The rooms of the robot's map, if it has told of one.
pub(crate) fn rooms_of(robot: &Robot) -> Option<Vec<Room>> {
    a1_cloud::rooms_in(robot.context.as_ref()?)
}
