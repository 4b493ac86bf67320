//! The cloud's URL.

use std::fmt;
use std::net::IpAddr;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use tokio_tungstenite::tungstenite::http::Uri;

use super::SettingsError;

const NOT_IN_A_TARGET: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');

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
        let (scheme, rest) = url.trim().split_once("://").ok_or_else(malformed)?;
        let rest = rest.split('#').next().unwrap_or_default();
        let (authority, target) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        if !authority.is_ascii() {
            return Err(fault("its host must be in ASCII; write an international name as xn--…"));
        }
        let (scheme, authority) =
            (scheme.to_ascii_lowercase(), authority.strip_suffix(':').unwrap_or(authority));
        let target =
            utf8_percent_encode(target.strip_prefix('/').unwrap_or(target), NOT_IN_A_TARGET);
        let uri: Uri =
            format!("{scheme}://{authority}/{target}").parse().map_err(|_| malformed())?;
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

#[cfg(test)]
mod tests {
    #[test]
    fn each_valid_url_gives_a_valid_request() {
        let cases = [
            ("wss://host?site=1", "host:443", "/?site=1"),
            ("wss://host", "host:443", "/"),
            (" WSS://Host:/a/#part", "Host:443", "/a/"),
            ("wss://[::1]:8443/거 실?x=%20", "[::1]:8443", "/%EA%B1%B0%20%EC%8B%A4?x=%20"),
        ];
        for (url, peer, target) in cases {
            let address = super::Address::parse(url).unwrap();
            assert_eq!(
                (&*address.to_string(), address.uri.path_and_query().unwrap().as_str()),
                (peer, target)
            );
        }
    }
}
