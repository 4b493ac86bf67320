//! The fleet's part of `a1_cloud._core`.

use a1_bridge::contract::Upstream;
use a1_cloud::{FleetView, Incoming, Member};
use pyo3::prelude::*;
use serde::Deserialize;

use crate::{Catalog, Message, Robot, invalid, text};

#[pyclass(frozen)]
pub struct Configuration(a1_cloud::Configuration);

#[pymethods]
impl Configuration {
    #[new]
    fn new(fields: &str) -> PyResult<Self> {
        serde_json::from_str(fields).map(Self).map_err(invalid)
    }

    fn check_names(&self, catalog: &Catalog) -> PyResult<()> {
        self.0.check_names(catalog.0.provisioned()).map_err(invalid)
    }

    fn check_for(&self, robot: &Robot) -> PyResult<()> {
        robot.0.member.check(&self.0).map_err(invalid)
    }

    fn set_for(&self, mut robot: PyRefMut<'_, Robot>) -> PyResult<()> {
        robot.0.member.configure(&self.0).map_err(invalid)
    }
}

/// The part of a stored robot that the view needs. Its context and capabilities are skipped.
#[derive(Deserialize)]
struct Listed {
    connection_id: Option<String>,
    #[serde(default)]
    member: Member,
}

/// Takes each robot's id and stored record.
#[pyfunction]
pub fn fleet_view(robots: Vec<(String, String)>) -> PyResult<String> {
    let listed = robots.iter().map(|(_, stored)| serde_json::from_str(stored));
    let listed: Vec<Listed> = listed.collect::<Result<_, _>>().map_err(invalid)?;
    let members = robots.iter().zip(&listed);
    text(&FleetView::of(
        members.map(|((id, _), it)| (id.as_str(), it.connection_id.is_some(), &it.member)),
    ))
}

#[pyclass]
pub struct Credentials(a1_cloud::Credentials);

#[pymethods]
impl Credentials {
    /// A record from before rotation existed is a bare digest.
    #[new]
    fn new(stored: Option<&str>) -> PyResult<Self> {
        Ok(Self(match stored {
            None => a1_cloud::Credentials::default(),
            Some(json) if json.starts_with('{') => serde_json::from_str(json).map_err(invalid)?,
            Some(digest) => a1_cloud::Credentials::of_digest(digest),
        }))
    }

    #[staticmethod]
    fn is_concerned_by(message: &Message) -> bool {
        message.0.receipt().is_some_and(a1_cloud::Credentials::is_concerned_by)
    }

    fn stored(&self) -> PyResult<String> {
        text(&self.0)
    }

    fn replace(&mut self, token: &str) {
        self.0.replace(token);
    }

    fn admit(&self, token: &str) -> Option<u64> {
        self.0.admit(token)
    }

    fn rotate(&mut self) {
        self.0.rotate();
    }

    fn rotation(&self) -> PyResult<String> {
        text(self.0.rotation())
    }

    fn repeat_commands(&mut self) {
        self.0.repeat_commands();
    }

    fn hear(&mut self, message: &Message) {
        if let Some(receipt) = message.0.receipt() {
            self.0.hear(receipt);
        }
    }

    fn take_due(
        &mut self,
        robot: &Robot,
        unused_token: &str,
        now_ms: u64,
    ) -> PyResult<Option<String>> {
        self.0.take_due(robot.0.admitted(), unused_token, now_ms).as_ref().map(text).transpose()
    }

    fn due_at_ms(&self, robot: &Robot) -> Option<u64> {
        self.0.due_at_ms(robot.0.admitted())
    }
}

#[pyclass]
pub struct Download(a1_cloud::Download);

#[pymethods]
impl Download {
    #[new]
    fn new(name: Option<String>) -> Self {
        Self(a1_cloud::Download::new(name))
    }

    fn question(&self, request_id: &str) -> PyResult<Option<String>> {
        self.0.question(request_id).as_ref().map(text).transpose()
    }

    fn add(&mut self, answer: &Message) -> PyResult<()> {
        match &answer.0 {
            Incoming::Known(Upstream::Recording(part)) => self.0.add(part.clone()).map_err(invalid),
            _ => Err(invalid("the answer is not a part of a recording")),
        }
    }

    /// Its name, its text, and the names of all that the robot keeps.
    fn recording(&self) -> (&str, &str, Vec<String>) {
        (self.0.name.as_deref().unwrap_or_default(), &self.0.text, self.0.saved.clone())
    }
}
