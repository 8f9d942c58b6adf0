"""Deliveries and ticks in; stored results, corrections and alarms out."""

import logging
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby, pairwise
from statistics import median

from pat_monitor.acquisition.events import Delivery, LabValue, Now, Reading, Trouble
from pat_monitor.acquisition.timeline import DAY_US, is_set_right
from pat_monitor.chemometrics.calibration import Calibration
from pat_monitor.config.streams import Stream
from pat_monitor.files.times import time_text
from pat_monitor.lab.versions import Origin
from pat_monitor.monitoring.alarms import AlarmBoard
from pat_monitor.monitoring.calibration_set import CalibrationSet
from pat_monitor.monitoring.lane import Lane
from pat_monitor.monitoring.monitor import Monitor
from pat_monitor.monitoring.pace import Pace
from pat_monitor.monitoring.scoring import Banks
from pat_monitor.monitoring.setup import Setup
from pat_monitor.monitoring.stream import BACKFILLED, StreamState
from pat_monitor.monitoring.stuck_tags import Habit
from pat_monitor.station import calibration_sets, renaming
from pat_monitor.station.lab_desk import Agenda, LabDesk
from pat_monitor.station.lab_habits import note_habits
from pat_monitor.station.learning import MONITOR, Learning
from pat_monitor.station.storage import Storage, stored_alarms
from pat_monitor.store.database import StoreError
from pat_monitor.store.readings import LATEST_US
from pat_monitor.store.renaming import rename_records, rename_results
from pat_monitor.store.store import Store

log = logging.getLogger(__name__)

_MOST_UNSTORED_LAB_VALUES = 100_000


class Station:
    def __init__(self, store: Store, setup: Setup, now: Now) -> None:
        self.store, self.board = store, AlarmBoard(stored_alarms(store))
        self.monitor, self.storage = Monitor(self.board), Storage(store, self.board)
        self.streams = self.monitor.streams
        self.learning = Learning(store, self.monitor)
        self.desk = LabDesk(store, self.learning)
        # What waits for the records while they can't be written.
        self._inbox: deque[tuple[LabValue, Origin]] = deque(maxlen=_MOST_UNSTORED_LAB_VALUES)
        self._resets: dict[str, tuple[int, str]] = {}
        self._late: dict[str, set[int]] = {}
        self._last_batches: dict[str, str | None] = {}
        self._stuck: dict[str, dict[str, float]] = store.notes.all("stuck tags")  # as stored
        self._note_restore(now)
        self.configure(setup, now)

    def configure(self, setup: Setup, now: Now) -> None:
        """Take up a configuration whole or, if that raises, not at all."""
        store, site = self.store, setup.site
        self.learning.begin_loading()
        renamed = renaming.renamed_streams(store, self.board, setup)
        for name, formers in store.notes.all("former names").items():
            if formers[-1] not in site.streams:
                rename_results(store, formers[-1], name)  # in case the monitor stopped half-way
        streams = {
            name: self.streams.get(name) or self._recall(name, renamed.get(name, name), now)
            for name in site.streams
        }
        with store.records.transaction():
            for id in setup.files.keys() - store.archive.names().keys():
                store.archive.add(id, *setup.files[id])
            store.journal.write(now.wall_us, MONITOR, "configuration loaded", sha256=setup.digest)
            for name, old in renamed.items():
                rename_records(store, old, name)
                store.journal.write(now.wall_us, MONITOR, "stream renamed", name, was=old)
                store.records.after_commit(partial(self._take_over, old, name, now))
            for name, stream in streams.items():
                store.notes.put("nodes", name, renaming.nodes_of(site.streams[name]))
                calibration_sets.forget_promotions(store, name, setup.calibration_sets[name])
                calibration_set, pending = calibration_sets.choose(
                    store, name, site.streams[name], setup.calibration_sets[name]
                )
                self.line_up(
                    stream, site.streams[name], calibration_set, pending, setup.calibrations, now.wall_us
                )
        self.setup, self.monitor.banks = setup, Banks()
        self.streams.clear()
        self.streams.update(streams)
        servers = {server for settings in site.streams.values() for server in settings.servers}
        for alarm in self.board.listed():
            if alarm.stream not in streams if alarm.stream else alarm.subject not in {"", *servers}:
                self.board.remove(alarm, now.wall_us)
        self.monitor.troubles.reconsider(now)
        self.storage.flush(now)

    def _take_over(self, old: str, name: str, now: Now) -> None:
        """Give a renamed stream what is not in the records."""
        self.board.rename(old, name, now.wall_us)
        self._inbox = deque(
            (
                (replace(value, stream=name) if value.stream == old else value, origin)
                for value, origin in self._inbox
            ),
            _MOST_UNSTORED_LAB_VALUES,
        )
        with self.storage.attempt(now):
            rename_results(self.store, old, name)

    def _note_restore(self, now: Now) -> None:
        """What people did after a backup was made is not in it."""
        store = self.store
        if store.restored:
            made_us = max((entry.time_us for entry in store.journal.latest(1)), default=now.wall_us)
            with store.records.transaction():
                store.notes.put("restores", "last", [made_us, now.wall_us])
                store.journal.write(now.wall_us, MONITOR, "backup restored", made_us=made_us)
            message = f"The state is a backup from {time_text(made_us)}, and lacks what people changed since"
            self.board.set("", "store_restored", "", message, now.wall_us)
            store.restored = False
        if restored := store.notes.get("restores", "last"):
            self.desk.restored = restored[0], restored[1]

    def line_up(
        self, stream: StreamState, settings: Stream, calibration_set: CalibrationSet, pending: CalibrationSet | None,
        calibrations: Mapping[str, Calibration], now_us: int, who: str = MONITOR, why: str = "",
    ) -> None:  # fmt: skip
        """Give a stream its calibrations and their corrections, once the open transaction is committed."""
        calibration_sets.record(self.store, stream.name, calibration_set, now_us, who, why)
        lanes = []
        for id in (*calibration_set.live, *calibration_set.shadow):
            calibration = calibrations.get(id) or self.store.archive.load(id)
            lanes.append(
                Lane(
                    stream.name,
                    settings,
                    calibration,
                    calibration_set.names[id],
                    shadow=id in calibration_set.shadow,
                )
            )
            if settings.lab:
                self.learning.load(lanes[-1], stream.lanes.get(id), now_us)
        habits: dict[str, Habit] = {}
        for id in (lane.id for lane in lanes if lane.calibration.tags and not lane.shadow):
            habits |= self.store.archive.tag_habits(id)

        def install() -> None:
            stream.configure(settings, calibration_set, pending, lanes, habits, now_us)
            for name in stream.properties if settings.lab else ():
                note_habits(self.store, stream, name, now_us)
            stream.judge_corrections(now_us)

        self.store.records.after_commit(install)

    def _recall(self, name: str, stored_as: str, now: Now) -> StreamState:
        """A stream as its last stored readings left it."""
        stream, readings = StreamState(name, self.board, Pace(now.steady_s, None)), self.store.readings
        with self.storage.attempt(now):
            # A clock that was far ahead leaves readings in the future. The last to be stored are what counts.
            ends = [
                readings.rows(stored_as, last_us, last_us)[-1]
                for before_us in (now.wall_us + DAY_US, LATEST_US)
                for last_us in readings.times(stored_as, before_us, -1)
            ]
            if last := max(ends, key=lambda row: (row.block, row.time_us), default=None):
                times_us = readings.times(stored_as, last.time_us + 1, -10)
                if len(times_us) > 3:
                    stream.pace = Pace(now.steady_s, median(a - b for a, b in pairwise(times_us)) / 1e6)
                stream.last_us, stream.batch = last.time_us, last.batch
                stream.clock.remember(last.status)
                if inputs := readings.inputs([last])[0]:
                    spectrum = inputs.data[: len(inputs.data) - 8 * len(inputs.layout.tags)]
                    stream.admission.remember(spectrum, last.status)
        stream.stuck_tags.remember(self._stuck.get(stored_as, {}))
        self._last_batches[name] = self.store.notes.get("batches", stored_as)
        return stream

    def deliver(self, delivery: Delivery, now: Now | None, source: str = "", origin: Origin = "node") -> None:
        """Store all of a delivery, or raise the storage alarm. With no `now`, readings keep their own time.

        A lab value counts for the readings whose time is after the time at which it was reported.
        """
        last = now or Now.at(delivery.readings[-1].time_us if delivery.readings else 0)
        for trouble in delivery.troubles:
            self.monitor.troubles.report(trouble, source, last)
        if delivery.gaps:
            for gap in delivery.gaps:
                if stream := self.streams.get(gap.stream):
                    stream.gaps, stream.lost = stream.gaps + 1, stream.lost + (gap.missing or 0)
            self.storage.add_gaps(delivery.gaps)
            self.storage.flush(last)  # before the readings after them, from which a restart would resume
        waiting: dict[str, deque[LabValue]] = {}
        for value in sorted(delivery.lab_values, key=_reported_us):
            waiting.setdefault(value.stream, deque()).append(value)

        block: list[Reading] = []
        newest: dict[str, int] = {}
        late: set[tuple[str, int]] = set()
        for reading in delivery.readings:
            name, time_us = reading[0], reading[1]
            if (stream := self.streams.get(name)) is None:
                continue
            newest_us = newest.get(name, stream.last_us)
            if now and newest_us is not None and is_set_right(newest_us, time_us, now.wall_us):
                block = self._take(block, now)
                stream.last_us = newest_us = None
            if newest_us is not None and time_us <= newest_us:
                block = self._take(block, now) if name in newest else block
                newest.pop(name, None)
                if (name, time_us) not in late and not self._is_stored(reading, last):
                    late.add((name, time_us))
                    block.append(reading._replace(status=reading.status | BACKFILLED))
                continue
            if stream.settings.lab is None:
                newest[name] = time_us
                block.append(reading)
                continue
            values = waiting.get(name)
            new_batch = reading[6] is not None and reading[6] != self._last_batches[name]
            if new_batch or (values and _reported_us(values[0]) < time_us):
                block = self._take(block, now)
                while values and _reported_us(values[0]) < time_us:
                    self._inbox.append((values.popleft(), origin))
                if new_batch:
                    self._change_batch(stream, reading)
                self._attend([stream], now or Now.at(time_us))
            newest[name] = time_us
            block.append(reading)
            agenda = self.desk.agendas[name]
            agenda.count += 1
            if (time_us >= agenda.due_us or agenda.count >= agenda.due_count) and self.storage.working:
                block = self._take(block, now)
                self._attend([stream], now or Now.at(time_us))
        self._take(block, now)
        for name, time_us in late:
            self._late.setdefault(name, set()).add(time_us)
        self._inbox.extend((value, origin) for values in waiting.values() for value in values)
        if self._inbox or self._late:
            self._attend((), last)
        self.storage.flush(last)

    def _is_stored(self, reading: Reading, now: Now) -> bool:
        if self.storage.is_waiting(reading):
            return True
        with self.storage.attempt(now):
            return bool(self.store.readings.rows(reading.stream, reading.time_us, reading.time_us, 1))
        return True

    def _take(self, block: list[Reading], now: Now | None) -> list[Reading]:
        """Score and store a block, and return the next one, empty."""
        if block:
            last = now or Now.at(block[-1].time_us)
            if not self.storage.keep(self.monitor.take(block, now), last):
                for reading in block:
                    self.streams[reading.stream].lost += 1
        return []

    def _change_batch(self, stream: StreamState, reading: Reading) -> None:
        before, self._last_batches[stream.name] = self._last_batches[stream.name], reading.batch
        resets = before is not None and stream.settings.batch and stream.settings.batch.on_change == "reset"
        why = f"the batch changed to {reading.batch}" if resets else ""
        if why or stream.name not in self._resets:
            self._resets[stream.name] = reading.time_us, why
        for lane in stream.lanes.values() if why else ():
            lane.corrected = False  # also if the reset has to wait for the store

    def _attend(self, streams: Iterable[StreamState], now: Now) -> None:
        """Do these streams' lab work, and all that is waiting. Learning pauses while the store fails."""
        if not self.storage.working:
            return
        store, values = self.store, sorted(self._inbox, key=lambda entry: (entry[0].stream, entry[1]))
        work = {
            key: [value for value, _ in group]
            for key, group in groupby(values, lambda e: (e[0].stream, e[1]))
        }
        names = {stream.name for stream in streams} | self._late.keys()
        work |= {(name, "node"): [] for name in names - {name for name, _ in work}}
        with self.storage.attempt(now):
            for name, (reset_us, why) in list(self._resets.items()):
                with store.records.transaction():
                    store.notes.put("batches", name, self._last_batches[name])
                    if why and name in self.streams:
                        self.learning.reset(self.streams[name], None, reset_us, MONITOR, why, now.wall_us)
                del self._resets[name]
            for (name, origin), some in work.items():
                if (stream := self.streams.get(name)) and stream.settings.lab:
                    self._accept(stream, some, origin, now)
            self._inbox.clear()
            self._late.clear()

    def _accept(self, stream: StreamState, values: Sequence[LabValue], origin: Origin, now: Now) -> None:
        problem = None
        try:
            with self.store.records.transaction():
                if stream.name in self._late:
                    self.store.labs.unsettle(stream.name, self._late[stream.name])
                    self.desk.agendas[stream.name].again.clear()
                self.desk.accept(stream, values, origin, now.wall_us)
        except StoreError:
            raise
        except Exception as error:
            if self.store.folder is None:
                raise  # a replay has no other streams to protect
            log.exception("%s: lab values could not be processed", stream.name)
            self.desk.agendas[stream.name] = Agenda(due_us=LATEST_US, due_count=float("inf"))
            problem = f"Lab work failed with {error!r}, and {len(values)} values were left out"
        if problem or (values and self.board.is_active(stream.name, "lab_source")):
            self.monitor.troubles.report(
                Trouble(kind="lab_source", subject=stream.name, problem=problem), "", now
            )

    @property
    def caught_up(self) -> bool:
        """Whether every reading and lab value that was delivered is stored."""
        return not (self._inbox or self.storage.readings_wait)

    def catch_up(self, now: Now) -> bool:
        """Take one bounded step through the lab work that is waiting, and say whether there is more."""
        behind = self._behind()[:1]
        if behind or self._inbox or self._resets or self._late:
            self._attend(behind, now)
        return self.storage.working and bool(self._behind())

    def _behind(self) -> Sequence[StreamState]:
        agendas = self.desk.agendas
        return [
            stream
            for name, stream in self.streams.items()
            if stream.settings.lab
            and (
                agendas[name].backlog or any(t.behind for lane in stream.lanes.values() for t in lane.tracks)
            )
        ]

    def tick(self, now: Now) -> None:
        self.monitor.tick(now)
        self.storage.tick(now)
        self._keep_stuck_tags(now)
        self.storage.flush(now)

    def _keep_stuck_tags(self, now: Now) -> None:
        for name, stream in self.streams.items():
            stuck = stream.stuck_tags.stuck_values() if stream.stuck_tags.watching else {}
            if stuck != self._stuck.get(name, {}) and self.storage.working:
                with self.storage.attempt(now):
                    self.store.notes.put("stuck tags", name, stuck or None)
                    self._stuck[name] = stuck

    def close(self, now: Now) -> None:
        """Store what still waits in memory. The log gets each lab value that even so can't be."""
        self.storage.last_try()
        self._attend((), now)
        self.storage.flush(now)
        for value, _ in self._inbox:
            log.error(
                "%s: a lab value could not be stored, so enter it again: %s = %s, drawn at %s",
                *(value.stream, value.property, value.text or value.value, time_text(value.sampled_us)),
            )


def _reported_us(value: LabValue) -> int:
    return LATEST_US if value.reported_us is None else value.reported_us
