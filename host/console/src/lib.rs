//! The other side of the bridge, for development: a cloud, a web console and simulated fleets.

mod access;
mod api;
mod cli;
pub mod cloud;
mod draft;
pub mod fleet;
mod page;
pub mod record;
mod resident;
mod simulated;
mod supervisor;
mod view;

use tokio::signal::unix::{SignalKind, signal};

pub use cli::{Args, run};
pub use cloud::{Cloud, Listening};
pub use simulated::{RobotSetup, SimulatedRobot, Uplink};

/// The wall clock, as the protocol writes it.
fn now_ms() -> u64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as u64)
}

/// Catching the signal lets the robots' temporary directories be removed.
async fn until_interrupted() -> std::io::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! {
        outcome = tokio::signal::ctrl_c() => outcome,
        _ = terminate.recv() => Ok(()),
    }
}
