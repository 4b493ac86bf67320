//! The signals that a goal has heard, and which of them are worth a planner's call.

use a1_bridge::contract::{DeviceSignal, Signal};
use serde::{Deserialize, Serialize};

use crate::step::Step;
use crate::steps::Steps;

const KEPT_FINGERPRINTS: usize = 16;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Signals {
    open: Option<DeviceSignal>,
    /// Newest first.
    fingerprints: Vec<String>,
}

impl Signals {
    /// False for a repeat.
    pub fn hear(&mut self, signal: &DeviceSignal, opens_decision: bool) -> bool {
        if self.fingerprints.contains(&signal.event_fingerprint) {
            return false;
        }
        self.fingerprints.truncate(KEPT_FINGERPRINTS - 1);
        self.fingerprints.insert(0, signal.event_fingerprint.clone());
        if opens_decision {
            self.open = Some(signal.clone());
        }
        true
    }

    pub fn open(&self) -> Option<&DeviceSignal> {
        self.open.as_ref()
    }

    pub fn close(&mut self) {
        self.open = None;
    }
}

/// Whether it could change what is left of a plan. Cleaning changes the air, and a measurement ends
/// its session, so those are the plan's own doing.
pub(crate) fn concerns(signal: &DeviceSignal, steps: &Steps) -> bool {
    let is_left = |step: &&Step| !step.compensation && !step.state(None).is_final();
    let mut deeds_left = steps.iter().filter(is_left).flat_map(|step| &step.deeds).peekable();
    match signal.signal {
        Signal::LowBattery | Signal::LocationLost | Signal::MapChanged => {
            deeds_left.peek().is_some()
        }
        Signal::AirQualityChanged => {
            let cleans = steps
                .iter()
                .flat_map(|step| &step.deeds)
                .any(|deed| deed.capability.starts_with("clean"));
            let grade = signal.params.get("grade").and_then(|grade| grade.as_str());
            matches!(grade, Some("bad" | "very_bad")) && !cleans && deeds_left.peek().is_some()
        }
        Signal::AppSessionEnded => false,
    }
}
