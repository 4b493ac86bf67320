//! How the embedding program talks to a running bridge.

use std::io;
use std::time::Duration;

use serde::Serialize;
use tokio::sync::{mpsc, oneshot};

use crate::contract::{Receipt, VoiceContext};
use crate::device::{DeviceConnection, Heard, TaskManager};
use crate::probe::{ProbeReport, Trial};
use crate::recording::SavedRecording;
use crate::runner::Overview;
use crate::voice::{TurnOutcome, Utterance};

pub(super) enum Request {
    Stop,
    NetworkChanged,
    Status(oneshot::Sender<Status>),
    HandOver(String, oneshot::Sender<Receipt>),
    Turn(Utterance, oneshot::Sender<TurnOutcome>),
    VoiceContext(oneshot::Sender<VoiceContext>),
    Probe(Option<Trial>, oneshot::Sender<ProbeReport>),
    SaveRecording(oneshot::Sender<io::Result<SavedRecording>>),
    DeviceConnected(Box<dyn TaskManager>, mpsc::Receiver<Heard>),
    DeviceUnavailable(String),
}

/// Controls a [`Bridge`](super::Bridge) from any thread. Its futures need no particular runtime,
/// and give `None` once the bridge has stopped.
#[derive(Clone)]
pub struct Handle(pub(super) mpsc::UnboundedSender<Request>);

impl Handle {
    /// Ends `run` within two seconds. Tasks on the robot go on, and the next start finds them.
    pub fn stop(&self) {
        self.tell(Request::Stop);
    }

    /// Reconnects to the cloud at once.
    pub fn network_changed(&self) {
        self.tell(Request::NetworkChanged);
    }

    /// What the bridge is doing.
    pub async fn status(&self) -> Option<Status> {
        self.ask(Request::Status).await
    }

    /// Takes a command that reached the robot some other way, as if the cloud had sent it.
    pub async fn hand_over(&self, text: String) -> Option<Receipt> {
        self.ask(|answer| Request::HandOver(text, answer)).await
    }

    /// Sends what someone said to the cloud, carries out the reply, and gives what to say.
    ///
    /// The turn begins with this call, and supersedes any that is still open.
    pub fn turn(&self, utterance: Utterance) -> impl Future<Output = Option<TurnOutcome>> + use<> {
        let (answer, answered) = oneshot::channel();
        self.tell(Request::Turn(utterance, answer));
        async { answered.await.ok() }
    }

    /// What a turn would tell the cloud of the robot, for an agent that makes its own request.
    pub async fn voice_context(&self) -> Option<VoiceContext> {
        self.ask(Request::VoiceContext).await
    }

    /// Asks the TaskManager what it supports, changing nothing.
    pub async fn probe(&self) -> Option<ProbeReport> {
        self.ask(|answer| Request::Probe(None, answer)).await
    }

    /// The same, and then **speaks and moves the robot**. It gives way to any workflow or stop, and
    /// stops the robot if this future is dropped.
    pub async fn probe_actively(&self, trial: Trial) -> Option<ProbeReport> {
        self.ask(|answer| Request::Probe(Some(trial), answer)).await
    }

    /// Saves the runner's recent turns in the state directory, for `a1-bridge replay`.
    pub async fn save_recording(&self) -> Option<io::Result<SavedRecording>> {
        self.ask(Request::SaveRecording).await
    }

    /// Starts a connection to DeviceAgent, and ends any earlier one.
    pub fn device_connected(&self, task_manager: Box<dyn TaskManager>) -> DeviceConnection {
        let (connection, heard) = DeviceConnection::new();
        self.tell(Request::DeviceConnected(task_manager, heard));
        connection
    }

    /// Says why there is no connection to DeviceAgent.
    pub fn device_unavailable(&self, reason: String) {
        self.tell(Request::DeviceUnavailable(reason));
    }

    fn tell(&self, request: Request) {
        // A bridge that has stopped has nothing left to do about it.
        let _ = self.0.send(request);
    }

    async fn ask<T>(&self, request: impl FnOnce(oneshot::Sender<T>) -> Request) -> Option<T> {
        let (answer, answered) = oneshot::channel();
        self.tell(request(answer));
        answered.await.ok()
    }
}

/// Hears what the bridge does. It is called on the bridge's task, and must not block.
pub trait Observer: Send {
    /// A new `task_event` or `device_signal`, once.
    fn event(&self, _json: &str) {}
    /// At the start, and at each change.
    fn changed(&self, _summary: Summary) {}
    /// While the bridge is not busy: a machine that suspends must be awake after this long.
    fn wake_in(&self, _wait: Duration) {}
    /// The cloud spoke first. Unless this gives true, DeviceAgent is asked to say it.
    fn speak(&self, _speech: &TurnOutcome) -> bool {
        false
    }
}

/// Enough for a notification and a wake lock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Summary {
    /// The WebSocket is open.
    pub cloud_connected: bool,
    /// DeviceAgent is connected.
    pub device_connected: bool,
    /// A workflow runs, or an event is not yet stored and sent. A suspend would delay it.
    pub busy: bool,
    /// Unfinished workflows.
    pub workflows: usize,
}

/// For an operator. It holds no secret, room name or spoken text.
#[derive(Debug, Serialize)]
pub struct Status {
    /// The robot.
    pub device_id: String,
    /// The bridge's release.
    pub bridge_version: &'static str,
    /// The link to the cloud.
    pub cloud: Health,
    /// The link to DeviceAgent.
    pub device: Health,
    /// The store.
    pub storage: Health,
    /// Workflows, the outbox and recent events.
    #[serde(flatten)]
    pub overview: Overview,
}

/// Whether something that the bridge depends on is there.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Health {
    /// It works now.
    pub up: bool,
    /// What last went wrong, which may be over.
    pub last_error: Option<String>,
}
