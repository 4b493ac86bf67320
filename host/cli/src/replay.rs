//! `replay`: a robot's recording on today's runner.

use std::io::{BufWriter, Write, stdout};
use std::path::PathBuf;
use std::time::{Duration, UNIX_EPOCH};

use a1_bridge::read_text_file;
use a1_replay::{Kind, RECORDING_BYTES, Replay};
use anyhow::Context;

use crate::files::load_catalog;

#[derive(clap::Args)]
#[command(
    after_help = "It exits with 1 if an output differs, or if nothing can be played.\n\nExamples:\n  a1-bridge replay 000001-failure.jsonl\n  a1-bridge replay 000001-failure.jsonl --catalog site.toml"
)]
pub struct Args {
    /// The recording
    file: PathBuf,
    /// Read DeviceAgent's messages with this site catalog, in place of the robot's
    #[arg(long, value_name = "FILE")]
    catalog: Option<PathBuf>,
    /// Also show contexts, commits, acknowledgements and timers
    #[arg(long)]
    all: bool,
    /// Print the whole result as JSON
    #[arg(long, conflicts_with = "all")]
    json: bool,
}

pub fn run(args: &Args) -> anyhow::Result<bool> {
    let name = || args.file.display().to_string();
    let catalog = args.catalog.as_deref().map(|path| load_catalog(Some(path))).transpose()?;
    let text = read_text_file(&args.file, RECORDING_BYTES).with_context(name)?;
    let replay = a1_replay::replay(&text, catalog).with_context(name)?;
    let mut out = BufWriter::new(stdout().lock());
    if args.json {
        writeln!(out, "{}", serde_json::to_string(&replay)?)?;
    } else {
        for line in report(&replay, args.all) {
            writeln!(out, "{}", printable(&line))?;
        }
    }
    out.flush()?;
    match replay.damage {
        Some(damage) => Err(damage).with_context(name),
        None => Ok(replay.difference.is_none() && replay.played_turns > 0),
    }
}

fn report(replay: &Replay, shows_all: bool) -> Vec<String> {
    let header = &replay.header;
    let cause = match (&header.cloud_workflow_id, &header.reason_code) {
        (Some(workflow), Some(code)) => format!("for {code} in {workflow}"),
        (Some(workflow), None) => format!("for {workflow}"),
        (None, _) => "on request".to_owned(),
    };
    // The formatter refuses a year of five digits.
    let saved_at =
        UNIX_EPOCH + Duration::from_secs((header.saved_at_ms / 1000).min(253_402_300_799));
    let mut lines = vec![
        format!(
            "{} (a1-bridge {}) saved this on {}, {cause}.",
            header.device_id,
            header.bridge_version,
            httpdate::fmt_http_date(saved_at)
        ),
        String::new(),
        "  line   seconds".to_owned(),
    ];
    for moment in replay.timeline.iter().filter(|moment| shows_all || !moment.is_routine) {
        let seconds = moment.at_ms as f64 / 1000.0;
        lines.push(format!(
            "{:>6} {seconds:>9.3}  {:<11} {}",
            moment.line,
            label(moment.kind),
            moment.text
        ));
    }
    lines.push(String::new());
    if replay.unplayed_turns > 0 {
        lines.push(format!(
            "{} turns are shown but not played: the runner's state was too large to record.",
            replay.unplayed_turns
        ));
    }
    match &replay.difference {
        None if replay.played_turns == 0 => lines.push("Nothing could be played.".to_owned()),
        None => lines.push(format!(
            "All {} outputs of {} turns are as recorded.",
            replay.same_outputs, replay.played_turns
        )),
        Some(difference) => {
            let shown =
                |output: &Option<String>| output.clone().unwrap_or("nothing more".to_owned());
            lines.push(format!("The output at line {} differs.", difference.line));
            lines.push(format!("  recorded: {}", shown(&difference.recorded)));
            lines.push(format!("  today:    {}", shown(&difference.replayed)));
            if !difference.fields.is_empty() {
                lines.push(format!("  fields:   {}", difference.fields.join(", ")));
            }
        }
    }
    lines
}

fn label(kind: Kind) -> &'static str {
    match kind {
        Kind::FromCloud => "from cloud",
        Kind::ToCloud => "to cloud",
        Kind::FromDevice => "from device",
        Kind::ToDevice => "to device",
        Kind::Event => "event",
        Kind::Dropped => "dropped",
        Kind::Disk => "disk",
        Kind::Bridge => "bridge",
    }
}

/// A robot's text must not move the terminal's cursor, or begin a line of its own.
fn printable(text: &str) -> String {
    let escaped = |letter: char| match letter.is_control() {
        true => letter.escape_default().to_string(),
        false => letter.to_string(),
    };
    text.chars().map(escaped).collect()
}
