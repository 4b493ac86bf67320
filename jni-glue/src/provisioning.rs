//! What Android asks of the settings, beyond what the core does.

use std::path::Path;

use a1_bridge::settings::AndroidSettings;
use a1_bridge::{Endpoint, Settings};

use crate::error::Error;

pub fn load(file: &Path, state_root: &Path) -> Result<Settings, Error> {
    let mut settings = Settings::load(file)?;
    // Apart, so that a workflow begun on a simulator never goes on with the real robot.
    let on_robot = matches!(settings.device.endpoint, Endpoint::Binder);
    settings.state_dir = state_root.join(if on_robot { "state" } else { "simulator-state" });
    // Each provisioning has a directory of its own, with a number in its name.
    let directory = file.parent().and_then(Path::file_name).unwrap_or_default();
    settings.generation = directory.to_string_lossy().into_owned();
    Ok(settings)
}

/// Checks all that a start needs. Gives the fields that Java's `AgentSettings` reads.
pub fn verify(file: &Path) -> Result<Vec<String>, Error> {
    let settings = Settings::load(file)?;
    require_own_files(&settings, file)?;
    settings.verify()?;
    let android = &settings.android;
    let names_service = android.agent_package.is_some()
        || android.agent_service.is_some()
        || android.agent_cert_sha256.is_some();
    let (place, service) = match settings.device.endpoint {
        Endpoint::Binder if android.in_process && names_service => {
            let cause =
                "binds no service, so take out agent_package, agent_service and agent_cert_sha256";
            return Err(Error::UnfitForAndroid { field: "android.in_process", cause });
        }
        Endpoint::Binder if android.in_process => ("IN_PROCESS", Default::default()),
        Endpoint::Binder => ("SERVICE", service(android)?),
        _ => ("SOCKET", Default::default()),
    };
    Ok([android.stay_awake.to_string(), place.to_owned()].into_iter().chain(service).collect())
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

/// Its package, its class, and its signer's digest, which is empty for the platform's signature.
fn service(android: &AndroidSettings) -> Result<[String; 3], Error> {
    let package = java_name("android.agent_package", android.agent_package.as_deref())?;
    let class = java_name("android.agent_service", android.agent_service.as_deref())?;
    // A manifest's shorthand for a class in its own package.
    let class = if class.starts_with('.') { [package, class].concat() } else { class.into() };
    let signer = android.agent_cert_sha256.as_deref().map(digest).transpose()?;
    Ok([package.to_owned(), class, signer.unwrap_or_default()])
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
