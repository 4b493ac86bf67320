use serde_json::{Value, json};

use super::*;
use crate::runner::rules::fixture::*;

const OK: Option<ReasonCode> = None;
const NOT_OWNER: Option<ReasonCode> = Some(ReasonCode::OWNER_MISMATCH);
const BARRED: Option<ReasonCode> = Some(ReasonCode::SPEAKER_NOT_AUTHORIZED);

fn owned(capability: &str) -> Case {
    one(capability).owned_by("owner")
}

fn barred(id: &str) -> Speaker {
    Speaker::Person { id: Some(id.to_owned()), passes_gate: false }
}

#[test]
#[rustfmt::skip]
fn what_has_the_body_and_what_guards() {
    check(|case| (has_body(&case.workflow, &case.env.catalog), is_guard(&case.workflow, &case.env.catalog)), [
        ("speech", one("speak"), (false, false)),
        ("a move", one("move"), (true, false)),
        ("cleaning that a finished workflow left", one("clean").left("a", "cleaning").closed(), (false, false)),
        ("a patrol to come", one("start_security"), (true, true)),
        ("a patrol that a finished workflow left", guard().closed(), (true, true)),
    ]);
}

#[test]
#[rustfmt::skip]
fn only_its_owner_or_the_cloud_replaces_a_guard() {
    let by = |speaker: Speaker| move |case: &Case| may_replace_others(&case.workflow, &speaker, &case.others, &case.env.catalog);
    let beside = |other| one("move").beside(other);
    check(by(Speaker::Cloud), [("the cloud", beside(guard()), true)]);
    check(by(person(Some("owner"))), [("the owner", beside(guard()), true)]);
    check(by(person(Some("guest"))), [
        ("a guest", beside(guard()), false),
        ("a guard with no owner", beside(one("start_security")), true),
        ("no guard", beside(owned("move")), true),
    ]);
    check(by(person(None)), [("an unknown speaker, a guard with no owner", beside(one("start_security")), false)]);
}

#[test]
#[rustfmt::skip]
fn anyone_may_stop_an_ordinary_workflow_and_no_more() {
    use CommandKind::*;
    let by = |kind, speaker: Speaker| move |case: &Case| {
        check_command(kind, &speaker, &case.workflow, &case.env.catalog).err().map(|rejection| rejection.code)
    };
    let for_later = || Case::of([scheduled("a", "move", WALL_MS)]).owned_by("owner");
    for kind in [Cancel, Pause] {
        check(by(kind, barred("guest")), [
            ("ordinary", owned("move"), OK),
            ("scheduled", for_later(), NOT_OWNER),
            ("scheduled, and done", for_later().completed("a"), OK),
            ("a guard", guard(), NOT_OWNER),
        ]);
        check(by(kind, barred("owner")), [("one's own guard", guard(), OK)]);
    }
    for kind in [Resume, SpeakerUpdate] {
        check(by(kind, person(Some("guest"))), [("another's", owned("move"), NOT_OWNER)]);
        check(by(kind, person(None)), [("nobody's", one("move"), OK)]);
        check(by(kind, Speaker::Cloud), [("by the cloud", guard(), OK)]);
    }
    check(by(Resume, barred("owner")), [("a barred resume", owned("move"), BARRED)]);
    check(by(SpeakerUpdate, barred("owner")), [("an update that bars", owned("move"), OK)]);
}

#[test]
#[rustfmt::skip]
fn a_plan_needs_the_gate_its_workflow_and_the_body() {
    let by = |speaker: &'static str, capability: &'static str, more: Value| move |case: &Case| {
        let mut message = json!({"cloud_workflow_id": "w", "device_task_requests": [plain("new", capability)],
            "speaker_policy": {"speaker_id": speaker, "authority_gate": "pass"}});
        message.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
        check_plan(&admitted(message), &case.workflow, &case.others, &case.env).err().map(|rejection| rejection.code)
    };
    let beside = |other| one("speak").beside(other);
    let paused_cleaning = || one("clean").left("a", "cleaning").owned_by("owner");
    check(by("guest", "move", json!({"speaker_policy": {"authority_gate": "deny"}})), [("barred", one("speak"), BARRED)]);
    check(by("guest", "speak", Value::Null), [
        ("another's workflow", owned("speak"), NOT_OWNER),
        ("beside another's move", beside(owned("move")), OK),
    ]);
    check(by("guest", "move", Value::Null), [
        ("another has the body", beside(owned("move")), NOT_OWNER),
        ("another only speaks", beside(owned("speak")), OK),
    ]);
    check(by("owner", "move", Value::Null), [("one's own has the body", beside(guard()), OK)]);
    check(by("owner", "move", json!({"on_conflict": "reject"})), [("asked not to replace", beside(owned("move")), Some(ReasonCode::BUSY))]);
    check(by("guest", "move", json!({"on_conflict": "replace"})), [
        ("insisting", beside(owned("move")), OK),
        ("not on a guard", beside(guard()), NOT_OWNER),
    ]);
    check(by("guest", "stop_security", Value::Null), [
        ("disarming", beside(guard().closed()), NOT_OWNER),
        ("when nothing is armed", beside(owned("move")), OK),
    ]);
    check(by("owner", "stop_security", Value::Null), [("disarming one's own", beside(guard().closed()), OK)]);
    check(by("guest", "pause_cleaning", Value::Null), [("pausing another's cleaning", beside(paused_cleaning()), OK)]);
    check(by("guest", "resume_cleaning", Value::Null), [
        ("resuming it", beside(paused_cleaning()), NOT_OWNER),
        ("once its workflow has ended", beside(paused_cleaning().closed()), OK),
    ]);
}

#[test]
#[rustfmt::skip]
fn the_gate_is_for_side_effects() {
    let by = |capability, speaker| one(capability).edit("a", |step| step.speaker = speaker);
    check(|case| passes_gate(case.step("a"), &case.env), [
        ("the cloud", one("move"), true),
        ("when a policy is required", one("move").robot(|env| env.config.require_speaker_policy = true), false),
        ("barred", by("move", barred("guest")), false),
        ("a personal read", by("observe_scene", barred("guest")), false),
        ("a plain read", by("get_battery", barred("guest")), true),
        ("a stop", by("stop_movement", barred("guest")), true),
    ]);
}
