//! Plays a scenario and judges what followed.

use std::mem::take;

use a1_sim::{Dialect, Simulator};
use anyhow::{Context, bail};
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::{
    Scenario,
    format::Beat,
    line::{Line, Order, first_difference, plain},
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
    /// The first difference, where the run ended. `None` is a pass.
    pub failure: Option<String>,
    /// What was sent and done, for people.
    pub timeline: Vec<String>,
    pub messages: Vec<Message>,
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
        let own = self.home.as_ref().map(|home| home.agent.dialect).unwrap_or_default();
        match (stage.dialect, &self.needs[..]) {
            (Some(Dialect::Sources), [feature, ..]) => {
                Some(format!("it needs {}", plain(&json!(feature))))
            }
            (Some(Dialect::Assumed), _) if own == Dialect::Sources => {
                Some("it is for the sources dialect".to_owned())
            }
            _ => None,
        }
    }

    pub fn play_on(&self, stage: &Stage) -> Outcome {
        let mut outcome = Outcome::default();
        let played = World::new(self, stage, &mut outcome).and_then(|mut world| {
            (1..).zip(&self.then).try_for_each(|(number, beat)| {
                world.note("then", number);
                play_beat(&mut world, beat, self).with_context(|| format!("then {number}"))
            })
        });
        outcome.failure = played.err().map(|error| format!("{error:#}"));
        outcome
    }

    fn is_about(&self, line: &Line) -> bool {
        !self.ignore.iter().any(|pattern| pattern.matches(line))
            && line.fields["eventName"].as_str().is_none_or(|it| Some(it) != self.ignored_event)
    }

    /// One line for a pass. A failure adds its file, the timeline and the first difference.
    pub fn report(&self, outcome: &Outcome, with_timeline: bool) -> String {
        let timeline = || outcome.timeline.iter().map(|line| format!("    {line}\n")).collect();
        let timeline: String =
            if with_timeline || outcome.failure.is_some() { timeline() } else { String::new() };
        let (name, file) = (&self.name, self.file.display());
        match &outcome.failure {
            None => format!("ok      {name}\n{timeline}"),
            Some(failure) => format!("FAILED  {name} ({file})\n{timeline}    {failure}\n"),
        }
    }
}

fn play_beat(world: &mut World, beat: &Beat, scenario: &Scenario) -> anyhow::Result<()> {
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
    world.wait(beat.wait_ms())?;

    let (mut upstream, did) = world.take_lines();
    upstream.retain(|line| scenario.is_about(line));
    let instead = (world.dialect == Dialect::Sources).then_some(&beat.sources);
    let expected_deeds = instead.and_then(|it| it.did.as_ref()).unwrap_or(&beat.did);
    let expected_messages = instead.and_then(|it| it.upstream.as_ref()).unwrap_or(&beat.upstream);
    let any_order = instead.and_then(|it| it.any_order).unwrap_or(beat.any_order);
    let order = |strict| if any_order { Order::Any } else { strict };
    if let Some(difference) = first_difference(expected_deeds, &did, order(Order::Exact)) {
        bail!("did: {difference}");
    }
    if let Some(difference) =
        first_difference(expected_messages, &upstream, order(Order::WithinLanes))
    {
        bail!("upstream: {difference}");
    }
    let asked = world.supervisor.as_mut().map(|it| take(&mut it.asked)).unwrap_or_default();
    for (key, expected, seen) in
        [("asked", &beat.asked, asked), ("said", &beat.said, take(&mut world.said))]
    {
        if let Some(difference) = first_difference(expected, &seen, Order::Exact) {
            bail!("{key}: {difference}");
        }
    }
    check_state(&beat.state, &state_for(&beat.state, &world.sim)).context("state")
}

/// Only as much as is expected: the whole snapshot costs more than the rest of a beat.
fn state_for(expected: &Map<String, Value>, sim: &Simulator) -> Value {
    if expected.is_empty() {
        Value::Null
    } else if expected.contains_key("tasks") {
        json!(sim.snapshot())
    } else {
        json!(sim.snapshot_without_tasks())
    }
}

fn check_state(expected: &Map<String, Value>, state: &Value) -> anyhow::Result<()> {
    for (key, expected) in expected {
        let found = &state[key];
        if let Value::Object(inner) = expected {
            check_state(inner, found).with_context(|| key.clone())?;
        } else if found != expected && found.as_f64().is_none_or(|n| expected.as_f64() != Some(n)) {
            bail!("expected {key} to be {expected}, but it is {found}");
        }
    }
    Ok(())
}
