//! What each method does to the robot.

mod activities;
mod controls;
mod panel;
mod reads;
mod schedules;

pub(crate) use panel::{Panel, Settings};
pub(crate) use schedules::Schedules;

use crate::{
    Failure, Simulator,
    action::{Action, Change, Read},
    task::{Key, Work},
};

/// How long a `queued_wait` method holds its queue.
const BRIEF_MS: u64 = 50;
const OBSERVATION_MS: u64 = 2_000;
const APP_SESSION_MS: u64 = 90_000;

impl Simulator {
    pub(crate) fn execute(&mut self, key: Key, action: Action) -> Result<(), Failure> {
        if action.needs_body() {
            return self.begin_activity(key, &action);
        }
        if let Some((verb, activity)) = action.verb() {
            let ending = self.control(verb, activity).into();
            self.finish(key, ending);
            return Ok(());
        }
        let ms = match &action {
            Action::Read(Read::Reqmap {} | Read::ObserveVisionSemantics {}) => OBSERVATION_MS,
            Action::Change(Change::SetLauncherScreen { screen }) if screen == panel::VITAL_SIGN => {
                self.open_app(key);
                APP_SESSION_MS
            }
            _ => BRIEF_MS,
        };
        match self.tasks.live.get_mut(&key).filter(|task| task.queue().is_some()) {
            Some(task) => task.done_at = Some(self.clock.now + ms),
            None => self.complete_in_place(key),
        }
        Ok(())
    }

    /// Applies a method that does not use the body, and ends its task.
    pub(crate) fn complete_in_place(&mut self, key: Key) {
        let Some(task) = self.tasks.live.get(&key) else { return };
        let (name, Work::Method { action, .. }) = (task.name.clone(), task.work.clone()) else {
            return;
        };
        let result = match action {
            Action::Read(read) => self.read(key, &read),
            Action::Change(change) => self.change(key, &name, change),
            Action::Schedule(action) => self.manage_schedules(action),
            _ => return,
        };
        let result = result.map(|mut result| {
            result["executorTrace"] = format!("{}/{key}", name.method).into();
            result
        });
        self.finish(key, result.into());
    }
}
