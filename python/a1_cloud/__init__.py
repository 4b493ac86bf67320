"""The cloud's side of the A1 bridge."""

from .admission import Catalog, Refused, check
from .cloud import Cloud
from .delivery import Gone, Post
from .fleet import Fleet
from .records import Busy
from .store import Item, SqliteStore, Store
from .types import (
    Answer,
    Callbacks,
    Cancel,
    Coverage,
    Decision,
    FleetView,
    Goal,
    Json,
    Member,
    Plan,
    Planner,
    Recording,
    Replan,
    Resume,
    Robot,
    Rotation,
)

__all__ = [
    "Answer",
    "Busy",
    "Callbacks",
    "Cancel",
    "Catalog",
    "Cloud",
    "Coverage",
    "Decision",
    "Fleet",
    "FleetView",
    "Goal",
    "Gone",
    "Item",
    "Json",
    "Member",
    "Plan",
    "Planner",
    "Post",
    "Recording",
    "Refused",
    "Replan",
    "Resume",
    "Robot",
    "Rotation",
    "SqliteStore",
    "Store",
    "check",
]
