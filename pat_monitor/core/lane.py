"""One calibration at work on one stream."""

from dataclasses import fields, replace
from typing import NamedTuple

import numpy as np

from pat_monitor.chemometrics.arrays import Floats, Ints
from pat_monitor.chemometrics.calibration import Calibration
from pat_monitor.chemometrics.drift import Features
from pat_monitor.chemometrics.scores import Scores
from pat_monitor.chemometrics.status import OUTLIER, UNUSABLE, Status
from pat_monitor.config.streams import PropertySettings, Stream
from pat_monitor.core.checks import FitChecks
from pat_monitor.core.correction import Track
from pat_monitor.core.results import HALF_WIDTH, REVISION, VALUE, Layout, offset
from pat_monitor.core.scoring import Binding
from pat_monitor.core.specification import Specification

UNTRUSTED = OUTLIER | int(Status.OUT_OF_RANGE)
_SCORES = [field.name for field in fields(Scores)]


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
        self.trusted: Result | None = None  # the latest that was not `UNTRUSTED`

    def succeed(self, old: "Lane", *, with_checks: bool) -> None:
        """Carry on from the same calibration's lane before a change of settings."""
        self.latest, self.trusted = old.latest, old.trusted
        if with_checks and (old.name, old.shadow) == (self.name, self.shadow):
            self.checks = old.checks

    def set_tracks(self, tracks: tuple[Track, ...]) -> None:
        self.tracks = tracks
        self.corrected = any(track.revision for track in tracks)

    def correct(self, scores: Scores, rows: Ints, times_us: Ints, numbers: Floats, status: Ints) -> None:
        """Apply the corrections in force to this lane's `rows` of `numbers` and `status`, in place."""
        usable = status[rows] & UNUSABLE == 0
        if not usable.all():
            rows, times_us = rows[usable], times_us[usable]
        if not len(rows):
            return
        if len(rows) < len(status):
            parts = {name: part[rows] for name in _SCORES if (part := getattr(scores, name)) is not None}
            scores = replace(scores, **parts)
        properties = zip(
            self.tracks, (limits.cap for limits in self.limits), self.calibration.properties, strict=True
        )
        for column, (track, cap, known) in enumerate(properties):
            start = offset(column)
            numbers[rows, start + REVISION] = track.revision
            if track.in_force is None:
                continue
            features = Features.of(scores, column, times_us / 1e6)
            shift, half_width = track.in_force.apply(features)
            if cap is not None and (beyond := np.abs(shift) > cap).any():
                status[rows[beyond]] |= int(Status.CORRECTION_CAPPED)
                shift = shift.clip(-cap, cap)
            values = features.frozen + shift
            numbers[rows, start + VALUE], numbers[rows, start + HALF_WIDTH] = values, half_width
            if not (inside := (known.low <= values) & (values <= known.high)).all():
                finite = np.isfinite(values)
                status[rows[~inside & finite]] |= int(Status.OUT_OF_RANGE)
                status[rows[~finite]] |= int(Status.NOT_FINITE)
                numbers[rows[~finite]] = np.nan

    def column(self, name: str) -> int | None:
        return next((i for i, p in enumerate(self.calibration.properties) if p.name == name), None)
