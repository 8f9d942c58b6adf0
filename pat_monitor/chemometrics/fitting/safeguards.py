"""What a calibration learns from its samples besides the model: ranges, intervals and stand-ins for tags."""

from dataclasses import replace

import numpy as np
from scipy.special import stdtrit

from pat_monitor.chemometrics.arrays import Floats, rms
from pat_monitor.chemometrics.calibration import Calibration, Envelope, Property, TagEstimate
from pat_monitor.chemometrics.model import PREDICTIONS


def envelope_of(spectra: Floats | None) -> Envelope | None:
    """Points that the calibration doesn't use may be empty; where all are, the envelope is zero."""
    if spectra is None:
        return None
    known = np.abs(spectra) < 1e100
    mean = np.sum(spectra, axis=0, where=known) / np.maximum(known.sum(axis=0), 1)
    filled = np.where(known, spectra, mean)
    return Envelope(low=filled.min(axis=0), mean=mean, high=filled.max(axis=0))


def with_accuracy(known: Property, y: Floats, errors: Floats, sigma: float, dof: float) -> Property:
    """Add the range of the references `y`, the RMS of `errors`, and the interval for a noise of `sigma`."""
    dof = max(dof, 1.0)
    interval = float(stdtrit(dof, 0.975) * sigma)
    return replace(known, low=y.min(), high=y.max(), error=rms(errors), dof=dof, interval=interval)


def noise_of(errors: Floats, leverage: Floats) -> float:
    """Return the noise at zero leverage. An interval adds each reading's leverage back."""
    return float(np.sqrt(np.mean(errors**2 / (1 + leverage))))


def with_tag_estimates(calibration: Calibration, variables: Floats) -> Calibration:
    """Regress each tag on the others, and keep the regressions that are good enough to stand in.

    That is one that explains half of its tag's variance, or at most doubles the variance of each prediction.
    """
    count, samples = len(calibration.tags), len(variables)
    if count < 2 or samples < count + 5:
        return calibration
    tags = variables[:, -count:]
    mean, spread = tags.mean(axis=0), tags.std(axis=0)
    spread[spread <= 1e-13 * np.abs(mean)] = np.inf
    scaled = (tags - mean) / spread
    precision = np.linalg.inv(scaled.T @ scaled / samples + 1e-6 * np.eye(count))
    kernel, estimates = calibration.model.kernel(), {}
    rows = variables[:: max(1, samples // 1000)]
    predictions = kernel.measure(rows)[2][:, PREDICTIONS:]
    own = np.array([p.interval or 0.0 for p in calibration.properties])
    for column, name in enumerate(calibration.tags):
        if np.isinf(spread[column]):
            continue
        weights = -precision[column] / precision[column, column] * spread[column] / spread
        weights[column] = 0
        intercept = mean[column] - mean @ weights
        guessed = rows.copy()
        guessed[:, column - count] = rows[:, -count:] @ weights + intercept
        optimism = (samples + count) / (samples - count)  # of a regression's error on its own samples
        changes = kernel.measure(guessed)[2][:, PREDICTIONS:] - predictions
        interval = stdtrit(samples - count, 0.975) * np.sqrt(optimism * (changes**2).mean(axis=0))
        if optimism / precision[column, column] <= 0.5 or (len(own) and (interval <= own).all()):
            estimates[name] = TagEstimate(intercept=intercept, weights=weights, interval=interval)
    return replace(calibration, tag_estimates=estimates)
