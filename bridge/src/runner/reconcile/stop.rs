//! Carries out the stop of one step, as `rules::stop` says. It goes on after the stop has been
//! reported as unconfirmed.

use super::follow::task_ids;
use super::helper::{self, HelperProgress};
use crate::contract::{CallArgs, Fields, StepState, TaskIds};
use crate::runner::environment::{Environment, Priority, Purpose};
use crate::runner::model::{
    AfterStop, Attention, ContactState, Helper, Reason, Remains, Role, RunStatus, Step, StepEvent,
    StepId, StepPhase, Suspension, TaskSlot, Timer, Wait, Workflow,
};
use crate::runner::rules::stop::{self, StopMethods, Verdict};
use crate::runner::transitions;

/// Cancelling the running task first would let the one queued behind it set off.
pub fn cancel_queued_tasks(workflow: &mut Workflow, env: &mut Environment) {
    for id in workflow.select(|step| step.stop().is_some() && !step.history.has_started) {
        cancel_task(workflow, id, env);
    }
}

pub fn cancel_tasks_behind_plans_stop(workflow: &mut Workflow, env: &mut Environment) {
    for id in workflow.select(|step| stop::is_queued_behind_plans_stop(step, env)) {
        let then = AfterStop::Cancel(Reason::StoppedByPlan);
        transitions::step::request_stop(workflow, id, then, env.clock.now);
    }
    cancel_queued_tasks(workflow, env);
}

/// A plan's stop that fails or hangs must not leave the robot going while the cloud decides.
pub fn back_up_plans_stops(workflow: &mut Workflow, env: &Environment) {
    let now = env.clock.now;
    for stop in workflow.select(|step| stop::plans_stop_given_up_at(step, env).is_some()) {
        if let Some(at) = stop::plans_stop_given_up_at(&workflow[stop], env).filter(|at| now < *at)
        {
            workflow.set_timer(Timer::StopMethod, at);
            continue;
        }
        for id in workflow.select(|step| stop::is_left_by_plans_stop(&workflow[stop], step)) {
            let then = AfterStop::Cancel(Reason::StoppedByPlan);
            transitions::step::request_stop(workflow, id, then, now);
        }
    }
}

pub fn drive(workflow: &mut Workflow, id: StepId, env: &mut Environment) {
    workflow.ask_attention(Attention::OnAnyChange);
    withdraw_unsent(workflow, id, env);
    account_for_outlived_task(workflow, id, env);
    account_for_missing_task(workflow, id, env);
    cancel_task(workflow, id, env);
    cancel_lookalikes(workflow, id, env);
    let methods = run_stop_methods(workflow, id, env);
    let step = &workflow[id];
    let Some(stop) = step.stop() else { return };
    match stop::verdict(step, stop, methods, env) {
        Verdict::Confirmed if let Some(until) = stop::stop_method_awaited_until(stop, env) => {
            workflow.set_timer(Timer::HelperTimeout, until);
        }
        Verdict::Confirmed => finish(workflow, id, true, env),
        _ if step.is_stop_unconfirmed() => {}
        Verdict::Unconfirmed => finish(workflow, id, false, env),
        Verdict::Wait { until } => workflow.set_timer(Timer::StopDeadline, until),
    }
}

/// Neither the step's submission nor a resume of its activity may still go out.
fn withdraw_unsent(workflow: &mut Workflow, id: StepId, env: &mut Environment) {
    let step = &workflow[id];
    if let Suspension::Resuming(resume) = &step.suspension
        && let Some(call) = resume.open_task().and_then(|task| task.contact.submit_call)
    {
        env.device.calls.withdraw(call);
    }
    if step.suspension != Suspension::None {
        workflow.edit(id).suspension = Suspension::None;
    }
    let step = &workflow[id];
    let Some(task) = step.run().map(|run| &run.task) else { return };
    let Some(call) = task.contact.submit_call else { return };
    for sent in env.device.calls.unanswered_tries(&task.request_id).collect::<Vec<_>>() {
        env.device.calls.withdraw(sent);
    }
    let never_left = env.device.calls.withdraw(call) && step.history.resends == 0;
    if never_left && let Some(stop) = workflow.edit(id).phase.stop_mut() {
        stop.run = None;
    }
}

/// There is no task left to cancel, so its activity's stop method is due at once.
fn account_for_outlived_task(workflow: &mut Workflow, id: StepId, env: &Environment) {
    let step = &workflow[id];
    let Some(ContactState::Outlived { seen_ended_at }) =
        step.live_run().map(|run| run.task.contact.state)
    else {
        return;
    };
    let running = step.spec.activities().filter(|_| seen_ended_at.is_none()).cloned().collect();
    transitions::activity::leave_running(workflow, id, running, env);
    transitions::step::set_status(workflow, id, RunStatus::Ended, Fields::new(), env.clock.now);
}

/// A task that is not on the robot has stopped, unless its submission may still arrive.
fn account_for_missing_task(workflow: &mut Workflow, id: StepId, env: &mut Environment) {
    let (step, now) = (&workflow[id], env.clock.now);
    let Some(run) = step.run() else { return };
    if !run.task.contact.is_missing() || run.status == RunStatus::Ended {
        return;
    }
    let arrives_by = stop::arrival_deadline(run, env);
    if stop::task_in_doubt(step, env).is_none() {
        transitions::activity::assume_left_running(workflow, id, env);
        transitions::step::set_status(workflow, id, RunStatus::Ended, Fields::new(), now);
    } else if stop::lookalikes(step, env).next().is_some() {
        // The next list shows whether they have ended, in case their events are lost.
        env.device.want_task_list(now + env.config.call_timeout_ms.div_ceil(2));
    } else if now < arrives_by {
        workflow.set_timer(Timer::LateSubmission, arrives_by);
    } else if let Some(contact) = workflow.contact_mut(id, TaskSlot::Own) {
        // One more look in the list decides it.
        contact.submit_call = None;
        contact.lose(env.device.calls.next_id());
        workflow.touch();
    }
}

fn cancel_task(workflow: &mut Workflow, id: StepId, env: &mut Environment) {
    let (step, now) = (&workflow[id], env.clock.now);
    let Some((task_id, run)) = stop::task_to_cancel(step, env).cloned().zip(step.run()) else {
        return;
    };
    let args = cancel_call(step, task_id);
    let purpose = Purpose::Cancel(task_ids(workflow, step, TaskSlot::Own, &run.task));
    let may_move = step.spec.needs_body() && !stop::is_before_its_time(step, env);
    env.device.calls.make(args, purpose, if may_move { Priority::Stop } else { Priority::Cancel });
    if let Some(contact) = workflow.contact_mut(id, TaskSlot::Own)
        && let ContactState::Known { cancelled_at, .. } = &mut contact.state
    {
        *cancelled_at = Some(now);
    }
}

fn cancel_lookalikes(workflow: &Workflow, id: StepId, env: &mut Environment) {
    let (step, now) = (&workflow[id], env.clock.now);
    let patience_ms = env.config.call_timeout_ms.div_ceil(2);
    let due = stop::lookalikes(step, env)
        .filter(|task| task.cancelled_at.is_none_or(|at| at + patience_ms <= now));
    for task_id in due.map(|task| task.task_id.clone()).collect::<Vec<_>>() {
        env.device.unclaimed.note_cancelled(&task_id, now);
        env.device.calls.make(
            cancel_call(step, task_id),
            Purpose::Cancel(TaskIds::default()),
            Priority::Stop,
        );
    }
}

fn cancel_call(step: &Step, task_id: String) -> CallArgs {
    match step.spec.natives() {
        [] => CallArgs::CancelTask { task_id },
        _ => CallArgs::CancelWorkflow { task_id },
    }
}

fn run_stop_methods(workflow: &mut Workflow, id: StepId, env: &mut Environment) -> StopMethods {
    let step = &workflow[id];
    let Some(stop) = step.stop() else { return StopMethods::Completed };
    let activities = stop::activities_to_end(step, stop, env);
    let due_at = stop::stop_method_at(step, stop, env);
    let retry_at = |method: &Helper| stop::retry_at(method, stop, env);
    let mut helpers = stop.helpers.clone();
    helpers.retain(|method| {
        !stop::came_too_early(method, step, env)
            && retry_at(method).is_none_or(|at| env.clock.now < at)
    });
    let next_at = helpers.iter().filter_map(retry_at).chain(due_at);
    let next_at = next_at.filter(|at| env.clock.now < *at).min();
    if helpers.len() < stop.helpers.len()
        && let Some(stop) = workflow.edit(id).phase.stop_mut()
    {
        stop.helpers = helpers;
    }
    if let Some(next_at) = next_at {
        workflow.set_timer(Timer::StopMethod, next_at);
    }
    let mut worst = StopMethods::Completed;
    for activity in activities {
        let controls = env.catalog.activity(&activity);
        let method = controls.and_then(|controls| controls.stop.clone()).unwrap_or_default();
        match helper::drive(workflow, id, Role::Stop, &method, env) {
            HelperProgress::Pending => worst = worst.max(StopMethods::Pending),
            HelperProgress::Failed(_) => worst = StopMethods::Failed,
            HelperProgress::Completed if workflow[id].leaves_running(&activity) => {
                transitions::activity::end(workflow, id, &activity, None);
            }
            HelperProgress::Completed => {}
        }
    }
    worst
}

fn finish(workflow: &mut Workflow, id: StepId, is_confirmed: bool, env: &mut Environment) {
    let (step, now) = (&workflow[id], env.clock.now);
    if stop::task_in_doubt(step, env).is_some() {
        // If the task outlives its step, it is found and cancelled as an orphan.
        env.device.want_task_list(now + env.config.call_timeout_ms);
    }
    let remains = match step.stop() {
        Some(stop) if !is_confirmed && step.spec.needs_body() => Remains::Unconfirmed(stop.clone()),
        _ => Remains::Nothing,
    };
    let StepPhase::Stopping { stop, then } = &step.phase else {
        return transitions::step::set_remains(workflow, id, remains, now);
    };
    let stop_confirmed = stop.run.is_some().then_some(is_confirmed);
    match stop::sequel(step, then, is_confirmed, env) {
        Some(outcome) => {
            transitions::step::end_stopped(workflow, id, outcome, stop_confirmed, remains, now);
        }
        None => {
            if step.state() != StepState::Paused {
                transitions::step::tell(workflow, id, StepEvent::Paused);
            }
            workflow.set_step_phase(id, now, StepPhase::Waiting(Wait::Resume));
        }
    }
}
