use serde_json::json;

use super::*;
use crate::contract::{CallArgs, Evidence, TaskIds};
use crate::runner::environment::Purpose;
use crate::runner::model::CallId;
use crate::runner::model::{Poll, Role};
use crate::runner::rules::fixture::*;

fn halt(capability: &str) -> Halt {
    Halt::by(one(capability).step("a").spec.capabilities())
}

fn with_return(capability: &str) -> Case {
    Case::with_compensation([plain("a", capability)], [plain("home", "return_to_station")])
}

#[test]
#[rustfmt::skip]
fn a_stop_step_ends_the_plans_that_rest_on_what_it_stops() {
    let of = |capability: &'static str, speaker: Speaker| move |case: &Case| {
        of_stop_step(&halt(capability), &speaker, &case.workflow, &case.env)
    };
    let cancel = || Consequence::Cancel(Reason::SafetyStop);
    let left_cleaning = || one("clean").left("a", "cleaning");
    check(of("stop_movement", person(Some("guest"))), [
        ("a move", one("move").running("a"), cancel()),
        ("a move that is still to come", one("move"), cancel()),
        ("cleaning, which it interrupts", one("clean").running("a"), cancel()),
        ("cleaning that a finished workflow left", left_cleaning().closed(), cancel()),
        ("speech", one("speak"), Consequence::None),
        ("a move whose time has come", Case::of([scheduled("a", "move", WALL_MS)]), cancel()),
        ("a move for tomorrow", Case::of([scheduled("a", "move", WALL_MS + 1)]), Consequence::None),
        ("speech that would drive home if it failed", with_return("speak"), Consequence::ForgoCompensation),
        ("that was ruled out before", with_return("speak").retired("home"), Consequence::None),
        ("that has completed", with_return("speak").completed("a").closed(), Consequence::ForgoCompensation),
        ("that only undoes a setting", Case::with_compensation([plain("a", "speak")], [plain("b", "speak")]).ending(true), Consequence::None),
        ("the drive home itself", with_return("speak").completed("a").ending(true), cancel()),
        ("another's guard", guard().closed(), Consequence::HoldGuard),
        ("a guard that is ending anyway", guard().ending(false), cancel()),
    ]);
    check(of("stop_movement", person(Some("owner"))), [("one's own guard", guard().closed(), cancel())]);
    check(of("stop_cleaning", Speaker::Cloud), [
        ("cleaning", left_cleaning(), cancel()),
        ("it ends that wholly by itself", left_cleaning().closed(), Consequence::None),
        ("a move", with_return("move"), Consequence::None),
    ]);
}

#[test]
#[rustfmt::skip]
fn another_apps_stop_does_what_a_safety_stop_would() {
    let of = |capability: &'static str, at| move |case: &Case| of_other_apps_stop(&halt(capability), at, &case.workflow, &case.env);
    let cancel = || Consequence::Cancel(Reason::CancelledOnDevice);
    check(of("stop_movement", None), [
        ("a move", one("move"), cancel()),
        ("speech", one("speak"), Consequence::None),
        ("a guard that is still to come", one("start_security"), cancel()),
        ("a guard, which stays armed", guard().closed(), Consequence::HoldGuard),
    ]);
    check(of("stop_security", None), [("a guard, which it has ended", guard(), cancel())]);
    check(of("stop_movement", Some(ago(1))), [("a move that was asked for later", one("move"), Consequence::None)]);
}

#[test]
#[rustfmt::skip]
fn a_scheduled_task_is_taken_back_if_the_mode_forbids_it() {
    let shadow = |case: Case| case.robot(|env| env.config.mode = crate::admission::Mode::Shadow);
    let tomorrow = || Case::of([scheduled("a", "move", WALL_MS + 1)]);
    check(|case| is_forbidden_before_its_start(case.step("a"), &case.env), [
        ("it is allowed", tomorrow(), false),
        ("it is not", shadow(tomorrow()), true),
        ("it runs already", shadow(tomorrow().running("a")), false),
    ]);
}

#[test]
#[rustfmt::skip]
fn the_button_and_a_newer_workflow_end_whatever_has_the_body() {
    let cancel = || Consequence::Cancel(Reason::CancelledOnDevice);
    let asked = |ms| one("move").edit("a", |step| step.history.admitted_at = ago(ms));
    let extended = Case::of([plain("a", "move"), plain("b", "move")]).completed("a").edit("a", |step| step.history.admitted_at = ago(200));
    check(|case| of_stop_button(&case.workflow, None, &case.env), [
        ("a move", one("move"), cancel()),
        ("cleaning that its step left", one("clean").left("a", "cleaning"), cancel()),
        ("speech", one("speak"), cancel()),
        ("the camera", one("observe_scene"), cancel()),
        ("speech whose time has come", Case::of([scheduled("a", "speak", WALL_MS)]), cancel()),
        ("but which a replan retired", Case::of([scheduled("a", "speak", WALL_MS)]).retired("a"), Consequence::None),
        ("speech for tomorrow", Case::of([scheduled("a", "speak", WALL_MS + 1)]), Consequence::None),
        ("a read", one("get_battery"), Consequence::None),
        ("a read that would drive home", with_return("get_battery"), Consequence::ForgoCompensation),
    ]);
    check(|case| of_stop_button(&case.workflow, Some(ago(100)), &case.env), [
        ("asked before the press", asked(100), cancel()),
        ("asked after it", asked(99), Consequence::None),
        ("extended after it", extended, Consequence::None),
    ]);
    check(|case| of_newer_workflow(&case.workflow, &case.env.catalog), [
        ("a move", one("move"), Consequence::Cancel(Reason::Superseded)),
        ("a guard", guard().closed(), Consequence::Cancel(Reason::Superseded)),
        ("speech", one("speak"), Consequence::None),
        ("speech that would drive home", with_return("speak"), Consequence::ForgoCompensation),
    ]);
}

#[test]
#[rustfmt::skip]
fn compensation_needs_an_undisturbed_workflow() {
    let asked = |compensate| Ending { outcome: Outcome::Failed, reason: Reason::DecisionTimeout, compensate, since: NOW };
    let first = Ending { outcome: Outcome::Cancelled, reason: Reason::CancelledByCloud, compensate: false, since: NOW };
    let unknown = || one("move").on_device("a", RunStatus::Unaccounted);
    assert_eq!(ending(&one("move").workflow, asked(false)), asked(false));
    check(|case| ending(&case.workflow, asked(true)), [
        ("running", one("move").running("a"), asked(true)),
        ("paused", one("move").paused(), asked(false)),
        ("interrupted", one("move").held(Reason::Interrupted), asked(false)),
        ("a task's fate is unknown", unknown(), asked(false)),
        ("but a replan dealt with it", unknown().retired("a"), asked(true)),
        ("ending already", one("move").ending(true), first),
    ]);
}

#[test]
#[rustfmt::skip]
fn an_ending_workflow_stops_all_but_its_stops() {
    let stopped = |outcome| move |case: &Case| steps_to_stop(&case.workflow, outcome, &case.env.catalog).len();
    check(stopped(Outcome::Failed), [
        ("a move", one("move"), 1),
        ("not its compensation", with_return("move"), 1),
        ("a stop", one("stop_movement"), 0),
        ("a blocked stop", one("stop_movement").on_device("a", RunStatus::Unaccounted), 1),
        ("a guard", guard(), 1),
        ("a guard that a stranger halted", guard().held(Reason::SafetyStop), 0),
        ("cleaning beside that hold", one("clean").left("a", "cleaning").held(Reason::SafetyStop), 1),
    ]);
    check(stopped(Outcome::Cancelled), [("a halted guard", guard().held(Reason::SafetyStop), 1)]);
}

/// A move whose submission has no answer, and that `listTasks` did not show.
fn unanswered() -> Case {
    let mut case = one("move").on_device("a", RunStatus::Submitted).missing("a");
    case.env.device.calls.forget_all();
    let request_id = case.step("a").run().map(|run| run.task.request_id.0.clone());
    let ids = TaskIds { request_id, ..TaskIds::default() };
    let call = case.env.device.ask(CallArgs::ListTasks {}, Purpose::Submit(ids));
    case.env.device.calls.send(NOW);
    case.run("a", |run| {
        run.task.task_id = None;
        run.task.contact.submit_call = Some(call);
    })
}

#[test]
#[rustfmt::skip]
fn a_task_is_cancelled_for_as_long_as_it_is_there() {
    let moving = || one("move").running("a");
    let cancelled = |ms| moving().run("a", |run| run.task.contact.state = ContactState::Known { poll: Poll::Idle, cancelled_at: Some(ago(ms)) });
    check(|case| task_to_cancel(case.step("a"), &case.env).cloned(), [
        ("it runs", moving(), Some("t".to_owned())),
        ("it was just cancelled", cancelled(CALL / 2 - 1), None),
        ("it was heard of well after that", cancelled(CALL / 2), Some("t".to_owned())),
        ("its id may be another's by now", moving().run("a", |run| run.task.contact.state = ContactState::Lost), None),
        ("it has ended", one("move").on_device("a", RunStatus::Ended), None),
    ]);
    check(|case| task_in_doubt(case.step("a"), &case.env).is_some(), [
        ("it runs", moving(), true),
        ("it has ended", one("move").on_device("a", RunStatus::Ended), false),
        ("it is missing", moving().missing("a"), false),
        ("its submission may still arrive", unanswered(), true),
        ("so may the first of two tries", unanswered().run("a", |run| run.task.contact.submit_call = Some(CallId(u64::MAX))), true),
        ("that has arrived", unanswered().run("a", |run| run.task.task_id = Some("t".into())), false),
    ]);
    let case = unanswered();
    assert_eq!(arrival_deadline(case.step("a").run().unwrap(), &case.env), NOW + 6 * CALL);
}

#[test]
#[rustfmt::skip]
fn the_stop_method_follows_an_unconfirmed_cancel() {
    let waited = |status, ms| one("move").on_device("a", status).cancelling("a", ago(ms));
    let later = |run_at_ms, status| Case::of([scheduled("a", "move", run_at_ms)]).on_device("a", status).cancelling("a", ago(CALL));
    let both = one("clean").running("a").cancelling("a", ago(CALL)).edit("a", |step| step.left_running = one("clean").left("a", "cleaning").step("a").left_running.clone());
    check(|case| activities_to_end(case.step("a"), case.step("a").stop().unwrap(), &case.env).join(" "), [
        ("the cancel has time left", waited(RunStatus::Running, 999), ""),
        ("it has none", waited(RunStatus::Running, 1_000), "movement"),
        ("DeviceAgent has only just come back", waited(RunStatus::Running, CALL).robot(|env| env.device.connect(ago(1))), ""),
        ("the task waits in a queue", waited(RunStatus::Queued, CALL), ""),
        ("it waits for its time", later(WALL_MS + 1, RunStatus::Submitted), ""),
        ("its time has come", later(WALL_MS, RunStatus::Submitted), "movement"),
        ("it started early", later(WALL_MS + 1, RunStatus::Running), "movement"),
        ("each activity once", both, "cleaning movement"),
    ].map(|(name, case, activities)| (name, case, activities.to_owned())));

    let method = |phase| one("move").running("a").cancelling("a", NOW).helper("a", Role::Stop, phase);
    let completed = |ms| HelperPhase::Completed { task: task(ago(ms)), result: json!({}), evidence: Evidence::Reported };
    check(|case| came_too_early(&case.step("a").helpers()[0], case.step("a"), &case.env), [
        ("sent before the start", method(completed(1)), true),
        ("sent with it", method(completed(0)), false),
        ("still under way", method(HelperPhase::Sent(task(ago(1)))), false),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_stop_is_confirmed_only_if_nothing_can_still_run() {
    let of = |methods| move |case: &Case| verdict(case.step("a"), case.step("a").stop().unwrap(), methods, &case.env);
    let waited = |capability, ms| one(capability).running("a").cancelling("a", ago(ms));
    let wait = |ms| Verdict::Wait { until: NOW + ms };
    check(of(StopMethods::Completed), [
        ("it had no task", one("move").cancelling("a", NOW), Verdict::Confirmed),
        ("its task has ended", one("move").on_device("a", RunStatus::Ended).cancelling("a", NOW), Verdict::Confirmed),
        ("only the cancel is out", waited("move", 0), wait(2 * CALL)),
        ("the stop method completed", waited("move", CALL), Verdict::Confirmed),
        ("but the task was not seen to start", unanswered().cancelling("a", ago(CALL)), wait(CALL)),
        ("but a native workflow may go on", waited("native", CALL), wait(CALL)),
        ("speech has no stop method", waited("speak", CALL - 1), wait(1)),
        ("nor has an app's session", waited("vital_sign", CALL), Verdict::Unconfirmed),
        ("so it is given up sooner", waited("speak", CALL), Verdict::Unconfirmed),
    ]);
    check(of(StopMethods::Pending), [
        ("in time", waited("move", 2 * CALL - 1), wait(1)),
        ("too late", waited("move", 2 * CALL), Verdict::Unconfirmed),
        ("the bridge has only just started", waited("move", 2 * CALL).robot(|env| env.clock.opened_at = NOW), wait(2 * CALL)),
    ]);
    check(of(StopMethods::Failed), [("at once", waited("move", CALL), Verdict::Unconfirmed)]);

    let by = |name: &'static str| move |case: &Case| confirms_earlier_stop(case.env.catalog.capability(name).unwrap(), case.step("a"), &case.env);
    check(by("stop_cleaning"), [
        ("of cleaning", one("clean").unconfirmed("a"), true),
        ("of a move", one("move").unconfirmed("a"), false),
        ("that is still under way", waited("clean", 0), false),
    ]);
    check(by("stop_fan"), [("no safety stop", one("clean").unconfirmed("a"), false)]);
}

#[test]
#[rustfmt::skip]
fn a_stopped_step_ends_as_its_stop_says() {
    let of = |then: AfterStop, is_confirmed| move |case: &Case| sequel(case.step("a"), &then, is_confirmed, &case.env);
    let failed = |reason| Some(StepOutcome::Failed(reason));
    check(of(AfterStop::Cancel(Reason::Replanned), false), [("a cancel", one("move"), Some(StepOutcome::Cancelled(Reason::Replanned)))]);
    check(of(AfterStop::Fail(Reason::Timeout), true), [("a time-out", one("move"), failed(Reason::Timeout))]);
    check(of(AfterStop::Pause, false), [("unconfirmed", one("move"), failed(Reason::StopUnconfirmed))]);
    check(of(AfterStop::Pause, true), [
        ("a move starts anew", one("move"), None),
        ("so does a step before its time", Case::of([scheduled("a", "rotate", WALL_MS + 1)]), None),
        ("a rotation does not", one("rotate"), failed(Reason::NotResumable)),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_pause_never_leaves_the_robot_moving() {
    let cleaning = || one("clean").running("a");
    let suspended = || cleaning().edit("a", |step| step.suspension = Suspension::Suspended);
    let switching = |role| cleaning().helper("a", role, HelperPhase::Sent(task(NOW)));
    let suspend = || PauseAction::Suspend("pause_cleaning".into());
    let resume = || PauseAction::Resume("resume_cleaning".into());
    let for_later = Case::of([scheduled("a", "speak", WALL_MS + 1)]).on_device("a", RunStatus::Queued);
    check(|case| pause_action(&case.workflow, case.step("a"), &case.env.catalog), [
        ("a move", one("move").running("a").paused(), PauseAction::Stop(AfterStop::Pause)),
        ("a move, not paused", one("move").running("a"), PauseAction::None),
        ("a move that has not been sent", one("move").paused(), PauseAction::None),
        ("a move that is stopping", one("move").running("a").cancelling("a", NOW).paused(), PauseAction::None),
        ("a task for later", for_later.paused(), PauseAction::Stop(AfterStop::Pause)),
        ("a rotation", one("rotate").running("a").paused(), PauseAction::Stop(AfterStop::Fail(Reason::NotResumable))),
        ("speech", one("speak").running("a").paused(), PauseAction::None),
        ("cleaning", cleaning().paused(), suspend()),
        ("cleaning that outlived its step", one("clean").left("a", "cleaning").paused(), suspend()),
        ("cleaning that has not begun", one("clean").on_device("a", RunStatus::Queued).paused(), PauseAction::None),
        ("cleaning, not paused", cleaning(), PauseAction::None),
        ("suspended", suspended().paused(), PauseAction::None),
        ("resumed", suspended(), resume()),
        ("not once the workflow ends", suspended().ending(false), PauseAction::None),
        ("a pause under way is finished first", switching(Role::Pause), suspend()),
        ("and so is a resume", switching(Role::Resume).paused(), resume()),
    ]);
}
