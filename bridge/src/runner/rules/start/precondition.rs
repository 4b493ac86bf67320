//! The read and the stop that the bridge makes before a step.

use crate::contract::Evidence;
use crate::runner::environment::Environment;
use crate::runner::model::{
    Cause, Claim, Helper, HelperPhase, Reason, Role, Step, Workflow, Workflows, left_running,
};
use crate::runner::rules::evidence;
use crate::time::BootMs;

#[derive(Debug, PartialEq)]
pub enum Precondition {
    Met,
    /// This read has yet to say yes.
    Check {
        capability: String,
    },
    /// This activity has yet to be stopped.
    Clear {
        activity: String,
        capability: String,
    },
    /// The stop observed nothing physical, so the context has to bear it out.
    AwaitContext {
        until: BootMs,
    },
    Unmet(Cause),
}

/// A scheduled step leaves its preconditions to DeviceAgent.
pub fn preconditions(
    workflow: &Workflow,
    step: &Step,
    all: &Workflows,
    env: &Environment,
) -> Precondition {
    if step.spec.run_at.is_some() {
        return Precondition::Met;
    }
    match check_first(step, env) {
        Precondition::Met => stop_first(workflow, step, all, env),
        unmet => unmet,
    }
}

/// Why a step is blocked when one of its helpers has failed.
pub fn precondition_failed(reason: &Reason) -> Cause {
    Cause::with(Reason::PreconditionFailed, "reasons", vec![reason.code().as_str()])
}

fn check_first(step: &Step, env: &Environment) -> Precondition {
    let check = step.spec.capability().and_then(|capability| capability.check_first.as_ref());
    let Some(check) = check else { return Precondition::Met };
    match step.helper(Role::Check).map(|helper| &helper.phase) {
        Some(HelperPhase::Completed { result, .. }) if result[&check.field] == true => {
            Precondition::Met
        }
        Some(HelperPhase::Completed { result, .. }) => Precondition::Unmet(Cause {
            reason: Reason::Quoted(check.reason_code.as_str().into()),
            params: env.catalog.allowed_reason_params(Some(result)),
        }),
        _ => Precondition::Check { capability: check.capability.clone() },
    }
}

fn stop_first(
    workflow: &Workflow,
    step: &Step,
    all: &Workflows,
    env: &Environment,
) -> Precondition {
    let in_the_way = step.spec.capabilities().find_map(|capability| capability.stop_first.as_ref());
    let Some((activity, stop)) =
        in_the_way.and_then(|name| Some((name, env.catalog.activity(name)?.stop.as_ref()?)))
    else {
        return Precondition::Met;
    };
    let may_run = || {
        let everyone = all.others(workflow).chain([workflow]);
        let mut active = everyone.filter(|workflow| workflow.body().claim != Claim::None);
        evidence::may_be_running(activity, env)
            || active.any(|workflow| left_running(workflow).any(|left| left == activity))
    };
    match step.helper(Role::Clear) {
        None if !may_run() => Precondition::Met,
        Some(Helper { phase: HelperPhase::Completed { task, evidence, .. }, .. }) => {
            let until = task.contact.heard_at + 2 * env.config.call_timeout_ms;
            if *evidence == Evidence::Physical || evidence::is_running(activity, env) != Some(true)
            {
                Precondition::Met
            } else if env.clock.now < until {
                Precondition::AwaitContext { until }
            } else {
                Precondition::Unmet(precondition_failed(&Reason::Timeout))
            }
        }
        _ => Precondition::Clear { activity: activity.clone(), capability: stop.clone() },
    }
}
