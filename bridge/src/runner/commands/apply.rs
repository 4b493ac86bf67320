//! Puts a change into force.

use crate::runner::environment::Environment;
use crate::runner::model::{
    Addition, AdditionKind, AfterStop, Change, Edit, Ending, Open, Outcome, Reason, StepId,
    Suspension, Workflow, WorkflowPhase, Workflows, left_running,
};
use crate::runner::rules::stop::{self, Consequence};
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
        Change::SafetyStop { halt, speaker, came_with } => {
            for workflow in &mut all.live {
                match stop::of_stop_step(halt, speaker, workflow, env) {
                    Consequence::Cancel(reason)
                        if came_with.as_ref() == Some(&workflow.head().key) =>
                    {
                        transitions::workflow::reopen(workflow);
                        let steps = workflow.select(|step| {
                            !step.is_completed()
                                && !step.spec.is_compensation
                                && stop::is_stoppable(step)
                        });
                        retire(&steps, StepId(workflow.places().len()), reason, workflow, env);
                    }
                    consequence => {
                        transitions::workflow::bear_halt(workflow, halt, consequence, env)
                    }
                }
            }
        }
        Change::OtherAppsStop { halt, asked_before } => {
            for workflow in &mut all.live {
                let consequence = stop::of_other_apps_stop(halt, *asked_before, workflow, env);
                transitions::workflow::bear_halt(workflow, halt, consequence, env);
            }
        }
        Change::StopButton { asked_before } => {
            for workflow in &mut all.live {
                let consequence = stop::of_stop_button(workflow, *asked_before, env);
                transitions::workflow::bear(workflow, consequence, env);
            }
        }
        Change::NoteEarlyPause(pause) => all.note_early_pause(pause.clone()),
        Change::TakeBody(newest) => transitions::workflow::take_body(all, newest, env),
        Change::NoteBodyCommand(command) => {
            let newest = all.newest_body_command(env.clock.now, env.config.resume_window_ms);
            if Some(command.issued_at) > env.clock.unless_ahead(newest) {
                all.body_command = Some(*command);
            }
        }
    }
}

pub(super) fn apply_edit(edit: &Edit, workflow: &mut Workflow, env: &Environment) {
    match edit {
        Edit::Add(addition) => add(addition, workflow, env),
        Edit::Retire { steps, first_new } => {
            retire(steps, *first_new, Reason::Replanned, workflow, env)
        }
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
        Edit::Pause { at, note } => {
            reopen_for_activity(workflow);
            if !workflow.is_closed() {
                for id in workflow.select(|step| step.suspension == Suspension::Suspended) {
                    workflow.edit(id).suspension = Suspension::Doubted;
                }
                workflow.edit_head().commands.add(note);
                workflow.edit_open(|open| open.paused_at = open.paused_at.or(Some(*at)));
            }
        }
        Edit::Resume { at } => {
            reopen_for_activity(workflow);
            workflow.edit_open(|open| {
                if open.paused_at.take().is_some() || open.hold.reason().is_some() {
                    open.resumed_at = Some(*at);
                }
                open.release(*at);
            });
        }
        Edit::SetSpeaker { speaker, note } => {
            workflow.edit_head().commands.add(note);
            for id in workflow.select(|step| step.speaker != *speaker) {
                workflow.edit(id).speaker = speaker.clone();
            }
        }
        Edit::NoteCommand(note) => workflow.edit_head().commands.add(note),
        Edit::Trace(traceparent) => workflow.edit_head().traceparent = Some(traceparent.clone()),
    }
}

fn reopen_for_activity(workflow: &mut Workflow) {
    if left_running(workflow).next().is_some() {
        transitions::workflow::reopen(workflow);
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
    if let Some(plan_id) = &addition.plan_id {
        head.add_plan_id(plan_id);
    }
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
            workflow.edit(*id).result = Some(result.clone());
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
            // An answer that comes with a stop does not make up for what the stop cut short.
            let has_new_goal = addition.steps.iter().any(|(_, step)| step.spec.needs_body());
            let closes_as = open
                .closes_as
                .clone()
                .filter(|(_, reason)| *reason == Reason::SafetyStop && !has_new_goal);
            Some(WorkflowPhase::Open(Open { closes_as, ..open.clone() }))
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

fn retire(
    steps: &[StepId],
    first_new: StepId,
    reason: Reason,
    workflow: &mut Workflow,
    env: &Environment,
) {
    mark_retired(steps, workflow);
    workflow.edit_open(|open| open.closes_as = Some((Outcome::Cancelled, reason.clone())));
    for id in workflow.select(stop::is_stoppable).into_iter().filter(|id| *id < first_new) {
        transitions::step::request_stop(
            workflow,
            id,
            AfterStop::Cancel(reason.clone()),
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
