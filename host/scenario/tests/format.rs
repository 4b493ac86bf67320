//! The scenario format: the manual's example passes, and each kind of mistake is caught.

const MANUAL: &str = include_str!("../../../docs/scenarios.md");

fn example() -> &'static str {
    MANUAL.split("```").nth(1).unwrap().strip_prefix("toml").unwrap()
}

/// The report of the file's first scenario, or why the file was refused.
fn report(text: &str) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(file.path(), text).unwrap();
    match a1_scenario::load(file.path()) {
        Ok(scenarios) => scenarios[0].report(&scenarios[0].play(), false),
        Err(error) => format!("{error:#}"),
    }
}

#[test]
fn the_manuals_example_passes_however_it_is_saved() {
    let passed = "ok      A blocked move goes on when the way is clear\n";
    assert_eq!(report(example()), passed);
    assert_eq!(report(&format!("\u{feff}{}", example().replace('\n', "\r\n"))), passed);
}

#[test]
fn a_wrong_expectation_fails_with_the_timeline_and_the_difference() {
    for (right, wrong, complaint) in [
        (r#""go STARTED", "#, "", "then 1: upstream: did not expect `go STARTED`"),
        (r#", "halted 복도""#, "", "then 1: did: did not expect `halted 복도`"),
        (r#""went 안방""#, r#""went 안방", "went 거실""#, "`went 거실`, but it did not come"),
        ("evidence=physical", "evidence=reported", "evidence is physical"),
        ("evidence=physical", "!evidence", "evidence is physical"),
        ("evidence=physical", "evidence~x", "evidence is physical"),
        ("moving = false", "moving = true", "then 2: state: expected moving to be true"),
    ] {
        let report = report(&example().replace(right, wrong));
        assert!(report.starts_with("FAILED") && report.contains(complaint), "{report}");
        assert!(report.contains("departed for 안방"), "{report}");
    }
}

#[test]
fn a_mistake_in_the_file_is_named() {
    for (right, wrong, complaint) in [
        ("wait_s = 30", "wait = 30", "unknown field `wait`"),
        ("wait_s = 30", "wait_s = -1", "then 1: wait_s must be"),
        ("home.battery_percent", "home.battery", "unknown field `battery`"),
        ("clear_path", "open_path", "unknown variant `open_path`"),
        (r#"room = "안방" }]"#, r#"room = "다락" }]"#, "the home has no 다락"),
        (r#""went 안방""#, r#""""#, "begins with a word"),
    ] {
        let report = report(&example().replace(right, wrong));
        assert!(report.contains(complaint), "{report}");
    }
}
