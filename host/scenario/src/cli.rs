//! `a1-bridge scenario`.

use std::{
    io::Write,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use a1_bridge::Catalog;
use a1_sim::Dialect;
use anyhow::{Context, bail, ensure};
use serde_json::json;

use crate::{
    Stage, format, junit,
    play::indented,
    summary::{FileSummary, ScenarioSummary, Verdict, conclude},
    update::{Run, update},
};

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
    /// Also write a JUnit XML report, with one test case for each scenario
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// Write what happened into the expectations of failing scenarios, for you to review
    #[arg(long)]
    pub update: bool,
}

/// Fails if a file cannot be read, no scenario is found, or one does not pass.
pub fn run(args: Args) -> anyhow::Result<()> {
    run_to(&args, &mut std::io::stdout().lock())
}

/// [`run`], with `out` in place of standard output.
pub fn run_to(args: &Args, out: &mut impl Write) -> anyhow::Result<()> {
    if let Some(path) = &args.junit {
        // `--junit *.toml` would otherwise write over the first scenario file.
        ensure!(
            !format::is_toml(path),
            "--junit takes the report's name, such as report.xml, not {}",
            path.display()
        );
    }
    let mut files = Vec::new();
    let conclusion = play_files(args, &mut files, out).and_then(|()| conclude(&files));
    if let Some(path) = &args.junit {
        // A failed run must never leave a report that looks good.
        if let Err(error) = &conclusion
            && !files.iter().any(FileSummary::has_fault)
        {
            let scenarios = Err(format!("{error:#}"));
            files.push(FileSummary { path: "(the run)".into(), time: Duration::ZERO, scenarios });
        }
        if let Err(error) = junit::write(path, &files) {
            let also = conclusion.err().map(|it| format!("\n{it:#}")).unwrap_or_default();
            bail!("--junit {}: {error:#}{also}", path.display());
        }
    }
    let closing_line = conclusion?;
    if !args.json {
        writeln!(out, "{closing_line}")?;
    }
    Ok(())
}

fn play_files(
    args: &Args,
    files: &mut Vec<FileSummary>,
    out: &mut impl Write,
) -> anyhow::Result<()> {
    let stage = Stage {
        dialect: args.dialect,
        last_user_stop_ms: None,
        catalog: args.catalog.as_deref().map(format::read_catalog).transpose()?,
    };
    if let Some((path, text)) = args.catalog.as_ref().zip(stage.catalog.as_ref()) {
        Catalog::with_site(text).with_context(|| path.display().to_string())?;
    }
    for path in args.paths.iter().flat_map(|path| format::files_under(path)) {
        let (start, mut output) = (Instant::now(), String::new());
        let scenarios = play_file(&path, args, &stage, &mut output).map_err(|it| format!("{it:#}"));
        files.push(FileSummary { path, time: start.elapsed(), scenarios });
        out.write_all(output.as_bytes())?;
    }
    Ok(())
}

fn play_file(
    path: &Path,
    args: &Args,
    stage: &Stage,
    output: &mut String,
) -> anyhow::Result<Vec<ScenarioSummary>> {
    let text = format::read(path)?;
    let (mut summaries, mut runs) = (Vec::new(), Vec::new());
    for (position, scenario) in format::parse(&text, path)?.into_iter().enumerate() {
        let name = scenario.name.clone();
        if args.only.as_ref().is_some_and(|part| !name.contains(part)) {
            continue;
        }
        if let Some(obstacle) = scenario.obstacle_on(stage) {
            let printed = format!("left    {name}: {obstacle}\n");
            output.extend((!args.json).then_some(printed.as_str()));
            summaries.push(ScenarioSummary {
                name,
                verdict: Verdict::LeftOut(obstacle),
                time: Duration::ZERO,
                printed,
            });
        } else {
            let started = Instant::now();
            let outcome = scenario.play_on(stage);
            let (time, updated, not_updated) = (started.elapsed(), Vec::new(), Vec::new());
            runs.push(Run { position, scenario, outcome, time, updated, not_updated });
        }
    }
    if args.update {
        update(path, &text, stage, &mut runs)?;
    }
    for run in runs {
        let printed = report(&run, args.timeline);
        *output += &if args.json { json_line(&run) } else { printed.clone() };
        let Run { scenario, outcome, time, .. } = run;
        let verdict =
            if outcome.passed() { Verdict::Passed } else { Verdict::Failed(outcome.differences()) };
        summaries.push(ScenarioSummary { name: scenario.name, verdict, time, printed });
    }
    Ok(summaries)
}

fn report(
    Run { scenario, outcome, updated, not_updated, .. }: &Run,
    with_timeline: bool,
) -> String {
    let mut report = String::new();
    if !updated.is_empty() {
        report += &format!(
            "updated {} ({})\n{}",
            scenario.name,
            scenario.file.display(),
            indented(updated)
        );
    }
    report += &scenario.report(outcome, with_timeline);
    report.extend(not_updated.iter().map(|reason| format!("    not updated: {reason}\n")));
    report
}

fn json_line(Run { scenario, outcome, updated, not_updated, .. }: &Run) -> String {
    let differences = outcome.differences();
    let report = json!({
        "file": scenario.file.to_string_lossy(),
        "name": scenario.name,
        "passed": outcome.passed(),
        "failure": (!outcome.passed()).then(|| differences.join("\n")),
        "differences": differences,
        "updated": updated,
        "not_updated": not_updated,
        "timeline": outcome.timeline,
        "messages": outcome.messages,
    });
    format!("{report}\n")
}
