"""Carry on when the store fails, and put what was missed on record when it is back."""

import logging
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from pat_monitor.acquisition.events import Gap, Now, Reading
from pat_monitor.files.times import time_text
from pat_monitor.monitoring.alarms import Alarm, AlarmBoard
from pat_monitor.monitoring.results import Taken
from pat_monitor.store.database import StoreError
from pat_monitor.store.store import Store

log = logging.getLogger(__name__)
log.addHandler(logging.NullHandler())  # a replay's alarms are no news

_QUIET_S = 10.0  # without a failure, before the store counts as working again
_MOST_WAITING = 10_000  # gaps, or changes of alarms
_MOST_WAITING_BYTES = 64 << 20  # of readings that wait for another program's lock to end
_STEP_BYTES = 2 << 20  # of those, stored in one go, so that new readings never wait long


def stored_alarms(store: Store) -> list[Alarm]:
    return [Alarm(**state) for state in store.notes.all("alarms").values()]


def _memory_bytes(taken: Taken) -> int:
    """Roughly what a block takes while it waits, with Python's overhead for it and for each reading."""
    return (
        len(taken.data) + sum(one.numbers.nbytes for one in taken.scored) + 2000 + 500 * len(taken.readings)
    )


class Storage:
    def __init__(self, store: Store, board: AlarmBoard) -> None:
        self._store, self._board = store, board
        self._failed_s: float | None = None
        self._proven = True  # whether readings were stored since the last failure, other than a lock
        self._waiting: deque[tuple[Taken, Now]] = deque()  # oldest first
        self._waiting_bytes = 0
        self._waiting_times: set[tuple[str, int]] = set()
        self._gaps: list[Gap] = []
        self._unstored: dict[str, Gap] = {}
        self._logged = 0
        self.failures = 0

    @property
    def working(self) -> bool:
        """Whether the store can be written and no reading waits for it, so that lab pairing may read it."""
        return self._failed_s is None

    @property
    def readings_wait(self) -> bool:
        """Whether any readings are in memory only, so that a crash would lose them."""
        return bool(self._waiting)

    def is_waiting(self, reading: Reading) -> bool:
        """Whether a reading of this stream and time waits in memory."""
        return (reading.stream, reading.time_us) in self._waiting_times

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
                self._failed_s, self._proven = now.steady_s, self._proven and error.locked
                self._board.set("", "storage", "", str(error), now.wall_us)

    def add_gaps(self, gaps: Sequence[Gap]) -> None:
        self._gaps = [*self._gaps, *gaps][-_MOST_WAITING:]

    def keep(self, taken: Taken, now: Now) -> bool:
        """Store readings with their results, now or when a lock has ended. False if they become a gap."""
        if self._waiting:
            self._store_waiting(now, _STEP_BYTES + _memory_bytes(taken))
        readings = self._store.readings
        if not self._waiting:
            with self.attempt(now):
                readings.append(taken, now.wall_us)
                self._proven = True
                return True
        worth_waiting = self._waiting or readings.results.locked or readings.spectra.locked
        if not worth_waiting or self._waiting_bytes >= _MOST_WAITING_BYTES:
            self._lose(taken.readings)
            return False
        # `taken.data` has the spectra too.
        taken = taken._replace(readings=[reading._replace(spectrum=None) for reading in taken.readings])
        self._waiting.append((taken, now))
        self._waiting_bytes += _memory_bytes(taken)
        self._waiting_times.update((reading.stream, reading.time_us) for reading in taken.readings)
        return True

    def _store_waiting(self, now: Now, step_bytes: int) -> None:
        """Store about `step_bytes` of the oldest readings that wait. After any fault, they wait on."""
        goal_bytes = self._waiting_bytes - step_bytes
        with self.attempt(now):
            if self._waiting and self._store.readings.spectra.locked:
                self._store.readings.spectra.check_lock()  # or a growing gap would be recorded in pieces
            self._write_gaps()  # before the readings after them, from which a restart would resume
            while self._waiting and self._waiting_bytes > goal_bytes:
                taken, arrived = self._waiting[0]
                self._store.readings.append(taken, arrived.wall_us)
                self._proven = True
                self._pop_waiting()

    def _pop_waiting(self) -> Taken:
        taken, _ = self._waiting.popleft()
        self._waiting_bytes -= _memory_bytes(taken)
        self._waiting_times.difference_update((reading.stream, reading.time_us) for reading in taken.readings)
        return taken

    def _write_gaps(self) -> None:
        if self._gaps or self._unstored:
            self._store.readings.add_gaps([*self._gaps, *self._unstored.values()])
            self._gaps, self._unstored = [], {}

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
        """Write the gaps and the changes of alarms that are waiting, and a step of the readings that are."""
        while self._store.replaced:
            self._board.set("", "store_damaged", "", self._store.replaced.pop(), now.wall_us)
        if self._waiting or self._gaps or self._unstored:
            self._store_waiting(now, _STEP_BYTES)
        if self._board.changes:
            self._log_alarms()  # also if they can't be stored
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
        self._log_alarms()
        self._board.changes.clear()
        self._logged = 0

    def tick(self, now: Now) -> None:
        for database in self._store.databases.values():
            if database.locked:
                with self.attempt(now):
                    database.check_lock()
        if self._failed_s is None or (
            self._proven
            and not self._waiting
            and now.steady_s - self._failed_s > _QUIET_S
            and self._store.has_room()
        ):
            self._failed_s = None
            self._board.set("", "storage", "", None, now.wall_us)

    def last_try(self) -> None:
        """At a clean stop, count the store as working, so that all that waits for it is tried once more.

        On a full disk, the state folder's reserve is given up to make room. Readings that wait in memory
        are stored now, or become a gap.
        """
        if self._store.folder and not self._store.has_room():
            with suppress(OSError):
                (self._store.folder / "reserve").unlink()
        if self._waiting:
            _, newest = self._waiting[-1]
            self._store_waiting(newest, self._waiting_bytes)
        while self._waiting:
            self._lose(self._pop_waiting().readings)
        self._failed_s = None

    def log_unstored(self) -> None:
        """After the last attempt of a stop, put in the log what the store did not get."""
        for gap in (*self._gaps, *self._unstored.values()):
            log.error(
                "%s: %s readings between %s and %s are not stored (%s), and the gap could not be recorded",
                gap.stream, gap.missing or "some", time_text(gap.after_us), time_text(gap.before_us),
                gap.reason,
            )  # fmt: skip
        if self._board.changes:
            log.error(
                "The last %d changes of alarms could not be put in the journal", len(self._board.changes)
            )
