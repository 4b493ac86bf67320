//! `a1-bridge scenario`, inside the test's process.

use std::path::Path;

use clap::Parser;

#[derive(Parser)]
struct Command {
    #[command(flatten)]
    args: a1_scenario::Args,
}

/// What it prints, and its error if it fails.
pub fn run(path: &Path, options: &[&str]) -> (String, Option<String>) {
    let words = [&["scenario", path.to_str().unwrap()], options].concat();
    let mut out = Vec::new();
    let result = a1_scenario::run_to(&Command::parse_from(words).args, &mut out);
    (String::from_utf8(out).unwrap(), result.err().map(|error| format!("{error:#}")))
}
