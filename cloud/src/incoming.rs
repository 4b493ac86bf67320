//! Reads what a bridge sends, and says whose it is.

use a1_bridge::contract::{Ack, CloudMessage, Query, Receipt, Signal, SpokenTurn, Upstream};
use serde_json::Value;

use crate::Member;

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
            // The status of one workflow is for whoever asked.
            Self::Known(Upstream::Status(status)) if status.cloud_workflow_id.is_some() => {
                return Vec::new();
            }
            Self::Known(message) if Member::has_asked_for(message) => return Vec::new(),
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

    pub fn receipt(&self) -> Option<&Receipt> {
        match self {
            Self::Known(Upstream::Receipt(receipt)) => Some(receipt),
            _ => None,
        }
    }

    /// Of the command or the question that it answers.
    pub fn request_id(&self) -> Option<&str> {
        let Self::Known(message) = self else { return None };
        request_id_of(message)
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

pub(crate) fn request_id_of(message: &Upstream) -> Option<&str> {
    match message {
        Upstream::Receipt(receipt) => receipt.request_id.as_deref(),
        Upstream::Status(status) => status.request_id.as_deref(),
        Upstream::DeviceContext(report) => report.request_id.as_deref(),
        Upstream::Recording(part) => part.request_id.as_deref(),
        Upstream::Hello(_)
        | Upstream::TaskEvent(_)
        | Upstream::DeviceSignal(_)
        | Upstream::Turn(_) => None,
    }
}
