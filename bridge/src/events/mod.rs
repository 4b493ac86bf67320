//! What may leave the robot, and how a failure is put into words.

mod failure;
mod particle;
mod projection;

pub(crate) use failure::{Subject, check_templates, explain};
pub use failure::{explain_rejection, sentence};
pub(crate) use projection::{Projection, project, project_queues};
