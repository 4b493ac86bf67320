//! The whole fleet at a glance.

use std::collections::BTreeMap;

use a1_bridge::contract::{Counters, Evidence, ReasonCode};
use serde::Serialize;

use super::{Cause, Member, Standing, Versions, tally};

const UNKNOWN: &str = "unknown";

#[derive(Clone, Debug, Serialize)]
pub struct MemberView {
    pub device_id: String,
    pub connected: bool,
    pub standing: Standing,
    /// The one that the robot has, or 0.
    pub config_version: u64,
    pub desired_version: Option<u64>,
    /// Why it refused the desired one, or has put it off.
    pub cause: Option<Cause>,
    /// Absent until it has said `hello`.
    pub versions: Option<Versions>,
}

/// How many robots have each value.
#[derive(Clone, Debug, Default, Serialize)]
pub struct VersionCounts {
    pub config: BTreeMap<String, u64>,
    pub catalog_hash: BTreeMap<String, u64>,
    pub bridge: BTreeMap<String, u64>,
    pub agent: BTreeMap<String, u64>,
    pub mode: BTreeMap<String, u64>,
}

/// How often a capability completed, and how often the robot observed the outcome.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Coverage {
    pub completions: u64,
    pub physical: u64,
    /// `physical` out of `completions`, from 0 to 1.
    pub share: f64,
}

#[derive(Clone, Debug, Serialize)]
pub struct FleetView {
    /// In the order of their ids.
    pub robots: Vec<MemberView>,
    /// Higher than any that a robot has, or is to have.
    pub next_version: u64,
    pub standings: BTreeMap<Standing, u64>,
    pub versions: VersionCounts,
    pub reconnects: u64,
    pub rejections: BTreeMap<ReasonCode, u64>,
    pub failures: BTreeMap<ReasonCode, u64>,
    /// By capability.
    pub coverage: BTreeMap<String, Coverage>,
}

impl FleetView {
    /// Each member comes with its id, and with whether it is connected.
    pub fn of<'a>(members: impl IntoIterator<Item = (&'a str, bool, &'a Member)>) -> Self {
        let (mut robots, mut total) = (Vec::new(), Counters::default());
        for (device_id, connected, member) in members {
            robots.push(member.view(device_id, connected));
            tally::add(&mut total, &member.counters());
        }
        robots.sort_by(|a, b| a.device_id.cmp(&b.device_id));
        let (mut standings, mut versions) = (BTreeMap::new(), VersionCounts::default());
        let mut highest = 0;
        for robot in &robots {
            *standings.entry(robot.standing).or_default() += 1;
            versions.count(robot);
            highest = robot.config_version.max(robot.desired_version.unwrap_or(0)).max(highest);
        }
        let coverage = total.completions.into_iter();
        Self {
            robots,
            next_version: highest.saturating_add(1),
            standings,
            versions,
            reconnects: total.reconnects,
            rejections: total.rejections,
            failures: total.failures,
            coverage: coverage.map(|(name, counts)| (name, Coverage::of(&counts))).collect(),
        }
    }
}

impl VersionCounts {
    fn count(&mut self, robot: &MemberView) {
        let told = robot.versions.as_ref();
        for (counts, value) in [
            (&mut self.config, told.map(|_| robot.config_version.to_string())),
            (&mut self.catalog_hash, told.and_then(|it| it.catalog_hash.clone())),
            (&mut self.bridge, told.map(|it| it.bridge.clone())),
            (&mut self.agent, told.and_then(|it| it.agent.clone())),
            (&mut self.mode, told.and_then(|it| Some(it.mode?.to_string()))),
        ] {
            *counts.entry(value.unwrap_or_else(|| UNKNOWN.to_owned())).or_default() += 1;
        }
    }
}

impl Coverage {
    fn of(counts: &BTreeMap<Evidence, u64>) -> Self {
        let completions = counts.values().copied().fold(0, u64::saturating_add);
        let physical = counts.get(&Evidence::Physical).copied().unwrap_or(0);
        Self { completions, physical, share: physical as f64 / completions.max(1) as f64 }
    }
}
