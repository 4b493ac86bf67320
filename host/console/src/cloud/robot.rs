//! What the console knows of a robot, apart from its runs.

use a1_bridge::Room;
use a1_bridge::contract::{Fields, Hello, StatusReport};
use a1_cloud::Member;
use serde::{Deserialize, Serialize};

const CURRENT_MS: u64 = 3_000;

/// With the console's time of its arrival.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Received<T> {
    pub at_ms: u64,
    pub value: T,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Robot {
    /// When the present connection sent its first message.
    #[serde(skip)]
    pub connected_at_ms: Option<u64>,
    pub hello: Option<Hello>,
    #[serde(default)]
    pub member: Member,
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

    /// The workflows that its last status had as unfinished, or as still cleaning or on patrol.
    pub fn occupied_by(&self) -> Vec<String> {
        let Some(Received { value: status, .. }) = &self.status else { return Vec::new() };
        let listed = status.workflows.iter().map(|workflow| &workflow.cloud_workflow_id);
        listed.chain(&status.left_running).cloned().collect()
    }

    /// Whether a current context says that it moves, cleans or patrols, for whomever.
    pub fn is_seen_busy(&self, now_ms: u64) -> bool {
        let current =
            self.context.as_ref().filter(|it| now_ms.saturating_sub(it.at_ms) <= CURRENT_MS);
        let says = |(source, field)| {
            current.and_then(|it| it.value.get::<str>(source)?.get::<&str>(field)?.as_bool())
        };
        [("movement", "moving"), ("cleaning", "running"), ("security", "running")]
            .into_iter()
            .any(|it| says(it) == Some(true))
    }
}
