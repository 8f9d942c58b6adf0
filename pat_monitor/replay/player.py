"""Play one stream's readings, lab values and operators' actions in the order of their arrival."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, chain, groupby
from typing import NamedTuple

from pat_monitor.acquisition.events import LATEST_US, Delivery, LabValue, Now, Reading
from pat_monitor.errors import InputError
from pat_monitor.lab.pairing import NEIGHBOURS, span
from pat_monitor.lab.versions import Origin
from pat_monitor.monitoring.setup import Setup
from pat_monitor.monitoring.stream import RunningStream
from pat_monitor.station.station import Station
from pat_monitor.store.readings import Row
from pat_monitor.store.retention import forget_before
from pat_monitor.store.store import Store

Action = Callable[[Station, Now], object]


class Event(NamedTuple):
    """A lab value or an operator's action. It counts for the readings after `time_us`."""

    time_us: int
    what: LabValue | Action
    origin: Origin = "folder"


def reported(value: LabValue) -> Event:
    """A lab value at its reported time. None is known before its sample was drawn."""
    return Event(max(value.reported_us or value.sampled_us, value.sampled_us), value)


class Player:
    """Plays `blocks` of readings, in time order. Their size changes no result.

    `store` gets the lab outcomes, revisions and journal. It keeps only the readings that pairing needs.
    """

    def __init__(self, setup: Setup, store: Store, blocks: Iterable[Sequence[Reading]]) -> None:
        first = next(rest := iter(blocks))
        self._blocks, first_us = chain([first], rest), [reading.time_us for reading in first[:10]]
        self.store, self.station = store, Station(store, setup, Now.at(first_us[0]), recorded_us=first_us)
        (self._name,) = self.station.streams

    @property
    def stream(self) -> RunningStream:
        return self.station.streams[self._name]

    def play(self, events: Iterable[Event]) -> Iterator[list[Row]]:
        """Yield each block's results."""
        events = sorted(events, key=lambda event: event.time_us)
        drawn_us = (
            one.what.sampled_us if isinstance(one.what, LabValue) else LATEST_US for one in events[::-1]
        )
        earliest_us = [*accumulate(drawn_us, min, initial=LATEST_US)][::-1]
        done = 0
        for block in self._blocks:
            times_us, start = [reading.time_us for reading in block], 0
            while start < len(block):
                first = done
                while done < len(events) and events[done].time_us < times_us[start]:
                    done += 1
                self._act(events[first:done])
                end = bisect_right(times_us, events[done].time_us) if done < len(events) else len(block)
                self._deliver(Delivery(readings=list(block[start:end])), times_us[end - 1])
                start = end
            yield self.store.readings.rows(self.stream.name, times_us[0], times_us[-1])
            self._forget(min(earliest_us[done], times_us[-1]))
        self._act(events[done:])

    def _act(self, events: Sequence[Event]) -> None:
        for (time_us, origin), group in groupby(events, lambda event: (event.time_us, event.origin)):
            together = [event.what for event in group]
            if values := [what for what in together if isinstance(what, LabValue)]:
                self._deliver(Delivery(lab_values=values), time_us, origin)
            for action in (what for what in together if not isinstance(what, LabValue)):
                action(self.station, Now.at(time_us))

    def _deliver(self, delivery: Delivery, time_us: int, origin: Origin = "folder") -> None:
        station, now = self.station, Now.at(time_us)
        station.deliver(delivery, now, origin=origin)
        while station.catch_up(now):
            pass
        if not station.storage.working:
            # A monitor carries on without learning. A replay that did so would give other numbers.
            faults = (alarm.message for alarm in station.board.of("") if alarm.kind == "storage")
            raise InputError(f"The replay's scratch space failed: {next(faults, '')}")

    def _forget(self, needed_us: int) -> None:
        name, lab = self.stream.name, self.stream.settings.lab
        if lab:
            needed_us = span(min([needed_us, *self.store.labs.unsettled(name)[:1]]), lab)[0]
        if kept_us := self.store.readings.times(name, needed_us, -NEIGHBOURS - 1):
            forget_before(self.store.readings, name, kept_us[-1])
