//! Long runs of the fault simulation, and replays of one seed.

use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;

const FAILURES_KEPT: usize = 50;

#[derive(Parser)]
struct Args {
    /// Stop once this many workflows have been accepted and followed to their end
    #[arg(long, default_value_t = 1_000_000)]
    workflows: u64,
    #[arg(long, default_value_t = 0)]
    first_seed: u64,
    /// Which simulated DeviceAgent
    #[arg(long, default_value = "assumed")]
    dialect: a1_sim::Dialect,
    /// Print this seed's timeline instead, shrunk if it fails
    #[arg(long, value_name = "SEED")]
    replay: Option<u64>,
}

fn main() -> ExitCode {
    let args = Args::parse();
    if let Some(seed) = args.replay {
        println!("{}", a1_faults::explain(args.dialect, seed));
        return ExitCode::SUCCESS;
    }
    let (started, mut told) = (Instant::now(), 0);
    let (tally, failures) =
        a1_faults::search(args.dialect, args.first_seed..u64::MAX, |tally, failures| {
            let (workflows, seconds) = (tally.get("workflows"), started.elapsed().as_secs());
            failures[told..].iter().for_each(|it| eprintln!("seed {}: {}", it.seed, it.violation));
            told = failures.len();
            if tally.get("seeds") % 10_000 == 0 {
                eprintln!("{workflows} workflows, {} violations, {seconds} s", failures.len());
            }
            workflows < args.workflows && failures.len() < FAILURES_KEPT
        });
    println!("{tally}{} violations in {:.0?}", failures.len(), started.elapsed());
    if failures.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
