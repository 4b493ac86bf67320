//! The setting `device.endpoint`.

use std::fmt::{self, Display};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::str::FromStr;

use serde::Deserialize;

/// Where the TaskManager is.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum Endpoint {
    /// JSON Lines on a Unix socket.
    Unix(PathBuf),
    /// JSON Lines on a loopback port.
    Tcp(SocketAddr),
    /// Supplied by the embedding program, through `Handle::device_connected`.
    Binder,
}

impl FromStr for Endpoint {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once(':') {
            None if text == "binder" => Ok(Self::Binder),
            Some(("unix", path)) if !path.is_empty() => Ok(Self::Unix(path.into())),
            Some(("tcp", address)) => match address.parse::<SocketAddr>() {
                Ok(address) if address.ip().is_loopback() => Ok(Self::Tcp(address)),
                Ok(_) => Err("tcp is for loopback only, since this link has no encryption".into()),
                Err(_) => Err(format!("{text:?} is not of the form tcp:127.0.0.1:PORT")),
            },
            _ => Err(format!("{text:?} is none of unix:PATH, tcp:127.0.0.1:PORT and binder")),
        }
    }
}

impl TryFrom<String> for Endpoint {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl Display for Endpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unix(path) => write!(formatter, "unix:{}", path.display()),
            Self::Tcp(address) => write!(formatter, "tcp:{address}"),
            Self::Binder => formatter.write_str("binder"),
        }
    }
}
