//! What Java can be told. These texts reach logcat, the notification and adb.

use std::time::Duration;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Settings(#[from] a1_bridge::SettingsError),
    #[error("bridge.toml: {field}: {cause}")]
    UnfitForAndroid { field: &'static str, cause: &'static str },
    #[error(transparent)]
    Start(#[from] a1_bridge::StartError),
    #[error("cannot start the core's thread: {0}")]
    Thread(#[from] std::io::Error),
    #[error(transparent)]
    Recording(std::io::Error),
    #[error("the bridge is not running")]
    NotRunning,
    #[error("a check failed, or the probe stopped early\n{0}")]
    ProbeFailed(String),
    #[error("the core did not answer within {0:?}")]
    Unresponsive(Duration),
    #[error("the core panicked; logcat says where")]
    Panicked,
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error(transparent)]
    Jni(#[from] jni::errors::Error),
}
