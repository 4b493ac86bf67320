"""Asks a robot something and waits. The answer comes to another handler, so it passes the store."""

import json
import time
import uuid
from dataclasses import dataclass

from . import _core
from .admission import Refused
from .delivery import Delivery
from .records import QUESTION
from .store import Item
from .types import Json, Recording

KEPT_MS = 600_000
LOOK_EVERY_S = 0.05


@dataclass(frozen=True)
class Questions:
    """A question's record holds the question, then the answer, and nothing once that is read."""

    delivery: Delivery

    def workflow_status(self, device_id: str, workflow_id: str, timeout_s: float) -> Json | None:
        key = _new_key()
        question = {"type": "get_status", "request_id": key, "cloud_workflow_id": workflow_id}
        answer = json.loads(self._ask(device_id, key, json.dumps(question), timeout_s))
        # An older bridge answers with all its unfinished workflows.
        return next(
            (it for it in answer["workflows"] if it["cloud_workflow_id"] == workflow_id), None
        )

    def recording(self, device_id: str, name: str | None, timeout_s: float) -> Recording:
        download = _core.Download(name)
        while question := download.question(key := _new_key()):
            download.add(_core.Message(self._ask(device_id, key, question, timeout_s)))
        return Recording(*download.recording())

    def send(self, device_id: str, key: str) -> None:
        if asked := self._replace(device_id, key, "question", {"sent": True}):
            self.delivery.post_to_robot(device_id, [asked["question"]])

    def hear(self, device_id: str, message: _core.Message, body: str) -> None:
        if (key := message.request_id()) and key.startswith(QUESTION):
            self._replace(device_id, key, "sent", {"answer": body})

    def _ask(self, device_id: str, key: str, question: str, timeout_s: float) -> str:
        records, now = self.delivery.records, self.delivery.clock()
        if records.robot(device_id).connection_id() is None:
            raise ConnectionError(f"{device_id!r} is not connected now")
        item = Item(json.dumps({"question": question}), expires_at_ms=now + KEPT_MS, due_at_ms=now)
        records.change(device_id, key, lambda _: (item, None))
        if self.delivery.post:
            self.send(device_id, key)
        deadline = time.monotonic() + timeout_s
        while not (found := self._replace(device_id, key, "answer", {})):
            if time.monotonic() > deadline:
                self._replace(device_id, key, None, {})
                raise TimeoutError(f"{device_id!r} did not answer in {timeout_s} s")
            time.sleep(LOOK_EVERY_S)
        answer: str = found["answer"]
        if (receipt := json.loads(answer))["type"] == "receipt":
            raise Refused(receipt["reason_code"], receipt["detail"], receipt["failure_reason"])
        return answer

    def _replace(self, device_id: str, key: str, stage: str | None, new: Json) -> Json | None:
        """Gives what the record held, if it was at `stage`. None stands for any stage."""

        def apply(old: Item | None) -> tuple[Item | None, Json | None]:
            if old is None or (stage is not None and stage not in json.loads(old.text)):
                return None, None
            return Item(json.dumps(new), expires_at_ms=old.expires_at_ms), json.loads(old.text)

        return self.delivery.records.change(device_id, key, apply)


def _new_key() -> str:
    """It is the question's `request_id` too."""
    return QUESTION + uuid.uuid4().hex
