//! What is wrong with a certificate, in plain words, and what to do about it.

use rustls::{AlertDescription, CertificateError};

const REISSUE_AS_VERSION_3: &str = "it is an X.509 version 1 certificate; issue it again with an \
    extension, such as `openssl x509 -req … -extfile <(echo extendedKeyUsage=clientAuth)`";

/// For a client certificate that cannot be used at all. `None` if the fault is not the certificate's.
pub fn own_certificate_fault(error: &rustls::Error) -> Option<String> {
    let rustls::Error::InvalidCertificate(fault) = error else { return None };
    Some(match cause_of(fault) {
        Some(webpki::Error::UnsupportedCertVersion) => REISSUE_AS_VERSION_3.to_owned(),
        _ => format!("it cannot be read as an X.509 version 3 certificate ({fault})"),
    })
}

/// For a handshake that failed.
pub fn handshake_fault(error: &rustls::Error) -> String {
    use AlertDescription::{
        BadCertificate, CertificateExpired, CertificateRequired, CertificateRevoked,
        CertificateUnknown, UnknownCA, UnsupportedCertificate,
    };
    let advice = match error {
        rustls::Error::InvalidCertificate(fault) => {
            return format!(
                "TLS: the server's certificate is refused: {}",
                server_certificate_fault(fault)
            );
        }
        rustls::Error::AlertReceived(CertificateRequired) => {
            "; the server wants a client certificate: set cloud.client_cert_file and cloud.client_key_file"
        }
        rustls::Error::AlertReceived(CertificateExpired) => {
            "; the server says that cloud.client_cert_file has expired: issue a new one"
        }
        rustls::Error::AlertReceived(
            BadCertificate
            | UnknownCA
            | CertificateUnknown
            | UnsupportedCertificate
            | CertificateRevoked,
        ) => {
            "; the server refuses cloud.client_cert_file: issue it from an authority that the server \
            trusts, with extendedKeyUsage=clientAuth"
        }
        _ => "",
    };
    format!("TLS: {error}{advice}")
}

fn server_certificate_fault(fault: &CertificateError) -> String {
    use CertificateError::{
        Expired, ExpiredContext, InvalidPurpose, InvalidPurposeContext, NotValidForName,
        NotValidForNameContext, NotValidYet, NotValidYetContext, UnknownIssuer,
    };
    let advice = match (fault, cause_of(fault)) {
        (_, Some(webpki::Error::CaUsedAsEndEntity)) => {
            return "it is an authority's certificate (CA:TRUE), as a self-signed one is by default; issue \
                it again with `-addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:HOST`"
                .to_owned();
        }
        (_, Some(webpki::Error::UnsupportedCertVersion)) => {
            return "it is an X.509 version 1 certificate; issue it again with subjectAltName=DNS:HOST".to_owned();
        }
        (NotValidYet | NotValidYetContext { .. }, _) => {
            "this device's clock is probably not set yet"
        }
        (Expired | ExpiredContext { .. }, _) => "renew it, or check this device's clock",
        (UnknownIssuer, _) => {
            "no trusted authority signed it; put its authority in cloud.ca_file, or have the server send its whole chain"
        }
        (NotValidForName | NotValidForNameContext { .. }, _) => {
            "issue it with the URL's host in subjectAltName; a common name does not count"
        }
        (InvalidPurpose | InvalidPurposeContext { .. }, _) => {
            "issue it with extendedKeyUsage=serverAuth"
        }
        _ => "issue it again with an RSA key of 2048 bits or more, or a P-256 key, and SHA-256",
    };
    format!("{fault}; {advice}")
}

fn cause_of(fault: &CertificateError) -> Option<&webpki::Error> {
    let CertificateError::Other(other) = fault else { return None };
    other.0.downcast_ref()
}
