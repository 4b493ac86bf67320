//! The thread that does all writing, so that a slow disk never holds up a stop.

use std::io;
use std::sync::mpsc as blocking;
use std::task::{Context, Poll};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use tokio::sync::mpsc;

use crate::store::{Batch, DiskStore, OpenError, Reader, StateDirectory, StoreError};

pub enum Job {
    Commit(Batch),
    Revive,
    /// With the damage that was found in the open store, if that is the reason.
    Open(Option<String>),
}

pub enum Done {
    /// The commit under way is written, and not yet synced.
    Written,
    Committed(Result<(), StoreError>),
    Revived(Result<(), StoreError>),
    Opened(Result<Opened, OpenError>),
}

pub struct Opened {
    pub reader: Reader,
    pub state_lost: bool,
    pub is_behind: bool,
}

/// The state directory and, if it could be opened, its store.
pub struct Disk {
    // Declared first, so that it closes before the directory is unlocked.
    store: Option<DiskStore>,
    directory: StateDirectory,
    /// Damage that was found in a store which could not be set aside yet.
    damage: Option<String>,
}

impl Disk {
    pub fn new(directory: StateDirectory) -> Self {
        Self { store: None, directory, damage: None }
    }

    pub fn open(&mut self, damage: Option<String>) -> Result<Opened, OpenError> {
        self.store = None;
        self.damage = damage.or(self.damage.take());
        if let Some(cause) = &self.damage {
            self.directory.set_aside(cause)?;
            self.damage = None;
        }
        let (store, state_lost) = self.directory.open()?;
        let store = self.store.insert(store);
        Ok(Opened { reader: store.reader(), state_lost, is_behind: store.is_behind() })
    }

    fn work(&mut self, job: Job, report: &dyn Fn(Done)) {
        let store = self.store.as_mut().ok_or_else(StoreError::not_open);
        match job {
            Job::Commit(batch) if batch.tells_of_write => {
                let written = || report(Done::Written);
                report(Done::Committed(store.and_then(|store| store.commit(batch, &written))));
            }
            Job::Commit(batch) => {
                report(Done::Committed(store.and_then(|store| store.commit(batch, &|| ()))));
                // Not after a hand-off, since the commit of the next step's start comes right behind.
                self.store.iter_mut().for_each(DiskStore::tidy);
            }
            Job::Revive => report(Done::Revived(store.and_then(DiskStore::revive))),
            Job::Open(damage) => report(Done::Opened(self.open(damage))),
        }
    }
}

pub struct DiskThread {
    jobs: Option<blocking::Sender<Job>>,
    done: mpsc::UnboundedReceiver<Done>,
    thread: Option<JoinHandle<()>>,
}

impl DiskThread {
    pub fn spawn(mut disk: Disk) -> io::Result<Self> {
        let (jobs, queue) = blocking::channel();
        let (report, done) = mpsc::unbounded_channel();
        let thread = thread::Builder::new().name("a1-store".into()).spawn(move || {
            for job in queue {
                disk.work(job, &|done| _ = report.send(done));
            }
            if let Some(Err(error)) = disk.store.take().map(DiskStore::close) {
                log::warn!("the last checkpoint is left to the next start: {error}");
            }
        })?;
        Ok(Self { jobs: Some(jobs), done, thread: Some(thread) })
    }

    pub fn start(&mut self, job: Job) {
        if self.jobs.as_ref().is_none_or(|jobs| jobs.send(job).is_err()) {
            log::error!("the store's thread has ended");
        }
    }

    pub fn poll_done(&mut self, cx: &mut Context) -> Option<Done> {
        match self.done.poll_recv(cx) {
            Poll::Ready(done) => done,
            Poll::Pending => None,
        }
    }

    /// Closes the store. A thread that is stuck on the disk is left behind.
    pub async fn close(mut self, patience: Duration) {
        self.jobs = None;
        let ended = async { while self.done.recv().await.is_some() {} };
        if tokio::time::timeout(patience, ended).await.is_err() {
            log::warn!("the disk does not answer; stopping without it");
            self.thread = None;
        }
    }
}

impl Drop for DiskThread {
    fn drop(&mut self) {
        self.jobs = None;
        if let Some(Err(_)) = self.thread.take().map(JoinHandle::join) {
            log::error!("the store's thread panicked");
        }
    }
}
