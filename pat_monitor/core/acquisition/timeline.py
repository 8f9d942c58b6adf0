"""A stream's times: each reading gets a unique, rising one, whatever the analyzer's clock does."""

from collections import deque
from itertools import pairwise
from statistics import median

CLOCKS_DIFFER_US = 600_000_000
_STEP_US = 30_000_000  # less matters little to a lab sample
WILD_US = 7 * 86_400_000_000


class Timeline:
    def __init__(self, last_us: int | None) -> None:
        self.last_us = last_us or 0  # 0: no reading yet
        self._source_us = self.last_us
        self._server_us = 0
        self.behind = 0  # readings in a row from a clock that stepped well back, and has yet to catch up
        self._recent: deque[int] = deque(maxlen=9)

    def keeps(self, source_us: int, server_us: int) -> bool:
        """Whether this source timestamp will stand as the reading's time."""
        if source_us <= self.last_us:
            return False
        # One stamp years ahead would otherwise push every later reading there too.
        return not (
            source_us - server_us > WILD_US
            and self._server_us
            and abs(self.last_us - self._server_us) < CLOCKS_DIFFER_US
            and source_us - self.last_us > WILD_US
        )

    def place(self, source_us: int, server_us: int) -> int:
        """Return the next reading's time: its source timestamp wherever that can stand."""
        time_us = source_us
        if not 0 < source_us - self.last_us <= WILD_US and not self.keeps(source_us, server_us):
            time_us = self._replacement(source_us, server_us)
        stepped = time_us - source_us > _STEP_US and source_us and source_us != self._source_us
        self.behind = self.behind + 1 if stepped else 0
        self.last_us, self._source_us, self._server_us = time_us, source_us, server_us
        self._recent.append(time_us)
        return time_us

    def _replacement(self, source_us: int, server_us: int) -> int:
        if not self._server_us:
            return max(self.last_us + 1, 0 if source_us else server_us)
        elapsed_us = server_us - self._server_us
        # After a clock steps back, go at half speed: it then catches up, and its stamps stand again.
        behind = (source_us != self._source_us) if source_us else (self.last_us > self._server_us)
        return self.last_us + max(1, elapsed_us // 2 if behind else elapsed_us)

    def rhythm_us(self) -> float | None:
        """The spacing of the latest readings, if it is regular."""
        return regular_spacing_us(list(self._recent))


def regular_spacing_us(times_us: list[int]) -> float | None:
    """The usual spacing, if three in four are within a fifth of it.

    >>> regular_spacing_us([0, 10, 20, 31, 40, 90]), regular_spacing_us([0, 1, 20, 24, 90])
    (10.0, None)
    """
    steps = [later - earlier for earlier, later in pairwise(times_us)]
    if len(steps) < 3:
        return None
    usual = float(median(steps))
    near = sum(abs(step - usual) <= usual / 5 for step in steps)
    return usual if usual > 0 and 4 * near >= 3 * len(steps) else None
