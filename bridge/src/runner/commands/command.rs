//! The messages of the cloud that change something.

use crate::contract::{CloudMessage, Control, Plan, limits};
use crate::runner::model::CommandKind;
use crate::runner::uplink::Origin;

#[derive(PartialEq)]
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

    pub fn origin(&self, ticket: Option<u64>, ignored_fields: Vec<String>) -> Origin {
        let (request_id, workflow_id) = match self {
            Self::Plan(plan) => (plan.request_id.as_deref(), plan.workflow_id()),
            Self::Control(_, control) => {
                (control.request_id.as_deref(), Some(control.cloud_workflow_id.as_str()))
            }
        };
        let echo =
            |id: Option<&str>| id.filter(|id| id.len() <= limits::ID_BYTES).map(str::to_owned);
        Origin {
            ticket,
            request_id: echo(request_id),
            workflow_id: echo(workflow_id),
            ignored_fields,
            has_stopped: false,
        }
    }
}
