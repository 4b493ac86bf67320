//! Ties steps to their dependencies, and refuses graphs that could never run safely.

use std::collections::BTreeMap;

use super::action::invalid;
use super::{Draft, Link, Op, StepSpec};
use crate::catalog::Outlives;
use crate::context::Predicate;
use crate::contract::{ReasonCode, Rejection, WaitPolicy, excerpt};

/// A workflow's steps in their stored order; `None` where a step is out of the plan.
pub(crate) struct Graph<'a>(pub Vec<Option<&'a StepSpec>>);

/// Resolves the drafts' dependencies, given that they will follow `earlier` in their workflow.
pub(crate) fn link(earlier: &[Option<&StepSpec>], drafts: &mut [Draft]) -> Result<(), Rejection> {
    let specs = earlier.iter().copied().chain(drafts.iter().map(|it| Some(&it.spec)));
    let mut places = BTreeMap::new();
    places
        .extend(specs.enumerate().filter_map(|(at, spec)| Some((spec?.id.as_str(), (at, spec?)))));
    let links: Result<Vec<_>, _> = drafts
        .iter()
        .map(|it| links_of(it, &places).map_err(|error| error.at_step(&it.spec.id)))
        .collect();
    for (draft, links) in drafts.iter_mut().zip(links?) {
        draft.spec.links = links;
    }
    let graph =
        Graph(earlier.iter().copied().chain(drafts.iter().map(|it| Some(&it.spec))).collect());
    graph.check_endless(&graph.order()?, earlier.len())
}

fn links_of(
    draft: &Draft,
    places: &BTreeMap<&str, (usize, &StepSpec)>,
) -> Result<Vec<Link>, Rejection> {
    let spec = &draft.spec;
    let mut reads: Vec<_> = spec
        .ops()
        .flat_map(|op| op.inputs.values())
        .map(|(step, field)| (step, Some(field)))
        .collect();
    if let Some(condition) = &spec.condition {
        condition.leaves(&mut |leaf| match leaf {
            Predicate::Result { step, field, .. } => reads.push((step, Some(field))),
            Predicate::StepCompleted(step) => reads.push((step, None)),
            _ => {}
        });
    }
    let mut links: Vec<Link> = Vec::new();
    let named = draft.needs.iter().map(|id| (id, None, false));
    for (id, field, is_read_only) in
        named.chain(reads.iter().map(|(id, field)| (*id, *field, true)))
    {
        let found = places
            .get(id.as_str())
            .filter(|(_, target)| spec.is_compensation || !target.is_compensation);
        let &(step, target) = found.ok_or_else(|| {
            let detail = format!("depends_on: the workflow has no step {:?}", excerpt(id, 128));
            Rejection::new(ReasonCode::UNKNOWN_DEPENDENCY, detail)
        })?;
        let is_declared =
            |field: &String| target.capabilities().any(|it| it.results.contains(field));
        if let Some(field) = field.filter(|field| target.is_on_device() && !is_declared(field)) {
            return Err(invalid(format!(
                "{id}.{}: that step declares no such result field",
                excerpt(field, 64)
            )));
        }
        let both_submitted = spec.wait_policy == WaitPolicy::Submitted
            && target.wait_policy == WaitPolicy::Submitted;
        if !both_submitted && target.capability().is_some_and(|it| it.end_unobserved) {
            let detail = format!(
                "depends_on: the end of {id:?} is never reported; give both steps wait_policy \"submitted\""
            );
            return Err(Rejection::new(ReasonCode::NO_TERMINAL_EVIDENCE, detail));
        }
        match links.iter_mut().find(|link| link.step == step) {
            Some(link) => link.needs_result |= is_read_only,
            None => links.push(Link { step, is_read_only, needs_result: is_read_only }),
        }
    }
    Ok(links)
}

impl<'a> Graph<'a> {
    fn steps(&self) -> impl Iterator<Item = (usize, &'a StepSpec)> {
        self.0.iter().enumerate().filter_map(|(at, spec)| Some((at, (*spec)?)))
    }

    /// Each step after its dependencies.
    pub fn order(&self) -> Result<Vec<usize>, Rejection> {
        let mut is_placed: Vec<_> = self.0.iter().map(Option::is_none).collect();
        let (mut order, mut waiting) = (Vec::new(), self.steps().collect::<Vec<_>>());
        while let Some(&(_, first)) = waiting.first() {
            let before = order.len();
            waiting.retain(|(at, spec)| {
                is_placed[*at] = spec.links.iter().all(|link| is_placed[link.step]);
                order.extend(is_placed[*at].then_some(*at));
                !is_placed[*at]
            });
            if order.len() == before {
                let ids: Vec<_> =
                    waiting.iter().take(8).map(|(_, spec)| spec.id.as_str()).collect();
                let detail = format!("depends_on: a cycle holds up {}", ids.join(", "));
                return Err(Rejection::new(ReasonCode::DEPENDENCY_CYCLE, detail).at_step(&first.id));
            }
        }
        Ok(order)
    }

    /// An activity with no end of its own must be stopped before the body is used again.
    fn check_endless(&self, order: &[usize], first_new: usize) -> Result<(), Rejection> {
        // For each step: the endless activities that it follows, and those stopped on the way.
        let mut started: Vec<Vec<(usize, &String)>> = vec![Vec::new(); self.0.len()];
        let mut ended = started.clone();
        for (at, spec) in order.iter().filter_map(|at| Some((*at, self.0[*at]?))) {
            let inherit = |sets: &[Vec<(usize, &'a String)>]| {
                let mut all: Vec<_> =
                    spec.links.iter().flat_map(|link| sets[link.step].iter().copied()).collect();
                all.sort_unstable();
                all.dedup();
                all
            };
            (started[at], ended[at]) = (inherit(&started), inherit(&ended));
            let open = started[at].iter().find(|it| !ended[at].contains(it));
            if let Some((_, activity)) = open.filter(|_| at >= first_new && spec.needs_body()) {
                let detail = format!(
                    "depends_on: {activity} has no end of its own; stop it before this step"
                );
                return Err(
                    Rejection::new(ReasonCode::NO_TERMINAL_EVIDENCE, detail).at_step(&spec.id)
                );
            }
            let is_stopped = |activity: &String| {
                spec.capabilities().any(|it| it.stops.as_ref() == Some(activity))
            };
            ended[at].extend(started[at].iter().filter(|(_, activity)| is_stopped(activity)));
            let endless = spec.capabilities().filter(|it| it.outlives_task == Outlives::Always);
            started[at].extend(endless.filter_map(|it| Some((at, it.activity.as_ref()?))));
        }
        let new = || {
            self.steps().filter(|(at, spec)| {
                *at >= first_new && !spec.is_compensation && spec.run_at.is_none()
            })
        };
        for (at, spec) in new().filter(|(at, _)| started[*at].iter().any(|(step, _)| step == at)) {
            let (is_before, is_after) = (self.ancestors(at), |other: usize| {
                started[other].iter().any(|(step, _)| *step == at)
            });
            if let Some((_, beside)) =
                new().find(|(other, it)| it.needs_body() && !is_before[*other] && !is_after(*other))
            {
                let detail = format!(
                    "depends_on: {:?} has no end of its own; run this step before it, or after its stop",
                    spec.id
                );
                return Err(
                    Rejection::new(ReasonCode::NO_TERMINAL_EVIDENCE, detail).at_step(&beside.id)
                );
            }
        }
        Ok(())
    }

    fn ancestors(&self, at: usize) -> Vec<bool> {
        let (mut is_ancestor, mut frontier) = (vec![false; self.0.len()], vec![at]);
        while let Some(step) = frontier.pop() {
            let links = self.0[step].iter().flat_map(|spec| &spec.links);
            frontier.extend(
                links
                    .map(|link| link.step)
                    .filter(|it| !std::mem::replace(&mut is_ancestor[*it], true)),
            );
        }
        is_ancestor
    }

    fn sequel(&self, at: usize, activity: &str) -> Sequel {
        let nodes: Vec<_> = self
            .0
            .iter()
            .map(|spec| spec.map(|it| (it.links.as_slice(), it.ops().collect())))
            .collect();
        sequel(&nodes, at, activity)
    }

    /// The step's operations with `until` decided, given their resolved parameters.
    pub fn decide_until(&self, at: usize, ops: &mut [Op]) {
        let Some(spec) = self.0[at] else { return };
        let inner: Vec<_> =
            spec.natives().iter().map(|it| Some((it.links.as_slice(), vec![&it.op]))).collect();
        for (index, op) in ops.iter_mut().enumerate() {
            let is_last =
                spec.natives().iter().all(|it| it.links.iter().all(|link| link.step != index));
            op.decide_until(|activity| {
                if is_last { self.sequel(at, activity) } else { sequel(&inner, index, activity) }
            });
        }
    }

    /// Marks each scheduled step, and every step that waits for its time, however indirectly.
    pub fn deferred(&self, is_scheduled: impl Fn(usize) -> bool) -> Vec<bool> {
        let is_scheduled: Vec<_> = (0..self.0.len()).map(is_scheduled).collect();
        // Which steps cannot even be submitted before that time.
        let mut waits = vec![false; self.0.len()];
        let mut is_spreading = is_scheduled.contains(&true);
        while std::mem::take(&mut is_spreading) {
            for (at, spec) in self.steps() {
                let holds_back = |link: &Link| {
                    let opens_early = self.0[link.step]
                        .is_some_and(|earlier| spec.opens_at_submission(link, earlier));
                    waits[link.step] || (is_scheduled[link.step] && !opens_early)
                };
                if !waits[at] && spec.links.iter().any(holds_back) {
                    waits[at] = true;
                    is_spreading = true;
                }
            }
        }
        waits.iter().zip(is_scheduled).map(|(waits, is_scheduled)| *waits || is_scheduled).collect()
    }
}

type Node<'a> = Option<(&'a [Link], Vec<&'a Op>)>;

/// What the steps after an activity's start do about it.
#[derive(Clone, Copy)]
pub(crate) enum Sequel {
    None,
    /// One stops it before the body is put to another use.
    StopsIt,
    AwaitsItsEnd,
}

fn sequel(nodes: &[Node<'_>], at: usize, activity: &str) -> Sequel {
    let (mut frontier, mut is_seen) = (vec![at], vec![false; nodes.len()]);
    while let Some(step) = frontier.pop() {
        for (index, node) in nodes.iter().enumerate() {
            let Some((links, ops)) = node else { continue };
            if is_seen[index] || links.iter().all(|link| link.step != step) {
                continue;
            }
            is_seen[index] = true;
            let ends_it = |op: &&&Op| op.capability.stops.as_deref() == Some(activity);
            match ops.iter().find(|op| ends_it(op) || op.capability.activity.is_some()) {
                Some(op) if ends_it(&op) => return Sequel::StopsIt,
                Some(_) => {}
                None => frontier.push(index),
            }
        }
    }
    if is_seen.contains(&true) { Sequel::AwaitsItsEnd } else { Sequel::None }
}
