"""A step that follows a running one does not wait for the sync of its intent."""

import pytest

from testbed.plans import cancel, move, plan
from testbed.waiting import until


@pytest.fixture
def handed_off(rig, cloud, faults):
    """The second of three moves has been sent, and the sync of its intent hangs."""
    agent, fault = rig.agent(), rig.home / "fault"
    bridge = rig.bridge(cloud).start(LD_PRELOAD=str(faults), FAULT=str(fault))
    cloud.expect(type="device_context")
    cloud.command(plan("wf", move("거실"), move("안방"), move("거실")))
    cloud.expect(eventName="STARTED")
    cloud.status()
    fault.write_text("hang")
    agent.report(agent.expect_move(), "COMPLETED")
    until(lambda: len(agent.moves) == 2, "the second move")
    return agent, bridge, fault


def test_events_and_the_step_after_the_next_still_wait_for_the_sync(cloud, handed_off):
    agent, _, fault = handed_off
    agent.report(agent.moves[1], "COMPLETED")
    cloud.status()
    assert (cloud.events(eventName="COMPLETED"), agent.submissions) == ([], 2)
    fault.unlink()
    cloud.expect(eventName="STARTED", cloud_step_id="step_3")


@pytest.mark.parametrize("sync", ["hang", "fail"])
def test_after_a_kill_the_step_is_found_and_can_be_cancelled(cloud, handed_off, sync):
    agent, bridge, fault = handed_off
    # A rewrite would empty the file for a moment, and let the sync succeed.
    fault.with_suffix(".new").write_text(sync)
    fault.with_suffix(".new").replace(fault)
    if sync == "fail":
        bridge.expect_log("only stops run")
    bridge.kill()
    bridge.start()
    cloud.expect(eventName="COMPLETED", cloud_step_id="step_1")
    cloud.command(cancel("wf"))
    assert cloud.expect(eventName="WORKFLOW_CANCELLED")["stop_confirmed"]
    assert (agent.submissions, agent.last_report(agent.moves[1])) == (2, "CANCELLED")
