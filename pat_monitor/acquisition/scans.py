"""When a stream of tags alone has a reading: once for each scan in which any of them changed."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from pat_monitor.acquisition.lead import Lead
from pat_monitor.acquisition.samples import OVERFLOW, Sample

SCAN_US = 250_000
STRAGGLER_US = 10_000_000
_OTHER_CLOCK_US = 2_000_000


@dataclass
class _Scan:
    """The tag changes that one scan of the control system has brought so far."""

    began_us: int
    last: Sample
    roles: set[str] = field(default_factory=set)
    code: int = 0


def _time_us(sample: Sample) -> int:
    return sample.source_us or sample.server_us


class TagClocks:
    """Puts the timestamps of a stream's tags on one clock: that of the tag nearest to the server's."""

    def __init__(self) -> None:
        self._leads: defaultdict[str, Lead] = defaultdict(Lead)  # by role
        self._leads_us: dict[str, int] = {}  # of each role's last change, over the server's clock

    def aligned(self, role: str, samples: Sequence[Sample], server_us: int) -> list[Sample]:
        aligned = []
        for sample in samples:
            known_us = sample.server_us or server_us
            lead_us = self._leads_us[role] = (sample.source_us or known_us) - known_us
            # A timestamp that is behind may be a backlog's, until its lag has proved steady.
            steady = self._leads[role].observe(lead_us / 1e6, known_us / 1e6)
            if abs(lead_us) > _OTHER_CLOCK_US and (steady or lead_us > 0):
                usual_us = min(self._leads_us.values(), key=abs)
                if abs(usual_us) <= _OTHER_CLOCK_US or (steady and abs(lead_us - usual_us) > _OTHER_CLOCK_US):
                    sample = sample._replace(source_us=known_us + usual_us)
            aligned.append(sample)
        return aligned

    @staticmethod
    def newest(found: Iterable[Sample], server_us: int) -> Sample:
        """Of the tags' first values, the last. One from a clock that is ahead counts only if all are."""

        def rank(one: Sample) -> tuple[bool, int]:
            return one.source_us <= max(one.server_us, server_us) + _OTHER_CLOCK_US, one.source_us

        return max(found, key=rank)


class Scans:
    """Groups the changes of a stream's tags into scans, each of which makes a reading."""

    def __init__(self, period_s: float | None) -> None:
        self._period_us = 1e6 * (period_s or 0.0)
        self._changes: list[tuple[str, Sample]] = []
        self._seen_us: dict[str, int] = {}
        self._open: _Scan | None = None
        self._roles: set[str] = set()  # those of the last scan
        self._last_us = 0  # the last reading's time
        self._scan_us = 0  # the last scan's, which a period may have passed over
        self._code = 0

    @property
    def waiting(self) -> bool:
        return self._open is not None

    def begin_at(self, time_us: int, roles: Iterable[str]) -> None:
        """The tags' first values made a reading with this time."""
        self._last_us, self._scan_us, self._roles = time_us, time_us, set(roles)

    def add(self, role: str, samples: Iterable[Sample]) -> None:
        for sample in samples:
            time_us = _time_us(sample)
            advanced = time_us > self._seen_us.get(role, 0)
            self._seen_us[role] = time_us
            # A straggler from a scan that has had its reading counts towards the next.
            if not (advanced and 0 <= self._last_us - time_us < STRAGGLER_US):
                self._changes.append((role, sample))

    def finished(self, *, patient: bool) -> list[Sample]:
        """A sample for each scan that is over. If `patient`, wait for the tags that the last one had."""
        self._changes.sort(key=lambda change: _time_us(change[1]))
        ended: list[Sample] = []
        for role, sample in self._changes:
            scan = self._open
            if scan and (role in scan.roles or abs(_time_us(sample) - scan.began_us) > SCAN_US):
                self._end(scan, ended)
            scan = self._open = self._open or _Scan(_time_us(sample), sample)
            scan.roles.add(role)
            scan.last = max(scan.last, sample, key=_time_us)
            scan.code |= OVERFLOW if sample.code & OVERFLOW == OVERFLOW else 0
        self._changes.clear()
        if self._open and not (patient and self._roles - self._open.roles):
            self._end(self._open, ended)
        return ended

    def _end(self, scan: _Scan, ended: list[Sample]) -> None:
        self._open, self._roles = None, scan.roles
        self._code |= scan.code
        time_us = _time_us(scan.last)
        early_us, self._scan_us = min(self._period_us / 10, abs(time_us - self._scan_us) / 2), time_us
        if not 0 < time_us - self._last_us < self._period_us - early_us:
            ended.append(Sample(None, self._code, scan.last.source_us, scan.last.server_us))
            self._last_us, self._code = time_us, 0
