"""When was the sample drawn? Lab nodes are written one by one, so each value must find its time.

A value whose sampling time is in doubt is left out: with the wrong reading, it would mislead.
"""

import math
from collections import deque
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from pat_monitor.config.lab_nodes import LabNodes
from pat_monitor.core.acquisition.samples import BAD, Doubt, Moment, Sample, same_value
from pat_monitor.core.events import Delivery, LabValue

VALUE = "value:"
TIME = "time"
TOGETHER_S = 2.0  # nodes written within this of each other belong to one entry
CORRECTION_S = 30.0  # a second value for one sampling time waits this long for a new time
RESTAMP_S = 10.0  # no lab enters one value again and again this quickly
MOST = 1000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class _Mark(NamedTuple):
    written_us: int
    sampled_us: int | None  # None: the node held no time


class _Entry(NamedTuple):
    property: str
    sample: Sample
    written_us: int
    arrived_s: float
    first: bool


class _Undecided(Exception):
    """More may arrive that settles the matter."""


class LabEntries:
    """One stream's lab nodes. It is driven like a `Feed`."""

    joins_nodes = True

    def __init__(self, stream: str, nodes: LabNodes) -> None:
        self.stream = stream
        self.problem: str | None = None
        self._nodes = nodes
        self._fresh: set[str] = set()
        self._newest: dict[str, Sample] = {}
        self._restamps: dict[str, int] = {}  # by role: how often in a row its value only got a new time
        self._marks: deque[_Mark] = deque(maxlen=MOST)
        self._entries: deque[_Entry] = deque(maxlen=MOST)
        self._answered: dict[str, _Mark] = {}  # by property: the mark of its last value
        self._entered_us: dict[str, int] = {}

    @property
    def busy(self) -> bool:
        return bool(self._entries)

    def listen(self, role: str) -> None:
        self._fresh.add(role)

    def interrupt(self, role: str, doubt: Doubt) -> None:
        if doubt.strong:
            self._fresh.add(role)

    def refresh(self, role: str, sample: Sample, moment: Moment) -> None:
        self.listen(role)
        self.take(role, [sample], moment)

    def take(self, role: str, samples: Sequence[Sample], moment: Moment) -> None:
        for sample in samples:
            first, before = role in self._fresh, self._newest.get(role)
            self._fresh.discard(role)
            if sample.code & BAD:
                self._fresh.add(role)  # the value that follows may be the old one, stamped anew
                continue
            self._newest[role] = sample
            unchanged = before is not None and same_value(before.value, sample.value)
            written_us = sample.source_us or (0 if first else sample.server_us or moment.server_us)
            if role != TIME:
                quick = before and unchanged and abs(sample.source_us - before.source_us) < RESTAMP_S * 1e6
                restamps = self._restamps[role] = self._restamps.get(role, 0) + 1 if quick else 0
                if written_us and not (first and unchanged) and restamps < 2 and _result(sample.value):
                    name = role.removeprefix(VALUE)
                    self._entries.append(_Entry(name, sample, written_us, moment.now_s, first))
            elif self._nodes.sampled_at:
                if not unchanged:
                    self._marks.append(_Mark(written_us, _instant_us(sample.value)))
            elif first and not (before and unchanged and before.source_us == sample.source_us):
                # Draws may have gone unseen. Only a tag that still shows the last one gives its time.
                drawn = _raised(sample.value) and not unchanged
                self._marks.clear()
                self._marks.append(_Mark(written_us, (sample.source_us or None) if drawn else None))
            elif not unchanged and _raised(sample.value):
                self._marks.append(_Mark(written_us, written_us))

    def flush(self, out: Delivery, moment: Moment, *, arrived_before_s: float = math.inf) -> None:
        held: set[str] = set()
        for _ in range(len(self._entries)):
            entry = self._entries.popleft()
            try:
                if entry.property in held or entry.arrived_s >= arrived_before_s:
                    raise _Undecided
                self._settle(entry, moment.now_s - entry.arrived_s, out)
            except _Undecided:
                held.add(entry.property)
                self._entries.append(entry)

    def _settle(self, entry: _Entry, waited_s: float, out: Delivery) -> None:
        sample = entry.sample
        if self._nodes.timestamp_is_sampling_time:
            mark: _Mark | None = _Mark(entry.written_us, sample.source_us or None)
        elif self._nodes.sampled_at:
            mark = self._written_with(entry, waited_s)
        else:
            mark = self._drawn_before(entry, waited_s)
        self._entered_us[entry.property] = entry.written_us
        if mark is None or mark.sampled_us is None:
            if not entry.first:
                self.problem = (
                    f"a value of {entry.property} was left out, since its sampling time is not certain"
                )
            return
        self.problem, self._answered[entry.property] = None, mark
        number, text = _result(sample.value) or (None, "")
        out.lab_values.append(
            LabValue(
                stream=self.stream,
                property=entry.property,
                sampled_us=mark.sampled_us,
                value=number,
                text=text,
                reported_us=None if self._nodes.timestamp_is_sampling_time else entry.written_us,
                source=self._nodes.values[entry.property],
            )
        )

    def _written_with(self, entry: _Entry, waited_s: float) -> _Mark | None:
        """The sampling-time node may be written long before its value, just before it or just after it."""
        at_us = entry.written_us
        before = next((mark for mark in reversed(self._marks) if mark.written_us <= at_us), None)
        after = next((mark for mark in self._marks if mark.written_us > at_us), None)
        used = before is None or before == self._answered.get(entry.property)
        if before and (
            before.written_us == at_us or (not used and at_us - before.written_us <= TOGETHER_S * 1e6)
        ):
            return before
        # A time that was typed in long ago belongs to an earlier entry, even if we missed that one's value.
        patience_s = CORRECTION_S if (used or _left_over(before, at_us)) and not entry.first else TOGETHER_S
        if after and after.written_us - at_us <= patience_s * 1e6:
            drawn_since = after.sampled_us and at_us < after.sampled_us <= after.written_us + TOGETHER_S * 1e6
            if not drawn_since:
                # A first value may as well be the last sample's, with the next one's time written early.
                return None if entry.first and before is None else after
        if after is None and waited_s < patience_s:
            raise _Undecided
        return before if before and before.written_us else None

    def _drawn_before(self, entry: _Entry, waited_s: float) -> _Mark | None:
        """The one draw since this property's last value; with none, the value corrects that one."""
        if waited_s < 0.5:  # the draw may be in the next message
            raise _Undecided
        since_us = self._entered_us.get(entry.property)
        if entry.first and since_us is None:
            return None
        # A draw stamped together with a value is the next sample's: no lab is that quick.
        draws = [mark for mark in self._marks if (since_us or 0) <= mark.written_us < entry.written_us]
        if len(draws) > 1 and draws[0].sampled_us is None and not entry.first:
            del draws[0]  # we began to listen there; it is no draw
        if len(draws) == 1:
            return draws[0]
        answered = self._answered.pop(entry.property, None)
        return answered if not draws and not entry.first and answered in self._marks else None


def _left_over(mark: _Mark | None, at_us: int) -> bool:
    if mark is None or mark.sampled_us is None:
        return True
    return min(at_us - mark.written_us, mark.written_us - mark.sampled_us) > CORRECTION_S * 1e6


def _raised(value: Any) -> bool:
    return isinstance(value, int | float | str | datetime) and bool(value)


def _result(value: Any) -> tuple[float | None, str] | None:
    """A lab's number, or the text that it gave instead; None where the node holds no result."""
    if isinstance(value, str):
        try:
            value = float(value)
        except ValueError:
            return (None, value.strip()[:200]) if value.strip() else None
    return (float(value), "") if isinstance(value, int | float) and math.isfinite(value) else None


def _instant_us(value: Any) -> int | None:
    if isinstance(value, str):
        try:
            value = datetime.fromisoformat(value.strip())
        except ValueError:
            return None
    if not isinstance(value, datetime) or value.tzinfo is None or not 1970 < value.year < 2200:
        return None
    return (value - _EPOCH) // timedelta(microseconds=1)
