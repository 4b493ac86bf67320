"""Changes one record at a time: read, change, write if nobody else has, or else start again."""

import random
import time
from collections.abc import Callable

from . import _core
from .store import ROBOT, Item, Store

TOKEN = "token"
QUESTION = "question#"
GOAL = "goal#"
DAY_MS = 86_400_000
# A day longer than a bridge remembers a workflow's id.
FINISHED_KEPT_MS = 8 * DAY_MS
# A step may be scheduled a year ahead.
OPEN_KEPT_MS = 400 * DAY_MS
TRIES = 40


class Busy(RuntimeError):
    """Other handlers kept changing the record. Nothing was written."""


class Records:
    def __init__(self, store: Store) -> None:
        self.store = store

    def robot(self, device_id: str) -> _core.Robot:
        item = self.store.get(device_id, ROBOT)
        return _core.Robot(item.text if item else None)

    def goal(self, device_id: str, workflow_id: str) -> _core.Goal | None:
        item = self.store.get(device_id, GOAL + workflow_id)
        return _core.Goal(workflow_id, item.text) if item else None

    def open_goals(self, device_id: str) -> list[str]:
        return [key.removeprefix(GOAL) for key in self.store.open_keys(device_id)]

    def credentials(self, device_id: str) -> _core.Credentials | None:
        item = self.store.get(device_id, TOKEN)
        return _core.Credentials(item.text) if item else None

    def due(self, now_ms: int) -> tuple[list[tuple[str, str]], list[tuple[str, str]]]:
        """The goals by their workflows' ids, and the other records by their keys."""
        due = self.store.due(now_ms)
        goals = [(device, key.removeprefix(GOAL)) for device, key in due if key.startswith(GOAL)]
        return goals, [(device, key) for device, key in due if not key.startswith(GOAL)]

    def change_robot[T](self, device_id: str, now_ms: int, change: Callable[[_core.Robot], T]) -> T:
        def apply(old: Item | None) -> tuple[Item | None, T]:
            robot = _core.Robot(old.text if old else None)
            before = robot.stored()
            outcome, text = change(robot), robot.stored()
            new = Item(text, expires_at_ms=now_ms + OPEN_KEPT_MS, due_at_ms=robot.due_at_ms())
            return None if text == before else new, outcome

        return self.change(device_id, ROBOT, apply)

    def change_goal[T](
        self, device_id: str, workflow_id: str, now_ms: int, change: Callable[[_core.Goal], T]
    ) -> T:
        def apply(old: Item | None) -> tuple[Item | None, T]:
            goal = _core.Goal(workflow_id, old.text if old else None)
            before = goal.stored()
            outcome, text = change(goal), goal.stored()
            if text == before:
                return None, outcome
            is_open = goal.is_open()
            expires: int | None = now_ms + (OPEN_KEPT_MS if is_open else FINISHED_KEPT_MS)
            # Or a callback that always fails would keep its goal for ever.
            if old and not old.is_open and not is_open:
                expires = old.expires_at_ms
            new = Item(text, expires_at_ms=expires, due_at_ms=goal.due_at_ms(), is_open=is_open)
            return new, outcome

        return self.change(device_id, GOAL + workflow_id, apply)

    def change[T](
        self, device_id: str, key: str, apply: Callable[[Item | None], tuple[Item | None, T]]
    ) -> T:
        for attempt in range(TRIES):
            old = self.store.get(device_id, key)
            new, outcome = apply(old)
            if new is None or self.store.put(device_id, key, new, old.version if old else None):
                return outcome
            time.sleep(random.uniform(0, 0.002 * 2 ** min(attempt, 6)))
        raise Busy(f"{device_id!r}, {key!r}: changed by others {TRIES} times")
