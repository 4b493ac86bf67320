//! The other side of the bridge, for development: a cloud, a web console and simulated fleets.

mod access;
pub mod cloud;

pub use cloud::Cloud;

/// The wall clock, as the protocol writes it.
fn now_ms() -> u64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as u64)
}
