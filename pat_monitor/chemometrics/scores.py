"""What a calibration says about a block of readings."""

from dataclasses import dataclass

from pat_monitor.chemometrics.arrays import Floats, Ints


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
