"""A real `a1-bridge run` between a scripted cloud and a scripted TaskManager, on one thread."""

import json
import os
import select
import socket
import subprocess
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path

from websockets.frames import Frame, Opcode
from websockets.http11 import Request
from websockets.protocol import State
from websockets.server import ServerProtocol

from testbed import Json
from testbed.bridge import binary, write_settings
from testbed.device import lines, listen, new_task, ok, survey, task_event
from testbed.plans import acknowledgement, in_sequence, move
from testbed.system import proc_counter

BINARY = binary("release")
PATIENCE_S = 60
CONTEXT = {"map": {"rooms": [{"id": "2", "name": "거실"}]}, "cleaning": {"running": False}}
ANSWERS = survey(CONTEXT)
ARRIVED = {"outcome": "arrived", "physicalCompletionObserved": True}


def chain(workflow: str, steps: int) -> Json:
    """Moves one after another, without the fields that a cloud may leave out."""
    requests = in_sequence({f"s{number}": move("거실") for number in range(steps)})
    return {"cloud_workflow_id": workflow, "device_task_requests": requests}


def event(name: str, task: Json) -> bytes:
    return lines(task_event(task, name, result=ARRIVED))


class Cloud:
    """Reads only when asked, and can frame a message before the clock starts."""

    def __init__(self, listener: socket.socket) -> None:
        self.socket = listener.accept()[0]
        self.socket.settimeout(PATIENCE_S)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.protocol = ServerProtocol()
        self.inbox: deque[Json] = deque()

    def shake_hands(self) -> None:
        while self.protocol.state is State.CONNECTING:
            self._receive()

    def encode(self, message: Json) -> bytes:
        self.protocol.send_text(json.dumps(message, ensure_ascii=False).encode())
        return b"".join(self.protocol.data_to_send())

    def send(self, message: Json) -> None:
        self.socket.sendall(self.encode(message))

    def until(self, is_wanted: Callable[[Json], bool], ack: bool = True) -> Json:
        """Reads up to a message, and acknowledges the events on the way."""
        fingerprints = []
        while True:
            while not self.inbox:
                self._receive()
            message = self.inbox.popleft()
            if "event_fingerprint" in message:
                fingerprints.append(message["event_fingerprint"])
            if is_wanted(message):
                for at in range(0, len(fingerprints) if ack else 0, 1000):
                    self.send(acknowledgement(fingerprints[at : at + 1000]))
                return message

    def until_event(self, name: str) -> Json:
        return self.until(lambda message: message.get("eventName") == name)

    def _receive(self) -> None:
        data = self.socket.recv(1 << 16)
        if not data:
            raise ConnectionError("the bridge closed its link")
        self.protocol.receive_data(data)
        for item in self.protocol.events_received():
            if isinstance(item, Request):
                self.protocol.send_response(self.protocol.accept(item))
            elif isinstance(item, Frame) and item.opcode is Opcode.TEXT:
                self.inbox.append(json.loads(bytes(item.data)))
        self.socket.sendall(b"".join(self.protocol.data_to_send()))


class Device:
    """Reads only when asked, and notes the time of each call before it parses it."""

    def __init__(self, listener: socket.socket) -> None:
        self.socket = listener.accept()[0]
        self.socket.settimeout(PATIENCE_S)
        self.calls = self.socket.makefile("rb")
        self.read_at = 0.0
        self.socket.sendall(lines({"context": CONTEXT}))

    def until(self, name: str) -> Json:
        """Reads up to a call, and answers the bridge's questions on the way."""
        while True:
            line = self.calls.readline()
            self.read_at = time.perf_counter()
            call: Json = json.loads(line)
            if call["call"] not in ("submitTask", "cancelTask"):
                self.reply(call, ANSWERS.get(call["call"], {}))
            if call["call"] == name:
                return call

    def reply(self, call: Json, result: Json, then: bytes = b"") -> None:
        self.socket.sendall(lines(ok(call, result)) + then)

    def start(self, call: Json) -> Json:
        task = new_task(call, call["args"]["request_id"])
        self.reply(call, {"task_id": task["task_id"]}, event("STARTED", task))
        return task

    def time(self, sender: socket.socket, data: bytes, name: str) -> tuple[float, Json]:
        """From writing `data` to reading the next call of that name."""
        written_at = time.perf_counter()
        sender.sendall(data)
        call = self.until(name)
        return self.read_at - written_at, call


class Rig:
    def __init__(self, folder: Path, environment: dict[str, str] | None = None) -> None:
        with socket.create_server(("127.0.0.1", 0)) as cloud, listen(folder) as device:
            cloud.settimeout(PATIENCE_S)
            device.settimeout(PATIENCE_S)
            config = write_settings(folder, f"ws://127.0.0.1:{cloud.getsockname()[1]}/")
            started_at = time.perf_counter()
            self.process = subprocess.Popen(
                [BINARY, "run", "--turns", "--config", config],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                env={"RUST_LOG": "error", "PATH": os.environ["PATH"], **(environment or {})},
            )
            self.device = Device(device)
            self.device.until("listTasks")
            self.cloud = Cloud(cloud)
        self.cloud.shake_hands()
        # A bridge whose DeviceAgent came first asks it for a fresh context before it says hello.
        while (
            self.cloud.socket
            not in select.select([self.cloud.socket, self.device.socket], [], [])[0]
        ):
            self.device.until("getPlanningContext")
        self.cloud.until(lambda message: message["type"] == "hello")
        self.time_to_hello = time.perf_counter() - started_at
        self.workflows = 0

    def __enter__(self) -> Rig:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()

    def new_id(self) -> str:
        self.workflows += 1
        return f"wf_{self.process.pid}_{self.workflows}"

    def play(
        self, steps: int, settle: bool = False, ack: bool = True, lasts_s: float = 0
    ) -> list[float]:
        """Runs one workflow. Gives the time to its first submission, then each hand-off.

        With `settle`, each task ends only after the cloud has heard that it started, and no sooner
        than `lasts_s` after its submission.
        """
        cloud, device, gaps = self.cloud, self.device, []
        sender, data = cloud.socket, cloud.encode(chain(self.new_id(), steps))
        for number in range(steps):
            gap, call = device.time(sender, data, "submitTask")
            gaps.append(gap)
            if number and ack and not settle:
                cloud.until_event("COMPLETED")
            sender, data = device.socket, event("COMPLETED", device.start(call))
            if settle:
                cloud.until_event("STARTED")
                time.sleep(max(0, device.read_at + lasts_s - time.perf_counter()))
        sender.sendall(data)
        if ack:
            cloud.until_event("WORKFLOW_COMPLETED")
        else:
            # Its events wait behind the unacknowledged ones; only the receipt passes them.
            cloud.until(lambda message: message["type"] == "receipt", ack=False)
        return gaps

    def turn(self, steps: int) -> float:
        """From an utterance to the first submission, with a cloud that replies at once."""
        assert self.process.stdin
        plan = chain(self.new_id(), steps)
        line = json.dumps({"utterance": "거실로 가줘", "speaker_context": {"speaker_id": "u"}})
        said_at = time.perf_counter()
        os.write(self.process.stdin.fileno(), f"{line}\n".encode())
        self.device.until("getPlanningContext")
        turn = self.cloud.until(lambda message: message["type"] == "turn")
        self.cloud.send({"type": "reply", "turn_id": turn["turn_id"], "commands": [plan]})
        call = self.device.until("submitTask")
        took = self.device.read_at - said_at
        for number in range(steps):
            call = self.device.until("submitTask") if number else call
            self.device.socket.sendall(event("COMPLETED", self.device.start(call)))
        self.cloud.until_event("WORKFLOW_COMPLETED")
        return took

    def counter(self, files: str, name: str) -> int:
        return proc_counter(self.process.pid, files, name)
