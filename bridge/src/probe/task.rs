//! One task of an active probe: submitted, followed by its events and by polls, and perhaps cancelled.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use super::port::Port;
use crate::catalog::Capability;
use crate::context::Room;
use crate::contract::{CallArgs, Fields, Submission, TaskIds, TaskState};
use crate::dialect::{Said, StatusAnswer, Subject, TaskMessage, TaskUpdate};

const POLL_EVERY: Duration = Duration::from_millis(250);
/// How long after a poll has shown a task's end its event may still come.
const EVENT_GRACE: Duration = Duration::from_secs(2);

pub struct TriedTask {
    pub capability: Arc<Capability>,
    pub submission: Submission,
    /// The reply to the submission, as it came.
    pub reply: Option<Value>,
    /// The task's id, or why there is none.
    pub task_id: Result<String, String>,
    /// Where its events are among the port's.
    pub first_event: usize,
    pub events: Vec<TaskMessage>,
    pub end_by_event: Option<TaskUpdate>,
    /// The last answer to a poll that found it, as it came and as it was read.
    pub status: Option<(Value, TaskMessage)>,
    /// Since when polls have shown it as ended, or have not found it.
    over_since: Option<Instant>,
    events_read: usize,
}

impl TriedTask {
    pub async fn submit(
        port: &mut Port,
        capability: &Arc<Capability>,
        params: &Fields,
        map: &[Room],
    ) -> Self {
        // It must not look like the runner's, which would cancel it as a task that no step wants.
        let submission = Submission {
            request_id: format!("probe-{:x}", crate::clock::random()),
            cloud_workflow_id: "a1-bridge-probe".into(),
            cloud_step_id: capability.name.clone(),
            task_method: Some(capability.device_method.clone()),
            params: Some(capability.device_params(params, Some(map))),
            timeout_ms: capability.timeout_ms,
            ..Submission::default()
        };
        Self::submit_as(port, capability, submission).await
    }

    pub async fn submit_as(
        port: &mut Port,
        capability: &Arc<Capability>,
        submission: Submission,
    ) -> Self {
        let first_event = port.events.len();
        let reply = port.ask(submission.clone().into(), capability.safety_stop).await;
        let catalog = &port.catalog;
        let answer =
            catalog.dialect().read_submission(port.read(reply.as_ref()), &TaskIds::default());
        let task_id = match answer {
            Some(TaskMessage { ids: TaskIds { task_id: Some(task_id), .. }, .. }) => Ok(task_id),
            Some(refusal) => {
                let reason =
                    refusal.updates(Subject::Unknown, catalog).pop().and_then(|it| it.reason_code);
                Err(format!(
                    "was refused with {}",
                    reason.as_ref().map_or("no code", |it| it.as_str())
                ))
            }
            None if reply.is_some() => Err("was answered with no task id that can be read".into()),
            None => Err("was not answered".into()),
        };
        Self {
            capability: capability.clone(),
            submission,
            reply,
            task_id,
            first_event,
            events: Vec::new(),
            end_by_event: None,
            status: None,
            over_since: None,
            events_read: first_event,
        }
    }

    pub fn device_method(&self) -> &str {
        &self.capability.device_method
    }

    pub fn is_named_by(&self, ids: &TaskIds) -> bool {
        ids.request_id.as_ref() == Some(&self.submission.request_id)
            || (ids.task_id.is_some() && ids.task_id.as_ref() == self.task_id.as_ref().ok())
    }

    pub fn polled_state(&self) -> Option<TaskState> {
        match self.status.as_ref()?.1.said {
            Said::State(state) => Some(state),
            _ => None,
        }
    }

    /// How it ended, by its event or else by a poll.
    pub fn end(&self) -> Option<TaskState> {
        let by_event = self.end_by_event.as_ref().map(|update| update.news.state());
        by_event.or(self.polled_state().filter(|state| state.is_final()))
    }

    /// Until it ends, or for this long. An interruption ends the wait for all but a stop.
    pub async fn follow(&mut self, port: &mut Port, patience: Duration, is_stopping: bool) {
        let give_up_at = Instant::now() + patience;
        let mut poll_at = Instant::now() + POLL_EVERY;
        while self.task_id.is_ok() && (is_stopping || port.interruption.is_none()) {
            self.read_events(port);
            let now = Instant::now();
            let is_over = self.over_since.is_some_and(|since| now >= since + EVENT_GRACE);
            if self.end_by_event.is_some() || is_over || now >= give_up_at {
                break;
            }
            if !port.listen(poll_at.min(give_up_at)).await {
                self.poll(port).await;
                poll_at = Instant::now() + POLL_EVERY;
            }
        }
    }

    pub async fn poll(&mut self, port: &mut Port) {
        let Ok(task_id) = self.task_id.clone() else { return };
        let Some(body) = port.ask_quietly(CallArgs::GetTaskStatus { task_id }).await else {
            return;
        };
        let is_over = match port.catalog.dialect().read_status(&port.read(Some(&body))) {
            StatusAnswer::Found(message) => {
                if self.status.as_ref().is_none_or(|(_, before)| before.said != message.said) {
                    port.note("status", &body);
                }
                self.status = Some((body, *message));
                self.polled_state().is_some_and(TaskState::is_final)
            }
            StatusAnswer::NotFound => {
                self.status
                    .take_if(|(_, last)| !matches!(last.said, Said::State(it) if it.is_final()));
                true
            }
            StatusAnswer::NoAnswer => false,
        };
        self.over_since = is_over.then(|| self.over_since.unwrap_or_else(Instant::now));
    }

    pub fn read_events(&mut self, port: &Port) {
        let subject = Subject::Task { capability: &self.capability, awaits_end: true };
        for raw in &port.events[self.events_read..] {
            let Some(event) =
                port.catalog.dialect().read_event(raw).filter(|it| self.is_named_by(&it.ids))
            else {
                continue;
            };
            let end =
                event.updates(subject, &port.catalog).pop().filter(|it| it.news.state().is_final());
            self.end_by_event = self.end_by_event.take().or(end);
            self.events.push(event);
        }
        self.events_read = port.events.len();
    }
}
