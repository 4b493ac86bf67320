//! A planner's steps on their way to the robot. The cloud steps that wait for nothing on the robot
//! run first, during the turn, and their results go into the rest.

use std::collections::{BTreeMap, BTreeSet};

use a1_bridge::contract::{Comparison, Condition, Fields, ReasonCode, Rejection, StepRequest};
use a1_bridge::{Catalog, Deed};
use serde_json::{Value, json};

use super::answer::invalid;
use super::question::PROCEED;
use super::route::{Route, wire_step};
use super::{CloudStep, StepNotes};
use crate::step::{paths_read, waits_for};

#[derive(Default)]
pub(super) struct Draft {
    /// Those that have not run in the cloud.
    pub steps: Vec<StepRequest>,
    pub notes: BTreeMap<String, StepNotes>,
    results: BTreeMap<String, Value>,
    /// The `say` of the last result that had one.
    pub say: Option<String>,
    /// A result has ruled out some steps.
    pub is_cut_short: bool,
}

impl Draft {
    pub fn read(steps: &[Fields], catalog: &Catalog) -> Result<Self, Rejection> {
        let written = steps.iter().enumerate().map(|(place, step)| wire_step(place, step));
        let (steps, routes): (Vec<_>, Vec<_>) = written.collect::<Result<_, _>>()?;
        let steps = Self::stripped(
            a1_bridge::plan_message(&json!(steps).to_string(), "draft")?.device_task_requests,
        );
        check_timing(&steps, &routes, catalog)?;
        let notes = steps.iter().zip(routes).filter_map(|(step, route)| match route {
            Route::Cloud(notes) => Some((id_of(step).to_owned(), notes)),
            _ => None,
        });
        let mut draft = Self { notes: notes.collect(), steps, ..Self::default() };
        draft.note_what_each_decides()?;
        Ok(draft)
    }

    pub fn of(steps: Vec<StepRequest>) -> Self {
        Self { steps, ..Self::default() }
    }

    pub fn stripped(mut steps: Vec<StepRequest>) -> Vec<StepRequest> {
        steps.iter_mut().for_each(strip_rights);
        steps
    }

    /// The planner's own `say` is the whole of a `DEF` step that uses nothing.
    pub fn drop_plain_answers(&mut self) {
        let needed: BTreeSet<String> = self.steps.iter().flat_map(waits_for).collect();
        let Self { steps, notes, .. } = self;
        steps.retain(|step| {
            let is_answer =
                notes.get(id_of(step)).is_some_and(|it| it.route.as_deref() == Some("DEF"));
            let is_plain = is_answer && waits_for(step).is_empty() && !needed.contains(id_of(step));
            !is_plain || notes.remove(id_of(step)).is_none()
        });
    }

    /// The next one that can run now.
    pub fn next_cloud_step(&self, utterance: Option<&str>) -> Option<CloudStep> {
        let is_ready = |step: &&StepRequest| {
            self.notes.contains_key(id_of(step))
                && step.condition.is_none()
                && step.step_completed.is_none()
                && waits_for(step).iter().all(|id| self.results.contains_key(id))
        };
        let step = self.steps.iter().find(is_ready)?;
        Some(CloudStep::new(step, self.notes.get(id_of(step)), utterance, &self.results))
    }

    pub fn take_result(&mut self, id: &str, result: Fields) -> Result<(), Rejection> {
        let notes = self.notes.remove(id).unwrap_or_default();
        self.steps.retain(|step| id_of(step) != id);
        self.say = result.get("say").and_then(Value::as_str).map(str::to_owned).or(self.say.take());
        if !notes.proceeds(&result).ok_or_else(|| invalid("proceed: expected true or false"))? {
            self.drop_what_waits_for(id);
        }
        self.results.insert(id.to_owned(), result.into());
        Ok(())
    }

    /// The steps for the robot, and the fields of results that their conditions read.
    pub fn for_robot(&self) -> Result<(Vec<StepRequest>, BTreeMap<String, Value>), Rejection> {
        let mut read = BTreeMap::<String, Value>::new();
        let mut steps = self.steps.clone();
        for step in &mut steps {
            self.fill_in(step)?;
            self.add_gates(step);
            for (id, field) in paths_read(step) {
                if let Some(result) = self.results.get(id) {
                    let fields = read.entry(id.to_owned()).or_insert(json!({}));
                    field.into_iter().for_each(|field| fields[field] = result[field].clone());
                }
            }
        }
        Ok((steps, read))
    }

    /// With the values in place, admission sees an unknown room before anything moves.
    fn fill_in(&self, step: &mut StepRequest) -> Result<(), Rejection> {
        let id = id_of(step).to_owned();
        for value in step.params.values_mut() {
            let source = value["from"].as_str().and_then(|from| from.rsplit_once('.'));
            if let Some((result, field)) =
                source.and_then(|(id, field)| Some((self.results.get(id)?, field)))
            {
                let detail = format!("params: the result has no field {field:?}");
                let lack = || Rejection::new(ReasonCode::VALUE_UNAVAILABLE, detail).at_step(&id);
                *value = result.get(field).ok_or_else(lack)?.clone();
            }
        }
        step.depends_on.retain(|id| !self.results.contains_key(id));
        for named in [&mut step.after_step, &mut step.input_from] {
            named.take_if(|id| self.results.contains_key(id));
        }
        Ok(())
    }

    /// For the cloud steps that run later.
    fn add_gates(&self, step: &mut StepRequest) {
        let deciders = self.deciders_of(step);
        let is_gate = |source: &&StepRequest| {
            // One that is optional may end with no result.
            let has_a_say = |notes: &StepNotes| !source.optional || !notes.decides.is_empty();
            self.notes.get(id_of(source)).is_some_and(has_a_say) && deciders.contains(id_of(source))
        };
        let mut all: Vec<_> = self.steps.iter().filter(is_gate).map(|it| gate(id_of(it))).collect();
        all.extend(step.condition.take());
        step.condition = match all.len() {
            0 | 1 => all.pop(),
            _ => Some(Condition { all: Some(all), ..Condition::default() }),
        };
    }

    /// The steps whose `"proceed": false` would rule it out: those that it waits for, also through
    /// cloud steps. Its own condition may read one, and then decides instead.
    fn deciders_of(&self, step: &StepRequest) -> BTreeSet<String> {
        let mut found = BTreeSet::new();
        if self.notes.contains_key(id_of(step)) {
            return found;
        }
        let mut next = waits_for(step);
        while let Some(id) = next.pop() {
            if found.insert(id.clone()) && self.notes.contains_key(&id) {
                next.extend(self.steps.iter().filter(|it| id_of(it) == id).flat_map(waits_for));
            }
        }
        let read = paths_read(step);
        found.retain(|id| !read.contains(&(id, Some(PROCEED))));
        found
    }

    /// "Clean if the air is bad" may have its "if" only in its purpose. Such a step must not simply
    /// run, so the step that it takes its input from has to say whether it does.
    fn note_what_each_decides(&mut self) -> Result<(), Rejection> {
        let acts = |step: &&StepRequest| {
            step.capability.is_some() || step.token_text.is_some() || step.task_method.is_some()
        };
        let on_robot: BTreeSet<String> =
            self.steps.iter().filter(acts).map(|it| id_of(it).to_owned()).collect();
        for step in &self.steps {
            let takes_value = step.params.values().any(|value| value.get("from").is_some());
            let is_explicit =
                takes_value || step.condition.is_some() || self.notes.contains_key(id_of(step));
            let Some(source) = step.input_from.clone().filter(|_| !is_explicit) else { continue };
            if let Some(notes) = self.notes.get_mut(&source) {
                notes.decides.push(step.purpose.clone().unwrap_or_else(|| id_of(step).to_owned()));
            } else if on_robot.contains(&source) {
                let detail = "input_from: nothing uses the result; add a condition or a parameter \
                              {\"from\": \"STEP.FIELD\"}, or give only depends_on";
                return Err(invalid(detail).at_step(id_of(step)));
            }
        }
        Ok(())
    }

    fn drop_what_waits_for(&mut self, id: &str) {
        let ruled_out = self.steps.iter().filter(|step| self.deciders_of(step).contains(id));
        let mut dropped: BTreeSet<_> = ruled_out.map(|step| id_of(step).to_owned()).collect();
        self.is_cut_short |= !dropped.is_empty();
        // As on the robot: what waits for a step that is left out is left out too, unless that is optional.
        while let Some(gone) = dropped.pop_first() {
            let Some(at) = self.steps.iter().position(|step| id_of(step) == gone) else { continue };
            let step = self.steps.remove(at);
            self.notes.remove(&gone);
            for later in self.steps.iter_mut().filter(|later| waits_for(later).contains(&gone)) {
                later.depends_on.retain(|id| *id != gone || !step.optional);
                if waits_for(later).contains(&gone) {
                    dropped.insert(id_of(later).to_owned());
                } else {
                    later.depends_on.extend(waits_for(&step));
                }
            }
        }
    }
}

/// "In ten minutes" must not be lost, since the robot would set off now.
fn check_timing(
    steps: &[StepRequest],
    routes: &[Route],
    catalog: &Catalog,
) -> Result<(), Rejection> {
    let awaited: BTreeSet<String> = steps.iter().flat_map(waits_for).collect();
    let is_last = |step: &StepRequest| !awaited.contains(id_of(step));
    let has_several_ends = steps.iter().filter(|step| is_last(step)).count() > 1;
    for (step, route) in steps.iter().zip(routes) {
        let is_about_schedules = |deed: &Deed| deed.capability.contains("schedule");
        let detail = match route {
            Route::RobotAtNoTime
                if !Deed::of_step(step, catalog, &[]).iter().all(is_about_schedules) =>
            {
                "delayMs: an SCH step must say how long it waits; to act now, use the route ODL"
            }
            Route::Wait if is_last(step) && has_several_ends => {
                "depends_on: no step waits for this wait, so none is delayed by it"
            }
            _ => continue,
        };
        return Err(invalid(detail).at_step(id_of(step)));
    }
    Ok(())
}

fn gate(source: &str) -> Condition {
    let (path, op) = (Some(format!("steps.{source}.{PROCEED}")), Some(Comparison::Equal));
    Condition { path, op, value: Some(true.into()), ..Condition::default() }
}

pub(super) fn id_of(step: &StepRequest) -> &str {
    step.id().unwrap_or_default()
}

/// Whose a step is, and which workflow's, is not for a planner to say.
fn strip_rights(step: &mut StepRequest) {
    (step.speaker_policy, step.cloud_workflow_id) = (None, None);
    (step.plan_id, step.experience_id) = (None, None);
    step.steps.iter_mut().for_each(strip_rights);
}
