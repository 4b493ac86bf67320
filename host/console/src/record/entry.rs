//! The rows of a timeline.

use a1_bridge::contract::{CloudMessage, Upstream};
use a1_sim::Happening;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    /// The console's wall clock.
    pub at_ms: u64,
    #[serde(flatten)]
    pub note: Note,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", content = "message", rename_all = "snake_case")]
pub enum Note {
    /// Commanded without a link. It is sent after the next `hello`.
    Queued(CloudMessage),
    Sent(CloudMessage),
    Heard(Upstream),
    /// An event or a signal that this cloud cannot read, as a newer bridge may send.
    Unknown(Value),
    Disconnected,
    /// Another bridge gave this robot's id, and was turned away.
    Namesake,
    ConsoleRestarted,
    Fault(Fault),
    /// It was injected before the run began, and was still in force.
    StandingFault(Fault),
}

/// Something that a person made go wrong, or right again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    Happenings(Vec<Happening>),
    DropLink,
    RestartBridge,
}
