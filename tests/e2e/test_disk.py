"""A disk that refuses, and a store that is damaged."""

import json
import resource
import tarfile
import time
from os.path import basename
from pathlib import Path

import pytest

from make_store_fixture import FINISHED, LIVE
from rig import restart
from testbed.plans import SPEAK, cancel, capability, move, plan
from testbed.waiting import matching, until


def until_accepted(cloud, command):
    def is_taken():
        # A bridge that takes up its store again answers with a new hello, and may owe no receipt.
        hellos = len(matching(cloud.messages, type="hello"))
        request_id = cloud.post(command)
        until(lambda: request_id in cloud.receipts or hellos_after(hellos), "an answer")
        return cloud.receipts.get(request_id, {}).get("status") in ("accepted", "duplicate")

    def hellos_after(count):
        return matching(cloud.messages, type="hello")[count:]

    until(is_taken, "the disk to work again")


def test_on_a_full_disk_only_stops_run(rig, cloud):
    robot = rig.simulator(speed=1)
    bridge = rig.connected(cloud)
    cloud.command(plan("moving", move("안방")))
    cloud.expect(eventName="STARTED")
    bridge.limit_files(0)
    assert cloud.command(plan("refused", SPEAK))["reason_code"] == "STORAGE_UNAVAILABLE"
    assert cloud.command(cancel("moving"))["status"] == "accepted"
    robot.expect("halted")
    cloud.expect(eventName="WORKFLOW_CANCELLED")

    bridge.limit_files(resource.RLIM_INFINITY)
    until_accepted(cloud, plan("later", SPEAK))
    cloud.expect(eventName="WORKFLOW_COMPLETED", cloud_workflow_id="later")
    hello = restart(bridge, cloud)
    assert hello["workflows"] == [] and not hello.get("state_lost")
    assert robot.submissions() == [("moving", "step_1"), ("later", "step_1")]


def test_a_cancel_that_no_write_could_store_still_holds_after_a_crash(rig, cloud):
    agent = rig.agent()
    bridge = rig.connected(cloud)
    cloud.command(
        plan(
            "wf",
            capability("set_config", key="mute", value=True),
            {**move("안방"), "delayMs": 1500},
        )
    )
    cloud.expect(eventName="COMPLETED")
    bridge.limit_files(0)
    assert cloud.command(cancel("wf"))["status"] == "accepted"
    bridge.kill()
    bridge.start()
    cloud.expect(eventName="BLOCKED", reason_code="INTERRUPTED")
    time.sleep(1.6)
    assert agent.moves == []


def test_a_cancel_is_stored_though_the_database_cannot_grow(rig, cloud):
    rig.agent()
    cloud.acknowledges = False
    bridge = rig.connected(cloud)
    cloud.command(plan("wf", {**move("안방"), "delayMs": 600_000}))
    bridge.limit_files((bridge.state_dir / "store/journal").stat().st_size)
    while cloud.command(plan(f"filler{len(cloud.receipts)}", SPEAK))["status"] == "accepted":
        assert len(cloud.receipts) < 2000, "the disk never filled"
    assert cloud.command(cancel("wf"))["status"] == "accepted"
    hello = restart(bridge, cloud)
    assert not hello.get("state_lost")
    assert "wf" not in [it["cloud_workflow_id"] for it in hello["workflows"]]


def test_a_refused_workflow_does_not_turn_up_after_a_crash(rig, cloud):
    robot = rig.simulator()
    bridge = rig.connected(cloud)
    bridge.limit_files(0)
    assert cloud.command(plan("wf", move("안방")))["reason_code"] == "STORAGE_UNAVAILABLE"
    hello = restart(bridge, cloud)
    assert hello["workflows"] == [] and not hello.get("state_lost")
    assert robot.submissions() == []


def test_a_disk_that_fills_during_a_checkpoint_loses_nothing(rig, cloud):
    agent = rig.agent()
    cloud.acknowledges = False
    bridge = rig.connected(cloud)
    # The journal can be written, but the database cannot grow.
    bridge.limit_files((bridge.state_dir / "store/journal").stat().st_size)
    accepted = []
    while cloud.command(workflow := plan(f"wf{len(accepted)}", SPEAK))["status"] == "accepted":
        accepted.append(workflow)
        assert len(accepted) < 2000, "the disk never filled"
    bridge.limit_files(resource.RLIM_INFINITY)
    until_accepted(cloud, workflow)
    total = len(accepted) + 1
    until(lambda: len(cloud.events(eventName="WORKFLOW_COMPLETED")) == total, "every end")

    assert not restart(bridge, cloud).get("state_lost")
    assert {cloud.command(workflow)["status"] for workflow in accepted} == {"duplicate"}
    assert agent.submissions == total


def test_a_read_only_store_is_taken_up_once_it_can_be_written(rig, cloud):
    robot = rig.simulator()
    bridge = rig.connected(cloud)
    cloud.command(plan("before", SPEAK))
    cloud.expect(eventName="WORKFLOW_COMPLETED")
    bridge.terminate()
    files = [bridge.state_dir / "store" / name for name in ("journal", "data.redb")]
    for file in files:
        file.chmod(0o400)

    bridge.start()
    cloud.expect(2, type="device_context")
    assert cloud.command(plan("wf", move("거실")))["reason_code"] == "STORAGE_UNAVAILABLE"
    assert cloud.command(plan("stop", capability("stop_movement")))["status"] == "accepted"
    cloud.expect(eventName="WORKFLOW_COMPLETED", cloud_workflow_id="stop")

    for file in files:
        file.chmod(0o600)
    assert not cloud.expect(3, type="hello").get("state_lost")
    assert cloud.command(plan("before", SPEAK))["status"] == "duplicate"
    assert cloud.command(plan("wf", move("거실")))["status"] == "accepted"
    cloud.expect(eventName="WORKFLOW_COMPLETED", cloud_workflow_id="wf")
    assert [workflow for workflow, _ in robot.submissions()] == ["before", "stop", "wf"]


HARMS = {
    "truncated": lambda data: data[: len(data) // 2],
    "zeroed": lambda data: bytes(len(data)),
    "blanked": lambda data: b"",
}


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize("name", ["journal", "data.redb"])
def test_a_damaged_store_is_set_aside_and_its_tasks_are_cancelled(rig, cloud, name, harm):
    robot = rig.simulator(speed=1)
    bridge = rig.connected(cloud)
    cloud.command(plan("lost", move("안방")))
    cloud.expect(eventName="STARTED")
    bridge.kill()
    file = bridge.state_dir / "store" / name
    file.write_bytes(HARMS[harm](file.read_bytes()))

    bridge.start()
    assert cloud.expect(2, type="hello")["state_lost"]
    robot.expect("halted")
    assert (bridge.state_dir / "damaged" / name).exists()
    assert cloud.command(plan("next", SPEAK))["status"] == "accepted"
    cloud.expect(eventName="WORKFLOW_COMPLETED")


def test_a_loss_is_still_reported_after_a_restart_without_the_cloud(rig, cloud):
    bridge = rig.connected(cloud)
    bridge.kill()
    (bridge.state_dir / "store/journal").unlink()
    cloud.refusal = 503
    bridge.start().expect_log("503")
    bridge.terminate()
    cloud.refusal = None
    bridge.start()
    assert cloud.expect(2, type="hello")["state_lost"]
    bridge.terminate()
    bridge.start()
    assert not cloud.expect(3, type="hello").get("state_lost")


def test_damage_that_a_later_read_finds_is_set_aside_too(rig, cloud):
    rig.simulator()
    cloud.acknowledges = False
    bridge = rig.connected(cloud)
    cloud.command(plan("wf", SPEAK))
    cloud.expect(eventName="WORKFLOW_COMPLETED")
    bridge.terminate()
    file = bridge.state_dir / "store/data.redb"
    file.write_bytes(file.read_bytes().replace(b"delivered", b"DELIVERED"))
    cloud.messages.clear()

    bridge.start()
    cloud.expect(type="hello", state_lost=True)
    assert cloud.command(plan("next", SPEAK))["status"] == "accepted"
    cloud.expect(eventName="WORKFLOW_COMPLETED", cloud_workflow_id="next")
    assert not cloud.events(evidence="DELIVERED")


@pytest.mark.parametrize("fixture", sorted(Path(__file__).parent.glob("stores/*")), ids=basename)
def test_a_store_of_an_earlier_release_opens_whole(rig, cloud, fixture):
    with tarfile.open(fixture) as archive:
        archive.extractall(rig.home, filter="data")
    expected = json.loads((rig.home / "events.json").read_text())
    agent = rig.agent()
    rig.connected(cloud)
    hello = cloud.expect(type="hello")
    assert not hello.get("state_lost")
    live = [workflow["cloud_workflow_id"] for workflow in LIVE]
    assert sorted(it["cloud_workflow_id"] for it in hello["workflows"]) == live
    until(lambda: all(event in cloud.events() for event in expected), "the stored events")
    assert [event for event in cloud.events() if event in expected] == expected
    assert {cloud.command(workflow)["status"] for workflow in LIVE} == {"duplicate"}
    assert agent.submissions == 0
    # To the bridge the store is as old as this machine's uptime, and ids are kept for a week.
    is_remembered = time.clock_gettime(time.CLOCK_BOOTTIME) < 7 * 86_400
    answers = [cloud.command(workflow)["status"] for workflow in [*FINISHED, plan("closed", SPEAK)]]
    assert answers == (
        ["duplicate", "duplicate", "rejected"] if is_remembered else ["accepted"] * 3
    )
