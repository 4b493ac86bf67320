//! What a command does to the workflows, as data. It is decided first and applied later, and it is
//! never undone.

use serde::{Deserialize, Serialize};

use super::{BodyCommand, EarlyPause, Reason, Step, StepId, WorkflowKey};
use crate::admission::Speaker;
use crate::catalog::Capability;
use crate::json_text::JsonText;
use crate::time::{BootMs, WallMs};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Change {
    /// Changes one workflow. New steps and a cancel make it, if it does not exist.
    Edit(WorkflowName, Edit),
    /// Ends the plans that rest on what a safety stop stops.
    SafetyStop {
        halt: Halt,
        speaker: Speaker,
        /// The workflow that the stop's message adds other steps to. It stays open for them.
        came_with: Option<WorkflowKey>,
    },
    /// The same, for a stop that another app made.
    OtherAppsStop {
        halt: Halt,
        asked_before: Option<BootMs>,
    },
    /// The robot's own button. A press that was seen late concerns only what was asked before it.
    StopButton {
        asked_before: Option<BootMs>,
    },
    /// Replaces every workflow that stands between this one and the body.
    TakeBody(WorkflowKey),
    NoteBodyCommand(BodyCommand),
    NoteEarlyPause(EarlyPause),
}

/// The activities that a stop concerns.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Halt {
    pub ended: Vec<String>,
    /// It only halts their motion.
    pub interrupted: Vec<String>,
}

impl Halt {
    pub fn by<'a>(capabilities: impl IntoIterator<Item = &'a Capability>) -> Self {
        let mut halt = Self::default();
        for capability in capabilities {
            halt.ended.extend(capability.stops.clone());
            halt.interrupted.extend(capability.interrupts.iter().cloned());
        }
        halt
    }

    pub fn covers(&self, activity: &String) -> bool {
        self.ended.contains(activity) || self.interrupted.contains(activity)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WorkflowName {
    pub id: String,
    pub key: WorkflowKey,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Edit {
    Add(Box<Addition>),
    /// The stopping half of a replan: these steps leave the plan, and all before `first_new` stop.
    Retire {
        steps: Vec<StepId>,
        first_new: StepId,
    },
    Cancel {
        reason: Reason,
        compensate: bool,
    },
    /// Closes the id of a completed workflow that has nothing to stop.
    CloseId,
    /// It has its own note, since it does not count while the workflow is closed.
    Pause {
        at: BootMs,
        note: CommandNote,
    },
    Resume {
        at: BootMs,
    },
    SetSpeaker {
        speaker: Speaker,
        note: CommandNote,
    },
    NoteCommand(CommandNote),
    /// The `traceparent` of the workflow's events from now on.
    Trace(String),
}

/// Steps and results that join a workflow.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Addition {
    pub kind: AdditionKind,
    pub at: BootMs,
    pub steps: Vec<(StepId, Step)>,
    /// For steps that the workflow has already.
    pub results: Vec<(StepId, JsonText)>,
    pub retired_compensation: Vec<StepId>,
    pub owner: Option<String>,
    pub plan_id: Option<String>,
    pub issued_at: Option<WallMs>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum AdditionKind {
    Stops,
    Steps,
    Replan,
    /// Only results or compensation, so a finished workflow has nothing to run.
    NoSteps,
}

/// What is remembered of a control command.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct CommandNote {
    pub kind: CommandKind,
    /// Absent for a command with neither an id nor a time.
    pub digest: Option<u64>,
    pub issued_at: Option<WallMs>,
}

/// Stored digests include these numbers, so they never change.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum CommandKind {
    Cancel = 0,
    Pause = 1,
    Resume = 2,
    SpeakerUpdate = 3,
}

impl Addition {
    /// With these steps, and nothing else.
    pub fn of(kind: AdditionKind, steps: Vec<(StepId, Step)>, at: BootMs) -> Box<Self> {
        Box::new(Self {
            kind,
            at,
            steps,
            results: Vec::new(),
            retired_compensation: Vec::new(),
            owner: None,
            plan_id: None,
            issued_at: None,
        })
    }
}

impl CommandKind {
    pub fn is_stop(self) -> bool {
        matches!(self, Self::Cancel | Self::Pause)
    }
}

impl Change {
    /// The one workflow that it is about, if it is about one.
    pub fn workflow(&self) -> Option<&WorkflowName> {
        match self {
            Self::Edit(name, _) => Some(name),
            _ => None,
        }
    }
}
