//! `a1-bridge scenario`, inside the test's process.

use std::path::Path;

use clap::Parser;

#[derive(Parser)]
struct Command {
    #[command(flatten)]
    args: a1_scenario::Args,
}

/// The command's error, if it fails.
pub fn run(path: &Path, options: &[&str]) -> Option<String> {
    let words = [&["scenario", path.to_str().unwrap()], options].concat();
    a1_scenario::run(Command::parse_from(words).args).err().map(|error| format!("{error:#}"))
}
