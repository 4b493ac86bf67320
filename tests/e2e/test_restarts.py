"""Either side ends in mid-workflow."""

import subprocess

from rig.processes import BINARY
from soak import kills
from testbed.plans import move, plan
from testbed.waiting import matching, until


def test_a_workflow_goes_on_after_a_kill(rig, cloud):
    robot = rig.simulator("--block", "안방")
    cloud.acknowledges = False
    bridge = rig.connected(cloud)
    workflow = plan("wf", move("거실"), move("안방"), move("주방"))
    cloud.command(workflow)
    cloud.expect(eventName="BLOCKED")
    bridge.kill()
    unacknowledged = cloud.events()
    cloud.messages.clear()
    robot.inject("clear_path")

    bridge.start()
    assert [it["cloud_workflow_id"] for it in cloud.expect(type="hello")["workflows"]] == ["wf"]
    cloud.expect(eventName="WORKFLOW_COMPLETED")
    assert cloud.events()[: len(unacknowledged)] == unacknowledged
    assert cloud.command(workflow)["status"] == "duplicate"
    assert robot.submissions() == [("wf", f"step_{n}") for n in (1, 2, 3)]
    assert robot.journal("arrived")[-1]["at"] == "주방"


def test_kills_at_random_moments_repeat_nothing_and_lose_nothing(rig):
    kills(rig, count=20)


def test_sigterm_exits_cleanly_and_the_next_start_goes_on(rig, cloud):
    agent = rig.agent()
    bridge = rig.connected(cloud)
    cloud.command(plan("wf", move("거실")))
    cloud.expect(eventName="STARTED")
    cloud.status()
    code, seconds = bridge.terminate()
    assert code == 0 and seconds < 2
    assert until(lambda: cloud.connections[0].close_code, "the close frame") == 1001

    bridge.start()
    cloud.expect(2, type="device_context")
    agent.report(agent.expect_move(), "COMPLETED")
    cloud.expect(eventName="WORKFLOW_COMPLETED")
    assert agent.submissions == 1
    assert len(matching(cloud.messages, eventName="STARTED")) == 1, "its ack was stored"


def test_sigterm_does_not_wait_for_a_dead_cloud(rig, cloud):
    rig.agent()
    bridge = rig.connected(cloud)
    cloud.stop_reading()
    code, seconds = bridge.terminate()
    assert code == 0 and seconds < 2


def test_a_second_bridge_on_the_same_state_is_refused(rig, cloud):
    rig.simulator()
    bridge = rig.connected(cloud)
    command = [BINARY, "run", "--config", bridge.config]
    second = subprocess.run(command, capture_output=True, text=True, timeout=30)
    assert second.returncode != 0
    assert "another bridge" in second.stderr and str(bridge.state_dir) in second.stderr
    assert len(cloud.attempts) == 1
    assert cloud.command(plan("wf", move("거실")))["status"] == "accepted"


def test_a_robot_that_comes_late_is_found(rig, cloud):
    rig.bridge(cloud).start()
    cloud.expect(type="hello")
    assert cloud.command(plan("wf", move("거실")))["status"] == "accepted"
    rig.simulator()
    cloud.expect(eventName="WORKFLOW_COMPLETED")


def test_a_move_that_a_restarted_agent_forgot_is_not_repeated(rig, cloud):
    robot = rig.simulator(speed=1)
    rig.connected(cloud)
    cloud.command(plan("wf", move("안방")))
    cloud.expect(eventName="STARTED")
    robot.inject("restart_agent")
    assert cloud.expect(eventName="BLOCKED")["reason_code"] == "OUTCOME_UNKNOWN"
    assert robot.submissions() == [("wf", "step_1")]
