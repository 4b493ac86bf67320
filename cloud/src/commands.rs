//! A workflow's commands, each repeated unchanged until it has its receipt. What can start motion
//! waits for the receipts before it, and what stops it waits for nothing.

use std::collections::BTreeMap;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};

use a1_bridge::contract::{CloudMessage, Control, Plan};
use a1_bridge::{Catalog, Deed, Room};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::intent::Intent;
use crate::repeat::{FIRST_REPEAT_MS, next_repeat_ms};
use crate::step::Step;
use crate::steps::Steps;
use crate::supervisor::Spoken;

/// Motion that waited longer than this for its robot would come as a surprise.
const LIFETIME_MS: u64 = 120_000;

/// Something to tell a robot about one workflow.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Command {
    pub(crate) workflow_id: String,
    pub(crate) message: CloudMessage,
    pub(crate) intent: Intent,
    /// For each of a plan's steps.
    pub(crate) deeds: Vec<Vec<Deed>>,
    /// Set for a planner's plan.
    pub(crate) spoken: Option<Spoken>,
    /// Of those in the plan that were cut down for the robot.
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

    /// For the results of a planner's cloud steps.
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

    /// Then `earlier` waits for this one's receipt, or the robot would set off only to stop again.
    fn undoes(&self, earlier: &Self) -> bool {
        let is_pause = matches!(self.message, CloudMessage::PauseWorkflow(_));
        let is_resume = matches!(earlier.message, CloudMessage::ResumeWorkflow(_));
        self.is_cancel() || (is_resume && (is_pause || self.has_safety_stop()))
    }

    /// A cancel, a pause or a safety stop.
    pub fn is_stop(&self) -> bool {
        self.is_cancel()
            || self.has_safety_stop()
            || matches!(self.message, CloudMessage::PauseWorkflow(_))
    }

    fn may_overtake(&self) -> bool {
        self.has_safety_stop()
            || !matches!(
                self.message,
                CloudMessage::DeviceTaskRequests(_) | CloudMessage::ResumeWorkflow(_)
            )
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

    /// Adds the ids and times that it lacks, and gives its `request_id`.
    fn stamp(&mut self, issued_at_ms: u64) -> String {
        use CloudMessage::*;

        let mut hasher = DefaultHasher::new();
        self.workflow_id.hash(&mut hasher);
        let unique = format!("{issued_at_ms}-{:08x}", hasher.finish() as u32);
        let (request_id, issued) = match &mut self.message {
            DeviceTaskRequests(plan) => {
                plan.expires_at_ms.get_or_insert(issued_at_ms + LIFETIME_MS);
                // Only then may it reuse a step's id, and can the tries be told apart.
                if plan.replan {
                    plan.plan_id.get_or_insert(format!("plan_{unique}"));
                }
                (&mut plan.request_id, &mut plan.issued_at_ms)
            }
            CancelWorkflow(it) | PauseWorkflow(it) | ResumeWorkflow(it) | SpeakerUpdate(it) => {
                (&mut it.request_id, &mut it.issued_at_ms)
            }
            GetContext(_) | GetStatus(_) | Ack(_) | Reply(_) | Configure(_) | RotateToken(_)
            | GetRecording(_) => return unique,
        };
        issued.get_or_insert(issued_at_ms);
        request_id.get_or_insert(format!("r{unique}")).clone()
    }
}

/// A command without a receipt, and what was known when it was issued.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Unanswered {
    pub command: Command,
    pub request_id: String,
    pub after_seq: u64,
    pub answers_decision: bool,
    issued_at_ms: u64,
    due_at_ms: u64,
    /// If it went in a reply: no repeat may overtake that before this time.
    in_reply_until_ms: Option<u64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Commands {
    unanswered: Vec<Unanswered>,
    last_issued_ms: u64,
}

impl Commands {
    pub fn issue(
        &mut self,
        mut command: Command,
        after_seq: u64,
        answers_decision: bool,
        now_ms: u64,
    ) -> String {
        let issued_at_ms = now_ms.max(self.last_issued_ms + 1);
        self.last_issued_ms = issued_at_ms;
        let request_id = command.stamp(issued_at_ms);
        // A late result would complete the new try of its step.
        if command.plan().is_some_and(|plan| plan.replan) {
            let is_result = |plan: &Plan| !plan.replan && plan.device_task_requests.is_empty();
            self.unanswered.retain(|it| !it.command.plan().is_some_and(is_result));
        }
        self.unanswered.push(Unanswered {
            command,
            request_id: request_id.clone(),
            after_seq,
            answers_decision,
            issued_at_ms,
            due_at_ms: 0,
            in_reply_until_ms: None,
        });
        request_id
    }

    /// Gives the command that was issued last, for a reply. If the reply is lost, nobody expects the
    /// robot to move any more, so repeats of a plan have expired: they only ask whether it arrived.
    pub fn hand_to_reply(&mut self, now_ms: u64) -> Option<CloudMessage> {
        let newest = self.unanswered.last_mut()?;
        newest.due_at_ms = now_ms + FIRST_REPEAT_MS;
        newest.in_reply_until_ms = Some(newest.due_at_ms);
        let CloudMessage::DeviceTaskRequests(plan) = &mut newest.command.message else {
            return Some(newest.command.message.clone());
        };
        let first = Plan { expires_at_ms: Some(now_ms + LIFETIME_MS), ..Plan::clone(plan) };
        plan.expires_at_ms = Some(0);
        Some(CloudMessage::DeviceTaskRequests(Box::new(first)))
    }

    pub fn has_issued(&self) -> bool {
        self.last_issued_ms > 0
    }

    pub fn is_empty(&self) -> bool {
        self.unanswered.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Command> {
        self.unanswered.iter().map(|it| &it.command)
    }

    pub fn plans(&self) -> impl Iterator<Item = &Plan> {
        self.unanswered.iter().filter_map(|it| it.command.plan())
    }

    pub fn take(&mut self, is_it: impl Fn(&Unanswered) -> bool) -> Option<Unanswered> {
        let at = self.unanswered.iter().position(is_it)?;
        Some(self.unanswered.remove(at))
    }

    pub fn make_due(&mut self) {
        self.unanswered.iter_mut().for_each(|it| it.due_at_ms = it.in_reply_until_ms.unwrap_or(0));
    }

    pub fn due_at_ms(&self) -> Option<u64> {
        self.sendable().into_iter().map(|at| self.unanswered[at].due_at_ms).min()
    }

    fn sendable(&self) -> Vec<usize> {
        let is_held_back = |it: &Command| self.iter().any(|other| other.undoes(it));
        let may_go =
            |(at, it): &(usize, &Command)| it.may_overtake() || (*at == 0 && !is_held_back(it));
        self.iter().enumerate().filter(may_go).map(|(at, _)| at).collect()
    }

    pub fn take_due(&mut self, now_ms: u64) -> Vec<CloudMessage> {
        // A plan tells the robot when it expires; a resume has no field for that.
        self.unanswered.retain(|it| {
            let is_resume = matches!(it.command.message, CloudMessage::ResumeWorkflow(_));
            !is_resume || now_ms < it.in_reply_until_ms.unwrap_or(it.issued_at_ms + LIFETIME_MS)
        });
        let mut due = Vec::new();
        for at in self.sendable() {
            let it = &mut self.unanswered[at];
            if it.due_at_ms <= now_ms {
                it.due_at_ms = next_repeat_ms(it.issued_at_ms, now_ms);
                due.push(it.command.message.clone());
            }
        }
        due
    }
}
