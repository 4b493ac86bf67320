"""The bridge's own admission, without a robot."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from . import _core
from .types import Json, Plan


class Refused(ValueError):
    """What a bridge's receipt would say."""

    def __init__(self, reason_code: str, detail: str, failure_reason: Json) -> None:
        super().__init__(reason_code, detail, failure_reason)
        self.reason_code = reason_code
        self.detail = detail
        self.failure_reason = failure_reason
        self.user_message: str = failure_reason["user_message"]

    def __str__(self) -> str:
        return f"{self.reason_code}: {self.detail}"


class Catalog:
    """The built-in catalog, with the robots' site catalog over it if they have one."""

    def __init__(self, site: str | os.PathLike[str] | None = None) -> None:
        text = None if site is None else Path(site).read_text(encoding="utf-8-sig")
        self.native = _core.Catalog(text)


def check(
    plan: Plan,
    rooms: Sequence[str | Mapping[str, object]] | None = None,
    catalog: Catalog | None = None,
) -> Json:
    """Admits `plan` as a new workflow and gives the calls that it would make, or raises Refused.

    A room is a name, or has `id` and `name`. Without `rooms`, any room passes.
    """
    return admit(plan, rooms, (catalog or Catalog()).native)


def admit(
    plan: Plan, rooms: Sequence[str | Mapping[str, object]] | None, native: _core.Catalog
) -> Json:
    if isinstance(rooms, str):
        raise TypeError("rooms: expected a list of rooms, not one text")
    listed = rooms and [_room(room) for room in rooms]
    with refusals():
        text = native.check(plan_text(plan), None if listed is None else json.dumps(listed))
    preview: Json = json.loads(text)
    return preview


def _room(room: str | Mapping[str, object]) -> Json:
    fields = {"id": room, "name": room} if isinstance(room, str) else room
    return {"id": str(fields["id"]), "name": fields["name"]}


def plan_text(plan: Plan) -> str:
    return plan if isinstance(plan, str) else json.dumps(plan, ensure_ascii=False)


@contextmanager
def refusals() -> Iterator[None]:
    try:
        yield
    except _core.Refusal as refusal:
        raise Refused(**json.loads(str(refusal))) from None
