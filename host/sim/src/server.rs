//! The simulator in real time, behind the JSON Lines port.

use std::{
    collections::BTreeMap,
    fmt, io,
    net::SocketAddr,
    os::unix::fs::FileTypeExt,
    path::{Path, PathBuf},
    str::FromStr,
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, SystemTime},
};

use anyhow::{Context, bail, ensure};
use futures::StreamExt;
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
    net::{TcpListener, UnixListener, UnixStream},
    sync::{Notify, broadcast, mpsc},
    task::{JoinHandle, JoinSet},
    time::Instant,
};
use tokio_util::{
    codec::{FramedRead, LinesCodec},
    either::Either,
};

use crate::{Entry, Happening, Home, Simulator, Snapshot};

const MAX_LINE_BYTES: usize = 1 << 20;
/// A peer that falls this many lines behind is dropped.
const PEER_BACKLOG: usize = 65_536;
const JOURNAL_BACKLOG: usize = 16_384;

/// `unix:PATH` or `tcp:127.0.0.1:PORT`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    Unix(PathBuf),
    Tcp(SocketAddr),
}

impl FromStr for Address {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        const EXPECTED: &str = "expected unix:PATH or tcp:127.0.0.1:PORT";
        match text.split_once(':') {
            Some(("unix", path)) if !path.is_empty() => Ok(Self::Unix(path.into())),
            Some(("tcp", address)) => address.parse().map(Self::Tcp).context(EXPECTED),
            _ => bail!(EXPECTED),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unix(path) => write!(f, "unix:{}", path.display()),
            Self::Tcp(address) => write!(f, "tcp:{address}"),
        }
    }
}

/// A running simulator. Dropping it closes the socket and every connection.
pub struct Server {
    address: Address,
    hub: Arc<Hub>,
    task: JoinHandle<()>,
}

impl Server {
    /// The robot acts `speed` times as fast as a real one; its wall clock stays true.
    pub async fn start(address: &Address, home: Home, speed: f64) -> anyhow::Result<Self> {
        ensure!((0.01..=10_000.0).contains(&speed), "speed: must be 0.01 to 10000");
        let wall_ms = SystemTime::UNIX_EPOCH.elapsed()?.as_millis().try_into()?;
        let mut sim = Simulator::new(home, wall_ms)?;
        sim.clock.speed = speed;
        sim.disconnect();
        let (listener, address) =
            Listener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
        let hub = Arc::new(Hub {
            state: Mutex::new((sim, BTreeMap::new())),
            started: Instant::now(),
            speed,
            changed: Notify::new(),
            journal: broadcast::channel(JOURNAL_BACKLOG).0,
        });
        Ok(Self { address, task: tokio::spawn(serve(listener, hub.clone())), hub })
    }

    /// Where it listens, with the real port if 0 was asked for.
    pub fn address(&self) -> &Address {
        &self.address
    }

    pub fn inject(&self, happening: Happening) -> anyhow::Result<()> {
        let outcome = self.hub.with(None, |sim, _| sim.inject(happening));
        self.hub.changed.notify_one();
        outcome
    }

    pub fn snapshot(&self) -> Snapshot {
        self.hub.with(None, |sim, _| sim.snapshot())
    }

    /// What the robot does from now on.
    pub fn journal(&self) -> broadcast::Receiver<Entry> {
        self.hub.journal.subscribe()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
        if let Address::Unix(path) = &self.address {
            std::fs::remove_file(path).ok();
        }
    }
}

enum Listener {
    Unix(UnixListener),
    Tcp(TcpListener),
}

impl Listener {
    async fn bind(address: &Address) -> anyhow::Result<(Self, Address)> {
        match address {
            Address::Unix(path) => {
                if is_abandoned_socket(path).await {
                    std::fs::remove_file(path)?;
                }
                Ok((Self::Unix(UnixListener::bind(path)?), address.clone()))
            }
            Address::Tcp(address) => {
                ensure!(
                    address.ip().is_loopback(),
                    "the port has no login, so only loopback will do"
                );
                let listener = TcpListener::bind(address).await?;
                let address = Address::Tcp(listener.local_addr()?);
                Ok((Self::Tcp(listener), address))
            }
        }
    }

    async fn accept(&self) -> io::Result<impl AsyncRead + AsyncWrite + use<>> {
        match self {
            Self::Unix(listener) => Ok(Either::Left(listener.accept().await?.0)),
            Self::Tcp(listener) => {
                let (stream, _) = listener.accept().await?;
                stream.set_nodelay(true)?;
                Ok(Either::Right(stream))
            }
        }
    }
}

/// A killed simulator leaves its socket file behind.
async fn is_abandoned_socket(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.file_type().is_socket())
        && UnixStream::connect(path)
            .await
            .is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
}

type Peers = BTreeMap<u64, mpsc::Sender<String>>;

struct Hub {
    state: Mutex<(Simulator, Peers)>,
    started: Instant,
    speed: f64,
    changed: Notify,
    journal: broadcast::Sender<Entry>,
}

impl Hub {
    /// Brings the robot up to the present and acts on it. Replies go to `caller`, the rest to all.
    fn with<T>(&self, caller: Option<u64>, act: impl FnOnce(&mut Simulator, &mut Peers) -> T) -> T {
        let (sim, peers) = &mut *self.state.lock().unwrap_or_else(PoisonError::into_inner);
        sim.advance_to((self.started.elapsed().as_secs_f64() * 1000.0 * self.speed) as u64);
        let outcome = act(sim, peers);
        while let Some(output) = sim.poll_output() {
            let line = output.to_line() + "\n";
            peers.retain(|id, peer| {
                (output.is_reply() && caller != Some(*id)) || peer.try_send(line.clone()).is_ok()
            });
        }
        if !sim.is_connected() || peers.is_empty() {
            peers.clear();
            sim.disconnect();
        }
        for entry in sim.drain_journal() {
            self.journal.send(entry).ok();
        }
        outcome
    }
}

async fn serve(listener: Listener, hub: Arc<Hub>) {
    let mut connections = JoinSet::new();
    for peer in 0.. {
        let deadline = hub.with(None, |sim, _| sim.next_deadline());
        let wake = hub.started + Duration::from_secs_f64(deadline as f64 / 1000.0 / hub.speed);
        tokio::select! {
            accepted = listener.accept() => match accepted {
                Ok(stream) => _ = connections.spawn(converse(stream, peer, hub.clone())),
                // Out of file descriptors, most likely: trying again at once would spin.
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            },
            Some(_) = connections.join_next() => {}
            () = hub.changed.notified() => {}
            () = tokio::time::sleep_until(wake) => {}
        }
    }
}

async fn converse(stream: impl AsyncRead + AsyncWrite, peer: u64, hub: Arc<Hub>) {
    let (reader, mut writer) = tokio::io::split(stream);
    let (sender, mut outgoing) = mpsc::channel(PEER_BACKLOG);
    hub.with(None, |sim, peers| {
        peers.insert(peer, sender);
        sim.connect();
    });
    let read = async {
        let mut lines = FramedRead::new(reader, LinesCodec::new_with_max_length(MAX_LINE_BYTES));
        while let Some(Ok(line)) = lines.next().await {
            hub.with(Some(peer), |sim, peers| {
                // After a restart, calls that were still in the old connection are lost.
                if peers.contains_key(&peer) && !line.trim().is_empty() {
                    sim.handle_line(&line);
                }
            });
            hub.changed.notify_one();
        }
        hub.with(None, |_, peers| peers.remove(&peer));
    };
    let write = async move {
        let mut lines = Vec::new();
        while outgoing.recv_many(&mut lines, 256).await > 0
            && writer.write_all(lines.concat().as_bytes()).await.is_ok()
        {
            lines.clear();
        }
        writer.shutdown().await.ok();
    };
    tokio::join!(read, write);
}
