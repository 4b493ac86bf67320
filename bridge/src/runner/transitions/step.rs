//! A step's transitions.

use std::mem;

use crate::admission::Op;
use crate::contract::{Evidence, Fields, limits};
use crate::events::Projection;
use crate::json_text::JsonText;
use crate::runner::model::{
    AfterStop, CallId, Cause, Contact, HeadStart, Helper, News, Reason, Remains, RequestId,
    RequestKind, Run, RunStatus, StepEvent, StepId, StepNews, StepOutcome, StepPhase, Stop, Task,
    Workflow,
};
use crate::time::BootMs;

/// However much a workflow keeps already, later steps can read this much of a result.
const LEAST_RESULT_BYTES: usize = 256;

pub fn tell(workflow: &mut Workflow, id: StepId, event: StepEvent) {
    let step = &workflow[id];
    let (is_halt, was_stopped) = match &event {
        StepEvent::Blocked(_) => (true, false),
        StepEvent::Failed { stop_confirmed, .. } => (true, stop_confirmed.is_some()),
        StepEvent::Cancelled { .. } => (false, true),
        _ => (false, false),
    };
    let is_persons_stop = matches!(&event, StepEvent::Cancelled { cause, stop_confirmed: Some(_) }
        if cause.reason == Reason::CancelledOnDevice);
    let requires_decision = (is_halt && workflow.is_open() && !step.is_retired) || is_persons_stop;
    tell_with(workflow, id, event, requires_decision, was_stopped);
}

pub(super) fn tell_with(
    workflow: &mut Workflow,
    id: StepId,
    event: StepEvent,
    requires_decision: bool,
    was_stopped: bool,
) {
    let step = &workflow[id];
    let is_about_stop =
        was_stopped || step.stop().is_some() || step.spec.is_safety_stop() || !workflow.is_open();
    let task_id = step.task_id().cloned();
    workflow.tell(News::Step {
        step: StepNews { id, event, task_id, requires_decision },
        is_about_stop,
    });
}

/// Tells that a step runs, for the first time or again.
pub fn tell_running(workflow: &mut Workflow, id: StepId) {
    let step = &workflow[id];
    let event = if step.history.has_started {
        StepEvent::Resumed
    } else {
        let last = workflow.dependencies(step).max_by_key(|earlier| earlier.history.changed_at);
        StepEvent::Started { opened_by: last.map(|earlier| earlier.spec.id.clone()) }
    };
    workflow.edit(id).history.has_started = true;
    tell(workflow, id, event);
}

/// The step's own task has a new status. `details` explain a block.
pub fn set_status(
    workflow: &mut Workflow,
    id: StepId,
    status: RunStatus,
    details: Fields,
    now: BootMs,
) {
    let mut before = status.clone();
    workflow.transition(id, now, |step| {
        if let Some(run) = step.run_mut() {
            mem::swap(&mut run.status, &mut before);
        }
    });
    if workflow[id].is_done() {
        return;
    }
    match status {
        RunStatus::Running => tell_running(workflow, id),
        RunStatus::Paused => tell(workflow, id, StepEvent::Paused),
        RunStatus::Blocked(reason) => {
            tell(workflow, id, StepEvent::Blocked(Cause { reason, params: details }));
        }
        RunStatus::Unaccounted => {
            tell(workflow, id, StepEvent::Blocked(Reason::OutcomeUnknown.into()));
        }
        RunStatus::Submitted | RunStatus::Queued if before == RunStatus::Unaccounted => {
            tell(workflow, id, StepEvent::Resumed);
        }
        RunStatus::Submitted | RunStatus::Queued | RunStatus::Ended => {}
    }
}

/// The bridge keeps the step from starting. The same reason is told only once.
pub fn block(workflow: &mut Workflow, id: StepId, cause: Cause, now: BootMs) {
    let step = &workflow[id];
    if matches!(&step.phase, StepPhase::Blocked { reason, .. } if *reason == cause.reason) {
        return;
    }
    let context_from = step.context_from();
    workflow.set_step_phase(
        id,
        now,
        StepPhase::Blocked { reason: cause.reason.clone(), context_from },
    );
    tell(workflow, id, StepEvent::Blocked(cause));
}

/// The store does not have the step's task, but DeviceAgent may. It is looked for, and stopped, like
/// any task that the bridge has lost track of.
pub fn assume_sent(workflow: &mut Workflow, id: StepId, now: BootMs) {
    let (key, serial) = (&workflow.head().key, workflow[id].history.requests);
    let request_id = RequestId::new(key, id, serial, CallId::default(), RequestKind::Task);
    assume_sent_as(workflow, id, request_id, now);
}

pub fn assume_sent_as(workflow: &mut Workflow, id: StepId, request_id: RequestId, now: BootMs) {
    let mut ops: Vec<_> = workflow[id].spec.ops().cloned().collect();
    let lasting = decide_what_lasts(workflow, id, &mut ops);
    let contact = Contact { heard_at: now, ..Contact::default() };
    let task = Task { request_id, task_id: None, instance: None, sent_at: now, contact };
    let run =
        Run { task, status: RunStatus::Submitted, started_at: None, lasting, expected_stop: None };
    workflow.transition(id, now, |step| {
        step.phase = StepPhase::OnDevice(run);
        step.head_start = HeadStart::None;
    });
}

pub fn complete(
    workflow: &mut Workflow,
    id: StepId,
    (result, evidence): (Projection, Evidence),
    remains: Remains,
    now: BootMs,
) {
    // A cloud step keeps the result that the cloud gave it.
    if workflow[id].result.is_none() {
        let kept: usize =
            workflow.steps().filter_map(|(_, step)| step.result.as_ref()).map(JsonText::len).sum();
        let room = limits::WORKFLOW_RESULT_BYTES.saturating_sub(kept).max(LEAST_RESULT_BYTES);
        workflow.edit(id).result = Some(JsonText::of(&result.clone().cut_to(room).fields));
    }
    set_done(workflow, id, StepOutcome::Completed, remains, now);
    tell(workflow, id, StepEvent::Completed { result, evidence });
}

/// Skips, fails or cancels a step that has no stop under way.
pub fn end(
    workflow: &mut Workflow,
    id: StepId,
    outcome: StepOutcome,
    details: Fields,
    now: BootMs,
) {
    set_done(workflow, id, outcome, Remains::Nothing, now);
    tell_outcome(workflow, id, details, None);
}

/// The same, for a step whose task was stopped. `stop_confirmed` is absent if it had none.
pub fn end_stopped(
    workflow: &mut Workflow,
    id: StepId,
    outcome: StepOutcome,
    stop_confirmed: Option<bool>,
    remains: Remains,
    now: BootMs,
) {
    set_done(workflow, id, outcome, remains, now);
    tell_outcome(workflow, id, Fields::new(), stop_confirmed);
}

/// Its task has completed, and has not proved the step.
pub fn fail_unproved(
    workflow: &mut Workflow,
    id: StepId,
    cause: Cause,
    remains: Remains,
    now: BootMs,
) {
    set_done(workflow, id, StepOutcome::Failed(cause.reason), remains, now);
    tell_outcome(workflow, id, cause.params, None);
}

fn set_done(
    workflow: &mut Workflow,
    id: StepId,
    outcome: StepOutcome,
    remains: Remains,
    now: BootMs,
) {
    let task_id = workflow[id].task_id().cloned();
    workflow.set_step_phase(id, now, StepPhase::Done { outcome, task_id, remains });
}

fn tell_outcome(workflow: &mut Workflow, id: StepId, params: Fields, stop_confirmed: Option<bool>) {
    let event = match workflow[id].outcome().cloned() {
        Some(StepOutcome::Skipped(reason)) => StepEvent::Skipped(Cause { reason, params }),
        Some(StepOutcome::Failed(reason)) => {
            StepEvent::Failed { cause: Cause { reason, params }, stop_confirmed }
        }
        Some(StepOutcome::Cancelled(reason)) => {
            StepEvent::Cancelled { cause: Cause { reason, params }, stop_confirmed }
        }
        Some(StepOutcome::Completed) | None => return,
    };
    tell(workflow, id, event);
}

pub fn set_remains(workflow: &mut Workflow, id: StepId, new: Remains, now: BootMs) {
    workflow.transition(id, now, |step| {
        if let StepPhase::Done { remains, .. } = &mut step.phase {
            *remains = new;
        }
    });
}

/// Asks that a step end, with whatever it started. `reconcile::stop` carries that out.
pub fn request_stop(workflow: &mut Workflow, id: StepId, then: AfterStop, now: BootMs) {
    if matches!(workflow[id].head_start, HeadStart::InDoubt { .. }) && workflow[id].run().is_none()
    {
        assume_sent(workflow, id, now);
    }
    let step = &workflow[id];
    let stop = match &step.phase {
        // Any other stop outranks a pause. Otherwise the first stop says how the step ends.
        StepPhase::Stopping { stop, then: AfterStop::Pause } => stop.clone(),
        StepPhase::Done { remains: Remains::Nothing, .. } if !step.left_running.is_empty() => {
            Stop { since: now, run: None, helpers: Vec::new() }
        }
        // A stop method that has failed is tried again.
        StepPhase::Done { remains: Remains::Unconfirmed(stop), .. }
            if stop.helpers.iter().any(Helper::has_failed) =>
        {
            let helpers =
                stop.helpers.iter().filter(|helper| !helper.has_failed()).cloned().collect();
            Stop { since: now, run: stop.run.clone(), helpers }
        }
        StepPhase::Stopping { .. } | StepPhase::Done { .. } => return,
        // An intent that has not been sent is dropped here.
        _ => Stop { since: now, run: step.run().cloned(), helpers: Vec::new() },
    };
    if step.is_done() {
        set_remains(workflow, id, Remains::Stopping(stop), now);
    } else {
        workflow.set_step_phase(id, now, StepPhase::Stopping { stop, then });
    }
    workflow.save_urgently();
}

/// Decides each `until`, and gives the activities that will still run once the task is done.
pub fn decide_what_lasts(workflow: &Workflow, id: StepId, ops: &mut [Op]) -> Vec<String> {
    if ops.iter().any(|op| op.lasting_activity().is_some()) {
        workflow.graph(|step| step.is_in_plan()).decide_until(id.0, ops);
    }
    // In a native workflow, a later part may stop what an earlier part started.
    let is_stopped_within = |activity: &String| {
        ops.len() > 1 && ops.iter().any(|op| op.capability.stops.as_ref() == Some(activity))
    };
    let lasting = ops.iter().filter_map(Op::lasting_activity);
    lasting.filter(|activity| !is_stopped_within(activity)).cloned().collect()
}
