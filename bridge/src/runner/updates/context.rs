//! What a new planning context brings: a press of the stop button, signals, and activities' ends.

use serde_json::Value;

use super::Audience;
use crate::context::{Context, SignalState};
use crate::contract::Fields;
use crate::dialect::Reply;
use crate::runner::environment::{Environment, Urgency};
use crate::runner::model::{CallId, Change, Workflow};
use crate::runner::rules::evidence;
use crate::runner::transitions;
use crate::time::WallMs;

/// What earlier contexts said. It is stored, so that a restart takes nothing old for news.
pub struct ContextWatch {
    pub signals: SignalState,
    pub last_user_stop: Option<WallMs>,
}

impl ContextWatch {
    pub fn take_reply(&mut self, call: CallId, reply: Reply, to: &mut Audience<'_>) {
        if to.env.device.is_context_newer_than(call) {
            return;
        }
        if let Reply::Ok(Value::Object(raw)) = reply {
            return self.take(&raw, Some(call), to);
        }
        to.env.device.set_context(None, Some(call));
        to.workflows.wake_waiting();
    }

    /// `answers` is absent for a push.
    pub fn take(&mut self, raw: &Fields, answers: Option<CallId>, to: &mut Audience<'_>) {
        let now = to.env.clock.now;
        to.env.device.set_context(Some(Context::new(&to.env.catalog, raw, now)), answers);
        // First, since the same context may show that the button has ended an activity.
        if let Some(press) = self.new_button_press(to.env) {
            to.commands.stop_at_once(press, to.workflows, to.env);
        }
        let before = self.signals.clone();
        for signal in self.signals.update(to.env.device.context(), now) {
            to.uplink.signal(signal, to.workflows, to.env);
        }
        if self.signals != before {
            to.env.writes.want(Urgency::Lazy, now);
        }
        for workflow in &mut to.workflows.live {
            follow_activities(workflow, answers, to.env);
        }
        to.workflows.wake_waiting();
    }

    fn new_button_press(&mut self, env: &mut Environment) -> Option<Change> {
        let reported = env.device.context().value("task_manager.last_user_stop_ms", env.clock.now);
        let pressed_at = WallMs(reported?.as_u64()?);
        let before = self.last_user_stop.replace(pressed_at);
        if before == Some(pressed_at) {
            return None;
        }
        env.writes.want(Urgency::Lazy, env.clock.now);
        if before.is_none() || pressed_at == WallMs(0) {
            return None;
        }
        let pressed_at = env.clock.place(pressed_at).min(env.clock.now);
        let is_seen_at_once = env.device.pushes_context()
            && env.device.connected_at().is_some_and(|connected_at| connected_at < pressed_at);
        Some(Change::StopButton { asked_before: (!is_seen_at_once).then_some(pressed_at) })
    }
}

fn follow_activities(workflow: &mut Workflow, answers: Option<CallId>, env: &Environment) {
    for id in workflow.select(|step| !step.left_running.is_empty()) {
        for left in workflow[id].left_running.clone() {
            if evidence::context_shows_end(&left, answers, env) {
                transitions::activity::forget(workflow, &left.activity);
            } else if !left.was_seen && evidence::is_running(&left.activity, env) == Some(true) {
                for same in &mut workflow.edit(id).left_running {
                    same.was_seen |= same.activity == left.activity;
                }
            }
        }
    }
}
