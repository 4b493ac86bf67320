//! `probe`: what a TaskManager supports.

use std::io::{Write, stdin, stdout};
use std::path::PathBuf;

use a1_bridge::{Settings, Trial};
use anyhow::ensure;
use tokio::signal::unix::{SignalKind, signal};

#[derive(clap::Args)]
#[command(
    after_help = "Exits with 1 if a check fails, or an active probe stops early.\n\nExamples:\n  a1-bridge probe --config examples/bridge.toml\n  a1-bridge probe --config examples/bridge.toml --active --room 거실 --room 안방"
)]
pub struct Args {
    /// The settings, in TOML
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// Also speak, move to one room, and cancel a move to another. It asks first
    #[arg(long)]
    active: bool,
    /// Those two rooms, in order. Any that is not given is taken from the map
    #[arg(long, value_name = "NAME", requires = "active")]
    room: Vec<String>,
    /// Do not ask
    #[arg(long, requires = "active")]
    yes: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(args: Args) -> anyhow::Result<bool> {
    let settings = Settings::load(&args.config)?;
    let report = if args.active {
        ensure!(args.room.len() <= 2, "--room: the probe goes to two rooms, and no more");
        ensure!(args.yes || is_confirmed(&settings)?, "not confirmed, so nothing was done");
        let mut signals = Vec::new();
        for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()] {
            signals.push(signal(kind)?);
        }
        let interrupt = std::future::poll_fn(|cx| {
            let has_come = signals.iter_mut().any(|signal| signal.poll_recv(cx).is_ready());
            if has_come { std::task::Poll::Ready(()) } else { std::task::Poll::Pending }
        });
        a1_bridge::probe_actively(&settings, Trial { rooms: args.room }, interrupt).await?
    } else {
        a1_bridge::probe(&settings).await?
    };
    let text = if args.json { serde_json::to_string_pretty(&report)? } else { report.to_string() };
    writeln!(stdout(), "{}", text.trim_end())?;
    Ok(report.is_compatible())
}

fn is_confirmed(settings: &Settings) -> anyhow::Result<bool> {
    eprint!(
        "The robot at {} will speak and MOVE through two rooms. Ctrl-C stops it.\nType yes to go on: ",
        settings.device.endpoint
    );
    let mut answer = String::new();
    stdin().read_line(&mut answer)?;
    Ok(answer.trim().eq_ignore_ascii_case("yes"))
}
