//! What the page shows, and what it makes of the plan in its editor.

use a1_bridge::contract::{Fields, ReasonCode, Rejection, StatusReport};
use a1_bridge::{Catalog, Room};
use serde::Serialize;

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
    status: Option<StatusReport>,
    goal: Option<GoalView>,
    timeline: Vec<Entry>,
    repeats: u64,
}

impl RobotView {
    /// Of the newest goal if `workflow_id` is absent. The timeline starts with the goal's plan.
    pub fn of(id: &str, robot: &Robot, workflow_id: Option<&str>) -> Self {
        let goal = workflow_id.map_or(robot.goals.last(), |id| robot.goal(id));
        let is_of_goal =
            |entry: &Entry| entry.workflow_id.as_deref() == goal.map(Goal::workflow_id);
        let is_its_plan =
            |entry: &Entry| is_of_goal(entry) && matches!(entry.record, Record::Sent(_));
        let start = robot.timeline.iter().position(is_of_goal);
        let start = start.filter(|start| is_its_plan(&robot.timeline[*start])).unwrap_or(0);
        let shown =
            robot.timeline.range(start..).filter(|it| is_of_goal(it) || it.workflow_id.is_none());
        let mut timeline: Vec<Entry> = shown.rev().take(SHOWN_ENTRIES).cloned().collect();
        timeline.reverse();
        Self {
            summary: RobotSummary::of(id, robot),
            context: robot.context.clone(),
            status: robot.status.clone(),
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
        Self {
            utterance: intent.as_ref().ok().and_then(|intent| intent.utterance.clone()),
            steps: steps.collect(),
            problem: refusal.map(Problem::from).or(intent.err()),
        }
    }
}

/// The fields of a plan file that are for the cloud alone.
pub(crate) fn intent_of(text: &str) -> Result<Intent, Problem> {
    let file = a1_bridge::contract::parse_json(text)?;
    if file.is_array() {
        return Ok(Intent::default());
    }
    serde_path_to_error::deserialize(file).map_err(|error| Problem {
        code: ReasonCode::INVALID_MESSAGE,
        detail: error.to_string().into(),
        step_id: None,
    })
}

/// The rooms of the robot's map, if it has told of one.
pub(crate) fn rooms_of(robot: &Robot) -> Option<Vec<Room>> {
    let rooms = robot.context.as_ref()?.get("map")?.get("rooms")?;
    serde_json::from_value(rooms.clone()).ok()
}
