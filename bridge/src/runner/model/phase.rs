//! The states of a step. `docs/architecture.md` has their diagram.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{CallId, Helper, Intent, Reason, Task};
use crate::contract::StepState;
use crate::time::BootMs;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum StepPhase {
    Waiting(Wait),
    /// Its turn has come, and it needs a fresh context or a helper first.
    Preparing(Preparation),
    /// It is sent once its intent is on the disk, if it may still start then.
    Intended {
        intent: Intent,
        /// The activities that will outlive its task.
        lasting: Vec<String>,
        preparation: Preparation,
    },
    /// The bridge keeps it from starting. A task that is blocked on the robot is `OnDevice`.
    Blocked {
        reason: Reason,
        context_from: Option<CallId>,
    },
    /// The cloud has been told to run it.
    InCloud,
    OnDevice(Run),
    /// It must end, with its task if it has one. The request stands until it is met.
    Stopping {
        stop: Stop,
        then: AfterStop,
    },
    Done {
        outcome: StepOutcome,
        task_id: Option<String>,
        remains: Remains,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Wait {
    Dependencies,
    Delay,
    /// A pause stopped its task, and it is submitted anew on resume.
    Resume,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Preparation {
    /// A context that answers this call or a later one is fresh enough.
    pub context_from: Option<CallId>,
    pub helpers: Vec<Helper>,
}

/// A step's own task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub task: Task,
    pub status: RunStatus,
    /// When the task, or its latest native step, was seen to have started.
    pub started_at: Option<BootMs>,
    /// The activities that will outlive the task.
    pub lasting: Vec<String>,
    /// Set if the bridge is stopping its activity, so that its end is not a person's doing.
    pub expected_stop: Option<ExpectedStop>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum ExpectedStop {
    /// A step says that the activity is to end now.
    ByStep,
    /// It is in the way of another step, or a stranger has halted its workflow.
    CutShort,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum RunStatus {
    /// Nothing is known of its state.
    Submitted,
    /// It waits in a queue, or for its scheduled time.
    Queued,
    Running,
    Paused,
    Blocked(Reason),
    /// DeviceAgent does not know it, and it may have run.
    Unaccounted,
    /// It is over, and a stop still has its activity to end.
    Ended,
}

/// A stop under way.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stop {
    pub since: BootMs,
    /// Absent if the step has no task, or only an activity is left to stop.
    pub run: Option<Run>,
    /// The stop methods that were submitted.
    pub helpers: Vec<Helper>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum AfterStop {
    Cancel(Reason),
    Fail(Reason),
    /// The step waits for a resume.
    Pause,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum StepOutcome {
    Completed,
    Skipped(Reason),
    Failed(Reason),
    Cancelled(Reason),
}

/// What the bridge still has to do about a step that has ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Remains {
    Nothing,
    Stopping(Stop),
    /// The stop was reported as unconfirmed, and the bridge keeps trying.
    Unconfirmed(Stop),
}

/// Whether the bridge has paused the step's activity.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Suspension {
    #[default]
    None,
    Pausing(Helper),
    /// The bridge owes it a resume.
    Suspended,
    /// A further pause has come, and someone else may have resumed it since the last.
    Doubted,
    Resuming(Helper),
}

impl Wait {
    pub fn state(self) -> StepState {
        match self {
            Self::Dependencies => StepState::WaitingDependency,
            Self::Delay => StepState::WaitingTime,
            Self::Resume => StepState::Paused,
        }
    }
}

impl StepOutcome {
    pub fn reason(&self) -> Option<&Reason> {
        match self {
            Self::Completed => None,
            Self::Skipped(reason) | Self::Failed(reason) | Self::Cancelled(reason) => Some(reason),
        }
    }
}

impl Run {
    /// It may be on the robot.
    pub fn is_live(&self) -> bool {
        self.status != RunStatus::Ended && !self.task.contact.is_missing()
    }
}

impl RunStatus {
    pub fn has_begun(&self) -> bool {
        matches!(self, Self::Running | Self::Paused | Self::Blocked(_))
    }
}

/// A phase as the log names it.
#[derive(Clone, Debug, PartialEq)]
pub struct PhaseName(pub &'static str, pub Option<Reason>);

impl StepPhase {
    pub fn stop_mut(&mut self) -> Option<&mut Stop> {
        match self {
            Self::Stopping { stop, .. }
            | Self::Done {
                remains: Remains::Stopping(stop) | Remains::Unconfirmed(stop), ..
            } => Some(stop),
            _ => None,
        }
    }

    /// The helpers of a preparation or of a stop.
    pub fn helpers_mut(&mut self) -> Option<&mut Vec<Helper>> {
        match self {
            Self::Preparing(preparation) | Self::Intended { preparation, .. } => {
                Some(&mut preparation.helpers)
            }
            phase => Some(&mut phase.stop_mut()?.helpers),
        }
    }

    pub fn name(&self) -> PhaseName {
        let (name, reason) = match self {
            Self::Waiting(_) => ("waiting", None),
            Self::Preparing(_) => ("preparing", None),
            Self::Intended { .. } => ("intended", None),
            Self::Blocked { reason, .. } => ("blocked", Some(reason)),
            Self::InCloud => ("in_cloud", None),
            Self::OnDevice(run) => match &run.status {
                RunStatus::Submitted | RunStatus::Queued | RunStatus::Ended => ("submitted", None),
                RunStatus::Running => ("running", None),
                RunStatus::Paused => ("paused", None),
                RunStatus::Blocked(reason) => ("blocked_on_device", Some(reason)),
                RunStatus::Unaccounted => ("unaccounted", Some(&Reason::OutcomeUnknown)),
            },
            Self::Stopping { then: AfterStop::Pause, .. } => ("stopping_for_pause", None),
            Self::Stopping {
                then: AfterStop::Cancel(reason) | AfterStop::Fail(reason), ..
            } => ("stopping", Some(reason)),
            Self::Done { remains: Remains::Stopping(_), .. } => ("ending_activity", None),
            Self::Done { remains: Remains::Unconfirmed(_), .. } => {
                ("still_stopping", Some(&Reason::StopUnconfirmed))
            }
            Self::Done { outcome, .. } => match outcome {
                StepOutcome::Completed => ("completed", None),
                StepOutcome::Skipped(reason) => ("skipped", Some(reason)),
                StepOutcome::Failed(reason) => ("failed", Some(reason)),
                StepOutcome::Cancelled(reason) => ("cancelled", Some(reason)),
            },
        };
        PhaseName(name, reason.cloned())
    }
}

impl fmt::Display for PhaseName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.1 {
            Some(reason) => write!(formatter, "{} ({})", self.0, reason.code()),
            None => formatter.write_str(self.0),
        }
    }
}
