"""Apply the corrections that are in force to a block of results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import inf

import numpy as np

from pat_monitor.chemometrics.drift import Correction, Features, apply_each
from pat_monitor.chemometrics.drift.contract import Uncorrected
from pat_monitor.chemometrics.scores import Scores
from pat_monitor.chemometrics.status import UNUSABLE, Status
from pat_monitor.monitoring.results import Results


@dataclass(frozen=True, kw_only=True, slots=True)
class InForce:
    """What the lab package has decided for one property of one calibration. By default, no correction."""

    correction: Correction = field(default_factory=Uncorrected)
    revision: int = 0
    cap: float = inf
    low: float = -inf  # the calibrated range, against which the corrected value is checked
    high: float = inf
    unconfirmed: bool = False
    proposal: Correction | None = None  # what an approval would put in force, where a person decides
    alarms: Mapping[str, str | None] = field(default_factory=dict)  # by kind: a message, or None to clear it

    def shift(self, correction: Correction, features: Features) -> float:
        """What this correction or its proposal adds to one reading."""
        return max(-self.cap, min(float(correction.apply(features)[0][0]), self.cap))


@np.errstate(all="ignore")
def corrected(results: Results, scores: Scores, in_force: Sequence[Sequence[InForce]]) -> Results:
    """`in_force` is by row, then by property. The rows may belong to many streams.

    They are corrected together, since one numpy call for all of them costs far less than one for each.
    """
    value, half_width, revision = (np.empty(results.value.shape) for _ in range(3))
    flags, times_s = np.zeros(len(results.status), np.int64), results.time_us / 1e6
    for column, rows in enumerate(zip(*in_force, strict=True)):
        features = Features.of(scores, column, times_s)
        shifts, half_width[:, column] = apply_each([one.correction for one in rows], features)
        settings = [(one.revision, one.cap, one.low, one.high, one.unconfirmed) for one in rows]
        revision[:, column], caps, lows, highs, unconfirmed = np.array(settings).T
        values = value[:, column] = features.frozen + np.minimum(np.maximum(shifts, -caps), caps)
        flags[np.abs(shifts) > caps] |= int(Status.CORRECTION_CAPPED)
        flags[(values < lows) | (values > highs)] |= int(Status.OUT_OF_RANGE)
        flags[unconfirmed > 0] |= int(Status.CORRECTION_UNCONFIRMED)
        flags[~np.isfinite(shifts + values)] |= int(Status.NOT_FINITE)
    flags[results.status & UNUSABLE != 0] = 0
    new = replace(
        results, status=results.status | flags, value=value, half_width=half_width, revision=revision
    )
    if (broken := flags & int(Status.NOT_FINITE) != 0).any():
        return new.with_numbers(new.time_us, new.status, lambda column: np.where(broken, np.nan, column.T).T)
    return new
