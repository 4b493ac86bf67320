//! From a seed to a scenario. Each has its own mix of faults, so that rare ones meet.

use a1_bridge::runner::Config;
use a1_sim::{Dialect, Happening, Options, SensorState, Source};
use fastrand::Rng;

use crate::plans::{Planner, ROOMS};
use crate::scenario::{Cue, Noise, Scenario};
use crate::{household, refusals};

const FAULT_KINDS: u8 = 24;

pub fn chance(rng: &mut Rng, percent: u8) -> bool {
    percent > 0 && rng.u8(..100) < percent
}

pub fn pick<T: Copy>(rng: &mut Rng, options: &[T]) -> T {
    options[rng.u32(..options.len() as u32) as usize]
}

impl Scenario {
    pub fn new(seed: u64, dialect: Dialect) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let workflows = rng.u32(2..9) as usize;
        let mut planner = Planner::new(rng);
        (0..workflows).fold(100, |at, workflow| planner.workflow(workflow, at));
        let mut script = planner.script;
        script.sort_by_key(|(at, _)| *at);
        let issued: Vec<_> = script.iter().map(|(at, _)| *at).collect();
        refusals::number_commands(&mut script);
        let kinds: Vec<_> = (0..rng.u8(1..7)).map(|_| rng.u8(..FAULT_KINDS)).collect();
        for _ in 0..rng.u8(..10) {
            // Most faults fall just before or after a command, when there is something to break.
            let near = rng.u32(..issued.len() as u32) as usize;
            let spread = pick(rng, &[60, 150, 8_000, 25_000]);
            let at = issued[near] - 30 + rng.u64(..spread);
            let kind = pick(rng, &kinds);
            let (cue, undo) = fault(rng, kind, near);
            script.push((at, cue));
            script.extend(undo.map(|it| (at + duration(rng), Cue::Robot(it))));
        }
        script.sort_by_key(|(at, _)| *at);
        let mut agent = Options {
            dialect,
            push_context: rng.bool(),
            get_info: chance(rng, 80),
            idempotent_submit: chance(rng, 30) && dialect == Dialect::Assumed,
            freshness_metadata: chance(rng, 85),
            enforce_timeouts: rng.bool(),
            noise: chance(rng, 30),
            recent_tasks: pick(rng, &[2, 16, 512]),
            ..Options::default()
        };
        let config = match chance(rng, 15) {
            true => Config::default(),
            false => Config {
                decision_timeout_ms: 25_000,
                resume_window_ms: 60_000,
                ..Config::default()
            },
        };
        let (cloud_noise, device_noise) = (noise(rng), noise(rng));
        if chance(rng, 30) {
            refusals::add(rng, &mut script);
        }
        household::add(rng, &mut script);
        let garbling = pick(rng, &[0, 0, 0, 20]);
        // With no `Date` and a wrong clock, nothing can tell a good stamp from a bad one.
        let has_wrong_clock =
            script.iter().any(|(_, cue)| matches!(cue, Cue::Robot(Happening::StepClock { .. })));
        let tells_time = has_wrong_clock || chance(rng, 70);
        if chance(rng, 8) {
            script.push((
                pick(rng, &issued) + rng.u64(..8_000),
                Cue::Robot(Happening::DropListener {}),
            ));
            script.sort_by_key(|(at, _)| *at);
        }
        if dialect == Dialect::Sources {
            agent.last_user_stop_ms = Some(chance(rng, 25));
        }
        Self { seed, agent, config, cloud_noise, device_noise, garbling, tells_time, script }
    }
}

fn noise(rng: &mut Rng) -> Noise {
    let mut rate = || pick(rng, &[0, 0, 0, 3, 15]);
    Noise { lost: rate(), repeated: rate(), late: rate() }
}

fn duration(rng: &mut Rng) -> u64 {
    let longest = pick(rng, &[50, 2_000, 2_000, 15_000, 15_000, 100_000]);
    rng.u64(1..longest)
}

/// A fault, and the happening that ends it if it does not end by itself.
fn fault(rng: &mut Rng, kind: u8, command: usize) -> (Cue, Option<Happening>) {
    use Happening::*;
    let for_ms = duration(rng);
    let once = |happening| (Cue::Robot(happening), None);
    let lasting = |begin, end| (Cue::Robot(begin), Some(end));
    let switched = |switch: fn(bool) -> Happening| lasting(switch(true), switch(false));
    let room = pick(rng, &ROOMS).to_owned();
    let methods = ["setMoveTo", "setAirCleanerOperation", "setConfig", "stopCleaning"];
    let (method, reason_code) = (pick(rng, &methods).to_owned(), "DEVICE_ERROR".to_owned());
    let cue = match kind {
        0..6 => Cue::Crash { after_points: rng.u32(..24), power_loss: kind > 3, down_ms: for_ms },
        6 | 7 => Cue::DiskFails { for_ms },
        8 => Cue::DiskStalls { for_ms },
        9 => Cue::Suspend { for_ms: for_ms * pick(rng, &[1, 1, 8]) },
        10 => Cue::CloudDrops { for_ms },
        11 => Cue::DeviceDrops { for_ms },
        12 => Cue::Repeat(command),
        13 | 14 => return once(RestartAgent {}),
        15 => {
            let (method, name, value) =
                pick(rng, &[("setMoveTo", "position", "안방"), ("setLlmTts", "text", "알림")]);
            let params = [(name.to_owned(), value.into())].into_iter().collect();
            return once(OtherApp { method: method.to_owned(), params });
        }
        16 => return once(StepClock { by_ms: rng.i64(-600_000..600_000) }),
        17 => return switched(|on| IgnoreCancels { on }),
        18 => return switched(|on| StopsFail { on }),
        19 => return switched(|on| LoseEvents { on }),
        20 => return switched(|on| Unresponsive { on }),
        21 => return lasting(BlockPath { room }, ClearPath { room: None }),
        22 => {
            return once(match rng.u8(..5) {
                0 => PressStop {},
                1 => FailNext { method, reason_code, reason_params: Default::default() },
                2 => RefuseNext { method, reason_code },
                3 => HangNext { method: "setMoveTo".to_owned() },
                _ => LoseReplies { count: 2 },
            });
        }
        _ => {
            let sensor = |state| SetSensor { source: Source::Battery, state };
            let security = |reasons| SecurityUnavailable { reasons };
            return match rng.u8(..4) {
                0 => lasting(sensor(SensorState::Stale), sensor(SensorState::Ready)),
                1 => lasting(SetBattery { percent: 12 }, SetBattery { percent: 90 }),
                2 => lasting(security(vec!["no_subscription".to_owned()]), security(Vec::new())),
                _ => once(SetSetting { key: "mute".to_owned(), value: rng.bool().into() }),
            };
        }
    };
    (cue, None)
}
