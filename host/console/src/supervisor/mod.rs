//! Drives `a1_cloud`'s Supervisor: it makes the calls, and keeps each turn in the record.

mod planner;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use a1_bridge::contract::{CloudMessage, Plan, SpokenTurn, parse_json};
use a1_cloud::{
    CloudStep, Command, Conclusion, Deliberation, Goal, Intent, Job, Next, Question, Rules,
    Surroundings, Work, report,
};
use anyhow::Context;
use tokio::sync::mpsc;

pub use planner::{OpenQuestion, Planner};

use crate::Cloud;
use crate::cloud::Exchange;
use crate::record::{Occasion, Origin, Turn};

const LOOK_EVERY: Duration = Duration::from_millis(250);

/// Something that the record has made due.
pub enum Task {
    Turn(Box<SpokenTurn>),
    Job { workflow: String, job: Job },
}

pub struct Supervisor {
    cloud: Cloud,
    pub planner: Planner,
    rules: Rules,
    busy: Mutex<Busy>,
}

#[derive(Default)]
struct Busy {
    /// Robot, and the id in the conversation.
    turns: BTreeSet<(String, String)>,
    /// Robot, workflow and key. A person may take longer than a job's lease.
    jobs: BTreeSet<[String; 3]>,
    /// By robot.
    newest_turns: BTreeMap<String, String>,
}

/// The job that a deliberation answers.
#[derive(Clone, Copy)]
struct About<'a> {
    workflow: &'a str,
    key: &'a str,
}

impl Supervisor {
    pub fn start(cloud: &Cloud, planner: Planner, allows_guests: bool) -> Arc<Self> {
        let rules = Rules { allows_guests, runs_cloud_steps: true };
        let supervisor =
            Arc::new(Self { cloud: cloud.clone(), planner, rules, busy: Mutex::default() });
        tokio::spawn(supervisor.clone().serve(cloud.tasks()));
        supervisor
    }

    /// The ids of the robot's turns that have no conclusion yet.
    pub fn thinking_about(&self, robot: &str) -> Vec<String> {
        self.busy().turns.iter().filter(|(its, _)| its == robot).map(|(_, id)| id.clone()).collect()
    }

    async fn serve(self: Arc<Self>, mut tasks: mpsc::UnboundedReceiver<(String, Task)>) {
        while let Some((robot, task)) = tasks.recv().await {
            let supervisor = self.clone();
            tokio::spawn(async move {
                let outcome = match task {
                    Task::Turn(turn) => supervisor.take_turn(&robot, &turn).await,
                    Task::Job { workflow, job } => {
                        supervisor.take_job(&robot, &workflow, job).await
                    }
                };
                if let Err(error) = outcome {
                    log::warn!("{robot:?}: the Supervisor could not go on: {error:#}");
                }
            });
        }
    }

    async fn take_turn(&self, robot: &str, turn: &SpokenTurn) -> anyhow::Result<()> {
        self.busy().newest_turns.insert(robot.to_owned(), turn.turn_id.clone());
        let deliberation = self.cloud.exchange(robot, |it| {
            let runs =
                Deliberation::workflow_ids(turn).into_iter().map(|id| it.record.run(robot, id));
            let runs = runs.collect::<anyhow::Result<Vec<_>>>()?.into_iter().flatten();
            let goals = runs.map(|run| run.supervised.goal).collect();
            Ok(Deliberation::of_turn(turn, self.surroundings(it), goals, it.now_ms))
        })?;
        let occasion = Occasion::Utterance {
            text: turn.utterance.clone(),
            speaker: turn.speaker_context.clone(),
        };
        self.deliberate(
            robot,
            Turn::new(&turn.turn_id, deliberation.began_at_ms(), occasion),
            deliberation,
            None,
        )
        .await
    }

    async fn take_job(&self, robot: &str, workflow: &str, job: Job) -> anyhow::Result<()> {
        let name = [robot, workflow, &job.key].map(str::to_owned);
        if !self.busy().jobs.insert(name.clone()) {
            return Ok(());
        }
        let about = About { workflow, key: &job.key };
        let outcome = match job.work {
            Work::Decision(_) => self.decide(robot, about).await,
            Work::CloudStep(step) => self.run_cloud_step(robot, about, step).await,
            Work::Finished => self.cloud.exchange(robot, |it| self.report(it, about)),
        };
        self.busy().jobs.remove(&name);
        outcome
    }

    async fn decide(&self, robot: &str, about: About<'_>) -> anyhow::Result<()> {
        let (id, deliberation) = self.cloud.exchange(robot, |it| {
            let goal = goal_of(it, about)?;
            Ok((
                it.new_id("decision"),
                Deliberation::of_decision(&goal, self.surroundings(it), it.now_ms),
            ))
        })?;
        let Some(deliberation) = deliberation else { return Ok(()) };
        let occasion = Occasion::Decision { workflow: about.workflow.to_owned() };
        self.deliberate(
            robot,
            Turn::new(&id, deliberation.began_at_ms(), occasion),
            deliberation,
            Some(about),
        )
        .await
    }

    /// A person gives the result in the workflow's own form.
    async fn run_cloud_step(
        &self,
        robot: &str,
        about: About<'_>,
        step: Box<CloudStep>,
    ) -> anyhow::Result<()> {
        if self.planner.desk().is_some() {
            return self
                .cloud
                .exchange(robot, |it| it.finish_job(about.workflow, about.key))
                .map(drop);
        }
        let id = step.request.id().unwrap_or_default().to_owned();
        let answer = self.planner.ask(robot, "", &Question::CloudStep(step)).await?;
        let step_results = [(id, parse_json(&a1_cloud::bare_answer(&answer))?)].into();
        let plan = Plan {
            cloud_workflow_id: Some(about.workflow.to_owned()),
            step_results,
            ..Plan::default()
        };
        self.cloud.exchange(robot, |it| match it.finish_job(about.workflow, about.key)? {
            true => it.send(
                CloudMessage::DeviceTaskRequests(plan.into()),
                Intent::default(),
                Origin::Elsewhere,
            ),
            false => Ok(()),
        })
    }

    fn report(&self, it: &mut Exchange<'_>, about: About<'_>) -> anyhow::Result<()> {
        let reply = report(&goal_of(it, about)?, &self.surroundings(it), it.now_ms);
        let is_first = it.finish_job(about.workflow, about.key)?;
        if let Some(reply) = reply.filter(|_| is_first) {
            let occasion =
                Occasion::Report { workflow: about.workflow.to_owned(), say: reply.say.clone() };
            it.record.put_turn(
                it.id,
                &Turn::new(reply.request_id.as_deref().unwrap_or_default(), it.now_ms, occasion),
            )?;
            it.reply(reply, Vec::new(), it.now_ms)?;
        }
        Ok(())
    }

    async fn deliberate(
        &self,
        robot: &str,
        mut turn: Turn,
        deliberation: Deliberation,
        about: Option<About<'_>>,
    ) -> anyhow::Result<()> {
        self.cloud.read(|record| record.put_turn(robot, &turn))?;
        let name = (robot.to_owned(), turn.id.clone());
        self.busy().turns.insert(name.clone());
        let outcome = tokio::select! {
            outcome = self.think(robot, &mut turn, deliberation, about) => outcome,
            // A planner's late answer may hold a stop. A person sees the newer question instead.
            () = self.until_moot(robot, &name.1, about), if self.planner.desk().is_some() => Ok(()),
        };
        self.busy().turns.remove(&name);
        outcome
    }

    async fn think(
        &self,
        robot: &str,
        turn: &mut Turn,
        mut deliberation: Deliberation,
        about: Option<About<'_>>,
    ) -> anyhow::Result<()> {
        let asked_at_ms = deliberation.began_at_ms();
        let is_unhurried = about.is_some() && self.planner.desk().is_some();
        let patience = Duration::from_millis(if is_unhurried {
            u32::MAX.into()
        } else {
            deliberation.patience_ms()
        });
        let deadline = tokio::time::Instant::now() + patience;
        loop {
            let question = match deliberation.advance() {
                Next::Ask(question) => question,
                Next::Stop(commands) => {
                    self.send_stops(robot, commands, asked_at_ms)?;
                    continue;
                }
                Next::Conclude(it) => {
                    // What a person is saying may overrule a decision.
                    while about.is_some() && !it.has_stop() && self.is_in_turn(robot) {
                        tokio::time::sleep(LOOK_EVERY).await;
                    }
                    return self.conclude(robot, turn, *it, about);
                }
            };
            let (id, began) = (turn.id.clone(), Instant::now());
            let mut call = std::pin::pin!(self.planner.ask(robot, &id, &question));
            let answer = tokio::time::timeout_at(deadline, &mut call).await;
            let latency_ms = began.elapsed().as_millis() as u64;
            if let Ok(answer) = answer {
                let answer = answer.map_err(|error| format!("{error:#}"));
                deliberation.hear(answer.as_deref().map_err(String::as_str), latency_ms);
                continue;
            }
            deliberation.time_out(latency_ms);
            if let Next::Conclude(conclusion) = deliberation.advance() {
                self.conclude(robot, turn, *conclusion, about)?;
            }
            if self.planner.desk().is_none() && !matches!(question, Question::CloudStep(_)) {
                self.send_stops(robot, deliberation.stops_in(&call.await?), asked_at_ms)?;
            }
            return Ok(());
        }
    }

    fn send_stops(
        &self,
        robot: &str,
        commands: Vec<Command>,
        asked_at_ms: u64,
    ) -> anyhow::Result<()> {
        self.cloud.exchange(robot, |it| {
            commands.into_iter().try_for_each(|stop| it.send_stop(stop, asked_at_ms))
        })
    }

    fn conclude(
        &self,
        robot: &str,
        turn: &mut Turn,
        conclusion: Conclusion,
        about: Option<About<'_>>,
    ) -> anyhow::Result<()> {
        let Conclusion { reply, commands, trace } = conclusion;
        self.cloud.exchange(robot, |it| {
            let mut is_wanted = true;
            if let Some(About { workflow, key }) = about {
                it.change_run(workflow, |run| {
                    run.supervised.goal.note_planner_calls(trace.planner_calls)
                })?;
                is_wanted = it.finish_job(workflow, key)?;
            }
            // The robot may have given up on the turn already.
            turn.outcome = it.record.turn(robot, &turn.id)?.and_then(|stored| stored.outcome);
            turn.trace = Some(if is_wanted { trace } else { trace.unsent() });
            it.record.put_turn(robot, turn)?;
            reply
                .filter(|_| is_wanted)
                .map_or(Ok(()), |reply| it.reply(reply, commands, turn.at_ms))
        })
    }

    async fn until_moot(&self, robot: &str, turn: &str, about: Option<About<'_>>) {
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            let is_open = match about {
                None => self.busy().newest_turns.get(robot).is_some_and(|newest| newest == turn),
                Some(About { workflow, key }) => {
                    let run = self.cloud.read(|record| record.run(robot, workflow));
                    run.ok().flatten().is_some_and(|run| run.supervised.is_open(key))
                }
            };
            if !is_open {
                return;
            }
        }
    }

    fn is_in_turn(&self, robot: &str) -> bool {
        let busy = self.busy();
        let newest = busy.newest_turns.get(robot);
        newest.is_some_and(|id| busy.turns.contains(&(robot.to_owned(), id.clone())))
    }

    fn surroundings(&self, it: &Exchange<'_>) -> Surroundings {
        let context = it.robot.context.as_ref().map(|context| &context.value);
        Surroundings::new(it.id, it.catalog(), self.rules).with(it.robot.hello.as_ref(), context)
    }

    fn busy(&self) -> MutexGuard<'_, Busy> {
        self.busy.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn goal_of(it: &Exchange<'_>, about: About<'_>) -> anyhow::Result<Goal> {
    let run = it.record.run(it.id, about.workflow)?;
    Ok(run.context("its run is not in the record")?.supervised.goal)
}
