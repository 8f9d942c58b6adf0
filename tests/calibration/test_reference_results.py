"""Against R 4.2.2 (pls, MASS and stats) and NIST's certified values."""

import json

import numpy as np
import pytest

from pat_monitor import Recipe, fit
from tests.calibration.cases import close, corn, gasoline, predict, public_tags, reference, tagged
from tests.support.parts import data_file


def split(samples, at):
    return samples.take(np.arange(at)), samples.take(np.arange(at, len(samples)))


def values(calibration, name="value"):
    return [getattr(term, name) for term in calibration.summary.properties[0].coefficients]


@pytest.mark.parametrize("method", ["pls", "pcr"])
@pytest.mark.parametrize("components", range(1, 11))
def test_gasoline_matches_r(method, components):
    train, test = split(gasoline(), 50)
    r = {
        key: value[components - 1]
        for key, value in reference(f"gasoline_{method}").items()
        if len(value) == 10
    }
    calibration = fit(
        train, Recipe(method=method, components=components, max_components=10, cv="loo"), test=test
    )
    for name, samples in (("train", train), ("test", test)):
        scores, leverage = predict(calibration, samples), np.array(r[f"{name}_leverage"])
        close(scores.q, r[f"{name}_q"])
        close(scores.leverage, leverage + 1 / 50)
        close(scores.t2, 49 * leverage)
    close(scores.predictions[:, 0], r["test_predictions"])
    slopes, intercept = calibration.model.equation()
    close(slopes[:, 0], r["coefficients"])
    close(intercept, r["intercept"])
    summary, [octane] = calibration.summary, calibration.summary.properties
    close(summary.cv_predictions[:, 0], r["loo_predictions"])
    close(100 * summary.x_explained[-1], r["x_variance_percent"])
    close([octane.fit.rmse, octane.test.rmse], [r["rmse_train"], r["rmsep_test"]])
    close([octane.cross_validation.rmse, summary.cv_errors[components - 1, 0]], [r["rmsep_loo"]] * 2)


@pytest.mark.parametrize("components", range(1, 11))
def test_corn_pls2_matches_r(components):
    (train, test), r = split(corn(), 60), reference("corn_m5_pls2")
    calibration = fit(train, Recipe(components=components, max_components=10, cv="loo"), test=test)
    slopes, intercept = calibration.model.equation()
    close(predict(calibration, test).predictions, r["test_predictions"][components - 1])
    close(intercept, r["intercept"][components - 1])
    close(calibration.summary.cv_errors, r["rmsep_loo"])
    close([p.test.rmse for p in calibration.summary.properties], r["rmsep_test"][components - 1])
    if components in (5, 10):
        close(slopes.T, r[f"coefficients_{components}"])


@pytest.mark.parametrize(
    ("name", "file"), [("hald", "hald_cement/hald_cement.csv"), ("longley", "nist_strd/Longley.csv")]
)
def test_mlr_statistics_match_lm(name, file):
    samples, r = public_tags(file, "y"), reference(f"{name}_lm")
    calibration = fit(samples, Recipe(method="mlr"))
    [found], scores = calibration.summary.properties, predict(calibration, samples)
    for ours, theirs in (("value", "coefficients"), ("std_error", "std_error"), ("t", "t"), ("p", "p")):
        np.testing.assert_allclose(values(calibration, ours), r[theirs], rtol=1e-8)
    anova = found.anova
    close([found.sec, found.r2, found.adjusted_r2, anova.f], [r["sigma"], r["r2"], r["adj_r2"], r["f"]])
    assert [anova.df_regression, anova.df_residual] == r["f_df"]
    close(scores.leverage, r["hat"])
    close((samples.references - scores.predictions)[:, 0], r["residuals"])
    close(found.studentized, r["rstudent"])
    close(found.cooks_distance, r["cooks_distance"])
    for inputs, expected in ((samples, "train"), (tagged(np.array(r["new_x"])), "new")):
        new = predict(calibration, inputs)
        close(new.predictions + new.half_widths * [0, -1, 1], r[f"{expected}_prediction_interval"])
    of_the_mean = calibration.properties[0].interval * np.sqrt(scores.leverage)[:, None]
    close(scores.predictions + of_the_mean * [0, -1, 1], r["train_confidence_interval"])


@pytest.fixture
def hald():
    return public_tags("hald_cement/hald_cement.csv", "y")


def assert_same_coefficients(calibration, expected):
    found = dict(zip(values(calibration, "term"), values(calibration), strict=True))
    assert found == pytest.approx({term.lower(): value for term, value in expected.items()}, rel=1e-8)


@pytest.mark.parametrize("case", ["aic_forward", "aic_backward", "aic_both", "bic_both", "bic_backward"])
def test_selection_takes_the_path_of_step(hald, case):
    (criterion, direction), r = case.split("_"), reference("hald_step")[case]
    calibration = fit(
        hald, Recipe(method="mlr", select=direction.replace("both", "stepwise"), criterion=criterion)
    )
    assert [step.change for step in calibration.summary.selection] == r["path"]
    close([step.score for step in calibration.summary.selection], r["criterion"])
    assert_same_coefficients(calibration, r["coefficients"])


def test_selection_by_partial_f_takes_the_textbook_path(hald):
    steps = fit(hald, Recipe(method="mlr", select="stepwise", criterion="f")).summary.selection[1:]
    assert [step.change for step in steps] == ["+ x4", "+ x1", "+ x2", "- x4"]
    for step, tests in zip(steps, reference("hald_step")["partial_f"], strict=False):
        r = tests["add" if step.change[0] == "+" else "drop"]
        place = r["term"].index(step.change[2:])
        close([step.score, step.p], [r["F"][place], r["p"][place]])


def test_every_partial_f_is_a_squared_t(hald):
    for tests in reference("hald_step")["partial_f"]:
        present = set(tests["model"][4:].split(" + ")) - {"1"}
        for r in (tests["add"], tests["drop"]):
            for term, f, p in zip(
                *(np.atleast_1d(r[key]).tolist() for key in ("term", "F", "p")), strict=True
            ):
                summary = fit(hald, Recipe(method="mlr", variables=tuple(present | {term}))).summary
                [found] = [c for c in summary.properties[0].coefficients if c.term == term]
                assert [found.t**2, found.p] == pytest.approx([f, p], rel=1e-8)


def test_all_subsets_match_lm(hald):
    for r in reference("hald_step")["all_subsets"]:
        calibration = fit(hald, Recipe(method="mlr", variables=tuple(r["coefficients"])[1:]))
        assert_same_coefficients(calibration, r["coefficients"])
        [found] = calibration.summary.properties
        close([found.anova.ss_residual, found.r2], [r["rss"], r["r2"]])


def test_huber_matches_rlm():
    samples, r = public_tags("stackloss/stackloss.csv", "stack.loss"), reference("stackloss_rlm")
    close(values(fit(samples, Recipe(method="mlr"))), r["ols_coefficients"])
    calibration, r = fit(samples, Recipe(method="mlr", robust="huber")), r["converged"]
    [found] = calibration.summary.properties
    close(values(calibration), r["coefficients"], 1e-5)
    close(values(calibration, "std_error"), r["std_error"], 1e-5)
    close(found.robust_scale, r["scale"], 1e-5)
    close(found.robust_weights, r["weights"], 1e-5)
    close((samples.references - predict(calibration, samples).predictions)[:, 0], r["residuals"], 1e-5)


@pytest.mark.parametrize(
    "name",
    ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley", *(f"Wampler{n}" for n in range(1, 6))],
)
def test_nist_certified_coefficients(name):
    certified = json.loads(data_file("nist_strd/certified.json").read_text())[name]
    intercept = certified["parameters"][0] == "B0"
    degree = 1 if name == "Longley" else len(certified["parameters"]) - intercept
    recipe = Recipe(method="mlr", degree=degree, intercept=intercept)
    calibration = fit(public_tags(f"nist_strd/{name}.csv", "y"), recipe)
    digits = 6 if name in ("Filip", "Wampler4", "Wampler5") else 9
    np.testing.assert_allclose(values(calibration), certified["estimate"], rtol=10.0**-digits)
    if certified["residual_sd"]:
        np.testing.assert_allclose(values(calibration, "std_error"), certified["std_error"], rtol=1e-6)
        close(calibration.summary.properties[0].r2, certified["r_squared"], 1e-6)
