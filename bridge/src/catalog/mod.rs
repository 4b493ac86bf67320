//! Capabilities, tokens and failure texts, as data with a typed loader.

mod capability;
mod check;
mod load;
mod param;
pub(crate) mod shared;
mod vocabulary;

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use serde::Deserialize;
use serde_json::Value;

pub(crate) use capability::is_same_value;
pub use capability::{Activity, Capability, Check, Effect, Execution, Exposure, Method, Outlives};
pub(crate) use check::unknown_name;
pub use load::CatalogError;
pub use param::{FieldType, ParamSpec, ParamType};
pub(crate) use param::{fold_room_name, normalise_name};

use crate::context::Room;
use crate::contract::{CallArgs, Fields, ReasonCode, Rejection, excerpt};
use crate::dialect::{Dialect, WireCall};

/// The parameter that says when the task of a lasting activity ends.
pub(crate) const UNTIL: &str = "until";
const REASON_BYTES: usize = 2_048;

/// Everything that is particular to this robot's TaskManager.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Catalog {
    methods: BTreeMap<String, Method>,
    capabilities: BTreeMap<String, Arc<Capability>>,
    tokens: BTreeMap<String, Token>,
    activities: BTreeMap<String, Activity>,
    context: BTreeMap<String, BTreeMap<String, FieldType>>,
    settings: BTreeMap<String, ParamSpec>,
    events: EventRules,
    outcomes: Outcomes,
    rooms: RoomNames,
    failures: BTreeMap<String, FailureText>,
    not_connected: Vec<String>,
    dialect: Dialect,
    /// The texts that were laid over the built-in catalog.
    #[serde(skip)]
    sites: Vec<Arc<str>>,
    #[serde(skip)]
    hash: u64,
}

/// What a planner's token stands for.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Token {
    /// A capability, a method or an alias.
    pub capability: String,
    /// Parameters that the token implies.
    #[serde(default)]
    pub params: Fields,
    /// The token's own names for parameters.
    #[serde(default)]
    pub rename: BTreeMap<String, String>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct EventRules {
    reason_params: Vec<String>,
    /// DeviceAgent's name of an event, to ours or to a stage.
    #[serde(default)]
    names: BTreeMap<String, String>,
}

/// The `outcome`s with which a completed task says that its work was not done.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Outcomes {
    /// The activity has only begun.
    pub started: Vec<String>,
    /// Something stopped it.
    pub stopped: Vec<String>,
    pub failed: Vec<String>,
}

impl Outcomes {
    pub fn all(&self) -> impl Iterator<Item = &String> {
        self.started.iter().chain(&self.stopped).chain(&self.failed)
    }
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct RoomNames {
    station_id: String,
    station_names: Vec<String>,
    /// What people call a room, to its name or id on the map.
    #[serde(default)]
    aliases: BTreeMap<String, String>,
}

/// How one reason code is explained.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct FailureText {
    pub ux: String,
    pub category: String,
    /// Templates; the first whose placeholders all have a value is used.
    pub say: Vec<String>,
    pub replan: String,
    #[serde(default)]
    pub retryable: bool,
    pub recoverability: String,
    pub suggest: String,
}

impl Catalog {
    /// The catalog that ships with the bridge.
    pub fn builtin() -> Arc<Self> {
        static BUILTIN: LazyLock<Arc<Catalog>> =
            LazyLock::new(|| Catalog::with_sites(&[]).expect("the built-in catalog is tested"));
        Arc::clone(&BUILTIN)
    }

    /// The built-in catalog with a site's TOML laid over it.
    pub fn with_site(site: &str) -> Result<Arc<Self>, CatalogError> {
        Self::with_sites(&[site])
    }

    /// The same with several, each laid over the one before.
    pub fn with_sites(sites: &[&str]) -> Result<Arc<Self>, CatalogError> {
        load::load(sites).map(Arc::new)
    }

    /// The texts that were laid over the built-in catalog, in order.
    pub fn sites(&self) -> impl Iterator<Item = &str> {
        self.sites.iter().map(AsRef::as_ref)
    }

    /// The same for two catalogs that say the same, whatever their layout and comments.
    pub fn hash(&self) -> String {
        format!("{:016x}", self.hash)
    }

    /// A call in this robot's dialect.
    pub fn write_call(&self, call: &CallArgs) -> WireCall {
        self.dialect.write_call(call)
    }

    /// False if `not_connected` names it, an alias of it, or its method.
    pub fn is_connected(&self, capability: &Capability) -> bool {
        let Capability { name, method, device_method, aliases, .. } = capability;
        ![name, method, device_method]
            .into_iter()
            .chain(aliases)
            .any(|name| self.is_not_connected(name))
    }

    fn is_not_connected(&self, name: &str) -> bool {
        self.not_connected.iter().any(|listed| listed.eq_ignore_ascii_case(name))
    }

    pub(crate) fn dialect(&self) -> &Dialect {
        &self.dialect
    }

    pub(crate) fn capabilities_mut(&mut self) -> impl Iterator<Item = &mut Arc<Capability>> {
        self.capabilities.values_mut()
    }

    /// The registered methods, by name.
    pub fn methods(&self) -> impl Iterator<Item = (&str, &Method)> {
        self.methods.iter().map(|(name, method)| (name.as_str(), method))
    }

    /// The capabilities, by name.
    pub fn capabilities(&self) -> impl Iterator<Item = &Arc<Capability>> + Clone {
        self.capabilities.values()
    }

    /// The token table.
    pub fn tokens(&self) -> impl Iterator<Item = (&str, &Token)> {
        self.tokens.iter().map(|(name, token)| (name.as_str(), token))
    }

    /// The keys of the settings capabilities.
    pub fn settings(&self) -> impl Iterator<Item = (&str, &ParamSpec)> {
        self.settings.iter().map(|(key, spec)| (key.as_str(), spec))
    }

    /// The context's allowlist: source, field and type.
    pub fn context_fields(&self) -> impl Iterator<Item = (&str, &str, FieldType)> {
        self.context.iter().flat_map(|(source, fields)| {
            fields.iter().map(move |(field, kind)| (source.as_str(), field.as_str(), *kind))
        })
    }

    /// Whether a running step of this capability has a typed stop and a typed end.
    pub fn is_cancellable(&self, capability: &Capability) -> bool {
        capability
            .activity
            .as_ref()
            .and_then(|name| self.activity(name))
            .is_some_and(|it| it.stop.is_some())
    }

    /// Whether a running step of this capability can be paused and taken up again.
    pub fn is_pausable(&self, capability: &Capability) -> bool {
        let activity = capability.activity.as_ref().and_then(|name| self.activity(name));
        capability.restartable || activity.is_some_and(|it| it.pause.is_some())
    }

    pub(crate) fn token(&self, name: &str) -> Option<&Token> {
        self.tokens.get(name)
    }

    pub(crate) fn capability(&self, name: &str) -> Option<&Arc<Capability>> {
        self.capabilities.get(name)
    }

    pub(crate) fn activity(&self, name: &str) -> Option<&Activity> {
        self.activities.get(name)
    }

    pub(crate) fn is_guarded(&self, activity: &str) -> bool {
        self.activity(activity).is_some_and(|it| it.guarded)
    }

    pub(crate) fn setting(&self, key: &str) -> Option<&ParamSpec> {
        self.settings.get(key)
    }

    pub(crate) fn sources(&self) -> impl Iterator<Item = (&String, &BTreeMap<String, FieldType>)> {
        self.context.iter()
    }

    /// The type of the context's field at `SOURCE.FIELD`.
    pub(crate) fn context_field(&self, path: &str) -> Option<FieldType> {
        let (source, field) = path.split_once('.')?;
        self.context.get(source)?.get(field).copied()
    }

    pub(crate) fn outcomes(&self) -> &Outcomes {
        &self.outcomes
    }

    pub(crate) fn station_id(&self) -> &str {
        &self.rooms.station_id
    }

    pub(crate) fn is_station(&self, name: &str) -> bool {
        self.rooms.station_names.iter().any(|known| fold_room_name(known) == fold_room_name(name))
    }

    /// One catalog serves many homes, so it never renames the station, or a room that a home has.
    pub(crate) fn room_alias(&self, name: &str, map: Option<&[Room]>) -> Option<&str> {
        let mut aliases = self.rooms.aliases.iter();
        aliases
            .find(|(alias, _)| fold_room_name(alias) == fold_room_name(name))
            .filter(|_| {
                !self.is_station(name) && map.is_none_or(|map| Room::find(map, name).is_none())
            })
            .map(|(_, room)| room.as_str())
    }

    /// The capabilities that a task with DeviceAgent's method may be. Its parameters tell which, if
    /// they are given.
    pub(crate) fn uses_of(
        &self,
        device_method: &str,
        params: Option<&Fields>,
    ) -> Vec<&Arc<Capability>> {
        let uses: Vec<_> =
            self.capabilities().filter(|it| it.device_method == device_method).collect();
        let fit = |used: &Capability| used.fit(&used.wording.read_params(params?));
        let best =
            uses.iter().filter_map(|used| Some((fit(used)?, *used))).max_by_key(|(fit, _)| *fit);
        best.map_or(uses, |(_, used)| vec![used])
    }

    /// False only if DeviceAgent calls the task by a method that is known to be another one.
    pub(crate) fn may_be_task_of<'a>(
        &self,
        device_method: Option<&str>,
        capabilities: impl IntoIterator<Item = &'a Capability>,
    ) -> bool {
        let Some(said) = device_method else { return true };
        capabilities.into_iter().any(|it| it.device_method == said)
            || (self.capabilities().all(|it| it.device_method != said)
                && self.methods.values().all(|method| method.device_name != said))
    }

    pub(crate) fn reason_params(&self) -> &[String] {
        &self.events.reason_params
    }

    /// The details of a reason that may leave the robot.
    pub(crate) fn allowed_reason_params(&self, given: Option<&Value>) -> Fields {
        given.map_or_else(Fields::new, |_| {
            crate::events::project(given, self.reason_params(), REASON_BYTES).fields
        })
    }

    pub(crate) fn knows_reason(&self, code: &str) -> bool {
        self.failures.contains_key(code)
    }

    pub(crate) fn event_names(&self) -> &BTreeMap<String, String> {
        &self.events.names
    }

    pub(crate) fn event_name<'a>(&'a self, device_name: &'a str) -> &'a str {
        self.events.names.get(device_name).map_or(device_name, String::as_str)
    }

    pub(crate) fn failure(&self, code: &ReasonCode) -> Option<&FailureText> {
        self.failures
            .get(code.as_str())
            .or_else(|| self.failures.get(ReasonCode::DEVICE_ERROR.as_str()))
    }

    /// Finds a capability by its name, an alias or its method. Where a method serves several,
    /// the parameters decide, so `action=0` is a stop under any name.
    pub(crate) fn resolve(
        &self,
        name: &str,
        params: &Fields,
    ) -> Result<&Arc<Capability>, Rejection> {
        let capability = self.find(name, params)?;
        if !self.is_connected(capability) {
            let detail =
                format!("capability: {} is not connected to the TaskManager", capability.name);
            return Err(Rejection::new(ReasonCode::NOT_EXPOSED, detail));
        }
        Ok(capability)
    }

    fn find(&self, name: &str, params: &Fields) -> Result<&Arc<Capability>, Rejection> {
        let aliased =
            || self.capabilities().find(|it| it.aliases.iter().any(|alias| alias == name));
        if let Some(capability) = self.capability(name).or_else(aliased) {
            return Ok(capability);
        }
        let method = self.methods().find(|(ours, it)| *ours == name || it.device_name == name);
        let shown = excerpt(name, 64);
        let not_exposed =
            |why| Rejection::new(ReasonCode::NOT_EXPOSED, format!("capability: {shown:?} {why}"));
        let is_use = |it: &&Arc<Capability>| match method {
            Some((method, _)) => it.method == method,
            None => it.device_method == name,
        };
        let candidates: Vec<_> = self.capabilities().filter(is_use).collect();
        if method.is_none() && candidates.is_empty() {
            if self.is_not_connected(name) {
                return Err(not_exposed("is not connected to the TaskManager"));
            }
            let detail = format!(
                "capability: {shown:?} is not a capability, method or alias in the catalog"
            );
            return Err(Rejection::new(ReasonCode::UNKNOWN_CAPABILITY, detail));
        }
        if candidates.is_empty() {
            return Err(not_exposed("is internal to the robot"));
        }
        let best = candidates
            .iter()
            .filter_map(|it| Some((it.fit(params)?, *it)))
            .max_by_key(|(fit, _)| *fit);
        best.map(|(_, capability)| capability).ok_or_else(|| {
            let names: Vec<_> = candidates.iter().map(|it| it.name.as_str()).collect();
            let detail =
                format!("params: they select none of {shown}'s uses: {}", names.join(", "));
            Rejection::new(ReasonCode::INVALID_PARAMS, detail)
        })
    }
}
