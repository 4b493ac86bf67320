//! Unfinished tasks that bear no id of the bridge's. If DeviceAgent echoes none, any of them may be
//! a task that the bridge has lost track of.

use serde::{Deserialize, Serialize};

use crate::contract::TaskIds;
use crate::time::BootMs;

/// Far more than one robot runs at once.
const KEPT: usize = 256;

#[derive(Default, Serialize, Deserialize)]
pub struct UnclaimedTasks(Vec<UnclaimedTask>);

#[derive(Serialize, Deserialize)]
pub struct UnclaimedTask {
    pub task_id: String,
    pub method: Option<String>,
    pub first_seen_at: BootMs,
    pub cancelled_at: Option<BootMs>,
    /// A list has shown it under another app's request id, which its events may lack.
    is_others: bool,
}

impl UnclaimedTasks {
    pub fn iter(&self) -> impl Iterator<Item = &UnclaimedTask> {
        self.0.iter().filter(|task| !task.is_others)
    }

    pub fn note(&mut self, task_id: &str, method: Option<&String>, now: BootMs) {
        if self.0.len() < KEPT && self.0.iter().all(|task| task.task_id != task_id) {
            let (task_id, method) = (task_id.to_owned(), method.cloned());
            self.0.push(UnclaimedTask {
                task_id,
                method,
                first_seen_at: now,
                cancelled_at: None,
                is_others: false,
            });
        }
    }

    pub fn note_others(&mut self, task_id: &str, now: BootMs) {
        self.note(task_id, None, now);
        self.0.iter_mut().for_each(|task| task.is_others |= task.task_id == task_id);
    }

    /// It has ended, or has turned out to be the bridge's.
    pub fn remove(&mut self, task_id: &str) {
        self.0.retain(|task| task.task_id != task_id);
    }

    /// A list may be older than a task that was first seen after it was asked for.
    pub fn keep_listed<'a>(
        &mut self,
        listed: impl Iterator<Item = &'a TaskIds> + Clone,
        asked_after: BootMs,
    ) {
        let is_listed = |task: &UnclaimedTask| {
            listed.clone().any(|ids| ids.task_id.as_ref() == Some(&task.task_id))
        };
        self.0.retain(|task| task.first_seen_at >= asked_after || is_listed(task));
    }

    pub fn note_cancelled(&mut self, task_id: &str, now: BootMs) {
        for task in self.0.iter_mut().filter(|task| task.task_id == task_id) {
            task.cancelled_at = Some(now);
        }
    }
}
