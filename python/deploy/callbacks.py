"""Your side: put your planner here. `a1-cloud serve --callbacks` takes the same file."""

from a1_cloud import Answer, Cancel, Decision, Goal


def on_decision(goal: Goal, decision: Decision) -> Answer:
    """With no planner, a held workflow is cancelled and a signal changes nothing."""
    about = decision.event.get("reason_code") if decision.event else decision.signal
    print(f"{goal.device_id!r} {goal.workflow_id!r} needs a decision: {about}", flush=True)
    return Cancel() if decision.event else None


def on_finished(goal: Goal) -> None:
    print(f"{goal.device_id!r} {goal.workflow_id!r} {goal.state}", flush=True)
