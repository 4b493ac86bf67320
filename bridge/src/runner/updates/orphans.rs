//! A task of ours that no step wants is cancelled: one that shows up after its stop, or after the
//! store was lost.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::admission::Mode;
use crate::contract::{CallArgs, DropReason, TaskIds};
use crate::dialect::TaskUpdate;
use crate::runner::environment::{Environment, Priority, Purpose};
use crate::runner::model::{RequestId, RequestKind, Workflows};
use crate::time::BootMs;

const REMEMBERED_TASKS: usize = 512;

#[derive(Default, Serialize, Deserialize)]
pub struct OrphanTasks {
    /// Request ids whose tasks have ended. Late news of them is no reason to cancel.
    ended: VecDeque<String>,
    /// Request ids, with when each was cancelled.
    cancelled: VecDeque<(String, BootMs)>,
}

impl OrphanTasks {
    pub fn note_if_ended(&mut self, update: &TaskUpdate) {
        if update.news.state().is_final() {
            self.note_ended(&update.ids);
        }
    }

    pub fn note_ended(&mut self, ids: &TaskIds) {
        if let Some(request_id) = &ids.request_id {
            remember(&mut self.ended, request_id.clone());
        }
    }

    /// For an update that is about no step's task. Gives why the cloud hears nothing of it.
    pub fn take_update(
        &mut self,
        update: &TaskUpdate,
        all: &Workflows,
        env: &mut Environment,
    ) -> DropReason {
        let Some(request_id) = &update.ids.request_id else { return DropReason::OtherApp };
        let cancel: fn(String) -> CallArgs = match RequestId::kind_of(request_id) {
            None => return DropReason::OtherApp,
            Some(RequestKind::Harmless) => return DropReason::BridgeTask,
            Some(_) if self.ended.contains(request_id) => return DropReason::AfterEnd,
            // It may be another bridge's, which this one only watches.
            Some(_) if env.config.mode == Mode::Shadow && !is_of_live_workflow(request_id, all) => {
                return DropReason::OtherApp;
            }
            Some(RequestKind::Task) => |task_id| CallArgs::CancelTask { task_id },
            Some(RequestKind::Native) => |task_id| CallArgs::CancelWorkflow { task_id },
        };
        let now = env.clock.now;
        let is_being_cancelled = (self.cancelled.iter())
            .any(|(id, at)| id == request_id && now < *at + env.config.call_timeout_ms);
        if update.news.state().is_final() {
            self.note_ended(&update.ids);
        } else if let Some(task_id) = update.ids.task_id.clone() {
            if !is_being_cancelled {
                remember(&mut self.cancelled, (request_id.clone(), now));
                let purpose = Purpose::Cancel(update.ids.clone());
                env.device.calls.make(cancel(task_id), purpose, Priority::Stop);
            }
            // Looking again shows whether the cancel took.
            env.device.want_task_list(now + env.config.status_poll_ms);
        }
        DropReason::AfterEnd
    }
}

fn is_of_live_workflow(request_id: &str, all: &Workflows) -> bool {
    let key = RequestId::owner_of(request_id).map(|(key, ..)| key);
    all.live.iter().any(|workflow| Some(workflow.head().key.0.as_str()) == key)
}

fn remember<T>(list: &mut VecDeque<T>, item: T) {
    if list.len() >= REMEMBERED_TASKS {
        list.pop_front();
    }
    list.push_back(item);
}
