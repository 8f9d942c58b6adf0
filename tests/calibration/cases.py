"""Samples for the calibration tests: public data, and mixtures whose truth is known."""

import json
from functools import cache

import numpy as np
import pandas as pd

from pat_monitor import Samples
from tests.support.parts import data_file


@cache
def table(name):
    return pd.read_csv(data_file(name))


def reference(name):
    return json.loads(data_file(f"reference/{name}.json").read_text())


def public_spectra(spectra, references):
    x, y = table(spectra), table(references)
    return Samples(axis=x.columns.astype(float), spectra=x, targets=tuple(y), references=y)


def gasoline():
    return public_spectra("gasoline/spectra.csv", "gasoline/octane.csv")


def corn(instrument="m5"):
    return public_spectra(f"corn/{instrument}.csv", "corn/properties.csv")


def public_tags(name, target):
    x = table(name).drop(columns=target)
    return Samples(tags=tuple(x), tag_values=x, targets=(target,), references=table(name)[target])


def tagged(x, y=None, **more):
    targets = {} if y is None else {"targets": ("y",), "references": y}
    return Samples(tags=tuple(f"x{i + 1}" for i in range(x.shape[1])), tag_values=x, **targets, **more)


AXIS = np.arange(1000.0, 1240.0, 2.0)


def band(centre, width=14):
    return np.exp(-(((AXIS - centre) / width) ** 2))


PURE = np.array([band(1050) + 0.4 * band(1150), band(1075) + 0.3 * band(1190), band(1120, 25)])


def mixtures(rows=40, seed=0, targets=1, noise=0.002):
    """Beer-Lambert spectra of three substances. The first `targets` of a, b and c have references."""
    random = np.random.default_rng(seed)
    amounts = random.uniform(0.2, 1, (rows, 3))
    spectra = 0.3 + amounts @ PURE + random.normal(0, noise, (rows, len(AXIS)))
    references = amounts[:, :targets] + random.normal(0, 3 * noise, (rows, targets))
    return Samples(
        axis=AXIS, spectra=spectra, targets=tuple("abc"[:targets]), references=references if targets else None
    )


def process(rows=80, seed=0):
    """Five tags in their own units, driven by two causes."""
    random = np.random.default_rng(seed)
    causes = random.normal(size=(rows, 2))
    x = causes @ [[1, 0.8, 0.1, -0.5, 0.4], [0.1, 0.5, 1, 0.7, -0.9]] + random.normal(0, 0.1, (rows, 5))
    return tagged(
        x * [1, 20, 0.01, 300, 5] + [10, 300, 1, 5000, 0], causes @ [2, -1] + random.normal(0, 0.1, rows)
    )


def predict(calibration, samples):
    tags = dict(zip(samples.tags, samples.tag_values.T, strict=True)) if samples.tags else None
    return calibration.predict(samples.spectra, axis=samples.axis, tags=tags)


def write(samples, path):
    columns = {} if samples.ids is None else {"sample": samples.ids}
    axis = () if samples.axis is None else samples.axis
    for names, values in (
        (samples.targets, samples.references),
        (samples.tags, samples.tag_values),
        (axis, samples.spectra),
    ):
        columns |= {name: values[:, column] for column, name in enumerate(names)}
    pd.DataFrame(columns).to_csv(path, index=False)
    return path


def close(found, expected, tolerance=1e-8):
    """Each number matches to a relative tolerance. One near zero is held to its neighbours' size."""
    expected = np.asarray(expected, float)
    np.testing.assert_allclose(
        found, expected, rtol=tolerance, atol=1e-3 * tolerance * np.abs(expected).max()
    )
