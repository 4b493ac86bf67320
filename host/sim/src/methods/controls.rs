//! Stopping, pausing and resuming what the body does.

use serde_json::{Value, json};

use super::activities::physical;
use crate::{
    Activity, Cause, Deed, Failure, Simulator, TaskState, action::Verb, body::Phase, task::Ending,
};

impl Simulator {
    pub(super) fn control(&mut self, verb: Verb, activity: Activity) -> Result<Value, Failure> {
        if verb == Verb::Stop {
            if self.faults.stops_fail {
                return Err(Failure::new("DEVICE_ERROR"));
            }
            match activity {
                Activity::Movement => self.stop_movement(),
                _ => self.stop_activity(activity),
            }
            return Ok(physical("stopped"));
        }
        self.body.job_of(activity).ok_or_else(|| Failure::new("NOT_RUNNING"))?;
        self.set_paused(verb == Verb::Pause);
        Ok(json!({}))
    }

    fn stop_activity(&mut self, activity: Activity) {
        let Some(job) = self.body.job_of(activity) else { return };
        let ending = match activity {
            Activity::Cleaning if job.under_way => Ending::Completed(physical("stopped")),
            Activity::Interaction => Ending::Completed(json!({ "outcome": "stopped" })),
            _ => Ending::Cancelled,
        };
        self.end_job(ending, Cause::Stopped);
    }

    /// Ends whatever moves or would move later. A patrol stays armed.
    fn stop_movement(&mut self) {
        let Some(job) = &self.body.job else { return };
        let will_move = self.body.moving
            || job.plan.iter().any(|phase| phase.moves() || matches!(phase, Phase::Go(_)));
        if job.activity == Activity::Security && job.under_way {
            self.set_paused(true);
        } else if job.activity != Activity::Cleaning || will_move {
            self.end_job(Ending::Cancelled, Cause::Stopped);
        }
    }

    fn set_paused(&mut self, paused: bool) {
        let Some(job) = self.body.job.as_mut().filter(|job| job.paused != paused) else { return };
        (job.paused, job.blocked) = (paused, false);
        let (activity, waiting, task) = (job.activity, job.task, job.by.clone());
        if activity == Activity::Cleaning {
            self.panel.last_clean_action = if paused { "pause" } else { "resume" };
        }
        let state = if paused {
            self.halt();
            self.record(Deed::ActivityPaused { activity, task });
            TaskState::Paused
        } else {
            self.record(Deed::ActivityResumed { activity, task });
            TaskState::Running
        };
        waiting.into_iter().for_each(|key| self.set_state(key, state, None));
    }

    /// The button on the robot, which no fault disables.
    pub(crate) fn press_stop(&mut self) {
        let is_new = |at: &u64| Some(*at) != self.panel.last_user_stop_ms;
        self.panel.last_user_stop_ms = (self.clock.wall()..).find(is_new);
        self.end_job(Ending::Cancelled, Cause::StopButton);
        for key in
            self.tasks.keys_where(|task| task.needs_body() && task.state != TaskState::Scheduled)
        {
            self.finish(key, Ending::Cancelled);
        }
    }
}
