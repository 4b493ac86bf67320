//! Keeps in touch with a step's tasks, and watches their deadlines.

use super::{pause, stop};
use crate::contract::{CallArgs, Evidence, Fields, StepState, TaskIds, limits};
use crate::events::Projection;
use crate::runner::environment::{Environment, Priority, Purpose};
use crate::runner::model::{
    AfterStop, Attention, ContactState, Poll, Reason, Remains, RunStatus, Step, StepId,
    StepOutcome, StepPhase, Suspension, Task, TaskSlot, Timer, Workflow,
};
use crate::runner::rules::{hold, start};
use crate::runner::{rules, transitions};
use crate::time::BootMs;

/// When a task is first asked after, if no event at all has come since it was sent.
const FIRST_POLL_MS: u64 = 2_000;

pub fn has_something_to_follow(step: &Step) -> bool {
    match &step.phase {
        StepPhase::Waiting(_) | StepPhase::Blocked { .. } => false,
        StepPhase::Done { .. } => step.may_still_run() || step.suspension != Suspension::None,
        _ => true,
    }
}

pub fn follow(workflow: &mut Workflow, id: StepId, env: &mut Environment) {
    let step = &workflow[id];
    if step.is_done() && !step.may_still_run() {
        workflow.edit(id).suspension = Suspension::None;
        return;
    }
    // A replan lets a safety stop finish. If it is blocked instead, no hold would ever end it.
    if step.is_retired && step.state() == StepState::Blocked {
        let then = AfterStop::Cancel(Reason::Replanned);
        transitions::step::request_stop(workflow, id, then, env.clock.now);
    }
    if workflow[id].live_run().is_some()
        && rules::stop::is_forbidden_before_its_start(&workflow[id], env)
    {
        let then = AfterStop::Fail(Reason::ModeRestricted);
        transitions::step::request_stop(workflow, id, then, env.clock.now);
    }
    if workflow[id].stop().is_some() {
        stop::drive(workflow, id, env);
    } else if workflow[id].phase == StepPhase::InCloud {
        await_cloud(workflow, id, env);
    } else {
        watch_task(workflow, id, env);
        pause::drive(workflow, id, env);
    }
    let slots: Vec<_> = workflow[id].open_tasks().map(|(slot, _)| slot).collect();
    for slot in slots {
        keep_in_touch(workflow, id, slot, env);
    }
}

fn await_cloud(workflow: &mut Workflow, id: StepId, env: &Environment) {
    let (step, now) = (&workflow[id], env.clock.now);
    let timeout_ms = step.spec.timeout_ms.unwrap_or(env.config.decision_timeout_ms);
    let deadline = step.history.changed_at + timeout_ms;
    if step.result.is_some() {
        let proof = (Projection::default(), Evidence::Reported);
        transitions::step::complete(workflow, id, proof, Remains::Nothing, now);
    } else if now < deadline {
        workflow.set_timer(Timer::StepTimeout, deadline);
    } else {
        transitions::step::end(
            workflow,
            id,
            StepOutcome::Failed(Reason::Timeout),
            Fields::new(),
            now,
        );
    }
}

/// Polls, so that a lost event only delays. A task that is lost is looked for in the list.
fn keep_in_touch(workflow: &mut Workflow, id: StepId, slot: TaskSlot, env: &mut Environment) {
    let (step, now) = (&workflow[id], env.clock.now);
    let Some(task) = step.open_task(slot) else { return };
    let due_at = match task.contact.state {
        ContactState::Known { poll: Poll::Wanted, .. } => now,
        ContactState::Known { poll: Poll::Idle, .. } => next_poll_at(step, slot, task, env),
        ContactState::Lost
            if !env.device.calls.is_asking(&Purpose::List, task.contact.fresh_from) =>
        {
            return env.device.want_task_list(now);
        }
        _ => return,
    };
    if now < due_at {
        return workflow.set_timer(Timer::StatusPoll, due_at);
    }
    let Some(task_id) = task.task_id.clone() else { return };
    let purpose = Purpose::Poll(task_ids(workflow, step, slot, task));
    let is_routine =
        slot == TaskSlot::Own && step.stop().is_none() && task.contact.poll() == Some(Poll::Idle);
    let priority = if is_routine { Priority::Background } else { Priority::Ordinary };
    let call = env.device.calls.make(CallArgs::GetTaskStatus { task_id }, purpose, priority);
    if let Some(contact) = workflow.contact_mut(id, slot) {
        contact.set_poll(Poll::Asking(call));
        contact.polled_at = now;
    }
}

/// Whatever has `call_timeout_ms` to confirm is asked after in time, in case its event is lost.
fn next_poll_at(step: &Step, slot: TaskSlot, task: &Task, env: &Environment) -> BootMs {
    let config = &env.config;
    let is_new_helper =
        slot != TaskSlot::Own && task.contact.polled_at < task.sent_at + config.call_timeout_ms;
    let interval_ms = if step.is_stopping() || is_new_helper {
        config.status_poll_ms.min(config.call_timeout_ms.div_ceil(2))
    } else if step.spec.run_at.is_none() && env.device.listener.is_silent_since(task.sent_at) {
        // The listener may be lost. A DeviceAgent that is merely quiet is asked less and less often.
        let waited_ms = task.contact.polled_at.since(task.sent_at);
        waited_ms.max(FIRST_POLL_MS).min(config.status_poll_ms)
    } else {
        config.status_poll_ms
    };
    let stopping_since = step.stop().map_or(task.sent_at, |stop| stop.since);
    task.contact.polled_at.max(task.sent_at).max(stopping_since) + interval_ms
}

pub fn task_ids(workflow: &Workflow, step: &Step, slot: TaskSlot, task: &Task) -> TaskIds {
    TaskIds {
        task_id: task.task_id.clone(),
        request_id: Some(task.request_id.0.clone()),
        cloud_workflow_id: Some(workflow.head().id.clone()),
        cloud_step_id: (slot == TaskSlot::Own).then(|| step.spec.id.clone()),
    }
}

fn watch_task(workflow: &mut Workflow, id: StepId, env: &Environment) {
    let step = &workflow[id];
    let StepPhase::OnDevice(run) = &step.phase else { return };
    let (task, history) = (&run.task, &step.history);
    let starts_at = match step.spec.run_at {
        Some(run_at) if !history.has_started => {
            env.clock.place(run_at).min(env.clock.now + limits::DURATION_MS)
        }
        _ => BootMs(0),
    };
    let timeout_ms = step.spec.timeout_ms();
    match (task.contact.state, &run.status) {
        (ContactState::Missing, RunStatus::Unaccounted) => {}
        // Whether it may be sent again depends on what DeviceAgent says of itself.
        (ContactState::Missing, _) if !env.device.has_info() => {
            workflow.ask_attention(Attention::OnAnyChange);
        }
        (ContactState::Missing, _) if start::may_send_again(step, run, env) => {}
        (ContactState::Missing, _) => mark_unaccounted(workflow, id, env),
        (ContactState::Lost, _) => {
            let silent_since = task.contact.heard_at.max(env.clock.opened_at).max(starts_at);
            give_up_after(workflow, id, silent_since, env);
        }
        (_, RunStatus::Paused) if !workflow.is_paused() => {
            give_up_after(workflow, id, history.changed_at, env);
        }
        // The activity is over, and only its event can say that it did its work.
        (ContactState::Outlived { seen_ended_at: Some(at) }, _) => {
            let given_up_at = at + env.config.call_timeout_ms;
            if env.clock.now < given_up_at {
                workflow.set_timer(Timer::LateEvent, given_up_at);
            } else if let Some(contact) = workflow.contact_mut(id, TaskSlot::Own) {
                contact.state = ContactState::Missing;
                workflow.touch();
            }
        }
        (ContactState::Outlived { .. }, RunStatus::Running) => {
            let deadline = (history.changed_at + timeout_ms).earlier_by(history.ran_ms);
            if env.clock.now < deadline {
                workflow.set_timer(Timer::StepTimeout, deadline);
            } else {
                transitions::step::request_stop(
                    workflow,
                    id,
                    AfterStop::Fail(Reason::Timeout),
                    env.clock.now,
                );
            }
        }
        (ContactState::Known { .. }, RunStatus::Running) => {
            let deadline = (history.changed_at + timeout_ms).earlier_by(history.ran_ms);
            time_out_at(workflow, id, deadline, env);
        }
        (ContactState::Known { .. }, RunStatus::Submitted | RunStatus::Queued) => {
            let since = task.sent_at.max(starts_at);
            // The time-out counts from a start, and the start's event may have been lost.
            poll_at(workflow, id, since + timeout_ms, env);
            time_out_at(workflow, id, since + timeout_ms.max(env.config.resume_window_ms), env);
        }
        _ => {}
    }
}

/// DeviceAgent does not know a task that may have run.
pub fn mark_unaccounted(workflow: &mut Workflow, id: StepId, env: &Environment) {
    transitions::activity::assume_left_running(workflow, id, env);
    transitions::step::set_status(
        workflow,
        id,
        RunStatus::Unaccounted,
        Fields::new(),
        env.clock.now,
    );
}

fn give_up_after(workflow: &mut Workflow, id: StepId, since: BootMs, env: &Environment) {
    let overdue_at = hold::overdue_at(workflow, since, &env.config);
    if env.clock.now < overdue_at {
        workflow.set_timer(Timer::Overdue, overdue_at);
    } else if workflow[id].spec.is_immediate_stop() {
        let outcome = StepOutcome::Failed(Reason::Interrupted);
        transitions::step::end(workflow, id, outcome, Fields::new(), env.clock.now);
    } else {
        transitions::workflow::interrupt(workflow, env);
    }
}

/// A task is asked after once more before it is called late.
fn time_out_at(workflow: &mut Workflow, id: StepId, deadline: BootMs, env: &Environment) {
    poll_at(workflow, id, deadline, env);
    let was_asked_after = workflow[id].run().is_some_and(|run| {
        run.task.contact.poll() == Some(Poll::Idle) && run.task.contact.polled_at >= deadline
    });
    if was_asked_after {
        transitions::step::request_stop(
            workflow,
            id,
            AfterStop::Fail(Reason::Timeout),
            env.clock.now,
        );
    }
}

fn poll_at(workflow: &mut Workflow, id: StepId, deadline: BootMs, env: &Environment) {
    if env.clock.now < deadline {
        workflow.set_timer(Timer::StepTimeout, deadline);
    } else if let Some(contact) = workflow.contact_mut(id, TaskSlot::Own)
        && contact.polled_at < deadline
    {
        contact.want_poll();
    }
}
