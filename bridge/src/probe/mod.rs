//! Finds out how a TaskManager differs from what the catalog says: by reads, or by running tasks.

mod draft;
mod port;
mod reads;
mod report;
mod task;
mod trial;
mod verdicts;

use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::mpsc;

pub use port::Interruption;
use port::{News, Port, ProbeCall};
use reads::Reads;
pub use report::{CallSupport, Finding, ProbeReport, Verdict};
pub use trial::Trial;

use crate::admission::Mode;
use crate::catalog::Catalog;
use crate::clock;
use crate::device::{DeviceInput, DeviceLink, Heard};
use crate::settings::{Endpoint, Settings, SettingsError};

/// Why no probe was made.
#[derive(Debug, thiserror::Error)]
pub enum ProbeError {
    /// The site catalog or the policy is wrong.
    #[error(transparent)]
    Settings(#[from] SettingsError),
    /// The TaskManager is not there.
    #[error("cannot reach the TaskManager at {0}: {1}")]
    Unreachable(Endpoint, io::Error),
}

/// Probes the TaskManager that the settings name with reads only, without a store or a cloud.
pub async fn probe(settings: &Settings) -> Result<ProbeReport, ProbeError> {
    probe_alone(settings, None, std::future::pending()).await
}

/// The same, and then **speaks and moves the robot**. If `interrupt` ends first, the robot is stopped.
pub async fn probe_actively(
    settings: &Settings,
    trial: Trial,
    interrupt: impl Future<Output = ()>,
) -> Result<ProbeReport, ProbeError> {
    probe_alone(settings, Some(trial), interrupt).await
}

async fn probe_alone(
    settings: &Settings,
    trial: Option<Trial>,
    interrupt: impl Future<Output = ()>,
) -> Result<ProbeReport, ProbeError> {
    let catalog = settings.catalog_for_policy()?;
    let mut device = DeviceLink::dial(settings.device.clone(), catalog.clone())
        .await
        .map_err(|error| ProbeError::Unreachable(settings.device.endpoint.clone(), error))?;
    let mut probe = Probe::start(Brief::new(settings, catalog), trial);
    let mut interrupt = pin!(interrupt.fuse());
    let report = poll_fn(|cx| {
        if interrupt.poll_unpin(cx).is_ready() {
            probe.give_way(Interruption::Operator, &mut device);
        }
        while let Poll::Ready(input) = device.poll_input(cx, clock::boot_ms()) {
            match input {
                DeviceInput::Heard(heard) => probe.hear(heard),
                _ => probe.interrupt(Interruption::Disconnected),
            }
        }
        let report = probe.poll(cx, &mut device);
        if !device.write(cx, clock::boot_ms()) {
            probe.interrupt(Interruption::Disconnected);
        }
        report
    });
    Ok(report.await)
}

/// What a probe knows before it starts.
#[derive(Clone)]
pub struct Brief {
    pub catalog: Arc<Catalog>,
    pub mode: Mode,
    /// The capabilities that the policy has disabled.
    pub disabled: Vec<String>,
    /// How long a call may take.
    pub patience_ms: u64,
    pub first_call_id: u64,
    /// What a running bridge has seen of its own tasks.
    pub known_echo: Option<bool>,
}

impl Brief {
    pub fn new(settings: &Settings, catalog: Arc<Catalog>) -> Self {
        let (mode, patience_ms) = (settings.policy.mode, settings.device.call_timeout_ms);
        let disabled = settings.policy.disabled.clone();
        Self { catalog, mode, disabled, patience_ms, first_call_id: 1, known_echo: None }
    }
}

/// A probe under way, on a link that its owner reads.
pub struct Probe {
    script: BoxFuture<'static, ProbeReport>,
    calls: mpsc::UnboundedReceiver<ProbeCall>,
    news: mpsc::UnboundedSender<News>,
    last_call_id: u64,
    /// The last submission that is no stop. An interruption withdraws it, if it is still unsent.
    submission: Option<u64>,
}

impl Probe {
    pub fn start(brief: Brief, trial: Option<Trial>) -> Self {
        let last_call_id = brief.first_call_id;
        let (mut port, calls, news) = Port::new(&brief);
        let script = async move {
            let reads = Reads::ask(&mut port).await;
            let tried = match trial {
                Some(trial) => Some(trial.run(&brief, &reads, &mut port).await),
                None => None,
            };
            ProbeReport::new(&brief, &reads, tried.as_ref(), port)
        };
        Self { script: script.boxed(), calls, news, last_call_id, submission: None }
    }

    pub fn hear(&self, heard: Heard) {
        let _ = self.news.send(News::Heard(heard));
    }

    pub fn interrupt(&self, why: Interruption) {
        let _ = self.news.send(News::Interrupted(why));
    }

    /// Interrupts it, and takes back a task that has not left yet.
    pub fn give_way(&mut self, why: Interruption, device: &mut DeviceLink) {
        self.interrupt(why);
        self.submission.take().into_iter().for_each(|id| device.withdraw(id));
    }

    pub fn last_call_id(&self) -> u64 {
        self.last_call_id
    }

    pub fn poll(&mut self, cx: &mut Context, device: &mut DeviceLink) -> Poll<ProbeReport> {
        let report = self.script.poll_unpin(cx);
        while let Ok(ProbeCall { id, args, is_stop }) = self.calls.try_recv() {
            self.last_call_id = id;
            if args.submission().is_some() && !is_stop {
                self.submission = Some(id);
            }
            device.call(id, &args, is_stop);
            if !device.is_connected() {
                self.hear(Heard::ReplyLost(id));
            }
        }
        report
    }
}
