//! A workflow's commands, each repeated unchanged until it has its receipt. What can start motion
//! waits for the receipts before it, and what stops it waits for nothing.

use std::hash::{DefaultHasher, Hash, Hasher};

use a1_bridge::contract::{CloudMessage, Plan};
use serde::{Deserialize, Serialize};

use crate::Command;
use crate::repeat::{FIRST_REPEAT_MS, next_repeat_ms};

/// Motion that waited longer than this for its robot would come as a surprise.
const LIFETIME_MS: u64 = 120_000;

impl Command {
    /// If it does, `earlier` waits for its receipt, or the robot would set off only to stop again.
    fn undoes(&self, earlier: &Self) -> bool {
        let is_pause = matches!(self.message, CloudMessage::PauseWorkflow(_));
        let is_resume = matches!(earlier.message, CloudMessage::ResumeWorkflow(_));
        self.is_cancel() || (is_resume && (is_pause || self.has_safety_stop()))
    }

    fn may_overtake(&self) -> bool {
        self.has_safety_stop()
            || !matches!(
                self.message,
                CloudMessage::DeviceTaskRequests(_) | CloudMessage::ResumeWorkflow(_)
            )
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
                // A replan may reuse a step's id, and its `plan_id` tells the tries apart.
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
