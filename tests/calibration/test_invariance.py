"""What must not matter: units, the order of columns, and the direction of the axis."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pat_monitor import Recipe, fit
from tests.calibration.cases import band, mixtures, predict, process, tagged

SEEDS, FACTORS = st.integers(0, 10_000), st.sampled_from([1e-6, 1.0, 1e6])
ON_SPECTRA = [
    Recipe(),
    Recipe(scale=True),
    Recipe(preprocess=("snv", "savgol:9:2:1")),
    Recipe(preprocess=("despike", "range:1010:1100", "range:1130:1220", "emsc")),
    Recipe(preprocess=("baseline", "normalise:area"), components=3),
    Recipe(method="pcr", preprocess=("detrend",)),
    Recipe(method="pca"),
    Recipe(method="cls"),
    Recipe(method="mlr", select="stepwise"),
    Recipe(method="mlr", ridge="auto"),
    Recipe(method="mlr", variables=("1050", "1076", "1120"), robust="bisquare"),
]
ON_TAGS = [
    Recipe(scale=True),
    Recipe(method="pca", scale=True),
    Recipe(method="mlr"),
    Recipe(method="mlr", degree=2, select="backward", criterion="f"),
    Recipe(method="mlr", ridge=3.0, robust="huber"),
]


def assert_same_decisions(recipe, train, new, change, y_factor):
    if recipe.method == "pca":
        train = replace(train, targets=(), references=None)
    rescaled = replace(train, references=train.references * y_factor) if train.targets else train
    before, after = fit(train, recipe), fit(change(rescaled), recipe)
    assert after.components == before.components
    assert len(after.summary.warnings) == len(before.summary.warnings)
    assert [s.label for s in after.summary.suspects] == [s.label for s in before.summary.suspects]
    expected, found = predict(before, new), predict(after, change(new))
    assert len(set(expected.status)) > 1
    np.testing.assert_array_equal(found.status, expected.status)
    np.testing.assert_allclose(found.predictions / y_factor, expected.predictions, rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(found.half_widths / y_factor, expected.half_widths, rtol=1e-5)


@pytest.mark.parametrize("recipe", ON_SPECTRA)
@settings(max_examples=6)
@given(SEEDS, FACTORS, FACTORS, st.sampled_from(["reversed", "shuffled"]))
def test_units_and_axis_order_change_no_decision(recipe, seed, factor, y_factor, order):
    new = mixtures(30, seed + 1)
    new = replace(new, spectra=new.spectra + np.geomspace(1e-4, 1, 30)[:, None] * band(1170, 6))
    points = np.arange(120)[::-1] if order == "reversed" else np.random.default_rng(seed).permutation(120)

    def change(samples):
        return replace(samples, axis=samples.axis[points], spectra=samples.spectra[:, points] * factor)

    assert_same_decisions(recipe, mixtures(30, seed), new, change, y_factor)


@pytest.mark.parametrize("recipe", ON_TAGS)
@settings(max_examples=6)
@given(SEEDS, st.lists(FACTORS, min_size=5, max_size=5), FACTORS, st.permutations(range(5)))
def test_each_tags_unit_and_the_column_order_change_no_decision(recipe, seed, factors, y_factor, order):
    values = process(30, seed + 1).tag_values.copy()
    values[:, 0] += np.geomspace(0.01, 10, 30)
    values[0, 1] = np.nan

    def change(samples):
        return replace(
            samples,
            tags=[samples.tags[i] for i in order],
            tag_values=(samples.tag_values * factors)[:, order],
        )

    assert_same_decisions(recipe, process(50, seed), tagged(values), change, y_factor)


@given(
    SEEDS, st.sampled_from(["forward", "backward", "stepwise"]), st.sampled_from(["f", "aic", "bic", "cv"])
)
def test_selection_among_pure_noise_never_cross_validates_as_good(seed, select, criterion):
    noise = np.random.default_rng(seed).normal(size=(40, 201))
    summary = fit(
        tagged(noise[:, 1:], noise[:, 0]), Recipe(method="mlr", select=select, criterion=criterion)
    ).summary
    assert summary.properties[0].cross_validation.r2 < 0.5
    assert any("no better than the mean" in text or "is weak" in text for text in summary.warnings)
