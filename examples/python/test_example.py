"""A1_BRIDGE names the binary; scripts/test-console sets it."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from handler import command, handle
from store import Store

BLOCKED = {
    "type": "task_event",
    "event_fingerprint": "f1",
    "cloud_workflow_id": "wf",
    "requires_cloud_decision": True,
}


def deliver(store, message, posted=None):
    posted = [] if posted is None else posted
    request = {"eventType": "MESSAGE", "connectionId": "c", "authorizer": {"principalId": "a1"}}
    event = {"requestContext": request, "body": json.dumps(message)}
    handle(event, store, lambda _, text: posted.append(json.loads(text)))
    return posted


def test_a_repeat_is_acknowledged_again_and_decided_once():
    store = Store(":memory:")
    ack, cancel = deliver(store, BLOCKED)
    assert ack == {"type": "ack", "event_fingerprints": ["f1"]}
    assert deliver(store, BLOCKED) == [ack]
    assert store.unanswered("a1") == [cancel]


def test_an_event_that_could_not_be_stored_is_not_acknowledged():
    store, posted = Store(":memory:"), []
    store.db.execute("DROP TABLE commands")
    with pytest.raises(sqlite3.OperationalError):
        deliver(store, BLOCKED, posted)
    assert posted == []
    assert store.db.execute("SELECT * FROM events").fetchall() == []


def test_a_command_is_repeated_until_its_receipt():
    store, pause = Store(":memory:"), command({"type": "pause_workflow"})
    store.queue("a1", [pause])
    store.queue("another", [command({"type": "resume_workflow"})])
    assert deliver(store, {"type": "hello"}) == deliver(store, {"type": "hello"}) == [pause]
    deliver(store, {"type": "receipt", "request_id": pause["request_id"]})
    assert deliver(store, {"type": "hello"}) == []


@pytest.fixture
def start():
    with ExitStack() as stack:

        def start(*args):
            process = stack.enter_context(subprocess.Popen(args, stdout=subprocess.PIPE, text=True))
            stack.callback(process.terminate)
            return process.stdout

        yield start


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ([], ["STARTED", "COMPLETED", "STARTED", "COMPLETED", "WORKFLOW_COMPLETED"]),
        (
            ["--block", "안방"],
            ["STARTED", "BLOCKED", "CANCELLED", "CANCELLED", "WORKFLOW_CANCELLED"],
        ),
    ],
)
def test_two_real_bridges_run_the_workflow_and_get_their_acks(start, tmp_path, fault, expected):
    database, script = tmp_path / "cloud.db", Path(__file__).with_name("gateway.py")
    gateway = start(sys.executable, script, "--port", "0", "--db", database)
    options = ["--fleet", "2", "--cloud", gateway.readline().strip(), "--speed", "100", *fault]
    fleet = start(os.environ["A1_BRIDGE"], "sim", *options)

    ends = (line for line in gateway if "WORKFLOW_" in line)
    assert {next(ends).split()[0], next(ends).split()[0]} == {"a1-0001", "a1-0002"}
    settled = "2 given work, 0 workflows unfinished, 0 events unacknowledged"
    assert any(settled in line for line in fleet)

    query = "SELECT body FROM events WHERE device = 'a1-0001' ORDER BY rowid"
    events = [json.loads(body) for (body,) in sqlite3.connect(database).execute(query)]
    assert [event["eventName"] for event in events if "seq" in event] == expected
