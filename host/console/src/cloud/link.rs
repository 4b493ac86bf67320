//! One bridge's WebSocket.

use std::time::Duration;

use a1_bridge::contract::{CloudMessage, limits};
use a1_cloud::Incoming;
use axum::extract::State;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::{Cloud, Heard, Link};
use crate::now_ms;

const REPEAT_COMMANDS_EVERY: Duration = Duration::from_secs(1);
const OUTGOING_BACKLOG: usize = 4096;

pub(super) fn routes(cloud: Cloud) -> axum::Router {
    axum::Router::new().route("/bridge", get(accept)).with_state(cloud)
}

async fn accept(
    State(cloud): State<Cloud>,
    headers: HeaderMap,
    upgrade: WebSocketUpgrade,
) -> Response {
    let device_id = headers.get("x-device-id").and_then(|id| str::from_utf8(id.as_bytes()).ok());
    let Some(device_id) = device_id.filter(|id| (1..=limits::ID_BYTES).contains(&id.len())) else {
        return (StatusCode::BAD_REQUEST, "X-Device-Id: is missing or too long").into_response();
    };
    let refused_until = cloud.lock().devices.get(device_id).and_then(|it| it.refused_until);
    if refused_until.is_some_and(|until| Instant::now() < until) {
        return StatusCode::SERVICE_UNAVAILABLE.into_response();
    }
    let device_id = device_id.to_owned();
    upgrade
        // API Gateway's limits, so that what works here works there.
        .max_frame_size(limits::FRAME_BYTES)
        .max_message_size(limits::MESSAGE_BYTES)
        .read_buffer_size(4096)
        .on_upgrade(async move |socket| converse(&cloud, &device_id, socket).await)
}

async fn converse(cloud: &Cloud, device_id: &str, mut socket: WebSocket) {
    let (link_id, mut outgoing) = cloud.open_link(device_id);
    let mut repeat = tokio::time::interval(REPEAT_COMMANDS_EVERY);
    repeat.reset();
    loop {
        tokio::select! {
            // Acknowledgements leave before more events are read.
            biased;
            message = outgoing.recv() => {
                let Some(Ok(text)) = message.as_ref().map(serde_json::to_string) else { break };
                if socket.send(Message::text(text)).await.is_err() {
                    break;
                }
            }
            _ = repeat.tick() => cloud.update(device_id, |robot| robot.send_due(now_ms())),
            frame = socket.recv() => match frame {
                Some(Ok(Message::Text(text))) => cloud.hear(device_id, &text),
                Some(Ok(_)) => {}
                Some(Err(_)) | None => break,
            },
        }
    }
    let mut shared = cloud.lock();
    if let Some(device) = shared.devices.get_mut(device_id)
        && device.link.as_ref().is_some_and(|link| link.id == link_id)
    {
        device.close_link();
    }
}

impl Cloud {
    /// A robot's newest connection replaces any other.
    fn open_link(&self, device_id: &str) -> (u64, mpsc::Receiver<CloudMessage>) {
        let (outgoing, receiver) = mpsc::channel(OUTGOING_BACKLOG);
        let mut shared = self.lock();
        shared.links_opened += 1;
        let id = shared.links_opened;
        let device = shared.devices.entry(device_id.to_owned()).or_default();
        device.close_link();
        device.link = Some(Link { id, outgoing });
        (id, receiver)
    }

    fn hear(&self, device_id: &str, text: &str) {
        let message = match Incoming::parse(text) {
            Ok(message) => message,
            Err(error) => return log::warn!("{device_id:?} sent an unreadable message: {error}"),
        };
        if self.update(device_id, |robot| robot.hear(&message, now_ms()))
            && let Incoming::Known(message) = message
        {
            let heard = Heard { device_id: device_id.to_owned(), message };
            self.lock().subscribers.retain(|subscriber| subscriber.send(heard.clone()).is_ok());
        }
    }
}
