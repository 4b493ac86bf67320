//! `device_task_requests`: a new workflow, an extension, a replan, results, or a safety stop.

use super::apply::apply_edit;
use super::{Decision, Situation};
use crate::admission::{
    Admitted, CheckedPlan, Circumstances, KnownStep, KnownWorkflow, Standing, admit,
};
use crate::contract::Rejection;
use crate::runner::environment::Clock;
use crate::runner::model::{
    Addition, AdditionKind, BodyCommand, Change, Edit, Halt, Open, Outcome, Reason, Remains, Step,
    StepId, StepOutcome, StepPhase, Workflow, WorkflowPhase,
};
use crate::runner::reconcile;
use crate::runner::rules::{authority, start};

/// A workflow keeps this many finished stops. A further one takes the place of the oldest.
const KEPT_STOPS: usize = 64;

pub fn decide(mut plan: CheckedPlan, situation: &Situation<'_>) -> Result<Decision, Rejection> {
    let clock = &situation.env.clock;
    plan.issued_at = clock.stamp(plan.issued_at);
    let blank = Workflow::new(situation.name.clone());
    let workflow = situation.workflow.unwrap_or(&blank);
    let known = situation.workflow.map(|workflow| as_known(workflow, clock)).unwrap_or_default();
    let check_speakers = |admitted: &Admitted| {
        authority::check_plan(admitted, workflow, situation.all, situation.env)
    };
    Ok(match admit(plan, &known, &circumstances(situation), check_speakers)? {
        Some(admitted) => changes(admitted, workflow, situation),
        None => Decision::duplicate(),
    })
}

fn changes(admitted: Admitted, workflow: &Workflow, situation: &Situation<'_>) -> Decision {
    let (is_stop, takes_body) = (admitted.is_stop, admitted.takes_body);
    let (is_replan, issued_at) = (admitted.plan.is_replan, admitted.plan.issued_at);
    let edit = |edit| Change::Edit(situation.name.clone(), edit);
    let (mut at_once, mut on_commit) = (Vec::new(), Vec::new());

    if is_replan {
        let retired = admitted.new.retired.iter().map(|place| StepId(*place));
        let steps = retired.filter(|id| !workflow[*id].spec.is_compensation).collect();
        at_once.push(edit(Edit::Retire { steps, first_new: StepId(workflow.places().len()) }));
        if admitted.new.drafts.iter().all(|draft| draft.spec.is_compensation) {
            at_once.push(edit(Edit::Cancel { reason: Reason::Replanned, compensate: false }));
        }
    }
    let mut addition = addition(admitted, workflow, situation);
    let is_immediate = |(_, step): &(StepId, Step)| step.spec.is_immediate_stop();
    let has_immediate_stop = addition.steps.iter().any(is_immediate);
    for (_, step) in addition.steps.iter().filter(|step| is_immediate(step)) {
        at_once.push(Change::SafetyStop {
            halt: Halt::by(step.spec.capabilities()),
            speaker: step.speaker.clone(),
            came_with: (!is_stop).then(|| situation.name.key.clone()),
        });
    }
    if let Some(issued_at) = issued_at {
        let note = Change::NoteBodyCommand(BodyCommand { issued_at, came_at: addition.at });
        if has_immediate_stop {
            at_once.push(note);
        } else if takes_body {
            on_commit.push(note);
        }
    }
    if is_stop {
        reuse_places(&mut addition, workflow);
        at_once.push(edit(Edit::Add(addition)));
        return Decision::accepted(at_once, on_commit);
    }
    if has_immediate_stop {
        let stops = addition.steps.extract_if(.., |step| is_immediate(step)).collect();
        at_once.push(edit(Edit::Add(Addition::of(AdditionKind::Stops, stops, addition.at))));
    }
    if at_once.is_empty() {
        intend_first_steps(&mut addition, workflow, situation);
    }
    on_commit.push(edit(Edit::Add(addition)));
    if takes_body {
        on_commit.push(Change::TakeBody(situation.name.key.clone()));
    }
    Decision::accepted(at_once, on_commit)
}

fn addition(admitted: Admitted, workflow: &Workflow, situation: &Situation<'_>) -> Box<Addition> {
    let Admitted { plan, new, is_stop, .. } = admitted;
    let (now, first_new) = (situation.env.clock.now, workflow.places().len());
    let kind = if is_stop {
        AdditionKind::Stops
    } else if plan.is_replan {
        AdditionKind::Replan
    } else if plan.has_steps {
        AdditionKind::Steps
    } else {
        AdditionKind::NoSteps
    };
    let plan_id = plan.plan_id.as_ref().or(workflow.head().plan_ids.last());
    let steps = new.drafts.into_iter().map(|mut draft| {
        draft.spec.plan_id = draft.spec.plan_id.or_else(|| plan_id.cloned());
        Step::new(draft.spec, draft.speaker, now)
    });
    let mut addition = Addition::of(kind, (first_new..).map(StepId).zip(steps).collect(), now);
    for result in new.results {
        let Some(index) = result.place.checked_sub(first_new) else {
            addition.results.push((StepId(result.place), result.value));
            continue;
        };
        let (_, step) = &mut addition.steps[index];
        step.result = Some(result.value);
        if !result.was_announced {
            let outcome = StepOutcome::Completed;
            step.phase = StepPhase::Done { outcome, task_id: None, remains: Remains::Nothing };
        }
    }
    let retired = new.retired.into_iter().map(StepId);
    addition.retired_compensation =
        retired.filter(|id| workflow[*id].spec.is_compensation).collect();
    // Whoever stops a workflow does not come to own it.
    if !is_stop || situation.workflow.is_none() {
        addition.owner = plan.owner;
    }
    addition.plan_id = plan.plan_id;
    addition.issued_at = plan.issued_at;
    addition
}

/// However many stops come under one id, there is room for the next.
fn reuse_places(addition: &mut Addition, workflow: &Workflow) {
    let is_spent =
        |step: &Step| step.spec.is_immediate_stop() && step.is_done() && !step.may_still_run();
    let mut spent = workflow.select(is_spent);
    if spent.len() < KEPT_STOPS
        || addition.steps.iter().any(|(_, step)| !step.spec.links.is_empty())
        || workflow.awaits_commit
    {
        return;
    }
    spent.retain(|id| !workflow.any(|step| step.spec.links.iter().any(|link| link.step == id.0)));
    spent.sort_unstable_by_key(|id| (workflow[*id].history.admitted_at, *id));
    for ((id, step), place) in addition.steps.iter_mut().zip(spent) {
        step.history.requests = workflow[place].history.requests;
        *id = place;
    }
}

/// A step that could be sent now gets its intent in the plan's own commit, which saves a sync. Its
/// gates are checked again before it is sent.
fn intend_first_steps(
    addition: &mut Box<Addition>,
    workflow: &Workflow,
    situation: &Situation<'_>,
) {
    let Situation { all, env, .. } = situation;
    let mut extended = workflow.clone();
    apply_edit(&Edit::Add(addition.clone()), &mut extended, env);
    let is_ready = |(index, (id, _)): (usize, &(StepId, Step))| {
        Some((index, *id, start::ready_to_submit(&extended, &extended[*id], all, env)?))
    };
    let ready: Vec<_> = addition.steps.iter().enumerate().filter_map(is_ready).collect();
    for (index, id, ops) in ready {
        reconcile::intend(&mut extended, id, ops, env);
        addition.steps[index].1 = extended[id].clone();
    }
}

fn as_known<'a>(workflow: &'a Workflow, clock: &Clock) -> KnownWorkflow<'a> {
    let steps = workflow.places().iter().map(|place| {
        place.as_ref().map(|step| KnownStep {
            spec: &step.spec,
            state: step.state(),
            is_retired: step.is_retired,
            awaits_its_time: step.awaits_its_time(),
            result: step.result.as_ref(),
        })
    });
    let head = workflow.head();
    KnownWorkflow {
        standing: match workflow.phase() {
            WorkflowPhase::Open(Open { closes_as: Some((Outcome::Failed, _)), .. }) => {
                Standing::Ended
            }
            WorkflowPhase::Open(_) => Standing::Open,
            WorkflowPhase::Closed(Outcome::Completed) => Standing::Completed,
            WorkflowPhase::Ending(_) | WorkflowPhase::Closed(_) => Standing::Ended,
        },
        steps: steps.collect(),
        plan_ids: &head.plan_ids,
        newest_plan: clock.unless_ahead(head.commands.newest_plan),
        newest_replan: clock.unless_ahead(head.commands.newest_replan),
    }
}

fn circumstances<'a>(situation: &Situation<'a>) -> Circumstances<'a> {
    let Situation { all, env, .. } = situation;
    let resume_window_ms = env.config.resume_window_ms;
    let marks = [
        all.newest_body_command(env.clock.now, resume_window_ms),
        all.early_pause(&situation.name.id),
    ];
    Circumstances {
        abilities: env.abilities(),
        rooms: env.rooms(),
        now: env.clock.wall,
        cloud_now: env.clock.cloud_now(),
        resume_window_ms,
        newest_body_command: marks
            .into_iter()
            .filter_map(|mark| env.clock.unless_ahead(mark))
            .max(),
        workflows_in_memory: situation.workflows_in_memory,
        unfinished_workflows: all.unfinished().count(),
        has_backlog: situation.has_backlog,
        storage: env.writes.require_storage(),
    }
}
