//! Turns a change of state into its event. Nothing else writes to the outbox.

use serde_json::Value;

use super::env::Env;
use super::ledger::Urgency;
use super::state::{Outcome, Phase, Workflow};
use crate::context::Room;
use crate::contract::{
    DeviceSignal, DropReason, EventName, Evidence, Fields, ReasonCode, Signal, StepState,
    TaskEvent, TaskIds, Upstream,
};
use crate::events::{Subject, explain};

/// Why a step did not go on.
pub struct Cause {
    pub code: ReasonCode,
    pub params: Fields,
}

impl Cause {
    pub fn with(code: ReasonCode, name: &str, value: impl Into<Value>) -> Self {
        Self { code, params: Fields::from_iter([(name.to_owned(), value.into())]) }
    }
}

impl From<ReasonCode> for Cause {
    fn from(code: ReasonCode) -> Self {
        Self { code, params: Fields::new() }
    }
}

pub fn named(name: EventName) -> TaskEvent {
    TaskEvent { name, ..TaskEvent::default() }
}

impl Env {
    /// Reports that a step runs, for the first time or again.
    pub fn run_step(&mut self, workflow: &mut Workflow, at: usize) {
        let steps = workflow.steps();
        let mut event = named(EventName::Resumed);
        if !steps[at].progress.has_started {
            let linked = steps[at].spec.links.iter().map(|link| &steps[link.step]);
            event.opened_by =
                linked.max_by_key(|it| it.progress.changed_at).map(|it| it.spec.id.clone());
            event.name = EventName::Started;
        }
        let progress = workflow.edit(at);
        progress.set_state(StepState::Running, self.now);
        (progress.has_started, progress.reason) = (true, None);
        self.report_step(workflow, at, event);
    }

    pub fn pause_step(&mut self, workflow: &mut Workflow, at: usize) {
        workflow.edit(at).set_state(StepState::Paused, self.now);
        self.report_step(workflow, at, named(EventName::Paused));
    }

    pub fn complete_step(
        &mut self,
        workflow: &mut Workflow,
        at: usize,
        result: Fields,
        evidence: Evidence,
    ) {
        let progress = workflow.edit(at);
        progress.set_state(StepState::Completed, self.now);
        progress.reason = None;
        if progress.result.is_null() {
            progress.result = result.clone().into();
        }
        let event = TaskEvent {
            result: Some(result),
            evidence: Some(evidence),
            ..named(EventName::Completed)
        };
        self.report_step(workflow, at, event);
    }

    /// Blocks, fails, skips or cancels a step.
    pub fn halt_step(
        &mut self,
        workflow: &mut Workflow,
        at: usize,
        state: StepState,
        cause: Cause,
        stop_confirmed: Option<bool>,
    ) {
        let progress = workflow.edit(at);
        progress.set_state(state, self.now);
        progress.reason = Some(cause.code.clone());
        let holds = progress.holds_workflow() && workflow.is_open();
        let name = match state {
            StepState::Blocked => EventName::Blocked,
            StepState::Failed => EventName::Failed,
            StepState::Skipped => EventName::Skipped,
            _ => EventName::Cancelled,
        };
        let requires_cloud_decision =
            holds || cause.code == ReasonCode::CANCELLED_ON_DEVICE && stop_confirmed.is_some();
        let event = TaskEvent {
            requires_cloud_decision,
            stop_confirmed,
            ..self.explained(workflow, Some(at), name, cause)
        };
        self.report_step(workflow, at, event);
    }

    /// Holds a workflow for a reason that is no step's own. The event names the step it had reached.
    pub fn hold(&mut self, workflow: &mut Workflow, code: ReasonCode) {
        if workflow.head().hold.is_some() {
            return;
        }
        workflow.edit_head().hold = Some(code.clone());
        let steps = workflow.steps();
        let is_reached = |at: &usize| {
            steps[*at].spec.links.iter().all(|link| steps[link.step].progress.state.is_final())
        };
        let unfinished = || (0..steps.len()).filter(|at| steps[*at].is_unfinished());
        let at = unfinished().find(is_reached).or_else(|| unfinished().next());
        let at = at
            .or_else(|| steps.iter().position(|it| it.progress.lingers()))
            .or(steps.len().checked_sub(1));
        if let Some(at) = at {
            let event = TaskEvent {
                requires_cloud_decision: true,
                ..self.explained(workflow, Some(at), EventName::Blocked, code.into())
            };
            self.report_step(workflow, at, event);
        }
    }

    /// Sends the workflow's last event.
    pub fn close(&mut self, workflow: &mut Workflow, outcome: Outcome, reason: Option<ReasonCode>) {
        let name = match outcome {
            Outcome::Completed => EventName::WorkflowCompleted,
            Outcome::Failed => EventName::WorkflowFailed,
            Outcome::Cancelled => EventName::WorkflowCancelled,
        };
        let is_confirmed = !workflow.any(|it| it.is_unconfirmed());
        let mut event = reason
            .map_or_else(|| named(name), |code| self.explained(workflow, None, name, code.into()));
        event.requires_cloud_decision = event.reason_code == Some(ReasonCode::CANCELLED_ON_DEVICE);
        event.stop_confirmed =
            (outcome != Outcome::Completed || !is_confirmed).then_some(is_confirmed);
        event.steps = Some(workflow.step_states());
        let head = workflow.edit_head();
        (head.phase, head.paused_at, head.hold, head.held_at) =
            (Phase::Closed(outcome), None, None, None);
        let is_urgent = outcome != Outcome::Completed
            || workflow.steps().iter().any(|it| it.spec.is_safety_stop());
        self.report(workflow, event, is_urgent);
    }

    fn explained(
        &self,
        workflow: &Workflow,
        at: Option<usize>,
        name: EventName,
        cause: Cause,
    ) -> TaskEvent {
        let spec = at.map(|at| &workflow.steps()[at].spec);
        let text = |name| cause.params.get(name).and_then(Value::as_str);
        let room = text("target_room").or_else(|| spec?.op()?.rooms().next());
        let on_map =
            room.zip(self.context.rooms(self.now)).and_then(|(room, map)| Room::find(map, room));
        let subject = Subject {
            step_id: spec.map(|it| it.id.as_str()),
            capability: spec.and_then(|it| it.capability()).map(|it| &**it),
            purpose: spec.and_then(|it| it.purpose.as_deref()),
            room: on_map.map(|it| it.name.as_str()).or(room),
            area: text("blocked_area"),
        };
        TaskEvent {
            failure_reason: Some(explain(&self.catalog, &cause.code, &subject)),
            reason_code: Some(cause.code),
            reason_params: Some(cause.params).filter(|params| !params.is_empty()),
            ..named(name)
        }
    }

    pub fn report_step(&mut self, workflow: &mut Workflow, at: usize, mut event: TaskEvent) {
        let step = &workflow.steps()[at];
        event.cloud_step_id = Some(step.spec.id.clone());
        event.task_id = step.progress.task.as_ref().and_then(|task| task.task_id.clone());
        event.task_method =
            event.task_method.or_else(|| step.spec.capability().map(|it| it.device_method.clone()));
        event.plan_id.clone_from(&step.spec.plan_id);
        event.experience_id.clone_from(&step.spec.experience_id);
        event.compensation = step.spec.is_compensation;
        let is_urgent =
            !workflow.is_open() || step.spec.is_safety_stop() || step.progress.stop.is_some();
        self.report(workflow, event, is_urgent);
    }

    fn report(&mut self, workflow: &mut Workflow, mut event: TaskEvent, is_urgent: bool) {
        let is_last = event.name.ends_step() || event.name.ends_workflow();
        if !is_last && self.has_backlog() {
            let ids = TaskIds { cloud_step_id: event.cloud_step_id, ..TaskIds::default() };
            return self.history.dropped(
                &event.name.to_string(),
                &ids,
                DropReason::Backlog,
                self.wall_ms,
            );
        }
        let head = workflow.edit_head();
        head.seq += 1;
        (event.seq, event.ts_ms) = (head.seq, self.wall_ms);
        event.event_fingerprint = self.outbox.next_fingerprint(&self.meta);
        event.cloud_workflow_id.clone_from(&head.id);
        event.plan_id = event.plan_id.or_else(|| head.plan_ids.last().cloned());
        event.experience_id = event.experience_id.or_else(|| head.experience_id.clone());
        self.history.sent(&event);
        // A step's end waits too: the next step's intent, or the workflow's end, will hurry it.
        let urgency = if event.name.ends_workflow() || event.requires_cloud_decision {
            Urgency::Now
        } else {
            Urgency::Soon
        };
        self.store_upstream(&Upstream::TaskEvent(Box::new(event)), urgency, is_urgent);
    }

    pub fn signal(&mut self, signal: Signal, cloud_workflow_ids: Vec<String>) {
        if !self.has_backlog() {
            let event_fingerprint = self.outbox.next_fingerprint(&self.meta);
            let signal =
                DeviceSignal { event_fingerprint, signal, ts_ms: self.wall_ms, cloud_workflow_ids };
            self.store_upstream(&Upstream::DeviceSignal(signal), Urgency::Soon, false);
        }
    }

    fn store_upstream(&mut self, message: &Upstream, urgency: Urgency, is_urgent: bool) {
        let commit = self.ledger.want(urgency, self.now);
        self.outbox.push(message.to_json(), commit, is_urgent, &mut self.meta, &mut self.ledger);
    }
}
