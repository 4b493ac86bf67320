"""A slow DeviceAgent, large results, and a context that cannot be read."""

import time

from load import parallel_reads
from rig.agent import CONTEXT
from testbed.plans import cancel, capability, move, plan
from testbed.waiting import until


def test_a_cancel_overtakes_hundreds_of_reads(rig, cloud):
    agent = rig.agent()
    agent.call_s, agent.result = 0.02, {"percent": 80}
    rig.connected(cloud, device_call_timeout_ms=2000)
    cloud.command(plan("moving", move("안방")))
    agent.expect_move()
    cloud.command(parallel_reads("reads", 0))
    until(lambda: agent.submissions > 5, "the first reads")
    cloud.command(cancel("moving"))
    cloud.expect(eventName="WORKFLOW_CANCELLED", stop_confirmed=True)
    assert agent.submissions < 128
    cloud.expect(eventName="WORKFLOW_COMPLETED")
    assert len(cloud.events(eventName="COMPLETED")) == 256
    assert not cloud.events(reason_code="OUTCOME_UNKNOWN")


def test_a_result_that_is_too_large_is_cut_and_says_so(rig, cloud):
    agent = rig.agent()
    agent.result = {"schedules": [{"schedule_id": f"{n:060}", "time": "07:00"} for n in range(700)]}
    rig.connected(cloud)
    cloud.command(plan("wf", capability("get_schedules")))
    event = cloud.expect(eventName="COMPLETED")
    assert event["truncated"] and 100 < len(event["result"]["schedules"]) < 700


def test_a_workflow_keeps_only_so_many_results(rig, cloud):
    rig.agent()
    rig.connected(cloud)
    results = [{f"r{n}": {"rows": [{"a": 1}] * 3900}} for n in range(9)]
    receipts = [cloud.command({**plan("wf"), "step_results": it}) for it in results]
    assert [it.get("reason_code") for it in receipts] == [None] * 8 + ["LIMIT_EXCEEDED"]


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


def test_expiry_goes_by_the_date_of_the_handshake(rig, cloud):
    cloud.clock_behind_s = 120
    rig.agent()
    rig.connected(cloud)
    now_ms = (time.time() - 120) * 1000
    speak = capability("speak", text="네")
    fresh = {**plan("fresh", speak), "issued_at_ms": now_ms, "expires_at_ms": now_ms + 60_000}
    assert cloud.command(fresh)["status"] == "accepted"
    stale = {**plan("stale", speak), "expires_at_ms": now_ms - 5_000}
    assert cloud.command(stale)["reason_code"] == "EXPIRED"
