//! A workflow, to its records and back. A live one has a record for its head and two for each
//! step, so that a commit does not grow with its workflow.

use super::capabilities::{Capabilities, Source};
use super::records::{
    HeadRecord, IssuedRecord, OutcomeRecord, PhaseRecord, StepRecord, WorkflowRecord,
};
use super::{damaged, decode, encode, specs, steps};
use crate::runner::environment::WriteBuffer;
use crate::runner::model::{
    CommandLog, Ending, Head, Hold, Open, Outcome, Reason, StepId, Workflow, WorkflowKey,
    WorkflowPhase,
};
use crate::store::{Key, Storage, StoreError};
use crate::time::{BootMs, WallMs};

const LIVE: u8 = b'w';
const HEAD: u8 = 0;
const SPEC: u8 = 1;
const PROGRESS: u8 = 2;

/// Sorts a workflow's head first, then each step's spec and progress.
fn live_key(workflow: &str, step: StepId, part: u8) -> Key {
    [&[LIVE], workflow.as_bytes(), &[0], &(step.0 as u16).to_be_bytes(), &[part]].concat()
}

pub fn load_live(storage: &dyn Storage, source: Source<'_>) -> Result<Vec<Workflow>, StoreError> {
    let misplaced = || damaged("a workflow lacks one of its records");
    let mut found: Vec<WorkflowRecord> = Vec::new();
    let mut records = storage.scan(&[LIVE], &[LIVE + 1], usize::MAX)?.into_iter();
    while let Some((key, value)) = records.next() {
        let &[high, low, part] = key.last_chunk().ok_or_else(misplaced)?;
        if part == HEAD {
            found.push(WorkflowRecord { head: decode(&value)?, steps: Vec::new() });
            continue;
        }
        let id = StepId(u16::from_be_bytes([high, low]).into());
        let (workflow, (next_key, progress)) =
            found.last_mut().zip(records.next()).ok_or_else(misplaced)?;
        let owner = &workflow.head.key;
        if key != live_key(owner, id, SPEC) || next_key != live_key(owner, id, PROGRESS) {
            return Err(misplaced());
        }
        workflow.steps.resize_with(id.0, || None);
        workflow
            .steps
            .push(Some(StepRecord { spec: decode(&value)?, progress: decode(&progress)? }));
    }
    let restore = |mut record: WorkflowRecord| {
        let mut ops = record.steps.iter_mut().flatten().flat_map(|step| step.spec.ops_mut());
        let is_format_1 = ops.any(|op| op.version.is_none());
        let mut workflow = from_record(record, source)?;
        if is_format_1 {
            // From now on its steps keep the capabilities that they have today.
            workflow.mark_all_unsaved();
        }
        Ok(workflow)
    };
    found.into_iter().map(restore).collect()
}

pub fn save_live(
    workflow: &mut Workflow,
    capabilities: &mut Capabilities,
    writes: &mut WriteBuffer,
) {
    let unsaved = workflow.take_unsaved();
    let key = |id, part| live_key(&workflow.head().key.0, id, part);
    if unsaved.head {
        writes.put(key(StepId(0), HEAD), encode(&head_to_record(workflow)));
    }
    for id in unsaved.specs {
        writes.put(key(id, SPEC), encode(&specs::to_record(&workflow[id].spec, capabilities)));
    }
    for id in unsaved.steps {
        writes.put(key(id, PROGRESS), encode(&steps::progress_to_record(&workflow[id])));
    }
}

pub fn delete_live(workflow: &Workflow, writes: &mut WriteBuffer) {
    let key = |id, part| live_key(&workflow.head().key.0, id, part);
    writes.delete(key(StepId(0), HEAD));
    for (id, _) in workflow.steps() {
        writes.delete(key(id, SPEC));
        writes.delete(key(id, PROGRESS));
    }
}

pub fn to_record(workflow: &Workflow, capabilities: &mut Capabilities) -> WorkflowRecord {
    let places = workflow.places().iter();
    let steps = places.map(|step| Some(steps::to_record(step.as_ref()?, capabilities))).collect();
    WorkflowRecord { head: head_to_record(workflow), steps }
}

pub fn from_record(record: WorkflowRecord, source: Source<'_>) -> Result<Workflow, StoreError> {
    let places = record.steps.len();
    let restore = |step: Option<StepRecord>| {
        step.map(|step| steps::from_record(step, places, source)).transpose()
    };
    let steps = record.steps.into_iter().map(restore).collect::<Result<_, _>>()?;
    let (head, phase) = head_from_record(record.head);
    Ok(Workflow::from_store(head, phase, steps))
}

fn head_to_record(workflow: &Workflow) -> HeadRecord {
    let Head { id, key, seq, owner, experience_id, plan_ids, commands } = workflow.head().clone();
    let outcome = |outcome| match outcome {
        Outcome::Completed => OutcomeRecord::Completed,
        Outcome::Failed => OutcomeRecord::Failed,
        Outcome::Cancelled => OutcomeRecord::Cancelled,
    };
    let phase = match workflow.phase() {
        WorkflowPhase::Open(_) => PhaseRecord::Open,
        WorkflowPhase::Ending(ending) => PhaseRecord::Ending {
            outcome: outcome(ending.outcome),
            reason: ending.reason.code(),
            compensate: ending.compensate,
            since: ending.since.0,
        },
        WorkflowPhase::Closed(closed) => PhaseRecord::Closed(outcome(*closed)),
    };
    let open = workflow.open().cloned().unwrap_or_default();
    HeadRecord {
        id,
        key: key.0,
        seq,
        phase,
        owner,
        experience_id,
        plan_ids,
        paused_at: open.paused_at.map(|at| at.0),
        hold: open.hold.reason().map(Reason::code),
        hold_is_quoted: open.hold.reason().is_some_and(Reason::is_quoted_namesake),
        held_at: open.hold.since().map(|at| at.0),
        released_at: open.released_at.0,
        resumed_at: open.resumed_at.map(|at| at.0),
        is_cut_short: open.is_cut_short,
        issued: IssuedRecord {
            plan: commands.newest_plan.map(|at| at.0),
            replan: commands.newest_replan.map(|at| at.0),
            pause_or_resume: commands.newest_pause_or_resume.map(|at| at.0),
            speaker: commands.newest_speaker_update.map(|at| at.0),
        },
        commands: commands.digests,
    }
}

fn head_from_record(record: HeadRecord) -> (Head, WorkflowPhase) {
    let restored = |outcome| match outcome {
        OutcomeRecord::Completed => Outcome::Completed,
        OutcomeRecord::Failed => Outcome::Failed,
        OutcomeRecord::Cancelled => Outcome::Cancelled,
    };
    let hold = match (record.hold, record.held_at.map(BootMs)) {
        (Some(code), since) => Hold::Whole {
            reason: Reason::restored(code, record.hold_is_quoted),
            since: since.unwrap_or_default(),
        },
        (None, Some(since)) => Hold::ByStep { since },
        (None, None) => Hold::None,
    };
    let phase = match record.phase {
        PhaseRecord::Open => WorkflowPhase::Open(Open {
            paused_at: record.paused_at.map(BootMs),
            hold,
            released_at: BootMs(record.released_at),
            resumed_at: record.resumed_at.map(BootMs),
            is_cut_short: record.is_cut_short,
        }),
        PhaseRecord::Ending { outcome, reason, compensate, since } => {
            WorkflowPhase::Ending(Ending {
                outcome: restored(outcome),
                reason: Reason::from_own_code(reason),
                compensate,
                since: BootMs(since),
            })
        }
        PhaseRecord::Closed(outcome) => WorkflowPhase::Closed(restored(outcome)),
    };
    let commands = CommandLog {
        digests: record.commands,
        newest_plan: record.issued.plan.map(WallMs),
        newest_replan: record.issued.replan.map(WallMs),
        newest_pause_or_resume: record.issued.pause_or_resume.map(WallMs),
        newest_speaker_update: record.issued.speaker.map(WallMs),
    };
    let HeadRecord { id, key, seq, owner, experience_id, plan_ids, .. } = record;
    (Head { id, key: WorkflowKey(key), seq, owner, experience_id, plan_ids, commands }, phase)
}
