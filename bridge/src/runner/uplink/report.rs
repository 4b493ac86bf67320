//! The runner's facts as the wire has them: events, receipts and statuses.

use serde_json::Value;

use super::Origin;
use crate::admission::StepSpec;
use crate::catalog::{Capability, Catalog};
use crate::context::Room;
use crate::contract::{
    EventName, Evidence, Receipt, ReceiptStatus, Rejection, StepStatus, TaskEvent, WorkflowState,
    WorkflowStatus,
};
use crate::events::{Subject, explain};
use crate::runner::environment::Environment;
use crate::runner::model::{
    Cause, Closing, Outcome, Reason, Step, StepEvent, StepNews, Workflow, WorkflowPhase,
};
use crate::runner::rules::hold::{self, HoldTurn};
use crate::runner::transitions::workflow::{listed_steps, step_statuses};

fn named(name: EventName) -> TaskEvent {
    TaskEvent { name, ..TaskEvent::default() }
}

/// All but what every event of the workflow has.
pub fn step_event(workflow: &Workflow, news: StepNews, env: &Environment) -> TaskEvent {
    let spec = &workflow[news.id].spec;
    let native = |name, place: usize| {
        let native = &spec.natives()[place];
        let task_method = Some(native.op.capability.device_method.clone());
        TaskEvent { step_id: Some(native.id.clone()), task_method, ..named(name) }
    };
    let explained = |name, cause| explained(name, cause, Some(spec), env);
    let mut event = match news.event {
        StepEvent::Started { opened_by } => TaskEvent { opened_by, ..named(EventName::Started) },
        StepEvent::Stage(stage) => TaskEvent { stage: Some(stage), ..named(EventName::Progress) },
        StepEvent::NativeStepStarted(place) => native(EventName::WorkflowStepStarted, place),
        StepEvent::NativeStepCompleted { place, result, evidence } => TaskEvent {
            result: Some(result.fields),
            truncated: result.is_truncated,
            evidence: Some(evidence),
            ..native(EventName::WorkflowStepCompleted, place)
        },
        StepEvent::Paused => named(EventName::Paused),
        StepEvent::Resumed => named(EventName::Resumed),
        StepEvent::Blocked(cause) => explained(EventName::Blocked, cause),
        StepEvent::Completed { result, evidence } => TaskEvent {
            result: Some(result.fields),
            truncated: result.is_truncated,
            evidence: Some(evidence),
            ..named(EventName::Completed)
        },
        StepEvent::ActivityEnded(Some(reason)) => {
            explained(EventName::ActivityEnded, reason.into())
        }
        StepEvent::ActivityEnded(None) => named(EventName::ActivityEnded),
        StepEvent::Skipped(cause) => explained(EventName::Skipped, cause),
        StepEvent::Failed { cause, stop_confirmed } => {
            TaskEvent { stop_confirmed, ..explained(EventName::Failed, cause) }
        }
        StepEvent::Cancelled { cause, stop_confirmed } => {
            TaskEvent { stop_confirmed, ..explained(EventName::Cancelled, cause) }
        }
    };
    if let Some(capability) = spec.capability() {
        event.task_method = Some(capability.device_method.clone());
    }
    TaskEvent {
        cloud_step_id: Some(spec.id.clone()),
        task_id: news.task_id,
        plan_id: spec.plan_id.clone(),
        experience_id: spec.experience_id.clone(),
        compensation: spec.is_compensation,
        requires_cloud_decision: news.requires_decision,
        ..event
    }
}

/// The capability that has completed, if that is the news, and what proves it.
pub fn completion<'a>(
    workflow: &'a Workflow,
    news: &StepNews,
) -> Option<(&'a Capability, Evidence)> {
    let spec = &workflow[news.id].spec;
    match news.event {
        StepEvent::Completed { evidence, .. } => Some((spec.capability()?, evidence)),
        StepEvent::NativeStepCompleted { place, evidence, .. } => {
            Some((&spec.natives()[place].op.capability, evidence))
        }
        _ => None,
    }
}

pub fn last_event(closing: Closing, env: &Environment) -> TaskEvent {
    let Closing { outcome, reason, has_all_stopped, steps } = closing;
    let name = match outcome {
        Outcome::Completed => EventName::WorkflowCompleted,
        Outcome::Failed => EventName::WorkflowFailed,
        Outcome::Cancelled => EventName::WorkflowCancelled,
    };
    let had_to_stop = outcome != Outcome::Completed || !has_all_stopped;
    TaskEvent {
        requires_cloud_decision: reason == Some(Reason::CancelledOnDevice),
        stop_confirmed: had_to_stop.then_some(has_all_stopped),
        steps: Some(steps),
        ..reason.map_or_else(|| named(name), |reason| explained(name, reason.into(), None, env))
    }
}

fn explained(
    name: EventName,
    cause: Cause,
    spec: Option<&StepSpec>,
    env: &Environment,
) -> TaskEvent {
    let text = |name| cause.params.get(name).and_then(Value::as_str);
    let room = text("target_room").or_else(|| spec?.op()?.rooms().next());
    let on_map = room.zip(env.rooms()).and_then(|(room, map)| Room::find(map, room));
    let subject = Subject {
        step_id: spec.map(|spec| spec.id.as_str()),
        capability: spec.and_then(StepSpec::capability).map(AsRef::as_ref),
        purpose: spec.and_then(|spec| spec.purpose.as_deref()),
        room: on_map.map(|room| room.name.as_str()).or(room),
        area: text("blocked_area"),
    };
    let code = cause.reason.code();
    TaskEvent {
        failure_reason: Some(explain(&env.catalog, &code, &subject)),
        reason_code: Some(code),
        reason_params: Some(cause.params).filter(|params| !params.is_empty()),
        ..named(name)
    }
}

pub fn receipt(origin: &Origin, status: ReceiptStatus) -> Box<Receipt> {
    Box::new(Receipt {
        request_id: origin.request_id.clone(),
        cloud_workflow_id: origin.workflow_id.clone(),
        status,
        reason_code: None,
        detail: None,
        failure_reason: None,
        stop_applied: status == ReceiptStatus::Rejected && origin.has_stopped,
        workflow_state: None,
        ignored_fields: origin.ignored_fields.clone(),
        traceparent: origin.traceparent.clone(),
    })
}

pub fn rejection(origin: &Origin, rejection: &Rejection, catalog: &Catalog) -> Box<Receipt> {
    let mut receipt = receipt(origin, ReceiptStatus::Rejected);
    receipt.reason_code = Some(rejection.code.clone());
    receipt.detail = Some(rejection.detail.to_string());
    receipt.failure_reason = Some(crate::explain_rejection(rejection, catalog));
    receipt
}

pub fn status(workflow: &Workflow) -> WorkflowStatus {
    let state = if workflow.is_held() {
        WorkflowState::Held
    } else if workflow.is_paused() {
        WorkflowState::Paused
    } else {
        WorkflowState::Running
    };
    let cloud_workflow_id = workflow.head().id.clone();
    WorkflowStatus { cloud_workflow_id, state, steps: Vec::new(), decision_in_ms: None }
}

pub fn status_with_deadline(workflow: &Workflow, env: &Environment) -> WorkflowStatus {
    let now = env.clock.now;
    let decision_in_ms = match workflow.open().map(|it| hold::turn(workflow, it, &env.config, now))
    {
        Some(HoldTurn::AwaitsDecision { until }) => Some(until.since(now)),
        _ => None,
    };
    WorkflowStatus { decision_in_ms, ..status_with_steps(workflow) }
}

/// For a query about this one workflow, which may have finished.
pub fn status_in_detail(workflow: &Workflow, env: &Environment) -> WorkflowStatus {
    let status = status_with_deadline(workflow, env);
    let state = match workflow.phase() {
        WorkflowPhase::Closed(Outcome::Completed) => WorkflowState::Completed,
        WorkflowPhase::Closed(Outcome::Failed) => WorkflowState::Failed,
        WorkflowPhase::Closed(Outcome::Cancelled) => WorkflowState::Cancelled,
        WorkflowPhase::Open(_) | WorkflowPhase::Ending(_) => status.state,
    };
    let with_reason =
        |step: &Step| StepStatus { reason_code: step.reason().map(Reason::code), ..step.status() };
    WorkflowStatus { state, steps: listed_steps(workflow).map(with_reason).collect(), ..status }
}

pub fn status_with_steps(workflow: &Workflow) -> WorkflowStatus {
    WorkflowStatus { steps: step_statuses(workflow), ..status(workflow) }
}
