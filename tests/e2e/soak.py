"""The long runs. Each prints its figures, and fails if a guarantee is broken."""

import os
import random
import sys
import time
from collections import Counter
from collections.abc import Callable

from rig import Rig, new_rig
from rig.cloud import Cloud
from testbed import Json
from testbed.plans import SPEAK, capability, move, plan
from testbed.waiting import matching, until

LAST_EVENTS = {"WORKFLOW_COMPLETED", "WORKFLOW_FAILED", "WORKFLOW_CANCELLED"}
ROOMS = ["주방", "거실", "작은방", "안방"]
DIM = capability("set_config", key="led_brightness", value=10)


def require(condition: bool, failure: str) -> None:
    if not condition:
        raise AssertionError(failure)


def require_no_gaps(cloud: Cloud) -> None:
    counts: Counter[str] = Counter()
    for event in cloud.events():
        counts[event["cloud_workflow_id"]] += 1
        require(event["seq"] == counts[event["cloud_workflow_id"]], f"a gap before {event}")


def kills(rig: Rig, count: int = 500) -> str:
    """kill -9 at random moments, while the cloud keeps the robot moving and changing a setting."""
    chance = random.Random(1)
    cloud, robot = rig.cloud(), rig.simulator(speed=10_000)
    bridge = rig.bridge(cloud, policy_decision_timeout_ms=200)
    sent: dict[str, Json] = {}
    accepted: set[str] = set()
    ended: dict[str, str] = {}
    seen = 0

    def unfinished() -> set[str]:
        nonlocal seen
        news = cloud.messages[seen:]
        seen += len(news)
        for message in news:
            if message.get("status") in ("accepted", "duplicate"):
                accepted.add(message["cloud_workflow_id"])
            elif message.get("eventName") in LAST_EVENTS:
                ended[message["cloud_workflow_id"]] = message["eventName"]
        return sent.keys() - ended.keys()

    def start() -> None:
        connections = len(cloud.connections)
        bridge.start()
        until(lambda: len(cloud.connections) > connections, "a connection")
        for workflow_id in unfinished() - accepted:
            cloud.post(sent[workflow_id])

    for _ in range(count):
        robot.inject("set_battery", percent=100)
        if chance.random() < 0.15:
            # While it opens its store.
            bridge.start()
            time.sleep(chance.uniform(0, 0.02))
        else:
            start()
            doom = time.monotonic() + chance.uniform(0, 0.2)
            while time.monotonic() < doom:
                for kind in {"move", "dim"} - {it.split("-")[0] for it in unfinished()}:
                    moves = [move(room) for room in chance.sample(ROOMS, 3)]
                    name = f"{kind}-{len(sent)}"
                    sent[name] = plan(name, *(moves if kind == "move" else [DIM] * 3))
                    cloud.post(sent[name])
                time.sleep(0.001)
        bridge.kill()
    start()
    until(lambda: not unfinished(), "every workflow's last event")

    submissions = Counter(robot.submissions())
    repeated = [step for step, times in submissions.items() if times > 1]
    require(not repeated, f"submitted twice: {repeated}")
    require(not matching(cloud.messages, state_lost=True), "a kill damaged the store")
    require_no_gaps(cloud)
    done = {
        (it["cloud_workflow_id"], it["cloud_step_id"]) for it in cloud.events(eventName="COMPLETED")
    }
    require(bool(done) and done <= submissions.keys(), "a step completed that never ran")
    troubles = cloud.events(eventName="BLOCKED") + cloud.events(eventName="FAILED")
    reasons = Counter(event["reason_code"] for event in troubles)
    return (
        f"{count} kills, {len(submissions)} tasks, none twice; "
        f"{len(cloud.events())} events, no gap; "
        f"{dict(Counter(ended.values()))}; steps held up: {dict(reasons)}"
    )


def backlog(rig: Rig, count: int = 100_000, growth_kib: int = 4096) -> str:
    """Events pile up while the cloud is away."""
    cloud, agent = rig.cloud(), rig.agent()
    bridge = rig.connected(cloud)
    cloud.command(plan("wf", {**move("거실"), "timeoutMs": 3_600_000}, SPEAK))
    task = agent.expect_move()
    cloud.expect(eventName="STARTED")
    cloud.refusal = 503
    cloud.hang_up(1012)
    before = bridge.memory_kib()
    for _ in range(count // 100):
        agent.report(task, *["PAUSED", "RESUMED"] * 50)
    agent.report(task, "COMPLETED")
    until(lambda: agent.submissions == 2, "the next step, whose intent is stored last", 300)
    grown, disk = bridge.memory_kib("VmHWM") - before, bridge.disk_bytes()

    cloud.refusal = None
    until(lambda: len(cloud.connections) == 2, "the bridge to return", 60)
    returned = time.monotonic()
    until(lambda: cloud.messages[-1].get("eventName") in LAST_EVENTS, "the backlog", 300)
    seconds, peak = time.monotonic() - returned, bridge.memory_kib("VmHWM")
    require_no_gaps(cloud)
    require(len(cloud.events()) > count, f"only {len(cloud.events())} events arrived")
    require(grown < growth_kib, f"RSS grew by {grown} KiB")
    return (
        f"RSS {before} KiB, grew by {grown} KiB; {disk >> 20} MiB on disk; "
        f"{len(cloud.events())} events delivered in {seconds:.1f} s; peak RSS {peak} KiB"
    )


def decision(rig: Rig, count: int = 20_000) -> str:
    """Another workflow is blocked while a backlog crawls over a link of 20 KB/s."""
    cloud, agent = rig.cloud(), rig.agent()
    rig.connected(cloud)
    cloud.command(plan("busy", {**move("거실"), "timeoutMs": 3_600_000}))
    task = agent.expect_move()
    cloud.expect(eventName="STARTED")
    cloud.bytes_per_s = 20_000
    for _ in range(count // 100):
        agent.report(task, *["PAUSED", "RESUMED"] * 50)
    time.sleep(3)
    asked = time.monotonic()
    cloud.command(plan("held", {"task_type": "cloud_step", "timeoutMs": 1}))
    cloud.expect(requires_cloud_decision=True)
    seconds, passed = time.monotonic() - asked, count - len(cloud.events())
    require(passed > count // 2, f"the decision passed only {passed} events")
    seqs = [event["seq"] for event in cloud.events(cloud_workflow_id="held")]
    require(seqs == [1, 2], f"its workflow's events came as {seqs}")
    return f"it passed {passed} events, {seconds:.2f} s after its plan was sent"


def disk(rig: Rig, count: int = 100_000) -> str:
    """Ten times as many workflows as are remembered."""
    cloud, agent = rig.cloud(), rig.agent()
    bridge = rig.connected(cloud)
    at_once, sizes = 50, []
    for first in range(0, count, at_once):
        cloud.messages.clear()
        for number in range(first, first + at_once):
            cloud.post(plan(f"{random.getrandbits(64):x}-{number}", SPEAK))
        until(lambda: len(cloud.events(eventName="WORKFLOW_COMPLETED")) == at_once, "their ends")
        cloud.receipts.clear()
        if (first + at_once) % (count // 10) == 0:
            sizes.append(bridge.disk_bytes() >> 10)
    require(agent.submissions == count, f"{agent.submissions} tasks for {count} workflows")
    require(max(sizes[5:]) <= 1.1 * max(sizes[:5]), f"the store keeps growing: {sizes} KiB")
    peak = bridge.memory_kib("VmHWM")

    bridge.kill()
    started = time.monotonic()
    bridge.start()
    cloud.expect(type="hello")
    return (
        f"KiB on disk after each tenth of {count} workflows: {sizes}; peak RSS {peak} KiB; "
        f"start to hello after kill -9: {(time.monotonic() - started) * 1000:.0f} ms"
    )


if __name__ == "__main__":
    os.environ.setdefault("RUST_LOG", "warn")
    runs: dict[str, Callable[[Rig], str]] = {
        run.__name__: run for run in (kills, backlog, decision, disk)
    }
    if unknown := set(sys.argv[1:]) - runs.keys():
        sys.exit(f"no run is called {', '.join(unknown)}; there are {', '.join(runs)}")
    for name in sys.argv[1:] or runs:
        with new_rig() as rig:
            print(f"{name}: {runs[name](rig)}", flush=True)
