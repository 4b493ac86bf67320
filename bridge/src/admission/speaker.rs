//! Who is asking, and whether the cloud's gate lets them.

use serde::{Deserialize, Serialize};

use super::StepSpec;
use crate::contract::{Plan, SpeakerPolicy, StepRequest};

/// The source of a command.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum Speaker {
    /// There is no policy: the cloud speaks for itself.
    #[default]
    Cloud,
    /// `id` is absent for an unknown speaker, or for several.
    Person { id: Option<String>, passes_gate: bool },
}

pub(super) fn named_owner(plan: &Plan) -> Option<&str> {
    let of_session = || plan.session()?.workflow_owner_speaker_id.as_deref();
    plan.workflow_owner_speaker_id.as_deref().or_else(of_session)
}

/// Who would own a workflow that this plan starts: the one it names, or its first identified speaker.
pub fn owner_of(plan: &Plan) -> Option<String> {
    let steps = plan.device_task_requests.iter().chain(&plan.compensation);
    let of_message = steps.clone().next().is_none().then_some(None);
    let mut speakers = steps.map(Some).chain(of_message).map(|step| Speaker::of(plan, step));
    let first = || speakers.find_map(|speaker| speaker.id().map(str::to_owned));
    named_owner(plan).map(str::to_owned).or_else(first)
}

impl Speaker {
    /// Of a step, or of the message itself.
    pub fn of(plan: &Plan, step: Option<&StepRequest>) -> Self {
        let session = plan.session();
        let policy = (step.and_then(|it| it.speaker_policy.as_ref()))
            .or(plan.speaker_policy.as_ref())
            .or_else(|| session?.speaker_policy.as_ref());
        Self::new(policy, session.and_then(|it| it.last_speaker_id.as_deref()))
    }

    /// `last_speaker` is the session's, for a policy that names no one.
    pub fn new(policy: Option<&SpeakerPolicy>, last_speaker: Option<&str>) -> Self {
        let Some(policy) = policy else { return Self::Cloud };
        let is_identified =
            policy.speaker_state.as_deref().is_none_or(|state| state == "identified");
        Self::Person {
            id: policy
                .speaker_id
                .as_deref()
                .or(last_speaker)
                .filter(|_| is_identified)
                .map(str::to_owned),
            passes_gate: policy.authority_gate.as_deref() == Some("pass")
                && policy.side_effect_allowed != Some(false)
                && !policy.confirmation_required,
        }
    }

    pub fn id(&self) -> Option<&str> {
        match self {
            Self::Cloud => None,
            Self::Person { id, .. } => id.as_deref(),
        }
    }

    pub fn passes_gate(&self, require_policy: bool) -> bool {
        match self {
            Self::Cloud => !require_policy,
            Self::Person { passes_gate, .. } => *passes_gate,
        }
    }

    /// Anyone may make a safety stop, or a read that shows nothing personal.
    pub fn may_run(&self, spec: &StepSpec, require_policy: bool) -> bool {
        !spec.needs_authority() || self.passes_gate(require_policy)
    }
}
