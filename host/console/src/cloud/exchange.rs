//! One change to a robot's record, and the messages that may leave once it is stored.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use a1_bridge::Catalog;
use a1_bridge::contract::{CloudMessage, Control, Plan, Query, Reply, StepRequest};
use a1_cloud::{Catalogs, Command, Configuration, Intent, Supervised};

use super::Robot;
use crate::record::{Entry, Note, Origin, Record, Run, RunSummary};
use crate::supervisor::Task;

const ASK_EVERY_MS: u64 = 500;

pub struct Exchange<'a> {
    pub id: &'a str,
    pub robot: &'a mut Robot,
    pub record: &'a Record,
    pub(super) catalogs: &'a Catalogs,
    pub now_ms: u64,
    /// Without a link they can be thrown away, since `hello` brings commands back.
    pub(super) outgoing: Vec<CloudMessage>,
    pub(super) tasks: Vec<Task>,
}

impl Exchange<'_> {
    /// An id that the robot has never had. A bridge remembers ids for longer than a record may last.
    pub fn new_id(&mut self, prefix: &str) -> String {
        format!("{prefix}_{:x}", self.stamp())
    }

    /// With the vocabulary that the robot was taught.
    pub fn catalog(&self) -> Arc<Catalog> {
        self.catalogs.of(&self.robot.member)
    }

    pub(super) fn configure(&mut self, configuration: &Configuration) -> anyhow::Result<()> {
        let mut robot = self.robot.clone();
        robot.member.configure(configuration)?;
        // If it cannot be stored, it must not be sent later either.
        self.record.put_robot(self.id, &robot)?;
        *self.robot = robot;
        self.send_due()
    }

    /// Sends a command until it has its receipt. `origin` counts only if the workflow is new.
    pub fn send(
        &mut self,
        message: CloudMessage,
        intent: Intent,
        origin: Origin,
    ) -> anyhow::Result<()> {
        let rooms = self.robot.rooms().unwrap_or_default();
        let command = Command::new(message, intent, &self.catalog(), &rooms)?;
        let issued_at_ms = self.stamp();
        self.issue(command, origin, issued_at_ms)
    }

    /// For a stop that a planner asked for.
    pub fn send_stop(&mut self, command: Command, asked_at_ms: u64) -> anyhow::Result<()> {
        let origin = origin_of(&command);
        self.issue(command, origin, asked_at_ms)
    }

    /// Sends a reply once, with its commands in it.
    pub fn reply(
        &mut self,
        mut reply: Reply,
        commands: Vec<Command>,
        asked_at_ms: u64,
    ) -> anyhow::Result<()> {
        for command in commands {
            let mut run = self.run_or_new(command.workflow_id(), origin_of(&command))?;
            if let Some(message) =
                run.supervised.goal.send_in_reply(command, asked_at_ms, self.now_ms)
            {
                self.note_in(Some(run.supervised.goal.workflow_id()), Note::Sent(message.clone()))?;
                reply.commands.push(message);
            }
            self.record.put_run(self.id, &run)?;
        }
        self.outgoing.push(CloudMessage::Reply(reply.into()));
        Ok(())
    }

    /// False if the job's answer must be dropped.
    pub fn finish_job(&mut self, workflow: &str, key: &str) -> anyhow::Result<bool> {
        Ok(self.change_run(workflow, |run| run.supervised.finish(key))? == Some(true))
    }

    /// `None` if there is no such run.
    pub fn change_run<T>(
        &mut self,
        workflow: &str,
        change: impl FnOnce(&mut Run) -> T,
    ) -> anyhow::Result<Option<T>> {
        let Some(mut run) = self.record.run(self.id, workflow)? else { return Ok(None) };
        let outcome = change(&mut run);
        self.record.put_run(self.id, &run).map(|()| Some(outcome))
    }

    fn issue(&mut self, command: Command, origin: Origin, issued_at_ms: u64) -> anyhow::Result<()> {
        let mut run = self.run_or_new(command.workflow_id(), origin)?;
        run.supervised.goal.send(command, issued_at_ms);
        self.record.put_run(self.id, &run)?;
        self.keep_robot()?;
        self.send_due()
    }

    /// Both safety stops, and a cancel for each workflow that they spare. Gives the stops' workflow.
    pub fn stop(&mut self) -> anyhow::Result<String> {
        let workflow = self.new_id("stop");
        let mut others = self.live_runs()?;
        others.retain(|run| !run.is_stop);
        self.send(safety_stops(&workflow), Intent::default(), Origin::Stop)?;
        for run in others {
            let cancel = Control { cloud_workflow_id: run.id, ..Control::default() };
            self.send(CloudMessage::CancelWorkflow(cancel), Intent::default(), Origin::Elsewhere)?;
        }
        Ok(workflow)
    }

    /// Asks for the context and the status, unless it has just done so.
    pub fn ask(&mut self) {
        if self.now_ms.abs_diff(self.robot.asked_at_ms) >= ASK_EVERY_MS {
            self.robot.asked_at_ms = self.now_ms;
            self.outgoing.push(CloudMessage::GetContext(Query::default()));
            self.outgoing.push(CloudMessage::GetStatus(Query::default()));
        }
    }

    /// Has the commands ready that are new, or due again. The timeline shows each once.
    pub fn send_due(&mut self) -> anyhow::Result<()> {
        self.send_members_due()?;
        for mut run in self.record.due_runs(self.id, self.now_ms)? {
            for message in run.supervised.goal.take_due(self.now_ms) {
                let note = match self.robot.connected_at_ms {
                    Some(_) => Note::Sent(message.clone()),
                    None => Note::Queued(message.clone()),
                };
                let is_query = matches!(message, CloudMessage::GetStatus(_));
                if !is_query
                    && self.record.is_new(self.id, &digest(&serde_json::to_string(&note)?))?
                {
                    self.note_in(Some(run.supervised.goal.workflow_id()), note)?;
                }
                self.outgoing.push(message);
            }
            if run.supervised.goal.is_spoken() {
                let workflow = run.supervised.goal.workflow_id().to_owned();
                let jobs = run.supervised.claim(self.now_ms).into_iter();
                self.tasks.extend(jobs.map(|job| Task::Job { workflow: workflow.clone(), job }));
            }
            self.record.put_run(self.id, &run)?;
        }
        Ok(())
    }

    /// Ahead of any plan, which may use a word that the configuration teaches.
    fn send_members_due(&mut self) -> anyhow::Result<()> {
        if self.robot.connected_at_ms.is_none() {
            return Ok(());
        }
        let due = self.robot.member.take_due(self.now_ms);
        if due.iter().any(|it| matches!(it, CloudMessage::Configure(_))) {
            self.keep_robot()?;
        }
        self.outgoing.extend(due);
        Ok(())
    }

    pub(super) fn disconnected(&mut self) -> anyhow::Result<()> {
        if self.robot.connected_at_ms.take().is_none() {
            return Ok(());
        }
        self.keep_robot()?;
        self.note(Note::Disconnected)
    }

    /// The runs that are open, or that left something running. Oldest first.
    pub fn live_runs(&self) -> anyhow::Result<Vec<RunSummary>> {
        live_runs(self.record, self.id, self.robot)
    }

    /// In the robot's own timeline, and in that of each run that it may touch.
    pub fn note(&self, note: Note) -> anyhow::Result<()> {
        for run in self.live_runs()? {
            self.note_in(Some(&run.id), note.clone())?;
        }
        self.note_in(None, note)
    }

    pub fn note_in(&self, workflow: Option<&str>, note: Note) -> anyhow::Result<()> {
        self.record.append(self.id, workflow, &Entry { at_ms: self.now_ms, note })
    }

    pub(super) fn run_or_new(&self, workflow: &str, origin: Origin) -> anyhow::Result<Run> {
        let new = || Run {
            supervised: Supervised::new(workflow),
            began_at_ms: self.now_ms,
            ended_at_ms: None,
            origin,
        };
        Ok(self.record.run(self.id, workflow)?.unwrap_or_else(new))
    }

    /// Later than each one before, since the robot orders commands by it.
    pub(super) fn stamp(&mut self) -> u64 {
        self.robot.last_issued_ms = self.now_ms.max(self.robot.last_issued_ms + 1);
        self.robot.last_issued_ms
    }

    pub(super) fn keep_robot(&self) -> anyhow::Result<()> {
        self.record.put_robot(self.id, self.robot)
    }
}

pub(super) fn live_runs(
    record: &Record,
    id: &str,
    robot: &Robot,
) -> anyhow::Result<Vec<RunSummary>> {
    let mut runs = record.open_runs(id)?;
    for workflow in &robot.occupied_by() {
        runs.extend(record.summary(id, workflow)?.filter(|run| !run.is_open));
    }
    runs.sort_by_key(|run| run.began_at_ms);
    Ok(runs)
}

fn origin_of(command: &Command) -> Origin {
    let Some(plan) = command.plan() else { return Origin::Elsewhere };
    let mut file = serde_json::json!(plan);
    file["utterance"] = command.utterance().into();
    Origin::of(plan, file)
}

pub(super) fn safety_stops(workflow: &str) -> CloudMessage {
    let step = |name: &str| StepRequest {
        cloud_step_id: Some(name.to_owned()),
        capability: Some(name.to_owned()),
        ..StepRequest::default()
    };
    CloudMessage::DeviceTaskRequests(Box::new(Plan {
        cloud_workflow_id: Some(workflow.to_owned()),
        device_task_requests: a1_cloud::SAFETY_STOPS.map(step).into(),
        ..Plan::default()
    }))
}

pub(crate) fn digest(text: &str) -> String {
    let mut hasher = DefaultHasher::new();
    text.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}
