//! A bridge's recording, played for the page. The console keeps none, and playing sends nothing.

use a1_replay::Replay;
use anyhow::Context;
use axum::Json;
use axum::body::Bytes;
use axum::extract::State;
use serde::{Deserialize, Serialize};

use super::{Answer, RobotId, Shared};

pub const MOST_BYTES: usize = a1_replay::RECORDING_BYTES as usize;

pub async fn play(file: Bytes) -> Answer<Replay> {
    let text = String::from_utf8(file.into()).context("this is not a recording: it is not text")?;
    // A long one takes seconds, and a Stop must not wait for it.
    let replay = move || a1_replay::replay(&text, None);
    let replay = tokio::task::spawn_blocking(replay).await?;
    Ok(Json(replay.context("this recording cannot be played")?))
}

#[derive(Deserialize)]
pub struct Wanted {
    robot: RobotId,
    name: Option<String>,
}

#[derive(Serialize)]
pub struct Fetched {
    name: Option<String>,
    text: String,
    saved: Vec<String>,
}

/// The page plays it like a file, and so can save one that this release cannot play.
pub async fn fetch(State(console): Shared, Json(wanted): Json<Wanted>) -> Answer<Fetched> {
    let download = console.cloud.fetch_recording(&wanted.robot.0, wanted.name).await?;
    Ok(Json(Fetched { name: download.name, text: download.text, saved: download.saved }))
}
