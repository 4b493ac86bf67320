//! Battery and air: how they change, and the samples through which DeviceAgent knows them.

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    Cause, Failure, Simulator,
    body::{Area, Place},
    task::Ending,
};

pub(crate) const SAMPLE_EVERY_MS: u64 = 20_000;
/// At or below this, the robot only goes home.
pub(crate) const CRITICAL_PERCENT: f64 = 5.0;
pub(crate) const GOOD_PM25: f64 = 15.0;
const LOW_PERCENT: u8 = 20;
const CLEANEST_PM25: f64 = 3.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Battery,
    AirQuality,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SensorState {
    Ready,
    /// Takes no more samples, so the last one ages.
    Silent,
    /// Silent, and the last sample is already past its time to live.
    Stale,
    /// Takes samples that are not valid yet.
    WarmingUp,
    Unobserved,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(crate) struct Battery {
    percent: u8,
    low: bool,
    charging: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(crate) struct Air {
    pm25: u32,
    pm10: u32,
    tvoc: u32,
    nox: u32,
    hcho: u32,
    co2: u32,
    temperature: f64,
    humidity: u32,
    grade: &'static str,
}

impl Air {
    /// Only dust is modelled; the gases follow it.
    fn with_dust(pm25: u32) -> Self {
        let grade = match pm25 {
            0..=15 => "good",
            16..=35 => "normal",
            36..=75 => "bad",
            _ => "very_bad",
        };
        let (pm10, tvoc, co2) = (pm25 * 8 / 5, 80 + pm25 * 2, 450 + pm25 * 5);
        Self { pm25, pm10, tvoc, nox: 1, hcho: 10, co2, temperature: 23.5, humidity: 45, grade }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Sample<T> {
    value: T,
    at: u64,
    wall: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Sensor<T> {
    pub state: SensorState,
    ttl_ms: u64,
    sample: Option<Sample<T>>,
}

/// A source of the planning context, with `device-source-freshness.v1` metadata.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Reading<T> {
    available: bool,
    #[serde(flatten)]
    value: Option<T>,
    #[serde(flatten)]
    freshness: Option<Freshness>,
}

#[derive(Clone, Debug, Serialize)]
struct Freshness {
    observed_at_ms: u64,
    freshness_ms: i64,
    ttl_ms: u64,
    source_valid: bool,
    stale: bool,
    usable: bool,
    source_state: &'static str,
    expiry_mode: &'static str,
}

impl<T: Copy> Sensor<T> {
    fn take(&mut self, value: T, at: u64, wall: u64) {
        if matches!(self.state, SensorState::Ready | SensorState::WarmingUp) {
            self.sample = Some(Sample { value, at, wall });
        }
    }

    pub fn reading(&self, now: u64, with_metadata: bool) -> Reading<T> {
        let sample = self.sample.filter(|_| self.state != SensorState::Unobserved);
        let backdated = if self.state == SensorState::Stale { self.ttl_ms + 1_000 } else { 0 };
        let age = sample.map(|sample| now - sample.at + backdated);
        let stale = age.is_none_or(|age| age > self.ttl_ms);
        let source_valid = sample.is_some() && self.state != SensorState::WarmingUp;
        let freshness = Freshness {
            observed_at_ms: sample.map_or(0, |sample| sample.wall.saturating_sub(backdated)),
            freshness_ms: age.and_then(|age| age.try_into().ok()).unwrap_or(-1),
            ttl_ms: self.ttl_ms,
            source_valid,
            stale,
            usable: source_valid && !stale,
            source_state: match (sample, source_valid, stale) {
                (None, ..) => "unobserved",
                (_, false, _) => "warming_up",
                (_, _, true) => "stale",
                _ => "ready",
            },
            expiry_mode: if sample.is_some() { "ttl" } else { "unknown" },
        };
        Reading {
            available: sample.is_some(),
            value: sample.map(|sample| sample.value),
            freshness: with_metadata.then_some(freshness),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Sensors {
    pub battery: Sensor<Battery>,
    pub air: Sensor<Air>,
}

impl Default for Sensors {
    fn default() -> Self {
        Self {
            battery: Sensor { state: SensorState::Ready, ttl_ms: 300_000, sample: None },
            air: Sensor { state: SensorState::Ready, ttl_ms: 60_000, sample: None },
        }
    }
}

impl Simulator {
    pub(crate) fn sample(&mut self) {
        let (now, wall) = (self.clock.now, self.clock.wall());
        let percent = self.battery_percent();
        let battery =
            Battery { percent, low: percent <= LOW_PERCENT, charging: self.is_charging() };
        self.sensors.battery.take(battery, now, wall);

        let rooms = &self.home.rooms;
        let pm25 = match self.body.area {
            Area::Room(room) => rooms[room].pm25,
            Area::Corridor => rooms.iter().map(|room| room.pm25).sum::<f64>() / rooms.len() as f64,
        };
        self.sensors.air.take(Air::with_dust(pm25.round() as u32), now, wall);
    }

    fn is_charging(&self) -> bool {
        self.body.on_station && !self.faults.charger_fails
    }

    pub(crate) fn battery_percent(&self) -> u8 {
        self.body.battery.round() as u8
    }

    /// Charge and dust change in steps, by what the body is doing at the end of each period.
    pub(crate) fn pass_sample_period(&mut self) {
        let purifying = self.body.is_purifying();
        let percent_per_minute = match (self.is_charging(), self.body.moving, purifying) {
            (true, ..) => 1.0,
            (_, true, _) => -0.5,
            (_, _, true) => -0.3,
            _ => -0.02,
        };
        let change = percent_per_minute * SAMPLE_EVERY_MS as f64 / 60_000.0;
        self.body.battery = (self.body.battery + change).clamp(0.0, 100.0);
        if let (true, Area::Room(room)) = (purifying, self.body.area) {
            let pm25 = &mut self.home.rooms[room].pm25;
            let removed = 0.08 + 0.04 * f64::from(self.panel.fan_speed.min(5));
            *pm25 -= (*pm25 - CLEANEST_PM25).max(0.0) * removed;
        }
        self.battery_changed();
    }

    pub(crate) fn battery_changed(&mut self) {
        self.sample();
        let needs_charge =
            self.body.job.as_ref().is_some_and(|job| job.target != Some(Place::Station));
        if needs_charge && self.body.battery <= CRITICAL_PERCENT {
            self.end_job(Ending::Failed(self.low_battery()), Cause::Failed);
        }
    }

    pub(crate) fn low_battery(&self) -> Failure {
        Failure::with("LOW_BATTERY", json!({ "percent": self.battery_percent() }))
    }
}
