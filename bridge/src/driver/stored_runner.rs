//! Keeps a runner and its store together, through damage and a disk that comes and goes.

use std::sync::Arc;
use std::task::Context;
use std::time::Duration;

use super::disk_thread::{Disk, DiskThread, Done, Job, Opened};
use super::{Health, StartError};
use crate::catalog::Catalog;
use crate::clock::{self, Backoff};
use crate::runner::{Boot, CloudIntentWorkflowRunner, Config, Input, Now};
use crate::settings::Settings;
use crate::store::{Batch, OpenError, Reader, StateDirectory, StoreError};

const FIRST_RETRY_MS: u64 = 250;
const LONGEST_RETRY_MS: u64 = 15_000;

enum State {
    Open,
    /// The runner has no store.
    Closed {
        retry_ms: u64,
    },
    Opening,
    /// A store is open, and waits until the runner without one can be let go.
    Ready(Opened),
}

/// What each runner is made from.
struct Recipe {
    config: Config,
    catalog: Arc<Catalog>,
    boot_id: String,
}

impl Recipe {
    fn with_store(
        &self,
        opened: &Opened,
        is_late: bool,
        now: Now,
    ) -> Result<CloudIntentWorkflowRunner, StoreError> {
        // Stops may have run that a store which opens late knows nothing of.
        let boot =
            Boot { store_is_behind: opened.is_behind || is_late, ..self.boot(opened.state_lost) };
        let Self { config, catalog, .. } = self;
        CloudIntentWorkflowRunner::open(config.clone(), catalog.clone(), boot, now, &opened.reader)
    }

    fn without_store(&self, state_lost: bool, now: Now) -> CloudIntentWorkflowRunner {
        let (config, catalog) = (self.config.clone(), self.catalog.clone());
        CloudIntentWorkflowRunner::without_storage(config, catalog, self.boot(state_lost), now)
    }

    fn boot(&self, state_lost: bool) -> Boot {
        Boot {
            boot_id: self.boot_id.clone(),
            nonce: clock::random(),
            state_lost,
            store_is_behind: false,
        }
    }
}

pub struct StoredRunner {
    pub runner: CloudIntentWorkflowRunner,
    pub reader: Reader,
    recipe: Recipe,
    disk: DiskThread,
    state: State,
    is_committing: bool,
    /// The earliest time at which a store that fails reads is opened again.
    revive_ms: Option<u64>,
    /// The runner's own store was found damaged, so it is replaced whatever it is doing.
    is_doomed: bool,
    backoff: Backoff,
    last_error: Option<String>,
}

impl StoredRunner {
    pub fn open(
        settings: &Settings,
        catalog: Arc<Catalog>,
        boot_id: String,
        now: Now,
    ) -> Result<Self, StartError> {
        let recipe = Recipe { config: runner_config(settings, &catalog), catalog, boot_id };
        let mut disk = Disk::new(StateDirectory::new(&settings.state_dir));
        let mut attempt = |damage| {
            let opened = disk.open(damage)?;
            Ok((recipe.with_store(&opened, false, now)?, opened.reader))
        };
        let outcome = match attempt(None) {
            Err(OpenError::Store(StoreError::Damaged(cause))) => attempt(Some(cause)),
            outcome => outcome,
        };
        let (runner, reader, failure) = match outcome {
            Ok((runner, reader)) => (runner, reader, None),
            Err(OpenError::Store(error)) => {
                (recipe.without_store(false, now), Reader::default(), Some(error))
            }
            Err(cause) => return Err(StartError::StateDir(settings.state_dir.clone(), cause)),
        };
        let mut stored = Self {
            runner,
            reader,
            recipe,
            disk: DiskThread::spawn(disk).map_err(StartError::Thread)?,
            state: State::Open,
            is_committing: false,
            revive_ms: Some(0),
            is_doomed: false,
            backoff: Backoff::new(FIRST_RETRY_MS, LONGEST_RETRY_MS),
            last_error: None,
        };
        if let Some(error) = failure {
            stored.retry_later(format!("{}: {error}", settings.state_dir.display()), now);
        }
        Ok(stored)
    }

    /// Takes in what the disk has finished. Returns whether the runner is a new one.
    pub fn poll(&mut self, cx: &mut Context, now: Now, inputs: &mut Vec<Input>) -> bool {
        while let Some(done) = self.disk.poll_done(cx) {
            match done {
                Done::Written => inputs.push(Input::Written),
                Done::Committed(outcome) => {
                    self.is_committing = false;
                    self.note(&outcome);
                    inputs.push(Input::Committed(outcome));
                }
                Done::Revived(outcome) => {
                    self.revive_ms = Some(now.boot_ms + self.backoff.next_ms());
                    self.note(&outcome);
                }
                Done::Opened(Ok(opened)) => self.state = State::Ready(opened),
                Done::Opened(Err(error)) => self.retry_later(error.to_string(), now),
            }
        }
        match &self.state {
            State::Open => {
                if let Some(cause) = self.runner.damage() {
                    self.give_up_store(cause.to_owned());
                } else if self.revival_due().is_some_and(|at| at <= now.boot_ms) {
                    self.revive_ms = None;
                    self.disk.start(Job::Revive);
                }
            }
            State::Closed { .. } if self.is_doomed => {
                self.runner = self.recipe.without_store(true, now);
                (self.reader, self.is_doomed) = (Reader::default(), false);
                return true;
            }
            State::Closed { retry_ms } if now.boot_ms >= *retry_ms => self.reopen(None),
            State::Ready(opened) if self.is_doomed || !self.runner.is_busy() => {
                match self.recipe.with_store(opened, !self.is_doomed, now) {
                    Ok(runner) => {
                        log::info!("the store is open again");
                        (self.runner, self.reader) = (runner, opened.reader.clone());
                        (self.state, self.is_doomed) = (State::Open, false);
                        self.backoff.reset();
                        return true;
                    }
                    Err(StoreError::Damaged(cause)) => self.reopen(Some(cause)),
                    Err(error) => self.retry_later(error.to_string(), now),
                }
            }
            State::Closed { .. } | State::Opening | State::Ready(_) => {}
        }
        false
    }

    /// Starts a commit. Without a store it fails on the spot.
    pub fn commit(&mut self, batch: Batch, inputs: &mut Vec<Input>) {
        self.is_committing = matches!(self.state, State::Open);
        if self.is_committing {
            self.disk.start(Job::Commit(batch));
        } else {
            inputs.push(Input::Committed(Err(StoreError::not_open())));
        }
    }

    pub fn is_committing(&self) -> bool {
        self.is_committing
    }

    pub fn deadline(&self) -> Option<u64> {
        match self.state {
            State::Open => self.runner.damage().map(|_| 0).or(self.revival_due()),
            State::Closed { .. } if self.is_doomed => Some(0),
            State::Closed { retry_ms } => Some(retry_ms),
            State::Opening => None,
            State::Ready(_) => (!self.runner.is_busy()).then_some(0),
        }
    }

    pub fn config(&self) -> &Config {
        &self.recipe.config
    }

    pub fn catalog(&self) -> &Arc<Catalog> {
        &self.recipe.catalog
    }

    pub fn health(&self, commits_fail: bool) -> Health {
        let up = matches!(self.state, State::Open) && !commits_fail && !self.reader.is_failing();
        Health { up, last_error: self.last_error.clone() }
    }

    pub async fn close(self, patience: Duration) {
        self.disk.close(patience).await;
    }

    fn revival_due(&self) -> Option<u64> {
        self.revive_ms.filter(|_| self.reader.is_failing())
    }

    fn note(&mut self, outcome: &Result<(), StoreError>) {
        match outcome {
            Err(StoreError::Damaged(cause)) if matches!(self.state, State::Open) => {
                self.give_up_store(cause.clone());
            }
            Err(error) => self.note_error(error.to_string()),
            Ok(()) => {}
        }
    }

    fn give_up_store(&mut self, cause: String) {
        self.last_error = Some(StoreError::Damaged(cause.clone()).to_string());
        self.is_doomed = true;
        self.reopen(Some(cause));
    }

    fn reopen(&mut self, damage: Option<String>) {
        self.disk.start(Job::Open(damage));
        self.state = State::Opening;
    }

    fn retry_later(&mut self, cause: String, now: Now) {
        self.note_error(cause);
        self.state = State::Closed { retry_ms: now.boot_ms + self.backoff.next_ms() };
    }

    fn note_error(&mut self, cause: String) {
        let is_new = self.last_error.as_ref() != Some(&cause);
        let level = if is_new { log::Level::Error } else { log::Level::Debug };
        log::log!(level, "{cause}; only stops run until that is over");
        self.last_error = Some(cause);
    }
}

fn runner_config(settings: &Settings, catalog: &Catalog) -> Config {
    let Settings { cloud, device, policy, .. } = settings;
    Config {
        device_id: settings.device_id.clone(),
        provisioning: settings.provisioning(catalog),
        mode: policy.mode,
        disabled: policy.disabled.clone(),
        require_speaker_policy: policy.require_speaker_policy,
        decision_timeout_ms: policy.decision_timeout_ms,
        resume_window_ms: policy.resume_window_ms,
        call_timeout_ms: device.call_timeout_ms,
        status_poll_ms: device.status_poll_ms,
        resend_after_ms: cloud.resend_after_ms,
        turn_timeout_ms: cloud.turn_timeout_ms,
    }
}
