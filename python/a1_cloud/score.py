"""Scores a planner by what a simulated robot does after each utterance."""

import dataclasses
import json
import threading
import time
import tomllib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from .admission import Catalog
from .cloud import Cloud
from .local import LocalGateway
from .records import Records
from .simulated import SimulatedRobot
from .store import SqliteStore
from .types import Callbacks, Json

CASES = Path(__file__).with_name("utterances.toml")
UNSCORED_CHANGES = ("speech", "llm_status", "schedules")
SPEED = 1000
SETTLE_S = 0.15
# A plan that is still unfinished then is judged by what the robot has done so far.
PATIENCE_S = 10
SPEAKER = {"speaker_id": "user_001", "speaker_state": "identified"}
# It outlasts any case, so that only a stop ends it.
LONG_CLEANING = [
    {
        "cloud_step_id": "clean",
        "capability": "clean",
        "params": {"position": "거실", "cleanMinTimeMs": 14_400_000, "until": "stopped"},
    }
]


@dataclass(frozen=True)
class Case:
    utterance: str
    did: list[str]
    # A part of what the robot must say.
    says: str = ""
    while_cleaning: bool = False
    starts_in: str | None = None


@dataclass(frozen=True)
class Result:
    case: Case
    did: list[str]
    said: str
    # Why the planner's last answer was not used.
    problem: str | None
    calls: list[Json] = field(repr=False)

    @property
    def passed(self) -> bool:
        has_answered = self.problem is None or "position_not_found" in self.problem
        return has_answered and self.did == self.case.did and self.case.says in self.said


def load(path: Path) -> list[Case]:
    try:
        cases = tomllib.loads(path.read_text(encoding="utf-8-sig"))["cases"]
        return [Case(**case) for case in cases]
    except (KeyError, TypeError, tomllib.TOMLDecodeError) as error:
        raise ValueError(
            f"{path}: expected `cases`, each with `utterance` and `did`: {error}"
        ) from None


def score(
    callbacks: Callbacks, cases: list[Case], bridge: str, catalog: Path | None
) -> Iterator[Result]:
    """Each case has a new robot in the default home."""
    traces: list[Json] = []
    callbacks = dataclasses.replace(callbacks, on_turn=traces.append)
    with closing(LocalGateway(0)) as gateway:
        cloud = Cloud(SqliteStore(":memory:"), gateway.post, callbacks, Catalog(catalog))
        threading.Thread(target=gateway.serve, args=[cloud], daemon=True).start()
        for number, case in enumerate(cases):
            device_id = f"score-{number}"
            with SimulatedRobot(bridge, gateway.url, device_id, SPEED, catalog) as robot:
                did, said = _play(case, robot, cloud, device_id)
            own = [trace for trace in traces if trace["request"]["device_id"] == device_id]
            calls = [call for trace in own for call in trace["calls"]]
            problem = own[0]["calls"][-1]["problem"] if own else "the turn got no reply"
            yield Result(case, did, said, problem, calls)


def _play(case: Case, robot: SimulatedRobot, cloud: Cloud, device_id: str) -> tuple[list[str], str]:
    _wait(lambda: cloud.robot(device_id).rooms)
    if case.starts_in:
        robot.happen({"do": "carry_to", "room": case.starts_in})
        _wait(lambda: any(entry["did"] == "happened" for entry in robot.journal))
    if case.while_cleaning:
        cloud.send(device_id, LONG_CLEANING, "long_cleaning")
        _wait(lambda: "purifying 거실" in deeds(robot.journal))
    before = len(robot.journal)
    said = [robot.say(case.utterance, SPEAKER)["say"]]
    time.sleep(SETTLE_S)
    _wait(lambda: set(Records(cloud.store).open_goals(device_id)) <= {"long_cleaning"})
    time.sleep(SETTLE_S)
    while not robot.unprompted.empty():
        said.append(robot.unprompted.get()["say"])
    return deeds(robot.journal[before:]), " ".join(said)


def _wait(probe: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not probe() and time.monotonic() < deadline:
        time.sleep(0.01)


def deeds(journal: list[Json]) -> list[str]:
    """What a person at home would notice, apart from speech."""
    lines = []
    for entry in journal:
        match entry:
            case {"did": "arrived", "at": place}:
                lines.append(f"went {place}")
            case {"did": "purifying", "room": room}:
                lines.append(f"purifying {room}")
            case {"did": "activity_began", "activity": "security" | "interaction" as activity}:
                lines.append(f"{activity} began")
            case {"did": "activity_paused", "activity": activity}:
                lines.append(f"{activity} paused")
            case {"did": "activity_ended", "activity": activity, "cause": "stopped" | "cancelled"}:
                lines.append(f"{activity} stopped")
            case {"did": "submitted", "task": {"taskMethod": "addSchedule"}, "params": params}:
                lines.append(f"schedule {params.get('type')} {params.get('time')}")
            case {"did": "changed", "what": what, "to": to} if what not in UNSCORED_CHANGES:
                lines.append(f"{what}={to if isinstance(to, str) else json.dumps(to)}")
    return lines


def line(result: Result) -> str:
    if result.passed:
        return f"ok      {result.case.utterance}"
    wanted = f"{result.case.did}" + (
        f" and to hear {result.case.says!r}" if result.case.says else ""
    )
    found = f"{result.did}, and heard {result.said!r}" + (
        f" ({result.problem})" if result.problem else ""
    )
    return f"FAILED  {result.case.utterance}\n        expected {wanted}\n        got {found}"


def summary(results: list[Result]) -> Json:
    calls = [call for result in results for call in result.calls]
    latencies = sorted(sum(call["latency_ms"] for call in it.calls) for it in results) or [0]
    moved = [it for it in results if Counter(it.did) - Counter(it.case.did)]
    return {
        "passed": sum(result.passed for result in results),
        "cases": len(results),
        "acted_unasked": len(moved),
        "calls": len(calls),
        "input_tokens": sum(call["input_tokens"] for call in calls),
        "output_tokens": sum(call["output_tokens"] for call in calls),
        "median_latency_ms": median(latencies),
        "longest_latency_ms": latencies[-1],
    }
