//! When a recording is saved, and who is told of it. One file is written or read at a time, off the
//! runner's thread.

use std::collections::VecDeque;
use std::io;
use std::path::PathBuf;
use std::task::{Context, Poll, ready};

use futures::FutureExt;
use tokio::sync::oneshot::Sender;

use crate::contract::{ReasonCode, RecordingPart, RecordingQuery, Rejection};
use crate::files::FileJob;
use crate::recording::{Recorder, SavedRecording, shelf};
use crate::runner::{Answer, CloudIntentWorkflowRunner, Now, Trouble};
use crate::settings::Settings;

/// A failure's recording waits this long, so that it has the event and the first things to follow.
const AFTERMATH_MS: u64 = 500;
/// To spare the flash, failures are saved this far apart on average, and in bursts of four.
const BETWEEN_FAILURES_MS: u64 = 300_000;
const BURST: u64 = 4;
const MOST_WAITING: usize = 16;

pub struct Recordings {
    pub recorder: Recorder,
    state_dir: PathBuf,
    cloud_may_fetch: bool,
    /// The number of the runner's last trouble.
    troubles_seen: u64,
    /// The first trouble that no saved recording has, and when it is to be saved.
    unsaved: Option<(Trouble, u64)>,
    /// When the failures saved so far are paid off.
    rested_at_ms: u64,
    waiting: VecDeque<Wish>,
    job: Option<FileJob<Option<Fetched>>>,
}

enum Wish {
    Save(Sender<io::Result<SavedRecording>>),
    Fetch(RecordingQuery),
}

/// What a `get_recording` comes to.
pub type Fetched = Result<RecordingPart, Box<Answer>>;

impl Recordings {
    pub fn new(settings: &Settings) -> Self {
        Self {
            recorder: Recorder::default(),
            state_dir: settings.state_dir.clone(),
            cloud_may_fetch: settings.recording.cloud_may_fetch,
            troubles_seen: 0,
            unsaved: None,
            rested_at_ms: 0,
            waiting: VecDeque::new(),
            job: None,
        }
    }

    pub fn save(&mut self, asker: Sender<io::Result<SavedRecording>>) {
        self.waiting.push_back(Wish::Save(asker));
    }

    /// Gives the answer at once if the query is refused, and otherwise from [`poll`](Self::poll).
    pub fn fetch(&mut self, query: RecordingQuery) -> Option<Answer> {
        let rejection = if !self.cloud_may_fetch {
            Rejection::new(
                ReasonCode::NOT_EXPOSED,
                "this robot's recording.cloud_may_fetch is false",
            )
        } else if self.waiting.len() >= MOST_WAITING {
            Rejection::new(ReasonCode::BUSY, "ask for one part at a time")
        } else {
            self.waiting.push_back(Wish::Fetch(query));
            return None;
        };
        Some(refusal(query.request_id, rejection))
    }

    pub fn forget_runner(&mut self) {
        self.recorder.forget_runner();
        self.troubles_seen = 0;
    }

    /// The bridge is stopping, so a failure is saved now or never.
    pub fn hurry(&mut self) {
        self.unsaved.iter_mut().for_each(|(_, at_ms)| *at_ms = 0);
    }

    pub fn is_writing(&self) -> bool {
        self.job.is_some()
    }

    pub fn deadline(&self) -> Option<u64> {
        self.unsaved.as_ref().filter(|_| self.job.is_none()).map(|(_, at_ms)| *at_ms)
    }

    /// A part is read only if `can_send`, so none piles up behind a slow link.
    pub fn poll(
        &mut self,
        cx: &mut Context,
        runner: &CloudIntentWorkflowRunner,
        can_send: bool,
        now: Now,
    ) -> Poll<Fetched> {
        self.recorder.tidy(runner);
        if let Some(trouble) = runner.trouble().filter(|it| it.number != self.troubles_seen) {
            self.troubles_seen = trouble.number;
            let allowed_at_ms = self.rested_at_ms.saturating_sub((BURST - 1) * BETWEEN_FAILURES_MS);
            self.unsaved
                .get_or_insert((trouble.clone(), allowed_at_ms.max(now.boot_ms + AFTERMATH_MS)));
        }
        loop {
            if let Some(job) = &mut self.job {
                let fetched = ready!(job.poll_unpin(cx));
                self.job = None;
                if let Some(fetched) = fetched {
                    return Poll::Ready(fetched);
                }
            }
            self.job = self.next_job(runner, can_send, now);
            if self.job.is_none() {
                return Poll::Pending;
            }
        }
    }

    fn next_job(
        &mut self,
        runner: &CloudIntentWorkflowRunner,
        can_send: bool,
        now: Now,
    ) -> Option<FileJob<Option<Fetched>>> {
        let record = |trouble| self.recorder.recording(runner, trouble, now.wall_ms);
        if let Some((trouble, _)) = self.unsaved.take_if(|(_, at_ms)| *at_ms <= now.boot_ms) {
            let (recording, state_dir) = (record(Some(&trouble)), self.state_dir.clone());
            self.rested_at_ms = self.rested_at_ms.max(now.boot_ms) + BETWEEN_FAILURES_MS;
            return Some(FileJob::start(move || {
                if let Err(error) = shelf::save(&recording, &state_dir) {
                    log::warn!("cannot save a recording: {error}");
                }
                None
            }));
        }
        let next =
            self.waiting.iter().position(|wish| can_send || matches!(wish, Wish::Save(_)))?;
        let (wish, recording, state_dir) =
            (self.waiting.remove(next)?, record(None), self.state_dir.clone());
        Some(FileJob::start(move || match wish {
            Wish::Save(asker) => {
                let _ = asker.send(shelf::save(&recording, &state_dir));
                None
            }
            Wish::Fetch(query) => {
                let request_id = query.request_id.clone();
                let save = || shelf::save(&recording, &state_dir).map(|saved| saved.name);
                let part = (query.name.clone().map_or_else(save, Ok))
                    .map_err(|error| Rejection::new(ReasonCode::STORAGE_UNAVAILABLE, error))
                    .and_then(|name| shelf::read_part(&name, query, &state_dir));
                Some(part.map_err(|rejection| Box::new(refusal(request_id, rejection))))
            }
        }))
    }
}

fn refusal(request_id: Option<String>, rejection: Rejection) -> Answer {
    Answer { request_id, traceparent: None, verdict: Err(rejection) }
}
