//! What the user's planner and cloud steps are asked.

use std::collections::BTreeMap;

use a1_bridge::Deed;
use a1_bridge::contract::{
    DeviceSignal, Fields, ReasonCode, SpeakerContext, StepRequest, StepState, TaskEvent,
    WorkflowBrief,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Vocabulary;
use super::session::Line;
use crate::{Goal, GoalState};

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Question {
    /// Someone spoke.
    Turn(Box<PlannerRequest>),
    /// A workflow is held.
    Decision(Box<PlannerRequest>),
    /// The robot's situation has changed while a workflow runs.
    Signal(Box<PlannerRequest>),
    CloudStep(Box<CloudStep>),
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct PlannerRequest {
    pub device_id: String,
    pub now_ms: u64,
    pub utterance: Option<String>,
    pub speaker_context: Option<SpeakerContext>,
    /// The conversation before this, oldest first.
    pub history: Vec<Line>,
    pub event: Option<TaskEvent>,
    pub signal: Option<DeviceSignal>,
    pub device_context: Fields,
    /// As the robot tells them in a turn.
    pub workflows: Vec<WorkflowBrief>,
    /// What the cloud knows of those.
    pub goals: Vec<GoalBrief>,
    /// The one that `active_workflow` acts on, unless the answer names another.
    pub active_workflow_id: Option<String>,
    /// Set when the planner is asked a second time.
    pub refusal: Option<Refusal>,
    pub robot: Option<Vocabulary>,
}

/// Why an answer was not used.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Refusal {
    pub answer: String,
    pub reason_code: ReasonCode,
    pub detail: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct GoalBrief {
    cloud_workflow_id: String,
    utterance: Option<String>,
    state: GoalState,
    steps: Vec<TriedStep>,
    step_results: BTreeMap<String, Value>,
    replans_left: u32,
}

#[derive(Clone, Debug, Serialize)]
struct TriedStep {
    id: String,
    state: StepState,
    purpose: Option<String>,
    does: Vec<Value>,
}

impl GoalBrief {
    pub(super) fn of(goal: &Goal) -> Self {
        let view = goal.view();
        let does =
            |deed: &Deed| serde_json::json!({"capability": deed.capability, "target": deed.target});
        let steps = goal.steps().filter(|step| !step.compensation).map(|step| TriedStep {
            id: step.id.clone(),
            state: step.state(view.end.as_ref()),
            purpose: step.request.as_ref().and_then(|request| request.purpose.clone()),
            does: step.deeds.iter().map(does).collect(),
        });
        Self {
            steps: steps.collect(),
            cloud_workflow_id: view.workflow_id,
            utterance: view.utterance,
            state: view.state,
            step_results: view.step_results,
            replans_left: view.replan_budget.saturating_sub(view.replans_used),
        }
    }
}

/// A step for the user's code to run. Its result is a JSON object; a `say` in that is spoken.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CloudStep {
    #[serde(flatten)]
    pub request: StepRequest,
    #[serde(flatten)]
    pub notes: StepNotes,
    pub utterance: Option<String>,
    /// The results of the steps that it waits for, by id.
    pub inputs: BTreeMap<String, Value>,
}

/// What a planner said of a cloud step, and the robot is not told.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StepNotes {
    pub route: Option<String>,
    /// The planner's `params` and `token_text`.
    pub arguments: Fields,
    /// The purposes of the steps that run only if the result has `"proceed": true`.
    pub decides: Vec<String>,
}

pub(super) const PROCEED: &str = "proceed";

impl StepNotes {
    /// Whether the steps that wait for it may run. `None` if the result should say, and does not.
    pub(super) fn proceeds(&self, result: &Fields) -> Option<bool> {
        match result.get(PROCEED) {
            None | Some(Value::Null) => self.decides.is_empty().then_some(true),
            Some(given) => given.as_bool(),
        }
    }
}

impl CloudStep {
    pub(crate) fn new(
        request: &StepRequest,
        notes: Option<&StepNotes>,
        utterance: Option<&str>,
        results: &BTreeMap<String, Value>,
    ) -> Self {
        let input = |id: String| Some((id.clone(), results.get(&id)?.clone()));
        Self {
            request: request.clone(),
            notes: notes.cloned().unwrap_or_default(),
            utterance: utterance.map(str::to_owned),
            inputs: crate::step::waits_for(request).into_iter().filter_map(input).collect(),
        }
    }
}
