use super::*;
use crate::runner::model::{Remains, StepOutcome, StepPhase, Stop};
use crate::runner::rules::fixture::*;

fn failed() -> Case {
    one("move").done("a", StepOutcome::Failed(Reason::Timeout))
}

#[test]
#[rustfmt::skip]
fn a_hold_lasts_until_the_cloud_has_had_its_time() {
    let since = |case: Case, ms| case.open(|open| open.hold = Hold::ByStep { since: ago(ms) });
    check(|case| turn(&case.workflow, case.workflow.open().unwrap(), &case.env.config, NOW), [
        ("all is well", one("move"), HoldTurn::NotHeld),
        ("a step has failed", failed(), HoldTurn::Begins),
        ("a replan retired it", failed().retired("a"), HoldTurn::NotHeld),
        ("in time", since(failed(), DECISION - 1), HoldTurn::AwaitsDecision { until: NOW + 1 }),
        ("out of time", since(failed(), DECISION), HoldTurn::TimesOut { may_compensate: true }),
        ("a resume gave it more", since(failed(), DECISION).open(|open| open.released_at = NOW), HoldTurn::AwaitsDecision { until: NOW + DECISION }),
        ("out of time long ago", since(failed(), DECISION + WINDOW), HoldTurn::TimesOut { may_compensate: false }),
        ("lifted", since(one("move"), DECISION + WINDOW - 1), HoldTurn::Lifts { is_too_late: false }),
        ("lifted after a long suspend", since(one("move"), DECISION + WINDOW), HoldTurn::Lifts { is_too_late: true }),
    ]);
    check(|case| overdue_at(&case.workflow, ago(10), &case.env.config), [
        ("never released", one("move"), ago(10) + WINDOW),
        ("released since", one("move").open(|open| open.released_at = NOW), NOW + WINDOW),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_workflow_finishes_when_nothing_is_left_to_do_or_decide() {
    let done = || one("move").completed("a");
    let suspended = |case: Case| case.edit("a", |step| step.suspension = Suspension::Suspended);
    let ending_activity = one("clean").left("a", "cleaning").edit("a", |step| {
        let stop = Stop { since: NOW, run: None, helpers: Vec::new() };
        let remains = Remains::Stopping(stop);
        step.phase = StepPhase::Done { outcome: StepOutcome::Completed, task_id: None, remains };
    });
    check(|case| outcome_when_finished(&case.workflow, case.workflow.open().unwrap()).map(|(outcome, _)| outcome), [
        ("a step is to come", one("move"), None),
        ("all are done", done(), Some(Outcome::Completed)),
        ("one has failed", failed(), None),
        ("its cleaning goes on", one("clean").left("a", "cleaning"), Some(Outcome::Completed)),
        ("that is being stopped", ending_activity, None),
        ("that is owed a resume", suspended(one("clean").left("a", "cleaning")), None),
        ("that is about to be paused", one("clean").left("a", "cleaning").paused(), None),
        ("but it has ended meanwhile", suspended(done()), Some(Outcome::Completed)),
        ("interrupted, with nothing left", done().held(Reason::Interrupted), Some(Outcome::Completed)),
        ("halted by a stranger", done().held(Reason::SafetyStop), None),
        ("its replan was refused", done().open(|open| open.closes_as = Some((Outcome::Cancelled, Reason::Replanned))), Some(Outcome::Cancelled)),
    ]);
}

#[test]
fn a_pause_lasts_a_day() {
    let ends_at = |case: Case| pause_ends_at(case.workflow.open().unwrap());
    assert_eq!(ends_at(one("move").paused()), Some(NOW + 86_400_000));
    assert_eq!(ends_at(one("move")), None);
}
