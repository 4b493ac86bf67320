//! What the page shows of robots and runs.

use a1_bridge::contract::{CloudMessage, Fields, StatusReport};
use a1_cloud::{GoalView, StepView};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::cloud::{Exchange, Received, Robot};
use crate::record::{Entry, Origin, Record, RunSummary};

const LISTED_RUNS: u32 = 200;
pub const SHOWN_ENTRIES: u32 = 300;

/// A robot in a list.
#[derive(Serialize)]
pub struct RobotSummary {
    id: String,
    connected_at_ms: Option<u64>,
    is_busy: bool,
}

impl RobotSummary {
    pub fn of(id: &str, robot: &Robot, live: Vec<RunSummary>) -> Self {
        let is_busy =
            live.iter().any(|run| !run.is_scheduled) || robot.is_seen_busy(crate::now_ms());
        Self { id: id.to_owned(), connected_at_ms: robot.connected_at_ms, is_busy }
    }
}

#[derive(Serialize)]
pub struct RobotView {
    connected_at_ms: Option<u64>,
    namesake_at_ms: Option<u64>,
    /// Absent if it has never connected.
    capabilities: Option<Vec<String>>,
    /// The names on its map.
    rooms: Vec<String>,
    context: Option<Received<Fields>>,
    status: Option<Received<StatusReport>>,
    /// Newest first.
    runs: Vec<RunSummary>,
    /// Those that are open or have left something running, oldest first.
    live: Vec<RunSummary>,
    /// What belongs to no run, if no run is shown.
    timeline: Vec<Entry>,
    repeats: u64,
}

impl RobotView {
    pub fn of(exchange: &Exchange<'_>, has_timeline: bool) -> anyhow::Result<Self> {
        let Exchange { id, robot, record, .. } = exchange;
        let offers = robot.hello.as_ref().map(|hello| hello.capabilities.iter());
        Ok(Self {
            connected_at_ms: robot.connected_at_ms,
            namesake_at_ms: robot.namesake_at_ms,
            capabilities: offers.map(|offers| offers.map(|it| it.name.clone()).collect()),
            rooms: robot.rooms().into_iter().flatten().map(|room| room.name).collect(),
            context: robot.context.clone(),
            status: robot.status.clone(),
            runs: record.newest_runs(id, LISTED_RUNS)?,
            live: exchange.live_runs()?,
            timeline: record.timeline(id, None, if has_timeline { SHOWN_ENTRIES } else { 0 })?,
            repeats: robot.repeats,
        })
    }
}

/// A run in full. It is also what a saved file holds.
#[derive(Serialize, Deserialize)]
pub struct RunView {
    pub robot: String,
    pub summary: RunSummary,
    /// The first plan, to run again.
    pub plan: Option<Value>,
    pub goal: GoalView,
    /// The commands that have no receipt.
    pub unanswered: Vec<CloudMessage>,
    /// The steps of those commands.
    pub unanswered_steps: Vec<StepView>,
    /// The ids of the steps that trying again would run.
    pub remainder: Vec<String>,
    /// Oldest first.
    pub timeline: Vec<Entry>,
}

impl RunView {
    pub fn of(
        record: &Record,
        robot: &str,
        workflow: &str,
        entries: u32,
    ) -> anyhow::Result<Option<Self>> {
        let Some(run) = record.run(robot, workflow)? else { return Ok(None) };
        let steps = |message: &CloudMessage| match message {
            CloudMessage::DeviceTaskRequests(plan) => StepView::of_plan(plan),
            _ => Vec::new(),
        };
        Ok(Some(Self {
            robot: robot.to_owned(),
            summary: run.summary(),
            goal: run.supervised.goal.view(),
            unanswered: run.supervised.goal.unanswered().cloned().collect(),
            unanswered_steps: run.supervised.goal.unanswered().flat_map(steps).collect(),
            remainder: run
                .supervised
                .goal
                .remainder()
                .iter()
                .filter_map(|it| Some(it.id()?.to_owned()))
                .collect(),
            timeline: record.timeline(robot, Some(workflow), entries)?,
            plan: match run.origin {
                Origin::Plan { file, .. } => Some(file),
                Origin::Stop | Origin::Elsewhere => None,
            },
        }))
    }
}
