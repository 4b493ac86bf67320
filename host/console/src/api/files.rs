//! A run as one file, to be opened in another console.

use anyhow::{Context, anyhow};
use axum::Json;
use axum::extract::{Query, State};
use serde::{Deserialize, Serialize};

use super::{Answer, RobotId, Shared};
use crate::cloud::digest;
use crate::now_ms;
use crate::record::Record;
use crate::view::RunView;

pub const MOST_BYTES: usize = 32 << 20;
const FORMAT: &str = "a1-console-run/1";

#[derive(Serialize, Deserialize)]
pub struct SavedRun {
    format: String,
    pub saved_at_ms: u64,
    pub run: RunView,
}

#[derive(Deserialize)]
pub struct Choice {
    robot: RobotId,
    workflow: String,
}

pub async fn save(State(console): Shared, Query(choice): Query<Choice>) -> Answer<SavedRun> {
    let read = |record: &Record| RunView::of(record, &choice.robot.0, &choice.workflow, u32::MAX);
    let run = console.cloud.read(read)?.context("this console has no such run")?;
    Ok(Json(SavedRun { format: FORMAT.to_owned(), saved_at_ms: now_ms(), run }))
}

/// Gives the name for the page's address. The run is kept apart, and never commands a robot.
pub async fn open(State(console): Shared, text: String) -> Answer<String> {
    let file: serde_json::Value = serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .context("this is not a saved run: it is not JSON")?;
    match file["format"].as_str() {
        Some(FORMAT) => {}
        Some(other) => Err(anyhow!("this console reads the format {FORMAT}, not {other:?}"))?,
        None => Err(anyhow!("this is not a saved run. If it is a plan, paste it into the editor"))?,
    }
    let saved: SavedRun =
        serde_path_to_error::deserialize(&file).context("the saved run is damaged")?;
    let name = digest(&file.to_string());
    console.cloud.read(|record| record.put_document(&document(&name), &saved))?;
    Ok(Json(name))
}

pub fn opened(record: &Record, name: &str) -> anyhow::Result<Option<SavedRun>> {
    record.document(&document(name))
}

fn document(name: &str) -> String {
    format!("file {name}")
}
