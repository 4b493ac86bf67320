//! What the core has to tell Java, kept until Java's thread comes for it.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use a1_bridge::{Observer, Summary, TurnOutcome};

use crate::handles::lock;

/// Past this, a listener that has stalled loses the oldest events. The cloud's copies are not affected.
const EVENT_CAPACITY: usize = 4096;

pub enum Notice {
    Event(String),
    Summary(Summary),
    Deadline(Duration),
    /// A turn's ticket, or 0 if the cloud spoke first, and the outcome.
    Speech(i64, String),
    Failure(String),
}

impl Notice {
    /// The form that `Core.relayNotices` reads.
    pub fn into_fields(self) -> Vec<String> {
        match self {
            Self::Event(json) => vec!["event".into(), json],
            Self::Summary(summary) => vec![
                "summary".into(),
                summary.cloud_connected.to_string(),
                summary.device_connected.to_string(),
                summary.busy.to_string(),
                summary.workflows.to_string(),
            ],
            Self::Deadline(wait) => vec!["deadline".into(), wait.as_millis().to_string()],
            Self::Speech(ticket, json) => vec!["speech".into(), ticket.to_string(), json],
            Self::Failure(reason) => vec!["failure".into(), reason],
        }
    }
}

#[derive(Clone, Default)]
pub struct Notices(Arc<(Mutex<Pending>, Condvar)>);

#[derive(Default)]
struct Pending {
    /// Only the latest counts, and it goes first, since the wake lock hangs on it.
    summary: Option<Summary>,
    deadline: Option<Duration>,
    /// Someone waits for these, so they go ahead of events.
    speech: VecDeque<Notice>,
    has_speech_listener: bool,
    events: VecDeque<String>,
    failure: Option<String>,
    ended: bool,
}

impl Notices {
    /// Waits for a notice. `None` once the core has ended and all is told.
    pub fn next(&self) -> Option<Notice> {
        let (pending, changed) = &*self.0;
        let mut pending = lock(pending);
        loop {
            let notice = (pending.summary.take().map(Notice::Summary))
                .or_else(|| pending.deadline.take().map(Notice::Deadline))
                .or_else(|| pending.speech.pop_front())
                .or_else(|| pending.events.pop_front().map(Notice::Event))
                .or_else(|| pending.failure.take().map(Notice::Failure));
            if notice.is_some() || pending.ended {
                return notice;
            }
            pending = changed.wait(pending).unwrap_or_else(PoisonError::into_inner);
        }
    }

    /// Only the first call counts, so that an end which was asked for is not a failure too.
    pub fn end(&self, failure: Option<String>) {
        self.update(|pending| {
            if !std::mem::replace(&mut pending.ended, true) {
                pending.failure = failure;
            }
        });
    }

    pub fn set_speech_listener(&self, is_there: bool) {
        self.update(|pending| pending.has_speech_listener = is_there);
    }

    pub fn tell_outcome(&self, ticket: i64, outcome: &TurnOutcome) {
        // Every key is a string, so this cannot fail.
        let json = serde_json::to_string(outcome).unwrap_or_default();
        self.update(|pending| pending.speech.push_back(Notice::Speech(ticket, json)));
    }

    fn update(&self, change: impl FnOnce(&mut Pending)) {
        let (pending, changed) = &*self.0;
        change(&mut lock(pending));
        changed.notify_all();
    }
}

impl Observer for Notices {
    fn event(&self, json: &str) {
        self.update(|pending| {
            if pending.events.len() == EVENT_CAPACITY {
                pending.events.pop_front();
            }
            pending.events.push_back(json.to_owned());
        });
    }

    fn changed(&self, summary: Summary) {
        self.update(|pending| pending.summary = Some(summary));
    }

    fn speak(&self, speech: &TurnOutcome) -> bool {
        let is_heard = lock(&self.0.0).has_speech_listener;
        if is_heard {
            self.tell_outcome(0, speech);
        }
        is_heard
    }

    fn wake_in(&self, wait: Duration) {
        self.update(|pending| pending.deadline = Some(wait));
    }
}
