"""What a drift correction may know about readings."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from pat_monitor.chemometrics.arrays import Floats, Ints
from pat_monitor.chemometrics.scores import Scores


@dataclass(frozen=True, kw_only=True, slots=True)
class Features:
    """One row a reading, for one property of one calibration."""

    time_s: Floats  # (readings,)
    frozen: Floats  # (readings,): the calibration's prediction
    half_width: Floats  # (readings,): the calibration's own 95% half-width; NaN if unknown
    latent: Floats  # (readings, components)
    inputs: Floats  # (readings, variables)
    q: Floats | None
    leverage: Floats | None

    @classmethod
    def of(cls, scores: Scores, column: int, time_s: Floats) -> Self:
        """The features of the property in `column` of `scores`. No array is copied."""
        return cls(
            time_s=np.asarray(time_s, dtype=np.float64),
            frozen=scores.predictions[:, column],
            half_width=scores.half_widths[:, column],
            latent=scores.latent,
            inputs=scores.inputs,
            q=scores.q,
            leverage=scores.leverage,
        )

    def __getitem__(self, rows: slice | Ints) -> "Features":
        arrays: dict[str, Any] = {name: getattr(self, name) for name in self.__slots__}
        return Features(**arrays | {name: array[rows] for name, array in arrays.items() if array is not None})
