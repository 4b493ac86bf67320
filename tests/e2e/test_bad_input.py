"""Bad input from either side gets a refusal, within a memory cap, and the bridge goes on."""

import json

import pytest

from testbed.plans import move, plan
from testbed.waiting import until

MEMORY_CAP_KIB = 8 * 1024


def with_step(text):
    step = f'{{"cloud_step_id":"s","capability":"get_battery",{text}}}'
    return f'{{"cloud_workflow_id":"wf","device_task_requests":[{step}]}}'


FROM_THE_CLOUD = [
    ("[]", "INVALID_MESSAGE"),
    ('{"type":"device_task_requests"', "INVALID_MESSAGE"),
    ('{"type":"\\ud800"}', "INVALID_MESSAGE"),
    (b"\x00\x01\x02", "INVALID_MESSAGE"),
    (json.dumps({"type": "get_status", "padding": "x" * 200_000}), "LIMIT_EXCEEDED"),
    (" " * 1_000_000, "LIMIT_EXCEEDED"),
    ("[" * 100_000, "LIMIT_EXCEEDED"),
    ('{"a":' * 40 + "1" + "}" * 40, "LIMIT_EXCEEDED"),
    (with_step('"delayMs":-1'), "INVALID_MESSAGE"),
    (with_step('"delayMs":1e999'), "INVALID_MESSAGE"),
    (with_step('"timeoutMs":NaN'), "INVALID_MESSAGE"),
    (with_step(f'"delayMs":{"9" * 400}'), "INVALID_MESSAGE"),
    (with_step(f'"delayMs":{2**64 - 1}'), "LIMIT_EXCEEDED"),
]


# A connection gets five rejections a minute for messages that have no id.
@pytest.mark.parametrize("first", range(0, len(FROM_THE_CLOUD), 5))
def test_the_link_stays_up_through_bad_messages(rig, cloud, first):
    robot = rig.simulator()
    bridge = rig.connected(cloud)
    before = bridge.memory_kib("VmHWM")
    for nth, (message, code) in enumerate(FROM_THE_CLOUD[first : first + 5], 1):
        cloud.send(message)
        receipt = cloud.expect(nth, type="receipt")
        assert (receipt["status"], receipt["reason_code"]) == ("rejected", code), message[:80]
        assert receipt["detail"]
    assert bridge.memory_kib("VmHWM") - before < MEMORY_CAP_KIB
    assert robot.submissions() == []
    cloud.command(plan("wf", move("거실")))
    cloud.expect(eventName="WORKFLOW_COMPLETED")
    assert len(cloud.connections) == 1


@pytest.mark.parametrize(
    ("message", "code", "close_code"),
    [(b'{"a":"\xff"}', "INVALID_MESSAGE", 1007), (b" " * 2**25, "LIMIT_EXCEEDED", 1009)],
    ids=["not UTF-8", "32 MiB"],
)
def test_what_a_websocket_cannot_skip_gets_a_receipt_and_a_new_link(
    rig, cloud, message, code, close_code
):
    rig.simulator()
    bridge = rig.connected(cloud)
    before = bridge.memory_kib("VmHWM")
    cloud.send(message, as_text=True)
    assert cloud.expect(type="receipt")["reason_code"] == code
    assert until(lambda: cloud.connections[0].close_code, "the close") == close_code
    cloud.expect(2, type="hello")
    assert bridge.memory_kib("VmHWM") - before < MEMORY_CAP_KIB
    assert cloud.command(plan("wf", move("거실")))["status"] == "accepted"


FROM_THE_ROBOT = [
    b'{"id":-1,"ok":{}}',
    b"not json",
    b"\x00\xff\xfe\x80",
    b'{"event":{"eventName":"\xff"}}',
    b'{"event":{"eventName":"COMPLETED"',
    b'{"id":1e999,"ok":{}}',
    b'{"context":{"a":' + b"[" * 100_000,
    b'{"context":{"a":[' + b"0," * 500_000 + b"0]}}",
    b"x" * 2**25,
]


def test_a_workflow_goes_on_through_bad_lines_from_the_robot(rig, cloud):
    agent = rig.agent()
    bridge = rig.connected(cloud)
    cloud.command(plan("wf", move("거실")))
    task = agent.expect_move()
    before = bridge.memory_kib("VmHWM")
    for line in FROM_THE_ROBOT:
        agent.write(line + b"\n")
    agent.send({"id": 2**64 - 1, "ok": {}}, {"id": 0, "error": {}})
    agent.report(task, "COMPLETED")
    cloud.expect(eventName="WORKFLOW_COMPLETED")
    assert [event["eventName"] for event in cloud.events()][:2] == ["STARTED", "COMPLETED"]
    assert cloud.status()["dropped_events"]["unreadable"] == len(FROM_THE_ROBOT)
    assert bridge.memory_kib("VmHWM") - before < MEMORY_CAP_KIB
