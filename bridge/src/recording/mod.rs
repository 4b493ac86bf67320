//! Keeps the runner's recent turns in memory, so that a failure can be played again at a desk.
//!
//! The buffer is a row of reels. Each begins with the runner's whole state, so the oldest can be
//! dropped and the rest still be played.

mod line;
mod reads;
pub(crate) mod shelf;

use std::cell::RefCell;
use std::collections::{BTreeSet, VecDeque};
use std::io::{self, Write};
use std::sync::Arc;

pub use line::{FORMAT, Header, Line, Read, write_outputs};
pub use shelf::{SavedRecording, saved_recordings};

use self::reads::NotedReads;
use crate::contract::mask_private_fields;
use crate::runner::{CloudIntentWorkflowRunner, Output, Trouble, Turn, is_event_key};
use crate::store::{Key, Storage};

/// All that the buffer holds.
const BUFFER_BYTES: usize = 640 * 1024;
/// Writing a larger state would hold up a stop.
const STATE_BYTES: usize = 256 * 1024;
const TURN_BYTES: usize = 256 * 1024;
/// Turns are kept in pieces of this size, which a recording shares while it is being saved.
const PIECE_BYTES: usize = 16 * 1024;

/// Stands between a runner and its caller.
pub struct Recorder {
    reels: VecDeque<Reel>,
    buffer_bytes: usize,
    /// The last reel does not lead up to the runner as it is now.
    is_cut: bool,
    deadline: Option<Option<u64>>,
    /// The keys of the events that were stored during the last reel.
    written: BTreeSet<Key>,
    /// The turns that are in no reel yet.
    latest: Vec<u8>,
}

#[derive(Clone)]
struct Reel {
    /// Absent if it was too large.
    state: Option<Arc<[u8]>>,
    follows_on: bool,
    turns: Vec<Arc<[u8]>>,
    turn_bytes: usize,
}

impl Reel {
    fn add(&mut self, turns: &[u8]) {
        self.turn_bytes += turns.len();
        self.turns.push(turns.into());
    }

    fn bytes(&self) -> usize {
        self.state.as_ref().map_or(0, |state| state.len()) + self.turn_bytes
    }
}

impl Default for Recorder {
    fn default() -> Self {
        Self::with_size(BUFFER_BYTES)
    }
}

impl Recorder {
    /// With a buffer of another size than the bridge's own.
    pub fn with_size(buffer_bytes: usize) -> Self {
        Self {
            reels: VecDeque::new(),
            buffer_bytes,
            is_cut: true,
            deadline: None,
            written: BTreeSet::new(),
            latest: Vec::new(),
        }
    }

    /// The runner's turn. Call [`tidy`](Self::tidy) once its outputs have been carried out.
    pub fn turn(
        &mut self,
        runner: &mut CloudIntentWorkflowRunner,
        turn: Turn,
        storage: &dyn Storage,
    ) -> Vec<Output> {
        if self.is_cut {
            self.begin_reel(runner);
        }
        let lines = &mut self.latest;
        let start = lines.len();
        Line::Turn { now: turn.now, link_room: turn.link_room }.write(lines);
        turn.inputs.iter().for_each(|input| line::write_input(input, lines));
        let noted = NotedReads { storage, written: &self.written, lines: RefCell::new(lines) };
        let outputs = runner.turn(turn, &noted);
        for output in &outputs {
            if let Output::Commit(batch) = output {
                let events = batch
                    .changes
                    .iter()
                    .filter(|(key, value)| is_event_key(key) && value.is_some());
                self.written.extend(events.map(|(key, _)| key.clone()));
            }
        }
        let deadline = runner.deadline();
        let is_news = self.deadline.replace(deadline) != Some(deadline);
        write_outputs(&outputs, is_news.then_some(deadline), lines);
        if let bytes @ TURN_BYTES.. = lines.len() - start {
            lines.truncate(start);
            Line::Gap { bytes }.write(lines);
            self.is_cut = true;
        }
        outputs
    }

    /// Keeps the buffer within its size. It is apart from the turn, so that no call waits for it.
    pub fn tidy(&mut self, runner: &CloudIntentWorkflowRunner) {
        if !self.is_cut && self.latest.len() < PIECE_BYTES.min(self.buffer_bytes / 8) {
            return;
        }
        self.end_piece();
        // A large state is written less often, so that it never costs more than its turns do.
        let is_full =
            |reel: &Reel| reel.turn_bytes >= (self.buffer_bytes / 8).max(reel.bytes() / 2);
        if self.is_cut || self.reels.back().is_some_and(is_full) {
            self.begin_reel(runner);
        }
        while self.reels.len() > 1
            && self.reels.iter().map(Reel::bytes).sum::<usize>() > self.buffer_bytes
        {
            self.reels.pop_front();
        }
    }

    /// The next turn is another runner's.
    pub fn forget_runner(&mut self) {
        self.is_cut = true;
    }

    fn end_piece(&mut self) {
        if let Some(reel) = self.reels.back_mut() {
            reel.add(&self.latest);
        }
        self.latest.clear();
        self.latest.shrink_to(2 * PIECE_BYTES);
    }

    fn begin_reel(&mut self, runner: &CloudIntentWorkflowRunner) {
        self.end_piece();
        let mut state = Bounded(br#"{"state":"#.to_vec());
        let written = runner.write_state(&mut state).and_then(|()| state.write_all(b"}\n"));
        self.reels.push_back(Reel {
            state: written.ok().map(|()| state.0.into()),
            follows_on: !self.is_cut,
            turns: Vec::new(),
            turn_bytes: 0,
        });
        (self.is_cut, self.deadline) = (false, None);
        self.written.clear();
    }

    /// What the buffer holds now. It shares the buffer's memory.
    pub fn recording(
        &self,
        runner: &CloudIntentWorkflowRunner,
        trouble: Option<&Trouble>,
        saved_at_ms: u64,
    ) -> Recording {
        let (device_id, catalog) = runner.provisioning();
        let header = Header {
            format: FORMAT,
            device_id: device_id.to_owned(),
            bridge_version: env!("CARGO_PKG_VERSION").to_owned(),
            saved_at_ms,
            cloud_workflow_id: trouble.map(|trouble| trouble.workflow_id.clone()),
            reason_code: trouble.and_then(|trouble| trouble.reason_code.clone()),
            site_catalogs: catalog.sites().map(str::to_owned).collect(),
        };
        let mut reels: Vec<_> = self.reels.iter().cloned().collect();
        if let Some(last) = reels.last_mut() {
            last.add(&self.latest);
        }
        Recording { header, reels }
    }
}

/// A buffer's contents, ready to be written.
pub struct Recording {
    header: Header,
    reels: Vec<Reel>,
}

impl Recording {
    /// Writes it as JSON Lines.
    pub fn write_to(&self, out: &mut dyn Write) -> io::Result<()> {
        write_line(&Line::Recording(self.header.clone()), out)?;
        let mut can_be_played = false;
        for reel in &self.reels {
            can_be_played &= reel.follows_on;
            let state = reel.state.as_ref().filter(|_| !can_be_played);
            can_be_played |= state.is_some();
            for lines in state.into_iter().chain(&reel.turns) {
                out.write_all(mask_private_fields(&String::from_utf8_lossy(lines)).as_bytes())?;
            }
        }
        write_line(&Line::End {}, out)
    }
}

fn write_line(line: &Line<'_>, out: &mut dyn Write) -> io::Result<()> {
    let mut json = Vec::new();
    line.write(&mut json);
    out.write_all(&json)
}

struct Bounded(Vec<u8>);

impl Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > STATE_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
