//! After anyone's stop, nothing that it covers starts. This goes by what people did to the robot,
//! not by what the bridge heard of it.

use a1_sim::{Dialect, Happening};

use super::Invariant::StopStops;
use super::{Checked, Oracle, Promise, StepFacts};
use crate::command::{Ask, Work};
use crate::scenario::{Cue, Scenario};

/// A call that was on its way, or a context that was, may cross a stop.
const CROSSING_MS: u64 = 100;

#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    /// Whatever moves, and speech.
    Button,
    Motion,
    Cleaning,
}

/// A stop that someone has made.
pub struct Halt {
    reach: Reach,
    /// It covers the commands that were accepted before this moment.
    moment: u64,
    binds_from: u64,
    /// The cloud's stop binds for as long as the bridge must remember it.
    command: Option<usize>,
}

/// Which stops a run's faults leave the bridge a way to learn of in time.
#[derive(Clone, Copy, Default)]
pub struct Hearing {
    button: bool,
    pub other_apps: bool,
    /// Without the map, a room's id says nothing.
    pub map: bool,
    /// DeviceAgent echoes no ids, and a reply or the connection may be lost.
    pub may_lose_tasks: bool,
    pub echoes: bool,
}

impl Hearing {
    pub fn of(scenario: &Scenario) -> Self {
        let has = |test: fn(&Cue) -> bool| scenario.script.iter().any(|(_, cue)| test(cue));
        let noise = scenario.device_noise;
        let is_prompt = noise.late == 0
            && noise.repeated == 0
            && !has(|cue| matches!(cue, Cue::Suspend { .. }));
        let forgets_tasks = has(|cue| {
            matches!(
                cue,
                Cue::Robot(Happening::RestartAgent {}) | Cue::Crash { power_loss: true, .. }
            )
        }) || (scenario.agent.recent_tasks < 512
            && has(|cue| {
                matches!(cue, Cue::Crash { .. } | Cue::RestartInto(_) | Cue::DeviceDrops { .. })
            }));
        let loses_events = noise.lost > 0
            || has(|cue| {
                matches!(
                    cue,
                    Cue::Robot(
                        Happening::LoseEvents { .. }
                            | Happening::DropListener {}
                            | Happening::Unresponsive { .. }
                    )
                )
            });
        let loses_touch = has(|cue| {
            matches!(
                cue,
                Cue::Crash { .. }
                    | Cue::RestartInto(_)
                    | Cue::DeviceDrops { .. }
                    | Cue::Robot(Happening::RestartAgent {} | Happening::LoseReplies { .. })
            )
        });
        // A context that was pushed a moment ago is trusted, though the listener may have gone since.
        let may_miss_push = scenario.agent.push_context
            && has(|cue| matches!(cue, Cue::Robot(Happening::DropListener {})));
        Self {
            echoes: scenario.agent.dialect == Dialect::Assumed,
            may_lose_tasks: scenario.agent.dialect == Dialect::Sources
                && (loses_touch || loses_events || !is_prompt),
            map: noise.late == 0 && !loses_events,
            button: is_prompt && !may_miss_push && scenario.agent.tells_of_button(),
            other_apps: is_prompt && !forgets_tasks && !loses_events,
        }
    }
}

impl Oracle {
    pub(super) fn person_stops(&mut self, happening: &Happening) {
        let (reach, is_heard) = match happening {
            Happening::PressStop {} => (Reach::Button, self.hearing.button),
            Happening::OtherApp { method, .. } => match method.as_str() {
                "stopMovement" => (Reach::Motion, self.hearing.other_apps),
                "stopCleaning" => (Reach::Cleaning, self.hearing.other_apps),
                // Its task does not say whether it starts or stops. Only its effect tells.
                _ => return,
            },
            _ => return,
        };
        self.tally.count(if reach == Reach::Button {
            "presses of the button"
        } else {
            "other apps' stops"
        });
        let halt = Halt {
            reach,
            moment: self.next_moment(),
            binds_from: self.now + CROSSING_MS,
            command: None,
        };
        self.halts.extend(is_heard.then_some(halt));
    }

    pub(super) fn cloud_stops(&mut self, command: usize) {
        let facts = &self.commands[&command];
        let Some(moment) = facts.first_delivered.filter(|_| facts.deliveries == 1) else { return };
        for step in facts.command.steps().iter().filter(|it| it.is_immediate_stop()) {
            let reach =
                if step.work == Work::StopMovement { Reach::Motion } else { Reach::Cleaning };
            self.halts.push(Halt { reach, moment, binds_from: self.now, command: Some(command) });
            self.promises.insert(Promise::Halted { command }, Some(self.commits + 1));
        }
    }

    pub(super) fn check_halts(&self, facts: &StepFacts, id: &str) -> Checked {
        let StepFacts { step, workflow, command, .. } = facts;
        let Some(accepted) = self.commands[command].accepted else { return Ok(()) };
        let covers = |halt: &Halt| {
            let is_reached = match halt.reach {
                // A DeviceAgent that has never given a context may have none to give.
                Reach::Button => {
                    self.has_had_context && (step.needs_body() || step.work == Work::Speak)
                }
                Reach::Motion => step.needs_body(),
                Reach::Cleaning => {
                    matches!(step.work, Work::Clean(_) | Work::Native { cleans: true })
                }
            };
            // A stranger's stop only holds a guard's workflow, as a reboot holds any, and the cloud
            // may let that go on.
            let may_be_held = self.rebooted > Some(halt.moment)
                || self.steps_of(*workflow).any(|it| it.step.work == Work::StartSecurity);
            let is_released = may_be_held
                && self.delivered_for(*workflow).any(|it| {
                    it.last_delivered > halt.moment
                        && matches!(it.command.ask, Ask::Resume | Ask::Plan { replan: true, .. })
                });
            // New work after the stop is asked for with the compensation that its workflow has.
            let is_asked_anew = step.is_compensation
                && self.delivered_for(*workflow).any(|it| {
                    it.last_delivered > halt.moment
                        && it.command.steps().iter().any(|it| !it.is_safety_stop())
                });
            is_reached
                && !is_asked_anew
                && !is_released
                && accepted < halt.moment
                && halt.binds_from <= self.now
                && halt.command.is_none_or(|command| self.holds(Promise::Halted { command }))
        };
        let is_stopped = !self.has_schedule(*workflow) && self.halts.iter().any(covers);
        StopStops.forbids(is_stopped, "started after someone's stop", id)
    }
}
