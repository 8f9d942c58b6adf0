"""Correcting the readings of many streams in one call."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pat_monitor.chemometrics import drift
from tests.drift.plant import METHODS, bare, calibration, fold, hourly

KINDS = [(60, "pls"), (8, "pls"), (8, "mlr"), (60, "cls"), (60, "bare")]


@cache
def readings_and_corrections(points, kind):
    """Corrections of every method and of several ages, for calibrations with different scales."""
    models = [calibration(points, "pls" if kind == "bare" else kind, unit, unit) for unit in (1.0, 1.5)]
    models = [bare(model) for model in models] if kind == "bare" else models
    models.append(replace(models[0], typical={}))  # its self-tuning corrections have other columns
    corrections = []
    for seed, model in enumerate(models):
        features, labs = hourly(12, seed, model)
        for method in METHODS:
            for pairs in (0, 1, 5, 12):
                corrections.append(fold(features, labs[:pairs] + seed + 1, method, model)[0].correction)
    return hourly(700, 9, models[0])[0], corrections


@pytest.mark.parametrize(("points", "kind"), KINDS)
@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(0, 2**32), st.sampled_from([1, 2, 7, 100, 700]), st.sampled_from([2, 4, 48]))
def test_each_reading_gets_what_its_own_correction_gives(points, kind, seed, rows, distinct):
    rng = np.random.default_rng(seed)
    features, known = readings_and_corrections(points, kind)
    features = features[rng.permutation(700)[:rows]]
    features.frozen[rng.random(rows) < 0.05] = np.nan  # an unusable reading must not spoil the others
    corrections = [known[i] for i in rng.choice(rng.permutation(len(known))[:distinct], rows)]
    alone = np.hstack([c.apply(features[row : row + 1]) for row, c in enumerate(corrections)])
    np.testing.assert_allclose(drift.apply_each(corrections, features), alone, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize(("points", "kind"), KINDS)
def test_one_correction_for_all_readings_gives_the_same_bits_as_apply(points, kind):
    features, corrections = readings_and_corrections(points, kind)
    for correction in corrections:
        np.testing.assert_array_equal(
            drift.apply_each([correction] * 700, features), correction.apply(features)
        )


def test_there_is_one_correction_for_each_reading():
    features, corrections = readings_and_corrections(60, "pls")
    assert np.shape(drift.apply_each([], features[:0])) == (2, 0)
    with pytest.raises(ValueError, match="one correction for each"):
        drift.apply_each(corrections[:1], features)
