"""What a lab node's samples show: which of them someone wrote, and which were merely found there.

A server gives a node a value when it starts, and stamps old values anew. Neither is a lab's result.
"""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import Enum, auto
from typing import Any

from pat_monitor.acquisition.samples import BAD, OVERFLOW, UNCERTAIN, Moment, Sample, same_value

SECOND_US = 1_000_000
MOST = 5000  # samples of one node that are remembered, or read from its history
RESTAMP_S = 10.0  # no lab enters one value again and again this quickly
_PROMPT_S = 10.0  # a sample that can have waited longer on the server says nothing about a clock
_SAME_CLOCK_US = 2 * SECOND_US
_START_US = 5 * SECOND_US  # a server gives most nodes their first value within this of its start
_SLOW_START_US = 60 * SECOND_US
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Evidence(Enum):
    """How well it is known that someone wrote a sample at the time of its stamp."""

    WRITTEN = auto()
    POSSIBLE = auto()  # it counts if a new sampling time was written with it
    NONE = auto()


@dataclass(kw_only=True, eq=False)
class LabWrite:
    """One change of a lab node."""

    value: Any  # None while the node is Bad
    source_us: int  # by the writer's clock, which may be another for each node; 0 if missing
    at_us: int  # by the server's clock, which all nodes share
    arrived_s: float
    evidence: Evidence
    after_gap: bool  # earlier changes may have gone unseen
    live: bool  # neither found at subscription nor read from history
    changed: bool
    uncertain: bool  # its status is Uncertain
    restamped: bool = False  # its stamp is that of the server's start, or of our subscribing
    placed: bool = True  # False if `at_us` is only the writer's stamp
    lead_us: int | None = None  # how far the writer's clock was ahead of the server's, when last seen
    repeats: int = 0  # how often in a row the value only got a new stamp, in quick succession


class LabNode:
    """Turns one node's samples, live or from history, into its changes, each of them once.

    If the node `marks_draws`, a draw may go unseen while its status is Bad.
    """

    def __init__(self, *, marks_draws: bool) -> None:
        self._marks_draws = marks_draws
        self.started_us = 0  # when the server started, by its own clock; 0 if unknown
        self._fresh = True  # the next sample is what the node holds, and need not be a change
        self._was_bad = False  # or Uncertain
        self._unseen = False  # there was a gap, and no sample has been given since
        self._found_us = 0  # when the node was last looked at afresh
        self._newest: Sample | None = None  # of those that were not Bad
        self._seen: deque[tuple[int, str]] = deque(maxlen=MOST)
        self._recalled: set[tuple[int, str]] = set()  # history that the subscription may yet deliver
        self.lead_us: int | None = None  # of its writer's clock over the server's, when last seen
        self._repeats = 0

    def interrupt(self) -> None:
        self._fresh = True

    def take(self, sample: Sample, moment: Moment) -> LabWrite | None:
        """A sample from the subscription. None if it shows nothing new."""
        found, self._fresh = self._fresh, False
        if _identity(sample) in self._recalled:
            return None
        self._recalled.clear()
        before = self._newest
        if found:
            self._found_us = moment.server_us
            if before and sample.source_us and _identity(sample) == _identity(before):
                return None
        self._unseen |= found or sample.code & OVERFLOW == OVERFLOW
        if sample.code & BAD:
            self._was_bad = True
            if before or not found:
                self._unseen |= self._marks_draws and before is not None
                return None
            self._unseen = False  # the node has had no value yet
            return self._write(sample, moment, Evidence.NONE, live=False, gap=True)
        # Gateways stamp what they find when a client first asks for it.
        restamped = abs(sample.source_us - self._found_us) <= SECOND_US or self._at_start(sample)
        if found or (self._was_bad and restamped):
            evidence = Evidence.NONE if restamped or is_zero(sample.value) else Evidence.POSSIBLE
            write = self._write(sample, moment, evidence, live=False, gap=True)
            write.restamped = restamped
            return write
        # A node's status may worsen or recover with its old value or with a default.
        if (self._was_bad or sample.code & UNCERTAIN) and self._is_default_or_old(sample):
            return self._write(sample, moment, Evidence.POSSIBLE, live=True, gap=self._unseen)
        self._note_clock(sample, moment)
        return self._write(sample, moment, Evidence.WRITTEN, live=True, gap=self._unseen)

    def recall(self, history: Sequence[Sample], moment: Moment, *, in_order: bool) -> list[LabWrite]:
        """The changes in `history` that are new. `in_order` says that the node's stamps only rise."""
        seen, newest = set(self._seen), self._newest
        new = [sample for sample in history if _identity(sample) not in seen]
        if newest and in_order:
            new = [sample for sample in new if sample.source_us >= newest.source_us]
        gap = newest is None or history[0].source_us > newest.source_us
        writes = []
        for sample in new:
            if sample.code & BAD:
                if gap and self._newest is None:
                    writes.append(self._write(sample, moment, Evidence.NONE, live=False, gap=True))
                    gap = False
                continue
            write = self._write(sample, moment, self._recalled_evidence(sample, gap), live=False, gap=gap)
            write.placed = bool(sample.server_us) or self.lead_us is not None
            write.restamped = self._at_start(sample)
            writes.append(write)
            gap = False
        self._recalled = {_identity(sample) for sample in history}
        return writes

    def _recalled_evidence(self, sample: Sample, gap: bool) -> Evidence:
        """A history also holds what a node was given at each start of its server."""
        backdated = sample.server_us - sample.source_us > _SAME_CLOCK_US  # a server never backdates a default
        after_start = sample.server_us > self.started_us + _START_US
        if backdated and after_start and not (gap and is_zero(sample.value)):
            return Evidence.WRITTEN
        usual = self._is_default_or_old(sample)
        if gap:
            return Evidence.NONE if usual or self._at_start(sample) else Evidence.POSSIBLE
        if usual and self._server_us(sample) <= self.started_us + _SLOW_START_US:
            return Evidence.POSSIBLE
        return Evidence.WRITTEN

    def _is_default_or_old(self, sample: Sample) -> bool:
        return is_zero(sample.value) or bool(self._newest and same_value(self._newest.value, sample.value))

    def _at_start(self, sample: Sample) -> bool:
        stamps_us = sample.server_us, sample.source_us - (self.lead_us or 0)
        return bool(self.started_us) and any(abs(at_us - self.started_us) <= _START_US for at_us in stamps_us)

    def _server_us(self, sample: Sample) -> int:
        return sample.server_us or (sample.source_us and sample.source_us - (self.lead_us or 0))

    def _note_clock(self, sample: Sample, moment: Moment) -> None:
        if sample.source_us and moment.unseen_s <= _PROMPT_S:
            waited_us = moment.server_us - (sample.server_us or moment.server_us)
            waited_us = min(max(waited_us, 0), round(moment.unseen_s * SECOND_US))
            self.lead_us = sample.source_us + waited_us - moment.server_us

    def _write(
        self, sample: Sample, moment: Moment, evidence: Evidence, *, live: bool, gap: bool
    ) -> LabWrite:
        before, value = self._newest, None if sample.code & BAD else sample.value
        uncertain = bool(sample.code & UNCERTAIN) and value is not None  # an empty node is often Uncertain
        changed = before is None or not same_value(before.value, value)
        quick = before is not None and abs(sample.source_us - before.source_us) < RESTAMP_S * SECOND_US
        self._repeats = self._repeats + 1 if quick and not changed else 0
        if not sample.code & BAD:
            self._newest, self._was_bad, self._unseen = sample, uncertain, False
            self._seen.append(_identity(sample))
        return LabWrite(
            value=value,
            source_us=sample.source_us,
            at_us=self._server_us(sample) or moment.server_us,
            arrived_s=moment.now_s,
            evidence=evidence,
            after_gap=gap,
            live=live,
            changed=changed,
            uncertain=uncertain,
            lead_us=self.lead_us if live else None,
            repeats=self._repeats,
        )


def _identity(sample: Sample) -> tuple[int, str]:
    return sample.source_us, "" if sample.code & BAD else repr(sample.value)


def result(value: Any) -> tuple[float | None, str] | None:
    """A lab's number, or the text that it gave instead; None where the node holds no result."""
    if isinstance(value, str):
        try:
            value = float(value)
        except ValueError:
            return (None, value.strip()[:200]) if value.strip() else None
    return (float(value), "") if isinstance(value, int | float) and math.isfinite(value) else None


def is_zero(value: Any) -> bool:
    """Zero is what most servers put in a node that nobody has written."""
    return result(value) == (0.0, "")


def instant_us(value: Any) -> int | None:
    """The time that a node holds, if it is one with a zone."""
    if isinstance(value, str):
        try:
            value = datetime.fromisoformat(value.strip())
        except ValueError:
            return None
    if not isinstance(value, datetime) or value.tzinfo is None or not 1970 < value.year < 2200:
        return None
    return (value - _EPOCH) // timedelta(microseconds=1)
