//! Which bearer token the next connection gives. After a rotation there are two: the new one, and
//! the one before. A refusal of either makes the other the next, so the robot connects for as long
//! as the cloud takes one of them.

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

/// The last rotation.
#[derive(Clone)]
struct Rotation {
    /// A digest of the provisioning, with its token, that it was made on.
    provisioning: u64,
    new: String,
    /// That of the connection on which the new one came.
    before: Option<String>,
}

pub struct Tokens {
    path: PathBuf,
    generation: String,
    provisioning: u64,
    rotation: Option<Rotation>,
    prefers_new: bool,
    tries_of_new: u32,
    /// That of the latest connection, or attempt.
    in_use: Option<String>,
    waiting: VecDeque<RotateToken>,
    writing: Option<(FileJob<io::Result<()>>, Rotation, RotateToken)>,
}

impl Tokens {
    pub fn new(settings: &Settings) -> Self {
        Self {
            path: settings.state_dir.join(FILE),
            generation: settings.generation.clone(),
            provisioning: 0,
            rotation: None,
            prefers_new: true,
            tries_of_new: 0,
            in_use: None,
            waiting: VecDeque::new(),
            writing: None,
        }
    }

    /// The token file is read for each connection, and a new token in it outranks the cloud's.
    pub fn for_connection(
        &mut self,
        settings: &CloudSettings,
    ) -> Result<Option<String>, SettingsError> {
        let provisioned = credentials::token(settings)?;
        self.provisioning = digest(&json!([self.generation, provisioned]));
        self.rotation = self.rotation.take().or_else(|| read(&self.path));
        if self.rotation.take_if(|rotation| rotation.provisioning != self.provisioning).is_some() {
            log::info!("provisioned anew, so the token that the cloud sent is dropped");
            // If that fails, the next connection tries again.
            let _ = fs::remove_file(&self.path);
        }
        self.in_use = match &self.rotation {
            Some(rotation) if self.prefers_new => Some(rotation.new.clone()),
            Some(rotation) => rotation.before.clone(),
            None => provisioned,
        };
        self.tries_of_new = self.tries_of_new.saturating_add(self.uses_new().into());
        Ok(self.in_use.clone())
    }

    fn uses_new(&self) -> bool {
        self.rotation.as_ref().is_some_and(|rotation| self.in_use.as_ref() == Some(&rotation.new))
    }

    /// The handshake has failed, or the cloud has turned the connection away.
    pub fn note_refused(&mut self) {
        self.prefers_new = !self.uses_new();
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
        self.rotation.is_some()
            && self.prefers_new
            && !self.uses_new()
            && self.tries_of_new < TRIES_AT_ONCE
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
                self.waiting.push_back(command);
                return None;
            };
        Some(answer(command, Err(rejection)))
    }

    /// One write at a time, so that the file ends up as the last one says.
    pub fn poll(&mut self, cx: &mut Context) -> Poll<Answer> {
        if self.writing.is_none()
            && let Some(command) = self.waiting.pop_front()
        {
            if self.is_known(&command.token) {
                return Poll::Ready(answer(command, Ok(ReceiptStatus::Duplicate)));
            }
            self.begin_writing(command);
        }
        let Some((job, ..)) = &mut self.writing else { return Poll::Pending };
        let written = ready!(job.poll_unpin(cx));
        let Some((_, rotation, command)) = self.writing.take() else { return Poll::Pending };
        if let Err(error) = written {
            return Poll::Ready(answer(
                command,
                Err(Rejection::new(ReasonCode::STORAGE_UNAVAILABLE, error)),
            ));
        }
        (self.rotation, self.prefers_new, self.tries_of_new) = (Some(rotation), true, 0);
        Poll::Ready(answer(command, Ok(ReceiptStatus::Accepted)))
    }

    /// A repeat of the new token asks for another try. A late repeat of the one before changes nothing.
    fn is_known(&mut self, token: &String) -> bool {
        let Some(rotation) = &self.rotation else { return false };
        self.prefers_new |= rotation.new == *token;
        rotation.new == *token || rotation.before.as_ref() == Some(token)
    }

    fn begin_writing(&mut self, command: RotateToken) {
        let (provisioning, new, before) =
            (self.provisioning, command.token.clone(), self.in_use.clone());
        let text = json!({"provisioning": provisioning, "new": new, "before": before}).to_string();
        let path = self.path.clone();
        let job = FileJob::start(move || {
            replace_private_file(&path, &|file| file.write_all(text.as_bytes()))
        });
        self.writing = Some((job, Rotation { provisioning, new, before }, command));
    }
}

fn answer(command: RotateToken, verdict: Result<ReceiptStatus, Rejection>) -> Answer {
    Answer { request_id: command.request_id, traceparent: command.traceparent, verdict }
}

fn read(path: &Path) -> Option<Rotation> {
    let read = fs::read_to_string(path).and_then(|text| Ok(text.parse::<Value>()?));
    let stored = read
        .inspect_err(|error| {
            if error.kind() != io::ErrorKind::NotFound {
                log::error!("{FILE} cannot be read, so the provisioned token is used: {error}");
            }
        })
        .ok()?;
    let token = |name| stored[name].as_str().map(str::to_owned);
    Some(Rotation {
        provisioning: stored["provisioning"].as_u64()?,
        new: token("new")?,
        before: token("before"),
    })
}
