"""What spans the drift methods: choose one by name, apply a mix of them, and read stored values back."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from math import isfinite
from typing import Any, Literal

import numpy as np

from pat_monitor.chemometrics.arrays import Floats
from pat_monitor.chemometrics.calibration import Calibration
from pat_monitor.chemometrics.drift.average import AverageCorrection, apply_averages
from pat_monitor.chemometrics.drift.contract import LEARNER_VERSION, Correction, Learner, Uncorrected
from pat_monitor.chemometrics.drift.doubt import Doubt
from pat_monitor.chemometrics.drift.features import Features
from pat_monitor.chemometrics.drift.filters import Filters
from pat_monitor.chemometrics.drift.named import LinearCorrection, Named, NamedLearner
from pat_monitor.chemometrics.drift.pace import Pace
from pat_monitor.chemometrics.drift.packing import unpack
from pat_monitor.chemometrics.drift.regressors import Regressors
from pat_monitor.chemometrics.drift.self_tuning import SelfTuningLearner
from pat_monitor.errors import InputError

Method = Literal["self-tuning"] | Named

_ROWS_AT_ONCE = 128  # a reading that has its own correction needs 22 kB of working memory


def start(method: Method, calibration: Calibration, column: int, forgetting: float | None = None) -> Learner:
    """A learner with no pairs yet, for the property in `column`. Only the named methods take `forgetting`."""
    if forgetting is not None and method == "self-tuning":
        raise InputError('Method "self-tuning" finds its own forgetting. Leave it out.')
    if forgetting is not None and not 0 < forgetting <= 1:
        raise InputError(f"forgetting is {forgetting}, but must be above 0 and at most 1.")
    target = calibration.properties[column]
    known = isfinite(target.high - target.low)
    centre, spread = ((target.low + target.high) / 2, (target.high - target.low) / 4) if known else (0.0, 0.0)
    if method == "self-tuning":
        return SelfTuningLearner.start(calibration, target.error, centre, spread)
    return NamedLearner.start(method, forgetting, calibration.components, target.error, centre, spread)


def apply_each(corrections: Sequence[Correction], features: Features) -> tuple[Floats, Floats]:
    """Correct reading i with `corrections[i]`, giving what that correction's own `apply` gives.

    Self-tuning corrections are applied together: one numpy call for all costs far less than one for each.
    """
    if len(corrections) != len(features.frozen):
        raise ValueError("there must be one correction for each reading")
    if len(set(map(id, corrections))) == 1:
        return corrections[0].apply(features)
    groups: defaultdict[Hashable, list[int]] = defaultdict(list)
    for row, correction in enumerate(corrections):
        if isinstance(correction, AverageCorrection):
            groups[correction.regressors.layout].append(row)
        else:
            groups[Uncorrected if isinstance(correction, Uncorrected) else id(correction)].append(row)
    shifts, half_widths = np.empty((2, len(corrections)))
    for group in groups.values():
        for first in range(0, len(group), _ROWS_AT_ONCE):
            rows = np.array(group[first : first + _ROWS_AT_ONCE])
            each: list[Any] = [corrections[row] for row in rows.tolist()]
            part = features if len(rows) == len(corrections) else features[rows]
            together = isinstance(each[0], AverageCorrection)
            shifts[rows], half_widths[rows] = apply_averages(each, part) if together else each[0].apply(part)
    return shifts, half_widths


def learner_from_bytes(data: bytes, calibration: Calibration, column: int) -> Learner:
    """Read a checkpoint. One of another `LEARNER_VERSION` raises InputError: learn the pairs afresh."""
    kind, version, values = unpack(data)
    if version != LEARNER_VERSION:
        raise InputError(f"A drift checkpoint has version {version}, not {LEARNER_VERSION}.")
    values["pace"] = Pace(**values["pace"])
    if kind == "named":
        return NamedLearner(**values)
    values["regressors"] = Regressors(**values["regressors"])
    values["filters"] = Filters.restored(**values["filters"])
    values["doubt"] = Doubt(**values["doubt"])
    return SelfTuningLearner(**values)


def correction_from_bytes(data: bytes) -> Correction:
    kind, version, values = unpack(data)
    match kind, version:
        case "none", 1:
            return Uncorrected()
        case "linear", 1:
            return LinearCorrection(**values)
        case "average", 1:
            return AverageCorrection(regressors=Regressors(**values.pop("regressors")), **values)
    raise InputError(
        f"A stored drift correction is of kind {kind!r}, version {version}, which this release doesn't know. "
        "Upgrade pat-monitor."
    )
