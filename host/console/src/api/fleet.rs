//! The fleet page's routes.

use a1_cloud::{Configuration, FleetView};
use anyhow::anyhow;
use axum::Json;
use axum::extract::{Query, State};
use serde::Deserialize;

use super::{Answer, RobotId, Shared};

pub async fn view(State(console): Shared) -> Json<FleetView> {
    Json(console.cloud.fleet())
}

#[derive(Deserialize)]
pub struct Choice {
    robot: RobotId,
}

pub async fn configuration(
    State(console): Shared,
    Query(choice): Query<Choice>,
) -> Json<Option<Configuration>> {
    Json(console.cloud.configuration(&choice.robot.0))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Order {
    robots: Vec<RobotId>,
    configuration: Configuration,
    /// For robots whose site catalog is not the console's.
    #[serde(default)]
    unchecked: bool,
}

/// Gives the number of robots.
pub async fn configure(State(console): Shared, Json(order): Json<Order>) -> Answer<usize> {
    let ids: Vec<_> = order.robots.into_iter().map(|robot| robot.0).collect();
    if ids.is_empty() {
        Err(anyhow!("choose at least one robot"))?;
    }
    if !order.unchecked {
        order.configuration.check_names(&console.catalog)?;
    }
    console.cloud.configure(&ids, &order.configuration)?;
    Ok(Json(ids.len()))
}
