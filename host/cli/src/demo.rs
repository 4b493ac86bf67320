//! `demo`: a cloud, a bridge and the simulator in one process, over a real WebSocket.

use std::io::{Write, stdout};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use a1_bridge::contract::{
    CloudMessage, Control, EventName, Plan, ReceiptStatus, TaskEvent, Upstream,
};
use a1_bridge::{Preview, plan_message, preview};
use a1_console::{Cloud, Listening, RobotSetup, SimulatedRobot, Uplink};
use a1_sim::Home;
use anyhow::{Context, bail};
use serde_json::json;

use crate::{check, files};

const WALKTHROUGH: &str = include_str!("../../../examples/plans/walkthrough-2.json");
const DEVICE: &str = "a1-demo";
/// How long a held workflow is given to go on by itself, before the demo's cloud cancels it.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
#[command(
    after_help = "Exits with 0 if the plan completes. The demo's cloud answers each cloud_step with an empty
result, and cancels a workflow that asks for a decision. A plan's own delays pass in real time.

Examples:
  a1-bridge demo
  a1-bridge demo examples/plans/walkthrough-4.json --block 안방"
)]
pub struct Args {
    /// The plan; without one: go to 거실, clean it, go to 안방
    #[arg(value_name = "PLAN.json")]
    plan: Option<PathBuf>,
    /// How many times as fast as a real robot
    #[arg(long, value_name = "N", default_value_t = 100.0)]
    speed: f64,
    /// A home file, instead of the four default rooms
    #[arg(long, value_name = "FILE")]
    home: Option<PathBuf>,
    /// Block the way into this room
    #[arg(long, value_name = "ROOM")]
    block: Vec<String>,
    /// A site catalog
    #[arg(long, value_name = "FILE")]
    catalog: Option<PathBuf>,
    /// Print each message that the cloud receives, as JSON lines
    #[arg(long)]
    json: bool,
}

pub async fn run(args: Args) -> anyhow::Result<bool> {
    let text = args.plan.as_deref().map_or_else(|| Ok(WALKTHROUGH.to_owned()), files::read_plan)?;
    let name = || {
        args.plan
            .as_ref()
            .map_or_else(|| "the built-in plan".to_owned(), |it| it.display().to_string())
    };
    let mut home = Home::load_or_default(args.home.as_deref())?;
    home.at_start
        .extend(args.block.iter().map(|room| a1_sim::Happening::BlockPath { room: room.clone() }));
    let catalog = files::load_catalog(args.catalog.as_deref())?;
    let plan = plan_message(&text, "wf_demo").with_context(name)?;
    let steps = preview(&text, &catalog, Some(&files::rooms_of(&home))).with_context(name)?;
    check::warn_of_ignored_fields(&text, &name());

    let cloud = Cloud::in_memory(catalog)?;
    let server = Listening::on_loopback(&cloud, 0)?;
    let uplink = Uplink { url: server.bridge_url(), ..Uplink::default() };
    if !args.json {
        writeln!(
            stdout(),
            "cloud {} ⇄ bridge ⇄ simulated robot at {}× speed\n",
            uplink.url,
            args.speed
        )?;
    }
    let show = Show { steps, is_json: args.json, started: Instant::now() };
    let playing = play(&cloud, plan, &show);
    let (speed, catalog) = (args.speed, args.catalog.clone());
    let setup = RobotSetup { uplink, home, speed, catalog, state_dir: None, turn_timeout_ms: None };
    let robot = SimulatedRobot::start(DEVICE, setup).await?;
    let outcome = tokio::select! {
        outcome = playing => outcome.with_context(name),
        _ = tokio::signal::ctrl_c() => Ok(false),
    };
    robot.stop().await;
    outcome
}

async fn play(cloud: &Cloud, plan: Plan, show: &Show) -> anyhow::Result<bool> {
    let id = plan.workflow_id().unwrap_or_default().to_owned();
    let has_steps = !plan.device_task_requests.is_empty();
    let (mut plan, mut heard, mut is_held) = (Some(plan), cloud.subscribe(), false);
    loop {
        let Ok(next) =
            tokio::time::timeout(if is_held { PATIENCE } else { Duration::MAX }, heard.recv())
                .await
        else {
            let cancel =
                Control { cloud_workflow_id: id.clone(), compensate: true, ..Control::default() };
            cloud.send(DEVICE, CloudMessage::CancelWorkflow(cancel))?;
            is_held = false;
            continue;
        };
        let message = next.context("the demo's cloud has stopped")?.message;
        show.message(&message)?;
        match message {
            Upstream::DeviceContext(_) => {
                if let Some(plan) = plan.take() {
                    cloud.send(DEVICE, CloudMessage::DeviceTaskRequests(plan.into()))?;
                }
            }
            Upstream::Receipt(receipt) if receipt.status == ReceiptStatus::Rejected => {
                bail!(
                    "{}: {}",
                    receipt.reason_code.map(|it| it.to_string()).unwrap_or_default(),
                    receipt.detail.unwrap_or_default()
                )
            }
            Upstream::Receipt(_) if !has_steps => return Ok(true),
            Upstream::TaskEvent(event) if event.name.ends_workflow() => {
                return Ok(event.name == EventName::WorkflowCompleted);
            }
            Upstream::TaskEvent(event) => {
                is_held =
                    event.requires_cloud_decision || (is_held && event.name != EventName::Resumed);
                let is_ours = event.name == EventName::Started
                    && show.step(&event).is_some_and(|it| it.call.is_none());
                if let Some(step) = event.cloud_step_id.filter(|_| is_ours) {
                    let answer = Plan {
                        cloud_workflow_id: Some(id.clone()),
                        step_results: [(step, json!({}))].into(),
                        ..Plan::default()
                    };
                    cloud.send(DEVICE, CloudMessage::DeviceTaskRequests(answer.into()))?;
                }
            }
            _ => {}
        }
    }
}

struct Show {
    steps: Preview,
    is_json: bool,
    started: Instant,
}

impl Show {
    fn step(&self, event: &TaskEvent) -> Option<&a1_bridge::PreviewStep> {
        self.steps.steps.iter().find(|it| Some(&it.cloud_step_id) == event.cloud_step_id.as_ref())
    }

    fn message(&self, message: &Upstream) -> std::io::Result<()> {
        let (subject, what, details) = match message {
            _ if self.is_json => return writeln!(stdout(), "{}", message.to_json()),
            Upstream::Hello(hello) => (
                hello.device_id.clone(),
                "hello".to_owned(),
                format!("{} capabilities", hello.capabilities.len()),
            ),
            Upstream::Receipt(it) => (
                it.cloud_workflow_id.clone().unwrap_or_default(),
                it.status.to_string(),
                String::new(),
            ),
            Upstream::DeviceSignal(it) => (DEVICE.to_owned(), it.signal.to_string(), String::new()),
            Upstream::TaskEvent(it) => (
                it.cloud_step_id.as_ref().unwrap_or(&it.cloud_workflow_id).clone(),
                it.name.to_string(),
                self.details(it),
            ),
            Upstream::DeviceContext(_)
            | Upstream::Status(_)
            | Upstream::Turn(_)
            | Upstream::Recording(_) => return Ok(()),
        };
        let width = self
            .steps
            .steps
            .iter()
            .map(|it| it.cloud_step_id.len())
            .fold(self.steps.cloud_workflow_id.len().max(DEVICE.len()), usize::max);
        let line = format!(
            "{:5.1} s  {subject:width$}  {what:19}  {details}",
            self.started.elapsed().as_secs_f64()
        );
        writeln!(stdout(), "{}", line.trim_end())
    }

    fn details(&self, event: &TaskEvent) -> String {
        let parts = [
            self.step(event).filter(|_| event.name == EventName::Started).map(check::action),
            event.stage.clone().or(event.step_id.clone()),
            event.evidence.map(|it| format!("evidence: {it}")),
            event.result.as_ref().filter(|it| !it.is_empty()).map(|it| json!(it).to_string()),
            event
                .failure_reason
                .as_ref()
                .map(|it| format!("{} “{}”", it.raw_reason_code, it.user_message)),
            event.requires_cloud_decision.then(|| "(the cloud must decide)".to_owned()),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join("  ")
    }
}
