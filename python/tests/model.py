"""A gateway with ten 50 ms handlers, which start late and die at random.

Run it as a program for the full size and the figures.
"""

import logging
import random
import statistics
import tempfile
import threading
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

from rig import ended, fleet, move, serving, until

from a1_cloud import Callbacks, Cloud, Replan, SqliteStore
from a1_cloud.local import LocalGateway

HANDLERS = 10
HANDLER_S = 0.05


class Killed(BaseException):
    pass


class Model(LocalGateway):
    def __init__(self, kill_rate):
        super().__init__(port=0)
        self.counts, self.times = Counter(), []
        self._kill_rate, self._random = kill_rate, random.Random(1)
        self._free, self._thread = threading.Semaphore(HANDLERS), threading.local()

    def may_die(self):
        if getattr(self._thread, "is_handler", False) and self._random.random() < self._kill_rate:
            raise Killed

    def post_from_handler(self, connection, text):
        self.may_die()
        self.counts["posts"] += 1
        self.post(connection, text)

    def invoke(self, handler, fail):
        if self._free.acquire(blocking=False):
            threading.Thread(target=self._run, args=(handler, fail), daemon=True).start()
        else:
            self.counts["throttled"] += 1
            fail("Too Many Requests")

    def _run(self, handler, fail):
        self._thread.is_handler = True
        self.counts["calls"] += 1
        ends = time.monotonic() + HANDLER_S
        time.sleep(self._random.uniform(0, 0.9 * HANDLER_S))
        try:
            started = time.perf_counter()
            handler()
            self.times.append(time.perf_counter() - started)
            time.sleep(max(0, ends - time.monotonic()))
        except Killed:
            self.counts["killed"] += 1
            fail("Internal server error")
        finally:
            self._free.release()


class MortalStore(SqliteStore):
    def __init__(self, path, model):
        super().__init__(path)
        self._model = model

    def put(self, *args):
        self._model.may_die()
        written = super().put(*args)
        self._model.counts["writes" if written else "conflicts"] += 1
        self._model.may_die()
        return written


@contextmanager
def modelled(robots, kill_rate, callbacks=None):
    with tempfile.TemporaryDirectory() as home:
        model = Model(kill_rate)
        cloud = Cloud(MortalStore(Path(home) / "db", model), model.post_from_handler, callbacks)
        with serving(model, cloud), fleet(model.url, robots, "--block", "안방"):
            ids = [f"a1-{number:04}" for number in range(1, robots + 1)]
            until(lambda: all(cloud.robot(it).connected for it in ids), "the fleet", 300)
            yield model, cloud, ids


# A plan, the planner's answer if it is blocked, and how the goal must end.
ASK = {"cloud_step_id": "ask", "task_type": "cloud_step"}
KINDS = [
    ([move("a", "거실"), move("b", "주방", "a")], None, "completed"),
    (
        [move("a", "안방")],
        [{"cloud_step_id": "a", "capability": "return_to_station"}],
        "waiting_user",
    ),
    ([ASK, move("a", "거실", "ask")], None, "completed"),
    ([{"cloud_step_id": "a", "capability": "get_battery"}], None, "completed"),
    ([move("a", "없는방")], None, "rejected"),
]


def run_fleet(robots, each):
    """Each robot gets its next workflow when the last has been reported as finished."""
    finished = {}
    callbacks = Callbacks(
        lambda goal, decision: decision.event and Replan(KINDS[int(goal.workflow_id) % 5][1]),
        lambda goal, step: {"answer": goal.workflow_id},
        lambda goal: finished.setdefault((goal.device_id, goal.workflow_id), []).append(goal),
    )
    with modelled(robots, 0.01, callbacks) as (model, cloud, ids):
        sent = dict.fromkeys(ids, -1)

        def advance():
            for robot, last in sent.items():
                if last + 1 < each and (last < 0 or (robot, str(last)) in finished):
                    sent[robot] += 1
                    cloud.send(robot, KINDS[sent[robot] % 5][0], str(sent[robot]))
            return len(finished) == robots * each

        until(advance, "every workflow", 200 + robots * each)
        for (robot, workflow), reports in finished.items():
            steps, replan, state = KINDS[int(workflow) % 5]
            for goal in [*reports, cloud.goal(robot, workflow)]:
                assert (goal.state, goal.missing_events) == (state, 0), goal
                assert goal.events == (goal.end["seq"] if goal.end else 0), goal
                assert goal.replans_used == (replan is not None), goal
                assert ASK not in steps or goal.step_results["ask"] == {"answer": workflow}
        return model.counts


def run_one(steps):
    """The counts and the time for one workflow on a gateway that kills nothing."""
    with modelled(1, 0, Callbacks(on_finished=lambda goal: None)) as (model, cloud, (robot,)):
        until(lambda: cloud.robot(robot).rooms, "the context")
        time.sleep(0.2)
        model.counts.clear()
        model.times.clear()
        started, workflow = time.monotonic(), cloud.send(robot, steps)
        goal = ended(cloud, robot, workflow)
        took = time.monotonic() - started
        # Long enough for the question about the counters.
        time.sleep(2)
        assert goal.state == "completed"
        return goal.events, took, model.counts.copy(), statistics.median(model.times)


def reads(count):
    return [{"cloud_step_id": f"s{at}", "capability": "get_battery"} for at in range(count)]


if __name__ == "__main__":
    logging.basicConfig()
    three = [move("a", "거실"), move("b", "주방", "a"), move("c", "거실", "b")]
    for plan in (three, reads(100)):
        events, took, counts, median = run_one(plan)
        print(f"{events} events in {took:.2f} s, handler {median * 1e3:.1f} ms, {dict(counts)}")
    began = time.monotonic()
    counts = run_fleet(100, 10)
    print(f"100 robots, 1,000 workflows in {time.monotonic() - began:.0f} s, {dict(counts)}")
