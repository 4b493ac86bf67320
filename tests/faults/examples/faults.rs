//! Long runs of the fault simulation, and replays of one seed.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;

const FAILURES_KEPT: usize = 1_000;

#[derive(Parser)]
struct Args {
    /// Stop once this many workflows have been accepted and followed to their end
    #[arg(long, default_value_t = 1_000_000)]
    workflows: u64,
    #[arg(long, default_value_t = 0)]
    first_seed: u64,
    /// Print this seed's timeline instead, shrunk if it fails
    #[arg(long, value_name = "SEED")]
    replay: Option<u64>,
}

fn main() -> ExitCode {
    let args = Args::parse();
    if let Some(seed) = args.replay {
        println!("{}", a1_faults::explain(seed));
        return ExitCode::SUCCESS;
    }
    let started = Instant::now();
    let (tally, failures) = a1_faults::search(args.first_seed..u64::MAX, |tally, failures| {
        let (workflows, seconds) = (tally.get("workflows"), started.elapsed().as_secs());
        if tally.get("seeds") % 10_000 == 0 {
            eprintln!("{workflows} workflows, {} violations, {seconds} s", failures.len());
        }
        workflows < args.workflows && failures.len() < FAILURES_KEPT
    });
    println!("{tally}{} violations in {:.0?}", failures.len(), started.elapsed());
    let mut by_check: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for failure in &failures {
        let violation = &failure.violation;
        by_check
            .entry((violation.invariant as u8, violation.check))
            .or_default()
            .push(failure.seed);
    }
    for ((invariant, check), seeds) in by_check {
        let first = &seeds[..seeds.len().min(8)];
        println!("invariant {invariant}, {check}: {} seeds, first {first:?}", seeds.len());
    }
    if failures.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
