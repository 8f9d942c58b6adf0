"""Which draw a lab node's value belongs to.

A sampling time that is written with a value names its draw. One that is written at the draw does not:
a lab that is always one draw behind writes the same sequence as one that keeps up. So the draws that
wait for a result are counted, and a pairing is certain only while exactly one is known to wait.
"""

from collections import deque
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from pat_monitor.acquisition.lab_writes import MOST, SECOND_US, Evidence, LabWrite, is_zero, result

TOGETHER_S = 2.0  # nodes written within this of each other belong to one entry
TYPING_S = 30.0  # a person who types a value and its time takes no longer between the two
_MESSAGE_S = 0.5  # a change of the other node may be in the next message
_MUCH = 10  # one interval is much longer than another if it is this many times as long
_LEEWAY = 1.1  # a turnaround is usual within this factor of those that were seen


class Uncertainty(Enum):
    """Why a value is held back. The text is the reason that people are given."""

    SEVERAL_DRAWS = "it may belong to another draw, since several were waiting for a result"
    UNSEEN_DRAWS = "it may belong to an earlier draw, which the monitor did not see"
    NOT_ENTERED = "it was not seen being entered, and may be a default or an old value"
    TWO_CLOCKS = "the server's history doesn't show whether it came before or after the draw"
    STATUS = "the server gave it or its sampling time an Uncertain status"


@dataclass(kw_only=True, eq=False)
class Draw:
    """A change of the node that gives sampling times. All properties of a stream share it."""

    write: LabWrite
    sampled_us: int | None  # None: the node shows no draw
    has_time: bool  # the node holds the time, rather than a flag
    near_value: bool = False  # it was written at about the time of a value
    with_value: bool = False  # and is known to be that value's
    habitual: bool = False  # the draw before it was also written with its value

    @property
    def age_us(self) -> int:
        """How long after the draw the node was written."""
        written_us = self.write.source_us or self.write.at_us
        return written_us - self.sampled_us if self.has_time and self.sampled_us else 0

    def entered_us(self, value: LabWrite) -> int:
        """When a value was entered, by the clock that gave this draw's sampling time."""
        if not value.source_us:
            return value.at_us
        skew_us = self.write.source_us - self.write.at_us - (value.source_us - value.at_us)
        known = self.write.source_us and not (value.after_gap or self.write.after_gap)
        differ = known and not _same_stamp(self.write, value) and abs(skew_us) > TYPING_S * SECOND_US
        return value.source_us + (skew_us if differ else 0)


class Attribution(NamedTuple):
    """The draw that a lab value belongs to, and why that is uncertain, if it is."""

    draw: Draw | None  # with an uncertainty, only the likeliest
    uncertainty: Uncertainty | None = None


class Undecided(Exception):
    """More may arrive that settles the matter."""


class Draws:
    """Pairs one property's lab values with draws. `turnaround_s` is the lab's longest, if stated."""

    def __init__(self, turnaround_s: float | None) -> None:
        self._turnaround_us = turnaround_s and turnaround_s * SECOND_US
        self._coming: deque[Draw] = deque(maxlen=MOST)  # those after the last value
        self._open: deque[Draw] = deque(maxlen=MOST)  # the draws since the lab last caught up
        self._answers = 0  # how many of those have had a value
        self._unseen_us: int | None = None  # it is unknown how many draws up to this time are waiting
        self._newest: Draw | None = None
        self._answered: Draw | None = None  # the last value's draw, if that is certain
        self._corrected_us: int | None = None  # when the last value came, if it had no draw of its own
        self._usual_us: deque[int] = deque(maxlen=20)  # the last turnarounds, while the lab keeps up
        self._begun = False

    def add(self, draw: Draw) -> None:
        self._coming.append(draw)

    def pair(self, write: LabWrite, waited_s: float) -> Attribution:
        """Take the property's next change. Raises `Undecided`, with nothing changed, to be asked again."""
        beside = self._beside(write) if result(write.value) else None
        if not (beside and _same_stamp(beside.write, write)) and waited_s < self._patience_s(write, beside):
            raise Undecided
        begun, self._begun = self._begun, True
        stamps_count = beside and Evidence.NONE not in (write.evidence, beside.write.evidence)
        if beside and stamps_count and self._claim(beside, write):
            return Attribution(beside)
        if not begun and self._is_unused(write):
            return Attribution(beside, Uncertainty.NOT_ENTERED)
        if beside and not stamps_count:
            beside.near_value = True
            while self._newest is not beside:
                self._admit_next()
        self._admit_before(write)
        if write.after_gap:
            self._lose_count(write.at_us)
        if result(write.value) is None:
            return Attribution(None)
        if write.after_gap and write.evidence is not Evidence.WRITTEN:
            return Attribution(beside if is_zero(write.value) else self._newest, Uncertainty.NOT_ENTERED)
        return self._count(write)

    def _beside(self, write: LabWrite) -> Draw | None:
        """The time written much nearer to this value than to its draw, or after it for an earlier draw."""
        near = [
            (apart_us, number, draw)
            for number, draw in enumerate(self._coming)
            if (apart_us := _apart_us(draw.write, write)) <= TYPING_S * SECOND_US
            and (_is_much_nearer(draw, write) or 0 < draw.write.at_us - write.at_us < draw.age_us - SECOND_US)
        ]
        return min(near)[2] if near else None

    def _patience_s(self, write: LabWrite, beside: Draw | None) -> float:
        """How long to wait for a change of the other node."""
        if result(write.value) is None and (self._begun or self._coming):
            return 0.0
        if beside and _apart_us(beside.write, write) <= TOGETHER_S * SECOND_US:
            return _MESSAGE_S
        last = self._coming[-1] if self._coming else self._newest
        if last and (not last.has_time or not _precedes(last.write, write)):
            return _MESSAGE_S
        drawn = bool(self._coming) and last and last.sampled_us and last.age_us <= TYPING_S * SECOND_US
        drawn = drawn and last and not last.with_value
        return TOGETHER_S if drawn or write.evidence is not Evidence.WRITTEN else TYPING_S

    def _claim(self, draw: Draw, write: LabWrite) -> bool:
        """Whether a time beside a value is its own. A new draw's may fall there by chance."""
        while self._coming[0] is not draw:
            self._admit_next()
        previous = self._newest
        spacing_us = draw.write.at_us - previous.write.at_us if previous else 0
        again = bool(previous and previous.near_value and spacing_us > _MUCH * _apart_us(draw.write, write))
        again = again and _is_much_nearer(draw, write)
        rivals = any(one.write.evidence is Evidence.WRITTEN and not one.with_value for one in self._open)
        draw.near_value = True
        if _same_stamp(draw.write, write) or again or not rivals:
            draw.with_value, draw.habitual = True, draw.habitual or again
        self._admit_next()
        if draw.with_value:
            self._answered, self._corrected_us = draw, None
        return draw.with_value

    def _is_unused(self, write: LabWrite) -> bool:
        """Whether both nodes are as the server made them, so that no earlier draw can be waiting."""
        if not (self._coming and self._coming[0].write.after_gap):
            return False
        first, empty = self._coming[0], result(write.value) is None
        if write.evidence is Evidence.WRITTEN or not (empty or is_zero(write.value)):
            return False
        made_together = _apart_us(first.write, write) <= TYPING_S * SECOND_US
        if made_together or (first.sampled_us is None and (first.has_time or empty)):
            if first.sampled_us is not None and not first.has_time:
                self._open.append(first)  # a flag is not raised by default
            self._newest = self._coming.popleft()
            return True
        return False

    def _admit_before(self, write: LabWrite) -> None:
        drawn = 0
        while self._coming and _precedes(self._coming[0].write, write):
            draw = self._admit_next()
            drawn += draw.sampled_us is not None and not draw.write.after_gap
        if drawn > 1:
            self._usual_us.clear()

    def _admit_next(self) -> Draw:
        """Count the next draw as made before the value that is being paired."""
        draw = self._coming.popleft()
        # A time from before the last value, which had none of its own, may be that value's, typed late.
        late = self._corrected_us is not None and draw.write.at_us - draw.age_us < self._corrected_us
        if draw.write.after_gap or late:
            self._lose_count(draw.write.at_us)
            self._open.clear()  # later draws may have gone unseen
            self._answers = 0
        self._newest, self._corrected_us = draw, None
        if draw.habitual:
            self._open.clear()
            self._answers, self._unseen_us = 0, None
        elif draw.sampled_us is not None and not draw.with_value:
            self._open.append(draw)
        return draw

    def _lose_count(self, at_us: int) -> None:
        self._unseen_us, self._answered = max(at_us, self._unseen_us or 0), None

    def _expire(self, at_us: int, *, instant: bool) -> None:
        """Drop the draws whose results are overdue. The last stays, unless the value came with its own."""
        reach_us = self._turnaround_us or self._usual_reach_us(at_us, instant=instant)
        if reach_us is None or (self._unseen_us is not None and at_us - self._unseen_us <= reach_us):
            return
        if self._unseen_us is not None:
            self._unseen_us, self._answers = None, 0
        kept = 0 if instant and (self._turnaround_us or reach_us <= TOGETHER_S * SECOND_US) else 1
        while len(self._open) > kept and at_us - self._open[0].write.at_us > reach_us:
            self._open.popleft()
            self._answers = max(0, self._answers - 1)

    def _usual_reach_us(self, at_us: int, *, instant: bool) -> float | None:
        """After a gap, a lab still keeps up if a value follows its draw after the usual time."""
        if self._unseen_us is None or not self._usual_us:
            return None
        shortest_us, longest_us = min(self._usual_us), max(self._usual_us)
        if instant and longest_us <= TOGETHER_S * SECOND_US:
            return max(longest_us, 0)
        if not self._open or self._open[-1].write.after_gap:
            return None
        took_us = at_us - self._open[-1].write.at_us
        usual = shortest_us / _LEEWAY <= took_us <= longest_us * _LEEWAY
        return took_us - 1 if usual else None

    def _count(self, write: LabWrite) -> Attribution:
        newest = self._newest
        if newest and newest.with_value:  # a correction, or another property of the same sample
            own = self._answered is not newest
            self._answered, self._corrected_us = newest, write.at_us
            return _checked(newest, write, own=own)
        instant = bool(self._coming) and _is_instant(self._coming[0], write)
        by_habit = self._unseen_us is not None and not self._turnaround_us
        self._expire(write.at_us, instant=instant)
        if self._unseen_us is not None:
            return Attribution(newest, Uncertainty.UNSEEN_DRAWS)
        if instant and not self._open:
            self._admit_next()
        if not self._open:
            if self._answered is None:  # it is the result of a draw that was not counted, or corrects one
                self._lose_count(write.at_us)
                return Attribution(newest, Uncertainty.UNSEEN_DRAWS)
            self._corrected_us = write.at_us
            return _checked(self._answered, write, own=False)

        draw, certain = self._open[self._answers], len(self._open) == 1
        # The same number again may be the same result again, and must not pass for the lab catching up.
        self._answers += certain or (write.changed and write.evidence is Evidence.WRITTEN)
        if self._answers == len(self._open):
            self._open.clear()
            self._answers = 0
        if not certain:
            self._answered = None
            self._usual_us.clear()
            return Attribution(draw, Uncertainty.SEVERAL_DRAWS)
        self._answered = None if by_habit else draw  # a second value may be an unseen draw's, overtaken
        self._usual_us.append(write.at_us - draw.write.at_us)
        if not (write.placed and draw.write.placed):
            return Attribution(draw, Uncertainty.TWO_CLOCKS)
        return _checked(draw, write, own=True)


def _checked(draw: Draw, write: LabWrite, *, own: bool) -> Attribution:
    """A zero with no draw of its own is likelier a node that was reset than a correction."""
    entered = write.evidence is Evidence.WRITTEN and (own or not is_zero(write.value))
    return Attribution(draw, None if entered else Uncertainty.NOT_ENTERED)


def _same_stamp(one: LabWrite, other: LabWrite) -> bool:
    """Two clocks don't agree to the microsecond, so such changes were written as one."""
    return one.source_us == other.source_us != 0


def _apart_us(one: LabWrite, other: LabWrite) -> int:
    if _same_stamp(one, other):
        return 0
    apart_us = abs(one.at_us - other.at_us)
    if one.after_gap or other.after_gap:  # the server's stamp may only say when the node was read
        return max(apart_us, abs(one.source_us - other.source_us))
    return apart_us


def _is_much_nearer(draw: Draw, value: LabWrite) -> bool:
    return draw.age_us > max(_MUCH * _apart_us(draw.write, value), SECOND_US)


def _precedes(draw: LabWrite, value: LabWrite) -> bool:
    """A draw stamped together with a value is the next sample's: no lab is that quick."""
    if _same_stamp(draw, value):
        return False
    if draw.live and value.live and abs(draw.arrived_s - value.arrived_s) > TYPING_S:
        return draw.arrived_s < value.arrived_s  # whatever the server's clock has done since
    return draw.at_us < value.at_us


def _is_instant(draw: Draw, write: LabWrite) -> bool:
    """Whether the time came with the value and says "now", as it does from an analyzer in the line."""
    together = _apart_us(draw.write, write) <= TOGETHER_S * SECOND_US
    return together and draw.has_time and draw.sampled_us is not None and not draw.write.after_gap
