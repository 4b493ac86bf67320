//! The tokens that one robot may show, and the change from one to the next.
//!
//! Only digests are kept. So a `rotate_token` without a receipt cannot be repeated: each try has a
//! new token, and all of them are accepted until the robot has connected with one.

use a1_bridge::contract::{CloudMessage, ReasonCode, Receipt, ReceiptStatus, RotateToken};
use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

use super::is_transient;
use crate::repeat::Repeat;

/// A bridge takes a connection that ends within half of this for a refusal of its token.
const PROOF_MS: u64 = 10_000;
/// Tries for two hours on a link that answers nothing.
const KEPT_KEYS: usize = 32;
const REQUEST_PREFIX: &str = "rotate-";

/// A robot's present connection.
#[derive(Clone, Copy, Debug)]
pub struct Admitted {
    /// What [`Credentials::admit`] gave for its token.
    pub serial: u64,
    pub connected_at_ms: u64,
}

/// Where the last rotation stands.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum Rotation {
    #[default]
    NotAsked,
    /// The robot is offline, or has not confirmed a new token yet.
    Requested,
    /// It has a new token, and will connect with it when no workflow runs.
    Delivered,
    /// The old token no longer works.
    Done,
    /// The old token stays. A receipt's detail is not kept, since it could quote the token.
    Refused { reason_code: ReasonCode },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Key {
    serial: u64,
    /// SHA-256, in hexadecimal.
    digest: String,
}

/// Store it after each change, and only then send what it gave.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Credentials {
    /// Oldest first.
    keys: Vec<Key>,
    last_serial: u64,
    rotation: Rotation,
    /// The tokens up to this one are from before the last rotation was asked for.
    last_old_serial: u64,
    repeat: Repeat,
}

impl Credentials {
    /// For a token that is known only by its SHA-256.
    pub fn of_digest(digest: &str) -> Self {
        Self { keys: vec![Key { serial: 0, digest: digest.to_owned() }], ..Self::default() }
    }

    /// For provisioning. No other token works from now on.
    pub fn replace(&mut self, token: &str) {
        *self = Self { last_serial: self.last_serial, ..Self::default() };
        self.add(token);
    }

    /// The token's serial, if the robot may connect with it.
    pub fn admit(&self, token: &str) -> Option<u64> {
        // How long this takes tells only of a digest, which does not lead to a token.
        let shown = digest_of(token);
        self.keys.iter().find(|key| key.digest == shown).map(|key| key.serial)
    }

    pub fn rotate(&mut self) {
        (self.rotation, self.last_old_serial) = (Rotation::Requested, self.last_serial);
        self.repeat_commands();
    }

    pub fn rotation(&self) -> &Rotation {
        &self.rotation
    }

    /// For a new connection.
    pub fn repeat_commands(&mut self) {
        self.repeat = Repeat::default();
    }

    /// Whether a receipt is for [`Self::hear`].
    pub fn is_concerned_by(receipt: &Receipt) -> bool {
        serial_in(receipt).is_some()
    }

    pub fn hear(&mut self, receipt: &Receipt) {
        let Some(serial) = serial_in(receipt).filter(|it| *it > self.last_old_serial) else {
            return;
        };
        if self.rotation != Rotation::Requested || !self.has(serial) {
            return;
        }
        if receipt.status != ReceiptStatus::Rejected {
            self.rotation = Rotation::Delivered;
            return;
        }
        self.keys.retain(|key| key.serial != serial);
        let reason_code = receipt.reason_code.clone().unwrap_or(ReasonCode::INVALID_MESSAGE);
        if !is_transient(&reason_code) {
            self.rotation = Rotation::Refused { reason_code };
        }
    }

    /// Lets time pass. `unused_token` is random, and is sent if a try is due.
    pub fn take_due(
        &mut self,
        connection: Option<Admitted>,
        unused_token: &str,
        now_ms: u64,
    ) -> Option<CloudMessage> {
        self.due_at_ms(connection).filter(|at_ms| *at_ms <= now_ms)?;
        if let Some(Admitted { serial, .. }) = connection.filter(|it| self.is_successor(it.serial))
        {
            self.keys.retain(|key| key.serial >= serial);
            if serial > self.last_old_serial {
                self.rotation = Rotation::Done;
            }
            return None;
        }
        self.repeat.take(now_ms);
        if self.keys.len() >= KEPT_KEYS {
            // The first is the one that is known to work.
            self.keys.remove(1);
        }
        self.add(unused_token);
        Some(CloudMessage::RotateToken(RotateToken {
            request_id: Some(format!("{REQUEST_PREFIX}{}", self.last_serial)),
            token: unused_token.to_owned(),
            traceparent: None,
        }))
    }

    /// When [`Self::take_due`] next has something to do.
    pub fn due_at_ms(&self, connection: Option<Admitted>) -> Option<u64> {
        // A connection outlives its token, and a token that was replaced must not earn a new one.
        let connection = connection.filter(|it| self.has(it.serial))?;
        if self.is_successor(connection.serial) {
            return Some(connection.connected_at_ms.saturating_add(PROOF_MS));
        }
        (self.rotation == Rotation::Requested).then_some(self.repeat.due_at_ms)
    }

    fn add(&mut self, token: &str) {
        self.last_serial += 1;
        self.keys.push(Key { serial: self.last_serial, digest: digest_of(token) });
    }

    fn has(&self, serial: u64) -> bool {
        self.keys.iter().any(|key| key.serial == serial)
    }

    /// Whether an older token is still accepted.
    fn is_successor(&self, serial: u64) -> bool {
        self.keys.first().is_some_and(|oldest| oldest.serial < serial)
    }
}

fn serial_in(receipt: &Receipt) -> Option<u64> {
    receipt.request_id.as_ref()?.strip_prefix(REQUEST_PREFIX)?.parse().ok()
}

fn digest_of(token: &str) -> String {
    digest(&SHA256, token.as_bytes()).as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}
