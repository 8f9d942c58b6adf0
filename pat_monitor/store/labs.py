"""Lab values, their pairs with readings, and what became of each."""

import json
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from itertools import groupby
from typing import Any

from pat_monitor.lab.correction import Key
from pat_monitor.lab.versions import Version, restated
from pat_monitor.monitoring.results import Inputs
from pat_monitor.store.database import Database
from pat_monitor.store.layouts import layout_id, read_layout

OF_KEY = "stream = ? AND calibration = ? AND property = ?"


@dataclass(frozen=True, kw_only=True)
class StoredPair:
    """A sample's reading under one calibration. One that is held back has no numbers or inputs."""

    sampled_us: int
    reading_us: int
    held: str | None = None
    moving: tuple[bool, ...] = ()
    numbers: bytes | None = None  # what was published, averaged over the window
    inputs: Inputs | None = None


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """What one correction made of one lab value."""

    sampled_us: int
    reading_us: int
    value: float | None
    held: str | None = None  # why it was not learned from
    valid: bool = False  # whether it counts in validation
    weight: float | None = None  # how far it was believed
    frozen: float | None = None
    frozen_half_width: float | None = None
    corrected: float | None = None  # as published
    corrected_half_width: float | None = None
    proposed: float | None = None  # from the pairs before it, whether or not that was published
    proposed_half_width: float | None = None


_VERSION = [field.name for field in fields(Version) if field.name != "doubt"]
_OUTCOME = [field.name for field in fields(Outcome)]


def _version_row(version: Version) -> dict[str, object]:
    """The column `text` holds what the lab gave in place of a number or, beside a number, the doubt."""
    row = {name: getattr(version, name) for name in _VERSION}
    return row if version.value is None else row | {"text": version.doubt}


def _version(row: Sequence[Any]) -> Version:
    version = Version(**dict(zip(_VERSION, row, strict=True)))
    return version if version.value is None else replace(version, text="", doubt=version.text)


class Labs:
    def __init__(self, records: Database) -> None:
        self._records = records

    def versions(self, stream: str, name: str, first_us: int, last_us: int) -> dict[int, list[Version]]:
        """By sampling time, rising."""
        rows = self._records.execute(
            f"SELECT sampled_us, {', '.join(_VERSION)} FROM lab_versions"
            " WHERE stream = ? AND property = ? AND sampled_us BETWEEN ? AND ? ORDER BY sampled_us",
            *(stream, name, first_us, last_us),
        )
        return {
            sampled_us: [_version(row[1:]) for row in group]
            for sampled_us, group in groupby(rows, lambda row: row[0])
        }

    def versions_of(self, stream: str, name: str, sampled_us: int) -> list[Version]:
        """Those of one sample; none if it has no value for this property."""
        return self.versions(stream, name, sampled_us, sampled_us).get(sampled_us, [])

    def last_times(self, stream: str, name: str, through_us: int, count: int) -> tuple[list[int], list[int]]:
        """When the last few samples were drawn, rising, and when each was first reported."""
        rows = self._records.execute(
            "SELECT sampled_us, min(first_us) FROM lab_versions WHERE stream = ? AND property = ?"
            " AND sampled_us <= ? GROUP BY sampled_us ORDER BY sampled_us DESC LIMIT ?",
            *(stream, name, through_us, count),
        )[::-1]
        return [row[0] for row in rows], [row[1] for row in rows]

    def properties(self, stream: str) -> list[str]:
        rows = self._records.execute("SELECT DISTINCT property FROM lab_versions WHERE stream = ?", stream)
        return [name for (name,) in rows]

    def calibrations(self, stream: str, name: str) -> list[str]:
        """The ids of those that have had a correction for a property."""
        query = "SELECT calibration FROM tracks WHERE stream = ? AND property = ?"
        return [id for (id,) in self._records.execute(query, stream, name)]

    def state(
        self, stream: str, name: str, sampled_us: int, new: Version
    ) -> tuple[list[Version], list[Version]]:
        """Record a statement, merged with one it repeats. Returns the sample's versions before and after."""
        before = self.versions_of(stream, name, sampled_us)
        same = restated(new, before)
        if same is None:
            sample = {"stream": stream, "property": name, "sampled_us": sampled_us}
            self._records.insert("lab_versions", _version_row(new) | sample | {"serial": None})
            self._records.insert("samples", {"stream": stream, "sampled_us": sampled_us}, "INSERT OR IGNORE")
            return before, [*before, replace(new, serial=self.last_serial())]
        if new.doubt:  # its reported time is in doubt too
            return before, before
        merged = replace(
            same, first_us=min(same.first_us, new.first_us), last_us=max(same.last_us, new.last_us)
        )
        if merged != same:
            update = "UPDATE lab_versions SET first_us = ?, last_us = ? WHERE serial = ?"
            self._records.execute(update, merged.first_us, merged.last_us, same.serial)
        return before, [merged if v is same else v for v in before]

    def last_serial(self) -> int:
        return self._records.value("SELECT max(serial) FROM lab_versions") or 0

    def earliest_since(self, key: Key, serial: int) -> int | None:
        """The first sampling time among the versions stored after `serial`."""
        query = "SELECT min(sampled_us) FROM lab_versions WHERE serial > ? AND +stream = ? AND +property = ?"
        return self._records.value(query, serial, key.stream, key.property)  # type: ignore[no-any-return]

    def unsettled(self, stream: str) -> list[int]:
        """Sampling times whose pairs may still change, rising."""
        query = "SELECT sampled_us FROM samples INDEXED BY unsettled_samples WHERE stream = ? AND NOT settled"
        return sorted(time_us for (time_us,) in self._records.execute(query, stream))

    def unsettle(self, stream: str, times_us: Collection[int]) -> None:
        """Readings with these times came late, so the samples around them must be paired again."""
        late_us = sorted(times_us)
        spans = self._records.execute(
            "SELECT sampled_us, first_us, last_us FROM samples WHERE stream = ? AND settled"
            " AND sampled_us > ? AND first_us <= ? AND last_us >= ?",
            *(stream, late_us[0] - 30 * 86_400_000_000, late_us[-1], late_us[0]),
        )
        self._records.execute_many(
            "UPDATE samples SET settled = 0 WHERE stream = ? AND sampled_us = ?",
            [
                (stream, at)
                for at, first, last in spans
                if bisect_left(late_us, first) < bisect_right(late_us, last)
            ],
        )

    def mark(
        self, stream: str, sampled_us: int, settled: bool, span: tuple[int, int], problem: str | None
    ) -> None:
        self._records.execute(
            "UPDATE samples SET settled = ?, first_us = ?, last_us = ?, problem = ?"
            " WHERE stream = ? AND sampled_us = ?",
            *(settled, *span, problem, stream, sampled_us),
        )

    def problems(self, stream: str, first_us: int, last_us: int) -> dict[int, str | None]:
        """For each sample that has been compared with the readings: why no calibration paired it."""
        query = (
            "SELECT sampled_us, problem FROM samples"
            " WHERE stream = ? AND sampled_us BETWEEN ? AND ? AND first_us IS NOT NULL"
        )
        return dict(self._records.execute(query, stream, first_us, last_us))

    def set_pairs(self, stream: str, sampled_us: int, pairs: Mapping[str, StoredPair]) -> bool:
        """Keep a sample's pairs, by calibration. Says whether they would teach otherwise than before."""
        rows = {
            (stream, id, sampled_us, pair.reading_us, pair.held, json.dumps(pair.moving), pair.numbers)
            + (
                (layout_id(self._records, pair.inputs.layout), pair.inputs.data)
                if pair.inputs
                else (None, None)
            )
            for id, pair in pairs.items()
        }
        where = "WHERE stream = ? AND sampled_us = ?"
        before = set(self._records.execute(f"SELECT * FROM pairs {where}", stream, sampled_us))
        if before == rows:
            return False
        self._records.execute(f"DELETE FROM pairs {where}", stream, sampled_us)
        self._records.execute_many("INSERT INTO pairs VALUES (?,?,?,?,?,?,?,?,?)", rows)
        return {row[:5] + row[6:] for row in before} != {
            row[:5] + row[6:] for row in rows
        }  # all but `moving`

    def moving(self, key: Key, first_us: int, last_us: int) -> dict[int, list[bool]]:
        """By sampling time: for each of the calibration's properties, whether the process was moving."""
        query = "SELECT sampled_us, moving FROM pairs WHERE stream = ? AND calibration = ?"
        rows = self._records.execute(f"{query} AND sampled_us BETWEEN ? AND ?", *key[:2], first_us, last_us)
        return {sampled_us: json.loads(flags) for sampled_us, flags in rows}

    def pairs(
        self, stream: str, calibration: str | None, first_us: int, last_us: int
    ) -> Iterator[StoredPair]:
        """In sampling order. With no calibration: one for each sample that any calibration paired."""
        which = "calibration = ?4" if calibration else "?4 IS NULL AND held IS NULL GROUP BY sampled_us"
        query = (
            "SELECT sampled_us, reading_us, held, moving, numbers, layout, data FROM pairs"
            f" WHERE stream = ?1 AND sampled_us BETWEEN ?2 AND ?3 AND {which} ORDER BY sampled_us LIMIT 256"
        )
        while rows := self._records.execute(query, stream, first_us, last_us, calibration):
            layouts = {id: read_layout(self._records, id) for id in {row[5] for row in rows} if id}
            for sampled_us, reading_us, held, moving, numbers, id, data in rows:
                layout = layouts.get(id)
                yield StoredPair(
                    sampled_us=sampled_us,
                    reading_us=reading_us,
                    held=held,
                    moving=tuple(json.loads(moving)),
                    numbers=numbers,
                    inputs=layout and Inputs(layout, data),
                )
            if len(rows) < 256:
                return
            first_us = rows[-1][0] + 1

    def set_outcomes(self, key: Key, first_us: int, last_us: int, outcomes: list[Outcome]) -> None:
        """Replace the outcomes of a span of sampling times."""
        self._records.execute(
            f"DELETE FROM outcomes WHERE {OF_KEY} AND sampled_us BETWEEN ? AND ?", *key, first_us, last_us
        )
        for outcome in outcomes:
            self._records.insert("outcomes", key._asdict() | vars(outcome))

    def outcomes(self, key: Key, first_us: int, last_us: int) -> list[Outcome]:
        query = f"SELECT {', '.join(_OUTCOME)} FROM outcomes WHERE {OF_KEY} AND sampled_us BETWEEN ? AND ?"
        rows = self._records.execute(f"{query} ORDER BY sampled_us", *key, first_us, last_us)
        return [Outcome(**dict(zip(_OUTCOME, row, strict=True))) for row in rows]

    def comparisons(self, key: Key, first_us: int, count: int) -> list[tuple[float | None, ...]]:
        """Of the last valid outcomes, rising: the lab value, then each prediction with its half-width."""
        query = (
            f"SELECT value, {', '.join(_OUTCOME[-6:])} FROM outcomes"
            f" WHERE {OF_KEY} AND sampled_us >= ? AND valid"
        )
        return self._records.execute(f"{query} ORDER BY sampled_us DESC LIMIT ?", *key, first_us, count)[::-1]
