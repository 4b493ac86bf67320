//! One workflow on one robot.

use a1_bridge::contract::{Plan, StepState};
use a1_cloud::{GoalState, StepView, Supervised};
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub supervised: Supervised,
    pub began_at_ms: u64,
    /// When the console last saw it close.
    pub ended_at_ms: Option<u64>,
    pub origin: Origin,
}

/// How a run came to be.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Origin {
    /// `file` is the first plan as it was written, with the speaker that was chosen.
    Plan { file: Value, owner: Owner },
    /// The Stop button.
    Stop,
    /// The robot spoke of it, and this console has no plan for it.
    Elsewhere,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Owner {
    Cloud,
    Unidentified,
    Speaker(String),
}

/// A run in a list.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunSummary {
    pub id: String,
    pub state: GoalState,
    pub utterance: Option<String>,
    /// Absent if it began elsewhere.
    pub owner: Option<Owner>,
    pub began_at_ms: u64,
    pub ended_at_ms: Option<u64>,
    pub is_stop: bool,
    /// The workflow goes on, or a command has no receipt.
    pub is_open: bool,
    /// Nothing of it runs until a set time.
    pub is_scheduled: bool,
}

impl Origin {
    pub fn of(plan: &Plan, file: Value) -> Self {
        let has_policy = plan.speaker_policy.is_some()
            || plan.session().is_some_and(|session| session.speaker_policy.is_some())
            || plan.device_task_requests.iter().any(|step| step.speaker_policy.is_some());
        let unowned = if has_policy { Owner::Unidentified } else { Owner::Cloud };
        Self::Plan { file, owner: a1_bridge::owner_of(plan).map_or(unowned, Owner::Speaker) }
    }
}

impl Run {
    /// A person decides about any goal that is not a planner's, so only those have jobs.
    pub fn due_at_ms(&self) -> Option<u64> {
        let Supervised { goal, .. } = &self.supervised;
        if goal.is_spoken() { self.supervised.due_at_ms() } else { goal.due_at_ms() }
    }

    pub fn summary(&self) -> RunSummary {
        let goal = self.supervised.goal.view();
        let (owner, first_words) = match &self.origin {
            Origin::Plan { file, owner } => (Some(owner.clone()), file["utterance"].as_str()),
            Origin::Stop => (Some(Owner::Cloud), None),
            Origin::Elsewhere => (None, None),
        };
        let awaits_its_time = |step: &StepView| {
            let has_a_time = step.request.as_ref().is_some_and(|it| it.run_at_ms.is_some());
            has_a_time && !step.state.is_final() && step.state != StepState::Running
        };
        RunSummary {
            id: goal.workflow_id,
            state: goal.state,
            utterance: goal.utterance.or(first_words.map(str::to_owned)),
            owner,
            began_at_ms: self.began_at_ms,
            ended_at_ms: self.ended_at_ms,
            is_stop: matches!(self.origin, Origin::Stop),
            is_open: self.supervised.goal.is_open(),
            is_scheduled: goal.state == GoalState::WaitingEvent
                && goal.steps.iter().any(awaits_its_time),
        }
    }
}
