//! What a message means for its task. One event may end a move, and be only progress in a return.

use serde::Deserialize;
use serde::de::value::{Error, StrDeserializer};
use serde_json::Value;

use super::wording::Meaning;
use super::{Progress, Said, TaskMessage, TaskNews, TaskResult, TaskUpdate, Wording};
use crate::admission::NativeOp;
use crate::catalog::{Capability, Catalog};
use crate::contract::{EventName, TaskState};

/// What the task is.
#[derive(Clone, Copy)]
pub(crate) enum Subject<'a> {
    Task {
        capability: &'a Capability,
        /// False if its step is done once the activity has begun.
        awaits_end: bool,
    },
    Native(&'a [NativeOp]),
    /// Another app's, or one that no step has. Only its method tells.
    Unknown,
}

/// What an event's name means for every capability.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum General {
    OfTask(Meaning),
    NativeStepStarted,
    NativeStepCompleted,
}

impl General {
    pub fn named(name: &str) -> Option<Self> {
        Some(Self::OfTask(
            match EventName::deserialize(StrDeserializer::<Error>::new(name)).ok()? {
                EventName::Started => Meaning::Started,
                EventName::Progress => Meaning::Progress,
                EventName::Paused => Meaning::Paused,
                EventName::Resumed => Meaning::Resumed,
                EventName::Blocked => Meaning::Blocked,
                EventName::Completed | EventName::WorkflowCompleted => Meaning::Completed,
                EventName::Failed | EventName::WorkflowFailed => Meaning::Failed,
                EventName::Cancelled | EventName::WorkflowCancelled => Meaning::Cancelled,
                EventName::WorkflowStepStarted => return Some(Self::NativeStepStarted),
                EventName::WorkflowStepCompleted => return Some(Self::NativeStepCompleted),
                EventName::Skipped | EventName::ActivityEnded => return None,
            },
        ))
    }
}

struct Event<'a> {
    name: &'a str,
    general: Option<General>,
    /// What its `stage` field says, or else its name, as `[events.names]` has it.
    stage: Option<&'a str>,
    /// The stage as DeviceAgent said it, if the event is no more than progress by its name.
    said_stage: Option<&'a str>,
    step_id: Option<&'a String>,
}

impl Event<'_> {
    fn listed_in(&self, wording: &Wording) -> Option<Meaning> {
        self.said_stage
            .and_then(|stage| wording.meaning_of(stage))
            .or(wording.meaning_of(self.name))
    }

    fn progress(&self) -> TaskNews {
        TaskNews::Progress(Progress::Stage(self.stage.map(str::to_owned)))
    }

    fn is_stage_of(&self, capability: &Capability) -> bool {
        capability.stages.iter().any(|stage| Some(stage.as_str()) == self.stage)
    }

    /// For a task of this capability, or of one that is not known.
    fn news(&self, capability: Option<&Capability>, awaits_end: bool) -> Vec<TaskNews> {
        let wording = capability.map(|capability| &capability.wording);
        let ends_at_start = wording.is_some_and(Wording::task_ends_at_start);
        let names_its_end = wording.is_some_and(|it| it.events.contains_key(&Meaning::Completed));
        let is_stage = capability.is_some_and(|capability| self.is_stage_of(capability));
        let meaning = match (wording.and_then(|wording| self.listed_in(wording)), self.general) {
            (Some(meaning), _) => meaning,
            (_, Some(General::OfTask(Meaning::Completed))) if ends_at_start => Meaning::UnderWay,
            (_, Some(General::OfTask(Meaning::Completed))) if names_its_end => Meaning::Progress,
            (_, Some(General::OfTask(meaning))) => meaning,
            (_, Some(General::NativeStepStarted)) => {
                return vec![TaskNews::Progress(Progress::NativeStepStarted(
                    self.step_id.cloned(),
                ))];
            }
            (_, Some(General::NativeStepCompleted)) => {
                return vec![TaskNews::Progress(Progress::NativeStepCompleted(
                    self.step_id.cloned(),
                ))];
            }
            (None, None) if is_stage => Meaning::Progress,
            (None, None) => return Vec::new(),
        };
        let news = match meaning {
            Meaning::Started => TaskNews::Started,
            Meaning::UnderWay if !awaits_end => TaskNews::Became(TaskState::Completed),
            Meaning::UnderWay if ends_at_start => TaskNews::Outlived,
            Meaning::UnderWay | Meaning::Progress => return vec![self.progress()],
            Meaning::Paused => TaskNews::Became(TaskState::Paused),
            Meaning::Resumed => TaskNews::Became(TaskState::Running),
            Meaning::Blocked => TaskNews::Became(TaskState::Blocked),
            Meaning::Completed => TaskNews::Became(TaskState::Completed),
            Meaning::Failed => return vec![TaskNews::Became(TaskState::Failed)],
            Meaning::Cancelled => return vec![TaskNews::Became(TaskState::Cancelled)],
        };
        is_stage.then(|| self.progress()).into_iter().chain([news]).collect()
    }

    /// What would end a part on its own must not end the whole workflow.
    fn native_news(&self, parts: &[NativeOp]) -> Vec<TaskNews> {
        let capabilities = || parts.iter().map(|part| &*part.op.capability);
        let listed = capabilities().find_map(|capability| self.listed_in(&capability.wording));
        let is_task_event = General::named(self.name).is_some();
        match (listed, self.general) {
            (Some(Meaning::Failed), _) => vec![TaskNews::Became(TaskState::Failed)],
            (Some(Meaning::Blocked), _) => vec![TaskNews::Became(TaskState::Blocked)],
            (Some(Meaning::Cancelled), _) => vec![TaskNews::Became(TaskState::Cancelled)],
            (Some(_), _) if !is_task_event => vec![self.progress()],
            // It may be the first part's end or the last one's, so the task is asked after.
            (_, Some(General::OfTask(Meaning::Completed))) if !is_task_event => {
                vec![TaskNews::PerhapsEnded]
            }
            (_, None) if capabilities().any(|capability| self.is_stage_of(capability)) => {
                vec![self.progress()]
            }
            _ => self.news(None, true),
        }
    }
}

impl TaskMessage {
    /// There are none for an event that is not on the allowlist, and two for a stage that is also
    /// an end.
    pub(crate) fn updates(&self, subject: Subject<'_>, catalog: &Catalog) -> Vec<TaskUpdate> {
        let event = self.event(catalog);
        let capability = self.capability(subject, event.as_ref(), catalog);
        let awaits_end = !matches!(subject, Subject::Task { awaits_end: false, .. });
        let is_native = matches!(subject, Subject::Native(_));
        let ends_at_start =
            !is_native && capability.is_some_and(|it| it.wording.task_ends_at_start());
        let news = match (&self.said, &event, subject) {
            (_, Some(event), Subject::Native(parts)) => event.native_news(parts),
            (_, Some(event), _) => event.news(capability, awaits_end),
            (Said::State(TaskState::Completed), ..) if ends_at_start && awaits_end => {
                vec![TaskNews::Outlived]
            }
            (Said::State(state), ..) => vec![TaskNews::Status(*state)],
            (Said::Refused, ..) => vec![TaskNews::Refused],
            (Said::Accepted | Said::Event { .. }, ..) => vec![TaskNews::Accepted],
        };
        let read_result = |theirs: &Value| match capability {
            Some(capability) => capability.wording.read_result(theirs),
            None => catalog.dialect().result.read(theirs).into_owned(),
        };
        // An event such as `DOCKING_FAILED` is its own reason.
        let own_name =
            event.filter(|event| General::named(event.name).is_none()).map(|event| event.name);
        let update = |news: TaskNews| TaskUpdate {
            ids: self.ids.clone(),
            method: self.method.clone(),
            params: self.params.clone(),
            result: TaskResult(self.result.as_ref().map(read_result)),
            reason_code: self.reason_code.clone().or_else(|| match news.state() {
                TaskState::Failed | TaskState::Blocked => {
                    catalog.dialect().reason_code(own_name.map(str::to_owned))
                }
                _ => None,
            }),
            reason_params: catalog.allowed_reason_params(self.reason_params.as_ref()),
            news,
        };
        news.into_iter().map(update).collect()
    }

    fn event<'a>(&'a self, catalog: &'a Catalog) -> Option<Event<'a>> {
        let Said::Event { name, stage, step_id } = &self.said else { return None };
        let general = General::named(catalog.event_name(name));
        let is_mere_progress = matches!(general, None | Some(General::OfTask(Meaning::Progress)));
        let said_stage = stage.as_deref().filter(|_| is_mere_progress);
        let stage = match said_stage {
            Some(stage) => Some(catalog.event_name(stage)),
            None if general.is_none() => Some(catalog.event_name(name)),
            None => Some(name.as_str()).filter(|name| General::named(name).is_none()),
        };
        Some(Event { name, general, stage, said_stage, step_id: step_id.as_ref() })
    }

    /// Whose wording the message is in. A native workflow's own result is its last part's.
    fn capability<'a>(
        &'a self,
        subject: Subject<'a>,
        event: Option<&Event<'_>>,
        catalog: &'a Catalog,
    ) -> Option<&'a Capability> {
        match subject {
            Subject::Task { capability, .. } => Some(capability),
            Subject::Native(parts) => {
                let named =
                    parts.iter().find(|part| Some(&part.id) == event.and_then(|it| it.step_id));
                named.or(parts.last()).map(|part| &*part.op.capability)
            }
            Subject::Unknown => {
                let uses = catalog.uses_of(self.method.as_deref()?, self.params.as_ref());
                let knows_event = |used: &&&std::sync::Arc<Capability>| {
                    event.is_some_and(|event| {
                        event.listed_in(&used.wording).is_some() || event.is_stage_of(used)
                    })
                };
                let stops = || uses.iter().find(|used| used.activity.is_none());
                uses.iter().find(knows_event).or_else(stops).or(uses.first()).map(|used| &***used)
            }
        }
    }
}
