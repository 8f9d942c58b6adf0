"""The correction that the self-tuning method publishes: its filters' average, as one regression."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from pat_monitor.chemometrics.arrays import Floats, multiply_rows
from pat_monitor.chemometrics.drift.features import Features
from pat_monitor.chemometrics.drift.packing import pack, triangle
from pat_monitor.chemometrics.drift.regressors import Regressors, columns, regressor_table


@dataclass(frozen=True, kw_only=True)
class AverageCorrection:
    """Variances are in units of the noise variance."""

    regressors: Regressors
    time_s: float  # of the last pair
    fading_per_s: float  # of the passing bias
    passing_variance: float  # that returns as the passing bias fades
    growth_per_s: float  # of the lasting bias's variance
    noise_width: float  # the 95% half-width of the noise alone
    coefficients: Floats  # (columns,), in the property's unit
    # The lower triangle of their covariance's Cholesky factor.
    # Every revision is stored, and a width needs few digits.
    root: NDArray[np.float16]

    def apply(self, features: Features) -> tuple[Floats, Floats]:
        return apply_averages([self], features)

    def uncertainty(self, features: Features) -> Floats:
        _, variance = _predict([self], features)
        return variance / (variance + 1)

    def to_bytes(self) -> bytes:
        return pack("average", 1, self)

    @cached_property
    def _factor(self) -> NDArray[np.float32]:
        """A spare column for the coefficients, then the Cholesky factor. 32 bits hold `root` exactly."""
        size = len(self.coefficients)
        factor = np.zeros((size, 1 + size), np.float32)
        factor[:, 1:][triangle(size)] = self.root
        return factor


def apply_averages(each: Sequence[AverageCorrection], features: Features) -> tuple[Floats, Floats]:
    """Apply corrections that have the same `Regressors.layout`: one for each reading, or one for all."""
    shift, variance = _predict(each, features)
    if features.leverage is not None:
        variance += features.leverage
    return shift, np.array([c.noise_width for c in each]) * np.sqrt(variance + 1)


def _predict(each: Sequence[AverageCorrection], features: Features) -> tuple[Floats, Floats]:
    """Return each reading's shift, and the variance of that shift."""
    time_s, fading_per_s, growth_per_s, passing_variance = columns(
        (c.time_s, c.fading_per_s, c.growth_per_s, c.passing_variance) for c in each
    )
    waited_s = np.abs(features.time_s - time_s)
    passing = np.exp(-fading_per_s * waited_s)
    matrices = np.array([c._factor for c in each], np.float64)
    matrices[:, :, 0] = [c.coefficients for c in each]
    mapped = multiply_rows(regressor_table([c.regressors for c in each], features, passing), matrices)
    shift, deviations = mapped[:, 0], mapped[:, 1:]
    variance = np.vecdot(deviations, deviations) + growth_per_s * waited_s
    return shift, variance + passing_variance * (1 - passing * passing)
