"""A slower or faster node beside a stream: what was its value at a reading's time?"""

from collections import deque
from collections.abc import Iterable, Iterator

from pat_monitor.core.acquisition.samples import BAD, OVERFLOW, Sample
from pat_monitor.core.acquisition.timeline import CLOCKS_DIFFER_US

MOST_SAMPLES = 5000
NEAR_US = 2_000_000
_UNKNOWN = BAD | 0x7FFF_0000  # no server sends this code


class Signal:
    """Samples go in as they arrive, and are looked up in the order of the readings."""

    __slots__ = ("current", "in_step", "later", "past")

    def __init__(self) -> None:
        self.current: Sample | None = None
        self.later: deque[Sample] = deque()
        self.past: Signal | None = None  # the same node's history, while a gap is being filled
        self.in_step = True  # the last reading had a sample with its own timestamp

    @property
    def newest(self) -> Sample | None:
        return self.later[-1] if self.later else self.current

    def add(self, samples: Iterable[Sample], server_us: int) -> None:
        later = self.later
        for sample in samples:
            if not (sample.source_us and sample.server_us):
                known_us = sample.server_us or server_us
                sample = Sample(sample.value, sample.code, sample.source_us or known_us, known_us)
            if sample.code & OVERFLOW == OVERFLOW:
                self.interrupt()
            while later and later[-1].source_us > sample.source_us:
                later.pop()
            later.append(sample)
        while len(later) > MOST_SAMPLES:
            self.current = later.popleft()._replace(code=_UNKNOWN)  # a reading may be older still

    def interrupt(self) -> None:
        """Changes may have been missed, so the newest value no longer holds past its own time."""
        if (newest := self.newest) and newest.code != _UNKNOWN:
            self.later.append(Sample(None, _UNKNOWN, newest.source_us + 1, newest.server_us))

    def lags(self, time_us: int) -> bool:
        """Whether a sample for this time is probably still on its way."""
        newest = self.newest
        if newest is None:
            return self.in_step
        return self.in_step and self.current is not None and newest.source_us < time_us

    def until(self, time_us: int) -> Iterator[Sample]:
        """The samples from the last reading's up to this time, without moving on."""
        if self.current:
            yield self.current
        for sample in self.later:
            if sample.source_us > time_us:
                return
            yield sample

    def at(self, time_us: int, server_us: int) -> Sample | None:
        """Move on to a reading, and return the sample that held then, if that is known.

        `server_us` is when the server had the reading, or 0 for one from before we listened.
        """
        later, current = self.later, self.current
        while later:
            ahead_us = later[0].source_us - time_us
            # A node on another clock is placed by the order in which the server learned of the two.
            if ahead_us > 0 and not (ahead_us > CLOCKS_DIFFER_US and later[0].server_us <= server_us):
                break
            current = later.popleft()
        self.current = current
        self.in_step = current is not None and current.source_us == time_us
        if not server_us:
            if self.past and (recalled := self.past.at(time_us, 0)):
                return recalled
            known = current is not None and current.code != _UNKNOWN and current.source_us <= time_us
            return current if known else None
        if current is not None and current.code != _UNKNOWN:
            return current
        if later and later[0].server_us <= server_us + NEAR_US and later[0].code != _UNKNOWN:
            return later[0]  # we have only just begun to listen
        return None
