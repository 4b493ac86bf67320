//! One run's script. With its seed it decides everything, so it replays exactly.

use std::sync::{Arc, LazyLock};

use a1_bridge::runner::Config;
use a1_bridge::{Catalog, Mode};
use a1_sim::{Dialect, Happening, Options};

use crate::command::{Ask, Command};

/// The robot, the settings, the links' quality, and what happens when.
#[derive(Clone, Debug)]
pub struct Scenario {
    pub(crate) seed: u64,
    pub(crate) agent: Options,
    pub(crate) config: Config,
    pub(crate) cloud_noise: Noise,
    pub(crate) device_noise: Noise,
    /// How many lines of DeviceAgent in a hundred have a field that is absent or unreadable.
    pub(crate) garbling: u8,
    /// The handshake has a `Date`.
    pub(crate) tells_time: bool,
    /// In order of time. Faults cease after the last.
    pub(crate) script: Vec<(u64, Cue)>,
}

/// How many messages in a hundred meet each fate.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Noise {
    pub lost: u8,
    pub repeated: u8,
    /// Later ones overtake these.
    pub late: u8,
}

#[derive(Clone, Debug)]
pub enum Cue {
    Issue(Command),
    /// The cloud sends a command once more, though it may have its receipt.
    Repeat(usize),
    Robot(Happening),
    /// The bridge dies after so many more of its own inputs and outputs.
    Crash {
        after_points: u32,
        power_loss: bool,
        down_ms: u64,
    },
    /// The bridge is started again with this `policy.mode`.
    RestartInto(Mode),
    DiskFails {
        for_ms: u64,
    },
    DiskStalls {
        for_ms: u64,
    },
    /// The bridge stands still while the robot and the cloud go on.
    Suspend {
        for_ms: u64,
    },
    CloudDrops {
        for_ms: u64,
    },
    DeviceDrops {
        for_ms: u64,
    },
}

impl Scenario {
    pub fn catalog(&self) -> Arc<Catalog> {
        static SOURCES: LazyLock<Arc<Catalog>> = LazyLock::new(|| {
            Catalog::with_site(include_str!("../../../examples/catalogs/sources.toml"))
                .expect("the example is sound")
        });
        match self.agent.dialect {
            Dialect::Assumed => Catalog::builtin(),
            Dialect::Sources => SOURCES.clone(),
        }
    }

    /// The scenarios that are one cue, step or kind of noise simpler.
    pub(crate) fn simpler(&self) -> Vec<Self> {
        let mut all = Vec::new();
        let mut vary = |change: &dyn Fn(&mut Self)| {
            let mut other = self.clone();
            change(&mut other);
            all.push(other);
        };
        for at in (0..self.script.len()).rev() {
            vary(&|it| drop(it.script.remove(at)));
        }
        if self.cloud_noise != Noise::default() {
            vary(&|it| it.cloud_noise = Noise::default());
        }
        if self.device_noise != Noise::default() {
            vary(&|it| it.device_noise = Noise::default());
        }
        for (at, (_, cue)) in self.script.iter().enumerate() {
            let Cue::Issue(command) = cue else { continue };
            for gone in command.steps().iter().filter(|_| command.steps().len() > 1) {
                vary(&|it| {
                    if let Cue::Issue(Command { ask: Ask::Plan { steps, .. }, .. }) =
                        &mut it.script[at].1
                    {
                        steps.retain(|step| step.number != gone.number);
                        steps.iter_mut().for_each(|it| it.depends_on.retain(|n| *n != gone.number));
                    }
                });
            }
        }
        all
    }
}
