//! What a real cloud gets wrong in a command.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::command::{Ask, Command};
use crate::generate::{chance, pick};

const MONTH_MS: u64 = 30 * 86_400_000;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Flaw {
    #[default]
    None,
    /// Other spellings of the same fields, and times as fractions or in quotes. It means the same.
    Respelt,
    InEnvelope,
    StampedAhead,
    /// A stop in a message that must be rejected. It stops all the same.
    DamagedStop,
    /// The plan must be rejected, or keep its guards.
    MisspeltGuards,
}

impl Flaw {
    pub fn pick_for(command: &Command, rng: &mut Rng) -> Self {
        let steps = command.steps();
        let is_stop = match command.ask {
            Ask::Cancel { .. } | Ask::Pause => true,
            Ask::Plan { replan: false, .. } => matches!(steps, [only] if only.is_immediate_stop()),
            _ => false,
        };
        if is_stop && chance(rng, 50) {
            return Self::DamagedStop;
        }
        match pick(
            rng,
            &[
                Self::Respelt,
                Self::Respelt,
                Self::InEnvelope,
                Self::StampedAhead,
                Self::MisspeltGuards,
            ],
        ) {
            // The checks take pauses and resumes in the order in which they were issued.
            Self::StampedAhead if !matches!(command.ask, Ask::Plan { .. }) => Self::None,
            Self::MisspeltGuards if steps.iter().any(|it| it.is_safety_stop()) => Self::None,
            flaw => flaw,
        }
    }

    pub fn may_be_invalid(self) -> bool {
        matches!(self, Self::DamagedStop | Self::MisspeltGuards)
    }

    pub fn apply(self, mut message: Value) -> Value {
        let stamp = message["issued_at_ms"].as_u64().unwrap_or_default();
        match self {
            Self::None => {}
            Self::Respelt => {
                let fraction = stamp as f64 + 0.25;
                message["issued_at_ms"] = if stamp.is_multiple_of(2) {
                    json!(fraction)
                } else {
                    json!(fraction.to_string())
                };
                rename(
                    &mut message,
                    &[
                        ("delayMs", "delay_ms"),
                        ("depends_on", "dependsOn"),
                        ("run_at_ms", "runAtMs"),
                    ],
                );
            }
            Self::InEnvelope => return json!({"statusCode": 200, "body": message.to_string()}),
            Self::StampedAhead => message["issued_at_ms"] = json!(stamp + MONTH_MS),
            Self::DamagedStop => match message
                .get_mut("device_task_requests")
                .and_then(Value::as_array_mut)
            {
                Some(steps) => steps
                    .push(json!({"cloud_step_id": "answer", "capability": "speak", "params": 7})),
                None => {
                    message["type"] =
                        json!(message["type"].as_str().unwrap_or_default().replace("flow", "fow"))
                }
            },
            Self::MisspeltGuards => {
                rename(
                    &mut message,
                    &[
                        ("delayMs", "dely_ms"),
                        ("depends_on", "depend_on"),
                        ("condition", "conditon"),
                    ],
                );
            }
        }
        message
    }
}

fn rename(message: &mut Value, names: &[(&str, &str)]) {
    let steps = message.get_mut("device_task_requests").and_then(Value::as_array_mut);
    for step in steps.into_iter().flatten().filter_map(Value::as_object_mut) {
        for (old, new) in names {
            if let Some(value) = step.remove(*old) {
                step.insert((*new).to_owned(), value);
            }
        }
    }
}
