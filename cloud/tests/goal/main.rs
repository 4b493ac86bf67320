mod remainder;

use a1_bridge::Catalog;
use a1_bridge::contract::{CloudMessage, StepState};
use a1_cloud::{
    Command, Decision, GAP_WAIT_MS, Goal, GoalState, GoalView, Incoming, LEASE_MS, REPLAN_BUDGET,
    Supervised, Work,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

/// Through the stored form, as in a Lambda function.
fn hear(record: &mut Goal, message: Value) -> bool {
    *record = serde_json::from_value(json!(record)).unwrap();
    record.hear(&Incoming::parse(&message.to_string()).unwrap(), 0)
}

fn send(record: &mut Goal, mut message: Value) -> String {
    message["cloud_workflow_id"] = "wf".into();
    let intent = serde_json::from_value(message.clone()).unwrap();
    let message = serde_json::from_value(message).unwrap();
    let rooms: Vec<_> = serde_json::from_value(json!([{"id": "r2", "name": "안방"}])).unwrap();
    record.send(Command::new(message, intent, &Catalog::builtin(), &rooms).unwrap(), 0)
}

fn accept(record: &mut Goal, message: Value) {
    let id = send(record, message);
    hear(record, json!({"type": "receipt", "request_id": id, "status": "accepted"}));
}

fn plan(ids: &[&str], mut more: Value) -> Value {
    more["type"] = "device_task_requests".into();
    more["device_task_requests"] = ids
        .iter()
        .map(|id| json!({"cloud_step_id": id, "capability": "move", "params": {"position": id}}))
        .collect();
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

fn running(ids: &[&str]) -> Goal {
    let mut record = Goal::new("wf");
    accept(&mut record, plan(ids, json!({})));
    record.take_due(0);
    record
}

fn goal(record: &Goal) -> GoalView {
    record.view()
}

fn state_after(record: &mut Goal, message: Value) -> GoalState {
    hear(record, message);
    goal(record).state
}

#[test]
fn a_goal_completes_only_with_the_workflows_last_event() {
    let mut record = running(&["a"]);
    assert_eq!(state_after(&mut record, bare(1, "STARTED", "a")), GoalState::Active);
    assert_eq!(state_after(&mut record, arrived(2, "a")), GoalState::WaitingEvent);
    assert_eq!(state_after(&mut record, ended(3, "WORKFLOW_COMPLETED")), GoalState::Completed);
    assert_eq!(goal(&record).step_results["a"], json!({"outcome": "arrived"}));
    assert_eq!(goal(&record).decision, None);

    accept(&mut record, plan(&["b"], json!({})));
    assert_eq!(goal(&record).state, GoalState::WaitingEvent, "an extension opens it again");
    assert_eq!(state_after(&mut record, arrived(4, "b")), GoalState::WaitingEvent);
    assert_eq!(state_after(&mut record, ended(5, "WORKFLOW_COMPLETED")), GoalState::Completed);
}

#[test]
fn a_plan_without_steps_waits_for_no_event() {
    assert_eq!(goal(&running(&[])).state, GoalState::Completed);
}

#[test]
fn an_arrival_that_was_only_reported_does_not_achieve_the_goal() {
    let mut record = running(&["a"]);
    hear(&mut record, event(1, "COMPLETED", Some("a"), json!({"evidence": "reported"})));
    assert_eq!(state_after(&mut record, ended(2, "WORKFLOW_COMPLETED")), GoalState::WaitingUser);
    assert!(!goal(&record).effects[0].proven);
}

#[test]
fn a_skipped_step_matters_only_if_its_effect_was_asked_for() {
    let asked = json!({"desired_effects": [{"step": "a"}]});
    for (intent, expected) in [(json!({}), GoalState::Completed), (asked, GoalState::WaitingUser)] {
        let mut record = Goal::new("wf");
        accept(&mut record, plan(&["a"], intent));
        hear(&mut record, bare(1, "SKIPPED", "a"));
        assert_eq!(state_after(&mut record, ended(2, "WORKFLOW_COMPLETED")), expected);
    }
}

#[test]
fn a_command_is_repeated_unchanged_until_its_receipt() {
    let mut record = Goal::new("wf");
    let id = send(&mut record, plan(&["a"], json!({})));
    let first = record.take_due(0);
    assert!(json!(first)[0]["expires_at_ms"].is_u64());
    assert_eq!(goal(&record).state, GoalState::Candidate);
    record.repeat_commands();
    assert_eq!(record.take_due(0), first);

    let receipt = json!({"type": "receipt", "request_id": id, "status": "rejected"});
    assert_eq!(state_after(&mut record, receipt), GoalState::Rejected);
    record.repeat_commands();
    assert_eq!(record.take_due(0), []);
}

#[test]
fn a_task_that_goes_on_by_itself_closes_its_decision() {
    let mut record = running(&["a"]);
    assert_eq!(state_after(&mut record, bare(1, "BLOCKED", "a")), GoalState::Replanning);
    record.dismiss_decision();
    assert!(matches!(goal(&record).decision, Some(Decision::Event(_))));
    assert_eq!(state_after(&mut record, bare(2, "RESUMED", "a")), GoalState::Active);
    assert_eq!((goal(&record).decision, goal(&record).replans_used), (None, 0));
}

#[test]
fn a_signal_opens_a_decision_and_holds_nothing() {
    let mut record = running(&["a"]);
    hear(&mut record, bare(1, "STARTED", "a"));
    let signal = json!({"type": "device_signal", "event_fingerprint": "s", "ts_ms": 0,
        "signal": "LOW_BATTERY", "cloud_workflow_ids": ["wf"]});
    assert_eq!(state_after(&mut record, signal), GoalState::Active);
    assert!(matches!(goal(&record).decision, Some(Decision::Signal(_))));
    record.dismiss_decision();
    assert_eq!(goal(&record).decision, None);
}

#[test]
fn a_replan_may_reuse_a_retired_id() {
    let mut record = running(&["a", "b"]);
    hear(&mut record, arrived(1, "a"));
    hear(&mut record, bare(2, "BLOCKED", "b"));
    accept(&mut record, plan(&["b"], json!({"replan": true, "plan_id": "p2"})));
    hear(&mut record, bare(3, "CANCELLED", "b"));
    hear(&mut record, event(4, "STARTED", Some("b"), json!({"plan_id": "p2"})));
    let steps: Vec<_> = goal(&record).steps.iter().map(|it| (it.state, it.retired)).collect();
    use StepState::*;
    assert_eq!(steps, [(Completed, false), (Cancelled, true), (Running, false)]);
    assert_eq!((goal(&record).decision, goal(&record).replans_used), (None, 1));
}

#[test]
fn past_its_budget_a_goal_is_cancelled_and_fails() {
    let mut record = running(&["s0"]);
    let last = u64::from(REPLAN_BUDGET);
    for n in 0..last {
        hear(&mut record, bare(n + 1, "BLOCKED", &format!("s{n}")));
        assert!(goal(&record).decision.is_some());
        accept(&mut record, plan(&[&format!("s{}", n + 1)], json!({"replan": true})));
    }
    let cancels = |record: &mut Goal| {
        let is_cancel = |it: &CloudMessage| matches!(it, CloudMessage::CancelWorkflow(_));
        record.take_due(0).into_iter().filter(is_cancel).count()
    };
    assert_eq!(cancels(&mut record), 0);
    hear(&mut record, bare(last + 1, "BLOCKED", &format!("s{last}")));
    assert_eq!((goal(&record).decision, cancels(&mut record)), (None, 1));
    assert_eq!(state_after(&mut record, ended(last + 2, "WORKFLOW_CANCELLED")), GoalState::Failed);
    assert_eq!(goal(&record).gave_up_on.unwrap().cloud_step_id, Some(format!("s{last}")));
}

/// Step `a` is blocked. Each replan has one step, and that of the last arrives.
fn after_replans(intent: Value, replans: &[(&str, Value)]) -> (GoalState, Vec<String>) {
    let mut record = Goal::new("wf");
    accept(&mut record, plan(&["a"], intent));
    let mut last = bare(1, "BLOCKED", "a");
    hear(&mut record, last.clone());
    for (n, (id, intent)) in replans.iter().enumerate() {
        let mut replan = plan(&[id], intent.clone());
        (replan["replan"], replan["plan_id"]) = (true.into(), format!("p{n}").into());
        last = arrived(2, id);
        last["plan_id"] = replan["plan_id"].clone();
        accept(&mut record, replan);
    }
    hear(&mut record, last);
    let state = state_after(&mut record, ended(3, "WORKFLOW_COMPLETED"));
    let missing = goal(&record).effects.into_iter().filter(|effect| !effect.proven);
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
        let mut record = Goal::new("wf");
        accept(&mut record, plan(steps, json!({"desired_effects": [{"step": effect}]})));
        for step in steps {
            hear(&mut record, arrived(1, step));
            hear(&mut record, ended(2, "WORKFLOW_COMPLETED"));
        }
        assert_eq!((goal(&record).state, goal(&record).lacks_evidence), (before, before != after));
        accept(&mut record, json!({"type": "cancel_workflow"}));
        assert_eq!((goal(&record).state, goal(&record).lacks_evidence), (after, false));
    }
}

fn replan(step: Value) -> Value {
    json!({"type": "device_task_requests", "replan": true, "plan_id": "p2", "device_task_requests": [step]})
}

fn of_replan(mut event: Value) -> Value {
    event["plan_id"] = "p2".into();
    event
}

#[test]
fn an_effect_is_a_capability_with_its_target_whatever_the_step_is_called() {
    use GoalState::*;
    let go = |id: &str, room: &str| json!({"cloud_step_id": id, "capability": "move", "params": {"position": room}});
    let cases = [
        (json!({"cloud_step_id": "a", "capability": "return_to_station"}), WaitingUser),
        (go("a", "거실"), WaitingUser),
        (go("a", "안방"), Completed),
        (go("again", "r2"), Completed),
        (json!({"cloud_step_id": "b", "token_text": "<sk_100>(position=안방)<sk_end>"}), Completed),
    ];
    for (step, expected) in cases {
        for effects in [json!(null), json!([{"step": "a"}])] {
            let mut record = Goal::new("wf");
            let first = json!({"type": "device_task_requests", "desired_effects": effects, "device_task_requests": [go("a", "안방")]});
            accept(&mut record, first);
            hear(&mut record, bare(1, "BLOCKED", "a"));
            accept(&mut record, replan(step.clone()));
            hear(&mut record, of_replan(arrived(2, step["cloud_step_id"].as_str().unwrap())));
            assert_eq!(
                state_after(&mut record, ended(3, "WORKFLOW_COMPLETED")),
                expected,
                "{step}"
            );
        }
    }
}

#[test]
fn each_try_keeps_its_own_events_though_the_receipt_is_lost() {
    let mut record = running(&["a"]);
    hear(&mut record, bare(1, "BLOCKED", "a"));
    send(&mut record, plan(&["a"], json!({"replan": true, "plan_id": "p2"})));
    hear(&mut record, of_replan(bare(3, "STARTED", "a")));
    hear(&mut record, bare(2, "CANCELLED", "a"));
    let states: Vec<_> = goal(&record).steps.iter().map(|step| step.state).collect();
    assert_eq!(states, [StepState::Cancelled, StepState::Running]);
    assert_eq!((record.take_due(0), record.state()), (vec![], GoalState::Active));
}

#[test]
fn a_step_that_completes_as_its_replan_travels_is_not_owed_twice() {
    let mut record = running(&["a"]);
    accept(&mut record, plan(&["a"], json!({"replan": true})));
    hear(&mut record, arrived(1, "a"));
    assert_eq!(state_after(&mut record, ended(2, "WORKFLOW_COMPLETED")), GoalState::Completed);
}

#[test]
fn a_given_result_is_kept_and_proves_only_its_own_step() {
    let mut record = Goal::new("wf");
    let steps = json!([{"cloud_step_id": "ask", "task_type": "cloud_step"}]);
    accept(&mut record, json!({"type": "device_task_requests", "device_task_requests": steps}));
    let proven =
        |record: &Goal| goal(record).effects.iter().map(|it| it.proven).collect::<Vec<_>>();
    accept(&mut record, plan(&[], json!({"step_results": {"aks": {"a": 1}}})));
    assert_eq!(proven(&record), [false]);
    accept(&mut record, plan(&[], json!({"step_results": {"ask": {"a": 2}}})));
    hear(
        &mut record,
        event(1, "COMPLETED", Some("ask"), json!({"result": {}, "taskMethod": null})),
    );
    assert_eq!(
        (proven(&record), &goal(&record).step_results["ask"]),
        (vec![true], &json!({"a": 2}))
    );
}

#[test]
fn a_gap_is_waited_for_and_a_late_event_still_counts() {
    let mut record = running(&["a"]);
    assert!(!state_after(&mut record, ended(3, "WORKFLOW_COMPLETED")).is_final());
    let unknown =
        json!({"type": "task_event", "eventName": "NEW", "seq": 1, "event_fingerprint": "f1"});
    assert!(hear(&mut record, unknown));
    assert_eq!((record.due_at_ms(), goal(&record).end), (Some(GAP_WAIT_MS), None));
    record.take_due(GAP_WAIT_MS);
    assert_eq!((record.due_at_ms(), goal(&record).missing_events), (None, 1));
    assert_eq!(state_after(&mut record, arrived(2, "a")), GoalState::Completed);
    assert!(!hear(&mut record, arrived(2, "a")));
}

#[test]
fn a_seq_that_a_restarted_bridge_uses_again_is_a_new_fact() {
    let mut record = running(&["a"]);
    hear(&mut record, bare(1, "STARTED", "a"));
    let again = event(1, "BLOCKED", Some("a"), json!({"event_fingerprint": "other"}));
    assert_eq!(state_after(&mut record, again.clone()), GoalState::Replanning);
    assert!(!hear(&mut record, again));
}

#[test]
fn a_workflow_that_was_lost_with_the_store_fails() {
    let mut record = running(&["a"]);
    let hello = json!({"type": "hello", "device_id": "a1", "contract_version": "",
        "bridge_version": "", "capabilities": [], "workflows": []});
    assert_eq!(state_after(&mut record, hello), GoalState::WaitingEvent);
    assert!(matches!(record.take_due(0)[..], [CloudMessage::GetStatus(_)]));
    record.take_due(GAP_WAIT_MS);
    assert_eq!((record.state(), goal(&record).lost), (GoalState::Failed, true));
}

#[test]
fn an_old_resume_is_not_sent() {
    let mut record = running(&["a"]);
    send(&mut record, json!({"type": "resume_workflow"}));
    assert_eq!((record.take_due(100_000).len(), record.take_due(3_600_000).len()), (1, 0));
}

#[test]
fn a_call_is_leased_to_one_handler_and_answered_once() {
    let mut record = Supervised::new("wf");
    accept(&mut record.goal, plan(&["a"], json!({})));
    hear(&mut record.goal, bare(1, "BLOCKED", "a"));
    let jobs = record.claim(0);
    assert!(matches!(jobs[..], [ref job] if matches!(job.work, Work::Decision(_))));
    assert_eq!((record.claim(1), record.due_at_ms()), (vec![], Some(LEASE_MS)));
    assert_eq!(record.claim(LEASE_MS), jobs);
    assert_eq!([record.finish(&jobs[0].key), record.finish(&jobs[0].key)], [true, false]);
    assert_eq!(record.due_at_ms(), None);

    hear(&mut record.goal, bare(2, "BLOCKED", "a"));
    let overtaken = record.claim(0).remove(0);
    hear(&mut record.goal, bare(3, "RESUMED", "a"));
    assert!(!record.finish(&overtaken.key));
}

fn due_kinds(record: &mut Goal) -> Vec<String> {
    record.repeat_commands();
    let kind = |it: &CloudMessage| json!(it)["type"].as_str().unwrap()[..4].to_owned();
    record.take_due(0).iter().map(kind).collect()
}

#[test]
fn what_starts_motion_waits_its_turn_and_what_stops_it_does_not() {
    let mut record = Goal::new("wf");
    let first = send(&mut record, plan(&["a"], json!({})));
    send(&mut record, json!({"type": "pause_workflow"}));
    send(&mut record, plan(&["b"], json!({})));
    assert_eq!(due_kinds(&mut record), ["devi", "paus"]);
    hear(&mut record, json!({"type": "receipt", "request_id": first, "status": "accepted"}));
    assert_eq!(due_kinds(&mut record), ["paus"]);
    let stop = json!([{"cloud_step_id": "s", "capability": "stop_movement"}]);
    send(&mut record, json!({"type": "device_task_requests", "device_task_requests": stop}));
    assert_eq!(due_kinds(&mut record), ["paus", "devi"]);

    let mut record = Goal::new("wf");
    send(&mut record, plan(&["a"], json!({})));
    send(&mut record, json!({"type": "cancel_workflow"}));
    assert_eq!(due_kinds(&mut record), ["canc"]);

    let mut record = running(&["a"]);
    send(&mut record, json!({"type": "resume_workflow"}));
    send(&mut record, json!({"type": "pause_workflow"}));
    assert_eq!(due_kinds(&mut record), ["paus"]);
}

#[test]
fn a_result_without_a_receipt_does_not_outlive_a_replan() {
    let mut record = running(&["a"]);
    send(&mut record, plan(&[], json!({"step_results": {"a": {}}})));
    let replan = send(&mut record, plan(&["a"], json!({"replan": true})));
    assert_eq!(json!(record.take_due(0))[0]["request_id"], replan);
    hear(&mut record, json!({"type": "receipt", "request_id": replan, "status": "accepted"}));
    assert!(due_kinds(&mut record).is_empty());
}

#[test]
fn a_replan_or_an_extension_cannot_lose_a_wish_by_accident() {
    let named = json!({"desired_effects": [{"step": "a"}]});
    let elsewhere =
        json!({"cloud_step_id": "a", "capability": "move", "params": {"position": "x"}});
    let worded = json!({"utterance": "go"});
    for (first, later) in [(&named, &named), (&json!({}), &named), (&json!({}), &worded)] {
        let mut record = Goal::new("wf");
        accept(&mut record, plan(&["a"], first.clone()));
        let mut message = replan(elsewhere.clone());
        message.as_object_mut().unwrap().extend(later.as_object().unwrap().clone());
        accept(&mut record, message);
        hear(&mut record, of_replan(arrived(1, "a")));
        assert_eq!(
            state_after(&mut record, ended(2, "WORKFLOW_COMPLETED")),
            GoalState::WaitingUser
        );
    }
    let mut record = Goal::new("wf");
    accept(&mut record, plan(&["a"], named));
    accept(&mut record, plan(&["b"], json!({})));
    assert_eq!(goal(&record).effects.len(), 2);
}

#[test]
fn an_id_that_the_robot_has_forgotten_starts_a_new_goal() {
    let mut record = running(&["a"]);
    hear(&mut record, arrived(1, "a"));
    hear(&mut record, ended(2, "WORKFLOW_COMPLETED"));
    accept(&mut record, plan(&["a"], json!({})));
    assert_eq!((record.state(), goal(&record).effects[0].proven), (GoalState::WaitingEvent, false));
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
            let mut record = running(&["a", "b"]);
            events.iter().for_each(|event| _ = hear(&mut record, event.clone()));
            goal(&record)
        };
        prop_assert_eq!(after(&arrivals), after(&history()[..count]));
    }
}
