"""When the spectra in a watched folder's file were measured."""

from collections import Counter
from dataclasses import replace
from datetime import date, datetime, timedelta

from pat_monitor.errors import InputError
from pat_monitor.files.read_options import ReadOptions
from pat_monitor.files.table import Table
from pat_monitor.files.tables import has_time_of_day, table_times
from pat_monitor.files.times import parse_time, zone_of

_HOUR = timedelta(hours=1)


def options_at(options: ReadOptions, saved_us: int) -> ReadOptions:
    """Return options for a file saved in the hour that repeats, set to the one in which it was saved."""
    saved = datetime.fromtimestamp(saved_us / 1e6, zone_of(options))
    if saved.utcoffset() == saved.replace(fold=1 - saved.fold).utcoffset():
        return options
    return replace(options, repeated_hour="second" if saved.fold else "first")


def own_times(table: Table, options: ReadOptions, saved_us: int) -> list[int] | None:
    """Return each row's time, or None for a single spectrum that only its file's time can place.

    Rows that share a time are set a microsecond apart.
    """
    if table.read_times and (not table.time_names or has_time_of_day(table)):
        assert table.times_us is not None
        earlier = Counter[int]()
        times_us = []
        for time_us in table.times_us.tolist():
            times_us.append(time_us + earlier[time_us])
            earlier[time_us] += 1
        return times_us
    if len(table) > 1:
        raise InputError(
            f"{table.source} has {len(table)} spectra, but not a time for each. "
            "Export one spectrum a file, or add a timestamp column with the time of day."
        )
    days = table.possible_days
    if table.time_names:
        (midnight_us,) = table_times(table, replace(options, time_zone="UTC", need_zone=False)).tolist()
        days = (date(1970, 1, 1) + timedelta(microseconds=midnight_us) + 12 * _HOUR,)
    if not days:
        return None
    saved = datetime.fromtimestamp(saved_us / 1e6, zone_of(options))
    # It may have been measured just before midnight. Zones run from 12 hours behind UTC to 14 ahead.
    shifts = (-0.25, 0) if options.time_zone else (-12.25, 0, 14)
    recent = [day for day in days if day in {(saved + shift * _HOUR).date() for shift in shifts}]
    if not recent:
        raise InputError(
            f"{table.source} is dated {' or '.join(map(str, days))}, but was saved on {saved.date()}, so its "
            "time can't be told. Export the full date and time, or correct the analyzer's clock."
        )
    if not table.time_of_day:
        return None
    try:
        times_us = [parse_time(f"{day} {table.time_of_day}", options) for day in recent]
    except InputError as error:
        raise InputError(f"{table.source}: {error}") from None
    return [min(times_us, key=lambda time_us: abs(time_us - saved_us))]
