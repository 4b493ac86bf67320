mod common;

use std::process::Command;

use common::{root, run, run_on};
use serde_json::{Value, json};

fn events(out: &str) -> Vec<String> {
    let messages = out.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let named = |it: Value| {
        format!(
            "{} {}",
            it["cloud_step_id"].as_str().unwrap_or("-"),
            it["eventName"].as_str().unwrap()
        )
    };
    messages
        .filter(|it| it["type"] == "task_event" && it["eventName"] != "PROGRESS")
        .map(named)
        .collect()
}

#[test]
fn demo_completes_the_second_walkthrough() {
    let demo = run(&["demo", "--json"]);
    let expected = "step_1 STARTED, step_1 COMPLETED, step_2 STARTED, step_2 COMPLETED, step_3 STARTED, step_3 COMPLETED, - WORKFLOW_COMPLETED";
    assert_eq!((demo.code, events(&demo.out).join(", ")), (0, expected.to_owned()), "{}", demo.err);
}

#[test]
fn demo_fails_when_the_way_is_blocked_and_says_why() {
    let demo = run(&["demo", "examples/plans/walkthrough-4.json", "--block", "안방"]);
    assert_eq!(demo.code, 1);
    assert!(
        demo.out.contains("안방으로 가는 길이 막혀 있어요.")
            && demo.out.contains("WORKFLOW_CANCELLED"),
        "{}",
        demo.out
    );
}

#[test]
fn every_example_plan_completes() {
    for plan in std::fs::read_dir(root().join("examples/plans")).unwrap() {
        let plan = plan.unwrap().path();
        let demo = run(&["demo", plan.to_str().unwrap(), "--speed", "500"]);
        assert_eq!((demo.code, demo.err.as_str()), (0, ""), "{plan:?}\n{}", demo.out);
    }
}

#[test]
fn a_plan_saved_on_windows_means_the_same() {
    let clean = std::fs::read_to_string(root().join("examples/plans/walkthrough-2.json")).unwrap();
    let saved = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    let (clean, saved) =
        (run_on(clean, &["check", "FILE", "--json"]), run_on(saved, &["check", "FILE", "--json"]));
    assert_eq!((saved.code, &saved.out), (0, &clean.out));
    let report: Value = serde_json::from_str(&saved.out).unwrap();
    assert_eq!(
        report["steps"][1]["call"]["args"]["params"],
        json!({"action": 1, "mode": 0, "position": "거실", "until": "stopped"})
    );
}

#[test]
fn a_wrong_plan_is_refused_with_its_file_step_field_and_cause() {
    let cases = [
        (
            json!({"token_text": "<sk_48>(action=1)<sk_end>"}),
            "UNKNOWN_TOKEN: step \"s\": token_text: <sk_48> is not in the token table",
        ),
        (
            json!({"token_text": "<sk_100>(position=거실"}),
            "INVALID_PARAMS: step \"s\": token_text: a bracket is not closed",
        ),
        (
            json!({"capability": "move"}),
            "step \"s\": params.position: missing; expected a room's name or id",
        ),
        (
            json!({"capability": "clean", "params": {"speed": 9}}),
            "params.speed: expected an integer from 0 to 5, got 9",
        ),
        (
            json!({"capability": "move", "params": {"position": "욕실"}}),
            "position_not_found: step \"s\": params: the map has no room \"욕실\"",
        ),
        (
            json!({"capability": "get_battery", "delayMs": "soon"}),
            "step \"s\": device_task_requests[0].delayMs: invalid type: string \"soon\"",
        ),
        (json!({"capability": "get_battery", "depends_on": ["s"]}), "DEPENDENCY_CYCLE: step \"s\""),
    ];
    for (mut step, expected) in cases {
        step["cloud_step_id"] = "s".into();
        let check = run_on(
            json!([step]).to_string(),
            &["check", "FILE", "--home", "examples/homes/default.toml"],
        );
        assert!(
            check.code == 1
                && check.out.is_empty()
                && check.err.contains("given: ")
                && check.err.contains(expected),
            "{}",
            check.err
        );
    }
    assert!(run_on(b"\xff\xfe[\0]\0", &["check", "FILE"]).err.contains("save the file as UTF-8"));
    assert!(run_on(" ".repeat(200_000), &["check", "FILE"]).err.contains("LIMIT_EXCEEDED"));
}

#[test]
fn a_misspelt_guard_is_refused_and_another_unknown_field_is_pointed_out() {
    let with = |field: &str| {
        let plan = format!(
            r#"[{{"cloud_step_id": "s", "capability": "get_battery", "{field}": ["x"], "route": "ODL"}}]"#
        );
        run_on(plan, &["check", "FILE"])
    };
    let (guard, other) = (with("depend_on"), with("colour"));
    assert!(guard.code == 1 && guard.err.contains("did you mean depends_on?"), "{}", guard.err);
    assert!(
        other.code == 0
            && other.err.contains("0.colour\" is not a field")
            && !other.err.contains("route"),
        "{}",
        other.err
    );
}

#[test]
fn an_endless_file_is_refused_at_once() {
    let plan = "examples/plans/walkthrough-2.json";
    let commands: [&[&str]; 5] = [
        &["check", "/dev/zero"],
        &["check", plan, "--catalog", "/dev/zero"],
        &["check", plan, "--home", "/dev/zero"],
        &["scenario", "/dev/zero"],
        &["run", "--config", "/dev/zero"],
    ];
    for command in commands {
        let refusal = run(command);
        assert!(
            refusal.code != 0 && refusal.err.to_lowercase().contains("limit"),
            "{command:?}: {}",
            refusal.err
        );
    }
}

#[test]
fn a_console_and_a_fleet_end_quietly_if_nobody_reads_their_output() {
    let cloud = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("ws://{}/bridge", cloud.local_addr().unwrap());
    let commands: [&[&str]; 2] = [
        &["console", "--listen", "127.0.0.1:0", "--no-sim"],
        &["sim", "--fleet", "1", "--cloud", &url],
    ];
    for args in commands {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = Command::new(env!("CARGO_BIN_EXE_a1-bridge"));
        let output = command.args(args).stdout(writer).output().unwrap();
        let err = String::from_utf8_lossy(&output.stderr);
        assert_eq!((output.status.code(), &*err), (Some(1), ""), "{args:?}");
    }
}

#[test]
fn a_site_catalog_maps_tokens_and_renames_methods_and_parameters() {
    let plan = r#"[{"cloud_step_id": "a", "token_text": "<sk_48>(action=1)<sk_end>"}, {"cloud_step_id": "b", "token_text": "<sk_48>(action=0)"}]"#;
    let check = run_on(plan, &["check", "FILE", "--catalog", "examples/catalogs/site.toml"]);
    assert!(
        check.out.contains(r#"(action=1, mode=0, until="started")"#)
            && check.out.contains("setAirCleanerOperation(action=0)"),
        "{}",
        check.out
    );

    let site = "\u{feff}[methods.setMoveTo]\r\ndevice_name = 'goTo'\r\n[capabilities.move.params.position]\r\ndevice_name = 'room'\r\n";
    let check = run_on(site, &["check", "examples/plans/walkthrough-2.json", "--catalog", "FILE"]);
    assert!(check.out.contains(r#"goTo(room="거실")"#), "{}", check.err);

    for (site, expected) in [
        ("[tokens.x]\ncapability = 'fly'", "tokens.x.capability: \"fly\" is not a capability"),
        ("[capabilities.move]\ntimeout = 5", "capabilities.move.timeout: unknown field"),
        ("[failures.BUSY]\nsay = ['{who} 바빠요']", "failures.BUSY.say"),
    ] {
        let listing = run_on(site, &["catalog", "--catalog", "FILE"]);
        assert!(listing.code == 1 && listing.err.contains(expected), "{}", listing.err);
    }
}

#[test]
fn the_catalog_has_the_robots_sixty_methods_in_eleven_modules() {
    let catalog: Value = serde_json::from_str(&run(&["catalog", "--json"]).out).unwrap();
    let methods = catalog["methods"].as_object().unwrap();
    let modules: std::collections::BTreeSet<_> =
        methods.values().map(|it| it["module"].as_str()).collect();
    assert_eq!((methods.len(), modules.len()), (60, 11));
    assert!(a1_sim::method_names().into_iter().all(|name| methods.contains_key(name)));
}

#[test]
fn generated_files_are_current() {
    let is_current = |file: &str, args: &[&str]| {
        let stored = std::fs::read_to_string(root().join(file)).unwrap();
        assert!(stored == run(args).out, "run: a1-bridge {} > {file}", args.join(" "));
    };
    is_current("docs/capabilities.md", &["catalog", "--markdown"]);
    for direction in ["cloud-to-bridge", "bridge-to-cloud", "bridge-to-device", "device-to-bridge"]
    {
        is_current(&format!("schemas/{direction}.json"), &["schema", direction]);
    }
}

#[test]
fn bash_completes_a_subcommands_options() {
    let ask = "COMP_WORDS=(a1-bridge run --c); COMP_CWORD=2; _a1__bridge a1-bridge --c run; echo $COMPREPLY";
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("ask"), run(&["completions", "bash"]).out + ask).unwrap();
    let answer = Command::new("bash").arg(folder.path().join("ask")).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&answer.stdout), "--config\n");
}

#[test]
fn steps_under_a_misspelt_key_are_pointed_out() {
    let check = run_on(
        r#"{"type": "device_task_requests", "device_task_request": []}"#,
        &["check", "FILE"],
    );
    assert!(check.err.contains("\"device_task_request\" is not a field"), "{}", check.err);
}

#[test]
fn scenario_reports_a_stale_file_to_ci_and_update_mends_it() {
    let folder = tempfile::tempdir().unwrap();
    let (file, report) = (folder.path().join("a.toml"), folder.path().join("report.xml"));
    let right = std::fs::read_to_string(root().join("tests/scenarios/turns.toml")).unwrap();
    let stale =
        right.replace("percent=82", "percent=1").replace(r#""go STARTED""#, r#""go PAUSED""#);
    std::fs::write(&file, stale).unwrap();
    let command = ["scenario", file.to_str().unwrap(), "--junit", report.to_str().unwrap()];

    let failed = run(&command);
    let xml = std::fs::read_to_string(&report).unwrap();
    assert_eq!(failed.code, 1);
    for difference in ["battery.percent is 82", "expected `go PAUSED`"] {
        assert!(failed.out.contains(difference) && xml.contains(difference), "{xml}");
    }

    let updated = run(&[&command[..], &["--update"]].concat());
    assert_eq!(updated.code, 0, "{}{}", updated.out, updated.err);
    assert_eq!(std::fs::read_to_string(&file).unwrap(), right);
    assert!(!std::fs::read_to_string(&report).unwrap().contains("<failure"));
}
