//! The robot as a planner should see it at the start of a turn.

use serde::{Deserialize, Serialize};

use crate::contract::{StepBrief, VoiceContext, WorkflowBrief, excerpt, json_len, limits};
use crate::runner::environment::Environment;
use crate::runner::model::{CallId, Reason, Step, Workflow, Workflows, left_running};
use crate::time::BootMs;

/// Someone waits for an answer, so a slow DeviceAgent's last context has to do.
const CONTEXT_GRACE_MS: u64 = 250;
const WORKFLOWS: usize = 16;
const STEPS: usize = 8;
const PURPOSE_BYTES: usize = 96;
/// The rest of a message is for the utterance and the session.
const MOST_BYTES: usize = limits::MESSAGE_BYTES / 2;

#[derive(Default, Serialize, Deserialize)]
pub struct Descriptions(Vec<Wanted>);

#[derive(Serialize, Deserialize)]
struct Wanted {
    ticket: u64,
    context_from: CallId,
    by: BootMs,
}

impl Descriptions {
    pub fn ask(&mut self, ticket: u64, env: &mut Environment) {
        let (context_from, now) = (env.device.calls.next_id(), env.clock.now);
        env.device.want_context(context_from, now);
        self.0.push(Wanted { ticket, context_from, by: now + CONTEXT_GRACE_MS });
    }

    pub fn deadline(&self) -> Option<BootMs> {
        self.0.first().map(|wanted| wanted.by)
    }

    /// The tickets that need wait no longer.
    pub fn take_due(&mut self, env: &Environment) -> Vec<u64> {
        let is_due = |it: &mut Wanted| {
            !env.device.is_connected()
                || env.device.has_context(it.context_from)
                || it.by <= env.clock.now
        };
        self.0.extract_if(.., is_due).map(|wanted| wanted.ticket).collect()
    }
}

pub fn describe(all: &Workflows, env: &Environment) -> VoiceContext {
    let goes_on = |it: &&Workflow| !it.is_closed() || left_running(it).next().is_some();
    let mut workflows: Vec<_> =
        all.live.iter().rev().filter(goes_on).take(WORKFLOWS).map(brief).collect();
    workflows.reverse();
    let mut context =
        VoiceContext { device_context: env.device.context().report(env.clock.now), workflows };
    if json_len(&context) > MOST_BYTES {
        context.workflows.iter_mut().for_each(|workflow| workflow.steps.clear());
    }
    context
}

fn brief(workflow: &Workflow) -> WorkflowBrief {
    let steps = || workflow.steps().map(|(_, step)| step).filter(|step| step.is_in_plan());
    let matters = |step: &&Step| step.is_unfinished() || step.holds_workflow();
    let step_brief = |step: &Step| StepBrief {
        cloud_step_id: step.spec.id.clone(),
        state: step.state(),
        capability: step.spec.capability().map(|capability| capability.name.clone()),
        purpose: step.spec.purpose.as_deref().map(|purpose| excerpt(purpose, PURPOSE_BYTES)),
    };
    let of_a_step = || steps().filter(|step| step.holds_workflow()).find_map(Step::reason);
    let status = super::report::status(workflow);
    WorkflowBrief {
        cloud_workflow_id: status.cloud_workflow_id,
        state: status.state,
        workflow_owner_speaker_id: workflow.head().owner.clone(),
        reason_code: workflow.hold_reason().or_else(of_a_step).map(Reason::code),
        left_running: left_running(workflow).cloned().collect(),
        steps: steps().filter(matters).take(STEPS).map(step_brief).collect(),
    }
}
