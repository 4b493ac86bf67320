//! Pairs the lines that were seen with the patterns that were expected, so that one line more or
//! less is one difference.

use std::collections::{BTreeMap, VecDeque};

use similar::algorithms::{Capture, myers};

use crate::{
    format::DEFAULT_WORKFLOW,
    line::{Line, Pattern},
};

const RECEIPTS: [&str; 3] = ["accepted", "duplicate", "rejected"];
const OWN_LANES: [&str; 4] = ["hello", "signal", "context", "status"];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Order {
    Exact,
    WithinLanes,
    Any,
}

/// What became of an expected line, which is named by its position in the file's list.
#[derive(Debug)]
pub(crate) enum Fate {
    Held(usize),
    /// It came at this place, not where it is written.
    Moved(usize),
    Changed(usize, Line),
    Missing(usize),
    Unexpected(Line),
}

/// Positions of patterns and of lines that may yet be paired.
#[derive(Default)]
struct Unpaired {
    patterns: Vec<usize>,
    lines: Vec<usize>,
}

/// A seen line's pattern.
#[derive(Clone, Copy)]
enum Partner {
    InPlace(usize),
    Elsewhere(usize),
}

struct Aligner<'a> {
    expected: &'a [Pattern],
    seen: &'a [Line],
    /// One for each seen line.
    partners: Vec<Option<Partner>>,
}

type Test = fn(&Pattern, &Line) -> bool;

/// Every pattern and every line, in an order that would pass and is close to the author's.
pub(crate) fn align(expected: &[Pattern], seen: &[Line], order: Order) -> Vec<Fate> {
    let mut lanes = BTreeMap::<&str, Unpaired>::new();
    for (at, pattern) in expected.iter().enumerate() {
        lanes.entry(lane(pattern.words(), order)).or_default().patterns.push(at);
    }
    for (at, line) in seen.iter().enumerate() {
        lanes.entry(lane(&line.words, order)).or_default().lines.push(at);
    }
    let mut aligner = Aligner { expected, seen, partners: vec![None; seen.len()] };
    for lane in lanes.values() {
        match order {
            Order::Any => aligner.pair_in_any_order(lane),
            Order::Exact | Order::WithinLanes => aligner.pair_in_order(lane),
        }
    }
    aligner.fates(order)
}

/// Order is promised within each workflow's events, and within each other kind of message.
fn lane(words: &[String], order: Order) -> &str {
    match words.first().map(String::as_str).filter(|_| order == Order::WithinLanes) {
        Some(first) if RECEIPTS.contains(&first) => "receipts",
        Some(first) if OWN_LANES.contains(&first) || first.ends_with(':') => first,
        _ => DEFAULT_WORKFLOW,
    }
}

impl Aligner<'_> {
    /// The best partners first: lines that hold, lines that moved, the same words, the same place.
    fn pair_in_order(&mut self, lane: &Unpaired) {
        let mut gaps = self.pair_by_diff(lane, Pattern::matches);
        self.pair_moved(&mut gaps);
        for gap in gaps {
            for gap in self.pair_by_diff(&gap, Pattern::names) {
                for (pattern, line) in gap.patterns.into_iter().zip(gap.lines) {
                    self.partners[line] = Some(Partner::InPlace(pattern));
                }
            }
        }
    }

    /// Gives what is left between the pairs.
    fn pair_by_diff(&mut self, open: &Unpaired, test: Test) -> Vec<Unpaired> {
        let old: Vec<_> = open.patterns.iter().map(|at| &self.expected[*at]).collect();
        let new: Vec<_> = open.lines.iter().map(|at| Tested(&self.seen[*at], test)).collect();
        let mut diff = Capture::new();
        // The raw form alone compares without hashing, which a pattern does not allow.
        let Ok(()) =
            myers::diff_deadline_raw(&mut diff, &old, 0..old.len(), &new, 0..new.len(), None);
        let (mut gaps, mut gap) = (Vec::new(), Unpaired::default());
        for (tag, old, new) in diff.ops().iter().map(similar::DiffOp::as_tag_tuple) {
            if tag == similar::DiffTag::Equal {
                for (pattern, line) in open.patterns[old].iter().zip(&open.lines[new]) {
                    self.partners[*line] = Some(Partner::InPlace(*pattern));
                }
                gaps.push(std::mem::take(&mut gap));
            } else {
                gap.patterns.extend(&open.patterns[old]);
                gap.lines.extend(&open.lines[new]);
            }
        }
        gaps.push(gap);
        gaps.retain(|gap| !gap.patterns.is_empty() || !gap.lines.is_empty());
        gaps
    }

    fn pair_moved(&mut self, gaps: &mut [Unpaired]) {
        let mut lines: Vec<usize> = gaps.iter().flat_map(|gap| gap.lines.clone()).collect();
        for gap in gaps.iter_mut() {
            gap.patterns.retain(|&pattern| {
                let holds = |line: &mut usize| self.expected[pattern].matches(&self.seen[*line]);
                let line = lines.extract_if(.., holds).next();
                line.inspect(|line| self.partners[*line] = Some(Partner::Elsewhere(pattern)))
                    .is_none()
            });
        }
        for gap in gaps {
            gap.lines.retain(|line| self.partners[*line].is_none());
        }
    }

    fn pair_in_any_order(&mut self, all: &Unpaired) {
        let mut owners = vec![None; self.seen.len()];
        let mut left = all.patterns.clone();
        left.retain(|pattern| !self.seat(*pattern, &mut owners));
        for pattern in left {
            let mut free = owners.iter_mut().zip(self.seen).filter(|(owner, _)| owner.is_none());
            if let Some((owner, _)) = free.find(|(_, line)| self.expected[pattern].names(line)) {
                *owner = Some(pattern);
            }
        }
        self.partners = owners.into_iter().map(|owner| owner.map(Partner::InPlace)).collect();
    }

    /// Finds the pattern a line. A looser pattern that took it moves on to another, if it can.
    fn seat(&self, newcomer: usize, owners: &mut [Option<usize>]) -> bool {
        let mut wanted_from = BTreeMap::new();
        let mut seekers = VecDeque::from([(newcomer, None)]);
        while let Some((pattern, own_line)) = seekers.pop_front() {
            let holds = |line: &usize| self.expected[pattern].matches(&self.seen[*line]);
            let mut free = (0..owners.len()).filter(|line| owners[*line].is_none());
            if let Some(mut line) = free.find(holds) {
                let mut vacated = own_line;
                while let Some(earlier) = vacated {
                    owners[line] = owners[earlier];
                    (line, vacated) = (earlier, wanted_from[&earlier]);
                }
                owners[line] = Some(newcomer);
                return true;
            }
            for (line, owner) in owners.iter().enumerate() {
                if let Some(owner) = owner
                    && !wanted_from.contains_key(&line)
                    && holds(&line)
                {
                    wanted_from.insert(line, own_line);
                    seekers.push_back((*owner, Some(line)));
                }
            }
        }
        false
    }

    /// For each line, the position of the pattern that it takes or stands before.
    fn places(&self, order: Order) -> Vec<usize> {
        let lane_of = |line: usize| lane(&self.seen[line].words, order);
        let mut next_in_lane = BTreeMap::new();
        let mut latest = vec![self.expected.len(); self.seen.len()];
        for line in (0..self.seen.len()).rev().filter(|_| order != Order::Any) {
            if let Some(Partner::InPlace(pattern)) = self.partners[line] {
                next_in_lane.insert(lane_of(line), pattern);
            }
            latest[line] = next_in_lane.get(lane_of(line)).copied().unwrap_or(latest[line]);
        }
        let mut earliest_in_lane = BTreeMap::new();
        let mut after_previous = 0;
        let place = |line: usize| {
            let earliest = earliest_in_lane.entry(lane_of(line)).or_insert(0);
            let (place, after) = match self.partners[line] {
                Some(Partner::InPlace(pattern)) => (pattern, pattern + 1),
                _ => {
                    let place = after_previous.max(*earliest).min(latest[line]);
                    (place, place)
                }
            };
            (*earliest, after_previous) = (after, after);
            place
        };
        (0..self.seen.len()).map(place).collect()
    }

    fn fates(&self, order: Order) -> Vec<Fate> {
        let mut written: Vec<_> =
            (0..self.expected.len()).map(|at| Some(Fate::Missing(at))).collect();
        let mut before: Vec<Vec<Fate>> = (0..=written.len()).map(|_| Vec::new()).collect();
        for ((line, partner), place) in self.seen.iter().zip(&self.partners).zip(self.places(order))
        {
            match *partner {
                Some(Partner::InPlace(at)) if self.expected[at].matches(line) => {
                    written[at] = Some(Fate::Held(at));
                }
                Some(Partner::InPlace(at)) => written[at] = Some(Fate::Changed(at, line.clone())),
                Some(Partner::Elsewhere(at)) => {
                    written[at] = None;
                    before[place].push(Fate::Moved(at));
                }
                None => before[place].push(Fate::Unexpected(line.clone())),
            }
        }
        let places = before.into_iter().zip(written.into_iter().chain([None]));
        places.flat_map(|(before, written)| before.into_iter().chain(written)).collect()
    }
}

/// A line that equals each pattern that passes the test.
struct Tested<'a>(&'a Line, Test);

impl PartialEq<&Pattern> for Tested<'_> {
    fn eq(&self, pattern: &&Pattern) -> bool {
        self.1(pattern, self.0)
    }
}
