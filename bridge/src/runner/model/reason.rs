//! Why a step or a workflow did not go on.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::contract::{Fields, ReasonCode, fields_of};

macro_rules! reasons {
    ($($variant:ident = $code:ident),+ $(,)?) => {
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        pub enum Reason {
            $($variant,)+
            /// A code that the bridge only passes on, such as DeviceAgent's. It decides nothing,
            /// even if it is spelled like one of the bridge's own.
            Quoted(ReasonCode),
        }

        impl Reason {
            pub fn code(&self) -> ReasonCode {
                match self {
                    $(Self::$variant => ReasonCode::$code,)+
                    Self::Quoted(code) => code.clone(),
                }
            }

            /// For a code that the bridge itself gave.
            pub fn from_own_code(code: ReasonCode) -> Self {
                $(if code == ReasonCode::$code {
                    return Self::$variant;
                })+
                Self::Quoted(code)
            }
        }
    };
}

reasons! {
    Busy = BUSY,
    CancelledByCloud = CANCELLED_BY_CLOUD,
    CancelledOnDevice = CANCELLED_ON_DEVICE,
    ConditionFalse = CONDITION_FALSE,
    DecisionTimeout = DECISION_TIMEOUT,
    DependencySkipped = DEPENDENCY_SKIPPED,
    EvidenceMismatch = EVIDENCE_MISMATCH,
    Interrupted = INTERRUPTED,
    ModeRestricted = MODE_RESTRICTED,
    NoTerminalEvidence = NO_TERMINAL_EVIDENCE,
    NotResumable = NOT_RESUMABLE,
    OutcomeUnknown = OUTCOME_UNKNOWN,
    OwnerMismatch = OWNER_MISMATCH,
    PreconditionFailed = PRECONDITION_FAILED,
    Replanned = REPLANNED,
    SafetyStop = SAFETY_STOP,
    SourceStale = SOURCE_STALE,
    SpeakerNotAuthorized = SPEAKER_NOT_AUTHORIZED,
    StopUnconfirmed = STOP_UNCONFIRMED,
    StoppedByPlan = STOPPED_BY_PLAN,
    StorageUnavailable = STORAGE_UNAVAILABLE,
    Superseded = SUPERSEDED,
    Timeout = TIMEOUT,
    UnknownCapability = UNKNOWN_CAPABILITY,
    ValueUnavailable = VALUE_UNAVAILABLE,
}

impl Reason {
    /// It is quoted, and its code alone would be taken for one of the bridge's own.
    pub fn is_quoted_namesake(&self) -> bool {
        *self != Self::from_own_code(self.code())
    }

    pub fn restored(code: ReasonCode, is_quoted: bool) -> Self {
        if is_quoted { Self::Quoted(code) } else { Self::from_own_code(code) }
    }

    pub fn from_device(code: Option<&ReasonCode>) -> Self {
        Self::Quoted(code.cloned().unwrap_or(ReasonCode::DEVICE_ERROR))
    }
}

/// A reason, with the details that its event gives.
#[derive(Clone, Debug, PartialEq)]
pub struct Cause {
    pub reason: Reason,
    pub params: Fields,
}

impl Cause {
    pub fn with(reason: Reason, name: &str, value: impl Into<Value>) -> Self {
        Self { reason, params: fields_of([(name.to_owned(), value.into())]) }
    }
}

impl From<Reason> for Cause {
    fn from(reason: Reason) -> Self {
        Self { reason, params: Fields::new() }
    }
}
