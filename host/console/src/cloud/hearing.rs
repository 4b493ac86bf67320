//! What a bridge's message changes in its robot's record.

use a1_bridge::contract::{CloudMessage, EventName, Hello, Query, Upstream};
use a1_cloud::{Incoming, Member};

use super::{Exchange, Received};
use crate::record::{Note, Origin};
use crate::supervisor::Task;

impl Exchange<'_> {
    /// Records a message, and has its acknowledgement ready. False for a repeat.
    pub(super) fn hear(&mut self, message: &Incoming) -> anyhow::Result<bool> {
        // Even a `hello` that cannot be read shows that commands get through.
        if self.robot.connected_at_ms.is_none() {
            // The member orders connections by it, so it rises even if the clock does not.
            self.robot.connected_at_ms = Some(self.stamp());
            self.robot.member.repeat_commands();
        }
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

    fn reduce(&mut self, incoming: &Incoming) -> anyhow::Result<bool> {
        let is_news = self.tell_goals(incoming)?;
        let workflow = incoming.workflow_ids().first().copied();
        let message = match incoming {
            Incoming::Known(message) => message,
            Incoming::Unknown(message) => {
                return self.note_in(workflow, Note::Unknown(message.clone())).map(|()| true);
            }
        };
        self.tell_member(message)?;
        if Member::has_asked_for(message) {
            return Ok(false);
        }
        let (heard, at_ms) = (|| Note::Heard(message.clone()), self.now_ms);
        match message {
            Upstream::Hello(hello) => {
                self.robot.hello = Some(hello.clone());
                self.keep_robot()?;
                let brief = Hello { capabilities: Vec::new(), ..hello.clone() };
                self.note(Note::Heard(Upstream::Hello(brief)))?;
                if !self.robot.occupied_by().is_empty() {
                    self.outgoing.push(CloudMessage::GetStatus(Query::default()));
                }
            }
            Upstream::Receipt(_) if !is_news => return Ok(false),
            Upstream::Receipt(_) => self.note_in(workflow, heard())?,
            Upstream::TaskEvent(event) => {
                // The context has probably changed, so the next question should not wait.
                self.robot.asked_at_ms = 0;
                self.note_in(workflow, heard())?;
                if let Some(status) =
                    self.robot.status.as_mut().filter(|_| event.name.ends_workflow())
                {
                    status
                        .value
                        .workflows
                        .retain(|it| it.cloud_workflow_id != event.cloud_workflow_id);
                    self.keep_robot()?;
                }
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
            Upstream::Turn(turn) => {
                self.robot.context =
                    Some(Received { at_ms, value: turn.voice_context.device_context.clone() });
                self.tasks.push(Task::Turn(turn.clone()));
            }
            Upstream::Recording(_) => {}
            // It says nothing of the other workflows.
            Upstream::Status(status) if status.cloud_workflow_id.is_some() => {}
            Upstream::Status(status) => {
                let before = self.robot.occupied_by();
                self.robot.status = Some(Received { at_ms, value: *status.clone() });
                if self.robot.occupied_by() != before {
                    self.keep_robot()?;
                }
            }
        }
        Ok(true)
    }

    fn tell_member(&mut self, message: &Upstream) -> anyhow::Result<()> {
        let before = self.robot.member.clone();
        let connected_at_ms = self.robot.connected_at_ms.unwrap_or(self.now_ms);
        self.robot.member.hear(message, connected_at_ms, self.now_ms);
        if self.robot.member == before { Ok(()) } else { self.keep_robot() }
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
            is_news |= run.supervised.goal.hear(incoming, self.now_ms);
            run.ended_at_ms =
                (!run.supervised.goal.is_open()).then(|| run.ended_at_ms.unwrap_or(self.now_ms));
            if !run.supervised.goal.is_blank() {
                self.record.put_run(self.id, &run)?;
            }
        }
        Ok(is_news)
    }
}
