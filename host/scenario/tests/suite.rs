//! Runs tests/scenarios, and checks that it covers what it claims to.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use a1_bridge::contract::{CloudMessage, Decoded, ReasonCode, decode, respelled};
use a1_scenario::{Direction, Feature, Outcome, Scenario, Stage, load};
use a1_sim::Dialect;
use serde_json::Value;

static PLAYED: LazyLock<Vec<(Scenario, Outcome)>> = LazyLock::new(|| {
    let scenarios = load(&repository().join("tests/scenarios")).unwrap();
    let play = |scenario: Scenario| {
        let outcome = scenario.play();
        (scenario, outcome)
    };
    scenarios.into_iter().map(play).collect()
});

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// Of the scenarios in the assumed dialect, which is what the schemas describe.
fn messages(direction: Direction) -> impl Iterator<Item = Value> {
    let assumed = Stage { dialect: Some(Dialect::Assumed), ..Stage::default() };
    let all = PLAYED
        .iter()
        .filter(move |(scenario, _)| scenario.obstacle_on(&assumed).is_none())
        .flat_map(|(_, outcome)| &outcome.messages);
    all.filter(move |message| message.direction == direction)
        .map(|message| message.text.parse().unwrap())
}

fn sent_upstream(key: &str) -> BTreeSet<String> {
    messages(Direction::ToCloud)
        .filter_map(|message| message[key].as_str().map(Into::into))
        .collect()
}

fn assert_all_among<'a>(wanted: impl IntoIterator<Item = &'a str>, found: &BTreeSet<String>) {
    let missing: Vec<_> = wanted.into_iter().filter(|name| !found.contains(*name)).collect();
    assert!(missing.is_empty(), "no scenario has {missing:?}");
}

fn catalog() -> toml::Table {
    let path = repository().join("bridge/src/catalog/capabilities.toml");
    let mut file: toml::Table = toml::from_str(&std::fs::read_to_string(path).unwrap()).unwrap();
    file.remove("capabilities").unwrap().try_into().unwrap()
}

#[test]
fn every_scenario_passes() {
    let failed = PLAYED.iter().filter(|(_, outcome)| !outcome.passed());
    let reports: String =
        failed.map(|(scenario, outcome)| scenario.report(outcome, true)).collect();
    assert!(reports.is_empty(), "\n{reports}");
    assert!(PLAYED.len() >= 60);
}

#[test]
fn they_pass_on_the_second_device_agent_with_only_the_catalog_changed() {
    let catalog =
        std::fs::read_to_string(repository().join("examples/catalogs/sources.toml")).unwrap();
    let bare = Stage {
        dialect: Some(Dialect::Sources),
        catalog: Some(catalog.clone()),
        ..Stage::default()
    };
    // No bridge can see a press between two steps unless DeviceAgent tells of it.
    let with_button =
        Stage { last_user_stop_ms: Some(true), dialect: bare.dialect, catalog: Some(catalog) };
    let mut reports = String::new();
    for scenario in load(&repository().join("tests/scenarios")).unwrap() {
        let stage = match scenario.needs[..] {
            [] => &bare,
            [Feature::LastUserStopMs] => &with_button,
            _ => {
                let file = scenario.file.file_name().unwrap().to_string_lossy();
                let must_pass = ["walkthroughs", "device-scenarios", "stop"];
                assert!(!must_pass.iter().any(|it| file.contains(it)), "{}", scenario.name);
                continue;
            }
        };
        let outcome = scenario.play_on(stage);
        reports.extend((!outcome.passed()).then(|| scenario.report(&outcome, true)));
    }
    assert!(reports.is_empty(), "\n{reports}");
}

#[test]
fn the_robot_teams_documents_are_covered() {
    let numbered = |name: &'static str, last| (1..=last).map(move |n| format!("{name}{n}"));
    let named = |kind: &'static str, names: &'static str| {
        names.split(", ").map(move |name| format!("{kind} {name}"))
    };
    let wanted: BTreeSet<String> = [1, 2, 3, 5]
        .map(|n| format!("walkthrough {n}"))
        .into_iter()
        .chain(named("walkthrough 4", "ask the user, another way, cancel"))
        .chain(numbered("device scenario ", 10))
        .chain(numbered("validation 7.", 5))
        .chain(named("recipe", "low battery, air quality, vital signs, welcome and return"))
        .chain(named("recipe", "night content, news after cleaning, security patrol, LiveView"))
        .chain(named("forbidden", "session end as success, speech end, LiveView, stale air"))
        .chain(named("forbidden", "security unavailable, unknown room, replan on progress"))
        .chain(named("forbidden", "false cancellable"))
        .chain(named("speaker", "owner, stranger, unknown, several"))
        .chain(named("freshness", "stale, warming up, unobserved, ageing, unknown"))
        .chain(named("promise", "low battery, stop cleaning, stale sensor, stop button"))
        .collect();
    let covered = PLAYED.iter().flat_map(|(scenario, _)| scenario.covers.clone()).collect();
    assert_all_among(wanted.iter().map(String::as_str), &covered);
}

#[test]
fn every_capability_is_submitted_and_its_method_completes() {
    let submitted: Vec<Value> =
        messages(Direction::ToDevice).map(|call| call["args"].clone()).collect();
    for (name, capability) in catalog() {
        let capability = serde_json::to_value(capability).unwrap();
        let fixed = capability["fixed"].as_object().cloned().unwrap_or_default();
        let runs_it = |args: &Value| {
            args["taskMethod"] == capability["method"]
                && fixed.iter().all(|(key, value)| args["params"][key] == *value)
        };
        assert!(submitted.iter().any(runs_it), "no scenario runs {name}");
    }
    let completed = messages(Direction::ToCloud).filter(|event| event["eventName"] == "COMPLETED");
    let completed = completed.filter_map(|event| event["taskMethod"].as_str().map(Into::into));
    assert_all_among(catalog().values().filter_map(|c| c["method"].as_str()), &completed.collect());
}

#[test]
fn every_rejection_is_produced() {
    let codes = "INVALID_MESSAGE UNSUPPORTED_VERSION UNKNOWN_TOKEN UNKNOWN_CAPABILITY NOT_EXPOSED
        INVALID_PARAMS UNKNOWN_DEPENDENCY DEPENDENCY_CYCLE position_not_found position_ambiguous NO_TERMINAL_EVIDENCE
        SPEAKER_NOT_AUTHORIZED OWNER_MISMATCH STEP_CONFLICT WORKFLOW_CLOSED UNKNOWN_WORKFLOW
        MODE_RESTRICTED BUSY EXPIRED LIMIT_EXCEEDED STORAGE_UNAVAILABLE";
    let rejections = messages(Direction::ToCloud).filter(|receipt| receipt["status"] == "rejected");
    let produced = rejections.map(|receipt| receipt["reason_code"].as_str().unwrap().to_owned());
    let produced: BTreeSet<String> = produced.collect();
    assert_eq!(produced, codes.split_whitespace().map(Into::into).collect());
}

#[test]
fn every_event_signal_and_kind_of_evidence_is_produced() {
    let events = "STARTED COMPLETED FAILED BLOCKED CANCELLED SKIPPED PAUSED RESUMED PROGRESS
        WORKFLOW_STEP_STARTED WORKFLOW_STEP_COMPLETED WORKFLOW_COMPLETED WORKFLOW_FAILED
        WORKFLOW_CANCELLED ACTIVITY_ENDED";
    let signals = "LOW_BATTERY LOCATION_LOST MAP_CHANGED AIR_QUALITY_CHANGED APP_SESSION_ENDED";
    let evidence = "physical reported delivered session_ended";
    for (key, names) in [("eventName", events), ("signal", signals), ("evidence", evidence)] {
        assert_eq!(sent_upstream(key), names.split_whitespace().map(Into::into).collect());
    }
}

#[test]
fn the_runner_names_no_method() {
    let mut paths = vec![repository().join("bridge/src/runner")];
    let mut files_read = 0;
    while let Some(path) = paths.pop() {
        if path.is_dir() {
            paths.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
            continue;
        }
        if path.ends_with("tests.rs") {
            continue;
        }
        files_read += 1;
        let source = std::fs::read_to_string(&path).unwrap();
        for method in a1_sim::method_names() {
            assert!(!source.contains(method), "{} names {method}", path.display());
        }
    }
    assert!(files_read > 0);
}

#[test]
fn a_stop_is_taken_when_the_bridge_is_full() {
    let plan = |id: &str, step: &str, expected: &str| {
        format!(
            "[[scenario.then]]\ncloud.cloud_workflow_id = '{id}'\nsteps = [{{ id = 's', {step} }}]\n{expected}\n"
        )
    };
    let wait = "task_type = 'cloud_step', delayMs = 60000";
    let mut text = "[[scenario]]\nname = 'full'\n".to_owned();
    text.extend((0..64).map(|n| plan(&format!("w{n}"), wait, "upstream = ['accepted']")));
    text += &plan("one_more", wait, "upstream = ['rejected LIMIT_EXCEEDED']");
    text += &plan(
        "wf",
        "capability = 'stop_movement'",
        "upstream = ['accepted', 's STARTED', 's COMPLETED', 'WORKFLOW_COMPLETED']\ndid = ['stopMovement']",
    );
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(file.path(), text).unwrap();
    assert_eq!(load(file.path()).unwrap()[0].play().differences(), [""; 0]);
}

fn schema(name: &str) -> jsonschema::Validator {
    let text = std::fs::read_to_string(repository().join(format!("schemas/{name}.json"))).unwrap();
    jsonschema::validator_for(&text.parse().unwrap()).unwrap()
}

#[test]
fn every_message_fits_its_schema() {
    let directions = [
        (Direction::ToCloud, "bridge-to-cloud"),
        (Direction::ToDevice, "bridge-to-device"),
        (Direction::FromDevice, "device-to-bridge"),
    ];
    for (direction, name) in directions {
        let schema = schema(name);
        for message in messages(direction) {
            assert!(schema.is_valid(&message), "{name}: {message}");
        }
        for wrong in
            [r#"{"type": "task_event"}"#, r#"{"id": 1, "call": "fly"}"#, r#"{"event": {}}"#]
        {
            assert!(!schema.is_valid(&wrong.parse().unwrap()), "{name}: {wrong}");
        }
    }
}

#[test]
fn the_clouds_schema_and_the_bridge_agree_on_what_can_be_read() {
    let schema = schema("cloud-to-bridge");
    let sent = PLAYED.iter().flat_map(|(_, outcome)| &outcome.messages);
    for message in sent.filter(|message| message.direction == Direction::FromCloud) {
        // The voice reads these, field by field.
        if let Some(reply) = message.text.parse().ok().filter(|it: &Value| it["type"] == "reply") {
            let is_typed = serde_json::from_value::<CloudMessage>(reply.clone()).is_ok();
            assert!(!is_typed || schema.is_valid(&reply), "{reply}");
            continue;
        }
        let is_valid = respelled(&message.text).is_ok_and(|json| schema.is_valid(&json));
        match decode(&message.text) {
            Decoded::Message(_) => assert!(is_valid, "{}", message.text),
            // The schema does not know the size limits.
            Decoded::Unreadable { rejection, .. }
                if rejection.code == ReasonCode::LIMIT_EXCEEDED => {}
            _ => assert!(!is_valid, "{}", message.text),
        }
    }
}
