//! One bridge's WebSocket.

use std::time::Duration;

use a1_bridge::contract::{CloudMessage, check_id, limits};
use axum::body::Bytes;
use axum::extract::State;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, MissedTickBehavior, interval, timeout};

use super::Cloud;
use crate::record::Note;

const REPEAT_COMMANDS_EVERY: Duration = Duration::from_secs(1);
const PING_AFTER: Duration = Duration::from_secs(5);
const OFFLINE_AFTER: Duration = Duration::from_secs(15);
/// How long a link has to prove that it lives, when another bridge gives its id.
const CHALLENGE: Duration = Duration::from_secs(3);
const OUTGOING_BACKLOG: usize = 4096;

/// Dropping it ends the connection.
pub(super) struct Link {
    outgoing: mpsc::Sender<Message>,
    /// When the bridge was last heard.
    heard: watch::Receiver<Instant>,
}

impl Link {
    /// False if the bridge does not read.
    pub fn send(&self, message: &CloudMessage) -> bool {
        serde_json::to_string(message).is_ok_and(|text| self.outgoing.try_send(text.into()).is_ok())
    }
}

pub(super) fn routes(cloud: Cloud) -> axum::Router {
    axum::Router::new().route("/bridge", get(accept)).with_state(cloud)
}

async fn accept(
    State(cloud): State<Cloud>,
    headers: HeaderMap,
    upgrade: WebSocketUpgrade,
) -> Response {
    let id = headers.get("x-device-id").and_then(|id| str::from_utf8(id.as_bytes()).ok());
    let Some(id) = id.filter(|id| check_id("", Some(id)).is_ok()).map(str::to_owned) else {
        return (StatusCode::BAD_REQUEST, "X-Device-Id: is missing or too long").into_response();
    };
    let refused_until = cloud.lock().devices.get(&id).and_then(|it| it.refused_until);
    if refused_until.is_some_and(|until| Instant::now() < until) {
        return StatusCode::SERVICE_UNAVAILABLE.into_response();
    }
    // If the two took turns, a plan for one robot would move the other.
    if answers_a_ping(&cloud, &id).await {
        cloud.lock().exchange_or_warn(&id, |it| match it.robot.namesake_at_ms.replace(it.now_ms) {
            None => it.note(Note::Namesake),
            Some(_) => Ok(()),
        });
        return (StatusCode::CONFLICT, "X-Device-Id: another bridge has this id").into_response();
    }
    upgrade
        // API Gateway's limits, so that what works here works there.
        .max_frame_size(limits::FRAME_BYTES)
        .max_message_size(limits::MESSAGE_BYTES)
        .read_buffer_size(4096)
        .on_upgrade(async move |socket| converse(&cloud, &id, socket).await)
}

/// False if the robot has no link, or one that it has left without closing.
async fn answers_a_ping(cloud: &Cloud, id: &str) -> bool {
    let mut heard = {
        let shared = cloud.lock();
        let Some(link) = shared.devices.get(id).and_then(|it| it.link.as_ref()) else {
            return false;
        };
        link.outgoing.try_send(Message::Ping(Bytes::new())).ok();
        link.heard.clone()
    };
    heard.mark_unchanged();
    matches!(timeout(CHALLENGE, heard.changed()).await, Ok(Ok(())))
}

async fn converse(cloud: &Cloud, id: &str, mut socket: WebSocket) {
    let (sender, mut outgoing) = mpsc::channel(OUTGOING_BACKLOG);
    let heard = watch::Sender::new(Instant::now());
    {
        let mut shared = cloud.lock();
        shared.close_link(id);
        let link = Link { outgoing: sender, heard: heard.subscribe() };
        shared.devices.entry(id.to_owned()).or_default().link = Some(link);
    }
    let (mut repeat, mut ping) = (interval(REPEAT_COMMANDS_EVERY), interval(PING_AFTER));
    for timer in [&mut repeat, &mut ping] {
        timer.set_missed_tick_behavior(MissedTickBehavior::Delay);
        timer.reset();
    }
    loop {
        let message = tokio::select! {
            // Acknowledgements leave before more events are read.
            biased;
            message = outgoing.recv() => match message {
                Some(message) => message,
                None => break,
            },
            _ = repeat.tick() => {
                cloud.lock().exchange_or_warn(id, |it| it.send_due());
                continue;
            }
            frame = socket.recv() => {
                match frame {
                    Some(Ok(Message::Text(text))) => cloud.hear(id, &text),
                    Some(Ok(Message::Close(_)) | Err(_)) | None => break,
                    Some(Ok(_)) => {}
                }
                heard.send_replace(Instant::now());
                ping.reset();
                continue;
            }
            _ = ping.tick() => match heard.borrow().elapsed() < OFFLINE_AFTER {
                true => Message::Ping(Bytes::new()),
                false => break,
            },
        };
        if !matches!(timeout(OFFLINE_AFTER, socket.send(message)).await, Ok(Ok(()))) {
            break;
        }
    }
    // A link that was replaced has been closed already.
    let mut shared = cloud.lock();
    if !outgoing.is_closed() {
        shared.close_link(id);
    }
}
