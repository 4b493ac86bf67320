//! Plays a scenario: one clock, and an agenda of what is on its way.

mod cloud;
mod device;
mod process;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use a1_bridge::contract::WorkflowState;
use a1_bridge::runner::{Call, Outgoing};
use a1_bridge::{DeviceMessage, Mode};
use a1_sim::{Happening, Home, Simulator};
use fastrand::Rng;

use self::cloud::Cloud;
use self::process::{Process, Recordings};
use crate::command::{Ask, Command, Speaker, number_in};
use crate::disk::Disk;
use crate::generate::chance;
use crate::oracle::{Checked, Invariant, Oracle, Violation};
use crate::scenario::{Cue, Noise, Scenario};
use crate::tally::Tally;

const EPOCH_MS: u64 = 1_785_400_000_000;
const LATENCY_MS: u64 = 20;
/// Longer than a call's time-out and a stop's two together.
const LATEST_MS: u64 = 16_000;
/// Faults go on for this long after the script's last cue.
const AFTERMATH_MS: u64 = 20_000;
/// A pause lasts a day and a patrol for ever, so someone ends them this long after the last fault.
const TIDY_MS: u64 = 900_000;
/// Longer than any generated plan, time-outs and clock jumps included.
const SETTLING_MS: u64 = 6 * 3_600_000;
/// No script has a command with so high a number.
const UNSCRIPTED: usize = 1_000;
const TURNS_AT_ONE_INSTANT: u32 = 500;

/// How a run went.
pub struct Outcome {
    pub violation: Option<Violation>,
    pub tally: Tally,
    /// Empty unless it was asked for.
    pub timeline: Vec<String>,
}

/// Plays a scenario until all is quiet, or an invariant breaks.
pub fn run(scenario: &Scenario, with_timeline: bool) -> Outcome {
    let mut world = World::new(scenario, with_timeline);
    let checked = catch_unwind(AssertUnwindSafe(|| world.play()))
        .unwrap_or_else(|_| Invariant::Settles.broken("a panic", String::new()));
    let timeline = world.timeline.unwrap_or_default();
    Outcome { violation: checked.err(), tally: world.oracle.tally, timeline }
}

/// Plays a scenario with a recorder of this size. Gives what each of the bridge's processes would
/// have saved every so many turns, and at its end.
pub fn record(scenario: &Scenario, buffer_bytes: usize, every_turns: u64) -> Vec<String> {
    let mut world = World::new(scenario, false);
    world.recordings = Some(Recordings { buffer_bytes, every_turns, turns: 0, saved: Vec::new() });
    // Whether the invariants hold is for `run` to say.
    let _ = world.play();
    let last = world.process.take();
    let mut recordings = world.recordings.expect("it was set above");
    last.inspect(|process| recordings.save(process));
    recordings.saved
}

/// Something on its way. The number is the connection, or the process, that it belongs to.
#[derive(Clone)]
enum Due {
    Cue(usize),
    Heal,
    Start,
    Wake,
    /// The cloud resumes whatever a power cut has held.
    ResumeAll,
    Resend(usize),
    ToCloud(u64, Rc<Outgoing>),
    ToRobot(u64, Call),
    ToBridge(Arrival),
}

#[derive(Clone)]
enum Arrival {
    ConnectCloud,
    ConnectDevice,
    DeviceGone(u64),
    Command(u64, usize),
    Ack(u64, String),
    Line(u64, Box<DeviceMessage>),
    CommitIsWritten,
    CommitEnds,
}

struct World<'a> {
    scenario: &'a Scenario,
    rng: Rng,
    now: u64,
    agenda: BTreeMap<(u64, u64), Due>,
    planned: u64,
    is_healed: bool,
    robot: Simulator,
    /// The connection that DeviceAgent has open.
    device_link: Option<u64>,
    device_away_until: u64,
    /// When the last line that keeps its place in the stream arrives.
    lines_until: u64,
    cloud: Cloud,
    disk: Disk,
    disk_fails_until: u64,
    disk_stalls_until: u64,
    process: Option<Process>,
    mode: Mode,
    store_is_behind: bool,
    booted_at: u64,
    boots: u64,
    /// Points left, whether the power goes too, and for how long.
    fuse: Option<(u32, bool, u64)>,
    oracle: Oracle,
    timeline: Option<Vec<String>>,
    recordings: Option<Recordings>,
}

impl<'a> World<'a> {
    fn new(scenario: &'a Scenario, with_timeline: bool) -> Self {
        let home =
            Home { agent: scenario.agent.clone(), clean_ms_per_room: 20_000, ..Home::default() };
        let mut robot = Simulator::new(home, EPOCH_MS).expect("the default home is sound");
        robot.disconnect();
        Self {
            scenario,
            rng: Rng::with_seed(!scenario.seed),
            now: 0,
            agenda: BTreeMap::new(),
            planned: 0,
            is_healed: false,
            robot,
            device_link: None,
            device_away_until: 0,
            lines_until: 0,
            cloud: Cloud::default(),
            disk: Disk::default(),
            disk_fails_until: 0,
            disk_stalls_until: 0,
            process: None,
            mode: Mode::Full,
            store_is_behind: false,
            booted_at: 0,
            boots: 0,
            fuse: None,
            oracle: Oracle::new(scenario),
            timeline: with_timeline.then(Vec::new),
            recordings: None,
        }
    }

    fn play(&mut self) -> Checked {
        self.plan(0, Due::Start);
        for (index, (at, _)) in self.scenario.script.iter().enumerate() {
            self.plan(*at, Due::Cue(index));
        }
        let healed_at = self.scenario.script.last().map_or(0, |(at, _)| *at) + AFTERMATH_MS;
        self.plan(healed_at, Due::Heal);
        let (mut turns, mut tidy_at) = (0, healed_at + TIDY_MS);
        while let Some(next) = self.next_moment().filter(|it| *it < healed_at + SETTLING_MS) {
            turns = if next > self.now { 0 } else { turns + 1 };
            if turns > TURNS_AT_ONE_INSTANT {
                return Invariant::Settles.broken("a deadline never moves on", String::new());
            }
            self.now = self.now.max(next);
            self.oracle.now = self.now;
            self.robot.advance_to(self.now);
            self.hear_robot()?;
            while let Some(due) = self.agenda.first_entry().filter(|it| it.key().0 <= self.now) {
                let due = due.remove();
                self.happen(due)?;
            }
            self.turn()?;
            if self.is_healed && self.agenda.is_empty() && self.now >= tidy_at {
                tidy_at = self.now + TIDY_MS;
                self.tidy()?;
            }
        }
        let runner = self.process.as_ref().map(|it| &it.runner);
        self.oracle.finish(runner, &self.disk.visible, self.cloud.unanswered())
    }

    /// `None` once nothing is left to happen. An activity that outlived its task may go on for ever.
    fn next_moment(&self) -> Option<u64> {
        let planned = self.agenda.first_key_value().map(|((at, _), _)| *at);
        let awaited =
            self.process.as_ref().and_then(Process::deadline).map(|it| it + self.booted_at);
        let is_busy = self.oracle.has_live_tasks()
            || self.process.as_ref().is_some_and(|it| it.runner.unfinished() > 0);
        let next = planned.into_iter().chain(awaited).min().or(is_busy.then_some(u64::MAX))?;
        Some(next.min(self.robot.next_deadline()))
    }

    fn plan(&mut self, at: u64, due: Due) {
        self.agenda.insert((at, self.planned), due);
        self.planned += 1;
    }

    /// Sends a message that would arrive at `at`, if the link were sound.
    fn transmit(&mut self, noise: Noise, at: u64, message: Due) {
        let noise = if self.is_healed { Noise::default() } else { noise };
        if chance(&mut self.rng, noise.lost) {
            return self.fault("messages lost");
        }
        if chance(&mut self.rng, noise.repeated) {
            self.fault("messages repeated");
            let again = at + self.lateness();
            self.plan(again, message.clone());
        }
        let is_late = chance(&mut self.rng, noise.late);
        if is_late {
            self.fault("messages late");
        }
        let at = at + if is_late { self.lateness() } else { 0 };
        self.plan(at, message);
    }

    fn lateness(&mut self) -> u64 {
        let latest = if self.rng.bool() { 5 * LATENCY_MS } else { LATEST_MS };
        self.rng.u64(..latest)
    }

    fn soon(&mut self) -> u64 {
        self.now + self.rng.u64(1..LATENCY_MS)
    }

    fn happen(&mut self, due: Due) -> Checked {
        match due {
            Due::Cue(index) => return self.cue(&self.scenario.script[index].1),
            Due::Heal => {
                self.note(|| "faults cease".to_owned());
                (self.is_healed, self.fuse) = (true, None);
                self.heal_robot()?;
            }
            Due::Start => return self.start(),
            Due::Wake => {}
            Due::ResumeAll => self.ask_of_all(WorkflowState::Held, &Ask::Resume),
            Due::Resend(command) => self.resend(command),
            Due::ToCloud(link, message) => self.reach_cloud(link, &message),
            Due::ToRobot(link, call) => return self.reach_robot(link, &call),
            Due::ToBridge(input) => self.process.iter_mut().for_each(|it| it.hear(input.clone())),
        }
        Ok(())
    }

    fn cue(&mut self, cue: &Cue) -> Checked {
        if !matches!(cue, Cue::Issue(_) | Cue::Robot(_)) {
            self.note(|| format!("{cue:?}"));
        }
        match *cue {
            Cue::Issue(ref command) => self.issue(command),
            Cue::Repeat(command) => self.send_command(command),
            Cue::Robot(ref happening) => return self.inject(happening.clone()),
            Cue::Crash { after_points, power_loss, down_ms } => {
                self.fuse = Some((after_points, power_loss, down_ms));
            }
            Cue::RestartInto(mode) => {
                self.fault("mode changes");
                (self.mode, self.fuse) = (mode, Some((0, false, 100)));
            }
            Cue::DiskFails { for_ms } => self.disk_fails_until = self.now + for_ms,
            Cue::DiskStalls { for_ms } => self.disk_stalls_until = self.now + for_ms,
            Cue::Suspend { for_ms } => self.suspend(for_ms),
            Cue::CloudDrops { for_ms } => self.drop_cloud(for_ms),
            Cue::DeviceDrops { for_ms } => {
                self.device_away_until = self.now + for_ms;
                return self.close_device_link();
            }
        }
        Ok(())
    }

    /// A script that has been made simpler may lack the cue that ends a fault.
    fn heal_robot(&mut self) -> Checked {
        use Happening::{IgnoreCancels, LoseEvents, StopsFail, Unresponsive};
        let on = false;
        [IgnoreCancels { on }, LoseEvents { on }, StopsFail { on }, Unresponsive { on }]
            .into_iter()
            .try_for_each(|it| self.inject(it))
    }

    /// Issues a command that the script does not have, for each workflow in this state.
    fn ask_of_all(&mut self, state: WorkflowState, ask: &Ask) {
        let workflows = self.process.iter().flat_map(|it| it.runner.overview().workflows);
        let chosen = workflows.filter(|it| it.state == state);
        for workflow in chosen.filter_map(|it| number_in(&it.cloud_workflow_id)).collect::<Vec<_>>()
        {
            let number = self.cloud.texts.keys().last().map_or(0, |it| it + 1).max(UNSCRIPTED);
            let (speaker, ask, flaw) = (Speaker::Cloud, ask.clone(), Default::default());
            self.issue(&Command { number, workflow, speaker, ask, flaw });
        }
    }

    fn tidy(&mut self) -> Checked {
        self.ask_of_all(WorkflowState::Paused, &Ask::Cancel { compensate: false });
        if self.oracle.has_endless_activity() {
            self.inject(Happening::PressStop {})?;
        }
        Ok(())
    }

    fn inject(&mut self, happening: Happening) -> Checked {
        if happening == (Happening::RestartAgent {}) {
            self.close_device_link()?;
        }
        // Another app's task may be refused, which is as good a happening as any.
        let _ = self.robot.inject(happening);
        self.hear_robot()?;
        self.oracle.end_happening();
        Ok(())
    }

    fn fault(&mut self, what: &'static str) {
        self.oracle.tally.count(what);
        self.note(|| format!("fault    {what}"));
    }

    fn note(&mut self, line: impl FnOnce() -> String) {
        if let Some(timeline) = &mut self.timeline {
            timeline.push(format!("{:>9.3}  {}", self.now as f64 / 1000.0, line()));
        }
    }
}
