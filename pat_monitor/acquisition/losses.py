"""Are readings missing between two? The counter knows best, then the period, then the link."""

from typing import NamedTuple

from pat_monitor.acquisition.samples import Doubt
from pat_monitor.acquisition.signals import Heard


class Loss(NamedTuple):
    """Readings that are missing before one that came. `missing` is None if their number is unknown."""

    missing: int | None
    reason: str


def _skipped(spacing_us: int, period_us: float) -> int:
    return max(0, round(spacing_us / period_us) - 1)


class Losses:
    """Finds where a stream's readings are missing, and how many."""

    def __init__(self, period_s: float | None) -> None:
        self.period_us = period_s * 1e6 if period_s else None
        self._count: int | None = None  # the counter's last value
        self._due: int | None = None  # its value for the next reading, if none is missing

    def before(
        self,
        time_us: int,
        spacing_us: int | None,
        counter: Heard | None,
        doubt: Doubt | None,
        rhythm_us: float | None,
    ) -> Loss | None:
        """Judge the step to the next reading. `spacing_us` is None where time says nothing."""
        period_us = self.period_us or rhythm_us
        by_time = _skipped(spacing_us, period_us) if period_us and spacing_us is not None else None
        if counter and self._due is not None and counter.value != self._count:
            by_count = int(counter.value) - self._due
            # A counter with timestamps of its own may be one early or late.
            if by_count == 0 or (by_count == 1 and by_time == 0 and counter.source_us != time_us):
                return None
            if by_count > 0:
                return Loss(by_count, doubt.reason if doubt else "the analyzer's counter skipped")
        if by_time is None:
            return Loss(None, doubt.reason) if doubt and doubt.strong else None
        if by_time and (doubt or self.period_us):
            return Loss(by_time, doubt.reason if doubt else "no reading came in the expected period")
        return None

    def passed(self, counter: Heard | None, loss: Loss | None) -> None:
        """Note that the reading has been delivered, after `loss`."""
        if counter and counter.value != self._count:
            self._count = int(counter.value)
            self._due = self._count + 1
        elif self._due is not None:
            missing = loss.missing if loss else 0
            self._due = None if missing is None else self._due + missing + 1
