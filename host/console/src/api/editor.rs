//! What the editor asks as a person types.

use std::collections::BTreeMap;

use a1_bridge::catalog::{Effect, ParamSpec};
use a1_bridge::contract::{Rejection, SpeakerPolicy};
use a1_cloud::StepView;
use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};

use super::{Answer, RobotId, Shared};
use crate::draft::{Action, Draft, Verdict};

#[derive(Deserialize)]
pub struct PreviewRequest {
    robot: Option<RobotId>,
    /// The one that Replan and Extend would change.
    workflow: Option<String>,
    text: String,
    speaker_policy: Option<SpeakerPolicy>,
}

#[derive(Serialize)]
pub struct Preview {
    utterance: Option<String>,
    steps: Vec<StepView>,
    ignored_fields: Vec<String>,
    send: Verdict,
    replan: Option<Verdict>,
    extend: Option<Verdict>,
}

pub async fn preview(
    State(console): Shared,
    Json(request): Json<PreviewRequest>,
) -> Answer<Preview> {
    let PreviewRequest { robot, workflow, text, speaker_policy } = request;
    let cloud = &console.cloud;
    let robot = robot.map(|robot| robot.0).filter(|id| cloud.knows(id));
    let rooms = robot
        .as_ref()
        .map(|id| cloud.exchange(id, |it| Ok(it.robot.rooms())))
        .transpose()?
        .flatten();
    let catalog = cloud.catalog(robot.as_deref());
    let read =
        |action| Draft::read(&text, speaker_policy.as_ref(), &action, |it| format!("new {it}"));
    let judge = |draft: &Result<Draft, Rejection>| -> anyhow::Result<Verdict> {
        let draft = match draft {
            Ok(draft) => draft,
            Err(rejection) => return Ok(Verdict::from(rejection.clone())),
        };
        let run = robot.as_ref().map(|id| cloud.read(|record| record.run(id, draft.workflow())));
        let goal = run.transpose()?.flatten().map(|run| run.supervised.goal);
        Ok(draft.verdict(goal.as_ref(), &catalog, rooms.as_deref()))
    };
    let judge_change = |action: fn(String) -> Action| {
        workflow.clone().map(|it| judge(&read(action(it)))).transpose()
    };
    let sent = read(Action::Send);
    let draft = sent.as_ref().ok();
    Ok(Json(Preview {
        utterance: draft.and_then(|it| it.intent.utterance.clone()),
        steps: draft.map(|it| StepView::of_plan(&it.plan)).unwrap_or_default(),
        ignored_fields: a1_bridge::ignored_fields(&text),
        send: judge(&sent)?,
        replan: judge_change(|workflow| Action::Replan { workflow })?,
        extend: judge_change(|workflow| Action::Extend { workflow })?,
    }))
}

#[derive(Serialize)]
pub struct Vocabulary {
    capabilities: Vec<Capability>,
    settings: BTreeMap<String, Param>,
}

#[derive(Serialize)]
struct Capability {
    name: String,
    label: String,
    effect: Effect,
    params: BTreeMap<String, Param>,
}

#[derive(Serialize)]
struct Param {
    #[serde(flatten)]
    spec: ParamSpec,
    expects: String,
}

fn param((name, spec): (impl Into<String>, &ParamSpec)) -> (String, Param) {
    (name.into(), Param { spec: spec.clone(), expects: spec.to_string() })
}

pub async fn capabilities(State(console): Shared) -> Json<Vocabulary> {
    let capabilities = console.catalog.capabilities().map(|it| Capability {
        name: it.name.clone(),
        label: it.label.clone(),
        effect: it.effect,
        params: it.params.iter().map(param).collect(),
    });
    let settings = console.catalog.settings().map(param).collect();
    Json(Vocabulary { capabilities: capabilities.collect(), settings })
}
