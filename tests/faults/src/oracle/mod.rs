//! The invariants. The oracle sees what crosses the runner's edges and what the robot really does;
//! it reads none of the runner's state.

mod calls;
mod deeds;
mod end;
mod rejections;
mod reports;
mod stops;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;

use a1_bridge::Mode;

use self::rejections::Effect;
pub use self::reports::Receipt;
use self::stops::{Halt, Hearing};
use crate::command::{Ask, Command, Speaker, Step, Work};
use crate::scenario::Scenario;
use crate::tally::Tally;

/// The six guarantees, in the order of `docs/guarantees.md`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Invariant {
    AtMostOnce = 1,
    StopStops,
    OneBody,
    Evidence,
    Durable,
    Settles,
}

/// A broken invariant.
#[derive(Clone, Debug, PartialEq)]
pub struct Violation {
    pub invariant: Invariant,
    /// Which of the invariant's checks failed.
    pub check: &'static str,
    pub subject: String,
}

pub type Checked<T = ()> = Result<T, Violation>;

impl Invariant {
    pub(crate) fn broken<T>(self, check: &'static str, subject: String) -> Checked<T> {
        Err(Violation { invariant: self, check, subject })
    }

    fn forbids(self, is_so: bool, check: &'static str, subject: impl fmt::Display) -> Checked {
        if is_so { self.broken(check, subject.to_string()) } else { Ok(()) }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { invariant, check, subject } = self;
        write!(f, "invariant {} ({invariant:?}): {check}: {subject}", *invariant as u8)
    }
}

/// What the bridge has said or been told, and is held to from then on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Promise {
    Accepted {
        command: usize,
    },
    Cancelled {
        workflow: usize,
    },
    /// It holds a safety stop, and has reached the bridge.
    Halted {
        command: usize,
    },
    /// It was reported as cancelled or failed.
    Closed {
        workflow: usize,
    },
    Numbered {
        workflow: usize,
        seq: u64,
    },
    /// Its workflow's last event lists it.
    Listed {
        step: usize,
    },
    Started {
        step: usize,
    },
    Ended {
        step: usize,
    },
    /// The event with this `seq` said that the step runs, or that it is paused.
    Said {
        step: usize,
        seq: u64,
        runs: bool,
    },
    Stopped {
        step: usize,
    },
}

struct CommandFacts {
    command: Command,
    issued_at: u64,
    /// In the oracle's own order of moments.
    first_delivered: Option<u64>,
    last_delivered: u64,
    accepted: Option<u64>,
    deliveries: u32,
    rejections: u32,
    /// How many of those were for storage.
    refusals: u32,
}

struct StepFacts {
    step: Step,
    workflow: usize,
    command: usize,
    sent_at: Option<u64>,
    calls: u32,
    /// The ids of the tasks that the robot made of it.
    tasks: Vec<String>,
    live_tasks: u32,
    /// Its task has started and is no native workflow, so whatever it does, it does by now.
    has_begun: bool,
    was_unconfirmed: bool,
    completed_at: Option<u64>,
    was_checked: bool,
    /// A person has cut its activity short, or it has led somewhere else.
    is_spoilt: bool,
    activity: Outliving,
}

/// What is known of an activity that outlives its step.
#[derive(Default)]
struct Outliving {
    has_finished: bool,
    did_outlive_task: bool,
    was_reported_completed: bool,
    was_end_reported: bool,
}

#[derive(Default)]
pub struct Oracle {
    pub now: u64,
    pub tally: Tally,
    /// Since the bridge last started.
    pub has_had_context: bool,
    pub has_heard_echo: bool,
    /// A withdrawn call was dropped without a reply.
    pub has_dropped_call: bool,
    cancelled_before_any_echo: BTreeSet<String>,
    moment: u64,
    commands: BTreeMap<usize, CommandFacts>,
    steps: BTreeMap<usize, StepFacts>,
    /// With the commit that must be written before a crash leaves it standing, if any.
    promises: BTreeMap<Promise, Option<u64>>,
    commits: u64,
    last_commit_failed: bool,
    has_commit_ever_failed: bool,
    /// Stops go on without storage, so what is said now may be lost in a crash.
    is_without_storage: bool,
    has_crashed: bool,
    rebooted: Option<u64>,
    /// The latest command whose unscheduled step took the body.
    body_taken_by: Option<usize>,
    /// The step whose activity has the body.
    active: Option<usize>,
    is_muted: bool,
    mute_changed_at: Option<u64>,
    /// The step id that each request id came with.
    requests: HashMap<String, String>,
    fingerprints: HashMap<String, String>,
    /// Stored events that the cloud has not got.
    undelivered: BTreeSet<String>,
    calls_this_second: (u64, u32),
    effects: Vec<Effect>,
    mode: Mode,
    hearing: Hearing,
    halts: Vec<Halt>,
    /// The deeds that come now are a person's doing.
    is_persons_doing: bool,
    /// The methods whose next result will say that nothing was observed.
    misreporting: BTreeSet<String>,
}

impl Oracle {
    pub fn new(scenario: &Scenario) -> Self {
        Self { hearing: Hearing::of(scenario), ..Self::default() }
    }

    /// A store that is behind is no more to be trusted than one from before a reboot.
    pub fn started(&mut self, mode: Mode, store_is_behind: bool) {
        (self.mode, self.has_had_context) = (mode, false);
        if store_is_behind {
            self.rebooted = Some(self.next_moment());
        }
    }

    /// A patrol never ends by itself. Nor does an activity whose pause was lost with a failed commit.
    pub fn has_endless_activity(&self) -> bool {
        self.active.map(|step| &self.steps[&step]).is_some_and(|facts| {
            let mut commands = self.delivered_for(facts.workflow);
            let may_have_lost_pause = self.has_commit_ever_failed
                && self.has_crashed
                && commands.any(|it| matches!(it.command.ask, Ask::Pause));
            facts.step.work == Work::StartSecurity || may_have_lost_pause
        })
    }

    pub fn issued(&mut self, command: &Command) {
        for step in command.steps() {
            let facts = StepFacts {
                step: step.clone(),
                workflow: command.workflow,
                command: command.number,
                sent_at: None,
                calls: 0,
                tasks: Vec::new(),
                live_tasks: 0,
                has_begun: false,
                was_unconfirmed: false,
                completed_at: None,
                was_checked: false,
                is_spoilt: false,
                activity: Outliving::default(),
            };
            self.steps.insert(step.number, facts);
        }
        let facts = CommandFacts {
            command: command.clone(),
            issued_at: self.now,
            first_delivered: None,
            last_delivered: 0,
            accepted: None,
            deliveries: 0,
            rejections: 0,
            refusals: 0,
        };
        self.commands.insert(command.number, facts);
    }

    pub fn delivered(&mut self, command: usize) {
        let moment = self.next_moment();
        let Some(facts) = self.commands.get_mut(&command) else { return };
        facts.first_delivered.get_or_insert(moment);
        (facts.last_delivered, facts.deliveries) = (moment, facts.deliveries + 1);
        let Command { workflow, speaker, ask, .. } = &facts.command;
        match (ask, speaker) {
            // The cloud's own cancel is never refused, and does not wait for the disk.
            (Ask::Cancel { .. }, Speaker::Cloud) => {
                let cancelled = Promise::Cancelled { workflow: *workflow };
                self.promises.entry(cancelled).or_insert(Some(self.commits + 1));
            }
            (Ask::Result { step }, _) => {
                if let Some(step) = self.steps.get_mut(step) {
                    step.completed_at.get_or_insert(self.now);
                }
            }
            _ => {}
        }
        self.cloud_stops(command);
    }

    pub fn commit_begun(&mut self) {
        self.commits += 1;
    }

    pub fn commit_failed(&mut self) {
        (self.last_commit_failed, self.is_without_storage) = (true, true);
        self.has_commit_ever_failed = true;
    }

    pub fn commit_written(&mut self, is_synced: bool) {
        self.last_commit_failed = false;
        for needs in self.promises.values_mut().filter(|_| is_synced) {
            needs.take_if(|commit| *commit <= self.commits);
        }
    }

    pub fn disk_is_idle(&mut self) {
        self.is_without_storage &= self.last_commit_failed;
    }

    pub fn crashed(&mut self, is_reboot: bool) {
        self.promises.retain(|_, needs| needs.is_none());
        (self.last_commit_failed, self.is_without_storage) = (false, false);
        self.has_crashed = true;
        if is_reboot {
            self.rebooted = Some(self.next_moment());
        }
    }

    pub fn has_live_tasks(&self) -> bool {
        self.steps.values().any(|it| it.live_tasks > 0)
    }

    fn next_moment(&mut self) -> u64 {
        self.moment += 1;
        self.moment
    }

    /// False if it had been promised before.
    fn promise(&mut self, promise: Promise) -> bool {
        let needs = self.is_without_storage.then_some(self.commits + 1);
        let earlier = self.promises.get(&promise).copied();
        self.promises.insert(promise, earlier.map_or(needs, |it| it.min(needs)));
        earlier.is_none()
    }

    fn holds(&self, promise: Promise) -> bool {
        self.promises.contains_key(&promise)
    }

    /// Whether the step's task uses the body, or may yet come to.
    fn may_move(&self, facts: &StepFacts) -> bool {
        facts.live_tasks > 0 && (!facts.has_begun || self.active == Some(facts.step.number))
    }

    /// By contract, a completed safety stop settles a stop that was reported as unconfirmed.
    fn is_written_off(&self, facts: &StepFacts) -> bool {
        let settles = |it: &StepFacts| it.step.is_safety_stop() && it.completed_at >= facts.sent_at;
        facts.was_unconfirmed && self.steps.values().any(settles)
    }

    /// The commands about a workflow that have reached the bridge.
    fn delivered_for(&self, workflow: usize) -> impl Iterator<Item = &CommandFacts> {
        self.commands
            .values()
            .filter(move |it| it.command.workflow == workflow && it.deliveries > 0)
    }

    fn steps_of(&self, workflow: usize) -> impl Iterator<Item = &StepFacts> {
        self.steps.values().filter(move |it| it.workflow == workflow)
    }
}
