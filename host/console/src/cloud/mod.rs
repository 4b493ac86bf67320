//! The development cloud: `a1_cloud`'s goals behind a WebSocket server, with the record in memory.

mod link;
mod robot;

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use a1_bridge::contract::{CloudMessage, Upstream};
use axum::serve::ListenerExt;
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::Instant;

pub use a1_cloud::{Decision, Goal, GoalState, GoalView, Intent, StepView};
pub use robot::{Entry, Record, Robot};

use crate::access::Access;
use crate::now_ms;

/// A whole fleet may dial at once.
const LISTEN_BACKLOG: u32 = 4096;

/// A message from a bridge.
#[derive(Clone, Debug)]
pub struct Heard {
    pub device_id: String,
    pub message: Upstream,
}

/// The cloud that bridges connect to. Clones share it.
#[derive(Clone, Default)]
pub struct Cloud(Arc<Mutex<Shared>>);

#[derive(Default)]
struct Shared {
    devices: BTreeMap<String, Device>,
    subscribers: Vec<mpsc::UnboundedSender<Heard>>,
    links_opened: u64,
}

#[derive(Default)]
struct Device {
    robot: Robot,
    link: Option<Link>,
    refused_until: Option<Instant>,
}

/// Dropping it ends the connection.
struct Link {
    id: u64,
    outgoing: mpsc::Sender<CloudMessage>,
}

impl Device {
    fn close_link(&mut self) {
        if self.link.take().is_some() {
            self.robot.disconnected(now_ms());
        }
    }

    /// Sends what the robot's record has ready. A bridge that does not read loses its link.
    fn flush(&mut self) {
        let ready = self.robot.take_outgoing();
        let Some(link) = &self.link else { return };
        if !ready.into_iter().all(|message| link.outgoing.try_send(message).is_ok()) {
            self.close_link();
        }
    }
}

/// A cloud's listening socket. Dropping it closes the socket and every link.
pub struct Listening {
    address: SocketAddr,
    cloud: Cloud,
    _server: JoinSet<std::io::Result<()>>,
}

impl Listening {
    /// With the real port, if 0 was asked for.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// What a bridge's `cloud.url` should be.
    pub fn bridge_url(&self) -> String {
        format!("ws://{}/bridge", self.address)
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        self.cloud.lock().devices.values_mut().for_each(Device::close_link);
    }
}

impl Cloud {
    /// Accepts bridges at `ws://127.0.0.1:PORT/bridge`. Port 0 takes a free one.
    pub async fn listen(&self, port: u16) -> std::io::Result<Listening> {
        let listener = bind((Ipv4Addr::LOCALHOST, port).into())?;
        self.serve(listener, &Access::Loopback, axum::Router::new())
    }

    /// Serves `/bridge` beside `others`.
    pub(crate) fn serve(
        &self,
        listener: TcpListener,
        access: &Access,
        others: axum::Router,
    ) -> std::io::Result<Listening> {
        let address = listener.local_addr()?;
        let routes = others.merge(access.guard(link::routes(self.clone())));
        let listener = listener.tap_io(|stream| _ = stream.set_nodelay(true));
        let mut server = JoinSet::new();
        server.spawn(axum::serve(listener, routes).into_future());
        Ok(Listening { address, cloud: self.clone(), _server: server })
    }

    /// Everything that bridges send from now on, less repeats. The cloud acknowledges by itself.
    pub fn subscribe(&self) -> mpsc::UnboundedReceiver<Heard> {
        let (sender, receiver) = mpsc::unbounded_channel();
        self.lock().subscribers.push(sender);
        receiver
    }

    /// See [`Robot::send`]. The robot need not have connected yet.
    pub fn send(&self, device_id: &str, message: CloudMessage) {
        self.update(device_id, |robot| robot.send(message, Intent::default(), now_ms()));
    }

    /// Reads a robot's record, if it has one.
    pub fn read<T>(&self, device_id: &str, read: impl FnOnce(&Robot) -> T) -> Option<T> {
        self.lock().devices.get(device_id).map(|device| read(&device.robot))
    }

    /// Reads every robot's record, in the order of their ids.
    pub fn read_all<T>(&self, mut read: impl FnMut(&str, &Robot) -> T) -> Vec<T> {
        self.lock().devices.iter().map(|(id, device)| read(id, &device.robot)).collect()
    }

    /// Changes a robot's record, and sends what that makes ready.
    pub fn update<T>(&self, device_id: &str, change: impl FnOnce(&mut Robot) -> T) -> T {
        let mut shared = self.lock();
        let device = shared.devices.entry(device_id.to_owned()).or_default();
        let outcome = change(&mut device.robot);
        device.flush();
        outcome
    }

    /// Cuts a robot's link, and turns it away for a while.
    pub fn drop_link(&self, device_id: &str, outage: Duration) {
        if let Some(device) = self.lock().devices.get_mut(device_id) {
            device.refused_until = Some(Instant::now() + outage);
            device.close_link();
        }
    }

    fn lock(&self) -> MutexGuard<'_, Shared> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) fn bind(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(LISTEN_BACKLOG)
}
