"""Carry on when the store fails, and put what was missed on record when it is back."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from pat_monitor.core.alarms import Alarm, AlarmBoard
from pat_monitor.core.events import Gap, Reading
from pat_monitor.core.results import Now, Taken
from pat_monitor.history.database import StoreError
from pat_monitor.history.store import Store

log = logging.getLogger(__name__)
log.addHandler(logging.NullHandler())  # a replay's alarms are no news

_QUIET_S = 10.0  # without a failure, before the store counts as working again
_MOST_WAITING = 10_000  # gaps, or changes of alarms


def stored_alarms(store: Store) -> list[Alarm]:
    return [Alarm(**state) for state in store.notes.all("alarms").values()]


class Storage:
    def __init__(self, store: Store, board: AlarmBoard) -> None:
        self._store, self._board = store, board
        self._failed_s: float | None = None
        self._proven = False  # whether readings were stored since the last failure
        self._gaps: list[Gap] = []
        self._unstored: dict[str, Gap] = {}
        self._logged = 0
        self.failures = 0

    @property
    def working(self) -> bool:
        return self._failed_s is None

    @contextmanager
    def attempt(self, now: Now) -> Iterator[None]:
        """Turn a fault of the store into an alarm. The rest of the block is skipped."""
        try:
            yield
        except StoreError as error:
            self.failures += 1
            try:
                recovered = self._store.recover(error)
            except (StoreError, OSError):
                recovered = False
            if not recovered:
                self._failed_s, self._proven = now.steady_s, False
                self._board.set("", "storage", "", str(error), now.wall_us)

    def add_gaps(self, gaps: Sequence[Gap]) -> None:
        self._gaps = [*self._gaps, *gaps][-_MOST_WAITING:]

    def keep(self, taken: Taken, now: Now) -> bool:
        """Store readings with their results, or note them as a gap. Says whether they were stored."""
        with self.attempt(now):
            self._store.readings.append(taken, now.wall_us)
            self._proven = True
            return True
        self._lose(taken.readings)
        return False

    def _lose(self, readings: Sequence[Reading]) -> None:
        for stream, time_us, *_ in readings:
            gap = self._unstored.get(stream) or Gap(
                stream=stream,
                after_us=time_us - 1,
                before_us=time_us + 1,
                missing=0,
                reason="the store failed",
            )
            self._unstored[stream] = replace(
                gap,
                after_us=min(gap.after_us, time_us - 1),
                before_us=max(gap.before_us, time_us + 1),
                missing=(gap.missing or 0) + 1,
            )

    def flush(self, now: Now) -> None:
        """Write the gaps and the changes of alarms that are waiting."""
        while self._store.replaced:
            self._board.set("", "store_damaged", "", self._store.replaced.pop(), now.wall_us)
        if self._gaps or self._unstored:
            with self.attempt(now):
                self._store.readings.add_gaps([*self._gaps, *self._unstored.values()])
                self._gaps, self._unstored = [], {}
        if self._board.changes:
            self._log_alarms()
            with self.attempt(now):
                self.write_alarms()

    def _log_alarms(self) -> None:
        changes = self._board.changes
        for change in changes[self._logged :]:
            alarm, level = change.alarm, logging.WARNING if change.what == "raised" else logging.INFO
            name = " ".join(filter(None, (alarm.stream, alarm.kind, alarm.subject)))
            log.log(level, "%s %s: %s", name, change.what, alarm.message)
        del changes[:-_MOST_WAITING]
        self._logged = len(changes)

    def write_alarms(self) -> None:
        store = self._store
        with store.records.transaction():
            for change in self._board.changes:
                alarm = change.alarm
                store.journal.write(
                    change.time_us, change.who, f"alarm {change.what}", alarm.stream, alarm.subject,
                    change.why, alarm=alarm.kind, message=alarm.message, until_us=alarm.shelved_until_us,
                )  # fmt: skip
                name = repr((alarm.stream, alarm.kind, alarm.subject))
                store.notes.put("alarms", name, vars(alarm) if alarm.listed else None)
        self._board.changes.clear()
        self._logged = 0

    def tick(self, now: Now) -> None:
        if self._failed_s is None or (
            self._proven and now.steady_s - self._failed_s > _QUIET_S and self._store.has_room()
        ):
            self._failed_s = None
            self._board.set("", "storage", "", None, now.wall_us)

    def last_try(self) -> None:
        """At a clean stop, count the store as working, so that all that waits for it is tried once more.

        On a full disk, the state folder's reserve is given up to make room.
        """
        if self._store.folder and not self._store.has_room():
            with suppress(OSError):
                (self._store.folder / "reserve").unlink()
        self._failed_s = None
