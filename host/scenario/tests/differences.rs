//! A failing run names every difference, and no more than there are.

const GO: &str =
    "steps = [{ id = 'go', capability = 'move', params.position = '안방' }]\nwait_s = 60";
const DID: &str = "did = ['setMoveTo', 'went 안방']";
const UPSTREAM: &str =
    "upstream = ['accepted', 'go STARTED', 'go COMPLETED', 'WORKFLOW_COMPLETED']";

fn differences(beats: &str) -> Vec<String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let text = format!("ignore = ['signal']\n[[scenario]]\nname = 'x'\n[[scenario.then]]\n{beats}");
    std::fs::write(file.path(), text).unwrap();
    a1_scenario::load(file.path()).unwrap()[0].play().differences()
}

fn of_upstream(list: &str) -> Vec<String> {
    let all = differences(&format!("{GO}\n{DID}\nupstream = {list}"));
    all.iter().map(|it| it.strip_prefix("then 1: upstream: ").unwrap().to_owned()).collect()
}

#[test]
fn one_wrong_line_is_one_difference() {
    for (list, difference) in [
        ("['accepted', 'go COMPLETED', 'WORKFLOW_COMPLETED']", "did not expect `go STARTED`"),
        (
            "['accepted', 'go PAUSED', 'go STARTED', 'go COMPLETED', 'WORKFLOW_COMPLETED']",
            "expected `go PAUSED`, but it did not come",
        ),
        (
            "['accepted', 'go STARTED', 'go FAILED', 'WORKFLOW_COMPLETED']",
            "expected `go FAILED`, but found `go COMPLETED`",
        ),
        (
            "['accepted', 'WORKFLOW_COMPLETED', 'go STARTED', 'go COMPLETED']",
            "expected `WORKFLOW_COMPLETED`, but it came in another order",
        ),
    ] {
        assert_eq!(of_upstream(list), [difference]);
    }
}

#[test]
fn a_receipt_may_stand_anywhere_among_the_events() {
    assert_eq!(
        of_upstream("['go STARTED', 'go COMPLETED', 'WORKFLOW_COMPLETED', 'accepted']"),
        [""; 0]
    );
}

#[test]
fn every_wrong_field_is_named_beside_a_line_that_was_left_out() {
    let found = of_upstream("['accepted', 'go COMPLETED evidence=x !seq', 'WORKFLOW_COMPLETED']");
    assert_eq!(found.len(), 2, "{found:?}");
    assert_eq!(found[0], "did not expect `go STARTED`");
    assert!(found[1].contains("but evidence is physical and seq is 2 in {"), "{found:?}");
}

#[test]
fn a_checks_value_may_hold_an_operator() {
    let with =
        |check| differences(&format!("turn.utterance = 'a=b~c?=d'\nupstream = ['turn {check}']"));
    for check in ["utterance~a=b", "utterance=a=b~c?=d", "utterance?=a=b~c?=d"] {
        assert_eq!(with(check), [""; 0], "{check}");
    }
    for check in ["utterance~x?=y", "utterance=x?=y"] {
        assert_eq!(with(check).len(), 1, "{check}");
    }
}

#[test]
fn in_any_order_a_loose_pattern_leaves_a_strict_one_its_line() {
    let with = |list| differences(&format!("{GO}\n{DID}\nany_order = true\nupstream = {list}"));
    assert_eq!(with("['WORKFLOW_COMPLETED', 'go', 'go STARTED', 'accepted']"), [""; 0]);
    assert_eq!(
        with("['WORKFLOW_COMPLETED', 'go STARTED', 'go STARTED', 'accepted']"),
        [
            "then 1: upstream: did not expect `go COMPLETED`",
            "then 1: upstream: expected `go STARTED`, but it did not come"
        ]
    );
}

#[test]
fn every_key_of_every_beat_is_judged_until_one_cannot_be_played() {
    let beats = format!(
        "{GO}\n{UPSTREAM}\ndid = ['setMoveTo']\nstate = {{ moving = true, room = '거실' }}
        [[scenario.then]]\nsaid = ['answered']
        [[scenario.then]]\nbridge = ['start']
        [[scenario.then]]\nsaid = ['answered']"
    );
    assert_eq!(
        differences(&beats),
        [
            "then 1: did: did not expect `went 안방`",
            "then 1: state: expected moving to be true, but it is false",
            r#"then 1: state: expected room to be "거실", but it is "안방""#,
            "then 2: said: expected `answered`, but it did not come",
            "then 3: bridge: start needs a stop before it",
        ]
    );
}

#[test]
fn the_state_holds_the_tasks_for_a_beat_that_asks() {
    let found = differences(&format!("{GO}\n{UPSTREAM}\n{DID}\nstate.tasks = []"));
    assert!(found.len() == 1 && found[0].contains("setMoveTo"), "{found:?}");
}
