"""Whether a stream's times can be compared with the lab's, which are taken to agree with our clock."""

from math import inf

from pat_monitor.acquisition.events import Now
from pat_monitor.acquisition.lead import Lead
from pat_monitor.acquisition.timeline import CLOCKS_DIFFER_S
from pat_monitor.chemometrics.status import Status

INEXACT_S = 60.0  # sampling times are seldom noted any closer
_DIFFERS, _INEXACT = int(Status.CLOCK_DIFFERS), int(Status.CLOCK_INEXACT)
_UNTIMED = int(Status.BACKFILLED | Status.TIME_REPLACED)


class ClockWatch:
    """Flags readings while their timestamps are steadily off our clock."""

    def __init__(self) -> None:
        self.delay_s = 0.0  # the stream's setting
        self.from_files = False  # with no server's timestamps, only our clock shows a reading to be late
        self._usual_s = -inf  # the lead of the last reading that was the present
        self.lead_s = 0.0  # of the last live reading
        self.status = 0
        self._lead = Lead()

    def remember(self, status: int) -> None:
        """Recall the last stored reading's status: what is backfilled after a start has the same clock."""
        self.status = status & (_DIFFERS | _INEXACT)

    @property
    def racing(self) -> bool:
        """Whether the timestamps run faster than time does, as a simulation's."""
        return self._lead.racing

    def judge(self, time_us: int, status: int, now: Now) -> int:
        """Return the status that the state of the clock gives a reading."""
        if status & _UNTIMED:
            return self.status
        lead_s = self.lead_s = (time_us - now.wall_us) / 1e6 + self.delay_s
        steady = self._lead.observe(lead_s, now.steady_s)
        if (steady_s := self._lead.steady_s) is not None:
            # A reading may be stamped at the start of its measurement.
            off_s = max(steady_s, -steady_s - self._lead.cycle_s)
            self.status = _DIFFERS if off_s > CLOCKS_DIFFER_S else _INEXACT if off_s > INEXACT_S else 0
            if self.from_files and self.status == _DIFFERS and steady_s < 0:
                self.status |= int(Status.DELAYED)
        elif self._lead.racing:
            self.status = 0
        if self.from_files and not steady and lead_s < self._usual_s - CLOCKS_DIFFER_S:
            return self.status | int(Status.BACKFILLED)
        self._usual_s = lead_s
        return self.status

    def describe(self) -> str:
        side = "ahead of" if self.lead_s > 0 else "behind"
        return f"Readings are stamped {abs(self.lead_s) / 60:.0f} min {side} our clock"
