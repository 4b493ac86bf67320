//! What a probe found, as data and as text.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::Serialize;

use super::Brief;
use super::port::Port;
use super::reads::Reads;
use super::trial::Tried;
use super::verdicts::Judge;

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
    /// Whether it echoes the three ids; `None` if nothing could tell.
    pub echoes_ids: Option<bool>,
    /// Where the planning context is not as the catalog has it. Holds no values.
    pub context_differences: Vec<String>,
    /// One for each assumption and each optional feature.
    pub findings: Vec<Finding>,
    /// Why an active probe did not run to its end.
    pub cut_short: Option<String>,
    /// An active probe's calls and what came back. It may hold room names and other apps' tasks.
    pub transcript: Vec<String>,
    /// TOML to add to the site catalog. Empty if there is nothing to propose.
    pub draft: String,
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

/// The result of one check.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    /// Its name.
    pub check: &'static str,
    /// Whether it holds.
    pub verdict: Verdict,
    /// What was seen.
    pub detail: String,
}

/// Whether something holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// It was seen to.
    Pass,
    /// It was seen not to.
    Fail,
    /// An optional feature is absent, and the bridge does without it.
    Lacking,
    /// Nothing that was seen can tell.
    Unknown,
}

impl ProbeReport {
    pub(super) fn new(brief: &Brief, reads: &Reads, tried: Option<&Tried>, port: Port) -> Self {
        let catalog = &brief.catalog;
        let judge = Judge { brief, reads, tried, port: &port };
        let echoes_ids = judge.echoes_ids();
        let in_use = catalog.capabilities().map(|it| (it.method.as_str(), &it.device_method));
        let registered =
            catalog.methods().filter(|(name, _)| in_use.clone().all(|(used, _)| used != *name));
        let ours =
            registered.map(|(_, it)| &it.device_name).chain(in_use.clone().map(|(_, name)| name));
        let ours: BTreeSet<_> = ours.cloned().collect();
        let theirs = reads.info.methods.clone().map(BTreeSet::from_iter);
        Self {
            calls: reads.support.clone(),
            idempotent_submit: reads.info.idempotent_submit == Some(true),
            missing_methods: theirs.as_ref().map(|it| ours.difference(it).cloned().collect()),
            extra_methods: theirs.unwrap_or_default().difference(&ours).cloned().collect(),
            echoes_ids,
            context_differences: reads.context_differences.clone(),
            findings: judge.findings(),
            cut_short: tried.and_then(|tried| tried.cut_short.clone()),
            draft: super::draft::draft(reads, tried, &judge.unechoed().unwrap_or_default(), &port),
            transcript: if tried.is_some() { port.transcript } else { Vec::new() },
        }
    }

    /// Whether no check failed, and the probe ran to its end.
    pub fn is_compatible(&self) -> bool {
        self.cut_short.is_none() && self.findings.iter().all(|it| it.verdict != Verdict::Fail)
    }
}

/// DeviceAgent's text must not steer the terminal.
fn printable(text: &str) -> String {
    text.replace(|it: char| it.is_control() && it != '\n', "\u{fffd}")
}

impl fmt::Display for ProbeReport {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.transcript.is_empty() {
            writeln!(out, "{}\n", printable(&self.transcript.join("\n")))?;
        }
        for (name, support) in &self.calls {
            write!(out, "{name:<25}")?;
            match support {
                CallSupport::Supported => writeln!(out, "ok"),
                CallSupport::Refused(code) => writeln!(out, "refused: {}", code.escape_debug()),
                CallSupport::Unexpected => writeln!(out, "answered, but not as the catalog says"),
                CallSupport::NoAnswer => writeln!(out, "no answer"),
            }?;
        }
        let list = |names: &[String]| match names {
            [] => "none".to_owned(),
            _ => names.join(", ").escape_debug().to_string(),
        };
        let missing = self.missing_methods.as_deref().map_or("unknown: it lists none".into(), list);
        writeln!(out, "{:<25}{missing}", "missing methods")?;
        writeln!(out, "{:<25}{}", "extra methods", list(&self.extra_methods))?;
        writeln!(out, "{:<25}{}\n", "context differences", list(&self.context_differences))?;
        for Finding { check, verdict, detail } in &self.findings {
            let verdict = match verdict {
                Verdict::Pass => "pass",
                Verdict::Fail => "FAIL",
                Verdict::Lacking => "lacking",
                Verdict::Unknown => "unknown",
            };
            writeln!(out, "{check:<25}{verdict:<9}{}", printable(detail))?;
        }
        let unseen = self.findings.iter().filter(|it| it.verdict == Verdict::Unknown).count();
        if unseen > 0 {
            writeln!(out, "\n{unseen} of these could not be checked.")?;
        }
        if let Some(cause) = &self.cut_short {
            writeln!(out, "\nThe probe stopped early: {}.", printable(cause))?;
        }
        if !self.draft.is_empty() {
            writeln!(
                out,
                "\n# A draft to add to the site catalog. Check each line, and probe again."
            )?;
            write!(out, "{}", printable(&self.draft))?;
        }
        Ok(())
    }
}
