"""Readings and results in the compact form in which they are stored."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pat_monitor.acquisition.events import Reading
from pat_monitor.chemometrics.arrays import Floats, Ints

# A result is a row of numbers: these, then `PER_PROPERTY` for each property. NaN stands for absent.
DIAGNOSTICS = ("q", "t2", "leverage", "neighbour")
PER_PROPERTY = ("value", "frozen", "half_width", "revision")
VALUE, FROZEN, HALF_WIDTH, REVISION = range(len(PER_PROPERTY))


def offset(column: int) -> int:
    """Where the numbers of the property in `column` start; given the count of properties, a row's length."""
    return len(DIAGNOSTICS) + len(PER_PROPERTY) * column


class Layout(NamedTuple):
    """How to read a reading's bytes: the spectrum, then each tag as a float64."""

    dtype: str
    points: int
    axis: bytes | None  # float64
    tags: tuple[str, ...]

    @classmethod
    def of(cls, spectrum: NDArray[Any] | None, axis: Floats | None, tags: tuple[str, ...]) -> "Layout":
        dtype, points = ("<f8", 0) if spectrum is None else (spectrum.dtype.str, spectrum.size)
        return _shared(cls(dtype, points, None if axis is None else np.asarray(axis, "<f8").tobytes(), tags))

    @property
    def axis_values(self) -> Floats | None:
        return None if self.axis is None else np.frombuffer(self.axis, "<f8")

    @property
    def size(self) -> int:
        return self.points * np.dtype(self.dtype).itemsize + 8 * len(self.tags)

    def unpack(self, data: bytes, count: int) -> tuple[NDArray[Any] | None, Floats | None]:
        """The spectra and tags of `count` readings laid end to end, one a row."""
        rows = np.frombuffer(data, np.uint8).reshape(count, self.size)
        split = self.size - 8 * len(self.tags)
        return (
            rows[:, :split].view(self.dtype) if self.points else None,
            rows[:, split:].view("<f8") if self.tags else None,
        )


@lru_cache(maxsize=256)
def _shared(layout: Layout) -> Layout:
    """Equal layouts become one object, which is then known without comparing axes."""
    return layout


class Inputs(NamedTuple):
    """One reading's spectrum and tags."""

    layout: Layout
    data: bytes


class Scored(NamedTuple):
    """Results that were computed together, one a row."""

    readings: list[int]  # indexes into `Taken.readings`
    calibrations: list[str]  # ids; "" where no calibration applies
    shadow: list[bool]
    status: list[int]
    numbers: Floats


class Taken(NamedTuple):
    """What is to be stored of some readings."""

    readings: Sequence[Reading]
    layouts: list[Layout]
    data: bytes  # the readings, end to end
    starts: list[int]  # of each in `data`
    scored: list[Scored]


@dataclass(frozen=True, kw_only=True)
class Results:
    """Stored results of one stream under one calibration, in time order."""

    times_us: Ints
    status: Ints
    batches: Sequence[str | None]
    numbers: Floats
