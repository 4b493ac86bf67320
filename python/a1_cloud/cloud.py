"""Joins the gateway, the store and the user's callbacks. The rules are in the Rust core."""

import json
import logging
import time
import uuid
from collections.abc import Callable, Iterable
from concurrent.futures import Executor

from . import _core
from .admission import Catalog
from .commands import Commands
from .records import Records
from .store import SqliteStore, Store
from .tokens import is_id
from .types import Callbacks, Cancel, Decision, Goal, Json, Plan, Replan, Resume, Robot

log = logging.getLogger("a1_cloud")

# Sends a text to a connection id.
type Post = Callable[[str, str], None]
type Change = Callable[[_core.Goal], None]


class Gone(Exception):
    """What a `Post` raises if the connection has ended."""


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
    ) -> None:
        self.store = store or SqliteStore()
        self._records = Records(self.store)
        self._post = post
        self._callbacks = callbacks or Callbacks()
        self._commands = Commands(catalog or Catalog())
        self._clock = clock

    def handle(self, event: Json, context: object = None) -> Json:
        """Takes an event of a WebSocket API. If this raises, the robot sends it again."""
        request = event["requestContext"]
        device_id = (request.get("authorizer") or {}).get("principalId")
        if not device_id:
            log.error("an event has no principalId: $connect needs the authorizer")
            return {"statusCode": 401}
        connection, since = request["connectionId"], int(request["connectedAt"])
        if request["eventType"] == "MESSAGE":
            self._hear(device_id, connection, since, event.get("body") or "")
        elif request["eventType"] == "DISCONNECT":
            self._note_closed(device_id, connection, since)
        return {"statusCode": 200}

    def tick(self, executor: Executor | None = None) -> None:
        """Repeats commands and callbacks that got no answer. Call it every few seconds.

        With `executor`, the callbacks run there, and a slow one does not delay the next tick.
        """
        calls = []
        for device_id, workflow_id in self._records.due_goals(self._clock()):
            try:
                owed = self._store(device_id, workflow_id, lambda _: None)
                calls += self._post_owed(device_id, [owed])
            except Exception:
                log.exception("%r, %r: left for the next tick", device_id, workflow_id)
        for job, goal in calls:
            if executor:
                executor.submit(self._run, job, goal)
            else:
                self._run(job, goal)

    def send(self, device_id: str, plan: Plan, workflow_id: str | None = None) -> str:
        """Starts or extends a workflow, and gives its id. It is stored when this returns."""
        robot = self._records.robot(device_id)
        command = self._commands.plan(plan, workflow_id, robot)
        return self._issue(device_id, command)

    def replan(self, device_id: str, workflow_id: str, plan: Plan) -> None:
        robot = self._records.robot(device_id)
        self._issue(device_id, self._commands.plan(plan, workflow_id, robot, replan=True))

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
    ) -> None:
        command = self._commands.control("cancel", workflow_id, speaker_policy, compensate)
        self._issue(device_id, command)

    def pause(self, device_id: str, workflow_id: str, speaker_policy: Json | None = None) -> None:
        self._issue(device_id, self._commands.control("pause", workflow_id, speaker_policy))

    def resume(self, device_id: str, workflow_id: str, speaker_policy: Json | None = None) -> None:
        self._issue(device_id, self._commands.control("resume", workflow_id, speaker_policy))

    def stop(self, device_id: str) -> str:
        """Stops the robot's moving and cleaning, whoever started them."""
        stops = ["stop_movement", "stop_cleaning"]
        steps = [{"cloud_step_id": name, "capability": name} for name in stops]
        return self.send(device_id, steps, f"stop_{uuid.uuid4().hex}")

    def goal(self, device_id: str, workflow_id: str) -> Goal | None:
        record = self._records.goal(device_id, workflow_id)
        return None if record is None else _view(device_id, record)

    def robot(self, device_id: str) -> Robot:
        record = self._records.robot(device_id)
        fields = json.loads(record.stored())
        connected, rooms = record.connection_id() is not None, fields["rooms"]
        return Robot(
            device_id, connected, fields["hello"], fields["context"], rooms, fields["signals"]
        )

    def _hear(self, device_id: str, connection: str, since: int, body: str) -> None:
        try:
            message = _core.Message(body)
        except ValueError as error:
            log.warning("%r sent an unreadable message: %s", device_id, error)
            return
        now = self._clock()
        is_new = self._records.change_robot(
            device_id, now, lambda robot: robot.hear(message, connection, since)
        )
        named = message.workflow_ids()
        others = self._records.open_goals(device_id) if is_new or message.is_hello() else []
        steps = []
        for workflow_id in dict.fromkeys([*others, *named]):

            def hear(goal: _core.Goal, is_named: bool = workflow_id in named) -> None:
                if is_new:
                    goal.repeat_commands()
                if is_named or message.is_hello():
                    goal.hear(message, now)

            steps.append(self._store(device_id, workflow_id, hear))
        self._try_post(device_id, connection, message.replies())
        self._carry_out(device_id, steps)

    def _note_closed(self, device_id: str, connection: str, since: int) -> None:
        self._records.change_robot(
            device_id, self._clock(), lambda robot: robot.note_closed(connection, since)
        )

    def _issue(self, device_id: str, command: _core.Command) -> str:
        if not is_id(device_id):
            raise ValueError(f"{device_id!r} is not a robot's id")
        workflow_id = command.workflow_id()
        self._change(device_id, workflow_id, lambda goal: goal.send(command, self._clock()))
        return workflow_id

    def _change(self, device_id: str, workflow_id: str, change: Change) -> None:
        self._carry_out(device_id, [self._store(device_id, workflow_id, change)])

    def _store(self, device_id: str, workflow_id: str, change: Change) -> _Owed:
        """One write holds the change, and this handler's claim on what it makes due."""

        def apply(goal: _core.Goal) -> _Owed:
            change(goal)
            if self._post is None or goal.is_blank():
                return [], [], goal
            now = self._clock()
            commands, jobs = goal.take_due(now), []
            for job in json.loads(goal.claim(now)):
                if getattr(self._callbacks, f"on_{job['kind']}"):
                    jobs.append(job)
                else:
                    goal.finish(job["key"])
            return commands, jobs, goal

        return self._records.change_goal(device_id, workflow_id, self._clock(), apply)

    def _carry_out(self, device_id: str, owed: list[_Owed]) -> None:
        for job, goal in self._post_owed(device_id, owed):
            self._run(job, goal)

    def _post_owed(self, device_id: str, owed: list[_Owed]) -> list[tuple[Json, Goal]]:
        """Gives the callbacks that are still to be called."""
        owed = sorted(owed, key=lambda it: not it[2].has_unanswered_stop())
        commands = [command for commands, _, _ in owed for command in commands]
        # Read after the write: a connection that this misses finds the commands itself.
        if commands and (connection := self._records.robot(device_id).connection_id()):
            self._try_post(device_id, connection, commands)
        return [(job, _view(device_id, record)) for _, jobs, record in owed for job in jobs]

    def _run(self, job: Json, goal: Goal) -> None:
        # The answer is as old as its question, so what a person says meanwhile outranks it.
        asked_at = self._clock()

        def finish(record: _core.Goal) -> None:
            if record.finish(job["key"]) and command:
                record.send(command, asked_at)

        try:
            command = self._call(job, goal)
            if not (command and self._is_being_stopped(goal.device_id)):
                self._change(goal.device_id, goal.workflow_id, finish)
        except Exception:
            log.exception("%r, %r: will be called again", goal.device_id, goal.workflow_id)

    def _is_being_stopped(self, device_id: str) -> bool:
        goals = (self._records.goal(device_id, it) for it in self._records.open_goals(device_id))
        return any(goal and goal.has_unanswered_stop() for goal in goals)

    def _call(self, job: Json, goal: Goal) -> _core.Command | None:
        callbacks, workflow_id = self._callbacks, goal.workflow_id
        if job["kind"] == "finished" and callbacks.on_finished:
            callbacks.on_finished(goal)
        elif job["kind"] == "cloud_step" and callbacks.on_cloud_step:
            step = job["about"]
            if (result := callbacks.on_cloud_step(goal, step)) is not None:
                step_id = step.get("cloud_step_id") or step["step_id"]
                return self._commands.result(workflow_id, step_id, result)
        elif job["kind"] == "decision" and callbacks.on_decision:
            match callbacks.on_decision(goal, Decision(**job["about"])):
                case Replan(plan):
                    robot = self._records.robot(goal.device_id)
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

    def _try_post(self, device_id: str, connection: str, texts: Iterable[str]) -> None:
        """A failure loses nothing: the robot repeats its event, and `tick` a command."""
        for text in texts:
            try:
                if self._post:
                    self._post(connection, text)
            except Gone:
                self._note_closed(device_id, connection, 0)
                return
            except Exception as error:  # noqa: BLE001 - whatever the user's `post` raises
                log.warning("cannot post to %r: %r", device_id, error)


# The commands to post, the callbacks to call, and the record as it was stored.
_Owed = tuple[list[str], list[Json], _core.Goal]


def _view(device_id: str, record: _core.Goal) -> Goal:
    fields = json.loads(record.view())
    fields["decision"] = fields["decision"] and Decision(**fields["decision"])
    return Goal(device_id, **fields)
