"""The robot's context, and the signals that come of it."""

import time

from rig.agent import CONTEXT
from testbed.plans import move, plan


def test_a_signal_says_what_fired_it(rig, cloud):
    rig.simulator("--battery", "21")
    rig.connected(cloud)
    cloud.command(plan("wf", *[move(room) for room in ["거실", "안방"] * 10]))
    assert cloud.expect(signal="LOW_BATTERY")["params"]["percent"] <= 20


def test_a_grade_that_flickers_is_no_signal(rig, cloud):
    agent = rig.agent()
    rig.connected(cloud)
    for grade in ["normal", "bad"] * 25:
        agent.send({"context": {**CONTEXT, "air_quality": {"pm25": 35, "grade": grade}}})
    agent.send({"context": {**CONTEXT, "battery": {"percent": 5, "low": True}}})
    cloud.expect(signal="LOW_BATTERY")
    assert len([it for it in cloud.messages if it.get("signal") == "AIR_QUALITY_CHANGED"]) <= 1


def test_one_value_that_is_no_json_does_not_hide_the_button(rig, cloud):
    agent = rig.agent()
    rig.connected(cloud)
    cloud.command(plan("wf", {**move("안방"), "delayMs": 60_000}))
    odd = {"air_quality": {"pm25": float("nan"), "grade": "\ud83d"}}
    agent.send({"context": {**CONTEXT, **odd, "task_manager": {"last_user_stop_ms": 5}}})
    cloud.expect(eventName="WORKFLOW_CANCELLED", reason_code="CANCELLED_ON_DEVICE")


def test_a_sample_is_as_old_as_its_stamps_say(rig, cloud):
    agent, now_ms = rig.agent(), int(time.time() * 1000)
    ages = {"observed_at_ms": now_ms - 600_000, "freshness_ms": 0, "ttl_ms": 60_000}
    agent.context = {**CONTEXT, "snapshot_ts": now_ms, "battery": {"percent": 80, **ages}}
    rig.connected(cloud)
    assert not cloud.expect(type="device_context")["context"]["battery"]["usable"]


def test_an_error_in_place_of_the_context_does_not_hide_the_stop_button(rig, cloud):
    agent = rig.agent()
    agent.pushes_context = False
    agent.context = {**CONTEXT, "task_manager": {"last_user_stop_ms": 0}}
    rig.connected(cloud)
    cloud.command(plan("wf", move("안방")))
    agent.expect_move()
    cloud.command({"type": "pause_workflow", "request_id": "p", "cloud_workflow_id": "wf"})
    cloud.expect(eventName="PAUSED")
    time.sleep(0.1)
    agent.context_errors = 2
    agent.context = {**CONTEXT, "task_manager": {"last_user_stop_ms": int(time.time() * 1000)}}
    cloud.command({"type": "resume_workflow", "request_id": "r", "cloud_workflow_id": "wf"})
    cloud.expect(eventName="WORKFLOW_CANCELLED", reason_code="CANCELLED_ON_DEVICE")
    assert (agent.submissions, agent.context_errors) == (1, 0)
