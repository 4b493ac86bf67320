//! Speaking to the console's own robot, and answering in place of a planner.

use a1_bridge::Utterance;
use a1_bridge::contract::SpeakerContext;
use anyhow::Context;
use axum::Json;
use axum::extract::{Query, State};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::commands::Click;
use super::{Answer, Console, RobotId, Shared};
use crate::now_ms;
use crate::record::{Occasion, Turn};
use crate::supervisor::OpenQuestion;

const SHOWN_TURNS: u32 = 30;

#[derive(Default, Serialize)]
pub struct Conversation {
    /// Oldest first, without the context and the answers, which [`turn`] has.
    turns: Vec<Turn>,
    thinking_about: Vec<String>,
    /// Absent if there is a planner.
    questions: Option<Vec<OpenQuestion>>,
    call_budget: u32,
}

impl Conversation {
    pub fn of(console: &Console, robot: &str) -> anyhow::Result<Self> {
        let mut turns = console.cloud.read(|record| record.newest_turns(robot, SHOWN_TURNS))?;
        for trace in turns.iter_mut().flat_map(|turn| &mut turn.trace) {
            trace.request.take();
            trace.commands.clear();
            trace.calls.iter_mut().for_each(|call| call.answer = None);
        }
        Ok(Self {
            turns,
            thinking_about: console.supervisor.thinking_about(robot),
            questions: console.supervisor.planner.desk().map(|desk| desk.questions_of(robot)),
            call_budget: a1_cloud::CALL_BUDGET,
        })
    }
}

#[derive(Deserialize)]
pub struct Choice {
    robot: RobotId,
    id: String,
}

pub async fn turn(State(console): Shared, Query(choice): Query<Choice>) -> Answer<Turn> {
    let turn = console.cloud.read(|record| record.turn(&choice.robot.0, &choice.id))?;
    Ok(Json(turn.context("this console has no such turn")?))
}

#[derive(Deserialize)]
pub struct Said {
    utterance: String,
    speaker: Option<SpeakerContext>,
}

/// Answers at once. The outcome joins the turn in the record.
pub async fn say(State(console): Shared, Json(click): Json<Click<Said>>) -> Answer<bool> {
    click.check_age()?;
    let resident = console
        .resident(&click.robot)
        .context("only the simulated robot can be spoken to from here")?;
    let (Said { utterance, speaker }, robot, at_ms) = (click.what, click.robot.0, now_ms());
    let said = Utterance { utterance: utterance.clone(), speaker_context: speaker.clone() };
    let outcome = resident.robot().bridge().await.turn(said);
    tokio::spawn(async move {
        let outcome = outcome.await.context("the bridge has stopped")?;
        let id = outcome.turn_id.clone().unwrap_or_else(|| format!("unsent_{at_ms:x}"));
        console.cloud.read(|record| {
            let unheard =
                || Turn::new(&id, at_ms, Occasion::Utterance { text: utterance, speaker });
            let turn = record.turn(&robot, &id)?.unwrap_or_else(unheard);
            record.put_turn(&robot, &Turn { outcome: Some(json!(outcome)), ..turn })
        })
    });
    Ok(Json(true))
}

#[derive(Deserialize)]
pub struct PersonsAnswer {
    number: u64,
    text: String,
}

pub async fn answer(
    State(console): Shared,
    Json(click): Json<Click<PersonsAnswer>>,
) -> Answer<bool> {
    click.check_age()?;
    let desk = console.supervisor.planner.desk().context("this console has a planner")?;
    desk.answer(&click.robot.0, click.what.number, click.what.text)?;
    Ok(Json(true))
}
