mod common;

use common::{root, run, run_on};

fn stuck_wheel() -> String {
    std::fs::read_to_string(root().join("tests/recordings/wheel-stuck.jsonl")).unwrap()
}

fn line_with(text: &str, parts: &[&str]) -> usize {
    1 + text.lines().position(|line| parts.iter().all(|part| line.contains(part))).unwrap()
}

#[test]
fn a_recording_shows_what_the_cloud_never_got() {
    let outcome = run(&["replay", "tests/recordings/wheel-stuck.jsonl"]);
    assert_eq!(outcome.code, 0, "{}", outcome.out);
    for shown in ["MTR-0x2F", "FAILED wf_1 step_2 WHEEL_STUCK", "QUEUED of step step_2: its name"] {
        assert!(outcome.out.contains(shown), "{shown}");
    }
}

#[test]
fn the_states_of_earlier_releases_open() {
    let outcome = run(&["replay", "tests/recordings/states.jsonl"]);
    assert_eq!(outcome.out.matches("begins with").count(), 14, "{}", outcome.err);
    assert_eq!(outcome.code, 1, "it has no turn, so nothing was shown to be the same");
}

#[test]
fn a_runner_that_acts_otherwise_is_caught_at_its_first_wrong_output() {
    let recording = stuck_wheel();
    let rows = [
        // It offers less, it waits less long for a call, and it numbers its calls otherwise.
        (r#""mode":"full""#, r#""mode":"shadow""#, line_with(&recording, &[r#"{"type":"hello""#])),
        (r#""timeout_ms":5000"#, r#""timeout_ms":4000"#, first_deadline(&recording)),
        (r#""next_id":"#, r#""next_id":1"#, line_with(&recording, &[r#"{"call""#])),
    ];
    for (was, is, line) in rows {
        let outcome = run_on(recording.replacen(was, is, 1), &["replay", "FILE"]);
        assert!(
            outcome.out.contains(&format!("The output at line {line} differs")),
            "{is}: {}",
            outcome.out
        );
        assert_eq!(outcome.code, 1);
    }
}

fn first_deadline(recording: &str) -> usize {
    1 + recording
        .lines()
        .position(|line| line.contains("wake_at") && !line.contains("null"))
        .unwrap()
}

#[test]
fn another_catalog_reads_the_same_raw_messages() {
    let recording = stuck_wheel();
    let with = |catalog: &str| {
        run_on(catalog, &["replay", "tests/recordings/wheel-stuck.jsonl", "--catalog", "FILE"])
    };
    assert_eq!(with("tokens.sk_7.capability = \"clean\"").code, 0);

    let outcome = with("dialect.reason_codes.PATH_BLOCKED = \"WHEEL_STUCK\"");
    let line = line_with(&recording, &[r#"{"event""#, "\"output\"", "WHEEL_STUCK"]);
    let sent = line_with(&recording, &[r#"{"send""#, "WHEEL_STUCK"]);
    assert!(
        outcome.out.contains(&format!("The output at line {} differs", line.min(sent))),
        "{}",
        outcome.out
    );
    assert!(outcome.out.contains("send.reason_code"), "{}", outcome.out);
}

#[test]
fn a_file_as_people_pass_it_on_plays_or_is_explained() {
    let recording = stuck_wheel();
    let from_windows = format!("\u{feff}{}\r\n", recording.replace('\n', "\r\n"));
    assert_eq!(run_on(from_windows, &["replay", "FILE"]).code, 0);
    let rows = [
        (recording[..recording.len() - 9].to_owned(), "cut short"),
        (recording.lines().take(60).map(|line| format!("{line}\n")).collect(), "cut short"),
        (recording.repeat(2), "one recording at a time"),
        (recording.replacen(r#""format":1"#, r#""format":2"#, 1), "a newer bridge"),
        (String::new(), "no recording"),
        ("{\"device_task_requests\": []}".to_owned(), "no recording"),
    ];
    for (text, cause) in rows {
        let outcome = run_on(text, &["replay", "FILE"]);
        assert!(outcome.code == 1 && outcome.err.contains(cause), "{}", outcome.err);
        assert!(!outcome.out.contains("differs"), "{}", outcome.out);
        assert_eq!(
            outcome.out.contains("STARTED wf_1 step_1"),
            cause == "cut short" || cause.starts_with("one")
        );
    }
}

#[test]
fn a_robots_text_cannot_steer_the_terminal() {
    let outcome = run_on(stuck_wheel().replace("QUEUED", "\\u001b[2J\\nX"), &["replay", "FILE"]);
    assert!(
        outcome.out.contains("[2J")
            && !outcome.out.contains('\u{1b}')
            && !outcome.out.contains("\nX")
    );
}
