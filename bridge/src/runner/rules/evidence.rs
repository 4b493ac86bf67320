//! What DeviceAgent's word proves: how a task stands, whether a step is done, and whether an
//! activity still runs.

use crate::admission::{Op, StepSpec};
use crate::catalog::Capability;
use crate::context::Room;
use crate::contract::{Evidence, Fields, TaskState, limits};
use crate::dialect::{TaskNews, TaskResult, TaskUpdate};
use crate::events::Projection;
use crate::runner::environment::Environment;
use crate::runner::model::{
    AfterStop, CallId, Cause, ExpectedStop, LeftRunning, Reason, Role, Run, RunStatus, Step,
    StepPhase, Task, TaskSlot, Workflow, Workflows,
};
use crate::time::BootMs;

/// How a task stands after news that is not its end.
pub fn status_after(step: &Step, before: &RunStatus, update: &TaskUpdate) -> RunStatus {
    let has_begun = before.has_begun();
    match (&update.news, update.news.state()) {
        // A late or repeated STARTED does not undo a pause or a block. A poll will tell.
        (TaskNews::Started, _) if has_begun && step.history.has_started => before.clone(),
        (_, TaskState::Running) => RunStatus::Running,
        (_, TaskState::Paused) => RunStatus::Paused,
        (_, TaskState::Blocked) => match (&update.reason_code, before) {
            (None, RunStatus::Blocked(_)) => before.clone(),
            (code, _) => RunStatus::Blocked(Reason::from_device(code.as_ref())),
        },
        (TaskNews::Outlived, _) if *before != RunStatus::Paused => RunStatus::Running,
        _ if has_begun => before.clone(),
        (TaskNews::Progress(_), _) => RunStatus::Running,
        (_, TaskState::Queued | TaskState::Scheduled) => RunStatus::Queued,
        _ if *before == RunStatus::Unaccounted => RunStatus::Submitted,
        _ => before.clone(),
    }
}

/// A paused or blocked task has sent an event that a running one would, so it is asked after.
pub fn is_in_doubt(status: &RunStatus, news: &TaskNews) -> bool {
    matches!(status, RunStatus::Paused | RunStatus::Blocked(_))
        && matches!(news, TaskNews::Started | TaskNews::Progress(_))
}

/// What the end of a step's own task means.
#[derive(Debug, PartialEq)]
pub enum TaskEnd {
    /// It is what a stop was waiting for, and that stop says how the step ends.
    Stopped,
    /// The work was done, even if a stop came a moment too late. A cancel or a replan then still
    /// ends what the task left running.
    Completed {
        keeps_stopping: bool,
    },
    StoppedByPlan,
    StoppedOnDevice,
    Failed,
}

pub fn task_end(
    workflow: &Workflow,
    step: &Step,
    run: &Run,
    update: &TaskUpdate,
    env: &Environment,
) -> TaskEnd {
    let state = update.news.state();
    let says_stopped =
        state == TaskState::Completed && says_it_was_stopped(&step.spec, &update.result, env);
    let was_stopped = says_stopped || state == TaskState::Cancelled;
    match (&step.phase, run.expected_stop) {
        // The plan said when the activity was to end, so it has done its work.
        (StepPhase::OnDevice(_), Some(ExpectedStop::ByStep)) if says_stopped => {
            TaskEnd::Completed { keeps_stopping: false }
        }
        (StepPhase::OnDevice(_), Some(_)) if was_stopped => TaskEnd::StoppedByPlan,
        (StepPhase::OnDevice(_), None) if was_stopped => TaskEnd::StoppedOnDevice,
        (StepPhase::OnDevice(_), _) if state == TaskState::Completed => {
            TaskEnd::Completed { keeps_stopping: false }
        }
        (StepPhase::OnDevice(_), _) => TaskEnd::Failed,
        // A part of a native workflow went wrong, so the whole proves nothing.
        (StepPhase::Stopping { then: AfterStop::Fail(Reason::EvidenceMismatch), .. }, _) => {
            TaskEnd::Stopped
        }
        (StepPhase::Stopping { then: AfterStop::Cancel(Reason::CancelledOnDevice), .. }, _)
            if !step.spec.natives().is_empty() =>
        {
            TaskEnd::Stopped
        }
        // A stop method ends a task by completing it, which proves nothing about its work.
        _ if says_stopped || (step.helper(Role::Stop).is_some() && run.lasting.is_empty()) => {
            TaskEnd::Stopped
        }
        (StepPhase::Stopping { then, .. }, _) if state == TaskState::Completed => {
            let is_wanted = workflow.is_open() && !step.is_retired;
            TaskEnd::Completed {
                keeps_stopping: !is_wanted || matches!(then, AfterStop::Cancel(_)),
            }
        }
        _ => TaskEnd::Stopped,
    }
}

/// A completed task says that its activity was stopped, and no part of the step itself does that.
pub fn says_it_was_stopped(spec: &StepSpec, result: &TaskResult, env: &Environment) -> bool {
    let stops_itself =
        spec.capabilities().any(|part| part.stops.is_some() && part.activity.is_none());
    spec.needs_body() && !stops_itself && result.has_outcome(&env.catalog.outcomes().stopped)
}

/// The result that leaves the robot and what it proves, or why a completed task has failed its step.
pub fn completion(
    workflow: &Workflow,
    step: &Step,
    result: &TaskResult,
    env: &Environment,
) -> Result<(Projection, Evidence), Cause> {
    let declared = step.spec.capabilities().flat_map(|capability| &capability.results);
    let projection = result.fields(declared, limits::RESULT_BYTES);
    if let Some(op) = step.spec.op() {
        if lacks_value(&op.capability, &projection.fields, result, env) {
            return Err(Reason::ValueUnavailable.into());
        }
        let op = op
            .with_inputs(&env.catalog, env.rooms(), |id| workflow.result_for(step, id))
            .unwrap_or_else(|_| op.clone());
        let was_only_to_start = step.run().is_some_and(|run| !run.lasting.is_empty());
        check_result(&op, was_only_to_start, result, env)?;
    } else if result.was_physically_observed() == Some(false) && step.spec.needs_body() {
        return Err(mismatch("physical_completion"));
    } else if result.has_outcome(&env.catalog.outcomes().failed) {
        return Err(mismatch("outcome"));
    }
    // A native workflow proves no more than its weakest part.
    let mut kinds = step.spec.capabilities().map(|capability| capability.evidence);
    let weakest = kinds.find(|kind| *kind != Evidence::Reported).unwrap_or(Evidence::Reported);
    Ok((projection, proof(weakest, result)))
}

/// A result that contradicts its request proves nothing. One that merely says less is believed.
pub fn check_result(
    op: &Op,
    was_only_to_start: bool,
    result: &TaskResult,
    env: &Environment,
) -> Result<(), Cause> {
    let (capability, outcomes) = (&op.capability, env.catalog.outcomes());
    let awaited_end = capability.activity.is_some() && !was_only_to_start;
    if !capability.effect.is_read() && result.has_outcome(&outcomes.failed) {
        return Err(mismatch("outcome"));
    }
    if awaited_end && result.has_outcome(&outcomes.started) {
        return Err(mismatch("outcome"));
    }
    let proving = &capability.wording.outcomes;
    let is_explained =
        result.has_outcome(&outcomes.stopped) || result.has_outcome(&outcomes.started);
    let is_excused = is_explained && capability.activity.is_some();
    if !proving.is_empty()
        && result.outcome().is_some()
        && !result.has_outcome(proving)
        && !is_excused
    {
        return Err(mismatch("outcome"));
    }
    let is_physical =
        capability.evidence == Evidence::Reported && (awaited_end || capability.stops.is_some());
    if is_physical && result.was_physically_observed() == Some(false) {
        return Err(mismatch("physical_completion"));
    }
    match result.area() {
        Some(area) if is_another_area(op, &area, env) => Err(mismatch("area")),
        _ => Ok(()),
    }
}

fn mismatch(what: &str) -> Cause {
    Cause::with(Reason::EvidenceMismatch, "reasons", vec![what])
}

/// False if the step names no place, or one that the map cannot tell from `area`.
fn is_another_area(op: &Op, area: &str, env: &Environment) -> bool {
    let catalog = &env.catalog;
    if op.capability.ends_on_station {
        return area != catalog.station_id() && !catalog.is_station(area);
    }
    if !op.capability.ends_in_its_room {
        return false;
    }
    let map = env.device.context().last_rooms();
    let mut targets = op.rooms().map(|wanted| Room::find(map, wanted)).peekable();
    let is_elsewhere = |target: Option<&Room>| {
        target.is_some_and(|target| target.id != area && Room::find(map, area) != Some(target))
    };
    targets.peek().is_some() && targets.all(is_elsewhere)
}

/// What a completion proves, given what the catalog declares for it.
pub fn proof(declared: Evidence, result: &TaskResult) -> Evidence {
    if declared == Evidence::Reported && result.was_physically_observed() == Some(true) {
        return Evidence::Physical;
    }
    declared
}

/// An empty setting is no answer, and nor is one from a source that cannot be trusted.
fn lacks_value(
    capability: &Capability,
    fields: &Fields,
    result: &TaskResult,
    env: &Environment,
) -> bool {
    if let Some(source) = capability.source.as_ref().filter(|_| capability.effect.is_read()) {
        let context = env.device.context();
        let is_doubted =
            context.is_current() && context.is_usable(source, env.clock.now) == Some(false);
        if !result.is_source_usable().unwrap_or(!is_doubted) {
            return true;
        }
    }
    capability.value.as_ref().is_some_and(|name| match fields.get(name) {
        Some(value) => value.as_str().is_some_and(|text| text.trim().is_empty()),
        None => true,
    })
}

/// The task may have ended long before the bridge heard of it, so what follows it would surprise.
pub fn ended_unwatched(step: &Step, silent_since: BootMs, env: &Environment) -> bool {
    let window_ms = env.config.resume_window_ms;
    let is_on_schedule =
        step.spec.run_at.is_some() && !step.spec.is_long_past(env.clock.wall, window_ms);
    !is_on_schedule && env.clock.now > silent_since + window_ms
}

/// Whether the context shows an activity as running. `None` if it cannot say.
pub fn is_running(activity: &str, env: &Environment) -> Option<bool> {
    let path = env.catalog.activity(activity)?.running.as_ref()?;
    let runs = env.device.context().value(path, env.clock.now)?.as_bool()?;
    Some(runs || is_paused(activity, env))
}

fn is_paused(activity: &str, env: &Environment) -> bool {
    let path = env.catalog.activity(activity).and_then(|controls| controls.paused.as_ref());
    path.and_then(|path| env.device.context().value(path, env.clock.now)?.as_bool()) == Some(true)
}

/// DeviceAgent says that the step's activity is paused, and would have said if that had changed.
pub fn is_seen_paused(step: &Step, env: &Environment) -> bool {
    match step.live_run() {
        Some(run) => run.status == RunStatus::Paused,
        None => {
            env.device.pushes_context()
                && step.left_running.iter().all(|left| is_paused(&left.activity, env))
        }
    }
}

/// A source that is there but cannot be trusted does not show that the activity has stopped.
pub fn may_be_running(activity: &str, env: &Environment) -> bool {
    let path = env.catalog.activity(activity).and_then(|controls| controls.running.as_ref());
    let Some((source, _)) = path.and_then(|path| path.split_once('.')) else { return false };
    env.device.context().is_usable(source, env.clock.now) == Some(false)
        || is_running(activity, env) == Some(true)
}

/// The activities that run on after a task has ended. Any part of a native workflow may have
/// started one, however the whole of it ended.
pub fn left_running_at_end(
    step: &Step,
    run: &Run,
    update: &TaskUpdate,
    env: &Environment,
) -> Vec<String> {
    let is_native = !step.spec.natives().is_empty();
    match update.news.state() {
        TaskState::Completed if says_it_was_stopped(&step.spec, &update.result, env) => Vec::new(),
        // DeviceAgent did not wait for the end, though it was asked to.
        TaskState::Completed
            if !is_native && update.result.has_outcome(&env.catalog.outcomes().started) =>
        {
            step.spec.activities().cloned().collect()
        }
        TaskState::Completed => run.lasting.clone(),
        _ if is_native && update.news != TaskNews::Refused => may_have_left_running(step, run, env),
        _ => Vec::new(),
    }
}

pub struct ActivityEnd {
    /// Absent if it finished its work.
    pub reason: Option<Reason>,
}

/// What a later event of a completed step's task says of the activity that it left running.
pub fn activity_end(
    step: &Step,
    activity: &String,
    update: &TaskUpdate,
    all: &Workflows,
    env: &Environment,
) -> Option<ActivityEnd> {
    let (outcomes, result) = (env.catalog.outcomes(), &update.result);
    let tells_of_end = step.spec.capabilities().any(|it| it.wording.tells_of_activitys_end());
    let why_stopped = || {
        let mut steps = all.live.iter().flat_map(Workflow::steps);
        let is_replaced = steps.any(|(_, other)| {
            other.live_run().is_some() && other.spec.needs_body() && !other.awaits_its_time()
        });
        why_ended(activity, all).unwrap_or(if is_replaced {
            Reason::Superseded
        } else {
            Reason::CancelledOnDevice
        })
    };
    let reason = match update.news {
        TaskNews::Became(TaskState::Failed) => {
            Some(Reason::from_device(update.reason_code.as_ref()))
        }
        TaskNews::Became(TaskState::Cancelled) if tells_of_end => Some(why_stopped()),
        TaskNews::Became(TaskState::Cancelled) => Some(Reason::CancelledOnDevice),
        TaskNews::Became(TaskState::Completed) if tells_of_end => match () {
            () if result.has_outcome(&outcomes.started) => return None,
            () if result.has_outcome(&outcomes.stopped) => Some(why_stopped()),
            () if result.has_outcome(&outcomes.failed) => {
                Some(Reason::from_device(update.reason_code.as_ref()))
            }
            () => None,
        },
        _ => return None,
    };
    Some(ActivityEnd { reason })
}

/// Whether a poll shows something that an event should have told.
pub fn was_left_untold(step: &Step, slot: TaskSlot, news: &TaskNews, env: &Environment) -> bool {
    let awaits_start =
        slot == TaskSlot::Own && step.run().is_some_and(|run| !run.status.has_begun());
    match news {
        TaskNews::Status(TaskState::Running) => awaits_start && env.device.listener.tells_of_starts,
        TaskNews::Status(state) => state.is_final(),
        _ => false,
    }
}

/// Why an activity has ended, if one of the bridge's own tasks is stopping it.
pub fn why_ended(activity: &String, all: &Workflows) -> Option<Reason> {
    let mut steps = all.live.iter().flat_map(Workflow::steps).map(|(_, step)| step);
    steps.find_map(|step| {
        let stops_it =
            step.live_run().is_some() && step.spec.halts().any(|halted| halted == activity);
        let clears_it = step.helper(Role::Clear).is_some();
        (stops_it || clears_it).then(|| why_stopped_by(step))
    })
}

pub fn why_stopped_by(step: &Step) -> Reason {
    if step.spec.is_immediate_stop() { Reason::SafetyStop } else { Reason::StoppedByPlan }
}

/// What a task whose end was not seen may have started. A stop must end that too.
pub fn may_have_left_running(step: &Step, run: &Run, env: &Environment) -> Vec<String> {
    // A context from before the task's last news cannot say that its activity is not running.
    // Nor can any, if the task may be going on among those that cannot be told apart.
    let contact = &run.task.contact;
    let is_context_newer = (env.device.pushes_context()
        || env.device.has_context(contact.fresh_from))
        && (contact.is_known() || env.device.echoes_ids());
    let outlives_task = |activity: &String| {
        step.spec
            .capabilities()
            .any(|it| it.activity.as_ref() == Some(activity) && it.wording.task_ends_at_start())
    };
    let may_run = |activity: &&String| match is_running(activity, env) {
        Some(true) => true,
        Some(false) if is_context_newer => false,
        _ => outlives_task(activity) || run.lasting.contains(activity),
    };
    step.spec.activities().filter(may_run).cloned().collect()
}

/// Whether the context that has just come shows an activity's end. One that may be older than the
/// activity's start does not. `answers` is absent for a push.
pub fn context_shows_end(left: &LeftRunning, answers: Option<CallId>, env: &Environment) -> bool {
    let is_newer = left.was_seen || left.before_call.is_none() || answers >= left.before_call;
    is_newer && is_running(&left.activity, env) == Some(false)
}

/// Whether a stop that has completed was sent after the activity began. News comes late, so it may
/// have run before.
pub fn stop_came_after(stop: &Task, left: &LeftRunning, step: &Step) -> bool {
    match left.before_call.zip(stop.contact.submit_call) {
        Some((began_before, sent_with)) => began_before <= sent_with,
        None => step.history.changed_at <= stop.sent_at,
    }
}

#[cfg(test)]
mod tests;
