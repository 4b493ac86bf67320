//! `run --turns`: standard input and output stand in for the robot's voice agent.

use std::io::{Write, stdin, stdout};
use std::time::Duration;

use a1_bridge::{Handle, Observer, TurnOutcome, Utterance};
use tokio::sync::mpsc;

/// A line that is piped in must not find the bridge offline only because it has just started.
const FIRST_CONNECTION: Duration = Duration::from_secs(5);

pub struct Listener;

impl Observer for Listener {
    fn speak(&self, speech: &TurnOutcome) -> bool {
        print(speech)
    }
}

fn print(outcome: &TurnOutcome) -> bool {
    writeln!(stdout(), "{}", serde_json::json!(outcome)).is_ok()
}

/// The bridge goes on after the input has ended.
pub async fn take_turns(handle: Handle) {
    let has_tried = async {
        let is_trying = |it: &a1_bridge::Health| !it.up && it.last_error.is_none();
        while handle.status().await.is_some_and(|it| is_trying(&it.cloud) || is_trying(&it.device))
        {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(FIRST_CONNECTION, has_tried).await.ok();

    // The turn begins on the reading thread, and its outcome is awaited here.
    let (begun, mut turns) = mpsc::unbounded_channel();
    std::thread::spawn(move || {
        let lines = std::io::BufRead::split(stdin().lock(), b'\n').map_while(Result::ok);
        for (number, line) in (1..).zip(lines) {
            let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
            if !line.trim_ascii().is_empty() {
                begun.send(handle.turn(read(line, number))).ok();
            }
        }
    });
    while let Some(turn) = turns.recv().await {
        tokio::spawn(async { turn.await.as_ref().map(print) });
    }
}

/// A line that cannot be read is an empty utterance, so that each line has its outcome.
fn read(line: &[u8], number: usize) -> Utterance {
    serde_json::from_slice(line).unwrap_or_else(|_| {
        // The parser's own message may quote what was said.
        let expected = r#"{"utterance": "…", "speaker_context": {"speaker_id": "…"}}"#;
        eprintln!("a1-bridge: standard input, line {number}: expected {expected} in UTF-8");
        Utterance::default()
    })
}
