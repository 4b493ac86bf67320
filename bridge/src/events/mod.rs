//! What may leave the robot, and how a failure is put into words.

mod failure;
mod particle;
mod projection;

pub use failure::explain_rejection;
pub(crate) use failure::{Subject, check_templates, explain};
pub(crate) use projection::{Projection, project, project_queues};
