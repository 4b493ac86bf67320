//! The console's own simulated robot. It restarts with the console, where it was and with its faults.

use std::time::Duration;

use a1_sim::{Happening, SensorState, Snapshot, Source};

use crate::record::Fault;
use crate::{Cloud, SimulatedRobot};

pub const ID: &str = "a1-sim";
const DOCUMENT: &str = "simulator";
const KEEP_EVERY: Duration = Duration::from_secs(1);

pub struct Resident(SimulatedRobot);

impl Resident {
    /// Call it before the robot's bridge has had a turn.
    pub fn restore(robot: SimulatedRobot, cloud: &Cloud) -> anyhow::Result<Self> {
        let state: Option<Vec<Happening>> = cloud.read(|record| record.document(DOCUMENT))?;
        for happening in state.into_iter().flatten() {
            // Another home file may lack the room.
            robot.simulator().inject(happening).ok();
        }
        Ok(Self(robot))
    }

    pub fn robot(&self) -> &SimulatedRobot {
        &self.0
    }

    pub fn standing_faults(&self) -> Vec<Fault> {
        let faults = standing_faults(&self.0.simulator().snapshot());
        faults.into_iter().map(|happening| Fault::Happenings(vec![happening])).collect()
    }

    pub fn keep_state(&self, cloud: &Cloud) -> anyhow::Result<()> {
        let now = self.0.simulator().snapshot();
        let mut state = standing_faults(&now);
        state.push(Happening::SetBattery { percent: now.battery_percent });
        state.extend((!now.on_station).then_some(Happening::CarryTo { room: now.room }));
        cloud.read(|record| record.put_document(DOCUMENT, &state))
    }

    /// The console may be killed at any time. This never returns.
    pub async fn keep_state_always(&self, cloud: &Cloud) {
        loop {
            tokio::time::sleep(KEEP_EVERY).await;
            if let Err(error) = self.keep_state(cloud) {
                log::debug!("the simulated robot's state was not stored: {error:#}");
            }
        }
    }
}

/// Those that the page can inject.
fn standing_faults(now: &Snapshot) -> Vec<Happening> {
    let blocks = now.blocked.iter().map(|room| Happening::BlockPath { room: room.clone() });
    let charger = now.charger_fails.then_some(Happening::ChargerFails { on: true });
    let sensor = (now.air_sensor != SensorState::Ready)
        .then_some(Happening::SetSensor { source: Source::AirQuality, state: now.air_sensor });
    blocks.chain(charger).chain(sensor).collect()
}
