//! Runs many seeds, and makes a failing one small.

use std::ops::Range;
use std::sync::mpsc::{RecvTimeoutError, sync_channel};
use std::thread;
use std::time::Duration;

use a1_sim::Dialect;

use crate::{Invariant, Scenario, Tally, Violation, run};

/// A seed takes milliseconds. One that takes this long is in a loop inside the runner.
const HANG: Duration = Duration::from_secs(60);

/// A seed that breaks an invariant.
#[derive(Debug)]
pub struct Failure {
    pub seed: u64,
    pub violation: Violation,
}

/// Runs seeds in order for as long as `goes_on` says, given the tally and the failures so far.
pub fn search(
    dialect: Dialect,
    seeds: Range<u64>,
    mut goes_on: impl FnMut(&Tally, &[Failure]) -> bool,
) -> (Tally, Vec<Failure>) {
    let (sender, outcomes) = sync_channel(256);
    let mut queue = seeds.clone();
    thread::spawn(move || {
        queue.try_for_each(|seed| sender.send(run(&Scenario::new(seed, dialect), false)).ok())
    });
    let (mut tally, mut failures) = (Tally::default(), Vec::new());
    for seed in seeds {
        match outcomes.recv_timeout(HANG) {
            Ok(outcome) => {
                tally.count("seeds");
                tally.add(&outcome.tally);
                failures.extend(outcome.violation.map(|violation| Failure { seed, violation }));
            }
            Err(error) => {
                let is_hung = error == RecvTimeoutError::Timeout;
                let check = if is_hung { "a pass never settles" } else { "a panic" };
                let violation =
                    Violation { invariant: Invariant::Settles, check, subject: String::new() };
                failures.push(Failure { seed, violation });
                break;
            }
        }
        if !goes_on(&tally, &failures) {
            break;
        }
    }
    (tally, failures)
}

/// A seed's timeline. If it fails, that of the simplest scenario found that fails the same check.
pub fn explain(dialect: Dialect, seed: u64) -> String {
    let mut scenario = Scenario::new(seed, dialect);
    let failed_check = |it: &Scenario| run(it, false).violation.map(|it| it.check);
    if let Some(check) = failed_check(&scenario) {
        while let Some(simpler) =
            scenario.simpler().into_iter().find(|it| failed_check(it) == Some(check))
        {
            scenario = simpler;
        }
    }
    let outcome = run(&scenario, true);
    let verdict = outcome.violation.map_or("no violation".to_owned(), |it| it.to_string());
    let Scenario { agent, config, .. } = scenario;
    format!("{agent:?}\n{config:?}\n{}\nseed {seed}: {verdict}", outcome.timeline.join("\n"))
}
