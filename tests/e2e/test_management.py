"""`configure` and `rotate_token`, with real processes, files and kills."""

import itertools
import time

import pytest

from rig import new_rig, restart
from rig.cloud import TOKEN
from testbed.plans import capability, move, plan
from testbed.waiting import matching, until

NEW = "secret-new-51b2"
CONFIGURE = {
    "type": "configure",
    "version": 7,
    "vocabulary": '[tokens.sk_7]\ncapability = "get_battery"\n',
    "policy": {"mode": "non_motion"},
}
QUICK = {"cloud_ping_interval_ms": 100}


def rotate(token):
    return {"type": "rotate_token", "token": token}


def stored_text(bridge):
    files = (path for path in bridge.state_dir.rglob("*") if path.is_file())
    return b"".join(path.read_bytes() for path in files)


def kills(faults, command, is_done):
    """Yields a bridge that was killed at each point of a command in turn, and its cloud."""
    for point in itertools.count(1):
        with new_rig() as rig:
            cloud, trigger = rig.cloud(), rig.home / "kill-at"
            cloud.other_tokens = [NEW]
            rig.agent()
            bridge = rig.bridge(cloud, **QUICK).start(LD_PRELOAD=str(faults), FAULT=str(trigger))
            cloud.expect(type="device_context")
            trigger.write_text(str(point))
            cloud.post(command)
            child = bridge.process.child
            until(lambda c=child, b=bridge, cl=cloud: c.poll() or is_done(b, cl), "an end")
            if child.poll() is None:
                assert point > 4
                return
            bridge.kill()
            yield bridge, cloud


def test_a_kill_at_any_point_of_configure_leaves_all_of_it_or_none(faults):
    seen = set()
    for bridge, cloud in kills(faults, CONFIGURE, lambda _, it: it.receipts):
        was_accepted = bool(cloud.receipts)
        hello = restart(bridge, cloud)
        word = cloud.command(plan("a", {"token_text": "<sk_7>"}))["status"]
        motion = cloud.command(plan("b", move("거실")))["status"]
        found = (hello["config_version"], hello["mode"], word, motion)
        whole = (7, "non_motion", "accepted", "rejected")
        assert found == whole or (not was_accepted and found == (0, "full", "rejected", "accepted"))
        seen.add(found)
    assert len(seen) == 2


@pytest.mark.parametrize("revokes", ["old", "new"])
def test_a_kill_at_any_point_of_a_rotation_leaves_a_robot_that_connects(faults, revokes):
    def is_done(_bridge, cloud):
        return len(matching(cloud.messages, type="hello")) == 2

    used = set()
    for bridge, cloud in kills(faults, rotate(NEW), is_done):
        # A cloud may revoke the old token once it has the receipt, and the new at any time.
        if revokes == "old" and cloud.receipts:
            cloud.token, cloud.other_tokens = NEW, []
        elif revokes == "new":
            cloud.other_tokens = []
        restart(bridge, cloud)
        used.add(cloud.tokens_used[-1])
    assert used == ({TOKEN, NEW} if revokes == "old" else {TOKEN})


def test_a_token_that_is_turned_away_long_after_the_handshake_gives_way_too(rig, cloud):
    rig.agent()
    rig.connected(cloud, **QUICK)
    cloud.other_tokens = [NEW]
    cloud.command(rotate(NEW))
    cloud.expect(2, type="hello")
    time.sleep(0.3)
    cloud.hang_up(4001)
    cloud.expect(3, type="hello")
    assert cloud.tokens_used == [TOKEN, NEW, TOKEN]


def test_a_late_repeat_of_an_earlier_rotation_does_not_lock_the_robot_out(rig, cloud):
    rig.agent()
    bridge = rig.connected(cloud, **QUICK)
    cloud.other_tokens = ["secret-a", "secret-b", "secret-c"]
    for nth, token in enumerate(cloud.other_tokens, 2):
        cloud.command(rotate(token))
        cloud.expect(nth, type="hello")
    assert cloud.command(rotate("secret-b"))["status"] == "duplicate"
    cloud.command(rotate("secret-a"))
    cloud.expect(5, type="hello")
    cloud.token, cloud.other_tokens = "secret-c", []
    bridge.config.write_text(bridge.config.read_text().replace("/a2a", "/a2a/"))
    restart(bridge, cloud)
    assert cloud.tokens_used[-1] == "secret-c"


def test_a_refused_token_gives_way_to_the_old_and_is_tried_when_that_is_revoked(rig, cloud):
    rig.agent()
    bridge = rig.connected(cloud, **QUICK)
    assert cloud.command(rotate(NEW))["status"] == "accepted"
    cloud.expect(2, type="hello")
    assert (len(cloud.attempts), cloud.tokens_used) == (3, [TOKEN, TOKEN])

    cloud.token = NEW
    cloud.hang_up(1001)
    cloud.expect(3, type="hello")
    assert cloud.command(rotate(NEW))["status"] == "duplicate"
    assert (bridge.state_dir / "token.json").stat().st_mode & 0o077 == 0


def test_a_cloud_that_repeats_a_token_it_refuses_does_not_keep_the_link_down(rig, cloud):
    rig.agent()
    rig.connected(cloud, **QUICK)
    for nth in range(2, 5):
        cloud.command(rotate(NEW))
        cloud.expect(nth, type="hello")
    assert cloud.command(rotate(NEW))["status"] == "duplicate"
    cloud.status()
    assert len(cloud.connections) == 4 and cloud.connections[-1].close_code is None


def test_a_rotation_leaves_the_link_up_while_the_robot_moves(rig, cloud):
    agent = rig.agent()
    rig.connected(cloud)
    cloud.other_tokens = [NEW]
    cloud.command(plan("wf", move("거실")))
    assert cloud.command(rotate(NEW))["status"] == "accepted"
    cloud.status()
    assert cloud.tokens_used == [TOKEN]
    agent.report(agent.expect_move(), "COMPLETED")
    cloud.expect(eventName="WORKFLOW_COMPLETED")
    until(lambda: cloud.tokens_used == [TOKEN, NEW], "the new token")


@pytest.mark.parametrize("token", ["", "two words", "secret-\r\nX-Admin: 1", "토큰", "a" * 9000, 7])
def test_a_token_that_is_unfit_for_a_header_changes_nothing(rig, cloud, token):
    rig.agent()
    bridge = rig.connected(cloud)
    receipt = cloud.command(rotate(token))
    assert receipt["reason_code"] == "INVALID_MESSAGE" and receipt["detail"].startswith("token:")
    assert not (bridge.state_dir / "token.json").exists()


def test_a_full_disk_refuses_a_rotation(rig, cloud):
    rig.agent()
    bridge = rig.connected(cloud)
    cloud.other_tokens = [NEW]
    bridge.limit_files(0)
    assert cloud.command(rotate(NEW))["reason_code"] == "STORAGE_UNAVAILABLE"
    restart(bridge, cloud)
    assert cloud.tokens_used == [TOKEN, TOKEN]


def test_on_a_host_new_files_clear_what_they_replace(rig, cloud):
    rig.agent()
    bridge = rig.connected(cloud, **QUICK)
    cloud.other_tokens = [NEW, "secret-provisioned"]
    cloud.command(CONFIGURE)
    cloud.command(rotate(NEW))
    cloud.expect(3, type="hello")
    bridge.config.write_text(bridge.config.read_text() + "\ndevice.status_poll_ms = 999")
    assert (restart(bridge, cloud)["config_version"], cloud.tokens_used[-1]) == (7, NEW)

    bridge.token_file.write_text("secret-provisioned")
    assert restart(bridge, cloud)["config_version"] == 7
    assert cloud.tokens_used[-1] == "secret-provisioned"
    assert NEW.encode() not in stored_text(bridge)

    bridge.config.write_text(bridge.config.read_text() + '\npolicy.disabled = ["speak"]')
    hello = restart(bridge, cloud)
    assert (hello["config_version"], hello["mode"]) == (0, "full")
    receipt = cloud.command(plan("wf", capability("speak", text="네")))
    assert receipt["reason_code"] == "MODE_RESTRICTED"


def test_reconnects_are_counted(rig, cloud):
    rig.agent()
    rig.connected(cloud)
    started_ms = cloud.status()["counters"]["since_ms"]
    cloud.hang_up(1001)
    cloud.expect(2, type="hello")
    counters = cloud.status()["counters"]
    assert (counters["reconnects"], counters["since_ms"]) == (1, started_ms)
    assert abs(started_ms / 1000 - time.time()) < 60
    assert len(matching(cloud.messages, type="hello", config_version=0)) == 2
