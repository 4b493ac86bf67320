//! One workflow. Its facts change only through its methods, which note what must be saved, looked
//! at again, and told.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::mem;
use std::ops::Index;

use serde::{Deserialize, Serialize};

use super::body::BodyUse;
use super::{
    CallId, Contact, Head, Helper, Hold, News, Open, Step, StepId, StepPhase, TaskSlot, Timer,
    Timers, WorkflowName, WorkflowPhase,
};
use crate::admission::{Graph, Link};
use crate::contract::StepState;
use crate::json_text::JsonText;
use crate::time::BootMs;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Workflow {
    head: Head,
    phase: WorkflowPhase,
    /// A stop takes its place at once. That leaves a gap for the steps of a command before it,
    /// which stays empty if that command's commit fails.
    steps: Vec<Option<Step>>,
    /// A command's change to it waits for its commit, so it does not close yet.
    pub awaits_commit: bool,
    /// Set while a submission waits for room among the calls: the next call when it began to.
    pub awaits_room_since: Option<CallId>,
    attention: Attention,
    timers: Timers,
    unsaved: Unsaved,
    /// Empty between turns.
    #[serde(skip)]
    news: Vec<News>,
    /// Both are derived from the steps, and forgotten at each change.
    #[serde(skip)]
    body: OnceCell<BodyUse>,
    #[serde(skip)]
    has_holding_step: OnceCell<bool>,
}

/// When the workflow must next be reconciled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Attention {
    OnTimer,
    /// It also waits for the disk, the context, DeviceAgent or another workflow.
    OnAnyChange,
    Now,
    /// Now, and then the workflows that wait for others.
    Changed,
}

/// What the store lacks.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Unsaved {
    pub head: bool,
    pub specs: BTreeSet<StepId>,
    pub steps: BTreeSet<StepId>,
}

impl Unsaved {
    pub fn is_any(&self) -> bool {
        self.head || !self.steps.is_empty()
    }
}

impl Workflow {
    pub fn new(name: WorkflowName) -> Self {
        let head = Head { id: name.id, key: name.key, ..Head::default() };
        let mut workflow = Self::from_store(head, WorkflowPhase::Open(Open::default()), Vec::new());
        workflow.mark_all_unsaved();
        workflow
    }

    pub fn from_store(head: Head, phase: WorkflowPhase, steps: Vec<Option<Step>>) -> Self {
        Self {
            head,
            phase,
            steps,
            awaits_commit: false,
            awaits_room_since: None,
            attention: Attention::Now,
            timers: Timers::default(),
            unsaved: Unsaved::default(),
            news: Vec::new(),
            body: OnceCell::new(),
            has_holding_step: OnceCell::new(),
        }
    }

    // Questions

    pub fn head(&self) -> &Head {
        &self.head
    }

    pub fn name(&self) -> WorkflowName {
        WorkflowName { id: self.head.id.clone(), key: self.head.key.clone() }
    }

    pub fn phase(&self) -> &WorkflowPhase {
        &self.phase
    }

    pub fn open(&self) -> Option<&Open> {
        match &self.phase {
            WorkflowPhase::Open(open) => Some(open),
            _ => None,
        }
    }

    pub fn is_open(&self) -> bool {
        self.open().is_some()
    }

    pub fn is_closed(&self) -> bool {
        matches!(self.phase, WorkflowPhase::Closed(_))
    }

    pub fn is_paused(&self) -> bool {
        self.open().is_some_and(|open| open.paused_at.is_some())
    }

    /// It is paused, and nothing of it is still being stopped.
    pub fn rests_in_pause(&self) -> bool {
        let is_settling =
            |step: &Step| step.is_stopping() || step.helpers().iter().any(Helper::is_live);
        self.is_paused() && !self.is_held() && !self.any(is_settling)
    }

    /// Why the workflow as a whole is held, if it is.
    pub fn hold_reason(&self) -> Option<&super::Reason> {
        self.open().map(|open| &open.hold).and_then(Hold::reason)
    }

    pub fn is_held(&self) -> bool {
        self.is_open()
            && (self.hold_reason().is_some()
                || *self.has_holding_step.get_or_init(|| self.any(Step::holds_workflow)))
    }

    /// Every place, the empty ones included.
    pub fn places(&self) -> &[Option<Step>] {
        &self.steps
    }

    pub fn step(&self, id: StepId) -> Option<&Step> {
        self.steps.get(id.0)?.as_ref()
    }

    pub fn steps(&self) -> impl DoubleEndedIterator<Item = (StepId, &Step)> {
        self.steps.iter().enumerate().filter_map(|(at, step)| Some((StepId(at), step.as_ref()?)))
    }

    /// The steps that pass a test, as a list that leaves the workflow free to change.
    pub fn select(&self, test: impl Fn(&Step) -> bool) -> Vec<StepId> {
        self.steps().filter(|(_, step)| test(step)).map(|(id, _)| id).collect()
    }

    pub fn any(&self, test: impl Fn(&Step) -> bool) -> bool {
        self.steps.iter().flatten().any(test)
    }

    pub fn linked(&self, link: &Link) -> Option<&Step> {
        self.step(StepId(link.step))
    }

    /// The steps that this one waits for.
    pub fn dependencies<'a>(&'a self, step: &'a Step) -> impl Iterator<Item = &'a Step> {
        step.spec.links.iter().filter_map(|link| self.linked(link))
    }

    /// The result of the dependency with this id, if it completed.
    pub fn result_for<'a>(&'a self, step: &'a Step, id: &str) -> Option<&'a JsonText> {
        let earlier = self.dependencies(step).find(|earlier| earlier.spec.id == id)?;
        if earlier.is_completed() { earlier.result.as_ref() } else { None }
    }

    /// The graph of the steps that pass a test.
    pub fn graph(&self, is_part: impl Fn(&Step) -> bool) -> Graph<'_> {
        let parts = self.steps.iter().map(|step| step.as_ref().filter(|step| is_part(step)));
        Graph(parts.map(|step| Some(&*step?.spec)).collect())
    }

    pub fn body(&self) -> BodyUse {
        *self.body.get_or_init(|| BodyUse::of(self))
    }

    // Changes

    pub fn edit_head(&mut self) -> &mut Head {
        self.unsaved.head = true;
        &mut self.head
    }

    pub fn set_phase(&mut self, phase: WorkflowPhase) {
        let (from, to) = (self.phase.name(), phase.name());
        if from != to {
            self.tell(News::Transition { step: None, from, to });
        }
        self.phase = phase;
        self.unsaved.head = true;
        self.touch();
    }

    /// Does nothing to a workflow that is not open.
    pub fn edit_open(&mut self, change: impl FnOnce(&mut Open)) {
        if let Some(mut open) = self.open().cloned() {
            change(&mut open);
            self.set_phase(WorkflowPhase::Open(open));
        }
    }

    pub fn insert(&mut self, id: StepId, step: Step) {
        if self.steps.len() <= id.0 {
            self.steps.resize(id.0 + 1, None);
        }
        self.steps[id.0] = Some(step);
        self.unsaved.head = true;
        self.unsaved.specs.insert(id);
        self.edit(id);
    }

    /// For a change within the step's phase.
    pub fn edit(&mut self, id: StepId) -> &mut Step {
        self.unsaved.steps.insert(id);
        self.touch();
        self.step_mut(id)
    }

    /// For a change of the step's phase, or of its task's status.
    pub fn transition(&mut self, id: StepId, now: BootMs, change: impl FnOnce(&mut Step)) {
        let step = self.edit(id);
        let (state, from) = (step.state(), step.phase.name());
        change(step);
        if step.state() != state {
            if state == StepState::Running {
                step.history.ran_ms += now.since(step.history.changed_at);
            }
            step.history.changed_at = now;
        }
        let to = step.phase.name();
        if from != to {
            self.tell(News::Transition { step: Some(id), from, to });
        }
    }

    pub fn set_step_phase(&mut self, id: StepId, now: BootMs, phase: StepPhase) {
        self.transition(id, now, |step| step.phase = phase);
    }

    /// Neither saves the step nor looks at it again.
    pub fn contact_mut(&mut self, id: StepId, slot: TaskSlot) -> Option<&mut Contact> {
        self.step_mut(id).task_mut(slot).map(|task| &mut task.contact)
    }

    /// Neither saves the step nor looks at it again.
    pub fn set_context_from(&mut self, id: StepId, call: Option<CallId>) {
        match &mut self.step_mut(id).phase {
            StepPhase::Blocked { context_from, .. } => *context_from = call,
            StepPhase::Preparing(preparation) | StepPhase::Intended { preparation, .. } => {
                preparation.context_from = call;
            }
            _ => {}
        }
    }

    fn step_mut(&mut self, id: StepId) -> &mut Step {
        self.steps[id.0].as_mut().expect("a step id comes from its workflow")
    }

    // What is to be saved, looked at again, and told

    pub fn touch(&mut self) {
        self.attention = Attention::Changed;
        self.body.take();
        self.has_holding_step.take();
    }

    pub fn attention(&self) -> Attention {
        self.attention
    }

    pub fn ask_attention(&mut self, attention: Attention) {
        self.attention = self.attention.max(attention);
    }

    /// A look at the workflow begins, which sets its timers and its attention anew.
    pub fn begin_look(&mut self) -> Attention {
        self.timers = Timers::default();
        self.awaits_room_since = None;
        mem::replace(&mut self.attention, Attention::OnTimer)
    }

    pub fn set_timer(&mut self, timer: Timer, at: BootMs) {
        self.timers.set(timer, at);
    }

    pub fn next_timer(&self) -> Option<(Timer, BootMs)> {
        self.timers.next()
    }

    pub fn mark_all_unsaved(&mut self) {
        let all: BTreeSet<_> = self.steps().map(|(id, _)| id).collect();
        self.unsaved = Unsaved { head: true, specs: all.clone(), steps: all };
    }

    pub fn save_urgently(&mut self) {
        self.tell(News::Stopping);
    }

    pub fn unsaved(&self) -> &Unsaved {
        &self.unsaved
    }

    pub fn take_unsaved(&mut self) -> Unsaved {
        mem::take(&mut self.unsaved)
    }

    pub fn tell(&mut self, news: News) {
        self.news.push(news);
    }

    pub fn take_news(&mut self) -> Vec<News> {
        mem::take(&mut self.news)
    }
}

impl Index<StepId> for Workflow {
    type Output = Step;

    fn index(&self, id: StepId) -> &Step {
        self.step(id).expect("a step id comes from its workflow")
    }
}
