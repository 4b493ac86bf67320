//! Logs to standard error from a thread of its own. The bridge logs each transition, and a reader
//! that is slow or has stopped reading must never hold up a stop.

use std::io::{self, Write};
use std::sync::mpsc::{Receiver, SyncSender, channel, sync_channel};
use std::thread;
use std::time::Duration;

/// More lines than this are dropped, and counted.
const WAITING_LINES: usize = 8_192;
const LAST_LINES_DEADLINE: Duration = Duration::from_millis(200);

pub struct Log {
    /// `None` asks the thread to end.
    lines: SyncSender<Option<Vec<u8>>>,
    ended: Receiver<()>,
}

struct Queue {
    lines: SyncSender<Option<Vec<u8>>>,
    dropped: u64,
}

pub fn start(default_level: &str) -> Log {
    let (lines, queued) = sync_channel::<Option<Vec<u8>>>(WAITING_LINES);
    let (end, ended) = channel();
    thread::spawn(move || {
        while let Ok(Some(line)) = queued.recv() {
            let _ = io::stderr().write_all(&line);
        }
        let _ = end.send(());
    });
    env_logger::Builder::from_env(env_logger::Env::default().default_filter_or(default_level))
        // It logs a close frame whole, and a gateway may quote the token there.
        .filter_module("tungstenite", log::LevelFilter::Error)
        .target(env_logger::Target::Pipe(Box::new(Queue { lines: lines.clone(), dropped: 0 })))
        .init();
    Log { lines, ended }
}

impl Log {
    /// Gives the last lines a moment to be written.
    pub fn finish(self) {
        let _ = self.lines.try_send(None);
        let _ = self.ended.recv_timeout(LAST_LINES_DEADLINE);
    }
}

impl Write for Queue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut text = Vec::new();
        if self.dropped > 0 {
            writeln!(
                text,
                "[{} lines were dropped, since standard error was not read]",
                self.dropped
            )?;
        }
        text.extend_from_slice(line);
        self.dropped = if self.lines.try_send(Some(text)).is_ok() { 0 } else { self.dropped + 1 };
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
