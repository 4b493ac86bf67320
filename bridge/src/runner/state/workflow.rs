//! One workflow. Every stored fact changes through `edit` or `edit_head`, which note the change.

use std::cell::Cell;
use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::body::BodyUse;
use super::{Progress, Step};
use crate::admission::Graph;
use crate::contract::{
    ReasonCode, StepState, StepStatus, TaskState, WorkflowState, WorkflowStatus, is_default, limits,
};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Workflow {
    head: Head,
    steps: Vec<Step>,
    #[serde(skip)]
    pub unsaved: Unsaved,
    /// A fact changed, so what is due must be derived again.
    #[serde(skip)]
    pub is_stale: bool,
    /// A fact changed, which those that wait for this workflow should hear.
    #[serde(skip)]
    pub has_changed: bool,
    /// It waits for the disk, the context, the device or another workflow.
    #[serde(skip)]
    pub is_waiting: bool,
    #[serde(skip)]
    pub wake_at: Option<u64>,
    #[serde(skip)]
    pub(super) body: Cell<Option<BodyUse>>,
}

#[derive(Debug, Default)]
pub struct Unsaved {
    pub head: bool,
    pub steps: BTreeSet<usize>,
    /// How many steps the store has.
    pub stored_steps: usize,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Head {
    pub id: String,
    /// Unique for all time, unlike `id`; names the workflow in the store and in request ids.
    pub key: String,
    pub seq: u64,
    pub phase: Phase,
    #[serde(skip_serializing_if = "is_default")]
    pub owner: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub experience_id: Option<String>,
    /// Oldest first.
    #[serde(skip_serializing_if = "is_default")]
    pub plan_ids: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub paused_at: Option<u64>,
    /// A hold that is no single step's doing.
    #[serde(skip_serializing_if = "is_default")]
    pub hold: Option<ReasonCode>,
    #[serde(skip_serializing_if = "is_default")]
    pub held_at: Option<u64>,
    /// When a pause or a hold last ended; no step is overdue for the time before.
    #[serde(skip_serializing_if = "is_default")]
    pub released_at: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub issued: Issued,
    /// Digests of the latest control commands, to know their repeats.
    #[serde(skip_serializing_if = "is_default")]
    pub commands: Vec<u64>,
}

/// The newest `issued_at_ms` of each kind of command.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Issued {
    pub plan: Option<u64>,
    pub replan: Option<u64>,
    pub pause_or_resume: Option<u64>,
    pub speaker: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    #[default]
    Open,
    /// Stopping, then compensating.
    Ending(Ending),
    Closed(Outcome),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub outcome: Outcome,
    pub reason: ReasonCode,
    pub compensate: bool,
    pub since: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Completed,
    Failed,
    Cancelled,
}

impl Workflow {
    pub fn new(head: Head) -> Self {
        Self { head, is_stale: true, ..Self::default() }
    }

    pub fn head(&self) -> &Head {
        &self.head
    }

    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    pub fn edit_head(&mut self) -> &mut Head {
        self.unsaved.head = true;
        self.touch();
        &mut self.head
    }

    pub fn edit(&mut self, at: usize) -> &mut Progress {
        self.unsaved.steps.insert(at);
        self.touch();
        &mut self.steps[at].progress
    }

    /// For what is not stored, and changes nothing that is due.
    pub fn scratch(&mut self, at: usize) -> &mut Progress {
        &mut self.steps[at].progress
    }

    pub fn touch(&mut self) {
        (self.is_stale, self.has_changed) = (true, true);
        self.body.set(None);
    }

    pub fn push(&mut self, step: Step) {
        self.steps.push(step);
        self.edit(self.steps.len() - 1);
    }

    pub fn truncate(&mut self, len: usize) {
        self.steps.truncate(len);
        self.unsaved.steps.retain(|at| *at < len);
        self.edit_head();
    }

    /// For loading and archiving, which change no fact.
    pub fn steps_mut(&mut self) -> &mut Vec<Step> {
        &mut self.steps
    }

    /// A stop method that failed is tried again on the next connection.
    pub fn retry_stops(&mut self) {
        for step in self.steps.iter_mut().filter(|it| it.progress.stop.is_some()) {
            step.progress.helpers.retain(|it| it.task.state != TaskState::Failed);
        }
    }

    pub fn is_open(&self) -> bool {
        self.head.phase == Phase::Open
    }

    pub fn is_closed(&self) -> bool {
        matches!(self.head.phase, Phase::Closed(_))
    }

    pub fn is_held(&self) -> bool {
        self.head.hold.is_some() || self.steps.iter().any(|step| step.progress.holds_workflow())
    }

    pub fn any(&self, test: impl Fn(&Progress) -> bool) -> bool {
        self.steps.iter().any(|step| test(&step.progress))
    }

    pub fn graph(&self) -> Graph<'_> {
        Graph(self.steps.iter().map(|step| step.is_in_plan().then_some(&step.spec)).collect())
    }

    /// The result of the step that step `at` knows as `id`, if it completed.
    pub fn result_for(&self, at: usize, id: &str) -> Option<&Value> {
        let mut linked = self.steps[at].spec.links.iter().map(|link| &self.steps[link.step]);
        let step = linked.find(|step| step.spec.id == id)?;
        (step.progress.state == StepState::Completed).then_some(&step.progress.result)
    }

    /// Each id once, as its latest step stands. Retired steps give way if there are too many.
    pub fn step_states(&self) -> Vec<StepStatus> {
        let mut seen = BTreeSet::new();
        let mut listed: Vec<_> = self
            .steps
            .iter()
            .rev()
            .filter(|it| !it.is_dormant() && seen.insert(&it.spec.id))
            .collect();
        if listed.len() > limits::STEPS {
            listed.retain(|step| step.is_in_plan());
        }
        let status = |step: &Step| StepStatus {
            cloud_step_id: step.spec.id.clone(),
            state: step.progress.state,
        };
        listed.into_iter().rev().map(status).collect()
    }

    pub fn status(&self, with_steps: bool) -> WorkflowStatus {
        let state = match () {
            () if self.is_open() && self.is_held() => WorkflowState::Held,
            () if self.is_open() && self.head.paused_at.is_some() => WorkflowState::Paused,
            () => WorkflowState::Running,
        };
        let steps = if with_steps { self.step_states() } else { Vec::new() };
        WorkflowStatus { cloud_workflow_id: self.head.id.clone(), state, steps }
    }
}
