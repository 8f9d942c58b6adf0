"""One stream's samples in; each of its readings out once, in order, with the gaps between them."""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pat_monitor.acquisition.context import TAG, Context
from pat_monitor.acquisition.events import CLOCK_STEP, Delivery, Gap, Reading
from pat_monitor.acquisition.losses import Loss, Losses
from pat_monitor.acquisition.samples import (
    BAD,
    CODE,
    OVERFLOW,
    UNCERTAIN,
    WAITING_FOR_INITIAL_DATA,
    Curve,
    Doubt,
    Moment,
    Sample,
    same_value,
)
from pat_monitor.acquisition.scans import Scans, TagClocks
from pat_monitor.acquisition.signals import SAME_CLOCK_US, ReadingTime
from pat_monitor.acquisition.timeline import DAY_US, PRESENT_S, Arrival, Timeline, regular_spacing_us
from pat_monitor.chemometrics.arrays import Floats
from pat_monitor.chemometrics.status import Status
from pat_monitor.config.inputs import Inputs

SETTLE_S = 0.5  # how long a reading waits for a value that usually comes with it

OVERFLOWED = Doubt("the server's queue overflowed", True)
_BACKFILLED = Status.BACKFILLED.value

# A sample, its arrival, its age then in seconds, a doubt about the step to it, and whether it came first.
_Waiting = tuple[Sample, Moment, float, Doubt | None, bool]


@dataclass
class Hole:
    """A gap that the server's history may yet fill. `after_us` moves on as it does."""

    after_us: int
    before_us: int
    doubt: Doubt
    rhythm_us: float | None
    closed: bool = False
    last_value: Any = None  # the newest that the history gave


class Feed:
    """`take` each node's samples by role, then `flush`. While there is a `hole`, `fill` or `close` it."""

    def __init__(
        self, stream: str, inputs: Inputs, resume_us: int | None, before: "Feed | None" = None
    ) -> None:
        self.stream = stream
        self.context = Context(inputs)
        self.timeline: Timeline = before.timeline if before else Timeline(resume_us)
        self.timeline.delay_s, self.timeline.period_s = inputs.delay_s, inputs.period_s or 0.0
        self.hole: Hole | None = None
        self._trigger = "spectrum" if inputs.spectrum or inputs.adi else "counter" if inputs.counter else None
        self.triggers = [self._trigger] if self._trigger else [TAG + name for name in inputs.tags]
        self._scans = None if self._trigger else Scans(inputs.period_s)
        self._tag_clocks = TagClocks()
        self._period_s = inputs.period_s
        self._losses = Losses(inputs.period_s)
        self._waiting: deque[_Waiting] = deque()
        self._fresh: set[str] = set()  # roles whose next sample is a first value, not a change
        self._first_tags: dict[str, Sample] = {}
        self._scan_since_s = 0.0
        self.newest: Sample | None = before.newest if before else None
        self._doubt: Doubt | None = before._doubt if before else Doubt("the monitor was not running", True)

    @property
    def busy(self) -> bool:
        """Whether a later `flush` has work to do, even if nothing more arrives."""
        return bool(self._waiting or self._first_tags or (self._scans and self._scans.waiting))

    @property
    def waiting_since_s(self) -> float:
        """When the oldest reading that is still held back arrived."""
        return self._waiting[0][1].now_s if self._waiting else self._scan_since_s if self.busy else math.inf

    @property
    def joins_nodes(self) -> bool:
        """Whether a reading needs the values that other nodes had at its time."""
        return not self.context.axis_only

    @property
    def wants_history(self) -> bool:
        return self.hole is not None and not self.hole.closed

    def listen(self, role: str) -> None:
        """The next sample of this role is the node's value as we found it."""
        self._fresh.add(role)
        if role != "spectrum":
            self.context.watch(role)

    def interrupt(self, role: str, doubt: Doubt) -> None:
        """Samples of this role may have been missed."""
        if role in self.triggers and not (self._doubt and self._doubt.strong):
            self._doubt = doubt
        if doubt.strong:
            self.context.interrupt(role)

    def refresh(self, role: str, sample: Sample, moment: Moment) -> None:
        """Restore a value that was known before an interruption. It makes no reading."""
        if role != "spectrum":
            self.context.add_found(role, sample, moment)

    def take(self, role: str, samples: Sequence[Sample], moment: Moment) -> None:
        first = role in self._fresh
        if first:
            self._fresh.remove(role)
            self.refresh(role, samples[0], moment)
        if role != "spectrum":
            self.context.add(role, samples[first:], moment)
        if role == self._trigger:
            if first:
                self._take_first(samples[0], moment)
            self._take_changes(samples[first:] if first else samples, moment)
        elif self._scans and role.startswith(TAG):
            if first:
                self._scan_since_s = moment.now_s
                self._first_tags[role] = samples[0]
            self._scans.add(role, self._tag_clocks.aligned(role, samples[first:], moment.server_us))

    def _take_changes(self, samples: Sequence[Sample], moment: Moment) -> None:
        now_us, unseen_s = moment.server_us, moment.unseen_s
        for sample in samples:
            _, code, source_us, server_us = sample
            age_s = 0.0
            if unseen_s > 1:
                age_s = min(unseen_s, (now_us - (server_us or source_us or now_us)) / 1e6)
            doubt = OVERFLOWED if code & OVERFLOW == OVERFLOW else self._doubt
            self._waiting.append((sample, moment, age_s, doubt, False))
            self.newest, self._doubt = sample, None

    def _take_first(self, sample: Sample, moment: Moment) -> None:
        """A first value may be a placeholder, or a reading that we have had."""
        if sample.code & OVERFLOW == OVERFLOW:  # the first value itself was pushed out
            self._take_changes([sample], moment)
            return
        blank = self._trigger == "spectrum" and not sample.code & BAD and _spectrum(sample.value) is None
        if blank or sample.code & CODE == WAITING_FOR_INITIAL_DATA:
            return
        newest, last_us = self.newest, self.timeline.last_us
        if newest is None:
            had, same_time = bool(last_us) and sample.source_us <= last_us, sample.source_us == last_us
        else:
            same_time = sample.source_us == newest.source_us
            # A server that restarts may give its retained spectrum a new timestamp.
            had = same_value(sample.value, newest.value) and (same_time or self._trigger == "spectrum")
        if had:
            if same_time and sample.source_us:
                self._doubt = None
            return
        oldest_us = min(filter(None, (sample.source_us, sample.server_us, moment.server_us)), default=0)
        age_s = (moment.server_us - oldest_us) / 1e6
        self._waiting.append((sample, moment, age_s, self._doubt, True))
        self.newest, self._doubt = sample, None

    def _take_scans(self, scans: Scans, moment: Moment, patient: bool) -> None:
        if self._first_tags:
            if patient and self._fresh and moment.now_s - self._scan_since_s < SETTLE_S:
                return  # the other tags' first values may be in the next message
            last = self._tag_clocks.newest(self._first_tags.values(), moment.server_us)
            stamped_us = self.newest.source_us if self.newest else 0
            if last.source_us >= stamped_us and not all(s.code & BAD for s in self._first_tags.values()):
                self._take_first(Sample(None, 0, last.source_us, last.server_us), moment)
                scans.begin_at(last.source_us, self._first_tags)
            self._first_tags = {}
        if not scans.waiting:
            self._scan_since_s = moment.now_s
        ended = scans.finished(patient=patient)
        if ended:
            self._scan_since_s = moment.now_s
        elif moment.now_s - self._scan_since_s >= SETTLE_S:
            ended = scans.finished(patient=False)
        self._take_changes(ended, moment)

    def flush(self, out: Delivery, moment: Moment, *, patient: bool = True) -> None:
        """Add to `out` the readings that are ready; all that there are, unless `patient`."""
        if self._scans:
            self._take_scans(self._scans, moment, patient)
        waiting, context, timeline = self._waiting, self.context, self.timeline
        if self.wants_history:
            if patient:
                return
            self.close()
        plain = context.axis_only and not self._period_s
        while waiting:
            sample, heard, age_s, doubt, first = waiting[0]
            value, code, source_us, server_us = sample
            waited_s = moment.now_s - heard.now_s
            status = _BACKFILLED if age_s + waited_s > PRESENT_S and self._is_past(age_s + waited_s) else 0
            queued_s = max(age_s, 0.0)
            arrival = Arrival(
                server_us or heard.server_us,
                heard.server_us - round(1e6 * queued_s),
                (moment.wall_us or moment.server_us) - round(1e6 * (waited_s + (0.0 if first else queued_s))),
                heard.now_s - queued_s,
            )

            # The short path: a Good spectrum on a known axis or none, with nothing to look up or count.
            if plain and not (doubt or code or first) and type(value) is np.ndarray and value.ndim == 1:
                axis = context.steady_axis()
                if len(value) == len(axis) if axis is not None else len(value) and not context.signals:
                    time_us, timing = self._place(out, source_us, arrival)
                    out.readings.append(
                        Reading(self.stream, time_us, value, axis, (), status | timing, None, ())
                    )
                    waiting.popleft()
                    continue

            server_us = server_us or heard.server_us
            if patient and waited_s < SETTLE_S and not self._scans:
                points = value.size if isinstance(value, np.ndarray) else 0
                if context.lags(source_us or server_us, points):
                    return
            hole, self.hole = self.hole, None
            if hole and _spectrum(value) is not None and same_value(value, hole.last_value):
                waiting.popleft()  # some servers, open62541 among them, stamp it anew for a subscriber
                continue
            stands = timeline.keeps(source_us, arrival)
            loss = self._loss(source_us or server_us, stands, hole.doubt if hole else doubt, hole)
            if loss and patient and not hole and stands:
                cause = Doubt(loss.reason, bool(doubt and doubt.strong))
                self.hole = Hole(timeline.last_us, source_us, cause, timeline.rhythm_us())
                return
            after_us = timeline.last_us
            time_us, timing = self._place(out, source_us, arrival, found=first)
            if first and status:
                when = ReadingTime(source_us or server_us)  # its tags must be as old as it is
            else:
                when = self._when(source_us or server_us, server_us, heard, timing)
            self._emit(out, sample, (after_us, time_us), when, status | timing, loss)
            waiting.popleft()

    def _place(
        self, out: Delivery, source_us: int, arrival: Arrival, *, found: bool = False
    ) -> tuple[int, int]:
        time_us, status = self.timeline.place(source_us, arrival, found=found)
        # A clock that goes back by more than a day was reset, and was right before.
        if status and time_us - (stepped_us := self.timeline.stepped_to_us) < DAY_US:
            out.gaps.append(
                Gap(stream=self.stream, after_us=stepped_us, before_us=time_us, missing=0, reason=CLOCK_STEP)
            )
        return time_us, status

    def _when(self, source_us: int, server_us: int, heard: Moment, timing: int) -> ReadingTime:
        if timing & _BACKFILLED:
            return ReadingTime(source_us, server_us)
        made_us = source_us + self.timeline.slow_us
        if made_us > server_us - SAME_CLOCK_US or (
            timing & Status.TIME_REPLACED and not self.timeline.slow_us
        ):
            made_us = server_us
        return ReadingTime(source_us, server_us, made_us, heard.now_s - heard.unseen_s)

    def _is_past(self, age_s: float) -> bool:
        return age_s > (self._period_s or (self.timeline.rhythm_us() or 0) / 1e6)

    def fill(self, out: Delivery, history: Mapping[str, Sequence[Sample]], until_us: int) -> None:
        """Deliver the hole's readings up to `until_us`, given each role's history from its start."""
        hole = self.hole
        assert hole is not None
        self.context.recall(history)
        if self._trigger:
            samples = list(history[self._trigger])
        else:
            scans = Scans(self._period_s)
            for role in self.triggers:
                scans.add(role, [s for s in history.get(role, ()) if s.source_us >= hole.after_us])
            samples = scans.finished(patient=False)
        weak = Doubt(hole.doubt.reason, False)
        if any(sample.source_us == hole.after_us for sample in samples):
            hole.doubt = weak  # the history reaches back to the last reading
        samples = [s for s in samples if s.source_us <= min(until_us, hole.before_us - 1)]
        hole.last_value = samples[-1].value if samples else hole.last_value
        samples = [s for s in samples if s.source_us > hole.after_us]
        hole.rhythm_us = hole.rhythm_us or regular_spacing_us([sample.source_us for sample in samples])
        for sample in samples:
            loss = self._loss(sample.source_us, True, hole.doubt, hole)
            step = self.timeline.last_us, self.timeline.recall(sample.source_us)
            self._emit(out, sample, step, ReadingTime(sample.source_us), _BACKFILLED, loss)
            hole.doubt = weak
        hole.after_us = until_us
        self.context.recall(None)

    def close(self, *, exhausted: bool = False) -> None:
        """Stop filling the hole. Unless the history is `exhausted`, what is left of it is a gap."""
        assert self.hole is not None
        self.hole.closed = True
        if not exhausted:
            self.hole.doubt = Doubt(self.hole.doubt.reason, True)

    def _loss(self, source_us: int, stands: bool, doubt: Doubt | None, hole: Hole | None) -> Loss | None:
        timeline, context = self.timeline, self.context
        counter = context.count_at(source_us)
        if not timeline.last_us or not (doubt or counter or self._period_s):
            return None
        timed = stands and not context.paused_before(source_us)
        unsure = doubt or (counter and counter.source_us != source_us)
        rhythm_us = hole.rhythm_us if hole else timeline.rhythm_us() if unsure else None
        spacing_us = source_us - timeline.last_us if timed else None
        return self._losses.before(source_us, spacing_us, counter, doubt, rhythm_us)

    def _emit(
        self, out: Delivery, sample: Sample, step: tuple[int, int], when: ReadingTime, status: int,
        loss: Loss | None,
    ) -> None:  # fmt: skip
        """`step` is from the last reading's time to this one's."""
        context, (after_us, time_us) = self.context, step
        if loss and after_us < time_us:
            missing, reason = loss
            out.gaps.append(
                Gap(stream=self.stream, after_us=after_us, before_us=time_us, missing=missing, reason=reason)
            )
        if counter := context.signals.get("counter"):
            self._losses.passed(context.count_at(when.source_us), loss)
            counter.at(when)
        spectrum, axis, quality = self._measured(sample, when)
        tags, ages_s, tag_status = context.tags_at(when)
        batch, state = context.state_at(when)
        status |= quality | tag_status | state
        out.readings.append(
            Reading(self.stream, time_us, spectrum, axis, tags, status, batch, context.tag_names, ages_s)
        )

    def _measured(self, sample: Sample, when: ReadingTime) -> tuple[NDArray[Any] | None, Floats | None, int]:
        status = Status.UNCERTAIN_QUALITY.value if sample.code & UNCERTAIN else 0
        if sample.code & BAD:
            return None, None, Status.BAD_QUALITY.value
        if self._trigger != "spectrum":
            return None, None, status
        spectrum = _spectrum(sample.value)
        if spectrum is None:
            matrix = isinstance(sample.value, np.ndarray) and sample.value.size
            return None, None, (Status.WRONG_LENGTH if matrix else Status.EMPTY).value
        if isinstance(sample.value, Curve):
            return spectrum, self.context.axes.of(sample.value.x, len(spectrum)), status
        axis, axis_status = self.context.axis_at(when, len(spectrum))
        return spectrum, axis, status | axis_status


def _spectrum(value: Any) -> NDArray[Any] | None:
    if isinstance(value, Curve):
        value = value.y
    if not isinstance(value, np.ndarray) or not value.size or value.size != max(value.shape):
        return None
    return value if value.ndim == 1 else value.ravel()
