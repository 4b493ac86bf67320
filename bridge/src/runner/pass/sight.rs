//! What news of a task means for its step.

use serde_json::Value;

use super::Pass;
use crate::catalog::Capability;
use crate::context::is_flagged_unusable;
use crate::contract::{
    CallArgs, DeviceEvent, DropReason, EventName, Evidence, Fields, ReasonCode, Signal, StepState,
    TaskEvent, TaskState, limits,
};
use crate::events::project;
use crate::runner::halt::forget_running;
use crate::runner::observe::Sighting;
use crate::runner::port::Purpose;
use crate::runner::report::{Cause, named};
use crate::runner::state::{AfterStop, Contact, Role, Step, Task, Workflow};

pub const REASON_BYTES: usize = 2_048;

impl Pass<'_> {
    pub fn sight(
        &mut self,
        at: usize,
        helper: Option<usize>,
        seen: &Sighting<'_>,
    ) -> Result<(), DropReason> {
        let (now, next_call) = (self.env.now, self.env.port.next_id);
        let poll_ms = self.env.config.status_poll_ms;
        let Step { spec, progress } = self.step(at);
        let has_twin =
            helper.is_none() && progress.repeats > 0 && !spec.is_read() && !spec.is_safety_stop();
        let task = self
            .workflow
            .scratch(at)
            .task_mut(helper)
            .filter(|it| !it.state.is_final())
            .ok_or(DropReason::AfterEnd)?;
        // A refusal of a repeat says nothing of the first try, which has been heard from since.
        if seen.is_refusal && task.contact == Contact::Verified {
            return Err(DropReason::NothingNew);
        }
        // Nor of a try that is still on its way, so the task is looked for again.
        if seen.is_refusal && has_twin {
            task.lose_contact(next_call);
            self.workflow.touch();
            return Err(DropReason::NothingNew);
        }
        let silent_since =
            task.heard_at + if task.contact == Contact::Verified { poll_ms } else { 0 };
        let is_outdated = seen.call.is_some_and(|call| call < task.fresh_from)
            && task.contact == Contact::Verified;
        let state =
            if is_outdated && !seen.state.is_final() { TaskState::Unknown } else { seen.state };
        let is_news = task.contact != Contact::Verified
            || (seen.call.is_some() && state != TaskState::Scheduled);
        task.heard_at = now;
        if let Some(task_id) = &seen.ids.task_id {
            (task.task_id, task.contact) = (Some(task_id.clone()), Contact::Verified);
        }
        if seen.event.is_some() && state != TaskState::Unknown {
            task.fresh_from = next_call;
        }
        if let Some(call) = task.call.filter(|_| state.is_final()) {
            self.env.port.answer(call);
        }
        if is_news {
            self.workflow.edit(at);
        } else if seen.call.is_some() {
            self.workflow.touch();
        }
        match helper {
            Some(helper) => self.sight_helper(at, helper, state, seen),
            None if state.is_final() => {
                self.sight_end(at, seen, silent_since);
                return Ok(());
            }
            None => return self.sight_live(at, state, seen),
        }
        Err(DropReason::BridgeTask)
    }

    fn sight_helper(&mut self, at: usize, index: usize, state: TaskState, seen: &Sighting<'_>) {
        if !state.is_final() {
            return;
        }
        let helper = &mut self.workflow.edit(at).helpers[index];
        let Some(capability) = self.env.catalog.capability(&helper.capability).cloned() else {
            return;
        };
        (helper.task.state, helper.reason) = (state, seen.reason_code.map(Into::into));
        helper.result = project(seen.result, &capability.results, REASON_BYTES).into();
        helper.was_observed = evidence(capability.evidence, seen.result) == Evidence::Physical;
        let (role, task) = (helper.role, helper.task.clone());
        match state {
            TaskState::Completed if role == Role::Clear => self.note_stopped(&capability, &task),
            TaskState::Cancelled if matches!(role, Role::Clear | Role::Resume) => {
                self.env.cancel(self.workflow, ReasonCode::CANCELLED_ON_DEVICE);
            }
            _ => {}
        }
    }

    fn sight_live(
        &mut self,
        at: usize,
        state: TaskState,
        seen: &Sighting<'_>,
    ) -> Result<(), DropReason> {
        let Step { spec, progress } = self.step(at);
        let Some(before) = progress.task.as_ref().map(|it| it.state) else {
            return Err(DropReason::AfterEnd);
        };
        let name = seen.event.map(|(name, _)| name);
        let is_progress = name.is_some() && state == TaskState::Unknown;
        let has_run = matches!(before, TaskState::Running | TaskState::Paused | TaskState::Blocked);
        let state = match state {
            TaskState::Unknown if is_progress && !has_run => TaskState::Running,
            TaskState::Queued | TaskState::Scheduled if has_run => before,
            // A late or repeated STARTED does not undo a pause or a block; the status will tell.
            TaskState::Running
                if name == Some(EventName::Started) && has_run && progress.has_started =>
            {
                before
            }
            TaskState::Unknown => before,
            state => state,
        };
        let is_doubtful = name.is_some()
            && matches!(state, TaskState::Blocked | TaskState::Paused)
            && seen.state != state;
        let was_unknown = progress.reason == Some(ReasonCode::OUTCOME_UNKNOWN);
        let cause = self.cause(seen);
        let is_new_cause = seen.state == TaskState::Blocked
            && seen.reason_code.is_some()
            && progress.reason.as_ref() != Some(&cause.code);
        let step_state = match state {
            TaskState::Running => StepState::Running,
            TaskState::Paused => StepState::Paused,
            TaskState::Blocked => StepState::Blocked,
            _ if spec.run_at_ms.is_some() => StepState::WaitingTime,
            _ => StepState::Submitted,
        };
        let is_change = !progress.state.is_final()
            && (step_state != progress.state
                || was_unknown
                || (is_new_cause && state == TaskState::Blocked));
        let (is_first_run, is_stopping) = (!progress.has_started, progress.stop.is_some());
        if let Some(task) = &mut self.workflow.scratch(at).task {
            task.state = state;
            let runs = matches!(state, TaskState::Running | TaskState::Paused | TaskState::Blocked);
            if (runs && task.started_at.is_none()) || name == Some(EventName::WorkflowStepStarted) {
                task.started_at = Some(self.env.now);
            }
            if is_doubtful && self.env.now > task.polled_at + self.env.config.call_timeout_ms {
                task.wants_poll = true;
                self.workflow.touch();
            }
        }
        if state != before {
            self.workflow.edit(at);
        }
        if is_change {
            match step_state {
                StepState::Running => self.env.run_step(self.workflow, at),
                StepState::Paused => self.env.pause_step(self.workflow, at),
                StepState::Blocked => {
                    self.env.halt_step(self.workflow, at, step_state, cause, None)
                }
                _ => {
                    let progress = self.workflow.edit(at);
                    progress.set_state(step_state, self.env.now);
                    progress.submitted_at.get_or_insert(self.env.now);
                    progress.reason = None;
                    if was_unknown {
                        self.env.report_step(self.workflow, at, named(EventName::Resumed));
                    }
                }
            }
            self.workflow.edit(at).submitted_at.get_or_insert(self.env.now);
            if step_state == StepState::Running && is_first_run && !is_stopping {
                self.note_start(at);
            }
        }
        match seen.event.filter(|_| is_progress && !self.step(at).progress.state.is_final()) {
            Some((name, event)) => self
                .report_progress(at, name, event)
                .or_else(|it| if is_change { Ok(()) } else { Err(it) }),
            None if is_change => Ok(()),
            None => Err(DropReason::NothingNew),
        }
    }

    /// The activity is this step's now, and a scheduled task has become the newest workflow.
    fn note_start(&mut self, at: usize) {
        let Step { spec, progress } = self.step(at);
        let (activities, speaker): (Vec<_>, _) =
            (spec.activities().cloned().collect(), progress.speaker.clone());
        if spec.run_at_ms.is_some()
            && self.workflow.body_use().claims
            && !self.replace_others(&speaker)
        {
            self.env.cancel(self.workflow, ReasonCode::OWNER_MISMATCH);
        }
        if !activities.is_empty() {
            self.everyone(|workflow| forget_running(workflow, |it| activities.contains(it)));
        }
    }

    fn report_progress(
        &mut self,
        at: usize,
        name: EventName,
        event: &DeviceEvent,
    ) -> Result<(), DropReason> {
        let Step { spec, progress } = self.step(at);
        let mut news = named(name);
        let key = if name == EventName::Progress {
            let stage = event
                .stage
                .as_ref()
                .filter(|stage| spec.capabilities().any(|it| it.stages.contains(stage)));
            news.stage.insert(stage.ok_or(DropReason::NotAllowlisted)?.clone()).clone()
        } else {
            let native = spec
                .natives()
                .iter()
                .find(|it| Some(&it.id) == event.step_id.as_ref())
                .ok_or(DropReason::NotAllowlisted)?;
            let capability = &native.op.capability;
            if progress.reported.contains(&format!(
                "{} {}",
                EventName::WorkflowStepCompleted,
                native.id
            )) {
                return Err(DropReason::NothingNew);
            }
            let result = (name == EventName::WorkflowStepCompleted)
                .then(|| project(event.result.as_ref(), &capability.results, limits::RESULT_BYTES));
            let evidence =
                result.as_ref().map(|_| evidence(capability.evidence, event.result.as_ref()));
            news = TaskEvent {
                step_id: Some(native.id.clone()),
                task_method: Some(capability.device_method.clone()),
                result,
                evidence,
                ..news
            };
            format!("{name} {}", native.id)
        };
        if progress.reported.contains(&key) {
            return Err(DropReason::NothingNew);
        }
        self.workflow.edit(at).reported.push(key);
        self.env.report_step(self.workflow, at, news);
        Ok(())
    }

    fn sight_end(&mut self, at: usize, seen: &Sighting<'_>, silent_since: u64) {
        let progress = self.workflow.edit(at);
        if let Some(task) = &mut progress.task {
            task.state = seen.state;
        }
        progress.left_running.clear();
        let Step { spec, progress } = self.step(at);
        let is_native = !spec.natives().is_empty();
        let (stop, is_over) =
            (progress.stop.as_ref().map(|it| it.then.clone()), progress.state.is_final());
        // A stop method ends a task by completing it, which proves nothing about its work.
        let was_cut_short = progress.helper(Role::Stop).is_some() && progress.lasting.is_empty();
        if seen.state == TaskState::Completed {
            self.leave_running(at, progress.lasting.clone());
        } else if is_native && !seen.is_refusal {
            self.assume_left_running(at);
        }
        match (seen.state, stop) {
            (_, Some(_)) if is_over || was_cut_short || seen.state != TaskState::Completed => {}
            (TaskState::Completed, stop) => {
                // A cancel or a replan that came after a time-out still ends what the task left running.
                let is_wanted = self.workflow.is_open() && !self.step(at).progress.is_retired;
                if is_wanted && !matches!(stop, Some(AfterStop::Cancel(_))) {
                    self.workflow.edit(at).stop = None;
                }
                self.complete(at, seen, silent_since);
            }
            (TaskState::Cancelled, _) if self.step(at).progress.expects_stop => {
                self.env.halt_step(
                    self.workflow,
                    at,
                    StepState::Cancelled,
                    ReasonCode::STOPPED_BY_PLAN.into(),
                    Some(true),
                );
            }
            (TaskState::Cancelled, _) => {
                self.env.halt_step(
                    self.workflow,
                    at,
                    StepState::Cancelled,
                    ReasonCode::CANCELLED_ON_DEVICE.into(),
                    Some(true),
                );
                self.env.cancel(self.workflow, ReasonCode::CANCELLED_ON_DEVICE);
            }
            _ => self.env.halt_step(self.workflow, at, StepState::Failed, self.cause(seen), None),
        }
    }

    fn complete(&mut self, at: usize, seen: &Sighting<'_>, silent_since: u64) {
        let (env, Step { spec, progress }) = (&*self.env, self.step(at));
        let result = project(
            seen.result,
            spec.capabilities().flat_map(|it| &it.results),
            limits::RESULT_BYTES,
        );
        let capability = spec.capability().cloned();
        if capability.as_ref().is_some_and(|it| self.lacks_value(it, &result, seen.result)) {
            return self.env.halt_step(
                self.workflow,
                at,
                StepState::Failed,
                ReasonCode::VALUE_UNAVAILABLE.into(),
                None,
            );
        }
        // A native workflow proves no more than its weakest part.
        let declared = spec
            .capabilities()
            .map(|it| it.evidence)
            .find(|it| *it != Evidence::Reported)
            .unwrap_or_default();
        let is_on_time = spec.run_at_ms.is_some() && !env.is_long_past(spec.run_at_ms);
        let ended_unwatched = !is_on_time && env.now > silent_since + env.config.resume_window_ms;
        let (is_first_run, stops): (_, Vec<_>) =
            (!progress.has_started, spec.ops().map(|it| it.capability.clone()).collect());

        let lasting = std::mem::take(&mut self.workflow.edit(at).left_running);
        let task = self.step(at).progress.task.clone().unwrap_or_default();
        stops.iter().for_each(|capability| self.note_stopped(capability, &task));
        self.env.complete_step(self.workflow, at, result, evidence(declared, seen.result));
        if is_first_run && self.step(at).progress.stop.is_none() {
            self.note_start(at);
        }
        self.workflow.edit(at).left_running = lasting;
        if declared == Evidence::SessionEnded {
            let all = self.others.iter().chain([&*self.workflow]);
            let ids = all.filter(|it| !it.is_closed()).map(|it| it.head().id.clone()).collect();
            self.env.signal(Signal::AppSessionEnded, ids);
        }
        if ended_unwatched && self.workflow.imminent().next().is_some() {
            self.env.interrupt(self.workflow);
        }
    }

    /// An empty setting, or a source that cannot be trusted, is no answer.
    fn lacks_value(&self, capability: &Capability, result: &Fields, raw: Option<&Value>) -> bool {
        let is_empty = |value: &Value| value.as_str().is_some_and(|text| text.trim().is_empty());
        let source = capability.source.as_ref().filter(|_| capability.effect.is_read());
        let is_unusable = source.is_some_and(|source| match raw {
            Some(raw) if is_flagged_unusable(raw) => true,
            Some(raw) if raw["usable"] == true => false,
            _ => {
                self.env.context.is_current()
                    && self.env.context.is_usable(source, self.env.now) == Some(false)
            }
        });
        is_unusable
            || capability.value.as_ref().is_some_and(|field| result.get(field).is_none_or(is_empty))
    }

    /// A stop has completed: its activity is over, and earlier stops that went unconfirmed are settled.
    fn note_stopped(&mut self, stop: &Capability, task: &Task) {
        if stop.halts().next().is_none() {
            return;
        }
        let mut is_in_doubt = false;
        self.everyone(|workflow| {
            for at in 0..workflow.steps().len() {
                let progress = &workflow.steps()[at].progress;
                if let Some(ended) =
                    stop.stops.as_ref().filter(|it| progress.left_running.contains(it))
                {
                    // News comes late, so the stop may have run before this activity began.
                    let calls = progress.context_from.zip(task.call);
                    match calls
                        .map_or(progress.changed_at <= task.sent_at, |(began, sent)| began <= sent)
                    {
                        true => workflow.edit(at).left_running.retain(|it| it != ended),
                        false => is_in_doubt = true,
                    }
                }
                let Step { spec, progress } = &workflow.steps()[at];
                if stop.safety_stop
                    && progress.is_unconfirmed()
                    && spec.activities().any(|it| stop.halts().any(|halted| halted == it))
                {
                    let progress = workflow.edit(at);
                    (progress.task, progress.helpers) = (None, Vec::new());
                    // What this stop only interrupts, such as a patrol, gets its own stop method again.
                    if progress.left_running.is_empty() {
                        progress.stop = None;
                    }
                }
            }
        });
        if is_in_doubt {
            self.env.call(CallArgs::GetPlanningContext {}, Purpose::Context, false);
        }
    }

    fn everyone(&mut self, act: impl FnMut(&mut Workflow)) {
        self.others.iter_mut().chain([&mut *self.workflow]).for_each(act);
    }

    fn cause(&self, seen: &Sighting<'_>) -> Cause {
        Cause {
            code: seen.reason_code.map_or(ReasonCode::DEVICE_ERROR, Into::into),
            params: project(
                seen.reason_params.as_ref(),
                self.env.catalog.reason_params(),
                REASON_BYTES,
            ),
        }
    }
}

fn evidence(declared: Evidence, result: Option<&Value>) -> Evidence {
    match declared == Evidence::Reported
        && result.is_some_and(|it| it["physicalCompletionObserved"] == true)
    {
        true => Evidence::Physical,
        false => declared,
    }
}
