//! `a1-bridge console`.

use std::io::{Write, stdout};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use a1_bridge::Catalog;
use a1_sim::Home;
use anyhow::{Context, ensure};
use etcetera::BaseStrategy;

use crate::access::Access;
use crate::api::{self, Console};
use crate::record::Record;
use crate::resident::{self, Resident};
use crate::supervisor::{Planner, Supervisor};
use crate::{Cloud, Listening, RobotSetup, SimulatedRobot, Uplink, cloud, page, until_interrupted};

/// A Stop outranks older plans for five minutes, so this stays below that.
const PERSONS_TURN_MS: u32 = 240_000;
const PLANNERS_TURN_MS: u32 = 15_000;

/// Run the development cloud and its web console, with a simulated robot
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Where the page and /bridge are served; port 0 takes a free one
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:8700")]
    pub listen: SocketAddr,
    /// Holds the token that browsers and bridges must show; needed off loopback
    #[arg(long, value_name = "FILE")]
    pub token_file: Option<PathBuf>,
    /// Start no simulated robot, and wait for a bridge to connect
    #[arg(long, conflicts_with_all = ["speed", "home"])]
    pub no_sim: bool,
    /// How many times as fast as a real robot
    #[arg(long, value_name = "N", default_value_t = 10.0)]
    pub speed: f64,
    /// A home file, instead of the four default rooms
    #[arg(long, value_name = "FILE")]
    pub home: Option<PathBuf>,
    /// A site catalog, for the simulated robot's bridge and the editor's checks
    #[arg(long, value_name = "FILE")]
    pub catalog: Option<PathBuf>,
    /// Post each turn to this planner; without one, you answer turns in the page
    #[arg(long, value_name = "URL")]
    pub planner: Option<String>,
    /// Let a voice that was not identified move the robot and change things
    #[arg(long)]
    pub allow_guests: bool,
    /// Where the record is kept [default: ~/.local/share/a1-bridge/console-PORT; none for port 0]
    #[arg(long, value_name = "DIR")]
    pub state_dir: Option<PathBuf>,
}

/// Serves until the process is interrupted. `catalog` is the one that `args` names.
pub async fn run(args: Args, catalog: Arc<Catalog>) -> anyhow::Result<()> {
    let token = args.token_file.as_deref().map(read_token).transpose()?;
    ensure!(
        token.is_some() || args.listen.ip().is_loopback(),
        "--listen {}: the console can move a robot, so off loopback it needs --token-file",
        args.listen
    );
    let listener = cloud::bind(args.listen)
        .with_context(|| format!("cannot listen on {}; --listen takes another", args.listen))?;
    let address = reachable(listener.local_addr()?);
    let bridge_url = format!("ws://{address}/bridge");

    let planner = Planner::new(args.planner.as_deref())?;
    let state_dir = state_dir(&args)?;
    let cloud = match &state_dir {
        Some(directory) => open_cloud(directory, catalog.clone()).with_context(|| {
            format!("cannot use the record in {}; --state-dir takes another", directory.display())
        })?,
        None => Cloud::in_memory(catalog.clone())?,
    };

    let turn_timeout_ms =
        Some(if planner.desk().is_some() { PERSONS_TURN_MS } else { PLANNERS_TURN_MS });
    let supervisor = Supervisor::start(&cloud, planner, args.allow_guests);

    let mut resident = None;
    if !args.no_sim {
        ensure!(
            address.ip().is_loopback(),
            "--listen {address}: the simulated robot needs loopback; use 0.0.0.0 or --no-sim"
        );
        let home = Home::load_or_default(args.home.as_deref())?;
        let uplink = Uplink { url: bridge_url.clone(), token_file: args.token_file, ca_file: None };
        let state_dir = state_dir.as_ref().map(|directory| directory.join(resident::ID));
        let setup = RobotSetup {
            uplink,
            home,
            speed: args.speed,
            catalog: args.catalog,
            state_dir,
            turn_timeout_ms,
        };
        resident =
            Some(Resident::restore(SimulatedRobot::start(resident::ID, setup).await?, &cloud)?);
    }

    // The page's own files hold no secret, and a browser cannot send a token for them.
    let files = axum::Router::new().fallback(page::file);
    let (access, files, fragment) = match token {
        Some(token) => (Access::Token(token), files, "#token=YOUR_TOKEN"),
        None => (Access::Loopback, Access::Loopback.guard(files), ""),
    };
    let console = Arc::new(Console {
        cloud: cloud.clone(),
        resident,
        supervisor,
        speed: args.speed,
        catalog,
        bridge_url,
    });
    let routes = access.guard(api::routes(console.clone())).merge(files);
    let _server = Listening::serve(&cloud, listener, &access, routes)?;
    let record = state_dir.map_or("in memory".into(), |directory| directory.display().to_string());
    writeln!(
        stdout(),
        "console  http://{address}/{fragment}\nbridges  {}\nrecord   {record}",
        console.bridge_url
    )?;

    let Some(resident) = &console.resident else { return Ok(until_interrupted().await?) };
    tokio::select! {
        outcome = until_interrupted() => outcome?,
        () = resident.keep_state_always(&cloud) => {}
    }
    resident.robot().stop().await;
    resident.keep_state(&cloud)
}

/// Bridges and links find a console by its port, so the record goes with the port.
fn state_dir(args: &Args) -> anyhow::Result<Option<PathBuf>> {
    let port = args.listen.port();
    if args.state_dir.is_some() || port == 0 {
        return Ok(args.state_dir.clone());
    }
    let base = etcetera::choose_base_strategy().context("give --state-dir")?;
    Ok(Some(base.data_dir().join(format!("a1-bridge/console-{port}"))))
}

fn open_cloud(directory: &Path, catalog: Arc<Catalog>) -> anyhow::Result<Cloud> {
    // It holds what people said in their home.
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
    Cloud::open(Record::open(&directory.join("console.sqlite"))?, catalog)
}

fn read_token(path: &Path) -> anyhow::Result<Arc<str>> {
    let read = || {
        let text = a1_bridge::read_text_file(path, a1_bridge::FILE_BYTES)?;
        let token = text.trim();
        let is_fit = !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
        ensure!(is_fit, "must hold one word of printable ASCII");
        Ok(token.into())
    };
    read().with_context(|| format!("token file {}", path.display()))
}

/// "Every interface" is not an address to connect to.
fn reachable(mut address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        let is_v4 = address.is_ipv4();
        address.set_ip(if is_v4 { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    address
}
