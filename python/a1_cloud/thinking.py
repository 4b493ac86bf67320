"""Makes a deliberation's calls to the user's code, within its time."""

import json
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait

from . import _core
from .types import Callbacks, Json

log = logging.getLogger("a1_cloud")

# A handler on API Gateway has 29 s.
LAST_ANSWER_S = 26


def think(
    deliberation: _core.Deliberation,
    callbacks: Callbacks,
    stop: Callable[[list[_core.Command]], None],
    conclude: Callable[[_core.Conclusion], None],
) -> None:
    began = time.monotonic()
    deadline = began + min(deliberation.patience_ms() / 1000, LAST_ANSWER_S)
    late: Future[str] | None = None
    while not isinstance(step := deliberation.advance(), _core.Conclusion):
        if isinstance(step, list):
            stop(step)
            continue
        asked, question = time.monotonic(), json.loads(step)
        call = _start(callbacks, question)
        wait([call], max(deadline - asked, 0))
        latency_ms = round((time.monotonic() - asked) * 1000)
        if not call.done():
            deliberation.time_out(latency_ms)
            late = None if question["kind"] == "cloud_step" else call
        elif error := call.exception():
            # Its text may quote what was said, so only `on_turn` gets that.
            log.warning("the %s call raised %s", question["kind"], type(error).__name__)
            deliberation.hear_failure(repr(error), latency_ms)
        else:
            deliberation.hear(call.result(), latency_ms)
    conclude(step)
    if (
        late
        and wait([late], began + LAST_ANSWER_S - time.monotonic()).done
        and not late.exception()
    ):
        stop(deliberation.stops_in(late.result()))


def ask(callbacks: Callbacks, question: Json) -> str:
    """The answer of the planner, or of the cloud step, as text."""
    answer: Json | str | None
    if question["kind"] == "cloud_step" and callbacks.on_cloud_step:
        answer = callbacks.on_cloud_step(None, question)
    elif question["kind"] != "cloud_step" and callbacks.planner:
        answer = callbacks.planner(question)
    else:
        raise LookupError(f"there is no callback for a {question['kind']}")
    text = answer if isinstance(answer, str) else json.dumps(answer, ensure_ascii=False)
    # Half of a surrogate pair could not cross into Rust.
    return text.encode(errors="replace").decode()


def _start(callbacks: Callbacks, question: Json) -> Future[str]:
    """In a thread of its own, which a call that never returns cannot keep from anyone."""
    call: Future[str] = Future()

    def run() -> None:
        try:
            call.set_result(ask(callbacks, question))
        except Exception as error:  # noqa: BLE001 - whatever the user's code raises
            call.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return call
