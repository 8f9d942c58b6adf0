"""Layouts, stored once however many readings share them."""

import json
from hashlib import sha256

from pat_monitor.monitoring.results import Layout
from pat_monitor.store.database import Database


def layout_id(database: Database, layout: Layout) -> int:
    row = layout._asdict() | {"tags": json.dumps(layout.tags)}
    digest = sha256(f"{layout.dtype} {layout.points} {row['tags']}".encode() + (layout.axis or b"")).digest()
    query = "SELECT id FROM layouts WHERE digest = ?"
    if database.value(query, digest) is None:
        database.insert("layouts", row | {"digest": digest})
    return int(database.value(query, digest))


def read_layout(database: Database, id: int) -> Layout | None:
    for dtype, points, axis, tags in database.execute(
        "SELECT dtype, points, axis, tags FROM layouts WHERE id = ?", id
    ):
        return Layout(dtype, points, axis, tuple(json.loads(tags)))
    return None
