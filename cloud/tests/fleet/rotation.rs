use a1_cloud::{Admitted, Credentials, Rotation};
use serde_json::{Value, json};

use crate::receipt;

/// With the connection of the token "old".
fn rotating() -> (Credentials, Option<Admitted>) {
    let mut credentials = Credentials::default();
    credentials.replace("old");
    credentials.rotate();
    let old = connect(&credentials, "old", 0);
    (credentials, old)
}

fn connect(credentials: &Credentials, token: &str, connected_at_ms: u64) -> Option<Admitted> {
    Some(Admitted { serial: credentials.admit(token)?, connected_at_ms })
}

fn answer(credentials: &mut Credentials, command: &Value, answer: &str) {
    credentials.hear(&serde_json::from_value(receipt(command, answer)).unwrap());
}

fn admitted<const N: usize>(credentials: &Credentials, tokens: [&str; N]) -> [bool; N] {
    tokens.map(|token| credentials.admit(token).is_some())
}

#[test]
fn both_tokens_work_until_a_connection_with_the_new_one_has_lasted() {
    let (mut credentials, old) = rotating();
    assert_eq!(credentials.take_due(None, "unsent", 0), None);
    let command = json!(credentials.take_due(old, "secret", 0));
    assert_eq!(command["token"], "secret");
    assert!(!format!("{} {credentials:?}", json!(credentials)).contains("secret"));
    answer(&mut credentials, &command, "accepted");
    assert_eq!((credentials.rotation(), credentials.due_at_ms(old)), (&Rotation::Delivered, None));

    // A connection that was short proves nothing, and the robot comes back with the old token.
    credentials.take_due(connect(&credentials, "secret", 1_000), "unsent", 6_000);
    credentials.take_due(connect(&credentials, "old", 7_000), "unsent", 60_000);
    assert_eq!(admitted(&credentials, ["old", "secret", "unsent"]), [true, true, false]);

    let new = connect(&credentials, "secret", 70_000);
    assert_eq!(credentials.due_at_ms(new), Some(80_000));
    credentials.take_due(new, "unsent", 80_000);
    assert_eq!(admitted(&credentials, ["old", "secret", "unsent"]), [false, true, false]);
    assert_eq!((credentials.rotation(), credentials.due_at_ms(new)), (&Rotation::Done, None));
}

#[test]
fn with_no_receipt_the_robot_may_connect_with_any_try() {
    for taken in ["first", "second"] {
        let (mut credentials, old) = rotating();
        assert!(credentials.take_due(old, "first", 0).is_some());
        assert!(credentials.take_due(old, "early", 4_999).is_none());
        assert!(credentials.take_due(old, "second", 5_000).is_some());
        credentials.take_due(connect(&credentials, taken, 6_000), "unsent", 16_000);
        assert_eq!(admitted(&credentials, ["old", taken, "second"]), [false, true, true]);
        assert_eq!(credentials.rotation(), &Rotation::Done);
    }
}

#[test]
fn a_link_that_answers_nothing_never_costs_the_working_token() {
    let (mut credentials, old) = rotating();
    for hour in 0..100 {
        assert!(credentials.take_due(old, &format!("t{hour}"), hour * 3_600_000).is_some());
    }
    assert_eq!(admitted(&credentials, ["old", "t0", "t99"]), [true, false, true]);
}

#[test]
fn a_full_disk_is_tried_again_and_a_refusal_is_not() {
    let (mut credentials, old) = rotating();
    for (now_ms, token, code) in [(0, "a", "STORAGE_UNAVAILABLE"), (5_000, "b", "INVALID_MESSAGE")]
    {
        let command = json!(credentials.take_due(old, token, now_ms).unwrap());
        answer(&mut credentials, &command, code);
    }
    assert_eq!(
        credentials.rotation(),
        &Rotation::Refused { reason_code: "INVALID_MESSAGE".into() }
    );
    assert_eq!(admitted(&credentials, ["old", "a", "b"]), [true, false, false]);
    assert_eq!(credentials.due_at_ms(old), None);
}

#[test]
fn a_second_rotation_is_not_ended_by_the_firsts_token() {
    let (mut credentials, old) = rotating();
    let first = json!(credentials.take_due(old, "first", 0));
    credentials.rotate();
    answer(&mut credentials, &first, "accepted");
    let connection = connect(&credentials, "first", 0);
    assert!(credentials.take_due(connection, "unsent", 10_000).is_none());
    assert!(credentials.take_due(connection, "second", 10_000).is_some());
    assert_eq!(admitted(&credentials, ["old", "first", "second"]), [false, true, true]);
}

#[test]
fn a_connection_whose_token_was_replaced_gets_no_new_one() {
    let (mut credentials, old) = rotating();
    credentials.replace("provisioned");
    credentials.rotate();
    assert_eq!(credentials.take_due(old, "secret", 60_000), None);
    assert_eq!(admitted(&credentials, ["old", "provisioned"]), [false, true]);
}
