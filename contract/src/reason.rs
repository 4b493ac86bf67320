//! Why something was refused or did not complete.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::excerpt;

/// A reason code: one of the bridge's, or whatever DeviceAgent reported.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(transparent)]
pub struct ReasonCode(Cow<'static, str>);

macro_rules! codes {
    ($(#[$doc:meta])* $list:ident: $($name:ident $(= $text:literal)?),+ $(,)?) => {
        #[allow(missing_docs)]
        impl ReasonCode {
            $(pub const $name: Self = Self(Cow::Borrowed([$($text,)? stringify!($name)][0]));)+
            $(#[$doc])*
            pub const $list: &[Self] = &[$(Self::$name),+];
        }
    };
}

codes! {
    /// The codes of a `rejected` receipt.
    REJECTIONS:
    INVALID_MESSAGE, UNSUPPORTED_VERSION, UNKNOWN_TOKEN, UNKNOWN_CAPABILITY, NOT_EXPOSED,
    INVALID_PARAMS, UNKNOWN_DEPENDENCY, DEPENDENCY_CYCLE, POSITION_NOT_FOUND = "position_not_found",
    POSITION_AMBIGUOUS = "position_ambiguous",
    NO_TERMINAL_EVIDENCE, SPEAKER_NOT_AUTHORIZED, OWNER_MISMATCH, STEP_CONFLICT, WORKFLOW_CLOSED,
    UNKNOWN_WORKFLOW, MODE_RESTRICTED, BUSY, EXPIRED, LIMIT_EXCEEDED, STORAGE_UNAVAILABLE,
}

codes! {
    /// The codes that the bridge itself gives to events.
    OUTCOMES:
    TIMEOUT, SOURCE_STALE, VALUE_UNAVAILABLE, OUTCOME_UNKNOWN, INTERRUPTED, STOP_UNCONFIRMED,
    PRECONDITION_FAILED, NOT_RESUMABLE, DEVICE_ERROR, CONDITION_FALSE, DEPENDENCY_SKIPPED,
    CANCELLED_BY_CLOUD, CANCELLED_ON_DEVICE, SUPERSEDED, REPLANNED, SAFETY_STOP, STOPPED_BY_PLAN,
    DECISION_TIMEOUT, EVIDENCE_MISMATCH,
}

impl ReasonCode {
    /// The code as it travels.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<&str> for ReasonCode {
    /// Free text, such as an exception's message, is no code and stays on the robot.
    fn from(code: &str) -> Self {
        let is_plain = code.bytes().all(|it| it.is_ascii_alphanumeric() || b"_-.".contains(&it));
        if is_plain && (1..=64).contains(&code.len()) {
            Self(Cow::Owned(code.to_owned()))
        } else {
            Self::DEVICE_ERROR
        }
    }
}

impl fmt::Display for ReasonCode {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.0)
    }
}

/// A failure as the planner and the person at home need it. Every field is always present.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct FailureReason {
    /// A stable code for the user experience.
    pub ux_reason_code: String,
    /// The kind of failure.
    pub category: String,
    /// A Korean sentence that the robot can say aloud.
    pub user_message: String,
    /// The event's or receipt's `reason_code`.
    pub raw_reason_code: ReasonCode,
    /// The step that failed.
    pub step_id: Option<String>,
    /// Its method.
    pub task_method: Option<String>,
    /// Its `purpose`.
    pub step_purpose: Option<String>,
    /// The room that it was about.
    pub target_name: Option<String>,
    /// What the planner should do next.
    pub replan_action: String,
    /// Whether the same step may work later.
    pub retryable: bool,
    /// Who can put it right.
    pub recoverability: String,
    /// What to suggest to the user.
    pub suggested_action: String,
}

/// Why a message was refused.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{code}: {detail}")]
pub struct Rejection {
    /// The receipt's `reason_code`.
    pub code: ReasonCode,
    /// Names the step, the field and the cause.
    pub detail: Box<str>,
    /// The step at fault.
    pub step_id: Option<Box<str>>,
    /// The room at fault.
    pub room: Option<Box<str>>,
    /// That step's capability and purpose.
    pub about: Option<Box<(String, Option<String>)>>,
}

impl Rejection {
    /// A long `detail` is cut short.
    pub fn new(code: ReasonCode, detail: impl fmt::Display) -> Self {
        Self {
            code,
            detail: excerpt(&detail.to_string(), 600).into(),
            step_id: None,
            room: None,
            about: None,
        }
    }

    /// Names the step at fault.
    pub fn at_step(mut self, id: &str) -> Self {
        let id = excerpt(id, super::limits::ID_BYTES);
        self.detail = format!("step {id:?}: {}", self.detail).into();
        self.step_id = Some(id.into());
        self
    }
}
