"""Spoken turns, and the holds, signals and ends of the goals that came of them."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass

from . import _core
from .admission import Catalog
from .delivery import Delivery, Owed
from .thinking import LAST_ANSWER_S, think
from .types import Callbacks, Json

LOOK_EVERY_S = 0.1


@dataclass(frozen=True)
class Supervisor:
    delivery: Delivery
    callbacks: Callbacks
    catalog: Catalog
    allow_guests: bool
    # Posts what is owed, and runs its jobs.
    carry_out: Callable[[str, list[Owed]], None]

    def take_turn(self, device_id: str, turn: _core.Message, heard_at_ms: int) -> None:
        records = self.delivery.records
        found = (records.goal(device_id, it) for it in _core.Deliberation.workflow_ids(turn))
        goals, robot = [goal for goal in found if goal], self._surroundings(device_id)

        def conclude(conclusion: _core.Conclusion) -> None:
            sent: dict[int, str] = {}
            owed = []
            for place, command in enumerate(conclusion.commands):

                def send(goal: _core.Goal, at: int = place, it: _core.Command = command) -> None:
                    sent[at] = goal.send_in_reply(it, heard_at_ms, self.delivery.clock())

                owed.append(self.delivery.store(device_id, command.workflow_id(), send))
            records.change_robot(device_id, heard_at_ms, lambda robot: robot.end_turn(turn))
            self._reply(device_id, conclusion, list(sent.values()), owed)

        self._think(
            device_id, _core.Deliberation.of_turn(turn, robot, goals, heard_at_ms), conclude
        )

    def decide(self, device_id: str, workflow_id: str, stored: _core.Goal, key: str) -> None:
        asked_at, deadline = self.delivery.clock(), time.monotonic() + LAST_ANSWER_S
        robot = self._surroundings(device_id)

        def conclude(conclusion: _core.Conclusion) -> None:
            may_go = conclusion.has_stop or self._wait_for_turn(device_id, deadline)
            is_held_back = not may_go or self.delivery.is_being_stopped(device_id)
            sent: list[str] | None = None

            def finish(goal: _core.Goal) -> None:
                nonlocal sent
                goal.note_planner_calls(json.loads(conclusion.trace)["planner_calls"])
                now, sent = self.delivery.clock(), None
                if not is_held_back and goal.finish(key):
                    sent = [goal.send_in_reply(it, asked_at, now) for it in conclusion.commands]

            owed = self.delivery.store(device_id, workflow_id, finish)
            self._reply(device_id, conclusion, sent, [owed])

        if deliberation := _core.Deliberation.of_decision(stored, robot, asked_at):
            self._think(device_id, deliberation, conclude)

    def report(self, device_id: str, goal: _core.Goal) -> None:
        if reply := self._surroundings(device_id).report(goal, self.delivery.clock()):
            self._post_reply(device_id, reply, [])

    def _wait_for_turn(self, device_id: str, deadline: float) -> bool:
        """What a person is saying may overrule a decision. False if that goes on too long."""
        while self.delivery.records.robot(device_id).is_in_turn(self.delivery.clock()):
            if time.monotonic() > deadline:
                return False
            time.sleep(LOOK_EVERY_S)
        return True

    def _think(
        self,
        device_id: str,
        deliberation: _core.Deliberation,
        conclude: Callable[[_core.Conclusion], None],
    ) -> None:
        asked_at = deliberation.began_at_ms()

        def store(command: _core.Command) -> Owed:
            workflow_id = command.workflow_id()
            return self.delivery.store(
                device_id, workflow_id, lambda it: it.send(command, asked_at)
            )

        def stop(commands: list[_core.Command]) -> None:
            self.carry_out(device_id, [store(command) for command in commands])

        think(deliberation, self.callbacks, stop, conclude)

    def _reply(
        self, device_id: str, conclusion: _core.Conclusion, sent: list[str] | None, owed: list[Owed]
    ) -> None:
        """`sent` is None if the question has passed."""
        if conclusion.reply and sent is not None:
            self._post_reply(device_id, conclusion.reply, sent)
        self.carry_out(device_id, owed)
        if self.callbacks.on_turn:
            self.callbacks.on_turn(json.loads(conclusion.trace))

    def _post_reply(self, device_id: str, reply: str, commands: list[str]) -> None:
        message: Json = {"type": "reply", **json.loads(reply)}
        message["commands"] = [json.loads(command) for command in commands]
        self.delivery.post_to_robot(device_id, [json.dumps(message, ensure_ascii=False)])

    def _surroundings(self, device_id: str) -> _core.Surroundings:
        robot = self.delivery.records.robot(device_id)
        runs_steps = self.callbacks.on_cloud_step is not None
        return _core.Surroundings(
            device_id, self.catalog.native, robot, self.allow_guests, runs_steps
        )
