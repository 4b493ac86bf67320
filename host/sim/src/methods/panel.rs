//! Settings, voice, eyes and screen.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::{Value, json};

use crate::{Deed, Failure, Simulator, TaskRef, action::Change, task::Key};

pub(super) const VITAL_SIGN: &str = "vitalSign";
const HOME_SCREEN: &str = "home";
const SPEECH_MS_PER_CHARACTER: u64 = 150;

/// Shared, so that a context can hold them without a copy.
pub(crate) type Settings = Arc<BTreeMap<&'static str, Value>>;

pub(crate) struct Panel {
    pub settings: Settings,
    pub screen: String,
    pub app_session: Option<Key>,
    pub eyes: String,
    pub llm_status: String,
    /// The text, and when the robot will have said it.
    pub speech: Option<(String, u64)>,
    pub reports: BTreeMap<&'static str, Value>,
    pub clean_mode: u8,
    pub fan_speed: u8,
    pub last_clean_action: &'static str,
    pub last_user_stop_ms: Option<u64>,
}

impl Default for Panel {
    fn default() -> Self {
        let settings = [
            ("led_brightness", json!(70)),
            ("lcd_brightness", json!(70)),
            ("led_display_mode", json!("air_quality")),
            ("temperature_unit", json!("celsius")),
            ("sensor_sensitivity", json!("normal")),
            ("uv_mode", json!(false)),
            ("clean_done_grade", json!("good")),
            ("auto_clean", json!(false)),
            ("max_clean_minutes", json!(60)),
            ("voice_recognition", json!(true)),
            ("voice_type", json!("default")),
            ("effect_volume", json!(50)),
            ("button_volume", json!(50)),
            ("voice_volume", json!(60)),
            ("mute", json!(false)),
            ("manner_mode", json!(false)),
            ("privacy_mode", json!(false)),
            ("night_mode", json!(false)),
            ("home_lock", json!(false)),
            ("night_start", json!("22:00")),
            ("night_end", json!("07:00")),
            ("device_name", json!("A1")),
            ("theme", json!("light")),
            ("outdoor_wi", json!(true)),
            ("weekly_wi", json!(true)),
        ];
        Self {
            settings: Arc::new(settings.into()),
            screen: HOME_SCREEN.to_owned(),
            app_session: None,
            eyes: "white".to_owned(),
            llm_status: "idle".to_owned(),
            speech: None,
            reports: BTreeMap::new(),
            clean_mode: 0,
            fan_speed: 0,
            last_clean_action: "none",
            last_user_stop_ms: None,
        }
    }
}

impl Panel {
    pub fn setting(&self, key: &str) -> Result<&Value, Failure> {
        self.settings.get(key).ok_or_else(|| Failure::with("INVALID_PARAMS", json!({ "key": key })))
    }

    pub fn number(&self, key: &str) -> u64 {
        self.settings.get(key).and_then(Value::as_u64).unwrap_or(0)
    }

    pub fn switched_on<'a>(&self, keys: &[&'a str]) -> Vec<&'a str> {
        keys.iter().copied().filter(|key| self.settings.get(key) == Some(&json!(true))).collect()
    }

    pub fn set(&mut self, key: &str, value: Value) -> Result<(), Failure> {
        match (Arc::make_mut(&mut self.settings).get_mut(key), value) {
            (Some(old), new) if std::mem::discriminant(old) == std::mem::discriminant(&new) => {
                *old = new;
                Ok(())
            }
            _ => Err(Failure::with("INVALID_PARAMS", json!({ "key": key }))),
        }
    }
}

impl Simulator {
    pub(super) fn change(
        &mut self,
        key: Key,
        task: &Arc<TaskRef>,
        change: Change,
    ) -> Result<Value, Failure> {
        let panel = &mut self.panel;
        let mut result = json!({});
        let (what, to) = match change {
            Change::SetConfig { key, value } => {
                panel.set(&key, value.clone())?;
                result = json!({ "key": key, "value": value });
                (key, value)
            }
            // The app does not say whether the measurement worked.
            Change::SetLauncherScreen { screen } if screen == VITAL_SIGN => {
                self.progress(key, Some("app.sessionEnded"));
                return Ok(json!({ "appStatus": "sessionEnded" }));
            }
            Change::SetLauncherScreen { screen } => {
                result = json!({ "screen": screen });
                panel.screen = screen;
                ("screen".to_owned(), json!(panel.screen))
            }
            Change::SetLlmTts { text } => {
                let ms = text.chars().count() as u64 * SPEECH_MS_PER_CHARACTER;
                panel.speech = Some((text.clone(), self.clock.now + ms));
                ("speech".to_owned(), json!(text))
            }
            Change::StopTts {} => {
                panel.speech = None;
                ("speech".to_owned(), json!(""))
            }
            Change::SetChangeLlmStatus { status } => {
                panel.llm_status = status;
                ("llm_status".to_owned(), json!(panel.llm_status))
            }
            Change::StopLlm {} => {
                (panel.llm_status, panel.speech) = ("idle".to_owned(), None);
                ("llm_status".to_owned(), json!(panel.llm_status))
            }
            Change::SetEyeLedColor { color: eyes } | Change::StartEyeLedScene { scene: eyes } => {
                panel.eyes = eyes;
                ("eyes".to_owned(), json!(panel.eyes))
            }
            Change::Report(report) => {
                panel.reports.insert(task.method, report.clone());
                (task.method.to_owned(), report)
            }
        };
        self.record(Deed::Changed { what, to });
        Ok(result)
    }

    pub(super) fn open_app(&mut self, key: Key) {
        self.panel.app_session = Some(key);
        self.show(VITAL_SIGN);
        self.progress(key, Some("app.sessionStarted"));
    }

    /// Closes the app if the task `key` opened it.
    pub(crate) fn close_app(&mut self, key: Key) {
        if self.panel.app_session.take_if(|session| *session == key).is_some() {
            self.show(HOME_SCREEN);
        }
    }

    fn show(&mut self, screen: &str) {
        self.panel.screen = screen.to_owned();
        self.record(Deed::Changed { what: "screen".to_owned(), to: json!(screen) });
    }
}
