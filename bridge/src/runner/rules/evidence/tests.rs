use serde_json::{Value, json};

use super::*;
use crate::contract::{ReasonCode, TaskIds};
use crate::dialect::Progress;
use crate::runner::model::HelperPhase;
use crate::runner::rules::fixture::*;

fn blocked(code: &str) -> RunStatus {
    RunStatus::Blocked(Reason::Quoted(code.into()))
}

fn update(news: TaskNews, result: Value) -> TaskUpdate {
    let (ids, result) = (TaskIds::default(), TaskResult(Some(result)));
    TaskUpdate {
        ids,
        news,
        result,
        reason_code: None,
        reason_params: Fields::new(),
        method: None,
        params: None,
    }
}

fn cleaning(running: bool) -> Value {
    json!({"cleaning": {"running": running}})
}

#[test]
#[rustfmt::skip]
fn late_news_never_takes_a_task_back() {
    use RunStatus::{Paused, Queued, Running, Submitted, Unaccounted};
    use TaskNews::{Accepted, Became, Started, Status};
    let progress = || TaskNews::Progress(Progress::Stage(None));
    let rows = [
        (Submitted, Accepted, None, Submitted, false),
        (Queued, Accepted, None, Queued, false),
        (Submitted, Status(TaskState::Scheduled), None, Queued, false),
        (Submitted, Started, None, Running, false),
        (Queued, progress(), None, Running, false),
        (Running, Status(TaskState::Queued), None, Running, false),
        (Running, Became(TaskState::Paused), None, Paused, false),
        (Paused, Started, None, Paused, true),
        (Paused, progress(), None, Paused, true),
        (Paused, Became(TaskState::Running), None, Running, false),
        (Running, Became(TaskState::Blocked), None, blocked("DEVICE_ERROR"), false),
        (blocked("A"), Status(TaskState::Blocked), None, blocked("A"), false),
        (blocked("A"), Status(TaskState::Blocked), Some("B"), blocked("B"), false),
        (Running, Became(TaskState::Blocked), Some("SOURCE_STALE"), blocked("SOURCE_STALE"), false),
        (Unaccounted, Accepted, None, Submitted, false),
    ];
    for (before, news, code, expected, is_doubted) in rows {
        let case = one("move").on_device("a", before.clone());
        let update = TaskUpdate { reason_code: code.map(ReasonCode::from), ..update(news, Value::Null) };
        let status = status_after(case.step("a"), &before, &update);
        assert_eq!((is_in_doubt(&status, &update.news), status), (is_doubted, expected), "{before:?}, {:?}", update.news);
    }
    // A task that was blocked before it had run does start.
    let case = one("move").on_device("a", blocked("A")).edit("a", |step| step.history.has_started = false);
    let update = update(Started, Value::Null);
    assert_eq!(status_after(case.step("a"), &blocked("A"), &update), Running);
}

#[test]
#[rustfmt::skip]
fn a_tasks_end_means_what_the_bridge_had_asked() {
    let saying = |state, outcome: &'static str| move |case: &Case| {
        let update = update(TaskNews::Became(state), json!({"outcome": outcome}));
        task_end(&case.workflow, case.step("a"), case.step("a").run().unwrap(), &update, &case.env)
    };
    let of = |state| saying(state, "");
    let expecting = |stop| one("clean").running("a").run("a", |run| run.expected_stop = Some(stop));
    let moving = || one("move").running("a");
    let timed_out = || moving().stopping("a", NOW, AfterStop::Fail(Reason::Timeout));
    let by_method = || moving().cancelling("a", NOW).helper("a", Role::Stop, HelperPhase::Sent(task(NOW)));
    let completed = |keeps_stopping| TaskEnd::Completed { keeps_stopping };
    check(of(TaskState::Completed), [
        ("by itself", moving(), completed(false)),
        ("just after its time-out", timed_out(), completed(false)),
        ("and then the workflow ended", timed_out().ending(false), completed(true)),
        ("and then a replan came", timed_out().retired("a"), completed(true)),
        ("just after a cancel", moving().cancelling("a", NOW), completed(true)),
        ("one of its parts had gone wrong", one("native").running("a").stopping("a", NOW, AfterStop::Fail(Reason::EvidenceMismatch)), TaskEnd::Stopped),
        ("a person had stopped one", one("native").running("a").stopping("a", NOW, AfterStop::Cancel(Reason::CancelledOnDevice)), TaskEnd::Stopped),
        ("just before a person's stop", moving().stopping("a", NOW, AfterStop::Cancel(Reason::CancelledOnDevice)), completed(true)),
        ("after the stop method", by_method(), TaskEnd::Stopped),
        ("a start-only task, after the stop method", by_method().run("a", |run| run.lasting = vec!["cleaning".into()]), completed(true)),
    ]);
    check(of(TaskState::Cancelled), [
        ("unasked", moving(), TaskEnd::StoppedOnDevice),
        ("by a step", expecting(ExpectedStop::ByStep), TaskEnd::StoppedByPlan),
        ("as asked", moving().cancelling("a", NOW), TaskEnd::Stopped),
    ]);
    check(saying(TaskState::Completed, "stopped"), [
        ("unasked", moving(), TaskEnd::StoppedOnDevice),
        ("when a step said so", expecting(ExpectedStop::ByStep), completed(false)),
        ("to clear the way", expecting(ExpectedStop::CutShort), TaskEnd::StoppedByPlan),
        ("as asked", moving().cancelling("a", NOW), TaskEnd::Stopped),
        ("the stop's own task", one("stop_cleaning").running("a"), completed(false)),
        ("a native workflow with speech", Case::of([step("a", "native", json!({"steps": [{"capability": "return_to_station"}, plain("b", "speak")]}))]).running("a"), TaskEnd::StoppedOnDevice),
        ("a task without the body", one("speak").running("a"), completed(false)),
    ]);
    check(of(TaskState::Completed), [("just before a step stopped it", expecting(ExpectedStop::CutShort), completed(false))]);
    check(saying(TaskState::Failed, "stopped"), [("it has failed all the same", moving(), TaskEnd::Failed)]);
    check(of(TaskState::Failed), [("by itself", moving(), TaskEnd::Failed), ("while stopping", timed_out(), TaskEnd::Stopped)]);
}

#[test]
#[rustfmt::skip]
fn a_completion_proves_what_the_catalog_and_the_result_say() {
    let stale = || json!({"battery": {"stale": true}});
    let seen = || json!({"physicalCompletionObserved": true});
    let unseen = || json!({"physicalCompletionObserved": false});
    let mismatch = || Err(Reason::EvidenceMismatch);
    let only_to_start = || one("clean").running("a").run("a", |run| run.lasting = vec!["cleaning".into()]);
    let no_value = || Err(Reason::ValueUnavailable);
    let speech_within = Case::of([step("a", "native", json!({"steps": [{"capability": "return_to_station"}, plain("b", "speak")]}))]);
    let rows = [
        ("observed", one("move"), seen(), Ok(Evidence::Physical)),
        ("only said", one("move"), json!({}), Ok(Evidence::Reported)),
        ("speech is never more than delivered", one("speak"), seen(), Ok(Evidence::Delivered)),
        ("nor is a native workflow with speech", speech_within, seen(), Ok(Evidence::Delivered)),
        ("a read", one("get_battery"), json!({"percent": 5}), Ok(Evidence::Reported)),
        ("without its value", one("get_battery"), json!({}), no_value()),
        ("a setting", one("get_config"), json!({"value": "a1"}), Ok(Evidence::Reported)),
        ("a blank one", one("get_config"), json!({"value": " "}), no_value()),
        ("it calls itself stale", one("get_battery"), json!({"percent": 5, "stale": true}), no_value()),
        ("the context does", one("get_battery").context(stale()), json!({"percent": 5}), no_value()),
        ("but it calls itself usable", one("get_battery").context(stale()), json!({"percent": 5, "usable": true}), Ok(Evidence::Reported)),
        ("the context is only old", one("get_battery").robot(|env| env.device.disconnect()), json!({"percent": 5}), Ok(Evidence::Reported)),
        ("in its room", one("move"), json!({"completedAreaId": "2"}), Ok(Evidence::Reported)),
        ("by its name", one("move"), json!({"completedAreaId": "거실"}), Ok(Evidence::Reported)),
        ("in another", one("move"), json!({"completedAreaId": 1}), mismatch()),
        ("a room that the map lacks", one("move").context(json!({"map": {"rooms": []}})), json!({"completedAreaId": 1}), Ok(Evidence::Reported)),
        ("a turn may end anywhere", one("rotate"), json!({"completedAreaId": 1}), Ok(Evidence::Reported)),
        ("a return, on the station", one("return_to_station"), json!({"completedAreaId": "스테이션"}), Ok(Evidence::Reported)),
        ("a return, elsewhere", one("return_to_station"), json!({"completedAreaId": "2"}), mismatch()),
        ("a move that was not seen", one("move"), unseen(), mismatch()),
        ("nor a stop", one("stop_movement"), unseen(), mismatch()),
        ("nor a native workflow", one("native"), unseen(), mismatch()),
        ("speech need not be", one("speak"), unseen(), Ok(Evidence::Delivered)),
        ("a start need not be", only_to_start(), unseen(), Ok(Evidence::Reported)),
        ("started, as asked", only_to_start(), json!({"outcome": "started"}), Ok(Evidence::Reported)),
        ("only started", one("clean"), json!({"outcome": "started"}), mismatch()),
        ("it says that it failed", one("speak"), json!({"outcome": "failed"}), mismatch()),
        ("so does a native workflow", one("native"), json!({"outcome": "failed"}), mismatch()),
        ("a read may tell of a failure", one("get_battery"), json!({"percent": 5, "outcome": "failed"}), Ok(Evidence::Reported)),
        ("an action's source counts only before it", one("clean_by_air_quality"), json!({"stale": true}), Ok(Evidence::Reported)),
    ];
    for (name, case, result, expected) in rows {
        let proved = completion(&case.workflow, case.step("a"), &TaskResult(Some(result)), &case.env);
        assert_eq!(proved.map(|(_, evidence)| evidence).map_err(|cause| cause.reason), expected, "{name}");
    }
    let case = one("move");
    let result = TaskResult(Some(json!({"outcome": "arrived", "pose": 1})));
    assert_eq!(Value::from(completion(&case.workflow, case.step("a"), &result, &case.env).unwrap().0.fields), json!({"outcome": "arrived"}));
}

#[test]
#[rustfmt::skip]
fn an_end_that_was_heard_late_is_unwatched() {
    let silent_for = |ms| move |case: &Case| ended_unwatched(case.step("a"), ago(ms), &case.env);
    let scheduled_ago = |ms| Case::of([scheduled("a", "move", WALL_MS - ms)]);
    check(silent_for(WINDOW), [("in time", one("move"), false)]);
    check(silent_for(WINDOW + 1), [
        ("late", one("move"), true),
        ("but on its schedule", scheduled_ago(WINDOW), false),
        ("long after that too", scheduled_ago(WINDOW + 1), true),
    ]);
}

#[test]
#[rustfmt::skip]
fn an_activity_runs_unless_something_newer_shows_its_end() {
    check(|case| (is_running("cleaning", &case.env), may_be_running("cleaning", &case.env)), [
        ("it runs", one("move").context(cleaning(true)), (Some(true), true)),
        ("it does not", one("move"), (Some(false), false)),
        ("it is paused", one("move").context(json!({"cleaning": {"running": false, "paused": true}})), (Some(true), true)),
        ("its source is stale", one("move").context(json!({"cleaning": {"stale": true}})), (None, true)),
        ("there is no such source", one("move").context(json!({"cleaning": null})), (None, false)),
    ]);

    let paused = || json!({"cleaning": {"running": true, "paused": true}});
    let left_cleaning = || one("clean").left("a", "cleaning");
    check(|case| is_seen_paused(case.step("a"), &case.env), [
        ("its task is paused", one("clean").on_device("a", RunStatus::Paused), true),
        ("its task runs", one("clean").running("a").context(paused()), false),
        ("a push shows it", left_cleaning().context(paused()), true),
        ("a push shows it running", left_cleaning().context(cleaning(true)), false),
        ("only a poll did", left_cleaning().polled(paused(), 200), false),
    ]);

    let lasting = |capability| one(capability).running("a").run("a", |run| {
        run.lasting = vec!["cleaning".into()];
        run.task.contact.fresh_from = CallId(200);
    });
    let at_end = |end: TaskNews| move |case: &Case| !left_running_at_end(case.step("a"), case.step("a").run().unwrap(), &update(end.clone(), Value::Null), &case.env).is_empty();
    check(at_end(TaskNews::Became(TaskState::Completed)), [("a start-only task", lasting("clean"), true), ("a move", one("move").running("a"), false)]);
    check(at_end(TaskNews::Refused), [("a native workflow that never ran", lasting("native").context(cleaning(true)), false)]);
    check(at_end(TaskNews::Became(TaskState::Cancelled)), [
        ("a plain task", lasting("clean").context(cleaning(true)), false),
        ("a native workflow, and cleaning runs", one("native").running("a").context(cleaning(true)), true),
        ("a newer context says that it does not", lasting("native").polled(cleaning(false), 200), false),
        ("only an older one says so", lasting("native").polled(cleaning(false), 199), true),
    ]);
    let case = lasting("native").context(cleaning(true));
    assert_eq!(left_running_at_end(case.step("a"), case.step("a").run().unwrap(), &update(TaskNews::Became(TaskState::Failed), Value::Null), &case.env), ["cleaning"]);
    let saying = |outcome: &'static str| move |case: &Case| {
        let update = update(TaskNews::Became(TaskState::Completed), json!({"outcome": outcome}));
        left_running_at_end(case.step("a"), case.step("a").run().unwrap(), &update, &case.env).len()
    };
    check(saying("stopped"), [("a start-only task", lasting("clean"), 0)]);
    check(saying("started"), [("its end was awaited", one("clean").running("a"), 1), ("a native workflow", one("native").running("a"), 0)]);
    let why = |case: &Case| why_ended(&"cleaning".to_owned(), &case.others);
    let beside = |other| one("speak").beside(other);
    check(why, [
        ("a safety stop runs", beside(one("stop_cleaning").running("a")), Some(Reason::SafetyStop)),
        ("it is still to run", beside(one("stop_cleaning")), None),
        ("another stop runs", beside(one("stop_security").running("a")), None),
        ("a move clears its way", beside(one("move").helper("a", Role::Clear, HelperPhase::Sent(task(NOW)))), Some(Reason::StoppedByPlan)),
    ]);

    let left = |before_call: Option<u64>, was_seen| LeftRunning { activity: "cleaning".into(), before_call: before_call.map(CallId), was_seen };
    let rows = [
        ("asked after it began", left(Some(7), false), Some(7), false, true),
        ("asked before", left(Some(7), false), Some(6), false, false),
        ("a push, which may be older", left(Some(7), false), None, false, false),
        ("a push, after one that showed it", left(Some(7), true), None, false, true),
        ("after a restart", left(None, false), None, false, true),
        ("it still runs", left(None, true), None, true, false),
    ];
    for (name, left, answers, runs, has_ended) in rows {
        let case = one("clean").context(cleaning(runs));
        assert_eq!(context_shows_end(&left, answers.map(CallId), &case.env), has_ended, "{name}");
    }

    // The stop's call is number 50, and the activity's step ended now.
    let step = one("clean").step("a").clone();
    let rows = [(Some(50), ago(1), true), (Some(51), NOW, false), (None, NOW, true), (None, ago(1), false)];
    for (before_call, sent_at, expected) in rows {
        assert_eq!(stop_came_after(&task(sent_at), &left(before_call, false), &step), expected, "{before_call:?}");
    }
}
