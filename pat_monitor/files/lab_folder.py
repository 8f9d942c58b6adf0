"""A watched folder of lab exports."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from pat_monitor import clock
from pat_monitor.acquisition.events import Delivery, LabValue
from pat_monitor.config.folders import LabFolder
from pat_monitor.errors import InputError
from pat_monitor.files.arrivals import Stamp
from pat_monitor.files.export_marks import ExportMark, digest, news_in, taken_back
from pat_monitor.files.folders import AGAIN, FileNews, FolderNews, Mark, WatchedFolder
from pat_monitor.files.lab_tables import read_export
from pat_monitor.files.tables import opened

log = logging.getLogger(__name__)

_REMEMBERED_EXPORTS = 1000  # of those that are no longer in the folder


class LabExports(WatchedFolder):
    """A watched folder of lab exports. A file's mark ends with an `ExportMark`, except from release 0.1.0."""

    _KIND = "lab_source"

    def __init__(
        self, stream: str, settings: LabFolder, properties: Sequence[str], seen: Mapping[str, Any],
        *, patient: bool = True,
    ) -> None:  # fmt: skip
        self._properties, self._sample_point = properties, settings.sample_point
        self._settings = digest(repr((sorted(properties), settings.sample_point, settings.read_options)))
        outdated = {n: m for n, m in seen.items() if m[2:] and m[2]["settings"] != self._settings}
        again = {name: [AGAIN, *mark[1:]] for name, mark in outdated.items()}
        super().__init__(stream, settings, {**seen, **again}, patient)
        self._old_contents: dict[str, str | None] = {}  # digests of files whose marks, from 0.1.0, have none

    def _read(self, path: Path, stamp: Stamp) -> FileNews:
        values, listed = read_export(
            path,
            self._options,
            stream=self._stream,
            properties=self._properties,
            sample_point=self._sample_point,
            need_time_of_day=True,
        )
        content, mark = _content(path), self._marks.get(path.name)
        before = _export_mark(mark) if mark else None
        saved_us = min(stamp.mtime_ns // 1000, clock.wall_us())  # the share's clock may be ahead
        news, after = news_in(values, before, content=content, settings=self._settings, saved_us=saved_us)
        after = replace(after, rows={key: said for key, said in listed.items() if said})
        if before and before.settings == after.settings:
            for name, sampled_us, reported_us in taken_back(before.rows, listed):
                # Just after the value's own reported time, whichever clock gave that.
                at_us = after.said_us if reported_us is None else reported_us + 1
                news.append(
                    LabValue(
                        stream=self._stream, property=name, sampled_us=sampled_us, value=None,
                        reported_us=at_us, withdrawn=True, source=path.name,
                    )
                )  # fmt: skip
        if not mark and (original := self._original(content, stamp)):
            log.info("%s is a copy of %s, and corrects nothing.", path, original)
            news = [one for one in values if one.reported_us is not None]
            after = replace(after, said_us=min(saved_us, _export_mark(self._marks[original]).said_us))
        return FileNews(Delivery(lab_values=news), [asdict(after)])

    def _original(self, content: str, stamp: Stamp) -> str | None:
        """Return the name of an export that was read with this very content."""
        for name, mark in self._marks.items():
            if mark[2:]:
                if content in mark[2]["contents"] and mark[2]["settings"] == self._settings:
                    return name
            elif mark[0] == stamp.size:
                if name not in self._old_contents:
                    self._old_contents[name] = _unchanged_content(self._path / name, Stamp(*mark))
                if self._old_contents[name] == content:
                    return name
        return None

    def _accept(self, name: str, found: FileNews, stamp: Stamp, news: FolderNews) -> None:
        news.delivery.lab_values += found.delivery.lab_values

    def _note_removals(self, gone: list[str], unread: list[str], news: FolderNews) -> None:
        """A removed export may come back, under any name, so the latest of them are remembered."""
        for name in unread:
            log.warning("%s was removed before its lab values could be read.", self._path / name)
        if gone:
            absent = [name for name in self._marks if not self._arrivals.is_listed(name)]
            for name in sorted(absent, key=lambda name: self._marks[name][1])[:-_REMEMBERED_EXPORTS]:
                del self._marks[name]
                news.gone.append(name)


def _export_mark(mark: Mark) -> ExportMark:
    return ExportMark(**mark[2]) if mark[2:] else ExportMark(said_us=mark[1] // 1000)


def _content(path: Path) -> str:
    with opened(path) as file:
        return digest(file.read())


def _unchanged_content(path: Path, stamp: Stamp) -> str | None:
    try:
        return _content(path) if path.stat().st_mtime_ns == stamp.mtime_ns else None
    except (OSError, InputError):
        return None
