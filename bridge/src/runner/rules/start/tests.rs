use serde_json::{Value, json};

use super::*;
use crate::admission::Mode;
use crate::contract::{DeviceInfo, Evidence, ReasonCode};
use crate::runner::environment::WriteBuffer;
use crate::runner::model::{CallId, HelperPhase, Outcome, Preparation, Role, Wait};
use crate::runner::rules::fixture::*;

const DUE: Turn = Turn::Due { too_late_at: Some(BootMs(NOW.0 + WINDOW)) };
const DUE_FOR_GOOD: Turn = Turn::Due { too_late_at: None };

fn turn_of(id: &str) -> impl Fn(&Case) -> Turn {
    move |case| turn(&case.workflow, case.step(id), &case.env)
}

#[test]
#[rustfmt::skip]
fn a_step_waits_for_its_dependencies() {
    let pair = || Case::of([plain("a", "move"), after("b", "rotate", "a")]);
    let optional = || Case::of([step("a", "move", json!({"optional": true})), after("b", "rotate", "a")]);
    let reader = || Case::of([plain("a", "move"), step("b", "rotate", json!({"step_completed": "a"}))]);
    let policy = |first| Case::of([
        step("a", "get_battery", json!({"wait_policy": first})),
        step("b", "rotate", json!({"wait_policy": "submitted", "depends_on": ["a"]})),
    ]);
    let two = || Case::of([plain("a", "move"), plain("c", "get_battery"), step("b", "rotate", json!({"depends_on": ["a", "c"]}))]);
    let without_a = |awaits_commit| {
        let mut case = pair();
        let (head, phase) = (case.workflow.head().clone(), case.workflow.phase().clone());
        case.workflow = Workflow::from_store(head, phase, vec![None, Some(case.step("b").clone())]);
        case.workflow.awaits_commit = awaits_commit;
        case
    };
    let skipped = StepOutcome::Skipped;
    check(turn_of("b"), [
        ("it runs", pair().running("a"), Turn::NotYet),
        ("it completed", pair().completed("a"), DUE),
        ("it failed", pair().done("a", StepOutcome::Failed(Reason::Timeout)), Turn::NotYet),
        ("it was cancelled", pair().done("a", StepOutcome::Cancelled(Reason::StoppedByPlan)), Turn::Skipped),
        ("it was skipped", pair().done("a", skipped(Reason::ConditionFalse)), Turn::Skipped),
        ("it was optional", optional().done("a", skipped(Reason::ConditionFalse)), DUE),
        ("optional, but skipped for another cause", optional().done("a", skipped(Reason::DependencySkipped)), Turn::Skipped),
        ("only a condition names it", reader().done("a", skipped(Reason::ConditionFalse)), DUE),
        ("both say submitted", policy("submitted").running("a"), DUE),
        ("only one says so", policy("completed").running("a"), Turn::NotYet),
        ("the first of two is open", two().completed("c"), Turn::NotYet),
        ("the second of two is open", two().completed("a"), Turn::NotYet),
        ("its command waits for the disk", without_a(true), Turn::NotYet),
        ("its command was rejected", without_a(false), Turn::Skipped),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_step_starts_on_time_or_not_at_all() {
    let admitted = |case: Case, ms| case.edit("a", |step| step.history.admitted_at = ago(ms));
    let delayed = || Case::of([step("a", "move", json!({"delayMs": 500}))]);
    let late = |ms| Case::of([scheduled("a", "move", WALL_MS - ms)]);
    let resumed = |case: Case, ms| case.open(|open| { open.resumed_at = Some(ago(ms)); open.released_at = NOW });
    check(turn_of("a"), [
        ("within its delay", admitted(delayed(), 499), Turn::DelayedUntil(NOW + 1)),
        ("at the end of its delay", admitted(delayed(), 500), DUE),
        ("nearly overdue", admitted(one("move"), WINDOW - 1), Turn::Due { too_late_at: Some(NOW + 1) }),
        ("overdue", admitted(one("move"), WINDOW), Turn::TooLate),
        ("overdue, but just released", admitted(one("move"), WINDOW).open(|open| open.released_at = NOW), DUE),
        ("an overdue stop", admitted(one("stop_movement"), WINDOW), Turn::TooLate),
        ("a read that was sent lately", admitted(one("get_battery"), WINDOW).running("a").missing("a"), DUE),
        ("its time has just passed", late(WINDOW), DUE),
        ("its time is long past", late(WINDOW + 1), Turn::TooLate),
        ("and a hold has lifted by itself", late(WINDOW + 1).open(|open| open.released_at = NOW), Turn::TooLate),
        ("and it was resumed before it was due", resumed(late(WINDOW + 1), 1), Turn::TooLate),
        ("and it was resumed when it was due", resumed(late(WINDOW + 1), 0), DUE),
        ("and that was long ago", resumed(admitted(late(WINDOW + 1), WINDOW), WINDOW), Turn::TooLate),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_pause_a_hold_and_an_end_keep_back_all_but_stops() {
    let planned_stop = || Case::of([plain("b", "move"), after("a", "stop_cleaning", "b")]).completed("b");
    let shutting_down = |case: Case| case.robot(|env| env.lifecycle = Lifecycle::ShuttingDown);
    let beside_failure = Case::of([plain("a", "move"), plain("b", "speak")]).done("b", StepOutcome::Failed(Reason::Timeout));
    let compensation = || Case::with_compensation([plain("b", "move")], [plain("a", "return_to_station")]).completed("b");
    check(turn_of("a"), [
        ("paused", one("move").paused(), Turn::NotYet),
        ("held", one("move").held(Reason::Interrupted), Turn::NotYet),
        ("another step has just failed", beside_failure, Turn::NotYet),
        ("a hold has just lifted", one("move").open(|open| open.hold = Hold::ByStep { since: NOW }), Turn::NotYet),
        ("shutting down", shutting_down(one("move")), Turn::NotYet),
        ("ending", one("move").ending(false), Turn::Never),
        ("a stop, paused", one("stop_movement").paused(), DUE),
        ("a stop, shutting down", shutting_down(one("stop_movement")), DUE),
        ("a stop, ending", one("stop_movement").ending(false), DUE),
        ("a planned stop, held", planned_stop().held(Reason::Interrupted), DUE_FOR_GOOD),
        ("a planned stop, paused", planned_stop().paused(), Turn::NotYet),
        ("compensation, open", compensation(), Turn::Never),
        ("compensation, ending", compensation().ending(true), DUE),
        ("compensation counts from the last step's end", compensation().ending(true).edit("b", |step| step.history.changed_at = NOW + 7), Turn::DelayedUntil(NOW + 7)),
    ]);
}

#[test]
#[rustfmt::skip]
fn only_some_phases_can_start() {
    check(turn_of("a"), [
        ("awaiting a resume", one("move").phase("a", StepPhase::Waiting(Wait::Resume)), DUE),
        ("a stale source", one("move").blocked("a", Reason::SourceStale), DUE_FOR_GOOD),
        ("a barred speaker", one("move").blocked("a", Reason::SpeakerNotAuthorized), DUE_FOR_GOOD),
        ("an unconfirmed stop", one("move").blocked("a", Reason::StopUnconfirmed), DUE_FOR_GOOD),
        ("a failed precondition", one("move").blocked("a", Reason::PreconditionFailed), Turn::Never),
        ("another's code, spelled like ours", one("move").blocked("a", Reason::Quoted(ReasonCode::SOURCE_STALE)), Turn::Never),
        ("running", one("move").running("a"), Turn::Never),
        ("stopping", one("move").cancelling("a", NOW), Turn::Never),
        ("done", one("move").completed("a"), Turn::Never),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_missing_task_is_sent_again_only_if_that_is_harmless() {
    let lost = |capability| one(capability).on_device("a", RunStatus::Submitted).missing("a");
    let unanswered = |instance: Option<&str>, idempotent| {
        let info = DeviceInfo { instance_id: instance.map(Into::into), idempotent_submit: Some(idempotent), ..DeviceInfo::default() };
        lost("move").run("a", |run| run.task.task_id = None).robot(|env| env.device.set_info(info))
    };
    check(|case| may_send_again(case.step("a"), case.step("a").run().unwrap(), &case.env), [
        ("a move", lost("move"), false),
        ("a read", lost("get_battery"), true),
        ("a stop", lost("stop_movement"), true),
        ("a read that is not missing", one("get_battery").running("a"), false),
        ("a read that was given up", lost("get_battery").run("a", |run| run.status = RunStatus::Unaccounted), false),
        ("a read, the third time", lost("get_battery").edit("a", |step| step.history.resends = 2), true),
        ("a read, the fourth time", lost("get_battery").edit("a", |step| step.history.resends = 3), false),
        ("DeviceAgent deduplicates", unanswered(Some("agent"), true), true),
        ("it does not", unanswered(Some("agent"), false), false),
        ("it has restarted", unanswered(Some("new"), true), false),
        ("it names no instance", unanswered(None, true).run("a", |run| run.task.instance = None), false),
        ("it had the task, and forgot it", unanswered(Some("agent"), true).run("a", |run| run.task.task_id = Some("t".into())), false),
    ]);
}

fn gate_of_a(case: &Case) -> String {
    let told = |verb, cause: Cause| {
        format!("{verb} {} {}", cause.reason.code(), Value::from(cause.params))
    };
    match gates(&case.workflow, case.step("a"), &case.others, &case.env) {
        Gate::Open(ops) => format!("open {}", ops.len()),
        Gate::Closed(Refusal::Block(cause)) => told("block", cause),
        Gate::Closed(Refusal::Fail(cause)) => told("fail", cause),
        Gate::Closed(Refusal::Skip(cause)) => told("skip", cause),
        other => format!("{other:?}"),
    }
}

#[track_caller]
fn check_gates<const N: usize>(rows: [(&str, Case, &str); N]) {
    check(gate_of_a, rows.map(|(name, case, gate)| (name, case, gate.to_owned())));
}

fn conditional(capability: &str, percent: u8) -> Case {
    Case::of([step(
        "a",
        capability,
        json!({"condition": {"path": "battery.percent", "op": ">=", "value": percent}}),
    )])
}

#[test]
#[rustfmt::skip]
fn the_speaker_and_the_robot_must_be_ready() {
    let barred = |case: Case| case.edit("a", |step| step.speaker = crate::admission::Speaker::Person { id: None, passes_gate: false });
    let away = |case: Case| case.robot(|env| env.device.disconnect());
    let unready = |case: Case| case.robot(|env| env.device.connect(NOW));
    let diskless = |case: Case| case.robot(|env| env.writes = WriteBuffer::without_store());
    check_gates([
        ("all is well", one("move"), "open 1"),
        ("a barred speaker", barred(one("move")), "block SPEAKER_NOT_AUTHORIZED {}"),
        ("a barred speaker's read", barred(one("get_battery")), "open 1"),
        ("DeviceAgent is away", away(one("speak")), "Wait"),
        ("a stop, DeviceAgent is away", away(one("stop_movement")), "Wait"),
        ("a cloud step, DeviceAgent is away", away(one("cloud")), "open 0"),
        ("one that reads the context", away(conditional("cloud", 1)), "Wait"),
        ("DeviceAgent has said nothing yet", unready(one("speak")), "Wait"),
        ("a stop does not wait for that", unready(one("stop_movement")), "open 1"),
        ("the disk fails", diskless(one("speak")), "Wait"),
        ("a stop does not wait for the disk", diskless(one("stop_movement")), "open 1"),
        ("the mode has changed", one("move").robot(|env| env.config.mode = Mode::Shadow), "fail MODE_RESTRICTED {}"),
    ]);
}

#[test]
#[rustfmt::skip]
fn the_context_must_be_fresh_and_agree() {
    let asked = |case: Case, call| case.phase("a", StepPhase::Preparing(Preparation { context_from: Some(CallId(call)), helpers: Vec::new() }));
    let stale = |source: &str| json!({source: {"stale": true}});
    let on_result = |result: Value| Case::of([
        plain("b", "get_battery"),
        step("a", "speak", json!({"condition": {"path": "steps.b.percent", "op": ">", "value": 9}})),
    ]).completed("b").edit("b", |step| step.result = Some(crate::json_text::JsonText::of(&result)));
    let with_input = Case::of([plain("b", "get_device_status"), step("a", "move", json!({"params": {"position": {"from": "b.room_name"}}}))]);
    check_gates([
        ("a move, no pushes", one("move").polled(json!({}), 200), "NeedsContext"),
        ("a condition, no pushes", conditional("speak", 1).polled(json!({}), 200), "NeedsContext"),
        ("a source, no pushes", one("get_battery").polled(json!({}), 200), "NeedsContext"),
        ("speech, which the button stops", one("speak").polled(json!({}), 200), "NeedsContext"),
        ("a plain read needs none", one("get_config").polled(json!({}), 200), "open 1"),
        ("asked, and not yet answered", asked(one("move"), 201).polled(json!({}), 200), "NeedsContext"),
        ("answered a while ago", asked(one("move"), 200).polled(json!({}), 200).robot(|env| env.clock.now = NOW + 51), "NeedsContext"),
        ("answered", asked(one("move"), 200).polled(json!({}), 200), "open 1"),
        ("a true condition", conditional("move", 50), "open 1"),
        ("a false one", conditional("move", 51), "skip CONDITION_FALSE {}"),
        ("one that was acted on", conditional("move", 51).edit("a", |step| step.history.has_used_condition = true), "open 1"),
        ("an unknown one", conditional("move", 1).context(stale("battery")), r#"block SOURCE_STALE {"source":"battery"}"#),
        ("a result that has the field", on_result(json!({"percent": 10})), "open 1"),
        ("one that lacks it", on_result(json!({})), r#"block VALUE_UNAVAILABLE {"step_id":"b"}"#),
        ("acting on a good source", one("clean_by_air_quality"), "open 1"),
        ("acting on a stale one", one("clean_by_air_quality").context(stale("air_quality")), r#"block SOURCE_STALE {"source":"air_quality"}"#),
        ("reading a stale one", one("get_battery").context(stale("battery")), "open 1"),
        ("the room has gone", one("move").context(json!({"map": {"rooms": [{"id": 1, "name": "주방"}]}})), r#"fail position_not_found {"target_room":"거실"}"#),
        ("an input has no value", with_input.completed("b"), "fail VALUE_UNAVAILABLE {}"),
    ]);
}

#[test]
#[rustfmt::skip]
fn the_body_must_be_free() {
    let stopping = || one("move").running("a").cancelling("a", NOW).ending(false);
    let unconfirmed = || one("move").unconfirmed("a").closed();
    let later = || Case::of([scheduled("a", "move", WALL_MS + 1)]);
    let guest = |case: Case| case.edit("a", |step| step.speaker = person(Some("guest")));
    let own_guard = Case::of([plain("a", "move"), plain("b", "speak")]).left("b", "security");
    check_gates([
        ("another is stopping", one("move").beside(stopping()), "Wait"),
        ("speech does not care", one("speak").beside(stopping()), "open 1"),
        ("nor does a step for later", later().beside(stopping()), "open 1"),
        ("a stop went unconfirmed", one("move").beside(unconfirmed()), "block STOP_UNCONFIRMED {}"),
        ("another has the body", one("move").beside(one("rotate")), "ReplaceOthers"),
        ("speech runs beside it", one("speak").beside(one("rotate")), "open 1"),
        ("so does a step for later", later().beside(one("rotate")), "open 1"),
        ("a stranger's guard has it", guest(one("move")).beside(guard()), "block OWNER_MISMATCH {}"),
        ("a stranger would disarm it", guest(one("stop_security")).beside(guard()), "block OWNER_MISMATCH {}"),
        ("its own guard has it", own_guard, "fail NO_TERMINAL_EVIDENCE {}"),
        ("a resume of what has the body", one("resume_cleaning").beside(one("clean").running("a")), "open 1"),
        ("a resume of something else", one("resume_cleaning").beside(one("move").running("a")), "fail BUSY {}"),
    ]);
}

#[test]
#[rustfmt::skip]
fn preconditions_are_met_first() {
    let cleaning = || json!({"cleaning": {"running": true}});
    let clear = || Precondition::Clear { activity: "cleaning".into(), capability: "stop_cleaning".into() };
    let ended = |ms, result: Value, evidence| HelperPhase::Completed { task: task(ago(ms)), result, evidence };
    let cleared = |ms, evidence| one("move").helper("a", Role::Clear, ended(ms, json!({}), evidence));
    let checked = |result| one("start_security").helper("a", Role::Check, ended(0, result, Evidence::Reported));
    let refused = Cause::with(Reason::Quoted("SECURITY_UNAVAILABLE".into()), "reasons", json!(["no_map"]));
    let timed_out = Cause::with(Reason::PreconditionFailed, "reasons", json!(["TIMEOUT"]));
    check(|case| preconditions(&case.workflow, case.step("a"), &case.others, &case.env), [
        ("nothing is in the way", one("move"), Precondition::Met),
        ("cleaning runs", one("move").context(cleaning()), clear()),
        ("a workflow left it running", one("move").beside(one("clean").left("a", "cleaning").closed()), clear()),
        ("speech does not care", one("speak").context(cleaning()), Precondition::Met),
        ("a scheduled move", Case::of([scheduled("a", "move", WALL_MS)]).context(cleaning()), Precondition::Met),
        ("the stop is under way", one("move").helper("a", Role::Clear, HelperPhase::Sent(task(NOW))), clear()),
        ("the stop was observed", cleared(0, Evidence::Physical).context(cleaning()), Precondition::Met),
        ("the context bears it out", cleared(0, Evidence::Reported), Precondition::Met),
        ("it does not yet", cleared(2 * CALL - 1, Evidence::Reported).context(cleaning()), Precondition::AwaitContext { until: NOW + 1 }),
        ("it never does", cleared(2 * CALL, Evidence::Reported).context(cleaning()), Precondition::Unmet(timed_out)),
        ("unchecked", one("start_security"), Precondition::Check { capability: "check_security".into() }),
        ("the check said yes", checked(json!({"available": true})), Precondition::Met),
        ("and cleaning runs", checked(json!({"available": true})).context(cleaning()), clear()),
        ("the check said no", checked(json!({"available": false, "reasons": ["no_map"]})), Precondition::Unmet(refused)),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_step_is_ready_only_if_it_passes_all_three_questions() {
    check(|case| ready_to_submit(&case.workflow, case.step("a"), &case.others, &case.env).map(|ops| ops.len()), [
        ("it does", one("move"), Some(1)),
        ("it is the cloud's", one("cloud"), None),
        ("it is not its turn", one("move").paused(), None),
        ("a gate is closed", conditional("move", 51), None),
        ("a precondition is unmet", one("start_security"), None),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_resume_waits_as_a_step_does() {
    let released = |ms| one("clean").open(|open| open.released_at = ago(ms));
    check(|case| resume_turn(&case.workflow, &case.env), [
        ("just released", released(0), DUE),
        ("released long ago", released(WINDOW), Turn::TooLate),
        ("paused again", released(0).paused(), Turn::NotYet),
        ("held", released(0).held(Reason::Interrupted), Turn::NotYet),
        ("shutting down", released(0).robot(|env| env.lifecycle = Lifecycle::ShuttingDown), Turn::NotYet),
        ("ending", released(0).ending(false), Turn::Never),
    ]);
}

#[test]
#[rustfmt::skip]
fn compensation_runs_in_order_while_all_goes_well() {
    let case = || Case::with_compensation([plain("a", "move")], [plain("say", "speak"), plain("home", "return_to_station")]).completed("a");
    let next = |case: &Case, compensate| {
        let ending = Ending { outcome: Outcome::Failed, reason: Reason::DecisionTimeout, compensate, since: NOW };
        compensation(&case.workflow, &ending, &case.others, &case.env)
    };
    assert_eq!(next(&case(), false), Compensation::Over);
    check(|case| next(case, true), [
        ("the first", case(), Compensation::Next(StepId(1))),
        ("the second", case().completed("say"), Compensation::Next(StepId(2))),
        ("one was retired", case().retired("say"), Compensation::Next(StepId(2))),
        ("all are done", case().completed("say").completed("home"), Compensation::Over),
        ("one failed", case().done("say", StepOutcome::Failed(Reason::Timeout)), Compensation::Abandon),
        ("one was cancelled", case().done("say", StepOutcome::Cancelled(Reason::StoppedByPlan)), Compensation::Abandon),
        ("a stop is unconfirmed", case().unconfirmed("a"), Compensation::Abandon),
        ("speech runs beside another's move", case().beside(one("move")), Compensation::Next(StepId(1))),
        ("a return does not", case().completed("say").beside(one("move")), Compensation::Abandon),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_step_that_needs_the_body_waits_its_turn() {
    let next_is = |key: &str| {
        let mut case = one("move");
        case.others.next_on_body = Some(crate::runner::model::WorkflowKey(key.into()));
        case
    };
    let beside = |capability| Case::of([plain("a", "move"), plain("b", "move"), plain("c", capability)]).running("b");
    let unlisted = one("move").robot(|env| {
        env.device.connect(NOW);
        env.device.set_info(DeviceInfo::default());
    });
    check_gates([
        ("DeviceAgent has not listed its tasks", unlisted.context(json!({})), "Wait"),
        ("another plan is about to take the body", next_is("other"), "Wait"),
        ("its own is", next_is("w"), "open 1"),
        ("one other task has the body", beside("move"), "open 1"),
        ("two have", beside("move").running("c"), "Wait"),
        ("the second is a read", beside("get_battery").running("c"), "open 1"),
    ]);

    let early = |id, capability, earlier: &str| step(id, capability, json!({"wait_policy": "submitted", "depends_on": [earlier]}));
    let through_read = |last| {
        let first = step("b", "move", json!({"wait_policy": "submitted"}));
        Case::of([first, early("c", "get_battery", "b"), early("a", last, "c")]).running("b").running("c")
    };
    check(|case| matches!(turn_of("a")(case), Turn::Due { .. }), [
        ("a move, behind a read, behind a move", through_read("move"), false),
        ("the first move has ended", through_read("move").completed("b"), true),
        ("a read waits for neither", through_read("get_battery"), true),
    ]);
}

#[test]
#[rustfmt::skip]
fn only_a_plain_read_may_wait_for_room_without_end() {
    let intended = |capability| {
        let mut case = one(capability);
        let id = case.id("a");
        crate::runner::reconcile::intend(&mut case.workflow, id, Vec::new(), &case.env);
        case
    };
    check(|case| turn_of("a")(case) == Turn::Due { too_late_at: None }, [
        ("the battery", intended("get_battery"), true),
        ("personal records", intended("get_schedules"), false),
    ]);
}
