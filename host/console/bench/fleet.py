"""Measures a fleet on loopback: connecting, a workflow each, and restarts of the cloud."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).parents[3] / "tests"))

from testbed.system import json_request, proc_counter
from testbed.waiting import until

type Robot = dict[str, Any]

PLAN = [
    {"cloud_step_id": "go", "capability": "move", "params": {"position": "안방"}},
    {"cloud_step_id": "home", "capability": "return_to_station", "depends_on": ["go"]},
]
PATIENCE_S = 180
OUTAGES_S = (0, 20)
# A link has to last a while before its bridge's backoff starts over.
SETTLE_S = 6


def call(address: str, path: str, body: object = None) -> Any:
    with urllib.request.urlopen(json_request(f"http://{address}/api/{path}", body)) as response:
        return json.load(response)


def wait_for_all(address: str, count: int, is_done: Callable[[Robot], object]) -> list[Robot]:
    def all_done() -> list[Robot] | None:
        done = list(filter(is_done, call(address, "state")["robots"]))
        return done if len(done) >= count else None

    return until(all_done, f"all {count} robots", PATIENCE_S, pause_s=0.25)


def report_connections(what: str, address: str, count: int, since: float) -> list[Robot]:
    robots = wait_for_all(address, count, lambda robot: robot["connected_at_ms"])
    times = sorted(robot["connected_at_ms"] / 1000 - since for robot in robots)
    peak = max(sum(start <= at < start + 1 for at in times) for start in times)
    spread = f"first {times[0]:.1f} s, median {times[count // 2]:.1f} s, last {times[-1]:.1f} s"
    print(f"{what}: {spread}; at most {peak} in one second", flush=True)
    return robots


def measure(binary: str, count: int, stack: ExitStack) -> None:
    record = stack.enter_context(tempfile.TemporaryDirectory())

    def start(*args: str, stdout: int) -> subprocess.Popen[str]:
        process = stack.enter_context(subprocess.Popen([binary, *args], stdout=stdout, text=True))
        stack.callback(process.terminate)
        return process

    def start_cloud(address: str) -> tuple[subprocess.Popen[str], str]:
        options = ["--no-sim", "--listen", address, "--state-dir", record]
        cloud = start("console", *options, stdout=subprocess.PIPE)
        assert cloud.stdout
        return cloud, cloud.stdout.readline().split("/")[2]

    cloud, address = start_cloud("127.0.0.1:0")
    since = time.time()
    options = ["--fleet", str(count), "--cloud", f"ws://{address}/bridge", "--speed", "10"]
    fleet = start("sim", *options, stdout=subprocess.DEVNULL)
    robots = report_connections("start", address, count, since)

    since = time.time()
    for robot in robots:
        call(address, "plan", {"robot": robot["id"], "action": "send", "text": json.dumps(PLAN)})
    wait_for_all(address, count, lambda robot: not robot["is_busy"])
    print(f"a workflow each: {time.time() - since:.1f} s")
    for robot in robots:
        runs = call(address, f"state?robot={robot['id']}")["robot"]["runs"]
        if [run["state"] for run in runs] != ["completed"]:
            raise SystemExit(f"{robot['id']} did not complete its workflow: {runs}")

    for outage in OUTAGES_S:
        time.sleep(SETTLE_S)
        cloud.kill()
        cloud.wait()
        time.sleep(outage)
        cloud, _ = start_cloud(address)
        report_connections(f"after {outage} s without a cloud", address, count, time.time())
    peak_kib, threads = (proc_counter(fleet.pid, "status", name) for name in ("VmHWM", "Threads"))
    print(f"fleet: peak RSS {peak_kib} KiB, {threads} threads")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", help="a1-bridge")
    parser.add_argument("--robots", type=int, default=1000)
    args = parser.parse_args()
    with ExitStack() as stack:
        measure(args.binary, args.robots, stack)
