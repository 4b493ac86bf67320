//! All that commands can change.

use super::{Attention, Workflow, WorkflowKey};
use crate::time::{BootMs, WallMs};

#[derive(Clone, Debug, Default)]
pub struct Workflows {
    /// The unfinished workflows, and finished ones that left something on the robot.
    pub live: Vec<Workflow>,
    pub body_command: Option<BodyCommand>,
}

/// The newest command to move or to stop.
#[derive(Clone, Copy, Debug, PartialEq)]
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

    pub fn unfinished_ids(&self) -> Vec<String> {
        self.unfinished().map(|workflow| workflow.head().id.clone()).collect()
    }

    /// The mark lapses, so that one wrong timestamp cannot refuse every later plan.
    pub fn newest_body_command(&self, now: BootMs, window_ms: u64) -> Option<WallMs> {
        let command = self.body_command?;
        (now <= command.came_at + window_ms).then_some(command.issued_at)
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
