//! What DeviceAgent says, taken into the facts. Events, replies, polls and recovery all reach a
//! step as one kind of update, so recovery is no second code path.

mod button;
mod context;
mod identity;
mod locate;
mod orphans;
mod other_apps;
mod outlived;
mod task;
mod unrecorded;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use self::button::ButtonReading;
use self::context::ContextWatch;
pub use self::context::context_poll_at;
use self::identity::Identities;
use self::locate::{locate, locate_finished, subject_of};
use self::orphans::OrphanTasks;
use self::other_apps::{Deed, OtherApps, TaskDigest};
use super::commands::Commands;
use super::environment::{Environment, Purpose};
use super::model::{
    CallId, Change, Contact, ContactState, Halt, Helper, Poll, Reason, RequestId, Step, Workflows,
};
use super::transitions;
use super::uplink::Uplink;
use crate::context::SignalState;
use crate::contract::{CallArgs, DropReason, TaskIds, TaskState};
use crate::dialect::{DeviceMessage, Reply, Said, StatusAnswer, TaskMessage, TaskNews, TaskUpdate};

#[derive(Serialize, Deserialize)]
pub struct Listener {
    identities: Identities,
    orphan_tasks: OrphanTasks,
    other_apps: OtherApps,
    context: ContextWatch,
    /// The store has been set beside a list of DeviceAgent's tasks.
    has_checked_store: bool,
}

/// Everything that DeviceAgent's news may concern.
pub struct Audience<'a> {
    pub workflows: &'a mut Workflows,
    pub commands: &'a mut Commands,
    pub uplink: &'a mut Uplink,
    pub env: &'a mut Environment,
}

/// What the listener remembers across restarts.
#[derive(Default)]
pub struct Heard {
    pub signals: SignalState,
    pub button: Option<ButtonReading>,
    /// Absent if they have not been stored yet, or need not be again.
    pub stop_tasks: Option<Vec<TaskDigest>>,
    /// Whether DeviceAgent echoes request ids.
    pub echo: Option<bool>,
}

impl Listener {
    pub fn new(heard: Heard) -> Self {
        Self {
            identities: Identities::default(),
            orphan_tasks: OrphanTasks::default(),
            other_apps: OtherApps::new(heard.stop_tasks),
            context: ContextWatch { signals: heard.signals, button: heard.button },
            has_checked_store: false,
        }
    }

    pub fn take_heard(&mut self, env: &Environment) -> Heard {
        let ContextWatch { signals, button } = &self.context;
        Heard {
            signals: signals.clone(),
            button: *button,
            stop_tasks: self.other_apps.take_unsaved(),
            echo: env.device.echo,
        }
    }

    pub fn take_message(&mut self, message: DeviceMessage, to: &mut Audience<'_>) {
        match message {
            DeviceMessage::Context(context) => {
                to.env.device.listener.note_heard(to.env.clock.now);
                self.context.take(&context, None, to);
            }
            DeviceMessage::Event(event) => {
                to.env.device.listener.note_heard(to.env.clock.now);
                match to.env.catalog.dialect().read_event(&event) {
                    Some(mut message) => self.take_task_message(&mut message, None, to),
                    None => to.uplink.note_unreadable(to.env),
                }
            }
            DeviceMessage::Reply { id, body } => {
                if let Some(purpose) = to.env.device.calls.take_answered(CallId(id)) {
                    let reply = to.env.catalog.dialect().read_reply(body);
                    self.take_reply(CallId(id), purpose, reply, to);
                }
            }
        }
    }

    /// DeviceAgent has gone. The next connection may be to a new one, so every task is looked for again.
    pub fn lose_device(&mut self, to: &mut Audience<'_>) {
        to.env.device.calls.forget_all();
        self.take_early_messages(to);
        self.identities = Identities::default();
        lose_tasks(to.workflows, to.env);
    }

    pub fn take_lost_reply(&mut self, call: CallId, to: &mut Audience<'_>) {
        if let Some(purpose) = to.env.device.calls.take_answered(call) {
            self.take_reply(call, purpose, Reply::Lost, to);
        }
    }

    pub fn take_timeouts(&mut self, to: &mut Audience<'_>) {
        while let Some((call, purpose)) = to.env.device.calls.take_timed_out(to.env.clock.now) {
            self.take_reply(call, purpose, Reply::Lost, to);
        }
    }

    /// An event, or an entry of the list that call `answers` asked for.
    fn take_task_message(
        &mut self,
        message: &mut TaskMessage,
        answers: Option<CallId>,
        to: &mut Audience<'_>,
    ) {
        self.identities.identify(message, to.workflows, to.env);
        identity::attribute_if_nameless(message, to.workflows);
        identity::note_if_unclaimed(message, to.workflows, to.env);
        if !self.identities.keep_if_early(message, answers, to.workflows, to.env) {
            self.take_identified(message, answers, to);
        }
    }

    fn take_early_messages(&mut self, to: &mut Audience<'_>) {
        while let Some(mut early) = self.identities.take_early(to.env) {
            self.identities.identify(&mut early.message, to.workflows, to.env);
            self.take_identified(&early.message, early.answers, to);
        }
    }

    fn take_identified(
        &mut self,
        message: &TaskMessage,
        answers: Option<CallId>,
        to: &mut Audience<'_>,
    ) {
        let catalog = Arc::clone(&to.env.catalog);
        let updates = message.updates(subject_of(to.workflows, &message.ids, &catalog), &catalog);
        let is_others =
            message.ids.request_id.as_deref().is_some_and(|id| RequestId::kind_of(id).is_none());
        let mut dropped =
            Some(if is_others { DropReason::OtherApp } else { DropReason::NotAllowlisted });
        for update in &updates {
            to.env.device.listener.tells_of_starts |= update.news == TaskNews::Started;
            let outcome = self.take_update(update, answers, to);
            dropped = dropped.and(outcome);
        }
        if let (Said::Event { name, .. }, Some(reason)) = (&message.said, dropped) {
            to.uplink.history.dropped(name, &message.ids, reason, to.env.clock.wall.0);
        }
    }

    /// `answers` is the call that asked for a status. Gives why the cloud hears nothing of it.
    fn take_update(
        &mut self,
        update: &TaskUpdate,
        answers: Option<CallId>,
        to: &mut Audience<'_>,
    ) -> Option<DropReason> {
        let deed = self.other_apps.take_update(update, to.env);
        let Some(place) = locate(to.workflows, &update.ids) else {
            if let Some(deed) = deed {
                self.take_deed(deed, update, answers, to);
            }
            // The task of a step that only started an activity may last as long as that does.
            if let Some(place) = locate_finished(to.workflows, &update.ids) {
                return task::end_activity_of_finished_step(to.workflows, place, update, to.env)
                    .err();
            }
            return Some(self.orphan_tasks.take_update(update, to.workflows, to.env));
        };
        self.orphan_tasks.note_if_ended(update);
        task::apply_task_update(to.workflows, place, update, answers, to.env).err()
    }

    fn take_deed(
        &mut self,
        deed: Deed,
        update: &TaskUpdate,
        answers: Option<CallId>,
        to: &mut Audience<'_>,
    ) {
        match deed {
            Deed::Stop(capability) => {
                let asked_before = answers.and_then(|list| to.env.device.time_told_by(list));
                let is_earlier = asked_before.is_some();
                if answers.is_some() && to.env.device.has_listed() {
                    to.env.device.listener.doubt(to.env.clock.now);
                }
                let stop = Change::OtherAppsStop { halt: Halt::by([&*capability]), asked_before };
                to.commands.stop_at_once(stop, to.workflows, to.env);
                // What runs now, if anything does, was started anew by someone else.
                let has_worked = is_earlier && update.news.state() == TaskState::Completed;
                if let Some(activity) = capability.stops.as_ref().filter(|_| has_worked) {
                    transitions::activity::end_everywhere(
                        to.workflows,
                        activity,
                        Some(Reason::CancelledOnDevice),
                    );
                }
            }
            Deed::UnrecordedStop if !self.has_checked_store => {
                unrecorded::hold_all(to.workflows, to.env)
            }
            Deed::UnrecordedStop => {}
            Deed::Start { activity } => {
                transitions::activity::end_as_replaced(to.workflows, &activity, to.env)
            }
        }
    }

    fn take_reply(&mut self, call: CallId, purpose: Purpose, reply: Reply, to: &mut Audience<'_>) {
        match purpose {
            Purpose::Submit(ids) => self.take_submission(call, &ids, reply, to),
            Purpose::Poll(ids) => self.take_status(call, ids, reply, to),
            // The task may have just ended, which its status will tell.
            Purpose::Cancel(ids) if matches!(reply, Reply::Error { .. }) => {
                change_contact(to.workflows, &ids, Contact::want_poll);
                let answer = to.env.catalog.dialect().read_status(&reply);
                if matches!(answer, StatusAnswer::NotFound) && locate(to.workflows, &ids).is_none()
                {
                    self.orphan_tasks.note_ended(&ids);
                }
            }
            Purpose::Cancel(_) => {}
            Purpose::List => self.take_task_list(call, reply, to),
            Purpose::Queues => {
                let Uplink { answers, history, .. } = to.uplink;
                answers.send_status(
                    to.env.catalog.dialect().read_queues(&reply),
                    to.workflows,
                    history,
                    to.env,
                );
            }
            Purpose::Context => self.context.take_reply(call, reply, to),
            Purpose::Info => {
                let info = to.env.catalog.dialect().read_info(&reply).unwrap_or_default();
                if info.instance_id.is_some() && !to.env.device.echoes_ids() {
                    look_again_for_missing(to.workflows, to.env.device.calls.next_id());
                }
                to.env.device.set_info(info);
                to.uplink.answers.correct_hello(to.workflows, to.env);
                to.workflows.wake_waiting();
            }
            Purpose::Register => {
                let (device, now) = (&mut to.env.device, to.env.clock.now);
                device.listener.end_registering(now);
                if reply.was_withdrawn() {
                    device.listener.doubt(now);
                } else {
                    device.ask(CallArgs::ListTasks {}, Purpose::List);
                    device.ask_for_context(now);
                }
            }
        }
        self.take_early_messages(to);
    }

    fn take_submission(
        &mut self,
        call: CallId,
        ids: &TaskIds,
        reply: Reply,
        to: &mut Audience<'_>,
    ) {
        if let Some(message) = to.env.catalog.dialect().read_submission(reply, ids) {
            self.identities.note_accepted(&message, to.env);
            self.take_identified(&message, None, to);
            return;
        }
        let next_call = to.env.device.calls.next_id();
        change_contact(to.workflows, ids, |contact| {
            if contact.state == ContactState::Calling && contact.submit_call == Some(call) {
                contact.lose(next_call);
            }
        });
    }

    fn take_status(&mut self, call: CallId, asked: TaskIds, reply: Reply, to: &mut Audience<'_>) {
        let answer = match to.env.catalog.dialect().read_status(&reply) {
            // A restarted DeviceAgent has given our task's id to another task.
            StatusAnswer::Found(update) if contradicts(&update.ids, &asked) => {
                StatusAnswer::NotFound
            }
            answer => answer,
        };
        change_contact(to.workflows, &asked, |contact| {
            if contact.poll() == Some(Poll::Asking(call)) {
                contact.set_poll(Poll::Idle);
            }
            if matches!(answer, StatusAnswer::NotFound) && contact.poll().is_some() {
                contact.state = ContactState::Missing;
            }
        });
        if let StatusAnswer::Found(mut message) = answer {
            to.env.device.note_echo(message.ids.request_id.is_some(), true);
            message.ids = asked;
            self.take_identified(&message, Some(call), to);
        }
    }

    fn take_task_list(&mut self, call: CallId, reply: Reply, to: &mut Audience<'_>) {
        let Some(mut messages) = to.env.catalog.dialect().read_task_list(&reply) else {
            // It is owed until it works, since a task that no step wants may be out there.
            let config = &to.env.config;
            let is_idle = to.workflows.live.is_empty();
            let pause_ms = if is_idle { config.status_poll_ms } else { config.call_timeout_ms };
            to.env.device.want_task_list(to.env.clock.now + pause_ms);
            to.env.device.note_listed(call, to.env.clock.now);
            return to.workflows.wake_waiting();
        };
        if !self.has_checked_store {
            unrecorded::adopt_tasks(&messages, to.workflows, to.env);
        }
        let asked_after = to.env.clock.now.earlier_by(to.env.config.call_timeout_ms);
        to.env
            .device
            .unclaimed
            .keep_listed(messages.iter().map(|message| &message.ids), asked_after);
        for message in &mut messages {
            self.take_task_message(message, Some(call), to);
        }
        self.other_apps.end_list(&messages, to.env);
        self.has_checked_store = true;
        to.env.device.note_listed(call, to.env.clock.now);
        to.workflows.wake_waiting();
        change_every_contact(to.workflows, |contact| {
            if contact.state == ContactState::Lost && contact.fresh_from <= call {
                contact.state = ContactState::Missing;
            }
        });
    }
}

/// The list came before DeviceAgent had said that it is still the same one.
fn look_again_for_missing(all: &mut Workflows, next_call: CallId) {
    change_every_contact(all, |contact| {
        if contact.is_missing() {
            contact.lose(next_call);
        }
    });
}

fn lose_tasks(all: &mut Workflows, env: &mut Environment) {
    let (now, next_call) = (env.clock.now, env.device.calls.next_id());
    let in_touch_ms = env.config.status_poll_ms + env.config.call_timeout_ms;
    let echoes_ids = env.device.echoes_ids();
    env.device.disconnect();
    change_every_contact(all, |contact| {
        // Without an echo, a task that was not found may yet be among the listed ones.
        if contact.is_missing() && contact.submit_call.is_none() && echoes_ids {
            return;
        }
        if contact.is_known() && now <= contact.heard_at + in_touch_ms {
            contact.heard_at = now;
        }
        contact.submit_call = None;
        contact.lose(next_call);
    });
    // A stop method that failed is tried again on the next connection.
    let has_failed_method =
        |step: &Step| step.stop().is_some_and(|stop| stop.helpers.iter().any(Helper::has_failed));
    for workflow in &mut all.live {
        for id in workflow.select(has_failed_method) {
            if let Some(stop) = workflow.edit(id).phase.stop_mut() {
                stop.helpers.retain(|helper| !helper.has_failed());
            }
        }
    }
}

fn contradicts(said: &TaskIds, asked: &TaskIds) -> bool {
    let differs = |said: &Option<String>, asked: &Option<String>| {
        said.is_some() && asked.is_some() && said != asked
    };
    differs(&said.request_id, &asked.request_id)
        || differs(&said.cloud_workflow_id, &asked.cloud_workflow_id)
        || differs(&said.cloud_step_id, &asked.cloud_step_id)
}

fn change_contact(all: &mut Workflows, ids: &TaskIds, change: impl FnOnce(&mut Contact)) {
    let Some(place) = locate(all, ids) else { return };
    let workflow = &mut all.live[place.workflow];
    workflow.touch();
    if let Some(contact) = workflow.contact_mut(place.step, place.slot) {
        change(contact);
    }
}

fn change_every_contact(all: &mut Workflows, mut change: impl FnMut(&mut Contact)) {
    for workflow in &mut all.live {
        workflow.touch();
        let tasks: Vec<_> = workflow
            .steps()
            .flat_map(|(id, step)| step.open_tasks().map(move |(slot, _)| (id, slot)))
            .collect();
        for (id, slot) in tasks {
            if let Some(contact) = workflow.contact_mut(id, slot) {
                change(contact);
            }
        }
    }
}
