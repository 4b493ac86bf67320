//! Who answers the Supervisor's questions: a planner behind a URL, or the person at the console.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use a1_bridge::contract::limits;
use a1_cloud::Question;
use anyhow::{Context, ensure};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::oneshot;

/// An answer that comes after its turn may still hold a stop.
const LONGEST_CALL: Duration = Duration::from_secs(60);

pub enum Planner {
    Http { client: reqwest::Client, url: reqwest::Url },
    Person(Desk),
}

/// The questions that wait for a person.
#[derive(Default)]
pub struct Desk(Mutex<Waiting>);

#[derive(Default)]
struct Waiting {
    questions: Vec<(OpenQuestion, oneshot::Sender<String>)>,
    asked: u64,
}

#[derive(Clone, Serialize)]
pub struct OpenQuestion {
    number: u64,
    #[serde(skip)]
    robot: String,
    turn: String,
    question: Value,
}

impl Planner {
    pub fn new(url: Option<&str>) -> anyhow::Result<Self> {
        let Some(url) = url else { return Ok(Self::Person(Desk::default())) };
        let url = reqwest::Url::parse(url).ok().filter(|url| url.scheme() == "http");
        let url = url.context("--planner: expected an address such as http://127.0.0.1:8900/")?;
        // What people say at home goes to that address, and to no other.
        let client =
            reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
        Ok(Self::Http { client: client.timeout(LONGEST_CALL).build()?, url })
    }

    pub fn desk(&self) -> Option<&Desk> {
        match self {
            Self::Person(desk) => Some(desk),
            Self::Http { .. } => None,
        }
    }

    pub async fn ask(
        &self,
        robot: &str,
        turn: &str,
        question: &Question,
    ) -> anyhow::Result<String> {
        let (client, url) = match self {
            Self::Http { client, url } => (client, url),
            Self::Person(desk) => {
                return desk.ask(robot, turn, question).await.context("nobody answered");
            }
        };
        let mut response =
            client.post(url.clone()).json(question).send().await?.error_for_status()?;
        let mut answer = Vec::new();
        while let Some(chunk) = response.chunk().await? {
            answer.extend(chunk);
            ensure!(answer.len() <= limits::MESSAGE_BYTES, "the answer is over 128 KiB");
        }
        Ok(String::from_utf8(answer)?)
    }
}

impl Desk {
    fn ask(&self, robot: &str, turn: &str, question: &Question) -> oneshot::Receiver<String> {
        let (answer, answered) = oneshot::channel();
        let mut question = json!(question);
        // A person has the editor's lists instead.
        question["robot"].take();
        let mut waiting = self.lock();
        waiting.asked += 1;
        let (number, robot, turn) = (waiting.asked, robot.to_owned(), turn.to_owned());
        waiting.questions.push((OpenQuestion { number, robot, turn, question }, answer));
        answered
    }

    pub fn questions_of(&self, robot: &str) -> Vec<OpenQuestion> {
        let waiting = self.lock();
        waiting
            .questions
            .iter()
            .map(|(open, _)| open)
            .filter(|open| open.robot == robot)
            .cloned()
            .collect()
    }

    pub fn answer(&self, robot: &str, number: u64, text: String) -> anyhow::Result<()> {
        let mut waiting = self.lock();
        let found = waiting
            .questions
            .extract_if(.., |(it, _)| it.number == number && it.robot == robot)
            .next();
        found
            .and_then(|(_, answer)| answer.send(text).ok())
            .context("that question has been answered, or has passed")
    }

    /// Without the questions that nobody waits for any more.
    fn lock(&self) -> MutexGuard<'_, Waiting> {
        let mut waiting = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        waiting.questions.retain(|(_, answer)| !answer.is_closed());
        waiting
    }
}
