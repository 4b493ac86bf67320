//! The runner's inputs. Each only changes facts.

use super::control::Command;
use super::port::Purpose;
use super::replies::Reply;
use super::state::Contact;
use super::uplink::{Answers, Origin};
use super::{CloudIntentWorkflowRunner, Now};
use crate::contract::{
    CallArgs, CloudMessage, Decoded, DeviceLine, DropReason, ReasonCode, Rejection, TaskIds,
    decode, limits,
};
use crate::store::{Storage, StoreError};

impl CloudIntentWorkflowRunner {
    /// The link is up: `hello` is owed, and every unacknowledged event again.
    pub fn handle_cloud_connected(&mut self, now: Now) {
        self.set_time(now);
        self.answers = Answers::connected(self.env.now);
        self.env.outbox.rewind();
        self.answers.hello_context = self.env.port.next_id;
        if self.env.port.is_ready() {
            self.env.want_context(self.answers.hello_context);
        } else {
            self.answers.hello_context = 0;
        }
    }

    /// The link is down.
    pub fn handle_cloud_disconnected(&mut self) {
        self.answers = Answers::default();
        self.env.outbox.rewind();
    }

    /// A text message from the cloud.
    pub fn handle_cloud_text(&mut self, text: &str, now: Now, storage: &dyn Storage) {
        self.take_message(None, text, now, storage);
    }

    /// A command that came another way than the link. `poll_hand_over` gives its receipt.
    pub fn handle_hand_over(&mut self, ticket: u64, text: &str, now: Now, storage: &dyn Storage) {
        self.take_message(Some(ticket), text, now, storage);
    }

    /// A message that the link could not deliver as text.
    pub fn handle_cloud_refusal(&mut self, rejection: Rejection) {
        self.reject(Origin::default(), &rejection);
    }

    /// The cloud has these events.
    pub fn handle_acks(&mut self, fingerprints: &[String], now: Now, storage: &dyn Storage) {
        self.set_time(now);
        let env = &mut self.env;
        for fingerprint in fingerprints {
            env.outbox.acknowledge(fingerprint, env.now, &mut env.meta, &mut env.ledger, storage);
        }
    }

    fn take_message(&mut self, ticket: Option<u64>, text: &str, now: Now, storage: &dyn Storage) {
        self.set_time(now);
        let not_a_command = |runner: &mut Self| {
            let rejection =
                Rejection::new(ReasonCode::INVALID_MESSAGE, "only a command can be handed over");
            runner.reject(Origin { ticket, ..Origin::default() }, &rejection);
        };
        let message = match decode(text) {
            Decoded::Message(message) => message,
            Decoded::GatewayError(_) if ticket.is_some() => return not_a_command(self),
            Decoded::GatewayError(error) => {
                return log::warn!("the gateway reported an error: {error:?}");
            }
            Decoded::Unreadable { request_id, workflow_id, rejection } => {
                return self.reject(Origin { ticket, request_id, workflow_id }, &rejection);
            }
        };
        let (command, control) = match message {
            CloudMessage::DeviceTaskRequests(plan) => {
                let echo = |id: Option<&str>| {
                    id.filter(|it| it.len() <= limits::ID_BYTES).map(str::to_owned)
                };
                let origin = Origin {
                    ticket,
                    request_id: echo(plan.request_id.as_deref()),
                    workflow_id: echo(plan.workflow_id()),
                };
                return self.take_plan(origin, plan, storage);
            }
            CloudMessage::CancelWorkflow(control) => (Command::Cancel, control),
            CloudMessage::PauseWorkflow(control) => (Command::Pause, control),
            CloudMessage::ResumeWorkflow(control) => (Command::Resume, control),
            CloudMessage::SpeakerUpdate(control) => (Command::SpeakerUpdate, control),
            _ if ticket.is_some() => return not_a_command(self),
            CloudMessage::GetContext(query) => return self.ask_context(query.request_id),
            CloudMessage::GetStatus(query) => return self.ask_status(query.request_id),
            CloudMessage::Ack(ack) => {
                return self.handle_acks(&ack.event_fingerprints, now, storage);
            }
        };
        self.reject_parked();
        let verdict = self.control(command, &control, storage);
        let origin = Origin {
            ticket,
            request_id: control.request_id,
            workflow_id: Some(control.cloud_workflow_id),
        };
        self.answer_command(origin, verdict);
    }

    /// DeviceAgent is there. It may be a new one, so every task is looked for again.
    pub fn handle_device_connected(&mut self, now: Now) {
        self.handle_device_disconnected(now);
        let env = &mut self.env;
        env.port.connected_at = Some(env.now);
        env.call(CallArgs::GetInfo {}, Purpose::Info, false);
        env.want_context(env.port.next_id);
        env.call(CallArgs::ListTasks {}, Purpose::List, false);
    }

    /// DeviceAgent has gone, or could not be reached. Calls in flight will get no reply.
    pub fn handle_device_disconnected(&mut self, now: Now) {
        self.set_time(now);
        let (now, next_call) = (self.env.now, self.env.port.next_id);
        let in_touch_ms = self.env.config.status_poll_ms + self.env.config.call_timeout_ms;
        self.env.port.disconnect();
        self.env.context.orphan();
        self.each_task(|task| {
            task.call = None;
            if task.contact == Contact::Verified && now <= task.heard_at + in_touch_ms {
                task.heard_at = now;
            }
            task.lose_contact(next_call);
        });
        self.workflows.iter_mut().for_each(|workflow| workflow.retry_stops());
    }

    /// A reply, an event or a context from DeviceAgent.
    pub fn handle_device_line(&mut self, line: DeviceLine, now: Now) {
        self.set_time(now);
        if let Some(context) = &line.context {
            self.take_context(context, None);
        }
        if let Some(event) = &line.event {
            self.take_event(event);
        }
        if let Some((call, purpose)) =
            line.id.and_then(|call| Some((call, self.env.port.answer(call)?)))
        {
            let reply =
                line.error.map_or_else(|| Reply::Ok(line.ok.unwrap_or_default()), Reply::Error);
            self.take_reply(call, purpose, reply);
        }
    }

    /// Something from DeviceAgent that could not be read. Time-outs and polls make up for it.
    pub fn handle_device_unreadable(&mut self) {
        self.env.history.dropped("", &TaskIds::default(), DropReason::Unreadable, self.env.wall_ms);
    }

    /// A call broke in a way that leaves open whether it ran.
    pub fn handle_reply_lost(&mut self, call: u64, now: Now) {
        self.set_time(now);
        if let Some(purpose) = self.env.port.answer(call) {
            self.take_reply(call, purpose, Reply::Lost);
        }
    }

    /// The batch from `poll_commit` was written, or was not.
    pub fn handle_commit(&mut self, outcome: Result<(), StoreError>, now: Now) {
        self.set_time(now);
        self.env.ledger.finish(outcome, self.env.now);
        self.env.outbox.handle_commit(&self.env.ledger);
        self.release_receipts();
        self.wake_waiting();
    }
}
