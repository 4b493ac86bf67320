//! The token and the certificates, read from their files for each connection.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};

use super::{CloudSettings, SettingsError, read_text, tls_advice};

/// The first of these that holds a certificate is used: Android's, then the usual Linux bundles.
const SYSTEM_ROOTS: [&str; 5] = [
    "/apex/com.android.conscrypt/cacerts",
    "/system/etc/security/cacerts",
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/cert.pem",
];

/// Reads every file that the settings name.
pub fn verify_credentials(settings: &CloudSettings) -> Result<(), SettingsError> {
    token(settings)?;
    if settings.ca_file.is_some() || settings.client_cert_file.is_some() {
        let roots = settings.ca_file.as_deref().map(own_roots).transpose()?;
        tls_config_with(roots.unwrap_or_else(RootCertStore::empty), settings)?;
    }
    Ok(())
}

/// The provisioned bearer token.
pub fn token(settings: &CloudSettings) -> Result<Option<String>, SettingsError> {
    const FIELD: &str = "cloud.token_file";
    let Some(path) = &settings.token_file else { return Ok(None) };
    let fault = |cause| Err(SettingsError::of_file(FIELD, path, cause));
    match read_text(FIELD, path)?.trim() {
        "" => fault("is empty"),
        token if is_token(token) => Ok(Some(token.to_owned())),
        _ => fault("must hold the token alone, in ASCII"),
    }
}

/// Whether it can stand in a header as one word.
pub fn is_token(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic())
}

pub fn tls_config(settings: &CloudSettings) -> Result<ClientConfig, SettingsError> {
    let roots = match &settings.ca_file {
        Some(path) => own_roots(path)?,
        None => system_roots(&SYSTEM_ROOTS.map(Path::new), &disabled_roots_directory())
            .ok_or_else(|| {
                SettingsError::new(
                    "cloud.ca_file",
                    "is needed, as the system has no root certificates",
                )
            })?,
    };
    tls_config_with(roots, settings)
}

fn tls_config_with(
    roots: RootCertStore,
    settings: &CloudSettings,
) -> Result<ClientConfig, SettingsError> {
    const CHAIN: &str = "cloud.client_cert_file";
    const KEY: &str = "cloud.client_key_file";
    // Left to choose, rustls panics if another crate in the program enables a second provider.
    // ring has no post-quantum key exchange, but it is the provider that builds without the NDK.
    #[allow(deprecated)]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|error| SettingsError::new("cloud.url", error))?
        .with_root_certificates(roots);
    let (Some(chain_path), Some(key_path)) =
        (&settings.client_cert_file, &settings.client_key_file)
    else {
        return Ok(builder.with_no_client_auth());
    };
    let chain = certificates(CHAIN, chain_path)?;
    // The parser's own error may quote a line of the key.
    let key = PrivateKeyDer::from_pem_slice(read_text(KEY, key_path)?.as_bytes())
        .map_err(|_| SettingsError::of_file(KEY, key_path, "holds no unencrypted PEM key"))?;
    builder.with_client_auth_cert(chain, key).map_err(|error| match tls_advice::own_certificate_fault(&error) {
        Some(fault) => SettingsError::of_file(CHAIN, chain_path, fault),
        None if matches!(error, rustls::Error::InconsistentKeys(_)) => {
            SettingsError::of_file(KEY, key_path, "does not fit the certificate; give the key that it was issued for")
        }
        None => SettingsError::of_file(KEY, key_path, "is of a kind that cannot be used; issue one of RSA with 2048 bits or more, P-256, P-384 or Ed25519"),
    })
}

fn certificates(field: &str, path: &Path) -> Result<Vec<CertificateDer<'static>>, SettingsError> {
    let text = read_text(field, path)?;
    let found = CertificateDer::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>();
    let found = found.ok().filter(|it| !it.is_empty());
    found.ok_or_else(|| SettingsError::of_file(field, path, "holds no valid PEM certificate"))
}

fn own_roots(path: &Path) -> Result<RootCertStore, SettingsError> {
    const FIELD: &str = "cloud.ca_file";
    let mut roots = RootCertStore::empty();
    for certificate in certificates(FIELD, path)? {
        roots.add(certificate).map_err(|error| SettingsError::of_file(FIELD, path, error))?;
    }
    Ok(roots)
}

/// Android marks a root as disabled with a file of the same name here, for each of its users.
fn disabled_roots_directory() -> PathBuf {
    const UIDS_PER_USER: u32 = 100_000;
    format!(
        "/data/misc/user/{}/cacerts-removed",
        rustix::process::getuid().as_raw() / UIDS_PER_USER
    )
    .into()
}

/// Each place is a bundle, or a directory with a file for each root.
fn system_roots(places: &[&Path], disabled: &Path) -> Option<RootCertStore> {
    places.iter().find_map(|place| {
        let files = match fs::read_dir(place) {
            Ok(entries) => {
                let enabled =
                    entries.flatten().filter(|entry| !disabled.join(entry.file_name()).exists());
                enabled.map(|entry| entry.path()).collect()
            }
            Err(_) => vec![place.to_path_buf()],
        };
        let mut roots = RootCertStore::empty();
        for pem in files.iter().flat_map(fs::read) {
            roots.add_parsable_certificates(CertificateDer::pem_slice_iter(&pem).flatten());
        }
        (!roots.is_empty()).then_some(roots)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_empty_android_directory_gives_way_to_the_next() {
        let [apex, system, disabled] = [(); 3].map(|()| tempfile::tempdir().unwrap());
        // Android's files carry a readable dump after the PEM.
        let root =
            format!("{}Certificate:\n    Data:\n", include_str!("../../tests/data/root.pem"));
        fs::write(system.path().join("01419da9.0"), root).unwrap();
        fs::write(system.path().join("junk"), [0xff; 9]).unwrap();
        assert!(system_roots(&[apex.path()], disabled.path()).is_none());
        assert_eq!(system_roots(&[apex.path(), system.path()], disabled.path()).unwrap().len(), 1);
    }

    #[test]
    fn a_root_that_the_user_disabled_is_not_trusted() {
        let [system, disabled] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        fs::write(system.path().join("01419da9.0"), include_str!("../../tests/data/root.pem"))
            .unwrap();
        fs::write(disabled.path().join("77777777.0"), "another").unwrap();
        assert!(system_roots(&[system.path()], disabled.path()).is_some());
        fs::write(disabled.path().join("01419da9.0"), "").unwrap();
        assert!(system_roots(&[system.path()], disabled.path()).is_none());
    }
}
