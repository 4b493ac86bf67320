"""policy.mode binds every call."""

import time

from testbed.plans import capability, move, plan


def test_a_bridge_in_shadow_leaves_another_bridges_task_alone(rig, cloud):
    agent = rig.agent()
    live = rig.connected(cloud)
    cloud.command(plan("wf", move("안방")))
    task = agent.expect_move()
    live.kill()
    live.state_dir.rename(rig.home / "the other bridge's")

    rig.bridge(cloud, policy_mode="shadow").start()
    cloud.expect(2, type="device_context")
    agent.report(task, "RESUMED")
    agent.result = {"percent": 80}
    cloud.command(plan("read", capability("get_battery")))
    cloud.expect(eventName="WORKFLOW_COMPLETED", cloud_workflow_id="read")
    assert agent.cancelled_at == []


def test_paused_cleaning_is_not_resumed_in_shadow(rig, cloud):
    robot = rig.simulator(speed=1)
    bridge = rig.connected(cloud)
    cloud.command(plan("wf", capability("clean", until="stopped")))
    cloud.expect(eventName="STARTED")
    cloud.command({"type": "pause_workflow", "cloud_workflow_id": "wf"})
    cloud.expect(eventName="PAUSED")
    bridge.terminate()

    rig.bridge(cloud, policy_mode="shadow").start()
    cloud.expect(2, type="device_context")
    cloud.command({"type": "resume_workflow", "cloud_workflow_id": "wf"})
    cloud.expect(eventName="BLOCKED", reason_code="MODE_RESTRICTED")
    time.sleep(0.2)
    assert robot.journal("activity_resumed") == []
