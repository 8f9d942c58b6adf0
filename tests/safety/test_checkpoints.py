"""Checkpoints beside commits lose nothing, also on an SQLite that has the WAL-reset bug."""

import sqlite3
import tempfile
import threading
from contextlib import closing
from pathlib import Path

import pytest

from pat_monitor.store.database import Database

ROWS = 1000
MEMORY = Path("/dev/shm")  # where a sync is free, so that thousands of checkpoints meet commits


@pytest.mark.parametrize("trial", range(12))  # unguarded, about half of them lose a row
def test_no_committed_row_is_lost_to_a_checkpoint_on_another_thread(trial):
    with tempfile.TemporaryDirectory(dir=MEMORY if MEMORY.is_dir() else None) as folder:
        database = Database(Path(folder) / "a.db", ["CREATE TABLE t (id INTEGER PRIMARY KEY, data BLOB)"])
        database.open()
        done = threading.Event()

        def checkpoint():
            while not done.is_set():
                database.checkpoint()

        thread = threading.Thread(target=checkpoint)
        thread.start()
        try:
            for id in range(ROWS):
                database.execute("INSERT INTO t VALUES (?, ?)", id, b"x" * 3000)  # a page each
                done.wait(2e-4)  # lets a checkpoint finish, after which a commit starts the log afresh
        finally:
            done.set()
            thread.join()
            database.close()
        with closing(sqlite3.connect(database.path)) as reader:
            assert reader.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            assert reader.execute("SELECT count(*) FROM t").fetchone() == (ROWS,)
