//! Signals fire on the edge, and not again until the reading has clearly recovered.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Context, as_text};
use crate::contract::{Fields, Signal, fields_of};
use crate::digest::digest;
use crate::time::BootMs;

/// Used when the battery source has no `low` flag of its own.
const LOW_PERCENT: f64 = 20.0;
/// How far the battery must climb before `LOW_BATTERY` can fire again.
const RECHARGE_PERCENT: f64 = 5.0;
/// How long the robot must know its place before `LOCATION_LOST` can fire again.
const RELOCATED_MS: u64 = 10_000;
/// How far PM2.5 must move for a change of grade to count.
const PM25_STEP: f64 = 5.0;
/// Or else, how long after the last signal it counts.
const AIR_REST_MS: u64 = 30 * 60_000;

/// What has been signalled. It is stored, so that a restart signals nothing again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct SignalState {
    pub low_at_percent: Option<f64>,
    pub location: Location,
    /// A digest of the rooms.
    pub map: Option<u64>,
    /// The grade, and PM2.5.
    pub air: Option<(String, Option<f64>)>,
    pub air_signalled_at: Option<BootMs>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum Location {
    #[default]
    Unseen,
    KnownSince(BootMs),
    Lost,
}

impl SignalState {
    /// The signals that fire, each with what fired it.
    pub fn update(&mut self, context: &Context, now: BootMs) -> Vec<(Signal, Fields)> {
        let grade_before = self.air.as_ref().map(|(grade, _)| Value::from(grade.as_str()));
        let value = |path| context.value(path, now);
        let params = |named: &[(&str, Option<&Value>)]| {
            fields_of(
                named
                    .iter()
                    .filter_map(|(name, value)| Some(((*name).to_owned(), (*value)?.clone()))),
            )
        };
        let mut fired = Vec::new();
        if self.battery_ran_low(context, now) {
            fired.push((Signal::LowBattery, params(&[("percent", value("battery.percent"))])));
        }
        if self.location_was_lost(context, now) {
            fired.push((Signal::LocationLost, Fields::new()));
        }
        if self.map_changed(context, now) {
            fired.push((Signal::MapChanged, Fields::new()));
        }
        if self.air_changed(context, now) {
            let air = [
                ("grade_before", grade_before.as_ref()),
                ("grade", value("air_quality.grade")),
                ("pm25", value("air_quality.pm25")),
                ("room", value("location.room_name")),
            ];
            fired.push((Signal::AirQualityChanged, params(&air)));
        }
        fired
    }

    fn battery_ran_low(&mut self, context: &Context, now: BootMs) -> bool {
        let percent = context.value("battery.percent", now).and_then(Value::as_f64);
        let flag = context.value("battery.low", now).and_then(Value::as_bool);
        let Some(is_low) = flag.or(percent.map(|it| it <= LOW_PERCENT)) else { return false };
        match self.low_at_percent {
            None if is_low => {
                self.low_at_percent = Some(percent.unwrap_or(0.0).clamp(LOW_PERCENT, 90.0));
                return true;
            }
            Some(mark) if !is_low && percent.is_none_or(|it| it >= mark + RECHARGE_PERCENT) => {
                self.low_at_percent = None;
            }
            _ => {}
        }
        false
    }

    fn location_was_lost(&mut self, context: &Context, now: BootMs) -> bool {
        let before = self.location;
        self.location = match (context.is_usable("location", now), before) {
            (Some(true), Location::Unseen) => Location::KnownSince(BootMs(0)),
            (Some(true), Location::Lost) => Location::KnownSince(now),
            (Some(false), Location::KnownSince(_)) => Location::Lost,
            _ => before,
        };
        let was_settled = matches!(before, Location::KnownSince(at) if at == BootMs(0) || now >= at + RELOCATED_MS);
        was_settled && self.location == Location::Lost
    }

    fn map_changed(&mut self, context: &Context, now: BootMs) -> bool {
        let is_editing = context.value("map.editing", now) == Some(&Value::Bool(true));
        let Some(mut rooms) = context.rooms(now).filter(|_| !is_editing).map(<[_]>::to_vec) else {
            return false;
        };
        rooms.sort_unstable();
        let current = digest(&json!(rooms));
        self.map.replace(current).is_some_and(|before| before != current)
    }

    fn air_changed(&mut self, context: &Context, now: BootMs) -> bool {
        let Some(grade) = context.value("air_quality.grade", now).and_then(as_text) else {
            return false;
        };
        let pm25 = context.value("air_quality.pm25", now).and_then(Value::as_f64);
        let Some((last_grade, last_pm25)) = &self.air else {
            self.air = Some((grade, pm25));
            return false;
        };
        // Another pollutant may move the grade while PM2.5 stays, but so may a reading on the edge.
        let has_moved =
            pm25.zip(*last_pm25).is_some_and(|(now, last)| (now - last).abs() >= PM25_STEP);
        let is_rested = self.air_signalled_at.is_none_or(|at| now >= at + AIR_REST_MS);
        let is_news = *last_grade != grade && (has_moved || is_rested);
        if is_news {
            self.air = Some((grade, pm25));
            self.air_signalled_at = Some(now);
        }
        is_news
    }
}
