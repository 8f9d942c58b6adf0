"""A stream's times: each reading gets a unique, rising one, and is known to be the present or not."""

from collections import deque
from copy import copy
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

from pat_monitor.acquisition.lead import Lead
from pat_monitor.chemometrics.status import Status
from pat_monitor.config.inputs import Inputs

PRESENT_S = 10.0  # a reading is the present for this long, or until the next is due
CLOCKS_DIFFER_S = 300.0
DAY_US = 86_400_000_000  # no time zone is further off
_FIRST_LAG_S = 60.0  # a lag up to this counts as normal until the stream's own is known
_STEP_US = 30_000_000  # a smaller step of a clock hardly changes which readings a lab value is paired with

_BACKFILLED, _DELAYED = int(Status.BACKFILLED), int(Status.DELAYED)
_REPLACED, _STEPPED = int(Status.TIME_REPLACED), int(Status.CLOCK_STEPPED)


@dataclass(slots=True)
class Arrival:
    """When the server learned of a reading, on each clock. Time that it spent in a queue is taken off."""

    stamp_us: int  # the reading's server timestamp
    server_us: int  # the server's own clock, which a gateway or a simulator may not stamp with
    wall_us: int  # our clock
    steady_s: float


class Timeline:
    """Gives one stream's readings their times, and flags those that are late or whose clock stepped."""

    def __init__(self, last_us: int | None, inputs: Inputs) -> None:
        self.last_us = last_us or 0  # 0: no reading yet
        self._inputs = inputs
        self.slow_us = 0  # by which the analyzer's clock is taken to be behind the server's
        self.stepped_to_us = 0  # the time that a clock stepped back to, if the last reading proved it; else 0
        self._source_us = self.last_us  # the last reading's own stamp
        self._arrival: Arrival | None = None
        self._lead = Lead()
        self._usual_lead_s: float | None = None  # of the last reading that was the present
        self._late = False  # whether the last reading that could be judged came late
        self._leapt = False  # whether the last stamp was suspiciously far ahead
        self._behind_from_us: int | None = None  # the first stamp after a step back; 0 once that is proven
        self._recent: deque[int] = deque(maxlen=9)
        self._arrivals_s: deque[float] = deque(maxlen=9)

    def with_inputs(self, inputs: Inputs) -> "Timeline":
        """The timeline that takes over from this one after a reload."""
        successor = copy(self)
        successor._inputs = inputs
        return successor

    def keeps(self, source_us: int, arrival: Arrival) -> bool:
        """Whether this source timestamp is after the last reading's time, and `place` will use it."""
        if source_us <= self.last_us:
            return False
        if not self._leaps(source_us, arrival):
            return True
        # A second stamp shows that it was the clock that leapt, and not one wild stamp.
        return self._leapt and 0 < source_us - self._source_us <= DAY_US

    def _leaps(self, source_us: int, arrival: Arrival) -> bool:
        """Whether a stamp is in our future, and further on than the last readings lead us to expect."""
        if source_us - arrival.wall_us <= _STEP_US:
            return False
        if self._usual_lead_s is not None:
            leap_us = source_us - 1e6 * (arrival.steady_s + self._usual_lead_s)
        else:
            leap_us = source_us - max(arrival.wall_us, self.last_us)
            # A clock that was ahead before may be so still, and the time since its last reading is not known.
            if self.last_us and (self._arrival is None or self.last_us - arrival.wall_us > _STEP_US):
                return leap_us > DAY_US
        unlike_server = source_us - arrival.stamp_us > _STEP_US
        return leap_us > (_STEP_US if self._lead.steady or unlike_server else DAY_US)

    def recall(self, source_us: int) -> int:
        """Return the time of a reading from the server's history, where two may share a timestamp."""
        self.last_us, self._source_us = max(source_us, self.last_us + 1), source_us
        self._recent.append(self.last_us)
        return self.last_us

    def place(self, source_us: int, arrival: Arrival, *, found: bool = False) -> tuple[int, int]:
        """Return the next reading's time, and the status that its timing gives it.

        A reading that was `found` on subscribing may have lain there for any time, so it shows no lag.
        """
        time_us, status, self.stepped_to_us = source_us, 0, 0
        leaps = source_us > self.last_us and self._leaps(source_us, arrival)
        stands = source_us > self.last_us and (not leaps or self.keeps(source_us, arrival))
        if not (stands or is_set_right(self.last_us, source_us, arrival.wall_us)):
            time_us, status = self._replacement(source_us, arrival), _REPLACED
        if not found:
            status |= self._presence(source_us, arrival, leaps=leaps, wild=leaps and not stands)
        elif (
            not source_us or source_us - max(arrival.stamp_us, arrival.server_us, arrival.wall_us) > _STEP_US
        ):
            status |= _BACKFILLED  # its age can't be known
        if status or self._behind_from_us is not None:
            status |= self._note_step(source_us, time_us, status)
        self.last_us, self._source_us, self._arrival, self._leapt = time_us, source_us, arrival, leaps
        self._recent.append(time_us)
        self._arrivals_s.append(arrival.steady_s)
        return time_us, status

    def _presence(self, source_us: int, arrival: Arrival, *, leaps: bool, wild: bool) -> int:
        """The status of a reading that is not known to be the present; else 0."""
        if wild:
            return _BACKFILLED
        if not source_us or source_us == self._source_us:
            # A reading with no new timestamp is late if it arrived together with a late one.
            together = self._arrival is not None and arrival.steady_s - self._arrival.steady_s < 1
            return _BACKFILLED * (self._late and together)
        lead_s = source_us / 1e6 - arrival.steady_s
        steady = self._lead.observe(lead_s, arrival.steady_s)
        if leaps and self._late and not steady and source_us != arrival.stamp_us:
            return _BACKFILLED  # the clock leapt in the middle of a backlog
        status = self._judge(source_us, arrival, lead_s)
        self._late = status == _BACKFILLED
        return status

    def _judge(self, source_us: int, arrival: Arrival, lead_s: float) -> int:
        """A reading is late if it lags more than those before it, unless the new lag proves steady."""
        usual_s, steady = self._usual_lead_s, self._lead.steady
        lag_s = (arrival.stamp_us - source_us) / 1e6 - self._inputs.delay_s
        # Our own clock vouches for a timestamp where it is the server's that is ahead.
        our_lag_s = abs((arrival.wall_us - source_us) / 1e6 - self._inputs.delay_s)
        if not steady:
            late_s = min(lag_s, our_lag_s) - _FIRST_LAG_S + PRESENT_S if usual_s is None else usual_s - lead_s
            if late_s > PRESENT_S and late_s > self._cycle_s():
                return _BACKFILLED
        self._usual_lead_s = lead_s
        if steady:
            # A reading may be stamped at the start of its measurement. More than that is the clock.
            self.slow_us = round(1e6 * lag_s) if lag_s > 1 and lag_s > 1 + self._cycle_s() else 0
            lag_s = max(lag_s, (arrival.server_us - source_us) / 1e6 - self._inputs.delay_s)
        lag_s = min(lag_s, our_lag_s)
        # A slow clock and a long delay look alike, so neither is known to give the present.
        return _DELAYED if lag_s > CLOCKS_DIFFER_S and lag_s > CLOCKS_DIFFER_S + self._cycle_s() else 0

    def _cycle_s(self) -> float:
        """The time that one measurement may take. The readings of a backlog arrive all at once."""
        if self._inputs.period_s or len(self._arrivals_s) < 2:
            return self._inputs.period_s or 0.0
        stamped_s = median(later - earlier for earlier, later in pairwise(self._recent)) / 1e6
        return min(stamped_s, median(later - earlier for earlier, later in pairwise(self._arrivals_s)))

    def _note_step(self, source_us: int, time_us: int, status: int) -> int:
        if not (source_us and source_us != self._source_us and time_us - source_us > _STEP_US):
            self._behind_from_us = None
            return 0
        if self._behind_from_us is None:
            self._behind_from_us = source_us
        elif not status & _BACKFILLED:
            self.stepped_to_us, self._behind_from_us = self._behind_from_us, 0
        return _STEPPED

    def _replacement(self, source_us: int, arrival: Arrival) -> int:
        if self._arrival is None:
            present_us = arrival.wall_us if source_us else arrival.stamp_us
            return max(self.last_us + 1, 0 if 0 < source_us <= self.last_us else present_us)
        elapsed_us = round(1e6 * (arrival.steady_s - self._arrival.steady_s))
        # After a clock steps back, go at half speed: it then catches up, and its stamps stand again.
        if source_us:
            behind = source_us != self._source_us and source_us <= self.last_us
        else:
            behind = self.last_us > self._arrival.stamp_us + 1_000_000
        return self.last_us + max(1, elapsed_us // 2 if behind else elapsed_us)

    def rhythm_us(self) -> float | None:
        """The spacing of the latest readings, if it is regular."""
        return regular_spacing_us(list(self._recent))


def is_set_right(last_us: int, time_us: int, wall_us: int) -> bool:
    """Whether a clock that was days ahead now agrees with ours. Its times then stand, though they go back."""
    return last_us - time_us > DAY_US and abs(time_us - wall_us) < CLOCKS_DIFFER_S * 1e6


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
