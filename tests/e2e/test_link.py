"""Faults of the WebSocket link."""

import time
from itertools import pairwise

import pytest

from rig.cloud import FRAME_BYTES
from soak import backlog
from testbed.plans import SPEAK, cancel, capability, move, plan
from testbed.waiting import matching, until

# Over half a megabyte of events, which is more than both sockets' buffers hold.
MANY_EVENTS = ["PAUSED", "RESUMED"] * 1000


def running_move(rig, cloud, **settings):
    agent = rig.agent()
    bridge = rig.connected(cloud, **settings)
    cloud.command(plan("wf", move("거실")))
    cloud.expect(eventName="STARTED")
    return bridge, agent, agent.expect_move()


@pytest.mark.parametrize("events", [[], MANY_EVENTS], ids=["idle", "full send buffer"])
def test_a_half_open_socket_is_replaced(rig, cloud, events):
    bridge, agent, task = running_move(rig, cloud, cloud_ping_interval_ms=1500)
    cloud.stop_reading()
    agent.report(task, *events, "COMPLETED")
    bridge.expect_log("does not answer pings")
    last = cloud.expect(eventName="WORKFLOW_COMPLETED")
    assert last["seq"] == len(events) + 3
    assert [event["seq"] for event in cloud.events()] == list(range(1, last["seq"] + 1))


def test_a_cloud_that_never_reads_can_still_stop_the_robot(rig, cloud):
    _, agent, task = running_move(rig, cloud)
    cloud.stop_reading()
    agent.report(task, *MANY_EVENTS)
    time.sleep(1.5)
    cloud.post(cancel("wf"))
    until(lambda: agent.last_report(task) == "CANCELLED", "the cancel")
    assert len(cloud.connections) == 1


def test_a_flood_from_the_robot_does_not_shut_out_a_cancel(rig, cloud):
    _, agent, task = running_move(rig, cloud)
    request_id = None
    noise = b'{"event":{"eventName":"PROGRESS","task_id":"another app\'s"}}\n' * 5000
    for _ in range(100):
        agent.write(noise)
        request_id = request_id or cloud.post(cancel("wf"))
        if request_id in cloud.receipts:
            break
    else:
        pytest.fail("the cancel waited behind half a million events")
    cloud.expect(eventName="WORKFLOW_CANCELLED")


def test_a_stalled_handshake_is_given_up(rig, cloud):
    cloud.stalls = True
    bridge = rig.bridge(cloud).start()
    until(lambda: cloud.attempts, "an attempt")
    cloud.stalls = False
    bridge.expect_log("did not finish the handshake")
    cloud.expect(type="hello")


def test_backoff_keeps_growing_if_the_server_closes_at_once(rig, cloud):
    cloud.closes_at_once = True
    bridge = rig.bridge(cloud).start()
    until(lambda: len(cloud.attempts) >= 5, "five attempts")
    floors = [200, 400, 800, 1600]
    gaps = [(later - earlier) * 1000 for earlier, later in pairwise(cloud.attempts[:5])]
    assert all(gap >= floor - 5 for gap, floor in zip(gaps, floors, strict=True))
    waits = [int(line.split()[-2]) for line in bridge.log if "trying again in" in line][:4]
    assert len({wait / floor for wait, floor in zip(waits, floors, strict=True)}) > 1, "no jitter"


def test_a_rotated_token_is_picked_up(rig, cloud):
    cloud.token = "secret-rotated"
    bridge = rig.bridge(cloud).start()
    assert "check the token" in bridge.expect_log("401")
    bridge.token_file.write_bytes(b"\xef\xbb\xbfsecret-rotated\r\n")
    cloud.expect(type="hello")


def test_throttling_is_respected(rig, cloud):
    cloud.refusal, cloud.retry_after_s = 429, 2
    rig.bridge(cloud).start().expect_log("429")
    cloud.refusal = None
    cloud.expect(type="hello")
    assert cloud.attempts[1] - cloud.attempts[0] >= 2


def test_a_large_message_fits_the_gateways_frames(rig, cloud):
    rig.agent()
    rig.connected(cloud)
    wait = {"task_type": "cloud_step", "delayMs": 3_600_000}
    steps = [{**wait, "cloud_step_id": f"{n:0120}"} for n in range(256)]
    receipt = cloud.command({"cloud_workflow_id": "wf", "device_task_requests": steps})
    assert receipt["status"] == "accepted"
    assert len(cloud.status()["workflows"][0]["steps"]) == 256
    assert cloud.connections[0].largest_frame == FRAME_BYTES


def test_a_gateways_error_frame_gets_no_answer(rig, cloud):
    rig.agent()
    bridge = rig.connected(cloud)
    cloud.send({"message": "Internal server error", "connectionId": "c", "requestId": "r"})
    bridge.expect_log("Internal server error")
    cloud.status()
    assert not cloud.receipts and len(cloud.connections) == 1


@pytest.mark.parametrize("code", [1001, 1012])
def test_a_workflow_outlives_a_routine_close(rig, cloud, code):
    _, agent, task = running_move(rig, cloud)
    cloud.hang_up(code)
    agent.report(task, "COMPLETED")
    cloud.expect(eventName="WORKFLOW_COMPLETED")
    assert cloud.connections[0].close_code == code, "the close was answered"
    assert [event["seq"] for event in cloud.events()] == [1, 2, 3]


def test_an_event_is_repeated_unchanged_until_it_is_acknowledged(rig, cloud):
    cloud.acknowledges = False
    running_move(rig, cloud, cloud_resend_after_ms=200)
    assert cloud.expect(3, eventName="STARTED") == cloud.expect(1, eventName="STARTED")
    cloud.acknowledges = True
    cloud.expect(len(matching(cloud.messages, seq=1)) + 1, eventName="STARTED")
    cloud.status()
    cloud.messages.clear()
    time.sleep(1)
    assert cloud.events() == []


def test_a_pong_acknowledges_for_a_cloud_without_acks(rig, cloud):
    cloud.acknowledges = False
    _, agent, task = running_move(rig, cloud, cloud_acks=False)
    cloud.status()
    cloud.status()
    cloud.hang_up(1001)
    agent.report(task, "COMPLETED")
    cloud.expect(eventName="WORKFLOW_COMPLETED")
    assert len(matching(cloud.messages, eventName="STARTED")) == 1


def test_an_idle_bridge_neither_wakes_nor_writes(rig, cloud):
    rig.agent()
    bridge = rig.connected(cloud, cloud_ping_interval_ms=600_000)
    cloud.command(plan("wf", SPEAK))
    cloud.expect(eventName="WORKFLOW_COMPLETED")

    def is_still():
        before = bridge.context_switches()
        time.sleep(3)
        return before == bridge.context_switches()

    until(is_still, "three seconds without a context switch")


def test_a_burst_faster_than_the_disk_is_slowed_down_and_not_dropped(rig):
    # A debug build pages in much more code.
    backlog(rig, count=10_000, growth_kib=8192)


def test_expiry_goes_by_the_date_of_the_handshake(rig, cloud):
    cloud.clock_behind_s = 120
    rig.agent()
    rig.connected(cloud)
    now_ms = (time.time() - 120) * 1000
    speak = capability("speak", text="네")
    fresh = {**plan("fresh", speak), "issued_at_ms": now_ms, "expires_at_ms": now_ms + 60_000}
    assert cloud.command(fresh)["status"] == "accepted"
    stale = {**plan("stale", speak), "expires_at_ms": now_ms - 5_000}
    assert cloud.command(stale)["reason_code"] == "EXPIRED"
