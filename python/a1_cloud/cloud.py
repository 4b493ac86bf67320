"""Joins the gateway, the store and the user's callbacks. The rules are in the Rust core."""

import json
import logging
import time
import uuid
from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial

from . import _core
from .admission import Catalog, admit
from .commands import Commands
from .delivery import Delivery, Post
from .fleet import Fleet
from .jobs import Jobs, is_wanted, view_of
from .records import Records
from .store import SqliteStore, Store
from .tokens import SERIAL, require_id
from .types import Callbacks, Goal, Json, Plan, Robot

log = logging.getLogger("a1_cloud")


def _wall_ms() -> int:
    return time.time_ns() // 1_000_000


class Cloud:
    """Safe to use from many threads and processes at once.

    Without `post` it only stores commands, and the `tick` of a Cloud that has one sends them.
    """

    def __init__(
        self,
        store: Store | None = None,
        post: Post | None = None,
        callbacks: Callbacks | None = None,
        catalog: Catalog | None = None,
        clock: Callable[[], int] = _wall_ms,
        allow_guests: bool = False,
    ) -> None:
        self.store = store or SqliteStore()
        self._records = Records(self.store)
        callbacks = callbacks or Callbacks()
        self._catalog = catalog = catalog or Catalog()
        self._commands = Commands(catalog)
        self._clock = clock
        self._delivery = Delivery(self._records, post, clock, partial(is_wanted, callbacks))
        self.fleet = Fleet(self._delivery, catalog)
        self._jobs = Jobs(self._delivery, callbacks, catalog, allow_guests)

    def handle(self, event: Json, context: object = None, executor: Executor | None = None) -> Json:
        """Takes an event of a WebSocket API. If this raises, the robot sends it again.

        With `executor`, callbacks run there, and a slow planner does not delay the next event.
        """
        request = event["requestContext"]
        caller = request.get("authorizer") or {}
        if not (device_id := caller.get("principalId")):
            log.error("an event has no principalId: $connect needs the authorizer")
            return {"statusCode": 401}
        connection, since = request["connectionId"], int(request["connectedAt"])
        if request["eventType"] == "MESSAGE":
            serial = int(caller[SERIAL]) if SERIAL in caller else None
            self._hear(device_id, connection, since, serial, event.get("body") or "", executor)
        elif request["eventType"] == "DISCONNECT":
            self._delivery.note_closed(device_id, connection, since)
        return {"statusCode": 200}

    def tick(self, executor: Executor | None = None) -> None:
        """Repeats commands and callbacks that got no answer. Call it every few seconds.

        With `executor`, the callbacks run there, and a slow one does not delay the next tick.
        """
        owed = []
        goals, chores = self._records.due(self._clock())
        for device_id, workflow_id in goals:
            try:
                owed.append(self._delivery.store(device_id, workflow_id, lambda _: None))
                self._delivery.post_commands(device_id, owed[-1:])
            except Exception:
                log.exception("%r, %r: left for the next tick", device_id, workflow_id)
        self.fleet.tick(chores)
        self._jobs.run(owed, executor)

    def check(self, device_id: str, plan: Plan) -> Json:
        """As `a1_cloud.check`, with this robot's rooms and the vocabulary that it was taught."""
        robot = self._records.robot(device_id)
        return admit(plan, json.loads(robot.stored())["rooms"], self._catalog.native.of(robot))

    def send(
        self,
        device_id: str,
        plan: Plan,
        workflow_id: str | None = None,
        *,
        traceparent: str | None = None,
    ) -> str:
        """Starts or extends a workflow, and gives its id. It is stored when this returns."""
        robot = self._records.robot(device_id)
        command = self._commands.plan(plan, workflow_id, robot, traceparent=traceparent)
        return self._issue(device_id, command)

    def replan(
        self, device_id: str, workflow_id: str, plan: Plan, *, traceparent: str | None = None
    ) -> None:
        robot = self._records.robot(device_id)
        command = self._commands.plan(
            plan, workflow_id, robot, replan=True, traceparent=traceparent
        )
        self._issue(device_id, command)

    def give_result(self, device_id: str, workflow_id: str, step_id: str, result: Json) -> None:
        """Completes a `cloud_step`."""
        goal = self.goal(device_id, workflow_id)
        if goal is None or all(step["id"] != step_id for step in goal.steps):
            raise KeyError(f"workflow {workflow_id!r} has no accepted step {step_id!r}")
        self._issue(device_id, self._commands.result(workflow_id, step_id, result))

    def cancel(
        self,
        device_id: str,
        workflow_id: str,
        speaker_policy: Json | None = None,
        compensate: bool = False,
        *,
        traceparent: str | None = None,
    ) -> None:
        command = self._commands.control(
            "cancel", workflow_id, speaker_policy, compensate, traceparent
        )
        self._issue(device_id, command)

    def pause(
        self,
        device_id: str,
        workflow_id: str,
        speaker_policy: Json | None = None,
        *,
        traceparent: str | None = None,
    ) -> None:
        command = self._commands.control(
            "pause", workflow_id, speaker_policy, traceparent=traceparent
        )
        self._issue(device_id, command)

    def resume(
        self,
        device_id: str,
        workflow_id: str,
        speaker_policy: Json | None = None,
        *,
        traceparent: str | None = None,
    ) -> None:
        command = self._commands.control(
            "resume", workflow_id, speaker_policy, traceparent=traceparent
        )
        self._issue(device_id, command)

    def stop(self, device_id: str) -> str:
        """Stops the robot's moving and cleaning, whoever started them."""
        stops = ["stop_movement", "stop_cleaning"]
        steps = [{"cloud_step_id": name, "capability": name} for name in stops]
        return self.send(device_id, steps, f"stop_{uuid.uuid4().hex}")

    def goal(self, device_id: str, workflow_id: str) -> Goal | None:
        record = self._records.goal(device_id, workflow_id)
        return None if record is None else view_of(device_id, record)

    def robot(self, device_id: str) -> Robot:
        record = self._records.robot(device_id)
        fields = json.loads(record.stored())
        connected, rooms = record.connection_id() is not None, fields["rooms"]
        return Robot(
            device_id, connected, fields["hello"], fields["context"], rooms, fields["signals"]
        )

    def _hear(
        self,
        device_id: str,
        connection: str,
        since: int,
        token_serial: int | None,
        body: str,
        executor: Executor | None,
    ) -> None:
        try:
            message = _core.Message(body)
        except ValueError as error:
            log.warning("%r sent an unreadable message: %s", device_id, error)
            return
        now = self._clock()

        def note(robot: _core.Robot) -> bool:
            if message.is_turn():
                robot.begin_turn(message, now)
            return robot.hear(message, connection, since, token_serial, now)

        is_new = self._delivery.change_robot(device_id, note)
        named = message.workflow_ids()
        others = self._records.open_goals(device_id) if is_new or message.is_hello() else []
        steps = []
        for workflow_id in dict.fromkeys([*others, *named]):

            def hear(goal: _core.Goal, is_named: bool = workflow_id in named) -> None:
                if is_new:
                    goal.repeat_commands()
                if is_named or message.is_hello():
                    goal.hear(message, now)

            steps.append(self._delivery.store(device_id, workflow_id, hear))
        self._delivery.post_to(device_id, connection, message.replies())
        self._delivery.post_commands(device_id, steps)
        self.fleet.hear(device_id, message, body, is_new)
        self._jobs.run(steps, executor)
        if message.is_turn():
            self._jobs.take_turn(device_id, message, now, executor)

    def _issue(self, device_id: str, command: _core.Command) -> str:
        require_id(device_id)
        workflow_id = command.workflow_id()
        self._jobs.change(device_id, workflow_id, lambda goal: goal.send(command, self._clock()))
        return workflow_id
