//! `a1-bridge sim --fleet`: many simulated robots, each with a real bridge, to load a cloud.

use std::io::{Write, stdout};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use clap::builder::ArgPredicate;

use crate::{RobotSetup, SimulatedRobot, Uplink, until_interrupted};

/// A store's three, the simulator's listener, both ends of its socket, the link, and one spare.
const FILES_PER_ROBOT: u64 = 8;
const OTHER_FILES: u64 = 64;
const REPORT_EVERY: Duration = Duration::from_secs(1);

/// The options of `sim`: those of one simulator, and those that make it a fleet.
#[derive(Debug, clap::Args)]
#[group(skip)]
// A fleet takes no --listen, but that field cannot stay empty.
#[command(mut_arg("listen", |listen| listen
    .required(false)
    .required_unless_present("fleet")
    .default_value_if("fleet", ArgPredicate::IsPresent, "tcp:127.0.0.1:0")))]
pub struct Args {
    #[command(flatten)]
    pub sim: a1_sim::Args,
    /// Instead of listening, run N robots, each with its own bridge
    #[arg(long, value_name = "N", requires = "cloud", conflicts_with_all = ["listen", "json"])]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=9999))]
    pub fleet: Option<u32>,
    /// Where the fleet's bridges connect, as a1-0001, a1-0002 and so on
    #[arg(long, value_name = "URL", requires = "fleet")]
    pub cloud: Option<String>,
    /// The token that each of them shows
    #[arg(long, value_name = "FILE", requires = "fleet")]
    pub token_file: Option<PathBuf>,
    /// The certificate authority to trust for wss://
    #[arg(long, value_name = "FILE", requires = "fleet")]
    pub ca_file: Option<PathBuf>,
    /// A site catalog for the fleet's bridges
    #[arg(long, value_name = "FILE", requires = "fleet")]
    pub catalog: Option<PathBuf>,
}

/// Runs a fleet, or without `--fleet` one simulator, until the process is interrupted.
pub async fn run(args: Args) -> anyhow::Result<()> {
    let Args { sim, fleet, cloud, token_file, ca_file, catalog } = args;
    let Some((count, url)) = fleet.zip(cloud) else { return a1_sim::run(sim).await };
    let home = sim.load_home()?;
    let needed = u64::from(count) * FILES_PER_ROBOT + OTHER_FILES;
    let allowed = rlimit::increase_nofile_limit(needed)?;
    ensure!(
        allowed >= needed,
        "--fleet {count}: needs {needed} open files; the limit is {allowed}"
    );
    let uplink = Uplink { url, token_file, ca_file };
    let setup = RobotSetup {
        uplink,
        home,
        speed: sim.speed,
        catalog,
        state_dir: None,
        turn_timeout_ms: None,
    };

    let mut robots = Vec::new();
    let work = async {
        let started = Instant::now();
        for number in 1..=count {
            let id = format!("a1-{number:04}");
            let robot = SimulatedRobot::start(&id, setup.clone()).await;
            robots.push(robot.with_context(|| format!("cannot start {id}"))?);
            tokio::task::yield_now().await;
        }
        report_changes(&robots, started).await
    };
    let outcome = tokio::select! {
        biased;
        outcome = until_interrupted() => Ok(outcome?),
        outcome = work => outcome,
    };
    futures::future::join_all(robots.iter().map(SimulatedRobot::stop)).await;
    outcome
}

async fn report_changes(robots: &[SimulatedRobot], started: Instant) -> anyhow::Result<()> {
    let mut last = String::new();
    loop {
        let ask = async |robot: &SimulatedRobot| robot.bridge().await.status().await;
        let statuses = futures::future::join_all(robots.iter().map(ask)).await;
        let statuses = statuses.iter().flatten();
        let mut line = format!(
            "{} of {} connected, {} given work, {} workflows unfinished, {} events unacknowledged",
            statuses.clone().filter(|status| status.cloud.up).count(),
            robots.len(),
            statuses.clone().filter(|status| !status.overview.recent_events.is_empty()).count(),
            statuses.clone().map(|status| status.overview.workflows.len()).sum::<usize>(),
            statuses.clone().map(|status| status.overview.outbox_depth).sum::<u64>(),
        );
        let mut unconnected = statuses.filter(|status| !status.cloud.up);
        if let Some(error) = unconnected.find_map(|status| status.cloud.last_error.as_ref()) {
            line = format!("{line} ({error})");
        }
        if line != last {
            writeln!(stdout(), "{:>7.1} s  {line}", started.elapsed().as_secs_f64())?;
            last = line;
        }
        tokio::time::sleep(REPORT_EVERY).await;
    }
}
