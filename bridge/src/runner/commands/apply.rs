//! Puts a change into force.

use crate::runner::environment::Environment;
use crate::runner::model::{
    Addition, AdditionKind, AfterStop, Change, Edit, Ending, Open, Outcome, Reason, StepId,
    Workflow, WorkflowPhase, Workflows,
};
use crate::runner::rules::stop;
use crate::runner::transitions;

pub fn apply(change: &Change, all: &mut Workflows, env: &Environment) {
    match change {
        Change::Edit(name, edit) => {
            let makes_workflow = matches!(edit, Edit::Add(_) | Edit::Cancel { .. } | Edit::CloseId);
            if makes_workflow && all.get_mut(&name.key).is_none() {
                all.live.push(Workflow::new(name.clone()));
            }
            if let Some(workflow) = all.get_mut(&name.key) {
                apply_edit(edit, workflow, env);
            }
        }
        Change::SafetyStop { stop, speaker, spared } => {
            transitions::workflow::make_way_for_stop(all, stop, speaker, spared.as_ref(), env);
        }
        Change::StopButton { asked_before } => {
            for workflow in &mut all.live {
                let consequence = stop::of_stop_button(workflow, *asked_before);
                transitions::workflow::bear(workflow, consequence, env);
            }
        }
        Change::TakeBody(newest) => transitions::workflow::take_body(all, newest, env),
        Change::NoteBodyCommand(command) => {
            let newest = all.newest_body_command(env.clock.now, env.config.resume_window_ms);
            if Some(command.issued_at) > newest {
                all.body_command = Some(*command);
            }
        }
    }
}

pub(super) fn apply_edit(edit: &Edit, workflow: &mut Workflow, env: &Environment) {
    match edit {
        Edit::Add(addition) => add(addition, workflow, env),
        Edit::Retire { steps, first_new } => retire(steps, *first_new, workflow, env),
        Edit::Cancel { reason, compensate } => {
            transitions::workflow::end(
                workflow,
                Outcome::Cancelled,
                reason.clone(),
                *compensate,
                env,
            );
        }
        Edit::CloseId => workflow.set_phase(WorkflowPhase::Closed(Outcome::Cancelled)),
        Edit::Pause { at, note } if !workflow.is_closed() => {
            workflow.edit_head().commands.add(note);
            workflow.edit_open(|open| open.paused_at = open.paused_at.or(Some(*at)));
        }
        Edit::Pause { .. } => {}
        Edit::Resume { at } => workflow.edit_open(|open| {
            if open.paused_at.take().is_some() || open.hold.reason().is_some() {
                open.resumed_at = Some(*at);
            }
            open.release(*at);
        }),
        Edit::SetSpeaker(speaker) => {
            for id in workflow.select(|step| step.speaker != *speaker) {
                workflow.edit(id).speaker = speaker.clone();
            }
        }
        Edit::NoteCommand(note) => workflow.edit_head().commands.add(note),
    }
}

fn add(addition: &Addition, workflow: &mut Workflow, env: &Environment) {
    if let Some(phase) = phase_after(addition, workflow, env) {
        workflow.set_phase(phase);
    }
    let head = workflow.edit_head();
    head.owner = head.owner.take().or_else(|| addition.owner.clone());
    let mut specs = addition.steps.iter().map(|(_, step)| &step.spec);
    if let Some(experience_id) = specs.find_map(|spec| spec.experience_id.clone()) {
        head.experience_id = Some(experience_id);
    }
    head.plan_ids.extend(addition.plan_id.clone().filter(|id| !head.plan_ids.contains(id)));
    let log = &mut head.commands;
    if addition.kind != AdditionKind::NoSteps {
        log.newest_plan = log.newest_plan.max(addition.issued_at);
    }
    if addition.kind == AdditionKind::Replan {
        log.newest_replan = log.newest_replan.max(addition.issued_at);
    }
    mark_retired(&addition.retired_compensation, workflow);
    for (id, result) in &addition.results {
        if workflow.step(*id).is_some() {
            workflow.edit(*id).result = result.clone();
        }
    }
    for (id, step) in &addition.steps {
        workflow.insert(*id, step.clone());
    }
}

/// `None` if the phase stays as it is.
fn phase_after(
    addition: &Addition,
    workflow: &Workflow,
    env: &Environment,
) -> Option<WorkflowPhase> {
    match (workflow.phase(), addition.kind) {
        // Results alone are kept for later steps, and are no news to the cloud that sent them.
        (WorkflowPhase::Open(_), AdditionKind::NoSteps) if workflow.places().is_empty() => {
            Some(WorkflowPhase::Closed(Outcome::Completed))
        }
        (_, AdditionKind::NoSteps)
        | (WorkflowPhase::Ending(_), _)
        | (WorkflowPhase::Open(_), AdditionKind::Stops) => None,
        (WorkflowPhase::Open(open), AdditionKind::Steps) => {
            Some(WorkflowPhase::Open(Open { is_cut_short: false, ..open.clone() }))
        }
        (WorkflowPhase::Open(open), AdditionKind::Replan) => Some(WorkflowPhase::Open(Open {
            paused_at: open.paused_at,
            released_at: addition.at,
            ..Open::default()
        })),
        (WorkflowPhase::Closed(Outcome::Completed), _) => {
            Some(WorkflowPhase::Open(Open::default()))
        }
        // Only a stop gets this far, and the workflow ends again as it did before.
        (WorkflowPhase::Closed(outcome), _) => Some(WorkflowPhase::Ending(Ending {
            outcome: *outcome,
            reason: Reason::SafetyStop,
            compensate: false,
            since: env.clock.now,
        })),
    }
}

fn retire(steps: &[StepId], first_new: StepId, workflow: &mut Workflow, env: &Environment) {
    mark_retired(steps, workflow);
    workflow.edit_open(|open| open.is_cut_short = true);
    for id in workflow.select(stop::is_stoppable).into_iter().filter(|id| *id < first_new) {
        transitions::step::request_stop(
            workflow,
            id,
            AfterStop::Cancel(Reason::Replanned),
            env.clock.now,
        );
    }
}

/// Some of the steps may still be waiting for their own commit.
fn mark_retired(steps: &[StepId], workflow: &mut Workflow) {
    for id in steps {
        if workflow.step(*id).is_some() {
            workflow.edit(*id).is_retired = true;
        }
    }
}
