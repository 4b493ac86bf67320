use serde_json::json;

use super::*;
use crate::runner::model::{CommitId, Reason, StepOutcome};
use crate::runner::rules::fixture::*;

fn pair(first: &str) -> Case {
    Case::of([plain("a", first), after("b", "get_battery", "a")])
}

fn review_b(case: &Case) -> Review {
    review(&case.workflow, case.step("b"), &case.env)
}

#[test]
#[rustfmt::skip]
fn only_what_comes_straight_after_a_running_task_has_a_head_start() {
    let granted = |case: Case| case.edit("b", |step| step.head_start = HeadStart::Granted(CommitId(0)));
    let delayed = step("b", "get_battery", json!({"depends_on": ["a"], "delayMs": 1}));
    check(review_b, [
        ("after a running move", pair("move").running("a"), Review::Grant),
        ("after a move that has not begun", pair("move").on_device("a", RunStatus::Queued), Review::Keep),
        ("after a read", pair("get_battery").running("a"), Review::Keep),
        ("after a delay", Case::of([plain("a", "move"), delayed]).running("a"), Review::Keep),
        ("due already", pair("move").completed("a"), Review::Keep),
        ("it lasts while the move does", granted(pair("move").running("a")), Review::Keep),
        ("and through the move's end", granted(pair("move").completed("a")), Review::Keep),
        ("but not through a pause", granted(pair("move").running("a").paused()), Review::Withdraw),
        ("or a hold", granted(pair("move").running("a").held(Reason::Interrupted)), Review::Withdraw),
        ("or a shutdown", granted(pair("move").running("a")).robot(|env| env.lifecycle = Lifecycle::ShuttingDown), Review::Withdraw),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_doubt_ends_only_if_the_earlier_task_is_still_there() {
    let since = ago(100);
    let doubted = |case: Case| case.edit("b", |step| step.head_start = HeadStart::InDoubt { since });
    let sent = |case: Case, ms| case.run("a", |run| run.task.sent_at = ago(ms));
    check(review_b, [
        ("it still runs", sent(doubted(pair("move").running("a")), 200), Review::Withdraw),
        ("it was sent anew", sent(doubted(pair("move").running("a")), 50), Review::Keep),
        ("it is being looked for", sent(doubted(pair("move").running("a").missing("a")), 200), Review::Keep),
        ("it is gone", doubted(pair("move").on_device("a", RunStatus::Unaccounted).missing("a")), Review::AssumeSent),
        ("it has completed", doubted(pair("move").completed("a")), Review::AssumeSent),
        ("it has ended otherwise", doubted(pair("move").done("a", StepOutcome::Cancelled(Reason::Timeout))), Review::AssumeSent),
    ]);
}
