//! Finished workflows. Each is read only when its id comes again.

use serde::{Deserialize, Serialize};

use super::capabilities::Source;
use super::records::{FinishedCounts, FinishedRecord, HeadRecord, WorkflowRecord};
use super::{decode, encode, numbered_key, workflows};
use crate::contract::limits;
use crate::runner::environment::{Environment, WriteBuffer};
use crate::runner::model::Workflow;
use crate::store::{Key, Storage, StoreError};
use crate::time::BootMs;

const FINISHED: u8 = b'f';
/// By number: a finished workflow's id, and when it finished.
const AGE: u8 = b'a';
/// Forgetting is spread over later workflows, so that none waits for much of it.
const FORGET_AT_ONCE: u64 = 16;

#[derive(Default, Serialize, Deserialize)]
pub struct Archive(pub FinishedCounts);

pub struct Remembered {
    number: u64,
    pub workflow: Workflow,
}

impl Archive {
    pub fn remember(&mut self, head: HeadRecord, env: &mut Environment, storage: &dyn Storage) {
        let workflow = WorkflowRecord { head, steps: Vec::new() };
        let (number, finished_at) = (self.0.next, env.clock.now.0);
        let key = finished_key(&workflow.head.id);
        env.writes.put(numbered_key(AGE, number), encode(&(&workflow.head.id, finished_at)));
        env.writes.put(key, encode(&FinishedRecord { number, finished_at, workflow }));
        self.0.next += 1;
        self.0.count += 1;
        if let Err(error) = self.forget_old(env, storage) {
            env.writes.note_damage(&error);
        }
    }

    fn forget_old(
        &mut self,
        env: &mut Environment,
        storage: &dyn Storage,
    ) -> Result<(), StoreError> {
        let end = self.0.next.min(self.0.oldest + FORGET_AT_ONCE);
        for number in self.0.oldest..end {
            if let Some(bytes) = env.writes.get(&numbered_key(AGE, number), storage)? {
                let (id, finished_at): (String, u64) = decode(&bytes)?;
                if self.0.count <= limits::REMEMBERED_WORKFLOWS && !is_too_old(finished_at, env) {
                    break;
                }
                if let Some(bytes) = env.writes.get(&finished_key(&id), storage)? {
                    workflows::delete_steps(
                        &decode::<FinishedRecord>(&bytes)?.workflow.head,
                        &mut env.writes,
                    );
                }
                self.remove(number, &id, &mut env.writes);
            }
            self.0.oldest = number + 1;
        }
        Ok(())
    }

    pub fn recall(
        &mut self,
        id: &str,
        source: Source<'_>,
        env: &mut Environment,
        storage: &dyn Storage,
    ) -> Result<Option<Remembered>, StoreError> {
        let Some(bytes) = env.writes.get(&finished_key(id), storage)? else { return Ok(None) };
        let FinishedRecord { number, finished_at, workflow } = decode(&bytes)?;
        if is_too_old(finished_at, env) {
            workflows::delete_steps(&workflow.head, &mut env.writes);
            self.remove(number, id, &mut env.writes);
            return Ok(None);
        }
        Ok(Some(Remembered {
            number,
            workflow: workflows::restore(workflow, source, |key| env.writes.get(key, storage))?,
        }))
    }

    pub fn take_out(&mut self, remembered: Remembered, writes: &mut WriteBuffer) -> Workflow {
        let Remembered { number, mut workflow } = remembered;
        self.remove(number, &workflow.head().id, writes);
        workflow.edit_head();
        workflow
    }

    fn remove(&mut self, number: u64, id: &str, writes: &mut WriteBuffer) {
        writes.delete(numbered_key(AGE, number));
        writes.delete(finished_key(id));
        self.0.count = self.0.count.saturating_sub(1);
    }
}

fn finished_key(id: &str) -> Key {
    [&[FINISHED], id.as_bytes()].concat()
}

fn is_too_old(finished_at: u64, env: &Environment) -> bool {
    env.clock.now.since(BootMs(finished_at)) > limits::REMEMBERED_MS
}
