//! The settings file, the same on a host and on the robot. `docs/settings.md` is its manual.

mod address;
pub(crate) mod credentials;
mod endpoint;
pub(crate) mod tls_advice;

use std::fmt::{self, Display};
use std::ops::{Range, RangeInclusive};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;
use toml::de::DeTable;

pub(crate) use self::address::Address;
pub use self::endpoint::Endpoint;
use crate::admission::{Mode, check_disabled};
use crate::catalog::Catalog;
use crate::contract::{Segment, limits, typed};
use crate::digest::digest;
use crate::files::{FILE_BYTES, read_text_file};
use crate::runner::Config;

/// Everything that an operator sets.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// The robot's name to the cloud.
    pub device_id: String,
    /// Where workflows and unsent events are kept.
    pub state_dir: PathBuf,
    /// A site catalog, laid over the built-in one.
    pub catalog: Option<PathBuf>,
    /// The link to the cloud.
    pub cloud: CloudSettings,
    /// The link to DeviceAgent.
    pub device: DeviceSettings,
    /// What may run, and how long the bridge waits.
    #[serde(default)]
    pub policy: PolicySettings,
    /// Who may take a recording.
    #[serde(default)]
    pub recording: RecordingSettings,
    /// Read by the Android service only.
    #[serde(default)]
    pub android: AndroidSettings,
    /// The file that these came from, for error messages.
    #[serde(skip)]
    pub file: Option<PathBuf>,
    /// Tells one provisioning from the next, where the files may be the same. When it changes, the
    /// robot forgets the configuration and the token that the cloud gave it.
    #[serde(skip)]
    pub generation: String,
}

/// The `[cloud]` table.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CloudSettings {
    /// `wss://`, or `ws://` to this machine.
    pub url: String,
    /// Holds the bearer token; read at each connection.
    pub token_file: Option<PathBuf>,
    /// The roots to trust instead of the system's.
    pub ca_file: Option<PathBuf>,
    /// The certificate chain for mutual TLS.
    pub client_cert_file: Option<PathBuf>,
    /// Its key.
    pub client_key_file: Option<PathBuf>,
    /// Whether the cloud acknowledges events. If not, a pong does.
    pub acks: bool,
    /// The time between pings, and the time that a pong may take.
    pub ping_interval_ms: u64,
    /// When an unacknowledged event is sent again.
    pub resend_after_ms: u64,
    /// How long a spoken turn waits for its reply.
    pub turn_timeout_ms: u64,
}

impl Default for CloudSettings {
    fn default() -> Self {
        Self {
            url: String::new(),
            token_file: None,
            ca_file: None,
            client_cert_file: None,
            client_key_file: None,
            acks: true,
            ping_interval_ms: 20_000,
            resend_after_ms: Config::default().resend_after_ms,
            turn_timeout_ms: Config::default().turn_timeout_ms,
        }
    }
}

/// The `[device]` table.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DeviceSettings {
    /// Where the TaskManager is.
    pub endpoint: Endpoint,
    /// How long a reply may take.
    #[serde(default = "default_call_timeout_ms")]
    pub call_timeout_ms: u64,
    /// How often a running task is asked after.
    #[serde(default = "default_status_poll_ms")]
    pub status_poll_ms: u64,
}

fn default_call_timeout_ms() -> u64 {
    Config::default().call_timeout_ms
}

fn default_status_poll_ms() -> u64 {
    Config::default().status_poll_ms
}

/// The `[policy]` table.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PolicySettings {
    /// Which side effects are allowed.
    pub mode: Mode,
    /// Capabilities that may not run. None may be a stop.
    pub disabled: Vec<String>,
    /// How long a held workflow waits for the cloud.
    pub decision_timeout_ms: u64,
    /// How late a step may start without the cloud's word.
    pub resume_window_ms: u64,
    /// Whether a side effect needs a speaker policy.
    pub require_speaker_policy: bool,
}

impl Default for PolicySettings {
    fn default() -> Self {
        let Config {
            mode,
            disabled,
            decision_timeout_ms,
            resume_window_ms,
            require_speaker_policy,
            ..
        } = Config::default();
        Self { mode, disabled, decision_timeout_ms, resume_window_ms, require_speaker_policy }
    }
}

/// The `[recording]` table.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RecordingSettings {
    /// Whether `get_recording` is answered. A recording holds what the allowlist keeps from the cloud.
    pub cloud_may_fetch: bool,
}

/// The `[android]` table: which app is DeviceAgent, and whether the robot may sleep.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AndroidSettings {
    /// Its package.
    pub agent_package: Option<String>,
    /// Its service's class.
    pub agent_service: Option<String>,
    /// The SHA-256 of its signing certificate.
    pub agent_cert_sha256: Option<String>,
    /// DeviceAgent is the app that holds the bridge, and gives it an adapter.
    pub in_process: bool,
    /// Whether to keep the processor awake while nothing runs.
    pub stay_awake: bool,
}

impl Default for AndroidSettings {
    fn default() -> Self {
        Self {
            agent_package: None,
            agent_service: None,
            agent_cert_sha256: None,
            in_process: false,
            stay_awake: true,
        }
    }
}

/// What is wrong with the settings. It never quotes a secret.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub struct SettingsError {
    /// The settings file, if they came from one.
    pub file: Option<PathBuf>,
    /// Such as `cloud.url`; absent if the fault is in the file as a whole.
    pub field: Option<String>,
    /// What is wrong.
    pub cause: String,
}

impl SettingsError {
    pub(crate) fn new(field: &str, cause: impl Display) -> Self {
        Self { file: None, field: Some(field.into()), cause: cause.to_string() }
    }

    /// A fault in the file that `field` names.
    pub(crate) fn of_file(field: &str, path: &Path, cause: impl Display) -> Self {
        Self::new(field, format_args!("{}: {cause}", path.display()))
    }
}

impl Display for SettingsError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(file) = &self.file {
            write!(formatter, "{}: ", file.display())?;
        }
        if let Some(field) = &self.field {
            write!(formatter, "{field}: ")?;
        }
        formatter.write_str(&self.cause)
    }
}

impl Settings {
    /// Reads a settings file. Its paths are relative to it.
    pub fn load(path: &Path) -> Result<Self, SettingsError> {
        let file = Some(path.to_owned());
        let unreadable = |cause| SettingsError { file: file.clone(), field: None, cause };
        let text =
            read_text_file(path, FILE_BYTES).map_err(|error| unreadable(error.to_string()))?;
        match Self::parse(&text, path.parent().unwrap_or(Path::new(""))) {
            Ok(settings) => Ok(Self { file, ..settings }),
            Err(error) => Err(SettingsError { file, ..error }),
        }
    }

    /// Reads settings from text, and opens no file. Paths are relative to `base_dir`.
    pub fn parse(text: &str, base_dir: impl AsRef<Path>) -> Result<Self, SettingsError> {
        let text = text.trim_start_matches('\u{feff}');
        // toml's own display quotes the line, which may hold a misplaced secret.
        let fault = |field: Option<String>, cause: &str, span: Option<Range<usize>>| {
            let before = span.and_then(|span| text.get(..span.start));
            let line = before.map(|it| format!(" (line {})", it.matches('\n').count() + 1));
            let cause = format!("{cause}{}", line.unwrap_or_default());
            SettingsError { file: None, field, cause }
        };
        let document =
            toml::from_str(text).map_err(|error| fault(None, error.message(), error.span()))?;
        let mut settings: Self = typed(&document)
            .map_err(|error| fault(error.field(), &error.cause, span_of(&error.path, text)))?;
        settings.check()?;
        settings.paths().for_each(|path| *path = base_dir.as_ref().join(&path));
        Ok(settings)
    }

    /// Checks the values, and reads the token, the certificates and the site catalog.
    pub fn verify(&self) -> Result<(), SettingsError> {
        self.verified_catalog().map(drop)
    }

    /// The built-in catalog, with the site's laid over it.
    pub fn load_catalog(&self) -> Result<Arc<Catalog>, SettingsError> {
        let Some(path) = &self.catalog else { return Ok(Catalog::builtin()) };
        let catalog = read_text("catalog", path).and_then(|text| {
            Catalog::with_site(&text).map_err(|it| SettingsError::of_file("catalog", path, it))
        });
        catalog.map_err(|error| self.locate(error))
    }

    pub(crate) fn verified_catalog(&self) -> Result<Arc<Catalog>, SettingsError> {
        let checked = self.check().and_then(|()| credentials::verify_credentials(&self.cloud));
        checked.map_err(|error| self.locate(error))?;
        self.catalog_for_policy()
    }

    /// The catalog, if it knows every name in `policy.disabled`.
    pub(crate) fn catalog_for_policy(&self) -> Result<Arc<Catalog>, SettingsError> {
        let catalog = self.load_catalog()?;
        check_disabled(&self.policy.disabled, &catalog)
            .map_err(|cause| self.locate(SettingsError::new("policy.disabled", cause)))?;
        Ok(catalog)
    }

    /// The same for as long as the cloud's `configure` holds: until the robot is provisioned anew,
    /// or gets another name, cloud, policy or site catalog.
    pub(crate) fn provisioning(&self, catalog: &Catalog) -> u64 {
        let PolicySettings { mode, disabled, .. } = &self.policy;
        let sites: Vec<_> = catalog.sites().collect();
        digest(&json!([self.generation, self.device_id, self.cloud.url, mode, disabled, sites]))
    }

    fn locate(&self, error: SettingsError) -> SettingsError {
        SettingsError { file: self.file.clone(), ..error }
    }

    fn check(&self) -> Result<(), SettingsError> {
        let Self { device_id, cloud, device, policy, .. } = self;
        let is_fit_for_a_header = device_id.bytes().all(|byte| byte.is_ascii_graphic());
        if !is_fit_for_a_header || !(1..=limits::ID_BYTES).contains(&device_id.len()) {
            let cause = format!("needs 1 to {} ASCII characters, no spaces", limits::ID_BYTES);
            return Err(SettingsError::new("device_id", cause));
        }
        if self.state_dir.as_os_str().is_empty() {
            return Err(SettingsError::new("state_dir", "is empty"));
        }
        cloud.check()?;
        const HOUR: u64 = 3_600_000;
        within("cloud.ping_interval_ms", cloud.ping_interval_ms, 10..=HOUR)?;
        within("cloud.resend_after_ms", cloud.resend_after_ms, 10..=24 * HOUR)?;
        within("cloud.turn_timeout_ms", cloud.turn_timeout_ms, 10..=HOUR)?;
        within("device.call_timeout_ms", device.call_timeout_ms, 10..=HOUR)?;
        within("device.status_poll_ms", device.status_poll_ms, 10..=24 * HOUR)?;
        within("policy.decision_timeout_ms", policy.decision_timeout_ms, 10..=limits::DURATION_MS)?;
        within("policy.resume_window_ms", policy.resume_window_ms, 10..=limits::DURATION_MS)
    }

    fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let socket = match &mut self.device.endpoint {
            Endpoint::Unix(path) => Some(path),
            _ => None,
        };
        let cloud = &mut self.cloud;
        let files = [
            &mut self.catalog,
            &mut cloud.token_file,
            &mut cloud.ca_file,
            &mut cloud.client_cert_file,
            &mut cloud.client_key_file,
        ];
        files.into_iter().flatten().chain(socket).chain([&mut self.state_dir])
    }
}

impl CloudSettings {
    fn check(&self) -> Result<(), SettingsError> {
        let is_secure = Address::parse(&self.url)?.is_secure;
        let (field, cause) = match (&self.client_cert_file, &self.client_key_file) {
            _ if is_secure && self.token_file.is_none() => ("token_file", "is needed with wss://"),
            _ if !is_secure && self.ca_file.is_some() => ("ca_file", "needs a wss:// URL"),
            (Some(_), _) if !is_secure => ("client_cert_file", "needs a wss:// URL"),
            (Some(_), None) => ("client_key_file", "is needed with client_cert_file"),
            (None, Some(_)) => ("client_cert_file", "is needed with client_key_file"),
            _ => return Ok(()),
        };
        Err(SettingsError::new(&format!("cloud.{field}"), cause))
    }
}

/// Where the file has the innermost key of this path.
fn span_of(path: &[Segment], text: &str) -> Option<Range<usize>> {
    let document = DeTable::parse(text).ok()?;
    let (mut table, mut span) = (Some(document.get_ref()), None);
    for segment in path {
        let (Segment::Key(name), Some(outer)) = (segment, table) else { break };
        let (key, value) = outer.get_key_value(name.as_str())?;
        (table, span) = (value.get_ref().as_table(), Some(key.span()));
    }
    span
}

fn within(field: &str, value: u64, range: RangeInclusive<u64>) -> Result<(), SettingsError> {
    if range.contains(&value) {
        return Ok(());
    }
    let (least, most) = range.into_inner();
    Err(SettingsError::new(field, format_args!("is {value}, and must be from {least} to {most}")))
}

/// The text of the file that `field` names, without a byte order mark.
fn read_text(field: &str, path: &Path) -> Result<String, SettingsError> {
    read_text_file(path, FILE_BYTES).map_err(|cause| SettingsError::of_file(field, path, cause))
}
