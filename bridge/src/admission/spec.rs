//! An admitted step: what to run and what it waits for. It never changes.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Op;
use crate::catalog::{Capability, Effect};
use crate::context::{Predicate, Room};
use crate::contract::{NativeStep, Submission, WaitPolicy, is_default};
use crate::time::WallMs;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct StepSpec {
    pub id: String,
    /// Of the step's content, less its policy and purpose: tells a repeat from a conflict.
    pub digest: u64,
    pub work: Work,
    pub links: Vec<Link>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub delay_ms: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub wait_policy: WaitPolicy,
    #[serde(default, skip_serializing_if = "is_default")]
    pub condition: Option<Predicate>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub optional: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub run_at: Option<WallMs>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub timeout_ms: Option<u64>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_compensation: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub purpose: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub plan_id: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub experience_id: Option<String>,
}

/// A step that another waits for, by its place in the workflow.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Link {
    pub step: usize,
    /// Only a condition names it, so its skip is not passed on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_read_only: bool,
    /// Its outcome is read, so its submission is not enough.
    #[serde(default, skip_serializing_if = "is_default")]
    pub needs_result: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) enum Work {
    Task(Op),
    Native(Vec<NativeOp>),
    #[default]
    Cloud,
    Wait,
}

/// A step inside a native workflow.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct NativeOp {
    pub op: Op,
    pub id: String,
    pub links: Vec<Link>,
    pub delay_ms: u64,
    pub step_completed: Option<String>,
}

impl StepSpec {
    pub fn natives(&self) -> &[NativeOp] {
        match &self.work {
            Work::Native(natives) => natives,
            _ => &[],
        }
    }

    /// The step's one operation, unless it is native or the cloud's.
    pub fn op(&self) -> Option<&Op> {
        match &self.work {
            Work::Task(op) => Some(op),
            _ => None,
        }
    }

    pub fn ops(&self) -> impl Iterator<Item = &Op> {
        self.op().into_iter().chain(self.natives().iter().map(|it| &it.op))
    }

    pub fn capability(&self) -> Option<&Arc<Capability>> {
        self.op().map(|op| &op.capability)
    }

    pub fn capabilities(&self) -> impl Iterator<Item = &Capability> {
        self.ops().map(|op| &*op.capability)
    }

    pub fn activities(&self) -> impl Iterator<Item = &String> {
        self.capabilities().filter_map(|it| it.activity.as_ref())
    }

    /// The activities that it starts or resumes.
    pub fn sets_going(&self) -> impl Iterator<Item = &String> {
        self.activities().chain(self.capabilities().filter_map(Capability::resumes))
    }

    pub fn halts(&self) -> impl Iterator<Item = &String> {
        self.capabilities().flat_map(Capability::halts)
    }

    /// Whether `earlier`, which `link` names, need only have been submitted.
    pub fn opens_at_submission(&self, link: &Link, earlier: &Self) -> bool {
        self.wait_policy == WaitPolicy::Submitted
            && earlier.wait_policy == WaitPolicy::Submitted
            && !link.needs_result
            && !(self.needs_body() && earlier.needs_body())
    }

    pub fn is_on_device(&self) -> bool {
        matches!(self.work, Work::Task(_) | Work::Native(_))
    }

    pub fn needs_body(&self) -> bool {
        self.activities().next().is_some()
    }

    pub fn is_read(&self) -> bool {
        self.capabilities().all(|it| it.effect.is_read())
    }

    pub fn needs_authority(&self) -> bool {
        !self.is_safety_stop() && self.capabilities().any(|it| it.effect != Effect::Read)
    }

    /// Its scheduled time passed more than `window_ms` ago.
    pub fn is_long_past(&self, now: WallMs, window_ms: u64) -> bool {
        self.run_at.is_some_and(|run_at| now.since(run_at) > window_ms)
    }

    /// The step's own time-out, or else the sum of its parts'.
    pub fn timeout_ms(&self) -> u64 {
        let delays = self.natives().iter().map(|it| it.delay_ms);
        self.timeout_ms.unwrap_or_else(|| {
            self.ops().map(Op::timeout_ms).chain(delays).fold(0, u64::saturating_add)
        })
    }

    /// What DeviceAgent is asked for this step, less the ids. `ops` are its resolved operations.
    pub fn submission(&self, ops: &[Op], map: Option<&[Room]>) -> Submission {
        let natives = self.natives();
        let steps = natives.iter().zip(ops).map(|(native, op)| NativeStep {
            step_id: native.id.clone(),
            task_method: op.capability.device_method.clone(),
            params: op.device_params(map),
            depends_on: native.links.iter().map(|link| natives[link.step].id.clone()).collect(),
            delay_ms: native.delay_ms,
            step_completed: native.step_completed.clone(),
        });
        let single = ops.first().filter(|_| natives.is_empty());
        Submission {
            cloud_step_id: self.id.clone(),
            task_method: single.map(|op| op.capability.device_method.clone()),
            params: single.map(|op| op.device_params(map)),
            steps: steps.collect(),
            timeout_ms: self.timeout_ms(),
            run_at_ms: self.run_at.map(|run_at| run_at.0),
            ..Submission::default()
        }
    }
}
