"""Which of a table's columns are the spectrum, the sample id and the time."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from pat_monitor.chemometrics.arrays import Floats
from pat_monitor.errors import InputError
from pat_monitor.files import names
from pat_monitor.files.header import Header, is_value
from pat_monitor.files.numerals import is_number
from pat_monitor.files.read_options import ReadOptions
from pat_monitor.files.sheet import Sheet
from pat_monitor.files.time_columns import time_columns
from pat_monitor.files.unclear import located


@dataclass(frozen=True, kw_only=True)
class ColumnRoles:
    """Which columns of a table are the spectrum, the sample id, the time and named values."""

    points: list[int]  # the columns of the spectrum
    axis: Floats | None
    named: dict[str, int]  # all other columns
    repeated: frozenset[str]  # names that several columns have
    units: dict[str, str]
    id_name: str | None
    time_names: tuple[str, ...]  # one column, or a date and a time of day; none if there are no times
    reserved: frozenset[str]  # never inputs or targets unless asked for


def find_layout(sheet: Sheet, header: Header, options: ReadOptions) -> ColumnRoles:
    points, axis = find_axis(sheet, header)
    if axis is not None:
        _check_axis(sheet, header, points, axis)
    in_spectrum, counts = set(points), Counter[str]()
    named, unnamed = {}, []
    for column, name in enumerate(header.cells):
        if column in in_spectrum or not (name or any(row[column] for row in header.below)):
            continue
        if not name or name.startswith("Unnamed: "):
            unnamed.append(name := f"column {column + 1}")
        counts[name] += 1
        named[name if counts[name] == 1 else f"{name} #{counts[name]}"] = column
    first = {name: [row[column] for row in header.below if row[column]] for name, column in named.items()}

    def stated(name: str) -> str:
        if found := names.find_name(name, named, sheet.source):
            return found
        raise InputError(
            f"{sheet.source} has no column {name!r}. It has: {', '.join(list(named)[:30]) or 'none'}."
        )

    if options.time_column:
        chosen = stated(options.time_column)
        time_names = time_columns(first, (names.plain_name(chosen),)) or (chosen,)
    elif header.below:
        time_names = time_columns(first, names.TIMES, or_any=True)
    else:
        time_names = tuple(names.with_role(named, names.TIMES)[:1])
    id_name: str | None
    if options.id_column:
        id_name = stated(options.id_column)
    else:
        id_name = _id_name(
            {n: c for n, c in first.items() if n not in time_names}, named, unnamed, bool(points)
        )
    times = names.with_role(named, (*names.TIMES, *names.REPORT_TIMES))
    units = {name: names.split_unit(name)[1] or "".join(header.units[c : c + 1]) for name, c in named.items()}
    return ColumnRoles(
        points=points,
        axis=axis,
        named=named,
        repeated=frozenset(name for name, count in counts.items() if count > 1),
        units={name: unit for name, unit in units.items() if unit.strip("-")},
        id_name=id_name,
        time_names=time_names,
        reserved=frozenset(
            {*unnamed, *times, *time_names, *names.with_role(named, names.IDS), id_name or ""}
        ),
    )


def find_axis(sheet: Sheet, header: Header) -> tuple[list[int], Floats | None]:
    """Return the columns whose headers are points of a spectrum, and their values."""
    with located(lambda _: f"{sheet.source}, {sheet.place} {header.line}"):
        return names.find_points(header.cells, sheet.numerals)


def is_ordered(values: Floats) -> bool:
    steps = np.diff(values)
    return bool((steps > 0).all() or (steps < 0).all())


def _check_axis(sheet: Sheet, header: Header, points: list[int], axis: Floats) -> None:
    where = f"{sheet.source}, {sheet.place} {header.line}"
    steps = np.diff(axis)
    # Where two detectors overlap an axis steps back, but its other steps are alike.
    even = len(axis) > 10 and np.isclose(steps[1:], steps[:-1], rtol=0.05, atol=0).mean() > 0.8
    if header.below and not even and (len(axis) == 1 or not is_ordered(axis)):
        cells = [row[column] for row in header.below[:50] for column in points[:: 1 + len(points) // 50]]
        values = np.array(
            [float(cell.replace(",", ".")) for cell in cells if is_number(cell) and _is_plain_decimal(cell)]
        )
        others = [name for column, name in enumerate(header.cells) if name and column not in points[:1]]
        like_data = len(values) and values.min() <= np.median(axis) <= values.max()
        if (like_data and len(axis) > 1) or (len(axis) == 1 and all(map(is_value, others))):
            raise InputError(
                f"{where}: this looks like data, not a header. Add a row of wavelengths or names above it, "
                "or, if each spectrum is a column, state --spectra-in columns."
            )
    values, counts = np.unique(axis, return_counts=True)
    if (counts > 1).any():
        raise InputError(
            f"{where}: the header has {values[counts > 1][0]:g} more than once. "
            "Give each point its own value, with more digits if they were rounded."
        )


def _is_plain_decimal(cell: str) -> bool:
    return cell.isascii() and cell[-1].isdigit() and sum(map(cell.count, "., '")) < 2


def _id_name(
    first: dict[str, list[str]], named: dict[str, int], unnamed: list[str], spectrum: bool
) -> str | None:
    if usual := [name for name in names.with_role(first, names.IDS) if first[name]]:
        return usual[0]
    name = next(iter(named), None)
    if name not in first or not (cells := first[name]):
        return None
    if name in unnamed:
        # pandas counts rows from 0. Joined on those, each sample would get its neighbour's reference.
        return None if cells[0] == "0" else name
    lone_text = spectrum and all(is_number(others[0]) for n, others in first.items() if n != name and others)
    distinct = len(set(cells)) == len(cells) > 1
    return name if lone_text and distinct and not any(map(is_value, cells)) else None
