//! What the console knows of a robot, apart from its runs.

use a1_bridge::Room;
use a1_bridge::contract::{Fields, Hello, StatusReport};
use serde::{Deserialize, Serialize};

/// With the console's time of its arrival.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Received<T> {
    pub at_ms: u64,
    pub value: T,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Robot {
    /// When the present connection said `hello`.
    #[serde(skip)]
    pub connected_at_ms: Option<u64>,
    pub hello: Option<Hello>,
    pub context: Option<Received<Fields>>,
    pub status: Option<Received<StatusReport>>,
    /// When another bridge last gave this robot's id.
    #[serde(skip)]
    pub namesake_at_ms: Option<u64>,
    /// Events and signals that arrived again.
    pub repeats: u64,
    #[serde(skip)]
    pub(super) asked_at_ms: u64,
    pub(super) last_issued_ms: u64,
}

impl Robot {
    /// The rooms of its map, if it has told of one.
    pub fn rooms(&self) -> Option<Vec<Room>> {
        a1_cloud::rooms_in(&self.context.as_ref()?.value)
    }

    /// The finished workflows whose cleaning or patrol still runs.
    pub fn left_running(&self) -> &[String] {
        self.status.as_ref().map_or(&[], |status| &status.value.left_running)
    }
}
