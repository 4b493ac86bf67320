//! The simulator's state, its clock and its outputs.

use std::collections::VecDeque;

use anyhow::Context as _;
use serde_json::json;

use crate::{
    Deed, Entry, Event, Flaw, Home, Output,
    body::Body,
    context::Facts,
    happening::Faults,
    methods::{Panel, Schedules},
    sensors::{SAMPLE_EVERY_MS, Sensors},
    sources,
    task::{Key, Tasks},
};

/// Past this many unread entries, the journal forgets its oldest.
const JOURNAL_CAPACITY: usize = 100_000;
/// Past this many unread outputs, the peer counts as gone.
const OUTPUT_CAPACITY: usize = 100_000;

pub(crate) struct Clock {
    pub now: u64,
    pub wall_at_zero: i64,
    /// Simulated milliseconds for each one of the wall clock.
    pub speed: f64,
}

impl Clock {
    pub fn wall(&self) -> u64 {
        ((self.now as f64 / self.speed) as u64).saturating_add_signed(self.wall_at_zero)
    }

    pub fn when_wall_reads(&self, wall: u64) -> u64 {
        ((wall as f64 - self.wall_at_zero as f64) * self.speed).ceil() as u64
    }
}

/// The robot and its TaskManager, with no clock, socket or disk.
///
/// Time is milliseconds since [`Self::new`]. Call [`Self::advance_to`], then hand in calls
/// ([`Self::handle_line`]) and happenings ([`Self::inject`]), then drain [`Self::poll_output`],
/// and come back no later than [`Self::next_deadline`]. The same inputs at the same times give
/// the same replies, events and journal. It starts with a peer connected.
pub struct Simulator {
    pub(crate) home: Home,
    pub(crate) clock: Clock,
    pub(crate) body: Body,
    pub(crate) sensors: Sensors,
    pub(crate) panel: Panel,
    pub(crate) schedules: Schedules,
    pub(crate) faults: Faults,
    pub(crate) tasks: Tasks,
    pub(crate) keys_given: Key,
    pub(crate) restarts: u64,
    /// Held back until the context of the same change has gone out.
    pub(crate) events: Vec<Event>,
    started_at_wall: u64,
    next_sample_at: u64,
    connected: bool,
    pushed: Option<Facts>,
    outputs: VecDeque<Output>,
    journal: VecDeque<Entry>,
}

impl Simulator {
    /// A robot on its station, whose wall clock reads `wall_ms`. Fails for an impossible home.
    pub fn new(mut home: Home, wall_ms: u64) -> anyhow::Result<Self> {
        home.check()?;
        home.agent.settle();
        let at_start = std::mem::take(&mut home.at_start);
        let mut sim = Self {
            clock: Clock { now: 0, wall_at_zero: i64::try_from(wall_ms)?, speed: 1.0 },
            body: Body::docked(&home),
            sensors: Sensors::default(),
            panel: Panel::default(),
            schedules: Schedules::default(),
            faults: Faults::default(),
            tasks: Tasks::default(),
            keys_given: 0,
            restarts: 0,
            events: Vec::new(),
            started_at_wall: wall_ms,
            next_sample_at: SAMPLE_EVERY_MS,
            connected: false,
            pushed: None,
            outputs: VecDeque::new(),
            journal: VecDeque::new(),
            home,
        };
        sim.sample();
        for happening in at_start {
            sim.inject(happening).context("at_start")?;
        }
        sim.connect();
        Ok(sim)
    }

    pub fn now_ms(&self) -> u64 {
        self.clock.now
    }

    pub fn wall_ms(&self) -> u64 {
        self.clock.wall()
    }

    /// When something next changes by itself. Sensors sample for ever, so there is always one.
    pub fn next_deadline(&self) -> u64 {
        let tasks = self.tasks.live.values().filter_map(|task| self.task_deadline(task));
        tasks.chain(self.body.deadline()).fold(self.next_sample_at, u64::min)
    }

    /// No task is unfinished and the body does nothing.
    pub fn is_idle(&self) -> bool {
        self.tasks.live.is_empty() && self.body.job.is_none()
    }

    /// Runs everything that is due up to `now_ms`. An earlier time changes nothing.
    pub fn advance_to(&mut self, now_ms: u64) {
        loop {
            let deadline = self.next_deadline();
            if deadline > now_ms {
                break;
            }
            self.clock.now = self.clock.now.max(deadline);
            if self.next_sample_at <= deadline {
                self.next_sample_at += SAMPLE_EVERY_MS;
                self.pass_sample_period();
                self.run_due_schedules();
            }
            self.settle();
        }
        self.clock.now = self.clock.now.max(now_ms);
    }

    pub fn poll_output(&mut self) -> Option<Output> {
        self.outputs.pop_front()
    }

    /// A peer has connected. A DeviceAgent that pushes its context sends it now.
    pub fn connect(&mut self) {
        self.connected = true;
        self.register_listener();
        self.settle();
    }

    pub(crate) fn register_listener(&mut self) {
        (self.pushed, self.faults.listener_dropped) = (None, false);
    }

    /// The peer is gone: unread and later outputs are lost, and the robot carries on.
    pub fn disconnect(&mut self) {
        self.connected = false;
        self.outputs.clear();
    }

    /// False after [`Self::disconnect`] or a restart of DeviceAgent, until [`Self::connect`].
    pub fn is_connected(&self) -> bool {
        self.connected
    }

    /// What the robot did since the last call, oldest first.
    pub fn drain_journal(&mut self) -> impl Iterator<Item = Entry> + '_ {
        self.journal.drain(..)
    }

    pub(crate) fn instance_id(&self) -> String {
        format!("sim-{}-{}", self.started_at_wall, self.restarts)
    }

    pub(crate) fn record(&mut self, deed: Deed) {
        if self.journal.len() == JOURNAL_CAPACITY {
            self.journal.pop_front();
        }
        self.journal.push_back(Entry { at_ms: self.clock.now, deed });
    }

    pub(crate) fn forget_last_entry(&mut self) {
        self.journal.pop_back();
    }

    /// Runs what is due at this instant, then reports it: the context first, then the events.
    pub(crate) fn settle(&mut self) {
        while self.step_body() || self.step_tasks() {}

        if self.connected && self.home.agent.push_context && !self.faults.listener_dropped {
            let facts = Some(self.facts());
            if facts != self.pushed {
                self.pushed = facts;
                self.send(Output::Context { context: Box::new(self.context()) });
            }
        }
        for event in std::mem::take(&mut self.events) {
            if self.faults.lose_events || self.faults.listener_dropped {
                continue;
            }
            let output = self.word(event);
            if self.faults.repeat_events {
                self.send(output.clone());
            }
            self.send(output);
        }
    }

    fn word(&self, event: Event) -> Output {
        if self.home.agent.speaks_sources() {
            Output::OtherEvent { event: sources::write_event(&event) }
        } else if self.home.agent.has(Flaw::NoEcho) {
            let mut event = json!(event);
            sources::remove_echo(&mut event);
            Output::OtherEvent { event }
        } else {
            Output::Event { event: Box::new(event) }
        }
    }

    pub(crate) fn send(&mut self, output: Output) {
        if self.outputs.len() == OUTPUT_CAPACITY {
            self.disconnect();
        }
        if self.connected {
            self.outputs.push_back(output);
        }
    }
}
