use a1_bridge::contract::{CloudMessage, StepState, Upstream};
use a1_console::cloud::{Decision, GoalState, GoalView, Intent, REPLAN_BUDGET, Robot};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

fn hear(robot: &mut Robot, message: Value) -> bool {
    robot.hear(&serde_json::from_value::<Upstream>(message).unwrap(), 0)
}

fn send(robot: &mut Robot, mut message: Value) -> String {
    message["cloud_workflow_id"] = "wf".into();
    let intent: Intent = serde_json::from_value(message.clone()).unwrap();
    robot.send(serde_json::from_value(message).unwrap(), intent, 0)
}

fn accept(robot: &mut Robot, message: Value) {
    let id = send(robot, message);
    hear(robot, json!({"type": "receipt", "request_id": id, "status": "accepted"}));
}

fn plan(ids: &[&str], mut more: Value) -> Value {
    more["type"] = "device_task_requests".into();
    more["device_task_requests"] =
        ids.iter().map(|id| json!({"cloud_step_id": id, "capability": "move"})).collect();
    more
}

fn event(seq: u64, name: &str, step: Option<&str>, more: Value) -> Value {
    let mut event = json!({
        "type": "task_event", "event_fingerprint": format!("f{seq}"), "seq": seq, "ts_ms": 0,
        "eventName": name, "cloud_workflow_id": "wf", "cloud_step_id": step,
        "taskMethod": step.map(|_| "setMoveTo"), "requires_cloud_decision": name == "BLOCKED",
    });
    event.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    event
}

fn bare(seq: u64, name: &str, step: &str) -> Value {
    event(seq, name, Some(step), json!({}))
}

fn arrived(seq: u64, step: &str) -> Value {
    let proof = json!({"evidence": "physical", "result": {"outcome": "arrived"}});
    event(seq, "COMPLETED", Some(step), proof)
}

fn ended(seq: u64, name: &str) -> Value {
    event(seq, name, None, json!({}))
}

fn running(ids: &[&str]) -> Robot {
    let mut robot = Robot::default();
    accept(&mut robot, plan(ids, json!({})));
    robot.take_outgoing();
    robot
}

fn goal(robot: &Robot) -> GoalView {
    robot.goal("wf").unwrap().view()
}

fn state_after(robot: &mut Robot, message: Value) -> GoalState {
    hear(robot, message);
    goal(robot).state
}

#[test]
fn a_goal_completes_only_with_the_workflows_last_event() {
    let mut robot = running(&["a"]);
    assert_eq!(state_after(&mut robot, bare(1, "STARTED", "a")), GoalState::Active);
    assert_eq!(state_after(&mut robot, arrived(2, "a")), GoalState::WaitingEvent);
    assert_eq!(state_after(&mut robot, ended(3, "WORKFLOW_COMPLETED")), GoalState::Completed);
    assert_eq!(goal(&robot).step_results["a"], json!({"outcome": "arrived"}));
    assert_eq!(goal(&robot).decision, None);

    accept(&mut robot, plan(&["b"], json!({})));
    assert_eq!(goal(&robot).state, GoalState::WaitingEvent, "an extension opens it again");
    assert_eq!(state_after(&mut robot, arrived(4, "b")), GoalState::WaitingEvent);
    assert_eq!(state_after(&mut robot, ended(5, "WORKFLOW_COMPLETED")), GoalState::Completed);
}

#[test]
fn a_plan_without_steps_waits_for_no_event() {
    assert_eq!(goal(&running(&[])).state, GoalState::Completed);
}

#[test]
fn an_arrival_that_was_only_reported_does_not_achieve_the_goal() {
    let mut robot = running(&["a"]);
    hear(&mut robot, event(1, "COMPLETED", Some("a"), json!({"evidence": "reported"})));
    assert_eq!(state_after(&mut robot, ended(2, "WORKFLOW_COMPLETED")), GoalState::WaitingUser);
    assert!(!goal(&robot).effects[0].proven);
}

#[test]
fn a_skipped_step_matters_only_if_its_effect_was_asked_for() {
    let asked = json!({"desired_effects": [{"step": "a"}]});
    for (intent, expected) in [(json!({}), GoalState::Completed), (asked, GoalState::WaitingUser)] {
        let mut robot = Robot::default();
        accept(&mut robot, plan(&["a"], intent));
        hear(&mut robot, bare(1, "SKIPPED", "a"));
        assert_eq!(state_after(&mut robot, ended(2, "WORKFLOW_COMPLETED")), expected);
    }
}

#[test]
fn a_repeat_is_acknowledged_again_and_recorded_once() {
    let mut robot = running(&["a"]);
    let entries = robot.timeline.len();
    assert!(hear(&mut robot, arrived(1, "a")));
    assert!(!hear(&mut robot, arrived(1, "a")));
    let ack = json!({"type": "ack", "event_fingerprints": ["f1"]});
    assert_eq!(json!(robot.take_outgoing()), json!([ack, ack]));
    assert_eq!((robot.timeline.len(), robot.repeats), (entries + 1, 1));
}

#[test]
fn a_command_is_repeated_unchanged_until_its_receipt() {
    let mut robot = Robot::default();
    let id = send(&mut robot, plan(&["a"], json!({})));
    let first = robot.take_outgoing();
    assert!(json!(first)[0]["expires_at_ms"].is_u64());
    assert_eq!(goal(&robot).state, GoalState::Candidate);
    robot.repeat_commands();
    assert_eq!(robot.take_outgoing(), first);

    let receipt = json!({"type": "receipt", "request_id": id, "status": "rejected"});
    assert_eq!(state_after(&mut robot, receipt), GoalState::Rejected);
    robot.repeat_commands();
    assert_eq!(robot.take_outgoing(), []);
}

#[test]
fn a_task_that_goes_on_by_itself_closes_its_decision() {
    let mut robot = running(&["a"]);
    assert_eq!(state_after(&mut robot, bare(1, "BLOCKED", "a")), GoalState::Replanning);
    robot.dismiss_decision("wf");
    assert!(matches!(goal(&robot).decision, Some(Decision::Event(_))));
    assert_eq!(state_after(&mut robot, bare(2, "RESUMED", "a")), GoalState::Active);
    assert_eq!((goal(&robot).decision, goal(&robot).replans_used), (None, 0));
}

#[test]
fn a_signal_opens_a_decision_and_holds_nothing() {
    let mut robot = running(&["a"]);
    hear(&mut robot, bare(1, "STARTED", "a"));
    let signal = json!({"type": "device_signal", "event_fingerprint": "s", "ts_ms": 0,
        "signal": "LOW_BATTERY", "cloud_workflow_ids": ["wf"]});
    assert_eq!(state_after(&mut robot, signal), GoalState::Active);
    assert!(matches!(goal(&robot).decision, Some(Decision::Signal(_))));
    robot.dismiss_decision("wf");
    assert_eq!(goal(&robot).decision, None);
}

#[test]
fn a_replan_may_reuse_a_retired_id() {
    let mut robot = running(&["a", "b"]);
    hear(&mut robot, arrived(1, "a"));
    hear(&mut robot, bare(2, "BLOCKED", "b"));
    accept(&mut robot, plan(&["b"], json!({"replan": true, "plan_id": "p2"})));
    hear(&mut robot, bare(3, "CANCELLED", "b"));
    hear(&mut robot, event(4, "STARTED", Some("b"), json!({"plan_id": "p2"})));
    let steps: Vec<_> = goal(&robot).steps.iter().map(|it| (it.state, it.retired)).collect();
    use StepState::*;
    assert_eq!(steps, [(Completed, false), (Cancelled, true), (Running, false)]);
    assert_eq!((goal(&robot).decision, goal(&robot).replans_used), (None, 1));
}

#[test]
fn past_its_budget_a_goal_is_cancelled_and_fails() {
    let mut robot = running(&["s0"]);
    let last = u64::from(REPLAN_BUDGET);
    for n in 0..last {
        hear(&mut robot, bare(n + 1, "BLOCKED", &format!("s{n}")));
        assert!(goal(&robot).decision.is_some());
        accept(&mut robot, plan(&[&format!("s{}", n + 1)], json!({"replan": true})));
    }
    let cancels = |robot: &mut Robot| {
        let is_cancel = |it: &CloudMessage| matches!(it, CloudMessage::CancelWorkflow(_));
        robot.take_outgoing().into_iter().filter(is_cancel).count()
    };
    assert_eq!(cancels(&mut robot), 0);
    hear(&mut robot, bare(last + 1, "BLOCKED", &format!("s{last}")));
    assert_eq!((goal(&robot).decision, cancels(&mut robot)), (None, 1));
    assert_eq!(state_after(&mut robot, ended(last + 2, "WORKFLOW_CANCELLED")), GoalState::Failed);
    assert_eq!(goal(&robot).gave_up_on.unwrap().cloud_step_id, Some(format!("s{last}")));
}

/// Step `a` is blocked. Each replan has one step, and that of the last arrives.
fn after_replans(intent: Value, replans: &[(&str, Value)]) -> (GoalState, Vec<String>) {
    let mut robot = Robot::default();
    accept(&mut robot, plan(&["a"], intent));
    let mut last = bare(1, "BLOCKED", "a");
    hear(&mut robot, last.clone());
    for (n, (id, intent)) in replans.iter().enumerate() {
        let mut replan = plan(&[id], intent.clone());
        (replan["replan"], replan["plan_id"]) = (true.into(), format!("p{n}").into());
        last = arrived(2, id);
        last["plan_id"] = replan["plan_id"].clone();
        accept(&mut robot, replan);
    }
    hear(&mut robot, last);
    let state = state_after(&mut robot, ended(3, "WORKFLOW_COMPLETED"));
    let missing = goal(&robot).effects.into_iter().filter(|effect| !effect.proven);
    (state, missing.map(|effect| effect.desired.step).collect())
}

#[test]
fn a_replan_keeps_the_desired_effects_unless_it_asks_for_something_else() {
    let implied = json!({"utterance": "go"});
    let named = json!({"utterance": "go", "desired_effects": [{"step": "a"}]});
    let abandoned = (GoalState::WaitingUser, vec!["a".to_owned()]);
    let achieved = (GoalState::Completed, vec![]);
    for intent in [implied, named] {
        let after = |replans: &[(&str, Value)]| after_replans(intent.clone(), replans);
        assert_eq!(after(&[("home", json!({}))]), abandoned);
        assert_eq!(after(&[("home", json!({"utterance": "go"}))]), abandoned);
        assert_eq!(after(&[("a", json!({})), ("home", json!({}))]), abandoned);
        assert_eq!(after(&[("a", json!({}))]), achieved);
        assert_eq!(after(&[("detour", json!({})), ("a", json!({}))]), achieved);
        assert_eq!(after(&[("home", json!({"utterance": "come back"}))]), achieved);
        assert_eq!(after(&[("home", json!({"desired_effects": [{"step": "home"}]}))]), achieved);
        assert_eq!(
            after(&[("b", json!({"utterance": "elsewhere"})), ("home", json!({}))]),
            (GoalState::WaitingUser, vec!["b".to_owned()])
        );
    }
}

#[test]
fn a_cancel_closes_a_goal_that_lacks_evidence_and_leaves_an_achieved_one() {
    use GoalState::*;
    let cases: [(&[&str], _, _, _); 3] = [
        (&["a"], "typo", WaitingUser, Cancelled),
        (&[], "typo", WaitingUser, Cancelled),
        (&["a"], "a", Completed, Completed),
    ];
    for (steps, effect, before, after) in cases {
        let mut robot = Robot::default();
        accept(&mut robot, plan(steps, json!({"desired_effects": [{"step": effect}]})));
        for step in steps {
            hear(&mut robot, arrived(1, step));
            hear(&mut robot, ended(2, "WORKFLOW_COMPLETED"));
        }
        assert_eq!((goal(&robot).state, goal(&robot).lacks_evidence), (before, before != after));
        accept(&mut robot, json!({"type": "cancel_workflow"}));
        assert_eq!((goal(&robot).state, goal(&robot).lacks_evidence), (after, false));
    }
}

#[test]
fn a_command_without_a_link_is_queued_until_the_next_hello() {
    let mut robot = running(&["a"]);
    let hello = json!({"type": "hello", "device_id": "a1", "contract_version": "",
        "bridge_version": "", "capabilities": [], "workflows": []});
    hear(&mut robot, hello);
    send(&mut robot, json!({"type": "pause_workflow"}));
    let kinds: Vec<_> = robot.timeline.iter().map(|it| json!(it)["kind"].clone()).collect();
    assert_eq!(kinds, ["queued", "heard", "heard", "sent", "sent"]);
}

fn history() -> Vec<Value> {
    vec![
        bare(1, "STARTED", "a"),
        bare(2, "BLOCKED", "a"),
        bare(3, "RESUMED", "a"),
        arrived(4, "a"),
        event(5, "STARTED", Some("b"), json!({"opened_by": "a"})),
        arrived(6, "b"),
        ended(7, "WORKFLOW_COMPLETED"),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn order_and_repeats_do_not_change_the_goal(
        (count, arrivals) in (1..=history().len()).prop_flat_map(|count| {
            (Just(count), Just([&history()[..count]; 2].concat()).prop_shuffle())
        })
    ) {
        let after = |events: &[Value]| {
            let mut robot = running(&["a", "b"]);
            events.iter().for_each(|event| _ = hear(&mut robot, event.clone()));
            goal(&robot)
        };
        prop_assert_eq!(after(&arrivals), after(&history()[..count]));
    }
}
