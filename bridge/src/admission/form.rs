//! The first judgement of a plan: whether each step makes sense by itself.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::action::invalid;
use super::speaker::{named_owner, owner_of};
use super::spec::NativeOp;
use super::{Op, Speaker, StepSpec, Work, link, predicate};
use crate::catalog::Catalog;
use crate::context::{Predicate, Room};
use crate::contract::{
    CONTRACT_VERSION, Condition, ExecutionTarget, OnConflict, Plan, ReasonCode, Rejection,
    StepRequest, TaskType, check_id, excerpt, json_len, limits,
};
use crate::digest::digest;
use crate::json_text::JsonText;
use crate::time::WallMs;

/// In 1973. A time given in seconds is below it.
const EARLIEST_RUN_AT_MS: u64 = 100_000_000_000;

/// A plan whose form is right.
#[derive(Clone)]
pub(crate) struct CheckedPlan {
    pub steps: Vec<Draft>,
    pub compensation: Vec<Draft>,
    pub results: BTreeMap<String, JsonText>,
    /// Everyone who speaks in the message.
    pub speakers: Vec<Speaker>,
    pub owner: Option<String>,
    pub plan_id: Option<String>,
    pub issued_at: Option<WallMs>,
    pub expires_at: Option<WallMs>,
    pub on_conflict: Option<OnConflict>,
    pub is_replan: bool,
    /// False for a message that holds only results or compensation.
    pub has_steps: bool,
}

impl CheckedPlan {
    pub fn has_nothing_to_do(&self) -> bool {
        !self.has_steps
            && !self.is_replan
            && self.compensation.is_empty()
            && self.results.is_empty()
    }
}

/// A step that still names its dependencies by id.
#[derive(Clone)]
pub(crate) struct Draft {
    pub spec: StepSpec,
    pub speaker: Speaker,
    pub(super) needs: Vec<String>,
}

impl Draft {
    /// A step out of its plan, if it is well-formed.
    pub(super) fn alone(
        step: &StepRequest,
        catalog: &Catalog,
        map: Option<&[Room]>,
    ) -> Option<Self> {
        let plan = Plan {
            cloud_workflow_id: Some("wf".to_owned()),
            device_task_requests: vec![step.clone()],
            ..Plan::default()
        };
        check_form(&plan, catalog, map).ok()?.steps.pop()
    }

    /// Stands for a step that the cloud ran and never announced.
    pub fn cloud_result(id: &str) -> Self {
        Self {
            spec: StepSpec { id: id.to_owned(), ..StepSpec::default() },
            speaker: Speaker::Cloud,
            needs: Vec::new(),
        }
    }

    pub fn check_authority(&self, require_policy: bool) -> Result<(), Rejection> {
        if self.speaker.may_run(&self.spec, require_policy) {
            return Ok(());
        }
        let detail = "speaker_policy: this step needs authority_gate \"pass\", with side effects allowed and no confirmation pending";
        Err(Rejection::new(ReasonCode::SPEAKER_NOT_AUTHORIZED, detail).at_step(&self.spec.id))
    }
}

fn malformed(detail: impl std::fmt::Display) -> Rejection {
    Rejection::new(ReasonCode::INVALID_MESSAGE, detail)
}

fn too_much(detail: impl std::fmt::Display) -> Rejection {
    Rejection::new(ReasonCode::LIMIT_EXCEEDED, detail)
}

pub(crate) fn check_form(
    plan: &Plan,
    catalog: &Catalog,
    map: Option<&[Room]>,
) -> Result<CheckedPlan, Rejection> {
    check_envelope(plan, named_owner(plan))?;
    let form = Form { plan, catalog, map };
    let steps = form.drafts(&plan.device_task_requests, "device_task_requests", None)?;
    let mut compensation = form.drafts(&plan.compensation, "compensation", Some("compensation"))?;
    for draft in &mut compensation {
        if draft.needs.iter().any(|id| plan.compensation.iter().all(|it| it.id() != Some(id))) {
            return Err(invalid(
                "depends_on: compensation runs in order, and cannot wait for other steps",
            )
            .at_step(&draft.spec.id));
        }
        if draft.spec.run_at.is_some() || matches!(draft.spec.work, Work::Cloud) {
            return Err(invalid("compensation runs on the robot, at once").at_step(&draft.spec.id));
        }
        draft.spec.is_compensation = true;
    }
    check_unique(steps.iter().chain(&compensation))?;
    let mut speakers: Vec<_> =
        steps.iter().chain(&compensation).map(|it| it.speaker.clone()).collect();
    if speakers.is_empty() {
        speakers.push(Speaker::of(plan, None));
    }
    speakers.dedup();
    let owner = owner_of(plan);
    check_id("speaker_id", owner.as_deref())?;
    let plan_id =
        plan.plan_id.clone().or_else(|| steps.iter().find_map(|it| it.spec.plan_id.clone()));
    let mut results = BTreeMap::new();
    results.extend(plan.step_results.iter().map(|(id, result)| (id.clone(), as_object(result))));
    Ok(CheckedPlan {
        issued_at: plan.issued_at_ms.map(WallMs),
        expires_at: plan.expires_at_ms.map(WallMs),
        on_conflict: plan.on_conflict,
        is_replan: plan.replan,
        has_steps: !steps.is_empty(),
        steps,
        compensation,
        results,
        speakers,
        owner,
        plan_id,
    })
}

/// A plain result is known to later steps as its field `value`.
pub(super) fn as_object(result: &Value) -> JsonText {
    if result.is_object() { JsonText::of(result) } else { JsonText::of(&json!({"value": result})) }
}

fn check_envelope(plan: &Plan, owner: Option<&str>) -> Result<(), Rejection> {
    check_version(plan.contract_version.as_deref())?;
    let count = plan.device_task_requests.len() + plan.compensation.len();
    let native: usize =
        plan.device_task_requests.iter().chain(&plan.compensation).map(|it| it.steps.len()).sum();
    let most = count.max(native).max(plan.step_results.len());
    if most > limits::STEPS {
        return Err(too_much(format!(
            "the message has {most} steps; the limit is {}",
            limits::STEPS
        )));
    }
    check_id("request_id", plan.request_id.as_deref())?;
    check_id("cloud_workflow_id", plan.workflow_id())?;
    check_id("workflow_owner_speaker_id", owner)?;
    check_id("plan_id", plan.plan_id.as_deref())?;
    if plan.workflow_id().is_none() && (count > 0 || plan.replan) {
        return Err(malformed(
            "cloud_workflow_id: missing from the steps, the message and the session",
        ));
    }
    for (id, result) in &plan.step_results {
        check_id("step_results", Some(id))?;
        if json_len(result) > limits::RESULT_BYTES {
            return Err(
                too_much(format!("step_results: over {} bytes", limits::RESULT_BYTES)).at_step(id)
            );
        }
    }
    Ok(())
}

fn check_version(version: Option<&str>) -> Result<(), Rejection> {
    match version.filter(|it| *it != CONTRACT_VERSION) {
        None => Ok(()),
        Some(other) => {
            let detail =
                format!("contract_version: {:?} is not {CONTRACT_VERSION}", excerpt(other, 64));
            Err(Rejection::new(ReasonCode::UNSUPPORTED_VERSION, detail))
        }
    }
}

fn check_unique<'a>(mut drafts: impl Iterator<Item = &'a Draft>) -> Result<(), Rejection> {
    let mut seen = BTreeSet::new();
    match drafts.find(|draft| !seen.insert(&draft.spec.id)) {
        Some(twin) => Err(Rejection::new(
            ReasonCode::STEP_CONFLICT,
            "cloud_step_id: used twice in one message",
        )
        .at_step(&twin.spec.id)),
        None => Ok(()),
    }
}

struct Form<'a> {
    plan: &'a Plan,
    catalog: &'a Catalog,
    map: Option<&'a [Room]>,
}

impl Form<'_> {
    /// With an `id_stem`, steps that have no id are numbered.
    fn drafts(
        &self,
        requests: &[StepRequest],
        field: &str,
        id_stem: Option<&str>,
    ) -> Result<Vec<Draft>, Rejection> {
        let draft = |(index, request): (usize, &StepRequest)| {
            let id = request
                .id()
                .map(str::to_owned)
                .or_else(|| Some(format!("{}_{}", id_stem?, index + 1)));
            let id =
                id.ok_or_else(|| malformed(format!("{field}[{index}].cloud_step_id: missing")))?;
            self.draft(request, &id).map_err(|rejection| rejection.at_step(&id))
        };
        requests.iter().enumerate().map(draft).collect()
    }

    fn draft(&self, request: &StepRequest, id: &str) -> Result<Draft, Rejection> {
        self.check_fields(request, id)?;
        let condition = match (&request.condition, &request.step_completed) {
            (Some(_), Some(_)) => {
                return Err(invalid("give condition or step_completed, not both"));
            }
            (None, None) => None,
            (given, step_completed) => {
                let short =
                    Condition { step_completed: step_completed.clone(), ..Condition::default() };
                Some(predicate::check(given.as_ref().unwrap_or(&short), self.catalog)?)
            }
        };
        let spec = StepSpec {
            id: id.to_owned(),
            digest: digest(&content(request)),
            work: self.work(request)?,
            links: Vec::new(),
            delay_ms: request.delay_ms,
            wait_policy: request.wait_policy,
            condition,
            optional: request.optional,
            run_at: request.run_at_ms.map(WallMs),
            timeout_ms: request.timeout_ms,
            is_compensation: false,
            purpose: request.purpose.as_deref().map(|it| excerpt(it, 512)),
            plan_id: request.plan_id.clone().or_else(|| self.plan.plan_id.clone()),
            experience_id: request
                .experience_id
                .clone()
                .or_else(|| self.plan.experience_id.clone()),
        };
        check_id("plan_id", spec.plan_id.as_deref())?;
        check_id("experience_id", spec.experience_id.as_deref())?;
        if spec.run_at.is_some() || !spec.natives().is_empty() {
            check_started_by_device(&spec)?;
            self.catalog.dialect().check_call(spec.run_at.is_some(), !spec.natives().is_empty())?;
        }
        let named = request.depends_on.iter().chain(&request.after_step).chain(&request.input_from);
        let inputs = spec.ops().flat_map(|op| op.inputs.values().map(|(step, _)| step));
        let mut needs = BTreeSet::new();
        needs.extend(named.chain(inputs));
        let needs = needs.into_iter().cloned().collect();
        let mut draft = Draft { spec, speaker: Speaker::of(self.plan, Some(request)), needs };
        let Plan { request_id, issued_at_ms, .. } = self.plan;
        if draft.is_immediate_stop() && (request_id.is_some() || issued_at_ms.is_some()) {
            // Under ids that were used before, another request is a new stop.
            draft.spec.digest = digest(&json!([draft.spec.digest, request_id, issued_at_ms]));
        }
        Ok(draft)
    }

    fn check_fields(&self, request: &StepRequest, id: &str) -> Result<(), Rejection> {
        check_version(request.contract_version.as_deref())?;
        check_id("cloud_step_id", Some(id))?;
        if request
            .cloud_workflow_id
            .as_deref()
            .is_some_and(|it| Some(it) != self.plan.workflow_id())
        {
            return Err(malformed(
                "cloud_workflow_id: the steps of one message belong to one workflow",
            ));
        }
        if request.run_at_ms.is_some_and(|it| it < EARLIEST_RUN_AT_MS) {
            return Err(Rejection::new(
                ReasonCode::EXPIRED,
                "run_at_ms: is long past; it counts milliseconds since 1970",
            ));
        }
        if request.timeout_ms == Some(0) {
            return Err(invalid("timeoutMs: must be above 0"));
        }
        let durations =
            [("delayMs", request.delay_ms), ("timeoutMs", request.timeout_ms.unwrap_or(0))];
        match durations.into_iter().find(|(_, ms)| *ms > limits::DURATION_MS) {
            Some((field, _)) => Err(too_much(format!("{field}: the limit is 30 days"))),
            None => Ok(()),
        }
    }

    fn work(&self, request: &StepRequest) -> Result<Work, Rejection> {
        let names_action = request.token_text.is_some()
            || request.capability.is_some()
            || request.task_method.is_some();
        let off_device = |work| match request.run_at_ms {
            Some(_) => Err(invalid("run_at_ms: only a device step can be scheduled")),
            None => Ok(work),
        };
        match request.task_type {
            TaskType::DeviceIntentStep | TaskType::DeviceWorkflow
                if request.execution_target == ExecutionTarget::Cloud =>
            {
                off_device(Work::Cloud)
            }
            TaskType::DeviceIntentStep | TaskType::CloudStep if !request.steps.is_empty() => {
                Err(invalid("steps: only a device_workflow has them"))
            }
            TaskType::DeviceIntentStep => Op::new(request, self.catalog, self.map).map(Work::Task),
            TaskType::DeviceWorkflow if request.steps.is_empty() || names_action => Err(invalid(
                "steps: a device_workflow has steps, and no token or capability of its own",
            )),
            TaskType::DeviceWorkflow => self.natives(&request.steps).map(Work::Native),
            TaskType::CloudStep if request.delay_ms > 0 => off_device(Work::Wait),
            TaskType::CloudStep => off_device(Work::Cloud),
        }
    }

    fn natives(&self, requests: &[StepRequest]) -> Result<Vec<NativeOp>, Rejection> {
        if requests.iter().any(|it| {
            it.task_type != TaskType::DeviceIntentStep
                || it.execution_target != ExecutionTarget::Device
                || it.run_at_ms.is_some()
        }) {
            return Err(invalid("steps: a native workflow holds only plain device steps"));
        }
        let mut drafts = self.drafts(requests, "steps", Some("step"))?;
        check_unique(drafts.iter())?;
        for Draft { spec, speaker, .. } in &drafts {
            check_started_by_device(spec).map_err(|it| it.at_step(&spec.id))?;
            if spec.ops().any(|op| !op.inputs.is_empty()) {
                return Err(
                    invalid("params: a native step cannot take another's result").at_step(&spec.id)
                );
            }
            if *speaker != Speaker::of(self.plan, None) {
                return Err(
                    invalid("speaker_policy: give it on the device_workflow").at_step(&spec.id)
                );
            }
        }
        link(&[], &mut drafts)?;
        let native = |Draft { spec, .. }| {
            let step_completed = match spec.condition {
                Some(Predicate::StepCompleted(step)) => Some(step),
                _ => None,
            };
            let Work::Task(op) = spec.work else { return None };
            Some(NativeOp {
                op,
                id: spec.id,
                links: spec.links,
                delay_ms: spec.delay_ms,
                step_completed,
            })
        };
        let natives: Vec<_> = drafts.into_iter().filter_map(native).collect();
        natives.iter().try_for_each(|native| self.catalog.dialect().check_native(native))?;
        Ok(natives)
    }
}

/// The bridge's gates cannot run just before a step that DeviceAgent starts.
fn check_started_by_device(spec: &StepSpec) -> Result<(), Rejection> {
    if !matches!(spec.condition, None | Some(Predicate::StepCompleted(_))) {
        return Err(invalid("condition: a scheduled or native step takes none but step_completed"));
    }
    let ops: Vec<_> = spec.ops().cloned().collect();
    // The ids, and rooms as the map spells them, need room too.
    if json!(spec.submission(&ops, None)).to_string().encode_utf16().count()
        > limits::CALL_CHARS - 2048
    {
        return Err(too_much("steps: too long for one call to DeviceAgent, which holds 64 KiB"));
    }
    match spec.capabilities().find(|it| it.check_first.is_some()) {
        Some(checked) => {
            Err(invalid(format!("capability: {} cannot be scheduled or native", checked.name)))
        }
        None => Ok(()),
    }
}

/// Whether a workflow has this step, as it was sent. That needs no catalog.
pub(crate) fn is_sent_as(spec: &StepSpec, request: &StepRequest) -> bool {
    spec.digest == digest(&content(request))
}

/// What makes a step the same step. Stores hold its digest, so a field is never renamed here.
fn content(request: &StepRequest) -> Value {
    let mut content = json!(request);
    if let Some(fields) = content.as_object_mut() {
        let ignored = [
            "speaker_policy",
            "purpose",
            "plan_id",
            "experience_id",
            "contract_version",
            "cloud_workflow_id",
        ];
        fields.retain(|key, _| !ignored.contains(&key.as_str()));
    }
    if !request.steps.is_empty() {
        content["steps"] = request.steps.iter().map(self::content).collect();
    }
    content
}
