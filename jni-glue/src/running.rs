//! The core's thread: its start, its deadlines and its end.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Mutex;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use a1_bridge::{Bridge, Handle, Platform, Settings, Utterance};
use tokio::runtime::{self, Runtime};

use crate::error::Error;
use crate::handles::lock;
use crate::notices::Notices;

/// A name lookup cannot be aborted; after this long it is left to end by itself.
const BLOCKING_WORK_DEADLINE: Duration = Duration::from_secs(1);

/// Java gets each answer as a text.
pub type Answer = Result<String, Error>;

pub struct Running {
    pub handle: Handle,
    pub notices: Notices,
    runtime: runtime::Handle,
    ended: Mutex<mpsc::Receiver<()>>,
}

impl Running {
    pub fn start(settings: Settings, boot_id: Option<String>) -> Result<Self, Error> {
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let notices = Notices::default();
        let platform = Platform { boot_id, observer: Some(Box::new(notices.clone())) };
        let (bridge, handle) = Bridge::open(settings, platform)?;
        let spawner = runtime.handle().clone();
        let ended = drive(runtime, notices.clone(), move |runtime| runtime.block_on(bridge.run()))?;
        Ok(Self { handle, notices, runtime: spawner, ended: Mutex::new(ended) })
    }

    /// Whether the core ended in time. If not, it keeps its store locked until it does.
    pub fn stop(&self, deadline: Duration) -> bool {
        self.notices.end(None);
        self.handle.stop();
        lock(&self.ended).recv_timeout(deadline) != Err(RecvTimeoutError::Timeout)
    }

    /// Its outcome comes as a notice.
    pub fn begin_turn(&self, ticket: i64, utterance: Utterance) {
        let (turn, notices) = (self.handle.turn(utterance), self.notices.clone());
        self.spawn(Box::pin(async move {
            if let Some(outcome) = turn.await {
                notices.tell_outcome(ticket, &outcome);
            }
        }));
    }

    /// Each type of task would cost the library its own copy of tokio's code.
    fn spawn(&self, task: Pin<Box<dyn Future<Output = ()> + Send>>) {
        self.runtime.spawn(task);
    }

    /// Asks the core from a Java thread. The deadline holds even if the core's thread is stuck.
    pub fn ask<F>(&self, deadline: Duration, question: impl FnOnce(Handle) -> F) -> Answer
    where
        F: Future<Output = Option<Answer>> + Send + 'static,
    {
        self.await_answer(deadline, Box::pin(question(self.handle.clone())))
    }

    fn await_answer(
        &self,
        deadline: Duration,
        question: Pin<Box<dyn Future<Output = Option<Answer>> + Send>>,
    ) -> Answer {
        let (answer, answered) = mpsc::channel();
        self.spawn(Box::pin(async move { _ = answer.send(question.await) }));
        match answered.recv_timeout(deadline) {
            Ok(Some(answer)) => answer,
            Ok(None) | Err(RecvTimeoutError::Disconnected) => Err(Error::NotRunning),
            Err(RecvTimeoutError::Timeout) => Err(Error::Unresponsive(deadline)),
        }
    }
}

/// Runs `work` on a new thread. The channel closes once all that it held is released.
fn drive(
    runtime: Runtime,
    notices: Notices,
    work: impl FnOnce(&Runtime) + Send + 'static,
) -> std::io::Result<mpsc::Receiver<()>> {
    let (alive, ended) = mpsc::channel();
    std::thread::Builder::new().name("a1-core".into()).spawn(move || {
        let failure = match catch_unwind(AssertUnwindSafe(|| work(&runtime))) {
            Ok(()) => "the core ended unasked".to_owned(),
            Err(_) => Error::Panicked.to_string(),
        };
        runtime.shutdown_timeout(BLOCKING_WORK_DEADLINE);
        notices.end(Some(failure));
        drop(alive);
    })?;
    Ok(ended)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::notices::Notice;

    fn told_after(notices: &Notices, work: fn(&Runtime)) -> Vec<Vec<String>> {
        let runtime = runtime::Builder::new_current_thread().build().unwrap();
        drive(runtime, notices.clone(), work).unwrap().recv().unwrap_err();
        std::iter::from_fn(|| notices.next()).map(Notice::into_fields).collect()
    }

    #[test]
    fn a_panic_is_told_as_a_failure_without_its_text() {
        let told = told_after(&Notices::default(), |_| panic!("안방"));
        assert_eq!(told, [["failure", "the core panicked; logcat says where"]]);
    }

    #[test]
    fn only_an_end_that_nobody_asked_for_is_a_failure() {
        assert_eq!(
            told_after(&Notices::default(), |_| ()),
            [["failure", "the core ended unasked"]]
        );

        let stopping = Notices::default();
        stopping.end(None);
        assert!(told_after(&stopping, |_| ()).is_empty());
    }
}
