"""Waiting for what other processes do."""

import time
from collections.abc import Callable, Iterable

from . import Json

# Generous, since it is only ever used up by a failure.
PATIENCE_S = 30.0


def until[T](
    probe: Callable[[], T | None], what: str, patience_s: float = PATIENCE_S, pause_s: float = 0.003
) -> T:
    """The first true answer of `probe`."""
    deadline = time.monotonic() + patience_s
    while not (found := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {patience_s:.0f} s for {what}")
        time.sleep(pause_s)
    return found


def matching(messages: Iterable[Json], **fields: object) -> list[Json]:
    return [it for it in list(messages) if all(it.get(k) == v for k, v in fields.items())]
