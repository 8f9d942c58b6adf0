"""A PCA on default settings flags wrong material and faulty sensors, and passes normal readings."""

import numpy as np
import pandas as pd
import pytest

from pat_monitor import Recipe, Samples, Status, fit
from tests.support.parts import data_file

ALARMS = Status.HIGH_RESIDUAL | Status.HIGH_LEVERAGE | Status.NO_NEIGHBOUR


def flagged(scores):
    return np.mean(scores.status & ALARMS > 0)


def tablets(part, instrument):
    """Return the spectra, and each tablet's assay in mg."""
    spectra = pd.read_csv(data_file(f"tablet_shootout/{part}_{instrument}.csv")).rename(columns=float)
    return spectra, pd.read_csv(data_file(f"tablet_shootout/{part}_y.csv"))["assay"]


@pytest.mark.parametrize(
    ("instrument", "nominal", "caught"), [(1, (190, 200), 0.95), (1, (185, 205), 0.6), (2, (185, 205), 0.6)]
)
def test_a_few_dozen_tablets_are_enough_to_catch_the_wrong_dose(instrument, nominal, caught):
    (known, known_assay), (new, assay) = tablets("calibrate", instrument), tablets("test", instrument)
    samples = Samples(axis=known.columns, spectra=known[known_assay.between(*nominal)])
    calibration = fit(samples, Recipe(method="pca", preprocess=("range:600:1638", "snv")))
    assert flagged(calibration.predict(new[~assay.between(170, 215)])) > caught
    assert flagged(calibration.predict(new[assay.between(*nominal)])) < 0.03
    if nominal == (185, 205):  # these hold strays, which must not be set aside in silence
        assert any("Outlying samples" in warning for warning in calibration.summary.warnings)


def test_a_second_grade_among_the_samples_stays_normal():
    random, axis = np.random.default_rng(0), np.arange(1000.0, 1200, 2)
    bands = np.exp(-(((axis - np.array([[1040], [1100], [1160]])) / 20) ** 2))

    def product(count, grade):
        amounts = random.normal([1 + grade, 1, 1], 0.05, (count, 3))
        return amounts @ bands + random.normal(0, 1e-3, (count, len(axis)))

    spectra = random.permutation(np.r_[product(52, 0), product(8, 1)])
    calibration = fit(Samples(axis=axis, spectra=spectra), Recipe(method="pca"))
    assert flagged(calibration.predict(product(500, 1))) < 0.05


def test_a_biased_sensor_is_caught_among_a_few_tags():
    table = pd.read_csv(data_file("gas_turbine/gas_turbine.csv"), nrows=7000).drop(
        columns=["year", "CO", "NOX"]
    )
    table = table.sample(1500, random_state=0)
    known, new = table[:500], table[500:]
    calibration = fit(Samples(tags=tuple(table), tag_values=known), Recipe(method="pca", scale=True))
    biased = new.assign(TEY=new["TEY"] + 2 * known["TEY"].std())
    assert flagged(calibration.predict(tags=dict(biased))) > 0.5
    assert flagged(calibration.predict(tags=dict(new))) < 0.04
