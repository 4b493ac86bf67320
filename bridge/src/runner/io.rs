//! The one way into the runner and the one way out. Both can be serialised, so a run can be saved
//! and played again.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Now;
use super::model::CallId;
use crate::contract::{CallArgs, Receipt, ReceiptStatus, Rejection, VoiceContext};
use crate::dialect::DeviceMessage;
use crate::store::{Batch, StoreError};

/// All that has happened since the last turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    /// The time.
    pub now: Now,
    /// In the order in which they happened. There are none if only a deadline has passed.
    pub inputs: Vec<Input>,
    /// Messages for the cloud are given until they have filled this many bytes.
    pub link_room: usize,
}

impl Turn {
    /// For a link that takes any number of messages.
    pub fn new(now: Now, inputs: Vec<Input>) -> Self {
        Self { now, inputs, link_room: usize::MAX }
    }
}

/// Something that happened.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Input {
    /// The link is up: `hello` is owed, and every unacknowledged event again.
    CloudConnected,
    /// The cloud's clock, in milliseconds since 1970, as the handshake gave it.
    CloudTime(u64),
    /// The link is down.
    CloudDisconnected,
    /// A text message from the cloud.
    CloudText(String),
    /// A message that the link could not deliver as text.
    CloudUnreadable(Rejection),
    /// The link knows that the cloud has the events with these fingerprints.
    Acks(Vec<String>),
    /// A command that came another way than the link.
    HandOver {
        /// Its [`Output::HandOverReceipt`] has the same.
        ticket: u64,
        /// The command.
        text: String,
    },
    /// The commands of a reply. Each gets its receipt on the link, and as [`Output::ReplyReceipt`].
    Reply {
        /// Tells it from other replies.
        number: u64,
        /// In order.
        commands: Vec<String>,
        /// Whether they may still start something.
        validity: Validity,
    },
    /// Asks for an [`Output::Description`].
    Describe {
        /// The answer has the same.
        ticket: u64,
    },
    /// DeviceAgent is there. It may be a new one, so every task is looked for again.
    DeviceConnected,
    /// DeviceAgent has gone, or could not be reached. Calls in flight will get no reply.
    DeviceDisconnected,
    /// A reply, an event or a context from DeviceAgent.
    Device(DeviceMessage),
    /// The beginning of something from DeviceAgent that could not be read. Time-outs and polls make
    /// up for it.
    DeviceUnreadable(String),
    /// A call broke in a way that leaves open whether it ran.
    ReplyLost(CallId),
    /// The last [`Output::Commit`] is written, so that a kill cannot undo it, and its sync has begun.
    /// It may be left out, which costs only time.
    Written,
    /// The last [`Output::Commit`] was written, or was not.
    Committed(Result<(), StoreError>),
    /// A command was decided in front of the runner, which has only to send its receipt.
    Answered(Box<Answer>),
    /// From now on nothing new starts, and every change is written at once.
    Shutdown,
}

/// What became of a command that the runner does not see, since it is about a token or a file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Answer {
    pub request_id: Option<String>,
    pub traceparent: Option<String>,
    pub verdict: Result<ReceiptStatus, Rejection>,
}

/// Whether a reply may start something. Its stops stop in any case.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Validity {
    /// The cloud spoke first.
    Always,
    /// Not if someone has stopped the robot since the utterance.
    UnlessStopped {
        /// As its turn's [`Output::Description`] gave it.
        stops_seen: u64,
    },
    /// Its turn is over.
    Late,
}

/// Something to do. A turn gives them in the order of these variants.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Output {
    /// An earlier call must not be made, if it has not been yet.
    Withdraw(CallId),
    /// A call to DeviceAgent.
    Call(Call),
    /// To be written to the storage that the runner reads, and answered with [`Input::Committed`].
    Commit(Batch),
    /// A message for the cloud.
    Upstream(Outgoing),
    /// The answer to an [`Input::HandOver`].
    HandOverReceipt {
        /// The command's.
        ticket: u64,
        /// The answer.
        receipt: Box<Receipt>,
    },
    /// The answer to one command of an [`Input::Reply`].
    ReplyReceipt {
        /// The reply's number.
        reply: u64,
        /// The command's, from 0.
        place: usize,
        /// The answer.
        receipt: Box<Receipt>,
    },
    /// Each new event and signal, once, whether or not the cloud is there.
    Announce(Arc<str>),
    /// The answer to an [`Input::Describe`].
    Description {
        /// The question's.
        ticket: u64,
        /// The robot now.
        context: Box<VoiceContext>,
        /// Counts the stops that no `issued_at_ms` puts in order with a reply.
        stops_seen: u64,
    },
}

impl Output {
    pub(crate) fn is_for_device(&self) -> bool {
        matches!(self, Self::Withdraw(_) | Self::Call(_))
    }
}

/// A call that is due.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    /// Its reply echoes this.
    pub id: CallId,
    /// What to call. [`Catalog::write_call`](crate::Catalog::write_call) puts it in DeviceAgent's words.
    pub args: CallArgs,
    /// It must not wait behind other calls.
    pub is_stop: bool,
}

/// A text message for the cloud.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outgoing {
    /// The JSON.
    pub text: String,
    /// Set for an event or a signal, which the cloud must acknowledge.
    pub fingerprint: Option<String>,
}
