//! A model of the A1 and its DeviceAgent TaskManager.
//!
//! [`Simulator`] is pure and runs in virtual time; [`server`] puts it behind a socket. It shares
//! no code or data with the bridge, so it cannot agree with the bridge's mistakes.

mod action;
mod agent;
mod body;
mod cli;
mod context;
mod geometry;
mod happening;
mod home;
mod journal;
mod methods;
mod native;
mod port;
mod queues;
mod registry;
mod sensors;
pub mod server;
mod simulator;
mod snapshot;
mod sources;
mod task;
mod wire;

pub use agent::{Dialect, Flaw, Options};
pub use body::Activity;
pub use cli::{Args, run};
pub use context::Context;
pub use geometry::{Point, Rect};
pub use happening::Happening;
pub use home::{Corridor, Home, Room};
pub use journal::{Cause, Deed, Entry};
pub use registry::method_names;
pub use sensors::{SensorState, Source};
pub use simulator::Simulator;
pub use snapshot::{ActivityView, Snapshot};
pub use wire::{Event, EventName, Failure, Output, Owner, TaskRef, TaskState, TaskView};
