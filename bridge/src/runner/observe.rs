//! The one place where news of a task is taken in: events, replies, polls and recovery alike.

use serde_json::Value;

use super::history::keep_latest;
use super::pass::Pass;
use super::port::Purpose;
use super::state::{Contact, Task, is_bridge_request, is_cancellable_request};
use super::{CloudIntentWorkflowRunner, with_others};
use crate::contract::{
    CallArgs, CallError, DeviceEvent, DropReason, EventName, TaskIds, TaskReport, TaskState,
};

const REMEMBERED_TASKS: usize = 512;

/// What one message says of one task.
pub struct Sighting<'a> {
    pub ids: &'a TaskIds,
    pub state: TaskState,
    /// Set if it is an allowlisted event.
    pub event: Option<(EventName, &'a DeviceEvent)>,
    /// The call that it answers, if it is a status.
    pub call: Option<u64>,
    /// The submission was refused, so no task exists.
    pub is_refusal: bool,
    pub result: Option<&'a Value>,
    pub reason_code: Option<&'a str>,
    pub reason_params: Option<Value>,
}

impl<'a> Sighting<'a> {
    pub fn bare(ids: &'a TaskIds, state: TaskState) -> Self {
        Self {
            ids,
            state,
            event: None,
            call: None,
            is_refusal: false,
            result: None,
            reason_code: None,
            reason_params: None,
        }
    }

    pub fn refusal(ids: &'a TaskIds, error: &'a CallError) -> Self {
        let (reason_code, reason_params) =
            (error.reason_code.as_deref(), error.reason_params.clone().map(Value::Object));
        Self { is_refusal: true, reason_code, reason_params, ..Self::bare(ids, TaskState::Failed) }
    }

    pub fn reported(report: &'a TaskReport, call: u64) -> Self {
        Self {
            call: Some(call),
            result: report.result.as_ref(),
            reason_code: report.reason_code.as_deref(),
            reason_params: report.reason_params.clone(),
            ..Self::bare(&report.ids, report.state)
        }
    }

    fn of_event(name: EventName, event: &'a DeviceEvent) -> Option<Self> {
        let state = match name {
            EventName::Started | EventName::Resumed => TaskState::Running,
            EventName::Progress
            | EventName::WorkflowStepStarted
            | EventName::WorkflowStepCompleted => TaskState::Unknown,
            EventName::Paused => TaskState::Paused,
            EventName::Blocked => TaskState::Blocked,
            EventName::Completed | EventName::WorkflowCompleted => TaskState::Completed,
            EventName::Failed | EventName::WorkflowFailed => TaskState::Failed,
            EventName::Cancelled | EventName::WorkflowCancelled => TaskState::Cancelled,
            EventName::Skipped => return None,
        };
        Some(Self {
            event: Some((name, event)),
            result: event.result.as_ref(),
            reason_code: event.reason_code.as_deref(),
            reason_params: event.reason_params.clone(),
            ..Self::bare(&event.ids, state)
        })
    }
}

/// A task's workflow, its step, and its place among the step's helpers if it is one.
type Place = (usize, usize, Option<usize>);

impl CloudIntentWorkflowRunner {
    pub(super) fn take_event(&mut self, event: &DeviceEvent) {
        let name = serde::de::value::StrDeserializer::<serde::de::value::Error>::new(
            self.env.catalog.event_name(&event.name),
        );
        let sighting = serde::Deserialize::deserialize(name)
            .ok()
            .and_then(|name| Sighting::of_event(name, event));
        let outcome = match sighting {
            Some(sighting) => self.sight(&sighting),
            None if event.ids.request_id.as_deref().is_some_and(|it| !is_bridge_request(it)) => {
                Err(DropReason::OtherApp)
            }
            None => Err(DropReason::NotAllowlisted),
        };
        if let Err(reason) = outcome {
            self.env.history.dropped(&event.name, &event.ids, reason, self.env.wall_ms);
        }
    }

    pub(super) fn observe(&mut self, sighting: &Sighting<'_>) {
        // Only events are counted as dropped.
        let _ = self.sight(sighting);
    }

    fn sight(&mut self, sighting: &Sighting<'_>) -> Result<(), DropReason> {
        let Some((workflow, at, helper)) = self.locate(sighting.ids) else {
            return Err(self.sight_stray(sighting));
        };
        if let Some(request_id) =
            sighting.ids.request_id.as_ref().filter(|_| sighting.state.is_final())
        {
            keep_latest(&mut self.env.ended, request_id.clone(), REMEMBERED_TASKS);
        }
        let env = &mut self.env;
        with_others(&mut self.workflows, workflow, |workflow, others| {
            Pass { env, workflow, others }.sight(at, helper, sighting)
        })
    }

    /// A task of ours that no step wants, such as one that shows up after a stop, is cancelled.
    fn sight_stray(&mut self, sighting: &Sighting<'_>) -> DropReason {
        let (env, ids) = (&mut self.env, sighting.ids);
        let Some(request_id) =
            ids.request_id.as_ref().filter(|it| is_bridge_request(it) && it.len() <= 128)
        else {
            return DropReason::OtherApp;
        };
        if !is_cancellable_request(request_id) || env.ended.contains(request_id) {
            return if is_cancellable_request(request_id) {
                DropReason::AfterEnd
            } else {
                DropReason::BridgeTask
            };
        }
        let is_being_cancelled = env
            .strays
            .iter()
            .any(|(it, at)| it == request_id && env.now < at + env.config.call_timeout_ms);
        if sighting.state.is_final() {
            keep_latest(&mut env.ended, request_id.clone(), REMEMBERED_TASKS);
        } else if let Some(task_id) = ids.task_id.clone().filter(|_| !is_being_cancelled) {
            keep_latest(&mut env.strays, (request_id.clone(), env.now), REMEMBERED_TASKS);
            let args = if Task::is_native_request(request_id) {
                CallArgs::CancelWorkflow { task_id }
            } else {
                CallArgs::CancelTask { task_id }
            };
            env.call(args, Purpose::Cancel(ids.clone()), true);
            // Looking again shows whether the cancel took.
            env.port.list_at.get_or_insert(env.now + env.config.status_poll_ms);
        }
        DropReason::AfterEnd
    }

    fn locate(&self, ids: &TaskIds) -> Option<Place> {
        let by_request = ids.request_id.as_deref().map(Task::locate);
        let (index, workflow) =
            self.workflows.iter().enumerate().find(|(_, it)| match by_request {
                Some(place) => place.is_some_and(|(key, _)| key == it.head().key),
                None => ids.cloud_workflow_id.as_ref() == Some(&it.head().id),
            })?;
        if ids.cloud_workflow_id.as_ref().is_some_and(|it| *it != workflow.head().id) {
            return None;
        }
        let steps = workflow.steps();
        let candidates = by_request
            .flatten()
            .map_or(0..steps.len(), |(_, at)| at..steps.len().min(at.saturating_add(1)));
        candidates.into_iter().find_map(|at| {
            let (step, said) = (&steps[at], ids.cloud_step_id.as_deref());
            let suffix =
                said.map_or(by_request.map(|_| ""), |said| said.strip_prefix(&step.spec.id))?;
            if suffix.is_empty() && step.progress.task.as_ref().is_some_and(|task| task.is(ids)) {
                return Some((index, at, None));
            }
            let helper = step.progress.helpers.iter().position(|it| it.task.is(ids));
            helper
                .filter(|_| said.is_none() || suffix.starts_with('#'))
                .map(|helper| (index, at, Some(helper)))
        })
    }

    /// Changes what is known of the bridge's contact with one task.
    pub(super) fn with_task(&mut self, ids: &TaskIds, change: impl FnOnce(&mut Task)) {
        if let Some((workflow, at, helper)) = self.locate(ids) {
            let workflow = &mut self.workflows[workflow];
            workflow.touch();
            workflow.scratch(at).task_mut(helper).map(change);
        }
    }

    pub(super) fn each_task(&mut self, mut change: impl FnMut(&mut Task)) {
        for workflow in &mut self.workflows {
            workflow.touch();
            for at in 0..workflow.steps().len() {
                let sent = workflow
                    .scratch(at)
                    .tasks_mut()
                    .filter(|it| !it.state.is_final() && !it.is_unsent());
                sent.filter(|it| it.contact != Contact::Missing || it.call.is_some())
                    .for_each(&mut change);
            }
        }
    }
}
