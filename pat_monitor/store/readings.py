"""Readings, their results, and the gaps between them."""

import sqlite3
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import asdict
from itertools import groupby, repeat
from typing import Any, NamedTuple, TypeVar

from pat_monitor.acquisition.events import Gap
from pat_monitor.monitoring.results import Inputs, Layout, Taken
from pat_monitor.store.database import Database, StoreError
from pat_monitor.store.layouts import layout_id, read_layout

EARLIEST_US, LATEST_US = -(2**62), 2**62
_FEW_STREAMS = 3  # so few that their pages are written directly
_APPENDED = (
    "(stream, time_us, batch, layout, start, calibration, shadow, status, numbers, block)"
    " VALUES (?,?,?,?,?,?,?,?,?,?)"
)
K = TypeVar("K")


class Row(NamedTuple):
    """One stored result."""

    time_us: int
    calibration: str  # "" where none applied
    shadow: int
    status: int
    batch: str | None
    numbers: bytes
    layout: int
    block: int
    start: int


def _looked_up(keys: Sequence[K], known: Mapping[K, int], find: Callable[[K], int]) -> list[int]:
    try:
        return list(map(known.__getitem__, keys))
    except KeyError:
        return [known.get(key) or find(key) for key in keys]


class Readings:
    """Spectra are committed before the results that point to them, so a crash leaves no loose pointer."""

    def __init__(self, results: Database, spectra: Database) -> None:
        self.results, self.spectra = results, spectra
        self.forget_caches()

    def forget_caches(self) -> None:
        self._ids: dict[str, int] = {}
        self.layouts_in_use: dict[Layout, int] = {}
        self.last_block: int | None = None

    def append(self, taken: Taken, now_us: int) -> None:
        if self.last_block is None:
            self.last_block = self.spectra.value("SELECT max(id) FROM blocks") or 0
        block = self.last_block = max(now_us, self.last_block + 1)
        names, times_us, _, _, _, _, batches, *_ = zip(*taken.readings, strict=True)
        streams = _looked_up(names, self._ids, self._id)
        layouts = _looked_up(taken.layouts, self.layouts_in_use, self._layout)
        # Column by column, so that no line of Python runs for each reading.
        of_readings: list[Sequence[Any]] = [streams, times_us, batches, layouts, taken.starts]
        rows: list[tuple[object, ...]] = []
        for indexes, calibrations, shadows, statuses, numbers in taken.scored:
            whole = indexes == list(range(len(names)))
            own = of_readings if whole else [[column[i] for i in indexes] for column in of_readings]
            packed = numbers.astype("<f8", copy=False).view(f"V{8 * numbers.shape[1]}").ravel().tolist()
            ids = _looked_up(calibrations, self._ids, self._id)
            rows += zip(*own, ids, map(int, shadows), statuses, packed, repeat(block))
        table = "recent" if len(set(streams)) > _FEW_STREAMS else "results"
        # The results' lock is taken first, so that a refused attempt leaves no spectra behind.
        with self.results.transaction():
            self.spectra.execute("INSERT INTO blocks VALUES (?, ?, ?)", block, max(times_us), taken.data)
            self.results.execute_many(f"INSERT OR IGNORE INTO {table} {_APPENDED}", rows)

    def settle(self) -> None:
        """Move recent results to their streams' pages."""
        if self.results.value("SELECT 1 FROM recent LIMIT 1"):
            with self.results.transaction():
                self.results.execute(
                    "INSERT OR IGNORE INTO results SELECT * FROM recent ORDER BY stream, time_us"
                )
                self.results.execute("DELETE FROM recent")

    def add_gaps(self, gaps: Sequence[Gap]) -> None:
        with self.results.transaction():
            for gap in gaps:
                self.results.insert("gaps", asdict(gap), "REPLACE")

    def _id(self, name: str) -> int:
        if not self.find(name):
            self.results.execute("INSERT INTO names (name) VALUES (?)", name)
        return self.find(name)

    def find(self, name: str) -> int:
        """The number that stands for a stream's name or a calibration's id; 0 if it was never stored."""
        if name not in self._ids and (id := self.results.value("SELECT id FROM names WHERE name = ?", name)):
            self._ids[name] = id
        return self._ids.get(name, 0)

    def _layout(self, layout: Layout) -> int:
        id = self.layouts_in_use[layout] = layout_id(self.spectra, layout)
        return id

    def rows(self, stream: str, first_us: int, last_us: int, limit: int = -1) -> list[Row]:
        """Results from `first_us` to `last_us`, both included, in time order."""
        found = self.results.execute(
            f"SELECT time_us, (SELECT name FROM names WHERE id = calibration), {', '.join(Row._fields[2:])}"
            " FROM all_results WHERE stream = ? AND time_us BETWEEN ? AND ? ORDER BY time_us LIMIT ?",
            *(self.find(stream), first_us, last_us, limit),
        )
        return list(map(tuple.__new__, repeat(Row), found))

    def pages(
        self, stream: str, first_us: int = EARLIEST_US, last_us: int = LATEST_US, size: int = 4096
    ) -> Iterator[list[Row]]:
        """The same, a page at a time, so that a slow reader never holds the database open."""
        while page := self.rows(stream, first_us, last_us, size):
            end_us = page[-1].time_us
            yield [row for row in page if row.time_us < end_us] + self.rows(stream, end_us, end_us)
            first_us = end_us + 1

    def times(self, stream: str, beside_us: int, count: int) -> list[int]:
        """Times of up to `count` readings after a time or, for a negative count, before it; nearest first."""
        side, order = (">", "ASC") if count > 0 else ("<", "DESC")
        part = f"WHERE stream = ?1 AND time_us {side} ?2"
        found = self.results.execute(
            f"SELECT time_us FROM results {part} UNION SELECT time_us FROM recent {part}"
            f" ORDER BY time_us {order} LIMIT ?3",
            *(self.find(stream), beside_us, abs(count)),
        )
        return [time_us for (time_us,) in found]

    def inputs(self, rows: Sequence[Row]) -> list[Inputs | None]:
        """The reading behind each result; None where retention has removed it."""
        layouts = {id: read_layout(self.spectra, id) for id in {row.layout for row in rows}}
        sizes = {id: layout.size for id, layout in layouts.items() if layout}
        small = self._small_blocks({row.block for row in rows}, 2 * max(sizes.values(), default=0))
        found: list[Inputs | None] = []
        for block, members in groupby(rows, lambda row: row.block):
            spans = [(layouts[row.layout], row.start, sizes.get(row.layout, 0)) for row in members]
            if block in small:
                found += [
                    layout and Inputs(layout, small[block][at : at + size]) for layout, at, size in spans
                ]
                continue
            try:
                with self.spectra.connection.blobopen("blocks", "data", block, readonly=True) as blob:
                    for layout, start, size in spans:
                        blob.seek(min(start, len(blob)))
                        found.append(layout and Inputs(layout, blob.read(size)))
            except sqlite3.Error as error:
                if "no such rowid" not in str(error):
                    raise StoreError(self.spectra, error) from error
                found += [None] * len(spans)
        return found

    def _small_blocks(self, ids: Collection[int], most_bytes: int) -> dict[int, bytes]:
        """A slow stream has a block for each reading, and one query for them all beats opening each."""
        query = (
            "SELECT id, data FROM blocks WHERE id IN (SELECT value FROM json_each(?)) AND length(data) <= ?"
        )
        return dict(self.spectra.execute(query, str(list(ids)), most_bytes)) if len(ids) > 1 else {}

    def runs(self, stream: str, first_us: int, last_us: int) -> Iterator[tuple[Layout, list[Row], bytes]]:
        """The readings still stored, in runs of one layout: a row for each, and their bytes."""
        for page in self.pages(stream, first_us, last_us):
            by_time = {row.time_us: row for row in page} | {
                row.time_us: row for row in page if not row.shadow
            }
            rows = list(by_time.values())
            kept = [(row, inputs) for row, inputs in zip(rows, self.inputs(rows), strict=True) if inputs]
            for _, members in groupby(kept, lambda pair: pair[0].layout):
                run = list(members)
                yield run[0][1].layout, [row for row, _ in run], b"".join([inputs.data for _, inputs in run])

    def calibrations(
        self, stream: str, first_us: int, last_us: int, *, shadow: bool
    ) -> tuple[list[str], int]:
        """The ids that scored a period, in order of first use, and the time of the last result."""
        found = self.results.execute(
            "SELECT (SELECT name FROM names WHERE id = calibration), max(time_us) FROM all_results"
            " WHERE stream = ? AND time_us BETWEEN ? AND ? AND shadow = ?"
            " GROUP BY calibration ORDER BY min(time_us)",
            *(self.find(stream), first_us, last_us, shadow),
        )
        return [id for id, _ in found if id], max((time_us for _, time_us in found), default=EARLIEST_US)

    def in_gap(self, stream: str, time_us: int, reason: str) -> bool:
        """Whether a time is in a gap of up to a day that has this reason."""
        query = "SELECT 1 FROM gaps WHERE stream = ?1 AND after_us BETWEEN ?2 - 86400000000 AND ?2"
        return bool(
            self.results.value(f"{query} AND before_us >= ?2 AND reason = ?3", stream, time_us, reason)
        )

    def gaps(self, stream: str, first_us: int = EARLIEST_US, last_us: int = LATEST_US) -> list[Gap]:
        found = self.results.execute(
            "SELECT after_us, before_us, missing, reason FROM gaps"
            " WHERE stream = ? AND before_us >= ? AND after_us <= ? ORDER BY after_us",
            *(stream, first_us, last_us),
        )
        return [Gap(stream=stream, after_us=a, before_us=b, missing=n, reason=why) for a, b, n, why in found]
