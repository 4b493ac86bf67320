//! What DeviceAgent sends, sorted into sightings of tasks and news of the robot.

use serde::Deserialize;
use serde_json::Value;

use super::CloudIntentWorkflowRunner;
use super::halt::forget_running;
use super::ledger::Urgency;
use super::observe::Sighting;
use super::port::Purpose;
use super::state::{Contact, Workflow};
use crate::context::Context;
use crate::contract::{
    CallError, DeviceInfo, Fields, ReasonCode, TaskIds, TaskList, TaskReport, TaskState,
};

use crate::events::project_queues;

const TASK_NOT_FOUND: &str = "TASK_NOT_FOUND";

pub enum Reply {
    Ok(Value),
    Error(CallError),
    /// It timed out or broke; the call may have run.
    Lost,
}

impl CloudIntentWorkflowRunner {
    pub(super) fn take_reply(&mut self, call: u64, purpose: Purpose, reply: Reply) {
        match (purpose, reply) {
            (Purpose::Submit(ids), reply) => self.take_submit_reply(call, ids, reply),
            (Purpose::Poll(ids), reply) => self.take_poll_reply(call, &ids, reply),
            // The task may have just ended, which its status will tell.
            (Purpose::Cancel(ids), Reply::Error(_)) => {
                self.with_task(&ids, |task| task.wants_poll = true)
            }
            (Purpose::Cancel(_), _) => {}
            (Purpose::List, reply) => self.take_task_list(call, reply),
            (Purpose::Queues, Reply::Ok(ok)) => self.answer_status(project_queues(&ok["queues"])),
            (Purpose::Queues, _) => self.answer_status(Value::Null),
            (Purpose::Context, _) if self.env.port.context_before > Some(call) => {}
            (Purpose::Context, Reply::Ok(Value::Object(context))) => {
                self.take_context(&context, Some(call))
            }
            (Purpose::Context, _) => {
                self.env.context.orphan();
                self.env.port.context_before = Some(call + 1);
                self.wake_waiting();
            }
            (Purpose::Info, reply) => {
                self.env.port.info = parsed::<DeviceInfo>(&reply).unwrap_or_default();
                self.env.port.has_info = true;
                self.correct_hello();
                self.wake_waiting();
            }
        }
    }

    fn take_submit_reply(&mut self, call: u64, mut ids: TaskIds, reply: Reply) {
        ids.task_id = parsed::<TaskIds>(&reply).and_then(|it| it.task_id);
        match reply {
            Reply::Error(error) => self.observe(&Sighting::refusal(&ids, &error)),
            _ if ids.task_id.is_some() => self.observe(&Sighting::bare(&ids, TaskState::Unknown)),
            _ => {
                let next_call = self.env.port.next_id;
                self.with_task(&ids, |task| {
                    if task.contact == Contact::Calling && task.call == Some(call) {
                        task.lose_contact(next_call);
                    }
                });
            }
        }
    }

    fn take_poll_reply(&mut self, call: u64, asked: &TaskIds, reply: Reply) {
        let report = parsed::<TaskReport>(&reply);
        let is_ours = |it: &TaskReport| {
            let agrees =
                |said: &Option<String>, ours: &Option<String>| said.is_none() || said == ours;
            agrees(&it.ids.request_id, &asked.request_id)
                && agrees(&it.ids.cloud_workflow_id, &asked.cloud_workflow_id)
                && agrees(&it.ids.cloud_step_id, &asked.cloud_step_id)
        };
        let is_gone = match (&report, &reply) {
            (Some(report), _) => !is_ours(report),
            (_, Reply::Error(error)) => error.reason_code.as_deref() == Some(TASK_NOT_FOUND),
            _ => false,
        };
        self.with_task(asked, |task| {
            task.poll.take_if(|poll| *poll == call);
            if is_gone && task.contact == Contact::Verified {
                task.contact = Contact::Missing;
            }
        });
        if let Some(report) = report.filter(is_ours) {
            self.observe(&Sighting { ids: asked, ..Sighting::reported(&report, call) });
        }
    }

    fn take_task_list(&mut self, call: u64, reply: Reply) {
        let Some(list) = parsed::<TaskList>(&reply) else {
            // It is owed until it works, since a task that no step wants may be out there.
            let config = &self.env.config;
            let pause_ms = if self.workflows.is_empty() {
                config.status_poll_ms
            } else {
                config.call_timeout_ms
            };
            self.env.port.list_at = Some(self.env.now + pause_ms);
            return;
        };
        list.tasks.iter().for_each(|report| self.observe(&Sighting::reported(report, call)));
        self.each_task(|task| {
            if task.contact == Contact::Lost && task.fresh_from <= call {
                task.contact = Contact::Missing;
            }
        });
    }

    /// `call` is the one that asked; absent for a push.
    pub(super) fn take_context(&mut self, raw: &Fields, call: Option<u64>) {
        let env = &mut self.env;
        env.context = Context::new(&env.catalog, raw, env.now);
        env.port.pushes_context |= call.is_none();
        env.port.context_before = Some(call.map_or(env.port.next_id, |call| call + 1));
        self.check_stop_button();
        let before = self.env.meta.signals.clone();
        for signal in self.env.meta.signals.update(&self.env.context, self.env.now) {
            let ids = self.unfinished_ids();
            self.env.signal(signal, ids);
        }
        if self.env.meta.signals != before {
            self.env.ledger.want(Urgency::Lazy, self.env.now);
        }
        for workflow in self.workflows.iter_mut().filter(|it| it.body_use().leaves_running) {
            forget_ended_activities(&self.env, workflow, call);
        }
        self.wake_waiting();
    }

    /// Between two steps there is no task for the robot's stop button to cancel.
    fn check_stop_button(&mut self) {
        let env = &mut self.env;
        let Some(pressed_at) =
            env.context.value("task_manager.last_user_stop_ms", env.now).and_then(Value::as_u64)
        else {
            return;
        };
        let before = env.meta.last_user_stop.replace(pressed_at);
        if before == Some(pressed_at) {
            return;
        }
        env.ledger.want(Urgency::Lazy, env.now);
        if before.is_none() || pressed_at == 0 {
            return;
        }
        // A press seen late, such as on a polled context, does not concern what was asked after it.
        let pressed_at = env.now.saturating_sub(env.wall_ms.saturating_sub(pressed_at));
        let is_seen_at_once =
            env.port.pushes_context && env.port.connected_at.is_some_and(|it| it < pressed_at);
        for workflow in &mut self.workflows {
            let was_asked_before = |it: &Workflow| {
                it.any(|step| step.admitted_at <= pressed_at && !step.state.is_final())
            };
            if !is_seen_at_once && !was_asked_before(workflow) {
                continue;
            }
            if workflow.body_use().claims {
                env.cancel(workflow, ReasonCode::CANCELLED_ON_DEVICE);
            } else {
                env.forgo_compensation(workflow, |_| true);
            }
        }
    }
}

/// A context that may be older than the activity's start says nothing of its end.
fn forget_ended_activities(env: &super::env::Env, workflow: &mut Workflow, call: Option<u64>) {
    for at in 0..workflow.steps().len() {
        for activity in workflow.steps()[at].progress.left_running.clone() {
            let progress = workflow.scratch(at);
            let is_newer = progress.was_seen_running
                || progress.context_from.is_none_or(|from| call >= Some(from));
            match env.is_running(&activity) {
                Some(true) => progress.was_seen_running = true,
                Some(false) if is_newer => forget_running(workflow, |it| *it == activity),
                _ => {}
            }
        }
    }
}

fn parsed<'a, T: Deserialize<'a>>(reply: &'a Reply) -> Option<T> {
    match reply {
        Reply::Ok(value) => T::deserialize(value).ok(),
        _ => None,
    }
}
