//! Experience admission: whether a plan can prove what the planner says that the user wants. It
//! only reads the plan, so a goal that is blocked changes nothing in it.

use a1_bridge::Deed;
use a1_bridge::contract::{Evidence, StepRequest};
use serde::{Deserialize, Serialize};

use super::Surroundings;
use super::draft::id_of;
use crate::DesiredEffect;

/// Names a step, a capability, or both.
#[derive(Clone, Debug, Deserialize)]
pub(super) struct ProposedEffect {
    step: Option<String>,
    capability: Option<String>,
    evidence: Option<Evidence>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum Experience {
    /// The planner named no desired effect, so each step is one.
    #[default]
    NotProposed,
    Activated {
        effects: Vec<DesiredEffect>,
    },
    /// The plan runs as it is, and each step is an effect.
    Blocked {
        reasons: Vec<String>,
    },
}

impl Experience {
    pub(super) fn admit(
        proposed: &[ProposedEffect],
        steps: &[StepRequest],
        robot: &Surroundings,
    ) -> Self {
        if proposed.is_empty() {
            return Self::NotProposed;
        }
        let (mut effects, mut reasons) = (Vec::new(), Vec::new());
        for (place, effect) in proposed.iter().enumerate() {
            match bind(effect, steps, &effects, robot) {
                Ok(effect) => effects.push(effect),
                Err(cause) => reasons.push(format!("desired_effects[{place}]: {cause}")),
            }
        }
        if reasons.is_empty() { Self::Activated { effects } } else { Self::Blocked { reasons } }
    }
}

fn bind(
    effect: &ProposedEffect,
    steps: &[StepRequest],
    bound: &[DesiredEffect],
    robot: &Surroundings,
) -> Result<DesiredEffect, String> {
    if let Some(lacking) = effect.capability.as_ref().filter(|name| !robot.has(name)) {
        return Err(format!("the robot has no capability {lacking:?}"));
    }
    let provides = |step: &&StepRequest| {
        let deeds = Deed::of_step(step, &robot.catalog, robot.rooms.as_deref().unwrap_or_default());
        let is_wanted =
            |deed: &Deed| effect.capability.as_ref().is_none_or(|name| *name == deed.capability);
        let is_named = match &effect.step {
            Some(id) => id == id_of(step),
            None => effect.capability.is_some() && bound.iter().all(|it| it.step != id_of(step)),
        };
        is_named && deeds.iter().any(|deed| !deed.is_cloud_step() && is_wanted(deed))
    };
    let step =
        steps.iter().find(provides).ok_or("no step of the plan brings it about on the robot")?;
    // A planner may ask for more proof than the default, and never for less.
    let evidence = effect.evidence.filter(|evidence| *evidence == Evidence::Physical);
    Ok(DesiredEffect { step: id_of(step).to_owned(), evidence })
}
