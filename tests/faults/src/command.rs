//! What the cloud asks for, in the terms that the checks need, and as JSON.

use serde_json::{Value, json};

use crate::flaws::Flaw;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Work {
    Move(&'static str),
    Return,
    Rotate,
    Clean(&'static str),
    Interact,
    StartSecurity,
    StopSecurity,
    StopMovement,
    StopCleaning,
    Speak,
    Setting,
    Read,
    /// A move, then cleaning or a setting, which DeviceAgent runs by itself.
    Native {
        cleans: bool,
    },
    Cloud,
    Wait,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Condition {
    Muted(bool),
    Charged,
    Never,
}

#[derive(Clone, Debug)]
pub struct Step {
    /// Unique in the scenario; the id is `s` and this number.
    pub number: usize,
    pub work: Work,
    pub depends_on: Vec<usize>,
    pub delay_ms: u64,
    pub opens_at_submission: bool,
    pub condition: Option<Condition>,
    pub optional: bool,
    /// Counted from the moment that the command is issued.
    pub run_in_ms: Option<u64>,
    pub timeout_ms: Option<u64>,
    pub is_compensation: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Speaker {
    Cloud,
    Owner,
    Stranger,
    /// The owner, whom the cloud's gate did not let through.
    Barred,
}

#[derive(Clone, Debug)]
pub enum Ask {
    Plan { steps: Vec<Step>, replan: bool, on_conflict: Option<&'static str> },
    Result { step: usize },
    Cancel { compensate: bool },
    Pause,
    Resume,
    SpeakerUpdate,
}

#[derive(Clone, Debug)]
pub struct Command {
    /// Unique in the scenario and growing with time; the request id is `r` and this number.
    pub number: usize,
    pub workflow: usize,
    pub speaker: Speaker,
    pub ask: Ask,
    pub flaw: Flaw,
}

/// The number in an id such as `s12` or `s12#stopCleaning`.
pub fn number_in(id: &str) -> Option<usize> {
    id.split('#').next()?.get(1..)?.parse().ok()
}

impl Step {
    pub fn plain(number: usize, work: Work) -> Self {
        Self {
            number,
            work,
            depends_on: Vec::new(),
            delay_ms: 0,
            opens_at_submission: false,
            condition: None,
            optional: false,
            run_in_ms: None,
            timeout_ms: None,
            is_compensation: false,
        }
    }

    pub fn needs_body(&self) -> bool {
        use Work::*;
        matches!(
            self.work,
            Move(_) | Return | Rotate | Clean(_) | Interact | StartSecurity | Native { .. }
        )
    }

    pub fn is_safety_stop(&self) -> bool {
        matches!(self.work, Work::StopMovement | Work::StopCleaning)
    }

    pub fn is_immediate_stop(&self) -> bool {
        let waits = !self.depends_on.is_empty() || self.delay_ms > 0 || self.condition.is_some();
        self.is_safety_stop() && !waits && !self.is_compensation
    }

    pub fn is_on_device(&self) -> bool {
        !matches!(self.work, Work::Cloud | Work::Wait)
    }

    /// A pause stops it, and a resume submits it anew.
    pub fn is_restartable(&self) -> bool {
        matches!(self.work, Work::Move(_) | Work::Return) || self.run_in_ms.is_some()
    }

    fn to_json(&self, issued_at_ms: u64) -> Value {
        let mut step = self.work.to_json();
        step["cloud_step_id"] = format!("s{}", self.number).into();
        let depends_on: Vec<_> = self.depends_on.iter().map(|it| format!("s{it}")).collect();
        let condition = self.condition.map(|it| match it {
            Condition::Muted(is) => json!({"path": "settings.mute", "op": "==", "value": is}),
            Condition::Charged => json!({"path": "battery.percent", "op": ">=", "value": 30}),
            Condition::Never => json!({"path": "battery.percent", "op": ">", "value": 100}),
        });
        let fields = [
            ("depends_on", (!depends_on.is_empty()).then(|| depends_on.into())),
            ("delayMs", (self.delay_ms > 0).then(|| self.delay_ms.into())),
            ("wait_policy", self.opens_at_submission.then(|| "submitted".into())),
            ("condition", condition),
            ("optional", self.optional.then_some(Value::Bool(true))),
            ("run_at_ms", self.run_in_ms.map(|it| (issued_at_ms + it).into())),
            ("timeoutMs", self.timeout_ms.map(Into::into)),
        ];
        for (name, value) in fields.into_iter().filter_map(|(name, it)| Some((name, it?))) {
            step[name] = value;
        }
        step
    }
}

impl Work {
    fn to_json(self) -> Value {
        let task = |name: &str, params: Value| json!({"capability": name, "params": params});
        match self {
            Self::Move(room) => json!({"token_text": format!("<sk_100>(position={room})<sk_end>")}),
            Self::Return => task("return_to_station", json!({})),
            Self::Rotate => task("rotate", json!({"degree": 180})),
            Self::Clean(room) => task("clean", json!({"position": room})),
            Self::Interact => task("interact", json!({"type": "relax", "position": "거실"})),
            Self::StartSecurity => task("start_security", json!({})),
            Self::StopSecurity => task("stop_security", json!({})),
            Self::StopMovement => task("stop_movement", json!({})),
            Self::StopCleaning => task("stop_cleaning", json!({})),
            Self::Speak => task("speak", json!({"text": "안녕하세요"})),
            Self::Setting => task("set_config", json!({"key": "voice_volume", "value": 40})),
            Self::Read => task("get_battery", json!({})),
            Self::Native { cleans } => {
                let mut second = if cleans { Self::Clean("주방") } else { Self::Setting }.to_json();
                second["depends_on"] = json!(["step_1"]);
                second["delayMs"] = 2_000.into();
                let steps = [Self::Move("주방").to_json(), second];
                json!({"task_type": "device_workflow", "steps": steps})
            }
            Self::Cloud | Self::Wait => json!({"task_type": "cloud_step"}),
        }
    }
}

impl Command {
    /// Its kind, as the tally names it once it has been refused for storage.
    pub fn refusal_name(&self) -> &'static str {
        match &self.ask {
            Ask::Plan { replan: true, .. } => "replans refused for storage",
            Ask::Plan { steps, .. } if steps.iter().all(|it| it.is_compensation) => {
                "compensation refused for storage"
            }
            Ask::Plan { .. } => "plans refused for storage",
            Ask::Result { .. } => "results refused for storage",
            Ask::Cancel { .. } => "cancels refused for storage",
            Ask::Pause => "pauses refused for storage",
            Ask::Resume => "resumes refused for storage",
            Ask::SpeakerUpdate => "speaker updates refused for storage",
        }
    }

    pub fn steps(&self) -> &[Step] {
        match &self.ask {
            Ask::Plan { steps, .. } => steps,
            _ => &[],
        }
    }

    pub fn to_json(&self, issued_at_ms: u64) -> String {
        let listed = |is_compensation: bool| -> Value {
            let steps = self.steps().iter().filter(|it| it.is_compensation == is_compensation);
            steps.map(|it| it.to_json(issued_at_ms)).collect()
        };
        let mut message = match &self.ask {
            Ask::Plan { replan, on_conflict, .. } => {
                let mut plan = json!({
                    "type": "device_task_requests",
                    "replan": replan,
                    "on_conflict": on_conflict,
                    "plan_id": format!("p{}", self.number),
                });
                (plan["device_task_requests"], plan["compensation"]) =
                    (listed(false), listed(true));
                plan
            }
            Ask::Result { step } => json!({
                "type": "device_task_requests",
                "device_task_requests": [],
                "step_results": {format!("s{step}"): {"answer": 42}},
            }),
            Ask::Cancel { compensate } => {
                json!({"type": "cancel_workflow", "compensate": compensate})
            }
            Ask::Pause => json!({"type": "pause_workflow"}),
            Ask::Resume => json!({"type": "resume_workflow"}),
            Ask::SpeakerUpdate => json!({"type": "speaker_update"}),
        };
        message["request_id"] = format!("r{}", self.number).into();
        message["cloud_workflow_id"] = format!("w{}", self.workflow).into();
        message["issued_at_ms"] = issued_at_ms.into();
        let policy = |id: &str, gate: &str| json!({"speaker_id": id, "authority_gate": gate});
        message["speaker_policy"] = match self.speaker {
            Speaker::Cloud => Value::Null,
            Speaker::Owner => policy("owner", "pass"),
            Speaker::Stranger => policy("guest", "pass"),
            Speaker::Barred => policy("owner", "deny"),
        };
        self.flaw.apply(message).to_string()
    }
}
