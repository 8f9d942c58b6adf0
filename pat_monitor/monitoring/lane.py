"""One calibration at work on one stream."""

from typing import NamedTuple

import numpy as np

from pat_monitor.chemometrics.calibration import Calibration
from pat_monitor.chemometrics.drift import Features
from pat_monitor.chemometrics.scores import Scores
from pat_monitor.chemometrics.status import OUTLIER, UNUSABLE, Status
from pat_monitor.config.streams import PropertySettings, Stream
from pat_monitor.lab.correction import Track
from pat_monitor.monitoring.checks import FitChecks
from pat_monitor.monitoring.results import Layout, offset
from pat_monitor.monitoring.scoring import Binding
from pat_monitor.monitoring.specification import Specification

PASSING = OUTLIER | int(
    Status.OUT_OF_RANGE | Status.OTHER_OUTLIER
)  # healthy readings have these now and then


class Result(NamedTuple):
    time_us: int
    status: int
    numbers: list[float]  # as `results` lays them out
    arrived_s: float
    scores: Scores | None  # of the block that it was scored in
    row: int

    def number(self, column: int, which: int) -> float:
        return self.numbers[offset(column) + which]

    def features(self, column: int) -> Features | None:
        if self.scores is None or self.status & UNUSABLE:
            return None
        times_s = np.full(len(self.scores.status), self.time_us / 1e6)
        return Features.of(self.scores, column, times_s)[self.row : self.row + 1]


class Lane:
    __slots__ = (
        "binding", "calibration", "checks", "corrected", "id", "lab", "latest", "layout", "limits", "name",
        "shadow", "specifications", "stream", "tracks", "unflagged",
    )  # fmt: skip

    def __init__(
        self, stream: str, settings: Stream, calibration: Calibration, name: str, *, shadow: bool
    ) -> None:
        self.stream, self.lab = stream, settings.lab
        self.calibration, self.id, self.name, self.shadow = calibration, calibration.id, name, shadow
        self.limits = tuple(
            settings.properties.get(p.name) or PropertySettings() for p in calibration.properties
        )
        self.layout: Layout | None = None  # of the inputs that `binding` is for
        self.binding: Binding
        self.checks: FitChecks | None = None  # a shadow raises no alarms
        self.specifications: list[tuple[Specification, int, float | None]] = []  # with offset and error
        self.tracks: tuple[Track, ...] = ()  # by property; none on a stream without a lab
        self.corrected = False
        self.latest: Result | None = None
        self.unflagged: Result | None = None  # the latest without a `PASSING` flag

    def succeed(self, old: "Lane", *, with_checks: bool) -> None:
        """Carry on from the same calibration's lane before a change of settings."""
        self.latest, self.unflagged = old.latest, old.unflagged
        if with_checks and (old.name, old.shadow) == (self.name, self.shadow):
            self.checks = old.checks

    def set_tracks(self, tracks: tuple[Track, ...]) -> None:
        self.tracks = tracks
        self.corrected = any(track.revision for track in tracks)

    def take(self, result: Result, now_us: int) -> None:
        """Judge a live reading's result."""
        self.latest = result
        time_us, status, numbers, _, _, _ = result
        if status & UNUSABLE:
            return
        if not status & PASSING:
            self.unflagged = result
        if self.checks:
            self.checks.observe(status, numbers, time_us, now_us)
            for specification, place, error in self.specifications:
                specification.observe(numbers[place], status, error, time_us, now_us)

    def column(self, name: str) -> int | None:
        return next((i for i, p in enumerate(self.calibration.properties) if p.name == name), None)
