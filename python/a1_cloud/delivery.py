"""Stores a change to a goal, and then posts the commands that it has made due."""

import json
import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from . import _core
from .records import Records
from .types import Json

log = logging.getLogger("a1_cloud")

# Sends a text to a connection id.
type Post = Callable[[str, str], None]
type Change = Callable[[_core.Goal], None]


class Gone(Exception):
    """What a `Post` raises if the connection has ended."""


@dataclass(frozen=True)
class Owed:
    """What one write has made this handler's to do."""

    device_id: str
    commands: list[str]
    jobs: list[Json]
    # As it was stored.
    goal: _core.Goal


@dataclass(frozen=True)
class Delivery:
    records: Records
    # Without it, nothing is taken on: the `tick` of another Cloud does that.
    post: Post | None
    clock: Callable[[], int]
    wants_job: Callable[[_core.Goal, str], bool]

    def store(self, device_id: str, workflow_id: str, change: Change) -> Owed:
        """One write holds the change, and this handler's claim on what it makes due."""

        def apply(goal: _core.Goal) -> Owed:
            change(goal)
            if self.post is None or goal.is_blank():
                return Owed(device_id, [], [], goal)
            now = self.clock()
            commands, jobs = goal.take_due(now), []
            for job in json.loads(goal.claim(now)):
                if self.wants_job(goal, job["kind"]):
                    jobs.append(job)
                else:
                    goal.finish(job["key"])
            return Owed(device_id, commands, jobs, goal)

        return self.records.change_goal(device_id, workflow_id, self.clock(), apply)

    def change_robot[T](self, device_id: str, change: Callable[[_core.Robot], T]) -> T:
        """Stores the change, and then posts what the robot's own record has made due."""

        def apply(robot: _core.Robot) -> tuple[T, list[str], str | None]:
            outcome = change(robot)
            return outcome, robot.take_due(self.clock()) if self.post else [], robot.connection_id()

        outcome, texts, connection = self.records.change_robot(device_id, self.clock(), apply)
        if connection:
            self.post_to(device_id, connection, texts)
        return outcome

    def post_commands(self, device_id: str, owed: list[Owed]) -> None:
        owed = sorted(owed, key=lambda it: not it.goal.has_unanswered_stop())
        self.post_to_robot(device_id, [command for it in owed for command in it.commands])

    def post_to_robot(self, device_id: str, texts: list[str]) -> None:
        if not texts:
            return
        # Read after the write: a connection that this misses finds the commands itself.
        robot = self.records.robot(device_id)
        if (connection := robot.connection_id()) is None:
            return
        try:
            # A plan may use a word that the configuration teaches.
            if robot.owes_configuration(self.clock()):
                self.change_robot(device_id, lambda _: None)
        except Exception:
            log.exception("%r: its configuration is left for the next tick", device_id)
        self.post_to(device_id, connection, texts)

    def post_to(
        self, device_id: str, connection: str, texts: Iterable[str], is_secret: bool = False
    ) -> None:
        """A failure loses nothing: the robot repeats its event, and `tick` a command."""
        for text in texts:
            try:
                if self.post:
                    self.post(connection, text)
            except Gone:
                self.note_closed(device_id, connection, 0)
                return
            except Exception as error:  # noqa: BLE001 - whatever the user's `post` raises
                # An error may quote the text.
                log.warning("cannot post to %r: %r", device_id, type(error) if is_secret else error)

    def note_closed(self, device_id: str, connection: str, since: int) -> None:
        self.records.change_robot(
            device_id, self.clock(), lambda robot: robot.note_closed(connection, since)
        )

    def is_being_stopped(self, device_id: str) -> bool:
        goals = (self.records.goal(device_id, it) for it in self.records.open_goals(device_id))
        return any(goal and goal.has_unanswered_stop() for goal in goals)
