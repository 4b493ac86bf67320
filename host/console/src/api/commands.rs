//! What a person tells a robot. Each route answers with the workflow that it touched.

use a1_bridge::contract::{CloudMessage, SpeakerPolicy};
use a1_cloud::Decision;
use anyhow::{Context, ensure};
use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use serde_json::json;

use super::{Answer, Console, RobotId, Shared};
use crate::draft::{Action, Draft};
use crate::now_ms;
use crate::record::{Note, Origin, Run};

/// The page gives up sooner, and says that nothing will follow.
const CLICK_LIFETIME_MS: u64 = 5_000;

#[derive(Deserialize)]
pub struct Click<T> {
    pub robot: RobotId,
    /// By the console's clock, as the page reckons it.
    at_ms: Option<u64>,
    speaker_policy: Option<SpeakerPolicy>,
    #[serde(flatten)]
    pub what: T,
}

impl<T> Click<T> {
    /// A request can wait in the socket of a console that hangs, and motion must not come late.
    pub fn check_age(&self) -> anyhow::Result<()> {
        let is_fresh = self.at_ms.is_none_or(|at| now_ms().saturating_sub(at) <= CLICK_LIFETIME_MS);
        ensure!(is_fresh, "the console got this too late, and did not send it");
        Ok(())
    }
}

#[derive(Deserialize)]
pub struct PlanText {
    text: String,
    #[serde(flatten)]
    action: Action,
}

/// A plan that admission would refuse is sent too, so that its receipt can be seen.
pub async fn plan(State(console): Shared, Json(click): Json<Click<PlanText>>) -> Answer<String> {
    Ok(Json(send_plan(&console, &click, &click.what.text, &click.what.action)?))
}

#[derive(Deserialize)]
pub struct Decided {
    workflow: String,
    /// Of the event that the card was drawn for. Absent for a signal.
    seq: Option<u64>,
    choice: Choice,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Choice {
    Retry,
    GoHome,
    Dismiss,
}

/// Another tab, or the planner, may have answered first, and the robot have asked anew.
pub async fn decide(State(console): Shared, Json(click): Json<Click<Decided>>) -> Answer<String> {
    let Decided { workflow, seq, choice } = &click.what;
    let run = console.cloud.read(|record| record.run(&click.robot.0, workflow))?;
    let goal = run.context("this console has no such run")?.supervised.goal;
    let view = goal.view();
    let question = match view.decision {
        Some(Decision::Event(event)) => Some(Some(event.seq)),
        Some(Decision::Signal(_)) => Some(None),
        None => view.lacks_evidence.then(|| view.end.map(|end| end.seq)),
    };
    let stands = question == Some(*seq) && goal.unanswered().next().is_none();
    stands.then_some(()).context("that question has been answered, or has passed")?;
    let steps = match choice {
        Choice::Retry => json!(goal.remainder()),
        Choice::GoHome => {
            let id = format!("home_{}", view.steps.len() + 1);
            json!([{"cloud_step_id": id, "capability": "return_to_station", "purpose": "스테이션 복귀"}])
        }
        Choice::Dismiss => {
            let dismiss = |run: &mut Run| run.supervised.goal.dismiss_decision();
            console.cloud.exchange(&click.robot.0, |it| it.change_run(workflow, dismiss))?;
            return Ok(Json(workflow.clone()));
        }
    };
    let replan = Action::Replan { workflow: workflow.clone() };
    Ok(Json(send_plan(&console, &click, &steps.to_string(), &replan)?))
}

fn send_plan<T>(
    console: &Console,
    click: &Click<T>,
    text: &str,
    action: &Action,
) -> anyhow::Result<String> {
    click.check_age()?;
    let faults = console.resident(&click.robot).map(|it| it.standing_faults()).unwrap_or_default();
    console.cloud.exchange(&click.robot.0, |it| {
        let draft =
            Draft::read(text, click.speaker_policy.as_ref(), action, |kind| it.new_id(kind))?;
        let workflow = draft.workflow().to_owned();
        if it.record.summary(it.id, &workflow)?.is_none() {
            // The robot never sees the effects, so it would run a plan that the editor has refused.
            draft.intent.check(&draft.plan)?;
            for fault in faults {
                it.note_in(Some(&workflow), Note::StandingFault(fault))?;
            }
        }
        let origin = Origin::of(&draft.plan, draft.file);
        it.send(CloudMessage::DeviceTaskRequests(draft.plan.into()), draft.intent, origin)?;
        Ok(workflow)
    })
}

#[derive(Deserialize)]
pub struct Control {
    workflow: String,
    verb: Verb,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Verb {
    Pause,
    Resume,
    Cancel,
    CancelAndCompensate,
}

pub async fn control(State(console): Shared, Json(click): Json<Click<Control>>) -> Answer<String> {
    let Control { workflow, verb } = &click.what;
    let control = a1_bridge::contract::Control {
        cloud_workflow_id: workflow.clone(),
        speaker_policy: click.speaker_policy.clone(),
        // A late cancel still stops, and sets nothing going.
        compensate: *verb == Verb::CancelAndCompensate && click.check_age().is_ok(),
        ..Default::default()
    };
    let message = match verb {
        Verb::Pause => CloudMessage::PauseWorkflow(control),
        Verb::Resume => click.check_age().map(|()| CloudMessage::ResumeWorkflow(control))?,
        Verb::Cancel | Verb::CancelAndCompensate => CloudMessage::CancelWorkflow(control),
    };
    console.cloud.send(&click.robot.0, message)?;
    Ok(Json(click.what.workflow))
}

#[derive(Deserialize)]
pub struct Nothing {}

/// As the cloud itself, whoever the chosen speaker is, so that no owner can refuse it.
pub async fn stop(State(console): Shared, Json(click): Json<Click<Nothing>>) -> Answer<String> {
    Ok(Json(console.cloud.stop(&click.robot.0)?))
}
