//! A simulator with a real bridge in front of it.

use std::path::{PathBuf, absolute};

use a1_bridge::{Bridge, Handle, Observer, Platform, Settings, TurnOutcome};
use a1_sim::Home;
use a1_sim::server::{Address, Server};
use anyhow::Context;
use tempfile::TempDir;
use tokio::sync::Mutex;
use tokio::task::JoinHandle;

/// How a bridge reaches its cloud: the `[cloud]` table of its settings.
#[derive(Clone, Debug, Default, serde::Serialize)]
pub struct Uplink {
    pub url: String,
    pub token_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
}

impl Uplink {
    /// Settings would take a relative path to be in the temporary directory.
    fn anchored(&self) -> std::io::Result<Self> {
        let anchor = |path: &Option<PathBuf>| path.as_ref().map(absolute).transpose();
        let (token_file, ca_file) = (anchor(&self.token_file)?, anchor(&self.ca_file)?);
        Ok(Self { url: self.url.clone(), token_file, ca_file })
    }
}

#[derive(Clone)]
pub struct RobotSetup {
    pub uplink: Uplink,
    pub home: Home,
    /// The robot acts this many times as fast as a real one.
    pub speed: f64,
    /// A site catalog.
    pub catalog: Option<PathBuf>,
    /// For the bridge's store. Without one it is temporary, and goes with the robot.
    pub state_dir: Option<PathBuf>,
    /// With one, a voice agent listens, and a turn waits this long for its reply.
    pub turn_timeout_ms: Option<u32>,
}

/// A robot in this process.
pub struct SimulatedRobot {
    settings: String,
    has_voice_agent: bool,
    bridge: Mutex<Running>,
    simulator: Server,
    directory: TempDir,
}

/// The console's conversation shows what the cloud says, so DeviceAgent need not say it.
struct VoiceAgent;

impl Observer for VoiceAgent {
    fn speak(&self, _: &TurnOutcome) -> bool {
        true
    }
}

struct Running {
    handle: Handle,
    task: Option<JoinHandle<()>>,
}

impl Running {
    fn start(settings: &str, directory: &TempDir, has_voice_agent: bool) -> anyhow::Result<Self> {
        let settings = Settings::parse(settings, directory.path())?;
        let observer = has_voice_agent.then(|| Box::new(VoiceAgent) as _);
        let (bridge, handle) =
            Bridge::open(settings, Platform { observer, ..Platform::default() })?;
        let task = tokio::spawn(bridge.run());
        Ok(Self { handle, task: Some(task) })
    }

    async fn stop(&mut self) {
        self.handle.stop();
        if let Some(task) = self.task.take() {
            task.await.ok();
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.handle.stop();
    }
}

impl SimulatedRobot {
    pub async fn start(device_id: &str, setup: RobotSetup) -> anyhow::Result<Self> {
        let RobotSetup { uplink, home, speed, catalog, state_dir, turn_timeout_ms } = setup;
        let directory = TempDir::with_prefix("a1-").context("cannot make a state directory")?;
        let socket = Address::Unix(directory.path().join("sim.sock"));
        let simulator = Server::start(&socket, home, speed).await?;
        let mut settings = toml::toml! { device_id = device_id state_dir = "state" };
        let endpoint = socket.to_string();
        settings.insert("device".into(), toml::toml! { endpoint = endpoint }.into());
        // Its recordings are of nobody's home.
        settings.insert("recording".into(), toml::toml! { cloud_may_fetch = true }.into());
        let mut cloud = toml::Table::try_from(uplink.anchored()?)?;
        cloud.extend(turn_timeout_ms.map(|ms| ("turn_timeout_ms".to_owned(), ms.into())));
        settings.insert("cloud".into(), cloud.into());
        for (key, path) in [("catalog", catalog), ("state_dir", state_dir)] {
            if let Some(path) = path {
                settings.insert(key.into(), toml::Value::try_from(absolute(path)?)?);
            }
        }
        let settings = settings.to_string();
        let has_voice_agent = turn_timeout_ms.is_some();
        let bridge = Mutex::new(Running::start(&settings, &directory, has_voice_agent)?);
        Ok(Self { settings, has_voice_agent, bridge, simulator, directory })
    }

    pub fn simulator(&self) -> &Server {
        &self.simulator
    }

    pub async fn bridge(&self) -> Handle {
        self.bridge.lock().await.handle.clone()
    }

    /// Stops the bridge, and opens its store anew. The robot carries on meanwhile.
    pub async fn restart_bridge(&self) -> anyhow::Result<()> {
        let mut bridge = self.bridge.lock().await;
        bridge.stop().await;
        *bridge = Running::start(&self.settings, &self.directory, self.has_voice_agent)?;
        Ok(())
    }

    /// Waits until the bridge has closed its store.
    pub async fn stop(&self) {
        self.bridge.lock().await.stop().await;
    }
}
