//! A method with its parameters, typed.

use chrono::{NaiveDate, NaiveTime, Weekday};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Activity, Failure};

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Action {
    SetMoveTo {
        position: String,
    },
    ReturnToStation {},
    SetMoving {
        action: Direction,
    },
    RotateInPlace {
        degree: i16,
    },
    StopMovement {},
    SetAirCleanerOperation(Clean),
    StopCleaning {},
    AmpStop {},
    InterSchedule(Interact),
    StartSecurityMode {},
    PauseSecurityMode {},
    ResumeSecurityMode {},
    StopSecurityMode {},
    #[serde(untagged)]
    Read(Read),
    #[serde(untagged)]
    Change(Change),
    #[serde(untagged)]
    Schedule(ScheduleAction),
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Read {
    GetBatteryInfo {},
    GetFirmwareVersion {},
    GetMainState {},
    GetDeviceStatus {},
    GetAirCleanerOperation {},
    #[serde(alias = "getConfiguration")]
    GetConfig {
        key: String,
    },
    GetStationLocationEvidence {},
    ProbeDockingSignal {},
    ObserveVisionSemantics {},
    GetAirClearAutoStartModeEnable {},
    GetFollowMeStatus {},
    Reqmap {},
    IsMapFilePresent {},
    CheckSecurityBasicAvailability {},
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Change {
    SetConfig {
        key: String,
        value: Value,
    },
    SetLauncherScreen {
        screen: String,
    },
    SetLlmTts {
        text: String,
    },
    SetChangeLlmStatus {
        status: String,
    },
    StopLlm {},
    StopTts {},
    #[serde(alias = "setCurrentPuiEyeLedColor")]
    SetEyeLedColor {
        color: String,
    },
    StartEyeLedScene {
        scene: String,
    },
    /// One subsystem tells DeviceAgent its state, which is kept as given.
    #[serde(
        rename = "setDeviceStatus",
        alias = "setStatusClean",
        alias = "setAMRMonitoring",
        alias = "resetReturnToStationCounter",
        alias = "gpsLocNearBy",
        alias = "refreshSchedule",
        alias = "OTAUpdateArmResult",
        alias = "OTAUpdateMcuResult",
        alias = "setFirmwareUpdateStatus"
    )]
    Report(Value),
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum ScheduleAction {
    #[serde(alias = "scheduleiot")]
    AddSchedule {
        r#type: Routine,
        time: NaiveTime,
        #[serde(default)]
        days: Vec<Weekday>,
        position: Option<String>,
    },
    #[serde(alias = "puiEditSchedule")]
    EditSchedule {
        schedule_id: String,
        time: Option<NaiveTime>,
        days: Option<Vec<Weekday>>,
        position: Option<String>,
    },
    DeleteSchedule {
        schedule_id: String,
    },
    SetActiveSchedule {
        schedule_id: String,
        active: bool,
    },
    Callschedule {
        schedule_id: String,
    },
    SetScheduleExecuted {
        schedule_id: String,
    },
    Getschedule {},
    GetUpComingSchedule {},
    GetScheduleHolidays {},
    SetScheduleHolidays {
        dates: Vec<NaiveDate>,
    },
    RemoveScheduleHoliday {
        date: NaiveDate,
    },
    SetScheduleExecutionOnHoliday {
        enabled: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Routine {
    Clean,
    Welcome,
    Wakeup,
    Relax,
    Security,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Direction {
    Forward,
    Backward,
    Left,
    Right,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Clean {
    pub action: Verb,
    #[serde(default)]
    pub mode: u8,
    pub position: Option<String>,
    pub area_id: Option<String>,
    pub position_id: Option<String>,
    #[serde(default)]
    pub areas: Vec<String>,
    pub speed: Option<u8>,
    pub clean_min_time_ms: Option<u64>,
    pub clean_max_time_ms: Option<u64>,
    #[serde(default)]
    pub until: Until,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Until {
    #[default]
    Started,
    Stopped,
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Interact {
    pub action: Verb,
    pub r#type: Option<Routine>,
    pub position: Option<String>,
}

/// Cleaning numbers its actions, and interactions name them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) enum Verb {
    Stop,
    Start,
    Pause,
    Resume,
    Return,
}

impl TryFrom<Value> for Verb {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        match (value.as_u64(), value.as_str()) {
            (Some(0), _) | (_, Some("stop")) => Ok(Self::Stop),
            (Some(1), _) | (_, Some("start")) => Ok(Self::Start),
            (Some(2), _) | (_, Some("pause")) => Ok(Self::Pause),
            (Some(3), _) | (_, Some("resume")) => Ok(Self::Resume),
            (Some(4), _) | (_, Some("returnToStation")) => Ok(Self::Return),
            _ => Err(format!("unknown action {value}")),
        }
    }
}

impl Action {
    pub fn parse(method: &str, params: &Value) -> Result<Self, Failure> {
        let call = if params.is_null() { json!({ method: {} }) } else { json!({ method: params }) };
        serde_json::from_value(call)
            .map_err(|_| Failure::invalid(format!("{method} does not take {params}")))
    }

    /// What this does to which activity of the body, if anything.
    pub fn verb(&self) -> Option<(Verb, Activity)> {
        Some(match self {
            Self::SetMoveTo { .. }
            | Self::ReturnToStation {}
            | Self::SetMoving { .. }
            | Self::RotateInPlace { .. } => (Verb::Start, Activity::Movement),
            Self::StopMovement {} => (Verb::Stop, Activity::Movement),
            Self::SetAirCleanerOperation(clean) => (clean.action, Activity::Cleaning),
            Self::StopCleaning {} | Self::AmpStop {} => (Verb::Stop, Activity::Cleaning),
            Self::InterSchedule(interact) => (interact.action, Activity::Interaction),
            Self::StartSecurityMode {} => (Verb::Start, Activity::Security),
            Self::PauseSecurityMode {} => (Verb::Pause, Activity::Security),
            Self::ResumeSecurityMode {} => (Verb::Resume, Activity::Security),
            Self::StopSecurityMode {} => (Verb::Stop, Activity::Security),
            Self::Read(_) | Self::Change(_) | Self::Schedule(_) => return None,
        })
    }

    pub fn needs_body(&self) -> bool {
        matches!(self.verb(), Some((Verb::Start | Verb::Return, _)))
    }
}
