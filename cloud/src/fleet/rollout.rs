//! Brings one robot to the newest configuration that it will take.

use a1_bridge::contract::{CloudMessage, ReasonCode, Receipt, ReceiptStatus};
use serde::{Deserialize, Serialize};

use super::{Configuration, Misconfigured, is_transient};
use crate::repeat::Repeat;

const KEPT_OFFERS: usize = 4;

/// A rejection, in the robot's words.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cause {
    pub reason_code: ReasonCode,
    pub detail: String,
}

/// Where a robot stands with the configuration that was last set for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    /// None was set.
    Unset,
    Current,
    /// It is sent when the robot is online, until there is a receipt.
    Behind,
    Refused,
    /// The robot has this version or a higher one, and not from this cloud.
    Ahead,
    /// Its bridge is too old to be configured.
    Unsupported,
}

/// What a robot has told of its version. Within a connection that never falls, so the greatest of
/// these is the newest, in whatever order they are handled.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
pub(super) struct Told {
    pub connected_at_ms: u64,
    pub version: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Offer {
    configuration: Configuration,
    answer: Answer,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Answer {
    Unsent,
    /// It was sent. [`Rollout::told`] says whether the robot has it.
    NoObjection,
    Deferred(Cause),
    Refused(Cause),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Rollout {
    /// By version. The earlier ones are for a robot that refuses the last, so that it ends up like
    /// its peers even if it was offline or has lost its store.
    offers: Vec<Offer>,
    told: Told,
    repeat: Repeat,
}

impl Offer {
    fn is_refused(&self) -> bool {
        matches!(self.answer, Answer::Refused(_))
    }

    fn version(&self) -> u64 {
        self.configuration.version
    }

    fn forget_refusal(&mut self) {
        if self.is_refused() {
            self.answer = Answer::NoObjection;
        }
    }
}

impl Rollout {
    pub fn check(&self, configuration: &Configuration) -> Result<(), Misconfigured> {
        configuration.check_sendable()?;
        match self.desired() {
            Some(newest) if newest != configuration && newest.version >= configuration.version => {
                Err(Misconfigured::VersionUsed { newest: newest.version })
            }
            _ => Ok(()),
        }
    }

    /// The same one again is tried anew, even if it was refused.
    pub fn set(&mut self, configuration: &Configuration) -> Result<(), Misconfigured> {
        self.check(configuration)?;
        self.hurry();
        if let Some(same) = self.offers.last_mut().filter(|it| it.configuration == *configuration) {
            same.forget_refusal();
            return Ok(());
        }
        self.offers.retain(|offer| !offer.is_refused());
        if self.offers.len() >= KEPT_OFFERS {
            // The first is the last that the robot is known to have taken, if there is such a one.
            self.offers.remove(1);
        }
        self.offers.push(Offer { configuration: configuration.clone(), answer: Answer::Unsent });
        Ok(())
    }

    pub fn desired(&self) -> Option<&Configuration> {
        self.offers.last().map(|offer| &offer.configuration)
    }

    pub fn robots_version(&self) -> u64 {
        self.told.version
    }

    pub fn standing(&self) -> Standing {
        let Some(desired) = self.offers.last() else { return Standing::Unset };
        if self.in_force().is_some_and(|offer| offer.version() == desired.version()) {
            Standing::Current
        } else if self.told.version >= desired.version() {
            Standing::Ahead
        } else if desired.is_refused() {
            Standing::Refused
        } else {
            Standing::Behind
        }
    }

    /// Why the robot does not have the desired one.
    pub fn cause(&self) -> Option<&Cause> {
        match &self.offers.last().filter(|it| it.version() > self.told.version)?.answer {
            Answer::Deferred(cause) | Answer::Refused(cause) => Some(cause),
            Answer::Unsent | Answer::NoObjection => None,
        }
    }

    /// The one on its way, which goes ahead of any plan, and then the one in force.
    pub fn expected(&self) -> impl Iterator<Item = &Configuration> {
        let on_its_way = self.next().filter(|it| !matches!(it.answer, Answer::Deferred(_)));
        on_its_way.into_iter().chain(self.in_force()).map(|offer| &offer.configuration)
    }

    pub fn note_version(&mut self, told: Told) {
        if told > self.told {
            self.told = told;
            if let Some(version) = self.in_force().map(Offer::version) {
                self.offers.retain(|offer| offer.version() >= version);
            }
        }
    }

    /// For a robot that has changed, and may judge otherwise.
    pub fn forget_refusals(&mut self) {
        self.offers.iter_mut().for_each(Offer::forget_refusal);
    }

    pub fn hear(&mut self, receipt: &Receipt, connected_at_ms: u64) {
        let is_its = |it: &&mut Offer| receipt.request_id == Some(it.configuration.request_id());
        let Some(offer) = self.offers.iter_mut().find(is_its) else { return };
        if connected_at_ms < self.told.connected_at_ms {
            return;
        }
        if receipt.status != ReceiptStatus::Rejected {
            offer.answer = Answer::NoObjection;
            let version = offer.version();
            return self.note_version(Told { connected_at_ms, version });
        }
        let cause = Cause {
            reason_code: receipt.reason_code.clone().unwrap_or(ReasonCode::INVALID_MESSAGE),
            detail: receipt.detail.clone().unwrap_or_default(),
        };
        if offer.is_refused() || offer.version() <= self.told.version {
            return;
        }
        if is_transient(&cause.reason_code) {
            offer.answer = Answer::Deferred(cause);
        } else {
            offer.answer = Answer::Refused(cause);
            self.hurry();
        }
    }

    pub fn hurry(&mut self) {
        self.repeat = Repeat::default();
    }

    pub fn due_at_ms(&self) -> Option<u64> {
        self.next().map(|_| self.repeat.due_at_ms)
    }

    pub fn take_due(&mut self, now_ms: u64) -> Option<CloudMessage> {
        let version = self.next()?.version();
        let offer = self.offers.iter_mut().find(|offer| offer.version() == version)?;
        self.repeat.take(now_ms).then(|| {
            if offer.answer == Answer::Unsent {
                offer.answer = Answer::NoObjection;
            }
            offer.configuration.message()
        })
    }

    fn next(&self) -> Option<&Offer> {
        self.offers.iter().rfind(|it| !it.is_refused() && it.version() > self.told.version)
    }

    fn in_force(&self) -> Option<&Offer> {
        let was_sent = |offer: &&Offer| offer.answer != Answer::Unsent;
        self.offers.iter().filter(was_sent).find(|offer| offer.version() == self.told.version)
    }
}
