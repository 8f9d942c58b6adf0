"""Replay a table of readings under one calibration."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from pat_monitor.chemometrics.arrays import Ints
from pat_monitor.chemometrics.calibration import Calibration
from pat_monitor.config.inputs import Folder
from pat_monitor.config.site import Site
from pat_monitor.config.streams import Lab, Stream
from pat_monitor.core.events import Reading
from pat_monitor.core.lineup import Lineup
from pat_monitor.core.setup import Setup
from pat_monitor.errors import InputError
from pat_monitor.files.calibration_file import calibration_bytes
from pat_monitor.files.tables import Table

STREAM = "replay"
_BLOCK = 2048


def default_setup(calibration: Calibration, name: str, lab: Lab, *, resample: bool = False) -> Setup:
    """One stream that reads files, with no limits or caps."""
    stream = Stream(folder=Folder(path=Path()), lab=lab, resample=resample)
    return Setup(
        site=Site(streams={STREAM: stream}),
        lineups={STREAM: Lineup(default=(calibration.id,), names={calibration.id: name})},
        calibrations={calibration.id: calibration},
        files={calibration.id: (name, calibration_bytes(replace(calibration, samples=None, summary=None)))},
    )


def time_order(table: Table) -> tuple[Ints, Ints]:
    """The table's rows in time order, and their times. Equal times are set a microsecond apart."""
    if table.times_us is None:
        raise InputError(
            f"{table.source} has no times. Add a timestamp column, or name one with --time-column."
        )
    order, steps = np.argsort(table.times_us, kind="stable"), np.arange(len(table))
    return order, np.maximum.accumulate(table.times_us[order] - steps) + steps


def table_readings(table: Table, stream: str, tag_names: Sequence[str]) -> Iterator[list[Reading]]:
    order, times_us = time_order(table)
    tags = np.column_stack([table.column(name) for name in tag_names] or [np.empty((len(table), 0))])
    for start in range(0, len(order), _BLOCK):
        rows, times = order[start : start + _BLOCK].tolist(), times_us[start : start + _BLOCK].tolist()
        yield [
            Reading(
                stream,
                time_us,
                None if table.spectra is None else table.spectra[row],
                table.axis,
                tuple(values),
            )
            for row, time_us, values in zip(rows, times, tags[rows].tolist(), strict=True)
        ]
