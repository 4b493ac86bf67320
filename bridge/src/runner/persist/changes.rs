//! A change that waits for its commit, to its record and back.

use super::capabilities::{Capabilities, Source};
use super::records::{
    AdditionKindRecord, AdditionRecord, ChangeRecord, CommandKindRecord, EditRecord, HaltRecord,
    NoteRecord,
};
use super::steps;
use crate::runner::model::{
    Addition, AdditionKind, BodyCommand, Change, CommandKind, CommandNote, EarlyPause, Edit, Halt,
    Reason, StepId, WorkflowKey, WorkflowName,
};
use crate::store::StoreError;
use crate::time::{BootMs, WallMs};

pub fn to_record(change: &Change, capabilities: &mut Capabilities) -> ChangeRecord {
    match change {
        Change::Edit(name, edit) => ChangeRecord::Edit {
            id: name.id.clone(),
            key: name.key.0.clone(),
            edit: edit_to_record(edit, capabilities),
        },
        Change::SafetyStop { halt, speaker, came_with } => ChangeRecord::SafetyStop {
            halt: halt_to_record(halt.clone()),
            speaker: steps::speaker_to_record(speaker),
            came_with: came_with.clone().map(|key| key.0),
        },
        Change::OtherAppsStop { halt, asked_before } => ChangeRecord::OtherAppsStop {
            halt: halt_to_record(halt.clone()),
            asked_before: asked_before.map(|at| at.0),
        },
        Change::NoteEarlyPause(EarlyPause { workflow_id, issued_at }) => {
            ChangeRecord::NoteEarlyPause {
                workflow_id: workflow_id.clone(),
                issued_at: issued_at.0,
            }
        }
        Change::StopButton { asked_before } => {
            ChangeRecord::StopButton { asked_before: asked_before.map(|at| at.0) }
        }
        Change::TakeBody(key) => ChangeRecord::TakeBody(key.0.clone()),
        Change::NoteBodyCommand(BodyCommand { issued_at, came_at }) => {
            ChangeRecord::NoteBodyCommand { issued_at: issued_at.0, came_at: came_at.0 }
        }
    }
}

pub fn from_record(record: ChangeRecord, source: Source<'_>) -> Result<Change, StoreError> {
    Ok(match record {
        ChangeRecord::Edit { id, key, edit } => Change::Edit(
            WorkflowName { id, key: WorkflowKey(key) },
            edit_from_record(edit, source)?,
        ),
        ChangeRecord::SafetyStop { halt, speaker, came_with } => Change::SafetyStop {
            halt: halt_from_record(halt),
            speaker: steps::speaker_from_record(speaker),
            came_with: came_with.map(WorkflowKey),
        },
        ChangeRecord::OtherAppsStop { halt, asked_before } => Change::OtherAppsStop {
            halt: halt_from_record(halt),
            asked_before: asked_before.map(BootMs),
        },
        ChangeRecord::NoteEarlyPause { workflow_id, issued_at } => {
            Change::NoteEarlyPause(EarlyPause { workflow_id, issued_at: WallMs(issued_at) })
        }
        ChangeRecord::StopButton { asked_before } => {
            Change::StopButton { asked_before: asked_before.map(BootMs) }
        }
        ChangeRecord::TakeBody(key) => Change::TakeBody(WorkflowKey(key)),
        ChangeRecord::NoteBodyCommand { issued_at, came_at } => {
            Change::NoteBodyCommand(BodyCommand {
                issued_at: WallMs(issued_at),
                came_at: BootMs(came_at),
            })
        }
    })
}

fn halt_to_record(Halt { ended, interrupted }: Halt) -> HaltRecord {
    HaltRecord { ended, interrupted }
}

fn halt_from_record(HaltRecord { ended, interrupted }: HaltRecord) -> Halt {
    Halt { ended, interrupted }
}

fn edit_to_record(edit: &Edit, capabilities: &mut Capabilities) -> EditRecord {
    match edit {
        Edit::Add(addition) => EditRecord::Add(addition_to_record(addition, capabilities)),
        Edit::Retire { steps, first_new } => EditRecord::Retire {
            steps: steps.iter().map(|id| id.0).collect(),
            first_new: first_new.0,
        },
        Edit::Cancel { reason, compensate } => {
            EditRecord::Cancel { reason: reason.code(), compensate: *compensate }
        }
        Edit::CloseId => EditRecord::CloseId,
        Edit::Trace(traceparent) => EditRecord::Trace(traceparent.clone()),
        Edit::Pause { at, note } => EditRecord::Pause { at: at.0, note: note_to_record(note) },
        Edit::Resume { at } => EditRecord::Resume { at: at.0 },
        Edit::SetSpeaker { speaker, note } => EditRecord::SetSpeaker {
            speaker: steps::speaker_to_record(speaker),
            note: note_to_record(note),
        },
        Edit::NoteCommand(note) => EditRecord::NoteCommand(note_to_record(note)),
    }
}

fn edit_from_record(record: EditRecord, source: Source<'_>) -> Result<Edit, StoreError> {
    Ok(match record {
        EditRecord::Add(addition) => Edit::Add(Box::new(addition_from_record(addition, source)?)),
        EditRecord::Retire { steps, first_new } => Edit::Retire {
            steps: steps.into_iter().map(StepId).collect(),
            first_new: StepId(first_new),
        },
        EditRecord::Cancel { reason, compensate } => {
            Edit::Cancel { reason: Reason::from_own_code(reason), compensate }
        }
        EditRecord::CloseId => Edit::CloseId,
        EditRecord::Trace(traceparent) => Edit::Trace(traceparent),
        EditRecord::Pause { at, note } => {
            Edit::Pause { at: BootMs(at), note: note_from_record(note) }
        }
        EditRecord::Resume { at } => Edit::Resume { at: BootMs(at) },
        EditRecord::SetSpeaker { speaker, note } => Edit::SetSpeaker {
            speaker: steps::speaker_from_record(speaker),
            note: note_from_record(note),
        },
        EditRecord::NoteCommand(note) => Edit::NoteCommand(note_from_record(note)),
    })
}

fn addition_to_record(addition: &Addition, capabilities: &mut Capabilities) -> AdditionRecord {
    let steps =
        addition.steps.iter().map(|(id, step)| (id.0, steps::to_record(step, capabilities)));
    AdditionRecord {
        kind: match addition.kind {
            AdditionKind::Stops => AdditionKindRecord::Stops,
            AdditionKind::Steps => AdditionKindRecord::Steps,
            AdditionKind::Replan => AdditionKindRecord::Replan,
            AdditionKind::NoSteps => AdditionKindRecord::NoSteps,
        },
        at: addition.at.0,
        steps: steps.collect(),
        results: addition.results.iter().map(|(id, result)| (id.0, result.clone())).collect(),
        retired_compensation: addition.retired_compensation.iter().map(|id| id.0).collect(),
        owner: addition.owner.clone(),
        plan_id: addition.plan_id.clone(),
        issued_at: addition.issued_at.map(|at| at.0),
    }
}

fn addition_from_record(
    record: AdditionRecord,
    source: Source<'_>,
) -> Result<Addition, StoreError> {
    // A step may wait for a stop of its own message, which took its place at once and is not here.
    let restore = |(id, step)| Ok((StepId(id), steps::from_record(step, usize::MAX, source)?));
    Ok(Addition {
        kind: match record.kind {
            AdditionKindRecord::Stops => AdditionKind::Stops,
            AdditionKindRecord::Steps => AdditionKind::Steps,
            AdditionKindRecord::Replan => AdditionKind::Replan,
            AdditionKindRecord::NoSteps => AdditionKind::NoSteps,
        },
        at: BootMs(record.at),
        steps: record.steps.into_iter().map(restore).collect::<Result<_, StoreError>>()?,
        results: record.results.into_iter().map(|(id, result)| (StepId(id), result)).collect(),
        retired_compensation: record.retired_compensation.into_iter().map(StepId).collect(),
        owner: record.owner,
        plan_id: record.plan_id,
        issued_at: record.issued_at.map(WallMs),
    })
}

fn note_to_record(note: &CommandNote) -> NoteRecord {
    let kind = match note.kind {
        CommandKind::Cancel => CommandKindRecord::Cancel,
        CommandKind::Pause => CommandKindRecord::Pause,
        CommandKind::Resume => CommandKindRecord::Resume,
        CommandKind::SpeakerUpdate => CommandKindRecord::SpeakerUpdate,
    };
    NoteRecord { kind, digest: note.digest, issued_at: note.issued_at.map(|at| at.0) }
}

fn note_from_record(record: NoteRecord) -> CommandNote {
    let kind = match record.kind {
        CommandKindRecord::Cancel => CommandKind::Cancel,
        CommandKindRecord::Pause => CommandKind::Pause,
        CommandKindRecord::Resume => CommandKind::Resume,
        CommandKindRecord::SpeakerUpdate => CommandKind::SpeakerUpdate,
    };
    CommandNote { kind, digest: record.digest, issued_at: record.issued_at.map(WallMs) }
}
