"""`export`: what is stored of a stream, as CSV."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from pat_monitor.cli.config_options import config_argument, period_options, stream_option

if TYPE_CHECKING:
    from pat_monitor.files.csv_output import Columns
    from pat_monitor.store.store import Store


@click.command()
@config_argument
@stream_option
@period_options
@click.option(
    "--what",
    type=click.Choice(["results", "shadow", "labs", "gaps", "spectra"]),
    default="results",
    show_default=True,
    help="shadow: the results of shadow calibrations. spectra: the readings themselves, with their tags.",
)
def export(config: Path, stream: str | None, period: tuple[int, int], what: str) -> None:
    """Print a stream's stored results as CSV. The monitor may be running."""
    from pat_monitor.cli.config_options import chosen_stream
    from pat_monitor.files.config_file import load_site
    from pat_monitor.files.csv_output import CsvWriter
    from pat_monitor.store.store import Store

    site, writer = load_site(config), CsvWriter(sys.stdout.buffer)
    with Store(site.state_dir, read_only=True) as store:
        # A stream that is no longer configured keeps its history.
        name = stream if stream and store.readings.find(stream) else chosen_stream(site, stream)
        if what in ("results", "shadow"):
            blocks = _results(store, name, period, shadow=what == "shadow")
        else:
            blocks = {"labs": _labs, "gaps": _gaps, "spectra": _spectra}[what](store, name, period)
        for columns in blocks:
            writer.write(columns)


def _results(store: "Store", stream: str, period: tuple[int, int], *, shadow: bool) -> Iterator["Columns"]:
    from itertools import chain

    from pat_monitor.store.export import tabulate

    ids, last_us = store.readings.calibrations(stream, *period, shadow=shadow)
    calibrations, names = {id: store.archive.load(id) for id in ids}, store.archive.names()
    for page in chain(
        store.readings.pages(stream, period[0], last_us), [[]]
    ):  # the header, if there are no rows
        rows = [row for row in page if row.shadow == shadow and row.calibration in ("", *ids)]
        table = tabulate(rows, calibrations)
        revisions = {
            f"{name}_revision": [f"{number:.0f}" if number >= 0 else "" for number in numbers]
            for name, numbers in zip(table.names, table.results.revision.T.tolist(), strict=True)
        }
        yield table.columns(
            extra={
                "batch": [row.batch or "" for row in rows],
                "calibration": [names.get(row.calibration, "") for row in rows],
                "calibration_id": [row.calibration for row in rows],
                **revisions,
            }
        )


def _labs(store: "Store", stream: str, period: tuple[int, int]) -> Iterator["Columns"]:
    import numpy as np

    from pat_monitor.files.csv_output import time_column
    from pat_monitor.files.times import time_text
    from pat_monitor.store.lab_log import lab_entries

    entries = [
        one for name in store.labs.properties(stream) for one in lab_entries(store, stream, name, *period)
    ]
    entries.sort(key=lambda one: one.sampled_us)
    names = store.archive.names()
    yield [
        ("timestamp", time_column(np.array([one.sampled_us for one in entries], np.int64))),
        ("reported", time_column(np.array([one.version.first_us for one in entries], np.int64))),
        ("sample_id", [one.version.sample_id for one in entries]),
        ("property", [one.name for one in entries]),
        ("value", np.array([one.version.value for one in entries], np.float64)),
        ("unit", [one.version.unit for one in entries]),
        ("source", [one.version.source for one in entries]),
        ("outcome", ["held" if one.held else "used" for one in entries]),
        ("reason", [one.held or "" for one in entries]),
        ("moving", ["yes" if one.moving else "no" for one in entries]),
        ("reading", [time_text(one.outcome.reading_us) if one.outcome else "" for one in entries]),
        *(
            (name, np.array([getattr(one.outcome, name, None) for one in entries], np.float64))
            for name in ("frozen", "corrected", "weight")
        ),
        ("calibration", [names.get(one.calibration, "") for one in entries]),
        ("calibration_id", [one.calibration for one in entries]),
    ]


def _gaps(store: "Store", stream: str, period: tuple[int, int]) -> Iterator["Columns"]:
    import numpy as np

    from pat_monitor.files.csv_output import time_column

    gaps = store.readings.gaps(stream, *period)
    yield [
        ("after", time_column(np.array([gap.after_us for gap in gaps], np.int64))),
        ("before", time_column(np.array([gap.before_us for gap in gaps], np.int64))),
        ("missing", ["" if gap.missing is None else str(gap.missing) for gap in gaps]),
        ("reason", [gap.reason for gap in gaps]),
    ]


def _spectra(store: "Store", stream: str, period: tuple[int, int]) -> Iterator["Columns"]:
    import numpy as np

    from pat_monitor.chemometrics.status import Status
    from pat_monitor.errors import InputError
    from pat_monitor.files.csv_output import Column, axis_names, time_column
    from pat_monitor.files.times import time_text

    first = None
    for layout, rows, data in store.readings.runs(stream, *period):
        if all(
            row.status & (Status.EMPTY | Status.WRONG_LENGTH | Status.BAD_QUALITY | Status.SUSPENDED)
            for row in rows
        ):
            continue  # these have no place in a table
        first = first or layout
        if layout[1:] != first[1:]:
            raise InputError(
                f"The axis or the tags of {stream} change at {time_text(rows[0].time_us)}. "
                "Export each side of that with --from and --to."
            )
        spectra, tags = layout.unpack(data, len(rows))
        axis = np.arange(float(layout.points)) if layout.axis_values is None else layout.axis_values
        columns: list[tuple[str | list[str], Column]] = [
            ("timestamp", time_column(np.array([row.time_us for row in rows], np.int64)))
        ]
        columns += [] if tags is None else [(list(layout.tags), tags)]
        columns += [] if spectra is None else [(axis_names(axis), spectra.astype(np.float64))]
        yield columns
