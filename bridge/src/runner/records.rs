//! The store's keys and records: live workflows step by step, finished ones whole.

use serde::{Deserialize, Serialize};

use super::ledger::{Ledger, decode};
use super::state::{Step, Workflow};
use crate::catalog::Catalog;
use crate::context::SignalState;
use crate::contract::limits;
use crate::store::{Key, Storage, StoreError};

pub const META: &[u8] = b"m";
const LIVE: u8 = b'w';
const FINISHED: u8 = b'f';
const AGE: u8 = b'a';
const OUTBOX: u8 = b'o';

const HEAD: u8 = 0;
const SPEC: u8 = 1;
const PROGRESS: u8 = 2;

/// Forgetting is spread over later workflows, so that none waits for much of it.
const FORGET_AT_ONCE: usize = 16;

/// What belongs to no single workflow. It is written with every commit.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Meta {
    pub boot_id: String,
    /// Added to the boot clock, so that stored times stay comparable across reboots.
    pub clock_offset: u64,
    pub written_at: u64,
    pub next_event: u64,
    pub unacknowledged: u64,
    pub finished: Finished,
    pub signals: SignalState,
    /// The newest `issued_at_ms` of a command to move or stop, and when it came.
    pub body_command: Option<(u64, u64)>,
    pub last_user_stop: Option<u64>,
    /// This store replaced a damaged one, and no `hello` has said so yet.
    pub state_lost: bool,
}

/// Finished workflows are numbered in order, so that the oldest can be forgotten.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Finished {
    oldest: u64,
    next: u64,
    count: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Remembered {
    number: u64,
    finished_at: u64,
    pub workflow: Workflow,
}

fn numbered(kind: u8, number: u64) -> Key {
    [&[kind][..], &number.to_be_bytes()].concat()
}

pub fn event_key(position: u64) -> Key {
    numbered(OUTBOX, position)
}

pub fn event_position(key: &[u8]) -> u64 {
    key.last_chunk().copied().map_or(0, u64::from_be_bytes)
}

fn finished_key(id: &str) -> Key {
    [&[FINISHED], id.as_bytes()].concat()
}

/// Sorts a workflow's head first, then each step's spec and progress.
fn live_key(workflow: &Workflow, step: usize, part: u8) -> Key {
    [&[LIVE], workflow.head().key.as_bytes(), &[0], &(step as u16).to_be_bytes(), &[part]].concat()
}

pub fn load_live(storage: &dyn Storage, catalog: &Catalog) -> Result<Vec<Workflow>, StoreError> {
    let mut workflows: Vec<Workflow> = Vec::new();
    let misplaced = || StoreError::Damaged("a workflow lacks one of its records".to_owned());
    let mut records = storage.scan(&[LIVE], &[LIVE + 1], usize::MAX)?.into_iter();
    while let Some((key, value)) = records.next() {
        if key.last() == Some(&HEAD) {
            workflows.push(Workflow::new(decode(&value)?));
            continue;
        }
        let (workflow, (next_key, progress)) =
            workflows.last_mut().zip(records.next()).ok_or_else(misplaced)?;
        let at = workflow.steps().len();
        if key != live_key(workflow, at, SPEC) || next_key != live_key(workflow, at, PROGRESS) {
            return Err(misplaced());
        }
        workflow.steps_mut().push(Step { spec: decode(&value)?, progress: decode(&progress)? });
        workflow.unsaved.stored_steps = at + 1;
    }
    workflows.iter_mut().try_for_each(|workflow| rebind(workflow, catalog))?;
    Ok(workflows)
}

fn rebind(workflow: &mut Workflow, catalog: &Catalog) -> Result<(), StoreError> {
    let count = workflow.steps().len();
    for step in workflow.steps_mut() {
        step.spec.ops_mut().into_iter().for_each(|op| op.rebind(catalog));
        if step.spec.links.iter().any(|link| link.step >= count) {
            return Err(StoreError::Damaged("a step waits for one that is not stored".to_owned()));
        }
    }
    Ok(())
}

/// Writes only what changed, so that a commit does not grow with its workflow.
pub fn save(workflow: &mut Workflow, ledger: &mut Ledger) {
    let unsaved = std::mem::take(&mut workflow.unsaved);
    if unsaved.head {
        ledger.put(live_key(workflow, 0, HEAD), workflow.head());
    }
    for at in unsaved.steps {
        let step = &workflow.steps()[at];
        if at >= unsaved.stored_steps {
            ledger.put(live_key(workflow, at, SPEC), &step.spec);
        }
        ledger.put(live_key(workflow, at, PROGRESS), &step.progress);
    }
    delete_steps(workflow, workflow.steps().len()..unsaved.stored_steps, ledger);
    workflow.unsaved.stored_steps = workflow.steps().len();
}

fn delete_steps(workflow: &Workflow, steps: std::ops::Range<usize>, ledger: &mut Ledger) {
    for at in steps {
        ledger.delete(live_key(workflow, at, SPEC));
        ledger.delete(live_key(workflow, at, PROGRESS));
    }
}

pub fn delete_live(workflow: &Workflow, ledger: &mut Ledger) {
    ledger.delete(live_key(workflow, 0, HEAD));
    delete_steps(workflow, 0..workflow.unsaved.stored_steps, ledger);
}

impl Finished {
    /// Keeps what a repeat or an extension needs. Parameters, spoken text among them, are dropped.
    pub fn remember(
        &mut self,
        mut workflow: Workflow,
        now: u64,
        ledger: &mut Ledger,
        storage: &dyn Storage,
    ) {
        delete_live(&workflow, ledger);
        for step in workflow.steps_mut().iter_mut().filter(|step| step.progress.state.is_final()) {
            step.spec.ops_mut().into_iter().for_each(|op| op.params.clear());
            step.spec.purpose = None;
            (step.progress.task, step.progress.helpers, step.progress.reported) =
                Default::default();
        }
        let id = workflow.head().id.clone();
        ledger.put(numbered(AGE, self.next), &(&id, now));
        ledger
            .put(finished_key(&id), &Remembered { number: self.next, finished_at: now, workflow });
        self.next += 1;
        self.count += 1;
        self.forget_old(now, ledger, storage);
    }

    fn forget_old(&mut self, now: u64, ledger: &mut Ledger, storage: &dyn Storage) {
        for _ in 0..FORGET_AT_ONCE {
            let key = numbered(AGE, self.oldest);
            match ledger.get::<(String, u64)>(&key, storage) {
                Ok(Some((id, at)))
                    if self.count > limits::REMEMBERED_WORKFLOWS || is_too_old(at, now) =>
                {
                    self.remove(self.oldest, &id, ledger);
                }
                Ok(None) if self.oldest < self.next => {}
                _ => return,
            }
            self.oldest += 1;
        }
    }

    fn remove(&mut self, number: u64, id: &str, ledger: &mut Ledger) {
        ledger.delete(numbered(AGE, number));
        ledger.delete(finished_key(id));
        self.count = self.count.saturating_sub(1);
    }

    pub fn recall(
        &mut self,
        id: &str,
        now: u64,
        catalog: &Catalog,
        ledger: &mut Ledger,
        storage: &dyn Storage,
    ) -> Result<Option<Remembered>, StoreError> {
        let Some(mut found) = ledger.get::<Remembered>(&finished_key(id), storage)? else {
            return Ok(None);
        };
        if is_too_old(found.finished_at, now) {
            self.remove(found.number, id, ledger);
            return Ok(None);
        }
        rebind(&mut found.workflow, catalog)?;
        Ok(Some(found))
    }

    /// Makes a remembered workflow a live one again.
    pub fn revive(&mut self, remembered: Remembered, ledger: &mut Ledger) -> Workflow {
        let Remembered { number, mut workflow, .. } = remembered;
        self.remove(number, &workflow.head().id, ledger);
        workflow.unsaved.steps.extend(0..workflow.steps().len());
        workflow.edit_head();
        workflow
    }
}

fn is_too_old(finished_at: u64, now: u64) -> bool {
    now.saturating_sub(finished_at) > limits::REMEMBERED_MS
}
