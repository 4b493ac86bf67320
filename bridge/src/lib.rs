//! The bridge between the A1 cloud and its TaskManager.

pub mod contract;
pub mod store;
