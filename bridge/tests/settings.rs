use std::fs;
use std::path::Path;

use a1_bridge::{Endpoint, Settings};

const GOOD: &str = r#"device_id = "a1-0001"
state_dir = "state"
[cloud]
url = "wss://cloud.example/a2a"
token_file = "token"
[device]
endpoint = "unix:a1.sock"
"#;

#[test]
fn paths_are_relative_to_the_file() {
    let settings = Settings::parse(GOOD, "/etc/a1").unwrap();
    assert_eq!(settings.state_dir, Path::new("/etc/a1/state"));
    assert_eq!(settings.cloud.token_file.unwrap(), Path::new("/etc/a1/token"));
    assert_eq!(settings.device.endpoint, Endpoint::Unix("/etc/a1/a1.sock".into()));
}

#[test]
fn a_bom_and_crlf_change_nothing() {
    let saved = format!("\u{feff}{}", GOOD.replace('\n', "\r\n"));
    assert_eq!(Settings::parse(&saved, "").unwrap(), Settings::parse(GOOD, "").unwrap());
}

#[test]
fn each_fault_names_its_field_and_cause_and_no_secret() {
    let url = "wss://cloud.example/a2a";
    let token_file = "token_file = \"token\"";
    let faults = [
        ("a1-0001", "a1 0001", "device_id: needs"),
        ("\"state\"", "\"\"", "state_dir: is empty"),
        ("state_dir = \"state\"", "", "missing field `state_dir`"),
        (url, "ws://cloud.example/?key=SECRET", "cloud.url: ws:// is for loopback"),
        (url, "ws://localhost.example/", "cloud.url: ws:// is for loopback"),
        (url, "https://cloud.example/", "cloud.url: needs the form"),
        (url, "wss://me:SECRET@cloud.example/", "cloud.url: must not hold"),
        (url, "wss://cloud.example:99999/", "cloud.url: "),
        (token_file, "", "cloud.token_file: is needed"),
        (token_file, "token = \"SECRET\"", "cloud.token: unknown field"),
        (token_file, "token_file = SECRET", "(line 5)"),
        ("[device]", "verify = false\n[device]", "cloud.verify: unknown field"),
        ("[device]", "client_cert_file = \"c\"\n[device]", "cloud.client_key_file: is needed"),
        ("[device]", "ping_interval_ms = 0\n[device]", "cloud.ping_interval_ms: is 0"),
        ("[device]", "ping_interval_ms = -1\n[device]", "cloud.ping_interval_ms: invalid"),
        ("[device]", "[policy]\nmode = \"all\"\n[device]", "policy.mode: unknown variant"),
        ("unix:a1.sock", "tcp:192.0.2.1:7000", "device.endpoint: tcp is for loopback"),
        ("unix:a1.sock", "a1.sock", "device.endpoint: \"a1.sock\" is none of"),
    ];
    for (good, bad, expected) in faults {
        let error = Settings::parse(&GOOD.replace(good, bad), "").unwrap_err().to_string();
        assert!(error.contains(expected) && !error.contains("SECRET"), "{bad}: {error}");
    }
}

#[test]
fn loopback_needs_no_token() {
    for host in ["127.0.0.1:9", "localhost:9", "[::1]:9"] {
        let text = GOOD.replace("wss://cloud.example", &format!("ws://{host}"));
        Settings::parse(&text.replace("token_file = \"token\"", ""), "").unwrap().verify().unwrap();
    }
}

#[test]
fn verify_reads_the_files_that_are_named() {
    let home = tempfile::tempdir().unwrap();
    let write = |name, text: &str| fs::write(home.path().join(name), text).unwrap();
    let verify = |text: &str| {
        write("bridge.toml", text);
        let verdict = Settings::load(&home.path().join("bridge.toml")).unwrap().verify();
        verdict.map_err(|error| error.to_string())
    };
    assert!(verify(GOOD).unwrap_err().contains("bridge.toml: cloud.token_file: "));
    write("token", "SECRET\nSECRET");
    assert!(verify(GOOD).is_err_and(|it| it.contains("token alone") && !it.contains("SECRET")));
    write("token", "\u{feff}SECRET\r\n");
    assert_eq!(verify(GOOD), Ok(()));

    write("junk", "[[junk");
    let with_ca = GOOD.replace("[device]", "ca_file = \"junk\"\n[device]");
    assert!(verify(&with_ca).unwrap_err().contains("junk: holds no valid PEM certificate"));
    assert!(verify(&format!("catalog = \"junk\"\n{GOOD}")).unwrap_err().contains(": catalog: "));
}
