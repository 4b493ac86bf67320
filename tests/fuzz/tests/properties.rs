use a1_bridge::contract::{Decoded, ReasonCode, decode};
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
    let line =
        r#"{"event": {"eventName": "FAILED", "task_id": 4, "reason_code": 17, "stage": {}}}"#;
    let event =
        serde_json::from_str::<a1_bridge::contract::DeviceLine>(line).unwrap().event.unwrap();
    assert_eq!(ReasonCode::from(event.reason_code.unwrap().as_str()).as_str(), "17");
    assert_eq!(ReasonCode::from("IOException: /data/user/0"), ReasonCode::DEVICE_ERROR);
}
