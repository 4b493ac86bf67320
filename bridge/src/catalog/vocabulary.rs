//! The part of a catalog that the cloud may send: words and time-outs, and nothing that decides
//! which method runs.

use std::sync::Arc;

use serde_json::Value;

use super::load::{CatalogError, parse};
use super::{Catalog, check};
use crate::contract::excerpt;

impl Catalog {
    /// This catalog with the cloud's vocabulary laid over it.
    pub fn with_vocabulary(self: &Arc<Self>, text: &str) -> Result<Arc<Self>, CatalogError> {
        let words = parse(text)?;
        if entries(&words).next().is_none() {
            return Ok(Arc::clone(self));
        }
        self.check_reach(&words).map_err(CatalogError)?;
        Self::with_sites(&self.sites().chain([text]).collect::<Vec<_>>())
    }

    fn check_reach(&self, words: &Value) -> Result<(), String> {
        for (table, content) in entries(words) {
            for (name, entry) in entries(content) {
                match table {
                    "tokens" => self.check_new_meaning(name)?,
                    "capabilities" => self.check_time_out(name, entry)?,
                    "failures" => {}
                    "rooms" if name == "aliases" => {}
                    _ => return Err(out_of_reach(&format!("{table}.{name}"))),
                }
            }
            let is_known = ["tokens", "capabilities", "failures", "rooms"].contains(&table);
            if !is_known || !content.is_object() {
                return Err(out_of_reach(table));
            }
        }
        Ok(())
    }

    /// A word that stops the robot today must stop it tomorrow.
    fn check_new_meaning(&self, token: &str) -> Result<(), String> {
        let meaning = self.token(token).map_or(token, |known| &known.capability);
        let may_stop = self.capabilities().filter(|it| it.is_stop()).any(|stop| {
            stop.is_named(meaning) || stop.method == meaning || stop.device_method == meaning
        });
        if may_stop {
            return Err(format!(
                "tokens.{token}: it can mean a stop, so its meaning cannot change"
            ));
        }
        Ok(())
    }

    fn check_time_out(&self, name: &str, entry: &Value) -> Result<(), String> {
        let Some(capability) = self.capability(name) else {
            return Err(format!("capabilities.{}", self.unknown_capability(name)));
        };
        match entries(entry).find(|(key, _)| *key != "timeout_ms") {
            Some((key, _)) => Err(out_of_reach(&format!("capabilities.{name}.{key}"))),
            // A stop that times out at once is cancelled before it has stopped anything.
            None if capability.is_stop() => {
                Err(format!("capabilities.{name}: it is a stop, so its time-out cannot change"))
            }
            None => Ok(()),
        }
    }

    /// The message for a name that no capability has.
    pub(crate) fn unknown_capability(&self, name: &str) -> String {
        check::unknown_name(&excerpt(name, 64), self.capabilities.keys().map(String::as_str))
    }
}

fn entries(table: &Value) -> impl Iterator<Item = (&str, &Value)> {
    table.as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), value))
}

fn out_of_reach(key: &str) -> String {
    format!(
        "{}: the cloud may set only [tokens], [rooms.aliases], [failures] and a capability's timeout_ms",
        excerpt(key, 96)
    )
}
