"""Runs what a stored change has left to do: a callback of the user's, or the Supervisor."""

import json
import logging
from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial

from . import _core
from .admission import Catalog
from .commands import Commands
from .delivery import Change, Delivery, Owed
from .supervisor import Supervisor
from .types import Callbacks, Cancel, Decision, Goal, Json, Replan, Resume

log = logging.getLogger("a1_cloud")


def is_wanted(callbacks: Callbacks, goal: _core.Goal, kind: str) -> bool:
    is_supervised = goal.is_spoken() and kind != "cloud_step"
    return is_supervised or getattr(callbacks, f"on_{kind}") is not None


class Jobs:
    def __init__(
        self, delivery: Delivery, callbacks: Callbacks, catalog: Catalog, allow_guests: bool
    ) -> None:
        self._delivery, self._callbacks, self._commands = delivery, callbacks, Commands(catalog)
        self._supervisor = Supervisor(delivery, callbacks, catalog, allow_guests, self._carry_out)

    def change(self, device_id: str, workflow_id: str, change: Change) -> None:
        """Stores the change, and carries out what it makes due."""
        self._carry_out(device_id, [self._delivery.store(device_id, workflow_id, change)])

    def run(self, owed: list[Owed], executor: Executor | None = None) -> None:
        for it in owed:
            for job in it.jobs:
                _call_on(executor, partial(self._run, job, it))

    def take_turn(
        self, device_id: str, turn: _core.Message, heard_at_ms: int, executor: Executor | None
    ) -> None:
        def take() -> None:
            try:
                self._supervisor.take_turn(device_id, turn, heard_at_ms)
            except Exception:
                log.exception("%r: a turn failed", device_id)

        _call_on(executor, take)

    def _carry_out(self, device_id: str, owed: list[Owed]) -> None:
        self._delivery.post_commands(device_id, owed)
        self.run(owed)

    def _run(self, job: Json, owed: Owed) -> None:
        # The answer is as old as its question, so what a person says meanwhile outranks it.
        asked_at, goal = self._delivery.clock(), view_of(owed.device_id, owed.goal)

        def finish(record: _core.Goal) -> None:
            if record.finish(job["key"]) and command:
                record.send(command, asked_at)

        try:
            if owed.goal.is_spoken() and job["kind"] == "decision":
                self._supervisor.decide(goal.device_id, goal.workflow_id, owed.goal, job["key"])
                return
            if owed.goal.is_spoken() and job["kind"] == "finished":
                self._supervisor.report(goal.device_id, owed.goal)
            command = self._call(job, goal)
            if not (command and self._delivery.is_being_stopped(goal.device_id)):
                self.change(goal.device_id, goal.workflow_id, finish)
        except Exception:
            log.exception("%r, %r: will be called again", goal.device_id, goal.workflow_id)

    def _call(self, job: Json, goal: Goal) -> _core.Command | None:
        callbacks, workflow_id = self._callbacks, goal.workflow_id
        if job["kind"] == "finished" and callbacks.on_finished:
            callbacks.on_finished(goal)
        elif job["kind"] == "cloud_step" and callbacks.on_cloud_step:
            step = job["about"]
            if (result := callbacks.on_cloud_step(goal, step)) is not None:
                step_id = step.get("cloud_step_id") or step["step_id"]
                is_wrapped = isinstance(result, dict) and result.keys() == {"answer", "usage"}
                result = result["answer"] if is_wrapped else result
                return self._commands.result(workflow_id, step_id, result)
        elif job["kind"] == "decision" and callbacks.on_decision:
            match callbacks.on_decision(goal, Decision(**job["about"])):
                case Replan(plan):
                    robot = self._delivery.records.robot(goal.device_id)
                    return self._commands.plan(plan, workflow_id, robot, replan=True)
                case Cancel(compensate):
                    return self._commands.control("cancel", workflow_id, None, compensate)
                case Resume():
                    return self._commands.control("resume", workflow_id)
                case None:
                    pass
                case other:
                    raise TypeError(f"on_decision gave {other!r}, not Replan, Cancel or Resume")
        return None


def _call_on(executor: Executor | None, work: Callable[[], None]) -> None:
    if executor:
        executor.submit(work)
    else:
        work()


def view_of(device_id: str, record: _core.Goal) -> Goal:
    fields = json.loads(record.view())
    fields["decision"] = fields["decision"] and Decision(**fields["decision"])
    return Goal(device_id, **fields)
