"""Play one stream's readings and lab values in the order in which they would have arrived."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate

from pat_monitor.core.events import Delivery, LabValue, Reading
from pat_monitor.core.pairing import NEIGHBOURS, span
from pat_monitor.core.results import Now
from pat_monitor.core.setup import Setup
from pat_monitor.history.readings import LATEST_US, Row
from pat_monitor.history.retention import forget_before
from pat_monitor.history.store import Store
from pat_monitor.station.station import Station


class Player:
    """`store` gets the lab outcomes, revisions and journal. It keeps only readings that pairing needs."""

    def __init__(self, setup: Setup, store: Store, first_us: int) -> None:
        self.store, self.station = store, Station(store, setup, _at(first_us))
        (self.stream,) = self.station.streams.values()

    def play(self, blocks: Iterable[Sequence[Reading]], labs: Iterable[LabValue]) -> Iterator[list[Row]]:
        """Yield each block's results. Readings must rise in time. No value is known before its sample."""
        values = [
            replace(one, reported_us=max(one.reported_us or one.sampled_us, one.sampled_us)) for one in labs
        ]
        values.sort(key=lambda one: one.reported_us or 0)
        reported_us = [one.reported_us or 0 for one in values]
        earliest_us = [*accumulate((one.sampled_us for one in reversed(values)), min, initial=LATEST_US)][
            ::-1
        ]
        given, last_us = 0, 0
        for block in blocks:
            last_us = block[-1].time_us
            due = bisect_left(reported_us, last_us)
            self._deliver(Delivery(readings=list(block), lab_values=values[given:due]), None, last_us)
            given = due
            yield self.store.readings.rows(self.stream.name, block[0].time_us, last_us)
            self._forget(min(earliest_us[given], last_us))
        last_us = max(last_us, *reported_us[-1:], 0)
        self._deliver(Delivery(lab_values=values[given:]), _at(last_us), last_us)

    def _deliver(self, delivery: Delivery, now: Now | None, last_us: int) -> None:
        self.station.deliver(delivery, now, origin="folder")
        while self.station.catch_up(_at(last_us)):
            pass

    def _forget(self, needed_us: int) -> None:
        name, lab = self.stream.name, self.stream.settings.lab
        if lab:
            needed_us = span(min([needed_us, *self.store.labs.unsettled(name)[:1]]), lab)[0]
        if kept_us := self.store.readings.times(name, needed_us, -NEIGHBOURS - 1):
            forget_before(self.store.readings, name, kept_us[-1])


def _at(time_us: int) -> Now:
    return Now(time_us, time_us / 1e6)
