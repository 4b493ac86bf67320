//! Pauses and resumes a step's activity, as `rules::stop::pause_action` says.

use super::helper::{self, HelperProgress};
use crate::contract::Fields;
use crate::runner::environment::Environment;
use crate::runner::model::{
    AfterStop, Helper, HelperPhase, Reason, Role, RunStatus, StepId, Suspension, TaskSlot, Timer,
    Workflow,
};
use crate::runner::rules::start::{self, Turn};
use crate::runner::rules::stop::{self, PauseAction};
use crate::runner::rules::{authority, evidence};
use crate::runner::transitions;

pub fn drive(workflow: &mut Workflow, id: StepId, env: &mut Environment) {
    match stop::pause_action(workflow, &workflow[id], &env.catalog) {
        PauseAction::None => {}
        PauseAction::Stop(then) => {
            transitions::step::request_stop(workflow, id, then, env.clock.now)
        }
        PauseAction::Suspend(capability) => suspend(workflow, id, &capability, env),
        PauseAction::Resume(capability) => resume(workflow, id, &capability, env),
    }
}

fn suspend(workflow: &mut Workflow, id: StepId, capability: &str, env: &mut Environment) {
    let is_paused_already = match workflow[id].suspension {
        Suspension::None => has_status(workflow, id, &RunStatus::Paused),
        Suspension::Doubted => evidence::is_seen_paused(&workflow[id], env),
        _ => false,
    };
    let progress = match is_paused_already {
        true => HelperProgress::Completed,
        false => helper::drive(workflow, id, Role::Pause, capability, env),
    };
    match progress {
        HelperProgress::Pending => {}
        HelperProgress::Completed => {
            workflow.edit(id).suspension = Suspension::Suspended;
            switch_status(workflow, id, RunStatus::Running, RunStatus::Paused, env);
        }
        // What will not pause is stopped: a pause never leaves the robot moving.
        HelperProgress::Failed(_) => {
            let then = AfterStop::Fail(Reason::NotResumable);
            transitions::step::request_stop(workflow, id, then, env.clock.now);
        }
    }
}

fn resume(workflow: &mut Workflow, id: StepId, capability: &str, env: &mut Environment) {
    let is_unsent = matches!(
        workflow[id].suspension,
        Suspension::Suspended
            | Suspension::Doubted
            | Suspension::Resuming(Helper { phase: HelperPhase::Intended(_), .. })
    );
    if is_unsent && !take_turn(workflow, id, env) {
        return;
    }
    let progress = match is_unsent && has_status(workflow, id, &RunStatus::Running) {
        true => HelperProgress::Completed,
        false => helper::drive(workflow, id, Role::Resume, capability, env),
    };
    match progress {
        HelperProgress::Pending => {}
        HelperProgress::Completed => {
            workflow.edit(id).suspension = Suspension::None;
            switch_status(workflow, id, RunStatus::Paused, RunStatus::Running, env);
        }
        HelperProgress::Failed(reason) => {
            workflow.edit(id).suspension = Suspension::Suspended;
            transitions::workflow::hold(workflow, reason, env);
        }
    }
}

/// True if the resume may be sent now.
fn take_turn(workflow: &mut Workflow, id: StepId, env: &Environment) -> bool {
    match start::resume_turn(workflow, env) {
        Turn::Due { .. } | Turn::TooLate if !authority::passes_gate(&workflow[id], env) => {
            transitions::workflow::hold(workflow, Reason::SpeakerNotAuthorized, env);
        }
        Turn::Due { too_late_at } => {
            if let Some(too_late_at) = too_late_at {
                workflow.set_timer(Timer::Overdue, too_late_at);
            }
            return true;
        }
        Turn::TooLate => transitions::workflow::interrupt(workflow, env),
        _ => {}
    }
    if workflow[id].suspension != Suspension::Suspended {
        workflow.edit(id).suspension = Suspension::Suspended;
    }
    false
}

fn has_status(workflow: &Workflow, id: StepId, status: &RunStatus) -> bool {
    workflow[id].run().is_some_and(|run| run.status == *status)
}

/// The pause or resume method has confirmed what the task's own event may not have said yet.
fn switch_status(
    workflow: &mut Workflow,
    id: StepId,
    from: RunStatus,
    to: RunStatus,
    env: &Environment,
) {
    if !has_status(workflow, id, &from) {
        return;
    }
    if let Some(contact) = workflow.contact_mut(id, TaskSlot::Own) {
        contact.fresh_from = env.device.calls.next_id();
    }
    transitions::step::set_status(workflow, id, to, Fields::new(), env.clock.now);
}
