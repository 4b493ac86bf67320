//! Stops that others make through the TaskManager, such as the phone app's. Each counts once,
//! whether its event comes or a later list shows it.

use std::collections::{BTreeSet, VecDeque};
use std::mem;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::catalog::Capability;
use crate::contract::{TaskIds, TaskState};
use crate::dialect::{Progress, TaskMessage, TaskNews, TaskUpdate};
use crate::digest::digest;
use crate::runner::environment::Environment;
use crate::runner::model::RequestId;
use crate::time::BootMs;

/// More than a list of recent tasks can hold.
const REMEMBERED_STOPS: usize = 1_024;
const REMEMBERED_STARTS: usize = 16;

/// A digest of a task's ids and its method.
pub type TaskDigest = u32;

#[derive(Default, Serialize, Deserialize)]
pub struct OtherApps {
    /// The stop tasks that have been seen, the bridge's own too, newest first.
    seen_stops: VecDeque<TaskDigest>,
    /// False until this store's first list, in which every stop is an old one.
    has_listed: bool,
    is_unsaved: bool,
    /// Tasks whose method may or may not be a stop, with when they started.
    starts: VecDeque<(TaskDigest, BootMs)>,
}

pub enum Deed {
    Stop(Arc<Capability>),
    /// A list shows one of the bridge's own stops, and the store knows nothing of it.
    UnrecordedStop,
    Start {
        activity: String,
    },
}

impl OtherApps {
    pub fn new(stored: Option<Vec<TaskDigest>>) -> Self {
        Self {
            has_listed: stored.is_some(),
            seen_stops: stored.unwrap_or_default().into(),
            ..Self::default()
        }
    }

    /// The stops to store, if they have changed.
    pub fn take_unsaved(&mut self) -> Option<Vec<TaskDigest>> {
        (self.has_listed && mem::take(&mut self.is_unsaved))
            .then(|| self.seen_stops.iter().copied().collect())
    }

    /// What a task has done, if that is news.
    pub fn take_update(&mut self, update: &TaskUpdate, env: &Environment) -> Option<Deed> {
        let uses = possible_uses(update, env);
        let is_ours = update.ids.request_id.as_deref().and_then(RequestId::kind_of).is_some();
        let stop = match uses[..] {
            _ if update.news == TaskNews::Status(TaskState::Scheduled) => return None,
            [only] if only.stops.is_some() => only,
            [only] if !is_ours && update.news == TaskNews::Started => {
                return only.activity.clone().map(|activity| Deed::Start { activity });
            }
            // Its method has several uses, and the stage shows which this is.
            _ if !is_ours
                && matches!(update.news, TaskNews::Progress(Progress::Stage(Some(_)))) =>
            {
                let has_stage = |used: &&&Arc<Capability>| {
                    used.stages.iter().any(|stage| {
                        update.news == TaskNews::Progress(Progress::Stage(Some(stage.clone())))
                    })
                };
                return uses
                    .iter()
                    .find(has_stage)?
                    .activity
                    .clone()
                    .map(|activity| Deed::Start { activity });
            }
            _ => {
                let is_plain_stop =
                    |used: &&&Arc<Capability>| used.stops.is_some() && used.activity.is_none();
                let stop = uses.iter().find(is_plain_stop)?;
                self.has_stopped_at_once(update, env).then_some(*stop)?
            }
        };
        let task = digest_of(&update.ids, update.method.as_ref(), env);
        if self.seen_stops.contains(&task) {
            return None;
        }
        self.seen_stops.truncate(REMEMBERED_STOPS);
        self.seen_stops.push_front(task);
        self.is_unsaved = true;
        match (is_ours, matches!(update.news, TaskNews::Status(_))) {
            (_, true) if !self.has_listed => None,
            (false, _) => Some(Deed::Stop(Arc::clone(stop))),
            (true, true) => Some(Deed::UnrecordedStop),
            (true, false) => None,
        }
    }

    /// A method that also starts things was used as a stop if its task ends at once, as stopped.
    fn has_stopped_at_once(&mut self, update: &TaskUpdate, env: &Environment) -> bool {
        let (task, now) = (digest_of(&update.ids, update.method.as_ref(), env), env.clock.now);
        let earlier = self.starts.iter().position(|(started, _)| *started == task);
        let started_at = earlier.and_then(|at| self.starts.remove(at)).map(|(_, at)| at);
        if update.news == TaskNews::Started {
            self.starts.truncate(REMEMBERED_STARTS);
            self.starts.push_front((task, now));
        }
        update.news == TaskNews::Became(TaskState::Completed)
            && update.result.has_outcome(&env.catalog.outcomes().stopped)
            && started_at.is_some_and(|at| now <= at + env.config.call_timeout_ms)
    }

    /// From now on, a stop that this list lacked is a new one.
    pub fn end_list(&mut self, listed: &[TaskMessage], env: &Environment) {
        self.is_unsaved |= !mem::replace(&mut self.has_listed, true);
        // What DeviceAgent has forgotten cannot come again, and a restarted one reuses its ids.
        if !env.device.has_listed() {
            let listed: BTreeSet<_> =
                listed.iter().map(|task| digest_of(&task.ids, task.method.as_ref(), env)).collect();
            let before = self.seen_stops.len();
            self.seen_stops.retain(|task| listed.contains(task));
            self.is_unsaved |= self.seen_stops.len() < before;
        }
    }
}

/// The capabilities that a task may be. Its parameters tell, if DeviceAgent gives them.
fn possible_uses<'a>(update: &'a TaskUpdate, env: &'a Environment) -> Vec<&'a Arc<Capability>> {
    let method = update.method.as_deref();
    method.map(|method| env.catalog.uses_of(method, update.params.as_ref())).unwrap_or_default()
}

fn digest_of(ids: &TaskIds, method: Option<&String>, env: &Environment) -> TaskDigest {
    // Without an echo, a restarted bridge cannot tell which request a task came from.
    let request_id = ids.request_id.as_ref().filter(|_| env.device.echoes_ids());
    digest(&json!([ids.task_id, request_id, method])) as TaskDigest
}
