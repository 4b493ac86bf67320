//! An ordinary home, on top of a script: people who stop the robot, a DeviceAgent whose results
//! contradict their requests, a sloppy cloud, and an operator who changes the mode.

use a1_bridge::Mode;
use a1_sim::Happening;
use fastrand::Rng;
use serde_json::{Value, json};

use crate::flaws::Flaw;
use crate::generate::{chance, pick};
use crate::plans::ROOMS;
use crate::scenario::Cue;

/// Adds to a script that is in order of time, and keeps it so.
pub fn add(rng: &mut Rng, script: &mut Vec<(u64, Cue)>) {
    let sloppiness = pick(rng, &[0, 0, 15, 60]);
    let mut issued = Vec::new();
    for (at, cue) in script.iter_mut() {
        let Cue::Issue(command) = cue else { continue };
        issued.push(*at);
        if chance(rng, sloppiness) {
            command.flaw = Flaw::pick_for(command, rng);
        }
    }
    for _ in 0..pick(rng, &[0, 0, 1, 1, 2, 4]) {
        let spread = pick(rng, &[150, 8_000, 25_000, 25_000]);
        let at = pick(rng, &issued) + rng.u64(..spread);
        script.push((at, event(rng)));
    }
    script.sort_by_key(|(at, _)| *at);
}

fn event(rng: &mut Rng) -> Cue {
    let fields = |value: Value| value.as_object().cloned().unwrap_or_default();
    let other_app = |method: &str, params| Happening::OtherApp {
        method: method.to_owned(),
        params: fields(params),
    };
    Cue::Robot(match rng.u8(..14) {
        0..3 => Happening::PressStop {},
        3 | 4 => other_app("stopMovement", json!({})),
        5 | 6 => other_app("stopCleaning", json!({})),
        7 => other_app("setAirCleanerOperation", json!({"action": 0})),
        8 => other_app("stopSecurityMode", json!({})),
        9 | 10 => Happening::StrayNext { room: pick(rng, &ROOMS).to_owned() },
        11 => {
            let result = fields(json!({"physicalCompletionObserved": false}));
            Happening::MisreportNext {
                method: pick(rng, &["setMoveTo", "returnToStation"]).to_owned(),
                result,
            }
        }
        12 => {
            let tasks = [
                json!(null),
                json!({"task_id": 1, "state": null}),
                json!({"task_id": "x", "request_id": 7, "state": "?"}),
            ];
            Happening::ListOddTask { task: tasks[rng.usize(..tasks.len())].clone() }
        }
        _ => return Cue::RestartInto(pick(rng, &[Mode::Shadow, Mode::NonMotion])),
    })
}
