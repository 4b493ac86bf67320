//! When to call the user's code about a goal. Handlers run at once and may die, so a call is
//! leased to one of them, made again if that one never reports back, and answered at most once.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Goal;
use crate::jobs::{self, FINISHED, Job};

/// Longer than a handler may run.
pub const LEASE_MS: u64 = 35_000;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Claim {
    LeasedUntilMs(u64),
    Done,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Supervised {
    pub goal: Goal,
    claims: BTreeMap<String, Claim>,
}

impl Supervised {
    pub fn new(workflow_id: &str) -> Self {
        Self { goal: Goal::new(workflow_id), claims: BTreeMap::new() }
    }

    /// Store the record before making the calls.
    pub fn claim(&mut self, now_ms: u64) -> Vec<Job> {
        let mut jobs = jobs::of(&self.goal);
        // While something is missing a job may be hidden, and come back.
        if self.goal.is_settled() {
            self.claims.retain(|key, _| jobs.iter().any(|job| job.key == *key));
        }
        jobs.retain(|job| self.due_at_ms_of(job).is_some_and(|at| at <= now_ms));
        let lease = Claim::LeasedUntilMs(now_ms + LEASE_MS);
        self.claims.extend(jobs.iter().map(|job| (job.key.clone(), lease)));
        jobs
    }

    /// False if the call's answer must be dropped: another handler gave one, or events overtook it.
    pub fn finish(&mut self, key: &str) -> bool {
        // A hidden job keeps its lease, so that it is asked again if it comes back.
        let counts = self.is_open(key) || key.starts_with(FINISHED);
        counts && self.claims.insert(key.to_owned(), Claim::Done) != Some(Claim::Done)
    }

    /// Whether the call's question still stands.
    pub fn is_open(&self, key: &str) -> bool {
        jobs::of(&self.goal).iter().any(|job| job.key == key)
    }

    /// When a timer should next look at it.
    pub fn due_at_ms(&self) -> Option<u64> {
        let jobs = jobs::of(&self.goal);
        jobs.iter().filter_map(|job| self.due_at_ms_of(job)).chain(self.goal.due_at_ms()).min()
    }

    fn due_at_ms_of(&self, job: &Job) -> Option<u64> {
        match self.claims.get(&job.key) {
            None => Some(0),
            Some(Claim::LeasedUntilMs(until)) => Some(*until),
            Some(Claim::Done) => None,
        }
    }
}
