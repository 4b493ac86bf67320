//! Message in, admitted plan or rejection out. It changes nothing, and knows of what is running
//! only what [`KnownWorkflow`] and [`Circumstances`] tell it.

mod action;
mod admit;
mod amendment;
mod deed;
mod form;
mod graph;
mod known;
mod merge;
mod predicate;
mod preview;
mod salvage;
mod speaker;
mod spec;
mod stop;
mod token;

use serde::{Deserialize, Serialize};

pub(crate) use action::Op;
use action::check_rooms;
pub(crate) use admit::{Admitted, admit, check_order};
pub use amendment::{Amendment, EarlierStep, preview_amendment};
pub use deed::Deed;
pub(crate) use form::{CheckedPlan, Draft, check_form};
pub(crate) use graph::Graph;
use graph::link;
pub(crate) use known::{Abilities, Circumstances, KnownStep, KnownWorkflow, Standing};
pub use preview::{Preview, PreviewStep, ignored_fields, plan_message, preview};
pub use salvage::safety_stops_in;
pub(crate) use salvage::{SalvagedStop, salvage_stop};
pub(crate) use speaker::Speaker;
pub use speaker::owner_of;
pub(crate) use spec::{Link, NativeOp, StepSpec, Work};
pub use token::{ParsedToken, parse_token};

use crate::catalog::{Capability, Effect};

/// How much the bridge may do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// Everything.
    #[default]
    Full,
    /// Nothing that moves the robot.
    NonMotion,
    /// Only reads and safety stops.
    Shadow,
}

impl Mode {
    pub(crate) fn allows(self, capability: &Capability) -> bool {
        capability.safety_stop
            || match self {
                Self::Full => true,
                Self::NonMotion => capability.effect != Effect::Motion,
                Self::Shadow => capability.effect.is_read(),
            }
    }
}
