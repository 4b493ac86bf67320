//! Every try of a goal's steps, oldest first. A replan may reuse an id; `plan_id` tells them apart.

use a1_bridge::contract::{StepState, TaskEvent};
use serde::{Deserialize, Serialize};

use crate::step::Step;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Steps(Vec<Step>);

impl Steps {
    /// Without a try that never ran because the earlier one completed as the replan was on its way.
    pub fn iter(&self) -> impl Iterator<Item = &Step> + Clone {
        self.0.iter().enumerate().filter_map(|(at, step)| {
            let has_done_it =
                |old: &Step| old.id == step.id && old.state(None) == StepState::Completed;
            (step.latest.is_some() || !self.0[..at].iter().any(has_done_it)).then_some(step)
        })
    }

    pub fn is_planned(&self, step: &Step) -> bool {
        self.0.iter().any(|old| old.request.is_some() && old.is_same_try(step))
    }

    /// Whether the same try is known to do something else.
    pub fn contradict(&self, new: &Step) -> bool {
        self.0.iter().any(|old| {
            let is_reworded = old.request.is_some() && old.request != new.request;
            old.is_same_try(new) && is_reworded && old.deeds != new.deeds
        })
    }

    pub fn make_all_incidental(&mut self) {
        self.0.iter_mut().for_each(|step| step.incidental = true);
    }

    pub fn release_all(&mut self) {
        self.0.iter_mut().for_each(|step| step.dispensable = true);
    }

    pub fn retire_all_but(&mut self, kept: &[Step]) {
        for old in self.0.iter_mut().filter(|old| !old.compensation) {
            old.replanned |= !kept.iter().any(|new| old.is_same_try(new));
        }
    }

    pub fn add(&mut self, new: Step) {
        let same = self.0.iter().position(|old| old.is_same_try(&new));
        let live = || self.0.iter().position(|old| old.id == new.id && !old.is_retired());
        let Some(at) = same.or_else(live) else { return self.0.push(new) };
        let old = &mut self.0[at];
        old.dispensable = new.dispensable && (old.dispensable || old.request.is_none());
        // A `status` names no plan.
        if old.request.is_none() && old.latest.is_none() {
            old.plan_id = new.plan_id;
        }
        if old.request.is_none() {
            (old.request, old.deeds, old.incidental) = (new.request, new.deeds, new.incidental);
        }
    }

    /// An event of a plan that is not known yet is never put on a try that has a plan.
    pub fn of_event(&mut self, id: &str, event: &TaskEvent) -> &mut Step {
        let named = Step { id: id.to_owned(), plan_id: event.plan_id.clone(), ..Step::default() };
        let is_bare = |old: &Step| old.id == id && old.request.is_none() && old.latest.is_none();
        let at = self.0.iter().position(|old| old.is_same_try(&named));
        let step = self.at_or_new(at.or_else(|| self.0.iter().position(is_bare)), id);
        step.plan_id = named.plan_id;
        step
    }

    pub fn newest(&mut self, id: &str) -> &mut Step {
        self.at_or_new(self.0.iter().rposition(|step| step.id == id), id)
    }

    fn at_or_new(&mut self, at: Option<usize>, id: &str) -> &mut Step {
        let at = at.unwrap_or_else(|| {
            self.0.push(Step { id: id.to_owned(), ..Step::default() });
            self.0.len() - 1
        });
        &mut self.0[at]
    }
}
