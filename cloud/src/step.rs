//! What the cloud knows of one step.

use a1_bridge::Deed;
use a1_bridge::contract::{
    Condition, EventName, Evidence, Plan, ReasonCode, StepRequest, StepState, TaskEvent,
};
use serde::{Deserialize, Serialize};

/// A step of a goal. Its state is that of its event with the highest `seq`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Step {
    pub id: String,
    pub plan_id: Option<String>,
    /// Absent for a step that is known from the robot's word alone.
    pub request: Option<StepRequest>,
    pub deeds: Vec<Deed>,
    pub compensation: bool,
    /// A replan was accepted before the step was known to have completed.
    pub replanned: bool,
    /// Once retired it is no desired effect: a replan added it, or the user asked for something else.
    pub dispensable: bool,
    /// It is wanted only if `desired_effects` names it.
    pub incidental: bool,
    /// The cloud ran it, and gave the result.
    pub given: bool,
    /// From the last `status`, which also tells of the waits that have no event.
    pub polled: Option<StepState>,
    pub latest: Option<TaskEvent>,
    /// The newest of its events that asked for a decision.
    pub asked: Option<TaskEvent>,
    pub opened_by: Option<String>,
}

/// A step, to show.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepView {
    pub id: String,
    pub state: StepState,
    pub request: Option<StepRequest>,
    pub waits_for: Vec<String>,
    pub opened_by: Option<String>,
    pub method: Option<String>,
    /// How far it has come: a declared stage, or the step inside a native workflow.
    pub stage: Option<String>,
    pub evidence: Option<Evidence>,
    pub reason_code: Option<ReasonCode>,
    pub retired: bool,
    pub compensation: bool,
}

impl StepView {
    /// A plan's steps, then its compensation, before the robot has said anything of them.
    pub fn of_plan(plan: &Plan) -> Vec<Self> {
        let main = plan.device_task_requests.iter().map(|step| Step::planned(step, false));
        let compensation = plan.compensation.iter().map(|step| Step::planned(step, true));
        main.chain(compensation).map(|step| step.view(None)).collect()
    }
}

impl Step {
    pub fn planned(request: &StepRequest, compensation: bool) -> Self {
        let (id, plan_id) = (request.id().unwrap_or_default().to_owned(), request.plan_id.clone());
        Self { id, plan_id, request: Some(request.clone()), compensation, ..Self::default() }
    }

    pub fn is_same_try(&self, other: &Self) -> bool {
        self.id == other.id && self.plan_id == other.plan_id
    }

    /// The cloud's word proves only what the cloud did.
    pub fn evidence(&self) -> Option<Evidence> {
        let is_given = self.given && self.deeds.iter().all(Deed::is_cloud_step);
        let completed = self.latest.as_ref().filter(|event| event.name == EventName::Completed);
        completed.and_then(|event| event.evidence).or(is_given.then_some(Evidence::Reported))
    }

    pub fn event(&mut self, event: &TaskEvent) {
        self.compensation |= event.compensation;
        if event.opened_by.is_some() {
            self.opened_by.clone_from(&event.opened_by);
        }
        if event.requires_cloud_decision && self.asked.as_ref().is_none_or(|it| it.seq < event.seq)
        {
            self.asked = Some(event.clone());
        }
        // An activity ends after its step has, and changes nothing about how the step ended.
        let is_about_step = event.name != EventName::ActivityEnded;
        if is_about_step && self.latest.as_ref().is_none_or(|latest| latest.seq < event.seq) {
            self.latest = Some(event.clone());
        }
    }

    /// `end` is the workflow's last event, which covers steps that had none of their own.
    pub fn state(&self, end: Option<&TaskEvent>) -> StepState {
        let own = self.latest.as_ref().map(|event| state_after(event.name));
        let listed = end.and_then(|end| end.steps.as_ref()).and_then(|steps| {
            steps.iter().find(|step| step.cloud_step_id == self.id).map(|step| step.state)
        });
        match own {
            Some(state) if state.is_final() => state,
            _ if self.given => StepState::Completed,
            _ if self.replanned => StepState::Cancelled,
            _ => listed.or(own).or(self.polled).unwrap_or_default(),
        }
    }

    pub fn is_retired(&self) -> bool {
        self.replanned && self.state(None) != StepState::Completed
    }

    pub fn view(&self, end: Option<&TaskEvent>) -> StepView {
        let latest = self.latest.as_ref();
        StepView {
            id: self.id.clone(),
            state: self.state(end),
            request: self.request.clone(),
            waits_for: self.request.as_ref().map(waits_for).unwrap_or_default(),
            opened_by: self.opened_by.clone(),
            method: latest.and_then(|event| event.task_method.clone()),
            stage: latest.and_then(|event| event.stage.clone().or(event.step_id.clone())),
            evidence: self.evidence(),
            reason_code: latest.and_then(|event| event.reason_code.clone()),
            retired: self.is_retired(),
            compensation: self.compensation,
        }
    }
}

fn state_after(event: EventName) -> StepState {
    match event {
        EventName::Paused => StepState::Paused,
        EventName::Blocked => StepState::Blocked,
        EventName::Completed => StepState::Completed,
        EventName::Failed => StepState::Failed,
        EventName::Cancelled => StepState::Cancelled,
        EventName::Skipped => StepState::Skipped,
        _ => StepState::Running,
    }
}

pub(crate) fn waits_for(request: &StepRequest) -> Vec<String> {
    let named = [&request.after_step, &request.input_from];
    let mut ids: Vec<&str> =
        request.depends_on.iter().chain(named.into_iter().flatten()).map(String::as_str).collect();
    ids.extend(fields_read(request).into_iter().map(|(step, _)| step));
    ids.extend(paths_read(request).into_iter().map(|(step, _)| step));
    ids.sort_unstable();
    ids.dedup();
    ids.into_iter().map(str::to_owned).collect()
}

/// The results' fields that its parameters and its condition read, each with its step.
pub(crate) fn fields_read(request: &StepRequest) -> Vec<(&str, &str)> {
    let inputs = request.params.values().filter_map(|it| it["from"].as_str()?.rsplit_once('.'));
    let tested = paths_read(request).into_iter().filter_map(|(step, field)| Some((step, field?)));
    inputs.chain(tested).collect()
}

/// The steps that its condition reads, each with the field of the result, if it reads one.
pub(crate) fn paths_read(request: &StepRequest) -> Vec<(&str, Option<&str>)> {
    let mut read: Vec<_> = request.step_completed.iter().map(|id| (id.as_str(), None)).collect();
    let mut conditions: Vec<&Condition> = request.condition.iter().collect();
    while let Some(condition) = conditions.pop() {
        read.extend(condition.step_completed.as_deref().map(|id| (id, None)));
        let path =
            condition.path.as_deref().and_then(|it| it.strip_prefix("steps.")?.rsplit_once('.'));
        read.extend(path.map(|(id, field)| (id, Some(field))));
        conditions.extend(condition.all.iter().chain(&condition.any).flatten());
        conditions.extend(condition.not.as_deref());
    }
    read
}
