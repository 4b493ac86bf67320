//! What the catalog says of a method, a capability and an activity.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::ParamSpec;
use crate::contract::{Evidence, Fields, is_default};
use crate::dialect::Wording;

/// A method that DeviceAgent has registered.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Method {
    /// Its executor.
    pub module: String,
    /// How DeviceAgent runs it.
    pub execution: Execution,
    /// What this robot calls it.
    #[serde(default)]
    pub device_name: String,
}

/// How DeviceAgent runs a method.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Execution {
    /// At once.
    Direct,
    /// In turn on its resource.
    QueuedWait,
    /// Until a physical or external end.
    Async,
}

/// What a planner uses a capability for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Exposure {
    /// A user's goal.
    #[default]
    Goal,
    /// Grounds for a decision.
    Observation,
    /// Stops, pauses or resumes something else.
    Lifecycle,
}

/// A capability's side-effect class.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    /// Changes nothing; anyone may ask.
    Read,
    /// Changes nothing, but needs an authorised speaker.
    PersonalRead,
    /// Changes something without moving the robot.
    Change,
    /// Moves the robot, now or later.
    #[default]
    Motion,
}

impl Effect {
    /// Whether running it twice is harmless.
    pub fn is_read(self) -> bool {
        matches!(self, Self::Read | Self::PersonalRead)
    }
}

/// When an activity goes on after the task that started it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outlives {
    /// It ends with the task.
    #[default]
    Never,
    /// If its `until` parameter is `started`.
    UnlessAwaited,
    /// The same, but `until` is `started` only if the step says so, or a later step stops it.
    IfStoppedLater,
    /// The task ends once the activity has begun.
    Always,
}

/// Something that the cloud may ask for.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Capability {
    /// Its key in the catalog.
    #[serde(skip_deserializing)]
    pub name: String,
    /// The registered method.
    pub method: String,
    /// What this robot calls the method.
    #[serde(skip_deserializing)]
    pub device_method: String,
    /// Other names for it.
    #[serde(default)]
    pub aliases: Vec<String>,
    /// Its name in a spoken sentence.
    pub label: String,
    /// What a planner uses it for.
    #[serde(default)]
    pub exposure: Exposure,
    /// Its side-effect class.
    pub effect: Effect,
    /// The parameters that a step may give.
    #[serde(default)]
    pub params: BTreeMap<String, ParamSpec>,
    /// The parameters that make the method this capability.
    #[serde(default)]
    pub fixed: Fields,
    /// Used when a step gives no `timeoutMs`.
    #[serde(default = "default_timeout_ms")]
    pub timeout_ms: u64,
    /// What its completion proves, short of a physical observation.
    #[serde(default)]
    pub evidence: Evidence,
    /// Its real end is never reported, so nothing can wait for it.
    #[serde(default)]
    pub end_unobserved: bool,
    /// What it occupies the body with.
    pub activity: Option<String>,
    /// Whether that goes on after the task.
    #[serde(default)]
    pub outlives_task: Outlives,
    /// A pause may stop it, and a resume submit it anew.
    #[serde(default)]
    pub restartable: bool,
    /// The activity that it ends.
    pub stops: Option<String>,
    /// Further activities whose workflows it cancels.
    #[serde(default)]
    pub interrupts: Vec<String>,
    /// The activity that it pauses or resumes.
    pub controls: Option<String>,
    /// Never refused for load, storage, mode, speaker or owner.
    #[serde(default)]
    pub safety_stop: bool,
    /// People notice it though it moves nothing, so the robot's stop button cancels it.
    #[serde(default)]
    pub noticeable: bool,
    /// The capability that runs instead if its room is the station.
    pub to_station: Option<String>,
    /// It ends in the room that it names, so that is the area that it must report.
    #[serde(default)]
    pub ends_in_its_room: bool,
    /// It ends on the station, so that is the area that it must report.
    #[serde(default)]
    pub ends_on_station: bool,
    /// An activity that must be seen to stop first.
    pub stop_first: Option<String>,
    /// A read that must say yes first.
    pub check_first: Option<Check>,
    /// The context source that must be usable.
    pub source: Option<String>,
    /// The result field without which a read has failed.
    pub value: Option<String>,
    /// The progress stages that reach the cloud.
    #[serde(default)]
    pub stages: Vec<String>,
    /// The result fields that reach the cloud.
    #[serde(default)]
    pub results: Vec<String>,
    /// Its part of the dialect.
    #[serde(default, skip_serializing_if = "is_default")]
    pub wording: Wording,
}

fn default_timeout_ms() -> u64 {
    30_000
}

impl Capability {
    /// The activities that it ends or cuts short.
    pub(crate) fn halts(&self) -> impl Iterator<Item = &String> {
        self.stops.iter().chain(&self.interrupts)
    }

    /// It ends or pauses something, and moves nothing. A safety stop is one kind.
    pub fn is_stop(&self) -> bool {
        let ends_something =
            self.stops.is_some() || self.controls.is_some() || self.exposure == Exposure::Lifecycle;
        ends_something && self.effect == Effect::Change || self.safety_stop
    }

    /// By its own name or an alias.
    pub(crate) fn is_named(&self, name: &str) -> bool {
        self.name == name || self.aliases.iter().any(|alias| alias == name)
    }

    /// The paused activity that it sets going again.
    pub(crate) fn resumes(&self) -> Option<&String> {
        self.controls.as_ref().filter(|_| self.effect == Effect::Motion)
    }

    /// How well given parameters select this use of a shared method; `None` if they contradict it.
    /// With nothing to go by, the use whose unstated fixed values are smallest wins.
    pub(super) fn fit(&self, params: &Fields) -> Option<(usize, bool, bool, i128)> {
        let (mut matched, mut unstated) = (0, 0);
        for (key, fixed) in &self.fixed {
            match params.get(key) {
                Some(given) if is_same_value(fixed, given) => matched += 1,
                Some(_) => return None,
                None => unstated += 1 + i128::from(fixed.as_i64().unwrap_or(0)),
            }
        }
        let is_start = self.exposure != Exposure::Lifecycle && self.stops.is_none();
        (matched > 0 || is_start || self.fixed.is_empty()).then_some((
            matched,
            self.fixed.is_empty(),
            self.params.keys().filter(|key| params.contains_key(*key)).count() + matched
                == params.len(),
            -unstated,
        ))
    }
}

/// A token's arguments are all text, so `"1"` is `1`.
pub(crate) fn is_same_value(fixed: &Value, given: &Value) -> bool {
    fixed == given
        || given.as_str().is_some_and(|text| text.parse().is_ok_and(|it: Value| it == *fixed))
}

/// A read that must say yes before a capability starts.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Check {
    /// The read.
    pub capability: String,
    /// The result field that must be `true`.
    pub field: String,
    /// Why the step is blocked otherwise.
    pub reason_code: String,
}

/// Something that the one body can be busy with.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Activity {
    /// The capability that ends it. Without one, only a cancel of its task does.
    pub stop: Option<String>,
    /// The capability that pauses it.
    pub pause: Option<String>,
    /// The capability that resumes it.
    pub resume: Option<String>,
    /// The context path that says whether it runs.
    pub running: Option<String>,
    /// The context path that says whether it is paused. Then it has not ended, whatever `running` says.
    pub paused: Option<String>,
    /// Only its owner may end it.
    #[serde(default)]
    pub guarded: bool,
}

impl Activity {
    /// The capabilities that stop, pause and resume it.
    pub(super) fn controls(&self) -> impl Iterator<Item = &String> {
        self.stop.iter().chain(&self.pause).chain(&self.resume)
    }
}
