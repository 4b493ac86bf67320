//! One change to a robot's record, and the messages that may leave once it is stored.

use std::hash::{DefaultHasher, Hash, Hasher};

use a1_bridge::Catalog;
use a1_bridge::contract::{
    CloudMessage, Control, EventName, Hello, Plan, Query, StepRequest, Upstream,
};
use a1_cloud::{Command, Goal, Incoming, Intent};

use super::robot::{Received, Robot};
use crate::record::{Entry, Note, Origin, Record, Run, RunSummary};

const ASK_EVERY_MS: u64 = 500;
const SAFETY_STOPS: [&str; 2] = ["stop_movement", "stop_cleaning"];

pub struct Exchange<'a> {
    pub id: &'a str,
    pub robot: &'a mut Robot,
    pub record: &'a Record,
    pub catalog: &'a Catalog,
    pub now_ms: u64,
    /// Without a link they can be thrown away, since `hello` brings commands back.
    pub(super) outgoing: Vec<CloudMessage>,
}

impl Exchange<'_> {
    /// An id that the robot has never had. A bridge remembers ids for longer than a record may last.
    pub fn new_id(&mut self, prefix: &str) -> String {
        format!("{prefix}_{:x}", self.stamp())
    }

    /// Sends a command until it has its receipt. `origin` counts only if the workflow is new.
    pub fn send(
        &mut self,
        message: CloudMessage,
        intent: Intent,
        origin: Origin,
    ) -> anyhow::Result<()> {
        let rooms = self.robot.rooms().unwrap_or_default();
        let command = Command::new(message, intent, self.catalog, &rooms)?;
        let mut run = self.run_or_new(command.workflow_id(), origin)?;
        run.goal.send(command, self.stamp());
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

    /// Closes a workflow's open decision without a command.
    pub fn dismiss_decision(&mut self, workflow: &str) -> anyhow::Result<()> {
        let Some(mut run) = self.record.run(self.id, workflow)? else { return Ok(()) };
        run.goal.dismiss_decision();
        self.record.put_run(self.id, &run)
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
        for mut run in self.record.due_runs(self.id, self.now_ms)? {
            for message in run.goal.take_due(self.now_ms) {
                let note = match self.robot.connected_at_ms {
                    Some(_) => Note::Sent(message.clone()),
                    None => Note::Queued(message.clone()),
                };
                let is_query = matches!(message, CloudMessage::GetStatus(_));
                if !is_query
                    && self.record.is_new(self.id, &digest(&serde_json::to_string(&note)?))?
                {
                    self.note_in(Some(run.goal.workflow_id()), note)?;
                }
                self.outgoing.push(message);
            }
            self.record.put_run(self.id, &run)?;
        }
        Ok(())
    }

    /// Records a message, and has its acknowledgement ready. False for a repeat.
    pub(super) fn hear(&mut self, message: &Incoming) -> anyhow::Result<bool> {
        let is_news = match message.fingerprint() {
            Some(fingerprint) if !self.record.is_new(self.id, fingerprint)? => {
                self.robot.repeats += 1;
                false
            }
            _ => self.reduce(message)?,
        };
        self.outgoing.extend(message.replies());
        self.send_due()?;
        Ok(is_news)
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

    fn reduce(&mut self, incoming: &Incoming) -> anyhow::Result<bool> {
        let is_news = self.tell_goals(incoming)?;
        let workflow = incoming.workflow_ids().first().copied();
        let message = match incoming {
            Incoming::Known(message) => message,
            Incoming::Unknown(message) => {
                return self.note_in(workflow, Note::Unknown(message.clone())).map(|()| true);
            }
        };
        let (heard, at_ms) = (|| Note::Heard(message.clone()), self.now_ms);
        match message {
            Upstream::Hello(hello) => {
                self.robot.connected_at_ms.get_or_insert(at_ms);
                self.robot.hello = Some(hello.clone());
                self.keep_robot()?;
                let brief = Hello { capabilities: Vec::new(), ..hello.clone() };
                self.note(Note::Heard(Upstream::Hello(brief)))?;
                if !self.robot.left_running().is_empty() {
                    self.outgoing.push(CloudMessage::GetStatus(Query::default()));
                }
            }
            Upstream::Receipt(_) if !is_news => return Ok(false),
            Upstream::Receipt(_) => self.note_in(workflow, heard())?,
            Upstream::TaskEvent(event) => {
                // The context has probably changed, so the next question should not wait.
                self.robot.asked_at_ms = 0;
                self.note_in(workflow, heard())?;
                // Only a status tells what a workflow has left running.
                if event.name.ends_workflow() || event.name == EventName::ActivityEnded {
                    self.outgoing.push(CloudMessage::GetStatus(Query::default()));
                }
            }
            Upstream::DeviceSignal(signal) => {
                for workflow in &signal.cloud_workflow_ids {
                    self.note_in(Some(workflow), heard())?;
                }
                self.note_in(None, heard())?;
            }
            Upstream::DeviceContext(report) => {
                let rooms = self.robot.rooms();
                self.robot.context = Some(Received { at_ms, value: report.context.clone() });
                if self.robot.rooms() != rooms {
                    self.keep_robot()?;
                }
            }
            Upstream::Status(status) => {
                let has_changed = self.robot.left_running() != status.left_running;
                self.robot.status = Some(Received { at_ms, value: status.clone() });
                if has_changed {
                    self.keep_robot()?;
                }
            }
        }
        Ok(true)
    }

    /// A workflow that this cloud did not start gets a run too.
    fn tell_goals(&mut self, incoming: &Incoming) -> anyhow::Result<bool> {
        let mut workflows: Vec<_> =
            incoming.workflow_ids().into_iter().map(str::to_owned).collect();
        if incoming.is_hello() {
            workflows.extend(self.record.open_runs(self.id)?.into_iter().map(|run| run.id));
            workflows.sort_unstable();
            workflows.dedup();
        }
        let mut is_news = workflows.is_empty();
        for workflow in workflows {
            let mut run = self.run_or_new(&workflow, Origin::Elsewhere)?;
            is_news |= run.goal.hear(incoming, self.now_ms);
            if !run.goal.is_blank() {
                self.record.put_run(self.id, &run)?;
            }
        }
        Ok(is_news)
    }

    fn run_or_new(&self, workflow: &str, origin: Origin) -> anyhow::Result<Run> {
        let new = || Run { goal: Goal::new(workflow), began_at_ms: self.now_ms, origin };
        Ok(self.record.run(self.id, workflow)?.unwrap_or_else(new))
    }

    /// Later than each one before, since the robot orders commands by it.
    fn stamp(&mut self) -> u64 {
        self.robot.last_issued_ms = self.now_ms.max(self.robot.last_issued_ms + 1);
        self.robot.last_issued_ms
    }

    fn keep_robot(&self) -> anyhow::Result<()> {
        self.record.put_robot(self.id, self.robot)
    }
}

pub(super) fn live_runs(
    record: &Record,
    id: &str,
    robot: &Robot,
) -> anyhow::Result<Vec<RunSummary>> {
    let mut runs = record.open_runs(id)?;
    for workflow in robot.left_running() {
        runs.extend(record.summary(id, workflow)?.filter(|run| !run.is_open));
    }
    runs.sort_by_key(|run| run.began_at_ms);
    Ok(runs)
}

pub(super) fn safety_stops(workflow: &str) -> CloudMessage {
    let step = |name: &str| StepRequest {
        cloud_step_id: Some(name.to_owned()),
        capability: Some(name.to_owned()),
        ..StepRequest::default()
    };
    CloudMessage::DeviceTaskRequests(Box::new(Plan {
        cloud_workflow_id: Some(workflow.to_owned()),
        device_task_requests: SAFETY_STOPS.map(step).into(),
        ..Plan::default()
    }))
}

pub(crate) fn digest(text: &str) -> String {
    let mut hasher = DefaultHasher::new();
    text.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}
