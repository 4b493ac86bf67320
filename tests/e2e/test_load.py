"""A slow DeviceAgent, and large results."""

from load import parallel_reads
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
