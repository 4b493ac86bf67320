//! The bridge between the A1 cloud and its TaskManager.

mod admission;
pub mod catalog;
mod context;
pub mod contract;
mod events;
pub mod runner;
pub mod store;

pub use admission::{Mode, ParsedToken, Preview, PreviewStep, parse_token, plan_message, preview};
pub use catalog::Catalog;
pub use context::Room;
