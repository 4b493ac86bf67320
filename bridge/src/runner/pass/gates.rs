//! The last checks before a step. They are made again until the moment it is sent.

use super::Pass;
use crate::admission::{Op, Speaker, StepSpec};
use crate::context::{Facts, Predicate, Unknown};
use crate::contract::{ReasonCode, Rejection, StepState};
use crate::runner::env::Env;
use crate::runner::judge::refuse_if;
use crate::runner::report::Cause;
use crate::runner::state::{Step, Workflow};

/// How often a DeviceAgent that pushes nothing is asked for a usable sample.
const RESAMPLE_MS: u64 = 2_000;

pub enum Verdict {
    /// With its inputs filled in.
    Go(Vec<Op>),
    /// It cannot be judged yet.
    Wait,
    Halt(StepState, Cause),
}

fn blocked(cause: impl Into<Cause>) -> Verdict {
    Verdict::Halt(StepState::Blocked, cause.into())
}

fn failed(rejection: Rejection) -> Verdict {
    let cause = match rejection.room {
        Some(room) => Cause::with(rejection.code, "target_room", &*room),
        None => rejection.code.into(),
    };
    Verdict::Halt(StepState::Failed, cause)
}

impl Env {
    /// The robot has the step's methods, and the mode allows them.
    pub fn check_available(&self, spec: &StepSpec) -> Result<(), Rejection> {
        spec.capabilities().filter(|it| !it.safety_stop).try_for_each(|it| {
            let (name, method) = (&it.name, &it.device_method);
            let is_missing = method.is_empty() || !self.port.has_method(method);
            refuse_if(
                is_missing,
                ReasonCode::UNKNOWN_CAPABILITY,
                format_args!("capability: this robot has no method for {name}"),
            )?;
            refuse_if(
                !self.config.mode.allows(it),
                ReasonCode::MODE_RESTRICTED,
                format_args!("capability: policy.mode does not allow {name}"),
            )
        })
    }

    pub fn is_long_past(&self, run_at_ms: Option<u64>) -> bool {
        run_at_ms.is_some_and(|it| it.saturating_add(self.config.resume_window_ms) < self.wall_ms)
    }
}

impl Pass<'_> {
    pub(super) fn gates(&mut self, at: usize) -> Verdict {
        self.judge(at).map_or_else(|verdict| verdict, Verdict::Go)
    }

    fn judge(&mut self, at: usize) -> Result<Vec<Op>, Verdict> {
        let (env, Step { spec, progress }) = (&*self.env, self.step(at));
        if spec.needs_authority()
            && !progress.speaker.passes_gate(env.config.require_speaker_policy)
        {
            return Err(blocked(ReasonCode::SPEAKER_NOT_AUTHORIZED));
        }
        let condition = spec.condition.as_ref().filter(|_| !progress.is_committed_to);
        let needs_context = condition.is_some_and(Predicate::reads_context)
            || spec.needs_body()
            || spec.capabilities().any(|it| it.source.is_some());
        let is_reachable =
            if spec.is_immediate_stop() { env.port.is_connected() } else { env.port.is_ready() };
        let is_storable = spec.is_safety_stop() || env.ledger.error.is_none();
        let outcome = match is_storable && (is_reachable || !(spec.is_on_device() || needs_context))
        {
            true => env.check_available(spec).map_err(failed).and_then(|()| self.body_is_free(at)),
            false => Err(Verdict::Wait),
        };
        outcome.inspect_err(|_| self.workflow.scratch(at).context_from = None)?;
        if needs_context {
            self.fresh_context(at)?;
        }
        self.condition_holds(at)?;
        let ops = self.resolve(at)?;
        self.take_body(at)?;
        Ok(ops)
    }

    fn body_is_free(&self, at: usize) -> Result<(), Verdict> {
        let spec = &self.step(at).spec;
        if spec.sets_going().next().is_none() {
            return Ok(());
        }
        let all = || self.others.iter().chain([&*self.workflow]).map(Workflow::body_use);
        if all().any(|it| it.is_unconfirmed) {
            return Err(blocked(ReasonCode::STOP_UNCONFIRMED));
        }
        if spec.run_at_ms.is_none() && all().any(|it| it.is_clearing) {
            Err(Verdict::Wait)
        } else {
            Ok(())
        }
    }

    fn fresh_context(&mut self, at: usize) -> Result<(), Verdict> {
        let next_call = self.env.port.next_id;
        let is_blocked = self.step(at).progress.state == StepState::Blocked;
        let resample_at =
            self.env.port.context_asked_at + RESAMPLE_MS.min(self.env.config.status_poll_ms);
        let wanted = self.step(at).progress.context_from;
        let is_answered = wanted.is_some_and(|from| self.env.has_context(from));
        let is_old = is_blocked
            && is_answered
            && !self.env.port.pushes_context
            && self.env.context.received_at() < self.env.now
            && self.is_due(resample_at);
        let from = wanted.filter(|_| !is_old).unwrap_or(next_call);
        self.workflow.scratch(at).context_from = Some(from);
        self.env.want_context(from);
        if is_blocked && !self.env.port.pushes_context {
            self.is_due(resample_at.max(self.env.now + 1));
        }
        if self.env.has_context(from) { Ok(()) } else { Err(Verdict::Wait) }
    }

    fn condition_holds(&self, at: usize) -> Result<(), Verdict> {
        let (env, Step { spec, progress }) = (&*self.env, self.step(at));
        let stale = |source: &str| blocked(Cause::with(ReasonCode::SOURCE_STALE, "source", source));
        if let Some(condition) = spec.condition.as_ref().filter(|_| !progress.is_committed_to) {
            let result_of = |id: &str| self.workflow.result_for(at, id);
            match condition.evaluate(&Facts {
                context: &env.context,
                now: env.now,
                result_of: &result_of,
            }) {
                Ok(true) => {}
                Ok(false) => {
                    return Err(Verdict::Halt(
                        StepState::Skipped,
                        ReasonCode::CONDITION_FALSE.into(),
                    ));
                }
                Err(Unknown::Source(source)) => return Err(stale(&source)),
                Err(Unknown::Result(step)) => {
                    return Err(blocked(Cause::with(
                        ReasonCode::VALUE_UNAVAILABLE,
                        "step_id",
                        step,
                    )));
                }
            }
        }
        let mut acted_on = spec
            .capabilities()
            .filter(|it| !it.effect.is_read())
            .filter_map(|it| it.source.as_ref());
        acted_on
            .find(|source| env.context.is_usable(source, env.now) != Some(true))
            .map_or(Ok(()), |it| Err(stale(it)))
    }

    fn resolve(&self, at: usize) -> Result<Vec<Op>, Verdict> {
        let (env, Step { spec, progress }) = (&*self.env, self.step(at));
        env.check_trespass(spec, &progress.speaker, self.others).map_err(|it| blocked(it.code))?;
        let resolve = |op: &Op| {
            let op = op.with_inputs(&env.catalog, |id| self.workflow.result_for(at, id))?;
            op.check_rooms(env.context.rooms(env.now)).map(|()| op)
        };
        spec.ops().map(resolve).collect::<Result<_, _>>().map_err(failed)
    }

    /// Admission usually has the body already; a step that waited for a scheduled one has not.
    fn take_body(&mut self, at: usize) -> Result<(), Verdict> {
        let (catalog, spec) = (&self.env.catalog, &self.step(at).spec);
        // A resume replaces no one, so it can only go on with what the body is already there for.
        if let Some(resumed) = spec.capability().and_then(|it| it.resumes())
            && self
                .others
                .iter()
                .any(|it| it.is_rival(catalog) && it.activities().all(|it| it != resumed))
        {
            return Err(Verdict::Halt(StepState::Failed, ReasonCode::BUSY.into()));
        }
        if !spec.needs_body() || spec.run_at_ms.is_some() {
            return Ok(());
        }
        if self.workflow.body_use().leaves_running
            && self.workflow.left_running().any(|it| catalog.is_guarded(it))
        {
            return Err(Verdict::Halt(StepState::Failed, ReasonCode::NO_TERMINAL_EVIDENCE.into()));
        }
        if !self.others.iter().any(|it| it.is_rival(catalog)) {
            return Ok(());
        }
        let speaker = self.step(at).progress.speaker.clone();
        Err(if self.replace_others(&speaker) {
            Verdict::Wait
        } else {
            blocked(ReasonCode::OWNER_MISMATCH)
        })
    }

    /// Makes this the newest workflow, unless that would disarm another speaker's guard.
    pub(super) fn replace_others(&mut self, speaker: &Speaker) -> bool {
        let may_replace = !self.others.iter().any(|it| self.env.is_guarded_from(it, speaker));
        if may_replace {
            self.env.supersede(self.others);
        }
        may_replace
    }
}
