//! The 60 registered methods, and the resource queue that each waits in.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Queue {
    Movement,
    Cleaning,
    Interaction,
    Security,
    Observation,
    Voice,
    Led,
    Screen,
    Settings,
    Schedule,
    Update,
}

/// Reads and controls, which run at once.
const DIRECT: &[&str] = &[
    "getBatteryInfo",
    "getFirmwareVersion",
    "getMainState",
    "getDeviceStatus",
    "getAirCleanerOperation",
    "getConfiguration",
    "getConfig",
    "getStationLocationEvidence",
    "getAirClearAutoStartModeEnable",
    "getFollowMeStatus",
    "isMapFilePresent",
    "checkSecurityBasicAvailability",
    "getschedule",
    "getUpComingSchedule",
    "getScheduleHolidays",
    "pauseSecurityMode",
    "resumeSecurityMode",
    "stopSecurityMode",
    "stopMovement",
    "stopCleaning",
    "ampStop",
    "stopLlm",
    "stopTts",
];

pub(crate) const QUEUED: [(Queue, &[&str]); 11] = [
    (Queue::Movement, &["setMoveTo", "returnToStation", "setMoving", "rotateInPlace"]),
    (Queue::Cleaning, &["setAirCleanerOperation", "setStatusClean"]),
    (Queue::Interaction, &["interSchedule"]),
    (Queue::Security, &["startSecurityMode"]),
    (Queue::Observation, &["probeDockingSignal", "observeVisionSemantics", "reqmap"]),
    (Queue::Voice, &["setChangeLlmStatus", "setLlmTts"]),
    (Queue::Led, &["setEyeLedColor", "setCurrentPuiEyeLedColor", "startEyeLedScene"]),
    (Queue::Screen, &["setLauncherScreen"]),
    (
        Queue::Settings,
        &["setDeviceStatus", "setConfig", "resetReturnToStationCounter", "setAMRMonitoring"],
    ),
    (
        Queue::Schedule,
        &[
            "addSchedule",
            "editSchedule",
            "deleteSchedule",
            "scheduleiot",
            "setActiveSchedule",
            "puiEditSchedule",
            "callschedule",
            "setScheduleExecuted",
            "setScheduleHolidays",
            "setScheduleExecutionOnHoliday",
            "removeScheduleHoliday",
            "refreshSchedule",
            "gpsLocNearBy",
        ],
    ),
    (Queue::Update, &["OTAUpdateArmResult", "OTAUpdateMcuResult", "setFirmwareUpdateStatus"]),
];

fn methods() -> impl Iterator<Item = (&'static str, Option<Queue>)> {
    let queued =
        QUEUED.iter().flat_map(|(queue, names)| names.iter().map(|name| (*name, Some(*queue))));
    queued.chain(DIRECT.iter().map(|name| (*name, None)))
}

/// Every method that a full DeviceAgent registers.
pub fn method_names() -> impl Iterator<Item = &'static str> {
    methods().map(|(name, _)| name)
}

pub(crate) fn find(method: &str) -> Option<(&'static str, Option<Queue>)> {
    methods().find(|(name, _)| *name == method)
}
