"""What a gateway in front of the cloud does to the link."""

import time

from soak import decision
from testbed.plans import capability, move, plan
from testbed.waiting import matching, until

THROTTLED = {"message": "Too Many Requests", "connectionId": "c", "requestId": "r"}


def test_few_events_are_in_flight_and_an_error_frame_brings_them_and_hello_again(rig, cloud):
    agent = rig.agent()
    rig.connected(cloud)
    assert cloud.connections[0].request.headers["User-Agent"].startswith("a1-bridge/")
    cloud.acknowledges = False
    cloud.command(plan("wf", move("거실")))
    agent.report(agent.expect_move(), *["PAUSED", "RESUMED"] * 100, "COMPLETED")
    cloud.expect(seq=4)
    assert len(cloud.events()) < 50
    cloud.acknowledges = True
    cloud.send(THROTTLED)
    cloud.expect(2, type="hello")
    cloud.expect(2, seq=1)
    until(lambda: len(cloud.events()) == 203, "every event")
    assert len(matching(cloud.messages, type="receipt")) == 1


def test_a_cloud_that_never_acknowledges_still_gets_everything(rig, cloud):
    agent = rig.agent()
    rig.connected(cloud)
    cloud.acknowledges = False
    cloud.command(plan("wf", move("거실")))
    agent.report(agent.expect_move(), *["PAUSED", "RESUMED"] * 15, "COMPLETED")
    assert cloud.expect(eventName="WORKFLOW_COMPLETED")["seq"] == len(cloud.events())


def test_a_decision_passes_a_backlog(rig):
    decision(rig, 2_000)


def test_an_event_that_breaks_the_link_lets_the_others_pass(rig, cloud):
    agent = rig.agent()
    bridge = rig.connected(cloud)
    cloud.hangs_up_at = "PAUSED"
    cloud.command(plan("wf", move("거실")))
    agent.report(agent.expect_move(), "PAUSED", "RESUMED", "COMPLETED")
    cloud.expect(eventName="WORKFLOW_COMPLETED")
    assert cloud.events(eventName="PAUSED") == []
    cloud.hangs_up_at = None
    bridge.kill()
    bridge.start()
    cloud.expect(eventName="PAUSED")


def test_route_responses_start_no_loop(rig, cloud):
    rig.simulator()
    rig.connected(cloud)
    for text in [
        "",
        " \n",
        "OK",
        "null",
        '{"type": "error", "message": "x"}',
        '{"statusCode": 200}',
    ] * 10:
        cloud.send(text)
    assert cloud.command(plan("wf", capability("get_battery")))["status"] == "accepted"
    time.sleep(0.2)
    assert len(matching(cloud.messages, status="rejected")) == 5
