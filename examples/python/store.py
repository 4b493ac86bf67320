"""What the cloud must not forget. On Lambda, put these four methods on a shared database."""

import json
import sqlite3
from typing import Any

Message = dict[str, Any]

SCHEMA = """
CREATE TABLE IF NOT EXISTS events (device, fingerprint, body, PRIMARY KEY (device, fingerprint));
CREATE TABLE IF NOT EXISTS commands (device, request, body, receipt, PRIMARY KEY (device, request));
"""


class Store:
    def __init__(self, path: str) -> None:
        self.db = sqlite3.connect(path)
        self.db.executescript(SCHEMA)

    def queue(self, device_id: str, commands: list[Message]) -> None:
        rows = [(device_id, command["request_id"], json.dumps(command)) for command in commands]
        with self.db:
            self.db.executemany("INSERT INTO commands VALUES (?, ?, ?, NULL)", rows)

    def unanswered(self, device_id: str) -> list[Message]:
        query = "SELECT body FROM commands WHERE device = ? AND receipt IS NULL ORDER BY rowid"
        return [json.loads(body) for (body,) in self.db.execute(query, (device_id,))]

    def answer(self, device_id: str, receipt: Message) -> None:
        query = (
            "UPDATE commands SET receipt = coalesce(receipt, ?) WHERE device = ? AND request = ?"
        )
        with self.db:
            self.db.execute(query, (json.dumps(receipt), device_id, receipt.get("request_id")))

    def record(self, device_id: str, event: Message, commands: list[Message]) -> bool:
        """Stores an event and the commands that answer it, or neither. False for a repeat."""
        row = (device_id, event["event_fingerprint"], json.dumps(event))
        with self.db:
            is_new = self.db.execute("INSERT OR IGNORE INTO events VALUES (?, ?, ?)", row).rowcount
            if is_new:
                self.queue(device_id, commands)
        return bool(is_new)
