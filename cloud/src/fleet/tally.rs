//! A robot's counts over all the starts of its bridge, and when to ask for them.

use std::collections::{BTreeMap, VecDeque};

use a1_bridge::contract::{CloudMessage, Counters, EventName, Query, ReceiptStatus, Upstream};
use serde::{Deserialize, Serialize};

use crate::incoming::request_id_of;
use crate::repeat::Repeat;

/// A status is handled within minutes, so none comes from further back than this many starts.
const OPEN_STARTS: usize = 8;
/// One question covers the events that come together. A restart can lose about this much.
const GATHER_MS: u64 = 1_000;
/// It is the workflow's id too. The status of one workflow is small, and changes no goal.
const QUESTION_ID: &str = "fleet-counters";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Tally {
    /// In the order in which they were first heard, since a robot's clock may go back.
    starts: VecDeque<Counters>,
    /// The sum of the starts before those.
    earlier: Counters,
    question: Question,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Question {
    #[default]
    Answered,
    DueAtMs(u64),
    Asked(Repeat),
}

impl Tally {
    pub fn total(&self) -> Counters {
        let mut total = self.earlier.clone();
        self.starts.iter().for_each(|start| add(&mut total, start));
        total
    }

    pub fn hear(&mut self, message: &Upstream, now_ms: u64) {
        use EventName::{Blocked, Completed, Failed};

        match message {
            Upstream::Status(status) => self.count(&status.counters),
            Upstream::Hello(_) => self.ask_by(now_ms),
            Upstream::TaskEvent(event) if matches!(event.name, Completed | Failed | Blocked) => {
                self.ask_by(now_ms + GATHER_MS);
            }
            Upstream::Receipt(it) if it.status == ReceiptStatus::Rejected && !answers(message) => {
                self.ask_by(now_ms + GATHER_MS);
            }
            _ => {}
        }
        if answers(message) && matches!(self.question, Question::Asked(_)) {
            self.question = Question::Answered;
        }
    }

    pub fn due_at_ms(&self) -> Option<u64> {
        match self.question {
            Question::Answered => None,
            Question::DueAtMs(at_ms) => Some(at_ms),
            Question::Asked(repeat) => Some(repeat.due_at_ms),
        }
    }

    pub fn take_due(&mut self, now_ms: u64) -> Option<CloudMessage> {
        self.due_at_ms().filter(|at_ms| *at_ms <= now_ms)?;
        let mut repeat = match self.question {
            Question::Asked(repeat) => repeat,
            Question::Answered | Question::DueAtMs(_) => Repeat::default(),
        };
        repeat.take(now_ms);
        self.question = Question::Asked(repeat);
        let id = Some(QUESTION_ID.to_owned());
        Some(CloudMessage::GetStatus(Query { request_id: id.clone(), cloud_workflow_id: id }))
    }

    fn ask_by(&mut self, at_ms: u64) {
        self.question = Question::DueAtMs(match self.question {
            Question::DueAtMs(planned_ms) => planned_ms.min(at_ms),
            Question::Answered | Question::Asked(_) => at_ms,
        });
    }

    /// Within one start a count only grows, so a repeat or a late status adds nothing.
    fn count(&mut self, counters: &Counters) {
        match self.starts.iter_mut().find(|start| start.since_ms == counters.since_ms) {
            Some(start) => combine(start, counters, u64::max),
            None => self.starts.push_back(counters.clone()),
        }
        if self.starts.len() > OPEN_STARTS
            && let Some(oldest) = self.starts.pop_front()
        {
            add(&mut self.earlier, &oldest);
        }
    }
}

pub(super) fn answers(message: &Upstream) -> bool {
    request_id_of(message) == Some(QUESTION_ID)
}

pub(super) fn add(total: &mut Counters, more: &Counters) {
    combine(total, more, u64::saturating_add);
}

type Combination = fn(u64, u64) -> u64;

fn combine(into: &mut Counters, other: &Counters, how: Combination) {
    into.reconnects = how(into.reconnects, other.reconnects);
    combine_counts(&mut into.rejections, &other.rejections, how);
    combine_counts(&mut into.failures, &other.failures, how);
    for (capability, counts) in &other.completions {
        combine_counts(into.completions.entry(capability.clone()).or_default(), counts, how);
    }
}

fn combine_counts<K: Clone + Ord>(
    into: &mut BTreeMap<K, u64>,
    other: &BTreeMap<K, u64>,
    how: Combination,
) {
    for (key, count) in other {
        let known = into.entry(key.clone()).or_default();
        *known = how(*known, *count);
    }
}
