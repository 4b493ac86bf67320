//! The tasks that the bridge adds to a step, and the preconditions that it meets with them.

use std::sync::Arc;

use super::Pass;
use crate::admission::Op;
use crate::contract::{ReasonCode, StepState, Submission, TaskState};
use crate::events::project;
use crate::runner::halt::expect_stop;
use crate::runner::report::Cause;
use crate::runner::state::{Contact, Helper, Role};

/// How often a DeviceAgent that pushes nothing is asked whether an activity has stopped.
const RECHECK_MS: u64 = 250;

pub enum Errand {
    Pending,
    Done,
    Failed(ReasonCode),
}

impl Pass<'_> {
    /// Runs a capability on the step's behalf, once; each later pass tells how it stands.
    pub(super) fn errand(&mut self, at: usize, role: Role, name: &str) -> Errand {
        let Some(capability) = self.env.catalog.capability(name).map(Arc::clone) else {
            return Errand::Failed(ReasonCode::UNKNOWN_CAPABILITY);
        };
        self.workflow.is_waiting = true;
        let known = self
            .step(at)
            .progress
            .helpers
            .iter()
            .position(|it| it.role == role && it.capability == name);
        let index = match known {
            Some(index) => index,
            None if !self.env.port.is_connected() => return Errand::Pending,
            None => {
                let task = self.intend(at, Some(role));
                let helpers = &mut self.workflow.edit(at).helpers;
                helpers.push(Helper {
                    role,
                    capability: name.to_owned(),
                    task,
                    result: Default::default(),
                    reason: None,
                    was_observed: false,
                });
                helpers.len() - 1
            }
        };
        let Helper { task, reason, .. } = &self.step(at).progress.helpers[index];
        let is_stop = matches!(role, Role::Stop | Role::Pause);
        let patience =
            if is_stop { self.env.config.call_timeout_ms } else { capability.timeout_ms };
        let deadline = task.sent_at.max(self.env.port.connected_at.unwrap_or(0)) + patience;
        match (task.state, task.contact) {
            (TaskState::Completed, _) => return Errand::Done,
            (TaskState::Failed | TaskState::Cancelled, _) => {
                return Errand::Failed(reason.clone().unwrap_or(ReasonCode::DEVICE_ERROR));
            }
            (_, Contact::Intended(commit))
                if self.env.port.is_connected()
                    && (is_stop || self.env.ledger.is_durable(commit)) =>
            {
                let submission = Submission {
                    cloud_step_id: format!(
                        "{}#{}",
                        self.step(at).spec.id,
                        capability.device_method
                    ),
                    task_method: Some(capability.device_method.clone()),
                    params: Some(Op::bare(&capability).device_params(None)),
                    timeout_ms: capability.timeout_ms,
                    ..Submission::default()
                };
                self.send(at, Some(index), submission, is_stop);
            }
            // Only a resume sets the robot going, so only a resume is never tried twice.
            (_, Contact::Missing) if role == Role::Resume => {
                return Errand::Failed(ReasonCode::OUTCOME_UNKNOWN);
            }
            (_, Contact::Missing) if task.call.is_none() => {
                drop(self.workflow.edit(at).helpers.remove(index))
            }
            _ if self.env.port.is_connected() && self.is_due(deadline) => {
                return Errand::Failed(ReasonCode::TIMEOUT);
            }
            _ => {}
        }
        Errand::Pending
    }

    /// True once the read has said yes and the activity in the way is seen to have stopped.
    pub(super) fn meet_preconditions(&mut self, at: usize) -> bool {
        let spec = &self.step(at).spec;
        let check = spec.capability().and_then(|it| it.check_first.clone());
        let in_the_way = spec.capabilities().find_map(|it| it.stop_first.clone());
        if let Some(check) = check {
            let outcome = self.errand(at, Role::Check, &check.capability);
            if !self.is_met(at, outcome) {
                return false;
            }
            let result = self.step(at).progress.helper(Role::Check).map(|it| &it.result);
            if result.is_none_or(|it| it[&check.field] != true) {
                let params =
                    project(result, self.env.catalog.reason_params(), super::sight::REASON_BYTES);
                self.refuse(
                    at,
                    StepState::Blocked,
                    Cause { code: check.reason_code.as_str().into(), params },
                );
                return false;
            }
        }
        let Some(activity) = in_the_way else { return true };
        let has_begun = self.step(at).progress.helper(Role::Clear).is_some();

        let is_running = self.env.may_be_running(&activity)
            || self.others.iter().chain([&*self.workflow]).any(|it| {
                it.body_use().leaves_running && it.left_running().any(|it| *it == activity)
            });
        let Some(stop) = self
            .env
            .catalog
            .activity(&activity)
            .filter(|_| is_running || has_begun)
            .map(|it| it.stop.clone())
        else {
            return true;
        };
        if !has_begun {
            expect_stop(self.workflow, |it| *it == activity);
            self.workflow.edit(at).is_committed_to = true;
        }
        let outcome = match self.errand(at, Role::Clear, &stop) {
            Errand::Done => self.see_it_stop(at, &activity),
            outcome => outcome,
        };
        self.is_met(at, outcome)
    }

    /// A stop that observed nothing physical must be borne out by the context.
    fn see_it_stop(&mut self, at: usize, activity: &str) -> Errand {
        let unobserved = self.step(at).progress.helper(Role::Clear).filter(|it| !it.was_observed);
        let Some(Helper { task, .. }) =
            unobserved.filter(|_| self.env.is_running(activity) == Some(true))
        else {
            return Errand::Done;
        };
        let (sent_with, ended_at) = (task.call.unwrap_or(0), task.heard_at);
        if self.is_due(ended_at + 2 * self.env.config.call_timeout_ms) {
            return Errand::Failed(ReasonCode::TIMEOUT);
        }
        self.env.want_context(sent_with);
        if !self.env.port.pushes_context && self.is_due(self.env.port.context_asked_at + RECHECK_MS)
        {
            self.env.want_context(self.env.port.next_id);
        }
        Errand::Pending
    }

    fn is_met(&mut self, at: usize, errand: Errand) -> bool {
        if let Errand::Failed(code) = &errand {
            self.refuse(
                at,
                StepState::Blocked,
                Cause::with(ReasonCode::PRECONDITION_FAILED, "reasons", vec![code.as_str()]),
            );
        }
        matches!(errand, Errand::Done)
    }
}
