"""A span of results, thinned to what a screen can show. Every point that is kept is a real reading."""

import json
from binascii import a2b_hex
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np

from pat_monitor.chemometrics.arrays import Floats, Ints
from pat_monitor.chemometrics.calibration import Calibration
from pat_monitor.chemometrics.status import OUTLIER, UNUSABLE
from pat_monitor.store.codec import results_among
from pat_monitor.store.readings import Readings

MOST_READ = 100_000  # results; a longer span is sampled by index seeks
SERIES = ("value", "frozen", "half_width", "q", "t2", "q_limit", "t2_limit")
_CHARTED = ("q", "t2")
_SILENT_PERIODS = 3
_SEEKS_A_SLOT = 3
_PARTS = 16  # of a span, read one at a time to bound the memory
# SQLite joins the rows without Python's lock. Fetched singly, each would contend with the readings for it.
_JOINED = (
    "SELECT group_concat(time_us), group_concat(calibration), group_concat(status),"
    " group_concat(length(numbers) / 8), group_concat(hex(numbers), '')"
)
_TABLES = ("results", "recent")
_SPAN = "stream = ?1 AND time_us BETWEEN ?2 AND ?3"
_WHOSE = "CASE WHEN ?4 IS NULL THEN NOT shadow ELSE calibration = ?4 END"

_Key = tuple[int, int, int, int | None]  # the parameters of `_SPAN` and `_WHOSE`
_Joined = Sequence[str | None]
_Part = tuple[Ints, Ints, Floats]  # times, statuses, and a column for each of the `SERIES`


@dataclass(frozen=True, kw_only=True)
class Hole:
    """A time without results. Those that fall in one slot are joined."""

    after_us: int
    before_us: int
    reason: str


@dataclass(frozen=True, kw_only=True)
class Trend:
    """The results that were kept of a span, in time order."""

    times_us: Ints
    status: Ints
    series: dict[str, Floats]  # by the names in `SERIES`; NaN where there is no number
    holes: list[Hole]
    complete: bool  # whether every reading was looked at, so that no excursion is hidden


def trend(
    readings: Readings,
    stream: str,
    span: tuple[int, int],
    *,
    name: str | None,
    only: str | None,
    load: Callable[[str], Calibration],
    slots: int,
) -> Trend:
    """The published results of the property `name`, or those of the calibration `only`, live or in shadow.

    The span is cut into equal `slots`. Each keeps its extremes, an outlier, an unusable reading and the
    edges of its longest silence. `load` gives a calibration by its id.
    """
    key = readings.find(stream), *span, readings.find(only) if only else None
    beyond = f"SELECT 1 FROM results WHERE {_SPAN} LIMIT 1 OFFSET {MOST_READ}"
    complete = not readings.results.value(beyond, *key[:3])
    parts = _every_row(readings, key) if complete else _sampled_rows(readings, key, slots * _SEEKS_A_SLOT)

    @cache
    def calibration_of(number: int) -> Calibration | None:
        id = readings.results.value("SELECT name FROM names WHERE id = ?", number)
        return load(id) if id else None

    blocks = [_unpack(joined, calibration_of, name) for joined in parts]
    times_us, status, table = (np.concatenate(column) for column in zip(*blocks, strict=True))
    del blocks
    order = np.argsort(times_us, kind="stable")
    times_us, status, table = times_us[order], status[order], table[order]
    slot_us = (span[1] - span[0]) // slots + 1
    slot = (times_us - span[0]) // slot_us
    silences = _silences(times_us, slot)
    kept = np.arange(len(times_us))
    if len(kept) > slots * _SEEKS_A_SLOT:
        kept = np.unique(np.r_[0, kept[-1], silences, silences + 1, _notable(slot, status, table)])
    silent = zip(times_us[silences].tolist(), times_us[silences + 1].tolist(), strict=True)
    return Trend(
        times_us=times_us[kept],
        status=status[kept],
        series=dict(zip(SERIES, np.ascontiguousarray(table[kept].T), strict=True)),
        holes=_with_recorded(readings, stream, span, slot_us, silent),
        complete=complete,
    )


def _spread(readings: Readings, key: _Key, count: int) -> list[int]:
    """Evenly spaced times, from the span's first settled result to its last."""
    ends = f"SELECT (SELECT min(time_us) FROM results WHERE {_SPAN}), max(time_us) FROM results WHERE {_SPAN}"
    first_us, last_us = readings.results.execute(ends, *key[:3])[0]
    if first_us is None:
        return []
    return [first_us + (last_us - first_us) * step // (count - 1) for step in range(count)]


def _every_row(readings: Readings, key: _Key) -> Iterator[_Joined]:
    stream, first_us, last_us, only = key
    query = " UNION ALL ".join(f"{_JOINED} FROM {table} WHERE {_SPAN} AND {_WHOSE}" for table in _TABLES)
    for start_us, end_us in pairwise([first_us, *_spread(readings, key, _PARTS), last_us + 1]):
        yield from readings.results.execute(query, stream, start_us, end_us - 1, only)


def _sampled_rows(readings: Readings, key: _Key, count: int) -> list[_Joined]:
    """The first reading at or after each of `count` evenly spaced times."""
    return readings.results.execute(
        f"{_JOINED} FROM results WHERE stream = ?1 AND {_WHOSE} AND time_us IN ("
        " SELECT (SELECT min(time_us) FROM results WHERE stream = ?1 AND time_us >= value) FROM json_each(?5)"
        ")",
        *(*key, json.dumps(_spread(readings, key, count))),
    )


def _unpack(joined: _Joined, calibration_of: Callable[[int], Calibration | None], name: str | None) -> _Part:
    """The rows whose calibration gives what is asked for, or that have none."""
    times_us, calibrations, status, lengths = (np.fromstring(c or "", np.int64, sep=",") for c in joined[:4])
    numbers, starts = np.frombuffer(a2b_hex(joined[4] or ""), "<f8"), np.cumsum(lengths) - lengths
    table, wanted = np.full((len(starts), len(SERIES)), np.nan), np.ones(len(starts), bool)
    series = dict(zip(SERIES, table.T, strict=True))
    for number in np.unique(calibrations).tolist():
        if (calibration := calibration_of(number)) is None:
            continue
        rows, names = np.flatnonzero(calibrations == number), [known.name for known in calibration.properties]
        results = results_among(
            numbers, starts[rows], lengths[rows], times_us[rows], status[rows], len(names)
        )
        for diagnostic in _CHARTED:
            limit = calibration.limits.get(diagnostic)
            series[diagnostic][rows] = results.diagnostics[diagnostic]
            series[f"{diagnostic}_limit"][rows] = limit.alarm if limit else np.nan
        if name in names:
            for quantity in ("value", "frozen", "half_width"):
                series[quantity][rows] = getattr(results, quantity)[:, names.index(name)]
        wanted[rows] = name is None or name in names
    return times_us[wanted], status[wanted], table[wanted]


def _highest(slots: Ints, scores: Floats) -> Ints:
    """The row with the highest score in each slot that has one. `slots` never fall."""
    if not len(slots):
        return slots
    starts = np.flatnonzero(np.r_[True, np.diff(slots) > 0])
    best = np.repeat(np.fmax.reduceat(scores, starts), np.diff(np.r_[starts, len(slots)]))
    rows = np.flatnonzero(scores == best)
    return rows[np.unique(slots[rows], return_index=True)[1]]


def _notable(slots: Ints, status: Ints, table: Floats) -> Ints:
    series = dict(zip(SERIES, table.T, strict=True))
    scores = [series["value"], -series["value"]]
    scores += [series[name] / np.nan_to_num(series[f"{name}_limit"], nan=1.0) for name in _CHARTED]
    scores += [np.where(status & bits, 1.0, np.nan) for bits in (OUTLIER, UNUSABLE)]
    return np.concatenate([_highest(slots, score) for score in scores])


def _silences(times_us: Ints, slots: Ints) -> Ints:
    """The row before each slot's longest silence."""
    waits = np.diff(times_us).astype(np.float64)
    if not len(waits):
        return np.empty(0, np.int64)
    return _highest(slots[:-1], np.where(waits > _SILENT_PERIODS * np.median(waits), waits, np.nan))


def _with_recorded(
    readings: Readings, stream: str, span: tuple[int, int], slot_us: int, silent: Iterable[tuple[int, int]]
) -> list[Hole]:
    """The gaps on record, which may be as short as one reading, and the silences that they don't cover."""
    rows = readings.results.execute(
        "SELECT min(after_us), max(before_us), group_concat(DISTINCT reason) FROM gaps"
        " WHERE stream = ?1 AND before_us > ?2 AND after_us < ?3 GROUP BY (after_us - ?2) / ?4",
        *(stream, *span, slot_us),
    )
    recorded = [Hole(after_us=after, before_us=before, reason=reason) for after, before, reason in rows]
    edges = {(hole.after_us, hole.before_us) for hole in recorded}
    others = [Hole(after_us=a, before_us=b, reason="no readings") for a, b in silent if (a, b) not in edges]
    return sorted([*recorded, *others], key=lambda hole: hole.after_us)
