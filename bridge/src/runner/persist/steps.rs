//! A step's progress, to its record and back. What the bridge knew of a connection is not stored,
//! so every task that comes back is looked for again.

use std::mem;
use std::sync::Arc;

use super::capabilities::{Capabilities, Source};
use super::records::{
    AfterStopRecord, HelperRecord, ProgressRecord, RoleRecord, SpeakerRecord, StepRecord,
    StopRecord, TaskRecord,
};
use super::specs;
use crate::admission::{Speaker, StepSpec};
use crate::contract::{Evidence, ReasonCode, StepState, TaskState};
use crate::runner::model::{
    AfterStop, CommitId, Contact, ExpectedStop, HeadStart, Helper, HelperPhase, Intent,
    LeftRunning, Preparation, Reason, Remains, RequestId, Role, Run, RunStatus, Step, StepHistory,
    StepOutcome, StepPhase, Stop, Suspension, Task, Wait,
};
use crate::store::StoreError;
use crate::time::BootMs;

pub fn to_record(step: &Step, capabilities: &mut Capabilities) -> StepRecord {
    StepRecord {
        spec: specs::to_record(&step.spec, capabilities),
        progress: progress_to_record(step),
    }
}

pub fn progress_to_record(step: &Step) -> ProgressRecord {
    let history = &step.history;
    let mut record = ProgressRecord {
        state: step.state(),
        changed_at: history.changed_at.0,
        admitted_at: history.admitted_at.0,
        submitted_at: history.submitted_at.map(|at| at.0),
        speaker: speaker_to_record(&step.speaker),
        is_retired: step.is_retired,
        has_started: history.has_started,
        result: step.result.clone(),
        spent_ms: history.ran_ms,
        reported: history.reported.clone(),
        helpers: step.helpers().iter().map(helper_to_record).collect(),
        serial: history.requests,
        repeats: history.resends,
        left_running: step.left_running.iter().map(|left| left.activity.clone()).collect(),
        is_suspended: matches!(
            step.suspension,
            Suspension::Suspended | Suspension::Doubted | Suspension::Resuming(_)
        ),
        is_committed_to: history.has_used_condition,
        has_head_start: matches!(step.head_start, HeadStart::Granted(_)),
        in_doubt_since: match step.head_start {
            HeadStart::InDoubt { since } => Some(since.0),
            HeadStart::None | HeadStart::Granted(_) => None,
        },
        stop: stop_to_record(step),
        ..ProgressRecord::default()
    };
    if let Some(reason) = reason_of(step) {
        record.reason = Some(reason.code());
        record.reason_is_quoted = reason.is_quoted_namesake();
    }
    if let Some(run) = step.run() {
        let mut task = task_to_record(&run.task, state_of(&run.status));
        task.started_at = run.started_at.map(|at| at.0);
        record.task = Some(task);
        record.lasting.clone_from(&run.lasting);
        record.expects_stop = run.expected_stop.is_some();
        record.is_cut_short = run.expected_stop == Some(ExpectedStop::CutShort);
    }
    match &step.phase {
        StepPhase::Intended { intent, lasting, .. } => {
            record.task = Some(intent_to_record(intent));
            record.lasting.clone_from(lasting);
        }
        StepPhase::Done { task_id, .. } => record.task_id.clone_from(task_id),
        _ => {}
    }
    record
}

fn reason_of(step: &Step) -> Option<&Reason> {
    match &step.phase {
        StepPhase::Blocked { reason, .. } => Some(reason),
        StepPhase::Done { outcome, .. } => outcome.reason(),
        _ => match &step.run()?.status {
            RunStatus::Blocked(reason) => Some(reason),
            RunStatus::Unaccounted => Some(&Reason::OutcomeUnknown),
            _ => None,
        },
    }
}

fn state_of(status: &RunStatus) -> TaskState {
    match status {
        RunStatus::Submitted | RunStatus::Unaccounted => TaskState::Unknown,
        RunStatus::Queued => TaskState::Queued,
        RunStatus::Running => TaskState::Running,
        RunStatus::Paused => TaskState::Paused,
        RunStatus::Blocked(_) => TaskState::Blocked,
        RunStatus::Ended => TaskState::Cancelled,
    }
}

fn stop_to_record(step: &Step) -> Option<StopRecord> {
    let then = match &step.phase {
        StepPhase::Stopping { then, .. } => Some(match then {
            AfterStop::Cancel(reason) => AfterStopRecord::Cancel(reason.code()),
            AfterStop::Fail(reason) => AfterStopRecord::Fail(reason.code()),
            AfterStop::Pause => AfterStopRecord::Pause,
        }),
        _ => None,
    };
    Some(StopRecord {
        then,
        since: step.stop()?.since.0,
        is_unconfirmed: step.is_stop_unconfirmed(),
    })
}

fn intent_to_record(intent: &Intent) -> TaskRecord {
    TaskRecord {
        request_id: intent.request_id.0.clone(),
        instance: intent.instance.clone(),
        sent_at: intent.made_at.0,
        heard_at: intent.made_at.0,
        ..TaskRecord::default()
    }
}

fn task_to_record(task: &Task, state: TaskState) -> TaskRecord {
    TaskRecord {
        request_id: task.request_id.0.clone(),
        task_id: task.task_id.clone(),
        state,
        instance: task.instance.clone(),
        sent_at: task.sent_at.0,
        heard_at: task.contact.heard_at.0,
        started_at: None,
    }
}

fn helper_to_record(helper: &Helper) -> HelperRecord {
    let mut record = HelperRecord {
        role: match helper.role {
            Role::Check => RoleRecord::Check,
            Role::Clear => RoleRecord::Clear,
            Role::Pause => RoleRecord::Pause,
            Role::Resume => RoleRecord::Resume,
            Role::Stop => RoleRecord::Stop,
        },
        capability: helper.capability.clone(),
        task: TaskRecord::default(),
        result: Default::default(),
        reason: None,
        was_observed: false,
    };
    record.task = match &helper.phase {
        HelperPhase::Intended(intent) => intent_to_record(intent),
        HelperPhase::Sent(task) => task_to_record(task, TaskState::Unknown),
        HelperPhase::Completed { task, result, evidence } => {
            record.result = result.clone();
            record.was_observed = *evidence == Evidence::Physical;
            task_to_record(task, TaskState::Completed)
        }
        HelperPhase::Failed { task, reason } => {
            record.reason = Some(reason.code());
            task_to_record(task, TaskState::Failed)
        }
    };
    record
}

pub fn speaker_to_record(speaker: &Speaker) -> SpeakerRecord {
    match speaker.clone() {
        Speaker::Cloud => SpeakerRecord::Cloud,
        Speaker::Person { id, passes_gate } => SpeakerRecord::Person { id, passes_gate },
    }
}

pub fn speaker_from_record(record: SpeakerRecord) -> Speaker {
    match record {
        SpeakerRecord::Cloud => Speaker::Cloud,
        SpeakerRecord::Person { id, passes_gate } => Speaker::Person { id, passes_gate },
    }
}

/// The step's workflow has this many `places`.
pub fn from_record(
    record: StepRecord,
    places: usize,
    source: Source<'_>,
) -> Result<Step, StoreError> {
    let StepRecord { spec, progress: mut record } = record;
    let spec = specs::from_record(spec, places, source)?;
    let mut helpers: Vec<_> =
        mem::take(&mut record.helpers).into_iter().map(helper_from_record).collect();
    let switch =
        helpers.extract_if(.., |helper| matches!(helper.role, Role::Pause | Role::Resume)).last();
    let left_running = |activity| LeftRunning { activity, before_call: None, was_seen: false };
    Ok(Step {
        phase: phase_from_record(&spec, &mut record, helpers),
        spec: Arc::new(spec),
        speaker: speaker_from_record(record.speaker),
        is_retired: record.is_retired,
        left_running: record.left_running.into_iter().map(left_running).collect(),
        suspension: match switch {
            Some(helper) if helper.role == Role::Pause => Suspension::Pausing(helper),
            Some(helper) => Suspension::Resuming(helper),
            None if record.is_suspended => Suspension::Suspended,
            None => Suspension::None,
        },
        result: record.result,
        head_start: match record.in_doubt_since {
            Some(since) => HeadStart::InDoubt { since: BootMs(since) },
            // Opening the store has synced it.
            None if record.has_head_start => HeadStart::Granted(CommitId::default()),
            None => HeadStart::None,
        },
        history: StepHistory {
            admitted_at: BootMs(record.admitted_at),
            changed_at: BootMs(record.changed_at),
            submitted_at: record.submitted_at.map(BootMs),
            has_started: record.has_started,
            has_used_condition: record.is_committed_to,
            ran_ms: record.spent_ms,
            reported: record.reported,
            requests: record.serial,
            resends: record.repeats,
        },
    })
}

fn phase_from_record(
    spec: &StepSpec,
    record: &mut ProgressRecord,
    helpers: Vec<Helper>,
) -> StepPhase {
    let code = record.reason.clone().unwrap_or(ReasonCode::DEVICE_ERROR);
    let reason = Reason::restored(code, record.reason_is_quoted);
    let run = record.task.take().map(|task| run_from_record(task, record));
    let outcome = match record.state {
        StepState::Completed => Some(StepOutcome::Completed),
        StepState::Skipped => Some(StepOutcome::Skipped(reason.clone())),
        StepState::Failed => Some(StepOutcome::Failed(reason.clone())),
        StepState::Cancelled => Some(StepOutcome::Cancelled(reason.clone())),
        _ => None,
    };
    let task_id = record.task_id.take().or_else(|| run.as_ref()?.task.task_id.clone());
    if let Some(StopRecord { then, since, is_unconfirmed }) = record.stop.take() {
        let stop = Stop { since: BootMs(since), run, helpers };
        let Some(outcome) = outcome else {
            return StepPhase::Stopping { stop, then: after_stop(then) };
        };
        let remains =
            if is_unconfirmed { Remains::Unconfirmed(stop) } else { Remains::Stopping(stop) };
        return StepPhase::Done { outcome, task_id, remains };
    }
    if let Some(outcome) = outcome {
        return StepPhase::Done { outcome, task_id, remains: Remains::Nothing };
    }
    if let Some(run) = run {
        return StepPhase::OnDevice(run);
    }
    match record.state {
        StepState::Blocked => StepPhase::Blocked { reason, context_from: None },
        StepState::Running if !spec.is_on_device() => StepPhase::InCloud,
        _ if !helpers.is_empty() => {
            StepPhase::Preparing(Preparation { context_from: None, helpers })
        }
        StepState::WaitingDependency => StepPhase::Waiting(Wait::Dependencies),
        StepState::WaitingTime => StepPhase::Waiting(Wait::Delay),
        StepState::Paused => StepPhase::Waiting(Wait::Resume),
        // No release stores a submitted step without its task. It must not run again.
        _ => StepPhase::Blocked { reason: Reason::OutcomeUnknown, context_from: None },
    }
}

fn after_stop(record: Option<AfterStopRecord>) -> AfterStop {
    match record {
        Some(AfterStopRecord::Cancel(code)) => AfterStop::Cancel(Reason::from_own_code(code)),
        Some(AfterStopRecord::Fail(code)) => AfterStop::Fail(Reason::from_own_code(code)),
        Some(AfterStopRecord::Pause) => AfterStop::Pause,
        None => AfterStop::Cancel(Reason::Interrupted),
    }
}

fn run_from_record(task: TaskRecord, step: &ProgressRecord) -> Run {
    let status = match task.state {
        TaskState::Unknown if step.state == StepState::Blocked => RunStatus::Unaccounted,
        TaskState::Unknown => RunStatus::Submitted,
        TaskState::Queued | TaskState::Scheduled => RunStatus::Queued,
        TaskState::Running => RunStatus::Running,
        TaskState::Paused => RunStatus::Paused,
        TaskState::Blocked => RunStatus::Blocked(Reason::from_device(step.reason.as_ref())),
        TaskState::Completed | TaskState::Failed | TaskState::Cancelled => RunStatus::Ended,
    };
    Run {
        status,
        started_at: task.started_at.map(BootMs),
        lasting: step.lasting.clone(),
        expected_stop: step.expects_stop.then_some(match step.is_cut_short {
            true => ExpectedStop::CutShort,
            false => ExpectedStop::ByStep,
        }),
        task: task_from_record(task),
    }
}

fn task_from_record(record: TaskRecord) -> Task {
    Task {
        request_id: RequestId(record.request_id),
        task_id: record.task_id,
        instance: record.instance,
        sent_at: BootMs(record.sent_at),
        contact: Contact { heard_at: BootMs(record.heard_at), ..Contact::default() },
    }
}

fn helper_from_record(record: HelperRecord) -> Helper {
    let state = record.task.state;
    let task = task_from_record(record.task);
    Helper {
        role: match record.role {
            RoleRecord::Check => Role::Check,
            RoleRecord::Clear => Role::Clear,
            RoleRecord::Pause => Role::Pause,
            RoleRecord::Resume => Role::Resume,
            RoleRecord::Stop => Role::Stop,
        },
        capability: record.capability,
        phase: match state {
            TaskState::Completed => {
                let evidence =
                    if record.was_observed { Evidence::Physical } else { Evidence::Reported };
                HelperPhase::Completed { task, result: record.result, evidence }
            }
            TaskState::Failed | TaskState::Cancelled => {
                HelperPhase::Failed { task, reason: Reason::from_device(record.reason.as_ref()) }
            }
            _ => HelperPhase::Sent(task),
        },
    }
}
