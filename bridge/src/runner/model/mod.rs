//! The facts about workflows, as states that hold their own data. Nothing here decides anything,
//! calls DeviceAgent or writes to the disk.

mod body;
mod change;
mod head;
mod ids;
mod news;
mod phase;
mod reason;
mod step;
mod task;
mod timer;
mod workflow;
mod workflows;

pub use body::{Claim, Clearance, activities, imminent_steps, left_running};
pub use change::{
    Addition, AdditionKind, Change, CommandKind, CommandNote, Edit, Halt, WorkflowName,
};
pub use head::{CommandLog, Ending, Head, Hold, Open, Outcome, WorkflowPhase};
pub use ids::{CallId, CommitId, RequestId, RequestKind, StepId, WorkflowKey};
pub use news::{Closing, News, StepEvent, StepNews};
pub use phase::{
    AfterStop, ExpectedStop, Preparation, Remains, Run, RunStatus, StepOutcome, StepPhase, Stop,
    Suspension, Wait,
};
pub use reason::{Cause, Reason};
pub use step::{HeadStart, LeftRunning, Step, StepHistory};
pub use task::{Contact, ContactState, Helper, HelperPhase, Intent, Poll, Role, Task, TaskSlot};
pub use timer::{Timer, Timers};
pub use workflow::{Attention, Workflow};
pub use workflows::{BodyCommand, EarlyPause, Workflows};
