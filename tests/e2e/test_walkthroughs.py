"""The robot team's walkthroughs, with the bridge and the simulator as two processes."""

from testbed.plans import cancel, clean, move, plan


def test_a_cloud_only_turn_leaves_the_robot_alone(rig, cloud):
    robot = rig.simulator()
    rig.connected(cloud)
    assert cloud.messages[0]["type"] == "hello"
    assert cloud.connections[0].request.headers["X-Device-Id"] == "a1-0001"
    assert cloud.command({"device_task_requests": []})["status"] == "accepted"
    assert cloud.status()["workflows"] == []
    assert robot.submissions() == []


def test_move_clean_move(rig, cloud):
    robot = rig.simulator(speed=200)
    rig.connected(cloud)
    workflow = plan("wf", move("거실"), clean("거실"), move("안방"))
    assert cloud.command(workflow)["status"] == "accepted"
    cloud.expect(eventName="WORKFLOW_COMPLETED")

    events = cloud.events()
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    told = [(it["cloud_step_id"], it["eventName"]) for it in events[:-1] if "stage" not in it]
    assert told == [(f"step_{n}", name) for n in (1, 2, 3) for name in ("STARTED", "COMPLETED")]
    assert robot.journal("purifying")[0]["room"] == "거실"
    assert robot.journal("arrived")[-1]["at"] == "안방"
    assert cloud.command(workflow)["status"] == "duplicate"
    assert robot.submissions() == [("wf", f"step_{n}") for n in (1, 2, 3)]


def test_the_log_has_each_transition_and_no_room(rig, cloud):
    rig.simulator("--block", "안방")
    bridge = rig.connected(cloud)
    cloud.command(plan("wf", move("안방")))
    cloud.expect(eventName="BLOCKED")
    cloud.command(cancel("wf"))
    bridge.expect_log('workflow "wf": ending (CANCELLED_BY_CLOUD) -> cancelled')
    assert [line.split(" -> ")[1].strip() for line in bridge.log if 'step "step_1"' in line] == [
        "submitted",
        "running",
        "blocked_on_device (PATH_BLOCKED)",
        "stopping (CANCELLED_BY_CLOUD)",
        "cancelled (CANCELLED_BY_CLOUD)",
    ]
    assert not [line for line in bridge.log if "안방" in line or "복도" in line]


def test_a_blocked_path_asks_the_cloud(rig, cloud):
    robot = rig.simulator("--block", "안방")
    rig.connected(cloud)
    cloud.command(plan("wf", move("거실"), move("안방"), clean("안방")))
    blocked = cloud.expect(eventName="BLOCKED")
    assert (blocked["cloud_step_id"], blocked["reason_code"]) == ("step_2", "PATH_BLOCKED")
    assert blocked["reason_params"] == {"target_room": "안방", "blocked_area": "복도"}
    assert blocked["requires_cloud_decision"]
    assert cloud.status()["workflows"][0]["state"] == "HELD"
    assert robot.submissions() == [("wf", "step_1"), ("wf", "step_2")]


def test_an_interruption_stops_the_robot(rig, cloud):
    robot = rig.simulator(speed=1)
    rig.connected(cloud)
    cloud.command(plan("wf", move("거실"), clean("거실"), move("안방")))
    cloud.expect(eventName="STARTED")
    assert cloud.command(cancel("wf"))["status"] == "accepted"
    last = cloud.expect(eventName="WORKFLOW_CANCELLED")
    assert [step["state"] for step in last["steps"]] == ["CANCELLED"] * 3
    assert last["stop_confirmed"]
    robot.expect("halted")
    assert robot.submissions() == [("wf", "step_1")]
