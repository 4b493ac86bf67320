//! What an update of a task does to its step. `rules::evidence` says what the update proves.

use super::locate::Place;
use crate::admission::Op;
use crate::contract::{DropReason, EventName, Fields, TaskState, limits};
use crate::dialect::{Progress, TaskNews, TaskUpdate};
use crate::runner::environment::Environment;
use crate::runner::model::{
    AfterStop, CallId, Claim, ContactState, HelperPhase, Poll, Reason, Remains, Role, RunStatus,
    StepEvent, StepHistory, StepId, StepOutcome, TaskSlot, Workflow, Workflows, imminent_steps,
};
use crate::runner::rules::evidence::{self, TaskEnd};
use crate::runner::rules::{authority, stop};
use crate::runner::transitions::{self, activity};
use crate::time::BootMs;

const HELPER_RESULT_BYTES: usize = 2_048;

/// `answers` is the call that asked for a status. The error says why the cloud hears nothing.
pub fn apply_task_update(
    all: &mut Workflows,
    place: Place,
    update: &TaskUpdate,
    answers: Option<CallId>,
    env: &mut Environment,
) -> Result<(), DropReason> {
    let workflow = &mut all.live[place.workflow];
    let task = workflow[place.step].open_task(place.slot).ok_or(DropReason::AfterEnd)?;
    let contact = task.contact.clone();
    if update.news == TaskNews::Refused && !does_refusal_count(workflow, place, env) {
        return Err(DropReason::NothingNew);
    }
    if contact.is_known()
        && evidence::was_left_untold(&workflow[place.step], place.slot, &update.news, env)
    {
        env.device.listener.doubt(env.clock.now);
    }
    note_contact(workflow, place, update, answers, env);
    let has_ended = update.news.state().is_final();
    if has_ended && let Some(call) = contact.submit_call {
        env.device.calls.take_answered(call);
    }
    if let TaskSlot::Helper(index) = place.slot {
        if has_ended {
            end_helper(all, place, index, update, env);
        }
        return Err(DropReason::BridgeTask);
    }
    if has_ended {
        // While the bridge is in touch, it would have heard within one poll.
        let in_touch_ms = if contact.is_known() { env.config.status_poll_ms } else { 0 };
        end_task(all, place, update, contact.heard_at + in_touch_ms, env);
        if !all.live[place.workflow][place.step].left_running.is_empty() {
            take_over_activities(all, place);
        }
        return Ok(());
    }
    let is_out_of_date =
        contact.is_known() && answers.is_some_and(|call| call < contact.fresh_from);
    if is_out_of_date && update.news != TaskNews::Outlived {
        return Err(DropReason::NothingNew);
    }
    follow_task(all, place, update, env)
}

/// The refusal of a second try says nothing of the first.
fn does_refusal_count(workflow: &mut Workflow, place: Place, env: &Environment) -> bool {
    let step = &workflow[place.step];
    let may_have_twin = place.slot == TaskSlot::Own
        && step.history.resends > 0
        && !step.spec.is_read()
        && !step.spec.is_safety_stop();
    let Some(contact) = workflow.contact_mut(place.step, place.slot) else { return false };
    if contact.is_known() {
        return false;
    }
    if may_have_twin {
        // The first try may still be on its way, so the task is looked for again.
        contact.lose(env.device.calls.next_id());
        workflow.touch();
    }
    !may_have_twin
}

fn note_contact(
    workflow: &mut Workflow,
    place: Place,
    update: &TaskUpdate,
    answers: Option<CallId>,
    env: &Environment,
) {
    let Some(task) = workflow[place.step].open_task(place.slot) else { return };
    let task_id = update.ids.task_id.as_ref().or(task.task_id.as_ref()).cloned();
    // A poll's time is saved, so that a restart knows how long the task has gone unwatched. A
    // scheduled task may wait for days, and its polls would wear the flash.
    let is_worth_saving = !task.contact.is_known()
        || task.task_id != task_id
        || (answers.is_some() && update.news.state() != TaskState::Scheduled);
    if is_worth_saving && let Some(task) = workflow.edit(place.step).task_mut(place.slot) {
        task.task_id = task_id;
    } else if answers.is_some() {
        workflow.touch();
    }
    let Some(contact) = workflow.contact_mut(place.step, place.slot) else { return };
    contact.heard_at = env.clock.now;
    if update.ids.task_id.is_some() && !contact.is_known() {
        contact.state = ContactState::Known { poll: Poll::Idle, cancelled_at: None };
    }
    match update.news {
        TaskNews::Outlived if !matches!(contact.state, ContactState::Outlived { .. }) => {
            contact.state = ContactState::Outlived { seen_ended_at: None };
            contact.fresh_from = env.device.calls.next_id();
            return workflow.touch();
        }
        TaskNews::PerhapsEnded => {
            contact.want_poll();
            return workflow.touch();
        }
        _ => {}
    }
    if matches!(update.news, TaskNews::Started | TaskNews::Became(_)) {
        contact.fresh_from = env.device.calls.next_id();
    }
}

fn end_helper(
    all: &mut Workflows,
    place: Place,
    index: usize,
    update: &TaskUpdate,
    env: &mut Environment,
) {
    let workflow = &mut all.live[place.workflow];
    let helper = &mut workflow.edit(place.step).helpers_mut()[index];
    let (role, state) = (helper.role, update.news.state());
    let Some(task) = helper.open_task().cloned() else { return };
    match env.catalog.capability(&helper.capability).cloned() {
        // A stop method that says that the robot was not seen to stop has not confirmed the stop.
        Some(capability)
            if state == TaskState::Completed
                && role != Role::Clear
                && evidence::check_result(&Op::bare(&capability), false, &update.result, env)
                    .is_err() =>
        {
            helper.phase = HelperPhase::Failed { task, reason: Reason::EvidenceMismatch };
        }
        Some(capability) if state == TaskState::Completed => {
            let result =
                update.result.fields(&capability.results, HELPER_RESULT_BYTES).fields.into();
            let evidence = evidence::proof(capability.evidence, &update.result);
            helper.phase = HelperPhase::Completed { task: task.clone(), result, evidence };
            if role == Role::Clear && update.result.was_physically_observed() != Some(false) {
                activity::note_completed(all, &capability, &task, &Reason::StoppedByPlan, env);
            }
        }
        _ => {
            let reason = Reason::from_device(update.reason_code.as_ref());
            helper.phase = HelperPhase::Failed { task, reason };
            if state == TaskState::Cancelled && matches!(role, Role::Clear | Role::Resume) {
                transitions::workflow::cancel(workflow, Reason::CancelledOnDevice, env);
            }
        }
    }
}

/// For news of a step's own task that is not its end.
fn follow_task(
    all: &mut Workflows,
    place: Place,
    update: &TaskUpdate,
    env: &Environment,
) -> Result<(), DropReason> {
    let (workflow, id, now) = (&mut all.live[place.workflow], place.step, env.clock.now);
    let step = &workflow[id];
    let run = step.run().ok_or(DropReason::AfterEnd)?;
    let status = evidence::status_after(step, &run.status, update);
    let is_change = status != run.status;
    let is_first_start =
        status == RunStatus::Running && !step.history.has_started && step.stop().is_none();
    let has_just_begun = (status.has_begun() && run.started_at.is_none())
        || matches!(
            update.news,
            TaskNews::Progress(Progress::NativeStepStarted(_) | Progress::Stage(Some(_)))
        );
    let wants_poll = evidence::is_in_doubt(&status, &update.news)
        && now > run.task.contact.polled_at + env.config.call_timeout_ms;

    if step.history.submitted_at.is_none() {
        workflow.edit(id).history.submitted_at = Some(now);
    }
    if has_just_begun && let Some(run) = workflow.edit(id).run_mut() {
        run.started_at = Some(now);
    }
    if wants_poll && let Some(contact) = workflow.contact_mut(id, TaskSlot::Own) {
        contact.want_poll();
        workflow.touch();
    }
    if is_change {
        transitions::step::set_status(workflow, id, status, update.reason_params.clone(), now);
    }
    let mut outcome = if is_change { Ok(()) } else { Err(DropReason::NothingNew) };
    if let TaskNews::Progress(progress) = &update.news
        && !workflow[id].is_done()
    {
        if stop_if_native_step_went_wrong(workflow, id, progress, update, env) {
            return Ok(());
        }
        outcome = outcome.or(report_progress(workflow, id, progress, update));
    }
    if is_first_start {
        note_first_start(all, place, env);
    }
    if outcome.is_ok() && matches!(update.news, TaskNews::Progress(Progress::Stage(_))) {
        take_over_activities(all, place);
    }
    outcome
}

/// A scheduled task has become the newest workflow.
fn note_first_start(all: &mut Workflows, place: Place, env: &Environment) {
    let workflow = &all.live[place.workflow];
    let step = &workflow[place.step];
    if step.spec.run_at.is_some() && workflow.body().claim == Claim::Claimed {
        if authority::may_replace_others(workflow, &step.speaker, all, &env.catalog) {
            let newest = workflow.head().key.clone();
            transitions::workflow::take_body(all, &newest, env);
        } else {
            transitions::workflow::cancel(
                &mut all.live[place.workflow],
                Reason::OwnerMismatch,
                env,
            );
        }
    }
}

/// The activity is this step's now. A start alone does not show that, since the task may yet fail
/// and leave the earlier one running.
fn take_over_activities(all: &mut Workflows, place: Place) {
    let spec = all.live[place.workflow][place.step].spec.clone();
    for (at, workflow) in all.live.iter_mut().enumerate() {
        for started in spec.activities() {
            for id in workflow.select(|step| step.leaves_running(started)) {
                // It keeps what it has just left running.
                if !(at == place.workflow && id == place.step && workflow[id].live_run().is_none())
                {
                    activity::end(workflow, id, started, Some(Reason::Superseded));
                }
            }
        }
    }
}

/// DeviceAgent would go on with the rest of the native workflow, so the bridge stops it.
fn stop_if_native_step_went_wrong(
    workflow: &mut Workflow,
    id: StepId,
    progress: &Progress,
    update: &TaskUpdate,
    env: &Environment,
) -> bool {
    let Progress::NativeStepCompleted(Some(said)) = progress else { return false };
    let step = &workflow[id];
    let Some(native) = step.spec.natives().iter().find(|native| native.id == *said) else {
        return false;
    };
    let is_ours =
        step.stop().is_some() || step.run().is_some_and(|run| run.expected_stop.is_some());
    if native.op.capability.activity.is_some()
        && evidence::says_it_was_stopped(&step.spec, &update.result, env)
    {
        if !is_ours {
            transitions::workflow::cancel(workflow, Reason::CancelledOnDevice, env);
        }
        return true;
    }
    let may_only_start = native.op.lasting_activity().is_some();
    let Err(cause) = evidence::check_result(&native.op, may_only_start, &update.result, env) else {
        return false;
    };
    transitions::step::request_stop(workflow, id, AfterStop::Fail(cause.reason), env.clock.now);
    true
}

/// DeviceAgent may tell of an activity's end with another event of the task that started it.
pub fn end_activity_of_finished_step(
    all: &mut Workflows,
    place: Place,
    update: &TaskUpdate,
    env: &Environment,
) -> Result<(), DropReason> {
    let step = &all.live[place.workflow][place.step];
    let activity = step.left_running.first().ok_or(DropReason::AfterEnd)?.activity.clone();
    let reason = evidence::activity_end(step, &activity, update, all, env)
        .ok_or(DropReason::AfterEnd)?
        .reason;
    let workflow = &mut all.live[place.workflow];
    activity::end(workflow, place.step, &activity, reason.clone());
    if reason == Some(Reason::CancelledOnDevice) && workflow.is_open() {
        transitions::workflow::cancel(workflow, Reason::CancelledOnDevice, env);
    }
    Ok(())
}

/// Only a declared stage or a known native step is reported, and each only once.
fn report_progress(
    workflow: &mut Workflow,
    id: StepId,
    progress: &Progress,
    update: &TaskUpdate,
) -> Result<(), DropReason> {
    let step = &workflow[id];
    let (natives, reported) = (step.spec.natives(), &step.history.reported);
    let native_place = |said: &Option<String>| {
        let place = natives.iter().position(|native| Some(&native.id) == said.as_ref());
        place.ok_or(DropReason::NotAllowlisted)
    };
    let native_key =
        |name: EventName, place: usize| StepHistory::part_key(name, &natives[place].id);
    let (key, event) = match progress {
        Progress::Stage(Some(stage))
            if step.spec.capabilities().any(|capability| capability.stages.contains(stage)) =>
        {
            (stage.clone(), StepEvent::Stage(stage.clone()))
        }
        Progress::Stage(_) => return Err(DropReason::NotAllowlisted),
        Progress::NativeStepStarted(said) => {
            let place = native_place(said)?;
            if reported.contains(&native_key(EventName::WorkflowStepCompleted, place)) {
                return Err(DropReason::NothingNew);
            }
            (native_key(EventName::WorkflowStepStarted, place), StepEvent::NativeStepStarted(place))
        }
        Progress::NativeStepCompleted(said) => {
            let place = native_place(said)?;
            let capability = &natives[place].op.capability;
            let result = update.result.fields(&capability.results, limits::RESULT_BYTES);
            let evidence = evidence::proof(capability.evidence, &update.result);
            let event = StepEvent::NativeStepCompleted { place, result, evidence };
            (native_key(EventName::WorkflowStepCompleted, place), event)
        }
    };
    if reported.contains(&key) {
        return Err(DropReason::NothingNew);
    }
    workflow.edit(id).history.reported.push(key);
    transitions::step::tell(workflow, id, event);
    Ok(())
}

/// For the end of a step's own task. It may have come at any time after `silent_since`.
fn end_task(
    all: &mut Workflows,
    place: Place,
    update: &TaskUpdate,
    silent_since: BootMs,
    env: &mut Environment,
) {
    let (workflow, id, now) = (&mut all.live[place.workflow], place.step, env.clock.now);
    let step = &workflow[id];
    let Some(run) = step.run() else { return };
    let end = evidence::task_end(workflow, step, run, update, env);
    let left_running = evidence::left_running_at_end(step, run, update, env);
    activity::leave_running(workflow, id, left_running, env);
    if workflow[id].stop().is_some() {
        transitions::step::set_status(workflow, id, RunStatus::Ended, Fields::new(), now);
    }
    let cancelled = |workflow: &mut Workflow, reason| {
        let outcome = StepOutcome::Cancelled(reason);
        transitions::step::end_stopped(workflow, id, outcome, Some(true), Remains::Nothing, now);
    };
    match end {
        TaskEnd::Stopped => {}
        TaskEnd::Completed { keeps_stopping } => {
            complete(all, place, update, keeps_stopping, silent_since, env);
        }
        TaskEnd::StoppedByPlan => cancelled(workflow, Reason::StoppedByPlan),
        TaskEnd::StoppedOnDevice => {
            cancelled(workflow, Reason::CancelledOnDevice);
            transitions::workflow::cancel(workflow, Reason::CancelledOnDevice, env);
        }
        TaskEnd::Failed => {
            let outcome = StepOutcome::Failed(Reason::from_device(update.reason_code.as_ref()));
            transitions::step::end(workflow, id, outcome, update.reason_params.clone(), now);
        }
    }
}

fn complete(
    all: &mut Workflows,
    place: Place,
    update: &TaskUpdate,
    keeps_stopping: bool,
    silent_since: BootMs,
    env: &mut Environment,
) {
    let (workflow, id, now) = (&mut all.live[place.workflow], place.step, env.clock.now);
    let step = &workflow[id];
    let Some(task) = step.run().map(|run| run.task.clone()) else { return };
    let remains = match step.stop() {
        Some(stop) if keeps_stopping => Remains::Stopping(stop.clone()),
        _ => Remains::Nothing,
    };
    let proof = match evidence::completion(workflow, step, &update.result, env) {
        Ok(proof) => proof,
        Err(cause) => return transitions::step::fail_unproved(workflow, id, cause, remains, now),
    };
    let spec = step.spec.clone();
    let is_first_start = !step.history.has_started && !keeps_stopping;
    let why_stopped = evidence::why_stopped_by(step);
    let ended_unwatched = evidence::ended_unwatched(step, silent_since, env);
    transitions::step::complete(workflow, id, proof, remains, now);
    for capability in spec.capabilities() {
        activity::note_completed(all, capability, &task, &why_stopped, env);
        let workflow = &mut all.live[place.workflow];
        for missed in workflow.select(|step| stop::may_have_missed(capability, &task, step)) {
            let then = AfterStop::Cancel(Reason::StoppedByPlan);
            transitions::step::request_stop(workflow, missed, then, now);
        }
    }
    if is_first_start {
        note_first_start(all, place, env);
    }
    let workflow = &mut all.live[place.workflow];
    if ended_unwatched && imminent_steps(workflow).next().is_some() {
        transitions::workflow::interrupt(workflow, env);
    }
}
