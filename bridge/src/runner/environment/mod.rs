//! What all workflows share. Rules only read it; `reconcile` also makes calls and asks for commits.

mod calls;
mod clock;
mod device;
mod listener;
mod unclaimed;
mod writes;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use calls::{Priority, Purpose};
pub use clock::Clock;
pub use device::Device;
pub use unclaimed::UnclaimedTask;
pub use writes::{Urgency, WriteBuffer};

use super::Config;
use crate::admission::{Abilities, Rights};
use crate::catalog::Catalog;
use crate::context::Room;
use crate::contract::Restrictions;

#[derive(Serialize, Deserialize)]
pub struct Environment {
    pub config: Config,
    pub configuration: Configuration,
    /// With the configuration's vocabulary.
    #[serde(skip, default = "Catalog::builtin")]
    pub catalog: Arc<Catalog>,
    #[serde(skip, default = "Catalog::builtin")]
    pub provisioned_catalog: Arc<Catalog>,
    pub clock: Clock,
    pub lifecycle: Lifecycle,
    pub device: Device,
    pub writes: WriteBuffer,
}

/// What the cloud's last `configure` said.
#[derive(Default, Serialize, Deserialize)]
pub struct Configuration {
    pub version: u64,
    /// The version that is on the disk, which is the one that `hello` gives.
    pub stored_version: u64,
    #[serde(skip)]
    pub vocabulary: String,
    pub restrictions: Restrictions,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Lifecycle {
    Running,
    /// Nothing new may start.
    ShuttingDown,
}

impl Environment {
    pub fn abilities(&self) -> Abilities<'_> {
        Abilities { rights: self.rights(), methods: self.device.info().methods.as_deref() }
    }

    pub fn rights(&self) -> Rights<'_> {
        let Config { mode, disabled, .. } = &self.config;
        Rights { mode: *mode, disabled, restrictions: Some(&self.configuration.restrictions) }
    }

    /// The map's rooms, if it is known.
    pub fn rooms(&self) -> Option<&[Room]> {
        self.device.context().rooms(self.clock.now)
    }
}
