import json
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from rig import PROGRAM, ROOT, credentials, effect, ended, fleet, hear, move, serve_command, until

from a1_cloud import (
    Callbacks,
    Cancel,
    Catalog,
    Cloud,
    Gone,
    Item,
    Refused,
    Replan,
    SqliteStore,
    check,
)
from a1_cloud.store import ROBOT
from a1_cloud.tokens import add_robot

DAY_MS = 86_400_000


class Rig:
    """A Cloud with a clock and a gateway that the test controls."""

    def __init__(self, **callbacks):
        self.now, self.posted, self.failure = 1_800_000_000_000, [], None
        store = SqliteStore(":memory:")
        self.cloud = Cloud(store, self.post, Callbacks(**callbacks), clock=lambda: self.now)

    def post(self, connection, text):
        if self.failure:
            raise self.failure
        self.posted.append((connection, json.loads(text)["type"]))

    def hear(self, message, connection=1, kind="MESSAGE"):
        hear(self.cloud, message, connection, kind)

    def event(self, seq, name, **fields):
        event = {"type": "task_event", "event_fingerprint": f"f{seq}", "seq": seq, "ts_ms": 0}
        event |= {"cloud_workflow_id": "wf", "requires_cloud_decision": name == "BLOCKED"}
        self.hear({**event, "eventName": name, **fields})

    def wait(self, ms):
        self.now += ms
        self.cloud.tick()


def test_check_refuses_a_room_in_the_bridges_words():
    assert check([move("a", "안 방")], ["안방"])["steps"][0]["cloud_step_id"] == "a"
    for rooms in (["안방"], []):
        with pytest.raises(Refused) as refusal:
            check([move("a", "욕실")], rooms, Catalog(ROOT / "examples/catalogs/site.toml"))
        assert refusal.value.reason_code == "position_not_found"
        assert "욕실" in refusal.value.user_message


@pytest.mark.parametrize("failure", [Gone(), OSError("throttled")])
def test_a_command_that_cannot_be_posted_goes_later(failure):
    rig = Rig()
    rig.hear({})
    rig.failure = failure
    rig.cloud.cancel("a1", "wf")
    rig.failure = None
    rig.wait(5_000)
    rig.hear({}, connection=2)
    by_timer = [] if isinstance(failure, Gone) else [("c1", "cancel_workflow")]
    assert rig.posted == [*by_timer, ("c2", "cancel_workflow")]


def test_a_late_handler_of_an_old_connection_does_not_replace_the_new_one():
    rig = Rig()
    rig.hear({}, connection=2)
    rig.hear({}, connection=1)
    rig.hear(None, connection=1, kind="DISCONNECT")
    rig.cloud.stop("a1")
    assert rig.posted == [("c2", "device_task_requests")]


def test_a_callback_that_raises_is_called_again_and_its_event_is_acknowledged():
    answers = [Cancel(), "neither"]
    rig = Rig(on_decision=lambda goal, decision: answers.pop())
    rig.event(1, "BLOCKED", cloud_step_id="a")
    rig.event(1, "BLOCKED", cloud_step_id="a")
    assert rig.posted == 2 * [("c1", "ack")]
    rig.wait(35_000)
    assert (rig.posted[2:], rig.cloud.goal("a1", "wf").events) == ([("c1", "cancel_workflow")], 1)


def test_no_answer_is_sent_past_a_stop_that_has_no_receipt():
    rig = Rig(on_decision=lambda goal, decision: Replan([move("b", "거실")]))
    rig.cloud.stop("a1")
    rig.event(1, "BLOCKED", cloud_step_id="a")
    assert rig.posted == [("c1", "ack"), ("c1", "device_task_requests")]
    assert rig.cloud.goal("a1", "wf").decision


def test_a_slow_callback_does_not_delay_a_repeated_command():
    calls, release = [], threading.Event()

    def on_finished(goal):
        calls.append(goal)
        assert len(calls) > 1 and release.wait(60)

    rig = Rig(on_finished=on_finished)
    rig.event(1, "WORKFLOW_CANCELLED")
    rig.cloud.cancel("a1", "other")
    with ThreadPoolExecutor() as threads:
        for _ in range(2):
            rig.now += 40_000
            rig.cloud.tick(threads)
        assert rig.posted.count(("c1", "cancel_workflow")) == 3
        release.set()


def test_sloppy_input_is_refused_before_it_is_stored():
    rig = Rig()
    with pytest.raises(Refused, match="names no step"):
        check({"device_task_requests": [move("a", "안방")], "desired_effects": [{"step": "b"}]})
    with pytest.raises(ValueError, match="not a robot's id"):
        rig.cloud.stop("")
    rig.event(1, "STARTED", cloud_step_id="ask")
    with pytest.raises(TypeError):
        rig.cloud.give_result("a1", "wf", "ask", False)
    with pytest.raises(Refused, match="LIMIT_EXCEEDED"):
        rig.cloud.give_result("a1", "wf", "ask", {"text": "x" * 40_000})
    assert rig.posted == [("c1", "ack")]


def test_a_goal_is_reported_once_and_then_expires():
    finished = []
    rig = Rig(on_finished=finished.append)
    rig.hear({"type": "receipt", "request_id": "r", "cloud_workflow_id": "x", "status": "accepted"})
    rig.event(1, "WORKFLOW_CANCELLED")
    rig.event(1, "WORKFLOW_CANCELLED")
    rig.wait(7 * DAY_MS)
    assert finished == [rig.cloud.goal("a1", "wf")]
    rig.wait(2 * DAY_MS)
    assert rig.cloud.goal("a1", "wf") is None


def test_a_token_opens_only_its_own_robot_in_any_header_case():
    store = SqliteStore(":memory:")
    token = add_robot(store, "a1")
    add_robot(store, "a2")
    assert effect(store, {"AUTHORIZATION": f"bearer {token}", "x-device-id": "a1"}) == "Allow"
    for device, shown in [("a2", token), ("a3", token), ("a1", ""), ("a1", "한글"), ("", token)]:
        assert effect(store, credentials(device, shown)) == "Deny"
    assert effect(store, None) == "Deny"


def test_both_stores_write_conditionally(dynamo):
    for store in (SqliteStore(":memory:"), dynamo):
        first, second = Item("안방", "v1", 9_000, 5, True), Item("", "v2")
        assert not store.put("a1", "k", first, "v0")
        assert store.put("a1", "k", first, None)
        assert not store.put("a1", "k", second, None)
        assert (store.get("a1", "k"), store.get("a2", "k")) == (first, None)
        assert (store.open_keys("a1"), store.due(4), store.due(5)) == (["k"], [], [("a1", "k")])
        assert store.put("a1", "k", second, "v1")
        assert not store.put("a1", "k", Item("", "v3"), "v1")
        assert (store.open_keys("a1"), store.due(5)) == ([], [])
        for device_id in ("a1", "a2"):
            store.put(device_id, ROBOT, Item(f"{device_id} 안방", "v1"), None)
        assert sorted(store.robots()) == [("a1", "a1 안방"), ("a2", "a2 안방")]


def test_the_command_serves_a_fleet_with_a_site_catalog(tmp_path):
    catalog = ["--catalog", ROOT / "examples/catalogs/sources.toml"]
    callbacks = ["--callbacks", ROOT / "python/deploy/callbacks.py"]
    with (
        serve_command(tmp_path, *callbacks) as (server, url),
        fleet(url, 1, "--dialect", "sources", *catalog),
    ):
        cloud = Cloud(SqliteStore(tmp_path / "a1-cloud.sqlite"))
        until(lambda: cloud.robot("a1-0001").rooms, "the map")
        send = [PROGRAM, "send", "a1-0001", ROOT / "examples/plans/walkthrough-2.json"]
        subprocess.run([*send, *catalog], cwd=tmp_path, check=True)
        ended(cloud, "a1-0001", "wf_walkthrough_2")
        ends = (line for line in server.stdout if "needs a decision" not in line)
        assert next(ends) == "'a1-0001' 'wf_walkthrough_2' completed\n"
