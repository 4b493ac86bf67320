//! The runner, the simulator and the cloud, joined by links that take no time.

use std::{fmt::Display, sync::Arc};

use a1_bridge::{
    Catalog, DeviceMessage,
    runner::{Boot, CloudIntentWorkflowRunner, Config, Input, Now, Output, Turn},
    store::{Batch, MemoryStorage, StoreError},
    voice::{Speech, Utterance, Voice},
};
use a1_cloud::{Rules, Surroundings};
use a1_sim::{Dialect, Happening, Simulator};
use anyhow::{Context, bail, ensure};
use serde_json::{Value, json};

use crate::{
    Direction, Message, Outcome, Scenario, Stage, cloud::Inbox, format::Mishap, line::Line,
    observe, supervisor::Supervisor,
};

const WALL_START_MS: u64 = 1_785_400_000_000;
const UPTIME_AT_BOOT_MS: u64 = 60_000;
const DAY_MS: i64 = 86_400_000;
/// More rounds than this in one instant is a loop.
const MAX_ROUNDS: usize = 10_000;

enum Disk {
    Works,
    Fails,
    /// Holds the commit that it was given, if any.
    Stalls(Option<Batch>),
}

pub(crate) struct World<'a> {
    pub sim: Simulator,
    pub dialect: Dialect,
    pub supervisor: Option<Supervisor>,
    /// What the voice agent was given.
    pub said: Vec<Line>,
    voice_agent_listens: bool,
    turns: u64,
    runner: Option<(CloudIntentWorkflowRunner, Voice)>,
    /// What the runner has yet to hear.
    inputs: Vec<Input>,
    config: Config,
    catalog: Arc<Catalog>,
    boot: Boot,
    booted_at: u64,
    wall_ahead_ms: i64,
    storage: MemoryStorage,
    disk: Disk,
    cloud_is_up: bool,
    device_is_up: bool,
    inbox: Inbox,
    upstream: Vec<Line>,
    did: Vec<Line>,
    outcome: &'a mut Outcome,
}

impl<'a> World<'a> {
    pub fn new(
        scenario: &Scenario,
        stage: &Stage,
        outcome: &'a mut Outcome,
    ) -> anyhow::Result<Self> {
        let mut home = scenario.home.clone().unwrap_or_default();
        home.agent.dialect = stage.dialect.unwrap_or(home.agent.dialect);
        home.agent.last_user_stop_ms = stage.last_user_stop_ms.or(home.agent.last_user_stop_ms);
        let sites: Vec<_> =
            [&stage.catalog, &scenario.catalog].into_iter().flatten().map(String::as_str).collect();
        let site = (!sites.is_empty()).then(|| Catalog::with_sites(&sites)).transpose();
        let catalog = site.context("catalog")?.unwrap_or_else(Catalog::builtin);
        let rules = Rules { runs_cloud_steps: true, ..Rules::default() };
        let is_supervised = scenario.then.iter().any(|beat| !beat.answers.is_empty());
        let mut world = Self {
            supervisor: is_supervised
                .then(|| Supervisor::new(Surroundings::new("a1", catalog.clone(), rules))),
            said: Vec::new(),
            voice_agent_listens: scenario.voice_agent_listens.unwrap_or(true),
            turns: 0,
            dialect: home.agent.dialect,
            sim: Simulator::new(home, WALL_START_MS).context("home")?,
            runner: None,
            inputs: Vec::new(),
            config: scenario.config(),
            catalog,
            boot: Boot::default(),
            booted_at: 0,
            wall_ahead_ms: 0,
            storage: MemoryStorage::default(),
            disk: Disk::Works,
            cloud_is_up: true,
            device_is_up: true,
            inbox: Inbox::default(),
            upstream: Vec::new(),
            did: Vec::new(),
            outcome,
        };
        world.sim.disconnect();
        world.suffer(Mishap::Start)?;
        world.upstream.retain(|line| line.fields["type"] != "hello");
        Ok(world)
    }

    /// What the cloud has received and the robot has done since the last call.
    pub fn take_lines(&mut self) -> (Vec<Line>, Vec<Line>) {
        (std::mem::take(&mut self.upstream), std::mem::take(&mut self.did))
    }

    pub fn happen(&mut self, happening: Happening) -> anyhow::Result<()> {
        let was_connected = self.sim.is_connected();
        self.sim.inject(happening).context("robot")?;
        if was_connected && !self.sim.is_connected() {
            self.drop_device();
        }
        self.settle()
    }

    pub fn suffer(&mut self, mishap: Mishap) -> anyhow::Result<()> {
        self.note("bridge", format_args!("{mishap:?}"));
        match mishap {
            Mishap::Stop => self.stop(),
            Mishap::Start => self.start()?,
            Mishap::Reboot => {
                self.stop();
                self.booted_at = self.sim.now_ms();
                self.boot.boot_id = format!("boot after start {}", self.boot.nonce);
                self.start()?;
            }
            Mishap::CloudDown => {
                self.cloud_is_up = false;
                self.tell(Input::CloudDisconnected);
            }
            Mishap::CloudUp => {
                self.cloud_is_up = true;
                self.connect_cloud();
            }
            Mishap::DeviceDown => {
                self.device_is_up = false;
                self.drop_device();
            }
            Mishap::DeviceUp => {
                self.device_is_up = true;
                self.connect_device();
            }
            Mishap::DiskStalls => self.set_disk(Disk::Stalls(None)),
            Mishap::DiskFails => self.set_disk(Disk::Fails),
            Mishap::DiskWorks => self.set_disk(Disk::Works),
            Mishap::DiskDamaged => {
                ensure!(self.runner.is_none(), "bridge: disk_damaged needs a stop before it");
                (self.storage, self.boot.state_lost) = (MemoryStorage::default(), true);
            }
            Mishap::ClockForward => self.wall_ahead_ms += DAY_MS,
            Mishap::ClockBack => self.wall_ahead_ms -= DAY_MS,
        }
        self.settle()
    }

    pub fn send_from_cloud(&mut self, text: String) -> anyhow::Result<()> {
        self.note("cloud", &text);
        self.deliver(text)?;
        self.settle()
    }

    pub fn say(&mut self, utterance: Utterance) -> anyhow::Result<()> {
        self.note("user", &utterance.utterance);
        self.turns += 1;
        self.runner.as_mut().context("turn: the bridge is stopped")?.1.hear(self.turns, utterance);
        self.settle()
    }

    pub fn wait(&mut self, ms: u64) -> anyhow::Result<()> {
        let until = self.sim.now_ms() + ms;
        self.connect_device();
        self.settle()?;
        while self.sim.now_ms() < until {
            let bridge = self.bridge_deadline().unwrap_or(until);
            self.sim.advance_to(until.min(bridge).min(self.sim.next_deadline()));
            self.settle()?;
        }
        Ok(())
    }

    pub fn note(&mut self, who: &str, what: impl Display) {
        let seconds = self.sim.now_ms() as f64 / 1000.0;
        self.outcome.timeline.push(format!("{seconds:>9.3} s  {who:<8}  {what}"));
    }

    fn now(&self) -> Now {
        Now {
            boot_ms: UPTIME_AT_BOOT_MS + self.sim.now_ms() - self.booted_at,
            wall_ms: (WALL_START_MS + self.sim.now_ms()).saturating_add_signed(self.wall_ahead_ms),
        }
    }

    /// On the simulator's clock.
    fn bridge_deadline(&self) -> Option<u64> {
        let (runner, voice) = self.runner.as_ref()?;
        let deadline = runner.deadline().into_iter().chain(voice.deadline()).min()?;
        Some(deadline.saturating_add(self.booted_at).saturating_sub(UPTIME_AT_BOOT_MS))
    }

    /// As a crash does: a commit in flight is lost.
    fn stop(&mut self) {
        self.runner = None;
        self.inputs.clear();
        self.sim.disconnect();
        if let Disk::Stalls(held) = &mut self.disk {
            *held = None;
        }
    }

    fn start(&mut self) -> anyhow::Result<()> {
        ensure!(self.runner.is_none(), "bridge: start needs a stop before it");
        self.boot.nonce += 1;
        let (config, catalog, boot) =
            (self.config.clone(), self.catalog.clone(), self.boot.clone());
        let runner =
            CloudIntentWorkflowRunner::open(config, catalog, boot, self.now(), &self.storage)?;
        self.boot.state_lost = false;
        if self.boot.store_is_behind {
            self.inbox.forget_seqs();
        }
        self.runner =
            Some((runner, Voice::new(&self.config, self.catalog.clone(), self.boot.nonce)));
        if self.cloud_is_up {
            self.connect_cloud();
        }
        if self.device_is_up {
            self.connect_device()
        } else {
            self.drop_device()
        }
        Ok(())
    }

    fn tell(&mut self, input: Input) {
        if self.runner.is_some() {
            self.inputs.push(input);
        }
    }

    fn connect_cloud(&mut self) {
        self.tell(Input::CloudTime(WALL_START_MS + self.sim.now_ms()));
        self.tell(Input::CloudConnected);
    }

    fn connect_device(&mut self) {
        if self.runner.is_some() && self.device_is_up && !self.sim.is_connected() {
            self.tell(Input::DeviceConnected);
            self.sim.connect();
        }
    }

    fn drop_device(&mut self) {
        self.sim.disconnect();
        self.tell(Input::DeviceDisconnected);
    }

    fn set_disk(&mut self, disk: Disk) {
        if let Disk::Stalls(Some(batch)) = std::mem::replace(&mut self.disk, disk) {
            self.commit(batch);
        }
    }

    fn commit(&mut self, batch: Batch) {
        let outcome = match &mut self.disk {
            Disk::Stalls(held) => return *held = Some(batch),
            Disk::Fails => Err(StoreError::Unavailable("the disk is full".to_owned())),
            Disk::Works => {
                self.storage.apply(&batch);
                Ok(())
            }
        };
        self.boot.store_is_behind = outcome.is_err();
        self.tell(Input::Committed(outcome));
    }

    /// Passes messages until nothing more is due at this instant.
    fn settle(&mut self) -> anyhow::Result<()> {
        for _ in 0..MAX_ROUNDS {
            self.hear_robot()?;
            let is_due =
                |world: &Self| world.bridge_deadline().is_some_and(|at| at <= world.sim.now_ms());
            if !self.run_bridge()? && !is_due(self) {
                return Ok(());
            }
        }
        bail!("the bridge is busy without end, though no time passes")
    }

    fn hear_robot(&mut self) -> anyhow::Result<()> {
        for entry in self.sim.drain_journal().collect::<Vec<_>>() {
            self.note("robot", &entry.deed);
            observe::add_deed(&mut self.did, &entry.deed);
        }
        while let Some(output) = self.sim.poll_output().filter(|_| self.runner.is_some()) {
            let text = output.to_line();
            let message = DeviceMessage::from_line(output.into_json());
            self.tell(Input::Device(
                message.with_context(|| format!("the bridge cannot read {text}"))?,
            ));
            self.log(Direction::FromDevice, text);
        }
        Ok(())
    }

    /// False if the bridge had nothing to send or store.
    fn run_bridge(&mut self) -> anyhow::Result<bool> {
        let turn = Turn::new(self.now(), std::mem::take(&mut self.inputs));
        let Some((runner, voice)) = &mut self.runner else { return Ok(false) };
        let outputs = voice.turn(runner, None, turn, &self.storage);
        let mut said = Vec::new();
        for speech in voice.take_speech() {
            match speech {
                Speech::Unprompted(speech) if !self.voice_agent_listens => voice.speak(&speech.say),
                speech => said.push(observe::speech(&speech)),
            }
        }
        for line in said {
            self.note("said", format_args!("{line}: {}", line.fields["say"]));
            self.said.push(line);
        }
        let was_busy = !outputs.is_empty();
        for output in outputs {
            match output {
                Output::Call(call) => {
                    let mut line = json!(self.catalog.write_call(&call.args));
                    line["id"] = json!(call.id);
                    ensure!(
                        self.sim.is_connected(),
                        "the bridge called a DeviceAgent that is away: {line}"
                    );
                    self.sim.handle_line(&line.to_string());
                    self.log(Direction::ToDevice, line.to_string());
                }
                Output::Commit(batch) => self.commit(batch),
                Output::Upstream(message) => self.receive(&message.text)?,
                // Calls go out at once, so none is left to withdraw. Only the cloud sends and listens.
                _ => {}
            }
        }
        Ok(was_busy)
    }

    fn receive(&mut self, text: &str) -> anyhow::Result<()> {
        self.log(Direction::ToCloud, text.to_owned());
        let message: Value = text.parse()?;
        if self.inbox.receive(&message)?
            && let Some(line) = observe::upstream(&message)
        {
            let detail = message["detail"].as_str().map(|detail| format!(" ({detail})"));
            self.note("upstream", format_args!("{line}{}", detail.unwrap_or_default()));
            self.upstream.push(line);
        }
        let now_ms = WALL_START_MS + self.sim.now_ms();
        let answers = self.supervisor.as_mut().map(|it| it.hear(text, now_ms)).transpose()?;
        for answer in answers.into_iter().flatten() {
            self.note("cloud", json!(answer));
            self.deliver(json!(answer).to_string())?;
        }
        match message.get("event_fingerprint") {
            Some(it) => {
                self.deliver(json!({ "type": "ack", "event_fingerprints": [it] }).to_string())
            }
            None => Ok(()),
        }
    }

    fn deliver(&mut self, text: String) -> anyhow::Result<()> {
        ensure!(
            self.runner.is_some() && self.cloud_is_up,
            "cloud: it cannot send while the link or the bridge is down"
        );
        self.tell(Input::CloudText(text.clone()));
        self.log(Direction::FromCloud, text);
        Ok(())
    }

    fn log(&mut self, direction: Direction, text: String) {
        self.outcome.messages.push(Message { at_ms: self.sim.now_ms(), direction, text });
    }
}
