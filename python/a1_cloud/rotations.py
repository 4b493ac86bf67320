"""Gives a robot a new token over its link. The token itself is never stored or logged."""

import json
from collections.abc import Callable
from dataclasses import dataclass

from . import _core
from .delivery import Delivery
from .records import TOKEN
from .store import Item
from .tokens import new_token
from .types import Rotation


@dataclass(frozen=True)
class Rotations:
    delivery: Delivery

    def begin(self, device_id: str) -> None:
        def ask(old: Item | None) -> tuple[Item, None]:
            if old is None:
                raise KeyError(f"{device_id!r} has no token to rotate; add the robot first")
            credentials = _core.Credentials(old.text)
            credentials.rotate()
            # Due even if the robot seems offline: it may be connecting at this moment.
            return Item(credentials.stored(), due_at_ms=0), None

        self.delivery.records.change(device_id, TOKEN, ask)
        if self.delivery.post:
            self.advance(device_id)

    def state(self, device_id: str) -> Rotation:
        credentials = self.delivery.records.credentials(device_id) or _core.Credentials(None)
        return Rotation(**json.loads(credentials.rotation()))

    def hear(self, device_id: str, message: _core.Message, is_new_connection: bool) -> None:
        def hear(credentials: _core.Credentials) -> None:
            if is_new_connection:
                credentials.repeat_commands()
            credentials.hear(message)

        if is_new_connection or message.is_hello() or _core.Credentials.is_concerned_by(message):
            self.advance(device_id, hear)

    def advance(
        self, device_id: str, change: Callable[[_core.Credentials], None] = lambda _: None
    ) -> None:
        delivery = self.delivery

        def apply(old: Item | None) -> tuple[Item | None, tuple[str, str] | None]:
            if old is None:
                return None, None
            credentials, robot = _core.Credentials(old.text), delivery.records.robot(device_id)
            change(credentials)
            command = None
            if delivery.post:
                command = credentials.take_due(robot, new_token(), delivery.clock())
            text, due_at_ms = credentials.stored(), credentials.due_at_ms(robot)
            is_same = (text, due_at_ms) == (old.text, old.due_at_ms)
            new = None if is_same else Item(text, due_at_ms=due_at_ms)
            # Only to the connection whose own token has just been checked.
            connection = robot.connection_id()
            return new, (connection, command) if connection and command else None

        if owed := delivery.records.change(device_id, TOKEN, apply):
            delivery.post_to(device_id, owed[0], [owed[1]], is_secret=True)
