"""The methods and statistics that R's reference files leave out, against scikit-learn and statsmodels."""

from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import LeaveOneOut
from sklearn.preprocessing import PolynomialFeatures
from statsmodels.stats.outliers_influence import variance_inflation_factor

from pat_monitor import InputError, Prior, Recipe, Samples, Status, fit
from tests.calibration.cases import AXIS, PURE, close, mixtures, predict, process, tagged

SAMPLES, NEW = process(), process(10, seed=1)
X, Y = SAMPLES.tag_values, SAMPLES.references[:, 0]


def mlr(samples=SAMPLES, **choices):
    return fit(samples, Recipe(method="mlr", **choices))


def terms(calibration, name="value"):
    return [getattr(term, name) for term in calibration.summary.properties[0].coefficients]


def warnings_of(calibration):
    return " ".join(calibration.summary.warnings)


def test_scaled_pls_and_its_vip_match_scikit_learn():
    calibration, oracle = fit(SAMPLES, Recipe(components=3, scale=True)), PLSRegression(3).fit(X, Y)
    close(predict(calibration, NEW).predictions[:, 0], oracle.predict(NEW.tag_values))
    explained = (oracle.x_scores_**2).sum(axis=0) * oracle.y_loadings_[0] ** 2
    close(calibration.summary.vip, np.sqrt(5 * oracle.x_weights_**2 @ explained / explained.sum()))


def test_pls2_with_scaled_targets_matches_scikit_learn():
    samples = mixtures(targets=3)
    samples = replace(samples, references=samples.references * [1, 100, 0.01])
    calibration = fit(samples, Recipe(components=2, scale=True, scale_targets=True))
    oracle = PLSRegression(2, tol=1e-24, max_iter=100_000).fit(samples.spectra, samples.references)
    np.testing.assert_allclose(
        predict(calibration, samples).predictions, oracle.predict(samples.spectra), 1e-7
    )


def test_pca_finds_the_rank_and_matches_scikit_learn():
    samples, new = mixtures(targets=0), mixtures(5, seed=1).spectra
    calibration, oracle = (
        fit(samples, Recipe(method="pca")),
        PCA(3, whiten=True, svd_solver="full").fit(samples.spectra),
    )
    scores = calibration.predict(new)
    assert calibration.components == 3
    assert scores.predictions.shape == (5, 0)
    close(scores.t2, (oracle.transform(new) ** 2).sum(axis=1))
    close(scores.q, ((new - oracle.inverse_transform(oracle.transform(new))) ** 2).sum(axis=1))
    close(calibration.summary.x_explained, oracle.explained_variance_ratio_)


@pytest.mark.parametrize("intercept", [True, False])
def test_cls_is_the_k_matrix_method(intercept):
    samples, new = mixtures(targets=3), mixtures(5, seed=1).spectra
    forward = LinearRegression(fit_intercept=intercept).fit(samples.references, samples.spectra)
    amounts, residuals, *_ = np.linalg.lstsq(forward.coef_, (new - forward.intercept_).T)
    scores = fit(samples, Recipe(method="cls", intercept=intercept)).predict(new)
    close(scores.predictions, amounts.T)
    close(scores.q, residuals)


def test_cls_from_pure_spectra_unmixes_and_says_that_it_has_no_limits():
    pure = Samples(axis=AXIS, spectra=PURE, targets=("a", "b", "c"), references=np.eye(3))
    calibration = fit(pure, Recipe(method="cls", intercept=False))
    scores = calibration.predict([0.2, 0.5, 0.3] @ PURE)
    close(scores.predictions[0], [0.2, 0.5, 0.3])
    assert scores.status[0] == Status.UNCHECKED
    assert "no limits" in warnings_of(calibration)


def test_weights_match_statsmodels():
    weights = np.random.default_rng(0).uniform(0.1, 5, len(Y))
    calibration, oracle = mlr(replace(SAMPLES, weights=weights)), sm.WLS(Y, sm.add_constant(X), weights).fit()
    close(terms(calibration), oracle.params)
    close(terms(calibration, "std_error"), oracle.bse)
    [found] = calibration.summary.properties
    close([found.r2, found.anova.f], [oracle.rsquared, oracle.fvalue])


def test_polynomial_terms_match_scikit_learn():
    expand = PolynomialFeatures(2).fit(X[:, :2]).transform
    calibration = mlr(variables=("x1", "x2"), degree=2, interactions=True)
    assert terms(calibration, "term") == ["(intercept)", "x1", "x2", "x1^2", "x1*x2", "x2^2"]
    oracle = sm.OLS(Y, expand(X[:, :2])).fit()
    close(predict(calibration, NEW).predictions[:, 0], oracle.predict(expand(NEW.tag_values[:, :2])), 1e-6)
    slopes, intercept = calibration.model.equation()
    close(np.r_[intercept, slopes[[0, 1, 5, 6, 7], 0]], oracle.params, 1e-6)


def test_ridge_matches_scikit_learn_on_standardised_inputs():
    spread = X.std(axis=0, ddof=1)
    oracle = Ridge(alpha=7.0).fit(X / spread, Y)
    close(predict(mlr(ridge=7.0), NEW).predictions[:, 0], oracle.predict(NEW.tag_values / spread))


def test_automatic_ridge_copes_with_more_variables_than_samples():
    new = mixtures(50, seed=1)
    assert np.std(predict(mlr(mixtures(), ridge="auto"), new).predictions - new.references) < 0.01


def test_a_prior_gives_the_posterior_mean():
    calibration = mlr(priors={"x1": Prior(mean=3.0, sd=0.05)})
    design, precision = sm.add_constant(X), np.diag([0, 1 / 0.05**2, 0, 0, 0, 0])
    noise = calibration.summary.properties[0].sec ** 2
    covariance = np.linalg.inv(design.T @ design / noise + precision)
    close(terms(calibration), covariance @ (design.T @ Y / noise + precision[1] * 3.0), 1e-6)
    close(terms(calibration, "std_error"), np.sqrt(np.diag(covariance)), 1e-6)


def test_bisquare_matches_statsmodels_and_ignores_wrong_references():
    y = Y + 10 * (np.arange(len(Y)) % 16 == 0)
    calibration = mlr(tagged(X, y), robust="bisquare")
    oracle = sm.RLM(y, sm.add_constant(X), sm.robust.norms.TukeyBiweight()).fit(tol=1e-12, conv="coefs")
    close(terms(calibration), oracle.params, 1e-4)
    assert not calibration.summary.properties[0].robust_weights[::16].any()


def test_collinearity_and_normality_match_statsmodels_and_scipy():
    calibration, design = mlr(), sm.add_constant(X)
    close(terms(calibration, "vif")[1:], [variance_inflation_factor(design, i) for i in range(1, 6)])
    close(calibration.summary.condition, np.linalg.cond(stats.zscore(X)))
    [found] = calibration.summary.properties
    close([found.shapiro_w, found.shapiro_p], stats.shapiro(sm.OLS(Y, design).fit().resid), 1e-6)


def test_selection_by_cross_validation_matches_scikit_learn():
    samples = process(20)
    oracle = SequentialFeatureSelector(
        LinearRegression(), n_features_to_select=2, cv=LeaveOneOut(), scoring="neg_mean_squared_error"
    ).fit(samples.tag_values, samples.references)
    chosen = terms(mlr(samples, select="forward", criterion="cv", max_terms=2), "term")[1:]
    assert chosen == list(oracle.get_feature_names_out(samples.tags))


@pytest.mark.parametrize("select", ["forward", "backward", "stepwise"])
@pytest.mark.parametrize("criterion", ["f", "aic", "bic", "cv"])
def test_selection_finds_the_true_terms_among_more_variables_than_samples(select, criterion):
    random = np.random.default_rng(0)
    x = random.normal(size=(40, 150))
    y = 3 * x[:, 6] - 2 * x[:, 99] + random.normal(0, 0.1, 40)
    calibration = mlr(tagged(x, y), select=select, criterion=criterion)
    assert {"x7", "x100"} <= set(terms(calibration, "term"))
    assert calibration.properties[0].error < 0.3


def test_rank_deficient_inputs_are_refused_by_name():
    with pytest.raises(InputError, match=r"rank-deficient: x1, x3, x6 are .*--ignore"):
        mlr(tagged(np.c_[X, X[:, 0] - 2 * X[:, 2]], Y))
    with pytest.raises(InputError, match=r"MLR on 120 terms .*--select stepwise"):
        mlr(mixtures())


def test_ill_conditioned_inputs_and_few_samples_get_a_warning_with_names():
    x = np.random.default_rng(0).normal(size=(80, 3))
    assert not warnings_of(mlr(tagged(x, x.sum(axis=1) + np.sin(Y))))
    assert "12 samples for 3 terms (x1, x2, x3)" in warnings_of(mlr(tagged(x[:12], Y[:12])))
    x[:, 2] = x[:, 0] + 1e-4 * x[:, 2]
    assert all(
        words in warnings_of(mlr(tagged(x, Y))) for words in ("ill-conditioned", "x1", "x3", "--ridge")
    )


def test_unscaled_tags_of_unequal_size_get_a_warning():
    assert "Add --scale" in warnings_of(fit(SAMPLES))


def test_choices_that_contradict_each_other_are_listed_together():
    with pytest.raises(
        InputError, match=r"(?s)3 problems.*needs a spectrum.*ridge is an option of MLR.*'999'"
    ):
        fit(SAMPLES, Recipe(preprocess=("snv",), ridge=1.0, exclude=("999",)))
