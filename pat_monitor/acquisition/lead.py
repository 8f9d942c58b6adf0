"""Whether readings' timestamps keep pace with their arrivals."""

from math import inf

_WINDOW_S = 3.0
_JITTER_S, _JITTER_SHARE, _MOST_JITTER_S = 1.5, 0.25, 30.0  # the share is of the time between two windows
_STRAGGLER_S = 10.0  # by which a reading may lag the others of its window
_RACING_S = 60.0  # gained since the first reading


class Lead:
    """Follows how far timestamps are ahead of a steady clock.

    A clock that is set wrong has a steady lead. A backlog, a wild stamp and a simulation that runs faster
    than real time don't. Readings may come in bursts, so each window of a few seconds counts as its newest.

    >>> lead = Lead()
    >>> [lead.observe(-240.0, now_s) for now_s in (0, 10, 20)], lead.observe(-180.0, 20)
    ([False, False, True], False)
    """

    def __init__(self) -> None:
        self.steady_s: float | None = None  # the lead, if the last two windows agree on it
        self.cycle_s = 0.0  # between those two
        self.steady = False  # whether the last reading had that lead
        self._first_s: float | None = None
        self._began_s, self._best_s = -inf, -inf  # the open window, and its greatest lead
        self._closed: tuple[float, float] | None = None  # the same of the one before
        self._gains: int | None = None  # windows in a row whose lead grew fast; None before the second

    @property
    def racing(self) -> bool:
        """Whether the timestamps run faster than time does, as a simulation's."""
        if self._gains is None:
            return self._first_s is not None and self._best_s - self._first_s > _RACING_S
        return self._gains >= 2

    def observe(self, lead_s: float, now_s: float) -> bool:
        """Take one reading's lead, and say whether it is the steady one."""
        if self._first_s is None:
            self._first_s, self._began_s = lead_s, now_s
        if now_s - self._began_s >= _WINDOW_S:
            self._close_window()
            self._began_s, self._best_s = now_s, lead_s
        elif lead_s > self._best_s:
            self._best_s = lead_s
        self.steady = self.steady_s is not None and abs(lead_s - self.steady_s) <= _STRAGGLER_S
        return self.steady

    def _close_window(self) -> None:
        if self._closed:
            began_s, best_s = self._closed
            self.cycle_s, gain_s = self._began_s - began_s, self._best_s - best_s
            jitter_s = _JITTER_S + _JITTER_SHARE * self.cycle_s
            self.steady_s = self._best_s if abs(gain_s) <= min(jitter_s, _MOST_JITTER_S) else None
            self._gains = (1 if self._gains is None else self._gains) + 1 if gain_s > jitter_s else 0
        self._closed = self._began_s, self._best_s
