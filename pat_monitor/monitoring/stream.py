"""The present state of one stream, and the alarms about its input."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from math import inf

from pat_monitor.acquisition.events import Now
from pat_monitor.chemometrics.status import UNUSABLE, Status, status_text
from pat_monitor.config.streams import Stream
from pat_monitor.lab.alarms import LAB_KINDS, LabWatch, lab_alarms
from pat_monitor.monitoring.admission import FROZEN, Admission
from pat_monitor.monitoring.alarm_kinds import Health
from pat_monitor.monitoring.alarms import AlarmBoard
from pat_monitor.monitoring.calibration_set import CalibrationSet
from pat_monitor.monitoring.checks import FIT_KINDS, FitChecks
from pat_monitor.monitoring.clock_watch import ClockWatch
from pat_monitor.monitoring.debounce import Debounce
from pat_monitor.monitoring.lane import Lane, Result
from pat_monitor.monitoring.pace import Pace
from pat_monitor.monitoring.results import VALUE, offset
from pat_monitor.monitoring.setup import tag_names
from pat_monitor.monitoring.specification import Specification, specification_limits
from pat_monitor.monitoring.stuck_tags import Habit, StuckTags

BACKFILLED, SUSPENDED = int(Status.BACKFILLED), int(Status.SUSPENDED)
_BAD = UNUSABLE & ~(FROZEN | SUSPENDED)
# Alarms that stand for as long as readings have a status.
_FLAGGED = {
    "stuck_tag": int(Status.STUCK_TAG),
    "delayed": int(Status.DELAYED),
    "clock_differs": int(Status.CLOCK_DIFFERS),
}
_ANY_FLAGGED = sum(_FLAGGED.values())


class StreamState:
    settings: Stream  # from `configure`, which comes before any other use

    def __init__(self, name: str, board: AlarmBoard, pace: Pace) -> None:
        self.name, self.board, self.pace = name, board, pace
        self.lanes: dict[str, Lane] = {}  # by calibration id
        self.active: tuple[Lane, ...] = ()  # those that score the present batch
        self.specifications: dict[str, Specification] = {}
        self.statuses: defaultdict[int, int] = defaultdict(int)  # readings since the start
        self.gaps = self.lost = 0
        self.first_us: int | None = None  # times of readings: the first since the start, and the newest
        self.last_us: int | None = None
        self.status: int | None = None  # of the last live reading
        self.batch: str | None = None
        self.gate_closed = self.link_lost = False
        self.pending: CalibrationSet | None = None  # configured, but not yet approved
        self.properties: tuple[str, ...] = ()  # that any lane predicts
        self.misfit = ""  # why the input did not suit a calibration, when last it did not
        self._resumed_s = pace.heard_s  # when the gate last opened
        self._relinked_s: float | None = None  # when the link came back, until a reading does too
        self._excused: frozenset[str] | None = None
        self.admission, self.lab_watch = Admission(), LabWatch(board, name)
        self.clock, self.stuck_tags = ClockWatch(), StuckTags()
        self.backfilled_s = -inf  # when a reading last came too late to be the present

    def configure(
        self, settings: Stream, calibration_set: CalibrationSet, pending: CalibrationSet | None, lanes: Sequence[Lane],
        habits: Mapping[str, Habit], now_us: int,
    ) -> None:  # fmt: skip
        """Take new settings and lanes, and keep the state of all that they leave alone."""
        same_delays = bool(self.lanes) and settings.alarms == self.settings.alarms
        same_limits = same_delays and settings.properties == self.settings.properties
        self.settings, self.calibration_set, self.pending = settings, calibration_set, pending
        self.pace.configure(settings.alarms.no_data_s, settings.period_s)
        self.admission.configure(settings, tag_names(settings, (lane.calibration for lane in lanes)))
        self.clock.delay_s, self.clock.from_files = settings.delay_s, settings.folder is not None
        self.stuck_tags.configure(
            {
                name: habit
                for name, habit in habits.items()
                if not (name in settings.tags and settings.tags[name].set_point)
            }
        )
        if not same_delays:
            self._bad = Debounce(settings.alarms, on=self.board.is_active(self.name, "bad_data"))
            self._frozen = Debounce(settings.alarms, on=self.board.is_active(self.name, "frozen"))
        if not same_limits:
            self.specifications = {
                name: Specification(self.board, self.name, name, limits, settings.alarms)
                for name, limits in settings.properties.items()
                if specification_limits(limits)
            }
        before, self.lanes = self.lanes, {lane.id: lane for lane in lanes}
        for lane in self.lanes.values():
            if old := before.get(lane.id):
                lane.succeed(old, with_checks=same_delays)
            if not lane.shadow:
                calibration = lane.calibration
                lane.checks = lane.checks or FitChecks(
                    self.board, self.name, lane.name, calibration, settings.alarms
                )
                lane.specifications = [
                    (self.specifications[known.name], offset(column) + VALUE, known.error)
                    for column, known in enumerate(calibration.properties)
                    if known.name in self.specifications
                ]
        names = (known.name for lane in self.lanes.values() for known in lane.calibration.properties)
        self.properties, self.active = tuple(dict.fromkeys(names)), self.lanes_for(self.batch)
        self.lab_watch.patience = {}
        possible = self._possible_alarms()
        self.alarm_kinds = sorted({kind for kind, _ in possible})
        for alarm in self.board.of(self.name):
            if (alarm.kind, alarm.subject) not in possible:
                self.board.remove(alarm, now_us)
        self._flagged = sum(bit for kind, bit in _FLAGGED.items() if self.board.is_active(self.name, kind))
        self._silent = self.board.is_active(self.name, "no_data")
        self._announce_unchecked(now_us)
        self.judge_corrections(now_us)

    def lanes_for(self, batch: str | None) -> tuple[Lane, ...]:
        return tuple(
            self.lanes[id] for id in (*self.calibration_set.for_batch(batch), *self.calibration_set.shadow)
        )

    def _possible_alarms(self) -> set[tuple[str, str]]:
        """Each kind of alarm that these settings allow, with its subject."""
        possible = {(kind, "") for kind in ("input_fault", "frozen", "bad_data", "no_data", "delayed")}
        if self.stuck_tags.watching:
            possible.add(("stuck_tag", ""))
        live = [lane for lane in self.lanes.values() if not lane.shadow]
        possible |= {(kind, lane.name) for kind in FIT_KINDS for lane in live}
        if not self.settings.trust_unchecked:
            possible |= {("unchecked", lane.name) for lane in live if not lane.calibration.limits}
        possible |= {(kind, name) for name, spec in self.specifications.items() for kind in spec.excursions}
        if self.settings.lab:
            names = {p.name for lane in live for p in lane.calibration.properties}
            possible |= {(kind, name) for kind in (*LAB_KINDS, "lab_overdue", "lab_unused") for name in names}
            possible |= {("lab_source", ""), ("approval_needed", ""), ("clock_differs", "")}
        if self.settings.write_nodes:
            possible.add(("write_failed", ""))
        return possible

    def _announce_unchecked(self, now_us: int) -> None:
        for lane in self.lanes.values() if not self.settings.trust_unchecked else ():
            unchecked = lane in self.active and not (lane.shadow or lane.calibration.limits)
            message = (
                "The calibration has no limits, so any reading would give a number" if unchecked else None
            )
            self.board.set(self.name, "unchecked", lane.name, message, now_us)

    def enter_batch(self, batch: str | None, now_us: int) -> None:
        self.batch, before, self.active = batch, self.active, self.lanes_for(batch)
        for lane in before:
            if lane not in self.active:
                lane.latest = lane.unflagged = None
                if lane.checks:
                    lane.checks.clear(now_us)
        if before != self.active:
            self._announce_unchecked(now_us)
            self.judge_corrections(now_us)
        # A tag that can't be read is a fault, and must not clear an alarm about the product.
        for name in set(self.properties) - self.published().keys() if batch is not None else ():
            for kind in (*LAB_KINDS, "lab_unused"):
                self.board.set(self.name, kind, name, None, now_us)
            if name in self.specifications:
                self.specifications[name].clear(now_us)

    def published(self) -> dict[str, tuple[Lane, int]]:
        """By property: the lane that gives it in the present batch, and its column there."""
        return {
            known.name: (lane, column)
            for lane in self.active
            if not lane.shadow
            for column, known in enumerate(lane.calibration.properties)
        }

    def judge_corrections(self, now_us: int) -> None:
        if not self.settings.lab:
            return
        self.lab_watch.published = published = self.published()
        for name, (lane, column) in published.items():
            for kind, message in (
                lab_alarms(lane.tracks[column]).items() if not lane.tracks[column].behind else ()
            ):
                self.board.set(self.name, kind, name, message, now_us)
            if name in self.lab_watch.unused:
                self.board.set(self.name, "lab_unused", name, self.lab_watch.unused[name], now_us)
        waiting = "Changed calibrations run in shadow until they are approved" if self.pending else None
        self.board.set(self.name, "approval_needed", "", waiting, now_us)

    def set_link(self, lost: bool, now: Now) -> None:
        if self.link_lost and not lost:
            self._relinked_s = now.steady_s
        self.link_lost = lost
        self._excuse(now)

    def set_gate(self, closed: bool, now: Now) -> None:
        if self.gate_closed and not closed:
            self._resumed_s = now.steady_s
        if closed:
            for lane in self.active:
                lane.latest = lane.unflagged = None
        self.gate_closed = closed
        self._excuse(now)

    def _excuse(self, now: Now) -> None:
        """A lost link remains the cause of a silence until the first reading after it is due."""
        back_s = self._relinked_s
        if self._excused == frozenset() and not (self.link_lost or self.suspended):
            return
        if back_s is not None and (self.pace.heard_s >= back_s or self.pace.overdue(back_s, now.steady_s)):
            self._relinked_s = None
        causes = {"link_lost": self.link_lost or self._relinked_s is not None, "suspended": self.suspended}
        self._excused = frozenset(name for name, on in causes.items() if on)
        self.board.set_causes(self.name, self._excused, now.wall_us)

    def observe(self, status: int, time_us: int, now: Now) -> None:
        """Take the status of a live reading, over all its live calibrations."""
        if self._silent:
            self._silent = False
            self.board.set(self.name, "no_data", "", None, now.wall_us)
        self.pace.arrive(now.steady_s)
        self.status = status
        if self.first_us is None:
            self.first_us = time_us
        if status & _ANY_FLAGGED != self._flagged and not status & UNUSABLE:
            self._announce_flagged(status & _ANY_FLAGGED, now.wall_us)
        if status & SUSPENDED or (not status & UNUSABLE and self._bad.idle and self._frozen.idle):
            return
        if status & FROZEN and not self._frozen.on:
            self._frozen.force(True)
            self.board.set(self.name, "frozen", "", "The analyzer repeats one spectrum", now.wall_us)
        elif self._frozen.on and self._frozen.observe(bool(status & FROZEN), time_us):
            self.board.set(self.name, "frozen", "", None, now.wall_us)
        if self._bad.observe(bool(status & _BAD), time_us):
            self._announce_bad(now.wall_us)

    def _announce_flagged(self, flagged: int, now_us: int) -> None:
        messages = {
            "stuck_tag": f"These tags no longer move: {', '.join(self.stuck_tags.names) or 'as on record'}",
            "delayed": "Readings come long after their timestamps, so they may not be the present",
            "clock_differs": self.clock.describe() if self.settings.lab else None,
        }
        self._flagged = flagged
        for kind, bit in _FLAGGED.items():
            self.board.set(self.name, kind, "", messages[kind] if flagged & bit else None, now_us)

    def tick(self, now: Now) -> None:
        self._excuse(now)
        if self.suspended:
            self._resumed_s = now.steady_s
        elif self.pace.overdue(max(self.pace.heard_s, self._resumed_s), now.steady_s):
            self._silent = True
            for lane in self.active:
                lane.unflagged = None
            # Servers send a Bad value once, and then nothing.
            if self.status and self.status & _BAD and not self._bad.on:
                self._bad.force(True)
                self._announce_bad(now.wall_us)
            message = f"No reading for over {self.pace.allowed_s:.3g} s"
            if self.backfilled_s > self.pace.heard_s:
                message += ", but for old ones. If readings always come that late, state delay_s"
            self.board.set(self.name, "no_data", "", message, now.wall_us)
        if self.settings.lab and self.first_us is not None and (clock_us := self.clock_us(now.steady_s)):
            self.lab_watch.tick(clock_us, self.first_us, now)

    def clock_us(self, now_s: float) -> int | None:
        """The time by the analyzer's clock, which need not agree with ours."""
        return None if self.last_us is None else self.last_us + round((now_s - self.pace.heard_s) * 1e6)

    def _announce_bad(self, now_us: int) -> None:
        status, message = (self.status or 0) & _BAD, None
        if self._bad.on:
            message = f"Readings are unusable: {status_text(status)}"
            if status & (Status.WRONG_LENGTH | Status.WRONG_AXIS):
                message += f". {self.misfit}"
        self.board.set(self.name, "bad_data", "", message, now_us)

    @property
    def suspended(self) -> bool:
        # An ADI stream has no gate tag of its own, so its last reading tells.
        return self.gate_closed or (self.settings.gate is None and bool((self.status or 0) & SUSPENDED))

    def current(self, lane: Lane, now_s: float) -> Result | None:
        """A lane's last result, if that still describes the process."""
        result = lane.latest
        if result is None or result.status & UNUSABLE or self.gate_closed:
            return None
        return None if self.pace.overdue(result.arrived_s, now_s) else result

    def health(self, now_s: float) -> Health:
        if self.suspended and not self.link_lost:
            return Health.FUNCTION_CHECK
        if self.status is None or self.link_lost or self.pace.overdue(self.pace.heard_s, now_s):
            return Health.FAILURE
        return self.board.health(self.name)
