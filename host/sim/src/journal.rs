//! What the robot really did, whatever it reported.

use std::{fmt, sync::Arc};

use serde::Serialize;
use serde_json::{Value, json};

use crate::{Activity, Happening, TaskRef, TaskState};

/// In JSON: `{"at_ms": 6000, "did": "arrived", "at": "거실", "task": {…}}`.
#[derive(Clone, Debug, Serialize)]
pub struct Entry {
    pub at_ms: u64,
    #[serde(flatten)]
    pub deed: Deed,
}

/// For a deed of the body, `task` is the task that began the activity, even if it has ended.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "did", rename_all = "snake_case")]
pub enum Deed {
    /// A new task was accepted.
    Submitted {
        task: Arc<TaskRef>,
        params: Value,
        run_at_ms: Option<u64>,
    },
    Started {
        task: Arc<TaskRef>,
    },
    CancelRequested {
        task: Arc<TaskRef>,
    },
    Ended {
        task: Arc<TaskRef>,
        state: TaskState,
        reason_code: Option<String>,
    },
    ActivityBegan {
        activity: Activity,
        task: Arc<TaskRef>,
    },
    ActivityPaused {
        activity: Activity,
        task: Arc<TaskRef>,
    },
    ActivityResumed {
        activity: Activity,
        task: Arc<TaskRef>,
    },
    ActivityEnded {
        activity: Activity,
        cause: Cause,
        task: Arc<TaskRef>,
    },
    /// The wheels began to turn. Every motion starts with this; a turn or a nudge has no `to`.
    Departed {
        to: Option<String>,
        task: Arc<TaskRef>,
    },
    Arrived {
        at: String,
        task: Arc<TaskRef>,
    },
    /// The wheels stopped anywhere but at a destination.
    Halted {
        at: String,
        task: Arc<TaskRef>,
    },
    Purifying {
        room: String,
        task: Arc<TaskRef>,
    },
    /// A setting, `speech`, `eyes`, `screen`, `llm_status` or `schedules`.
    Changed {
        what: String,
        to: Value,
    },
    Happened {
        happening: Happening,
    },
}

/// Why an activity ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Finished,
    /// By a stop method.
    Stopped,
    Cancelled,
    Failed,
    /// Another task took the body while this still had it.
    Displaced,
    StopButton,
    Restart,
}

/// The name that a plain enum has in JSON.
fn word(value: impl Serialize) -> String {
    json!(value).as_str().unwrap_or_default().to_owned()
}

impl fmt::Display for TaskRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ids = [&self.owner.cloud_workflow_id, &self.owner.cloud_step_id, &self.step_id];
        let ids: Vec<&str> = ids.into_iter().flatten().map(String::as_str).collect();
        let owner = if ids.is_empty() { "another app".to_owned() } else { ids.join("/") };
        write!(f, "{} for {}", self.method, owner.escape_debug())
    }
}

/// One line, which begins with the deed's JSON name.
impl fmt::Display for Deed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Submitted { task, params, .. } => write!(f, "submitted {task} {params}"),
            Self::Started { task } => write!(f, "started {task}"),
            Self::CancelRequested { task } => write!(f, "cancel_requested {task}"),
            Self::Ended { task, state, reason_code } => {
                write!(f, "ended {task} {}", word(state))?;
                reason_code.iter().try_for_each(|code| write!(f, " {}", code.escape_debug()))
            }
            Self::ActivityBegan { activity, .. } => write!(f, "activity_began {}", word(activity)),
            Self::ActivityPaused { activity, .. } => {
                write!(f, "activity_paused {}", word(activity))
            }
            Self::ActivityResumed { activity, .. } => {
                write!(f, "activity_resumed {}", word(activity))
            }
            Self::ActivityEnded { activity, cause, .. } => {
                write!(f, "activity_ended {} {}", word(activity), word(cause))
            }
            Self::Departed { to: Some(to), .. } => write!(f, "departed for {}", to.escape_debug()),
            Self::Departed { to: None, .. } => write!(f, "departed on the spot"),
            Self::Arrived { at, .. } => write!(f, "arrived at {}", at.escape_debug()),
            Self::Halted { at, .. } => write!(f, "halted in {}", at.escape_debug()),
            Self::Purifying { room, .. } => write!(f, "purifying {}", room.escape_debug()),
            Self::Changed { what, to } => write!(f, "changed {what} to {to}"),
            Self::Happened { happening } => write!(f, "happened {}", json!(happening)),
        }
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:>9.3} s  {}", self.at_ms as f64 / 1000.0, self.deed)
    }
}
