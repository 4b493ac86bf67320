//! The HTTP routes behind the page.

mod commands;
mod conversation;
mod editor;
mod faults;
mod files;
mod fleet;
mod recordings;
mod state;

use std::sync::Arc;

use a1_bridge::Catalog;
use a1_bridge::contract::check_id;
use axum::Json;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use serde::Deserialize;

use crate::resident::{self, Resident};
use crate::supervisor::Supervisor;
use crate::{Cloud, page};

pub(crate) struct Console {
    pub cloud: Cloud,
    pub resident: Option<Resident>,
    pub supervisor: Arc<Supervisor>,
    pub speed: f64,
    pub catalog: Arc<Catalog>,
    pub bridge_url: String,
}

impl Console {
    fn resident(&self, robot: &RobotId) -> Option<&Resident> {
        self.resident.as_ref().filter(|_| robot.0 == resident::ID)
    }
}

pub(crate) fn routes(console: Arc<Console>) -> axum::Router {
    axum::Router::new()
        .route("/api/state", get(state::page))
        .route("/api/examples", get(async || Json(page::examples())))
        .route("/api/capabilities", get(editor::capabilities))
        .route("/api/preview", post(editor::preview))
        .route("/api/plan", post(commands::plan))
        .route("/api/decide", post(commands::decide))
        .route("/api/say", post(conversation::say))
        .route("/api/answer", post(conversation::answer))
        .route("/api/turn", get(conversation::turn))
        .route("/api/control", post(commands::control))
        .route("/api/stop", post(commands::stop))
        .route("/api/fault", post(faults::inject))
        .route("/api/save", get(files::save))
        .route("/api/open", post(files::open).layer(DefaultBodyLimit::max(files::MOST_BYTES)))
        .route("/api/fleet", get(fleet::view))
        .route("/api/configuration", get(fleet::configuration).post(fleet::configure))
        .route("/api/recording", post(recordings::fetch))
        .route(
            "/api/replay",
            post(recordings::play).layer(DefaultBodyLimit::max(recordings::MOST_BYTES)),
        )
        .with_state(console)
}

type Shared = State<Arc<Console>>;
type Answer<T> = Result<Json<T>, Refusal>;

/// One that a bridge could have.
#[derive(Deserialize)]
#[serde(try_from = "String")]
struct RobotId(String);

impl TryFrom<String> for RobotId {
    type Error = Box<str>;

    fn try_from(id: String) -> Result<Self, Self::Error> {
        check_id("the id", Some(&id)).map_err(|rejection| rejection.detail)?;
        Ok(Self(id))
    }
}

struct Refusal(anyhow::Error);

impl<E: Into<anyhow::Error>> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (StatusCode::BAD_REQUEST, format!("{:#}", self.0)).into_response()
    }
}
