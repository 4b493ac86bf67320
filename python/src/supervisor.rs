//! The Supervisor's part of `a1_cloud._core`.

use a1_cloud::{Next, Rules};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::{Catalog, Command, Goal, Message, Robot, text};

#[pyclass(frozen)]
pub struct Surroundings(a1_cloud::Surroundings);

#[pymethods]
impl Surroundings {
    #[new]
    fn new(
        device_id: &str,
        catalog: &Catalog,
        robot: &Robot,
        allows_guests: bool,
        runs_cloud_steps: bool,
    ) -> Self {
        let a1_cloud::Robot { hello, context, rooms, member, .. } = &robot.0;
        let mut known = a1_cloud::Surroundings::new(
            device_id,
            catalog.0.of(member),
            Rules { allows_guests, runs_cloud_steps },
        );
        known.rooms.clone_from(rooms);
        Self(known.with(hello.as_ref(), context.as_ref()))
    }

    /// A `reply`, if there is something to tell.
    fn report(&self, goal: &Goal, now_ms: u64) -> PyResult<Option<String>> {
        a1_cloud::report(&goal.0.goal, &self.0, now_ms).as_ref().map(text).transpose()
    }
}

#[pyclass]
pub struct Deliberation(a1_cloud::Deliberation);

#[pymethods]
impl Deliberation {
    #[staticmethod]
    fn workflow_ids(message: &Message) -> Vec<String> {
        let ids = message.0.turn().into_iter().flat_map(a1_cloud::Deliberation::workflow_ids);
        ids.map(str::to_owned).collect()
    }

    #[staticmethod]
    fn of_turn(
        message: &Message,
        robot: &Surroundings,
        goals: Vec<PyRef<'_, Goal>>,
        now_ms: u64,
    ) -> PyResult<Self> {
        let turn = message.turn()?;
        let goals = goals.iter().map(|goal| goal.0.goal.clone()).collect();
        Ok(Self(a1_cloud::Deliberation::of_turn(turn, robot.0.clone(), goals, now_ms)))
    }

    #[staticmethod]
    fn of_decision(goal: &Goal, robot: &Surroundings, now_ms: u64) -> Option<Self> {
        a1_cloud::Deliberation::of_decision(&goal.0.goal, robot.0.clone(), now_ms).map(Self)
    }

    fn patience_ms(&self) -> u64 {
        self.0.patience_ms()
    }

    fn began_at_ms(&self) -> u64 {
        self.0.began_at_ms()
    }

    /// A question as JSON, a list of stops to send now, or the conclusion.
    fn advance(&mut self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        match self.0.advance() {
            Next::Ask(question) => text(&question)?.into_py_any(py),
            Next::Stop(stops) => commands(stops).into_py_any(py),
            Next::Conclude(it) => Conclusion {
                reply: it.reply.as_ref().map(text).transpose()?,
                trace: text(&it.trace)?,
                has_stop: it.has_stop(),
                commands: commands(it.commands),
            }
            .into_py_any(py),
        }
    }

    fn hear(&mut self, answer: &str, latency_ms: u64) {
        self.0.hear(Ok(answer), latency_ms);
    }

    fn hear_failure(&mut self, cause: &str, latency_ms: u64) {
        self.0.hear(Err(cause), latency_ms);
    }

    fn time_out(&mut self, latency_ms: u64) {
        self.0.time_out(latency_ms);
    }

    fn stops_in(&self, late_answer: &str) -> Vec<Command> {
        commands(self.0.stops_in(late_answer))
    }
}

#[pyclass(frozen, get_all)]
pub struct Conclusion {
    reply: Option<String>,
    trace: String,
    commands: Vec<Command>,
    has_stop: bool,
}

fn commands(commands: Vec<a1_cloud::Command>) -> Vec<Command> {
    commands.into_iter().map(Command).collect()
}
