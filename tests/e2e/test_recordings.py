"""A real bridge's recordings: when they are saved, how they leave, and that they play."""

import json
import os
import signal
import subprocess
from pathlib import Path

from rig.cloud import TOKEN
from rig.processes import BINARY
from testbed.plans import cancel, capability, move, plan
from testbed.waiting import until

SCRIPTS = Path(__file__).parents[2] / "scripts"
SAID = "비밀번호는 일이삼사"


def saved(bridge, kind=""):
    return sorted((bridge.state_dir / "recordings").glob(f"*{kind}.jsonl"))


def request(bridge):
    before = saved(bridge, "request")
    bridge.process.child.send_signal(signal.SIGUSR1)
    return until(lambda: [it for it in saved(bridge, "request") if it not in before], "a save")[0]


def replay(path, *options):
    command = [BINARY, "replay", path, *options]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def played(path):
    result = replay(path, "--json")
    outcome = json.loads(result.stdout)
    assert (result.returncode, outcome["unplayed_turns"]) == (0, 0), outcome["difference"]
    return outcome


def test_a_stuck_wheel_is_pulled_through_adb_with_its_vendor_code(rig, cloud):
    robot = rig.simulator()
    bridge = rig.connected(cloud)
    cloud.command(plan("fine", move("주방")))
    cloud.expect(eventName="WORKFLOW_COMPLETED")
    assert not (bridge.state_dir / "recordings").exists()

    details = {"vendor_code": "MTR-0x2F"}
    robot.inject("fail_next", method="setMoveTo", reason_code="WHEEL_STUCK", reason_params=details)
    cloud.command(plan("wf", move("거실")))
    cloud.expect(eventName="FAILED", reason_code="WHEEL_STUCK")
    until(lambda: saved(bridge, "failure"), "the recording")
    assert "MTR-0x2F" not in json.dumps(cloud.messages)

    adb = {"ADB": str(SCRIPTS / "android/stand-in-adb"), "DEVICE": str(bridge.state_dir)}
    command = [SCRIPTS / "deploy", "recordings", rig.home / "pulled"]
    pulled = subprocess.check_output(command, env={**os.environ, **adb}, text=True).split()
    result = replay(*pulled)
    assert result.returncode == 0
    assert "for WHEEL_STUCK in wf" in result.stdout and "MTR-0x2F" in result.stdout


def test_a_run_replays_after_a_kill_and_after_its_buffer_has_wrapped(rig, cloud):
    robot = rig.simulator("--block", "안방")
    cloud.acknowledges = False
    bridge = rig.connected(cloud)
    cloud.command({"type": "configure", "version": 2, "vocabulary": "rooms.aliases.bed = '안방'"})
    cloud.command(plan("wf", move("거실"), move("bed"), move("주방")))
    until(lambda: saved(bridge, "failure"), "the hold's recording")
    bridge.kill()
    cloud.acknowledges = True
    bridge.start()
    cloud.expect(2, type="device_context")
    assert "wf (HELD" in played(request(bridge))["timeline"][0]["text"]

    for number in range(12):
        cloud.command(plan(f"reads{number}", *[capability("get_battery")] * 20))
        cloud.expect(eventName="WORKFLOW_COMPLETED", cloud_workflow_id=f"reads{number}")
    robot.inject("clear_path")
    cloud.expect(eventName="WORKFLOW_COMPLETED", cloud_workflow_id="wf")
    wrapped = request(bridge)
    assert '"reads0"' not in wrapped.read_text() and wrapped.stat().st_size < 768 * 1024
    assert played(wrapped)["same_outputs"] > 300
    assert played(saved(bridge, "failure")[0])["header"]["reason_code"] == "PATH_BLOCKED"


def test_the_largest_workflow_replays_from_its_middle(rig, cloud):
    rig.simulator()
    bridge = rig.connected(cloud)
    cloud.command(plan("wf", *[{**capability("get_battery"), "purpose": "배터리 확인"}] * 256))
    cloud.expect(eventName="WORKFLOW_COMPLETED")
    assert "steps to go" in played(request(bridge))["timeline"][0]["text"]


def test_a_recording_holds_no_token_and_no_utterance(rig, cloud):
    agent = rig.agent()
    bridge = rig.connected(cloud)
    cloud.command({**plan("wf", move("거실")), "utterance": SAID, "auth": TOKEN})
    cloud.command({"type": "rotate_token", "token": "secret-new"})
    cloud.command({"type": "rotate-token", "token": "secret-misspelt"})
    cloud.send('{"type": "rotate_token", "token": "secret-cut')
    cloud.send({"message": f"Forbidden: {TOKEN}"})
    body = json.dumps({**plan("other", capability("get_battery")), "session_state": {"x": SAID}})
    cloud.send({"statusCode": 200, "body": body})
    results = {"step_results": {"step_1": {"utterance": SAID}}}
    cloud.command({**plan("third", {"task_type": "cloud_step"}), **results})
    cloud.expect(eventName="WORKFLOW_COMPLETED", cloud_workflow_id="third")
    cloud.expect(
        type="status", request_id=cloud.post({"type": "get_status", "cloud_workflow_id": "third"})
    )
    agent.send({"event": {"eventName": "HEARD", "task_id": "x", "userUtterance": SAID}})
    cloud.status()

    path = request(bridge)
    text = path.read_text()
    percent = "".join(f"%{byte:02X}" for byte in SAID[:4].encode())
    for private in ("secret-", SAID[:4], json.dumps(SAID[:4]).strip('"'), percent):
        assert private not in text
    assert any(it["kind"] == "dropped" and "HEARD" in it["text"] for it in played(path)["timeline"])
    assert path.stat().st_mode & 0o077 == 0


def test_a_message_too_large_to_record_costs_only_its_own_turn(rig, cloud):
    agent = rig.agent()
    bridge = rig.connected(cloud)
    cloud.command(plan("wf", move("거실")))
    agent.send({"event": {**agent.expect_move(), "eventName": "MAP", "cells": "x" * 900_000}})
    cloud.status()
    cloud.command(cancel("wf"))
    cloud.expect(eventName="WORKFLOW_CANCELLED")
    texts = [it["text"] for it in played(request(bridge))["timeline"]]
    assert any("too large to record" in text for text in texts)
    assert any(text.startswith("WORKFLOW_CANCELLED") for text in texts)


def test_a_message_that_cannot_be_read_still_shows_its_vendor_code(rig, cloud):
    agent = rig.agent()
    bridge = rig.connected(cloud)
    event = {"eventName": "FAILED", "note": "바퀴", "code": "MTR-7", "api_key": "secret-key"}
    agent.write(json.dumps({"event": event}, ensure_ascii=False).encode("cp949") + b"\n")
    cloud.status()
    shown = replay(request(bridge)).stdout
    assert "MTR-7" in shown and "secret-" not in shown


def test_only_the_last_few_are_kept_and_requests_push_no_failure_out(rig, cloud):
    robot = rig.simulator()
    bridge = rig.connected(cloud)
    for number in range(6):
        robot.inject("fail_next", method="setMoveTo", reason_code="WHEEL_STUCK")
        cloud.command(plan(f"wf{number}", move("거실")))
        cloud.expect(eventName="FAILED", cloud_workflow_id=f"wf{number}")
        if number < 4:
            until(lambda n=number: len(saved(bridge, "failure")) > n, "the recording")
    for _ in range(3):
        request(bridge)
    assert saved(bridge)[0].name == "000001-failure.jsonl", "the fifth waits, to spare the flash"
    bridge.terminate()
    kept = [
        (2, "failure"),
        (3, "failure"),
        (4, "failure"),
        (6, "request"),
        (7, "request"),
        (8, "failure"),
    ]
    assert [it.name for it in saved(bridge)] == [f"{n:06}-{kind}.jsonl" for n, kind in kept]


def test_the_cloud_gets_no_recording_by_default(rig, cloud):
    rig.agent()
    bridge = rig.connected(cloud)
    allow = {"type": "configure", "version": 1, "policy": {"cloud_may_fetch": True}}
    assert cloud.command(allow)["status"] == "rejected"
    assert cloud.command({"type": "get_recording"})["reason_code"] == "NOT_EXPOSED"
    assert not (bridge.state_dir / "recordings").exists()


def test_the_cloud_fetches_a_recording_in_parts_if_the_settings_allow_it(rig, cloud):
    rig.simulator()
    bridge = rig.connected(cloud, recording_cloud_may_fetch=True)
    cloud.command(plan("wf", *[{**capability("get_battery"), "purpose": "가" * 60}] * 30))
    cloud.expect(eventName="WORKFLOW_COMPLETED")
    parts, query = [], {}
    while query is not None:
        request_id = cloud.post({"type": "get_recording", **query})
        parts.append(part := cloud.expect(type="recording", request_id=request_id))
        query = (
            {"name": part["name"], "offset": part["next_offset"]} if "next_offset" in part else None
        )
    assert len(parts) > 2
    assert "".join(part["text"] for part in parts) == saved(bridge)[0].read_text()
    for query in ({"name": "../../token"}, {"name": parts[0]["name"], "offset": 2**64 - 1}):
        assert cloud.command({"type": "get_recording", **query})["reason_code"] == "INVALID_MESSAGE"
