//! `run`: the bridge as a host process.

use std::path::PathBuf;

use a1_bridge::{Bridge, Endpoint, Handle, Platform, Settings};
use anyhow::ensure;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::turns;

#[derive(clap::Args)]
#[command(
    after_help = "Logs go to standard error; RUST_LOG=debug shows more. SIGUSR1 saves a recording in state_dir.\n\nExample:\n  a1-bridge run --config examples/bridge.toml"
)]
pub struct Args {
    /// The settings, in TOML
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// Read {"utterance", "speaker_context"} lines from standard input, and print each outcome as JSON
    #[arg(long)]
    turns: bool,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let settings = Settings::load(&args.config)?;
    let is_on_host = !matches!(settings.device.endpoint, Endpoint::Binder);
    ensure!(
        is_on_host,
        "{}: device.endpoint: \"binder\" exists only on the robot",
        args.config.display()
    );
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let asked_to_save = signal(SignalKind::user_defined1())?;
    let observer = args.turns.then(|| Box::new(turns::Listener) as _);
    let (bridge, handle) = Bridge::open(settings, Platform { observer, ..Platform::default() })?;
    if args.turns {
        tokio::spawn(turns::take_turns(handle.clone()));
    }
    tokio::spawn(save_recordings(asked_to_save, handle.clone()));
    tokio::spawn(async move {
        tokio::select! {
            _ = terminate.recv() => handle.stop(),
            _ = interrupt.recv() => handle.stop(),
        }
    });
    Ok(tokio::spawn(bridge.run()).await?)
}

async fn save_recordings(mut asked: Signal, handle: Handle) {
    while asked.recv().await.is_some() {
        if let Some(Err(error)) = handle.save_recording().await {
            log::error!("cannot save a recording: {error}");
        }
    }
}
