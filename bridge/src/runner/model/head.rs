//! What a workflow has besides its steps. `docs/architecture.md` has the diagram of its states.

use serde::{Deserialize, Serialize};

use super::phase::PhaseName;
use super::{CommandKind, CommandNote, Reason, WorkflowKey};
use crate::time::{BootMs, WallMs};

const REMEMBERED_COMMANDS: usize = 32;
const REMEMBERED_PLANS: usize = 8;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Head {
    /// The cloud's id.
    pub id: String,
    pub key: WorkflowKey,
    /// The `seq` of its last event.
    pub seq: u64,
    /// That event's position in the outbox.
    pub last_event: Option<u64>,
    pub owner: Option<String>,
    pub experience_id: Option<String>,
    /// The latest ones, oldest first. Each step has its own.
    pub plan_ids: Vec<String>,
    pub commands: CommandLog,
    /// That of the latest command that had one.
    pub traceparent: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum WorkflowPhase {
    Open(Open),
    /// It stops what runs, then compensates if asked, then closes.
    Ending(Ending),
    Closed(Outcome),
}

/// A pause and a hold are independent: a paused workflow may have a failed step.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Open {
    pub paused_at: Option<BootMs>,
    pub hold: Hold,
    /// When a pause or a hold last ended. No step is overdue for the time before.
    pub released_at: BootMs,
    /// When the cloud last ended a pause, or a hold of the whole workflow.
    pub resumed_at: Option<BootMs>,
    /// Set if it must not be called completed once its steps are done: its plan was stopped and
    /// the new steps have not come into force, or it had failed and was opened again for its patrol.
    pub closes_as: Option<(Outcome, Reason)>,
}

/// Whether the workflow waits for the cloud's decision.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Hold {
    #[default]
    None,
    /// A step is blocked or has failed.
    ByStep { since: BootMs },
    /// For a reason that is no step's own. A resume or a replan ends it.
    Whole { reason: Reason, since: BootMs },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub outcome: Outcome,
    pub reason: Reason,
    pub compensate: bool,
    pub since: BootMs,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    Completed,
    Failed,
    Cancelled,
}

/// What tells a new command from a repeat, or from one that a newer command overtook.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CommandLog {
    /// Of the latest control commands, oldest first.
    pub digests: Vec<u64>,
    pub newest_plan: Option<WallMs>,
    pub newest_replan: Option<WallMs>,
    pub newest_pause_or_resume: Option<WallMs>,
    pub newest_speaker_update: Option<WallMs>,
}

impl Head {
    pub fn add_plan_id(&mut self, id: &String) {
        if !self.plan_ids.contains(id) {
            self.plan_ids.push(id.clone());
        }
        self.plan_ids.drain(..self.plan_ids.len().saturating_sub(REMEMBERED_PLANS));
    }
}

impl Hold {
    pub fn since(&self) -> Option<BootMs> {
        match self {
            Self::None => None,
            Self::ByStep { since } | Self::Whole { since, .. } => Some(*since),
        }
    }

    pub fn reason(&self) -> Option<&Reason> {
        match self {
            Self::Whole { reason, .. } => Some(reason),
            Self::None | Self::ByStep { .. } => None,
        }
    }
}

impl Open {
    /// The cloud has decided. A step that is still blocked goes on holding the workflow.
    pub fn release(&mut self, now: BootMs) {
        if let Hold::Whole { since, .. } = self.hold {
            self.hold = Hold::ByStep { since };
        }
        self.released_at = now;
    }
}

impl WorkflowPhase {
    pub fn name(&self) -> PhaseName {
        match self {
            Self::Open(open) => match (&open.hold, open.paused_at) {
                (Hold::None, None) => PhaseName("running", None),
                (Hold::None, Some(_)) => PhaseName("paused", None),
                (hold, None) => PhaseName("held", hold.reason().cloned()),
                (hold, Some(_)) => PhaseName("paused_and_held", hold.reason().cloned()),
            },
            Self::Ending(ending) => PhaseName("ending", Some(ending.reason.clone())),
            Self::Closed(Outcome::Completed) => PhaseName("completed", None),
            Self::Closed(Outcome::Failed) => PhaseName("failed", None),
            Self::Closed(Outcome::Cancelled) => PhaseName("cancelled", None),
        }
    }
}

impl CommandLog {
    pub fn has(&self, note: &CommandNote) -> bool {
        note.digest.is_some_and(|digest| self.digests.contains(&digest))
    }

    /// The stamp that a command of this kind must not be older than.
    pub fn newest(&self, kind: CommandKind) -> Option<WallMs> {
        match kind {
            CommandKind::Cancel => None,
            CommandKind::Pause | CommandKind::Resume => self.newest_pause_or_resume,
            CommandKind::SpeakerUpdate => self.newest_speaker_update,
        }
    }

    pub fn add(&mut self, note: &CommandNote) {
        if !self.has(note) {
            self.digests.extend(note.digest);
        }
        if self.digests.len() > REMEMBERED_COMMANDS {
            self.digests.remove(0);
        }
        let newest = self.newest(note.kind).max(note.issued_at);
        match note.kind {
            CommandKind::Cancel => {}
            CommandKind::Pause | CommandKind::Resume => self.newest_pause_or_resume = newest,
            CommandKind::SpeakerUpdate => self.newest_speaker_update = newest,
        }
    }
}
