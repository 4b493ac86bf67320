//! Takes a step from waiting to submitted: dependencies, time, gates, preconditions, intent.

use serde_json::Value;

use super::Pass;
use super::gates::Verdict;
use crate::admission::{Op, Work};
use crate::contract::{
    EventName, Evidence, Fields, ReasonCode, StepState, Submission, TaskIds, TaskState,
};
use crate::runner::halt::expect_stop;
use crate::runner::ledger::Urgency;
use crate::runner::port::Purpose;
use crate::runner::report::{Cause, named};
use crate::runner::state::{Contact, Role, Step, Task};

/// How often a task that is safe to repeat is sent again.
const REPEATS: u8 = 3;
/// Blocks that the bridge keeps testing, and lifts by itself.
const LIFTABLE: [ReasonCode; 3] =
    [ReasonCode::SOURCE_STALE, ReasonCode::SPEAKER_NOT_AUTHORIZED, ReasonCode::STOP_UNCONFIRMED];

enum Dependencies {
    Pending,
    Skipped,
    MetAt(u64),
}

impl Pass<'_> {
    /// `turn` is when a compensation step's turn came; other steps go by their dependencies.
    pub(super) fn start(&mut self, at: usize, turn: Option<u64>) {
        let Step { spec, progress } = self.step(at);
        if progress.state == StepState::Running && !spec.is_on_device() {
            return self.await_cloud(at);
        }
        let is_blocked = progress.state == StepState::Blocked;
        if is_blocked && !progress.reason.as_ref().is_some_and(|it| LIFTABLE.contains(it)) {
            return;
        }
        let since = match turn.map_or_else(|| self.dependencies(at), Dependencies::MetAt) {
            Dependencies::Pending => return self.stand_down(at),
            Dependencies::Skipped => {
                return self.refuse(at, StepState::Skipped, ReasonCode::DEPENDENCY_SKIPPED.into());
            }
            Dependencies::MetAt(since) => since,
        };
        let due = since + spec.delay_ms;
        if !self.is_due(due) {
            if self.step(at).progress.state == StepState::WaitingDependency {
                self.workflow.edit(at).state = StepState::WaitingTime;
            }
            return;
        }
        if !self.may_start(at, due, is_blocked) {
            return self.stand_down(at);
        }
        self.workflow.is_waiting = true;
        match self.gates(at) {
            Verdict::Wait => self.drop_intent(at),
            Verdict::Halt(state, cause) => self.refuse(at, state, cause),
            Verdict::Go(_) if is_blocked => {
                let progress = self.workflow.edit(at);
                progress.set_state(StepState::WaitingDependency, self.env.now);
                progress.reason = None;
                self.env.report_step(self.workflow, at, named(EventName::Resumed));
            }
            Verdict::Go(ops) if self.step(at).spec.is_on_device() => self.hand_over(at, ops),
            Verdict::Go(_) => self.start_off_device(at),
        }
    }

    fn dependencies(&self, at: usize) -> Dependencies {
        let Step { spec, progress } = self.step(at);
        let (mut since, mut is_pending) = (progress.admitted_at, false);
        for link in &spec.links {
            let Step { spec: earlier, progress: it } = self.step(link.step);
            let opens_early = spec.opens_at_submission(link, earlier);
            let is_passed_over = link.is_read_only
                || (earlier.optional && it.reason == Some(ReasonCode::CONDITION_FALSE));
            match (it.state, it.submitted_at.filter(|_| opens_early)) {
                (_, Some(submitted_at)) => since = since.max(submitted_at),
                (StepState::Completed, _) => since = since.max(it.changed_at),
                (StepState::Skipped | StepState::Cancelled, _) if is_passed_over => {
                    since = since.max(it.changed_at)
                }
                (StepState::Skipped | StepState::Cancelled, _) => return Dependencies::Skipped,
                _ => is_pending = true,
            }
        }
        if is_pending { Dependencies::Pending } else { Dependencies::MetAt(since) }
    }

    fn may_start(&mut self, at: usize, due: u64, is_blocked: bool) -> bool {
        let Step { spec, progress } = self.step(at);
        let due = progress
            .task
            .as_ref()
            .map_or(due, |task| if task.is_unsent() { due } else { due.max(task.sent_at) });
        if spec.is_immediate_stop() {
            let is_too_late = self.is_overdue(due);
            if is_too_late {
                self.refuse(at, StepState::Failed, ReasonCode::INTERRUPTED.into());
            }
            return !is_too_late;
        }
        if self.env.is_closing
            || (self.workflow.is_open() && self.workflow.head().paused_at.is_some())
        {
            return false;
        }
        if is_blocked {
            return true;
        }
        // A hold does not keep back a stop that the plan asked for.
        if self.workflow.is_open()
            && (self.workflow.head().held_at.is_some() || self.workflow.is_held())
        {
            return spec.is_safety_stop();
        }
        let is_too_late = (self.workflow.head().released_at == 0
            && self.env.is_long_past(spec.run_at_ms))
            || self.is_overdue(due);
        if is_too_late {
            self.env.interrupt(self.workflow);
        }
        !is_too_late
    }

    /// The step cannot start now, so whatever was learnt for its start must be learnt again.
    fn stand_down(&mut self, at: usize) {
        let progress = self.workflow.scratch(at);
        progress.context_from = None;
        if progress.helpers.iter().any(|it| it.task.state.is_final() || it.task.is_unsent()) {
            self.workflow.edit(at).helpers.retain(|it| it.task.is_live());
        }
        self.drop_intent(at);
    }

    fn drop_intent(&mut self, at: usize) {
        if self.step(at).progress.task.as_ref().is_some_and(Task::is_unsent) {
            self.workflow.edit(at).task = None;
        }
    }

    /// A step whose admission could still be taken back makes no news.
    fn is_admitted(&mut self, at: usize) -> bool {
        let Step { spec, progress } = self.step(at);
        let is_admitted = self.env.ledger.is_durable(progress.admission) || spec.is_safety_stop();
        self.workflow.is_waiting |= !is_admitted;
        is_admitted
    }

    pub(super) fn refuse(&mut self, at: usize, state: StepState, cause: Cause) {
        self.drop_intent(at);
        let progress = &self.step(at).progress;
        // A task that may have run cannot be called skipped or failed.
        let (state, cause) = match progress.task.is_some() && !self.step(at).spec.is_safety_stop() {
            true => (StepState::Blocked, ReasonCode::OUTCOME_UNKNOWN.into()),
            false => (state, cause),
        };
        let is_news = progress.state != state || progress.reason.as_ref() != Some(&cause.code);
        if is_news && self.is_admitted(at) {
            self.env.halt_step(self.workflow, at, state, cause, None);
        }
    }

    fn start_off_device(&mut self, at: usize) {
        if !self.is_admitted(at) {
            return;
        }
        let Step { spec, progress } = self.step(at);
        if matches!(spec.work, Work::Wait) || !progress.result.is_null() {
            return self.env.complete_step(self.workflow, at, Fields::new(), Evidence::Reported);
        }
        self.workflow.edit(at).submitted_at = Some(self.env.now);
        self.env.run_step(self.workflow, at);
    }

    fn await_cloud(&mut self, at: usize) {
        let Step { spec, progress } = self.step(at);
        let deadline =
            progress.changed_at + spec.timeout_ms.unwrap_or(self.env.config.decision_timeout_ms);
        if progress.result != Value::Null {
            self.env.complete_step(self.workflow, at, Fields::new(), Evidence::Reported);
        } else if self.is_due(deadline) {
            self.env.halt_step(
                self.workflow,
                at,
                StepState::Failed,
                ReasonCode::TIMEOUT.into(),
                None,
            );
        }
    }

    fn hand_over(&mut self, at: usize, mut ops: Vec<Op>) {
        if self.step(at).spec.run_at_ms.is_none() && !self.meet_preconditions(at) {
            return self.drop_intent(at);
        }
        let is_stop = self.step(at).spec.is_safety_stop();
        if self.step(at).progress.task.is_none() {
            self.settle(at, &mut ops);
            let task = self.intend(at, None);
            let progress = self.workflow.edit(at);
            (progress.task, progress.lasting) = (Some(task), lasting(&ops));
        }
        let Some(task) = &self.step(at).progress.task else { return };
        if matches!(task.contact, Contact::Intended(commit) if !is_stop && !self.env.ledger.is_durable(commit))
        {
            return;
        }
        self.settle(at, &mut ops);
        if self.step(at).spec.run_at_ms.is_none() {
            self.clear_the_way(at);
        }
        let submission = self.step(at).spec.submission(&ops, self.env.context.rooms(self.env.now));
        self.send(at, None, submission, is_stop);
        let progress = self.workflow.edit(at);
        progress.set_state(StepState::Submitted, self.env.now);
        progress.submitted_at.get_or_insert(self.env.now);
        progress.helpers.clear();
        (progress.lasting, progress.is_committed_to) = (lasting(&ops), true);
    }

    fn settle(&self, at: usize, ops: &mut [Op]) {
        if ops.iter().any(|op| op.lasting_activity().is_some()) {
            self.workflow.graph().settle(at, ops);
        }
    }

    /// A step that stops an activity first ends the plans that rest on it.
    fn clear_the_way(&mut self, at: usize) {
        let Step { spec, progress } = &self.workflow.steps()[at];
        let halted: Vec<_> = spec.halts().cloned().collect();
        if halted.is_empty() {
            return;
        }
        // An immediate stop did this as it was admitted, and must spare what came after it.
        if !spec.is_immediate_stop() {
            self.others
                .iter_mut()
                .for_each(|other| self.env.halt_activity(spec, &progress.speaker, other));
        }
        expect_stop(self.workflow, |activity| halted.contains(activity));
    }

    /// A new task that may be sent once it is durable.
    pub(super) fn intend(&mut self, at: usize, role: Option<Role>) -> Task {
        let spec = &self.step(at).spec;
        let kind =
            Task::kind(role.map_or(spec.is_safety_stop(), |_| true), !spec.natives().is_empty());
        let serial = &mut self.workflow.edit(at).serial;
        *serial += 1;
        let serial = *serial;
        Task {
            request_id: Task::request_id(
                &self.workflow.head().key,
                at,
                serial,
                self.env.port.next_id,
                kind,
            ),
            instance: self.env.port.info.instance_id.clone(),
            contact: Contact::Intended(self.env.ledger.want(Urgency::Now, self.env.now)),
            sent_at: self.env.now,
            heard_at: self.env.now,
            ..Task::default()
        }
    }

    pub(super) fn send(
        &mut self,
        at: usize,
        helper: Option<usize>,
        mut submission: Submission,
        is_stop: bool,
    ) {
        submission.cloud_workflow_id.clone_from(&self.workflow.head().id);
        let progress = self.workflow.edit(at);
        let is_repeat =
            helper.is_none() && progress.task.as_ref().is_some_and(|it| !it.is_unsent());
        progress.repeats += u8::from(is_repeat);
        let Some(task) = progress.task_mut(helper) else { return };
        submission.request_id.clone_from(&task.request_id);
        let ids = TaskIds {
            task_id: None,
            request_id: Some(submission.request_id.clone()),
            cloud_workflow_id: Some(submission.cloud_workflow_id.clone()),
            cloud_step_id: Some(submission.cloud_step_id.clone()),
        };
        task.call = Some(self.env.call(submission.into(), Purpose::Submit(ids), is_stop));
        (task.contact, task.task_id, task.state) = (Contact::Calling, None, TaskState::Unknown);
        (task.sent_at, task.heard_at) = (self.env.now, self.env.now);
    }

    /// Whether a task that DeviceAgent does not know may be sent again.
    pub(super) fn is_repeatable(&self, at: usize, task: &Task) -> bool {
        let (Step { spec, progress }, info) = (self.step(at), &self.env.port.info);
        let is_same_agent = task.instance.is_some() && task.instance == info.instance_id;
        let is_deduplicated =
            is_same_agent && info.idempotent_submit == Some(true) && task.task_id.is_none();
        progress.repeats < REPEATS && (spec.is_read() || spec.is_safety_stop() || is_deduplicated)
    }
}

/// The activities that will still run once all these operations are done.
fn lasting(ops: &[Op]) -> Vec<String> {
    let is_stopped =
        |activity: &&String| ops.iter().any(|op| op.capability.stops.as_ref() == Some(*activity));
    ops.iter()
        .filter_map(Op::lasting_activity)
        .filter(|it| ops.len() == 1 || !is_stopped(it))
        .cloned()
        .collect()
}
