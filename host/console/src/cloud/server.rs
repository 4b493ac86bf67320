//! The listening socket.

use std::net::{Ipv4Addr, SocketAddr};

use axum::serve::ListenerExt;
use tokio::net::{TcpListener, TcpSocket};
use tokio::task::JoinSet;

use super::{Cloud, link};
use crate::access::Access;

/// A whole fleet may dial at once.
const LISTEN_BACKLOG: u32 = 4096;

/// A cloud's listening socket. Dropping it closes the socket and every link.
pub struct Listening {
    address: SocketAddr,
    cloud: Cloud,
    _server: JoinSet<std::io::Result<()>>,
}

impl Listening {
    /// Accepts bridges at `ws://127.0.0.1:PORT/bridge`. Port 0 takes a free one.
    pub fn on_loopback(cloud: &Cloud, port: u16) -> std::io::Result<Self> {
        let listener = bind((Ipv4Addr::LOCALHOST, port).into())?;
        Self::serve(cloud, listener, &Access::Loopback, axum::Router::new())
    }

    /// Serves `/bridge` beside `others`.
    pub(crate) fn serve(
        cloud: &Cloud,
        listener: TcpListener,
        access: &Access,
        others: axum::Router,
    ) -> std::io::Result<Self> {
        let address = listener.local_addr()?;
        let routes = others.merge(access.guard(link::routes(cloud.clone())));
        let listener = listener.tap_io(|stream| _ = stream.set_nodelay(true));
        let mut server = JoinSet::new();
        server.spawn(axum::serve(listener, routes).into_future());
        Ok(Self { address, cloud: cloud.clone(), _server: server })
    }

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
        self.cloud.close_links();
    }
}

pub(crate) fn bind(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(LISTEN_BACKLOG)
}
