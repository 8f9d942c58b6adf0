"""Noticing which files in a folder are new or changed, and no longer being written."""

import os
import re
import stat
from collections import deque
from collections.abc import Iterator, Mapping
from fnmatch import translate
from pathlib import Path
from typing import NamedTuple

from pat_monitor.files import limits
from pat_monitor.files.tables import is_data_name

STILL_S = 2.0  # a file is read once it has not changed for this long
_LIST_EVERY_S = 60.0  # on some shares, a folder's own time doesn't move when a file is added
_RESTLESS_S = 120.0
_GROWTH = 1.1  # one spectrum's text is at most this much longer than another's
_RECENT = 100  # the files that changed last are looked at in every poll
_SWEEP = 500  # of the other files, this many are looked at in each poll, in turn


class Stamp(NamedTuple):
    """A file's size and time of change, by which a change to it is noticed."""

    size: int
    mtime_ns: int


class Arrivals:
    """Tracks a folder's new and changed files. Polling a quiet folder costs the same for any size."""

    def __init__(self, folder: Path, pattern: str, done: Mapping[str, Stamp]) -> None:
        self._folder, self._names_ending = folder, bool(re.search(r"\.[^*]+$", pattern))
        self._matches = re.compile(translate(pattern), re.IGNORECASE).match
        self._done = dict(done)
        self._listed: set[str] = set()
        self._waiting: dict[str, tuple[Stamp, float]] = {}  # unread files, and since when each is unchanged
        self._changing_s: dict[str, float] = {}  # since when each has kept changing
        self._recent = deque(sorted(done, key=lambda name: done[name].mtime_ns)[-_RECENT:], _RECENT)
        self._sweep: list[str] = []
        self._rewritten: set[str] = set()  # of the waiting files, those that changed without growing
        self._vanished: dict[str, Stamp] = {}
        self._at_first: dict[str, Stamp] | None = None  # the files that the first look found waiting
        self._folder_stamp: tuple[int, int] | None = None
        self._list_until_s = self._list_again_s = 0.0

    def look(self, now_s: float) -> list[str]:
        """Look for changes, and return the names that are gone. An unreadable folder raises OSError."""
        status = self._folder.stat()
        if (stamp := (status.st_ino, status.st_mtime_ns)) != self._folder_stamp:
            # File times are coarse, so a file that follows at once may leave the folder's as it is.
            self._folder_stamp, self._list_until_s = stamp, now_s + STILL_S
            self._list_again_s = now_s
        gone = []
        if now_s >= self._list_again_s:
            gone = self._list(now_s)
            self._list_again_s = self._list_until_s if now_s < self._list_until_s else now_s + _LIST_EVERY_S
        self._sweep = self._sweep or list(self._done)
        turn, self._sweep[-_SWEEP:] = self._sweep[-_SWEEP:], []
        for name in {*self._recent, *turn} - self._waiting.keys():
            self._check(name, now_s)
        if self._at_first is None:
            self._at_first = {name: stamp for name, (stamp, _) in self._waiting.items()}
        return gone

    def _list(self, now_s: float) -> list[str]:
        listed = set(os.listdir(self._folder))  # noqa: PTH208 (a Path for each of 100,000 names is slow)
        limits.require_within(self._folder, len(listed), limits.FILES_IN_FOLDER, "files")
        new, self._listed = listed - self._listed, listed
        for name in new:
            # A pattern that names the ending lets files with any ending through.
            wanted = name[0] not in ".~" if self._names_ending else is_data_name(name)
            if wanted and self._matches(name) and name not in self._done:
                self._check(name, now_s)
        # A share that isn't mounted looks empty, and must not be read all over again when it is back.
        gone = list(self._done.keys() - listed) if listed else []
        for name in gone:
            del self._done[name]
        return gone

    def _check(self, name: str, now_s: float) -> bool:
        """Note the present stamp of a file. Return True if it waits to be read and has not changed."""
        try:
            status = os.stat(f"{self._folder}/{name}")  # noqa: PTH116
        except OSError as error:
            self._listed.discard(name)  # so that the next listing tries it again
            self._rewritten.discard(name)
            waited = self._waiting.pop(name, None)
            if waited and waited[0].size and isinstance(error, FileNotFoundError):
                self._vanished[name] = waited[0]
            return False
        stamp = Stamp(status.st_size, status.st_mtime_ns)
        if not stat.S_ISREG(status.st_mode) or stamp == self._done.get(name):
            self._waiting.pop(name, None)
        elif name in self._waiting and self._waiting[name][0] == stamp:
            return True
        else:
            if name in self._waiting:
                self._changing_s.setdefault(name, now_s)
                if name in self._done and stamp.size < _GROWTH * self._waiting[name][0].size:
                    self._rewritten.add(name)
            self._waiting[name] = stamp, now_s
        return False

    def settled(self, now_s: float, fresh_ns: int) -> Iterator[tuple[str, Stamp, float]]:
        """Yield files ready to read, and their seconds unchanged. Those saved since `fresh_ns` are first."""
        waiting = sorted((s.mtime_ns < fresh_ns, s.mtime_ns, name) for name, (s, _) in self._waiting.items())
        for _, _, name in waiting:
            stamp, since_s = self._waiting[name]
            if now_s - since_s >= STILL_S and self._check(name, now_s):
                yield name, stamp, now_s - since_s

    def finish(self, name: str, now_s: float) -> bool:
        """Note that a file was read. Return False if it changed meanwhile: it then has to settle again."""
        if not self._check(name, now_s):
            return False
        self._done[name] = self._waiting.pop(name)[0]
        self._changing_s.pop(name, None)
        self._rewritten.discard(name)
        self._recent.append(name)
        return True

    def was_there_at_first(self, name: str, stamp: Stamp) -> bool:
        return (self._at_first or {}).get(name) == stamp

    def was_rewritten(self, name: str) -> bool:
        """Whether a waiting file was written again, rather than added to, before it could be read."""
        return name in self._rewritten

    def take_vanished(self) -> list[str]:
        """Return the files that were removed unread, and not merely renamed. Call it after `look`."""
        if not self._vanished:
            return []
        there = {*self._done.values(), *(stamp for stamp, _ in self._waiting.values())}
        vanished, self._vanished = self._vanished, {}
        return [name for name, stamp in vanished.items() if stamp not in there and name not in self._listed]

    def retry(self, name: str, now_s: float) -> None:
        self._done[name] = Stamp(-1, -1)
        self._check(name, now_s)

    def restless(self, now_s: float) -> list[str]:
        """Return the files that have long kept changing too fast to be read."""
        self._changing_s = {name: s for name, s in self._changing_s.items() if name in self._waiting}
        return [name for name, since_s in self._changing_s.items() if now_s - since_s > _RESTLESS_S]

    def is_listed(self, name: str) -> bool:
        return name in self._listed
