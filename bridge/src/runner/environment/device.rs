//! The connection to DeviceAgent, and what DeviceAgent has said of itself and of the robot.

use serde::{Deserialize, Serialize};

use super::calls::{Calls, Priority, Purpose};
use super::listener::ListenerWatch;
use super::unclaimed::UnclaimedTasks;
use crate::context::Context;
use crate::contract::{CallArgs, DeviceInfo};
use crate::runner::model::CallId;
use crate::time::BootMs;

/// For how long a context that was asked for is good to start on.
const CURRENT_MS: u64 = 50;
/// How old the last list may be as work begins.
const BASELINE_MS: u64 = 60_000;

#[derive(Serialize, Deserialize)]
pub struct Device {
    pub calls: Calls,
    pub listener: ListenerWatch,
    pub unclaimed: UnclaimedTasks,
    /// Whether DeviceAgent echoes request ids, once that has been seen. It is stored.
    pub echo: Option<bool>,
    connection: Connection,
    /// The latest answer to `getInfo`, kept while DeviceAgent is away.
    info: DeviceInfo,
    context: Context,
    context_at: BootMs,
    has_given_context: bool,
}

#[derive(Serialize, Deserialize)]
enum Connection {
    /// No attempt to connect has ended yet.
    Untried,
    Away,
    Open(Session),
}

#[derive(Serialize, Deserialize)]
struct Session {
    opened_at: BootMs,
    has_info: bool,
    /// A `listTasks` has been answered, or has failed.
    has_listed: bool,
    /// The last list that was answered, or has failed, and when.
    last_list: Option<(CallId, BootMs)>,
    /// A list that was asked for as work began, and when. What it shows is older than that work.
    baseline: Option<(CallId, BootMs)>,
    feed: ContextFeed,
    context_asked_at: BootMs,
    /// `listTasks` is owed from this time on.
    list_at: Option<BootMs>,
}

/// How the context comes. It is at least as new as the answers to the calls before `before`.
#[derive(Clone, Copy, Serialize, Deserialize)]
enum ContextFeed {
    NoneYet,
    Polled { before: CallId },
    Pushed { before: CallId },
}

impl Device {
    pub fn new(first_call: CallId, call_timeout_ms: u64) -> Self {
        Self {
            calls: Calls::new(first_call, call_timeout_ms),
            listener: ListenerWatch::default(),
            unclaimed: UnclaimedTasks::default(),
            echo: None,
            connection: Connection::Untried,
            info: DeviceInfo::default(),
            context: Context::default(),
            context_at: BootMs(0),
            has_given_context: false,
        }
    }

    pub fn connect(&mut self, now: BootMs) {
        self.connection = Connection::Open(Session {
            opened_at: now,
            has_info: false,
            has_listed: false,
            last_list: None,
            baseline: None,
            feed: ContextFeed::NoneYet,
            context_asked_at: now,
            list_at: None,
        });
        self.ask(CallArgs::GetInfo {}, Purpose::Info);
        self.want_context(self.calls.next_id(), now);
        self.ask(CallArgs::ListTasks {}, Purpose::List);
    }

    pub fn disconnect(&mut self) {
        self.connection = Connection::Away;
        self.calls.forget_all();
        self.listener = ListenerWatch::default();
        self.unclaimed = UnclaimedTasks::default();
        self.context.orphan();
    }

    pub fn ask(&mut self, args: CallArgs, purpose: Purpose) -> CallId {
        self.calls.make(args, purpose, Priority::Ordinary)
    }

    pub fn connected_at(&self) -> Option<BootMs> {
        self.session().map(|session| session.opened_at)
    }

    pub fn is_connected(&self) -> bool {
        self.session().is_some()
    }

    /// It has been tried, and is not there.
    pub fn is_away(&self) -> bool {
        matches!(self.connection, Connection::Away)
    }

    /// DeviceAgent has said what it is and what it sees, or has failed to.
    pub fn is_ready(&self) -> bool {
        self.has_info() && !matches!(self.feed(), ContextFeed::NoneYet)
    }

    pub fn has_info(&self) -> bool {
        self.session().is_some_and(|session| session.has_info)
    }

    pub fn info(&self) -> &DeviceInfo {
        &self.info
    }

    pub fn set_info(&mut self, info: DeviceInfo) {
        self.info = info;
        if let Connection::Open(session) = &mut self.connection {
            session.has_info = true;
        }
    }

    pub fn echoes_ids(&self) -> bool {
        self.echo == Some(true)
    }

    /// Lost tasks are looked for in a list, so what a list or a status shows outweighs an event.
    pub fn note_echo(&mut self, has_echoed: bool, is_status: bool) {
        if is_status || self.echo.is_none() {
            self.echo = Some(has_echoed);
        }
    }

    /// A socket registers by connecting anew, which would lose the replies that are on their way.
    pub fn register_at(&self) -> Option<BootMs> {
        self.listener.register_at().filter(|_| self.calls.is_idle())
    }

    pub fn register_if_due(&mut self, now: BootMs) {
        if self.register_at().is_some_and(|at| at <= now) {
            log::warn!("DeviceAgent's events seem lost, so the listener is registered again");
            self.listener.begin_registering();
            self.ask(CallArgs::RegisterListener {}, Purpose::Register);
        }
    }

    pub fn context(&self) -> &Context {
        &self.context
    }

    /// A DeviceAgent that never has is not waited for.
    pub fn has_given_context(&self) -> bool {
        self.has_given_context
    }

    pub fn distrust_context(&mut self) {
        if !self.pushes_context() {
            self.context.orphan();
        }
    }

    pub fn pushes_context(&self) -> bool {
        matches!(self.feed(), ContextFeed::Pushed { .. })
    }

    /// Whether the context is as new as the answer to call `from` would be.
    pub fn has_context(&self, from: CallId) -> bool {
        match self.feed() {
            ContextFeed::NoneYet => false,
            ContextFeed::Polled { before } | ContextFeed::Pushed { before } => from < before,
        }
    }

    /// Whether the context is good to start on, since the stop button may have been pressed after
    /// an older one. Pushes count only while the listener is known to work.
    pub fn has_current_context(&self, from: Option<CallId>, now: BootMs) -> bool {
        let has_just_come =
            from.is_some_and(|from| self.has_context(from)) && now <= self.context_at + CURRENT_MS;
        has_just_come || (self.pushes_context() && self.listener.has_just_spoken(now))
    }

    /// When the context was last asked for, if it comes only when it is asked for.
    pub fn context_polled_at(&self) -> Option<BootMs> {
        if self.pushes_context() { None } else { self.context_asked_at() }
    }

    /// Makes sure that a context as new as the answer to call `from` is here or on its way.
    pub fn want_context(&mut self, from: CallId, now: BootMs) {
        if !self.has_context(from) && !self.calls.is_asking(&Purpose::Context, from) {
            self.ask_for_context(now);
        }
    }

    pub fn ask_for_context(&mut self, now: BootMs) {
        if let Connection::Open(session) = &mut self.connection {
            session.context_asked_at = now;
            self.ask(CallArgs::GetPlanningContext {}, Purpose::Context);
        }
    }

    pub fn context_asked_at(&self) -> Option<BootMs> {
        self.session().map(|session| session.context_asked_at)
    }

    /// A message could not be read, and it may have been a push. What was pushed before is no
    /// longer known to be current.
    pub fn doubt_context(&mut self, now: BootMs) {
        if self.pushes_context()
            && let Connection::Open(session) = &mut self.connection
        {
            session.feed = ContextFeed::NoneYet;
            self.context.orphan();
            self.ask_for_context(now);
        }
    }

    pub fn has_listed(&self) -> bool {
        self.session().is_some_and(|session| session.has_listed)
    }

    /// Whether a list that answers call `from`, or a later one, has come.
    pub fn has_list(&self, from: CallId) -> bool {
        self.session().and_then(|session| session.last_list).is_some_and(|(call, _)| from <= call)
    }

    pub fn want_list(&mut self, from: CallId) {
        if self.is_connected()
            && !self.has_list(from)
            && !self.calls.is_asking(&Purpose::List, from)
        {
            self.ask(CallArgs::ListTasks {}, Purpose::List);
        }
    }

    /// A stop that only a list tells of has no time. This keeps an old one from ending new work.
    pub fn list_as_work_begins(&mut self, now: BootMs) {
        let last_list = self.session().and_then(|session| session.last_list);
        if last_list.is_some_and(|(_, at)| at + BASELINE_MS <= now) {
            let call = self.ask(CallArgs::ListTasks {}, Purpose::List);
            if let Connection::Open(session) = &mut self.connection {
                (session.baseline, session.last_list) =
                    (Some((call, now)), last_list.map(|(call, _)| (call, now)));
            }
        }
    }

    /// The latest time at which anything that this list is the first to show can have happened.
    pub fn time_told_by(&self, list: CallId) -> Option<BootMs> {
        let session = self.session()?;
        let baseline =
            session.baseline.filter(|(call, _)| *call == list).map(|(_, at)| at.earlier_by(1));
        if session.has_listed { baseline } else { Some(session.opened_at) }
    }

    pub fn note_listed(&mut self, call: CallId, now: BootMs) {
        if let Connection::Open(session) = &mut self.connection {
            session.has_listed = true;
            session.last_list = session.last_list.max(Some((call, now)));
        }
    }

    /// `answers` is absent for a push. `context` is absent if the call failed.
    pub fn set_context(&mut self, context: Option<Context>, answers: Option<CallId>, now: BootMs) {
        self.context_at = now;
        let has_missed_a_push = answers.is_some()
            && self.pushes_context()
            && context.as_ref().is_some_and(|polled| !polled.has_same_values(&self.context));
        if has_missed_a_push {
            self.listener.doubt(now);
        }
        match context {
            Some(context) => (self.context, self.has_given_context) = (context, true),
            None if self.pushes_context() => {}
            None => self.context.orphan(),
        }
        let feed = match answers {
            None => ContextFeed::Pushed { before: self.calls.next_id() },
            Some(call) if self.pushes_context() && !has_missed_a_push => {
                ContextFeed::Pushed { before: call.next() }
            }
            Some(call) => ContextFeed::Polled { before: call.next() },
        };
        if let Connection::Open(session) = &mut self.connection {
            session.feed = feed;
        }
    }

    /// Does nothing if a list is owed already, or while DeviceAgent is away: each connection
    /// begins with one.
    pub fn want_task_list(&mut self, at: BootMs) {
        if let Connection::Open(session) = &mut self.connection {
            session.list_at.get_or_insert(at);
        }
    }

    pub fn task_list_due_at(&self) -> Option<BootMs> {
        self.session()?.list_at
    }

    pub fn list_tasks_if_due(&mut self, now: BootMs) {
        if let Connection::Open(session) = &mut self.connection
            && session.list_at.take_if(|at| *at <= now).is_some()
        {
            self.ask(CallArgs::ListTasks {}, Purpose::List);
        }
    }

    fn session(&self) -> Option<&Session> {
        match &self.connection {
            Connection::Open(session) => Some(session),
            Connection::Untried | Connection::Away => None,
        }
    }

    fn feed(&self) -> ContextFeed {
        self.session().map_or(ContextFeed::NoneYet, |session| session.feed)
    }
}
