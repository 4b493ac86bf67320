//! The real Supervisor as a scenario's cloud, with the scenario's own answers in place of a planner.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use a1_bridge::contract::{CloudMessage, Plan, Upstream};
use a1_cloud::{
    CloudStep, Command, Deliberation, Incoming, Intent, Next, Question, Supervised, Surroundings,
    Work, report,
};
use anyhow::Context;
use serde_json::{Value, json};

use crate::line::{Line, plain};

pub(crate) struct Supervisor {
    robot: Surroundings,
    goals: BTreeMap<String, Supervised>,
    /// The goals that may have work. One that is over rests until a message names it.
    awake: BTreeSet<String>,
    /// For the planner and for cloud steps alike, in the order in which they are asked.
    pub answers: VecDeque<Value>,
    pub asked: Vec<Line>,
    outgoing: Vec<CloudMessage>,
    now_ms: u64,
}

impl Supervisor {
    pub fn new(robot: Surroundings) -> Self {
        let (goals, awake, answers) = Default::default();
        Self { robot, goals, awake, answers, asked: Vec::new(), outgoing: Vec::new(), now_ms: 0 }
    }

    /// Gives what the cloud sends in return.
    pub fn hear(&mut self, text: &str, now_ms: u64) -> anyhow::Result<Vec<CloudMessage>> {
        self.now_ms = now_ms;
        let message = Incoming::parse(text)?;
        match &message {
            Incoming::Known(Upstream::Hello(hello)) => {
                self.robot = self.robot.clone().with(Some(hello), None)
            }
            Incoming::Known(Upstream::DeviceContext(it)) => {
                self.robot = self.robot.clone().with(None, Some(&it.context))
            }
            Incoming::Known(Upstream::Turn(turn)) => {
                let goals = Deliberation::workflow_ids(turn)
                    .into_iter()
                    .filter_map(|id| self.goals.get(id));
                let goals = goals.map(|it| it.goal.clone()).collect();
                self.deliberate(
                    Deliberation::of_turn(turn, self.robot.clone(), goals, now_ms),
                    None,
                )?;
            }
            _ => {}
        }
        let addressed: BTreeSet<String> = if message.is_hello() {
            self.goals.keys().cloned().collect()
        } else {
            let known =
                message.workflow_ids().into_iter().filter(|id| self.goals.contains_key(*id));
            known.map(str::to_owned).collect()
        };
        for id in &self.awake | &addressed {
            if addressed.contains(&id) {
                self.record(&id).goal.hear(&message, now_ms);
            }
            self.work_on(&id)?;
        }
        Ok(std::mem::take(&mut self.outgoing))
    }

    fn work_on(&mut self, id: &str) -> anyhow::Result<()> {
        let now_ms = self.now_ms;
        for job in self.record(id).claim(now_ms) {
            self.record(id).finish(&job.key);
            let goal = self.record(id).goal.clone();
            match job.work {
                Work::Decision(_) => {
                    if let Some(it) = Deliberation::of_decision(&goal, self.robot.clone(), now_ms) {
                        self.deliberate(it, Some(id))?;
                    }
                }
                Work::CloudStep(step) => self.run_cloud_step(id, step)?,
                Work::Finished => {
                    self.outgoing.extend(
                        report(&goal, &self.robot, now_ms).map(|it| CloudMessage::Reply(it.into())),
                    );
                }
            }
        }
        let due = self.record(id).goal.take_due(now_ms);
        self.outgoing.extend(due);
        let record = self.record(id);
        if record.goal.state().is_final() && record.due_at_ms().is_none() {
            self.awake.remove(id);
        }
        Ok(())
    }

    fn deliberate(
        &mut self,
        mut deliberation: Deliberation,
        about: Option<&str>,
    ) -> anyhow::Result<()> {
        let now_ms = self.now_ms;
        let conclusion = loop {
            match deliberation.advance() {
                Next::Ask(question) => match self.ask(&question)? {
                    Value::Bool(false) => deliberation.hear(Err("it is down"), 0),
                    answer => deliberation.hear(Ok(&plain(&answer)), 0),
                },
                Next::Stop(commands) => {
                    for command in commands {
                        let goal = &mut self.record(command.workflow_id()).goal;
                        goal.send(command, now_ms);
                        let due = goal.take_due(now_ms);
                        self.outgoing.extend(due);
                    }
                }
                Next::Conclude(conclusion) => break conclusion,
            }
        };
        if let Some(id) = about {
            self.record(id).goal.note_planner_calls(conclusion.trace.planner_calls);
        }
        if let Some(mut reply) = conclusion.reply {
            for command in conclusion.commands {
                let goal = &mut self.record(command.workflow_id()).goal;
                reply.commands.extend(goal.send_in_reply(command, now_ms, now_ms));
            }
            self.outgoing.push(CloudMessage::Reply(reply.into()));
        }
        Ok(())
    }

    fn run_cloud_step(&mut self, workflow: &str, step: Box<CloudStep>) -> anyhow::Result<()> {
        let id = step.request.id().unwrap_or_default().to_owned();
        let step_results = [(id, self.ask(&Question::CloudStep(step))?)].into();
        let plan =
            Plan { cloud_workflow_id: Some(workflow.to_owned()), step_results, ..Plan::default() };
        let message = CloudMessage::DeviceTaskRequests(plan.into());
        let (command, now_ms) =
            (Command::new(message, Intent::default(), &self.robot.catalog, &[])?, self.now_ms);
        self.record(workflow).goal.send(command, now_ms);
        Ok(())
    }

    fn ask(&mut self, question: &Question) -> anyhow::Result<Value> {
        let fields = json!(question);
        let words = ["kind", "cloud_step_id"].into_iter().filter_map(|key| fields[key].as_str());
        let line = Line { words: words.map(str::to_owned).collect(), fields };
        let answer =
            self.answers.pop_front().with_context(|| format!("answers: none is left for `{line}`"));
        self.asked.push(line);
        answer
    }

    fn record(&mut self, id: &str) -> &mut Supervised {
        self.awake.insert(id.to_owned());
        self.goals.entry(id.to_owned()).or_insert_with(|| Supervised::new(id))
    }
}
