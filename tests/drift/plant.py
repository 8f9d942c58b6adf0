"""A small linear process with a calibration, whose frozen error each test chooses."""

from dataclasses import replace
from functools import cache

import numpy as np

from pat_monitor import Recipe, Samples, fit
from pat_monitor.chemometrics import drift

METHODS = ("self-tuning", "bias", "slope-bias", "rls")
HOUR = 3600.0
NOISE = 0.1  # of the lab; the property's standard deviation is 2


def _pure(points):
    return np.random.default_rng(0).standard_normal((4, points))


def spectra(rng, count, points=60):
    """Mixtures of three constituents, and the property."""
    amounts = rng.standard_normal((count, 3))
    return amounts @ _pure(points)[:3] + 0.02 * rng.standard_normal((count, points)), 10 + 2 * amounts[:, 0]


@cache
def calibration(points=60, method="pls", unit=1.0, input_unit=1.0):
    rng = np.random.default_rng(1)
    x, y = spectra(rng, 150, points)
    references = (y + NOISE * rng.standard_normal(len(y)))[:, None] * unit
    samples = Samples(
        axis=np.arange(1.0, points + 1), spectra=x * input_unit, targets=("y",), references=references
    )
    return fit(samples, Recipe(method=method, components=3 if method in ("pls", "pcr") else None))


def bare(model):
    """As after an import with no samples: no error, range or diagnostics."""
    nothing = dict.fromkeys(("rotation", "leverage_weights", "loadings", "neighbours"))
    target = type(model.properties[0])(name="y")
    return replace(model, model=replace(model.model, **nothing), properties=(target,), limits={}, typical={})


def film(points=60):
    """A deposit that reads as 2 units of the property, and also leaves a residual."""
    return _pure(points)[0] + 0.1 * _pure(points)[3]


def features_of(model, x, period_s=HOUR):
    return drift.Features.of(model.predict(x), 0, period_s * np.arange(len(x)))


def hourly(count, seed=2, model=None):
    """Readings, and lab values that agree with them apart from noise."""
    rng, model = np.random.default_rng(seed), model or calibration()
    features = features_of(model, spectra(rng, count, len(model.axis))[0])
    return features, features.frozen + NOISE * rng.standard_normal(count)


def fold(features, values, method="self-tuning", model=None, forgetting=None, learner=None):
    """Return the last learner, and for each pair the shift and half-width it met and the weight it got."""
    learner, rows = learner or drift.start(method, model or calibration(), 0, forgetting), []
    for row, value in enumerate(values):
        reading = features[row : row + 1]
        (shift,), (width,) = learner.correction.apply(reading)
        learner = learner.learn(reading, float(value))
        rows.append((shift, width, learner.weight))
    return learner, *np.array(rows).T


def rms(values):
    return np.sqrt(np.mean(np.square(values)))
