//! The beginnings and ends of activities, which may outlive the steps that start them.

use super::step::{self, set_remains};
use crate::catalog::Capability;
use crate::contract::StepState;
use crate::runner::environment::Environment;
use crate::runner::model::{
    ExpectedStop, LeftRunning, Reason, Remains, RunStatus, Step, StepEvent, StepId, Task, Workflow,
    WorkflowPhase, Workflows,
};
use crate::runner::rules::{evidence, stop};

/// These activities run on, though the step's task is over or cannot be found.
pub fn leave_running(
    workflow: &mut Workflow,
    id: StepId,
    mut activities: Vec<String>,
    env: &Environment,
) {
    activities.dedup();
    let step = workflow.edit(id);
    if let Some(stop) = step.phase.stop_mut()
        && !activities.is_empty()
    {
        // A stop method that was sent earlier may have come before the activity did.
        stop.helpers.clear();
    }
    let left_running = activities.into_iter().map(|activity| LeftRunning {
        was_seen: evidence::is_running(&activity, env) == Some(true),
        before_call: Some(env.device.calls.next_id()),
        activity,
    });
    step.left_running = left_running.collect();
}

/// For a task whose end was not seen.
pub fn assume_left_running(workflow: &mut Workflow, id: StepId, env: &Environment) {
    let step = &workflow[id];
    if let Some(run) = step.run() {
        leave_running(workflow, id, evidence::may_have_left_running(step, run, env), env);
    }
}

/// The activity that this step left running is over. If the step has ended, the cloud is told.
pub fn end(workflow: &mut Workflow, id: StepId, activity: &str, reason: Option<Reason>) {
    let reason = match (workflow[id].is_stopping(), workflow.phase()) {
        (true, WorkflowPhase::Ending(ending)) => Some(ending.reason.clone()),
        _ => reason,
    };
    workflow.edit(id).left_running.retain(|left| left.activity != activity);
    if workflow[id].is_done() {
        step::tell(workflow, id, StepEvent::ActivityEnded(reason));
    }
}

/// The same, whichever step had left it running.
pub fn end_everywhere(all: &mut Workflows, activity: &str, reason: Option<Reason>) {
    for workflow in &mut all.live {
        for id in workflow.select(|step| step.leaves_running(activity)) {
            end(workflow, id, activity, reason.clone());
        }
    }
}

/// A task that bears no id of the bridge's has begun this activity, in place of the one that ran.
pub fn end_as_replaced(all: &mut Workflows, activity: &str, env: &Environment) {
    // Without an echo, that task may be the very one that a step has lost.
    let may_be_its_own = |step: &Step| {
        !env.device.echoes_ids()
            && step
                .run()
                .is_some_and(|run| run.task.contact.is_missing() && run.status != RunStatus::Ended)
    };
    for workflow in &mut all.live {
        for id in workflow.select(|step| step.leaves_running(activity) && !may_be_its_own(step)) {
            end(workflow, id, activity, None);
        }
    }
}

/// The tasks of these activities are about to be ended by the bridge.
pub fn expect_stop(
    workflow: &mut Workflow,
    is_halted: impl Fn(&String) -> bool,
    expected: ExpectedStop,
) {
    let is_under_way = |step: &Step| {
        step.live_run().is_some()
            && step.state() != StepState::WaitingTime
            && step.spec.activities().any(&is_halted)
    };
    for id in workflow.select(is_under_way) {
        if let Some(run) = workflow.edit(id).run_mut() {
            run.expected_stop.get_or_insert(expected);
        }
    }
}

/// A task of this capability has completed. If it is a stop, what it stops is over, for `reason`.
pub fn note_completed(
    all: &mut Workflows,
    completed: &Capability,
    task: &Task,
    reason: &Reason,
    env: &mut Environment,
) {
    let Some(stopped) = &completed.stops else { return };
    let mut is_in_doubt = false;
    for workflow in &mut all.live {
        is_in_doubt |= workflow
            .any(|step| step.is_outlived() && step.spec.activities().any(|it| it == stopped));
        for id in workflow.select(Step::may_still_run) {
            let step = &workflow[id];
            match step.left_running.iter().find(|left| left.activity == *stopped) {
                Some(left) if evidence::stop_came_after(task, left, step) => {
                    end(workflow, id, stopped, Some(reason.clone()));
                }
                Some(_) => is_in_doubt = true,
                None => {}
            }
            if stop::confirms_earlier_stop(completed, &workflow[id], env) {
                write_off_task(workflow, id, stopped, env);
            }
        }
    }
    if is_in_doubt {
        env.device.ask_for_context(env.clock.now);
    }
}

/// What the safety stop only interrupts, such as a patrol, gets its own stop method again.
fn write_off_task(workflow: &mut Workflow, id: StepId, stopped: &String, env: &Environment) {
    let step = &workflow[id];
    if let Some(run) = step.live_run().filter(|_| step.left_running.is_empty()) {
        let lasting = run.lasting.iter().filter(|activity| *activity != stopped).cloned().collect();
        leave_running(workflow, id, lasting, env);
    }
    if workflow[id].left_running.is_empty() {
        set_remains(workflow, id, Remains::Nothing, env.clock.now);
    } else if let Some(stop) = workflow.edit(id).phase.stop_mut() {
        stop.run = None;
        stop.helpers.clear();
    }
}
