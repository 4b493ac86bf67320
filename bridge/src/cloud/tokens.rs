//! Which bearer token the next connection gives: the provisioned one, or one that the cloud has
//! sent. While there are two, a refusal of either makes the other the next, so the robot connects
//! for as long as the cloud takes one of them.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::task::{Context, Poll, ready};
use std::{fs, io};

use futures::FutureExt;
use serde_json::{Value, json};

use crate::contract::{ReasonCode, ReceiptStatus, Rejection, RotateToken};
use crate::digest::digest;
use crate::files::{FileJob, replace_private_file};
use crate::runner::Answer;
use crate::settings::{CloudSettings, Settings, SettingsError, credentials};

const FILE: &str = "token.json";
const TOKEN_BYTES: usize = 8 * 1024;
const MOST_WAITING: usize = 16;
/// A cloud that refuses a token, and sends it again after each `hello`, must not keep the link down.
const TRIES_AT_ONCE: u32 = 3;

/// The tokens that the cloud has sent.
#[derive(Clone, Default, PartialEq)]
struct Rotated {
    /// A digest of the provisioning, with its token, that they replace.
    provisioning: u64,
    /// It has connected.
    current: Option<String>,
    offered: Option<String>,
}

impl Rotated {
    fn newest(&self) -> Option<&String> {
        self.offered.as_ref().or(self.current.as_ref())
    }
}

pub struct Tokens {
    path: PathBuf,
    identity: Value,
    rotated: Rotated,
    prefers_offered: bool,
    /// Whether the latest connection, or attempt, gave the offered token.
    gave_offered: bool,
    in_use: Option<String>,
    tries_of_offered: u32,
    waiting: VecDeque<RotateToken>,
    writing: Option<Writing>,
    /// The file holds a token that is no longer needed.
    is_file_stale: bool,
}

struct Writing {
    job: FileJob<io::Result<()>>,
    /// With the command that waits for it.
    change: Option<(Rotated, RotateToken)>,
}

impl Tokens {
    pub fn new(settings: &Settings) -> Self {
        Self {
            rotated: Rotated::default(),
            path: settings.state_dir.join(FILE),
            identity: json!([settings.generation, settings.device_id, settings.cloud.url]),
            prefers_offered: true,
            gave_offered: false,
            in_use: None,
            tries_of_offered: 0,
            waiting: VecDeque::new(),
            writing: None,
            is_file_stale: false,
        }
    }

    /// The token file is read for each connection, and a new token in it outranks the cloud's.
    pub fn for_connection(
        &mut self,
        settings: &CloudSettings,
    ) -> Result<Option<String>, SettingsError> {
        let provisioned = credentials::token(settings)?;
        let provisioning = digest(&json!([self.identity, provisioned]));
        if self.rotated.newest().is_none() {
            self.rotated = read(&self.path).unwrap_or_default();
        }
        if provisioning != self.rotated.provisioning {
            self.is_file_stale |= self.rotated.newest().is_some();
            self.rotated = Rotated { provisioning, ..Rotated::default() };
        }
        let offered = self.rotated.offered.clone().filter(|_| self.prefers_offered);
        self.gave_offered = offered.is_some();
        self.tries_of_offered = self.tries_of_offered.saturating_add(self.gave_offered.into());
        self.in_use = offered.or(self.rotated.current.clone()).or(provisioned);
        Ok(self.in_use.clone())
    }

    /// The cloud answered the handshake with an error, or closed the connection at once.
    pub fn note_refused(&mut self) {
        if self.gave_offered {
            log::warn!("the cloud does not take the new token; trying the one before");
        }
        self.prefers_offered = !self.gave_offered;
    }

    /// The connection has lasted, so the cloud takes its token.
    pub fn note_proven(&mut self) {
        if self.gave_offered && self.writing.is_none() {
            log::info!("the new token has connected, and the one before is forgotten");
            self.rotated.current = self.rotated.offered.take();
            (self.gave_offered, self.is_file_stale) = (false, true);
        }
    }

    /// For what a gateway says of an error, which may quote the header.
    pub fn hide_in(&self, said: &str) -> String {
        self.in_use.as_ref().map_or_else(|| said.to_owned(), |token| said.replace(token, "***"))
    }

    pub fn is_in(&self, text: &str) -> bool {
        self.in_use.as_ref().is_some_and(|token| text.contains(token))
    }

    /// A new token has yet to be tried.
    pub fn has_untried(&self) -> bool {
        self.rotated.offered.is_some()
            && self.prefers_offered
            && !self.gave_offered
            && self.tries_of_offered < TRIES_AT_ONCE
    }

    /// Gives the answer at once if the command is refused, and otherwise from [`poll`](Self::poll).
    pub fn rotate(&mut self, command: RotateToken) -> Option<Answer> {
        let rejection =
            if !credentials::is_token(&command.token) || command.token.len() > TOKEN_BYTES {
                let detail = format!("token: needs 1 to {TOKEN_BYTES} ASCII characters, no spaces");
                Rejection::new(ReasonCode::INVALID_MESSAGE, detail)
            } else if self.waiting.len() >= MOST_WAITING {
                Rejection::new(ReasonCode::BUSY, "earlier ones still wait for the disk")
            } else {
                // The cloud that sends this has let the connection in.
                self.note_proven();
                self.waiting.push_back(command);
                return None;
            };
        Some(answer(command, Err(rejection)))
    }

    /// One write at a time, so that the file ends up as the last one says.
    pub fn poll(&mut self, cx: &mut Context) -> Poll<Answer> {
        loop {
            if let Some(writing) = &mut self.writing {
                let written = ready!(writing.job.poll_unpin(cx));
                match (self.writing.take().and_then(|writing| writing.change), written) {
                    (Some((rotated, command)), Ok(())) => {
                        (self.rotated, self.prefers_offered, self.gave_offered) =
                            (rotated, true, false);
                        self.tries_of_offered = 0;
                        return Poll::Ready(answer(command, Ok(ReceiptStatus::Accepted)));
                    }
                    (Some((_, command)), Err(error)) => {
                        let rejection = Rejection::new(ReasonCode::STORAGE_UNAVAILABLE, error);
                        return Poll::Ready(answer(command, Err(rejection)));
                    }
                    (None, Err(error)) => log::warn!("an old token stays in {FILE}: {error}"),
                    (None, Ok(())) => {}
                }
            }
            if let Some(command) = self.waiting.pop_front() {
                if self.rotated.newest() == Some(&command.token) {
                    // If it was refused, the cloud may be ready for it now.
                    self.prefers_offered = true;
                    return Poll::Ready(answer(command, Ok(ReceiptStatus::Duplicate)));
                }
                let rotated =
                    Rotated { offered: Some(command.token.clone()), ..self.rotated.clone() };
                self.write(rotated.clone(), Some((rotated, command)));
            } else if self.is_file_stale {
                self.write(self.rotated.clone(), None);
            } else {
                return Poll::Pending;
            }
        }
    }

    fn write(&mut self, rotated: Rotated, change: Option<(Rotated, RotateToken)>) {
        let Rotated { provisioning, current, offered } = rotated;
        let text = json!({"provisioning": provisioning, "current": current, "offered": offered})
            .to_string();
        let path = self.path.clone();
        let job = FileJob::start(move || {
            replace_private_file(&path, &|file| file.write_all(text.as_bytes()))
        });
        (self.writing, self.is_file_stale) = (Some(Writing { job, change }), false);
    }
}

fn answer(command: RotateToken, verdict: Result<ReceiptStatus, Rejection>) -> Answer {
    Answer { request_id: command.request_id, traceparent: command.traceparent, verdict }
}

fn read(path: &Path) -> Option<Rotated> {
    let read = fs::read_to_string(path).and_then(|text| Ok(text.parse::<Value>()?));
    let stored = read
        .inspect_err(|error| {
            if error.kind() != io::ErrorKind::NotFound {
                log::error!("{FILE} cannot be read, so the provisioned token is used: {error}");
            }
        })
        .ok()?;
    let token = |name| stored[name].as_str().map(str::to_owned);
    Some(Rotated {
        provisioning: stored["provisioning"].as_u64()?,
        current: token("current"),
        offered: token("offered"),
    })
}
