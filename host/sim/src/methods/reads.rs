//! Methods that only look.

use serde_json::{Value, json};

use crate::{Activity, Failure, Simulator, action::Read, body::Area, task::Key};

impl Simulator {
    pub(super) fn read(&mut self, task: Key, read: &Read) -> Result<Value, Failure> {
        let station_room = self.home.station_room();
        Ok(match read {
            Read::GetBatteryInfo {} => json!(self.context().battery),
            Read::GetFirmwareVersion {} => json!({ "version": "0.257" }),
            Read::GetMainState {} => json!({ "state": self.main_state() }),
            Read::GetDeviceStatus {} => json!({
                "state": self.main_state(),
                "room_name": self.location().room_name,
                "on_station": self.body.on_station,
                "subsystems": self.panel.reports,
            }),
            Read::GetAirCleanerOperation {} => {
                let job = self.body.job_of(Activity::Cleaning);
                json!({
                    "running": job.is_some(),
                    "paused": job.is_some_and(|job| job.paused),
                    "mode": self.panel.clean_mode,
                    "speed": job.map_or(0, |_| self.panel.fan_speed),
                })
            }
            Read::GetConfig { key } => json!({ "key": key, "value": self.panel.setting(key)? }),
            Read::GetStationLocationEvidence {} if self.faults.map_missing => {
                json!({ "found": false })
            }
            Read::GetStationLocationEvidence {} => json!({
                "found": true,
                "room_name": self.home.rooms[station_room].name,
                "pose": self.home.station,
            }),
            Read::ProbeDockingSignal {} => json!({
                "detected": self.body.area == Area::Room(station_room) && !self.faults.docking_fails,
            }),
            Read::ObserveVisionSemantics {} => {
                let against = self.panel.switched_on(&["privacy_mode"]);
                if !against.is_empty() {
                    return Err(Failure::policy(&against));
                }
                let person = !self.faults.nobody_home;
                let mut labels = vec![self.home.area_name(self.body.area)];
                labels.extend(person.then_some("person"));
                json!({ "labels": labels, "person_detected": person, "framePath": "frames/last.jpg" })
            }
            Read::GetAirClearAutoStartModeEnable {} => {
                json!({ "enabled": self.panel.setting("auto_clean")? })
            }
            // No registered method starts follow-me.
            Read::GetFollowMeStatus {} => json!({ "active": false }),
            Read::Reqmap {} => {
                self.require_map()?;
                self.progress(task, Some("mapping.dataReceived"));
                json!({ "room_count": self.home.rooms.iter().filter(|room| room.mapped).count() })
            }
            Read::IsMapFilePresent {} => json!({ "present": !self.faults.map_missing }),
            Read::CheckSecurityBasicAvailability {} => {
                let reasons = self.security_obstacles();
                json!({ "available": reasons.is_empty(), "reasons": reasons })
            }
        })
    }

    fn main_state(&self) -> &'static str {
        match self.body.job.as_ref().map(|job| job.activity) {
            Some(Activity::Movement) => "moving",
            Some(Activity::Cleaning) => "cleaning",
            Some(Activity::Interaction) => "interaction",
            Some(Activity::Security) => "security",
            None if self.body.on_station => "charging",
            None => "idle",
        }
    }
}
