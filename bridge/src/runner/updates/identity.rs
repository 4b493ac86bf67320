//! Whose task a message is about, when DeviceAgent echoes none of the bridge's ids. The reply to a
//! submission gives a task id, and that is good for as long as the same DeviceAgent is there.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::locate::subject_of;
use crate::catalog::Capability;
use crate::contract::TaskState;
use crate::dialect::{Said, Subject, TaskMessage, TaskNews};
use crate::runner::environment::Environment;
use crate::runner::model::{CallId, RequestId, Task, TaskSlot, Workflows};

/// Tasks that a step still follows are known without this.
const REMEMBERED_TASKS: usize = 512;
const EARLY_MESSAGES: usize = 256;

/// For one connection.
#[derive(Default, Serialize, Deserialize)]
pub struct Identities {
    /// Task ids with their request ids, newest last.
    accepted: VecDeque<(String, String)>,
    early: VecDeque<Early>,
}

/// A message that came while submissions were unanswered, and so may be about one of them.
#[derive(Serialize, Deserialize)]
pub struct Early {
    pub message: TaskMessage,
    /// The call that asked for a list.
    pub answers: Option<CallId>,
    /// The first call that was made after it came.
    came_before: CallId,
    /// False if it has been taken as another app's already.
    is_held_back: bool,
}

impl Identities {
    pub fn note_accepted(&mut self, message: &TaskMessage, env: &mut Environment) {
        let (Some(task_id), Some(request_id)) = (&message.ids.task_id, &message.ids.request_id)
        else {
            return;
        };
        if self.accepted.len() >= REMEMBERED_TASKS {
            self.accepted.pop_front();
        }
        self.accepted.push_back((task_id.clone(), request_id.clone()));
        env.device.unclaimed.remove(task_id);
    }

    /// Gives the message the request id that it lacks, if its task is one of the bridge's.
    pub fn identify(&self, message: &mut TaskMessage, all: &Workflows, env: &mut Environment) {
        let is_status = matches!(message.said, Said::State(_));
        if let Some(request_id) = &message.ids.request_id {
            if RequestId::kind_of(request_id).is_some() {
                env.device.note_echo(true, is_status);
            } else if let (Some(task_id), Said::State(state)) =
                (&message.ids.task_id, &message.said)
                && !state.is_final()
            {
                env.device.unclaimed.note_others(task_id, env.clock.now);
            }
            return;
        }
        let Some(task_id) = &message.ids.task_id else { return };
        let accepted = self.accepted.iter().rfind(|(known, _)| known == task_id);
        let request_id = accepted.map(|(_, request_id)| request_id).or_else(|| {
            let steps = all.live.iter().flat_map(|workflow| workflow.steps());
            let mut tasks = steps.flat_map(|(_, step)| step.open_tasks()).map(|(_, task)| task);
            let is_it = |task: &&Task| {
                task.task_id.as_ref() == Some(task_id) && is_id_still_good(task, env)
            };
            tasks.find(is_it).map(|task| &task.request_id.0)
        });
        if let Some(request_id) = request_id.cloned() {
            env.device.unclaimed.remove(task_id);
            env.device.note_echo(false, is_status);
            message.ids.request_id = Some(request_id);
        }
    }

    /// Keeps a message that is nobody's yet, if an unanswered submission may claim it. True if
    /// it must not be taken for another app's in the meantime.
    pub fn keep_if_early(
        &mut self,
        message: &TaskMessage,
        answers: Option<CallId>,
        all: &Workflows,
        env: &Environment,
    ) -> bool {
        let came_before = env.device.calls.next_id();
        let mut submissions = env.device.calls.awaited_submissions(came_before).peekable();
        if message.ids.request_id.is_some()
            || message.ids.task_id.is_none()
            || submissions.peek().is_none()
            || self.early.len() >= EARLY_MESSAGES
        {
            return false;
        }
        // Another app's stop must not wait for the reply to something else.
        let may_be_it = |ids| match subject_of(all, ids, &env.catalog) {
            Subject::Task { capability, .. } => {
                env.catalog.may_be_task_of(message.method.as_deref(), [capability])
            }
            Subject::Native(parts) => env.catalog.may_be_task_of(
                message.method.as_deref(),
                parts.iter().map(|part| &*part.op.capability),
            ),
            Subject::Unknown => true,
        };
        let is_held_back = !env.device.echoes_ids() && submissions.any(may_be_it);
        if is_held_back || answers.is_none() {
            self.early.push_back(Early {
                message: message.clone(),
                answers,
                came_before,
                is_held_back,
            });
        }
        is_held_back
    }

    /// The next early message that a reply has claimed, or that none can claim any more.
    pub fn take_early(&mut self, env: &Environment) -> Option<Early> {
        let is_claimed = |early: &Early| {
            self.accepted
                .iter()
                .rev()
                .any(|(task_id, _)| early.message.ids.task_id.as_ref() == Some(task_id))
        };
        let is_unclaimable = |early: &Early| {
            env.device.calls.awaited_submissions(early.came_before).next().is_none()
        };
        loop {
            let at =
                self.early.iter().position(|early| is_claimed(early) || is_unclaimable(early))?;
            let early = self.early.remove(at)?;
            if early.is_held_back || is_claimed(&early) {
                return Some(early);
            }
        }
    }
}

/// A restarted DeviceAgent gives the same ids to other tasks.
fn is_id_still_good(task: &Task, env: &Environment) -> bool {
    let is_same_instance = env.device.has_info()
        && task.instance.is_some()
        && task.instance == env.device.info().instance_id;
    task.contact.is_known() || is_same_instance || env.catalog.dialect().unique_task_ids
}

/// An event such as `cleaning.stopped` may name no task at all. It can only be of the activity that
/// has the body. A task that is still there is asked after instead, since it may be another app's.
pub fn attribute_if_nameless(message: &mut TaskMessage, all: &mut Workflows) {
    let (Said::Event { name, stage, .. }, None, None) =
        (&message.said, &message.ids.task_id, &message.ids.request_id)
    else {
        return;
    };
    let knows_it = |capability: &Capability| {
        [name].into_iter().chain(stage).any(|name| capability.wording.lists_event(name))
    };
    for workflow in &mut all.live {
        for id in workflow
            .select(|step| step.live_run().is_some() && step.spec.capabilities().any(knows_it))
        {
            if let Some(run) = workflow[id].run().filter(|_| workflow[id].is_outlived()) {
                message.ids.request_id = Some(run.task.request_id.0.clone());
            } else if let Some(contact) = workflow.contact_mut(id, TaskSlot::Own) {
                contact.want_poll();
                workflow.touch();
            }
        }
    }
}

pub fn note_if_unclaimed(message: &TaskMessage, all: &mut Workflows, env: &mut Environment) {
    let (Some(task_id), None, false) =
        (&message.ids.task_id, &message.ids.request_id, env.device.echoes_ids())
    else {
        return;
    };
    let updates = message.updates(Subject::Unknown, &env.catalog);
    match updates.last().map(|update| &update.news) {
        None => return,
        // An entry that says nothing would never be seen to end.
        Some(TaskNews::Status(TaskState::Unknown)) if message.method.is_none() => return,
        Some(news) if news.state().is_final() || *news == TaskNews::Outlived => {
            env.device.unclaimed.remove(task_id)
        }
        Some(_) => env.device.unclaimed.note(task_id, message.method.as_ref(), env.clock.now),
    }
    all.wake_waiting();
}
