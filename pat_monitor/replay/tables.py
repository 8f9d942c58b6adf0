"""A table of readings and a table of lab values, as a script."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from pathlib import Path
from typing import IO

import numpy as np

from pat_monitor.chemometrics.arrays import Floats, Ints
from pat_monitor.core.events import Reading
from pat_monitor.core.setup import Setup
from pat_monitor.errors import InputError
from pat_monitor.files.lab_tables import read_lab
from pat_monitor.files.read_options import ReadOptions
from pat_monitor.files.tables import Table, bind_table, stream_table
from pat_monitor.history.readings import Row
from pat_monitor.replay.player import Event, reported
from pat_monitor.replay.script import Script, only_stream, tag_names

_BLOCK = 1024


@dataclass(frozen=True, kw_only=True)
class Recording:
    """A table's rows in their own order. Their numbers wait in a file, so that any length fits in memory."""

    source: str
    times_us: Ints
    ids: Sequence[str] | None
    batches: Sequence[str | None] | None
    axis: Floats | None
    numbers: IO[bytes]  # float64: each row's spectrum, then its tags
    width: int

    def in_time(self) -> tuple[Ints, Ints]:
        """The rows in time order, and their times. Equal times are set a microsecond apart."""
        order, steps = np.argsort(self.times_us, kind="stable"), np.arange(len(self.times_us))
        return order, np.maximum.accumulate(self.times_us[order] - steps) + steps

    def readings(self, stream: str) -> Iterator[list[Reading]]:
        (order, times_us), size = self.in_time(), 8 * self.width
        points = 0 if self.axis is None else len(self.axis)
        for start in range(0, len(order), _BLOCK):
            rows = order[start : start + _BLOCK].tolist()
            data = b"".join([os.pread(self.numbers.fileno(), size, row * size) for row in rows])
            numbers = np.frombuffer(data).reshape(len(rows), self.width)
            spectra, tags = numbers[:, :points] if points else repeat(None), numbers[:, points:].tolist()
            each = zip(rows, times_us[start : start + _BLOCK].tolist(), spectra, tags, strict=False)
            yield [
                Reading(
                    stream,
                    at_us,
                    spectrum,
                    self.axis,
                    tuple(own),
                    0,
                    self.batches and self.batches[row] or None,
                )
                for row, at_us, spectrum, own in each
            ]

    def in_own_order(self, results: Iterable[Sequence[Row]]) -> Iterator[tuple[list[int], list[Row]]]:
        """Put results back in the table's order, each beside its row's index."""
        order, times_us = self.in_time()
        waiting: dict[int, list[Row]] = {}
        due = 0
        for block in results:
            places = order[np.searchsorted(times_us, [result.time_us for result in block])].tolist()
            for place, result in zip(places, block, strict=True):
                waiting.setdefault(place, []).append(result)
            indexes, ready = [], []
            while own := waiting.pop(due, None):
                indexes += [due] * len(own)
                ready += own
                due += 1
            for start in range(0, len(ready), _BLOCK):
                yield indexes[start : start + _BLOCK], ready[start : start + _BLOCK]


def read_recording(
    path: Path, options: ReadOptions, setup: Setup, period: tuple[int, int], numbers: IO[bytes]
) -> Recording:
    """Read the rows within `period` into the empty file `numbers`, and check that the calibrations suit them."""
    tags, first, width = tag_names(setup), None, 0
    times_us: list[Ints] = []
    ids: list[str] = []
    batches: list[str | None] = []
    for table in stream_table(path, options):
        if table.times_us is None:
            raise InputError(f"{path} has no times. Add a timestamp column, or name one with --time-column.")
        if first is None:
            first = table
            _check(table, setup)
        rows = np.flatnonzero((period[0] <= table.times_us) & (table.times_us <= period[1]))
        parts = [table.column(tag) if table.find(tag) else np.full(len(table), np.nan) for tag in tags]
        block = np.column_stack(
            [np.empty((len(table), 0)) if table.spectra is None else table.spectra, *parts]
        )
        numbers.write(block[rows].astype(np.float64, copy=False).tobytes())
        width = block.shape[1]
        times_us.append(table.times_us[rows])
        ids += [table.ids[row] for row in rows] if table.ids else ()
        if only_stream(setup)[1].batch and table.find("batch"):
            labels = _batches(table)
            batches += [labels[row] for row in rows]
    if first is None or not sum(map(len, times_us)):
        within = " in that period. Check --from and --to" if first else ". Give a table with one a row"
        raise InputError(f"{path} has no readings{within}.")
    numbers.flush()
    return Recording(
        source=str(path), times_us=np.concatenate(times_us), ids=ids or None, batches=batches or None,
        axis=first.axis, numbers=numbers, width=width,
    )  # fmt: skip


def _check(table: Table, setup: Setup) -> None:
    name, stream = only_stream(setup)
    for calibration in setup.calibrations.values():
        bind_table(calibration, table, resample=stream.resample)
    if setup.lineups[name].by_batch and not table.find("batch"):
        raise InputError(
            f"{name} chooses its calibration by batch. Give {table.source} a column named batch."
        )


def _batches(table: Table) -> list[str | None]:
    """Spelled as the monitor spells a tag's value."""
    if table.find("batch") not in table.columns:
        return [label or None for label in table.labels("batch")]
    values = table.column("batch").tolist()
    return [None if value != value else str(value).removesuffix(".0") for value in values]


def table_script(
    recording: Recording, setup: Setup, lab: Path | None, options: ReadOptions,
    period: tuple[int, int], delay_s: float | None,
) -> Script:  # fmt: skip
    """A lab value with no reported time is known `delay_s` after its sample was drawn."""
    name, stream = only_stream(setup)
    events: list[Event] = []
    notes: list[str] = []
    if lab:
        names = list({p.name: None for one in setup.calibrations.values() for p in one.properties})
        point = stream.lab.folder.sample_point if stream.lab and stream.lab.folder else None
        values = read_lab(lab, options, stream=name, properties=names, sample_point=point)
        if not values:
            raise InputError(
                f"{lab} has no values of {' or '.join(names) or 'anything predicted'}. "
                "Give it a column for each property, named as in the calibration."
            )
        values = [one for one in values if period[0] <= one.sampled_us <= period[1]]
        if delay_s is None and (count := sum(one.reported_us is None for one in values)):
            notes.append(
                f"{count} lab values have no reported time, so each counts from the moment it was drawn. "
                "That flatters the correction: add a reported column, or give --lab-delay."
            )
        if count := sum((one.reported_us or one.sampled_us) < one.sampled_us for one in values):
            notes.append(
                f"{count} lab values were reported before they were drawn, and count from when they were "
                f"drawn. Check the two columns of times in {lab}."
            )
        delay_us = round((delay_s or 0) * 1e6)
        events = [
            reported(replace(one, reported_us=one.reported_us or one.sampled_us + delay_us)) for one in values
        ]
    if stream.lab and stream.lab.mode == "approve":
        notes.append(
            "Nobody approves a correction in a table, so none is put in force. Try --mode automatic."
        )
    times_us = recording.in_time()[1]
    return Script(
        setup=setup, source=recording.source, first_us=int(times_us[0]), last_us=int(times_us[-1]),
        blocks=recording.readings(name), events=events, notes=notes,
    )  # fmt: skip
