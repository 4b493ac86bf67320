//! When to call the user's code about a goal. Handlers run at once and may die, so a call is
//! leased to one of them, made again if that one never reports back, and answered at most once.

use std::collections::BTreeMap;

use a1_bridge::contract::StepRequest;
use serde::{Deserialize, Serialize};

use crate::{Decision, Goal};

/// Longer than a handler may run.
pub const LEASE_MS: u64 = 35_000;

/// A call to make.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Job {
    /// Give it to [`Supervised::finish`].
    pub key: String,
    #[serde(flatten)]
    pub work: Work,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", content = "about", rename_all = "snake_case")]
pub enum Work {
    Decision(Decision),
    /// The robot waits for this step's result.
    CloudStep(Box<StepRequest>),
    /// The goal has ended, or the workflow has ended without the evidence.
    Finished,
}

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
        let mut jobs = self.goal.jobs();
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
        let is_open = self.goal.jobs().iter().any(|job| job.key == key);
        // A hidden job keeps its lease, so that it is asked again if it comes back.
        let counts = is_open || key.starts_with(FINISHED);
        counts && self.claims.insert(key.to_owned(), Claim::Done) != Some(Claim::Done)
    }

    /// When a timer should next look at it.
    pub fn due_at_ms(&self) -> Option<u64> {
        let jobs = self.goal.jobs();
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

pub(crate) const FINISHED: &str = "finished";
