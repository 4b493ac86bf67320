//! Makes things go wrong, and notes it in the timelines.

use std::time::Duration;

use anyhow::Context;
use axum::Json;
use axum::extract::State;
use serde::Deserialize;

use super::{Answer, RobotId, Shared};
use crate::record::{Fault, Note};

const LINK_OUTAGE: Duration = Duration::from_secs(3);

#[derive(Deserialize)]
pub struct Request {
    robot: RobotId,
    fault: Fault,
}

pub async fn inject(State(console): Shared, Json(request): Json<Request>) -> Answer<()> {
    // A task of its own, or a page that closed halfway would leave the bridge stopped.
    let inject = async move {
        let Request { robot, fault } = request;
        let resident =
            || console.resident(&robot).context("only the simulated robot has this fault");
        let note = || console.cloud.exchange(&robot.0, |it| it.note(Note::Fault(fault.clone())));
        match &fault {
            Fault::Happenings(happenings) => {
                let resident = resident()?;
                happenings
                    .iter()
                    .try_for_each(|it| resident.robot().simulator().inject(it.clone()))?;
                note()?;
                resident.keep_state(&console.cloud)
            }
            Fault::DropLink => note().map(|()| console.cloud.drop_link(&robot.0, LINK_OUTAGE)),
            Fault::RestartBridge => {
                let resident = resident()?;
                note()?;
                resident.robot().restart_bridge().await
            }
        }
    };
    Ok(Json(tokio::spawn(inject).await??))
}
