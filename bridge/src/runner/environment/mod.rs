//! What all workflows share. Rules only read it; `reconcile` also makes calls and asks for commits.

mod calls;
mod clock;
mod device;
mod listener;
mod unclaimed;
mod writes;

use std::sync::Arc;

pub use calls::{Priority, Purpose};
pub use clock::Clock;
pub use device::Device;
pub use unclaimed::UnclaimedTask;
pub use writes::{Urgency, WriteBuffer};

use super::Config;
use crate::admission::Abilities;
use crate::catalog::Catalog;
use crate::context::Room;

pub struct Environment {
    pub config: Config,
    pub catalog: Arc<Catalog>,
    pub clock: Clock,
    pub lifecycle: Lifecycle,
    pub device: Device,
    pub writes: WriteBuffer,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lifecycle {
    Running,
    /// Nothing new may start.
    ShuttingDown,
}

impl Environment {
    pub fn abilities(&self) -> Abilities<'_> {
        Abilities { mode: self.config.mode, methods: self.device.info().methods.as_deref() }
    }

    /// The map's rooms, if it is known.
    pub fn rooms(&self) -> Option<&[Room]> {
        self.device.context().rooms(self.clock.now)
    }
}
