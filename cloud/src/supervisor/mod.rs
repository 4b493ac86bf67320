//! From an utterance, a hold or a signal to commands and words. The planner is the user's: this
//! module says what to ask it, and judges what it answers.

mod answer;
mod conclusion;
mod deliberation;
mod draft;
mod experience;
mod question;
mod report;
mod route;
mod runtime;
mod session;
mod vocabulary;

use std::collections::BTreeMap;
use std::sync::Arc;

use a1_bridge::contract::{Fields, Hello, SpeakerPolicy, StepRequest};
use a1_bridge::{Catalog, Room};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::question::PROCEED;
use crate::step::fields_read;

pub use answer::bare_answer;
pub use conclusion::{Call, Conclusion, Trace};
pub use deliberation::{Deliberation, Next};
pub use experience::Experience;
pub(crate) use question::StepNotes;
pub use question::{CloudStep, Question};
pub use report::report;
pub use vocabulary::Vocabulary;

/// The planner calls that one goal's holds and signals may cost. Signals get the first half only.
pub const CALL_BUDGET: u32 = 8;

/// What the cloud knows of a robot, and allows it.
#[derive(Clone)]
pub struct Surroundings {
    pub device_id: String,
    pub catalog: Arc<Catalog>,
    /// Absent if it has not said `hello`.
    pub capabilities: Option<Vec<String>>,
    pub rooms: Option<Vec<Room>>,
    pub context: Fields,
    pub rules: Rules,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub struct Rules {
    /// A voice that the robot could not identify may cause side effects.
    pub allows_guests: bool,
    /// There is a callback for them.
    pub runs_cloud_steps: bool,
}

impl Surroundings {
    /// Before the robot has said anything.
    pub fn new(device_id: &str, catalog: Arc<Catalog>, rules: Rules) -> Self {
        let device_id = device_id.to_owned();
        Self { device_id, catalog, capabilities: None, rooms: None, context: Fields::new(), rules }
    }

    pub fn with(mut self, hello: Option<&Hello>, context: Option<&Fields>) -> Self {
        if let Some(hello) = hello {
            self.capabilities = Some(hello.capabilities.iter().map(|it| it.name.clone()).collect());
        }
        if let Some(context) = context {
            self.rooms = crate::rooms_in(context).or(self.rooms);
            self.context.clone_from(context);
        }
        self
    }

    fn has(&self, capability: &str) -> bool {
        self.capabilities.as_ref().is_none_or(|names| names.iter().any(|name| name == capability))
    }
}

/// What a goal keeps of the planner's plans.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Spoken {
    /// Of whoever asked last. The Supervisor may do no more than they may.
    pub speaker_policy: Option<SpeakerPolicy>,
    pub cloud_steps: BTreeMap<String, StepNotes>,
}

impl Spoken {
    /// The robot stores a result, and that may quote what was said. So it gets only the fields that
    /// `steps` read.
    pub fn result_for_robot<'a>(
        &self,
        id: &str,
        result: &Value,
        steps: impl Iterator<Item = &'a StepRequest>,
    ) -> Value {
        let (Some(notes), Some(fields)) = (self.cloud_steps.get(id), result.as_object()) else {
            return result.clone();
        };
        let read: Vec<_> = steps.flat_map(fields_read).collect();
        let mut fields = fields.clone();
        fields.insert(PROCEED.to_owned(), notes.proceeds(&fields).unwrap_or(false).into());
        fields.retain(|field, _| read.contains(&(id, field)));
        fields.into()
    }
}
