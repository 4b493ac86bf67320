//! The editor's text as a command, and what admission would say to it.

use a1_bridge::contract::{Plan, ReasonCode, Rejection, SpeakerPolicy, parse_json};
use a1_bridge::{Catalog, Room};
use a1_cloud::{Goal, GoalState, GoalView, Intent};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::now_ms;

/// What a person asks to do with a plan.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum Action {
    /// As a new workflow, unless the text names one.
    Send,
    /// As a new workflow, whatever the text names, and with the text's own speaker.
    RunAgain,
    Replan {
        workflow: String,
    },
    Extend {
        workflow: String,
    },
}

/// A plan that is ready to be sent.
pub struct Draft {
    pub plan: Plan,
    pub intent: Intent,
    /// As it was written, with the chosen speaker.
    pub file: Value,
}

/// What the robot is expected to answer.
#[derive(Debug, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Verdict {
    Starts {
        steps: usize,
    },
    Changes {
        workflow: String,
        added_steps: usize,
        retired_steps: usize,
        results: usize,
    },
    /// A replan with no steps.
    Cancels {
        workflow: String,
    },
    /// It would answer `duplicate`.
    Repeats {
        workflow: String,
    },
    Refused {
        code: ReasonCode,
        detail: Box<str>,
        step_id: Option<Box<str>>,
    },
}

impl From<Rejection> for Verdict {
    fn from(Rejection { code, detail, step_id, .. }: Rejection) -> Self {
        Self::Refused { code, detail, step_id }
    }
}

impl Draft {
    /// The text may also be only steps, or only `step_results`. `new_id` makes an id from a prefix.
    pub fn read(
        text: &str,
        speaker: Option<&SpeakerPolicy>,
        action: &Action,
        mut new_id: impl FnMut(&str) -> String,
    ) -> Result<Self, Rejection> {
        let mut file = parse_json(text)?;
        if file.is_array() {
            file = json!({"device_task_requests": file});
        }
        if let Some(fields) = file.as_object_mut() {
            if fields.contains_key("step_results") {
                fields.entry("device_task_requests").or_insert(json!([]));
            }
            let speaker = speaker.filter(|_| *action != Action::RunAgain);
            fields.extend(speaker.map(|policy| ("speaker_policy".to_owned(), json!(policy))));
        }
        let mut plan = a1_bridge::plan_message(&file.to_string(), &new_id("wf"))?;
        let intent = serde_path_to_error::deserialize(&file)
            .map_err(|error| Rejection::new(ReasonCode::INVALID_MESSAGE, error))?;
        match action {
            Action::Send => {}
            Action::RunAgain => {
                move_to(&mut plan, new_id("wf"));
                (plan.request_id, plan.issued_at_ms, plan.expires_at_ms) = (None, None, None);
            }
            Action::Extend { workflow } => {
                move_to(&mut plan, workflow.clone());
                plan.replan = false;
            }
            Action::Replan { workflow } => {
                move_to(&mut plan, workflow.clone());
                plan.device_task_requests.iter_mut().for_each(|step| step.plan_id = None);
                (plan.replan, plan.plan_id) = (true, Some(new_id("plan")));
            }
        }
        Ok(Self { plan, intent, file })
    }

    pub fn workflow(&self) -> &str {
        self.plan.workflow_id().unwrap_or_default()
    }

    /// `goal` is that of its workflow, if there is one.
    pub fn verdict(
        &self,
        goal: Option<&Goal>,
        catalog: &Catalog,
        rooms: Option<&[Room]>,
    ) -> Verdict {
        let goal = goal.map(Goal::view).filter(|goal| goal.state != GoalState::Rejected);
        let verdict = match goal {
            Some(goal) => self.verdict_after(&goal, catalog, rooms),
            None => self.verdict_as_new(catalog, rooms),
        };
        verdict.unwrap_or_else(Verdict::from)
    }

    fn verdict_as_new(
        &self,
        catalog: &Catalog,
        rooms: Option<&[Room]>,
    ) -> Result<Verdict, Rejection> {
        let change =
            a1_bridge::preview_amendment(&self.plan, &[], false, catalog, rooms, now_ms())?;
        self.intent.check(&self.plan)?;
        Ok(Verdict::Starts { steps: change.map_or(0, |change| change.added_steps) })
    }

    fn verdict_after(
        &self,
        goal: &GoalView,
        catalog: &Catalog,
        rooms: Option<&[Room]>,
    ) -> Result<Verdict, Rejection> {
        let (workflow, change) =
            (goal.workflow_id.clone(), goal.preview(&self.plan, catalog, rooms, now_ms())?);
        Ok(match change {
            None => Verdict::Repeats { workflow },
            Some(_) if self.plan.replan && self.plan.device_task_requests.is_empty() => {
                Verdict::Cancels { workflow }
            }
            Some(a1_bridge::Amendment { added_steps, retired_steps, results }) => {
                Verdict::Changes { workflow, added_steps, retired_steps, results }
            }
        })
    }
}

fn move_to(plan: &mut Plan, workflow: String) {
    for step in plan.device_task_requests.iter_mut().chain(&mut plan.compensation) {
        step.cloud_workflow_id = None;
    }
    plan.cloud_workflow_id = Some(workflow);
}
