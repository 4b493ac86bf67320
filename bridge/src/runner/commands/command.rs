//! The messages of the cloud that change something.

use serde::{Deserialize, Serialize};

use crate::contract::{CloudMessage, Control, Plan, limits};
use crate::runner::model::CommandKind;
use crate::runner::uplink::{Origin, Via};

#[derive(PartialEq, Serialize, Deserialize)]
pub enum Command {
    Plan(Box<Plan>),
    Control(CommandKind, Control),
}

impl Command {
    /// Gives back a message that is no command.
    pub fn from_message(message: CloudMessage) -> Result<Self, Box<CloudMessage>> {
        Ok(match message {
            CloudMessage::DeviceTaskRequests(plan) => Self::Plan(plan),
            CloudMessage::CancelWorkflow(control) => Self::Control(CommandKind::Cancel, control),
            CloudMessage::PauseWorkflow(control) => Self::Control(CommandKind::Pause, control),
            CloudMessage::ResumeWorkflow(control) => Self::Control(CommandKind::Resume, control),
            CloudMessage::SpeakerUpdate(control) => {
                Self::Control(CommandKind::SpeakerUpdate, control)
            }
            other => return Err(Box::new(other)),
        })
    }

    /// Makes it too late to start anything. False if that leaves nothing to decide.
    pub fn expire(&mut self) -> bool {
        match self {
            // A repeat is still a duplicate, and a stop still stops.
            Self::Plan(plan) => plan.expires_at_ms = Some(0),
            Self::Control(kind, _) if !kind.is_stop() => return false,
            Self::Control(_, control) => control.compensate = false,
        }
        true
    }

    pub fn traceparent(&self) -> Option<&String> {
        match self {
            Self::Plan(plan) => plan.traceparent.as_ref(),
            Self::Control(_, control) => control.traceparent.as_ref(),
        }
    }

    pub fn origin(&self, via: Via, ignored_fields: Vec<String>) -> Origin {
        let (request_id, workflow_id) = match self {
            Self::Plan(plan) => (plan.request_id.as_deref(), plan.workflow_id()),
            Self::Control(_, control) => {
                (control.request_id.as_deref(), Some(control.cloud_workflow_id.as_str()))
            }
        };
        let echo =
            |id: Option<&str>| id.filter(|id| id.len() <= limits::ID_BYTES).map(str::to_owned);
        Origin {
            via,
            request_id: echo(request_id),
            workflow_id: echo(workflow_id),
            traceparent: self.traceparent().cloned(),
            ignored_fields,
            has_stopped: false,
            is_dated: matches!(self, Self::Plan(plan) if plan.issued_at_ms.is_some()),
        }
    }
}
