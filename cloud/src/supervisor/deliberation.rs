//! One round of thinking, from its occasion to a reply. Whoever drives it makes the calls:
//!
//! ```text
//! loop {
//!     match deliberation.advance() {
//!         Next::Ask(question) => deliberation.hear(call(question), latency_ms),
//!         Next::Stop(commands) => send each at once, with Goal::send,
//!         Next::Conclude(conclusion) => give each command to Goal::send_in_reply, store, and reply,
//!     }
//! }
//! ```

use std::hash::{DefaultHasher, Hash, Hasher};
use std::mem;

use a1_bridge::contract::{ReasonCode, Rejection, Reply, SpokenTurn, excerpt};
use serde_json::json;

use super::answer::{self, Verb};
use super::draft::id_of;
use super::question::{GoalBrief, PlannerRequest, Refusal};
use super::runtime::{Accepted, Dispatch, Runtime};
use super::session::{Role, Session, policy_for};
use super::{CALL_BUDGET, Call, CloudStep, Conclusion, Question, Surroundings, Trace, Vocabulary};
use crate::{Command, Decision, Goal};

/// Of the robot's patience, this is left for storing and sending the reply.
const LONGEST_MARGIN_MS: u64 = 2_000;
/// Within a job's lease.
const DECISION_MS: u64 = 20_000;
const KEPT_ANSWER_BYTES: usize = 16 * 1024;
const SAY_BYTES: usize = 4_000;

const ACKNOWLEDGEMENT: &str = "네, 알겠어요.";
const STOPPING: &str = "하던 일은 멈출게요.";
const PLANNER_DOWN: &str = "지금은 요청을 처리할 수 없어요. 잠시 후에 다시 말씀해 주세요.";
const TOO_SLOW: &str = "생각하는 데 너무 오래 걸려서 시작하지 않았어요. 다시 한번 말씀해 주세요.";
const LOOKUP_FAILED: &str = "필요한 정보를 확인하지 못했어요. 잠시 후에 다시 말씀해 주세요.";
pub(super) const CONDITION_UNMET: &str = "조건이 맞지 않는 일은 하지 않았어요.";

pub struct Deliberation {
    runtime: Runtime,
    request: PlannerRequest,
    turn_id: Option<String>,
    session: Session,
    planner_calls_left: u32,
    patience_ms: u64,
    stage: Stage,
    /// They go ahead of everything else.
    stops: Vec<Command>,
    stops_sent: Vec<Command>,
    calls: Vec<Call>,
}

enum Stage {
    Planning,
    Running(Box<Accepted>),
    /// With what to say. Nothing starts.
    GaveUp(String),
}

pub enum Next {
    Ask(Question),
    /// Send them now, as ordinary commands.
    Stop(Vec<Command>),
    Conclude(Box<Conclusion>),
}

impl Deliberation {
    /// The workflows whose goals [`Self::of_turn`] should be given.
    pub fn workflow_ids(turn: &SpokenTurn) -> Vec<&str> {
        let mut ids: Vec<_> =
            turn.voice_context.workflows.iter().map(|it| it.cloud_workflow_id.as_str()).collect();
        let active =
            turn.session_state.as_ref().and_then(|state| state["active_workflow_id"].as_str());
        ids.extend(active.filter(|id| !ids.contains(id)));
        ids
    }

    pub fn of_turn(
        turn: &SpokenTurn,
        robot: Surroundings,
        mut goals: Vec<Goal>,
        now_ms: u64,
    ) -> Self {
        let robot = robot.with(None, Some(&turn.voice_context.device_context));
        let (speaker, workflows) = (turn.speaker_context.as_ref(), &turn.voice_context.workflows);
        let policy = policy_for(speaker, robot.rules.allows_guests);
        let mut session =
            Session::resume(turn.session_state.as_ref(), policy.speaker_id.as_deref(), now_ms);
        let is_listed = |id: &str| workflows.iter().any(|it| it.cloud_workflow_id == id);
        goals.retain(|goal| is_listed(goal.workflow_id()) || !goal.state().is_final());
        let goes_on =
            |id: &String| is_listed(id) || goals.iter().any(|goal| goal.workflow_id() == id);
        let newest = workflows.last().map(|workflow| workflow.cloud_workflow_id.clone());
        let active_id = session.active_workflow_id.take().filter(goes_on).or(newest);
        let request = PlannerRequest {
            utterance: Some(turn.utterance.clone()),
            speaker_context: speaker.cloned(),
            history: session.history.clone(),
            workflows: workflows.clone(),
            ..PlannerRequest::default()
        };
        session.note(Role::User, &turn.utterance, now_ms);
        let runtime = Runtime {
            robot,
            policy: Some(policy),
            workflows: workflows.clone(),
            goals,
            active_id,
            utterance: request.utterance.clone(),
            name: turn.turn_id.clone(),
            now_ms,
        };
        let timeout_ms = turn.timeout_ms.unwrap_or(SpokenTurn::DEFAULT_TIMEOUT_MS);
        Self {
            turn_id: Some(turn.turn_id.clone()),
            patience_ms: timeout_ms - (timeout_ms / 5).min(LONGEST_MARGIN_MS),
            ..Self::new(runtime, request, session, CALL_BUDGET)
        }
    }

    /// For a goal's open decision. `None` if it has none, or no planner's plan is in it.
    pub fn of_decision(goal: &Goal, robot: Surroundings, now_ms: u64) -> Option<Self> {
        let (policy, view) = (goal.spoken()?.speaker_policy.clone(), goal.view());
        let mut request = PlannerRequest::default();
        match view.decision? {
            Decision::Event(event) => request.event = Some(*event),
            Decision::Signal(_) => request.signal = goal.signal().cloned(),
        }
        let budget = if request.event.is_some() { CALL_BUDGET } else { CALL_BUDGET / 2 };
        let last_speaker_id = policy.as_ref().and_then(|policy| policy.speaker_id.clone());
        let mut session = Session { last_speaker_id, ..Session::default() };
        view.utterance.iter().for_each(|utterance| session.note(Role::User, utterance, now_ms));
        request.history.clone_from(&session.history);
        let runtime = Runtime {
            robot,
            policy,
            workflows: Vec::new(),
            goals: vec![goal.clone()],
            active_id: Some(view.workflow_id.clone()),
            utterance: None,
            name: digest(&(&view.workflow_id, now_ms)),
            now_ms,
        };
        Some(Self::new(runtime, request, session, budget.saturating_sub(view.planner_calls)))
    }

    fn new(runtime: Runtime, request: PlannerRequest, session: Session, budget: u32) -> Self {
        let request = PlannerRequest {
            device_id: runtime.robot.device_id.clone(),
            now_ms: runtime.now_ms,
            device_context: runtime.robot.context.clone(),
            goals: runtime.goals.iter().map(GoalBrief::of).collect(),
            active_workflow_id: runtime.active_id.clone(),
            ..request
        };
        Self {
            runtime,
            request,
            turn_id: None,
            session,
            // A refused answer goes back once.
            planner_calls_left: budget.min(2),
            patience_ms: DECISION_MS,
            stage: if budget > 0 { Stage::Planning } else { Stage::GaveUp(String::new()) },
            stops: Vec::new(),
            stops_sent: Vec::new(),
            calls: Vec::new(),
        }
    }

    /// How long all its calls together may take.
    pub fn patience_ms(&self) -> u64 {
        self.patience_ms
    }

    /// Stamp its commands with this, so that what a person says meanwhile outranks them.
    pub fn began_at_ms(&self) -> u64 {
        self.runtime.now_ms
    }

    pub fn advance(&mut self) -> Next {
        if !self.stops.is_empty() {
            self.stops_sent.clone_from(&self.stops);
            return Next::Stop(mem::take(&mut self.stops));
        }
        let accepted = match &self.stage {
            Stage::Planning => {
                let robot = Some(Vocabulary::of(&self.runtime.robot));
                return Next::Ask(self.question(PlannerRequest { robot, ..self.request.clone() }));
            }
            Stage::GaveUp(why) if self.turn_id.is_some() && !self.stops_sent.is_empty() => {
                // The robot may refuse a cancel or a pause. If that is in the reply too, it says so.
                let mut commands = self.stops_sent.clone();
                commands.retain(|stop| stop.plan().is_none());
                let dispatch = Dispatch { commands, ..Dispatch::default() };
                return self.conclude(format!("{STOPPING} {why}"), false, dispatch);
            }
            Stage::GaveUp(why) => {
                return self.conclude(self.apology(why), false, Dispatch::default());
            }
            Stage::Running(accepted) => accepted,
        };
        if let Some(step) = self.cloud_step() {
            return Next::Ask(Question::CloudStep(Box::new(step)));
        }
        match (self.runtime.dispatch(accepted), self.words(accepted)) {
            (Ok(dispatch), Some(say)) => self.conclude(say, accepted.answer.expect_reply, dispatch),
            (Ok(_), None) => {
                self.stage = Stage::GaveUp(LOOKUP_FAILED.to_owned());
                self.advance()
            }
            (Err(rejection), _) => {
                self.refuse(&rejection);
                self.advance()
            }
        }
    }

    /// What the last question brought: JSON text, or why there is none.
    pub fn hear(&mut self, outcome: Result<&str, &str>, latency_ms: u64) {
        let step = self.cloud_step().map(|step| id_of(&step.request).to_owned());
        let (text, usage) = outcome.map(answer::unwrap).unwrap_or_default();
        let answer = outcome.is_ok().then(|| excerpt(&text, KEPT_ANSWER_BYTES));
        let problem = outcome.err().map(str::to_owned);
        self.calls.push(Call { step: step.clone(), answer, problem, usage, latency_ms });
        match (&mut self.stage, step, outcome) {
            (Stage::Planning, _, Ok(_)) => self.hear_planner(&text),
            (Stage::Running(accepted), Some(id), Ok(_)) => {
                let taken = answer::object(&text)
                    .and_then(|result| accepted.draft.take_result(&id, result));
                if let Err(rejection) = taken {
                    if let Some(call) = self.calls.last_mut() {
                        call.problem = Some(rejection.to_string());
                    }
                    self.stage = Stage::GaveUp(LOOKUP_FAILED.to_owned());
                }
            }
            (Stage::Running(_), ..) => self.stage = Stage::GaveUp(LOOKUP_FAILED.to_owned()),
            _ => self.stage = Stage::GaveUp(PLANNER_DOWN.to_owned()),
        }
    }

    /// The last question was not answered within [`Self::patience_ms`].
    pub fn time_out(&mut self, latency_ms: u64) {
        self.hear(Err("no answer in time"), latency_ms);
        self.stage = Stage::GaveUp(TOO_SLOW.to_owned());
    }

    /// For a planner's answer that came after the time-out: it starts nothing, but its stops stop.
    pub fn stops_in(&self, late_answer: &str) -> Vec<Command> {
        self.runtime.stops_in(&answer::unwrap(late_answer).0)
    }

    fn hear_planner(&mut self, text: &str) {
        self.planner_calls_left -= 1;
        match self.runtime.accept(text) {
            Ok(accepted) => self.stage = Stage::Running(Box::new(accepted)),
            Err(rejection) => self.refuse(&rejection),
        }
        // A stop waits neither for a cloud step nor for a better plan.
        if !matches!(self.stage, Stage::Running(_)) || self.cloud_step().is_some() {
            self.stops = self.runtime.stops_in(text);
        }
    }

    fn refuse(&mut self, rejection: &Rejection) {
        let Some(call) = self.calls.iter_mut().rfind(|call| call.step.is_none()) else { return };
        call.problem = Some(rejection.to_string());
        let (reason_code, detail) = (rejection.code.clone(), rejection.detail.to_string());
        let answer = call.answer.clone().unwrap_or_default();
        self.request.refusal = Some(Refusal { answer, reason_code, detail });
        self.stage = match self.planner_calls_left {
            0 if rejection.code == ReasonCode::INVALID_MESSAGE => {
                Stage::GaveUp(PLANNER_DOWN.to_owned())
            }
            0 => Stage::GaveUp(
                a1_bridge::explain_rejection(rejection, &self.runtime.robot.catalog).user_message,
            ),
            _ => Stage::Planning,
        };
    }

    fn cloud_step(&self) -> Option<CloudStep> {
        let Stage::Running(accepted) = &self.stage else { return None };
        accepted.draft.next_cloud_step(self.runtime.utterance.as_deref())
    }

    fn question(&self, request: PlannerRequest) -> Question {
        match (&request.event, &request.signal) {
            (Some(_), _) => Question::Decision(Box::new(request)),
            (_, Some(_)) => Question::Signal(Box::new(request)),
            _ => Question::Turn(Box::new(request)),
        }
    }

    /// Nobody has asked anything during a hold, so the hold itself is what there is to tell.
    fn apology(&self, why: &str) -> String {
        let of_hold = self.request.event.as_ref().and_then(|event| event.failure_reason.as_ref());
        match self.turn_id {
            Some(_) => why.to_owned(),
            None => of_hold.map(|reason| reason.user_message.clone()).unwrap_or_default(),
        }
    }

    /// `None` if a turn's cloud steps have left nothing to say or do.
    fn words(&self, Accepted { answer, draft, .. }: &Accepted) -> Option<String> {
        // The planner's words may announce a step that was then ruled out.
        let parts = match draft.is_cut_short {
            true => [draft.say.as_deref(), Some(CONDITION_UNMET)],
            false => [Some(answer.say.as_str()), draft.say.as_deref()],
        };
        let parts: Vec<_> =
            parts.into_iter().flatten().map(str::trim).filter(|it| !it.is_empty()).collect();
        let acts = !draft.steps.is_empty() || answer.active_workflow != Verb::Keep;
        match parts.is_empty() {
            false => Some(excerpt(&parts.join(" "), SAY_BYTES)),
            true if self.turn_id.is_none() => {
                Some(if acts { String::new() } else { self.apology("") })
            }
            true => acts.then(|| ACKNOWLEDGEMENT.to_owned()),
        }
    }

    fn conclude(&self, say: String, expect_reply: bool, dispatch: Dispatch) -> Next {
        let Dispatch { commands, experience } = dispatch;
        let Runtime { active_id, policy, now_ms, name, .. } = &self.runtime;
        let last = commands.last();
        let mut session = self.session.clone();
        session.active_workflow_id = match last {
            Some(command) if command.is_cancel() => None,
            Some(command) => Some(command.workflow_id().to_owned()),
            None => active_id.clone(),
        };
        let is_its_own =
            self.turn_id.is_none() || last.is_some_and(|command| command.plan().is_some());
        session.workflow_owner_speaker_id = session.active_workflow_id.as_deref().and_then(|id| {
            let speaker = session.last_speaker_id.as_deref().filter(|_| is_its_own);
            self.runtime.owner_of(id).or(speaker).map(str::to_owned)
        });
        session.speaker_policy.clone_from(policy);
        session.note(if expect_reply { Role::Question } else { Role::Robot }, &say, *now_ms);

        let is_silent = self.turn_id.is_none() && say.is_empty() && commands.is_empty();
        let reply = Reply {
            turn_id: self.turn_id.clone(),
            request_id: self.turn_id.is_none().then(|| name.clone()),
            say: say.clone(),
            expect_reply,
            // Only a question is worth replacing the conversation that the robot holds.
            session_state: (self.turn_id.is_some() || expect_reply).then(|| json!(session)),
            commands: Vec::new(),
        };
        let trace = Trace {
            request: json!(self.question(PlannerRequest { refusal: None, ..self.request.clone() })),
            calls: self.calls.clone(),
            planner_calls: self.calls.iter().filter(|call| call.step.is_none()).count() as u32,
            experience,
            commands: commands.iter().map(|command| command.message.clone()).collect(),
            workflow_id: last
                .map(|it| it.workflow_id().to_owned())
                .or(active_id.clone().filter(|_| self.turn_id.is_none())),
            say,
            expect_reply,
        };
        Next::Conclude(Box::new(Conclusion {
            reply: (!is_silent).then_some(reply),
            commands,
            trace,
        }))
    }
}

pub(super) fn digest(value: &impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}
