//! The calls that the user's code is owed for a goal.

use a1_bridge::Deed;
use a1_bridge::contract::{ReasonCode, StepState};
use serde::Serialize;

use crate::{CloudStep, Decision, Goal};

pub(crate) const FINISHED: &str = "finished";

/// A call to make.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Job {
    /// Give it to [`Supervised::finish`](crate::Supervised::finish).
    pub key: String,
    #[serde(flatten)]
    pub work: Work,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", content = "about", rename_all = "snake_case")]
pub enum Work {
    Decision(Decision),
    /// The robot waits for this step's result.
    CloudStep(Box<CloudStep>),
    /// The goal has ended, or the workflow has ended without the evidence.
    Finished,
}

pub(crate) fn of(goal: &Goal) -> Vec<Job> {
    if goal.is_superseded() {
        return Vec::new();
    }
    let (view, is_cancelled) = (goal.view(), goal.is_cancelled());
    // After a person's stop the Supervisor plans nothing, and only reports.
    let is_stopped = matches!(&view.decision,
        Some(Decision::Event(event)) if event.reason_code == Some(ReasonCode::CANCELLED_ON_DEVICE));
    let is_asked = !(is_cancelled || (goal.is_spoken() && is_stopped));
    // A hold comes back after a refused replan, and is then a new question.
    let decision = view.decision.filter(|_| is_asked).map(|decision| {
        let key = match &decision {
            Decision::Event(event) => format!("event {} {}", event.seq, view.replans_used),
            Decision::Signal(_) => {
                format!("signal {:?}", goal.signal().map(|it| &it.event_fingerprint))
            }
        };
        Job { key, work: Work::Decision(decision) }
    });
    let finished = (goal.is_settled() && goal.is_over()).then(|| Job {
        key: format!("{FINISHED} {:?} {}", view.state, goal.plans_answered()),
        work: Work::Finished,
    });
    let cloud_steps = goal.steps().filter_map(|step| {
        let is_awaited = step.deeds.iter().any(Deed::is_cloud_step)
            && step.state(view.end.as_ref()) == StepState::Running;
        let request = step.request.as_ref().filter(|_| is_awaited && !is_cancelled)?;
        let notes = goal.spoken().and_then(|spoken| spoken.cloud_steps.get(&step.id));
        let call = CloudStep::new(request, notes, view.utterance.as_deref(), &view.step_results);
        let key = format!("step {} {:?}", step.id, step.plan_id);
        Some(Job { key, work: Work::CloudStep(Box::new(call)) })
    });
    decision.into_iter().chain(cloud_steps).chain(finished).collect()
}
