//! What Android asks of the settings, beyond what the core does.

use std::path::Path;

use a1_bridge::{Endpoint, Settings};

use crate::error::Error;

/// The service to bind, and who must have signed it.
pub struct Agent {
    pub package: String,
    pub service: String,
    /// 64 hex digits, or empty for the platform's signature.
    pub cert_sha256: String,
}

pub fn load(file: &Path, state_root: &Path) -> Result<Settings, Error> {
    let mut settings = Settings::load(file)?;
    // Apart, so that a workflow begun on a simulator never goes on with the real robot.
    let on_robot = matches!(settings.device.endpoint, Endpoint::Binder);
    settings.state_dir = state_root.join(if on_robot { "state" } else { "simulator-state" });
    Ok(settings)
}

/// Checks all that a start needs. `None` if the TaskManager is behind a socket.
pub fn verify(file: &Path) -> Result<Option<Agent>, Error> {
    let settings = Settings::load(file)?;
    require_own_files(&settings, file)?;
    settings.verify()?;
    matches!(settings.device.endpoint, Endpoint::Binder).then(|| agent(&settings)).transpose()
}

/// A file anywhere else might be another app's to read or to write.
fn require_own_files(settings: &Settings, file: &Path) -> Result<(), Error> {
    let cloud = &settings.cloud;
    let named = [
        ("catalog", settings.catalog.as_ref()),
        ("cloud.token_file", cloud.token_file.as_ref()),
        ("cloud.ca_file", cloud.ca_file.as_ref()),
        ("cloud.client_cert_file", cloud.client_cert_file.as_ref()),
        ("cloud.client_key_file", cloud.client_key_file.as_ref()),
    ];
    match named.into_iter().find(|(_, path)| path.is_some_and(|p| p.parent() != file.parent())) {
        Some((field, _)) => Err(Error::UnfitForAndroid {
            field,
            cause: "must be the bare name of a file that is provisioned with the settings",
        }),
        None => Ok(()),
    }
}

fn agent(settings: &Settings) -> Result<Agent, Error> {
    let android = &settings.android;
    let package = java_name("android.agent_package", android.agent_package.as_deref())?;
    let service = java_name("android.agent_service", android.agent_service.as_deref())?;
    Ok(Agent {
        package: package.to_owned(),
        // A manifest's shorthand for a class in its own package.
        service: if service.starts_with('.') {
            [package, service].concat()
        } else {
            service.into()
        },
        cert_sha256: android
            .agent_cert_sha256
            .as_deref()
            .map(digest)
            .transpose()?
            .unwrap_or_default(),
    })
}

fn java_name<'a>(field: &'static str, name: Option<&'a str>) -> Result<&'a str, Error> {
    let unfit = |cause| Error::UnfitForAndroid { field, cause };
    let name = name.ok_or(unfit("is needed when device.endpoint is \"binder\""))?;
    let allowed = |c: char| c.is_ascii_alphanumeric() || "._$".contains(c);
    (name.contains('.') && name.chars().all(allowed))
        .then_some(name)
        .ok_or(unfit("must be a dotted Java name"))
}

/// Takes a digest as apksigner prints it, or with keytool's colons.
fn digest(text: &str) -> Result<String, Error> {
    let hex = text.replace(':', "");
    (hex.len() == 64 && hex.chars().all(|c| c.is_ascii_hexdigit())).then_some(hex).ok_or(
        Error::UnfitForAndroid {
            field: "android.agent_cert_sha256",
            cause: "must be 64 hex digits",
        },
    )
}
