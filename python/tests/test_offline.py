"""A real bridge, through serverless-offline, the deployed functions and moto's DynamoDB."""

import os
import shutil
import sys
import time
from pathlib import Path

import pytest
from rig import ROOT, credentials, ended, fleet, free_port, listens, move, running, until
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from a1_cloud import aws, tokens

PLANNER = f"""
from a1_cloud import Replan

def on_decision(goal, decision):
    assert decision.event["reason_code"] == "PATH_BLOCKED"
    return Replan({{"utterance": "거실로 가줘", "device_task_requests": [{move("b", "거실")}]}})
"""


@pytest.fixture
def gateway(dynamo, monkeypatch, tmp_path):
    offline, ports = Path(__file__).parent / "offline", [free_port() for _ in range(3)]
    shutil.copy(offline / "serverless.yml", tmp_path)
    shutil.copy(ROOT / "python/deploy/app.py", tmp_path)
    (tmp_path / "callbacks.py").write_text(PLANNER)
    (tmp_path / "node_modules").symlink_to(offline / "node_modules")
    monkeypatch.setenv("A1_TABLE", "robots")
    monkeypatch.setenv("A1_CALLBACK_URL", f"http://127.0.0.1:{ports[0]}")
    env = {
        **os.environ,
        "HOME": str(tmp_path),
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PYTHONPATH": str(tmp_path),
        "SLS_TELEMETRY_DISABLED": "1",
        "SLS_NOTIFICATIONS_MODE": "off",
    }
    command = ["node_modules/.bin/serverless", "offline", "start", "--host", "127.0.0.1"]
    for name, port in zip(["websocket", "lambda", "http"], ports, strict=True):
        command += [f"--{name}Port", str(port)]
    with running([*command, "--localEnvironment"], cwd=tmp_path, env=env):
        until(lambda: listens(ports[0]), "serverless-offline")
        yield f"ws://127.0.0.1:{ports[0]}"


def assert_turned_away(gateway, device_id, token):
    headers = credentials(device_id, token)
    with pytest.raises(InvalidStatus):
        connect(gateway, additional_headers=headers, proxy=None, open_timeout=60).close()


def test_walkthroughs_2_and_4(dynamo, gateway, tmp_path):
    cloud = aws.from_environment()
    token = tokens.add_robot(dynamo, "a1-0001")
    assert_turned_away(gateway, "a1-0002", token)
    (tmp_path / "token").write_text(token)

    def walk(number, *options):
        # Sent while the robot is away, so its connection has to bring it.
        plan = (ROOT / f"examples/plans/walkthrough-{number}.json").read_text()
        workflow = cloud.send("a1-0001", plan)
        with fleet(gateway, 1, "--token-file", tmp_path / "token", *options):
            goal = ended(cloud, "a1-0001", workflow)
        until(lambda: not cloud.robot("a1-0001").connected, "$disconnect")
        return goal

    goal = walk(2)
    assert (goal.state, [step["evidence"] for step in goal.steps]) == (
        "completed",
        3 * ["physical"],
    )
    goal = walk(4, "--block", "안방")
    assert (goal.state, goal.replans_used, goal.missing_events) == ("completed", 1, 0)
    assert [step["retired"] for step in goal.steps] == [False, True, True, False]


def test_a_token_is_rotated_through_the_authorizer(dynamo, gateway, tmp_path):
    cloud = aws.from_environment()
    old = tokens.add_robot(dynamo, "a1-0001")
    (tmp_path / "token").write_text(old)
    cloud.fleet.rotate_token("a1-0001")
    cloud.fleet.configure(["a1-0001"], 1, mode="non_motion")

    def is_done():
        # In place of the timer function.
        cloud.tick()
        time.sleep(0.5)
        return cloud.fleet.rotation("a1-0001").state == "done"

    with fleet(gateway, 1, "--token-file", tmp_path / "token"):
        until(is_done, "the rotation")
        assert_turned_away(gateway, "a1-0001", old)
        until(lambda: cloud.fleet.view().versions["mode"] == {"non_motion": 1}, "the rollout")
        assert cloud.fleet.workflow_status("a1-0001", "none", timeout_s=60) is None
