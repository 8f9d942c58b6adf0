"""How long a stream may be silent."""

from collections import deque
from statistics import median

SHORTEST_SILENCE_S = 10.0  # long enough for a lost link to be noticed first, and named as the cause
_UNKNOWN_SILENCE_S = 120.0
PERIODS = 3  # of silence, before a stream has no data


class Pace:
    """Learns the time between arrivals, unless the configuration states it."""

    __slots__ = ("_arrivals", "_intervals", "_known_period_s", "_stated_s", "heard_s")

    def __init__(self, now_s: float, known_period_s: float | None) -> None:
        self._arrivals = 0
        self._intervals: deque[float] = deque(maxlen=8)
        self._known_period_s = known_period_s
        self._stated_s: float | None = None
        self.heard_s = now_s  # the last live reading, or the start

    def configure(self, no_data_s: float | None, period_s: float | None) -> None:
        self._stated_s = no_data_s or (period_s and max(PERIODS * period_s, SHORTEST_SILENCE_S))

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
        if self._stated_s:
            return self._stated_s
        intervals = self._intervals
        if len(intervals) < 3 and self._known_period_s:
            return max(PERIODS * self._known_period_s, SHORTEST_SILENCE_S)
        return max(PERIODS * median(intervals), SHORTEST_SILENCE_S) if intervals else _UNKNOWN_SILENCE_S

    def overdue(self, since_s: float, now_s: float) -> bool:
        """Whether the time from `since_s` to `now_s` is more than is allowed."""
        silence_s = now_s - since_s
        if silence_s <= (self._stated_s or SHORTEST_SILENCE_S):
            return False
        # The shortest interval is quicker to find than the median, and mostly settles it.
        usual = (
            not self._stated_s and len(self._intervals) > 2 and silence_s <= PERIODS * min(self._intervals)
        )
        return not usual and silence_s > self.allowed_s
