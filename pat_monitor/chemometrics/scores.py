"""What a calibration says about a block of readings."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from pat_monitor.chemometrics.arrays import Floats, Ints
from pat_monitor.chemometrics.model import DIAGNOSTICS


@dataclass(frozen=True, kw_only=True, slots=True)
class Scores:
    """One row a reading. An unusable row is NaN throughout, with its reason in `status`.

    A diagnostic that the calibration can't give is None.
    """

    predictions: Floats  # (readings, properties)
    half_widths: Floats  # (readings, properties): the 95% interval is prediction +- this; NaN if unknown
    q: Floats | None  # sum of squared residuals
    t2: Floats | None
    leverage: Floats | None  # the hat value, with its 1/n
    neighbour: Floats | None  # distance to the nearest calibration sample
    latent: Floats  # (readings, components): uncorrelated, with unit variance over the calibration samples
    inputs: Floats  # (readings, variables): preprocessed, centred and scaled, as the regression sees them
    status: Ints  # `Status` bits

    @property
    def diagnostics(self) -> dict[str, Floats | None]:
        """Each diagnostic by its name, in the order of `DIAGNOSTICS`."""
        return {name: getattr(self, name) for name in DIAGNOSTICS}


def pick(rows: slice | Ints, spectra: Any, tags: Any) -> tuple[Any, Any]:
    """Return some rows of a block's spectra and tags, either of which may be None."""
    return None if spectra is None else spectra[rows], None if tags is None else tags[rows]


def gather(rows: int, parts: Iterable[tuple[slice | Ints, Scores]]) -> Scores:
    """Put together a block of `rows` readings from parts that say where they belong."""
    whole: dict[str, Any] = {field.name: None for field in fields(Scores)}
    for place, part in parts:
        for field in fields(part):
            if (values := getattr(part, field.name)) is not None:
                if whole[field.name] is None:
                    whole[field.name] = np.empty((rows, *values.shape[1:]), values.dtype)
                whole[field.name][place] = values
    return Scores(**whole)
