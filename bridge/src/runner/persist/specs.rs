//! A step's spec, to its record and back.

use super::capabilities::{Capabilities, Source};
use super::damaged;
use super::records::{ConditionRecord, LinkRecord, NativeRecord, OpRecord, SpecRecord, WorkRecord};
use crate::admission::{Link, NativeOp, Op, StepSpec, Work};
use crate::context::Predicate;
use crate::store::StoreError;
use crate::time::WallMs;

pub fn to_record(spec: &StepSpec, capabilities: &mut Capabilities) -> SpecRecord {
    let mut op = |op: &Op| OpRecord {
        capability: op.capability.name.clone(),
        version: Some(capabilities.version_of(&op.capability)),
        params: op.params.clone(),
        inputs: op.inputs.clone(),
    };
    let work = match &spec.work {
        Work::Task(task) => WorkRecord::Task(op(task)),
        Work::Native(natives) => {
            let record = |native: &NativeOp| NativeRecord {
                op: op(&native.op),
                id: native.id.clone(),
                links: links_to_records(&native.links),
                delay_ms: native.delay_ms,
                step_completed: native.step_completed.clone(),
            };
            WorkRecord::Native(natives.iter().map(record).collect())
        }
        Work::Cloud => WorkRecord::Cloud,
        Work::Wait => WorkRecord::Wait,
    };
    SpecRecord {
        id: spec.id.clone(),
        digest: spec.digest,
        work,
        links: links_to_records(&spec.links),
        delay_ms: spec.delay_ms,
        wait_policy: spec.wait_policy,
        condition: spec.condition.clone().map(condition_to_record),
        optional: spec.optional,
        run_at_ms: spec.run_at.map(|run_at| run_at.0),
        timeout_ms: spec.timeout_ms,
        is_compensation: spec.is_compensation,
        purpose: spec.purpose.clone(),
        plan_id: spec.plan_id.clone(),
        experience_id: spec.experience_id.clone(),
    }
}

/// The step's workflow has this many `places`.
pub fn from_record(
    record: SpecRecord,
    places: usize,
    source: Source<'_>,
) -> Result<StepSpec, StoreError> {
    let op = |op: OpRecord| -> Result<Op, StoreError> {
        Ok(Op { capability: source.find(&op)?, params: op.params, inputs: op.inputs })
    };
    let work = match record.work {
        WorkRecord::Task(task) => Work::Task(op(task)?),
        WorkRecord::Native(records) => {
            let places = records.len();
            let native = |native: NativeRecord| {
                Ok(NativeOp {
                    op: op(native.op)?,
                    id: native.id,
                    links: links_from_records(native.links, places)?,
                    delay_ms: native.delay_ms,
                    step_completed: native.step_completed,
                })
            };
            Work::Native(records.into_iter().map(native).collect::<Result<_, StoreError>>()?)
        }
        WorkRecord::Cloud => Work::Cloud,
        WorkRecord::Wait => Work::Wait,
    };
    Ok(StepSpec {
        id: record.id,
        digest: record.digest,
        work,
        links: links_from_records(record.links, places)?,
        delay_ms: record.delay_ms,
        wait_policy: record.wait_policy,
        condition: record.condition.map(condition_from_record),
        optional: record.optional,
        run_at: record.run_at_ms.map(WallMs),
        timeout_ms: record.timeout_ms,
        is_compensation: record.is_compensation,
        purpose: record.purpose,
        plan_id: record.plan_id,
        experience_id: record.experience_id,
    })
}

impl SpecRecord {
    pub fn ops_mut(&mut self) -> Vec<&mut OpRecord> {
        match &mut self.work {
            WorkRecord::Task(op) => vec![op],
            WorkRecord::Native(natives) => {
                natives.iter_mut().map(|native| &mut native.op).collect()
            }
            WorkRecord::Cloud | WorkRecord::Wait => Vec::new(),
        }
    }
}

fn links_to_records(links: &[Link]) -> Vec<LinkRecord> {
    let record = |&Link { step, is_read_only, needs_result }| LinkRecord {
        step,
        is_read_only,
        needs_result,
    };
    links.iter().map(record).collect()
}

fn links_from_records(records: Vec<LinkRecord>, places: usize) -> Result<Vec<Link>, StoreError> {
    if records.iter().any(|link| link.step >= places) {
        return Err(damaged("a step waits for one that is not stored"));
    }
    let link =
        |LinkRecord { step, is_read_only, needs_result }| Link { step, is_read_only, needs_result };
    Ok(records.into_iter().map(link).collect())
}

fn condition_to_record(condition: Predicate) -> ConditionRecord {
    let each = |parts: Vec<Predicate>| parts.into_iter().map(condition_to_record).collect();
    match condition {
        Predicate::Context { path, op, value } => ConditionRecord::Context { path, op, value },
        Predicate::Result { step, field, op, value } => {
            ConditionRecord::Result { step, field, op, value }
        }
        Predicate::StepCompleted(step) => ConditionRecord::StepCompleted(step),
        Predicate::All(parts) => ConditionRecord::All(each(parts)),
        Predicate::Any(parts) => ConditionRecord::Any(each(parts)),
        Predicate::Not(inner) => ConditionRecord::Not(Box::new(condition_to_record(*inner))),
    }
}

fn condition_from_record(record: ConditionRecord) -> Predicate {
    let each = |parts: Vec<ConditionRecord>| parts.into_iter().map(condition_from_record).collect();
    match record {
        ConditionRecord::Context { path, op, value } => Predicate::Context { path, op, value },
        ConditionRecord::Result { step, field, op, value } => {
            Predicate::Result { step, field, op, value }
        }
        ConditionRecord::StepCompleted(step) => Predicate::StepCompleted(step),
        ConditionRecord::All(parts) => Predicate::All(each(parts)),
        ConditionRecord::Any(parts) => Predicate::Any(each(parts)),
        ConditionRecord::Not(inner) => Predicate::Not(Box::new(condition_from_record(*inner))),
    }
}
