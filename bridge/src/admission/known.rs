//! What admission is told of the robot, and of the workflow that a plan names.

use super::{Rights, StepSpec, Work};
use crate::context::Room;
use crate::contract::{ReasonCode, Rejection, StepState};
use crate::json_text::JsonText;
use crate::time::WallMs;

#[derive(Default)]
pub struct KnownWorkflow<'a> {
    pub standing: Standing,
    /// By place. `None` is a place that a rejected command's step would have had.
    pub steps: Vec<Option<KnownStep<'a>>>,
    pub plan_ids: &'a [String],
    pub newest_plan: Option<WallMs>,
    pub newest_replan: Option<WallMs>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Standing {
    #[default]
    New,
    Open,
    Completed,
    /// It was cancelled or has failed, and may still be stopping.
    Ended,
}

pub struct KnownStep<'a> {
    pub spec: &'a StepSpec,
    pub state: StepState,
    pub is_retired: bool,
    pub awaits_its_time: bool,
    pub result: Option<&'a JsonText>,
}

impl<'a> KnownWorkflow<'a> {
    pub(super) fn placed(&self) -> impl DoubleEndedIterator<Item = (usize, &KnownStep<'a>)> {
        self.steps.iter().enumerate().filter_map(|(place, step)| Some((place, step.as_ref()?)))
    }

    pub(super) fn has_had_plan(&self, id: &String) -> bool {
        // A stop takes its place even if the rest of its plan is refused.
        let is_of_it = |step: &KnownStep<'_>| {
            step.spec.plan_id.as_ref() == Some(id) && !step.spec.is_immediate_stop()
        };
        self.plan_ids.contains(id) || self.any(is_of_it)
    }

    pub(super) fn any(&self, test: impl Fn(&KnownStep<'a>) -> bool) -> bool {
        self.steps.iter().flatten().any(test)
    }
}

impl KnownStep<'_> {
    pub(super) fn is_completed(&self) -> bool {
        self.state == StepState::Completed
    }

    pub(super) fn is_the_clouds(&self) -> bool {
        matches!(self.spec.work, Work::Cloud)
    }
}

/// The robot at the moment that a plan arrives.
pub struct Circumstances<'a> {
    pub abilities: Abilities<'a>,
    /// `None` if the map is not known.
    pub rooms: Option<&'a [Room]>,
    /// By the robot's clock, which DeviceAgent schedules by.
    pub now: WallMs,
    /// By the cloud's clock, if that is known, or else by the robot's, unless that is plainly unset.
    pub cloud_now: Option<WallMs>,
    /// How late a scheduled step may be.
    pub resume_window_ms: u64,
    /// The stamp of the newest command to move or to stop.
    pub newest_body_command: Option<WallMs>,
    pub workflows_in_memory: usize,
    pub unfinished_workflows: usize,
    pub has_backlog: bool,
    pub storage: Result<(), Rejection>,
}

/// What this robot can do, and may.
#[derive(Clone, Copy)]
pub struct Abilities<'a> {
    pub rights: Rights<'a>,
    /// `None` if DeviceAgent does not list its methods.
    pub methods: Option<&'a [String]>,
}

impl Abilities<'_> {
    pub fn has_method(self, method: &str) -> bool {
        !method.is_empty()
            && self.methods.is_none_or(|methods| methods.iter().any(|name| name == method))
    }

    /// The robot has the step's methods, and the policy allows them.
    pub fn check(self, spec: &StepSpec) -> Result<(), Rejection> {
        for capability in spec.capabilities().filter(|capability| !capability.safety_stop) {
            let name = &capability.name;
            if !self.has_method(&capability.device_method) {
                let detail = format!("capability: this robot has no method for {name}");
                return Err(Rejection::new(ReasonCode::UNKNOWN_CAPABILITY, detail));
            }
            self.rights.check(capability)?;
        }
        Ok(())
    }
}
