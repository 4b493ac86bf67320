//! The cloud's URL.

use std::fmt;
use std::net::IpAddr;

use tokio_tungstenite::tungstenite::http::Uri;

use super::SettingsError;

/// Displays as host and port only, since a URL's path or query may hold a key.
pub struct Address {
    pub uri: Uri,
    pub host: String,
    pub port: u16,
    pub is_secure: bool,
}

impl Address {
    pub fn parse(url: &str) -> Result<Self, SettingsError> {
        let fault = |cause| SettingsError::new("cloud.url", cause);
        let malformed = || fault("needs the form wss://HOST[:PORT]/PATH");
        let uri: Uri = url.parse().map_err(|_| malformed())?;
        let (is_secure, usual_port) = match uri.scheme_str() {
            Some("wss") => (true, 443),
            Some("ws") => (false, 80),
            _ => return Err(malformed()),
        };
        let authority = uri.authority().filter(|it| !it.host().is_empty()).ok_or_else(malformed)?;
        if authority.as_str().contains('@') {
            return Err(fault("must not hold a user or password; use token_file"));
        }
        let port = match authority.port_u16() {
            Some(port @ 1..) => port,
            None if authority.as_str() == authority.host() => usual_port,
            _ => return Err(fault("its port must be from 1 to 65535")),
        };
        let host = authority.host().trim_matches(['[', ']']).to_ascii_lowercase();
        let is_loopback =
            host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        if !is_secure && !is_loopback {
            return Err(fault(
                "ws:// is for loopback only, since it has no encryption; use wss://",
            ));
        }
        Ok(Self { uri, host, port, is_secure })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.uri.host().unwrap_or_default(), self.port)
    }
}
