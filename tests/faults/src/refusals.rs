//! Makes the commit of a command fail, with a stop close behind it and a restart after that.
//! Faults at random moments seldom line up like this.

use fastrand::Rng;

use crate::command::{Ask, Command, Speaker, Step, Work};
use crate::generate::{chance, pick};
use crate::plans::ROOMS;
use crate::scenario::Cue;

/// Above the numbers of the script's own steps.
const FIRST_STEP: usize = 1_000;

/// Adds to a script that is in order of time, and keeps it so.
pub fn add(rng: &mut Rng, script: &mut Vec<(u64, Cue)>) {
    let issued: Vec<_> = script
        .iter()
        .filter_map(|(at, cue)| match cue {
            Cue::Issue(command) => Some((*at, command.clone())),
            _ => None,
        })
        .collect();
    let (mut at, chosen) = issued[rng.u32(..issued.len() as u32) as usize].clone();
    let issue = |ask, speaker| Cue::Issue(Command { ask, speaker, ..chosen.clone() });
    let plan = |steps, replan| Ask::Plan { steps, replan, on_conflict: None };

    // The command that fails is the chosen one, or a new one for the same workflow.
    if chance(rng, 70) {
        at += rng.u64(100..4_000);
        let go = Step::plain(FIRST_STEP, Work::Move(pick(rng, &ROOMS)));
        let stop = Step::plain(FIRST_STEP + 1, Work::StopCleaning);
        let cue = match rng.u8(..9) {
            0 | 1 => issue(plan(vec![go], false), chosen.speaker),
            2 => issue(plan(vec![go], true), chosen.speaker),
            3 => issue(plan(Vec::new(), true), chosen.speaker),
            4 => issue(plan(vec![go, stop], false), chosen.speaker),
            5 => issue(plan(vec![Step { is_compensation: true, ..go }], false), chosen.speaker),
            6 => issue(Ask::SpeakerUpdate, Speaker::Barred),
            _ => {
                script.push((at - 90, issue(Ask::Pause, chosen.speaker)));
                issue(Ask::Resume, chosen.speaker)
            }
        };
        script.push((at, cue));
    }
    let stall_ms = pick(rng, &[0, 0, 300]);
    script.push((at, Cue::DiskStalls { for_ms: stall_ms }));
    script.push((at, Cue::DiskFails { for_ms: stall_ms + pick(rng, &[60, 900, 3_000]) }));
    if chance(rng, 40) {
        script.push((at - 40, Cue::DeviceDrops { for_ms: rng.u64(1_000..20_000) }));
    }
    let stop = match rng.u8(..5) {
        0..3 => plan(vec![Step::plain(FIRST_STEP + 2, Work::StopMovement)], false),
        3 => Ask::Pause,
        _ => Ask::Cancel { compensate: rng.bool() },
    };
    if chance(rng, 70) {
        script.push((at + rng.u64(1..600), issue(stop, chosen.speaker)));
    }
    let crash =
        Cue::Crash { after_points: rng.u32(..6), power_loss: chance(rng, 20), down_ms: 500 };
    script.push((at + rng.u64(..8_000), crash));

    script.sort_by_key(|(at, _)| *at);
    number_commands(script);
}

/// A command's number is its place among the commands, in order of time.
pub fn number_commands(script: &mut [(u64, Cue)]) {
    let commands = script.iter_mut().filter_map(|(_, cue)| match cue {
        Cue::Issue(command) => Some(command),
        _ => None,
    });
    commands.enumerate().for_each(|(number, command)| command.number = number);
}
