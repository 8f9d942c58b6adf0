"""Which stored readings a lab sample belongs to, and whether the pair may teach."""

from dataclasses import dataclass

import numpy as np

from pat_monitor.acquisition.events import CLOCK_STEP
from pat_monitor.chemometrics.arrays import Floats, Ints
from pat_monitor.chemometrics.status import OUTLIER, UNUSABLE, Status, status_text
from pat_monitor.config.streams import Lab
from pat_monitor.monitoring.results import FROZEN, Results, offset

NEIGHBOURS = 10  # readings on each side that a reading is compared with
_STANDS_OUT = 3.0  # times the neighbours' median Q or T2
_LOOK_BACK_US = 300_000_000  # over which the process counts as moving
_LEAST_TOLERANCE_US = 30_000_000  # sampling times are seldom noted any closer
_CLOCK_OFF = int(Status.CLOCK_DIFFERS | Status.CLOCK_INEXACT)
_DOUBTS = {
    Status.CLOCK_STEPPED: CLOCK_STEP,
    Status.CLOCK_DIFFERS: "the analyzer's clock differs from ours, so its reading is not known",
    Status.DELAYED: "its reading came long after its timestamp, which may be wrong",
    Status.STATE_IN_DOUBT: "it was drawn at a batch change or a suspension",
    Status.STUCK_TAG: "a tag of its reading was stuck",
}


@dataclass(frozen=True, kw_only=True)
class Pair:
    reading_us: int
    held: str | None = None
    rows: Ints | None = None  # of the results that are averaged
    moving: tuple[bool, ...] = ()  # by property
    doubtful: bool = True  # whether the next reading may change the verdict


def span(sampled_us: int, lab: Lab) -> tuple[int, int]:
    """The times between which pairing needs every result; it needs `NEIGHBOURS` more on each side."""
    target_us, half_us = sampled_us - round(lab.lag_s * 1e6), round(lab.window_s * 5e5)
    return min(target_us - max(half_us, _LOOK_BACK_US), sampled_us), max(target_us + half_us, sampled_us)


def pair(
    sampled_us: int, results: Results, lab: Lab, errors: tuple[float | None, ...], *, gated: bool
) -> Pair:
    """Pair a sample with one calibration's `results` around it.

    A row that the calibration did not score has the status NO_CALIBRATION. `errors` are the
    calibration's, by property. On a `gated` stream a hole in the readings may be a cleaning cycle.
    """
    times, status = results.times_us, results.status
    target_us = sampled_us - round(lab.lag_s * 1e6)
    nearest = int(np.abs(times - target_us).argmin())
    reading_us = int(times[nearest])

    spacing_us = float(np.median(np.diff(times))) if len(times) > 2 else 0.0
    tolerance_us = max(spacing_us, 0 if gated else _LEAST_TOLERANCE_US)
    if lab.tolerance_s is not None:
        tolerance_us = lab.tolerance_s * 1e6
    if (distance_us := abs(reading_us - target_us)) > tolerance_us:
        held = f"the nearest reading is {distance_us / 1e6:.0f} s from the sampling time"
        return Pair(reading_us=reading_us, held=held)
    if status[nearest] & UNUSABLE:
        held = f"its reading is unusable: {status_text(int(status[nearest]) & UNUSABLE)}"
        return Pair(reading_us=reading_us, held=held)

    # A clock is known to be off only after some readings, so those that follow speak for this one.
    clock = int(np.bitwise_or.reduce(status[nearest:])) & _CLOCK_OFF
    for flag, held in _DOUBTS.items():
        if (status[nearest] | clock) & flag:
            return Pair(reading_us=reading_us, held=held)

    run = _run(results, nearest)
    if gated and spacing_us:
        holes = np.flatnonzero(np.diff(times) > 3 * spacing_us)
        run = run[np.searchsorted(holes, run) == np.searchsorted(holes, nearest)]
    first = np.searchsorted(times, min(target_us, sampled_us), side="right") - 1
    last = np.searchsorted(times, max(target_us, sampled_us))
    if max(first, 0) < run[0] or min(last, len(times) - 1) > run[-1]:
        return Pair(reading_us=reading_us, held="it was drawn at a batch change or a suspension")

    usable = run[status[run] & UNUSABLE == 0]
    inside = usable[(np.abs(times[usable] - target_us) <= lab.window_s * 5e5) | (usable == nearest)]
    rows = inside[[not _stands_out(results, usable, row) for row in inside]]
    if not len(rows):
        return Pair(reading_us=reading_us, held="its reading is an outlier among those around it")
    moving = tuple(
        _moving(times[usable], results.numbers[usable, offset(column) + FROZEN], error, spacing_us)
        for column, error in enumerate(errors)
    )
    if clock and (any(moving) or len(run) < len(times)):
        return Pair(
            reading_us=reading_us, held="the analyzer's clock is minutes off, and the process was changing"
        )
    # What follows an outlier decides whether it was passing or lasting, unless it is like those before it.
    doubtful = _stands_out(results, usable[usable <= nearest], nearest)
    return Pair(reading_us=reading_us, rows=rows, moving=moving, doubtful=doubtful)


def _run(results: Results, row: int) -> Ints:
    """The unbroken rows around `row` that are in its batch and not suspended."""
    other = np.array([batch != results.batches[row] for batch in results.batches])
    breaks = np.flatnonzero(other | (results.status & Status.SUSPENDED != 0))
    return np.arange(breaks[breaks < row].max(initial=-1) + 1, breaks[breaks > row].min(initial=len(other)))


def _stands_out(results: Results, usable: Ints, row: int) -> bool:
    """An outlier stands out if it is unlike both sides. After a lasting shift it is like one of them."""
    if not results.status[row] & (OUTLIER | Status.OTHER_OUTLIER):
        return False
    at = int(np.searchsorted(usable, row))
    sides = [
        s for s in (usable[max(at - NEIGHBOURS, 0) : at], usable[at + 1 : at + 1 + NEIGHBOURS]) if len(s)
    ]
    if not sides:
        return False
    if results.status[row] & Status.OTHER_OUTLIER:
        flagged = results.status & (OUTLIER | Status.OTHER_OUTLIER) != 0
        return not any(flagged[side].mean() > 0.5 for side in sides)
    usual = np.max([np.median(results.numbers[side, :2], axis=0) for side in sides], axis=0)
    past = results.status[row] & np.array([Status.HIGH_RESIDUAL, Status.HIGH_LEVERAGE]) != 0
    return bool(np.any(past & (results.numbers[row, :2] > _STANDS_OUT * usual)))


def _moving(times_us: Ints, values: Floats, error: float | None, spacing_us: float) -> bool:
    """Whether a clear trend moves the prediction by its error in five minutes, or between slower readings."""
    if len(values) < 5 or error is None:
        return False
    t, y = (times_us - times_us.mean()) / max(_LOOK_BACK_US, spacing_us), values - values.mean()
    slope = t @ y / (t @ t)
    scatter = np.sum((y - slope * t) ** 2) / (len(y) - 2)
    return bool(abs(slope) > error and slope**2 * (t @ t) > 9 * scatter)
