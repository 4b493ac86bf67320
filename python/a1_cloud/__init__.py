"""The cloud's side of the A1 bridge."""

from .admission import Catalog, Refused, check
from .cloud import Cloud
from .delivery import Gone, Post
from .records import Busy
from .store import Item, SqliteStore, Store
from .types import (
    Answer,
    Callbacks,
    Cancel,
    Decision,
    Goal,
    Json,
    Plan,
    Planner,
    Replan,
    Resume,
    Robot,
)

__all__ = [
    "Answer",
    "Busy",
    "Callbacks",
    "Cancel",
    "Catalog",
    "Cloud",
    "Decision",
    "Goal",
    "Gone",
    "Item",
    "Json",
    "Plan",
    "Planner",
    "Post",
    "Refused",
    "Replan",
    "Resume",
    "Robot",
    "SqliteStore",
    "Store",
    "check",
]
