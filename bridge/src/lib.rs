//! The bridge between the A1 cloud and its TaskManager.

mod admission;
pub mod catalog;
mod clock;
mod cloud;
mod context;
pub mod contract;
mod device;
mod driver;
mod events;
pub mod runner;
pub mod settings;
pub mod store;

pub use admission::{Mode, ParsedToken, Preview, PreviewStep, parse_token, plan_message, preview};
pub use catalog::Catalog;
pub use context::Room;
pub use device::{
    Call, CallSupport, DeviceConnection, ProbeError, ProbeReport, TaskManager, probe,
};
pub use driver::{Bridge, Handle, Health, Observer, Platform, StartError, Status, Summary};
pub use settings::{Endpoint, Settings, SettingsError};
