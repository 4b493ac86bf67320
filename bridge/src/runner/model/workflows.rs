//! All that commands can change.

use serde::{Deserialize, Serialize};

use super::{Attention, Workflow, WorkflowKey};
use crate::contract::limits;
use crate::time::{BootMs, WallMs};

const EARLY_PAUSES: usize = 32;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Workflows {
    /// The unfinished workflows, and finished ones that left something on the robot.
    pub live: Vec<Workflow>,
    pub body_command: Option<BodyCommand>,
    /// Oldest first.
    pub early_pauses: Vec<EarlyPause>,
    /// The workflow that takes the body as soon as its plan is stored.
    pub next_on_body: Option<WorkflowKey>,
}

/// A pause that came before its workflow. The plan that it overtook must not set off after it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EarlyPause {
    pub workflow_id: String,
    pub issued_at: WallMs,
}

/// The newest command to move or to stop.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct BodyCommand {
    pub issued_at: WallMs,
    pub came_at: BootMs,
}

impl Workflows {
    pub fn find(&self, id: &str) -> Option<&Workflow> {
        self.live.iter().find(|workflow| workflow.head().id == id)
    }

    pub fn get_mut(&mut self, key: &WorkflowKey) -> Option<&mut Workflow> {
        self.live.iter_mut().find(|workflow| workflow.head().key == *key)
    }

    pub fn others<'a>(
        &'a self,
        workflow: &'a Workflow,
    ) -> impl Iterator<Item = &'a Workflow> + Clone {
        self.live.iter().filter(|other| other.head().key != workflow.head().key)
    }

    pub fn all_but<'a>(
        &'a mut self,
        spared: Option<&'a WorkflowKey>,
    ) -> impl Iterator<Item = &'a mut Workflow> {
        self.live.iter_mut().filter(move |workflow| Some(&workflow.head().key) != spared)
    }

    pub fn unfinished(&self) -> impl Iterator<Item = &Workflow> {
        self.live.iter().filter(|workflow| !workflow.is_closed())
    }

    /// The unfinished workflows that a message lists. Only a flood of stops makes more than these.
    pub fn listed(&self) -> impl Iterator<Item = &Workflow> {
        self.unfinished().take(4 * limits::WORKFLOWS)
    }

    pub fn unfinished_ids(&self) -> Vec<String> {
        self.listed().map(|workflow| workflow.head().id.clone()).collect()
    }

    pub fn ids_left_running(&self) -> Vec<String> {
        let finished = self.live.iter().filter(|workflow| workflow.is_closed());
        let active = finished.filter(|workflow| super::left_running(workflow).next().is_some());
        active.take(limits::WORKFLOWS).map(|workflow| workflow.head().id.clone()).collect()
    }

    /// The mark lapses, so that one wrong timestamp cannot refuse every later plan.
    pub fn newest_body_command(&self, now: BootMs, window_ms: u64) -> Option<WallMs> {
        let command = self.body_command?;
        (now <= command.came_at + window_ms).then_some(command.issued_at)
    }

    pub fn early_pause(&self, workflow_id: &str) -> Option<WallMs> {
        let pauses = self.early_pauses.iter().filter(|pause| pause.workflow_id == workflow_id);
        pauses.map(|pause| pause.issued_at).max()
    }

    pub fn note_early_pause(&mut self, pause: EarlyPause) {
        self.early_pauses.push(pause);
        self.early_pauses.drain(..self.early_pauses.len().saturating_sub(EARLY_PAUSES));
    }

    /// Something has changed that concerns every workflow.
    pub fn wake_all(&mut self) {
        self.live.iter_mut().for_each(|workflow| workflow.ask_attention(Attention::Now));
    }

    /// Something that a workflow may be waiting for has changed.
    pub fn wake_waiting(&mut self) {
        for workflow in &mut self.live {
            if workflow.attention() == Attention::OnAnyChange {
                workflow.ask_attention(Attention::Now);
            }
        }
    }
}
