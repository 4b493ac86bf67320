//! The workflow runner. It is pure: it has no clock, socket or disk of its own.

mod commands;
mod config;
mod environment;
mod io;
mod model;
mod persist;
mod reconcile;
mod rules;
mod state;
mod transitions;
mod updates;
mod uplink;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use config::{Boot, Config, Now};
pub use io::{Answer, Call, Input, Outgoing, Output, Turn, Validity};
pub use model::CallId;
pub(crate) use persist::is_event_key;
pub use uplink::{Overview, RecentDrop, RecentEvent, Trouble};

use self::commands::{Command, Commands, Configurations, Scene};
use self::environment::{
    Clock, Configuration, Device, Environment, Lifecycle, Urgency, WriteBuffer,
};
use self::model::{Workflow, Workflows};
use self::persist::{Records, Saved};
use self::updates::{Audience, Listener};
use self::uplink::{Origin, Uplink, Via};
use crate::catalog::Catalog;
use crate::contract::{
    CloudMessage, Decoded, Mode, Query, ReasonCode, Rejection, decode_noting, limits,
};
use crate::store::{Batch, Storage, StoreError};
use crate::time::{BootMs, WallMs};

/// Smaller call ids are left to whoever shares the connection to DeviceAgent.
pub(crate) const FIRST_CALL_ID: u64 = 1 << 20;

/// Runs the cloud's workflows on a TaskManager.
///
/// Call [`turn`](Self::turn) whenever something has happened or the [`deadline`](Self::deadline)
/// has passed, and carry out its outputs in order.
#[derive(Serialize, Deserialize)]
pub struct CloudIntentWorkflowRunner {
    env: Environment,
    workflows: Workflows,
    commands: Commands,
    configurations: Configurations,
    listener: Listener,
    uplink: Uplink,
    records: Records,
}

impl CloudIntentWorkflowRunner {
    /// Takes up whatever the storage holds.
    pub fn open(
        config: Config,
        catalog: Arc<Catalog>,
        boot: Boot,
        now: Now,
        storage: &dyn Storage,
    ) -> Result<Self, StoreError> {
        let saved = persist::load(storage, config.provisioning, &catalog)?;
        Ok(Self::new(config, catalog, boot, now, saved, WriteBuffer::default()))
    }

    /// For when the store cannot be opened: only stops run.
    pub(crate) fn without_storage(
        config: Config,
        catalog: Arc<Catalog>,
        boot: Boot,
        now: Now,
    ) -> Self {
        Self::new(config, catalog, boot, now, Saved::default(), WriteBuffer::without_store())
    }

    fn new(
        config: Config,
        catalog: Arc<Catalog>,
        boot: Boot,
        now: Now,
        saved: Saved,
        writes: WriteBuffer,
    ) -> Self {
        let Saved { mut records, mut workflows, changes, shared, configuration } = saved;
        let (configuration, configured_catalog) =
            configuration.unwrap_or_else(|| (Configuration::default(), Arc::clone(&catalog)));
        let has_rebooted = records.boot_id != boot.boot_id
            || BootMs(now.boot_ms) + shared.clock_offset_ms < shared.written_at;
        let clock_offset_ms =
            if has_rebooted { shared.written_at.0 } else { shared.clock_offset_ms };
        records.boot_id = boot.boot_id;
        let first_call = CallId(FIRST_CALL_ID + boot.nonce % (1 << 30));
        let mut env = Environment {
            device: Device::new(first_call, config.call_timeout_ms),
            clock: Clock::new(now, clock_offset_ms),
            lifecycle: Lifecycle::Running,
            config,
            configuration,
            catalog: configured_catalog,
            provisioned_catalog: catalog,
            writes,
        };
        env.device.echo = shared.heard.echo;
        // The commit that held these changes succeeded, so they are in force.
        for change in &changes {
            commands::apply(change, &mut workflows, &env);
        }
        for workflow in &mut workflows.live {
            if boot.store_is_behind || has_rebooted {
                reconcile::doubt_head_starts(workflow, &env);
            }
            if boot.store_is_behind || (has_rebooted && !workflow.body().only_awaits_time) {
                transitions::workflow::interrupt(workflow, &env);
            }
        }
        let state_lost = shared.state_lost || boot.state_lost;
        if state_lost {
            env.writes.want(Urgency::Now, env.clock.now);
        }
        let mut uplink = Uplink::new(boot.nonce, shared.outbox, state_lost, &env);
        uplink.publish(&mut workflows, &mut env);
        let listener = Listener::new(shared.heard);
        let (commands, configurations) = (Commands::new(boot.nonce), Configurations::default());
        Self { env, workflows, commands, configurations, listener, uplink, records }
    }

    /// Takes in what has happened, and gives all that is due.
    ///
    /// Every input is taken before anything is derived from any of them, so a stop wins over
    /// whatever came with it.
    pub fn turn(&mut self, turn: Turn, storage: &dyn Storage) -> Vec<Output> {
        self.env.clock.set(turn.now);
        let was_idle = self.workflows.live.is_empty();
        for input in turn.inputs {
            self.take(input, storage);
            self.uplink.publish(&mut self.workflows, &mut self.env);
        }
        self.advance(storage);
        if was_idle && !self.workflows.live.is_empty() {
            self.env.device.list_as_work_begins(self.env.clock.now);
        }

        let mut outputs: Vec<_> = self.env.device.calls.send(self.env.clock.now);
        outputs.extend(self.begin_commit().map(Output::Commit));
        self.uplink.drain(turn.link_room, &mut self.env, storage, &mut outputs);
        for ticket in self.uplink.descriptions.take_due(&self.env) {
            let context = Box::new(uplink::describe(&self.workflows, &self.env));
            outputs.push(Output::Description {
                ticket,
                context,
                stops_seen: self.commands.local_stops,
            });
        }
        outputs
    }

    fn take(&mut self, input: Input, storage: &dyn Storage) {
        let Self { env, workflows, commands, configurations, listener, uplink, .. } = self;
        match input {
            Input::CloudConnected => uplink.connect(env),
            Input::CloudTime(time) => env.clock.set_cloud_time(WallMs(time)),
            Input::CloudDisconnected => uplink.disconnect(env),
            // A gateway sends a route's empty response as this.
            Input::CloudText(text)
                if text.len() <= limits::MESSAGE_BYTES && text.trim().is_empty() => {}
            Input::CloudText(text) => self.take_message(&text, Via::Link, false, storage),
            Input::CloudUnreadable(rejection) => uplink.reject(Origin::default(), &rejection, env),
            Input::Acks(fingerprints) => uplink.acknowledge(&fingerprints, env, storage),
            Input::HandOver { ticket, text } => {
                self.take_message(&text, Via::HandOver { ticket }, false, storage)
            }
            Input::Reply { number, commands: texts, validity } => {
                let is_late = match validity {
                    Validity::Always => false,
                    Validity::UnlessStopped { stops_seen } => stops_seen != commands.local_stops,
                    Validity::Late => true,
                };
                for (place, text) in texts.iter().enumerate() {
                    self.take_message(text, Via::Reply { reply: number, place }, is_late, storage);
                }
            }
            Input::Describe { ticket } => uplink.descriptions.ask(ticket, env),
            Input::DeviceConnected => {
                listener.lose_device(&mut Audience { workflows, commands, uplink, env });
                env.device.connect(env.clock.now);
            }
            Input::DeviceDisconnected => {
                listener.lose_device(&mut Audience { workflows, commands, uplink, env });
            }
            Input::Device(message) => {
                listener.take_message(message, &mut Audience { workflows, commands, uplink, env });
            }
            Input::DeviceUnreadable(_) => {
                env.device.doubt_context(env.clock.now);
                uplink.note_unreadable(env);
            }
            Input::ReplyLost(call) => {
                listener.take_lost_reply(call, &mut Audience { workflows, commands, uplink, env });
            }
            Input::Written => {
                env.writes.note_written();
                workflows.wake_waiting();
            }
            Input::Committed(outcome) => {
                env.writes.end_commit(outcome, env.clock.now);
                commands.end_commit(workflows, uplink, env);
                configurations.end_commit(workflows, uplink, env);
                uplink.end_commit(env);
                workflows.wake_waiting();
            }
            Input::Answered(answer) => {
                let Answer { request_id, traceparent, verdict } = *answer;
                let origin = Origin { request_id, traceparent, ..Origin::default() };
                match verdict {
                    Ok(status) => uplink.accept_for_robot(origin, status, env),
                    Err(rejection) => uplink.reject(origin, &rejection, env),
                }
            }
            Input::Shutdown => {
                env.lifecycle = Lifecycle::ShuttingDown;
                workflows.wake_all();
            }
        }
    }

    fn take_message(&mut self, text: &str, via: Via, is_late: bool, storage: &dyn Storage) {
        let Self { env, workflows, commands, configurations, uplink, records, .. } = self;
        let mut ignored_fields = Vec::new();
        let decoded = match decode_noting(text, &mut ignored_fields) {
            Decoded::Message(message) => {
                Command::from_message(message).map_err(|other| Decoded::Message(*other))
            }
            other => Err(other),
        };
        match decoded {
            Ok(mut command) => {
                let origin = command.origin(via, ignored_fields);
                let scene = &mut Scene { workflows, records, uplink, env, storage };
                if !is_late || command.expire() {
                    commands.take(command, origin, text, scene);
                } else {
                    let rejection = Rejection::new(ReasonCode::EXPIRED, "its turn is over");
                    commands.refuse(origin, rejection, text, scene);
                }
            }
            Err(Decoded::Unreadable { request_id, workflow_id, traceparent, rejection }) => {
                let origin =
                    Origin { via, request_id, workflow_id, traceparent, ..Origin::default() };
                commands.refuse(
                    origin,
                    rejection,
                    text,
                    &mut Scene { workflows, records, uplink, env, storage },
                );
            }
            Err(_) if via != Via::Link => {
                let detail = "only a command about a workflow can be handed over, or be in a reply";
                let rejection = Rejection::new(ReasonCode::INVALID_MESSAGE, detail);
                uplink.reject(Origin { via, ..Origin::default() }, &rejection, env);
            }
            Err(Decoded::GatewayError(error)) => uplink.note_gateway_error(&error, env),
            Err(Decoded::Message(CloudMessage::Ack(ack))) => {
                uplink.acknowledge(&ack.event_fingerprints, env, storage);
            }
            Err(Decoded::Message(CloudMessage::Configure(command))) => {
                let (request_id, traceparent) =
                    (command.request_id.clone(), command.traceparent.clone());
                let origin =
                    Origin { request_id, traceparent, ignored_fields, ..Origin::default() };
                configurations.take(*command, origin, workflows, uplink, env);
            }
            Err(Decoded::Message(CloudMessage::GetStatus(query)))
                if let Some(id) = query.cloud_workflow_id.clone() =>
            {
                self.tell_of_workflow(id, query, storage);
            }
            Err(Decoded::Message(query)) => uplink.answers.ask(query, env),
        }
    }

    /// Answers `get_status` for one workflow, which may have finished long ago.
    fn tell_of_workflow(&mut self, id: String, query: Query, storage: &dyn Storage) {
        let Self { env, workflows, uplink, records, .. } = self;
        if let Some(live) = workflows.find(&id) {
            return uplink.tell_of(query, Some(live), workflows, env);
        }
        match records.recall(&id, env, storage) {
            Ok(finished) => {
                uplink.tell_of(query, finished.as_ref().map(|it| &it.workflow), workflows, env);
            }
            Err(error) => {
                let (request_id, workflow_id) = (query.request_id, Some(id));
                let origin = Origin { request_id, workflow_id, ..Origin::default() };
                uplink.reject(origin, &Rejection::new(ReasonCode::STORAGE_UNAVAILABLE, error), env);
            }
        }
    }

    fn advance(&mut self, storage: &dyn Storage) {
        let Self { env, workflows, commands, listener, uplink, records, .. } = self;
        listener.take_timeouts(&mut Audience { workflows, commands, uplink, env });
        commands.retry_awaiting_plan(&mut Scene { workflows, records, uplink, env, storage });
        reconcile::reconcile(workflows, env);
        uplink.publish(workflows, env);
        records.archive_finished(workflows, env, storage);

        let now = env.clock.now;
        if workflows.live.iter().any(|workflow| workflow.unsaved().is_any()) {
            env.writes.want(Urgency::Lazy, now);
        }
        if env.lifecycle == Lifecycle::ShuttingDown {
            env.writes.hurry();
        }
        env.device.list_tasks_if_due(now);
        env.device.register_if_due(now);
        if self.context_poll_at().is_some_and(|at| at <= now) {
            self.env.device.ask_for_context(now);
        }
        self.uplink.advance(&self.workflows, &mut self.env, storage);
    }

    /// All that has changed since the last commit, if one is due and none is in flight.
    fn begin_commit(&mut self) -> Option<Batch> {
        let env = &mut self.env;
        if env.writes.deadline()? > env.clock.now {
            return None;
        }
        let shared = persist::Shared {
            clock_offset_ms: env.clock.offset_ms,
            written_at: env.clock.now,
            outbox: self.uplink.outbox.counts().clone(),
            heard: self.listener.take_heard(env),
            state_lost: self.uplink.answers.has_untold_loss(),
        };
        self.records.save(
            &mut self.workflows,
            self.commands.pending_changes(),
            shared,
            &mut env.writes,
        );
        let mut batch = env.writes.begin_commit();
        // A record that a step is sent on stays even if its sync fails, and a rejected command must not.
        batch.tells_of_write &= self.commands.pending_changes().next().is_none();
        Some(batch)
    }

    fn context_poll_at(&self) -> Option<BootMs> {
        updates::context_poll_at(&self.workflows, self.is_busy(), &self.env)
    }

    /// When the next turn is needed even if nothing happens, as a [`Now::boot_ms`].
    pub fn deadline(&self) -> Option<u64> {
        let env = &self.env;
        let own = [
            env.device.calls.deadline(),
            env.device.task_list_due_at(),
            env.device.register_at(),
            self.context_poll_at(),
            env.writes.deadline(),
            self.uplink.outbox.deadline(),
            self.uplink.answers.hello_by(),
            self.uplink.descriptions.deadline(),
        ];
        let timers = self.workflows.live.iter().filter_map(Workflow::next_timer).map(|(_, at)| at);
        own.into_iter().flatten().chain(timers).min().map(|at| env.clock.on_machine(at))
    }

    /// What a read or a commit found wrong with the store, which must then be set aside.
    pub fn damage(&self) -> Option<&str> {
        self.env.writes.damage()
    }

    /// Whether a workflow is running, as opposed to awaiting a scheduled time or a resume.
    pub(crate) fn is_busy(&self) -> bool {
        self.workflows
            .unfinished()
            .any(|workflow| !workflow.body().only_awaits_time && !workflow.rests_in_pause())
    }

    /// Whether an event waits for a disk that works, or for a link that is up.
    pub(crate) fn has_events_to_pass_on(&self) -> bool {
        self.env.writes.error().is_none() && self.uplink.outbox.has_work()
    }

    /// Whether events arrive faster than a working disk takes them. Some would soon be dropped.
    pub(crate) fn is_behind(&self) -> bool {
        self.uplink.outbox.is_behind() && self.env.writes.error().is_none()
    }

    pub(crate) fn has_said_hello(&self) -> bool {
        self.uplink.answers.has_said_hello()
    }

    /// How many workflows are unfinished.
    pub fn unfinished(&self) -> usize {
        self.workflows.unfinished().count()
    }

    /// Whether DeviceAgent echoes the bridge's ids, if a task has shown it.
    pub(crate) fn has_seen_echo(&self) -> Option<bool> {
        self.env.device.echo
    }

    /// The latest time that a workflow failed or was held.
    pub fn trouble(&self) -> Option<&Trouble> {
        self.uplink.history.tally.trouble.as_ref()
    }

    /// The provisioned catalog with the cloud's vocabulary.
    pub fn catalog(&self) -> &Arc<Catalog> {
        &self.env.catalog
    }

    /// The robot's name, and its catalog without the cloud's vocabulary.
    pub(crate) fn provisioning(&self) -> (&str, &Catalog) {
        (&self.env.config.device_id, &self.env.provisioned_catalog)
    }

    /// The provisioned mode, unless the cloud has narrowed it.
    pub(crate) fn mode(&self) -> Mode {
        self.env.rights().mode_in_force()
    }

    /// The capabilities that the settings or the cloud have disabled.
    pub(crate) fn disabled(&self) -> Vec<String> {
        [&self.env.config.disabled[..], &self.env.configuration.restrictions.disabled].concat()
    }

    /// What an operator sees.
    pub fn overview(&self) -> Overview {
        self.uplink.overview(&self.workflows, &self.env)
    }
}
