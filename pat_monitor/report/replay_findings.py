"""What came of a replay, in a form whose size doesn't grow with the count of readings."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pat_monitor.chemometrics.arrays import Bools, Floats, Ints
from pat_monitor.chemometrics.calibration import Calibration
from pat_monitor.config.streams import Stream

_BINS = 1200  # about a plot's width in pixels


class Trend:
    """The least, mean and greatest of each column, in equal bins of time. NaN counts for nothing."""

    def __init__(self, first_us: int, last_us: int, width: int) -> None:
        self._first_us, self._bin_us = first_us, (last_us - first_us) // _BINS + 1
        self.least, self.greatest = np.full((2, _BINS, width), np.nan)
        self._sums, self._counts = np.zeros((2, _BINS, width))
        self.times_us = np.zeros(_BINS, np.int64)  # of each bin's last reading
        self.filled = np.zeros(_BINS, bool)

    def add(self, times_us: Ints, numbers: Floats) -> None:
        """Take rows in time order."""
        bins, starts, sizes = np.unique(
            (times_us - self._first_us) // self._bin_us, return_index=True, return_counts=True
        )
        known = np.isfinite(numbers)
        self.least[bins] = np.fmin(self.least[bins], np.fmin.reduceat(numbers, starts))
        self.greatest[bins] = np.fmax(self.greatest[bins], np.fmax.reduceat(numbers, starts))
        self._sums[bins] += np.add.reduceat(np.where(known, numbers, 0.0), starts)
        self._counts[bins] += np.add.reduceat(known, starts)
        self.times_us[bins], self.filled[bins] = times_us[starts + sizes - 1], True

    @property
    def mean(self) -> Floats:
        return self._sums / np.where(self._counts > 0, self._counts, np.nan)


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """One property's lab values beside what one calibration gave before it knew them."""

    sampled_us: Ints
    values: Floats
    valid: Bools  # the predictions below are for these alone, and NaN elsewhere
    frozen: Floats
    corrected: Floats  # as published
    half_width: Floats
    proposed: Floats  # whether or not it was put in force


@dataclass(frozen=True, kw_only=True)
class LaneFindings:
    name: str
    calibration: Calibration
    shadow: bool
    statuses: Mapping[int, int]
    trend: Trend  # of the numbers that `core.results` lays out
    comparisons: Sequence[Comparison]  # by property; none without a lab


@dataclass(frozen=True, kw_only=True)
class Episode:
    """One alarm, from when it was raised."""

    kind: str
    subject: str
    message: str
    raised_us: int
    cleared_us: int | None = None


@dataclass(frozen=True, kw_only=True)
class Findings:
    stream: str
    settings: Stream
    source: str
    first_us: int
    last_us: int
    statuses: Mapping[int, int]  # of readings, over all live calibrations
    lanes: Sequence[LaneFindings]
    lab_outcomes: Counter[tuple[str, str]]  # by property and why it was held back; "" for used
    episodes: Sequence[Episode]
    notes: Sequence[str]
