//! Scenarios as data: the bridge's runner, the simulator and a scripted cloud, joined in virtual
//! time. `docs/scenarios.md` describes the files.

mod align;
mod cli;
mod cloud;
mod format;
mod judge;
mod junit;
mod line;
mod observe;
mod play;
mod summary;
mod supervisor;
mod update;
mod world;

pub use cli::{Args, run, run_to};
pub use format::{Feature, Scenario, load};
pub use play::{Direction, Message, Outcome, Stage};
