//! The HTTP routes behind the page.

use std::sync::Arc;
use std::time::Duration;

use a1_bridge::Catalog;
use a1_bridge::contract::{CloudMessage, SpeakerPolicy};
use a1_bridge::runner::RecentDrop;
use a1_sim::{Happening, Snapshot};
use anyhow::Context;
use axum::Json;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use serde::{Deserialize, Serialize};

use crate::cloud::{Intent, Robot};
use crate::view::{Draft, RobotSummary, RobotView, intent_of, plan_file, rooms_of};
use crate::{Cloud, SimulatedRobot, now_ms, page};

/// The device id of the console's own robot.
pub(crate) const SIMULATED_ID: &str = "a1-sim";
const LINK_OUTAGE: Duration = Duration::from_secs(3);

pub(crate) struct Console {
    pub cloud: Cloud,
    pub simulated: Option<SimulatedRobot>,
    pub speed: f64,
    pub catalog: Arc<Catalog>,
    pub bridge_url: String,
}

impl Console {
    fn simulated(&self, id: &str) -> anyhow::Result<&SimulatedRobot> {
        let robot = self.simulated.as_ref().filter(|_| id == SIMULATED_ID);
        robot.with_context(|| format!("robot: {id:?} is not this console's simulator"))
    }

    fn update<T>(&self, id: &str, change: impl FnOnce(&mut Robot) -> T) -> anyhow::Result<T> {
        self.cloud
            .read(id, |_| ())
            .with_context(|| format!("robot: {id:?} has never connected"))?;
        Ok(self.cloud.update(id, change))
    }
}

pub(crate) fn routes(console: Arc<Console>) -> axum::Router {
    axum::Router::new()
        .route("/api/state", get(state))
        .route("/api/robots", get(robots))
        .route("/api/examples", get(async || Json(page::examples())))
        .route("/api/preview", post(preview))
        .route("/api/plan", post(plan))
        .route("/api/command", post(command))
        .route("/api/dismiss", post(dismiss))
        .route("/api/happening", post(happening))
        .route("/api/drop-link", post(drop_link))
        .route("/api/restart-bridge", post(restart_bridge))
        .with_state(console)
}

type Shared = State<Arc<Console>>;
type Answer<T> = Result<Json<T>, Refusal>;

struct Refusal(anyhow::Error);

impl<E: Into<anyhow::Error>> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (StatusCode::BAD_REQUEST, format!("{:#}", self.0)).into_response()
    }
}

#[derive(Deserialize)]
struct Choice {
    robot: Option<String>,
    workflow: Option<String>,
}

#[derive(Serialize)]
struct PageState {
    bridge_url: String,
    speed: f64,
    robots: Vec<String>,
    robot: Option<RobotView>,
    sim: Option<Snapshot>,
    drops: Vec<RecentDrop>,
}

/// Only a robot that someone watches is asked for its context and status.
async fn state(State(console): Shared, Query(choice): Query<Choice>) -> Json<PageState> {
    let robots = console.cloud.read_all(|id, _| id.to_owned());
    let id = choice.robot.filter(|id| robots.contains(id)).or(robots.first().cloned());
    let id = id.unwrap_or_default();
    let view = |robot: &mut Robot| {
        robot.refresh(now_ms());
        RobotView::of(&id, robot, choice.workflow.as_deref(), now_ms())
    };
    let (mut sim, mut drops) = (None, Vec::new());
    if let Ok(simulated) = console.simulated(&id) {
        let status = simulated.bridge().await.status().await;
        drops.extend(status.into_iter().flat_map(|status| status.overview.recent_drops));
        sim = Some(Snapshot { tasks: Vec::new(), ..simulated.simulator().snapshot() });
    }
    let robot = console.update(&id, view).ok();
    let (bridge_url, speed) = (console.bridge_url.clone(), console.speed);
    Json(PageState { bridge_url, speed, robots, robot, sim, drops })
}

async fn robots(State(console): Shared) -> Json<Vec<RobotSummary>> {
    Json(console.cloud.read_all(RobotSummary::of))
}

#[derive(Deserialize)]
struct PreviewRequest {
    robot: Option<String>,
    text: String,
    speaker_policy: Option<SpeakerPolicy>,
}

async fn preview(State(console): Shared, Json(request): Json<PreviewRequest>) -> Json<Draft> {
    let rooms = request.robot.and_then(|id| console.cloud.read(&id, rooms_of)?);
    let text = plan_file(&request.text, request.speaker_policy.as_ref());
    Json(Draft::of(&text, &console.catalog, rooms.as_deref()))
}

#[derive(Deserialize)]
struct PlanRequest {
    robot: String,
    /// A plan file.
    text: String,
    /// The workflow to extend or replan, whatever the text names.
    workflow: Option<String>,
    #[serde(default)]
    replan: bool,
    speaker_policy: Option<SpeakerPolicy>,
}

#[derive(Serialize)]
struct PlanSent {
    workflow_id: Option<String>,
}

/// A plan that admission would refuse is sent too, so that its receipt can be seen.
async fn plan(State(console): Shared, Json(request): Json<PlanRequest>) -> Answer<PlanSent> {
    // A bridge remembers ids for longer than a console runs.
    let unique = format!("{:x}", now_ms());
    let text = plan_file(&request.text, request.speaker_policy.as_ref());
    let mut plan = a1_bridge::plan_message(&text, &format!("wf_{unique}"))?;
    let intent = intent_of(&text)?;
    if request.workflow.is_some() {
        plan.device_task_requests.iter_mut().for_each(|step| step.cloud_workflow_id = None);
        plan.cloud_workflow_id = request.workflow;
    }
    if request.replan {
        (plan.replan, plan.plan_id) = (true, Some(format!("plan_{unique}")));
    }
    let workflow_id = plan.workflow_id().map(str::to_owned);
    let message = CloudMessage::DeviceTaskRequests(Box::new(plan));
    console.update(&request.robot, |robot| robot.send(message, intent, now_ms()))?;
    Ok(Json(PlanSent { workflow_id }))
}

#[derive(Deserialize)]
struct CommandRequest {
    robot: String,
    message: CloudMessage,
}

async fn command(State(console): Shared, Json(request): Json<CommandRequest>) -> Answer<String> {
    let send = |robot: &mut Robot| robot.send(request.message, Intent::default(), now_ms());
    Ok(Json(console.update(&request.robot, send)?))
}

#[derive(Deserialize)]
struct DismissRequest {
    robot: String,
    workflow: String,
}

async fn dismiss(State(console): Shared, Json(request): Json<DismissRequest>) -> Answer<()> {
    Ok(Json(console.update(&request.robot, |robot| robot.dismiss_decision(&request.workflow))?))
}

#[derive(Deserialize)]
struct HappeningRequest {
    robot: String,
    happening: Happening,
}

async fn happening(State(console): Shared, Json(request): Json<HappeningRequest>) -> Answer<()> {
    Ok(Json(console.simulated(&request.robot)?.simulator().inject(request.happening)?))
}

#[derive(Deserialize)]
struct RobotRequest {
    robot: String,
}

async fn drop_link(State(console): Shared, Json(request): Json<RobotRequest>) -> Json<()> {
    console.cloud.drop_link(&request.robot, LINK_OUTAGE);
    Json(())
}

async fn restart_bridge(State(console): Shared, Json(request): Json<RobotRequest>) -> Answer<()> {
    // A task of its own, or a page that closed halfway would leave the bridge stopped.
    let restart = async move { console.simulated(&request.robot)?.restart_bridge().await };
    Ok(Json(tokio::spawn(restart).await??))
}
