//! Everything that a page draws, for the robot and the run in its address.

use a1_bridge::runner::RecentDrop;
use a1_sim::Snapshot;
use axum::Json;
use axum::extract::{Query, State};
use serde::{Deserialize, Serialize};

use super::conversation::Conversation;
use super::{Answer, RobotId, Shared, files};
use crate::view::{RobotSummary, RobotView, RunView, SHOWN_ENTRIES};
use crate::{now_ms, resident};

#[derive(Deserialize)]
pub struct Address {
    robot: Option<RobotId>,
    workflow: Option<String>,
    /// A run that was opened from a file.
    file: Option<String>,
}

#[derive(Default, Serialize)]
pub struct PageState {
    now_ms: u64,
    bridge_url: String,
    speed: f64,
    storage_error: Option<String>,
    resident: Option<&'static str>,
    robots: Vec<RobotSummary>,
    robot: Option<RobotView>,
    conversation: Option<Conversation>,
    run: Option<RunView>,
    /// If the run is from a file.
    saved_at_ms: Option<u64>,
    /// The run's timeline has more than is shown.
    has_earlier_entries: bool,
    sim: Option<Snapshot>,
    drops: Vec<RecentDrop>,
}

/// Only a robot that someone watches is asked for its context and status.
pub async fn page(State(console): Shared, Query(address): Query<Address>) -> Answer<PageState> {
    let cloud = &console.cloud;
    let mut state = PageState {
        bridge_url: console.bridge_url.clone(),
        speed: console.speed,
        storage_error: cloud.storage_error(),
        resident: console.resident.as_ref().map(|_| resident::ID),
        ..PageState::default()
    };
    if let Some(resident) = address.robot.as_ref().and_then(|robot| console.resident(robot)) {
        let status = resident.robot().bridge().await.status().await;
        state.drops.extend(status.into_iter().flat_map(|status| status.overview.recent_drops));
        state.sim = Some(Snapshot { tasks: Vec::new(), ..resident.robot().simulator().snapshot() });
    }
    if let Some(name) = &address.file {
        let saved = cloud.read(|record| files::opened(record, name))?;
        (state.saved_at_ms, state.run) = saved.map(|it| (it.saved_at_ms, it.run)).unzip();
    } else if let Some((RobotId(robot), workflow)) = address.robot.as_ref().zip(address.workflow) {
        state.run =
            cloud.read(|record| RunView::of(record, robot, &workflow, SHOWN_ENTRIES + 1))?;
    }
    if let Some(run) = &mut state.run {
        let excess = run.timeline.len().saturating_sub(SHOWN_ENTRIES as usize);
        run.timeline.drain(..excess);
        state.has_earlier_entries = excess > 0;
    }
    if let Some(RobotId(id)) = address.robot.filter(|robot| cloud.knows(&robot.0)) {
        state.conversation = Some(Conversation::of(&console, &id)?);
        state.robot = Some(cloud.exchange(&id, |it| {
            it.ask();
            RobotView::of(it, state.run.is_none())
        })?);
    }
    state.robots = cloud.read_robots(RobotSummary::of)?;
    state.now_ms = now_ms();
    Ok(Json(state))
}
