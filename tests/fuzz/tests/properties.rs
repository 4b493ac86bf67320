use a1_bridge::contract::{CallArgs, Decoded, ReasonCode, decode};
use a1_bridge::parse_token;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

const SEEDS: &str = include_str!("../messages.jsonl");

fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        Just(u64::MAX.into()),
        any::<f64>().prop_map(Value::from),
        "a|b|c|wf|move|거실|\\PC{0,8}".prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::btree_map("from|all|not|path|[a-z]{1,4}", inner, 0..3)
                .prop_map(Value::from_iter),
        ]
    })
}

fn pointers(value: &Value, at: String, all: &mut Vec<String>) {
    match value {
        Value::Array(items) => items
            .iter()
            .enumerate()
            .for_each(|(index, it)| pointers(it, format!("{at}/{index}"), all)),
        Value::Object(fields) => {
            fields.iter().for_each(|(key, it)| pointers(it, format!("{at}/{key}"), all))
        }
        _ => {}
    }
    all.push(at);
}

fn a_move() -> Value {
    json!({"cloud_workflow_id": "wf", "device_task_requests": [{"cloud_step_id": "go", "capability": "move", "params": {"position": "안방"}}]})
}

/// Each with the fields without which it says something else, such as "cancel another workflow".
fn stops() -> [(Value, &'static [&'static str]); 4] {
    let speaker =
        json!({"speaker_id": "guest", "speaker_state": "identified", "authority_gate": "deny"});
    let control = |kind| json!({"type": kind, "cloud_workflow_id": "wf", "request_id": "r", "issued_at_ms": 1_800_000_000_000_u64, "compensate": false, "speaker_policy": speaker});
    let plan = |id| {
        json!({"type": "device_task_requests", "cloud_workflow_id": id, "request_id": "r", "plan_id": "p", "experience_id": "e",
        "issued_at_ms": 1_800_000_000_000_u64, "expires_at_ms": 1_800_000_060_000_u64, "replan": false, "on_conflict": "replace", "speaker_policy": speaker,
        "device_task_requests": [
            {"cloud_step_id": "halt", "task_type": "device_intent_step", "capability": "stop_movement", "params": {}, "wait_policy": "completed", "optional": false, "timeoutMs": 9000, "step_purpose": "정지"},
            {"cloud_step_id": "say", "capability": "speak", "params": {"text": "네"}, "depends_on": ["halt"]}]})
    };
    let of_plan: &[_] = &[
        "",
        "/device_task_requests",
        "/device_task_requests/0",
        "/device_task_requests/0/capability",
    ];
    [
        (control("cancel_workflow"), &["", "/type"]),
        (control("pause_workflow"), &["", "/type"]),
        (plan("wf"), of_plan),
        (plan("other"), of_plan),
    ]
}

/// One or two letters left out, doubled, changed or in the other case.
fn misspell(name: &str, slips: &[(prop::sample::Index, u8)]) -> String {
    let mut letters: Vec<_> = name.chars().collect();
    for (at, kind) in slips {
        let at = at.index(letters.len() - 1);
        match kind % 4 {
            0 => drop(letters.remove(at)),
            1 => letters.insert(at, letters[at]),
            2 => letters[at] = 'q',
            _ => letters[at] = letters[at].to_ascii_uppercase(),
        }
    }
    letters.into_iter().collect()
}

fn is_move(call: &CallArgs) -> bool {
    call.submission().is_some_and(|it| it.task_method.as_deref() == Some("setMoveTo"))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(400) })]

    #[test]
    fn any_text_survives_being_a_token_argument(arguments in prop::collection::btree_map("[a-z]{1,6}", any::<String>(), 0..4)) {
        let arguments = arguments.into_iter().map(|(key, value)| (key, value.into())).collect();
        prop_assert_eq!(parse_token(&a1_fuzz::write_token("sk_1", &arguments)).unwrap().arguments, arguments);
    }

    #[test]
    fn token_shaped_noise_is_refused_or_understood(text in r#"<sk_4>(\(|\)|\[|\]|=|,| |"|'|\\|a|방|<sk_end>){0,12}"#) {
        a1_fuzz::check_token(&text);
    }

    #[test]
    fn a_message_with_any_field_replaced_is_handled(which: prop::sample::Index, field: prop::sample::Index, value in any_json()) {
        let mut messages: Vec<Value> = SEEDS.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let (at, mut all) = (which.index(messages.len()), Vec::new());
        pointers(&messages[at], String::new(), &mut all);
        *messages[at].pointer_mut(field.get::<String>(&all)).unwrap() = value;
        a1_fuzz::check_message(&format!("{}\n{}", messages[0], messages[at]));
    }

    #[test]
    fn a_stop_with_any_field_damaged_still_stops(which in 0..4_usize, field: prop::sample::Index, value in any_json()) {
        let ((mut stop, essential), mut all) = (stops()[which].clone(), Vec::new());
        pointers(&stop, String::new(), &mut all);
        all.retain(|pointer| !essential.contains(&pointer.as_str()));
        let field = field.get::<String>(&all);
        let is_id = value.as_str().is_some_and(|id| !id.is_empty()) || value.is_number();
        prop_assume!(!(which < 2 && field == "/cloud_workflow_id" && is_id));
        *stop.pointer_mut(field).unwrap() = value;
        let calls = a1_fuzz::calls_after(&[a_move(), stop.clone()]);
        prop_assert!(calls.iter().any(|call| matches!(call, CallArgs::CancelTask { .. })), "{stop}");
        prop_assert!(!calls.iter().any(is_move), "{stop}");
    }

    #[test]
    fn a_misspelt_guard_never_lets_the_robot_move_early(which in 0..8_usize, slips in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..3)) {
        let guards = [
            ("depends_on", json!(["ask"])), ("after_step", json!("ask")), ("input_from", json!("ask")), ("delayMs", json!(60_000)),
            ("run_at_ms", json!(1_800_000_060_000_u64)), ("condition", json!({"path": "battery.percent", "op": ">", "value": 90})),
            ("speaker_policy", json!({"speaker_id": "guest", "authority_gate": "deny"})), ("execution_target", json!("cloud")),
        ];
        let (name, value) = guards[which].clone();
        let mut plan = a_move();
        plan["device_task_requests"].as_array_mut().unwrap().push(json!({"cloud_step_id": "ask", "task_type": "cloud_step"}));
        prop_assert!(a1_fuzz::calls_after(&[plan.clone()]).iter().any(is_move));
        plan["device_task_requests"][0][misspell(name, &slips)] = value;
        let moves_now = |call: &CallArgs| is_move(call) && call.submission().unwrap().run_at_ms.is_none();
        prop_assert!(!a1_fuzz::calls_after(&[plan.clone()]).iter().any(moves_now), "{plan}");
    }

    #[test]
    fn nesting_is_refused_exactly_past_the_limit(depth in 1_usize..400) {
        let text = format!(r#"{{"type": "get_status", "x": {}{}}}"#, "[".repeat(depth), "]".repeat(depth));
        match decode(&text) {
            Decoded::Unreadable { rejection, .. } => prop_assert!(depth >= 32 && rejection.code == ReasonCode::LIMIT_EXCEEDED),
            _ => prop_assert!(depth < 32),
        }
    }
}

#[test]
fn tokens_as_a_planner_writes_them() {
    let cases = [
        ("<sk_100>(position=거실)<sk_end>", json!({"position": "거실"})),
        (
            " <sk_100> ( position = 아이방(2층) , speed=2, ) <sk_end>\r\n",
            json!({"position": "아이방(2층)", "speed": "2"}),
        ),
        (
            r#"<sk_4>(areas=[거실, "안방, 큰"], text='a)b')"#,
            json!({"areas": ["거실", "안방, 큰"], "text": "a)b"}),
        ),
        ("<sk_move_bedroom>", json!({})),
        ("<sk_4>()<sk_end>", json!({})),
    ];
    for (text, expected) in cases {
        assert_eq!(Value::from(parse_token(text).unwrap().arguments), expected, "{text}");
    }
    for wrong in [
        "",
        "sk_4",
        "<>",
        "<sk_4>(a=1",
        "<sk_4>(a)",
        "<sk_4>(a=1, a=2)",
        "<sk_4>(a=거실, 안방)",
        "<sk_4><sk_end><sk_100><sk_end>",
    ] {
        assert!(parse_token(wrong).is_err(), "{wrong}");
    }
}

#[test]
fn a_message_past_the_limits_keeps_its_ids_for_the_receipt() {
    let deep = format!("{}{}", "[".repeat(5_000), "]".repeat(5_000));
    for excess in [deep, format!("{:?}", "x".repeat(200_000))] {
        let decoded =
            decode(&format!(r#"{{"type": "get_status", "x": {excess}, "request_id": "r"}}"#));
        assert!(matches!(decoded, Decoded::Unreadable { request_id: Some(id), .. } if id == "r"));
    }
}

#[test]
fn a_numeric_reason_does_not_hide_a_failure_and_free_text_is_no_code() {
    let event = r#"{"eventName": "FAILED", "task_id": 4, "reason_code": 17, "stage": {}}"#;
    let event: a1_bridge::contract::DeviceEvent = serde_json::from_str(event).unwrap();
    assert_eq!(ReasonCode::from(event.reason_code.unwrap().as_str()).as_str(), "17");
    assert_eq!(ReasonCode::from("IOException: /data/user/0"), ReasonCode::DEVICE_ERROR);
}
