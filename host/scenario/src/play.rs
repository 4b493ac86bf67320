//! Plays a scenario and judges what followed.

use std::{
    mem::take,
    panic::{AssertUnwindSafe, catch_unwind},
};

use a1_sim::Dialect;
use anyhow::{Context, anyhow};
use serde::Serialize;
use serde_json::json;

use crate::{
    Scenario,
    format::Beat,
    judge::{Finding, List, Mismatch, compare_lines, compare_state},
    line::{Line, plain},
    world::World,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    FromCloud,
    ToCloud,
    ToDevice,
    FromDevice,
}

/// One message of the cloud link or the TaskManager port.
#[derive(Clone, Debug, Serialize)]
pub struct Message {
    pub at_ms: u64,
    pub direction: Direction,
    /// JSON, unless the scenario had the cloud send something else.
    pub text: String,
}

#[derive(Debug, Default)]
pub struct Outcome {
    pub(crate) findings: Vec<Finding>,
    /// Why the run ended before its last beat was judged, if it did.
    pub(crate) breakdown: Option<String>,
    /// What was sent and done, for people.
    pub timeline: Vec<String>,
    pub messages: Vec<Message>,
}

impl Outcome {
    pub fn passed(&self) -> bool {
        self.findings.is_empty() && self.breakdown.is_none()
    }

    /// All that went wrong, in the order of the beats.
    pub fn differences(&self) -> Vec<String> {
        self.findings.iter().flat_map(Finding::differences).chain(self.breakdown.clone()).collect()
    }
}

/// What every scenario of a run is played on.
#[derive(Debug, Default)]
pub struct Stage {
    /// In place of each scenario's own.
    pub dialect: Option<Dialect>,
    /// The text of a site catalog. A scenario's own is laid over it.
    pub catalog: Option<String>,
    /// In place of each scenario's own `agent.last_user_stop_ms`.
    pub last_user_stop_ms: Option<bool>,
}

impl Scenario {
    pub fn play(&self) -> Outcome {
        self.play_on(&Stage::default())
    }

    /// Why it cannot be played there, if it cannot.
    pub fn obstacle_on(&self, stage: &Stage) -> Option<String> {
        match (stage.dialect, &self.needs[..]) {
            (Some(Dialect::Sources), [feature, ..]) => {
                Some(format!("it needs {}", plain(&json!(feature))))
            }
            (Some(Dialect::Assumed), _) if self.own_dialect() == Dialect::Sources => {
                Some("it is for the sources dialect".to_owned())
            }
            _ => None,
        }
    }

    pub fn play_on(&self, stage: &Stage) -> Outcome {
        let (mut outcome, mut findings) = (Outcome::default(), Vec::new());
        let play = || {
            let mut world = World::new(self, stage, &mut outcome)?;
            for (at, beat) in self.then.iter().enumerate() {
                world.note("then", at + 1);
                act(&mut world, beat).with_context(|| format!("then {}", at + 1))?;
                let mismatches = self.judge(&mut world, beat).into_iter();
                findings.extend(mismatches.map(|mismatch| Finding { beat: at, mismatch }));
            }
            Ok(())
        };
        // A defect that one scenario finds must not cost the others their report.
        let played = catch_unwind(AssertUnwindSafe(play))
            .unwrap_or_else(|_| Err(anyhow!("the run crashed; standard error says where")));
        Outcome { findings, breakdown: played.err().map(|error| format!("{error:#}")), ..outcome }
    }

    fn judge(&self, world: &mut World, beat: &Beat) -> Vec<Mismatch> {
        let (mut upstream, did) = world.take_lines();
        upstream.retain(|line| self.is_about(line));
        let asked = world.supervisor.as_mut().map(|it| take(&mut it.asked)).unwrap_or_default();
        let lists = List::ALL.into_iter().zip([did, upstream, asked, take(&mut world.said)]);
        let lines = lists.filter_map(|(list, seen)| {
            let (expected, order) = beat.expects(list, world.dialect);
            compare_lines(list, expected, &seen, order)
        });
        lines.chain(compare_state(&beat.state, &world.sim)).collect()
    }

    fn is_about(&self, line: &Line) -> bool {
        !self.ignore.iter().any(|pattern| pattern.matches(line))
            && line.fields["eventName"].as_str().is_none_or(|it| Some(it) != self.ignored_event)
    }

    /// One line for a pass. A failure adds its file, the timeline and every difference.
    pub fn report(&self, outcome: &Outcome, with_timeline: bool) -> String {
        let (name, file) = (&self.name, self.file.display());
        if outcome.passed() {
            let timeline = if with_timeline { &outcome.timeline[..] } else { &[] };
            format!("ok      {name}\n{}", indented(timeline))
        } else {
            let (timeline, differences) =
                (indented(&outcome.timeline), indented(&outcome.differences()));
            format!("FAILED  {name} ({file})\n{timeline}{differences}")
        }
    }
}

pub(crate) fn indented(lines: &[String]) -> String {
    lines.iter().map(|line| format!("    {line}\n")).collect()
}

fn act(world: &mut World, beat: &Beat) -> anyhow::Result<()> {
    for happening in &beat.robot {
        world.happen(happening.clone())?;
    }
    for mishap in &beat.bridge {
        world.suffer(*mishap)?;
    }
    world.supervisor.iter_mut().for_each(|it| it.answers.extend(beat.answers.clone()));
    if let Some(turn) = &beat.turn {
        world.say(serde_json::from_value(turn.clone().into()).context("turn")?)?;
    }
    if let Some(text) = beat.message() {
        world.send_from_cloud(text)?;
    }
    world.wait(beat.wait_ms())
}
