//! What goes to the cloud: answers, which are sent once, and events, which are stored.

mod answers;
mod outbox;
mod receipts;

pub(super) use answers::Answers;
pub(super) use outbox::Outbox;
pub use outbox::Outgoing;
pub(super) use receipts::{Origin, Pending, Undo};
