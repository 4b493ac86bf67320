//! What a workflow means to the robot's one body.

use super::{Phase, Step, Workflow};
use crate::admission::spread;
use crate::catalog::Catalog;

#[derive(Clone, Copy, Debug, Default)]
pub struct BodyUse {
    /// It uses the body or is about to, so a newer workflow must replace it.
    pub claims: bool,
    /// It is still stopping something, so a newer workflow must wait.
    pub is_clearing: bool,
    pub is_unconfirmed: bool,
    pub leaves_running: bool,
    /// Nothing can happen before a scheduled time.
    pub only_awaits_time: bool,
}

impl Workflow {
    pub fn body_use(&self) -> BodyUse {
        let body = self.body.get().unwrap_or_else(|| {
            let clears = |step: &Step| {
                let is_under_way =
                    step.spec.is_immediate_stop() || step.progress.live_task().is_some();
                let halts = step.spec.is_safety_stop()
                    && step.is_unfinished()
                    && !step.progress.holds_workflow();
                (step.progress.is_stopping() && step.spec.needs_body()) || (halts && is_under_way)
            };
            let leaves_running = self.any(|it| !it.left_running.is_empty());
            BodyUse {
                claims: (self.is_open() && leaves_running)
                    || self.imminent().any(|step| step.spec.sets_going().next().is_some()),
                is_clearing: self.steps().iter().any(clears),
                is_unconfirmed: self.any(|it| it.is_unconfirmed()),
                leaves_running,
                only_awaits_time: self.only_awaits_time(),
            }
        });
        self.body.set(Some(body));
        body
    }

    /// The steps still to run, less those that a scheduled time keeps waiting.
    pub fn imminent(&self) -> impl Iterator<Item = &Step> {
        let steps = self.steps();
        let mut is_deferred: Vec<_> = steps.iter().map(Step::awaits_its_time).collect();
        spread(&mut is_deferred, |at| &steps[at].spec);
        let is_due = move |step: &Step| match &self.head().phase {
            Phase::Open => !step.spec.is_compensation,
            Phase::Ending(ending) => ending.compensate && step.spec.is_compensation,
            Phase::Closed(_) => false,
        };
        let is_to_run = |step: &Step| !step.progress.state.is_final() && !step.progress.is_retired;
        steps
            .iter()
            .zip(is_deferred)
            .filter(move |(it, is_deferred)| !is_deferred && is_to_run(it) && is_due(it))
            .map(|(it, _)| it)
    }

    /// The activities that run on from finished tasks, and that nothing is stopping yet.
    pub fn left_running(&self) -> impl Iterator<Item = &String> {
        self.steps()
            .iter()
            .filter(|it| it.progress.stop.is_none())
            .flat_map(|it| &it.progress.left_running)
    }

    /// What it does, or is about to do, with the body.
    pub fn activities(&self) -> impl Iterator<Item = &String> {
        self.imminent().flat_map(|step| step.spec.sets_going()).chain(self.left_running())
    }

    /// It keeps watch over the home, or is about to.
    pub fn is_guarded(&self, catalog: &Catalog) -> bool {
        let body = self.body_use();
        (body.claims || body.leaves_running) && self.activities().any(|it| catalog.is_guarded(it))
    }

    /// A newer workflow that needs the body has to replace this one.
    pub fn is_rival(&self, catalog: &Catalog) -> bool {
        self.body_use().claims || self.is_guarded(catalog)
    }

    fn only_awaits_time(&self) -> bool {
        let is_handed_over = |it: &Step| it.awaits_its_time() && it.progress.task.is_some();
        self.is_open()
            && self.steps().iter().any(is_handed_over)
            && self.imminent().next().is_none()
    }
}
