//! One robot as a member of the fleet.

use a1_bridge::contract::{CloudMessage, Counters, Hello, Mode, Upstream};
use serde::{Deserialize, Serialize};

use super::rollout::{Rollout, Told};
use super::tally::{self, Tally};
use super::{Configuration, MemberView, Misconfigured, Standing};

/// What a robot's `hello` says that it runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Versions {
    pub bridge: String,
    pub agent: Option<String>,
    /// Absent if the bridge is too old to tell, like `mode`. Such a one knows no `configure`.
    pub catalog_hash: Option<String>,
    pub mode: Option<Mode>,
}

/// Store it after each change, and only then send what it gave.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Member {
    /// From the newest `hello`.
    greeting: Option<(Told, Versions)>,
    rollout: Rollout,
    tally: Tally,
}

impl Versions {
    fn of(hello: &Hello) -> Self {
        let catalog_hash = Some(hello.catalog_hash.clone()).filter(|hash| !hash.is_empty());
        Self {
            bridge: hello.bridge_version.clone(),
            agent: hello.agent_version.clone(),
            mode: catalog_hash.as_ref().map(|_| hello.mode),
            catalog_hash,
        }
    }
}

impl Member {
    /// Whether [`Self::configure`] would take it.
    pub fn check(&self, configuration: &Configuration) -> Result<(), Misconfigured> {
        self.rollout.check(configuration)
    }

    /// The same configuration again is tried anew on a robot that refused it.
    pub fn configure(&mut self, configuration: &Configuration) -> Result<(), Misconfigured> {
        self.rollout.set(configuration)
    }

    /// The one that was set last.
    pub fn configuration(&self) -> Option<&Configuration> {
        self.rollout.desired()
    }

    /// `connected_at_ms` is that of the connection on which the message came.
    pub fn hear(&mut self, message: &Upstream, connected_at_ms: u64, now_ms: u64) {
        match message {
            Upstream::Hello(hello) => self.greet(hello, connected_at_ms),
            Upstream::Receipt(receipt) => self.rollout.hear(receipt, connected_at_ms),
            _ => {}
        }
        self.tally.hear(message, now_ms);
    }

    /// Whether this answers a question that a member asked by itself.
    pub fn has_asked_for(message: &Upstream) -> bool {
        tally::answers(message)
    }

    /// For a new connection: what has no receipt is due.
    pub fn repeat_commands(&mut self) {
        self.rollout.hurry();
    }

    /// What to send now, ahead of any plan. Call it only while the robot is online.
    pub fn take_due(&mut self, now_ms: u64) -> Vec<CloudMessage> {
        if !self.is_manageable() {
            return Vec::new();
        }
        self.rollout.take_due(now_ms).into_iter().chain(self.tally.take_due(now_ms)).collect()
    }

    /// When [`Self::take_due`] next has something to send.
    pub fn due_at_ms(&self) -> Option<u64> {
        let times = [self.rollout.due_at_ms(), self.tally.due_at_ms()];
        times.into_iter().flatten().min().filter(|_| self.is_manageable())
    }

    /// Whether a plan that is sent now would overtake the configuration that it may need.
    pub fn owes_configuration(&self, now_ms: u64) -> bool {
        self.is_manageable() && self.rollout.due_at_ms().is_some_and(|at_ms| at_ms <= now_ms)
    }

    pub fn view(&self, device_id: &str, connected: bool) -> MemberView {
        MemberView {
            device_id: device_id.to_owned(),
            connected,
            standing: match self.rollout.standing() {
                Standing::Behind if self.is_too_old() => Standing::Unsupported,
                standing => standing,
            },
            config_version: self.rollout.robots_version(),
            desired_version: self.configuration().map(|it| it.version),
            cause: self.rollout.cause().cloned(),
            versions: self.versions().cloned(),
        }
    }

    /// Over all the starts of its bridge.
    pub fn counters(&self) -> Counters {
        self.tally.total()
    }

    /// The likeliest first.
    pub(super) fn expected_vocabularies(&self) -> impl Iterator<Item = &str> {
        self.rollout.expected().filter(|_| !self.is_too_old()).map(|it| it.vocabulary.as_str())
    }

    /// Whether a later `hello` has been handled already.
    pub(crate) fn has_overtaken(&self, hello: &Hello, connected_at_ms: u64) -> bool {
        let told = Told { connected_at_ms, version: hello.config_version };
        self.greeting.as_ref().is_some_and(|(newest, _)| told < *newest)
    }

    fn greet(&mut self, hello: &Hello, connected_at_ms: u64) {
        if self.has_overtaken(hello, connected_at_ms) {
            return;
        }
        let told = Told { connected_at_ms, version: hello.config_version };
        let versions = Versions::of(hello);
        if let Some((before, versions_before)) = self.greeting.replace((told, versions.clone())) {
            // An update, or provisioning anew, needs a restart and so a new connection.
            let has_changed = versions != versions_before || told.version < before.version;
            if has_changed && before.connected_at_ms < connected_at_ms {
                self.rollout.forget_refusals();
            }
        }
        self.rollout.note_version(told);
    }

    fn versions(&self) -> Option<&Versions> {
        self.greeting.as_ref().map(|(_, versions)| versions)
    }

    fn is_manageable(&self) -> bool {
        self.versions().is_some_and(|versions| versions.catalog_hash.is_some())
    }

    fn is_too_old(&self) -> bool {
        self.versions().is_some() && !self.is_manageable()
    }
}
