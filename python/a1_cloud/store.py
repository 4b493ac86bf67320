"""Where the records are kept."""

import os
import sqlite3
import threading
import uuid
from dataclasses import dataclass, field
from typing import Protocol

# The key of a robot's own record.
ROBOT = "robot"


@dataclass(frozen=True)
class Item:
    text: str
    # Unique to the write that made it.
    version: str = field(default_factory=lambda: uuid.uuid4().hex)
    expires_at_ms: int | None = None
    due_at_ms: int | None = None
    is_open: bool = False


class Store(Protocol):
    """`get` and `open_keys` must see every `put` that has returned. The others may lag."""

    def get(self, device_id: str, key: str) -> Item | None: ...

    def put(self, device_id: str, key: str, item: Item, replaces: str | None) -> bool:
        """False, with nothing written, unless the stored version is `replaces`."""

    def open_keys(self, device_id: str) -> list[str]: ...

    def due(self, now_ms: int) -> list[tuple[str, str]]:
        """The device id and key of each item that is due."""

    def robots(self) -> list[tuple[str, str]]:
        """The device id and text of each item whose key is `ROBOT`."""


class SqliteStore:
    """One file, which threads and processes on one machine may share."""

    def __init__(self, path: str | os.PathLike[str] = "a1-cloud.sqlite") -> None:
        self._lock = threading.Lock()
        self._db = sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)
        self._db.executescript(f"""
            PRAGMA journal_mode = WAL;
            PRAGMA synchronous = FULL;
            CREATE TABLE IF NOT EXISTS items (
                device_id TEXT, key TEXT, text TEXT, version TEXT,
                expires_at_ms INTEGER, due_at_ms INTEGER, is_open INTEGER,
                PRIMARY KEY (device_id, key));
            CREATE INDEX IF NOT EXISTS open ON items (device_id) WHERE is_open;
            CREATE INDEX IF NOT EXISTS due ON items (due_at_ms) WHERE due_at_ms IS NOT NULL;
            CREATE INDEX IF NOT EXISTS expiry ON items (expires_at_ms);
            CREATE INDEX IF NOT EXISTS fleet ON items (device_id) WHERE key = '{ROBOT}';
        """)

    def get(self, device_id: str, key: str) -> Item | None:
        query = """SELECT text, version, expires_at_ms, due_at_ms, is_open FROM items
                   WHERE device_id = ? AND key = ?"""
        with self._lock:
            row = self._db.execute(query, (device_id, key)).fetchone()
        return None if row is None else Item(row[0], row[1], row[2], row[3], bool(row[4]))

    def put(self, device_id: str, key: str, item: Item, replaces: str | None) -> bool:
        values = {"device_id": device_id, "key": key, "replaces": replaces, **vars(item)}
        insert = """INSERT OR IGNORE INTO items VALUES
                    (:device_id, :key, :text, :version, :expires_at_ms, :due_at_ms, :is_open)"""
        update = """UPDATE items SET text = :text, version = :version, is_open = :is_open,
                    expires_at_ms = :expires_at_ms, due_at_ms = :due_at_ms
                    WHERE device_id = :device_id AND key = :key AND version = :replaces"""
        with self._lock:
            return self._db.execute(insert if replaces is None else update, values).rowcount == 1

    def open_keys(self, device_id: str) -> list[str]:
        query = "SELECT key FROM items WHERE device_id = ? AND is_open"
        with self._lock:
            return [key for (key,) in self._db.execute(query, (device_id,))]

    def due(self, now_ms: int) -> list[tuple[str, str]]:
        query = "SELECT device_id, key FROM items WHERE due_at_ms <= ? ORDER BY due_at_ms"
        with self._lock:
            self._db.execute("DELETE FROM items WHERE expires_at_ms < ?", (now_ms,))
            return self._db.execute(query, (now_ms,)).fetchall()

    def robots(self) -> list[tuple[str, str]]:
        query = f"SELECT device_id, text FROM items INDEXED BY fleet WHERE key = '{ROBOT}'"
        with self._lock:
            return self._db.execute(query).fetchall()
