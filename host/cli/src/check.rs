//! `check`: admission only.

use std::io::{Write, stdout};
use std::path::PathBuf;

use a1_bridge::contract::{Fields, parse_json};
use a1_bridge::{Preview, PreviewStep, preview};
use a1_sim::Home;
use anyhow::Context;
use serde_json::json;

use crate::files;

#[derive(clap::Args)]
#[command(after_help = "Exits with 1 if the plan would be rejected.

Examples:
  a1-bridge check examples/plans/walkthrough-2.json
  a1-bridge check plan.json --home examples/homes/default.toml --catalog site.toml --json")]
pub struct Args {
    /// A device_task_requests message or an array of steps; - reads standard input
    #[arg(value_name = "PLAN.json")]
    plan: PathBuf,
    /// A site catalog
    #[arg(long, value_name = "FILE")]
    catalog: Option<PathBuf>,
    /// Check room names against this home; without it they are not checked
    #[arg(long, value_name = "FILE")]
    home: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> anyhow::Result<bool> {
    let catalog = files::load_catalog(args.catalog.as_deref())?;
    let rooms = args.home.as_deref().map(Home::load).transpose()?.as_ref().map(files::rooms_of);
    let text = files::read_plan(&args.plan)?;
    let verdict = preview(&text, &catalog, rooms.as_deref());
    if args.json {
        let mut report = match &verdict {
            Ok(Preview { cloud_workflow_id, steps }) => {
                json!({"status": "accepted", "cloud_workflow_id": cloud_workflow_id, "steps": steps})
            }
            Err(it) => {
                json!({"status": "rejected", "reason_code": it.code, "detail": it.detail, "cloud_step_id": it.step_id})
            }
        };
        report["ignored_fields"] = ignored_fields(&text).into();
        writeln!(stdout(), "{report:#}")?;
        return Ok(verdict.is_ok());
    }
    warn_of_ignored_fields(&text, &args.plan.display().to_string());
    let plan = verdict.with_context(|| args.plan.display().to_string())?;
    let mut out = stdout().lock();
    writeln!(
        out,
        "{} would be accepted{}",
        plan.cloud_workflow_id,
        if plan.steps.is_empty() { "; it asks nothing of the robot" } else { ":" }
    )?;
    let width = plan.steps.iter().map(|step| step.cloud_step_id.chars().count()).max().unwrap_or(0);
    for step in &plan.steps {
        writeln!(out, "  {:width$}  {}{}", step.cloud_step_id, action(step), timing(step))?;
    }
    if args.catalog.is_some() && rooms.is_none() {
        writeln!(
            out,
            "Rooms are shown as the plan has them. With --home they are shown as DeviceAgent gets them."
        )?;
    }
    Ok(true)
}

pub fn warn_of_ignored_fields(text: &str, file: &str) {
    for field in ignored_fields(text) {
        eprintln!(
            "a1-bridge: {file}: {field:?} is not a field that the bridge knows, and is ignored"
        );
    }
}

fn ignored_fields(text: &str) -> Vec<String> {
    let mut paths = a1_bridge::ignored_fields(text);
    // A Lambda response has many other fields, which matter only if the steps may be under one.
    let plan = parse_json(text).unwrap_or_default();
    paths.retain(|path| path.contains('.') || !plan["device_task_requests"].is_array());
    paths
}

/// What a step does, such as `setMoveTo(position="거실")`.
pub fn action(step: &PreviewStep) -> String {
    let task = |method: &str, params: &Fields| {
        let params: Vec<_> = params.iter().map(|(name, value)| format!("{name}={value}")).collect();
        format!("{method}({})", params.join(", "))
    };
    let Some((call, submission)) =
        step.call.as_ref().and_then(|call| Some((call.name(), call.submission()?)))
    else {
        return if step.delay_ms > 0 { "wait" } else { "the cloud's step" }.to_owned();
    };
    let single = submission
        .task_method
        .iter()
        .zip(&submission.params)
        .map(|(method, params)| task(method, params));
    let tasks: Vec<_> =
        single.chain(submission.steps.iter().map(|it| task(&it.task_method, &it.params))).collect();
    format!("{call} {}", tasks.join(", "))
}

fn timing(step: &PreviewStep) -> String {
    let run_at = step.call.as_ref().and_then(|call| call.submission()?.run_at_ms);
    let notes = [
        step.compensation.then(|| "as compensation".to_owned()),
        (!step.depends_on.is_empty()).then(|| format!("after {}", step.depends_on.join(", "))),
        (step.delay_ms > 0).then(|| format!("{} s later", step.delay_ms as f64 / 1000.0)),
        run_at.map(|at| format!("at {at} ms")),
        step.conditional.then(|| "if its condition holds".to_owned()),
    ];
    let notes: Vec<_> = notes.into_iter().flatten().collect();
    if notes.is_empty() { String::new() } else { format!("  [{}]", notes.join("; ")) }
}
