//! `a1-bridge scenario`.

use std::{io::Write, path::PathBuf};

use anyhow::ensure;
use serde_json::json;

use crate::load;

/// Run scenario files against the simulator, in virtual time
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Scenario files, or directories of them
    #[arg(required = true, value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// Only the scenarios whose name contains this
    #[arg(long, value_name = "TEXT")]
    pub only: Option<String>,
    /// Show the timeline of passing scenarios too
    #[arg(long)]
    pub timeline: bool,
    /// Print one JSON line for each scenario, with every message that it produced
    #[arg(long)]
    pub json: bool,
}

/// Fails if a file cannot be read, no scenario is found, or one does not pass.
pub fn run(args: Args) -> anyhow::Result<()> {
    let mut scenarios = Vec::new();
    for path in &args.paths {
        scenarios.extend(load(path)?);
    }
    scenarios.retain(|scenario| args.only.as_ref().is_none_or(|text| scenario.name.contains(text)));
    ensure!(!scenarios.is_empty(), "no scenarios were found");

    let mut out = std::io::stdout().lock();
    let mut failed = 0;
    for scenario in &scenarios {
        let outcome = scenario.play();
        failed += usize::from(outcome.failure.is_some());
        if args.json {
            let report = json!({
                "file": scenario.file.to_string_lossy(),
                "name": scenario.name,
                "passed": outcome.failure.is_none(),
                "failure": outcome.failure,
                "timeline": outcome.timeline,
                "messages": outcome.messages,
            });
            writeln!(out, "{report}")?;
        } else {
            write!(out, "{}", scenario.report(&outcome, args.timeline))?;
        }
    }
    ensure!(failed == 0, "{failed} of {} scenarios failed", scenarios.len());
    if !args.json {
        writeln!(out, "{0} of {0} scenarios passed against the simulator", scenarios.len())?;
    }
    Ok(())
}
