"""The correction that the self-tuning method publishes: its filters' average, as one regression."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from pat_monitor.chemometrics.arrays import Floats
from pat_monitor.chemometrics.drift.features import Features
from pat_monitor.chemometrics.drift.packing import pack, triangle
from pat_monitor.chemometrics.drift.regressors import Regressors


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
        shift, variance = self._predict(features)
        if features.leverage is not None:
            variance += features.leverage
        return shift, self.noise_width * np.sqrt(variance + 1)

    def uncertainty(self, features: Features) -> Floats:
        _, variance = self._predict(features)
        return variance / (variance + 1)

    def to_bytes(self) -> bytes:
        return pack("average", 1, self)

    def _predict(self, features: Features) -> tuple[Floats, Floats]:
        waited_s = np.abs(features.time_s - self.time_s)
        passing = np.exp(-self.fading_per_s * waited_s)
        mapped = self.regressors.table(features, passing) @ self._map
        variance = np.vecdot(mapped[:, 1:], mapped[:, 1:]) + self.growth_per_s * waited_s
        variance += self.passing_variance * (1 - passing * passing)
        return mapped[:, 0], variance

    @cached_property
    def _map(self) -> Floats:
        """The coefficients, then the Cholesky factor."""
        size = len(self.coefficients)
        joined = np.zeros((size, 1 + size))
        joined[:, 0], joined[:, 1:][triangle(size)] = self.coefficients, self.root
        return joined
