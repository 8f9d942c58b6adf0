"""Watched folders of spectra and of lab exports. Their files are only ever read."""

import logging
import zlib
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from pat_monitor import clock
from pat_monitor.chemometrics.arrays import Floats
from pat_monitor.chemometrics.status import Status
from pat_monitor.config.folders import Folder, LabFolder
from pat_monitor.core.events import Delivery, Reading, Trouble
from pat_monitor.errors import InputError
from pat_monitor.files.arrivals import Arrivals, Stamp
from pat_monitor.files.lab_tables import read_lab
from pat_monitor.files.read_options import ReadOptions
from pat_monitor.files.table import Table
from pat_monitor.files.tables import has_time_of_day, opened, read_table
from pat_monitor.files.times import time_text, zone_of

log = logging.getLogger(__name__)

Mark = list[int]  # a file's size and time of change in nanoseconds, then what its reader needs to go on

_PATIENCE_S = 10.0  # for a file that looks unfinished, in case its writer has only paused
_RETRY_S = 60.0  # for a file that could not be opened
_POLL_S, _POLL_EVENTS = 0.5, 2000  # a backlog is delivered in parts of about this much
_MINUTE_US = 60_000_000
_PRESENT_US = _MINUTE_US  # a file that is older at the start is history
_OLDEST_LIVE_US = 15 * _MINUTE_US  # allows for a long measurement, and for a clock that is off


class FolderNews(NamedTuple):
    delivery: Delivery
    marks: dict[str, Mark]  # to keep once the delivery is stored, and to pass as `seen` after a restart
    gone: list[str]  # names whose marks can be dropped


class _Watched(ABC):
    _KIND: ClassVar[Literal["node", "lab_source"]]

    def __init__(self, stream: str, settings: Folder, seen: Mapping[str, Any]) -> None:
        self._stream, self._path = stream, settings.path
        self._options = ReadOptions(
            **{
                name: getattr(settings, name)
                for name in ("time_zone", "date_order", "decimal", "encoding", "sheet")
            }
        )
        self._marks: dict[str, Mark] = dict(seen)
        self._arrivals = Arrivals(
            settings.path, settings.pattern, {n: Stamp(*m[:2]) for n, m in seen.items()}
        )
        self._faults: dict[str, tuple[str, Stamp]] = {}
        self._retry_s: dict[str, float] = {}
        self._told: str | None = None

    @abstractmethod
    def _read(self, path: Path, stamp: Stamp) -> tuple[Delivery, Mark]:
        """Return what is new in a file, and the rest of its mark. It must change no state."""

    def _accept(self, found: Delivery, stamp: Stamp, into: Delivery) -> None:
        into.lab_values += found.lab_values

    def _looks_unfinished(self, found: Delivery) -> bool:
        return False

    def poll(self) -> FolderNews:
        """Read the files that are new or changed, and complete. It may block, so call it from a thread."""
        news, now_s = FolderNews(Delivery(), {}, []), clock.steady_s()
        try:
            news.gone.extend(self._arrivals.look(now_s))
        except InputError as error:
            problem: str | None = str(error)
        except OSError as error:
            problem = (
                f"the folder {self._path} can't be read: {error.strerror}. Check its path and permissions."
            )
        else:
            for name in news.gone:
                self._marks.pop(name, None)
            self._read_settled(news, now_s)
            self._faults = {n: fault for n, fault in self._faults.items() if self._arrivals.is_listed(n)}
            problem = next((text for text, _ in self._faults.values()), None)
            for name in self._arrivals.restless(now_s)[:1]:
                problem = (
                    f"{self._path / name} never stays unchanged for long enough to be read. Write new files."
                )
        if problem != self._told:
            self._told = problem
            news.delivery.troubles.append(Trouble(kind=self._KIND, subject=self._stream, problem=problem))
        news.delivery.arrived_s = clock.steady_s()
        return news

    def _read_settled(self, news: FolderNews, now_s: float) -> None:
        for name in [name for name, due_s in self._retry_s.items() if now_s >= due_s]:
            del self._retry_s[name]
            self._arrivals.retry(name, now_s)
        delivery, started_s = news.delivery, clock.steady_s()
        for name, stamp, still_s in self._arrivals.settled(now_s, 1000 * (clock.wall_us() - _PRESENT_US)):
            self._take(name, stamp, still_s >= _PATIENCE_S, news, now_s)
            if (
                clock.steady_s() - started_s > _POLL_S
                or len(delivery.readings + delivery.lab_values) > _POLL_EVENTS
            ):
                break

    def _take(self, name: str, stamp: Stamp, waited: bool, news: FolderNews, now_s: float) -> None:
        path = self._path / name
        try:
            if not waited and _ends_in_a_number(path):
                return
            found, mark = self._read(path, stamp)
        except Exception as error:  # one file, however odd, must not end the watch
            if waited and self._arrivals.finish(name, now_s):
                problem = str(error) if isinstance(error, InputError) else f"{path} can't be read: {error!r}."
                if self._faults.get(name) != (problem, stamp):
                    log.warning("%s", problem)
                self._faults[name] = problem, stamp
                if isinstance(error.__cause__, OSError):
                    self._retry_s[name] = now_s + _RETRY_S
            return
        if (waited or not self._looks_unfinished(found)) and self._arrivals.finish(name, now_s):
            self._faults.pop(name, None)
            self._marks[name] = news.marks[name] = [*stamp, *mark]
            self._accept(found, stamp, news.delivery)


def _ends_in_a_number(path: Path) -> bool:
    """Text that stops without a line end may have stopped in the middle of its last value."""
    with opened(path) as file:
        file.seek(max(0, file.seek(0, 2) - 4))
        end = (
            file.read().replace(b"\0", b"")
            if path.suffix.lower() in (".csv", ".txt", ".tsv")
            else file.read()
        )
    return len(end) > 1 and end.isascii() and end.decode().isprintable()


class LabExports(_Watched):
    """A changed export is delivered whole; what it repeats is known by its identity."""

    _KIND = "lab_source"

    def __init__(
        self, stream: str, settings: LabFolder, properties: Sequence[str], seen: Mapping[str, Any]
    ) -> None:
        super().__init__(stream, settings, seen)
        self._properties, self._sample_point = properties, settings.sample_point

    def _read(self, path: Path, stamp: Stamp) -> tuple[Delivery, Mark]:
        values = read_lab(
            path,
            self._options,
            stream=self._stream,
            properties=self._properties,
            sample_point=self._sample_point,
            need_time_of_day=True,
        )
        saved_us = stamp.mtime_ns // 1000
        values = [
            one if one.reported_us is not None else replace(one, reported_us=saved_us) for one in values
        ]
        return Delivery(lab_values=values), []


class SpectraFolder(_Watched):
    """A file is one spectrum, or a table with times that may grow. Its mark has its last time and a CRC."""

    _KIND = "node"

    def __init__(self, stream: str, settings: Folder, tags: Sequence[str], seen: Mapping[str, Any]) -> None:
        super().__init__(stream, settings, seen)
        self._tags = tags
        self._axis: Floats | None = None
        self._used_us = deque(sorted(mark[2] for mark in seen.values()), 1000)
        self._newest_us = max(self._used_us, default=0)
        self._started_us = clock.wall_us()

    def _read(self, path: Path, stamp: Stamp) -> tuple[Delivery, Mark]:
        saved_us = stamp.mtime_ns // 1000
        table = read_table(path, self._options_at(saved_us), widen=False)
        if table.spectra is None and not self._tags:
            raise InputError(f"{path} holds no spectra. Move it, or narrow the folder's pattern.")
        _, _, last_us, last_checksum = self._marks.get(path.name, (0, 0, 0, 0))
        columns = [table.column(name, words_too=True) for name in self._tags]
        tags = np.array(columns).reshape(len(columns), len(table)).T
        checksum = zlib.crc32(
            tags.tobytes(), 0 if table.spectra is None else zlib.crc32(table.spectra.tobytes())
        )
        if not len(table) or (
            checksum == last_checksum and not table.time_names
        ):  # it was only touched, or copied over itself
            return Delivery(), [last_us, last_checksum]
        times_us = self._times(table, saved_us)
        if max(times_us) > clock.wall_us() + _OLDEST_LIVE_US:
            raise InputError(
                f"{path} is from {time_text(max(times_us))}, which is in the future. "
                "Set the folder's time_zone, or correct the analyzer's clock."
            )
        new = {t: row for row, t in enumerate(times_us) if t > last_us or (len(table) == 1 and t != last_us)}
        readings = [
            Reading(
                self._stream,
                time_us,
                None if table.spectra is None else table.spectra[row].copy(),
                table.axis,
                tuple(tags[row].tolist()),
                tag_names=tuple(self._tags),
            )
            for time_us, row in sorted(new.items())
        ]
        return Delivery(readings=readings), [max(times_us), checksum]

    def _looks_unfinished(self, found: Delivery) -> bool:
        """A paused writer leaves too few points or, if it set the file's size first, zeros."""
        if not found.readings or (spectrum := found.readings[-1].spectrum) is None:
            return False
        return (self._axis is not None and len(spectrum) < len(self._axis)) or not spectrum[-4:].any()

    def _options_at(self, saved_us: int) -> ReadOptions:
        """In the hour that repeats when the clocks go back, the file's own time tells the two apart."""
        saved = datetime.fromtimestamp(saved_us / 1e6, zone_of(self._options))
        if saved.utcoffset() == saved.replace(fold=1 - saved.fold).utcoffset():
            return self._options
        return replace(self._options, repeated_hour="second" if saved.fold else "first")

    def _times(self, table: Table, saved_us: int) -> list[int]:
        own = table.times_us if table.zoned or self._options.time_zone else None
        if table.time_names and not has_time_of_day(table):
            own = None
        if len(table) > 1:
            if own is None or len(set(own.tolist())) < len(own):
                raise InputError(
                    f"{table.source} has {len(table)} spectra, but not a time for each. "
                    "Export one spectrum a file, or add a timestamp column with the time of day."
                )
            return list(own.tolist())
        if own is not None and table.zoned:
            return [int(own[0])]
        time_us = saved_us if own is None else int(own[0])
        if time_us % _MINUTE_US == 0 and time_us <= saved_us < time_us + 2 * _MINUTE_US:
            time_us = saved_us  # SPC keeps whole minutes, which several spectra may share
        while time_us in self._used_us:
            time_us += 1
        return [time_us]

    def _accept(self, found: Delivery, stamp: Stamp, into: Delivery) -> None:
        was_there = stamp.mtime_ns // 1000 < self._started_us - _PRESENT_US
        oldest_us = clock.wall_us() - _OLDEST_LIVE_US
        for reading in found.readings:
            if reading.axis is None or self._axis is None or not np.array_equal(reading.axis, self._axis):
                self._axis = reading.axis
            old = was_there or reading.time_us <= max(oldest_us, self._newest_us)
            into.readings.append(reading._replace(axis=self._axis, status=int(Status.BACKFILLED) * old))
            self._newest_us = max(self._newest_us, reading.time_us)
            self._used_us.append(reading.time_us)
        if found.readings:
            # A spectrum that was lost is history once a later one has come; the log keeps it.
            self._faults = {n: f for n, f in self._faults.items() if f[1].mtime_ns >= stamp.mtime_ns}
