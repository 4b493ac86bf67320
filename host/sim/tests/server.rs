//! The simulator behind a real socket.

use a1_sim::{
    Deed, Happening, Home,
    server::{Address, Server},
};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpStream, UnixStream},
};

async fn connect(server: &Server) -> BufReader<TcpStream> {
    let Address::Tcp(address) = server.address() else { panic!("not TCP") };
    BufReader::new(TcpStream::connect(address).await.unwrap())
}

async fn reply_to(stream: &mut BufReader<TcpStream>, call: Value) -> Value {
    stream.write_all(format!("{call}\n").as_bytes()).await.unwrap();
    let mut lines = stream.lines();
    loop {
        let line: Value = lines.next_line().await.unwrap().unwrap().parse().unwrap();
        if line["id"] == call["id"] {
            return line;
        }
    }
}

async fn on_a_free_port() -> Server {
    Server::start(&"tcp:127.0.0.1:0".parse().unwrap(), Home::default(), 500.0).await.unwrap()
}

#[tokio::test]
async fn the_robot_carries_on_while_its_peer_is_away() {
    let server = on_a_free_port().await;
    let mut journal = server.journal();
    let args = json!({"taskMethod": "setMoveTo", "params": {"position": "안방"}});
    reply_to(&mut connect(&server).await, json!({"id": 1, "call": "submitTask", "args": args}))
        .await;
    while !matches!(journal.recv().await.unwrap().deed, Deed::Ended { .. }) {}

    let reply = reply_to(&mut connect(&server).await, json!({"id": 2, "call": "listTasks"})).await;
    assert_eq!(reply["ok"]["tasks"][0]["state"], "COMPLETED");
    assert_eq!(server.snapshot().room, "안방");
}

#[tokio::test]
async fn a_restart_or_an_endless_line_drops_the_connection() {
    let server = on_a_free_port().await;
    let mut stream = connect(&server).await;
    reply_to(&mut stream, json!({"id": 1, "call": "getInfo"})).await;
    server.inject(Happening::RestartAgent {}).unwrap();
    stream.read_to_end(&mut Vec::new()).await.unwrap();

    let mut stream = connect(&server).await;
    stream.write_all(&vec![b'x'; (1 << 20) + 1]).await.unwrap();
    stream.read_to_end(&mut Vec::new()).await.unwrap();
    assert!(!server.snapshot().connected);
}

#[tokio::test]
async fn an_abandoned_socket_is_replaced_and_a_live_one_is_not() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("a1.sock");
    drop(std::os::unix::net::UnixListener::bind(&path).unwrap());
    let address = Address::Unix(path.clone());
    let _server = Server::start(&address, Home::default(), 1.0).await.unwrap();
    assert!(Server::start(&address, Home::default(), 1.0).await.is_err());

    let mut lines = BufReader::new(UnixStream::connect(&path).await.unwrap()).lines();
    assert!(lines.next_line().await.unwrap().unwrap().starts_with(r#"{"context":"#));
}

#[tokio::test]
async fn only_loopback_is_served() {
    let refused = Server::start(&"tcp:0.0.0.0:0".parse().unwrap(), Home::default(), 1.0).await;
    assert!(format!("{:#}", refused.err().unwrap()).contains("only loopback"));
}
