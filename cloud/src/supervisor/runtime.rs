//! Turns an answer into commands, for one speaker and the workflows that they may mean.

use a1_bridge::Deed;
use a1_bridge::contract::{
    CloudMessage, Control, Plan, ReasonCode, Rejection, SpeakerPolicy, StepRequest, WorkflowBrief,
    WorkflowState,
};
use serde_json::json;

use super::answer::{Answer, Verb, invalid, wire_step};
use super::draft::{Draft, id_of};
use super::{Experience, Spoken, Surroundings};
use crate::{Command, Decision, Goal, Intent};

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

    fn meant(&self, answer: &Answer, has_steps: bool) -> Result<Verb, Rejection> {
        let is_turn = self.utterance.is_some();
        let has_workflow = answer.workflow_id.is_some() || self.active_id.is_some();
        match answer.active_workflow {
            Verb::Keep if has_steps && !is_turn => Ok(Verb::Replan),
            Verb::Keep if !has_steps && is_turn && answer.say.trim().is_empty() => {
                Err(invalid("the answer has neither say nor steps"))
            }
            Verb::Cancel | Verb::Pause if has_steps && !is_turn => {
                Err(invalid("steps: to do something else instead, say active_workflow \"replan\""))
            }
            Verb::Resume | Verb::Retry if has_steps => {
                Err(invalid("steps: a resume or a retry takes none"))
            }
            Verb::Replan if !has_steps && has_workflow && is_turn => Ok(Verb::Cancel),
            Verb::Replan | Verb::Extend if !has_steps => {
                Err(invalid("steps: a replan or an extension needs some"))
            }
            // The workflow has ended meanwhile, and the user still wants the steps.
            Verb::Replan | Verb::Extend if !has_workflow => Ok(Verb::Keep),
            verb => Ok(verb),
        }
    }

    /// What a person's wish takes, as the workflow stands.
    fn fitted(&self, verb: Verb, target: Option<&str>) -> Result<Verb, Rejection> {
        let brief = self.workflows.iter().find(|it| Some(it.cloud_workflow_id.as_str()) == target);
        let Some(WorkflowBrief { state, reason_code, .. }) = brief else { return Ok(verb) };
        let is_resumable = matches!(reason_code, Some(it) if [ReasonCode::INTERRUPTED, ReasonCode::SAFETY_STOP].contains(it));
        match (verb, state) {
            (Verb::Retry, WorkflowState::Paused) => Ok(Verb::Resume),
            // A replan would stay paused, and a resume after a refused one would run the old steps.
            (Verb::Replan, WorkflowState::Paused) => Ok(Verb::Cancel),
            (Verb::Resume, WorkflowState::Held) if !is_resumable && !self.is_paused(target) => {
                Err(invalid(
                    "active_workflow: a resume does not lift this hold; say \"retry\" or \"replan\"",
                ))
            }
            (Verb::Extend, WorkflowState::Held) => Err(invalid(
                "active_workflow: it is held, so an extension would not start; say \"replan\"",
            )),
            _ => Ok(verb),
        }
    }

    /// What a person has stopped, and what may have run already, only a person sets going again.
    fn allowed_unasked(&self, verb: Verb) -> Result<Verb, Rejection> {
        let hold = self.hold_to_decide();
        let needs_person =
            [ReasonCode::SAFETY_STOP, ReasonCode::INTERRUPTED, ReasonCode::OUTCOME_UNKNOWN];
        let is_allowed = match verb {
            Verb::Keep => true,
            // A stranger has halted a patrol. A cancel would disarm it in its owner's name.
            _ if hold == Some(ReasonCode::SAFETY_STOP) => false,
            Verb::Stop | Verb::Cancel | Verb::Pause => true,
            Verb::Resume => false,
            Verb::Retry | Verb::Replan | Verb::Extend => {
                !self.is_paused(self.active_id.as_deref())
                    && !self.may_have_run_a_step()
                    && hold.is_none_or(|it| !needs_person.contains(&it))
            }
        };
        let detail = "active_workflow: only the user may decide that; tell them why, and ask";
        is_allowed.then_some(verb).ok_or_else(|| invalid(detail))
    }

    /// Absent in a turn.
    fn hold_to_decide(&self) -> Option<ReasonCode> {
        match self
            .goal(self.active_id.as_deref())
            .filter(|_| self.utterance.is_none())?
            .decision()?
        {
            Decision::Event(event) => event.reason_code,
            Decision::Signal(_) => None,
        }
    }

    /// A newer hold of another step may hide that.
    fn may_have_run_a_step(&self) -> bool {
        let steps = self.goal(self.active_id.as_deref()).into_iter().flat_map(Goal::steps);
        let mut latest = steps.filter(|step| !step.replanned).flat_map(|step| &step.latest);
        latest.any(|event| event.reason_code == Some(ReasonCode::OUTCOME_UNKNOWN))
    }

    fn is_paused(&self, workflow_id: Option<&str>) -> bool {
        self.goal(workflow_id).is_some_and(|goal| goal.view().paused)
    }

    fn target(&self, answer: &Answer) -> Result<Option<String>, Rejection> {
        if answer.active_workflow == Verb::Keep {
            return Ok(None);
        }
        let is_known = |id: &&String| {
            self.active_id.as_ref() == Some(id)
                || self.workflows.iter().any(|it| it.cloud_workflow_id == **id)
        };
        let id = answer.workflow_id.as_ref().or(self.active_id.as_ref()).filter(is_known);
        let unknown = || {
            Rejection::new(
                ReasonCode::UNKNOWN_WORKFLOW,
                "active_workflow: no such workflow is running",
            )
        };
        let id = id.ok_or_else(unknown)?;
        // Who may stop what is the robot's to judge.
        let speaker = self.policy.as_ref().and_then(|policy| policy.speaker_id.as_deref());
        let is_stop = matches!(answer.active_workflow, Verb::Cancel | Verb::Pause);
        if !is_stop && self.owner_of(id).is_some_and(|owner| Some(owner) != speaker) {
            return Err(Rejection::new(
                ReasonCode::OWNER_MISMATCH,
                "active_workflow: another speaker owns it",
            ));
        }
        Ok(Some(id.clone()))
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
