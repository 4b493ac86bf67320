//! The cloud's commands. Each decides its changes from the facts, and none is ever undone: the
//! half that stops something is applied at once, and the half that starts something when its commit
//! has succeeded.

mod apply;
mod cancel;
mod command;
mod configure;
mod control;
mod pause;
mod pending;
mod plan;
mod receipts;
mod repeat;
mod resume;
mod salvage;
mod speaker;

use serde::{Deserialize, Serialize};

pub use apply::apply;
pub use command::Command;
pub use configure::Configurations;

use self::pending::{PendingChanges, Scope};
use self::receipts::{Acceptance, Receipts};
use super::environment::{Environment, Purpose, Urgency};
use super::model::{
    CallId, Change, CommandKind, CommitId, Edit, Workflow, WorkflowKey, WorkflowName, Workflows,
};
use super::persist::{Records, Remembered};
use super::uplink::{Origin, Uplink, Via};
use crate::admission::{CheckedPlan, check_form};
use crate::contract::{Control, ReasonCode, ReceiptStatus, Rejection};
use crate::store::Storage;
use crate::time::BootMs;

/// What a command is decided on. It includes the changes of earlier commands that are still waiting
/// for their commit.
struct Situation<'a> {
    name: &'a WorkflowName,
    /// `None` if the id is new.
    workflow: Option<&'a Workflow>,
    all: &'a Workflows,
    workflows_in_memory: usize,
    has_backlog: bool,
    env: &'a Environment,
}

struct Decision {
    verdict: Result<ReceiptStatus, Rejection>,
    /// The stopping half. It stands whatever becomes of the commit.
    at_once: Vec<Change>,
    /// The starting half.
    on_commit: Vec<Change>,
}

impl Decision {
    fn unchanged(verdict: Result<ReceiptStatus, Rejection>) -> Self {
        Self { verdict, at_once: Vec::new(), on_commit: Vec::new() }
    }

    fn accepted(at_once: Vec<Change>, on_commit: Vec<Change>) -> Self {
        Self { verdict: Ok(ReceiptStatus::Accepted), at_once, on_commit }
    }

    fn duplicate() -> Self {
        Self::unchanged(Ok(ReceiptStatus::Duplicate))
    }

    /// The trace goes with each half that changes the workflow, since either may stand alone.
    fn trace(&mut self, name: &WorkflowName, traceparent: &str) {
        for half in [&mut self.at_once, &mut self.on_commit] {
            if half.iter().any(|change| change.workflow() == Some(name)) {
                half.push(Change::Edit(name.clone(), Edit::Trace(traceparent.to_owned())));
            }
        }
    }
}

/// A command whose form is right.
#[derive(Clone)]
enum Request<'a> {
    Plan(Box<CheckedPlan>),
    Control(CommandKind, &'a Control),
}

/// Everything that a command may concern.
pub struct Scene<'a> {
    pub workflows: &'a mut Workflows,
    pub records: &'a mut Records,
    pub uplink: &'a mut Uplink,
    pub env: &'a mut Environment,
    pub storage: &'a dyn Storage,
}

#[derive(Serialize, Deserialize)]
pub struct Commands {
    pending: PendingChanges,
    receipts: Receipts,
    awaiting_context: Option<PlanAwaitingContext>,
    nonce: u64,
    keys_made: u64,
    /// By the button, another app, a command that was handed over, or one that has no time.
    pub local_stops: u64,
}

/// A plan that was refused on a context that may be old: a room may have been added, or a patrol
/// have ended. It is decided again on a fresh one.
#[derive(Serialize, Deserialize)]
struct PlanAwaitingContext {
    origin: Origin,
    command: Command,
    rejection: Rejection,
    context_from: CallId,
    came_at: BootMs,
    /// Someone has stopped the robot since it came.
    is_overtaken: bool,
}

impl Request<'_> {
    fn is_stop(&self) -> bool {
        match self {
            Self::Plan(plan) => plan.is_stop(),
            Self::Control(kind, _) => kind.is_stop(),
        }
    }

    fn starts_something(&self) -> bool {
        !self.is_stop() && !matches!(self, Self::Control(CommandKind::SpeakerUpdate, _))
    }

    fn decide(self, situation: &Situation<'_>) -> Decision {
        let decided = match self {
            Self::Plan(plan) => plan::decide(*plan, situation),
            Self::Control(CommandKind::Cancel, control) => cancel::decide(control, situation),
            Self::Control(CommandKind::Pause, control) => pause::decide(control, situation),
            Self::Control(CommandKind::Resume, control) => resume::decide(control, situation),
            Self::Control(CommandKind::SpeakerUpdate, control) => {
                speaker::decide(control, situation)
            }
        };
        decided.unwrap_or_else(|rejection| Decision::unchanged(Err(rejection)))
    }
}

impl Commands {
    pub fn new(nonce: u64) -> Self {
        Self {
            pending: PendingChanges::default(),
            receipts: Receipts::default(),
            awaiting_context: None,
            nonce,
            keys_made: 0,
            local_stops: 0,
        }
    }

    /// What the next commit must store, besides the workflows.
    pub fn pending_changes(&self) -> impl Iterator<Item = &Change> {
        self.pending.changes()
    }

    /// `text` is the message that `command` was read from.
    pub fn take(
        &mut self,
        command: Command,
        mut origin: Origin,
        text: &str,
        scene: &mut Scene<'_>,
    ) {
        if let Some(awaiting) = &self.awaiting_context
            && awaiting.command == command
            && [awaiting.origin.via, origin.via] == [Via::Link; 2]
        {
            return;
        }
        self.refuse_awaiting_plan(scene);
        let verdict = self.carry_out(&command, scene);
        if verdict.is_err() && matches!(command, Command::Plan(_)) {
            origin.has_stopped = salvage::apply_stop_in(text, self, scene);
        }
        match verdict {
            Err(rejection) if may_rest_on_old_context(&command, &rejection, scene) => {
                let context_from = scene.env.device.calls.next_id();
                scene.env.device.want_context(context_from, scene.env.clock.now);
                self.awaiting_context = Some(PlanAwaitingContext {
                    origin,
                    command,
                    rejection,
                    context_from,
                    came_at: scene.env.clock.now,
                    is_overtaken: false,
                });
            }
            verdict => self.answer(origin, verdict, scene),
        }
    }

    /// For a message that could not be read as a command.
    pub fn refuse(
        &mut self,
        mut origin: Origin,
        rejection: Rejection,
        text: &str,
        scene: &mut Scene<'_>,
    ) {
        origin.has_stopped = salvage::apply_stop_in(text, self, scene);
        self.refuse_awaiting_plan(scene);
        self.answer(origin, Err(rejection), scene);
    }

    /// Any later command answers the waiting plan first, so that it never overtakes a stop.
    fn refuse_awaiting_plan(&mut self, scene: &mut Scene<'_>) {
        if let Some(PlanAwaitingContext { origin, rejection, .. }) = self.awaiting_context.take() {
            self.answer(origin, Err(rejection), scene);
        }
    }

    pub fn retry_awaiting_plan(&mut self, scene: &mut Scene<'_>) {
        if self.awaiting_context.as_ref().is_some_and(|plan| plan.is_overtaken) {
            self.refuse_awaiting_plan(scene);
        }
        let device = &scene.env.device;
        let is_due = |plan: &mut PlanAwaitingContext| {
            device.has_context(plan.context_from)
                || !device.calls.is_asking(&Purpose::Context, plan.context_from)
        };
        if let Some(PlanAwaitingContext { origin, command, .. }) =
            self.awaiting_context.take_if(is_due)
        {
            let verdict = self.carry_out(&command, scene);
            self.answer(origin, verdict, scene);
        }
    }

    fn answer(
        &mut self,
        origin: Origin,
        verdict: Result<Acceptance, Rejection>,
        scene: &mut Scene<'_>,
    ) {
        let has_stopped = origin.has_stopped || verdict.as_ref().is_ok_and(|it| it.has_stopped);
        let is_undated = !origin.is_dated || matches!(origin.via, Via::HandOver { .. });
        self.local_stops += u64::from(has_stopped && is_undated);
        self.receipts.answer(origin, verdict, scene.workflows, scene.uplink, scene.env);
    }

    /// Decides a command and puts its changes under way.
    fn carry_out(
        &mut self,
        command: &Command,
        scene: &mut Scene<'_>,
    ) -> Result<Acceptance, Rejection> {
        let (request, id) = match command {
            Command::Control(kind, control) => {
                (Request::Control(*kind, control), control.cloud_workflow_id.as_str())
            }
            Command::Plan(plan) => {
                let checked = match check_form(plan, &scene.env.catalog, scene.env.rooms()) {
                    Err(rejection)
                        if repeat::may_be_due_to_catalog(&rejection)
                            && repeat::was_admitted(plan, scene) =>
                    {
                        return Ok(Acceptance::without_change(ReceiptStatus::Duplicate));
                    }
                    checked => checked?,
                };
                let Some(id) = plan.workflow_id().filter(|_| !checked.has_nothing_to_do()) else {
                    return Ok(Acceptance::without_change(ReceiptStatus::Accepted));
                };
                (Request::Plan(Box::new(checked)), id)
            }
        };
        let remembered = self.recall(id, &request, scene)?;
        let name = self.name_for(id, remembered.as_ref(), scene.workflows);
        let starts_something = request.starts_something();
        let (mut decision, rests_on) = self.decide(request, &name, remembered.as_ref(), scene);
        if let Some(traceparent) = command.traceparent() {
            decision.trace(&name, traceparent);
        }
        if !decision.on_commit.is_empty() {
            self.pending.require_room()?;
        }

        let Scene { workflows, records, env, .. } = scene;
        let changes = || decision.at_once.iter().chain(&decision.on_commit);
        if let Some(remembered) = remembered
            && changes().any(|change| change.workflow().is_some())
        {
            workflows.live.push(records.revive(remembered, &mut env.writes));
        }
        let has_stopped = changes().any(|change| matches!(change, Change::SafetyStop { .. }));
        if !decision.at_once.is_empty() {
            env.writes.want_for_stop(env.clock.now);
        } else if !decision.on_commit.is_empty() {
            env.writes.want(Urgency::Now, env.clock.now);
        }
        for change in decision.at_once {
            self.pending.apply_at_once(change, workflows, env);
        }
        for change in decision.on_commit {
            self.pending.apply_on_commit(change, env.writes.next_commit());
        }
        self.pending.mark_awaiting(workflows);
        Ok(Acceptance { status: decision.verdict?, rests_on, starts_something, has_stopped })
    }

    /// Looks among the finished workflows. Without a store that answers, only a cancel or a safety
    /// stop can treat an id as new.
    fn recall(
        &self,
        id: &str,
        request: &Request<'_>,
        scene: &mut Scene<'_>,
    ) -> Result<Option<Remembered>, Rejection> {
        if scene.workflows.find(id).is_some() || self.pending.name_of(id).is_some() {
            return Ok(None);
        }
        let needs_no_workflow =
            request.is_stop() && !matches!(request, Request::Control(CommandKind::Pause, _));
        match scene.records.recall(id, scene.env, scene.storage) {
            Ok(remembered) => Ok(remembered),
            Err(_) if needs_no_workflow => Ok(None),
            Err(error) => Err(Rejection::new(ReasonCode::STORAGE_UNAVAILABLE, error)),
        }
    }

    fn name_for(
        &mut self,
        id: &str,
        remembered: Option<&Remembered>,
        all: &Workflows,
    ) -> WorkflowName {
        let known = all.find(id).or(remembered.map(|remembered| &remembered.workflow));
        known.map(Workflow::name).or_else(|| self.pending.name_of(id).cloned()).unwrap_or_else(
            || {
                self.keys_made += 1;
                let key = WorkflowKey(format!("{:016x}{:x}", self.nonce, self.keys_made));
                WorkflowName { id: id.to_owned(), key }
            },
        )
    }

    /// Also gives the commit without which the verdict would be untrue, if there is one.
    fn decide(
        &self,
        request: Request<'_>,
        name: &WorkflowName,
        remembered: Option<&Remembered>,
        scene: &Scene<'_>,
    ) -> (Decision, Option<CommitId>) {
        let env = &*scene.env;
        // A stop must not count on another workflow's change, which may never come into force.
        let scope = if request.is_stop() { Scope::OwnWorkflow } else { Scope::AllWorkflows };
        let decide_through = |request: Request<'_>, last_commit| {
            let all = self.pending.project(scene.workflows, name, scope, last_commit, env);
            request.decide(&Situation {
                name,
                workflow: all.find(&name.id).or(remembered.map(|remembered| &remembered.workflow)),
                all: &all,
                workflows_in_memory: scene.workflows.live.len(),
                has_backlog: scene.uplink.outbox.has_backlog(),
                env,
            })
        };
        let next_commit = env.writes.next_commit();
        let again = self.pending.name_of(&name.id).map(|_| request.clone());
        let decision = decide_through(request, next_commit);
        if !decision.on_commit.is_empty() {
            return (decision, Some(next_commit));
        }
        let Some(again) = again else { return (decision, None) };
        let Ok(status) = &decision.verdict else {
            // A command that may never come into force does not get a cancel or a pause refused.
            let is_stop = matches!(again, Request::Control(kind, _) if kind.is_stop());
            let as_it_stands = is_stop.then(|| decide_through(again, CommitId::default()));
            return (as_it_stands.filter(|it| it.verdict.is_ok()).unwrap_or(decision), None);
        };
        // A repeat of a waiting command, or a pause of a waiting plan, shares that command's fate.
        let stands_through = |last_commit| match decide_through(again.clone(), last_commit).verdict
        {
            Ok(earlier) => {
                earlier == ReceiptStatus::Duplicate || *status == ReceiptStatus::Accepted
            }
            Err(_) => false,
        };
        let in_flight = CommitId(next_commit.0 - 1);
        let rests_on = if stands_through(CommitId::default()) {
            None
        } else if stands_through(in_flight) {
            Some(in_flight)
        } else {
            Some(next_commit)
        };
        (decision, rests_on)
    }

    /// For a stop that no command brought.
    pub fn stop_at_once(&mut self, change: Change, all: &mut Workflows, env: &Environment) {
        self.local_stops += 1;
        // The context that it comes with must not let a plan from before it through.
        if let Some(awaiting) = &mut self.awaiting_context {
            let made_at = match &change {
                Change::StopButton { asked_before }
                | Change::OtherAppsStop { asked_before, .. } => *asked_before,
                _ => None,
            };
            awaiting.is_overtaken |= made_at.is_none_or(|at| awaiting.came_at <= at);
        }
        self.pending.apply_at_once(change, all, env);
    }

    pub fn end_commit(&mut self, all: &mut Workflows, uplink: &mut Uplink, env: &Environment) {
        self.pending.end_commit(all, env);
        self.receipts.end_commit(all, uplink, env);
    }
}

fn may_rest_on_old_context(command: &Command, rejection: &Rejection, scene: &Scene<'_>) -> bool {
    let may_have_ended = [ReasonCode::OWNER_MISMATCH, ReasonCode::BUSY].contains(&rejection.code)
        && scene.workflows.live.iter().any(Workflow::is_closed);
    matches!(command, Command::Plan(_))
        && scene.env.device.context_polled_at().is_some()
        && (rejection.code == ReasonCode::POSITION_NOT_FOUND || may_have_ended)
}
