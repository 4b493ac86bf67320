//! `check`: admission only.

use std::io::{Write, stdout};
use std::path::PathBuf;

use a1_bridge::contract::{Fields, Plan, StepRequest, parse_json};
use a1_bridge::{Preview, PreviewStep, preview};
use a1_sim::Home;
use anyhow::Context;
use serde_json::{Value, json};

use crate::files;

/// The planner writes these on its steps, for its own use.
const PLANNER_FIELDS: [&str; 4] = ["execution_target", "route", "speaker_confidence", "reason"];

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
    Ok(true)
}

/// The bridge ignores unknown fields, so a misspelt `depends_on` would otherwise pass unseen.
pub fn warn_of_ignored_fields(text: &str, file: &str) {
    for field in ignored_fields(text) {
        eprintln!(
            "a1-bridge: {file}: {field} is not a field that the bridge knows, and is ignored"
        );
    }
}

fn ignored_fields(text: &str) -> Vec<String> {
    let plan = parse_json(text).unwrap_or_default();
    let lists = [&plan, &plan["device_task_requests"], &plan["compensation"]];
    let mut ignored = Vec::new();
    // A Lambda response has many other fields, which matter only if the steps may be under one.
    if lists.iter().all(|list| !list.is_array()) {
        let _: Result<Plan, _> = serde_ignored::deserialize(&plan, |path| {
            ignored.push(format!("{:?}", path.to_string()))
        });
        ignored.retain(|path| path != "\"type\"");
    }
    for step in lists.into_iter().filter_map(Value::as_array).flatten() {
        let mut paths = Vec::new();
        let parsed: Option<StepRequest> =
            serde_ignored::deserialize(step, |path| paths.push(path.to_string().replace(".?", "")))
                .ok();
        let id = parsed.as_ref().and_then(StepRequest::id).unwrap_or_default();
        paths.retain(|path| {
            !PLANNER_FIELDS.iter().any(|known| path.rsplit('.').next() == Some(known))
        });
        ignored.extend(paths.iter().map(|path| format!("step {id:?}: {path:?}")));
    }
    ignored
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
