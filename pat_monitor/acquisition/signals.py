"""A slower or faster node beside a stream: what was its value when a reading was made?

The node and the analyzer may each have their own clock. Their timestamps are compared only where both lead
the server's by the same amount. Otherwise the server's clock orders them.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from pat_monitor.acquisition.samples import BAD, OVERFLOW, Moment, Sample, same_value

MOST_SAMPLES = 5000
NEAR_US = 2_000_000
SAME_CLOCK_US = 1_000_000
_UNKNOWN = BAD | 0x7FFF_0000  # marks a time for which the value is not known; no server sends it


class Heard(NamedTuple):
    """A `Sample` with both its timestamps, and its arrival on our steady clock."""

    value: Any
    code: int
    source_us: int
    server_us: int
    arrived_s: float


class ReadingTime(NamedTuple):
    """When a reading was made."""

    source_us: int  # by the analyzer's clock
    server_us: int = 0  # when the server had it; 0 for a reading from before we listened
    made_us: int = 0  # by the server's clock; 0 if that is not known, as for a reading that came late
    after_s: float = -math.inf  # whatever reached us before this, on our steady clock, came before it

    def shares_clock(self, sample: Heard) -> bool:
        skew_us = sample.source_us - sample.server_us - (self.source_us - self.server_us)
        return sample.source_us == self.source_us or abs(skew_us) <= SAME_CLOCK_US

    def follows(self, sample: Heard) -> bool:
        """Whether the node took this value before the reading was made, or with it."""
        by_stamps = sample.source_us <= self.source_us
        sample_ahead = sample.source_us - sample.server_us > SAME_CLOCK_US
        reading_ahead = self.source_us - self.server_us > SAME_CLOCK_US and self.server_us
        if not self.made_us:
            return by_stamps or (sample_ahead and not reading_ahead and sample.server_us <= self.source_us)
        if sample.arrived_s < self.after_s and sample.server_us > self.server_us + NEAR_US:
            return True  # even the two server timestamps are from different clocks
        came_together = sample_ahead and reading_ahead and sample.server_us == self.server_us
        if came_together or self.shares_clock(sample):
            return by_stamps
        return sample.server_us <= self.server_us and min(sample.source_us, sample.server_us) <= self.made_us

    def age_us(self, sample: Heard) -> int:
        """How old a sample was when the reading was made."""
        if self.made_us and not self.shares_clock(sample):
            return self.made_us - min(sample.source_us, sample.server_us)
        stamp_us = sample.source_us if sample.source_us <= self.source_us else sample.server_us
        return abs(self.source_us - stamp_us)


class Signal:
    """One node's recent values. They are added as they arrive, and looked up reading by reading."""

    def __init__(self) -> None:
        self.current: Heard | None = None
        self.later: deque[Heard] = deque()
        self.past: Signal | None = None  # the same node's history, while a gap is being filled
        self.in_step = True  # the last reading had a sample with its own timestamp
        self._changed: Heard | None = None  # the sample that brought the current value

    @property
    def newest(self) -> Heard | None:
        return self.later[-1] if self.later else self.current

    def add(self, samples: Iterable[Sample], moment: Moment) -> None:
        later = self.later
        for value, code, source_us, server_us in samples:
            server_us = server_us or moment.server_us or source_us
            sample = Heard(value, code, source_us or server_us, server_us, moment.now_s)
            if code & OVERFLOW == OVERFLOW:
                self.interrupt()
            # A sample from before a clock went back would hold up all that follow it.
            while (
                later
                and later[-1].source_us > sample.source_us
                and (later[-1].server_us >= server_us or later[-1].code == _UNKNOWN)
            ):
                later.pop()
            later.append(sample)
        while len(later) > MOST_SAMPLES:
            self.current = later.popleft()._replace(code=_UNKNOWN)  # a waiting reading may need a dropped one

    def interrupt(self) -> None:
        """Changes may have been missed, so the newest value no longer holds past its own time."""
        if (newest := self.newest) and newest.code != _UNKNOWN:
            self.later.append(newest._replace(value=None, code=_UNKNOWN, source_us=newest.source_us + 1))

    def lags(self, time_us: int) -> bool:
        """Whether a sample for this time is probably still on its way."""
        newest = self.newest
        if newest is None:
            return self.in_step
        return self.in_step and self.current is not None and newest.source_us < time_us

    def until(self, time_us: int) -> Iterator[Heard]:
        """The samples from the last reading's up to this timestamp, without moving on."""
        if self.current:
            yield self.current
        for sample in self.later:
            if sample.source_us > time_us:
                return
            yield sample

    def at(self, when: ReadingTime) -> Heard | None:
        """Move on to a reading, and return the sample that held then, if that is known."""
        later, current = self.later, self.current
        while later and when.follows(later[0]):
            before, current = current, later.popleft()
            if before and before.code != _UNKNOWN and not same_value(before.value, current.value):
                self._changed = current
        self.current = current
        self.in_step = current is not None and current.source_us == when.source_us
        if not when.server_us:
            if self.past and (recalled := self.past.at(when)):
                return recalled
            known = current is not None and current.code != _UNKNOWN and when.follows(current)
            return current if known else None
        if current is not None and current.code != _UNKNOWN:
            return current
        if later and later[0].server_us <= when.server_us + NEAR_US and later[0].code != _UNKNOWN:
            return later[0]  # we have only just begun to listen
        return None

    def changed_meanwhile(self, when: ReadingTime, *, in_measurement: bool) -> bool:
        """After `at`: whether the value changed between the reading's timestamp and its arrival.

        Such a change came before the reading if the analyzer's clock is slow, and after it if the reading
        was delayed. `in_measurement` counts it also where the lag is no more than one measurement takes.
        """
        if not when.made_us or when.server_us - when.source_us <= NEAR_US:
            return False
        if (changed := self._changed) and when.source_us < min(changed.source_us, changed.server_us):
            return True
        held = self.current and self.current.value
        waiting = (one for one in self.later if one.server_us < when.server_us - SAME_CLOCK_US)
        return in_measurement and any(not same_value(one.value, held) for one in waiting)
