//! Runs the tasks that the bridge adds to a step.

use std::sync::Arc;

use super::submit;
use crate::catalog::Capability;
use crate::contract::{Fields, Submission};
use crate::runner::environment::{Environment, Priority, Purpose, Urgency};
use crate::runner::model::{
    Attention, CallId, Helper, HelperPhase, Intent, Reason, RequestKind, Role, StepId, Task, Timer,
    Workflow,
};

pub enum HelperProgress {
    Pending,
    Completed,
    Failed(Reason),
}

/// Takes the step's helper for this role and capability as far as it can go, making it if need be.
pub fn drive(
    workflow: &mut Workflow,
    id: StepId,
    role: Role,
    name: &str,
    env: &mut Environment,
) -> HelperProgress {
    let Some(capability) = env.catalog.capability(name).cloned() else {
        return HelperProgress::Failed(Reason::UnknownCapability);
    };
    workflow.ask_attention(Attention::OnAnyChange);
    let is_it = |helper: &&Helper| helper.role == role && helper.capability == name;
    let known = workflow[id].helpers().iter().find(is_it).map(|helper| helper.phase.clone());
    let (now, is_stop) = (env.clock.now, role.priority() == Priority::Stop);
    let (phase, since) = match (known, env.device.connected_at()) {
        (Some(HelperPhase::Completed { .. }), _) => return HelperProgress::Completed,
        (Some(HelperPhase::Failed { reason, .. }), _) => return HelperProgress::Failed(reason),
        // Only a resume sets the robot going, so only a resume is never tried twice.
        (Some(HelperPhase::Sent(task)), _) if task.contact.is_missing() && role == Role::Resume => {
            return HelperProgress::Failed(Reason::OutcomeUnknown);
        }
        // What the bridge started, it may stop in any mode.
        (None | Some(HelperPhase::Intended(_)), _)
            if role != Role::Stop && !env.rights().allow(&capability) =>
        {
            return HelperProgress::Failed(Reason::ModeRestricted);
        }
        (_, None) => return HelperProgress::Pending,
        (Some(HelperPhase::Sent(task)), Some(connected_at)) if !is_gone(&task, role) => {
            (None, task.sent_at.max(connected_at))
        }
        (Some(HelperPhase::Intended(intent)), Some(connected_at)) => {
            let is_ready = env.writes.is_durable(intent.commit)
                && (role != Role::Resume || look_for_stop_button(env));
            if is_ready && env.device.calls.has_room() {
                (Some(send(workflow, id, role, &capability, intent, env)), now)
            } else {
                if is_ready {
                    workflow.awaits_room_since = Some(env.device.calls.next_id());
                }
                (None, intent.made_at.max(connected_at))
            }
        }
        (None | Some(HelperPhase::Sent(_)), Some(_)) => {
            env.writes.want(Urgency::Now, now);
            let intent = submit::new_intent(workflow, id, RequestKind::Harmless, env);
            match is_stop {
                true => (Some(send(workflow, id, role, &capability, intent, env)), now),
                false => (Some(HelperPhase::Intended(intent)), now),
            }
        }
    };
    if let Some(phase) = phase {
        workflow.edit(id).put_helper(Helper { role, capability: name.to_owned(), phase });
    }
    let deadline = since + if is_stop { env.config.call_timeout_ms } else { capability.timeout_ms };
    if now >= deadline {
        return HelperProgress::Failed(Reason::Timeout);
    }
    workflow.set_timer(Timer::HelperTimeout, deadline);
    HelperProgress::Pending
}

/// True once the context is current. The button may have been pressed during the pause, and its
/// event have been lost.
fn look_for_stop_button(env: &mut Environment) -> bool {
    let (device, now, any_call) = (&mut env.device, env.clock.now, CallId::default());
    let is_current = device.has_current_context(Some(any_call), now);
    if !is_current && !device.calls.is_asking(&Purpose::Context, any_call) {
        device.ask_for_context(now);
    }
    is_current
}

/// DeviceAgent does not know it, and its call cannot still arrive. A stop does not wait for that.
fn is_gone(task: &Task, role: Role) -> bool {
    task.contact.is_missing() && (role == Role::Stop || task.contact.submit_call.is_none())
}

impl Role {
    /// What stops or pauses does not wait for the disk or for other calls.
    fn priority(self) -> Priority {
        match self {
            Self::Stop | Self::Pause => Priority::Stop,
            Self::Check | Self::Clear | Self::Resume => Priority::Ordinary,
        }
    }
}

fn send(
    workflow: &Workflow,
    id: StepId,
    role: Role,
    capability: &Arc<Capability>,
    intent: Intent,
    env: &mut Environment,
) -> HelperPhase {
    let submission = Submission {
        cloud_step_id: format!("{}#{}", workflow[id].spec.id, capability.device_method),
        task_method: Some(capability.device_method.clone()),
        params: Some(capability.device_params(&Fields::new(), None)),
        timeout_ms: capability.timeout_ms,
        ..Submission::default()
    };
    let Intent { request_id, instance, .. } = intent;
    HelperPhase::Sent(submit::send(
        workflow,
        submission,
        &request_id,
        instance,
        role.priority(),
        env,
    ))
}
