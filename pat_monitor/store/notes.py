"""Small facts that outlive a restart, by topic and name. Names are JSON too, so that any file's fits."""

import json
from typing import Any

from pat_monitor.store.database import Database


class Notes:
    def __init__(self, records: Database) -> None:
        self._records = records

    def get(self, topic: str, name: str) -> Any:
        text = self._records.value(
            "SELECT json FROM notes WHERE topic = ? AND name = ?", topic, json.dumps(name)
        )
        return None if text is None else json.loads(text)

    def all(self, topic: str) -> dict[str, Any]:
        rows = self._records.execute("SELECT name, json FROM notes WHERE topic = ?", topic)
        return {json.loads(name): json.loads(text) for name, text in rows}

    def put(self, topic: str, name: str, value: object) -> None:
        """Keep a value, or forget it with None."""
        if value is None:
            self._records.execute("DELETE FROM notes WHERE topic = ? AND name = ?", topic, json.dumps(name))
        else:
            self._records.execute(
                "REPLACE INTO notes VALUES (?, ?, ?)", topic, json.dumps(name), json.dumps(value)
            )
