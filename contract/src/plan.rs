//! A `device_task_requests` message, as the cloud writes it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Fields, is_default};

/// Steps for one workflow, admitted whole or not at all.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Plan {
    /// Echoed in the receipt.
    #[serde(skip_serializing_if = "is_default")]
    pub request_id: Option<String>,
    /// Used when the steps name no workflow.
    #[serde(skip_serializing_if = "is_default")]
    pub cloud_workflow_id: Option<String>,
    /// The steps.
    pub device_task_requests: Vec<StepRequest>,
    /// Echoed on every event.
    #[serde(skip_serializing_if = "is_default")]
    pub experience_id: Option<String>,
    /// Echoed on every event. A replan with a new one may reuse retired step ids.
    #[serde(skip_serializing_if = "is_default")]
    pub plan_id: Option<String>,
    /// For the steps that have none of their own.
    #[serde(skip_serializing_if = "is_default")]
    pub speaker_policy: Option<SpeakerPolicy>,
    /// Who owns the workflow; the first identified speaker if absent.
    #[serde(skip_serializing_if = "is_default")]
    pub workflow_owner_speaker_id: Option<String>,
    /// Orders commands that overtake each other.
    #[serde(skip_serializing_if = "is_default")]
    pub issued_at_ms: Option<u64>,
    /// A message that arrives later is rejected.
    #[serde(skip_serializing_if = "is_default")]
    pub expires_at_ms: Option<u64>,
    /// Results of steps that the cloud ran itself, by step id.
    #[serde(skip_serializing_if = "is_default")]
    pub step_results: BTreeMap<String, Value>,
    /// Retire every step that has not completed, then add these.
    #[serde(skip_serializing_if = "is_default")]
    pub replan: bool,
    /// Run once, in order, if the workflow fails or is cancelled with `compensate`.
    #[serde(skip_serializing_if = "is_default")]
    pub compensation: Vec<StepRequest>,
    /// What to do if another workflow has the robot's body.
    #[serde(skip_serializing_if = "is_default")]
    pub on_conflict: Option<OnConflict>,
    /// `a2a-task-orchestration-v1`, or absent.
    #[serde(skip_serializing_if = "is_default")]
    pub contract_version: Option<String>,
    /// The orchestrator's part of a Lambda response.
    #[serde(skip_serializing_if = "is_default")]
    pub orchestration: Option<Orchestration>,
    /// The same as `orchestration.session_state`.
    #[serde(skip_serializing_if = "is_default")]
    pub session_state: Option<SessionState>,
    /// W3C trace context, echoed in the receipt and on the workflow's later events.
    #[serde(skip_serializing_if = "is_default")]
    pub traceparent: Option<String>,
}

impl Plan {
    /// The conversation's state, under either of its names.
    pub fn session(&self) -> Option<&SessionState> {
        let nested = self.orchestration.as_ref().and_then(|it| it.session_state.as_ref());
        nested.or(self.session_state.as_ref())
    }

    /// The workflow's id: from the steps, the message or the session, in that order.
    pub fn workflow_id(&self) -> Option<&str> {
        let on_steps =
            self.device_task_requests.iter().find_map(|s| s.cloud_workflow_id.as_deref());
        on_steps
            .or(self.cloud_workflow_id.as_deref())
            .or_else(|| self.session()?.active_workflow_id.as_deref())
    }
}

/// The orchestrator's part of a Lambda response.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Orchestration {
    /// The conversation's state.
    pub session_state: Option<SessionState>,
}

/// What the bridge reads of the conversation's state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct SessionState {
    /// Used when neither the steps nor the message name a workflow.
    pub active_workflow_id: Option<String>,
    /// Who owns the workflow.
    pub workflow_owner_speaker_id: Option<String>,
    /// Who spoke, when the policy does not say.
    pub last_speaker_id: Option<String>,
    /// Used when neither a step nor the message has one.
    pub speaker_policy: Option<SpeakerPolicy>,
}

/// Who spoke, and what the cloud allows them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct SpeakerPolicy {
    /// The speaker.
    #[serde(skip_serializing_if = "is_default")]
    pub speaker_id: Option<String>,
    /// Anything but `identified`, such as `unknown` or `multi_speaker`, names no one.
    #[serde(skip_serializing_if = "is_default")]
    pub speaker_state: Option<String>,
    /// Only `pass` allows a side effect.
    #[serde(skip_serializing_if = "is_default")]
    pub authority_gate: Option<String>,
    /// `false` forbids a side effect.
    #[serde(skip_serializing_if = "is_default")]
    pub side_effect_allowed: Option<bool>,
    /// `true` forbids a side effect.
    #[serde(skip_serializing_if = "is_default")]
    pub confirmation_required: bool,
}

/// What to do if another workflow has the robot's body.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum OnConflict {
    /// Cancel it, even if another speaker owns it.
    Replace,
    /// Answer `BUSY`.
    Reject,
}

/// One step.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct StepRequest {
    /// Who runs the step.
    #[serde(skip_serializing_if = "is_default")]
    pub task_type: TaskType,
    /// Where it runs. Only a `device` step, or one that does not say, runs on the robot.
    #[serde(skip_serializing_if = "is_default")]
    pub execution_target: ExecutionTarget,
    /// The step's id, unique in its workflow.
    #[serde(skip_serializing_if = "is_default")]
    pub cloud_step_id: Option<String>,
    /// The same as `cloud_step_id`; the usual name inside a `device_workflow`.
    #[serde(skip_serializing_if = "is_default")]
    pub step_id: Option<String>,
    /// The workflow, the same on every step that names one.
    #[serde(skip_serializing_if = "is_default")]
    pub cloud_workflow_id: Option<String>,
    /// `<name>(key=value, …)<sk_end>` or `<name>`.
    #[serde(skip_serializing_if = "is_default")]
    pub token_text: Option<String>,
    /// Instead of a token: a capability, a registered method or an alias.
    #[serde(skip_serializing_if = "is_default")]
    pub capability: Option<String>,
    /// The same as `capability`.
    #[serde(rename = "taskMethod", skip_serializing_if = "is_default")]
    pub task_method: Option<String>,
    /// A value, or `{"from": "STEP.FIELD"}`, for each parameter.
    #[serde(skip_serializing_if = "is_default")]
    pub params: Fields,
    /// The steps of a `device_workflow`.
    #[serde(skip_serializing_if = "is_default")]
    pub steps: Vec<StepRequest>,
    /// Steps to wait for.
    #[serde(skip_serializing_if = "is_default")]
    pub depends_on: Vec<String>,
    /// One more step to wait for.
    #[serde(skip_serializing_if = "is_default")]
    pub after_step: Option<String>,
    /// A step whose result this one uses; also a dependency.
    #[serde(skip_serializing_if = "is_default")]
    pub input_from: Option<String>,
    /// How long to wait after the last dependency.
    #[serde(rename = "delayMs", skip_serializing_if = "is_default")]
    pub delay_ms: u64,
    /// When this step counts as done for others.
    #[serde(skip_serializing_if = "is_default")]
    pub wait_policy: WaitPolicy,
    /// Read just before the step; if false, the step is skipped.
    #[serde(skip_serializing_if = "is_default")]
    pub condition: Option<Condition>,
    /// Short for the condition `{"step_completed": ID}`.
    #[serde(skip_serializing_if = "is_default")]
    pub step_completed: Option<String>,
    /// Dependents go on if this step's condition is false.
    #[serde(skip_serializing_if = "is_default")]
    pub optional: bool,
    /// The wall-clock time at which DeviceAgent starts the step.
    #[serde(skip_serializing_if = "is_default")]
    pub run_at_ms: Option<u64>,
    /// Counted from the task's start, less pauses.
    #[serde(rename = "timeoutMs", skip_serializing_if = "is_default")]
    pub timeout_ms: Option<u64>,
    /// Who asked for this step.
    #[serde(skip_serializing_if = "is_default")]
    pub speaker_policy: Option<SpeakerPolicy>,
    /// Echoed on events.
    #[serde(skip_serializing_if = "is_default")]
    pub experience_id: Option<String>,
    /// Echoed on events.
    #[serde(skip_serializing_if = "is_default")]
    pub plan_id: Option<String>,
    /// Echoed in failures.
    #[serde(skip_serializing_if = "is_default")]
    pub purpose: Option<String>,
    /// `a2a-task-orchestration-v1`, or absent.
    #[serde(skip_serializing_if = "is_default")]
    pub contract_version: Option<String>,
}

impl StepRequest {
    /// The step's id, under either of its names.
    pub fn id(&self) -> Option<&str> {
        self.cloud_step_id.as_deref().or(self.step_id.as_deref())
    }
}

/// Who runs a step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum TaskType {
    /// One task on the robot.
    #[default]
    DeviceIntentStep,
    /// Several, which DeviceAgent runs as one native workflow.
    DeviceWorkflow,
    /// The cloud's own work or, with `delayMs`, a plain wait.
    CloudStep,
}

/// Where a step runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum ExecutionTarget {
    /// As its `task_type` says.
    #[default]
    Device,
    /// The cloud runs it, and sends its result.
    Cloud,
}

/// When a step counts as done for others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum WaitPolicy {
    /// At its end.
    #[default]
    Completed,
    /// At its submission, for dependents that also say `submitted`.
    Submitted,
}

/// Exactly one of: a comparison (`path`, `op`, `value`), `all`, `any`, `not`, `step_completed`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Condition {
    /// `SOURCE.FIELD` of the context, or `steps.ID.FIELD`.
    #[serde(skip_serializing_if = "is_default")]
    pub path: Option<String>,
    /// How to compare.
    #[serde(skip_serializing_if = "is_default")]
    pub op: Option<Comparison>,
    /// What to compare with; a list for `in`.
    #[serde(skip_serializing_if = "is_default")]
    pub value: Option<Value>,
    /// True if each is.
    #[serde(skip_serializing_if = "is_default")]
    pub all: Option<Vec<Condition>>,
    /// True if one is.
    #[serde(skip_serializing_if = "is_default")]
    pub any: Option<Vec<Condition>>,
    /// True if this is false; unknown if this is unknown.
    #[serde(skip_serializing_if = "is_default")]
    pub not: Option<Box<Condition>>,
    /// True if that step completed, false if it was skipped.
    #[serde(skip_serializing_if = "is_default")]
    pub step_completed: Option<String>,
}

/// A condition's operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[allow(missing_docs)]
pub enum Comparison {
    #[serde(rename = "==")]
    Equal,
    #[serde(rename = "!=")]
    NotEqual,
    #[serde(rename = "<")]
    Less,
    #[serde(rename = "<=")]
    AtMost,
    #[serde(rename = ">")]
    Greater,
    #[serde(rename = ">=")]
    AtLeast,
    #[serde(rename = "in")]
    In,
}
