"""The DeviceAgent's end of the socket, and the lines that it writes."""

import json
import socket
from collections.abc import Iterable
from pathlib import Path

from . import Json

SOCKET = "robot.sock"
IDS = ("request_id", "cloud_workflow_id", "cloud_step_id")


def listen(home: Path) -> socket.socket:
    (home / SOCKET).unlink(missing_ok=True)
    return socket.create_server(str(home / SOCKET), family=socket.AF_UNIX)


def lines(*messages: Json) -> bytes:
    return "".join(f"{json.dumps(message)}\n" for message in messages).encode()


def ok(call: Json, result: Json) -> Json:
    return {"id": call["id"], "ok": result}


def new_task(submission: Json, task_id: str) -> Json:
    """The ids that each event of the task repeats."""
    return {"task_id": task_id, **{key: submission["args"][key] for key in IDS}}


def task_event(task: Json, name: str, **fields: object) -> Json:
    return {"event": {**task, "eventName": name, **fields}}


def survey(context: Json, tasks: Iterable[Json] = ()) -> dict[str, Json]:
    """The answer to each call that asks about the whole robot."""
    return {
        "getPlanningContext": context,
        "getQueueStatus": {"queues": {}},
        "listTasks": {"tasks": list(tasks)},
    }
