//! The cloud's side of the protocol. It does no I/O and reads no clock, and its records are
//! serialisable, so the same code serves a process that stays up and a Lambda function.
//!
//! A [`Goal`] follows one workflow. Store it after each change; only then acknowledge the message,
//! or send the commands. [`Supervised`] adds the calls to your planner, for handlers that run at
//! once and may die. A [`Robot`] knows where to send. A [`Deliberation`] answers a spoken turn.
//! A [`Member`] rolls a [`Configuration`] out to one robot and keeps its counts, [`Credentials`]
//! rotate its token, and a [`FleetView`] sums the members up.

mod command;
mod commands;
mod fleet;
mod goal;
mod incoming;
mod intent;
mod jobs;
mod order;
mod presence;
mod preview;
mod remainder;
mod repeat;
mod robot;
mod signals;
mod step;
mod steps;
mod supervised;
mod supervisor;
mod view;

pub use command::{Command, NotACommand};
pub use fleet::{
    Admitted, BrokenDownload, Catalogs, Cause, Configuration, Coverage, Credentials, Download,
    FleetView, Member, MemberView, Misconfigured, Rotation, Standing, VersionCounts, Versions,
};
pub use goal::{Goal, REPLAN_BUDGET};
pub use incoming::Incoming;
pub use intent::{DesiredEffect, Effect, Intent};
pub use jobs::{Job, Work};
pub use order::GAP_WAIT_MS;
pub use robot::{Robot, rooms_in};
pub use step::StepView;
pub use supervised::{LEASE_MS, Supervised};
pub use supervisor::{
    CALL_BUDGET, Call, CloudStep, Conclusion, Deliberation, Experience, Next, Question, Rules,
    Surroundings, Trace, Vocabulary, bare_answer, report,
};
pub use view::{Decision, GoalState, GoalView};

/// The capabilities that, together, stop a robot's moving and cleaning.
pub const SAFETY_STOPS: [&str; 2] = ["stop_movement", "stop_cleaning"];
