"""A DeviceAgent under a test's control, for what the simulator is too well-mannered to send."""

import json
import socket
import threading
import time
from contextlib import suppress
from pathlib import Path

from testbed import Json
from testbed.device import lines, listen, new_task, ok, survey, task_event
from testbed.waiting import until

CONTEXT = {
    "battery": {"percent": 80, "low": False, "charging": False},
    "map": {"rooms": [{"id": "2", "name": "거실"}, {"id": "6", "name": "안방"}]},
    "cleaning": {"running": False},
}


class Agent:
    """A move runs until the test ends it. Any other task completes at once."""

    def __init__(self, home: Path) -> None:
        self.moves: list[Json] = []
        self.submissions = 0
        # It takes this long for each call, one call at a time.
        self.call_s = 0.0
        self.cancelled_at: list[float] = []
        # What a task that completes at once gives as its result.
        self.result: Json = {}
        self.context: Json = CONTEXT
        self.pushes_context = True
        # That many calls of getPlanningContext get an error.
        self.context_errors = 0
        self._states: dict[str, str] = {}
        self._writing = threading.Lock()
        self._listener = listen(home)
        threading.Thread(target=self._serve, daemon=True).start()

    def write(self, data: bytes) -> None:
        with self._writing:
            self._peer.sendall(data)

    def send(self, *messages: Json) -> None:
        self.write(lines(*messages))

    def report(self, task: Json, *names: str) -> None:
        self._states[task["task_id"]] = names[-1]
        self.send(*(task_event(task, name) for name in names))

    def last_report(self, task: Json) -> str:
        return self._states[task["task_id"]]

    def expect_move(self) -> Json:
        return until(lambda: self.moves, "a move")[0]

    def close(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _serve(self) -> None:
        with suppress(OSError):
            while True:
                self._peer, _ = self._listener.accept()
                with self._peer, self._peer.makefile("rb") as calls, suppress(OSError):
                    if self.pushes_context:
                        self.send({"context": self.context})
                    for line in calls:
                        self._answer(json.loads(line))

    def _answer(self, call: Json) -> None:
        if call["call"] == "cancelTask":
            self.cancelled_at.append(time.perf_counter())
        time.sleep(self.call_s)
        named = [task for task in self.moves if task["task_id"] == call["args"].get("task_id")]
        answers = survey(self.context, map(self._described, self.moves))
        match call["call"]:
            case "submitTask":
                self._submit(call)
            case "cancelTask" if named:
                self.send(ok(call, {}))
                self.report(named[0], "CANCELLED")
            case "getTaskStatus" if named:
                self.send(ok(call, self._described(named[0])))
            case "getPlanningContext" if self.context_errors:
                self.context_errors -= 1
                self.send({"id": call["id"], "error": {"reason_code": "INTERNAL"}})
            case name if name in answers:
                self.send(ok(call, answers[name]))
            case _:
                self.send({"id": call["id"], "error": {"reason_code": "UNSUPPORTED"}})

    def _submit(self, call: Json) -> None:
        self.submissions += 1
        task = new_task(call, f"t{self.submissions}") | {"taskMethod": call["args"]["taskMethod"]}
        if task["taskMethod"] == "setMoveTo":
            self.send(ok(call, task))
            self.report(task, "STARTED")
            self.moves.append(task)
        else:
            self.send(ok(call, task), task_event(task, "COMPLETED", result=self.result))

    def _described(self, task: Json) -> Json:
        last = self.last_report(task)
        return {**task, "state": "RUNNING" if last in ("STARTED", "RESUMED") else last}
