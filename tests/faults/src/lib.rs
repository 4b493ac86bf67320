//! The real runner and its records, the simulator and a cloud, under seeded faults in virtual time.
//!
//! A seed gives a [`Scenario`]; [`run`] plays it and checks the invariants of `docs/guarantees.md`
//! after each transition, against what the simulated robot really did.

mod command;
mod disk;
mod flaws;
mod generate;
mod household;
mod oracle;
mod plans;
mod refusals;
mod scenario;
mod search;
mod tally;
mod world;

pub use oracle::{Invariant, Violation};
pub use scenario::Scenario;
pub use search::{Failure, explain, search};
pub use tally::Tally;
pub use world::{Outcome, record, run};
