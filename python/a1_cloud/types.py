"""What the user's code is given, and what it may answer."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

type Json = dict[str, Any]
# A `device_task_requests` message, a list of steps, or the JSON text of either.
Plan = Mapping[str, Any] | Sequence[Mapping[str, Any]] | str
type GoalState = Literal[
    "candidate",
    "rejected",
    "active",
    "waiting_event",
    "waiting_user",
    "replanning",
    "completed",
    "cancelled",
    "failed",
]
type Mode = Literal["full", "non_motion", "shadow"]
type Standing = Literal["unset", "current", "behind", "refused", "ahead", "unsupported"]


@dataclass(frozen=True)
class Decision:
    """Either an event with `requires_cloud_decision`, or the name of a signal."""

    event: Json | None = None
    signal: str | None = None


@dataclass(frozen=True)
class Goal:
    """One workflow, and whether it did what the user wanted."""

    device_id: str
    workflow_id: str
    utterance: str | None
    state: GoalState
    paused: bool
    steps: list[Json]
    step_results: Json
    effects: list[Json]
    lacks_evidence: bool
    decision: Decision | None
    gave_up_on: Json | None
    replans_used: int
    replan_budget: int
    planner_calls: int
    end: Json | None
    rejection: Json | None
    events: int
    missing_events: int
    lost: bool


@dataclass(frozen=True)
class Robot:
    """What a robot last said of itself."""

    device_id: str
    connected: bool
    hello: Json | None
    context: Json | None
    rooms: list[Json] | None
    signals: list[Json]


@dataclass(frozen=True)
class Member:
    """One robot of the fleet, and where it stands with its configuration."""

    device_id: str
    connected: bool
    standing: Standing
    config_version: int
    desired_version: int | None
    # `reason_code` and `detail`, if it refused the desired version or has put it off.
    cause: Json | None
    # `bridge`, `agent`, `catalog_hash` and `mode`.
    versions: Json | None


@dataclass(frozen=True)
class Coverage:
    """How often a capability completed, and how often with `physical` evidence."""

    completions: int
    physical: int
    share: float


@dataclass(frozen=True)
class FleetView:
    robots: list[Member]
    next_version: int
    standings: dict[Standing, int]
    # For `config`, `catalog_hash`, `bridge`, `agent` and `mode`: how many robots have each value.
    versions: dict[str, dict[str, int]]
    reconnects: int
    rejections: dict[str, int]
    failures: dict[str, int]
    coverage: dict[str, Coverage]


@dataclass(frozen=True)
class Rotation:
    state: Literal["not_asked", "requested", "delivered", "done", "refused"]
    reason_code: str | None = None


@dataclass(frozen=True)
class Recording:
    name: str
    text: str
    # The names of all that the robot keeps, oldest first.
    saved: list[str]


@dataclass(frozen=True)
class Replan:
    """Retire the steps that have not completed, and run these."""

    plan: Plan


@dataclass(frozen=True)
class Cancel:
    compensate: bool = False


@dataclass(frozen=True)
class Resume:
    """Go on after `INTERRUPTED`."""


# Takes a question, and gives an answer or its JSON text.
type Planner = Callable[[Json], Json | str]
Answer = Replan | Cancel | Resume | None


class _Namespace(Protocol):
    __dict__: dict[str, Any]


@dataclass(frozen=True)
class Callbacks:
    """Each is called again if it raises or its handler dies. Only one answer counts."""

    on_decision: Callable[[Goal, Decision], Answer] | None = None
    # The goal is None for a step that runs during a spoken turn.
    on_cloud_step: Callable[[Goal | None, Json], Json | None] | None = None
    on_finished: Callable[[Goal], None] | None = None
    planner: Planner | None = None
    # Is told how each of the planner's replies came about.
    on_turn: Callable[[Json], None] | None = None

    @classmethod
    def of(cls, module: _Namespace) -> Callbacks:
        """The functions of these names that a module has."""
        return cls(**{name: vars(module).get(name) for name in cls.__dataclass_fields__})
