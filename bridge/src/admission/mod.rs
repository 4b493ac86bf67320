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
mod rights;
mod salvage;
mod speaker;
mod spec;
mod stop;
mod token;

pub(crate) use action::Op;
use action::check_rooms;
pub(crate) use admit::{Admitted, admit, check_order};
pub use amendment::{Amendment, EarlierStep, preview_amendment};
pub use deed::Deed;
pub(crate) use form::{CheckedPlan, Draft, check_form, is_sent_as};
pub(crate) use graph::Graph;
use graph::link;
pub(crate) use known::{Abilities, Circumstances, KnownStep, KnownWorkflow, Standing};
pub use preview::{Preview, PreviewStep, ignored_fields, plan_message, preview};
pub(crate) use rights::Rights;
pub use rights::check_disabled;
pub use salvage::safety_stops_in;
pub(crate) use salvage::{SalvagedStop, salvage_stop};
pub(crate) use speaker::Speaker;
pub use speaker::owner_of;
pub(crate) use spec::{Link, NativeOp, StepSpec, Work};
pub use token::{ParsedToken, parse_token};

pub use crate::contract::Mode;
