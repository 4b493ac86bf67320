//! Turns an answer into commands, for one speaker and the workflows that they may mean.

mod verb;

use a1_bridge::Deed;
use a1_bridge::contract::{
    CloudMessage, Control, Plan, ReasonCode, Rejection, SpeakerPolicy, StepRequest, WorkflowBrief,
};
use serde_json::json;

use super::answer::{Answer, Verb, invalid};
use super::draft::{Draft, id_of};
use super::route::wire_step;
use super::{Experience, Spoken, Surroundings};
use crate::{Command, Goal, Intent};

pub(super) struct Runtime {
    pub robot: Surroundings,
    pub policy: Option<SpeakerPolicy>,
    pub workflows: Vec<WorkflowBrief>,
    pub goals: Vec<Goal>,
    pub active_id: Option<String>,
    /// Absent for a hold or a signal. Then an answer can change that one workflow, and start no other.
    pub utterance: Option<String>,
    /// Part of each id that it makes.
    pub name: String,
    pub now_ms: u64,
}

/// An answer that has passed, and may still have cloud steps to run.
pub(super) struct Accepted {
    pub answer: Answer,
    pub draft: Draft,
    /// What `active_workflow` acts on.
    pub target: Option<String>,
}

/// What is left for the robot.
#[derive(Default)]
pub(super) struct Dispatch {
    pub commands: Vec<Command>,
    pub experience: Experience,
}

impl Runtime {
    /// Judges the whole plan, before any cloud step is paid for.
    pub fn accept(&self, text: &str) -> Result<Accepted, Rejection> {
        let mut answer = Answer::read(text)?;
        let mut draft = Draft::read(&answer.steps, &self.robot.catalog)?;
        if !answer.say.trim().is_empty() {
            draft.drop_plain_answers();
        }
        if !draft.notes.is_empty() && !self.robot.rules.runs_cloud_steps {
            let detail = "route: this cloud runs no step of its own; answer in say";
            return Err(Rejection::new(ReasonCode::UNKNOWN_CAPABILITY, detail));
        }
        let has_steps = !draft.steps.is_empty();
        answer.active_workflow = self.meant(&answer, has_steps)?;
        let target = self.target(&answer)?;
        answer.active_workflow = match &self.utterance {
            Some(_) => self.fitted(answer.active_workflow, target.as_deref())?,
            None => self.allowed_unasked(answer.active_workflow)?,
        };
        if answer.active_workflow == Verb::Retry {
            draft =
                Draft::of(self.goal(target.as_deref()).map(Goal::remainder).unwrap_or_default());
            draft.steps.iter_mut().for_each(|step| step.speaker_policy = None);
            if draft.steps.is_empty() {
                return Err(invalid("active_workflow: nothing is left to retry"));
            }
        }
        let deeds = draft.steps.iter().flat_map(|it| Deed::of_step(it, &self.robot.catalog, &[]));
        let starts = answer.active_workflow == Verb::Resume
            || deeds.into_iter().any(|deed| !deed.is_stop && !deed.is_cloud_step());
        if starts && answer.expect_reply {
            return Err(invalid(
                "expect_reply: ask, or act; the robot would not wait for the answer",
            ));
        }
        let accepted = Accepted { answer, draft, target };
        self.check(&self.plan(&accepted, accepted.draft.steps.clone()))?;
        Ok(accepted)
    }

    /// Once the cloud steps have run.
    pub fn dispatch(&self, accepted: &Accepted) -> Result<Dispatch, Rejection> {
        let mut commands: Vec<_> = self
            .control(accepted.answer.active_workflow, accepted.target.as_deref())
            .into_iter()
            .collect();
        let (steps, step_results) = accepted.draft.for_robot()?;
        let experience = Experience::admit(&accepted.answer.desired_effects, &steps, &self.robot);
        if !steps.is_empty() {
            let mut plan = Plan { step_results, ..self.plan(accepted, steps) };
            self.check(&plan)?;
            let mut intent = Intent::default();
            if accepted.answer.active_workflow != Verb::Retry {
                intent.utterance.clone_from(&self.utterance);
            }
            // The Supervisor may change the steps, and only the user what they are for.
            if let (Experience::Activated { effects }, Some(_)) = (&experience, &intent.utterance) {
                intent.desired_effects = Some(effects.clone());
                plan.experience_id = Some(format!("exp_{}", self.name));
            }
            let spoken = Spoken {
                speaker_policy: self.policy.clone(),
                cloud_steps: accepted.draft.notes.clone(),
            };
            commands.extend(self.command(
                CloudMessage::DeviceTaskRequests(plan.into()),
                intent,
                Some(spoken),
            ));
        }
        Ok(Dispatch { commands, experience })
    }

    /// The cancel, the pause and the safety stops in any answer, even one that is refused or late.
    pub fn stops_in(&self, text: &str) -> Vec<Command> {
        if self.hold_to_decide() == Some(ReasonCode::SAFETY_STOP) {
            return Vec::new();
        }
        let answer = Answer::salvage(text);
        let target = self.target(&answer).unwrap_or(None).or(self.active_id.clone());
        let verb = Some(answer.active_workflow).filter(|verb| *verb != Verb::Resume);
        let control = verb.and_then(|verb| self.control(verb, target.as_deref()));

        let as_written =
            |(place, step)| wire_step(place, step).map_or_else(|_| Clone::clone(step), |it| it.0);
        let steps: Vec<_> = answer.steps.iter().enumerate().map(as_written).collect();
        let message = json!({"device_task_requests": steps}).to_string();
        let stops = a1_bridge::safety_stops_in(&message, &self.robot.catalog).and_then(|steps| {
            let plan = Plan {
                cloud_workflow_id: Some(format!("stop_{}", self.name)),
                device_task_requests: Draft::stripped(steps),
                speaker_policy: self.policy.clone(),
                ..Plan::default()
            };
            self.command(CloudMessage::DeviceTaskRequests(plan.into()), Intent::default(), None)
        });
        stops.into_iter().chain(control).collect()
    }

    pub fn owner_of(&self, workflow_id: &str) -> Option<&str> {
        let brief = self.workflows.iter().find(|it| it.cloud_workflow_id == workflow_id)?;
        brief.workflow_owner_speaker_id.as_deref()
    }

    fn goal(&self, workflow_id: Option<&str>) -> Option<&Goal> {
        self.goals.iter().find(|goal| Some(goal.workflow_id()) == workflow_id)
    }

    fn plan(&self, accepted: &Accepted, steps: Vec<StepRequest>) -> Plan {
        let verb = accepted.answer.active_workflow;
        let replan = matches!(verb, Verb::Replan | Verb::Retry);
        let amended = accepted.target.clone().filter(|_| replan || verb == Verb::Extend);
        Plan {
            cloud_workflow_id: amended.or_else(|| Some(format!("wf_{}", self.name))),
            device_task_requests: steps,
            plan_id: Some(format!("plan_{}", self.name)),
            speaker_policy: self.policy.clone(),
            replan,
            ..Plan::default()
        }
    }

    /// The bridge's own admission, and what this robot offers.
    fn check(&self, plan: &Plan) -> Result<(), Rejection> {
        let Surroundings { catalog, rooms, .. } = &self.robot;
        if plan.device_task_requests.is_empty() {
            return Ok(());
        }
        match self.goal(plan.workflow_id()) {
            Some(goal) => {
                let change = goal.view().preview(plan, catalog, rooms.as_deref(), self.now_ms)?;
                let adds = change.is_some_and(|change| change.added_steps > 0);
                adds.then_some(()).ok_or_else(|| {
                    invalid("steps: the workflow has had these; give them new ids")
                })?;
            }
            None => drop(a1_bridge::preview(&json!(plan).to_string(), catalog, rooms.as_deref())?),
        }
        for step in &plan.device_task_requests {
            let is_lacking = |deed: &Deed| {
                !deed.is_cloud_step() && !deed.is_stop && !self.robot.has(&deed.capability)
            };
            if let Some(deed) = Deed::of_step(step, catalog, &[]).into_iter().find(is_lacking) {
                let detail = format!("capability: this robot does not offer {}", deed.capability);
                return Err(
                    Rejection::new(ReasonCode::UNKNOWN_CAPABILITY, detail).at_step(id_of(step))
                );
            }
        }
        Ok(())
    }

    fn control(&self, verb: Verb, target: Option<&str>) -> Option<Command> {
        let kind = match verb {
            Verb::Cancel => CloudMessage::CancelWorkflow,
            Verb::Pause => CloudMessage::PauseWorkflow,
            Verb::Resume => CloudMessage::ResumeWorkflow,
            Verb::Keep | Verb::Stop | Verb::Retry | Verb::Replan | Verb::Extend => return None,
        };
        let (cloud_workflow_id, speaker_policy) = (target?.to_owned(), self.policy.clone());
        self.command(
            kind(Control { cloud_workflow_id, speaker_policy, ..Control::default() }),
            Intent::default(),
            None,
        )
    }

    fn command(
        &self,
        message: CloudMessage,
        intent: Intent,
        spoken: Option<Spoken>,
    ) -> Option<Command> {
        let rooms = self.robot.rooms.as_deref().unwrap_or_default();
        Some(Command { spoken, ..Command::new(message, intent, &self.robot.catalog, rooms).ok()? })
    }
}
