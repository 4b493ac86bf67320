//! The `a1-bridge` command.

mod catalog;
mod check;
mod demo;
mod files;
mod logging;
mod probe;
mod replay;
mod run;
mod schema;
mod schema_style;
mod turns;

use std::io::{ErrorKind, Write, stdout};
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

/// Runs the cloud's workflows on the A1 robot's TaskManager, durably and at most once.
#[derive(Parser)]
#[command(name = "a1-bridge", version, after_help = EXAMPLES)]
enum Command {
    /// Play a plan with a cloud, a bridge and the simulator in one process
    Demo(demo::Args),
    /// Run the development cloud and its web console, with a simulated robot
    #[command(after_help = "Examples:\n  a1-bridge console\n  a1-bridge console --no-sim")]
    Console(a1_console::Args),
    /// Admit a plan without running it: print the calls it would make, or why not
    Check(check::Args),
    /// Run the bridge as a host process
    Run(run::Args),
    /// Run the TaskManager simulator
    #[command(
        after_help = "Examples:\n  a1-bridge sim --listen unix:/tmp/a1.sock --speed 10\n  a1-bridge sim --fleet 100 --cloud ws://127.0.0.1:8700/bridge"
    )]
    Sim(a1_console::fleet::Args),
    /// Run scenario files against the simulator, in virtual time
    #[command(
        after_help = "Examples:\n  a1-bridge scenario tests/scenarios\n  a1-bridge scenario my.toml --timeline"
    )]
    Scenario(a1_scenario::Args),
    /// Play a robot's recording on today's runner, and stop at the first output that differs
    Replay(replay::Args),
    /// Report what a TaskManager supports: with reads only, or with --active by running tasks
    Probe(probe::Args),
    /// List the capabilities that the cloud can ask for
    Catalog(catalog::Args),
    /// Print the JSON Schema of one direction of a protocol
    Schema(schema::Args),
    /// Print completions for a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

const EXAMPLES: &str = "\
Examples:
  a1-bridge demo                                 go to 거실, clean it, go to 안방
  a1-bridge console                              the same in a browser, with faults to try
  a1-bridge check plan.json                      see what a plan would do
  a1-bridge sim --listen unix:/tmp/a1.sock       a robot to run against
  a1-bridge run --config bridge.toml             connect it to your cloud
  a1-bridge scenario my-scenarios/               run scenario files in virtual time
  a1-bridge replay 000001-failure.jsonl          see what happened on a robot";

fn main() -> ExitCode {
    let command = Command::parse();
    let log = logging::start(if matches!(command, Command::Run(_)) { "info" } else { "error" });
    let outcome = execute(command);
    log.finish();
    match outcome {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        // Whoever was reading, such as `head`, has had enough.
        Err(error)
            if error
                .downcast_ref()
                .is_some_and(|it: &std::io::Error| it.kind() == ErrorKind::BrokenPipe) =>
        {
            ExitCode::FAILURE
        }
        Err(error) => {
            eprintln!("a1-bridge: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// False if the command worked and its answer is no.
fn execute(command: Command) -> anyhow::Result<bool> {
    match command {
        Command::Demo(args) => block_on(demo::run(args)),
        Command::Console(args) => {
            let catalog = files::load_catalog(args.catalog.as_deref())?;
            block_on(a1_console::run(args, catalog)).map(|()| true)
        }
        Command::Check(args) => check::run(&args),
        Command::Run(args) => block_on(run::run(args)).map(|()| true),
        Command::Sim(args) => block_on(a1_console::fleet::run(args)).map(|()| true),
        Command::Scenario(args) => a1_scenario::run(args).map(|()| true),
        Command::Replay(args) => replay::run(&args),
        Command::Probe(args) => block_on(probe::run(args)),
        Command::Catalog(args) => catalog::run(&args).map(|()| true),
        Command::Schema(args) => schema::run(&args).map(|()| true),
        Command::Completions { shell } => {
            use clap_complete::Generator;
            let mut command = Command::command().bin_name("a1-bridge");
            command.build();
            let mut script = Vec::new();
            shell.try_generate(&command, &mut script)?;
            // For bash, clap_complete spells a hyphenated command in two ways, which never match.
            let script = String::from_utf8(script)?.replace("a1__subcmd__bridge", "a1__bridge");
            stdout().write_all(script.as_bytes())?;
            Ok(true)
        }
    }
}

fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(work);
    // A name lookup cannot be interrupted, and must not hold up the exit.
    runtime.shutdown_background();
    outcome
}
