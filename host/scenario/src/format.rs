//! Scenario files.

use std::{
    io,
    path::{Path, PathBuf},
};

use a1_bridge::{contract::limits, runner::Config, settings::PolicySettings};
use a1_sim::{Dialect, Happening, Home};
use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::{align::Order, judge::List, line::Pattern};

/// The workflow that a message or an expected line means when it names none.
pub(crate) const DEFAULT_WORKFLOW: &str = "wf";
/// Long enough for the commits that the bridge holds back to share them.
const MOMENT_MS: u64 = 10;
const ACTIVITY_ENDED: &str = "ACTIVITY_ENDED";
const MAX_WAIT_S: f64 = 30.0 * 86_400.0;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    ignore: Vec<Pattern>,
    scenario: Vec<Scenario>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    pub name: String,
    #[serde(skip)]
    pub file: PathBuf,
    /// The parts of the robot team's documents that this stands for.
    #[serde(default)]
    pub covers: Vec<String>,
    /// What it cannot do without. It is left out on a DeviceAgent that lacks one.
    #[serde(default)]
    pub needs: Vec<Feature>,
    pub(crate) home: Option<Home>,
    home_file: Option<PathBuf>,
    #[serde(default)]
    policy: PolicySettings,
    /// The text of a site catalog.
    pub(crate) catalog: Option<String>,
    catalog_file: Option<PathBuf>,
    /// If false, what the cloud says first goes to DeviceAgent.
    pub(crate) voice_agent_listens: Option<bool>,
    /// Messages to the cloud that are not checked.
    #[serde(skip)]
    pub(crate) ignore: Vec<Pattern>,
    /// An activity's end counts only in a scenario that expects one.
    #[serde(skip)]
    pub(crate) ignored_event: Option<&'static str>,
    pub(crate) then: Vec<Beat>,
}

/// What only the first simulated DeviceAgent has.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Feature {
    Echo,
    GetInfo,
    Pushes,
    Until,
    LastUserStopMs,
    /// Rooms that go by name, or any other of the assumed words.
    AssumedWords,
}

/// What happens, in the order of these fields, and all that follows from it.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Beat {
    pub robot: Vec<Happening>,
    pub bridge: Vec<Mishap>,
    cloud: Option<Map<String, Value>>,
    steps: Option<Vec<Value>>,
    cloud_text: Option<String>,
    pub turn: Option<Map<String, Value>>,
    /// With any, the scenario's cloud is the real Supervisor.
    pub answers: Vec<Value>,
    wait_s: f64,
    pub asked: Vec<Pattern>,
    pub said: Vec<Pattern>,
    pub upstream: Vec<Pattern>,
    pub did: Vec<Pattern>,
    pub any_order: bool,
    pub state: Map<String, Value>,
    pub sources: Instead,
}

/// What is expected instead on the second simulated DeviceAgent.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Instead {
    pub upstream: Option<Vec<Pattern>>,
    pub did: Option<Vec<Pattern>>,
    pub any_order: Option<bool>,
}

/// Something that happens to the bridge.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Mishap {
    Stop,
    Start,
    Reboot,
    CloudDown,
    CloudUp,
    DeviceDown,
    DeviceUp,
    DiskStalls,
    DiskFails,
    DiskWorks,
    DiskDamaged,
    ClockForward,
    ClockBack,
}

impl Instead {
    pub fn list(&self, list: List) -> Option<&[Pattern]> {
        match list {
            List::Did => self.did.as_deref(),
            List::Upstream => self.upstream.as_deref(),
            List::Asked | List::Said => None,
        }
    }
}

impl Beat {
    pub fn expects(&self, list: List, dialect: Dialect) -> (&[Pattern], Order) {
        let instead = (dialect == Dialect::Sources).then_some(&self.sources);
        let any_order = instead.and_then(|it| it.any_order).unwrap_or(self.any_order);
        let unless_any = |strict| if any_order { Order::Any } else { strict };
        let (shared, order) = match list {
            List::Did => (&self.did, unless_any(Order::Exact)),
            List::Upstream => (&self.upstream, unless_any(Order::WithinLanes)),
            List::Asked => (&self.asked, Order::Exact),
            List::Said => (&self.said, Order::Exact),
        };
        (instead.and_then(|it| it.list(list)).unwrap_or(shared), order)
    }

    pub fn wait_ms(&self) -> u64 {
        ((self.wait_s * 1000.0).round() as u64).max(MOMENT_MS)
    }

    /// The cloud's message, with the shorthand written out.
    pub fn message(&self) -> Option<String> {
        if self.cloud.is_none() && self.steps.is_none() {
            return self.cloud_text.clone();
        }
        let mut message = self.cloud.clone().unwrap_or_default();
        message.entry("type").or_insert(json!("device_task_requests"));
        if !message["type"].as_str().is_some_and(|kind| kind.starts_with("get_") || kind == "reply")
        {
            message.entry("cloud_workflow_id").or_insert(json!(DEFAULT_WORKFLOW));
        }
        if let Some(steps) = &self.steps {
            message.insert("device_task_requests".to_owned(), json!(steps));
        }
        for list in ["device_task_requests", "compensation"] {
            message.get_mut(list).into_iter().for_each(write_out_steps);
        }
        Some(Value::Object(message).to_string())
    }
}

fn write_out_steps(steps: &mut Value) {
    for step in steps.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
        if let Some(id) = step.remove("id") {
            step.insert("cloud_step_id".to_owned(), id);
        }
        step.entry("task_type").or_insert(json!("device_intent_step"));
        step.get_mut("steps").into_iter().for_each(write_out_steps);
    }
}

/// The scenarios of a file, or of every `.toml` file under a directory, in order of name.
pub fn load(path: &Path) -> anyhow::Result<Vec<Scenario>> {
    let mut scenarios = Vec::new();
    for path in files_under(path) {
        let loaded = read(&path).and_then(|text| parse(&text, &path));
        scenarios.extend(loaded.with_context(|| path.display().to_string())?);
    }
    Ok(scenarios)
}

/// A path that cannot be listed stands for itself, so reading it gives the reason.
pub(crate) fn files_under(path: &Path) -> Vec<PathBuf> {
    let listed: io::Result<Vec<_>> =
        path.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let Ok(mut paths) = listed else { return vec![path.to_owned()] };
    paths.retain(|path| path.is_dir() || is_toml(path));
    paths.sort();
    paths.iter().flat_map(|path| files_under(path)).collect()
}

pub(crate) fn is_toml(path: &Path) -> bool {
    path.extension().is_some_and(|end| end == "toml")
}

pub(crate) const FILE_BYTES: u64 = 8 * 1024 * 1024;

pub(crate) fn read_catalog(path: &Path) -> anyhow::Result<String> {
    a1_bridge::read_text_file(path, a1_bridge::FILE_BYTES)
        .with_context(|| path.display().to_string())
}

pub(crate) fn read(path: &Path) -> anyhow::Result<String> {
    Ok(a1_bridge::read_text_file(path, FILE_BYTES)?)
}

pub(crate) fn parse(text: &str, path: &Path) -> anyhow::Result<Vec<Scenario>> {
    let mut file: File = toml::from_str(text)?;
    for scenario in &mut file.scenario {
        scenario.ignore.clone_from(&file.ignore);
        scenario.complete(path).with_context(|| format!("scenario {:?}", scenario.name))?;
    }
    Ok(file.scenario)
}

impl Scenario {
    pub(crate) fn config(&self) -> Config {
        let PolicySettings {
            mode,
            disabled,
            decision_timeout_ms,
            resume_window_ms,
            require_speaker_policy,
        } = self.policy.clone();
        Config {
            mode,
            disabled,
            decision_timeout_ms,
            resume_window_ms,
            require_speaker_policy,
            ..Config::default()
        }
    }

    pub(crate) fn own_dialect(&self) -> Dialect {
        self.home.as_ref().map(|home| home.agent.dialect).unwrap_or_default()
    }

    fn complete(&mut self, file: &Path) -> anyhow::Result<()> {
        file.clone_into(&mut self.file);
        let mut expected = self.then.iter().flat_map(|beat| &beat.upstream);
        self.ignored_event =
            (!expected.any(|it| it.has_word(ACTIVITY_ENDED))).then_some(ACTIVITY_ENDED);
        if let Some(home_file) = &self.home_file {
            ensure!(self.home.is_none(), "give home or home_file, not both");
            self.home = Some(Home::load(&file.with_file_name("").join(home_file))?);
        }
        if let Some(catalog_file) = &self.catalog_file {
            ensure!(self.catalog.is_none(), "give catalog or catalog_file, not both");
            let path = file.with_file_name("").join(catalog_file);
            self.catalog = Some(read_catalog(&path)?);
        }
        ensure!(
            self.policy.decision_timeout_ms.max(self.policy.resume_window_ms)
                <= limits::DURATION_MS,
            "policy: no time may be over 30 days"
        );
        ensure!(!self.then.is_empty(), "then: nothing happens");
        for (number, beat) in (1..).zip(&self.then) {
            ensure!(
                (0.0..=MAX_WAIT_S).contains(&beat.wait_s),
                "then {number}: wait_s must be 0 to {MAX_WAIT_S}"
            );
            ensure!(
                beat.cloud_text.is_none() || (beat.cloud.is_none() && beat.steps.is_none()),
                "then {number}: cloud_text is the whole message, so it takes no cloud or steps"
            );
        }
        Ok(())
    }
}
