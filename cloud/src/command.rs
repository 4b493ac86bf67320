//! One command, with what the cloud knows of it and the robot is not told.

use std::collections::BTreeMap;
use std::fmt;

use a1_bridge::contract::{CloudMessage, Control, Plan};
use a1_bridge::{Catalog, Deed, Room};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::intent::Intent;
use crate::step::Step;
use crate::steps::Steps;
use crate::supervisor::Spoken;

/// Something to tell a robot about one workflow.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Command {
    pub(crate) workflow_id: String,
    pub(crate) message: CloudMessage,
    pub(crate) intent: Intent,
    /// What each of a plan's steps brings about. Its compensation has no entries.
    pub(crate) deeds: Vec<Vec<Deed>>,
    /// Set for a planner's plan.
    pub(crate) spoken: Option<Spoken>,
    /// The plan's `step_results` as they were before [`Self::cut_results`].
    #[serde(default)]
    pub(crate) whole_results: BTreeMap<String, Value>,
}

/// A query, an acknowledgement, or a plan that names no workflow.
#[derive(Debug)]
pub struct NotACommand;

impl fmt::Display for NotACommand {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("the message is not a command with a cloud_workflow_id")
    }
}

impl std::error::Error for NotACommand {}

impl Command {
    /// `catalog` and `rooms` tell what a plan's steps bring about.
    pub fn new(
        message: CloudMessage,
        intent: Intent,
        catalog: &Catalog,
        rooms: &[Room],
    ) -> Result<Self, NotACommand> {
        use CloudMessage::*;

        let (workflow_id, steps) = match &message {
            DeviceTaskRequests(plan) => (plan.workflow_id(), &plan.device_task_requests[..]),
            CancelWorkflow(it) | PauseWorkflow(it) | ResumeWorkflow(it) | SpeakerUpdate(it) => {
                (Some(it.cloud_workflow_id.as_str()), &[][..])
            }
            GetContext(_) | GetStatus(_) | Ack(_) | Reply(_) | Configure(_) | RotateToken(_)
            | GetRecording(_) => (None, &[][..]),
        };
        let workflow_id = workflow_id.ok_or(NotACommand)?.to_owned();
        let deeds = steps.iter().map(|step| Deed::of_step(step, catalog, rooms)).collect();
        Ok(Self {
            workflow_id,
            message,
            intent,
            deeds,
            spoken: None,
            whole_results: BTreeMap::new(),
        })
    }

    pub(crate) fn cancel(workflow_id: &str) -> Self {
        let workflow_id = workflow_id.to_owned();
        let control = Control { cloud_workflow_id: workflow_id.clone(), ..Control::default() };
        let message = CloudMessage::CancelWorkflow(control);
        Self {
            workflow_id,
            message,
            intent: Intent::default(),
            deeds: Vec::new(),
            spoken: None,
            whole_results: BTreeMap::new(),
        }
    }

    pub fn workflow_id(&self) -> &str {
        &self.workflow_id
    }

    pub fn utterance(&self) -> Option<&str> {
        self.intent.utterance.as_deref()
    }

    pub fn plan(&self) -> Option<&Plan> {
        match &self.message {
            CloudMessage::DeviceTaskRequests(plan) => Some(plan),
            _ => None,
        }
    }

    /// Cuts the results of a planner's cloud steps down to what the robot reads.
    pub(crate) fn cut_results(&mut self, spoken: &Spoken, steps: &Steps) {
        let CloudMessage::DeviceTaskRequests(plan) = &mut self.message else { return };
        if plan.device_task_requests.is_empty() {
            self.whole_results.clone_from(&plan.step_results);
            for (id, result) in &mut plan.step_results {
                *result =
                    spoken.result_for_robot(id, result, steps.iter().flat_map(|it| &it.request));
            }
        }
    }

    pub(crate) fn is_cancel(&self) -> bool {
        matches!(self.message, CloudMessage::CancelWorkflow(_))
    }

    pub(crate) fn has_safety_stop(&self) -> bool {
        self.deeds.iter().flatten().any(|deed| deed.is_stop)
    }

    /// A cancel, a pause or a safety stop.
    pub fn is_stop(&self) -> bool {
        self.is_cancel()
            || self.has_safety_stop()
            || matches!(self.message, CloudMessage::PauseWorkflow(_))
    }

    /// A plan's steps, then its compensation.
    pub(crate) fn steps(&self) -> Vec<Step> {
        let Some(plan) = self.plan() else { return Vec::new() };
        let requests = plan.device_task_requests.iter().chain(&plan.compensation);
        let step = |(at, request)| {
            let deeds = self.deeds.get::<usize>(at);
            let mut step = Step::planned(request, deeds.is_none());
            step.plan_id = step.plan_id.take().or(plan.plan_id.clone());
            step.deeds = deeds.cloned().unwrap_or_default();
            step
        };
        requests.enumerate().map(step).collect()
    }
}
