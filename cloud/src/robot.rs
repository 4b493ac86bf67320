//! Where a robot can be reached, and what it last said of itself.

use std::collections::VecDeque;

use a1_bridge::Room;
use a1_bridge::contract::{CloudMessage, DeviceSignal, Fields, Hello, SpokenTurn, Upstream};
use serde::{Deserialize, Serialize};

use crate::{Admitted, Incoming, Member};

const KEPT_SIGNALS: usize = 32;

/// A gateway's handlers run in any order, so connections are compared by when they were made.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Robot {
    /// Absent while it is offline.
    pub connection_id: Option<String>,
    /// Of its newest connection, also once that has ended.
    connected_at_ms: u64,
    /// Of the token with which that was made, if the gateway tells.
    #[serde(default)]
    token_serial: Option<u64>,
    #[serde(default)]
    pub member: Member,
    pub hello: Option<Hello>,
    pub context: Option<Fields>,
    /// From the last context that had a usable map.
    pub rooms: Option<Vec<Room>>,
    /// Newest first.
    pub signals: VecDeque<DeviceSignal>,
    /// The turn that has no reply yet, and when the robot gives up on it.
    #[serde(default)]
    open_turn: Option<(String, u64)>,
}

impl Robot {
    /// Any message shows that its connection is up, so a lost `hello` costs nothing. True if this
    /// is a new one, and the commands without a receipt should be sent again.
    pub fn note_connection(
        &mut self,
        id: &str,
        connected_at_ms: u64,
        token_serial: Option<u64>,
    ) -> bool {
        let is_new =
            connected_at_ms > self.connected_at_ms && self.connection_id.as_deref() != Some(id);
        if is_new {
            (self.connection_id, self.connected_at_ms) = (Some(id.to_owned()), connected_at_ms);
            self.token_serial = token_serial;
            self.member.repeat_commands();
        }
        is_new
    }

    /// Its connection, for its [`Credentials`](crate::Credentials).
    pub fn admitted(&self) -> Option<Admitted> {
        let serial = self.connection_id.as_ref().and(self.token_serial)?;
        Some(Admitted { serial, connected_at_ms: self.connected_at_ms })
    }

    /// What to send now, ahead of any plan.
    pub fn take_due(&mut self, now_ms: u64) -> Vec<CloudMessage> {
        self.connection_id.as_ref().map(|_| self.member.take_due(now_ms)).unwrap_or_default()
    }

    /// Nothing is due for a robot that is offline, since its next connection brings it back.
    pub fn due_at_ms(&self) -> Option<u64> {
        self.connection_id.as_ref().and(self.member.due_at_ms())
    }

    /// `connected_at_ms` is 0 if it is not known.
    pub fn note_closed(&mut self, id: &str, connected_at_ms: u64) {
        self.connection_id.take_if(|current| current == id);
        if self.connection_id.is_none() {
            self.connected_at_ms = self.connected_at_ms.max(connected_at_ms);
        }
    }

    pub fn begin_turn(&mut self, turn: &SpokenTurn, now_ms: u64) {
        let until_ms =
            now_ms.saturating_add(turn.timeout_ms.unwrap_or(SpokenTurn::DEFAULT_TIMEOUT_MS));
        self.open_turn = Some((turn.turn_id.clone(), until_ms));
    }

    pub fn end_turn(&mut self, turn: &SpokenTurn) {
        self.open_turn.take_if(|(id, _)| *id == turn.turn_id);
    }

    /// What the person has said may overrule a decision, so that waits.
    pub fn is_in_turn(&self, now_ms: u64) -> bool {
        self.open_turn.as_ref().is_some_and(|(_, until_ms)| now_ms < *until_ms)
    }

    pub fn hear(&mut self, message: &Incoming, connected_at_ms: u64, now_ms: u64) {
        let Incoming::Known(message) = message else { return };
        self.member.hear(message, connected_at_ms, now_ms);
        let is_current = connected_at_ms >= self.connected_at_ms;
        match message {
            Upstream::Hello(hello)
                if is_current && !self.member.has_overtaken(hello, connected_at_ms) =>
            {
                self.hello = Some(hello.clone())
            }
            Upstream::DeviceContext(report) if is_current => {
                self.rooms = rooms_in(&report.context).or(self.rooms.take());
                self.context = Some(report.context.clone());
            }
            Upstream::Turn(turn) if is_current => {
                self.rooms = rooms_in(&turn.voice_context.device_context).or(self.rooms.take());
                self.context = Some(turn.voice_context.device_context.clone());
            }
            Upstream::DeviceSignal(signal) if !self.signals.contains(signal) => {
                self.signals.truncate(KEPT_SIGNALS - 1);
                self.signals.push_front(signal.clone());
            }
            _ => {}
        }
    }
}

/// The rooms of a context's map, if it has one.
pub fn rooms_in(context: &Fields) -> Option<Vec<Room>> {
    Some(context.get("map")?.get("rooms")?.as_array()?.iter().filter_map(Room::read).collect())
}
