//! A DeviceAgent that has no `until` may end a task as soon as its activity has begun. A step that
//! waits for the end then goes by the activity's own event, and by the context.

use serde_json::json;

use super::locate::Place;
use super::task;
use crate::contract::{TaskIds, TaskState};
use crate::dialect::{TaskNews, TaskResult, TaskUpdate};
use crate::runner::environment::Environment;
use crate::runner::model::{CallId, ContactState, Step, TaskSlot, Workflows};
use crate::runner::rules::evidence;

/// For the context that has just come. `answers` is absent for a push.
pub fn follow(all: &mut Workflows, answers: Option<CallId>, env: &mut Environment) {
    for workflow in 0..all.live.len() {
        for step in all.live[workflow].select(Step::is_outlived) {
            follow_step(all, Place { workflow, step, slot: TaskSlot::Own }, answers, env);
        }
    }
}

fn follow_step(all: &mut Workflows, place: Place, answers: Option<CallId>, env: &mut Environment) {
    let (workflow, now) = (&mut all.live[place.workflow], env.clock.now);
    let step = &workflow[place.step];
    let Some(run) = step.run() else { return };
    let is_newer = answers.is_none_or(|call| run.task.contact.fresh_from <= call);
    let has_ended =
        step.spec.activities().any(|activity| evidence::is_running(activity, env) == Some(false));
    if !is_newer {
        return;
    }
    if has_ended && run.expected_stop.is_some() {
        return end_as_stopped(all, place, env);
    }
    workflow.touch();
    if let Some(contact) = workflow.contact_mut(place.step, TaskSlot::Own)
        && let ContactState::Outlived { seen_ended_at } = &mut contact.state
    {
        *seen_ended_at = has_ended.then(|| seen_ended_at.unwrap_or(now));
        if !has_ended {
            contact.heard_at = now;
        }
    }
}

/// The bridge's own stop has worked, and its event may have named only the stop's task.
fn end_as_stopped(all: &mut Workflows, place: Place, env: &mut Environment) {
    let outcome = env.catalog.outcomes().stopped.first();
    let update = TaskUpdate {
        ids: TaskIds::default(),
        method: None,
        params: None,
        news: TaskNews::Became(if outcome.is_some() {
            TaskState::Completed
        } else {
            TaskState::Cancelled
        }),
        result: TaskResult(Some(json!({ "outcome": outcome }))),
        reason_code: None,
        reason_params: Default::default(),
    };
    // No event is dropped here, so there is no reason to note.
    let _ = task::apply_task_update(all, place, &update, None, env);
}
