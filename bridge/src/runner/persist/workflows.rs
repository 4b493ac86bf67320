//! A workflow, to its records and back. It has a record for its head and two for each step, so that
//! a commit does not grow with its workflow. When it finishes, only the head moves.

use std::sync::Arc;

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
const STEPS: u8 = b't';
const HEAD: u8 = 0;
const SPEC: u8 = 1;
const PROGRESS: u8 = 2;

fn record_key(kind: u8, workflow: &str, place: usize, part: u8) -> Key {
    [&[kind], workflow.as_bytes(), &[0], &(place as u16).to_be_bytes(), &[part]].concat()
}

fn head_key(workflow: &Workflow) -> Key {
    record_key(LIVE, &workflow.head().key.0, 0, HEAD)
}

/// Format 1 kept a live workflow's steps behind its head. Those keys are added to `obsolete`.
pub fn load_live(
    storage: &dyn Storage,
    source: Source<'_>,
    obsolete: &mut Vec<Key>,
) -> Result<Vec<Workflow>, StoreError> {
    let mut found: Vec<WorkflowRecord> = Vec::new();
    let mut records = storage.scan(&[LIVE], &[LIVE + 1], usize::MAX)?.into_iter();
    while let Some((key, value)) = records.next() {
        if key.last() == Some(&HEAD) {
            found.push(WorkflowRecord { head: decode(&value)?, steps: Vec::new() });
            continue;
        }
        let (workflow, (next_key, progress)) =
            found.last_mut().zip(records.next()).ok_or_else(incomplete)?;
        let expected = |part| record_key(LIVE, &workflow.head.key, workflow.steps.len(), part);
        if key != expected(SPEC) || next_key != expected(PROGRESS) {
            return Err(incomplete());
        }
        workflow
            .steps
            .push(Some(StepRecord { spec: decode(&value)?, progress: decode(&progress)? }));
        obsolete.extend([key, next_key]);
    }
    found.into_iter().map(|record| restore(record, source, |key| storage.get(key))).collect()
}

fn incomplete() -> StoreError {
    damaged("a workflow lacks one of its records")
}

/// Reads the steps that belong to a head.
pub fn restore(
    mut record: WorkflowRecord,
    source: Source<'_>,
    mut get: impl FnMut(&[u8]) -> Result<Option<Arc<[u8]>>, StoreError>,
) -> Result<Workflow, StoreError> {
    let is_format_1 = !record.steps.is_empty();
    for place in 0..record.head.places {
        let [spec, progress] =
            [SPEC, PROGRESS].map(|part| get(&record_key(STEPS, &record.head.key, place, part)));
        record.steps.push(match (spec?, progress?) {
            (Some(spec), Some(progress)) => {
                Some(StepRecord { spec: decode(&spec)?, progress: decode(&progress)? })
            }
            (None, None) => None,
            _ => return Err(incomplete()),
        });
    }
    let mut workflow = from_record(record, source)?;
    if is_format_1 {
        // From now on its steps keep the capabilities that they have today.
        workflow.mark_all_unsaved();
    }
    Ok(workflow)
}

pub fn save_live(
    workflow: &mut Workflow,
    capabilities: &mut Capabilities,
    writes: &mut WriteBuffer,
) {
    let unsaved = workflow.take_unsaved();
    let key = |id: StepId, part| record_key(STEPS, &workflow.head().key.0, id.0, part);
    if unsaved.head {
        writes.put(head_key(workflow), encode(&head_to_record(workflow)));
    }
    for id in unsaved.specs {
        writes.put(key(id, SPEC), encode(&specs::to_record(&workflow[id].spec, capabilities)));
    }
    for id in unsaved.steps {
        writes.put(key(id, PROGRESS), encode(&steps::progress_to_record(&workflow[id])));
    }
}

/// Keeps what a repeat or an extension needs: parameters, spoken text among them, are dropped.
/// The head is the caller's to store.
pub fn save_finished(
    workflow: &Workflow,
    capabilities: &mut Capabilities,
    writes: &mut WriteBuffer,
) -> HeadRecord {
    writes.delete(head_key(workflow));
    let unsaved = workflow.unsaved();
    for (id, step) in workflow.steps() {
        let key = |part| record_key(STEPS, &workflow.head().key.0, id.0, part);
        let has_words =
            step.spec.purpose.is_some() || step.spec.ops().any(|op| !op.params.is_empty());
        if unsaved.specs.contains(&id) || (step.is_done() && has_words) {
            let mut spec = specs::to_record(&step.spec, capabilities);
            if step.is_done() {
                spec.ops_mut().into_iter().for_each(|op| op.params.clear());
                spec.purpose = None;
            }
            writes.put(key(SPEC), encode(&spec));
        }
        if unsaved.steps.contains(&id) {
            writes.put(key(PROGRESS), encode(&steps::progress_to_record(step)));
        }
    }
    head_to_record(workflow)
}

pub fn delete_steps(head: &HeadRecord, writes: &mut WriteBuffer) {
    for place in 0..head.places {
        for part in [SPEC, PROGRESS] {
            writes.delete(record_key(STEPS, &head.key, place, part));
        }
    }
}

fn from_record(record: WorkflowRecord, source: Source<'_>) -> Result<Workflow, StoreError> {
    let places = record.steps.len();
    let restore = |step: Option<StepRecord>| {
        step.map(|step| steps::from_record(step, places, source)).transpose()
    };
    let steps = record.steps.into_iter().map(restore).collect::<Result<_, _>>()?;
    let (head, phase) = head_from_record(record.head);
    Ok(Workflow::from_store(head, phase, steps))
}

pub fn head_to_record(workflow: &Workflow) -> HeadRecord {
    let Head { id, key, seq, last_event, owner, experience_id, plan_ids, commands, traceparent } =
        workflow.head().clone();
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
        last_event,
        places: workflow.places().len(),
        phase,
        owner,
        experience_id,
        traceparent,
        plan_ids,
        paused_at: open.paused_at.map(|at| at.0),
        hold: open.hold.reason().map(Reason::code),
        hold_is_quoted: open.hold.reason().is_some_and(Reason::is_quoted_namesake),
        held_at: open.hold.since().map(|at| at.0),
        released_at: open.released_at.0,
        resumed_at: open.resumed_at.map(|at| at.0),
        closes_as: open.closes_as.map(|(closes_as, reason)| (outcome(closes_as), reason.code())),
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
            closes_as: record
                .closes_as
                .map(|(outcome, code)| (restored(outcome), Reason::from_own_code(code))),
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
    let HeadRecord {
        id, key, seq, last_event, owner, experience_id, plan_ids, traceparent, ..
    } = record;
    (
        Head {
            id,
            key: WorkflowKey(key),
            seq,
            last_event,
            owner,
            experience_id,
            traceparent,
            plan_ids,
            commands,
        },
        phase,
    )
}
