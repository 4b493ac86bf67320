//! What the user wants, and whether the steps prove it.

use a1_bridge::Deed;
use a1_bridge::contract::{Evidence, Plan, ReasonCode, Rejection, StepState, TaskEvent};
use serde::{Deserialize, Serialize};

use crate::step::Step;
use crate::steps::Steps;

/// The methods that promise an arrival, which only the robot's own observation proves.
const ARRIVALS: [&str; 2] = ["setMoveTo", "returnToStation"];

/// What a plan is for. It stays in the cloud.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Intent {
    /// What the user last asked for.
    pub utterance: Option<String>,
    /// If absent: every step that is not skipped, even once a replan has retired it.
    pub desired_effects: Option<Vec<DesiredEffect>>,
}

/// Something that the user wants to be true.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DesiredEffect {
    /// The step whose capability and target are wanted.
    pub step: String,
    /// The evidence that proves it. If absent: `physical` for an arrival, and otherwise any.
    pub evidence: Option<Evidence>,
}

/// A desired effect, and whether it has its evidence.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Effect {
    #[serde(flatten)]
    pub desired: DesiredEffect,
    pub deeds: Vec<Deed>,
    pub proven: bool,
}

impl Intent {
    /// The first desired effect that no step of a new workflow's plan could prove.
    pub fn check(&self, plan: &Plan) -> Result<(), Rejection> {
        let is_step = |id: &str| {
            plan.step_results.contains_key(id)
                || plan.device_task_requests.iter().any(|step| step.id() == Some(id))
        };
        let mut effects = self.desired_effects.iter().flatten().enumerate();
        let Some((index, effect)) = effects.find(|(_, it)| !is_step(&it.step)) else {
            return Ok(());
        };
        let detail = format!("desired_effects[{index}].step: {:?} names no step", effect.step);
        Err(Rejection::new(ReasonCode::INVALID_MESSAGE, detail))
    }
}

/// What a plan does to the wish before it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Change {
    Extension,
    /// A replan for the same wish.
    Retry,
    NewWish,
}

/// A goal's intent as its plans have left it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Wish {
    pub utterance: Option<String>,
    /// Each with the `plan_id` of the try that it was said of.
    named: Vec<(DesiredEffect, Option<String>)>,
}

impl Wish {
    pub fn differs_from(&self, later: &Intent) -> bool {
        self.utterance.as_ref().zip(later.utterance.as_ref()).is_some_and(|(old, new)| old != new)
    }

    /// Whether a plan's steps are wanted only by name.
    pub fn names_effects(&self, later: &Intent, change: Change) -> bool {
        later.desired_effects.is_some() || (change == Change::Retry && !self.named.is_empty())
    }

    /// `steps` has the later plan's already.
    pub fn update(&mut self, later: Intent, change: Change, steps: &mut Steps) {
        // In a retry, an id that was wanted before keeps its first meaning.
        let bind = |effect: DesiredEffect| {
            let tries = || steps.iter().filter(|step| step.id == effect.step);
            let named = self.named.iter().find(|(old, _)| old.step == effect.step);
            let implied = || tries().find(|step| !step.incidental && !step.dispensable);
            let earlier = named.map(|(_, plan_id)| plan_id).or(implied().map(|step| &step.plan_id));
            let newest = tries().last().map(|step| &step.plan_id);
            let plan_id = earlier.filter(|_| change == Change::Retry).or(newest).cloned().flatten();
            (effect, plan_id)
        };
        let named: Option<Vec<_>> =
            later.desired_effects.map(|it| it.into_iter().map(bind).collect());
        if change == Change::NewWish || (change == Change::Retry && named.is_some()) {
            self.named.clear();
        }
        if change != Change::Extension && named.is_some() {
            steps.make_all_incidental();
        }
        for effect in named.into_iter().flatten() {
            if !self.named.contains(&effect) {
                self.named.push(effect);
            }
        }
        self.utterance = later.utterance.or(self.utterance.take());
    }

    /// A step that did not bring its effect about can be stood in for by later steps with the same
    /// deeds. Each of those stands in once.
    pub fn effects(&self, steps: &Steps, end: Option<&TaskEvent>) -> Vec<Effect> {
        let steps: Vec<&Step> = steps.iter().filter(|step| !step.compensation).collect();
        let mut stood_in: Vec<(usize, usize)> = Vec::new();
        let mut effects = Vec::new();
        let mut awaited: Vec<&[Deed]> = Vec::new();
        for (mut desired, at) in self.desired(&steps, end) {
            let Some(at) = at else {
                effects.push(Effect { desired, deeds: Vec::new(), proven: false });
                continue;
            };
            let step = steps[at];
            let is_spent = |deed| stood_in.contains(&(at, deed));
            let is_stand_in = !step.deeds.is_empty() && (0..step.deeds.len()).all(is_spent);
            if !step.incidental && is_stand_in {
                continue;
            }
            desired.evidence = desired.evidence.or(least_evidence(step));
            // A further try that is under way is the same wish, and not one more.
            let tried = awaited.iter().position(|deeds| *deeds == step.deeds);
            if let Some(tried) =
                tried.filter(|_| step.dispensable && !proves(step, desired.evidence))
            {
                awaited.remove(tried);
                continue;
            }
            let mut stand_in = |deed: &Deed| {
                let needed = desired.evidence.or(evidence_for(deed.method.as_deref()));
                let later = (at + 1..steps.len()).filter(|it| proves(steps[*it], needed));
                let found = later
                    .flat_map(|it| (0..steps[it].deeds.len()).map(move |nth| (it, nth)))
                    .find(|it| steps[it.0].deeds[it.1] == *deed && !stood_in.contains(it));
                stood_in.extend(found);
                found.is_some()
            };
            let proven = proves(step, desired.evidence)
                || (!step.deeds.is_empty() && step.deeds.iter().all(&mut stand_in));
            awaited.extend((!proven && step.is_retired()).then_some(&step.deeds[..]));
            effects.push(Effect { desired, deeds: step.deeds.clone(), proven });
        }
        effects
    }

    /// Each with its step's place.
    fn desired(
        &self,
        steps: &[&Step],
        end: Option<&TaskEvent>,
    ) -> Vec<(DesiredEffect, Option<usize>)> {
        let place = |(effect, plan_id): &(DesiredEffect, Option<String>)| {
            let tries = || (0..steps.len()).filter(|at| steps[*at].id == effect.step);
            let at = tries().find(|at| steps[*at].plan_id == *plan_id);
            (effect.clone(), at.or_else(|| tries().next()))
        };
        let is_wanted = |step: &Step| {
            let is_given_up = step.dispensable && step.is_retired();
            // A wait brings nothing about, and neither does a result that no step asked for.
            let is_idle = step.deeds.is_empty() && (step.request.is_some() || step.given);
            !step.incidental && !is_given_up && !is_idle && step.state(end) != StepState::Skipped
        };
        let wanted = steps.iter().enumerate().filter(|(_, step)| is_wanted(step));
        let implied = wanted
            .map(|(at, step)| (DesiredEffect { step: step.id.clone(), evidence: None }, Some(at)));
        self.named.iter().map(place).chain(implied).collect()
    }
}

fn evidence_for(method: Option<&str>) -> Option<Evidence> {
    ARRIVALS.contains(&method?).then_some(Evidence::Physical)
}

fn least_evidence(step: &Step) -> Option<Evidence> {
    let planned = match &step.deeds[..] {
        [only] => only.method.as_deref(),
        _ => None,
    };
    evidence_for(planned.or_else(|| step.latest.as_ref()?.task_method.as_deref()))
}

fn proves(step: &Step, needed: Option<Evidence>) -> bool {
    step.evidence()
        .is_some_and(|found| found == Evidence::Physical || needed.is_none_or(|it| it == found))
}
