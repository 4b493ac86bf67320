//! From settings to an open WebSocket, with a deadline on each stage.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use rustls::pki_types::ServerName;
use tokio::net::{TcpSocket, TcpStream, lookup_host};
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::http::header::{AUTHORIZATION, DATE, RETRY_AFTER, USER_AGENT};
use tokio_tungstenite::tungstenite::http::{HeaderValue, StatusCode};
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::{WebSocketStream, client_async_with_config, tungstenite};

use crate::files::FileJob;
use crate::settings::{Address, CloudSettings, SettingsError, credentials, tls_advice};
use crate::transport::Transport;

/// A message up to this size is read, so that it can be refused without losing the link.
pub const READ_CAP_BYTES: usize = 1024 * 1024;
const LOOKUP_DEADLINE: Duration = Duration::from_secs(15);
const CONNECT_DEADLINE: Duration = Duration::from_secs(5);
const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(10);
/// What the kernel may hold unsent, so that a receipt never queues behind seconds of events.
const UNSENT_BYTES: u32 = 4 * 1024;
const AGENT_NAME: &str = concat!("a1-bridge/", env!("CARGO_PKG_VERSION"));
const LONGEST_RETRY_AFTER_S: u64 = 300;

pub type Socket = WebSocketStream<Box<dyn Transport>>;

pub struct Attempt {
    pub outcome: Result<Dialled, DialError>,
    pub tried: Tried,
}

#[derive(Default)]
pub struct Tried {
    /// In order. If the attempt worked, it was with the last.
    pub addresses: Vec<SocketAddr>,
    /// The cloud's machine answered, so a failure may be due to the token.
    pub has_reached: bool,
}

pub struct Dialled {
    pub socket: Socket,
    /// The handshake's `Date`, since 1970.
    pub cloud_time_ms: Option<u64>,
}

/// Why there is no connection, in words that are safe to log.
pub struct DialError {
    pub cause: String,
    /// The least that the server asked us to wait.
    pub retry_after_ms: u64,
}

impl From<String> for DialError {
    fn from(cause: String) -> Self {
        Self { cause, retry_after_ms: 0 }
    }
}

impl From<SettingsError> for DialError {
    fn from(error: SettingsError) -> Self {
        error.to_string().into()
    }
}

/// `failed` has the addresses that have failed, oldest first. They are tried last.
pub async fn dial(
    settings: CloudSettings,
    device_id: String,
    token: Option<String>,
    failed: Vec<SocketAddr>,
) -> Attempt {
    let mut tried = Tried::default();
    let outcome = open(settings, device_id, token, &failed, &mut tried).await;
    Attempt { outcome, tried }
}

async fn open(
    settings: CloudSettings,
    device_id: String,
    token: Option<String>,
    failed: &[SocketAddr],
    tried: &mut Tried,
) -> Result<Dialled, DialError> {
    let address = Address::parse(&settings.url)?;
    let mut request = (&address.uri).into_client_request().map_err(explain)?;
    let device_id = HeaderValue::try_from(device_id).map_err(|error| error.to_string())?;
    request.headers_mut().insert("X-Device-Id", device_id);
    request.headers_mut().insert(USER_AGENT, HeaderValue::from_static(AGENT_NAME));
    if let Some(token) = token {
        let header = HeaderValue::try_from(format!("Bearer {token}"));
        let mut header = header.map_err(|error| error.to_string())?;
        header.set_sensitive(true);
        request.headers_mut().insert(AUTHORIZATION, header);
    }
    let tls = if address.is_secure {
        // Parsing the system's roots would hold up a stop.
        let config = FileJob::start(move || credentials::tls_config(&settings));
        Some(TlsConnector::from(Arc::new(config.await?)))
    } else {
        None
    };
    let tcp = connect(&address, failed, &mut tried.addresses)
        .await
        .map_err(|it| format!("cannot reach {address}: {it}"))?;
    tried.has_reached = true;
    let handshake = async {
        let transport: Box<dyn Transport> = match tls {
            Some(tls) => {
                let name = ServerName::try_from(address.host.clone());
                let name = name.map_err(|error| SettingsError::new("cloud.url", error))?;
                Box::new(tls.connect(name, tcp).await.map_err(|error| explain(error.into()))?)
            }
            None => Box::new(tcp),
        };
        let opened = client_async_with_config(request, transport, Some(socket_config())).await;
        let (socket, response) = opened.map_err(explain)?;
        Ok(Dialled { socket, cloud_time_ms: response.headers().get(DATE).and_then(read_date) })
    };
    let stalled = |_| format!("{address} did not finish the handshake in {HANDSHAKE_DEADLINE:?}");
    timeout(HANDSHAKE_DEADLINE, handshake).await.map_err(stalled)?
}

fn read_date(header: &HeaderValue) -> Option<u64> {
    let date = httpdate::parse_http_date(header.to_str().ok()?).ok()?;
    date.duration_since(UNIX_EPOCH).ok()?.as_millis().try_into().ok()
}

fn socket_config() -> WebSocketConfig {
    WebSocketConfig::default()
        .read_buffer_size(4096)
        .write_buffer_size(4096)
        // Pongs gather here if the cloud pings and does not read.
        .max_write_buffer_size(256 * 1024)
        .max_message_size(Some(READ_CAP_BYTES))
        .max_frame_size(Some(READ_CAP_BYTES))
}

/// Tries each of the host's addresses in turn, so that a dead IPv6 route costs one deadline.
async fn connect(
    address: &Address,
    failed: &[SocketAddr],
    tried: &mut Vec<SocketAddr>,
) -> io::Result<TcpStream> {
    let found = timeout(LOOKUP_DEADLINE, lookup_host((address.host.as_str(), address.port)));
    let usable = found.await??.filter(|it| address.is_secure || it.ip().is_loopback());
    let mut outcome = Err(io::Error::other("the name has no usable address"));
    for candidate in in_order(usable.collect(), failed) {
        tried.push(candidate);
        outcome = connect_to(candidate).await;
        if outcome.is_ok() {
            break;
        }
    }
    outcome
}

fn in_order(found: Vec<SocketAddr>, failed: &[SocketAddr]) -> Vec<SocketAddr> {
    let sound = found.iter().filter(|address| !failed.contains(address));
    sound.chain(failed.iter().filter(|address| found.contains(address))).copied().collect()
}

async fn connect_to(address: SocketAddr) -> io::Result<TcpStream> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket2::SockRef::from(&socket).set_tcp_notsent_lowat(UNSENT_BYTES)?;
    socket.set_nodelay(true)?;
    timeout(CONNECT_DEADLINE, socket.connect(address)).await?
}

/// Leaves out a refusal's body and headers, which may echo the token.
pub fn explain(error: tungstenite::Error) -> DialError {
    match error {
        tungstenite::Error::Http(response) => {
            let advice = match response.status() {
                StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => "; check the token",
                _ => "",
            };
            let retry_after = response.headers().get(RETRY_AFTER);
            let seconds = retry_after.and_then(|it| it.to_str().ok()?.parse::<u64>().ok());
            DialError {
                cause: format!("the cloud answered HTTP {}{advice}", response.status()),
                retry_after_ms: seconds.unwrap_or(0).min(LONGEST_RETRY_AFTER_S) * 1000,
            }
        }
        tungstenite::Error::Io(error) => match error.get_ref().and_then(|it| it.downcast_ref()) {
            Some(error) => tls_advice::handshake_fault(error).into(),
            None => error.to_string().into(),
        },
        other => other.to_string().into(),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_address_that_failed_last_is_tried_last() {
        let [a, b, c, gone] = [1, 2, 3, 4].map(|host| ([127, 0, 0, host], 443).into());
        assert_eq!(super::in_order(vec![a, b, c], &[b, gone, a]), [c, b, a]);
    }
}
