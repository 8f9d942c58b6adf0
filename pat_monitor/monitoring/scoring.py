"""Fit calibrations to inputs, and join those that can be scored in one call."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from pat_monitor.chemometrics.arrays import Floats
from pat_monitor.chemometrics.calibration import Calibration
from pat_monitor.chemometrics.scorer import Scorer
from pat_monitor.chemometrics.scores import Scores
from pat_monitor.chemometrics.stack import Stack
from pat_monitor.chemometrics.status import Status
from pat_monitor.errors import InputError
from pat_monitor.monitoring.results import (
    DIAGNOSTICS,
    FROZEN,
    HALF_WIDTH,
    PER_PROPERTY,
    VALUE,
    Layout,
    offset,
)

_MOST_BINDINGS = 4096  # an axis that changes with every reading must not fill the memory


def bind(calibration: Calibration, layout: Layout, *, resample: bool) -> Scorer:
    """Raises InputError if the calibration can't take inputs of this layout."""
    axis, points = layout.axis_values, layout.points or None
    return calibration.bind(axis=axis, points=points, tags=layout.tags, resample=resample)


class Bank:
    """Scorers that take inputs of one size and can be stacked."""

    def __init__(self, layout: Layout) -> None:
        self.scorers: list[Scorer] = []
        self._layout = layout
        self._stack: Stack | None = None

    def score(self, data: bytes, places: list[int]) -> Scores:
        """Score readings laid end to end, each with the scorer in its place."""
        spectra, tags = self._layout.unpack(data, len(places))
        if places.count(places[0]) == len(places):
            return self.scorers[places[0]].score(spectra, tags)
        if self._stack is None or len(self._stack.scorers) != len(self.scorers):
            self._stack = Stack(self.scorers)
        return self._stack.score(spectra, tags, np.array(places))


class Binding(NamedTuple):
    """A calibration's place in a bank or, with no bank, why it can't take the inputs."""

    bank: Bank | None
    place: int = 0
    status: int = 0
    problem: str = ""


class Banks:
    def __init__(self) -> None:
        self._bindings: dict[Hashable, Binding] = {}
        self._banks: dict[Hashable, Bank] = {}

    def binding(self, calibration: Calibration, layout: Layout, *, resample: bool) -> Binding:
        key = calibration.id, layout, resample
        if key not in self._bindings:
            if len(self._bindings) >= _MOST_BINDINGS:
                self._bindings, self._banks = {}, {}
            self._bindings[key] = self._bind(calibration, layout, resample)
        return self._bindings[key]

    def _bind(self, calibration: Calibration, layout: Layout, resample: bool) -> Binding:
        try:
            scorer = bind(calibration, layout, resample=resample)
        except InputError as error:
            has_own_axis = layout.axis is not None and len(layout.axis) == 8 * layout.points
            status = Status.WRONG_AXIS if has_own_axis else Status.WRONG_LENGTH
            if not set(calibration.tags) <= set(layout.tags):
                status = Status.MISSING_TAG
            return Binding(None, status=int(status), problem=str(error))
        size = layout.dtype, layout.points, len(layout.tags)
        bank = self._banks.setdefault((scorer.shape_key, size), Bank(layout))
        bank.scorers.append(scorer)
        return Binding(bank, len(bank.scorers) - 1)


def tabulate(scores: Scores) -> Floats:
    """Uncorrected results, as `results` lays them out."""
    rows, properties = scores.predictions.shape
    numbers = np.zeros((rows, offset(properties)))
    for place, name in enumerate(DIAGNOSTICS):
        values = getattr(scores, name)
        numbers[:, place] = np.nan if values is None else values
    start, step = offset(0), len(PER_PROPERTY)
    numbers[:, start + VALUE :: step] = numbers[:, start + FROZEN :: step] = scores.predictions
    numbers[:, start + HALF_WIDTH :: step] = scores.half_widths
    return numbers
