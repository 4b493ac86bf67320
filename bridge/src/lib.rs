//! The bridge between the A1's cloud and its TaskManager.
//!
//! A [`Bridge`] holds the WebSocket to the cloud, runs the workflows that come over it at most
//! once, and sends their events back until they are acknowledged. A [`Handle`] steers it from any
//! thread.
//!
//! ```no_run
//! use a1_bridge::{Bridge, Platform, Settings};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let settings = Settings::load("bridge.toml".as_ref())?;
//! let (bridge, handle) = Bridge::open(settings, Platform::default())?;
//! let running = tokio::spawn(bridge.run());
//!
//! let plan = r#"{"cloud_workflow_id": "wf_1", "device_task_requests": [
//!     {"cloud_step_id": "go", "capability": "move", "params": {"position": "거실"}}]}"#;
//! println!("{:?}", handle.hand_over(plan.to_owned()).await);
//!
//! handle.stop();
//! running.await?;
//! # Ok(())
//! # }
//! ```
//!
//! To reach DeviceAgent over something other than a socket, implement [`TaskManager`]. To judge a
//! plan without running it, use [`preview`]. To run workflows in virtual time, use the
//! [`runner`] with [`store::MemoryStorage`].

#![warn(missing_docs)]

mod admission;
pub mod catalog;
mod clock;
mod cloud;
mod context;
mod device;
mod dialect;
mod digest;
mod driver;
mod events;
mod files;
mod json_text;
mod probe;
pub mod recording;
pub mod runner;
pub mod settings;
pub mod store;
mod time;
mod transport;
pub mod voice;

pub use a1_contract as contract;
pub use admission::{
    Amendment, Deed, EarlierStep, Mode, ParsedToken, Preview, PreviewStep, check_disabled,
    ignored_fields, owner_of, parse_token, plan_message, preview, preview_amendment,
    safety_stops_in,
};
pub use catalog::Catalog;
pub use context::Room;
pub use device::{Call, DeviceConnection, TaskManager};
pub use dialect::{DeviceMessage, WireCall, Wording};
pub use driver::{Bridge, Handle, Health, Observer, Platform, StartError, Status, Summary};
pub use events::{explain_rejection, sentence};
pub use files::{FILE_BYTES, read_text_file};
pub use probe::{
    CallSupport, Finding, ProbeError, ProbeReport, Trial, Verdict, probe, probe_actively,
};
pub use settings::{Endpoint, Settings, SettingsError};
pub use voice::{TurnOutcome, TurnStatus, Utterance};
