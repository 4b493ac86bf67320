//! The facts about a workflow. What is not `serde(skip)` is the store's format.

mod body;
mod step;
mod task;
mod workflow;

pub(super) use step::{AfterStop, Progress, Step, Stop};
pub(super) use task::{Contact, Helper, Role, Task, is_bridge_request, is_cancellable_request};
pub(super) use workflow::{Ending, Head, Outcome, Phase, Workflow};
