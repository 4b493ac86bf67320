//! The scripted cloud's inbox, and the rules that hold for every message in every scenario.

use std::collections::BTreeMap;

use anyhow::{Context, ensure};
use serde_json::Value;

const MAX_MESSAGE_BYTES: usize = 128 * 1024;
const FAILURE_FIELDS: [&str; 12] = [
    "ux_reason_code",
    "category",
    "user_message",
    "raw_reason_code",
    "step_id",
    "task_method",
    "step_purpose",
    "target_name",
    "replan_action",
    "retryable",
    "recoverability",
    "suggested_action",
];

#[derive(Default)]
pub(crate) struct Inbox {
    by_fingerprint: BTreeMap<String, Value>,
    last_seq: BTreeMap<String, u64>,
    has_forgotten: bool,
}

impl Inbox {
    /// False for an event that has come before.
    pub fn receive(&mut self, message: &Value) -> anyhow::Result<bool> {
        self.check(message).with_context(|| format!("the bridge sent {message}"))
    }

    /// Events that were sent without being stored leave no trace, so their numbers come again.
    pub fn forget_seqs(&mut self) {
        self.last_seq.clear();
        self.has_forgotten = true;
    }

    fn check(&mut self, message: &Value) -> anyhow::Result<bool> {
        ensure!(message.to_string().len() <= MAX_MESSAGE_BYTES, "it is over 128 KiB");
        if let Some(fingerprint) = message["event_fingerprint"].as_str()
            && let Some(first) = self.by_fingerprint.insert(fingerprint.to_owned(), message.clone())
        {
            ensure!(first == *message, "its fingerprint already named {first}");
            return Ok(false);
        }
        if let (Some(id), Some(seq)) =
            (message["cloud_workflow_id"].as_str(), message["seq"].as_u64())
        {
            let unknown = if self.has_forgotten { seq.saturating_sub(1) } else { 0 };
            let last = self.last_seq.insert(id.to_owned(), seq).unwrap_or(unknown);
            // An id that the bridge has forgotten begins again.
            ensure!(seq == last + 1 || seq == 1, "its seq does not follow {last}");
        }
        let name = message["eventName"].as_str().or(message["status"].as_str());
        if matches!(name, Some("FAILED" | "BLOCKED" | "WORKFLOW_FAILED" | "rejected")) {
            check_failure_reason(&message["failure_reason"])?;
        }
        Ok(true)
    }
}

fn check_failure_reason(reason: &Value) -> anyhow::Result<()> {
    for key in FAILURE_FIELDS {
        ensure!(reason.get(key).is_some(), "its failure_reason lacks {key}");
    }
    let words = reason["user_message"].as_str().unwrap_or_default();
    ensure!(
        words.contains(|letter| ('가'..='힣').contains(&letter)) && !words.contains(['_', '{']),
        "its user_message is not plain Korean"
    );
    Ok(())
}
