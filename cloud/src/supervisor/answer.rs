//! Reads a planner's answer.

use a1_bridge::contract::{Fields, ReasonCode, Rejection, fold_name, parse_json};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::experience::ProposedEffect;

/// An unknown field is refused: the robot would say `say`, and leave out what that field asked for.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Answer {
    pub say: String,
    pub expect_reply: bool,
    pub active_workflow: Verb,
    pub workflow_id: Option<String>,
    pub steps: Vec<Fields>,
    pub desired_effects: Vec<ProposedEffect>,
    /// The planner's own notes.
    turn_mode: Value,
    route: Value,
    reason: Value,
}

/// What to do with the workflow that is running or held.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Verb {
    #[default]
    Keep,
    /// Stop moving and cleaning, whoever started them.
    Stop,
    Cancel,
    Pause,
    Resume,
    /// Run what is left of it again.
    Retry,
    Replan,
    Extend,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub input_tokens: u64,
    pub output_tokens: u64,
}

/// An answer may come as `{"answer": …, "usage": …}`, and then as JSON text too.
pub(super) fn unwrap(text: &str) -> (String, Usage) {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Envelope {
        answer: Value,
        /// It may be `null`, but a cloud step's own `{"answer": …}` is no envelope.
        #[serde(deserialize_with = "Option::deserialize")]
        usage: Option<Usage>,
    }
    let text = text.trim_start_matches('\u{feff}');
    match serde_json::from_str(text) {
        Ok(Envelope { answer: Value::String(text), usage }) => (text, usage.unwrap_or_default()),
        Ok(Envelope { answer, usage }) => (answer.to_string(), usage.unwrap_or_default()),
        Err(_) => (text.to_owned(), Usage::default()),
    }
}

/// An answer without its `usage`.
pub fn bare_answer(text: &str) -> String {
    unwrap(text).0
}

pub(super) fn invalid(detail: impl std::fmt::Display) -> Rejection {
    Rejection::new(ReasonCode::INVALID_MESSAGE, detail)
}

pub(super) fn object(text: &str) -> Result<Fields, Rejection> {
    match parse_json(text)? {
        Value::Object(fields) => Ok(fields),
        _ => Err(invalid("expected a JSON object")),
    }
}

impl Answer {
    pub fn read(text: &str) -> Result<Self, Rejection> {
        let mut answer = object(text)?;
        if let Some(Value::String(verb)) = answer.get_mut("active_workflow") {
            *verb = fold_name(verb);
        }
        let answer: Self =
            serde_path_to_error::deserialize(Value::from(answer)).map_err(invalid)?;
        if answer.active_workflow == Verb::Stop && !answer.steps.is_empty() {
            return Err(invalid("steps: a stop takes none; to do something else, say \"replan\""));
        }
        Ok(answer.with_stops_as_steps())
    }

    fn with_stops_as_steps(mut self) -> Self {
        if self.active_workflow == Verb::Stop {
            let step = |name: &str| ["id", "capability"].map(|key| (key.to_owned(), name.into()));
            self.steps = crate::SAFETY_STOPS.map(step).map(Fields::from_iter).into();
            self.active_workflow = Verb::Keep;
        }
        self
    }

    /// As much as concerns stopping, whatever else is wrong.
    pub fn salvage(text: &str) -> Self {
        // An answer that is over the limits may still hold a stop.
        let answer = parse_json(text).or_else(|_| serde_json::from_str(text)).unwrap_or_default();
        let verb = answer["active_workflow"].as_str().map(fold_name);
        let steps = answer["steps"].as_array().into_iter().flatten();
        Self {
            active_workflow: Verb::deserialize(json!(verb)).unwrap_or_default(),
            workflow_id: answer["workflow_id"].as_str().map(str::to_owned),
            steps: steps.filter_map(Value::as_object).cloned().collect(),
            ..Self::default()
        }
        .with_stops_as_steps()
    }
}
