import numpy as np
import pytest
from sklearn.linear_model import Ridge

from pat_monitor import InputError
from pat_monitor.chemometrics import drift
from tests.drift.plant import calibration, fold, hourly


def design(method, features):
    target = calibration().properties[0]
    gain = (features.frozen[:, None] - (target.low + target.high) / 2) / ((target.high - target.low) / 4)
    slopes = {"bias": gain[:, :0], "slope-bias": gain, "rls": features.latent}[method]
    return np.c_[np.ones(len(slopes)), slopes]


@pytest.mark.parametrize("method", ["bias", "slope-bias", "rls"])
@pytest.mark.parametrize("pairs", [1, 7, 2000])
def test_with_no_forgetting_it_is_the_batch_bayesian_solution(method, pairs):
    features, labs = hourly(pairs)
    labs = 1.1 * labs + 0.3 * features.latent[:, 1]
    correction = fold(features, labs, method, forgetting=1)[0].correction
    x = design(method, features)
    # The posterior mean under the prior N(0, noise variance * I) is ridge regression with a penalty of 1.
    batch = Ridge(alpha=1, fit_intercept=False, solver="svd").fit(x, labs - features.frozen)
    np.testing.assert_allclose(correction.coefficients, batch.coef_, rtol=1e-9)
    np.testing.assert_allclose(correction.apply(features)[0], batch.predict(x), rtol=1e-9)
    np.testing.assert_allclose(
        correction.covariance @ (x.T @ x + np.eye(x.shape[1])), np.eye(x.shape[1]), atol=1e-9
    )


@pytest.mark.parametrize("method", ["bias", "slope-bias", "rls"])
def test_forgetting_weights_each_pair_by_its_age(method):
    features, labs = hourly(50)
    labs += np.linspace(0, 2, 50)
    correction = fold(features, labs, method, forgetting=0.9)[0].correction
    batch = Ridge(alpha=0.01 + 0.99 * 0.9**50, fit_intercept=False)
    batch.fit(design(method, features), labs - features.frozen, sample_weight=0.9 ** np.arange(50)[::-1])
    np.testing.assert_allclose(correction.coefficients, batch.coef_, rtol=1e-9)


@pytest.mark.parametrize(
    ("method", "forgetting", "advice"),
    [
        ("self-tuning", 0.9, "Leave it out"),
        ("rls", 0, "above 0"),
        ("bias", 1.1, "at most 1"),
        ("rls", np.nan, "above 0"),
    ],
)
def test_a_forgetting_factor_that_makes_no_sense_is_refused(method, forgetting, advice):
    with pytest.raises(InputError, match=advice):
        drift.start(method, calibration(), 0, forgetting)
