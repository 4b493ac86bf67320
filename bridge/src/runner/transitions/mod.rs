//! The moves from one phase to the next, each with the event that tells of it. Commands, updates
//! and `reconcile` all use these, so a phase and its event cannot part.

pub mod activity;
pub mod step;
pub mod workflow;
