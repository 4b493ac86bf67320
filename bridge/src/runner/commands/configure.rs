//! `configure`. It is in force at once, so that the commands behind it are judged by it. Nothing
//! but a stop can start before the next commit, and that commit stores it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::admission::check_disabled;
use crate::catalog::Catalog;
use crate::contract::{Configure, ReasonCode, ReceiptStatus, Rejection};
use crate::runner::Config;
use crate::runner::environment::{Configuration, Environment, Urgency};
use crate::runner::model::{CommitId, Workflows};
use crate::runner::persist;
use crate::runner::uplink::{Origin, Uplink};

/// While the disk hangs, repeats pile up. The cloud sends the unanswered ones again.
const MOST_WAITING: usize = 64;

/// The `configure` commands whose receipts wait for the disk.
#[derive(Default, Serialize, Deserialize)]
pub struct Configurations(Vec<Unstored>);

#[derive(Serialize, Deserialize)]
struct Unstored {
    origin: Origin,
    status: ReceiptStatus,
    version: u64,
    commit: CommitId,
}

impl Configurations {
    pub fn take(
        &mut self,
        command: Configure,
        origin: Origin,
        all: &mut Workflows,
        uplink: &mut Uplink,
        env: &mut Environment,
    ) {
        let version = command.version;
        let (status, commit) = match self.decide(&command, env) {
            Err(rejection) => return uplink.reject(origin, &rejection, env),
            Ok(None) => match self.0.last() {
                Some(original) => (ReceiptStatus::Duplicate, original.commit),
                None => return uplink.accept(origin, ReceiptStatus::Duplicate, None, env),
            },
            Ok(Some(catalog)) => {
                log::info!("configuration {version} is in force");
                persist::save_configuration(&command, env);
                env.catalog = catalog;
                env.configuration = Configuration {
                    version,
                    stored_version: env.configuration.stored_version,
                    vocabulary: command.vocabulary,
                    restrictions: command.policy,
                };
                all.wake_all();
                (ReceiptStatus::Accepted, env.writes.want(Urgency::Now, env.clock.now))
            }
        };
        if self.0.len() < MOST_WAITING {
            self.0.push(Unstored { origin, status, version, commit });
        }
    }

    /// Gives the new catalog, or `None` for a repeat.
    fn decide(
        &self,
        command: &Configure,
        env: &Environment,
    ) -> Result<Option<Arc<Catalog>>, Rejection> {
        let (given, current) = (command.version, env.configuration.version);
        if given == 0 {
            return Err(Rejection::new(ReasonCode::INVALID_MESSAGE, "version: the first is 1"));
        }
        if given < current {
            let detail = format!("version: is {given}, and the robot has {current}");
            return Err(Rejection::new(ReasonCode::EXPIRED, detail));
        }
        if given == current {
            return Ok(None);
        }
        check_policy(command, &env.config, &env.provisioned_catalog)?;
        let catalog =
            env.provisioned_catalog.with_vocabulary(&command.vocabulary).map_err(|cause| {
                Rejection::new(ReasonCode::INVALID_MESSAGE, format_args!("vocabulary: {cause}"))
            })?;
        env.writes.require_storage()?;
        if self.0.len() >= MOST_WAITING {
            return Err(Rejection::new(ReasonCode::BUSY, "earlier ones still wait for the disk"));
        }
        Ok(Some(catalog))
    }

    pub fn end_commit(&mut self, all: &Workflows, uplink: &mut Uplink, env: &mut Environment) {
        let stored: Vec<_> = self.0.extract_if(.., |it| env.writes.is_durable(it.commit)).collect();
        if stored.is_empty() {
            return;
        }
        for Unstored { origin, status, version, .. } in stored {
            env.configuration.stored_version = version;
            uplink.accept_for_robot(origin, status, env);
        }
        uplink.answers.correct_hello(all, env);
    }
}

fn check_policy(command: &Configure, config: &Config, catalog: &Catalog) -> Result<(), Rejection> {
    let policy = &command.policy;
    if let Some(mode) = policy.mode.filter(|mode| *mode < config.mode) {
        let detail =
            format!("policy.mode: {mode} allows more than the provisioned {}", config.mode);
        return Err(Rejection::new(ReasonCode::MODE_RESTRICTED, detail));
    }
    check_disabled(&policy.disabled, catalog).map_err(|cause| {
        Rejection::new(ReasonCode::INVALID_MESSAGE, format_args!("policy.disabled: {cause}"))
    })
}
