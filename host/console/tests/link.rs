use std::time::Duration;

use a1_bridge::Catalog;
use a1_bridge::contract::{CloudMessage, Control, Upstream};
use a1_console::{Cloud, Listening};
use futures::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::{Error, Message};
use tokio_tungstenite::{WebSocketStream, client_async};

type Socket = WebSocketStream<TcpStream>;

fn serve() -> (Cloud, Listening) {
    let cloud = Cloud::in_memory(Catalog::builtin()).unwrap();
    let server = Listening::on_loopback(&cloud, 0).unwrap();
    (cloud, server)
}

async fn dial(server: &Listening, headers: &[(&'static str, &str)]) -> Result<Socket, u16> {
    let mut request = server.bridge_url().into_client_request().unwrap();
    for (name, value) in headers {
        request.headers_mut().insert(*name, value.parse().unwrap());
    }
    match client_async(request, TcpStream::connect(server.address()).await.unwrap()).await {
        Ok((socket, _)) => Ok(socket),
        Err(Error::Http(response)) => Err(response.status().as_u16()),
        Err(error) => panic!("{error}"),
    }
}

async fn greet(server: &Listening) -> Socket {
    let mut socket = dial(server, &[("x-device-id", "a1")]).await.unwrap();
    let hello = json!({"type": "hello", "device_id": "a1", "contract_version": "",
        "bridge_version": "", "capabilities": [], "workflows": []});
    socket.send(Message::text(hello.to_string())).await.unwrap();
    socket
}

async fn next(socket: &mut Socket) -> Value {
    serde_json::from_str(socket.next().await.unwrap().unwrap().to_text().unwrap()).unwrap()
}

#[tokio::test]
async fn a_command_waits_for_its_robot_and_survives_a_lost_link() {
    let (cloud, server) = serve();
    let cancel = Control { cloud_workflow_id: "wf".into(), ..Control::default() };
    cloud.send("a1", CloudMessage::CancelWorkflow(cancel)).unwrap();
    let first = next(&mut greet(&server).await).await;
    assert_eq!(first["type"], "cancel_workflow");
    assert_eq!(next(&mut greet(&server).await).await, first);
}

#[tokio::test]
async fn an_event_is_passed_on_and_acknowledged_after_nonsense() {
    let (cloud, server) = serve();
    let mut heard = cloud.subscribe();
    let mut socket = greet(&server).await;
    let event = json!({"type": "task_event", "event_fingerprint": "f", "seq": 1, "ts_ms": 0,
        "eventName": "STARTED", "cloud_workflow_id": "wf", "requires_cloud_decision": false});
    socket.send(Message::text("nonsense")).await.unwrap();
    socket.send(Message::text(event.to_string())).await.unwrap();
    assert_eq!(next(&mut socket).await, json!({"type": "ack", "event_fingerprints": ["f"]}));
    assert!(matches!(heard.recv().await.unwrap().message, Upstream::Hello(_)));
    assert!(matches!(heard.recv().await.unwrap().message, Upstream::TaskEvent(_)));

    cloud.drop_link("a1", Duration::from_secs(3600));
    assert!(!matches!(socket.next().await, Some(Ok(_))));
    assert_eq!(dial(&server, &[("x-device-id", "a1")]).await.err(), Some(503));
}

#[tokio::test]
async fn whatever_has_a_fingerprint_is_recorded_once_and_acknowledged() {
    let (cloud, server) = serve();
    let mut socket = greet(&server).await;
    let event = json!({"type": "task_event", "event_fingerprint": "f", "seq": 1, "ts_ms": 0,
        "eventName": "NOVEL", "cloud_workflow_id": "wf", "requires_cloud_decision": false});
    let other = json!({"type": "novel", "event_fingerprint": "g"});
    for message in [&event, &event, &other] {
        socket.send(Message::text(message.to_string())).await.unwrap();
        let ack = json!({"type": "ack", "event_fingerprints": [message["event_fingerprint"]]});
        assert_eq!(next(&mut socket).await, ack);
    }
    let recorded = |workflow| {
        let timeline = cloud.read(|record| record.timeline("a1", workflow, 10)).unwrap();
        timeline.iter().map(|it| json!(it)["message"].clone()).collect::<Vec<_>>()
    };
    assert_eq!((recorded(Some("wf")), &recorded(None)[1..]), (vec![event], &[other][..]));
}

#[tokio::test]
async fn a_nameless_robot_and_another_sites_page_are_refused() {
    let (_, server) = serve();
    assert_eq!(dial(&server, &[]).await.err(), Some(400));
    for foreign in [("origin", "https://site.example"), ("host", "site.example")] {
        assert_eq!(dial(&server, &[("x-device-id", "a1"), foreign]).await.err(), Some(403));
    }
}
