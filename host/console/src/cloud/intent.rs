//! What the user wants, and whether the steps prove it.

use a1_bridge::contract::{Evidence, StepState, TaskEvent};
use serde::{Deserialize, Serialize};

use super::step::{Step, StepView};

/// The methods that promise an arrival, which only the robot's own observation proves.
const ARRIVALS: [&str; 2] = ["setMoveTo", "returnToStation"];

/// What a plan is for. It stays in the cloud.
#[derive(Clone, Debug, Default, Deserialize)]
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
    /// The step that brings it about.
    pub step: String,
    /// The evidence that proves it; any, if absent.
    pub evidence: Option<Evidence>,
}

/// A desired effect, and whether it has its evidence.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Effect {
    #[serde(flatten)]
    pub desired: DesiredEffect,
    pub proven: bool,
}

impl Intent {
    /// Takes in a later plan's intent. True if that is a replan that asks for something else.
    pub(super) fn update(&mut self, later: Self, is_replan: bool) -> bool {
        let has_new_words = later.utterance.is_some() && later.utterance != self.utterance;
        let is_replaced = is_replan && has_new_words;
        let kept = self.desired_effects.take().filter(|_| !is_replaced);
        self.desired_effects = later.desired_effects.or(kept);
        self.utterance = later.utterance.or(self.utterance.take());
        is_replaced
    }

    /// An effect is judged by the newest step with its id, so a retry can prove it.
    pub(super) fn effects(&self, steps: &[Step], end: Option<&TaskEvent>) -> Vec<Effect> {
        let counts = |step: &&Step| !(step.compensation || (step.dispensable && step.is_retired()));
        let mut newest: Vec<StepView> = Vec::new();
        for step in steps.iter().filter(counts) {
            newest.retain(|older| older.id != step.id);
            newest.push(step.view(end));
        }
        let implied = |step: &StepView| {
            let is_arrival = step.method.as_deref().is_some_and(|it| ARRIVALS.contains(&it));
            DesiredEffect {
                step: step.id.clone(),
                evidence: is_arrival.then_some(Evidence::Physical),
            }
        };
        let desired = self.desired_effects.clone().unwrap_or_else(|| {
            newest.iter().filter(|step| step.state != StepState::Skipped).map(implied).collect()
        });
        let judge = |desired: DesiredEffect| {
            let found = newest.iter().find(|step| step.id == desired.step && !step.retired);
            let proven = found.and_then(|step| step.evidence).is_some_and(|found| {
                found == Evidence::Physical || desired.evidence.is_none_or(|it| it == found)
            });
            Effect { desired, proven }
        };
        desired.into_iter().map(judge).collect()
    }
}
