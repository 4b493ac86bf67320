"""`probe` against both simulated DeviceAgents, and against broken ones."""

import json
import signal
import subprocess
from pathlib import Path

import pytest

from rig.processes import BINARY
from testbed.plans import move, plan
from testbed.waiting import PATIENCE_S

SOURCES = str(Path(__file__).parents[2] / "examples/catalogs/sources.toml")
SAFETY = [
    "echoes_ids",
    "ends_with_event",
    "keeps_ended_tasks",
    "cancelled_means_stopped",
    "completed_means_arrived",
    "idempotent_submit",
]


def simulate(rig, agent="", speed=10):
    home = rig.home / "home.toml"
    home.write_text(f"[agent]\n{agent}")
    return rig.simulator("--home", str(home), speed=speed)


def command(bridge):
    return [BINARY, "probe", "--json", "--active", "--room", "안방", "--config", bridge.config]


def probe(bridge, typed="yes\n"):
    done = subprocess.run(command(bridge), input=typed, capture_output=True, text=True, timeout=60)
    return done.returncode, json.loads(done.stdout) if done.stdout else done.stderr


def having(report, verdict):
    return {it["check"]: it["detail"] for it in report["findings"] if it["verdict"] == verdict}


def test_the_assumed_device_agent_passes(rig, cloud):
    robot = simulate(rig, "idempotent_submit = true")
    code, report = probe(rig.bridge(cloud))
    assert (code, report["draft"]) == (0, "")
    assert set(SAFETY) <= set(having(report, "pass"))
    assert [it["at"] for it in robot.journal("arrived")] == ["안방"]
    assert len(robot.journal("departed")) == 3
    assert (len(robot.journal("changed")), len(robot.journal("halted"))) == (1, 2)


def test_the_second_passes_with_its_catalog(rig, cloud):
    simulate(rig, 'dialect = "sources"')
    code, report = probe(rig.bridge(cloud, catalog=SOURCES))
    assert (code, report["draft"], having(report, "unknown")) == (0, "", {})
    lacking = {"echoes_ids", "idempotent_submit", "stop_button", "context_pushes"}
    assert set(having(report, "lacking")) == lacking


def test_without_its_catalog_nothing_moves_and_the_draft_is_a_start(rig, cloud):
    robot = simulate(rig, 'dialect = "sources"')
    code, report = probe(rig.bridge(cloud))
    assert (code, robot.journal("departed")) == (1, [])
    assert "no task id that can be read" in report["cut_short"]
    assert '[dialect.answers]\ntask_id = "taskId"' in report["draft"]

    (rig.home / "draft.toml").write_text(report["draft"])
    _, report = probe(rig.bridge(cloud, catalog="draft.toml"))
    assert "rooms" in having(report, "pass")
    assert "setMoveTo was refused with INVALID_PARAMS" in report["cut_short"]
    assert "echoes_ids = false" in report["draft"]


@pytest.mark.parametrize(
    ("flaw", "check", "cause"),
    [
        ("no_echo", "echoes_ids", "does not echo request_id"),
        ("silent_reads", "ends_with_event", "getBatteryInfo"),
        ("forgets_ended_tasks", "keeps_ended_tasks", "had left listTasks"),
        ("early_cancelled", "cancelled_means_stopped", "still moving"),
        ("early_completed", "completed_means_arrived", "physicalCompletionObserved was set"),
        ("false_idempotence", "idempotent_submit", "started a second task"),
    ],
)
def test_a_broken_one_fails_for_its_own_cause(rig, cloud, flaw, check, cause):
    robot = simulate(rig, f'flaws = ["{flaw}"]')
    code, report = probe(rig.bridge(cloud))
    failed = having(report, "fail")
    assert (code, list(failed)) == (1, [check])
    assert cause in failed[check]
    robot.expect("halted")


def test_a_stop_method_that_stops_nothing_fails(rig, cloud):
    robot = simulate(rig)
    (rig.home / "site.toml").write_text('dialect.capabilities.stop_movement.method = "stopTts"')
    code, report = probe(rig.bridge(cloud, catalog="site.toml"))
    assert (code, list(having(report, "fail"))) == (1, ["stop_method"])
    robot.expect("halted")


def test_nothing_is_done_without_a_yes_or_in_shadow_mode(rig, cloud):
    robot = simulate(rig)
    for typed in ["", "y\n", "no\n"]:
        code, said = probe(rig.bridge(cloud), typed)
        assert code == 1
        assert "not confirmed" in said
    code, report = probe(rig.bridge(cloud, policy_mode="shadow"))
    assert (code, robot.journal("submitted")) == (1, [])
    assert "shadow" in report["cut_short"]


def test_a_disabled_move_is_not_tried(rig, cloud):
    robot = simulate(rig)
    code, report = probe(rig.bridge(cloud, policy_disabled=["move"]))
    assert (code, robot.journal("departed")) == (1, [])
    assert "policy.disabled" in report["cut_short"]
    code, said = probe(rig.bridge(cloud, policy_disabled=["mvoe"]))
    assert (code, robot.journal("departed")) == (1, [])
    assert "policy.disabled" in said


@pytest.mark.parametrize("how", ["ctrl-c", "button"])
def test_a_stop_ends_the_probe_and_no_second_move_follows(rig, cloud, how):
    robot = simulate(rig, speed=1)
    with subprocess.Popen([*command(rig.bridge(cloud)), "--yes"], stdout=subprocess.PIPE) as child:
        robot.expect("departed")
        if how == "button":
            robot.inject("press_stop")
        else:
            child.send_signal(signal.SIGINT)
        report = json.loads(child.communicate(timeout=PATIENCE_S)[0])
    assert child.returncode == 1
    assert report["cut_short"]
    robot.expect("halted")
    assert len(robot.journal("departed")) == 1


def test_a_probe_only_reads(rig, cloud):
    robot = rig.simulator()
    bridge = rig.connected(cloud)
    cloud.command(plan("wf", move("거실")))
    cloud.expect(eventName="WORKFLOW_COMPLETED")
    passive = [BINARY, "probe", "--json", "--config", bridge.config]
    report = json.loads(subprocess.run(passive, capture_output=True, check=True).stdout)
    assert {call["status"] for call in report["calls"].values()} == {"supported"}
    assert (report["echoes_ids"], report["missing_methods"]) == (True, [])
    assert robot.submissions() == [("wf", "step_1")]
