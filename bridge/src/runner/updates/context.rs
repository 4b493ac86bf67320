//! What a new planning context brings: a press of the stop button, signals, and activities' ends.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::button::{self, ButtonReading};
use super::{Audience, outlived};
use crate::context::{Context, SignalState};
use crate::dialect::Reply;
use crate::runner::environment::{Environment, Purpose, Urgency};
use crate::runner::model::{CallId, Claim, LeftRunning, Reason, Workflows};
use crate::runner::rules::evidence;
use crate::runner::transitions;
use crate::time::BootMs;

/// How often the context is asked for while a task has the body.
const WHILE_MOVING_MS: u64 = 5_000;
const AFTER_ERROR_MS: u64 = 500;

/// What earlier contexts said. It is stored, so that a restart takes nothing old for news.
#[derive(Serialize, Deserialize)]
pub struct ContextWatch {
    pub signals: SignalState,
    pub button: Option<ButtonReading>,
}

impl ContextWatch {
    pub fn take_reply(&mut self, call: CallId, reply: Reply, to: &mut Audience<'_>) {
        if to.env.device.has_context(call) {
            return;
        }
        if let Some(raw) = to.env.catalog.dialect().context_in(&reply) {
            return self.take(raw, Some(call), to);
        }
        let device = &mut to.env.device;
        let is_passing_error = matches!(reply, Reply::Error { .. })
            && !reply.has_code("UNSUPPORTED")
            && device.has_given_context()
            && !device.pushes_context();
        if is_passing_error {
            // It says no more than silence does. The wait keeps the next call from following at once.
            let asks_again_at = to.env.clock.now + AFTER_ERROR_MS;
            return device.calls.await_again(call, Purpose::Context, asks_again_at);
        }
        if matches!(reply, Reply::Lost) && device.has_given_context() {
            // It may have told of the stop button, so whatever waits for it asks again.
            to.env.device.distrust_context();
            if !to.env.device.is_ready() {
                to.env.device.ask_for_context(to.env.clock.now);
            }
        } else {
            to.env.device.set_context(None, Some(call), to.env.clock.now);
        }
        to.workflows.wake_waiting();
    }

    /// `answers` is absent for a push.
    pub fn take(&mut self, raw: &Value, answers: Option<CallId>, to: &mut Audience<'_>) {
        let now = to.env.clock.now;
        let was_pushed_to = to.env.device.pushes_context() && answers.is_none();
        to.env.device.set_context(
            Some(Context::new(&to.env.catalog, raw, now, to.env.clock.wall)),
            answers,
            now,
        );
        // First, since the same context may show that the button has ended an activity.
        let press = button::read(&mut self.button, was_pushed_to, to.env);
        let is_button = press.is_some();
        if let Some(press) = press {
            to.commands.stop_at_once(press, to.workflows, to.env);
        }
        let before = self.signals.clone();
        for (signal, params) in self.signals.update(to.env.device.context(), now) {
            to.uplink.signal(signal, params, to.workflows, to.env);
        }
        if self.signals != before {
            to.env.writes.want(Urgency::Lazy, now);
        }
        follow_activities(to.workflows, answers, is_button, to.env);
        outlived::follow(to.workflows, answers, to.env);
        to.workflows.wake_waiting();
    }
}

fn follow_activities(
    all: &mut Workflows,
    answers: Option<CallId>,
    is_button: bool,
    env: &Environment,
) {
    for at in 0..all.live.len() {
        for id in all.live[at].select(|step| !step.left_running.is_empty()) {
            for left in all.live[at][id].left_running.clone() {
                if evidence::context_shows_end(&left, answers, env) {
                    let by_button = is_button.then_some(Reason::CancelledOnDevice);
                    let reason = by_button.or_else(|| evidence::why_ended(&left.activity, all));
                    transitions::activity::end(&mut all.live[at], id, &left.activity, reason);
                } else if !left.was_seen && evidence::is_running(&left.activity, env) == Some(true)
                {
                    for same in &mut all.live[at].edit(id).left_running {
                        same.was_seen |= same.activity == left.activity;
                    }
                }
            }
        }
    }
}

/// When to ask for a context. It is asked for while anything runs, even if DeviceAgent pushes it,
/// since the listener may have been lost.
pub fn context_poll_at(all: &Workflows, is_busy: bool, env: &Environment) -> Option<BootMs> {
    let can_show = |left: &LeftRunning| {
        env.catalog.activity(&left.activity).is_some_and(|controls| controls.running.is_some())
    };
    let mut leaving = all.live.iter().filter(|workflow| workflow.body().claim != Claim::None);
    let is_needed = is_busy
        || leaving.any(|workflow| workflow.any(|step| step.left_running.iter().any(can_show)));
    let is_moving = is_busy
        && all.live.iter().any(|workflow| {
            workflow.body().claim == Claim::Claimed
                && workflow.any(|step| step.live_run().is_some())
        });
    let interval_ms =
        env.config.status_poll_ms.min(if is_moving { WHILE_MOVING_MS } else { u64::MAX });
    is_needed.then_some(env.device.context_asked_at()? + interval_ms)
}
