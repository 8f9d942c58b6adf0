"""The columns of a table that hold a time."""

import re
from collections.abc import Mapping, Sequence

from pat_monitor.files import names
from pat_monitor.files.numerals import is_absent, is_number
from pat_monitor.files.times import is_clock, is_counted_time, is_time

_PART = re.compile(r"date|time|datum|(uhr)?zeit|heure|fecha|hora")


def time_columns(
    first: Mapping[str, Sequence[str]], role: Sequence[str], *, or_any: bool = False
) -> tuple[str, ...]:
    """Return the column that holds a role's times, followed by its time of day if that stands apart.

    `first` has each column's first cells that aren't empty. A column of elapsed hours holds no times.
    With `or_any`, the only column of dates with times of day will do, whatever its name.
    """
    found = [name for name in names.with_role(first, role) if _holds_dates(name, first[name])]
    if not found and or_any:
        reported = names.with_role(first, names.REPORT_TIMES)
        found = [n for n, cells in first.items() if cells and ":" in cells[0] and is_time(cells[0])]
        found = [name for name in found if name not in reported]
        found = found if len(found) == 1 else []
    if not found:
        return ()
    order, date = list(first), found[0]
    if all(":" not in cell or cell.endswith("00:00:00") for cell in first[date]):
        clocks = [name for name, cells in first.items() if cells and is_clock(_clock(cells[0]))]
        event = _PART.sub("", names.plain_name(date))
        alike = [name for name in clocks if _PART.sub("", names.plain_name(name)) == event]
        beside = [name for name in clocks if order.index(name) == order.index(date) + 1]
        if clock := alike or names.with_role(beside, (*names.TIMES, *role)):
            return date, clock[0]
    return (date,)


def _holds_dates(name: str, cells: Sequence[str]) -> bool:
    cells = [cell for cell in cells[:20] if not is_absent(cell)]
    days = bool(re.search("dat|stamp|ed$", names.plain_name(name)))
    if all(is_number(cell) for cell in cells):
        return bool(cells) and all(is_counted_time(cell, days=days) for cell in cells)
    # Anything else that may be meant as a date is taken for one, so that an unknown spelling is reported.
    return any(is_time(c) or (len(re.findall(r"\d+", c)) > 2 and not is_clock(_clock(c))) for c in cells)


def _clock(cell: str) -> str:
    """Return a time of day without the date of day zero, which a workbook may put before it."""
    return re.sub(r"^(1899-12-3[01]|1900-01-0[01])[T ]", "", cell)


def joined_times(dates: Sequence[str], clocks: Sequence[str] | None = None) -> list[str]:
    if clocks is None:
        return list(dates)
    days = (re.sub(r"[T ]0?0:00:00$", "", date) for date in dates)
    return [
        f"{day} {_clock(clock) or '(no time)'}" if day else ""
        for day, clock in zip(days, clocks, strict=True)
    ]
