//! What an operator wants robots to have.

use std::fmt;
use std::sync::Arc;

use a1_bridge::Catalog;
use a1_bridge::contract::{CloudMessage, Configure, Mode, Restrictions, json_len, limits};
use serde::{Deserialize, Serialize};

/// The largest that a JavaScript number holds exactly.
const HIGHEST_VERSION: u64 = (1 << 53) - 1;

/// An unknown field is an error, since a misspelt one would leave a right in place.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Configuration {
    pub version: u64,
    /// A site catalog in TOML, with only tokens, room aliases, failure texts and time-outs.
    #[serde(default)]
    pub vocabulary: String,
    pub mode: Option<Mode>,
    #[serde(default)]
    pub disabled: Vec<String>,
}

/// Why a configuration is not sent.
#[derive(Debug, PartialEq)]
pub enum Misconfigured {
    VersionOutOfRange,
    /// A robot tells configurations apart only by their versions.
    VersionUsed {
        newest: u64,
    },
    TooLarge {
        bytes: usize,
    },
    Vocabulary(String),
    Disabled(String),
}

impl fmt::Display for Misconfigured {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::VersionOutOfRange => write!(formatter, "version: needs 1 to {HIGHEST_VERSION}"),
            Self::VersionUsed { newest } => write!(
                formatter,
                "version: {newest} has been set already, so any other configuration needs a higher one"
            ),
            Self::TooLarge { bytes } => write!(
                formatter,
                "the configuration has {bytes} bytes; the limit is {}",
                limits::MESSAGE_BYTES
            ),
            Self::Vocabulary(cause) => write!(formatter, "vocabulary: {cause}"),
            Self::Disabled(cause) => write!(formatter, "policy.disabled: {cause}"),
        }
    }
}

impl std::error::Error for Misconfigured {}

impl Configuration {
    /// The robot's own check of the names in it, for a robot that was provisioned with `catalog`.
    pub fn check_names(&self, catalog: &Arc<Catalog>) -> Result<(), Misconfigured> {
        a1_bridge::check_disabled(&self.disabled, catalog).map_err(Misconfigured::Disabled)?;
        let taught = catalog.with_vocabulary(&self.vocabulary);
        taught.map(drop).map_err(|cause| Misconfigured::Vocabulary(cause.to_string()))
    }

    pub(super) fn check_sendable(&self) -> Result<(), Misconfigured> {
        if !(1..=HIGHEST_VERSION).contains(&self.version) {
            return Err(Misconfigured::VersionOutOfRange);
        }
        match json_len(&self.message()) {
            bytes if bytes > limits::MESSAGE_BYTES => Err(Misconfigured::TooLarge { bytes }),
            _ => Ok(()),
        }
    }

    pub(super) fn request_id(&self) -> String {
        format!("configure-{}", self.version)
    }

    pub(super) fn message(&self) -> CloudMessage {
        let Self { version, vocabulary, mode, disabled } = self.clone();
        CloudMessage::Configure(Box::new(Configure {
            request_id: Some(self.request_id()),
            version,
            vocabulary,
            policy: Restrictions { mode, disabled },
            traceparent: None,
        }))
    }
}
