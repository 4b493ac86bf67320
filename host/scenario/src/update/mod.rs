//! `--update`: writes what happened into a file's expectations.

mod document;
mod list;
mod save;

use std::{path::Path, time::Duration};

use a1_sim::Dialect;
use anyhow::{Context, bail, ensure};
use toml_edit::Document;

use self::{
    document::{Edit, Editor},
    list::Entry,
};
use crate::{
    Outcome, Scenario, Stage,
    align::Fate,
    format,
    judge::{Finding, List, Mismatch},
    line::Pattern,
};

/// A scenario that has been played.
pub(crate) struct Run {
    /// Among the scenarios of its file, counted from 0.
    pub position: usize,
    pub scenario: Scenario,
    pub outcome: Outcome,
    pub time: Duration,
    /// The differences that were written into the file.
    pub updated: Vec<String>,
    /// Why the others were not.
    pub not_updated: Vec<String>,
}

/// What is to be written for one run.
#[derive(Default)]
struct Proposal {
    edits: Vec<Edit>,
    accepted: Vec<String>,
    /// The differences that will remain.
    refused: Vec<String>,
}

/// Afterwards each run has the outcome of the file as it then is.
pub(crate) fn update(
    path: &Path,
    text: &str,
    stage: &Stage,
    runs: &mut [Run],
) -> anyhow::Result<()> {
    let document = Document::parse(text)?;
    let mut proposals = Vec::new();
    for run in runs.iter_mut().filter(|run| !run.outcome.passed()) {
        if run.outcome.breakdown.is_some() {
            run.not_updated.push("the scenario could not be played to its end".to_owned());
            continue;
        }
        let proposal = propose(&document, run, stage);
        if !proposal.edits.is_empty() {
            proposals.push((run, proposal));
        }
    }
    if proposals.is_empty() {
        return Ok(());
    }

    let draft = document::apply(text, proposals.iter().flat_map(|(_, it)| &it.edits));
    let drafted =
        format::parse(&draft, path).context("the update would spoil it, so it is unchanged")?;
    let mut proven = Vec::new();
    for (run, proposal) in proposals {
        match prove(&run.scenario, &drafted[run.position], &proposal, stage) {
            Ok(outcome) => proven.push((run, proposal, outcome)),
            Err(error) => run.not_updated.push(error.to_string()),
        }
    }
    if proven.is_empty() {
        return Ok(());
    }

    let revised = document::apply(text, proven.iter().flat_map(|(_, it, _)| &it.edits));
    let saved = save::replace(path, text, &revised);
    for (run, proposal, outcome) in proven {
        match &saved {
            Ok(()) => (run.outcome, run.updated) = (outcome, proposal.accepted),
            Err(error) => run.not_updated.push(format!("the file could not be saved: {error:#}")),
        }
    }
    Ok(())
}

fn propose(document: &Document<&str>, run: &mut Run, stage: &Stage) -> Proposal {
    let (mut editor, mut proposal) = (Editor::new(document, run.position), Proposal::default());
    for finding in &run.outcome.findings {
        match write(&mut editor, finding, &run.scenario, stage) {
            Ok(()) => proposal.accepted.extend(finding.differences()),
            Err(error) => {
                proposal.refused.extend(finding.differences());
                run.not_updated.push(format!("{finding}: {error:#}"));
            }
        }
    }
    Proposal { edits: editor.into_edits(), ..proposal }
}

fn write(
    editor: &mut Editor,
    finding: &Finding,
    scenario: &Scenario,
    stage: &Stage,
) -> anyhow::Result<()> {
    let dialect = stage.dialect.unwrap_or(scenario.own_dialect());
    // The shared keys belong to the scenario's own DeviceAgent.
    let is_guest = dialect != scenario.own_dialect();
    match &finding.mismatch {
        Mismatch::Lines { list, .. } if is_guest && matches!(list, List::Asked | List::Said) => {
            bail!(SHARED)
        }
        Mismatch::State { .. } if is_guest => bail!(SHARED),
        Mismatch::State { path, found, .. } => editor.set_state(finding.beat, path, found),
        Mismatch::Lines { list, expected, fates } => {
            let has_own_list = scenario.then[finding.beat].sources.list(*list).is_some();
            let table =
                (is_guest || (dialect == Dialect::Sources && has_own_list)).then_some("sources");
            let entries = fates.iter().map(|fate| entry(fate, expected));
            let entries = entries.collect::<anyhow::Result<Vec<_>>>()?;
            editor.set_list(finding.beat, table, list.key(), &entries)
        }
    }
}

const SHARED: &str = "both DeviceAgents share this key, so only a run without --dialect updates it";

fn entry(fate: &Fate, expected: &[Pattern]) -> anyhow::Result<Entry> {
    let unwritable = |line| format!("no expected line can describe `{line}`");
    Ok(match fate {
        Fate::Held(at) | Fate::Moved(at) => Entry::Kept(*at, expected[*at].to_string()),
        Fate::Missing(at) => Entry::Dropped(*at),
        Fate::Changed(at, line) => {
            let pattern = expected[*at].fitted_to(line).with_context(|| unwritable(line))?;
            Entry::Rewritten(*at, pattern.to_string())
        }
        Fate::Unexpected(line) => {
            Entry::New(Pattern::of(line).with_context(|| unwritable(line))?.to_string())
        }
    })
}

/// Plays the updated scenario, so that nothing is saved on trust.
fn prove(
    old: &Scenario,
    new: &Scenario,
    proposal: &Proposal,
    stage: &Stage,
) -> anyhow::Result<Outcome> {
    let outcome = new.play_on(stage);
    ensure!(
        outcome.differences() == proposal.refused,
        "with the new lines it would fail in another way"
    );
    ensure!(
        stage.catalog.is_none() || !old.play().passed() || new.play().passed(),
        "it passes without --catalog, and would then fail; give it a catalog_file to update it"
    );
    Ok(outcome)
}
