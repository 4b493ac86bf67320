//! The workflow runner. It is pure: it has no clock, socket or disk of its own.

mod admit;
mod config;
mod control;
mod env;
mod halt;
mod history;
mod inputs;
mod judge;
mod ledger;
mod lookup;
mod merge;
mod observe;
mod parked;
mod pass;
mod port;
mod records;
mod replies;
mod report;
mod state;
mod uplink;

use std::collections::VecDeque;
use std::sync::Arc;

pub use config::{Boot, Config, Now};
pub use history::{Overview, RecentDrop, RecentEvent};
pub use port::Call;
pub use uplink::Outgoing;

use self::env::Env;
use self::ledger::{Ledger, Urgency};
use self::pass::Pass;
use self::port::{Port, Purpose};
use self::records::Meta;
use self::replies::Reply;
use self::state::Workflow;
use self::uplink::{Answers, Outbox, Pending};
use crate::catalog::Catalog;
use crate::contract::{CallArgs, Receipt, WorkflowStatus};
use crate::store::{Batch, Storage, StoreError};

/// Smaller call ids are left to whoever shares the port.
const FIRST_CALL_ID: u64 = 1 << 20;

/// Runs the cloud's workflows on a TaskManager.
///
/// Inputs only change facts, and [`advance`](Self::advance) derives what is due from them:
///
/// 1. Give it what has happened, with the `handle_*` methods.
/// 2. Call `advance`, then and whenever [`deadline`](Self::deadline) has passed.
/// 3. Drain [`poll_call`](Self::poll_call), then the other `poll_*` methods.
/// 4. Write each batch from [`poll_commit`](Self::poll_commit) to the storage that it reads,
///    and say how that went with [`handle_commit`](Self::handle_commit).
/// 5. Read `deadline` last.
pub struct CloudIntentWorkflowRunner {
    env: Env,
    /// The unfinished workflows, and finished ones that left something on the robot.
    workflows: Vec<Workflow>,
    answers: Answers,
    parked: Option<parked::Parked>,
    receipts: VecDeque<Pending>,
    handed_over: VecDeque<(u64, Receipt)>,
    nonce: u64,
    created: u64,
    state_lost: bool,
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
        let stored = Ledger::default().get::<Meta>(records::META, storage)?;
        let workflows = records::load_live(storage, &catalog)?;
        let mut meta = stored.unwrap_or_default();
        let has_rebooted =
            meta.boot_id != boot.boot_id || now.boot_ms + meta.clock_offset < meta.written_at;
        if has_rebooted {
            meta.clock_offset = meta.written_at;
        }
        let mut runner = Self { workflows, ..Self::new(config, catalog, boot, now, meta) };
        if runner.state_lost {
            runner.env.ledger.want(Urgency::Now, runner.env.now);
        }
        for workflow in
            runner.workflows.iter_mut().filter(|it| has_rebooted && !it.body_use().only_awaits_time)
        {
            runner.env.interrupt(workflow);
        }
        Ok(runner)
    }

    /// For when the store cannot be opened: only stops run.
    pub fn without_storage(config: Config, catalog: Arc<Catalog>, boot: Boot, now: Now) -> Self {
        let mut runner = Self::new(config, catalog, boot, now, Meta::default());
        runner.env.ledger.error =
            Some(StoreError::Unavailable("the store cannot be opened".to_owned()));
        runner
    }

    fn new(config: Config, catalog: Arc<Catalog>, boot: Boot, now: Now, mut meta: Meta) -> Self {
        meta.boot_id = boot.boot_id;
        meta.state_lost |= boot.state_lost;
        let state_lost = meta.state_lost;
        let mut port = Port::default();
        port.next_id = FIRST_CALL_ID + boot.nonce % (1 << 30);
        let env = Env {
            config,
            catalog,
            now: now.boot_ms + meta.clock_offset,
            wall_ms: now.wall_ms,
            opened_at: now.boot_ms + meta.clock_offset,
            is_closing: false,
            ledger: Ledger::default(),
            outbox: Outbox::new(boot.nonce, &meta),
            meta,
            port,
            context: Default::default(),
            history: Default::default(),
            ended: VecDeque::new(),
            strays: VecDeque::new(),
        };
        Self {
            env,
            workflows: Vec::new(),
            answers: Answers::default(),
            parked: None,
            receipts: VecDeque::new(),
            handed_over: VecDeque::new(),
            nonce: boot.nonce,
            created: 0,
            state_lost,
        }
    }

    /// Derives the calls, events and commits that are due.
    pub fn advance(&mut self, now: Now, storage: &dyn Storage) {
        self.set_time(now);
        while let Some((call, purpose)) = self.env.port.next_timed_out(self.env.now) {
            self.take_reply(call, purpose, Reply::Lost);
        }
        self.judge_parked(storage);
        for workflow in &mut self.workflows {
            workflow.is_stale |= workflow.wake_at.is_some_and(|at| at <= self.env.now);
        }
        self.reconcile();
        self.retire_finished(storage);
        self.want_unsaved_written();
        let env = &mut self.env;
        if env.port.list_at.take_if(|at| *at <= env.now).is_some() && env.port.is_connected() {
            env.call(CallArgs::ListTasks {}, Purpose::List, false);
        }
        if self.context_poll_at().is_some_and(|at| at <= self.env.now) {
            self.env.want_context(self.env.port.next_id);
        }
        self.answer_due();
        self.env.outbox.advance(self.env.now, self.env.config.resend_after_ms);
    }

    fn reconcile(&mut self) {
        // Whatever is stopping goes first, so that no other workflow's work delays its calls.
        while let Some(at) = (self.workflows.iter().position(|it| it.is_stale && !it.is_open()))
            .or_else(|| self.workflows.iter().position(|it| it.is_stale))
        {
            let env = &mut self.env;
            with_others(&mut self.workflows, at, |workflow, others| {
                Pass { env, workflow, others }.run();
                if std::mem::take(&mut workflow.has_changed) {
                    others.iter_mut().for_each(|other| other.is_stale |= other.is_waiting);
                }
            });
        }
    }

    fn want_unsaved_written(&mut self) {
        if self.workflows.iter().any(|it| it.unsaved.head || !it.unsaved.steps.is_empty()) {
            self.env.ledger.want(Urgency::Lazy, self.env.now);
        }
    }

    fn retire_finished(&mut self, storage: &dyn Storage) {
        let env = &mut self.env;
        for workflow in
            self.workflows.extract_if(.., |it| it.is_closed() && !it.any(|step| step.lingers()))
        {
            env.meta.finished.remember(workflow, env.now, &mut env.ledger, storage);
            env.ledger.want(Urgency::Lazy, env.now);
        }
    }

    /// A DeviceAgent that pushes no context is asked for one while a workflow runs.
    fn context_poll_at(&self) -> Option<u64> {
        let port = &self.env.port;
        let is_polled = port.is_connected() && !port.pushes_context && self.is_busy();
        is_polled.then_some(port.context_asked_at + self.env.config.status_poll_ms)
    }

    /// When `advance` is next needed, on the boot clock.
    pub fn deadline(&self) -> Option<u64> {
        let env = &self.env;
        let own = [
            env.port.deadline(),
            env.ledger.deadline(),
            env.outbox.deadline(),
            self.answers.hello_by,
            self.context_poll_at(),
        ];
        let earliest = self.workflows.iter().map(|it| it.wake_at).chain(own).flatten().min()?;
        Some(earliest.saturating_sub(env.meta.clock_offset))
    }

    /// The next call to DeviceAgent.
    pub fn poll_call(&mut self) -> Option<Call> {
        self.env.port.due.pop_front()
    }

    /// The id of an earlier call that must not be made if it has not been yet.
    pub fn poll_withdrawn(&mut self) -> Option<u64> {
        self.env.port.withdrawn.pop_front()
    }

    /// All that has changed since the last commit, if one is due and none is in flight.
    pub fn poll_commit(&mut self) -> Option<Batch> {
        let env = &mut self.env;
        env.ledger.deadline().filter(|due| *due <= env.now)?;
        self.workflows.iter_mut().for_each(|workflow| records::save(workflow, &mut env.ledger));
        env.meta.written_at = env.now;
        env.ledger.put(records::META.to_vec(), &env.meta);
        Some(env.ledger.take())
    }

    /// The next message for the cloud. Ask only while the link has room for it.
    pub fn poll_upstream(&mut self, now: Now, storage: &dyn Storage) -> Option<Outgoing> {
        self.set_time(now);
        if !self.answers.is_connected || self.answers.hello_by.is_some() {
            return None;
        }
        let env = &mut self.env;
        let answer = self.answers.poll().map(|text| Outgoing { text, fingerprint: None });
        answer.or_else(|| {
            env.outbox.poll(env.now + env.config.resend_after_ms, &mut env.ledger, storage)
        })
    }

    /// The receipt of a command that was handed over, with its ticket.
    pub fn poll_hand_over(&mut self) -> Option<(u64, Receipt)> {
        self.handed_over.pop_front()
    }

    /// Each new event and signal, once, whether or not the cloud is there.
    pub fn poll_announced(&mut self) -> Option<Arc<str>> {
        self.env.outbox.announced.pop_front()
    }

    /// Before a shutdown: starts nothing more, and makes every unwritten change due.
    pub fn flush(&mut self) {
        self.env.is_closing = true;
        self.wake_waiting();
        self.reconcile();
        self.want_unsaved_written();
        self.env.ledger.hurry();
    }

    /// What a read or a commit found wrong with the store, which must then be set aside.
    pub fn damage(&self) -> Option<&str> {
        self.env.ledger.damage.as_deref()
    }

    /// Whether a workflow is running, as opposed to awaiting a scheduled time.
    pub fn is_busy(&self) -> bool {
        self.workflows.iter().any(|it| !it.is_closed() && !it.body_use().only_awaits_time)
    }

    /// Whether events arrive faster than a working disk takes them. Some would soon be dropped.
    pub fn is_behind(&self) -> bool {
        self.env.outbox.is_behind() && self.env.ledger.error.is_none()
    }

    /// How many workflows are unfinished.
    pub fn unfinished(&self) -> usize {
        self.workflows.iter().filter(|it| !it.is_closed()).count()
    }

    /// What an operator sees.
    pub fn overview(&self) -> Overview {
        Overview {
            workflows: self.statuses(true),
            outbox_depth: self.env.meta.unacknowledged,
            storage_error: self.env.ledger.error.as_ref().map(ToString::to_string),
            recent_events: self.env.history.events.iter().cloned().collect(),
            recent_drops: self.env.history.drops.iter().cloned().collect(),
        }
    }

    fn statuses(&self, with_steps: bool) -> Vec<WorkflowStatus> {
        self.workflows.iter().filter(|it| !it.is_closed()).map(|it| it.status(with_steps)).collect()
    }

    fn unfinished_ids(&self) -> Vec<String> {
        self.statuses(false).into_iter().map(|it| it.cloud_workflow_id).collect()
    }

    fn wake_waiting(&mut self) {
        self.workflows.iter_mut().for_each(|it| it.is_stale |= it.is_waiting);
    }

    fn set_time(&mut self, now: Now) {
        self.env.now = self.env.now.max(now.boot_ms + self.env.meta.clock_offset);
        self.env.wall_ms = now.wall_ms;
    }
}

/// Lends one workflow beside all the others.
fn with_others<T>(
    workflows: &mut [Workflow],
    at: usize,
    act: impl FnOnce(&mut Workflow, &mut [Workflow]) -> T,
) -> T {
    workflows.swap(0, at);
    let (first, others) = workflows.split_at_mut(1);
    let outcome = act(&mut first[0], others);
    workflows.swap(0, at);
    outcome
}
