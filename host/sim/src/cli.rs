//! `a1-bridge sim`.

use std::{
    io::{self, Write},
    path::PathBuf,
    sync::Arc,
};

use serde_json::json;
use tokio::sync::broadcast::error::RecvError;

use crate::{
    Dialect, Happening, Home,
    server::{Address, Server},
};

/// Run the TaskManager simulator
///
/// Prints what the robot does. Each line of standard input is something that happens to it, such
/// as {"do": "press_stop"}.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// unix:PATH or tcp:127.0.0.1:PORT; port 0 takes a free one
    #[arg(long, value_name = "ADDRESS")]
    pub listen: Address,
    /// How many times as fast as a real robot
    #[arg(long, value_name = "N", default_value_t = 1.0)]
    pub speed: f64,
    /// A home file, instead of the four default rooms
    #[arg(long, value_name = "FILE")]
    pub home: Option<PathBuf>,
    /// Which DeviceAgent to simulate, whatever the home file says
    #[arg(long)]
    pub dialect: Option<Dialect>,
    /// Start with the way into this room blocked
    #[arg(long, value_name = "ROOM")]
    pub block: Vec<String>,
    /// Start with this much charge
    #[arg(long, value_name = "PERCENT")]
    pub battery: Option<u8>,
    /// Print JSON lines
    #[arg(long)]
    pub json: bool,
}

impl Args {
    /// The home file, with what the other options change in it.
    pub fn load_home(&self) -> anyhow::Result<Home> {
        let mut home = Home::load_or_default(self.home.as_deref())?;
        home.agent.dialect = self.dialect.unwrap_or(home.agent.dialect);
        home.battery_percent = self.battery.unwrap_or(home.battery_percent);
        home.at_start.extend(self.block.iter().cloned().map(|room| Happening::BlockPath { room }));
        Ok(home)
    }
}

/// Serves until the process is ended.
pub async fn run(args: Args) -> anyhow::Result<()> {
    let home = args.load_home()?;
    let server = Arc::new(Server::start(&args.listen, home, args.speed).await?);
    let mut journal = server.journal();
    // The robot carries on if nobody reads its output any more.
    let print = |json: serde_json::Value, text: String| {
        writeln!(io::stdout(), "{}", if args.json { json.to_string() } else { text }).ok()
    };
    let address = server.address().to_string();
    print(json!({ "listening": address }), format!("listening on {address}"));

    let for_input = server.clone();
    std::thread::spawn(move || inject_from_stdin(&for_input));
    loop {
        match journal.recv().await {
            Ok(entry) => print(json!(entry), entry.to_string()),
            Err(RecvError::Lagged(lines)) => {
                print(json!({ "lines_lost": lines }), format!("{lines} lines lost"))
            }
            Err(RecvError::Closed) => return Ok(()),
        };
    }
}

fn inject_from_stdin(server: &Server) {
    for (index, line) in io::stdin().lines().map_while(Result::ok).enumerate() {
        let line = line.trim_start_matches('\u{feff}').trim();
        let inject = || server.inject(serde_json::from_str(line)?);
        if !line.is_empty()
            && let Err(error) = inject()
        {
            eprintln!("standard input, line {}: {error:#}", index + 1);
        }
    }
}
