"""The one reader of tables: a sample a row, with the spectrum under numeric headers."""

import csv
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from pat_monitor.chemometrics.arrays import Floats, Ints
from pat_monitor.errors import InputError
from pat_monitor.files.read_options import DEFAULTS, ReadOptions
from pat_monitor.files.times import parse_time

__all__ = ["ReadOptions", "Table", "bind_table", "read_table", "stream_table"]


@dataclass(frozen=True, kw_only=True)
class Table:
    source: str
    lines: Ints  # where each row is in its file
    axis: Floats | None = None
    spectra: Floats | None = None  # (rows, points); NaN for an empty cell
    columns: Mapping[str, Floats] = field(default_factory=dict)  # numeric, other than time and id
    text: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    ids: tuple[str, ...] | None = None
    times_us: Ints | None = None

    def __len__(self) -> int:
        return len(self.lines)

    def find(self, name: str) -> str | None:
        """Return the table's own spelling of a column's name, if it has that column."""
        names = [*self.columns, *self.text]
        return name if name in names else next((n for n in names if n.casefold() == name.casefold()), None)

    def column(self, name: str) -> Floats:
        """Return a column's numbers, with NaN where a cell is empty. Stray text is an error."""
        if (found := self.find(name)) not in self.columns or found is None:
            raise InputError(f"{self.source} has no column of numbers named {name!r}.")
        return self.columns[found]

    def labels(self, name: str) -> tuple[str, ...]:
        """Return any column as text, such as the groups of a cross-validation."""
        return self.text.get(self.find(name) or "") or tuple(map(str, self.column(name).tolist()))


def read_table(path: Path | str, options: ReadOptions = DEFAULTS) -> Table:
    with Path(path).open(newline="", encoding="utf-8-sig") as file:
        header, *rows = csv.reader(file)
    axis, spectra, columns, text, ids, times = [], [], {}, {}, None, None
    for name, cells in zip(header, zip(*rows, strict=True), strict=True):
        if name.lower() == "timestamp":
            times = np.array([parse_time(cell, options) for cell in cells])
        elif name.lower() in ("id", "sample", "sample_id"):
            ids = cells
        else:
            try:
                values = np.array([float(cell or "nan") for cell in cells])
            except ValueError:
                text[name] = cells
                continue
            try:
                axis.append(float(name))
                spectra.append(values)
            except ValueError:
                columns[name] = values
    return Table(
        source=str(path),
        lines=np.arange(len(rows)) + 2,
        axis=np.array(axis) if axis else None,
        spectra=np.column_stack(spectra) if axis else None,
        columns=columns,
        text=text,
        ids=ids,
        times_us=times,
    )


def stream_table(path: Path | str, options: ReadOptions = DEFAULTS) -> Iterator[Table]:
    yield read_table(path, options)


def tag_values(calibration: Any, table: Table) -> Floats | None:
    return np.column_stack([table.column(name) for name in calibration.tags]) if calibration.tags else None


def bind_table(calibration: Any, table: Table, *, resample: bool = False) -> tuple[Any, Floats | None]:
    """Return the scorer for a table's spectra, and the tags to score them with."""
    points = None if table.axis is None else len(table.axis)
    scorer = calibration.bind(axis=table.axis, points=points, tags=calibration.tags, resample=resample)
    return scorer, tag_values(calibration, table)
