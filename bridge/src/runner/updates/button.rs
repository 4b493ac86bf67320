//! The robot's stop button. Between two steps there is no task for it to cancel, so a press is
//! known by a change of `task_manager.last_user_stop_ms`.

use serde::{Deserialize, Serialize};

use crate::contract::milliseconds;
use crate::runner::environment::{Clock, Environment, Urgency};
use crate::runner::model::Change;
use crate::time::{BootMs, WallMs};

/// The two clocks may drift this far apart without the wall clock having been set.
const DRIFT_MS: u64 = 2_000;

/// The last look at the button. It is stored, so that a press during a restart is seen too.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ButtonReading {
    /// Absent until the first press.
    pub last_press: Option<WallMs>,
    pub read_at: BootMs,
    pub wall_then: WallMs,
}

/// Reads the context that has just come. `was_pushed_to` if DeviceAgent was pushing each change.
pub fn read(
    last: &mut Option<ButtonReading>,
    was_pushed_to: bool,
    env: &mut Environment,
) -> Option<Change> {
    let clock = env.clock;
    let reported = env.device.context().last_value("task_manager.last_user_stop_ms");
    if last.is_none()
        && reported.is_none()
        && env.device.context().is_usable("task_manager", clock.now) == Some(false)
    {
        return None;
    }
    // A restarted DeviceAgent may have forgotten the last press, which is no new one.
    let press = reported.and_then(milliseconds).filter(|ms| *ms > 0).map(WallMs);
    let last_press = press.or(last.and_then(|last| last.last_press));
    let before =
        last.replace(ButtonReading { last_press, read_at: clock.now, wall_then: clock.wall });
    if before.is_some_and(|before| before.last_press == last_press) {
        return None;
    }
    env.writes.want(Urgency::Lazy, clock.now);
    let pressed_at = clock.place(press?);
    let asked_before = match before {
        // The very first reading may tell of a press of any age.
        None => Some(pressed_at),
        Some(before) if !was_pushed_to => latest_time_of(pressed_at, before, clock),
        Some(_) => None,
    };
    Some(Change::StopButton { asked_before })
}

/// A press that is seen late does not concern what was asked after it. But its time counts only if
/// the wall clock has not been set since the reading before.
fn latest_time_of(pressed_at: BootMs, before: ButtonReading, clock: Clock) -> Option<BootMs> {
    let expected_wall = before.wall_then.0.saturating_add(clock.now.since(before.read_at));
    let drift_ms = expected_wall.abs_diff(clock.wall.0);
    let is_plausible = before.read_at <= pressed_at + DRIFT_MS && pressed_at <= clock.now;
    (drift_ms <= DRIFT_MS && is_plausible).then(|| pressed_at + drift_ms)
}
