//! Reads what a bridge sends, and says whose it is.

use a1_bridge::contract::{Ack, CloudMessage, Query, Signal, SpokenTurn, Upstream};
use serde_json::Value;

/// A message from a bridge.
#[derive(Clone, Debug)]
pub enum Incoming {
    Known(Upstream),
    /// As a newer bridge may send. It is acknowledged, or the bridge would send it for ever.
    Unknown(Value),
}

impl Incoming {
    /// Fails only if the text is not JSON.
    pub fn parse(text: &str) -> serde_json::Result<Self> {
        serde_json::from_str(text)
            .map(Self::Known)
            .or_else(|_| serde_json::from_str(text).map(Self::Unknown))
    }

    pub fn fingerprint(&self) -> Option<&str> {
        match self {
            Self::Known(Upstream::TaskEvent(event)) => Some(&event.event_fingerprint),
            Self::Known(Upstream::DeviceSignal(signal)) => Some(&signal.event_fingerprint),
            Self::Known(_) => None,
            Self::Unknown(message) => message["event_fingerprint"].as_str(),
        }
    }

    /// To send once the message is stored, also if it is a repeat: the first answer was lost.
    pub fn replies(&self) -> Vec<CloudMessage> {
        let ack = |it: &str| CloudMessage::Ack(Ack { event_fingerprints: vec![it.to_owned()] });
        let has_new_map = matches!(self, Self::Known(Upstream::DeviceSignal(it)) if it.signal == Signal::MapChanged);
        let query = has_new_map.then(|| CloudMessage::GetContext(Query::default()));
        self.fingerprint().map(ack).into_iter().chain(query).collect()
    }

    /// The workflows that it names. A `hello` concerns every unfinished goal besides.
    pub fn workflow_ids(&self) -> Vec<&str> {
        let listed = match self {
            Self::Known(Upstream::Hello(hello)) => &hello.workflows,
            Self::Known(Upstream::Status(status)) => &status.workflows,
            Self::Known(Upstream::TaskEvent(event)) => return vec![&event.cloud_workflow_id],
            Self::Known(Upstream::Receipt(receipt)) => {
                return receipt.cloud_workflow_id.as_deref().into_iter().collect();
            }
            Self::Known(Upstream::DeviceSignal(signal)) => {
                return signal.cloud_workflow_ids.iter().map(String::as_str).collect();
            }
            Self::Known(
                Upstream::DeviceContext(_) | Upstream::Turn(_) | Upstream::Recording(_),
            ) => return Vec::new(),
            Self::Unknown(message) => {
                return message["cloud_workflow_id"].as_str().into_iter().collect();
            }
        };
        listed.iter().map(|workflow| workflow.cloud_workflow_id.as_str()).collect()
    }

    pub fn turn(&self) -> Option<&SpokenTurn> {
        match self {
            Self::Known(Upstream::Turn(turn)) => Some(turn),
            _ => None,
        }
    }

    pub fn is_hello(&self) -> bool {
        matches!(self, Self::Known(Upstream::Hello(_)))
    }
}
