"""How long a stream may be silent."""

from collections import deque
from collections.abc import Sequence
from itertools import pairwise
from statistics import median

from pat_monitor.config.streams import Stream

SHORTEST_SILENCE_S = 10.0  # long enough for a lost link to be noticed first, and named as the cause
_UNKNOWN_SILENCE_S = 120.0
PERIODS = 3  # of silence, before a stream has no data


def stated_silence_s(settings: Stream) -> float | None:
    """The silence that a stream's settings allow, if they say."""
    period_s = settings.period_s
    return settings.alarms.no_data_s or (period_s and max(PERIODS * period_s, SHORTEST_SILENCE_S))


class Pace:
    """Learns the time between a stream's arrivals. Until it has, it goes by some of its `times_us`."""

    __slots__ = ("_arrivals", "_intervals", "_known_s", "heard_s")

    def __init__(self, now_s: float, times_us: Sequence[int]) -> None:
        self._arrivals = 0
        self._intervals: deque[float] = deque(maxlen=8)
        self.heard_s = now_s  # the last live reading, or the start
        spacings_s = [abs(later - earlier) / 1e6 for earlier, later in pairwise(times_us)]
        self._known_s = median(spacings_s) if spacings_s else None

    def arrive(self, now_s: float) -> None:
        if now_s != self.heard_s:
            # The first arrival is the value that the server already held, so the first interval is cut short.
            if self._arrivals < 2:
                self._arrivals += 1
            else:
                self._intervals.append(now_s - self.heard_s)
            self.heard_s = now_s

    @property
    def allowed_s(self) -> float:
        period_s = self._known_s
        if len(self._intervals) >= (3 if period_s else 1):
            period_s = median(self._intervals)
        return _UNKNOWN_SILENCE_S if period_s is None else max(PERIODS * period_s, SHORTEST_SILENCE_S)

    def exceeded_by(self, silence_s: float) -> bool:
        # The shortest interval is quicker to find than the median, and mostly settles it.
        usual = silence_s <= SHORTEST_SILENCE_S or (
            len(self._intervals) > 2 and silence_s <= PERIODS * min(self._intervals)
        )
        return not usual and silence_s > self.allowed_s
