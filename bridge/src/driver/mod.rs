//! The one task that owns the runner, and connects it to the cloud, the device and the disk.

mod askers;
mod disk_thread;
mod handle;
mod probing;
mod recordings;
mod stored_runner;
mod turn;

use std::future::poll_fn;
use std::path::PathBuf;
use std::task::Poll;
use std::time::Duration;
use std::{fs, io};

use tokio::sync::mpsc;
use tokio::task::yield_now;

pub use handle::{Handle, Health, Observer, Status, Summary};
use stored_runner::StoredRunner;
use turn::Driver;

use crate::clock::{self, Alarm};
use crate::runner::Now;
use crate::settings::{Settings, SettingsError};
use crate::store::OpenError;

/// Together these keep a stop under two seconds.
const LAST_COMMIT_DEADLINE: Duration = Duration::from_millis(800);
const CLOSE_DEADLINE: Duration = Duration::from_millis(900);

/// What the embedding program supplies.
#[derive(Default)]
pub struct Platform {
    /// Changes when the machine reboots, and only then. The default is the kernel's.
    pub boot_id: Option<String>,
    /// Hears of events and of changes of state.
    pub observer: Option<Box<dyn Observer>>,
}

/// Why a bridge did not start. A disk that merely fails is no reason: stops must still run.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// A setting, or a file that one names, is wrong.
    #[error(transparent)]
    Settings(#[from] SettingsError),
    /// The state directory is not this bridge's to use.
    #[error("state_dir {}: {}", .0.display(), .1)]
    StateDir(PathBuf, OpenError),
    /// The system refused a thread.
    #[error("cannot start the store's thread: {0}")]
    Thread(io::Error),
}

/// A bridge that has its store and is ready to [`run`](Self::run).
pub struct Bridge(Box<Driver>);

impl Bridge {
    /// Checks the settings and opens the store. It blocks on the disk, and needs no runtime.
    pub fn open(settings: Settings, platform: Platform) -> Result<(Self, Handle), StartError> {
        let catalog = settings.verified_catalog()?;
        log::info!("a1-bridge {} starts as {}", env!("CARGO_PKG_VERSION"), settings.device_id);
        let boot_id = platform.boot_id.unwrap_or_else(kernel_boot_id);
        let stored = StoredRunner::open(&settings, catalog, boot_id, now())?;
        let (handle, requests) = mpsc::unbounded_channel();
        let driver = Driver::new(settings, stored, requests, platform.observer);
        Ok((Self(Box::new(driver)), Handle(handle)))
    }

    /// Runs until [`Handle::stop`], on a tokio runtime with I/O and time enabled.
    pub async fn run(self) {
        let mut driver = self.0;
        if let Err(error) = serve(&mut driver).await {
            log::error!("stopping, since the system's timer failed: {error}");
        }
        driver.is_stopping = true;
        let last_commit = poll_fn(|cx| {
            driver.turn(cx);
            if driver.stored.is_committing() || driver.recordings.is_writing() {
                Poll::Pending
            } else {
                Poll::Ready(())
            }
        });
        let _ = tokio::time::timeout(LAST_COMMIT_DEADLINE, last_commit).await;
        tokio::join!(driver.cloud.close(), driver.stored.close(CLOSE_DEADLINE));
    }
}

async fn serve(driver: &mut Driver) -> io::Result<()> {
    let mut alarm = Alarm::new()?;
    while !driver.is_stopping {
        poll_fn(|cx| match driver.turn(cx) || driver.is_stopping {
            true => Poll::Ready(Ok(())),
            false => alarm.poll(cx, driver.deadline()),
        })
        .await?;
        // Only now does the runtime look at the sockets, and see a cancel behind a flood.
        yield_now().await;
    }
    Ok(())
}

fn now() -> Now {
    Now { boot_ms: clock::boot_ms(), wall_ms: clock::wall_ms() }
}

/// If it cannot be read, every start counts as a reboot, which holds workflows.
fn kernel_boot_id() -> String {
    let id = fs::read_to_string("/proc/sys/kernel/random/boot_id");
    id.map_or_else(|_| clock::random().to_string(), |id| id.trim().to_owned())
}
