from dataclasses import fields, replace

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

from pat_monitor import InputError, Recipe, Scores, Status, fit
from pat_monitor.chemometrics.model import DIAGNOSTICS
from pat_monitor.chemometrics.stack import Stack
from pat_monitor.chemometrics.status import OUTLIER
from tests.calibration.cases import AXIS, PURE, band, close, gasoline, mixtures, predict, process, tagged

RECIPE = Recipe(components=3, preprocess=("range:1010:1230", "snv", "savgol:9:2:1"))
NEW = mixtures(12, seed=1).spectra


@pytest.fixture(scope="module")
def calibration():
    return fit(mixtures(), RECIPE)


def assert_rows_equal(block, rows):
    for field in fields(Scores):
        if (found := getattr(block, field.name)) is not None:
            expected = np.concatenate([getattr(row, field.name) for row in rows])
            np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12, err_msg=field.name)


@pytest.mark.parametrize("steps", [(), ("snv", "savgol:15:2:1"), ("despike", "baseline", "emsc")])
def test_a_row_alone_equals_that_row_among_others(steps):
    samples = gasoline()
    calibration, rows = (
        fit(samples.take(np.arange(50)), Recipe(preprocess=steps)),
        samples.spectra[50:].copy(),
    )
    rows[3, 7] = np.nan
    assert_rows_equal(calibration.predict(rows), [calibration.predict(row) for row in rows])


def test_a_long_block_equals_its_parts(calibration):
    rows = mixtures(3000, seed=2).spectra.copy()
    rows[2500] = 0
    assert_rows_equal(calibration.predict(rows), [calibration.predict(part) for part in np.split(rows, 10)])


def test_a_bad_row_gets_its_reason_and_no_numbers(calibration):
    rows = NEW[:6].copy()
    rows[0, 50], rows[1, 50], rows[2], rows[3, 50] = np.nan, np.inf, 0.7, 1e300
    rows[4, 0] = np.nan  # outside the range that is used
    scores = calibration.predict(rows)
    assert list(scores.status[:4]) == [Status.NOT_FINITE, Status.NOT_FINITE, Status.FLAT, Status.NOT_FINITE]
    assert np.isnan(np.c_[scores.predictions, scores.half_widths, scores.q, scores.t2][:4]).all()
    close(scores.predictions[4:], calibration.predict(NEW[4:6]).predictions)


def test_points_match_by_axis_value(calibration):
    expected = calibration.predict(NEW).predictions
    wider = np.pad(NEW, ((0, 0), (0, 2)), constant_values=9)
    for axis, rows in ((AXIS[::-1], NEW[:, ::-1]), (np.r_[AXIS, 1240, 1242], wider), (AXIS[5:], NEW[:, 5:])):
        close(calibration.predict(rows, axis=axis).predictions, expected)
    close(
        calibration.predict(pd.DataFrame(NEW, columns=AXIS.astype(str)).iloc[:, ::-1]).predictions, expected
    )
    close(calibration.predict(pd.Series(NEW[0], index=AXIS).iloc[::-1]).predictions, expected[:1])
    close(calibration.predict(pd.DataFrame(NEW)).predictions, expected)


def test_another_grid_or_length_is_refused(calibration):
    with pytest.raises(InputError, match="grid differs: ask for resampling"):
        calibration.predict(NEW, axis=AXIS + 0.7)
    with pytest.raises(InputError, match="have 119 points, but the calibration needs 120"):
        calibration.predict(NEW[:, 1:])
    resampled = calibration.bind(axis=AXIS + 0.7, points=120, resample=True).score(NEW)
    close(resampled.q, calibration.predict([np.interp(AXIS, AXIS + 0.7, row) for row in NEW]).q)


def test_tags_match_by_name():
    samples = process()
    calibration, frame = (
        fit(samples, Recipe(scale=True)),
        pd.DataFrame(samples.tag_values, columns=samples.tags),
    )
    close(
        calibration.predict(tags=frame.iloc[:, ::-1].assign(note="text")).predictions,
        predict(calibration, samples).predictions,
    )
    with pytest.raises(InputError, match="needs the tags x2"):
        calibration.predict(tags=frame.drop(columns="x2"))


@pytest.mark.parametrize("recipe", [Recipe(), Recipe(method="mlr", variables=("1050", "1076", "1120"))])
def test_a_contaminant_raises_the_residual_and_is_located(recipe):
    calibration, dirty = fit(mixtures(), recipe), NEW[0] + 0.1 * band(1216, 5)
    scores, why = calibration.predict(dirty), calibration.bind(axis=AXIS, points=None).explain(dirty)
    assert scores.status[0] & Status.HIGH_RESIDUAL
    low, high = why.causes[0].band
    assert 1200 < low < 1216 < high < 1232 and why.causes[0].share > 0.8
    close([why.q.sum(), why.t2.sum()], [scores.q[0], scores.t2[0]])


def test_an_extrapolation_is_flagged_and_keeps_its_numbers():
    scores = fit(mixtures()).predict(0.3 + [2.5, 0.5, 0.5] @ PURE)
    assert scores.status[0] & Status.HIGH_LEVERAGE and scores.status[0] & Status.OUT_OF_RANGE
    assert scores.predictions[0, 0] == pytest.approx(2.5, abs=0.03)


def test_only_the_neighbour_distance_sees_a_reading_between_two_grades():
    random = np.random.default_rng(0)
    x = random.normal(0, 0.03, (100, 1)) + random.choice([-1, 1], (100, 1))
    samples = tagged(x, x[:, 0] + random.normal(0, 0.01, 100))
    calibration = fit(samples, Recipe(method="mlr"))
    scores = calibration.predict(tags={"x1": [0.0, 1.0]})
    assert list(scores.status) == [Status.NO_NEIGHBOUR, Status.OK]
    close(
        scores.neighbour, cdist([[0.0], [1.0]], x, "mahalanobis", VI=[[1 / x.var(ddof=1)]]).min(axis=1) ** 2
    )


def test_one_missing_tag_is_estimated_and_flagged_but_two_are_not():
    calibration, rows = fit(process(), Recipe(scale=True)), np.tile(process(1, seed=4).tag_values, (3, 1))
    rows[1:, 1] = rows[2, 3] = np.nan
    scores = predict(calibration, tagged(rows))
    assert scores.status[1] & Status.ESTIMATED_TAG and scores.status[2] == Status.MISSING_TAG
    assert abs(scores.predictions[1] - scores.predictions[0]) < scores.half_widths[0] < scores.half_widths[1]


def test_a_tag_that_the_others_say_nothing_about_is_not_estimated():
    x = np.random.default_rng(0).normal(size=(60, 4))
    calibration = fit(tagged(x[:, :3], x @ [1, 1, 1, 0.1]), Recipe(method="mlr"))
    assert calibration.predict(tags={"x1": np.nan, "x2": 0, "x3": 0}).status[0] == Status.MISSING_TAG


def test_a_spectrum_and_a_tag_predict_together():
    samples, temperature = mixtures(60), np.random.default_rng(3).normal(300, 5, (60, 1))
    samples = replace(
        samples, tags=("T",), tag_values=temperature, references=samples.references + temperature / 50
    )
    calibration = fit(samples)
    assert calibration.properties[0].error < 0.01
    assert (
        calibration.bind(axis=AXIS, points=None, tags=["T"]).explain(NEW[0], np.array([400.0])).causes[0].name
        == "T"
    )


@pytest.mark.parametrize("recipe", [Recipe(), Recipe(method="pcr", scale=True), Recipe(method="cls")])
def test_limits_and_intervals_hold_their_stated_rates(recipe):
    new, rates = mixtures(1000, seed=99, targets=3), []
    for seed in range(8):
        calibration = fit(mixtures(60, seed, targets=3), recipe)
        scores, limit = predict(calibration, new), calibration.limits["q"]
        missed = abs(scores.predictions - new.references) > scores.half_widths
        rates.append(
            [
                np.mean(flags)
                for flags in (
                    scores.q > limit.warning,
                    scores.q > limit.alarm,
                    scores.status & OUTLIER > 0,
                    missed,
                )
            ]
        )
    warnings, alarms, outliers, misses = np.mean(rates, axis=0)
    assert 0.02 < warnings < 0.07 and 0.002 < alarms < 0.02 and outliers < 0.03 and 0.03 < misses < 0.07


@pytest.mark.parametrize("which", [[0, 1, 2], [2, 0, 1, 1, 0, 2, 2], [1], [1] * 12, [2, 0] * 40])
def test_a_stack_gives_what_each_scorer_gives_alone(which):
    scorers = [fit(mixtures(seed=seed), RECIPE).bind(axis=AXIS, points=None) for seed in range(3)]
    rows = mixtures(80, seed=1).spectra[: len(which)].astype(np.float32)
    rows[-1, 60] = np.nan
    expected = [scorers[place].score(row[None]) for place, row in zip(which, rows, strict=True)]
    assert_rows_equal(Stack(scorers).score(rows, None, np.array(which)), expected)


@pytest.mark.parametrize(
    "recipe",
    [
        Recipe(components=2, scale=True),
        Recipe(method="pca", components=2),
        Recipe(method="mlr", variables=("x1", "x2"), degree=2, components=2),
    ],
)
def test_a_stack_of_many_scorers_of_any_kind_scores_a_long_block_in_any_order(recipe):
    new, which = process(300, seed=99), np.random.default_rng(0).integers(1, 20, 300)
    sets = [process(seed=seed) for seed in range(20)]
    if recipe.method == "pca":
        sets = [replace(samples, targets=(), references=None) for samples in sets]
    scorers = [fit(samples, recipe).bind(axis=None, points=None, tags=new.tags) for samples in sets]
    expected = [
        scorers[place].score(None, row[None]) for place, row in zip(which, new.tag_values, strict=True)
    ]
    assert_rows_equal(Stack(scorers).score(None, new.tag_values, which), expected)


def test_diagnostics_come_by_name_in_one_order(calibration):
    scores = calibration.predict(NEW)
    assert tuple(scores.diagnostics) == DIAGNOSTICS
    assert scores.diagnostics["leverage"] is scores.leverage


def test_a_stack_estimates_a_missing_tag_with_the_rows_own_calibration():
    new = process(4, seed=9)
    scorers = [
        fit(process(seed=seed), Recipe(method="mlr")).bind(axis=None, points=None, tags=new.tags)
        for seed in range(2)
    ]
    rows, which = new.tag_values.copy(), np.array([1, 0, 1, 0])
    rows[2, 0] = np.nan
    expected = [scorers[place].score(None, row[None]) for place, row in zip(which, rows, strict=True)]
    assert_rows_equal(Stack(scorers).score(None, rows, which), expected)


def test_scorers_with_other_preprocessing_do_not_stack(calibration):
    other = fit(mixtures(), replace(RECIPE, preprocess=("range:1010:1230", "snv", "savgol:11:2:1")))
    assert len({c.bind(axis=AXIS, points=None).shape_key for c in (calibration, other)}) == 2
