"""The usual time from one lab sample to the next, which is the only time unit that drift methods know."""

from dataclasses import dataclass

_GAPS_KEPT = 16


def _usual(gaps: tuple[float, ...]) -> float:
    # A mean, so that bursts of repeat samples don't shrink it; one shutdown counts as the next longest gap.
    ordered = sorted(gaps)
    if len(ordered) > 3:
        ordered[-1] = ordered[-2]
    return sum(ordered) / len(ordered)


@dataclass(frozen=True, kw_only=True, slots=True)
class SamplingHistory:
    """The last lab sample's time and the recent gaps between samples, which give the usual lab interval.

    >>> pace = SamplingHistory().after(0.0).after(60.0).after(60.0).after(120.0)
    >>> pace.intervals_per_s * 60
    1.0
    """

    last_s: float | None = None
    gaps_s: tuple[float, ...] = ()
    intervals_per_s: float = 0.0  # 0 until two sampling times differ

    def after(self, time_s: float) -> "SamplingHistory":
        if self.last_s is None:
            return SamplingHistory(last_s=time_s)
        if time_s <= self.last_s:
            return self
        gaps = (*self.gaps_s[1 - _GAPS_KEPT :], time_s - self.last_s)
        return SamplingHistory(last_s=time_s, gaps_s=gaps, intervals_per_s=1 / _usual(gaps))
