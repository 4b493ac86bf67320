//! The kind of DeviceAgent to simulate: a home file's `[agent]` table.

use serde::{Deserialize, Serialize};

/// Which of the two simulated DeviceAgents it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Dialect {
    /// The one that the built-in catalog assumes
    #[default]
    Assumed,
    /// The words of the robot team's documents, and none of the optional features
    Sources,
}

/// A way to break what the bridge's safety rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Flaw {
    NoEcho,
    /// A read ends with no event.
    SilentReads,
    ForgetsEndedTasks,
    /// A cancel is confirmed at once, and the robot goes on.
    EarlyCancelled,
    /// A move is complete, and called observed, as it sets off.
    EarlyCompleted,
    /// `idempotent_submit` is declared, and is not so.
    FalseIdempotence,
}

/// The ways in which DeviceAgent builds may differ.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    pub dialect: Dialect,
    pub flaws: Vec<Flaw>,
    pub push_context: bool,
    pub get_info: bool,
    /// A repeated `request_id` answers with the first task instead of making another.
    pub idempotent_submit: bool,
    /// False for an older build, whose context has no freshness fields.
    pub freshness_metadata: bool,
    /// Whether the context tells of the stop button. If not given, only in the assumed dialect.
    pub last_user_stop_ms: Option<bool>,
    pub enforce_timeouts: bool,
    /// Sends `QUEUED`, `SCHEDULED` and `PROGRESS` without a stage.
    pub noise: bool,
    /// Methods that this build lacks.
    pub without_methods: Vec<String>,
    /// How many ended tasks `listTasks` remembers.
    pub recent_tasks: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            dialect: Dialect::Assumed,
            flaws: Vec::new(),
            push_context: true,
            get_info: true,
            idempotent_submit: false,
            freshness_metadata: true,
            last_user_stop_ms: None,
            enforce_timeouts: true,
            noise: true,
            without_methods: Vec::new(),
            recent_tasks: 512,
        }
    }
}

impl Options {
    pub(crate) fn has(&self, flaw: Flaw) -> bool {
        self.flaws.contains(&flaw)
    }

    pub(crate) fn speaks_sources(&self) -> bool {
        self.dialect == Dialect::Sources
    }

    pub fn tells_of_button(&self) -> bool {
        self.last_user_stop_ms.unwrap_or(!self.speaks_sources())
    }

    /// Switches off what the dialect or a flaw rules out.
    pub(crate) fn settle(&mut self) {
        if self.speaks_sources() {
            (self.push_context, self.get_info, self.idempotent_submit) = (false, false, false);
        }
        if self.has(Flaw::ForgetsEndedTasks) {
            self.recent_tasks = 0;
        }
    }
}
