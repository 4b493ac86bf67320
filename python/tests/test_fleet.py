"""Rollouts, tokens, the fleet view and recordings."""

import hashlib
import json
import logging
import subprocess
import time

import pytest
from model import Model, MortalStore
from rig import (
    BINARY,
    PROGRAM,
    credentials,
    effect,
    ended,
    fleet,
    hear,
    move,
    serve_command,
    serving,
    until,
)
from scripted import go

from a1_cloud import Callbacks, Cloud, Coverage, Item, Refused, SqliteStore
from a1_cloud.local import LocalGateway
from a1_cloud.simulated import SimulatedRobot
from a1_cloud.tokens import add_robot

VOCABULARY = '[tokens.sk_bedroom]\ncapability = "move"\nparams = { position = "안방" }\n'
TAUGHT = [{"cloud_step_id": "go", "token_text": "<sk_bedroom>()<sk_end>"}]
TRACEPARENT = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
HELLO = {
    "type": "hello",
    "device_id": "a1",
    "contract_version": "1",
    "bridge_version": "0.1.0",
    "capabilities": [],
    "workflows": [],
    "catalog_hash": "h",
}


def allows(store, device_id, token):
    return effect(store, credentials(device_id, token)) == "Allow"


def test_a_rollout_and_its_counts_are_right_though_handlers_die_and_overtake(tmp_path):
    model = Model(kill_rate=0.05)
    cloud = Cloud(MortalStore(tmp_path / "db", model), model.post_from_handler)
    robots = [f"a1-{number:04}" for number in range(1, 7)]
    cloud.fleet.configure(robots[:3], 1, VOCABULARY)

    def counts(standings, arrivals):
        view = cloud.fleet.view()
        expected = Coverage(arrivals, arrivals, 1.0) if arrivals else None
        return (view.standings, view.coverage.get("move")) == (standings, expected)

    with serving(model, cloud):
        with fleet(model.url, 6):
            until(lambda: counts({"current": 3, "unset": 3}, 0), "the first three")
            assert cloud.check(robots[0], TAUGHT)["steps"]
            with pytest.raises(Refused, match="UNKNOWN_TOKEN"):
                cloud.check(robots[5], TAUGHT)
            cloud.fleet.configure(robots, 1, VOCABULARY)
            until(lambda: counts({"current": 6}, 0), "all six")
            for robot in robots:
                cloud.send(robot, TAUGHT, "first")
            until(lambda: counts({"current": 6}, 6), "six arrivals")
            cloud.fleet.configure(robots, 2, "[methods.setMoveTo]", check=False)
            until(lambda: counts({"refused": 6}, 6), "six refusals")
        # These bridges have new stores, and count from nothing.
        restarted_at = cloud.fleet.view().rejections
        with fleet(model.url, 6):
            until(lambda: cloud.fleet.view().rejections != restarted_at, "the new bridges")
            until(lambda: cloud.fleet.view().versions["config"] == {"1": 6}, "the last good one")
            for robot in robots:
                cloud.send(robot, [move("go", "거실")], "second")
            until(lambda: counts({"refused": 6}, 12), "twelve arrivals")
    assert cloud.goal(robots[0], "first").effects[0]["evidence"] == "physical"
    assert "methods.setMoveTo" in cloud.fleet.view().robots[0].cause["detail"]
    assert model.counts["killed"]


def test_a_plan_does_not_overtake_the_configuration_that_it_needs():
    store, posted = SqliteStore(":memory:"), []
    server = Cloud(store, lambda _, text: posted.append(json.loads(text)["type"]))
    hear(server, HELLO)
    client = Cloud(store)
    client.fleet.configure(["a1"], 1, VOCABULARY)
    client.send("a1", TAUGHT)
    server.tick()
    assert posted == ["get_status", "configure", "device_task_requests"]


def test_a_sloppy_configuration_changes_no_robot():
    cloud = Cloud(SqliteStore(":memory:"))
    cloud.fleet.configure(["a2"], 5)
    for robots, version, options, error in [
        (["a1", "a2"], 4, {}, "'a2': version: 5 has been set"),
        (["a1", ""], 6, {}, "not a robot's id"),
        (["a1"], 0, {}, "version: needs 1"),
        (["a1"], 6, {"mode": "still"}, "unknown variant"),
        (["a1"], 6, {"vocabulary": '[tokens.x]\ncapability = "fly"'}, "vocabulary: .*fly"),
        ("a1", 6, {}, "not one text"),
    ]:
        with pytest.raises((ValueError, TypeError), match=error):
            cloud.fleet.configure(robots, version, **options)
    assert (cloud.fleet.robots(), cloud.fleet.view().next_version) == (["a2"], 6)


def test_the_supervisor_knows_an_alias_that_a_rollout_taught():
    gateway, answer = LocalGateway(0), {"say": "갈게요.", "steps": [go("큰방")]}
    callbacks = Callbacks(planner=lambda _: answer)
    cloud = Cloud(SqliteStore(":memory:"), gateway.post, callbacks, allow_guests=True)
    with serving(gateway, cloud), SimulatedRobot(BINARY, gateway.url, "a1", 300) as robot:
        until(lambda: cloud.robot("a1").rooms, "the map")
        assert robot.say("큰방으로 가")["receipts"] == []
        cloud.fleet.configure(["a1"], 1, '[rooms.aliases]\n"큰방" = "안방"')
        assert [it["status"] for it in robot.say("큰방으로 가")["receipts"]] == ["accepted"]
        with pytest.raises(Refused, match="NOT_EXPOSED"):
            cloud.fleet.fetch_recording("a1")


def test_a_rotation_spares_a_running_workflow_and_leaves_no_token_behind(tmp_path, caplog):
    caplog.set_level(logging.DEBUG, "a1_cloud")
    gateway, store, tried = LocalGateway(0, check_tokens=True), SqliteStore(tmp_path / "db"), []

    def post(connection, text):
        if (message := json.loads(text))["type"] == "rotate_token":
            tried.append(message["token"])
            if len(tried) == 1:
                raise OSError(f"cannot post {text}")
        gateway.post(connection, text)

    cloud, robot = Cloud(store, post), "a1-0001"
    (tmp_path / "token").write_text(old := add_robot(store, robot))
    with serving(gateway, cloud), fleet(gateway.url, 1, "--token-file", tmp_path / "token"):
        cloud.send(robot, [{"cloud_step_id": "wait", "task_type": "cloud_step"}], "wf")
        until(lambda: cloud.goal(robot, "wf").state == "active", "the workflow")
        cloud.fleet.rotate_token(robot)
        until(lambda: cloud.fleet.rotation(robot).state == "delivered", "the receipt")
        assert allows(store, robot, old) and allows(store, robot, tried[-1])
        cloud.give_result(robot, "wf", "wait", {})
        until(lambda: cloud.fleet.rotation(robot).state == "done", "the new connection")
        assert [allows(store, robot, it) for it in (old, tried[0], tried[-1])] == [
            False,
            False,
            True,
        ]
        assert ended(cloud, robot, cloud.send(robot, [move("go", "안방")])).state == "completed"
        recording = cloud.fleet.fetch_recording(robot).text
    assert cloud.goal(robot, "wf").state == "completed"
    kept = (caplog.text + recording).encode()
    kept += b"".join(it.read_bytes() for it in tmp_path.glob("db*"))
    assert b"cannot post to" in kept and b"last_serial" in kept
    assert [it for it in (old, *tried) if it.encode() in kept] == []


def test_a_token_from_before_rotation_still_works_and_can_be_rotated():
    store, posted = SqliteStore(":memory:"), []
    store.put("a1", "token", Item(hashlib.sha256(b"early").hexdigest(), "v1"), None)
    cloud = Cloud(store, lambda _, text: posted.append(json.loads(text)))
    hear(cloud, {}, token_serial="0")
    cloud.fleet.rotate_token("a1")
    assert allows(store, "a1", "early") and allows(store, "a1", posted[0]["token"])
    with pytest.raises(KeyError):
        cloud.fleet.rotate_token("a2")


def test_a_question_fails_for_a_robot_that_is_away_or_silent():
    cloud = Cloud(SqliteStore(":memory:"), lambda *_: None)
    with pytest.raises(ConnectionError):
        cloud.fleet.workflow_status("a1", "wf")
    hear(cloud, {})
    with pytest.raises(TimeoutError):
        cloud.fleet.fetch_recording("a1", timeout_s=0.1)


def test_the_view_of_2000_robots_is_quick():
    cloud = Cloud(SqliteStore(":memory:"))
    offer = {"name": "n", "method": "m", "cancellable": True, "pausable": True, "side_effect": True}
    counters = {"completions": {"move": {"physical": 3, "reported": 1}}}
    hear(cloud, {**HELLO, "capabilities": 60 * [offer]})
    hear(cloud, {"type": "status", "queues": None, "workflows": [], "counters": counters})
    for number in range(1999):
        cloud.store.put(f"copy-{number}", "robot", cloud.store.get("a1", "robot"), None)
    started = time.process_time()
    coverage = cloud.fleet.view().coverage
    print(f"the view took {(spent := time.process_time() - started):.2f} s")
    assert coverage == {"move": Coverage(8000, 6000, 0.75)} and spent < 5


def test_the_commands_configure_a_fleet_and_fetch_a_recording(tmp_path):
    def run(*arguments):
        return subprocess.check_output([PROGRAM, *arguments], cwd=tmp_path, text=True)

    (tmp_path / "words.toml").write_text(VOCABULARY)
    with serve_command(tmp_path) as (_, url), fleet(url, 1):
        cloud, robot = Cloud(SqliteStore(tmp_path / "a1-cloud.sqlite")), "a1-0001"
        until(lambda: cloud.robot(robot).rooms, "the map")
        assert run("configure", "--all", "--vocabulary", "words.toml") == "1\n"
        goal = ended(cloud, robot, cloud.send(robot, TAUGHT, "wf", traceparent=TRACEPARENT))
        assert (goal.state, goal.end["traceparent"]) == ("completed", TRACEPARENT)
        assert json.loads(run("status", robot, "wf"))["state"] == "COMPLETED"
        assert json.loads(run("fleet"))["standings"] == {"current": 1}
        assert json.loads(run("rotation", robot))["state"] == "not_asked"
        name = json.loads(run("recording", robot, "it.jsonl"))["name"]
        assert cloud.fleet.fetch_recording(robot, name).text == (tmp_path / "it.jsonl").read_text()
    assert (tmp_path / "it.jsonl").stat().st_size > 32 * 1024
    replayed = subprocess.check_output([BINARY, "replay", tmp_path / "it.jsonl"], text=True)
    assert "are as recorded" in replayed
