//! Asks a TaskManager read-only questions, and compares its answers with what the bridge assumes.

use std::collections::{BTreeMap, BTreeSet};
use std::future::poll_fn;
use std::time::Duration;
use std::{fmt, io};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::socket::JsonLines;
use super::{Call, Heard};
use crate::catalog::Catalog;
use crate::contract::{CallArgs, DeviceInfo, DeviceLine, Fields, TaskIds, TaskList, excerpt};
use crate::settings::{Endpoint, Settings, SettingsError};

/// What a TaskManager supports.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ProbeReport {
    /// How each read-only call was answered.
    pub calls: BTreeMap<&'static str, CallSupport>,
    /// Whether a repeated submission is declared to be safe.
    pub idempotent_submit: bool,
    /// The catalog's methods that the TaskManager lacks; `None` if it lists none.
    pub missing_methods: Option<Vec<String>>,
    /// Its methods that the catalog lacks.
    pub extra_methods: Vec<String>,
    /// Whether `listTasks` echoes the three ids; `None` if it lists no task that could tell.
    pub echoes_ids: Option<bool>,
    /// Where the planning context is not as the catalog has it. Holds no values.
    pub context_differences: Vec<String>,
}

/// How a call was answered.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "status", content = "reason_code", rename_all = "snake_case")]
pub enum CallSupport {
    /// As assumed.
    Supported,
    /// With this error.
    Refused(String),
    /// In another shape than assumed.
    Unexpected,
    /// Not in time.
    NoAnswer,
}

/// Why no probe was made.
#[derive(Debug, thiserror::Error)]
pub enum ProbeError {
    /// The site catalog is wrong.
    #[error(transparent)]
    Settings(#[from] SettingsError),
    /// The TaskManager is not there.
    #[error("cannot reach the TaskManager at {0}: {1}")]
    Unreachable(Endpoint, io::Error),
}

/// Probes the TaskManager that the settings name, without a store or a cloud.
pub async fn probe(settings: &Settings) -> Result<ProbeReport, ProbeError> {
    let catalog = settings.load_catalog()?;
    let endpoint = &settings.device.endpoint;
    let unreachable = |error| ProbeError::Unreachable(endpoint.clone(), error);
    let mut lines = JsonLines::connect(endpoint.clone()).await.map_err(unreachable)?;
    let mut probe = Probe::new(1);
    for (id, args) in probe.calls() {
        lines.queue(Call::new(id, args, false, settings.device.call_timeout_ms));
    }
    let ask = async {
        poll_fn(|cx| lines.poll_write(cx)).await?;
        while !probe.is_answered() {
            if let Heard::Line(line) = poll_fn(|cx| lines.poll_read(cx)).await? {
                probe.hear(line);
            }
        }
        Ok(())
    };
    let patience = Duration::from_millis(settings.device.call_timeout_ms);
    tokio::time::timeout(patience, ask).await.unwrap_or(Ok(())).map_err(unreachable)?;
    Ok(probe.report(&catalog))
}

/// A probe under way.
pub struct Probe {
    first_id: u64,
    answers: BTreeMap<&'static str, DeviceLine>,
}

impl Probe {
    /// How many call ids one takes.
    pub const CALLS: usize = 5;

    pub fn new(first_id: u64) -> Self {
        Self { first_id, answers: BTreeMap::new() }
    }

    pub fn calls(&self) -> impl Iterator<Item = (u64, CallArgs)> + use<> {
        let calls: [_; Self::CALLS] = [
            CallArgs::GetInfo {},
            CallArgs::ListTasks {},
            CallArgs::GetQueueStatus {},
            CallArgs::GetPlanningContext {},
            CallArgs::GetTaskStatus { task_id: "a1-bridge-probe".into() },
        ];
        (self.first_id..).zip(calls)
    }

    pub fn hear(&mut self, line: DeviceLine) {
        if let Some((_, call)) = self.calls().find(|(id, _)| line.id == Some(*id)) {
            self.answers.insert(call.name(), line);
        }
    }

    pub fn is_answered(&self) -> bool {
        self.answers.len() == Self::CALLS
    }

    pub fn report(&self, catalog: &Catalog) -> ProbeReport {
        let info: DeviceInfo = self.answer("getInfo").unwrap_or_default();
        let ours: BTreeSet<_> = catalog.methods().map(|(_, it)| it.device_name.clone()).collect();
        let theirs = info.methods.map(BTreeSet::from_iter);
        let context = self.answer::<Fields>("getPlanningContext");
        ProbeReport {
            calls: self.calls().map(|(_, call)| (call.name(), self.support(&call))).collect(),
            idempotent_submit: info.idempotent_submit == Some(true),
            missing_methods: theirs.as_ref().map(|it| ours.difference(it).cloned().collect()),
            extra_methods: theirs.unwrap_or_default().difference(&ours).cloned().collect(),
            echoes_ids: self.answer("listTasks").as_ref().and_then(echoes_ids),
            context_differences: context.map(|it| differences(&it, catalog)).unwrap_or_default(),
        }
    }

    fn answer<T: DeserializeOwned>(&self, call: &str) -> Option<T> {
        T::deserialize(self.answers.get(call)?.ok.as_ref()?).ok()
    }

    fn support(&self, call: &CallArgs) -> CallSupport {
        let Some(line) = self.answers.get(call.name()) else { return CallSupport::NoAnswer };
        let refusal = line.error.as_ref().map(|it| it.reason_code.as_deref().unwrap_or_default());
        let is_as_assumed = match (call, refusal) {
            (CallArgs::GetTaskStatus { .. }, None | Some("TASK_NOT_FOUND")) => refusal.is_some(),
            (_, Some(code)) => return CallSupport::Refused(excerpt(code, 64)),
            (CallArgs::GetInfo {}, _) => self.answer::<DeviceInfo>(call.name()).is_some(),
            (CallArgs::ListTasks {}, _) => self.answer::<TaskList>(call.name()).is_some(),
            _ => line.ok.as_ref().is_some_and(Value::is_object),
        };
        if is_as_assumed { CallSupport::Supported } else { CallSupport::Unexpected }
    }
}

/// Other apps' tasks have no cloud ids, so only a task with one of them can tell.
fn echoes_ids(list: &TaskList) -> Option<bool> {
    let ids = list.tasks.iter().map(|task| &task.ids);
    let ours = ids.filter(|ids| ids.cloud_workflow_id.is_some() || ids.cloud_step_id.is_some());
    let is_whole = |ids: &TaskIds| {
        ids.request_id.is_some() && ids.cloud_workflow_id.is_some() && ids.cloud_step_id.is_some()
    };
    ours.map(is_whole).reduce(|all, this| all && this)
}

fn differences(context: &Fields, catalog: &Catalog) -> Vec<String> {
    let found = catalog.context_fields().filter_map(|(source, field, kind)| {
        match context.get(source).map(|it| it.get(field)) {
            None => Some(format!("{source}: missing")),
            Some(None) => Some(format!("{source}.{field}: missing")),
            Some(Some(value)) if value.is_null() || kind.accepts(value) => None,
            Some(Some(_)) => Some(format!("{source}.{field}: has another type")),
        }
    });
    found.collect::<BTreeSet<_>>().into_iter().collect()
}

impl ProbeReport {
    /// Whether nothing that recovery and the gates depend on was found lacking.
    pub fn is_compatible(&self) -> bool {
        let works =
            |(name, support): (&&str, _)| *name == "getInfo" || support == &CallSupport::Supported;
        self.calls.iter().all(works) && self.echoes_ids != Some(false)
    }
}

impl fmt::Display for ProbeReport {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |names: &[String]| match names {
            [] => "none".to_owned(),
            _ => names.join(", ").escape_debug().to_string(),
        };
        for (name, support) in &self.calls {
            write!(out, "{name:<22}")?;
            match support {
                CallSupport::Supported => writeln!(out, "ok"),
                CallSupport::Refused(code) => writeln!(out, "refused: {}", code.escape_debug()),
                CallSupport::Unexpected => writeln!(out, "answered, but not as assumed"),
                CallSupport::NoAnswer => writeln!(out, "no answer"),
            }?;
        }
        let missing = self.missing_methods.as_deref().map_or("unknown: it lists none".into(), list);
        let echoes = match self.echoes_ids {
            Some(true) => "yes",
            Some(false) => "no: tasks cannot be found again after a restart",
            None => "unknown: run a workflow, then probe again",
        };
        let rows = [
            ("missing methods", &*missing),
            ("extra methods", &list(&self.extra_methods)),
            ("echoes our ids", echoes),
            ("idempotent submit", if self.idempotent_submit { "yes" } else { "no" }),
            ("context differences", &list(&self.context_differences)),
        ];
        rows.iter().try_for_each(|(label, value)| writeln!(out, "{label:<22}{value}"))
    }
}
