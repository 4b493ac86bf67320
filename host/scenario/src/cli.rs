//! `a1-bridge scenario`.

use std::{io::Write, path::PathBuf};

use a1_bridge::Catalog;
use a1_sim::Dialect;
use anyhow::{Context, ensure};
use serde_json::json;

use crate::{Stage, format::read_catalog, load};

/// Run scenario files against the simulator, in virtual time
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Scenario files, or directories of them
    #[arg(required = true, value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// Only the scenarios whose name contains this
    #[arg(long, value_name = "TEXT")]
    pub only: Option<String>,
    /// Play all on this simulated DeviceAgent, and leave out those that need what it lacks
    #[arg(long)]
    pub dialect: Option<Dialect>,
    /// A site catalog for all of them
    #[arg(long, value_name = "FILE")]
    pub catalog: Option<PathBuf>,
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

    let stage = Stage {
        dialect: args.dialect,
        last_user_stop_ms: None,
        catalog: args.catalog.as_deref().map(read_catalog).transpose()?,
    };
    if let Some((path, text)) = args.catalog.as_ref().zip(stage.catalog.as_ref()) {
        Catalog::with_site(text).with_context(|| path.display().to_string())?;
    }

    let mut out = std::io::stdout().lock();
    let left_out: Vec<_> =
        scenarios.extract_if(.., |it| it.obstacle_on(&stage).is_some()).collect();
    for scenario in left_out.iter().filter(|_| !args.json) {
        writeln!(
            out,
            "left    {}: {}",
            scenario.name,
            scenario.obstacle_on(&stage).unwrap_or_default()
        )?;
    }
    ensure!(!scenarios.is_empty(), "each scenario needs what this DeviceAgent lacks");
    let mut failed = 0;
    for scenario in &scenarios {
        let outcome = scenario.play_on(&stage);
        failed += usize::from(!outcome.passed());
        if args.json {
            let report = json!({
                "file": scenario.file.to_string_lossy(),
                "name": scenario.name,
                "passed": outcome.passed(),
                "failure": (!outcome.passed()).then(|| outcome.differences().join("\n")),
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
        let rest = if left_out.is_empty() {
            String::new()
        } else {
            format!(", and {} were left out", left_out.len())
        };
        writeln!(out, "{0} of {0} scenarios passed against the simulator{rest}", scenarios.len())?;
    }
    Ok(())
}
